"""Reads the rows of a camera list in the CSV forms that spreadsheet programs write."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from lightanomaly.export.event_lists import unescape_cell
from lightanomaly.utils.errors import UserError

_HEADINGS = {
    "name": ("camera", "cameraname"),
    "address": ("url", "source", "stream", "substream", "rtspurl"),
    "main_address": ("mainsource", "mainstream", "mainurl"),
    "user": ("username", "login"),
    "password": (),
    "model": (),
    "sensitivity": (),
    "armed": (),
    "send_snapshots": (),
    "lights_go_out": (),
}
"""The other headings of each column, without case, spaces or punctuation."""
COLUMNS = tuple(_HEADINGS)
_COLUMN_BY_HEADING = {
    heading: column
    for column, headings in _HEADINGS.items()
    for heading in (column.replace("_", ""), *headings)
}
_MAX_FILE_BYTES = 4 * 2**20
_MAX_HEADER_LINE = 30
_CONTROL_PATTERN = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\x7f]")
_NULL_VALUES = {"-", "–", "—", "n/a", "#n/a", "null"}


def read_camera_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and its cells by column, except unknown columns. Raises UserError."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UserError(f"{path} is over {_MAX_FILE_BYTES >> 20} MB")
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None
    header_line, separator, columns = _find_header(path, lines)
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            cells = [_CONTROL_PATTERN.sub("", cell).strip() for cell in cells]
            if not any(cells) or _identify_columns(cells) == columns:
                continue
            if any(cells[len(columns) :]):
                raise csv.Error(f"it has more cells than the header: quote a value that holds {separator!r}")
            if any("\n" in cell for column, cell in zip(columns, cells, strict=False) if column):
                raise csv.Error("a cell has a line break, or an unclosed quote")
            pairs = zip(columns, cells + [""] * len(columns), strict=False)
            rows.append(
                (header_line + reader.line_num, {key: _clean_cell(key, cell) for key, cell in pairs if key})
            )
    except csv.Error as error:
        raise UserError(f"{path}, line {header_line + reader.line_num}: {error}") from None
    if not rows:
        raise UserError(f"{path} lists no camera")
    return rows


def _identify_columns(headings: list[str]) -> list[str | None]:
    return [_COLUMN_BY_HEADING.get(re.sub(r"[\W_]", "", heading.casefold())) for heading in headings]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str | None]]:
    """Return the header's line number, the separator and the column of each cell."""
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for separator in ",;\t|":
            columns = _identify_columns(next(csv.reader([line[:50_000]], delimiter=separator), []))
            if "name" in columns and "address" in columns:
                if duplicate := next((item for item in COLUMNS if columns.count(item) > 1), None):
                    raise UserError(f"{path}, line {line_number}: two columns give the {duplicate}")
                return line_number, separator, columns
    raise UserError(f"{path} has no header row with the columns name and address")


def _clean_cell(column: str, cell: str) -> str:
    if column == "password":
        return cell
    # An East Asian input method types full-width letters, which no device accepts in a login.
    cell = unicodedata.normalize("NFKC" if column == "user" else "NFC", unescape_cell(cell))
    return "" if column != "name" and cell.casefold() in _NULL_VALUES else cell
