"""Tests of the recommendation between a base model and its fine-tuned model."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.evaluation.matching import ClipPredictions, match_to_ground_truth
from lightanomaly.training.comparison import RegressionCheck, compare_models
from lightanomaly.vision.detections import TrackScores


def build_evaluations(miss_count, false_alarm_count, event_count=10, normal_count=10):
    """Return evaluations of fall and normal clips with the given error counts."""

    def build_evaluation(label, number, should_alarm):
        record = TrackScores(1.0, 0, (0, 0, 1, 1), {"fall": 0.9 if should_alarm else 0.1})
        return match_to_ground_truth(
            ClipPredictions(LabeledClip(Path(f"{label}{number}"), label, (), str(number)), [record], 10),
            {"fall": 0.5},
        )

    falls = [build_evaluation("fall", number, number >= miss_count) for number in range(event_count)]
    return falls + [
        build_evaluation("normal", number, number < false_alarm_count) for number in range(normal_count)
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected_outcome"),
    [
        ((4, 4), (1, 1), "better"),
        ((0, 6, 0), (0, 1, 0), "better"),
        ((0, 0), (0, 0), "no_better"),
        ((1, 3), (1, 2), "no_better"),
        ((0, 1), (0, 4), "worse"),
        ((0, 10), (3, 0), "worse"),
        ((1, 0, 2, 2), (0, 0, 2, 2), "too_few"),
        ((0, 0, 0, 0), (0, 0, 0, 0), "too_few"),
    ],
)
def test_new_model_is_recommended_only_for_clear_cost_reduction(old, new, expected_outcome):
    comparison = compare_models(build_evaluations(*old), build_evaluations(*new), [])
    assert (comparison.finding, comparison.recommended == "new") == (
        expected_outcome,
        expected_outcome == "better",
    )
    assert len(comparison.differences) == abs(old[0] - new[0]) + abs(old[1] - new[1])


@given(*[st.integers(0, 10)] * 4)
def test_model_with_recall_regression_is_never_recommended(
    old_miss_count, old_false_alarm_count, miss_count, false_alarm_count
):
    regression = RegressionCheck(
        kind="violence", stored="shipped", events=50, old=45, new=20, deaf=True, loud=False
    )
    assert (
        compare_models(
            build_evaluations(old_miss_count, old_false_alarm_count),
            build_evaluations(miss_count, false_alarm_count),
            [regression],
        ).recommended
        == "old"
    )
