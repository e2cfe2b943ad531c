"""Forward pass, loss and gradient of the ensemble that is trained by multiple-instance learning.

Each member is a one-hidden-layer ReLU network with a parallel linear path, and is trained independently on
the same batches. A bag's logit is the softmax-weighted mean of its windows' logits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.lighttrack.heads import Floats
from lightanomaly.vision.probability import sigmoid

POOLING_SHARPNESS = 1.5
"""Inverse temperature of the softmax pooling: 0 gives the mean of a bag's logits, infinity their maximum."""
_LOG_EPSILON = 1e-7
"""Keeps the loss finite when a probability saturates."""


class EnsembleParameters(NamedTuple):
    """The trainable arrays, or their gradients, for F features, M members and U hidden units per member."""

    hidden_weights: Floats
    """Shape (F, M * U)."""
    hidden_bias: Floats
    """Shape (M * U,)."""
    output_weights: Floats
    """Shape (M, U)."""
    linear_weights: Floats
    """Shape (F, M)."""
    bias: Floats
    """Shape (M,)."""


class BagBatch(NamedTuple):
    """B bags whose N windows are concatenated in bag order."""

    features: Floats
    """Shape (N, F)."""
    base_logits: Floats
    """Shape (N,). Logits of the frozen base head, to which each member adds a residual."""
    bag_starts: NDArray[np.int64]
    """Shape (B,). Index of each bag's first window."""
    bag_indices: NDArray[np.int64]
    """Shape (N,). Index of each window's bag."""
    targets: Floats
    """Shape (B,). Target probabilities."""


class ForwardPass(NamedTuple):
    """The ensemble's output on a batch, with the intermediate values that the gradient needs."""

    activations: Floats
    """Shape (N, M, U)."""
    window_logits: Floats
    """Shape (N, M)."""
    pooling_weights: Floats
    """Shape (N, M). They sum to 1 over each bag."""
    bag_probabilities: Floats
    """Shape (B, M)."""


def initialize_parameters(
    feature_count: int, member_count: int, hidden_unit_count: int, rng: np.random.Generator
) -> EnsembleParameters:
    """Return LeCun-normal hidden weights and zeros elsewhere, so that the initial residual is zero."""
    total_unit_count = member_count * hidden_unit_count
    return EnsembleParameters(
        rng.normal(0, feature_count**-0.5, (feature_count, total_unit_count)).astype(np.float32),
        np.zeros(total_unit_count, np.float32),
        np.zeros((member_count, hidden_unit_count), np.float32),
        np.zeros((feature_count, member_count), np.float32),
        np.zeros(member_count, np.float32),
    )


def run_forward_pass(parameters: EnsembleParameters, batch: BagBatch) -> ForwardPass:
    """Compute each member's logit for each window, and pool the logits to bag probabilities."""
    features, starts, bag_indices = batch.features, batch.bag_starts, batch.bag_indices
    activations = np.maximum(features @ parameters.hidden_weights + parameters.hidden_bias, 0)
    activations = activations.reshape(len(features), *parameters.output_weights.shape)
    logits = (
        np.einsum("nmu,mu->nm", activations, parameters.output_weights)
        + features @ parameters.linear_weights
        + parameters.bias
        + batch.base_logits[:, None]
    )
    weights = np.exp(POOLING_SHARPNESS * (logits - np.maximum.reduceat(logits, starts)[bag_indices]))
    weights /= np.add.reduceat(weights, starts)[bag_indices]
    return ForwardPass(activations, logits, weights, sigmoid(np.add.reduceat(weights * logits, starts)))


def compute_loss(probabilities: Floats, targets: Floats) -> float:
    """Return the mean binary cross-entropy of bag probabilities against targets, both with shape (B,)."""
    positive_terms = targets * np.log(probabilities + _LOG_EPSILON)
    negative_terms = (1 - targets) * np.log(1 - probabilities + _LOG_EPSILON)
    return float(-(positive_terms + negative_terms).mean())


def compute_gradients(
    parameters: EnsembleParameters, batch: BagBatch, forward: ForwardPass
) -> EnsembleParameters:
    """Return the gradient of the sum of the members' `compute_loss`, with the pooling weights held constant.

    Because no gradient flows through the pooling weights, all windows of a bag move toward its target. The
    full gradient would move the low-scoring windows in the opposite direction.
    """
    bag_errors = forward.bag_probabilities - batch.targets[:, None]
    logit_gradients: Floats = bag_errors[batch.bag_indices] * forward.pooling_weights
    logit_gradients /= len(batch.targets)
    hidden_gradients: Floats = (
        logit_gradients[..., None] * parameters.output_weights * (forward.activations > 0)
    )
    hidden_gradients = hidden_gradients.reshape(len(batch.features), -1)
    return EnsembleParameters(
        hidden_weights=batch.features.T @ hidden_gradients,
        hidden_bias=hidden_gradients.sum(0),
        output_weights=np.einsum("nm,nmu->mu", logit_gradients, forward.activations),
        linear_weights=batch.features.T @ logit_gradients,
        bias=logit_gradients.sum(0),
    )
