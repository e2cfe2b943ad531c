"""Parses start timestamps and camera names from paths and container tags, and formats timestamps."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from lightanomaly.utils.errors import UsageError
from lightanomaly.video.file.recorder_layouts import normalize_recorder_path

_MIN_DATETIME, _MAX_DATETIME = datetime(2001, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_YEAR_FIRST_PATTERN = r"(?P<year>20\d\d)(?P<mark>[-_./ ]?)(?P<month>[01]\d)(?P=mark)(?P<day>[0-3]\d)"
_YEAR_LAST_PATTERN = r"(?P<one>[0-3]?\d)(?P<mark>[-_./])(?P<other>[0-3]?\d)(?P=mark)(?P<year>20\d\d)"
_ZONE_PATTERN = (
    r"[ _]?(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?(?!\d))?|Z(?![a-z])| ?\+\d\d:?\d\d(?!\d)"
    # A hyphen may also start a counter or an end time, so only the offsets in use count, after seconds.
    r"|(?(second) ?-(?:(?:0[1-9]|1[0-2]):?00|0[239]:?30)(?![.:]?\d)|(?!))"
)
_TIME_PATTERN = (
    r"(?P<hour>[0-2]\d|\d(?=[.:]))[-_.:h ]?(?P<minute>[0-5]\d)(?:[-_.:m ]?(?P<second>[0-5]\d)s?)?"
    r"(?:(?:(?<=\d{6})|\.(?=\d{3}(?:Z|[-+]\d\d:?\d\d)))(?P<fraction>\d{3})(?!\d))?(?![0-9])"
    rf"(?:\s?(?P<half>[ap])\.?m\b)?(?P<zone>{_ZONE_PATTERN})?"
)
_DATETIME_REGEXES = [
    re.compile(rf"(?<!\d){date}(?:[-_ T,]{{0,3}}| at ){_TIME_PATTERN}", re.I)
    for date in (_YEAR_FIRST_PATTERN, _YEAR_LAST_PATTERN)
]
_DATE_REGEX, _TIME_REGEX = (
    re.compile(rf"(?<!\d){_YEAR_FIRST_PATTERN}(?!\d)"),
    re.compile(rf"(?<!\d){_TIME_PATTERN}", re.I),
)
_UNIX_TIME_REGEX = re.compile(r"(?<![\dA-Za-z])(1[3-9]\d{8})(\d{3})?(?![\dA-Za-z])")
_SERIAL_NUMBER_REGEX = re.compile(
    r"\[[^]]*]|(?<![^\W_])(?:\d+(?:[-.:]\d\d){2,}|\d{3,}|(?=[A-F]*\d)[\dA-F]{6,})(?:[ap]m|Z)?(?![^\W_])", re.I
)
"""Filename fields that vary between one camera's files, besides the start time: end time, counter, size."""


class ParsedFilename(NamedTuple):
    """The information that a recorder encodes in a file's path."""

    start_timestamp: float | None
    """Unix time in seconds, or None if the path has no unambiguous timestamp."""
    series_key: str
    """Equal for all files of one camera."""
    camera_name: str


def parse_filename(path: Path) -> ParsedFilename:
    """Parse `path`. Times are local unless they name a zone; an ambiguous date gives no timestamp."""
    stem, directories = normalize_recorder_path(path)
    for timestamp, prefix, suffix in _iter_timestamp_candidates(stem, directories):
        hour = f"{datetime.fromtimestamp(timestamp):%H}"
        path_without_date = _DATE_REGEX.sub("", "/".join(directories))
        directories = [part for part in path_without_date.split("/") if part.strip("-_ ") and part != hour]
        label = " ".join(
            filter(None, (_normalize_text(prefix), _normalize_text(_SERIAL_NUMBER_REGEX.sub("", suffix))))
        )
        name_candidates = [part for part in directories if part.lower() != "dav"]
        return ParsedFilename(
            timestamp,
            "/".join([*directories, label]),
            label or (name_candidates[-1] if name_candidates else "Camera"),
        )
    number_match = re.fullmatch(r"(.*?)\d+(\D*)", stem)
    pattern = "#".join(number_match.groups()) if number_match else stem
    return ParsedFilename(
        None, f"{path.parent}/{pattern}", _normalize_text(pattern.replace("#", " ")) or path.parent.name
    )


def _normalize_text(text: str) -> str:
    return " ".join(re.sub(r"\(\s*\)", "", text).replace("_", " ").split()).strip("-., ")


def _iter_timestamp_candidates(stem: str, directories: list[str]) -> Iterator[tuple[float, str, str]]:
    """Yield each possible timestamp, most reliable first, with the text before and after it in `stem`."""
    for regex in _DATETIME_REGEXES:
        if (match := regex.search(stem)) and (timestamp := _build_timestamp(match.groupdict())):
            suffix = regex.sub("", stem[match.end() :])
            yield timestamp, stem[: match.start()], suffix
    if match := _UNIX_TIME_REGEX.search(stem):
        yield int(match[1]) + int(match[2] or 0) / 1000, stem[: match.start()], stem[match.end() :]
    if not (dates := list(_DATE_REGEX.finditer("/".join(directories)))):
        return
    date = dates[-1]
    hours = [part for part in date.string[date.end() :].split("/") if re.fullmatch(r"[0-2]\d", part)]
    if hours and re.fullmatch(r"[0-5]\d[-.][0-5]\d", stem):
        stem = f"{hours[-1]}.{stem}"
    # Undelimited digits after a word may be a counter, not a time.
    match = _TIME_REGEX.search(stem)
    if not match or not match["second"] or (match.start() and match[0].isdigit() and not hours):
        return
    if timestamp := _build_timestamp(date.groupdict() | match.groupdict()):
        yield timestamp, stem[: match.start()], stem[match.end() :]


def _build_timestamp(fields: Mapping[str, str | None]) -> float | None:
    values = {name: int(text) for name, text in fields.items() if text and text.isdigit()}
    if "one" in values:
        first_number, second_number = values["one"], values["other"]
        if first_number != second_number and max(first_number, second_number) <= 12 and fields["mark"] != ".":
            return None
        values["month"], values["day"] = (
            (first_number, second_number) if second_number > 12 else (second_number, first_number)
        )
    if meridiem := fields["half"]:
        values["hour"] = values["hour"] % 12 + 12 * (meridiem.lower() == "p")
    utc_offset = "Z" if fields["zone"] else ""
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?$", fields["zone"] or ""):
        utc_offset = f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    text = "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:".format_map(values)
    try:
        parsed_time = datetime.fromisoformat(f"{text}{values.get('second', 0):02}{utc_offset}")
    except ValueError:
        return None
    return parsed_time.timestamp() + values.get("fraction", 0) / 1000


def is_plausible_timestamp(timestamp: float) -> bool:
    """Reject the defaults of devices whose clock was never set: 1904, 1970 and 2000."""
    return _MIN_DATETIME.timestamp() <= timestamp < _MAX_DATETIME.timestamp()


def read_tag_timestamp(tags: Mapping[str, str]) -> float | None:
    """Return the creation time in a container's `tags` as Unix time. FFmpeg marks `creation_time` as UTC."""
    lowercase_tags = {key.lower(): value for key, value in tags.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        try:
            if is_plausible_timestamp(
                timestamp := datetime.fromisoformat(lowercase_tags.get(key, "")).timestamp()
            ):
                return timestamp
        except (ValueError, OverflowError, OSError):
            continue
    return None


def parse_datetime(text: str) -> datetime:
    """Parse a date and time typed by a user. It is local unless it names a zone."""
    text = text.strip()
    for regex in _DATETIME_REGEXES:
        if (match := regex.fullmatch(text)) and (timestamp := _build_timestamp(match.groupdict())):
            return datetime.fromtimestamp(timestamp).astimezone()
    try:
        if is_plausible_timestamp((parsed_time := datetime.fromisoformat(text).astimezone()).timestamp()):
            return parsed_time
    except (ValueError, OverflowError, OSError):
        pass
    raise UsageError(f"{text!r} is not a clear date and time: write it as 2027-01-31 22:30:00")


def format_timestamp(timestamp: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Format a Unix time as local time."""
    return datetime.fromtimestamp(timestamp).strftime(pattern)


def format_iso_timestamp(timestamp: float | None) -> str | None:
    """Format a Unix time as ISO 8601 local time with its UTC offset."""
    return (
        None
        if timestamp is None
        else datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="milliseconds")
    )
