"""Measures oscillating motion, such as waving, exercising or stooping. Steady translation cancels out."""

import math

import numpy as np

from lightanomaly.vision.rules.duration_histogram import Floats

_REVERSAL_TIME_CONSTANT_S = 1.0
"""Motion that reverses within about this time counts as oscillation."""
_SMOOTHING_TIME_CONSTANT_S = 1.5
"""Suppresses a single reversal, as when two people pass through a cell in opposite directions."""


class OscillationEstimator:
    """Keeps exponential moving averages of the flow in each cell of a grid."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self._mean_velocity = np.zeros((row_count, column_count, 2), np.float32)
        self._mean_speed = np.zeros((row_count, column_count), np.float32)
        self._oscillation = np.zeros((row_count, column_count), np.float32)

    def update_oscillation(self, elapsed_s: float, flow: Floats) -> Floats:
        """Return for each cell the square root of its mean speed minus the magnitude of its mean flow.

        The square root lets the histogram's bins cover everything from a distant hand to foliage at the lens.
        """
        rate = 1 - math.exp(-elapsed_s / _REVERSAL_TIME_CONSTANT_S)
        self._mean_velocity += rate * (flow - self._mean_velocity)
        self._mean_speed += rate * (_compute_magnitude(flow) - self._mean_speed)
        oscillation = np.maximum(self._mean_speed - _compute_magnitude(self._mean_velocity), 0)
        self._oscillation += (1 - math.exp(-elapsed_s / _SMOOTHING_TIME_CONSTANT_S)) * (
            oscillation - self._oscillation
        )
        return np.sqrt(self._oscillation)


def _compute_magnitude(vectors: Floats) -> Floats:
    return np.hypot(vectors[..., 0], vectors[..., 1])
