"""Alarm counts at each sensitivity."""

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.event_counts import count_alarms
from lightanomaly.vision.events import find_events
from lightanomaly.vision.kinds import RULE_THRESHOLDS, SENSITIVITIES

THRESHOLDS = {level: dict.fromkeys(("fall", "violence"), value) for level, value in RULE_THRESHOLDS.items()}


def create_records(scores, kind="violence"):
    return [TrackScores(2.0 * index, 0, (0, 0, 0, 0), {kind: score}) for index, score in enumerate(scores)]


def test_event_that_merges_two_alarms_counts_for_both():
    counts = count_alarms(create_records([0.9, 0.35, 0.35, 0.55, 0, 0, 0.35]), THRESHOLDS)
    assert counts["violence"] == {"lowest": 1, "low": 1, "normal": 2, "high": 2, "highest": 3}
    assert set(counts["fall"].values()) == {0}


@given(st.lists(st.floats(0, 1), min_size=20, max_size=80), st.sampled_from(("fall", "violence")))
def test_counts_never_decrease_with_sensitivity_and_cover_every_event(scores, kind):
    records = create_records(scores, kind)
    counts = [count_alarms(records, THRESHOLDS)[kind][level] for level in SENSITIVITIES]
    event_counts = [len(find_events(records, THRESHOLDS[level])) for level in SENSITIVITIES]
    assert counts == sorted(counts) and counts[0] == event_counts[0]
    assert all(count >= event_count for count, event_count in zip(counts, event_counts, strict=True))
