"""Converts the detection options of the command line to settings."""

import re
from collections.abc import Iterable, Sequence
from typing import get_args

from lightanomaly.settings.schema import DetectionSettings, normalize_kind
from lightanomaly.utils.errors import UsageError
from lightanomaly.vision.kinds import (
    DEFAULT_KINDS,
    DEFAULT_PERSON_DOWN_S,
    LOITERING,
    RULE_KINDS,
    SENSITIVITIES,
    UNUSUAL,
    ZONE_BASED_KINDS,
)
from lightanomaly.vision.rotation import ROTATIONS
from lightanomaly.vision.zones import Zone, ZoneKind

_ZONE_KINDS = get_args(ZoneKind)


def parse_zone(text: str) -> Zone:
    """Parse `KIND:LEFT,TOP,RIGHT,BOTTOM` or the polygon `KIND:X,Y X,Y X,Y…`, in fractions of the frame."""
    kind, _, coordinates = text.partition(":")
    kind = kind.strip().lower()
    if kind not in _ZONE_KINDS:
        raise UsageError(f"--zone {text}: begin with one of {', '.join(_ZONE_KINDS)}, and a colon")
    try:
        numbers = [float(number) for number in re.findall(r"[^\s,;]+", coordinates)]
        if len(numbers) == 4:
            left, top, right, bottom = numbers
            numbers = [left, top, right, top, right, bottom, left, bottom]
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
        return Zone.model_validate({"kind": kind, "points": points})
    except ValueError:
        raise UsageError(
            f"--zone {text}: give LEFT,TOP,RIGHT,BOTTOM or from 3 to 200 points X,Y, each from 0 to 1"
        ) from None


def parse_sensitivity(text: str) -> dict[str | None, str]:
    """Parse comma-separated `LEVEL` and `KIND=LEVEL` items. A plain level has the key None."""
    levels: dict[str | None, str] = {}
    for item in text.split(","):
        name, separator, level = item.rpartition("=")
        kind, level = normalize_kind(name) if separator else None, level.strip().lower()
        if kind == "" or not level:
            raise UsageError(f"--sensitivity {text}: give LEVEL or KIND=LEVEL, as in fall=high,violence=low")
        if level not in SENSITIVITIES:
            raise UsageError(f"Unknown sensitivity {level}: choose from {', '.join(SENSITIVITIES)}")
        if levels.setdefault(kind, level) != level:
            raise UsageError(f"--sensitivity {text} gives two levels for {kind or 'all kinds'}")
    return levels


def validate_rule_kinds(settings: DetectionSettings, detected_kinds: Iterable[str]) -> None:
    """Raise UsageError if `--sensitivity` names a kind that is neither in `detected_kinds` nor built in."""
    known_kinds = dict.fromkeys([*detected_kinds, *DEFAULT_KINDS, *RULE_KINDS])
    if unknown_kinds := [kind for kind in settings.rules if kind not in known_kinds]:
        raise UsageError(
            f"Unknown kind {unknown_kinds[0]} in --sensitivity: choose from {', '.join(known_kinds)}"
        )


def build_detection_settings(
    kinds: Sequence[str],
    sensitivity: str,
    zones: Sequence[str],
    loiter_s: float | None,
    has_baseline_footage: bool,
    rotate: str | None = None,
    person_down_s: float | None = None,
) -> DetectionSettings:
    """Build the settings. A zone, a loitering time or baseline footage also enables its kind."""
    levels = parse_sensitivity(sensitivity)
    if rotate not in (None, *map(str, ROTATIONS)):
        raise UsageError(f"--rotate {rotate}: give 0, 90, 180 or 270, in degrees clockwise")
    parsed_zones = [parse_zone(zone) for zone in zones]
    enabled_kinds = [
        *(kind.strip().lower() for text in kinds for kind in text.split(",") if kind.strip()),
        *(zone.kind for zone in parsed_zones if zone.kind in ZONE_BASED_KINDS),
        *([LOITERING] if loiter_s else []),
        *([UNUSUAL] if has_baseline_footage else []),
    ]
    return DetectionSettings.model_validate(
        {
            "kinds": list(dict.fromkeys(enabled_kinds)),
            "sensitivity": levels.get(None, "normal"),
            "rules": {kind: {"sensitivity": level} for kind, level in levels.items() if kind},
            "zones": parsed_zones,
            "rotate": rotate and int(rotate),
            "loiter_s": loiter_s or DetectionSettings().loiter_s,
            "person_down_s": person_down_s or DEFAULT_PERSON_DOWN_S,
        }
    )
