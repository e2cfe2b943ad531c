"""Writes event lists as CSV and JSON."""

import csv
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lightanomaly.review.event_list import EventListItem
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.video.file.discovery import VIDEO_SUFFIXES
from lightanomaly.video.file.filename_timestamps import format_iso_timestamp
from lightanomaly.video.file.metadata import to_display_text

LIST_FORMAT_VERSION = 1
COLUMNS = (
    *("camera", "time", "kind", "score", "duration_s", "verdict", "note", "stayed_down", "origin"),
    *("file", "file_s", "acknowledged_after_s", "acknowledged_by", "model", "id"),
)
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def build_event_row(item: EventListItem) -> dict[str, Any]:
    """Return the value of each of `COLUMNS` for `item`."""
    event, acknowledge_delay_s = item.event, item.acknowledged_after_s
    row = dict.fromkeys(COLUMNS) | {
        "camera": item.camera_name,
        "time": format_iso_timestamp(item.timestamp),
        "kind": event.kind,
        "score": None if item.score is None else round(item.score, 4),
        "duration_s": round(event.duration_s, 3),
        "verdict": event.verdict,
        "note": event.note,
        "stayed_down": event.stayed_down,
        "origin": item.origin,
        "acknowledged_after_s": None if acknowledge_delay_s is None else round(acknowledge_delay_s, 1),
        "model": event.model,
        "id": event.id,
    }
    if isinstance(event, RecordingEvent):
        return row | {"file": to_display_text(event.path), "file_s": round(event.file_offset_s, 3)}
    return row | {"acknowledged_by": event.acknowledged_by}


def validate_output_path(output_path: Path) -> None:
    """Raise `UsageError` if `output_path` is a directory or has a video suffix."""
    if output_path.suffix.lower() in VIDEO_SUFFIXES or output_path.resolve().suffix.lower() in VIDEO_SUFFIXES:
        raise UsageError(f"{output_path} is named as a video, and footage is never written over")
    if output_path.is_dir():
        raise UsageError(f"{output_path} is a directory: give the name of a file")


def write_output_file(output_path: Path, content: bytes) -> None:
    """Validate `output_path` and write `content` atomically."""
    validate_output_path(output_path)
    try:
        write_atomically(output_path, content)
    except OSError as error:
        raise UserError(f"Cannot write {output_path}: {error.strerror}") from None


def write_json(output_path: Path, items: Iterable[EventListItem]) -> int:
    """Write `items` as JSON, and return their count."""
    rows = [build_event_row(item) for item in items]
    lines = ",\n".join(json.dumps(row) for row in rows)
    write_output_file(output_path, f'{{"format": {LIST_FORMAT_VERSION}, "events": [\n{lines}\n]}}\n'.encode())
    return len(rows)


def write_csv(output_path: Path, items: Iterable[EventListItem]) -> int:
    """Write `items` as CSV, and return their count. The byte-order mark makes spreadsheets read UTF-8."""
    rows = [[escape_cell(value) for value in build_event_row(item).values()] for item in items]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([COLUMNS, *rows])
    write_output_file(output_path, text.getvalue().encode("utf-8-sig", "replace"))
    return len(rows)


def unescape_cell(text: str) -> str:
    """Remove the apostrophes that `escape_cell` adds."""
    return re.sub(rf"""(^|[;\t\r\n])'(?=[ "]*[{re.escape("".join(_FORMULA_PREFIXES))}])""", r"\1", text)


def escape_cell(value: object) -> object:
    """Convert `value` to a CSV cell, prefixing an apostrophe to text that a spreadsheet would evaluate."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str):
        return "" if value is None else value
    # A spreadsheet that splits at semicolons, tabs or line ends would start a cell after each of them.
    fragments = re.split(r"([;\t\r\n])", value)
    return "".join(
        f"'{fragment}" if fragment.lstrip(' "\0').startswith(_FORMULA_PREFIXES) else fragment
        for fragment in fragments
    )
