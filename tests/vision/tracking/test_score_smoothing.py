"""Temporal smoothing of track scores."""

import pytest

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.tracking.score_smoothing import ScoreSmoother


def smooth_violence_scores(scores, tracks=None):
    smoother, smoothed_scores = ScoreSmoother({"violence": 4, "fall": 1}), []
    for step, (score, track) in enumerate(zip(scores, tracks or [1] * len(scores), strict=True)):
        (record,) = smoother.smooth_records(
            [TrackScores(step / 5, track, (0, 0, 1, 1), {"violence": score, "fall": score})]
        )
        assert record.scores["fall"] == score
        smoothed_scores.append(record.scores["violence"])
    return smoothed_scores


def test_short_spike_is_suppressed_and_sustained_score_is_kept():
    assert max(smooth_violence_scores([0.01, 0.95, 0.95, 0.01, 0.01])) < 0.5
    assert smooth_violence_scores([0.9] * 5)[-1] == pytest.approx(0.9)


def test_scores_are_smoothed_per_track():
    assert max(smooth_violence_scores([0.9] * 6, tracks=[1, 1, 2, 2, 3, 3])) < 0.5


def test_low_scores_are_not_raised_to_the_logit_floor():
    assert smooth_violence_scores([0.001] * 5) == pytest.approx([0.001] * 5, rel=0.01)
