"""Renders the cover sheet of an evidence export as PDF."""

import io
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image as Pillow
from reportlab.platypus import CondPageBreak, Flowable, Image, Spacer, Table

from lightanomaly.export import pdf_layout as layout
from lightanomaly.export.pdf_layout import create_paragraph
from lightanomaly.incidents.models import Incident
from lightanomaly.review.event_list import EventListItem
from lightanomaly.utils.timecode import format_time
from lightanomaly.vision.kinds import format_kind

_ROLE_DESCRIPTIONS = {
    "original": "Original video, copied without re-encoding",
    "converted": "Video, re-encoded because the original could not be copied",
    "masked": "Video, re-encoded with the privacy mask",
    "timestamped": "Copy with the time and camera drawn on, and nothing from the model",
    "annotated": "Copy with the time, and the model's box and score",
    "still": "Still picture",
    "manifest": "These details, for programs",
}
_SOUND_DESCRIPTIONS = {
    "aac": "with sound, re-encoded as AAC",
    "none": "the source has no sound",
    "failed": "the source's sound could not be copied",
}
_VERIFICATION_HELP = (
    "To check that a file is unchanged, compare its hash with the one above: certutil -hashfile FILE SHA256 "
    "on Windows, shasum -a 256 FILE on macOS, or sha256sum FILE on Linux. Times come from the clock of the "
    "recorder or computer."
)
_STILL_MAX_SIZE_PX = 640


def render_cover_sheet(
    manifest: dict[str, Any], manifest_entry: dict[str, Any], items: Sequence[EventListItem], directory: Path
) -> bytes:
    """Return the PDF for the export in `directory`. `manifest_entry` describes the manifest file itself."""
    layout.load_fonts()
    interval = manifest["range"]
    fields = {
        "Case number": manifest["case_number"] or "None given",
        "Site": manifest["site"],
        "Camera": manifest["camera"],
        "Recorded": f"{_format_position(interval, 'start')} to {_format_position(interval, 'end')}",
        "Exported by": manifest["exported_by"],
        "Exported on": _format_iso_time(manifest["exported"]),
    }
    if manifest["stream"]:
        fields["Video"] = manifest["stream_note"] or "From the camera's main stream."
    story: list[Flowable] = [
        create_paragraph("Evidence export", layout.TITLE_STYLE),
        Spacer(0, 6),
        layout.create_field_table(fields),
        *_iter_stills(manifest["stills"], directory),
        create_paragraph("Files", layout.SECTION_STYLE),
        *_iter_file_tables("File", [*manifest["files"], *manifest["stills"], manifest_entry]),
        *_iter_file_tables("Cut from", manifest["sources"]),
        Spacer(0, 5),
        create_paragraph(_VERIFICATION_HELP, layout.SMALL_STYLE),
    ]
    if items:
        story += [CondPageBreak(90), create_paragraph("Record", layout.SECTION_STYLE)]
        story += (flowable for item in items for flowable in _iter_event_record(item))
    signature = "    ".join(f"{label} {'_' * 28}" for label in ("Handed to", "Date", "Signature"))
    story += [Spacer(0, 26), create_paragraph(signature, layout.SMALL_STYLE)]
    return layout.build_pdf("Evidence export", story, f"exported {_format_iso_time(manifest['exported'])}")


def _format_iso_time(text: str) -> str:
    value = datetime.fromisoformat(text)
    return f"{value:%d %b %Y, %H:%M:%S} (UTC{value.isoformat()[-6:]})"


def _format_position(entry: dict[str, Any], key: str) -> str:
    return _format_iso_time(entry[key]) if entry[key] else format_time(entry[f"{key}_s"])


def _iter_stills(stills: list[dict[str, Any]], directory: Path) -> Iterator[Flowable]:
    width_pt, cells = layout.CONTENT_WIDTH_PT / 3, []
    for still_image in stills:
        with Pillow.open(directory / still_image["name"]) as image:
            image.thumbnail((_STILL_MAX_SIZE_PX, _STILL_MAX_SIZE_PX))
            image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        pdf_image = Image(io.BytesIO(jpeg.getvalue()), width_pt - 6, 130, kind="proportional")
        cells.append(
            [pdf_image, create_paragraph(_format_position(still_image, "start"), layout.SMALL_STYLE)]
        )
    if cells:
        style: list[Any] = [("LEFTPADDING", (0, 0), (-1, -1), 0)]
        yield Table([cells], width_pt, style=style, hAlign="LEFT", spaceBefore=10)


def _iter_file_tables(heading: str, entries: list[dict[str, Any]]) -> Iterator[Table]:
    rows = []
    for entry in entries:
        descriptions = (
            _ROLE_DESCRIPTIONS.get(entry.get("role", "")),
            _SOUND_DESCRIPTIONS.get(entry.get("sound", "")),
            f"{entry['bytes']:,} bytes",
        )
        name_cell = [
            create_paragraph(entry.get("name") or entry["path"]),
            create_paragraph("; ".join(filter(None, descriptions)), layout.SMALL_STYLE),
        ]
        rows.append([name_cell, create_paragraph(entry["sha256"], layout.HASH_STYLE)])
    return layout.iter_tables((heading, "SHA-256"), (46, 54), rows)


def _iter_event_record(item: EventListItem) -> Iterator[Flowable]:
    event = item.event
    time_label = f", {datetime.fromtimestamp(item.timestamp):%d %b %Y, %H:%M:%S}" if item.timestamp else ""
    origin = (
        "marked by an operator"
        if item.score is None
        else f"the opinion of the model {event.model}, score {item.score:.2f}"
    )
    fields = {
        "Event": f"{format_kind(event.kind)}{time_label}: {origin}",
        "Outcome": layout.VERDICT_LABELS[item.verdict],
    }
    notes = [("Note", event.note)] if event.note else []
    if isinstance(event, Incident):
        fields["Outcome"] += f", by {event.classified_by}" if event.classified_by else ""
        acknowledged_at = event.acknowledged_at
        fields["Acknowledged"] = (
            f"{acknowledged_at.astimezone():%d %b %Y, %H:%M:%S}, by {event.acknowledged_by}"
            if acknowledged_at
            else "Not yet"
        )
        notes = [(note.format_attribution(), note.text) for note in event.list_notes()]
    yield layout.create_field_table(fields)
    for attribution, text in notes:
        yield from (Spacer(0, 4), create_paragraph(attribution, layout.SMALL_STYLE))
        yield from layout.iter_text_paragraphs(text)
    yield Spacer(0, 8)
