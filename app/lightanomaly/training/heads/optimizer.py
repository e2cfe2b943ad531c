"""Training loop of one kind's head: multiple-instance learning with Adam.

It is written in NumPy, so that fine-tuning does not have to load TensorFlow.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lightanomaly.inference.lighttrack.heads import Floats, Head
from lightanomaly.inference.lighttrack.replay_file import Bag
from lightanomaly.training.heads.adam import AdamOptimizer
from lightanomaly.training.heads.ensemble import (
    BagBatch,
    EnsembleParameters,
    compute_gradients,
    compute_loss,
    initialize_parameters,
    run_forward_pass,
)
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES

_BATCH_SIZE = 96
"""Bags per step."""
_PEAK_LEARNING_RATE = 0.01
_WARM_UP_STEP_COUNT = 20
"""The learning rate rises linearly over this many steps, and then falls linearly to zero."""
_STD_OFFSET = 0.05
"""Added to each feature's standard deviation, so that standardization does not amplify constant features."""
_FEATURES_PER_SERIES = 4
"""Each series is summarized by this many consecutive features."""
_NOISE_COMPONENT_SCALE = np.float32(0.7)
"""About 1/sqrt(2), because the noise is the sum of a per-feature and a per-series component."""
_REPORT_COUNT = 20
"""Number of progress reports in one fit."""

FitCallback = Callable[[float, float, float], None]
"""Receives the completed fraction, and the loss and accuracy on the current batch."""


@dataclass(frozen=True, slots=True)
class HeadHyperparameters:
    """Size of the ensemble, and its training schedule and regularization."""

    member_count: int = 5
    hidden_unit_count: int = 12
    """Per member."""
    step_count: int = 500
    weight_decay: float = 0.01
    noise_std: float = 0.4
    """Noise added to the standardized features, so that the head does not rely on any single series."""
    positive_fraction: float = 0.35
    """Expected fraction of positive bags in a batch."""
    excluded_series: tuple[str, ...] = ()
    """Names of the feature series whose weights are zero."""


def fit_head(
    bags: Sequence[Bag],
    hyperparameters: HeadHyperparameters,
    seed: int = 0,
    source_weights: Mapping[str, float] | None = None,
    base_head: Head | None = None,
    on_progress: FitCallback | None = None,
    targets: Sequence[float] | None = None,
) -> Head:
    """Train an ensemble on the bags, and return it as one head that gives the members' mean logit.

    Args:
        source_weights: Sampling weight by bag source. The default weight is 1.
        base_head: If given, the ensemble learns a residual, and the result is the sum of both.
        targets: A target probability for each bag, to use instead of its label.
    """
    rng = np.random.default_rng(seed)
    probabilities = _compute_sampling_probabilities(
        bags, source_weights or {}, hyperparameters.positive_fraction
    )
    sampler = _BatchSampler(bags, targets, probabilities, base_head, hyperparameters)
    parameters = initialize_parameters(
        len(FEATURE_SERIES), hyperparameters.member_count, hyperparameters.hidden_unit_count, rng
    )
    optimizer = AdamOptimizer(parameters, hyperparameters.weight_decay)
    step_count = hyperparameters.step_count
    for step_index in range(step_count):
        batch = sampler.sample_batch(rng)
        forward = run_forward_pass(parameters, batch)
        schedule = min((step_index + 1) / _WARM_UP_STEP_COUNT, 1 - step_index / step_count)
        optimizer.apply_gradients(
            compute_gradients(parameters, batch, forward), _PEAK_LEARNING_RATE * schedule
        )
        if on_progress and (step_index + 1) % max(step_count // _REPORT_COUNT, 1) == 0:
            predictions, labels = forward.bag_probabilities.mean(axis=1), batch.targets > 0.5
            loss = compute_loss(predictions, labels.astype(np.float32))
            on_progress((step_index + 1) / step_count, loss, float(((predictions > 0.5) == labels).mean()))
    return _convert_to_head(parameters, sampler.feature_means, sampler.feature_scales, base_head)


def average_heads(heads: Sequence[Head]) -> Head:
    """Return one head whose logit is the mean of the heads' logits."""
    return Head(
        np.hstack([head.hidden_weights for head in heads]),
        np.hstack([head.hidden_bias for head in heads]),
        np.hstack([head.output_weights / len(heads) for head in heads]),
        np.mean([head.linear_weights for head in heads], axis=0),
        np.mean([head.bias for head in heads], axis=0),
    )


class _BatchSampler:
    """Standardizes the bags' features, and samples batches of them with added noise."""

    def __init__(
        self,
        bags: Sequence[Bag],
        targets: Sequence[float] | None,
        probabilities: Floats,
        base_head: Head | None,
        hyperparameters: HeadHyperparameters,
    ) -> None:
        features = np.vstack([bag.features for bag in bags]).astype(np.float32)
        is_included = ~np.isin(FEATURE_SERIES, hyperparameters.excluded_series)
        self.feature_means = features.mean(axis=0)
        self.feature_scales = is_included / (features.std(axis=0) + _STD_OFFSET)
        self._features = ((features - self.feature_means) * self.feature_scales).astype(np.float32)
        self._base_logits = (
            base_head.compute_logits(features) if base_head else np.zeros(len(features), np.float32)
        )
        self._bag_sizes = np.array([len(bag.features) for bag in bags])
        self._bag_starts = np.cumsum(self._bag_sizes) - self._bag_sizes
        self._targets = np.array(
            [bag.is_positive for bag in bags] if targets is None else targets, np.float32
        )
        self._probabilities = probabilities
        self._noise_std = np.float32(hyperparameters.noise_std)

    def sample_batch(self, rng: np.random.Generator) -> BagBatch:
        """Sample bags with replacement. All windows of a bag get the same noise vector."""
        sampled_bags = rng.choice(len(self._bag_sizes), _BATCH_SIZE, p=self._probabilities)
        sizes = self._bag_sizes[sampled_bags]
        starts = np.cumsum(sizes) - sizes
        bag_indices = np.repeat(np.arange(_BATCH_SIZE), sizes)
        rows = self._bag_starts[sampled_bags][bag_indices] + np.arange(len(bag_indices)) - starts[bag_indices]
        noise = rng.standard_normal((_BATCH_SIZE, len(FEATURE_SERIES)), np.float32) * self._noise_std
        series_noise = np.repeat(noise[:, ::_FEATURES_PER_SERIES], _FEATURES_PER_SERIES, axis=1)
        features = self._features[rows] + ((noise + series_noise) * _NOISE_COMPONENT_SCALE)[bag_indices]
        return BagBatch(features, self._base_logits[rows], starts, bag_indices, self._targets[sampled_bags])


def _convert_to_head(
    parameters: EnsembleParameters, feature_means: Floats, feature_scales: Floats, base_head: Head | None
) -> Head:
    """Fold the standardization into the weights, average the members and add the base head."""
    hidden_weights = parameters.hidden_weights * feature_scales[:, None]
    hidden_bias = parameters.hidden_bias - feature_means @ hidden_weights
    output_weights = parameters.output_weights.ravel() / len(parameters.bias)
    linear_weights = parameters.linear_weights.mean(axis=1) * feature_scales
    bias = parameters.bias.mean() - feature_means @ linear_weights
    if base_head:
        hidden_weights = np.hstack([base_head.hidden_weights, hidden_weights])
        hidden_bias = np.hstack([base_head.hidden_bias, hidden_bias])
        output_weights = np.hstack([base_head.output_weights, output_weights])
        linear_weights = base_head.linear_weights + linear_weights
        bias = base_head.bias + bias
    return Head(
        np.asarray(hidden_weights, np.float32),
        np.asarray(hidden_bias, np.float32),
        np.asarray(output_weights, np.float32),
        np.asarray(linear_weights, np.float32),
        np.asarray(bias, np.float32),
        base_head.smoothing_steps if base_head else 1,
    )


def _compute_sampling_probabilities(
    bags: Sequence[Bag], source_weights: Mapping[str, float], positive_fraction: float
) -> Floats:
    """Divide each class's fraction among its sources by weight, and each source's equally among its bags."""
    counts = Counter((bag.source, bag.is_positive) for bag in bags)
    weights = np.array(
        [source_weights.get(bag.source, 1.0) / counts[bag.source, bag.is_positive] for bag in bags]
    )
    is_positive = np.array([bag.is_positive for bag in bags])
    for mask, fraction in ((is_positive, positive_fraction), (~is_positive, 1 - positive_fraction)):
        weights[mask] *= fraction / (weights[mask].sum() or 1)
    probabilities: Floats = weights / weights.sum()
    return probabilities
