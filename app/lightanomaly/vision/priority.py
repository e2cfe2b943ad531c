"""The priority levels that order the alarm queue. The strings are stored in settings and incidents."""

from functools import cache
from typing import Literal, get_args

from lightanomaly.vision.kinds import FALL, PERSON_DOWN, get_kind_spec

Priority = Literal["low", "medium", "high", "highest"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)

LIFE_SAFETY_KINDS = (FALL, PERSON_DOWN)
"""They have the highest priority by default, and rank above other kinds of equal priority."""


def get_default_priority(kind: str) -> Priority:
    """Return the priority of `kind` on a camera that sets none."""
    return "highest" if kind in LIFE_SAFETY_KINDS else PRIORITIES[get_kind_spec(kind).severity - 1]


@cache
def compute_rank(kind: str, priority: Priority, has_stayed_down: bool) -> int:
    """Return the urgency of an alarm. A greater rank comes first, and staying down has the greatest."""
    return (
        2 * len(PRIORITIES)
        if has_stayed_down
        else 2 * PRIORITIES.index(priority) + (kind in LIFE_SAFETY_KINDS)
    )
