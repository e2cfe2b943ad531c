"""Defines when a second of video counts as analyzed. Any other time is a gap with a cause.

Cause strings are stored and printed. A live camera's state or arming state is a cause too.
"""

from collections.abc import Iterable
from typing import NamedTuple

from lightanomaly.utils.intervals import Interval, merge_intervals, subtract_intervals
from lightanomaly.utils.timecode import format_time

ANALYZED = ""
NO_FOOTAGE, UNREADABLE, TOO_SLOW = "no footage", "unreadable", "too slow"
NO_ALARM_TYPE, OFF_SCHEDULE, LIGHTS_OUT = "no alarm type on", "off schedule", "lights out"
STILL_LEARNING = "still learning"
PLANNED_CAUSES = (OFF_SCHEDULE, LIGHTS_OUT)
"""Causes that the camera's settings provide for. They raise no fault."""


class Gap(NamedTuple):
    """An interval that was not analyzed."""

    start_s: float
    end_s: float
    cause: str


def get_gap_cause(
    video_cause: str, has_active_kinds: bool, arming_state: str = "armed", is_awaiting_baseline: bool = False
) -> str:
    """Return why video does not count as analyzed, or `ANALYZED`.

    Args:
        video_cause: Why frames are not decoded at a usable rate or show no usable view; empty if they do.
        has_active_kinds: Whether any kind can raise an alarm.
        arming_state: That of a live camera.
        is_awaiting_baseline: Whether the only armed kind needs a motion baseline that is incomplete.
    """
    if arming_state != "armed":
        return arming_state
    if not has_active_kinds:
        return video_cause or NO_ALARM_TYPE
    return video_cause or (STILL_LEARNING if is_awaiting_baseline else ANALYZED)


def clip_gaps(gaps: Iterable[Gap], interval: Interval) -> list[Gap]:
    """Return the parts of `gaps` that are inside `interval`."""
    clipped_gaps = (
        Gap(max(gap.start_s, interval[0]), min(gap.end_s, interval[1]), gap.cause) for gap in gaps
    )
    return [gap for gap in clipped_gaps if gap.end_s > gap.start_s]


def describe_gaps(gaps: Iterable[Gap]) -> list[str]:
    """Return the total duration of each cause as a phrase."""
    durations_s: dict[str, float] = {}
    for gap in gaps:
        durations_s[gap.cause] = durations_s.get(gap.cause, 0.0) + gap.end_s - gap.start_s
    return [f"{format_time(duration_s)} not analysed: {cause}" for cause, duration_s in durations_s.items()]


def resolve_gaps(gaps: Iterable[Gap], analyzed_intervals: Iterable[Interval] = ()) -> list[Gap]:
    """Return disjoint gaps in time order. Where `gaps` overlap, the cause that is listed first applies.

    Args:
        analyzed_intervals: Time that is excluded from every gap, such as the events that were detected.
    """
    intervals_by_cause: dict[str, list[Interval]] = {}
    for gap in gaps:
        intervals_by_cause.setdefault(gap.cause, []).append(gap[:2])
    resolved_gaps: list[Gap] = []
    excluded_intervals = list(analyzed_intervals)
    for cause, intervals in intervals_by_cause.items():
        remaining_intervals = subtract_intervals(
            merge_intervals(intervals, max_gap_s=1e-3), excluded_intervals
        )
        resolved_gaps += [
            Gap(start_s, end_s, cause) for start_s, end_s in remaining_intervals if end_s - start_s > 1e-3
        ]
        excluded_intervals += remaining_intervals
    return sorted(resolved_gaps)
