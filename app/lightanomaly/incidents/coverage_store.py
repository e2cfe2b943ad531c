"""Stores when each camera was monitored, and score samples for replay at other sensitivities."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from lightanomaly.incidents.models import CameraCoverage, CoverageGap
from lightanomaly.utils.database import Database
from lightanomaly.vision.coverage import ANALYZED
from lightanomaly.vision.detections import TrackScores

CLOSED = "closed"
"""Ends the history of a removed camera, so that later time is not counted as a gap."""
NOT_RUNNING = "not running"
_MAX_SAVE_DELAY_S = 12.0
"""The last interval of a running engine ends at most this long ago, because it is saved periodically."""


class CoverageInterval(NamedTuple):
    """Interval in which a camera had one state. `start` and `end` are Unix timestamps."""

    camera_id: str
    camera_name: str
    start: float
    end: float
    cause: str


class ScoreSample(NamedTuple):
    """Maximum score of one kind at one Unix timestamp."""

    camera_id: str
    timestamp: float
    kind: str
    model_key: str
    score: float


class CoverageStore:
    """Access to the `stretches` (coverage intervals) and `scores` tables."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_history(self, intervals: Iterable[CoverageInterval], scores: Iterable[ScoreSample] = ()) -> None:
        """Upsert intervals and scores. An interval replaces the stored one with the same camera and start."""
        with self._database.begin_transaction() as connection:
            connection.executemany("REPLACE INTO stretches VALUES (?, ?, ?, ?, ?)", intervals)
            connection.executemany("REPLACE INTO scores VALUES (?, ?, ?, ?, ?)", scores)

    def list_last_intervals(self, before: float, excluded_cause: str | None = None) -> list[CoverageInterval]:
        """Return each camera's last interval before the Unix time `before`, ignoring `excluded_cause`."""
        query = (
            "SELECT camera_id, camera_name, max(start), end, cause FROM stretches "
            "WHERE start < ? AND cause IS NOT ? GROUP BY 1"
        )
        return [CoverageInterval(*row) for row in self._database.fetch_rows(query, [before, excluded_cause])]

    def load_track_scores(self, camera_id: str, model_key: str, since: float) -> list[TrackScores]:
        """Return the scores that one model gave for a camera since the Unix time `since`."""
        query = "SELECT at, kind, score FROM scores WHERE camera_id = ? AND model = ? AND at >= ? ORDER BY at"
        rows = self._database.fetch_rows(query, [camera_id, model_key, since])
        return [TrackScores(timestamp, 0, (0, 0, 0, 0), {kind: score}) for timestamp, kind, score in rows]

    def delete_history(self, scores_before: float, intervals_before: float) -> None:
        """Delete scores and intervals older than the given Unix times."""
        with self._database.begin_transaction() as connection:
            connection.execute("DELETE FROM scores WHERE at < ?", [scores_before])
            connection.execute("DELETE FROM stretches WHERE end < ?", [intervals_before])

    def get_coverage(self, since: float, until: float) -> list[CameraCoverage]:
        """Return each camera's monitored time and gaps between two Unix times."""
        rows = self._database.fetch_rows(
            "SELECT * FROM stretches WHERE start >= ? AND start < ?", [since, until]
        )
        intervals = sorted(
            self.list_last_intervals(since) + [CoverageInterval(*row) for row in rows],
            key=lambda interval: interval[::2],
        )
        coverages = [
            _compute_camera_coverage(list(camera_intervals), since, until)
            for _, camera_intervals in groupby(intervals, lambda interval: interval.camera_id)
        ]
        return sorted(
            (coverage for coverage in coverages if coverage.watched_s or coverage.gaps),
            key=lambda coverage: coverage.camera_name,
        )


def _compute_camera_coverage(intervals: list[CoverageInterval], since: float, until: float) -> CameraCoverage:
    if 0 <= time.time() - intervals[-1].end < _MAX_SAVE_DELAY_S:
        # An engine that has stopped ends with an interval whose cause is NOT_RUNNING or CLOSED.
        intervals[-1] = intervals[-1]._replace(end=until)
    merged_intervals: list[tuple[float, float, str]] = []
    covered_until = max(since, intervals[0].start)
    for interval, next_start in zip(
        intervals, [interval.start for interval in intervals[1:]] + [until], strict=True
    ):
        gap_cause = CLOSED if interval.cause == CLOSED else NOT_RUNNING
        for end, cause in ((min(interval.end, until), interval.cause), (next_start, gap_cause)):
            if end > covered_until:
                start = (
                    merged_intervals.pop()[0]
                    if merged_intervals and merged_intervals[-1][2] == cause
                    else covered_until
                )
                merged_intervals.append((start, end, cause))
                covered_until = end
    gaps = [
        CoverageGap(
            start=datetime.fromtimestamp(start, UTC), end=datetime.fromtimestamp(end, UTC), cause=cause
        )
        for start, end, cause in merged_intervals
        if cause not in (ANALYZED, CLOSED)
    ]
    return CameraCoverage(
        camera_id=intervals[-1].camera_id,
        camera_name=intervals[-1].camera_name,
        watched_s=sum(end - start for start, end, cause in merged_intervals if cause == ANALYZED),
        gaps=tuple(gaps),
    )
