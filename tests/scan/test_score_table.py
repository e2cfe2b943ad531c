"""Serialization, event extraction and region filtering of `ScoreTable`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import find_events

LEFT_BOX, RIGHT_BOX = (0.0, 0.25, 0.25, 0.75), (0.75, 0.25, 1.0, 0.75)


def group_into_steps(records):
    times = sorted({record.time for record in records})
    return [
        PipelineResult(time_s, True, tuple(record for record in records if record.time == time_s), (), 0.1)
        for time_s in times
    ]


@given(st.integers(0, 10_000), st.floats(0.3, 0.99))
def test_serialized_table_gives_the_same_events_as_records(seed, threshold):
    random = np.random.default_rng(seed)
    records = [
        TrackScores(float(time), track, box, {kind: random.random() ** 30}, 20.0 * (random.random() < 0.03))
        for time in np.cumsum(random.exponential(1.0, 150))
        for track, box in ((1, LEFT_BOX), (2, RIGHT_BOX))
        for kind in [("fall", "violence")[random.integers(2)]]
    ]
    thresholds, steps = {"fall": threshold, "violence": 0.5}, group_into_steps(records)
    tables = [
        ScoreTable.from_bytes(ScoreTable.from_steps(step_subset).to_bytes())
        for step_subset in (steps[70:], steps[:70])
    ]
    expected = find_events(records, thresholds)
    assert ScoreTable.from_tables(tables).extract_events(thresholds) == expected
    reduced_events = ScoreTable.from_tables(
        table.select_event_records(thresholds, is_partial=True) for table in tables
    ).extract_events(thresholds)
    assert [(event.kind, event.start_s, event.end_s) for event in reduced_events] == [
        (event.kind, event.start_s, event.end_s) for event in expected
    ]


def test_select_region_keeps_only_overlapping_tracks():
    scores = ScoreTable.from_steps(
        group_into_steps(
            [TrackScores(1.0, 1, LEFT_BOX, {"fall": 0.9}), TrackScores(9.0, 2, RIGHT_BOX, {"fall": 0.9})]
        )
    )
    for region in ((0.5, 0, 1, 1), (0.8, 0.4, 0.85, 0.5)):
        region_scores = scores.select_region(region)
        assert [event.track for event in region_scores.extract_events({"fall": 0.5})] == [2]
        assert (region_scores.steps["motion"] > 0).tolist() == [False, True]
