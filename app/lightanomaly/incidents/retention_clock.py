"""Ages that do not depend on the wall clock being right.

The clock records the wall-time intervals in which the engine ran without a jump, measured against the
monotonic clock. An age is the running time since a timestamp. The gap between two intervals is downtime or a
clock jump, which cannot be told apart, so it counts only if it is short and a day of running confirms it.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from lightanomaly.utils.database import Database

DAY_S = 86_400
MAX_CREDITED_GAP_S = 4 * DAY_S
"""Covers a long weekend."""
_CONFIRMATION_S = DAY_S
_TOLERANCE_S = 60.0
_MAX_UNRECORDED_S = 900.0
"""How far past the recorded end of an interval its timestamps can lie, as after a kill."""
_MAX_INTERVAL_COUNT = 1000
_LAST_ACTIVITY_SQL = """SELECT max(at) FROM (SELECT at FROM incidents UNION ALL SELECT at FROM log
    UNION ALL SELECT end FROM stretches) WHERE at < ?"""


class RunInterval(NamedTuple):
    """Unix times between which the wall clock kept pace with the monotonic clock."""

    start: float
    end: float


class RetentionClock:
    """Used by one thread, which calls `advance` about once per second."""

    def __init__(self, database: Database, wall_time: float, monotonic_time: float) -> None:
        self._database = database
        self._intervals = [RunInterval(wall_time, wall_time)]
        self._monotonic_time = monotonic_time
        self._is_loaded = False

    def advance(self, wall_time: float, monotonic_time: float) -> bool:
        """Record a reading of both clocks, and return whether the wall clock jumped since the last one."""
        elapsed_s, self._monotonic_time = monotonic_time - self._monotonic_time, monotonic_time
        start, end = self._intervals[-1]
        if has_jumped := abs(wall_time - end - elapsed_s) > _TOLERANCE_S:
            self._intervals.append(RunInterval(wall_time - elapsed_s, wall_time))
        else:
            self._intervals[-1] = RunInterval(start, max(start, wall_time))
        return has_jumped

    def synchronize(self) -> None:
        """Load earlier runs on the first call, credit confirmed gaps and save. Raises StoreError."""
        if not self._is_loaded:
            self._intervals[:0] = self._load_intervals()
            self._is_loaded = True
        self._credit_gaps()
        del self._intervals[:-_MAX_INTERVAL_COUNT]
        with self._database.begin_transaction() as connection:
            connection.execute("DELETE FROM run_intervals")
            connection.executemany("INSERT INTO run_intervals VALUES (?, ?)", self._intervals)

    def get_wall_time(self) -> float:
        """Return the latest reading of the wall clock."""
        return self._intervals[-1].end

    def get_age_s(self, timestamp: float) -> float:
        """Return the least time that can have elapsed since the wall clock showed `timestamp`."""
        ages_s = [
            elapsed_s + max(0.0, end - timestamp)
            for min_timestamp, end, max_timestamp, elapsed_s in self._iter_ranges()
            if min_timestamp <= timestamp <= max_timestamp
        ]
        age_s, wall_age_s = min(ages_s, default=0.0), self.get_wall_time() - timestamp
        return age_s if wall_age_s < 0 else min(age_s, wall_age_s)

    def get_cutoff(self, max_age_s: float) -> float:
        """Return a Unix time before which every timestamp is older than `max_age_s`."""
        cutoffs = [
            max(min_timestamp, end - (max_age_s - elapsed_s))
            for min_timestamp, end, _, elapsed_s in self._iter_ranges()
            if elapsed_s <= max_age_s
        ]
        return min(*cutoffs, self.get_wall_time() - max_age_s)

    def _iter_ranges(self) -> Iterator[tuple[float, float, float, float]]:
        """Yield, for each interval: its earliest timestamp, its end, its latest one, and the time since."""
        elapsed_s, next_start = 0.0, -math.inf
        for index, (start, end) in reversed(list(enumerate(self._intervals))):
            min_timestamp = start - _TOLERANCE_S if index else -math.inf
            yield min_timestamp, end, max(end + _MAX_UNRECORDED_S, next_start), elapsed_s
            elapsed_s, next_start = elapsed_s + end - start, start

    def _load_intervals(self) -> list[RunInterval]:
        if rows := self._database.fetch_rows("SELECT start, end FROM run_intervals ORDER BY rowid"):
            return [RunInterval(*row) for row in rows]
        ((last_activity,),) = self._database.fetch_rows(_LAST_ACTIVITY_SQL, [self._intervals[0].start])
        return [] if last_activity is None else [RunInterval(last_activity, last_activity)]

    def _credit_gaps(self) -> None:
        """Merge the intervals around each short gap that is not part of a jump and its correction."""
        index = 0
        while index + 1 < len(self._intervals):
            previous_interval, next_interval = self._intervals[index : index + 2]
            later_intervals = self._intervals[index + 1 :]
            gap_s = next_interval.start - previous_interval.end
            if abs(gap_s) <= _TOLERANCE_S or (
                0 < gap_s <= MAX_CREDITED_GAP_S
                and sum(end - start for start, end in later_intervals) >= _CONFIRMATION_S
                and all(b.start > a.end - _TOLERANCE_S for a, b in pairwise(later_intervals))
                and not any(
                    previous_interval.end < end <= next_interval.end for _, end in self._intervals[:index]
                )
            ):
                self._intervals[index : index + 2] = [
                    RunInterval(previous_interval.start, max(previous_interval.end, next_interval.end))
                ]
            else:
                index += 1
