"""Renders the shift report as PDF."""

import io
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from reportlab.lib import colors
from reportlab.platypus import CondPageBreak, Flowable, Image, Spacer

from lightanomaly.export.pdf_layout import (
    BACKGROUND_COLOR,
    BOLD_STYLE,
    CONTENT_WIDTH_PT,
    MUTED_COLOR,
    SECTION_STYLE,
    SMALL_STYLE,
    TITLE_STYLE,
    VERDICT_LABELS,
    build_pdf,
    create_note_cell,
    create_paragraph,
    format_delay,
    iter_tables,
    load_fonts,
)
from lightanomaly.export.report_lead import iter_report_lead
from lightanomaly.export.shift_record import ShiftRecord
from lightanomaly.export.shift_summary import CameraSummary, ShiftSummary
from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.video.file.metadata import to_display_text
from lightanomaly.vision.coverage import PLANNED_CAUSES
from lightanomaly.vision.detections import Image as Picture
from lightanomaly.vision.kinds import format_kind

_MAX_NAMED_FILE_COUNT = 20
MAX_THUMBNAIL_COUNT = 500
"""Bounds the file size and the time spent decoding frames."""
_THUMBNAIL_SIZE_PT, _THUMBNAIL_MAX_SIZE_PX = (96, 60), 320
_ANALYZED_COLOR, _GAP_COLOR, _ALARM_COLOR = (
    colors.HexColor(code) for code in ("#9fd8bb", "#e8a21c", "#c21f27")
)

ThumbnailProvider = Callable[[EventListItem, int], Picture | None]


def _format_minutes(seconds: float | None) -> str:
    return "not known" if seconds is None else f"{seconds / 60:,.1f} min"


class _CoverageTimeline(Flowable):
    """A horizontal timeline of the shift: analyzed intervals, gaps, and a tick for each incident."""

    def __init__(self, shift: ShiftSummary, camera: CameraSummary) -> None:
        super().__init__()
        self._interval, self._camera = (shift.since.timestamp(), shift.until.timestamp()), camera
        self.width, self.height = CONTENT_WIDTH_PT, 34

    def draw(self) -> None:
        canvas, (start, end), camera = self.canv, self._interval, self._camera

        def to_x(timestamp: float) -> float:
            return CONTENT_WIDTH_PT * (timestamp - start) / (end - start)

        canvas.setFillColor(BACKGROUND_COLOR)
        canvas.rect(0, 12, CONTENT_WIDTH_PT, 9, stroke=0, fill=1)
        canvas.setFillColor(_ANALYZED_COLOR)
        for first, last in camera.analyzed_intervals if camera.accounted_interval[0] else ():
            canvas.rect(to_x(first), 12, to_x(last) - to_x(first), 9, stroke=0, fill=1)
        for gap in camera.gaps:
            canvas.setFillColor(MUTED_COLOR if gap.cause in PLANNED_CAUSES else _GAP_COLOR)
            canvas.rect(
                to_x(gap.start_s),
                15,
                max(0.8, to_x(gap.end_s) - to_x(gap.start_s)),
                3,
                stroke=0,
                fill=1,
            )
        canvas.setFillColor(_ALARM_COLOR)
        for item in camera.items:
            canvas.rect(to_x(item.sort_timestamp) - 0.5, 22, 1, 7, stroke=0, fill=1)
        canvas.setFont("Inter-Regular", 7)
        canvas.setFillColor(MUTED_COLOR)
        canvas.drawString(0, 3, format_timestamp(start, "%H:%M"))
        canvas.drawCentredString(
            CONTENT_WIDTH_PT / 2, 3, "thick: analysed     thin: gap (grey: planned)     tick: incident"
        )
        canvas.drawRightString(CONTENT_WIDTH_PT, 3, format_timestamp(end, "%H:%M"))


def _build_summary_row(camera: CameraSummary) -> list[Any]:
    verdict_counts, rate, delays_s = (
        camera.verdict_counts,
        camera.false_alarms_per_hour,
        camera.acknowledge_delays_s,
    )
    delay_cell = [
        create_paragraph(f"{format_delay(delays_s[0])} / {format_delay(delays_s[1])}" if delays_s else "–")
    ]
    if camera.unacknowledged_count:
        delay_cell.append(create_paragraph(f"{camera.unacknowledged_count} still waiting", SMALL_STYLE))
    gaps = (
        [
            create_paragraph(len(camera.gaps)),
            create_paragraph(_format_minutes(camera.total_gap_s), SMALL_STYLE),
        ]
        if camera.gaps
        else "0"
    )
    return [
        [
            create_paragraph(camera.name, BOLD_STYLE),
            create_paragraph("live" if camera.is_live else "recorded", SMALL_STYLE),
        ],
        _format_minutes(camera.analyzed_s),
        "–" if camera.analyzed_s is None else gaps,
        verdict_counts.total(),
        *(verdict_counts[verdict] for verdict in VERDICT_LABELS),
        camera.missed_count,
        "–" if rate is None else f"{rate:.2f}",
        delay_cell,
    ]


def _create_thumbnail_cell(thumbnail: Picture | None) -> Flowable:
    if thumbnail is None:
        return create_paragraph("No picture", SMALL_STYLE)
    return Image(io.BytesIO(encode_jpeg(thumbnail)), *_THUMBNAIL_SIZE_PT, kind="proportional")


def _build_event_row(item: EventListItem, thumbnail_cell: Flowable, time_format: str) -> list[Any]:
    event, acknowledge_delay_s = item.event, item.acknowledged_after_s
    kind_label = format_kind(event.kind) + (", stayed down" if event.stayed_down else "")
    score_label = "marked: it raised no alarm" if item.score is None else f"score {item.score:.2f}"
    acknowledge_cell = [create_paragraph("–")]
    if isinstance(event, Incident):
        acknowledge_cell = (
            [create_paragraph("Not yet", BOLD_STYLE)]
            if acknowledge_delay_s is None
            else [create_paragraph(f"after {format_delay(acknowledge_delay_s)}")]
        )
        acknowledge_cell.append(create_paragraph(event.acknowledged_by[:80], SMALL_STYLE))
    return [
        thumbnail_cell,
        format_timestamp(item.sort_timestamp, time_format),
        [create_paragraph(kind_label, BOLD_STYLE), create_paragraph(score_label, SMALL_STYLE)],
        acknowledge_cell,
        [
            create_paragraph(VERDICT_LABELS[item.verdict], BOLD_STYLE),
            *create_note_cell(item, 600),
        ],
    ]


def _iter_camera_section(
    shift: ShiftSummary, camera: CameraSummary, create_thumbnail: Callable[[EventListItem], Flowable]
) -> Iterator[Flowable]:
    time_format = shift.time_format
    yield CondPageBreak(170)
    yield create_paragraph(camera.name, SECTION_STYLE)
    if camera.analyzed_s is None:
        yield create_paragraph(
            "It is watched by another machine, whose own report gives its minutes and gaps.", SMALL_STYLE
        )
    else:
        analyzed_fraction = camera.analyzed_s / (shift.until - shift.since).total_seconds()
        # Rounded down, so that a shift with a gap never reads 100%.
        percent = int(analyzed_fraction * 1000 + 1e-6) / 10
        yield create_paragraph(
            f"Analysed for {_format_minutes(camera.analyzed_s)}, {percent:g}% of the shift."
        )
        yield create_paragraph(camera.scope_note, SMALL_STYLE)
        yield _CoverageTimeline(shift, camera)
    gaps = [
        [
            format_timestamp(gap.start_s, time_format),
            format_timestamp(gap.end_s, time_format),
            format_time(gap.end_s - gap.start_s, 0),
            gap.cause[:1].upper() + gap.cause[1:] + (" (planned)" if gap.cause in PLANNED_CAUSES else ""),
        ]
        for gap in camera.gaps
    ]
    yield from iter_tables(("Gap from", "To", "Length", "Cause"), (21, 19, 20, 40), gaps)
    rows = [_build_event_row(item, create_thumbnail(item), time_format) for item in camera.items]
    yield from iter_tables(
        ("Incident", "Time", "Alarm type", "Acknowledged", "Outcome"), (21, 19, 20, 15, 25), rows
    )
    if not rows:
        yield Spacer(0, 5)
        yield create_paragraph(
            "No incidents in the time that was analysed." if camera.analyzed_s else "Nothing was analysed."
        )


def render_report_pdf(shift: ShiftSummary, record: ShiftRecord, get_thumbnail: ThumbnailProvider) -> bytes:
    """Return the PDF. `get_thumbnail` receives an item and the longest side in pixels."""
    load_fonts()
    period = f"{shift.since:%a %d %b %Y, %H:%M} to {shift.until:%a %d %b %Y, %H:%M} ({shift.until:%Z})"
    items = [item for camera in shift.cameras for item in camera.items]
    thumbnail_ids = {
        item.id for item in sorted(items, key=lambda item: item.verdict != "real")[:MAX_THUMBNAIL_COUNT]
    }

    def create_thumbnail(item: EventListItem) -> Flowable:
        has_thumbnail = item.id in thumbnail_ids
        return _create_thumbnail_cell(get_thumbnail(item, _THUMBNAIL_MAX_SIZE_PX) if has_thumbnail else None)

    story: list[Flowable] = [
        create_paragraph("Shift report", TITLE_STYLE),
        create_paragraph(period),
        Spacer(0, 6),
        *iter_report_lead(shift, record, create_thumbnail),
        CondPageBreak(130),
        create_paragraph("Cameras", SECTION_STYLE),
    ]
    headings = (
        "Camera",
        "Analysed",
        "Gaps",
        "Alarms",
        "Genuine",
        "False",
        "Unsure",
        "Not classified",
        "Missed",
    )
    headings += ("False alarms an hour", "To acknowledge: median / longest")  # type: ignore[assignment]
    story += iter_tables(
        headings,
        (16, 11, 10, 7.5, 8.5, 6, 7.5, 9.5, 7.5, 8, 14),
        [_build_summary_row(camera) for camera in shift.cameras],
    )
    notes = ["False alarms an hour counts those classified as false, over the time really analysed."]
    notes += ["Missed events are those that were marked by the operator."] * any(
        camera.missed_count for camera in shift.cameras
    )
    if not shift.cameras:
        notes = ["No camera was watched in this time, and no scanned recording covers it."]
    if len(items) > MAX_THUMBNAIL_COUNT:
        notes.append(f"Only {MAX_THUMBNAIL_COUNT} incidents have their picture here, the genuine ones first.")
    if undated_names := shift.undated_camera_names:
        notes.append(
            f"Recordings without a clock time are left out: {len(undated_names)}, such as {undated_names[0]}."
        )
    if unreadable_paths := shift.unreadable_paths:
        names = ", ".join(to_display_text(path.name) for path in unreadable_paths[:_MAX_NAMED_FILE_COUNT])
        suffix = "…" if len(unreadable_paths) > _MAX_NAMED_FILE_COUNT else "."
        notes.append(f"Unreadable files ({len(unreadable_paths)}): {names}{suffix}")
    story += [Spacer(0, 5), create_paragraph(" ".join(notes), SMALL_STYLE)]
    for camera in shift.cameras:
        story += _iter_camera_section(shift, camera, create_thumbnail)
    return build_pdf("Shift report", story, f"{period}   ·   made {datetime.now():%Y-%m-%d %H:%M}")
