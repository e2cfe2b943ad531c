"""Conversions between probabilities and logits, for float32 arrays and for Python floats.

Each caller passes its own `epsilon`. Trained heads and thresholds depend on those values, so they must not be
unified without retraining.
"""

import math

import numpy as np
from numpy.typing import NDArray


def sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the probabilities for `logits`. The tanh form cannot overflow."""
    return np.float32(0.5) + np.tanh(logits * np.float32(0.5)) * np.float32(0.5)


def compute_logits(probabilities: NDArray[np.float32], epsilon: float) -> NDArray[np.float32]:
    """Return `log((p + epsilon) / (1 - p + epsilon))`, which is finite for p = 0 and p = 1."""
    logits: NDArray[np.float32] = np.log((probabilities + epsilon) / (1 + epsilon - probabilities))
    return logits


def to_probability(logit: float) -> float:
    """Return the sigmoid of one logit, without NumPy's overhead."""
    return 0.5 + math.tanh(logit / 2) / 2


def to_logit(probability: float, epsilon: float) -> float:
    """Return `compute_logits` for one probability, without NumPy's overhead."""
    return math.log((probability + epsilon) / (1 + epsilon - probability))
