"""Parser for `labels.csv` that accepts the variants which spreadsheet programs write."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lightanomaly.utils.errors import UserError
from lightanomaly.utils.intervals import Interval
from lightanomaly.utils.timecode import parse_time

LABELS_FILE = "labels.csv"
MAX_LABELS_BYTES = 50 * 2**20
MAX_ROW_COUNT = 100_000
"""Limit of non-blank lines, which bounds the time to parse the file and match it to videos."""
_MAX_LINE_LENGTH = 50_000
"""In characters. It allows for a spreadsheet's 16,384 columns."""
_MAX_HEADER_LINE = 30
"""The header is searched for in this many leading lines."""

_COLUMN_HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "video", "clip"),
    "label": ("label", "class", "kind", "category"),
    "start": ("start", "starttime", "begin", "from"),
    "end": ("end", "endtime", "stop", "to"),
    "group": ("group",),
}
_COLUMN_BY_HEADING = {
    heading + unit: column
    for column, headings in _COLUMN_HEADINGS.items()
    for heading in headings
    for unit in ("", "s", "sec", "secs", "seconds")
}
_FALLBACK_HEADINGS = {"start": ("onset",), "end": ("offset",), "group": ("room", "person", "recording")}
"""Headings that are used only if the column has no standard heading. Otherwise they are extra columns."""
_COMMENT_HEADING_PATTERN = re.compile(r"(note|comment|remark|description)s?")
_NULL_VALUES = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "nan"}
_TOTAL_ROW_TITLES = {"total", "totals", "grand total", "sum"}
_EXPONENT_PATTERN = re.compile(r"\d(?:[.,]\d+)?e[-+]?0?\d", re.IGNORECASE)
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)(?:[ ']|,(?=\d{3}\.)|\.(?=\d{3},))(?=\d{3}\b)")
_UNIT_SUFFIX_PATTERN = re.compile(r"(?<=\d) ?(?:s|secs?|seconds?)$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One data row of `labels.csv`."""

    line_number: int
    path: str
    """The video's path as written, with backslashes converted to forward slashes."""
    label: str
    interval: Interval | None
    group: str


def read_labels(path: Path, on_warning: Callable[[str], None] = lambda _: None) -> list[LabelRow]:
    """Parse a labels file. Raises UserError, with the line number, if it is invalid.

    Args:
        on_warning: Receives a message if some columns are ignored while standard ones are missing.
    """
    try:
        if path.stat().st_size > MAX_LABELS_BYTES:
            raise UserError(f"{path} is over {MAX_LABELS_BYTES >> 20} MB: split the folder into several")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None
    if not text.strip():
        return []
    lines = _split_lines(path, text)
    header_line, separator, columns = _find_header(path, lines)
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    headings = [heading.strip(' "\r\n') for heading in lines[header_line - 1].split(separator)]
    rows = []
    nonempty_indices: set[int] = set()
    try:
        for cells in filter(any, reader):
            cells = [_normalize_cell(cell) for cell in cells]
            if not _is_non_data_row(cells, columns):
                rows.append(_parse_row(header_line + reader.line_num, columns, cells, separator))
                nonempty_indices.update(
                    index for index, cell in enumerate(cells) if cell.casefold() not in _NULL_VALUES
                )
    except (ValueError, UserError, csv.Error) as error:
        raise UserError(f"{path}, line {header_line + reader.line_num}: {error}") from None
    missing_columns = [column for column in _COLUMN_HEADINGS if column not in columns]
    ignored_headings = [
        f"'{heading}'" if heading else f"number {index + 1}"
        for index, heading in enumerate(headings)
        if index in nonempty_indices
        and not columns[index]
        and not _COMMENT_HEADING_PATTERN.fullmatch(_normalize_heading(heading))
    ]
    if missing_columns and ignored_headings:
        subject = (
            f"column {ignored_headings[0]} is"
            if len(ignored_headings) == 1
            else f"columns {', '.join(ignored_headings)} are"
        )
        on_warning(
            f"{path}, line {header_line}: the {subject} not read,"
            f" and none is headed {' or '.join(missing_columns)}."
        )
    return rows


def _split_lines(path: Path, text: str) -> list[str]:
    """Return the lines of `text`. Raises UserError as soon as a line exceeds a limit."""
    lines, row_count = [], 0
    for line in io.StringIO(text.rstrip("\n") + "\n"):
        lines.append(line)
        row_count += bool(line.strip(",;\t| \n"))
        if len(line) > _MAX_LINE_LENGTH:
            raise UserError(f"{path}, line {len(lines)}: it has over {_MAX_LINE_LENGTH:,} characters")
        if row_count > MAX_ROW_COUNT:
            raise UserError(f"{path} has over {MAX_ROW_COUNT:,} rows: split the folder into several")
    return lines


def _is_non_data_row(cells: list[str], columns: list[str | None]) -> bool:
    """Return whether the row is blank, a comment, a code fence, a total, a repeated header or units."""
    values = {column: cell.casefold() for column, cell in zip(columns, cells, strict=False)}
    if cells[0].startswith("```") or (
        cells[0].casefold() in _TOTAL_ROW_TITLES
        and not any(values.get(column) for column in {"label", "group"} - {columns[0]})
    ):
        return True
    has_no_path = not any(cell for cell, column in zip(cells, columns, strict=False) if column == "path")
    if has_no_path and not re.search(r"\d", "".join(cells)):
        return True
    is_header = not has_no_path and _normalize_heading(cells[columns.index("path")]) in _COLUMN_BY_HEADING
    return cells[0].startswith("# ") or (is_header and _map_columns(cells) == columns)


def _normalize_time(cell: str) -> str:
    """Remove a unit suffix and thousands separators, and expand a spreadsheet's scientific notation."""
    text = _UNIT_SUFFIX_PATTERN.sub("", unicodedata.normalize("NFKC", cell))
    if _EXPONENT_PATTERN.fullmatch(text):
        return f"{float(text.replace(',', '.')):f}"
    return _THOUSANDS_SEPARATOR_PATTERN.sub("", text)


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip()


def _normalize_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _map_columns(cells: list[str]) -> list[str | None]:
    """Return the standard column name of each header cell, or None for an unknown heading."""
    headings = [_normalize_heading(cell) for cell in cells]
    columns = [_COLUMN_BY_HEADING.get(heading) for heading in headings]
    for column, fallbacks in _FALLBACK_HEADINGS.items():
        indices = [index for index, heading in enumerate(headings) if heading in fallbacks]
        # Without a start column, "offset" more likely means a clock offset.
        if len(indices) == 1 and column not in columns and (column != "end" or "start" in columns):
            columns[indices[0]] = column
    return columns


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str | None]]:
    """Return the header's line number, separator and columns. Title rows may precede the header."""
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for separator in ",;\t|":
            columns = _map_columns(line.split(separator))
            known_columns = [column for column in columns if column]
            if "path" not in known_columns or len(known_columns) < 2:
                continue
            if duplicate := next(
                (column for column in known_columns if known_columns.count(column) > 1), None
            ):
                raise UserError(f"{path}, line {line_number}: two columns could be '{duplicate}': rename one")
            headings = [heading.strip() for heading in line.split(separator)]
            for heading, column in zip(headings, columns, strict=True):
                if (
                    not column
                    and "start" not in known_columns
                    and re.search("start|end", heading, re.IGNORECASE)
                ):
                    raise UserError(
                        f"{path}, line {line_number}: give '{heading}' in seconds, as start and end"
                    )
            return line_number, separator, columns
    raise UserError(f"{path} has no header: its first row should be path,label,start,end,group")


def _parse_row(line: int, columns: list[str | None], cells: list[str], separator: str) -> LabelRow:
    if any(cells[len(columns) :]):
        raise ValueError(
            "it has more cells than the header: put quotes round a cell that holds the separator"
        )
    values = dict.fromkeys(_COLUMN_HEADINGS, "")
    values |= {c: v for c, v in zip(columns, cells, strict=False) if c and v.casefold() not in _NULL_VALUES}
    if not values["path"]:
        raise ValueError("it has no path: name the video on every row")
    times = _normalize_time(values["start"]), _normalize_time(values["end"])
    interval = None
    if any(times):
        if missing_column := next((column for column in ("start", "end") if column not in columns), None):
            raise ValueError(f"it has a time, but no column is headed {missing_column}: correct the header")
        if not all(times):
            raise ValueError("it needs both a start and an end, or neither")
        for time in times:
            if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", time):
                integer, fraction = time.replace(",", ""), time.replace(",", ".")
                raise ValueError(f"{time} could be {integer} or {fraction} seconds: write one of those")
        interval = parse_time(times[0]), parse_time(times[1])
        if interval[1] < interval[0]:
            raise ValueError(f"the end, {times[1]}, comes before the start, {times[0]}")
    return LabelRow(line, values["path"].replace("\\", "/"), values["label"], interval, values["group"])
