"""Tests of ground-truth matching and metrics."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc, roc_auc_score

from lightanomaly.evaluation.matching import match_to_ground_truth
from lightanomaly.evaluation.metrics import (
    compute_clip_scores,
    compute_metrics,
    compute_poisson_interval,
    compute_roc_curve,
    compute_wilson_interval,
    summarize_evaluations,
)
from tests.support.predictions import build_predictions, probabilities

THRESHOLDS = {"fall": 0.5, "violence": 0.5}


def build_evaluation(*arguments, accepts_any_kind=False, **options):
    return match_to_ground_truth(build_predictions(*arguments, **options), THRESHOLDS, accepts_any_kind)


@pytest.mark.parametrize(("time_s", "is_detected"), [(7.9, False), (8.0, True), (14.0, True), (14.1, False)])
def test_alarm_matches_within_two_seconds_of_interval(time_s, is_detected):
    evaluation = build_evaluation("violence", (time_s, "violence", 0.9), intervals=[(10, 12)])
    assert (evaluation.has_alarm, len(evaluation.false_alarms)) == (is_detected, int(not is_detected))
    assert (evaluation.get_margin("violence") >= 0.5) == is_detected
    assert evaluation.normal_s == 94


@pytest.mark.parametrize(
    ("label", "accepts_any_kind", "is_detected"),
    [("fall", False, False), ("fall", True, True), ("abnormal", False, True), ("suspicious", False, True)],
)
def test_kind_must_match_unless_label_or_model_is_generic(label, accepts_any_kind, is_detected):
    assert (
        build_evaluation(label, (3, "violence", 0.9), accepts_any_kind=accepts_any_kind).has_alarm
        == is_detected
    )


def test_post_fall_interval_is_excluded_from_normal_time():
    evaluation = build_evaluation(
        "fall", (2, "fall", 0.9), (30, "fall", 0.9), (90, "fall", 0.9), intervals=[(10, 12)]
    )
    assert [event.start_s for event in evaluation.false_alarms] == [2, 90]
    assert evaluation.normal_s == 8 + 28


def test_gap_is_excluded_from_normal_time_once():
    predictions = build_predictions("violence", intervals=[(90, 92)])
    evaluation = match_to_ground_truth(replace(predictions, gap_intervals=[(10, 89)]), THRESHOLDS)
    assert evaluation.normal_s == 10 + 6


def test_person_down_that_escalates_a_fall_is_detected():
    predictions = build_predictions("person_down", (10, "fall", 0.9), (35, "person_down", 0.9))
    evaluation = match_to_ground_truth(predictions, THRESHOLDS | {"person_down": 0.5})
    assert [(event.kind, event.stayed_down) for event in evaluation.events] == [("fall", True)]
    assert evaluation.matches[0].alarm.start_s == 35


def test_summary_has_expected_metrics_and_counts():
    metrics = summarize_evaluations(
        [
            build_evaluation("fall", (11.5, "fall", 0.9), intervals=[(10, 11)], duration_s=12),
            build_evaluation("fall", (10.5, "fall", 0.3), intervals=[(10, 11)], duration_s=12),
            build_evaluation("violence", (1, "violence", 0.8), group="yard"),
            build_evaluation("normal", (5, "violence", 0.6), (50, "violence", 0.7), duration_s=884),
            build_evaluation("normal", duration_s=900),
        ]
    )
    expected = {"clips": 5, "accuracy": 0.6, "recall": 2 / 3, "precision": 2 / 3, "f1": 2 / 3, "fp_rate": 0.5}
    expected |= {"auc": 5 / 6, "false_alarms_per_hour": 4.0}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert all(low <= metrics[name] <= high for name, (low, high) in metrics["intervals"].items())
    assert metrics["delay_s"]["median"] == 1.5
    assert (metrics["by_kind"]["fall"]["recall"], metrics["by_kind"]["fall"]["fp_rate"]) == (0.5, 0)
    assert metrics["by_group"]["yard"]["detected"] == 1
    assert metrics["confusion"]["normal"] == {"normal": 1, "violence": 1}
    assert [(missed_event["start_s"], missed_event["peak"]) for missed_event in metrics["worst_misses"]] == [
        (10, 0.3)
    ]
    assert [alarm["start_s"] for alarm in metrics["worst_false_alarms"]] == [50, 5]


def test_undefined_metrics_are_none():
    metrics = compute_metrics([build_evaluation("normal", duration_s=3600)])
    assert [metrics[name] for name in ("recall", "precision", "f1", "auc")] == [None] * 4
    assert metrics["intervals"]["false_alarms_per_hour"] == pytest.approx([0, 3.689], abs=1e-3)


def test_confidence_intervals_match_reference_values():
    assert compute_wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert compute_poisson_interval(10, 2) == pytest.approx((4.795 / 2, 18.39 / 2), abs=1e-2)


def test_errors_clustered_by_group_widen_confidence_interval():
    def compute_interval_width(get_group):
        clips = [
            build_evaluation("fall", (1, "fall", 0.9 if n < 50 else 0.1), group=str(get_group(n)))
            for n in range(100)
        ]
        low, high = compute_metrics(clips)["intervals"]["recall"]
        return high - low

    assert compute_interval_width(lambda n: n // 10) > 2 * compute_interval_width(lambda n: n % 10)


@given(st.lists(probabilities, min_size=1, max_size=12), st.lists(probabilities, min_size=1, max_size=12))
def test_auc_agrees_with_scikit_learn(events, normals):
    evaluations = [build_evaluation("fall", (1, "fall", p)) for p in events] + [
        build_evaluation("normal", (1, "fall", p)) for p in normals
    ]
    true_labels = [v.clip.is_event for v in evaluations]
    expected = roc_auc_score(true_labels, events + normals)
    assert compute_metrics(evaluations, should_bootstrap=False)["auc"] == pytest.approx(expected, abs=1e-4)
    assert auc(
        *zip(*compute_roc_curve(true_labels, compute_clip_scores(evaluations)), strict=True)
    ) == pytest.approx(expected)
