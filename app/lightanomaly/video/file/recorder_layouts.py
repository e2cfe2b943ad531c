"""Rewrites the paths of recorders that spread a timestamp over directories and file name into one form."""

import re
from pathlib import Path, PurePosixPath

_HOUR, _SIXTY = r"([0-2]\d)", r"([0-5]\d)"
_LAYOUTS = [
    # Frigate, in UTC: 2023-04-26/17/door/06.56
    (rf"(20\d\d-\d\d-\d\d)/{_HOUR}/([^/]+)/{_SIXTY}\.{_SIXTY}", r"\3/\1T\2.\4.\5Z"),
    # A directory per hour, and a name that ends in the duration: 2024Y06M01D14H/22M37S23
    (rf"(20\d\d)Y(\d\d)M(\d\d)D{_HOUR}H/(?:E\d)?{_SIXTY}M{_SIXTY}S\d{{0,3}}", r"\1-\2-\3T\4.\5.\6"),
    # The same with a Unix time: 2024060114/22M37S_1717251757
    (rf"20\d{{8}}/{_SIXTY}M{_SIXTY}S_(\d{{10}})", r"\3"),
    # A file per minute: 20210503/14/22
    (rf"(20\d\d-?\d\d-?\d\d)/{_HOUR}/{_SIXTY}", r"\1T\2.\3.00"),
    # CamHi, with A for an alarm and P for a planned recording: 20231126/record000/A231126_181503_181517
    (r"(?:record\d{3}/)?[AP](\d\d[01]\d[0-3]\d)_(\d{6})_\d{6}", r"20\1T\2"),
]
_LAYOUT_REGEXES = [(re.compile(rf"(?<![^/]){pattern}$"), template) for pattern, template in _LAYOUTS]


def normalize_recorder_path(path: Path) -> tuple[str, list[str]]:
    """Return the stem and directories of `path`. For a known layout, the stem has the entire timestamp."""
    text = (path.parent / path.stem).as_posix()
    for regex, template in _LAYOUT_REGEXES:
        if regex.search(text):
            normalized_path = PurePosixPath(regex.sub(template, text))
            return normalized_path.name, list(normalized_path.parent.parts)
    return path.stem, list(path.parent.parts)
