"""Renders the opening of the shift report: genuine incidents, deletions, gaps and handovers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from reportlab.platypus import CondPageBreak, Flowable, Spacer

from lightanomaly.export import pdf_layout as layout
from lightanomaly.export.pdf_layout import create_paragraph
from lightanomaly.export.shift_record import ShiftRecord
from lightanomaly.export.shift_summary import ShiftSummary
from lightanomaly.incidents.audit import DELETED, RETENTION_ACTOR
from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.vision.coverage import PLANNED_CAUSES
from lightanomaly.vision.kinds import format_kind

_MAX_GAP_ROW_COUNT = 12
_MIN_GAP_S = 1.0
"""A shorter gap would be listed with a length of zero."""
_MAX_LISTED_NAME_COUNT = 6
_MAX_NOTE_LENGTH = 1200


def iter_report_lead(
    shift: ShiftSummary, record: ShiftRecord, create_thumbnail: Callable[[EventListItem], Flowable]
) -> Iterator[Flowable]:
    """Yield the site, the operators and the sections that a supervisor reads first."""
    items = sorted(
        (item for camera in shift.cameras for item in camera.items), key=lambda item: item.sort_timestamp
    )
    statuses = [item.event.status for item in items if isinstance(item.event, Incident)]
    yield layout.create_field_table(
        {
            "Site": record.site_name,
            "Operators": ", ".join(record.operator_names[:100]) or "None recorded",
            "Not closed": f"{statuses.count('open')} open, {statuses.count('attended')} attended",
        }
    )
    genuine_rows = [
        _build_genuine_row(item, create_thumbnail(item), shift.time_format)
        for item in items
        if item.verdict == "real"
    ]
    unclassified_count = sum(item.verdict in (None, "unsure") for item in items)
    yield from _iter_heading(f"Genuine incidents: {len(genuine_rows)}")
    if unclassified_count:
        note_text = f"Alarms that are unsure or not classified, and may be genuine too: {unclassified_count}."
        yield create_paragraph(note_text, layout.SMALL_STYLE)
    yield from layout.iter_tables(("Picture", "What", "Handling", "Notes"), (21, 22, 20, 37), genuine_rows)
    yield from _iter_deletions(record, shift.time_format)
    yield from _iter_gaps(shift)
    if record.handovers:
        yield from _iter_heading("Handovers")
    for entry in record.handovers:
        time_label = format_timestamp(entry.at.timestamp(), shift.time_format)
        yield Spacer(0, 4)
        yield create_paragraph(f"{entry.who}, {time_label}: {entry.subject}", layout.SMALL_STYLE)
        yield from layout.iter_text_paragraphs(entry.detail or "No note")


def _iter_heading(text: str) -> Iterator[Flowable]:
    yield CondPageBreak(130)
    yield create_paragraph(text, layout.SECTION_STYLE)


def _build_genuine_row(item: EventListItem, thumbnail: Flowable, time_format: str) -> list[Any]:
    event = item.event
    title = format_kind(event.kind) + (", stayed down" if event.stayed_down else "")
    history_lines = ["Marked in a recording" if item.origin == "mark" else "Found in a recording"]
    if isinstance(event, Incident):
        history_lines = [event.status.capitalize()]
        if (delay_s := item.acknowledged_after_s) is not None:
            history_lines.append(f"{event.acknowledged_by[:80]}, after {layout.format_delay(delay_s)}")
    return [
        thumbnail,
        [
            create_paragraph(title, layout.BOLD_STYLE),
            create_paragraph(item.camera_name),
            create_paragraph(format_timestamp(item.sort_timestamp, time_format)),
        ],
        [create_paragraph(text) for text in history_lines],
        layout.create_note_cell(item, _MAX_NOTE_LENGTH),
    ]


def _iter_deletions(record: ShiftRecord, time_format: str) -> Iterator[Flowable]:
    manual_deletions = [entry for entry in record.deletions if entry.who != RETENTION_ACTOR]
    yield from _iter_heading(f"Deletions by operators: {len(manual_deletions)}")
    rows = [
        [
            format_timestamp(entry.at.timestamp(), time_format),
            entry.who[:200],
            entry.subject[:500] + ("" if entry.action == DELETED else f" ({entry.action})"),
            entry.detail,
        ]
        for entry in manual_deletions
    ]
    yield from layout.iter_tables(("When", "Who", "Incident", "It was"), (17, 18, 37, 28), rows)
    expired_counts: defaultdict[str, int] = defaultdict(int)
    for entry in record.deletions:
        if entry.who == RETENTION_ACTOR and (count := entry.subject.partition(" ")[0]).isdecimal():
            expired_counts[entry.action] += int(count)
    for action, total in expired_counts.items():
        note_text = f"The age and size limits {action} {total} older incident{'s' * (total > 1)}."
        yield from (Spacer(0, 3), create_paragraph(note_text, layout.SMALL_STYLE))


def _iter_gaps(shift: ShiftSummary) -> Iterator[Flowable]:
    """List the longest unplanned gaps. A gap that several cameras share is one row."""
    names_by_gap: defaultdict[tuple[int, int, str], list[str]] = defaultdict(list)
    for camera in shift.cameras:
        for start, end, cause in camera.gaps:
            if cause not in PLANNED_CAUSES and end - start >= _MIN_GAP_S:
                names_by_gap[int(start), int(end), cause].append(camera.name)
    yield from _iter_heading(f"Unplanned gaps: {len(names_by_gap)}")
    rows = []
    for gap in sorted(sorted(names_by_gap, key=lambda gap: gap[0] - gap[1])[:_MAX_GAP_ROW_COUNT]):
        names = names_by_gap[gap]
        rows.append(
            [
                ", ".join(names) if len(names) <= _MAX_LISTED_NAME_COUNT else f"{len(names)} cameras",
                format_timestamp(gap[0], shift.time_format),
                format_time(gap[1] - gap[0], 0),
                gap[2].capitalize(),
            ]
        )
    yield from layout.iter_tables(("Cameras", "From", "Length", "Cause"), (35, 20, 17, 28), rows)
    if len(rows) < len(names_by_gap):
        note_text = f"These are the {len(rows)} longest. Each camera's section lists all of its gaps."
        yield from (Spacer(0, 3), create_paragraph(note_text, layout.SMALL_STYLE))
