"""Counts the alarms that stored scores would give at each sensitivity."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import find_events
from lightanomaly.vision.kinds import SENSITIVITIES, Sensitivity

AlarmCounts = dict[str, dict[Sensitivity, int]]
"""Alarm count by kind and sensitivity."""


def count_alarms(
    records: Iterable[TrackScores], thresholds: Mapping[Sensitivity, Mapping[str, float]]
) -> AlarmCounts:
    """Count each kind's alarms in time-ordered `records`. No count is below that of a lower sensitivity.

    A lower threshold merges neighboring events into one. Such an event counts once for each of them.
    """
    records = list(records)
    counts: AlarmCounts = {}
    for kind in thresholds["normal"]:
        kind_records = [record for record in records if kind in record.scores]
        start_times_s: list[float] = []
        for level in SENSITIVITIES:
            start_times_s += [
                event.start_s
                for event in find_events(kind_records, {kind: thresholds[level][kind]})
                if bisect_left(start_times_s, event.start_s) == bisect_right(start_times_s, event.end_s)
            ]
            start_times_s.sort()
            counts.setdefault(kind, {})[level] = len(start_times_s)
    return counts
