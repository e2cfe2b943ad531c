"""Comparison of a fine-tuned model with its base model, and the resulting recommendation. No I/O.

The pydantic field names and literal values are keys of `train --json` and of the manifest.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from lightanomaly.evaluation.matching import ClipEvaluation, compute_logit
from lightanomaly.evaluation.metrics import (
    Metrics,
    compute_clip_scores,
    compute_roc_curve,
    summarize_evaluations,
)
from lightanomaly.evaluation.tables import TextTable, format_metric
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import Bag, ReplayBuffer
from lightanomaly.training.heads.residual_fit import compute_peak_logits

_COUNT_METRICS = (
    "events",
    "events_caught",
    "false_alarms",
    "normal_minutes",
    "false_alarms_per_hour",
    "confusion",
)
_SUMMARY_METRICS = ("clips", "accuracy", "recall", "precision", "f1", "fp_rate", "auc", "intervals")
_MAX_RECALL_DROP = 0.04
"""Tolerated increase in the fraction of replay positives that are missed."""
_MAX_FALSE_POSITIVE_RISE = 0.08
"""Tolerated increase in the fraction of replay negatives that alarm."""
_MISS_COST = 2
"""Cost of a missed event, relative to a false alarm."""
_MIN_COST_REDUCTION = 2
"""A smaller change in cost or in error count is treated as noise."""
_MIN_RELATIVE_COST_REDUCTION = 0.15
"""A new model must also lower the cost by this fraction to be recommended."""
_MIN_CLIP_COUNT, _MIN_NORMAL_MINUTES = 10, 4.0
"""Below both limits, the held-out set is too small to conclude that there is no improvement."""
_MAX_DIFFERENCE_COUNT = 500

ReplayOrigin = Literal["shipped", "local"]
ComparisonOutcome = Literal["better", "no_better", "worse", "too_few", "deaf", "loud"]
"""`deaf` is a recall regression and `loud` a false-positive regression, both on the replay buffer."""


class RegressionCheck(BaseModel):
    """Result of testing one kind's old and new heads on a partition of the replay buffer."""

    kind: str
    stored: ReplayOrigin
    """`shipped` is the validation partition, which is never trained on. `local` is from earlier fine-tuning.
    """
    events: int
    """Number of positive bags. `old` and `new` count those that each head detects."""
    old: int
    new: int
    deaf: bool
    """Whether recall regressed."""
    loud: bool
    """Whether the false-positive rate regressed."""


class ClipDifference(BaseModel):
    """A held-out clip on which the two models have different error counts."""

    path: str
    label: str
    at_s: float
    old: str
    new: str
    better: Literal["old", "new", "neither"]


class ModelComparison(BaseModel):
    """The recommendation, with the metrics and checks that it is based on."""

    recommended: Literal["old", "new"]
    finding: ComparisonOutcome
    reason: str
    groups: int
    old: Metrics | None
    new: Metrics | None
    """None when no clip could be held out."""
    hearing: list[RegressionCheck]
    differences: list[ClipDifference]


def check_regressions(
    buffers: Mapping[str, ReplayBuffer],
    old_heads: Mapping[str, Head],
    new_heads: Mapping[str, Head],
    thresholds: Mapping[str, float],
) -> list[RegressionCheck]:
    """Test the new heads for recall and false-positive regressions on the replay buffers.

    Args:
        thresholds: Probability threshold by kind.
    """

    def count_alarms(head: Head, kind: str, bags: Sequence[Bag]) -> int:
        return int((compute_peak_logits(head, bags) >= compute_logit(thresholds[kind])).sum())

    checks = []
    for kind, head in old_heads.items():
        buffer = buffers[kind]
        bags_by_origin: dict[ReplayOrigin, Sequence[Bag]] = {
            "shipped": buffer.validation,
            "local": buffer.local,
        }
        for origin, bags in bags_by_origin.items():
            positives, negatives = (
                [bag for bag in bags if bag.is_positive == is_positive] for is_positive in (True, False)
            )
            if not positives:
                continue
            old_count, new_count = (
                count_alarms(candidate, kind, positives) for candidate in (head, new_heads[kind])
            )
            # Also compare with the shipped head, so that small losses cannot accumulate over many runs.
            reference_count = (
                max(old_count, count_alarms(buffer.base_head, kind, positives))
                if buffer.base_head
                else old_count
            )
            added_false_positives = count_alarms(new_heads[kind], kind, negatives) - count_alarms(
                head, kind, negatives
            )
            checks.append(
                RegressionCheck(
                    kind=kind,
                    stored=origin,
                    events=len(positives),
                    old=old_count,
                    new=new_count,
                    deaf=reference_count - new_count > max(1.0, _MAX_RECALL_DROP * len(positives))
                    or new_count == 0 < reference_count,
                    loud=added_false_positives > max(3.0, _MAX_FALSE_POSITIVE_RISE * len(negatives)),
                )
            )
    return checks


def compare_models(
    old: Sequence[ClipEvaluation], new: Sequence[ClipEvaluation], regression_checks: list[RegressionCheck]
) -> ModelComparison:
    """Decide which model to recommend.

    Args:
        old: The base model's evaluations of the held-out clips.
        new: The fine-tuned model's evaluations of the same clips, in the same order.
    """
    outcome, reason = _decide_outcome(old, new, regression_checks)
    differences = [
        difference for pair in zip(old, new, strict=True) if (difference := _find_difference(*pair))
    ]
    return ModelComparison(
        recommended="new" if outcome == "better" else "old",
        finding=outcome,
        reason=reason,
        groups=len({evaluation.clip.group for evaluation in old}),
        old=_compute_comparison_metrics(old),
        new=_compute_comparison_metrics(new),
        hearing=regression_checks,
        differences=sorted(differences, key=lambda difference: difference.better != "old")[
            :_MAX_DIFFERENCE_COUNT
        ],
    )


def _count_errors(evaluations: Sequence[ClipEvaluation]) -> tuple[int, int]:
    """Return the numbers of missed events and of false alarms."""
    miss_count = sum(not outcome.alarm for evaluation in evaluations for outcome in evaluation.matches)
    return miss_count, sum(len(evaluation.false_alarms) for evaluation in evaluations)


def _compute_cost(evaluations: Sequence[ClipEvaluation]) -> int:
    miss_count, false_alarm_count = _count_errors(evaluations)
    return _MISS_COST * miss_count + false_alarm_count


def _decide_outcome(
    old: Sequence[ClipEvaluation], new: Sequence[ClipEvaluation], regression_checks: Sequence[RegressionCheck]
) -> tuple[ComparisonOutcome, str]:
    """Return the outcome and its explanation. A regression overrides any gain on the held-out clips."""
    for check in regression_checks:
        if check.deaf:
            return "deaf", (
                f"The new model misses more {check.kind} events: it catches {check.new} of {check.events}"
                f" stored events, and the old one {check.old}. Look for events among the normal videos,"
                f" and add videos of {check.kind}."
            )
    for check in regression_checks:
        if check.loud:
            return "loud", (
                f"The new model would raise many more false alarms of {check.kind} in other rooms."
                f" Look for normal videos among those of {check.kind}, and add more normal footage."
            )
    if not old:
        return "too_few", (
            "There are too few clips to tell which is better: none could be held out for testing."
            " Add footage from another room, person or hour."
        )
    (old_miss_count, old_false_alarm_count), (miss_count, false_alarm_count) = (
        _count_errors(old),
        _count_errors(new),
    )
    changes = [f"false alarms {_describe_change(old_false_alarm_count, false_alarm_count)}"]
    if any(evaluation.matches for evaluation in old):
        changes.insert(0, f"missed events {_describe_change(old_miss_count, miss_count)}")
    counts = f"on {len(old)} held-out clip{'s' * (len(old) != 1)}, {' and '.join(changes)}"
    cost_reduction, error_reduction = (
        _compute_cost(old) - _compute_cost(new),
        old_miss_count + old_false_alarm_count - miss_count - false_alarm_count,
    )
    # No reduction in false alarms compensates for more added misses than this.
    max_added_misses = max(1, sum(len(evaluation.matches) for evaluation in old) // 10)
    if cost_reduction <= -_MIN_COST_REDUCTION or miss_count - old_miss_count > max_added_misses:
        return "worse", f"The new model is worse here: {counts}."
    if error_reduction >= _MIN_COST_REDUCTION and cost_reduction >= max(
        _MIN_COST_REDUCTION, _MIN_RELATIVE_COST_REDUCTION * _compute_cost(old)
    ):
        return "better", f"The new model is better here: {counts}."
    if (
        len(old) < _MIN_CLIP_COUNT
        and sum(evaluation.normal_s for evaluation in old) < 60 * _MIN_NORMAL_MINUTES
    ):
        return "too_few", f"There are too few clips to tell which is better: {counts}. Add more footage."
    return "no_better", f"The new model is not clearly better here: {counts}."


def _describe_change(old: int, new: int) -> str:
    return f"stay at {old}" if old == new else f"go from {old} to {new}"


def _compute_comparison_metrics(evaluations: Sequence[ClipEvaluation]) -> Metrics | None:
    if not evaluations:
        return None
    metrics = summarize_evaluations(evaluations)
    roc = compute_roc_curve(
        [evaluation.clip.is_event for evaluation in evaluations], compute_clip_scores(evaluations)
    )
    return {key: metrics[key] for key in (*_SUMMARY_METRICS, *_COUNT_METRICS)} | {"roc": roc}


def _find_difference(old: ClipEvaluation, new: ClipEvaluation) -> ClipDifference | None:
    if _count_errors([old]) == _count_errors([new]):
        return None
    changed_matches = [
        (old_match, new_match)
        for old_match, new_match in zip(old.matches, new.matches, strict=True)
        if bool(old_match.alarm) != bool(new_match.alarm)
    ]
    times_s = [outcome.alarm.start_s for pair in changed_matches for outcome in pair if outcome.alarm]
    shorter_alarms, longer_alarms = sorted((old.false_alarms, new.false_alarms), key=len)
    times_s += [
        alarm.start_s
        for alarm in longer_alarms
        if all(abs(alarm.start_s - other.start_s) > 2 for other in shorter_alarms)
    ]
    cost_reduction = _compute_cost([old]) - _compute_cost([new])
    return ClipDifference(
        path=str(old.clip.path),
        label=old.clip.label,
        at_s=times_s[0] if times_s else 0.0,
        old=_describe_clip_result(old),
        new=_describe_clip_result(new),
        better="new" if cost_reduction > 0 else "old" if cost_reduction < 0 else "neither",
    )


def _describe_clip_result(evaluation: ClipEvaluation) -> str:
    (miss_count, false_alarm_count), events = _count_errors([evaluation]), len(evaluation.matches)
    summary_parts = [
        f"caught {events - miss_count} of {events}" if events > 1 else "missed" if miss_count else "caught"
    ]
    summary_parts = summary_parts * bool(events) + [
        f"{false_alarm_count} false alarm{'s' * (false_alarm_count > 1)}"
    ] * bool(false_alarm_count)
    return ", ".join(summary_parts) or "quiet"


def build_comparison_table(comparison: ModelComparison) -> TextTable:
    """Tabulate the metrics and regression checks of both models."""
    rows: list[tuple[str, ...]] = []
    if comparison.old and comparison.new:
        metrics_pair = comparison.old, comparison.new
        if metrics_pair[0]["events"]:
            rows.append(
                (
                    "Events caught",
                    *(
                        f"{model_metrics['events_caught']} of {model_metrics['events']}"
                        for model_metrics in metrics_pair
                    ),
                )
            )
        rows.append(
            (
                "False alarms",
                *(
                    f"{model_metrics['false_alarms']} in {model_metrics['normal_minutes']:.1f} min"
                    for model_metrics in metrics_pair
                ),
            )
        )
        for title, name in (("False alarms an hour", "false_alarms_per_hour"), ("Area under the ROC", "auc")):
            if metrics_pair[0][name] is not None:
                rows.append((title, *(format_metric(name, metrics[name]) for metrics in metrics_pair)))
    for check in comparison.hearing:
        origin_text = "other rooms" if check.stored == "shipped" else "earlier training"
        counts = f"{check.old} of {check.events}", f"{check.new} of {check.events}" + " (worse)" * check.deaf
        rows.append((f"Stored events caught: {check.kind}, {origin_text}", *counts))
    return TextTable("Old against new", ("Figure", "Old", "New"), rows)
