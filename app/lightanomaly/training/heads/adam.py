"""The Adam variant with which the heads are trained."""

from collections.abc import Sequence

import numpy as np

from lightanomaly.inference.lighttrack.heads import Floats

_FIRST_MOMENT_RATE = 0.1
"""1 - beta_1, at Adam's default."""
_SECOND_MOMENT_RATE = 0.01
"""1 - beta_2."""
_EPSILON = 1e-8


class AdamOptimizer:
    """Adam with L2 regularization of the matrices (not the biases). It updates `parameters` in place.

    It differs from standard Adam in its bias correction. The first moment has none, which adds to the
    learning-rate warm-up. The second moment is a cumulative mean for the first 100 steps.
    """

    def __init__(self, parameters: Sequence[Floats], weight_decay: float) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._first_moments = [np.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [np.zeros_like(parameter) for parameter in parameters]
        self._step_count = 0

    def apply_gradients(self, gradients: Sequence[Floats], learning_rate: float) -> None:
        """Take one step. `gradients` has the order and shapes of the parameters."""
        self._step_count += 1
        second_moment_rate = max(_SECOND_MOMENT_RATE, 1 / self._step_count)
        for parameter, gradient, first_moment, second_moment in zip(
            self._parameters, gradients, self._first_moments, self._second_moments, strict=True
        ):
            gradient = gradient + self._weight_decay * parameter * (parameter.ndim > 1)
            first_moment += _FIRST_MOMENT_RATE * (gradient - first_moment)
            second_moment += second_moment_rate * (gradient**2 - second_moment)
            parameter -= learning_rate * first_moment / (np.sqrt(second_moment) + _EPSILON)
