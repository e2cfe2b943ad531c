"""The event kinds, the table of what is particular to each, and the sensitivity levels.

Kind names are stored in settings, databases and JSON output, so their strings must not change. A trained
model may add kinds of its own, which get the defaults of `KindSpec`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Literal, get_args

FALL: Final = "fall"
PERSON_DOWN: Final = "person_down"
VIOLENCE: Final = "violence"
RUNNING: Final = "running"
LOITERING: Final = "loitering"
INTRUSION: Final = "intrusion"
UNUSUAL: Final = "unusual"
TEST_ALARM: Final = "test"
MANUAL: Final = "manual"

EVENT_END_GAP_S = 3.0
"""The default of `KindSpec.end_gap_s`."""
DEFAULT_PERSON_DOWN_S = 30.0
PERSON_DOWN_RANGE_S = (10, 3600)


@dataclass(frozen=True, slots=True)
class KindSpec:
    """The properties of one event kind."""

    description: str = "An alarm type that this model was trained on"
    """Shown to operators beside the kind's check box."""
    severity: int = 2
    """From 1 (low) to 4 (critical). An incident whose person stays down escalates to 4."""
    color: str | None = None
    """Hex color in plots and timelines. Red is reserved for alarms."""
    scored_by: Literal["model", "rule", "monitor"] | None = "model"
    """Rule-based kinds are off by default, because their meaning depends on the site. A monitor works with
    every model, and is on by default."""
    end_gap_s: float = EVENT_END_GAP_S
    """An event ends when its scores have been under the threshold for this long."""
    is_zone_based: bool = False
    """Reports presence in a zone of the same name, so an event can continue across a pipeline restart."""
    uses_loiter_time: bool = False
    """Alarms only after `loiter_s`, which therefore adds to the pipeline's warm-up time."""
    is_splittable: bool = True
    """False if a score depends on all earlier footage, so that a file cannot be scanned in chunks."""
    is_per_person: bool = False
    """Each person has an event of their own. Otherwise the scene has one event of the kind at a time."""
    can_escalate: bool = False
    """An event can be marked `stayed_down` after it has ended, so its state must be kept for longer."""


KIND_SPECS = {
    FALL: KindSpec(
        "Someone falls or slides to the floor",
        severity=3,
        color="#56b4f0",
        is_per_person=True,
        can_escalate=True,
    ),
    PERSON_DOWN: KindSpec(
        "Someone lies on the floor longer than",
        severity=4,
        color="#7fdbe8",
        scored_by="monitor",
        end_gap_s=30.0,  # Helpers hide the person, and an overloaded camera delivers only keyframes.
        is_per_person=True,
    ),
    VIOLENCE: KindSpec("A fight or an assault", severity=3, color="#f0a04b"),
    RUNNING: KindSpec("Someone suddenly runs", severity=1, color="#4cc9a0", scored_by="rule"),
    LOITERING: KindSpec(
        "Someone stays longer than",
        severity=1,
        color="#e3d858",
        scored_by="rule",
        is_zone_based=True,
        uses_loiter_time=True,
    ),
    INTRUSION: KindSpec(
        "Someone enters an intrusion zone",
        severity=2,
        color="#e68ac4",
        scored_by="rule",
        is_zone_based=True,
    ),
    UNUSUAL: KindSpec(
        "Motion unlike what this camera has learned",
        severity=1,
        color="#a996ff",
        scored_by="rule",
        is_splittable=False,
    ),
    MANUAL: KindSpec("Saved by an operator from rewound video", scored_by=None),
    TEST_ALARM: KindSpec("Raised by an operator to test the alarm", severity=1, scored_by=None),
}
_DEFAULT_SPEC = KindSpec()

MODEL_KINDS = tuple(kind for kind, spec in KIND_SPECS.items() if spec.scored_by == "model")
"""The kinds that the shipped model scores."""
RULE_KINDS = tuple(kind for kind, spec in KIND_SPECS.items() if spec.scored_by == "rule")
DEFAULT_KINDS = (*MODEL_KINDS, PERSON_DOWN)
"""The kinds that are on by default with the shipped model."""
ZONE_BASED_KINDS = tuple(kind for kind, spec in KIND_SPECS.items() if spec.is_zone_based)

Sensitivity = Literal["lowest", "low", "normal", "high", "highest"]
SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)

RULE_THRESHOLDS: dict[Sensitivity, float] = {
    "lowest": 0.8,
    "low": 0.65,
    "normal": 0.5,
    "high": 0.4,
    "highest": 0.3,
}
"""Thresholds of the rule-based kinds and `person_down`. The model's are in the bundle's manifest."""


def get_kind_spec(kind: str) -> KindSpec:
    """Return the properties of `kind`, or the defaults if it is not built in."""
    return KIND_SPECS.get(kind, _DEFAULT_SPEC)


def format_kind(kind: str) -> str:
    """Return the display name of `kind`."""
    return kind[:1].upper() + kind[1:].replace("_", " ")


def join_kind_names(kinds: Iterable[str]) -> str:
    """Return the comma-separated names of `kinds`, for use inside a sentence."""
    return ", ".join(kinds).replace("_", " ")


def get_kind_warm_up_s(kinds: Iterable[str], loiter_s: float) -> float:
    """Return how long a person must be tracked before the slowest of `kinds` can alarm."""
    return loiter_s if any(get_kind_spec(kind).uses_loiter_time for kind in kinds) else 0.0
