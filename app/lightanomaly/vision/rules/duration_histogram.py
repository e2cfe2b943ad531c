"""A log-scale histogram of how long each measurement had each value, and its robust upper bound."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_BIN_RATIO, _BIN_COUNT = 1.15, 26
_MIN_DURATION_S, _MIN_DURATION_FRACTION = 0.5, 0.0005
_DECAY_AFTER_S = 3600.0
"""Beyond this observed time, all durations decay, so that old observations lose weight."""


class DurationHistogram:
    """One histogram per element of `shape`. It holds only durations, so it is additive and of fixed size."""

    def __init__(self, shape: tuple[int, ...], noise_floor: Floats | float) -> None:
        """Create empty histograms.

        Args:
        noise_floor: The lowest possible upper bound: about the noise of each measurement.
        """
        self._noise_floor = noise_floor
        self.observed_s = 0.0
        self.durations_s = np.zeros((_BIN_COUNT + 1, *shape), np.float32)

    def add_sample(self, measurements: Floats, duration_s: float) -> None:
        """Add `duration_s` to the bin of each measurement that exceeds the noise floor."""
        ratios = (measurements / self._noise_floor).ravel()
        indices = np.flatnonzero(ratios > 1)
        bins = np.minimum(np.log(ratios[indices]) / np.log(_BIN_RATIO) + 0.5, _BIN_COUNT).astype(int)
        self.durations_s.reshape(_BIN_COUNT + 1, -1)[bins, indices] += duration_s
        self.observed_s += duration_s
        if self.observed_s > _DECAY_AFTER_S:
            self.observed_s *= 0.9
            self.durations_s *= 0.9

    def compute_upper_bound(self) -> Floats:
        """Return the highest value that each measurement reached or exceeded for the minimum duration."""
        min_duration_s = max(_MIN_DURATION_S, _MIN_DURATION_FRACTION * self.observed_s)
        reached_s, top_bin = np.zeros((2, *self.durations_s.shape[1:]), np.float32)
        for duration_s in self.durations_s[:0:-1]:
            reached_s += duration_s
            top_bin += reached_s >= min_duration_s
        result: Floats = (self._noise_floor * _BIN_RATIO**top_bin).astype(np.float32)
        return result
