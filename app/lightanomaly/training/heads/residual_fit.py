"""Fitting of one kind's head to local bags, with replay to prevent catastrophic forgetting.

A shipped kind gets a residual on top of its shipped head. A new kind gets a head of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from lightanomaly.datasets.clip import ANY_KIND_LABELS
from lightanomaly.inference.lighttrack.heads import Floats, Head
from lightanomaly.inference.lighttrack.replay_file import Bag, ReplayBuffer
from lightanomaly.training.heads.ensemble import POOLING_SHARPNESS
from lightanomaly.training.heads.optimizer import FitCallback, HeadHyperparameters, fit_head
from lightanomaly.training.progress import StagedProgress
from lightanomaly.vision.probability import sigmoid
from lightanomaly.vision.tracking.score_smoothing import compute_max_smoothed_logit
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES

_POSITION_SERIES = ("x", "y", "size")
"""Excluded from fine-tuning, so that a head does not learn where in the frame local events occurred."""
_RESIDUAL_HYPERPARAMETERS = HeadHyperparameters(
    member_count=3,
    hidden_unit_count=12,
    step_count=300,
    weight_decay=0.01,
    noise_std=0.3,
    excluded_series=_POSITION_SERIES,
)
_NEW_KIND_HYPERPARAMETERS = HeadHyperparameters(
    member_count=3, hidden_unit_count=12, step_count=300, excluded_series=_POSITION_SERIES
)
_POSITIVE_MARGIN_LOGITS, _NEGATIVE_MARGIN_LOGITS = 1.5, 0.5
"""A local bag is hard if its peak logit is on the correct side of zero by less than this."""
_NEW_KIND_LOCAL_WEIGHT = 2.0
"""Sampling weight of a new kind's local bags. Each source of replay negatives has weight 1."""
_WEAK_POSITIVE_QUANTILE = 0.1
"""The local positives above this quantile keep their margin when a new kind's bias is lowered."""
_FULL_WEIGHT_BAG_COUNT = 10
"""A stratum with fewer bags is down-weighted by the square root of the ratio."""
_RESIDUAL_SCALES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85)
"""Scales of the residual that are tried, in order, if there is only normal footage."""
_MIN_SUPPRESSED_FRACTION = 0.8
"""Fraction of the local false positives that a scaled residual must remove."""
_MAX_FALSE_POSITIVE_FRACTION = 0.01
"""Fraction of the other kinds' replay bags on which a new kind may alarm."""


class _Stratum(NamedTuple):
    """A category of local bags, by their label and the base head's margin on them."""

    is_positive: bool
    is_hard: bool


_HARD_NEGATIVES = _Stratum(is_positive=False, is_hard=True)
_STRATUM_WEIGHTS = {
    _Stratum(is_positive=True, is_hard=True): 0.6,
    _Stratum(is_positive=True, is_hard=False): 0.3,
    _HARD_NEGATIVES: 2.0,
    _Stratum(is_positive=False, is_hard=False): 0.3,
}
"""Sampling weights, relative to a total weight of 1 for the rehearsal bags."""


def create_inactive_head() -> Head:
    """Return a head with a constant logit of -9, which never alarms."""
    feature_count, empty_array = len(FEATURE_SERIES), np.zeros(0, np.float32)
    return Head(
        empty_array.reshape(feature_count, 0),
        empty_array,
        empty_array,
        np.zeros(feature_count, np.float32),
        np.array(-9, np.float32),
    )


def compute_peak_logits(head: Head, bags: Sequence[Bag]) -> Floats:
    """Return for each bag an upper bound on its logit after temporal smoothing."""
    return np.array(
        [
            compute_max_smoothed_logit(head.compute_logits(bag.features).tolist(), head.smoothing_steps)
            for bag in bags
        ],
        np.float32,
    )


def fit_heads(
    bags_by_kind: Mapping[str, Sequence[Bag]],
    buffers: Mapping[str, ReplayBuffer],
    seed: int,
    progress: StagedProgress | None = None,
) -> dict[str, Head]:
    """Fit the head of each kind to its local bags, reporting each as the stage `training: KIND`."""

    def report_progress(
        kind: str, epochs: Iterator[int], fraction: float, loss: float, accuracy: float
    ) -> None:
        if progress:
            progress.report_progress(f"training: {kind}", fraction, next(epochs), loss, accuracy)

    return {
        kind: fit_kind_head(kind, bags, buffers, seed, partial(report_progress, kind, count(1)))
        for kind, bags in bags_by_kind.items()
    }


def fit_kind_head(
    kind: str,
    local_bags: Sequence[Bag],
    buffers: Mapping[str, ReplayBuffer],
    seed: int,
    on_progress: FitCallback | None = None,
) -> Head:
    """Return the fine-tuned head of one kind.

    Args:
        local_bags: All local bags of this kind, including those from earlier fine-tuning.
        buffers: Replay buffers of all kinds.
    """
    if base_head := buffers[kind].base_head:
        return _fit_residual(base_head, buffers[kind], local_bags, seed, on_progress)
    if not any(bag.is_positive for bag in local_bags):
        return create_inactive_head()
    negatives = [bag for buffer in buffers.values() for bag in _iter_replay_negatives(kind, buffer)]
    bags = [*negatives, *(replace(bag, source="local") for bag in local_bags)]
    head = fit_head(
        bags, _NEW_KIND_HYPERPARAMETERS, seed, {"local": _NEW_KIND_LOCAL_WEIGHT}, on_progress=on_progress
    )
    # A few clips from one room generalize poorly. Lower the bias to suppress replay negatives, as far as the
    # local positives keep their margin.
    negative_logit = (
        np.quantile(compute_peak_logits(head, negatives), 1 - _MAX_FALSE_POSITIVE_FRACTION)
        if negatives
        else 0.0
    )
    positives = [bag for bag in local_bags if bag.is_positive]
    weak_positive_logit = np.quantile(compute_peak_logits(head, positives), _WEAK_POSITIVE_QUANTILE)
    bias_reduction = max(min(negative_logit, weak_positive_logit - _POSITIVE_MARGIN_LOGITS), 0.0)
    return replace(head, bias=head.bias - np.float32(bias_reduction))


def _iter_replay_negatives(kind: str, buffer: ReplayBuffer) -> Iterable[Bag]:
    """Yield the rehearsal bags of a buffer, relabeled as negatives for the new `kind`."""
    for bag in buffer.rehearsal:
        # A generic kind may include the events of existing kinds.
        if kind not in ANY_KIND_LABELS or not bag.is_positive:
            yield Bag(bag.features, False, "events" if bag.is_positive else "others")


def _fit_residual(
    base_head: Head,
    buffer: ReplayBuffer,
    local_bags: Sequence[Bag],
    seed: int,
    on_progress: FitCallback | None,
) -> Head:
    """Fit a residual. Replay bags are distilled from the base head, so its thresholds stay calibrated."""
    bags_by_stratum = _stratify_bags(base_head, local_bags)
    has_events = any(bag.is_positive for bag in local_bags)
    hard_negatives = bags_by_stratum.get(_HARD_NEGATIVES, [])
    false_positives = [bag for bag in hard_negatives if compute_peak_logits(base_head, [bag])[0] >= 0]
    if not (has_events or false_positives):
        return base_head

    sources = {bag.source for bag in buffer.rehearsal}
    total_weight = sum(buffer.source_weights.get(source, 1.0) for source in sources)
    weights = {
        f"stored {source}": buffer.source_weights.get(source, 1.0) / total_weight for source in sources
    }
    bags = [replace(bag, source=f"stored {bag.source}") for bag in buffer.rehearsal]
    targets = [_compute_bag_probability(base_head, bag) for bag in buffer.rehearsal]
    for stratum, members in bags_by_stratum.items():
        source = f"local {stratum}"
        bags += [replace(bag, source=source) for bag in members]
        # Without local positives, pushing easy negatives down would lower recall for the whole scene.
        if stratum.is_hard or has_events:
            targets += [float(stratum.is_positive)] * len(members)
        else:
            targets += [_compute_bag_probability(base_head, bag) for bag in members]
        weights[source] = _STRATUM_WEIGHTS[stratum] * min(1.0, len(members) / _FULL_WEIGHT_BAG_COUNT) ** 0.5
    head = fit_head(bags, _RESIDUAL_HYPERPARAMETERS, seed, weights, base_head, on_progress, targets)
    if has_events:
        return head
    # No local positive measures the loss of recall, so use the smallest sufficient scale.
    for scale in _RESIDUAL_SCALES:
        scaled_head = _scale_residual(head, base_head, scale)
        suppressed_count = (compute_peak_logits(scaled_head, false_positives) < 0).sum()
        if suppressed_count >= _MIN_SUPPRESSED_FRACTION * len(false_positives):
            return scaled_head
    return head


def _stratify_bags(base_head: Head, bags: Sequence[Bag]) -> dict[_Stratum, list[Bag]]:
    bags_by_stratum = defaultdict(list)
    for bag, peak_logit in zip(bags, compute_peak_logits(base_head, bags).tolist(), strict=True):
        is_hard = (
            peak_logit < _POSITIVE_MARGIN_LOGITS if bag.is_positive else -peak_logit < _NEGATIVE_MARGIN_LOGITS
        )
        bags_by_stratum[_Stratum(bag.is_positive, is_hard)].append(bag)
    return bags_by_stratum


def _scale_residual(head: Head, base_head: Head, scale: float) -> Head:
    """Return the base head plus `scale` times the residual, whose hidden units follow the base head's."""
    residual_output_weights = head.output_weights[len(base_head.output_weights) :]
    return replace(
        head,
        output_weights=np.concatenate([base_head.output_weights, scale * residual_output_weights]),
        linear_weights=base_head.linear_weights + scale * (head.linear_weights - base_head.linear_weights),
        bias=base_head.bias + scale * (head.bias - base_head.bias),
    )


def _compute_bag_probability(head: Head, bag: Bag) -> float:
    """Return the bag's probability under the softmax pooling that training uses."""
    logits = head.compute_logits(bag.features)
    pooling_weights = np.exp(POOLING_SHARPNESS * (logits - logits.max()))
    return float(sigmoid(pooling_weights @ logits / pooling_weights.sum()))
