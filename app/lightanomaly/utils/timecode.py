"""Formatting and parsing of media times as `HH:MM:SS.f` timecodes."""

import re

from lightanomaly.utils.errors import UsageError

_TIMECODE_PATTERN = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,9}(?:[.,]\d+)?)")


def format_time(seconds: float, decimals: int = 1) -> str:
    """Format `seconds` as a timecode such as `00:05:00.0`, with `decimals` fractional digits.

    Rounding precedes the split into fields, so no field reads 60. Hours may exceed 24.
    """
    whole_seconds, fraction = divmod(round(max(seconds, 0.0) * 10**decimals), 10**decimals)
    text = f"{whole_seconds // 3600:02}:{whole_seconds // 60 % 60:02}:{whole_seconds % 60:02}"
    return f"{text}.{fraction:0{decimals}}" if decimals else text


def parse_time(text: str) -> float:
    """Parse `90`, `1:30` or `00:01:30.0` into seconds. Raises UsageError for any other notation."""
    if not (match := _TIMECODE_PATTERN.fullmatch(text.strip())):
        raise UsageError(f"{text!r} is not a time: write seconds, M:SS or H:MM:SS")
    hours, minutes, seconds = match.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
