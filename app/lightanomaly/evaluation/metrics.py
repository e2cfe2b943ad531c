"""Detection metrics with counts and 95% confidence intervals. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from lightanomaly.datasets.clip import NORMAL
from lightanomaly.evaluation.matching import ClipEvaluation, kind_matches_label

Metrics = dict[str, Any]
"""Metric values under the keys of `evaluate --json`."""
ConfidenceInterval = tuple[float, float]
Float64Array = NDArray[np.float64]

_Z_95 = 1.959964
"""The 97.5th percentile of the standard normal distribution."""
_BOOTSTRAP_SAMPLE_COUNT = 400
_MIN_BOOTSTRAP_GROUPS = 5
"""With fewer groups than this, the bootstrap resamples clips instead of groups."""
_WORST_ERROR_COUNT = 10


def compute_wilson_interval(success_count: float, trial_count: float) -> ConfidenceInterval:
    """Return the 95% Wilson score interval of a proportion."""
    center, total = success_count + _Z_95**2 / 2, trial_count + _Z_95**2
    half_width = _Z_95 * (success_count * (trial_count - success_count) / trial_count + _Z_95**2 / 4) ** 0.5
    return max((center - half_width) / total, 0.0), min((center + half_width) / total, 1.0)


def compute_poisson_interval(count: int, hours: float) -> ConfidenceInterval:
    """Return the exact 95% Poisson interval of an hourly rate."""
    low = gammaincinv(count, 0.025) if count else 0.0
    return float(low) / hours, float(gammaincinv(count + 1, 0.975)) / hours


def summarize_evaluations(evaluations: Sequence[ClipEvaluation]) -> Metrics:
    """Return the overall metrics, their breakdowns by kind, dataset and group, and the worst errors.

    The evaluations may come from different folds and thresholds. An undefined metric, such as recall without
    events, is None.
    """
    normal = [item for item in evaluations if not item.clip.is_event]
    by_label = _group_by(evaluations, lambda item: item.clip.label)
    has_several_datasets = len({item.clip.dataset_directory for item in evaluations}) > 1
    by_group = _group_by(
        evaluations, lambda item: f"{item.clip.dataset_name}: " * has_several_datasets + item.clip.group
    )
    alarm_kinds = sorted({event.kind for item in evaluations for event in item.false_alarms})
    return compute_metrics(evaluations) | {
        "false_alarms_by_kind": {
            k: sum(e.kind == k for item in evaluations for e in item.false_alarms) for k in alarm_kinds
        },
        "confusion": {label: _build_confusion_row(members) for label, members in by_label.items()},
        "by_kind": {
            k: compute_metrics([*members, *normal], k) for k, members in by_label.items() if k != NORMAL
        },
        "by_set": {
            k: compute_metrics(members)
            for k, members in _group_by(evaluations, lambda item: item.clip.dataset_name).items()
        },
        "by_group": {
            group: compute_metrics(members, should_bootstrap=False) | {"grouped": members[0].clip.is_grouped}
            for group, members in by_group.items()
        },
        "worst_misses": _list_worst_misses(evaluations),
        "worst_false_alarms": _list_worst_false_alarms(evaluations),
    }


def compute_metrics(
    evaluations: Sequence[ClipEvaluation], kind: str = NORMAL, should_bootstrap: bool = True
) -> Metrics:
    """Return clip-level classification metrics, the false-alarm rate and the detection delay.

    Args:
        kind: Only alarms that would match this label count as false alarms. `NORMAL` counts all.
        should_bootstrap: Whether to widen each analytic interval to cover the bootstrap interval.
    """
    false_alarms = [
        [e for e in item.false_alarms if kind_matches_label(kind, e.kind, item.accepts_any_kind)]
        for item in evaluations
    ]
    is_event = np.array([item.clip.is_event for item in evaluations], bool)
    has_alarm = np.array(
        [
            item.has_alarm if item.clip.is_event else bool(f)
            for item, f in zip(evaluations, false_alarms, strict=True)
        ],
        bool,
    )
    hours = np.array([item.normal_s / 3600 for item in evaluations])
    cells = [is_event & has_alarm, is_event & ~has_alarm, ~is_event & has_alarm, ~is_event & ~has_alarm]
    table = np.array([*cells, [len(f) for f in false_alarms], hours], float)
    scores = compute_clip_scores(evaluations, kind)

    def compute_ratios(weights: Float64Array) -> dict[str, tuple[Any, Any]]:
        true_positives, false_negatives, false_positives, true_negatives, false_alarm_count, normal_hours = (
            table @ weights
        )
        pairs = (true_positives + false_negatives) * (false_positives + true_negatives)
        return {
            "accuracy": (
                true_positives + true_negatives,
                true_positives + false_negatives + false_positives + true_negatives,
            ),
            "recall": (true_positives, true_positives + false_negatives),
            "precision": (true_positives, true_positives + false_positives),
            "f1": (2 * true_positives, 2 * true_positives + false_negatives + false_positives),
            "fp_rate": (false_positives, false_positives + true_negatives),
            "auc": (_count_concordant_pairs(scores, is_event, weights), pairs),
            "false_alarms_per_hour": (false_alarm_count, normal_hours),
        }

    true_positives, false_negatives, false_positives, true_negatives, false_alarm_count = (
        round(total) for total in table[:5].sum(axis=1)
    )
    metrics: Metrics = {"clips": len(evaluations)}
    intervals = {}
    bootstrap_ratios = (
        [compute_ratios(weights) for weights in _sample_bootstrap_weights(evaluations)]
        if should_bootstrap
        else []
    )
    for name, (numerator, denominator) in compute_ratios(np.ones(len(evaluations))).items():
        metrics[name] = round(float(numerator / denominator), 4) if denominator else None
        if not denominator:
            continue
        # The group bootstrap captures correlation between a room's clips, but has zero width for a perfect
        # score. Report its union with the analytic interval.
        if name == "false_alarms_per_hour":
            low, high = compute_poisson_interval(false_alarm_count, denominator)
        else:
            trial_counts = {
                "auc": 2 * min(true_positives + false_negatives, false_positives + true_negatives),
                "f1": true_positives + false_negatives + false_positives,
            }.get(name, denominator)
            low, high = compute_wilson_interval(numerator / denominator * trial_counts, trial_counts)
        if samples := [sample[name][0] / sample[name][1] for sample in bootstrap_ratios if sample[name][1]]:
            low, high = min(low, np.percentile(samples, 2.5)), max(high, np.percentile(samples, 97.5))
        intervals[name] = [round(float(low), 4), round(float(high), 4)]
    matches = [match for item in evaluations for match in item.matches]
    detections = [
        (match.alarm.start_s, match.interval) for match in matches if match.alarm and match.interval
    ]
    return metrics | {
        "intervals": intervals,
        "event_clips": true_positives + false_negatives,
        "detected": true_positives,
        "normal_clips": false_positives + true_negatives,
        "normal_clips_alarmed": false_positives,
        "events": len(matches),
        "events_caught": sum(bool(match.alarm) for match in matches),
        "false_alarms": false_alarm_count,
        "normal_minutes": round(float(hours.sum() * 60), 2),
        "delay_s": _summarize_distribution(
            [max(alarm_s - interval[0], 0.0) for alarm_s, interval in detections]
        ),
        "delay_after_end_s": _summarize_distribution(
            [alarm_s - interval[1] for alarm_s, interval in detections]
        ),
    }


def compute_clip_scores(evaluations: Sequence[ClipEvaluation], kind: str = NORMAL) -> Float64Array:
    """Return each clip's margin for its own label, or for `kind` if the clip is normal."""
    return np.array(
        [item.get_margin(item.clip.label if item.clip.is_event else kind) for item in evaluations], float
    )


def compute_roc_curve(
    is_event: Sequence[bool], scores: Sequence[float] | Float64Array
) -> list[tuple[float, float]]:
    """Return the (false-positive rate, recall) points from (0, 0) to (1, 1), or [] if a class is absent."""
    events = np.array(is_event, bool)
    if events.all() or not events.any():
        return []
    ranks = np.unique(-np.asarray(scores), return_inverse=True)[1]
    false_positive_rates, true_positive_rates = (
        np.cumsum(np.bincount(ranks, members)) / members.sum() for members in (~events, events)
    )
    return [(0.0, 0.0), *zip(false_positive_rates.tolist(), true_positive_rates.tolist(), strict=True)]


def _count_concordant_pairs(
    scores: Float64Array, is_event: NDArray[np.bool_], weights: Float64Array
) -> float:
    """Return the weighted Mann-Whitney U: (event, normal) pairs with a higher event score, ties as half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    events, normals = np.bincount(ranks, weights * is_event), np.bincount(ranks, weights * ~is_event)
    return float(events @ (np.cumsum(normals) - normals / 2))


def _sample_bootstrap_weights(evaluations: Sequence[ClipEvaluation]) -> Float64Array:
    """Return each clip's multiplicity in each bootstrap sample of groups, with shape (samples, clips)."""
    unit_indices = np.unique(
        [f"{item.clip.dataset_name}/{item.clip.group}" for item in evaluations], return_inverse=True
    )[1]
    if len(set(unit_indices)) < _MIN_BOOTSTRAP_GROUPS:
        unit_indices = np.arange(len(evaluations))
    if not (count := len(set(unit_indices))):
        return np.empty((0, 0))
    return (
        np.random.default_rng(0)
        .multinomial(count, [1 / count] * count, _BOOTSTRAP_SAMPLE_COUNT)[:, unit_indices]
        .astype(float)
    )


def _summarize_distribution(values: Sequence[float]) -> Metrics | None:
    if not values:
        return None
    median, p90 = np.percentile(values, [50, 90]).round(2).tolist()
    return {"count": len(values), "median": median, "p90": p90}


def _group_by(
    evaluations: Sequence[ClipEvaluation], key: Callable[[ClipEvaluation], str]
) -> dict[str, list[ClipEvaluation]]:
    members = defaultdict(list)
    for evaluation in evaluations:
        members[key(evaluation)].append(evaluation)
    return dict(sorted(members.items()))


def _build_confusion_row(evaluations: Sequence[ClipEvaluation]) -> dict[str, int]:
    """Count clips by predicted kind, which is `normal` if no alarm was raised near the event."""

    def get_predicted_kind(evaluation: ClipEvaluation) -> str:
        if alarm := next((match.alarm for match in evaluation.matches if match.alarm), None):
            return alarm.kind
        alarming_margins = {kind: margin for kind, margin in evaluation.margins.items() if margin >= 0.5}
        return max(alarming_margins, key=alarming_margins.__getitem__, default=NORMAL)

    return {kind: len(members) for kind, members in _group_by(evaluations, get_predicted_kind).items()}


def _list_worst_misses(evaluations: Sequence[ClipEvaluation]) -> list[Metrics]:
    missed_events = sorted(
        ((item.clip, match) for item in evaluations for match in item.matches if not match.alarm),
        key=lambda m: m[1].peak_score,
    )
    return [
        {
            "path": str(clip.path),
            "label": clip.label,
            "start_s": match.interval and match.interval[0],
            "end_s": match.interval and match.interval[1],
            "peak": round(match.peak_score, 4),
        }
        for clip, match in missed_events[:_WORST_ERROR_COUNT]
    ]


def _list_worst_false_alarms(evaluations: Sequence[ClipEvaluation]) -> list[Metrics]:
    alarms = sorted(
        ((item.clip, e) for item in evaluations for e in item.false_alarms), key=lambda a: -a[1].score
    )
    return [
        {
            "path": str(clip.path),
            "kind": event.kind,
            "start_s": round(event.start_s, 3),
            "end_s": round(event.end_s, 3),
            "score": round(event.score, 4),
        }
        for clip, event in alarms[:_WORST_ERROR_COUNT]
    ]
