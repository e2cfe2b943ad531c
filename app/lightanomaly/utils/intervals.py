"""Operations on closed time intervals."""

from bisect import bisect_right
from collections.abc import Iterable

Interval = tuple[float, float]
"""(start_s, end_s), with both ends included."""


def contains_time(intervals: Iterable[Interval], time_s: float) -> bool:
    """Return whether any interval contains `time_s`."""
    return any(start_s <= time_s <= end_s for start_s, end_s in intervals)


def append_interval(merged: list[Interval], interval: Interval, max_gap_s: float = 0.0) -> None:
    """Extend the last interval of `merged` if `interval` starts at most `max_gap_s` after it, else append."""
    start_s, end_s = interval
    if merged and start_s <= merged[-1][1] + max_gap_s:
        merged[-1] = merged[-1][0], max(end_s, merged[-1][1])
    else:
        merged.append((start_s, end_s))


def merge_intervals(intervals: Iterable[Interval], max_gap_s: float = 0.0) -> list[Interval]:
    """Return the sorted union of the intervals, with gaps of at most `max_gap_s` closed."""
    merged_intervals: list[Interval] = []
    for interval in sorted(intervals):
        append_interval(merged_intervals, interval, max_gap_s)
    return merged_intervals


def subtract_intervals(intervals: Iterable[Interval], excluded: Iterable[Interval]) -> list[Interval]:
    """Return the sorted parts of `intervals` that are outside `excluded`."""
    excluded_ranges = merge_intervals(excluded)
    remaining_intervals: list[Interval] = []
    for start_s, end_s in merge_intervals(intervals):
        index = bisect_right(excluded_ranges, start_s, key=lambda hole: hole[1])
        while index < len(excluded_ranges) and excluded_ranges[index][0] < end_s:
            remaining_intervals.append((start_s, excluded_ranges[index][0]))
            start_s, index = excluded_ranges[index][1], index + 1
        remaining_intervals.append((start_s, end_s))
    return [(start_s, end_s) for start_s, end_s in remaining_intervals if end_s > start_s]
