"""A camera's baseline of normal motion, by location, direction, speed, person height and oscillation.

It holds an upper bound for each measurement in each cell of a grid. Anomaly scores derive from the ratio of
the current measurements to those bounds.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from lightanomaly.utils.errors import UserError
from lightanomaly.vision.rules.duration_histogram import DurationHistogram, Floats

FORMAT_VERSION = 2
"""Version 1 has no oscillation histogram.

It loads, and oscillation scores 0 until it has been fitted online.
"""
MIN_BASELINE_S = 60.0
"""The duration of motion that must be observed before anomalies are scored."""
GRID_ROWS, GRID_COLUMNS = 12, 16
_ANGLES = np.arange(8) * np.pi / 4
DIRECTION_VECTORS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)

FLOW_CHANNELS = slice(0, 8)
"""Dense flow along each of `DIRECTION_VECTORS`, in frame heights per second."""
VELOCITY_CHANNELS = slice(8, 16)
"""Person velocity along each of `DIRECTION_VECTORS`, in body heights per second."""
HEIGHT_CHANNEL = 16
"""Person height, in frame heights."""
LIMB_SPEED_CHANNEL = 17
"""In body heights per second."""
SUSTAINED_SPEED_CHANNEL = 18
"""From `RunningSpeedEstimator`, in body heights per second."""
OSCILLATION_CHANNEL = 19
"""From `OscillationEstimator`. It is last, because it has a histogram of its own."""
_NOISE_FLOOR = np.array([0.05] * 8 + [0.3] * 8 + [0.08, 0.3, 0.3, 0.03], np.float32)
"""The upper bound of each channel where nothing was observed: about its measurement noise."""
_ANOMALY_RATIOS = np.array([3.0] * 8 + [2.0] * 8 + [1.5, 2.5, 2.2, 2.0], np.float32)
"""For each channel, the ratio to its upper bound that alarms. Running is twice as fast as walking."""
GRID_SHAPE = (GRID_ROWS, GRID_COLUMNS, len(_NOISE_FLOOR))
_NEIGHBOR_SPREAD, _DIRECTION_SPREAD, _OSCILLATION_GLOBAL_SPREAD = 0.8, 0.35, 0.5
"""How much of a bound extends to other cells and directions, so footage need not show every path."""
_ONLINE_WEIGHT, _ALARM_WEIGHT = 0.2, 0.02
"""Weights of online observations: an event must not become normal, but a lasting change must."""
_REFRESH_INTERVAL_S, _ELEVATED_REFRESH_INTERVAL_S = 4.0, 60.0
"""How often the bounds are recomputed. It is longer at elevated scores, so a slow onset cannot raise them."""
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


def compute_anomaly_score(
    measurements: Floats, upper_bounds: Floats, channels: slice = slice(None)
) -> Floats:
    """Return the highest anomaly of `channels`: 0.5 at the upper bound, and 1 at the alarm ratio."""
    ratios = np.maximum(measurements[..., channels] / upper_bounds[..., channels], 1e-3)
    result: Floats = 2 ** ((np.log(ratios) / np.log(_ANOMALY_RATIOS[channels])).max(-1) - 1)
    return result


class MotionBaseline:
    """The histograms of normal motion. `arrays` restores a result of `to_arrays`."""

    def __init__(self, arrays: Mapping[str, Floats] | None = None) -> None:
        self.is_fitting = False
        """Set while the input is known to be normal: observations get full weight, and nothing is scored."""
        self._motion_histogram = DurationHistogram(
            (GRID_ROWS, GRID_COLUMNS, OSCILLATION_CHANNEL), _NOISE_FLOOR[:OSCILLATION_CHANNEL]
        )
        self._oscillation_histogram = DurationHistogram(
            (GRID_ROWS, GRID_COLUMNS), _NOISE_FLOOR[OSCILLATION_CHANNEL]
        )
        self._upper_bounds: Floats | None = None
        self._stale_s = 0.0
        if arrays:
            self._load_arrays(arrays)

    def restore_state(self, other: "MotionBaseline") -> None:
        """Take over the state of `other`, which must not be used afterwards."""
        vars(self).update(vars(other))

    def _load_arrays(self, arrays: Mapping[str, Floats]) -> None:
        version = _read_array(arrays, "version", ())
        if version > FORMAT_VERSION:
            raise UserError(
                "What this camera learned as normal was stored by a newer version of LightAnomaly"
            )
        for prefix, histogram in self._get_histograms_by_prefix().items():
            if version > 1 or histogram is self._motion_histogram:
                histogram.observed_s = float(_read_array(arrays, f"{prefix}seen_s", ()))
                histogram.durations_s = _read_array(arrays, f"{prefix}seconds", histogram.durations_s.shape)

    def _get_histograms_by_prefix(self) -> dict[str, DurationHistogram]:
        """Return the histograms by the prefix of their stored keys."""
        return {"": self._motion_histogram, "restless_": self._oscillation_histogram}

    @property
    def fit_progress(self) -> float:
        """From 0 to 1. No alarm is raised until it reaches 1."""
        return min(1.0, self._motion_histogram.observed_s / MIN_BASELINE_S)

    def to_arrays(self) -> dict[str, Floats]:
        """Return the state under its stored keys, for an `.npz` file."""
        arrays = {"version": np.array(FORMAT_VERSION, np.float32)}
        for prefix, histogram in self._get_histograms_by_prefix().items():
            arrays[f"{prefix}seen_s"] = np.array(histogram.observed_s, np.float32)
            arrays[f"{prefix}seconds"] = histogram.durations_s.copy()
        return arrays

    def get_upper_bounds(self) -> Floats | None:
        """Return the upper bounds with shape `GRID_SHAPE`, or None while the baseline is being fitted."""
        if self.fit_progress < 1 or self.is_fitting:
            return None
        if self._upper_bounds is None:
            self._upper_bounds, self._stale_s = (
                np.dstack([self._compute_motion_bounds(), self._compute_oscillation_bounds()]),
                0.0,
            )
        return self._upper_bounds

    def add_observation(
        self, measurements: Floats, duration_s: float, is_alarming: bool, is_elevated: bool = False
    ) -> None:
        """Update the histograms.

        Args:
            measurements: An array of `GRID_SHAPE`.
            duration_s: The time that the measurements represent.
            is_alarming: The score is above the alarm threshold, so the observation gets little weight.
            is_elevated: The score is near that threshold, so the refresh of the bounds is delayed.
        """
        self._stale_s += duration_s
        if self.is_fitting or self._stale_s > (
            _ELEVATED_REFRESH_INTERVAL_S if is_elevated else _REFRESH_INTERVAL_S
        ):
            self._upper_bounds = None
        dilated_values = cv2.dilate(measurements, _NEIGHBOR_KERNEL)[..., :OSCILLATION_CHANNEL]
        for histogram, values in (
            (self._motion_histogram, dilated_values),
            (self._oscillation_histogram, measurements[..., OSCILLATION_CHANNEL]),
        ):
            online_weight = _ONLINE_WEIGHT if histogram.observed_s >= MIN_BASELINE_S else 1.0
            histogram.add_sample(
                values,
                duration_s * (1.0 if self.is_fitting else _ALARM_WEIGHT if is_alarming else online_weight),
            )

    def _compute_motion_bounds(self) -> Floats:
        upper_bounds = self._motion_histogram.compute_upper_bound()
        for direction_bounds in (upper_bounds[..., FLOW_CHANNELS], upper_bounds[..., VELOCITY_CHANNELS]):
            np.maximum(
                direction_bounds,
                _DIRECTION_SPREAD * direction_bounds.max(2, keepdims=True),
                out=direction_bounds,
            )
        # By perspective, the height bound of a cell also holds for its whole row and for the rows below it.
        upper_bounds[..., HEIGHT_CHANNEL] = np.maximum.accumulate(upper_bounds[..., HEIGHT_CHANNEL].max(1))[
            :, None
        ]
        for _ in range(GRID_COLUMNS // 2):
            upper_bounds = np.maximum(
                upper_bounds, _NEIGHBOR_SPREAD * cv2.dilate(upper_bounds, _NEIGHBOR_KERNEL)
            )
        return upper_bounds

    def _compute_oscillation_bounds(self) -> Floats:
        if self._oscillation_histogram.observed_s < MIN_BASELINE_S:
            return np.full((GRID_ROWS, GRID_COLUMNS), np.inf, np.float32)
        upper_bounds = self._oscillation_histogram.compute_upper_bound()
        result: Floats = np.hypot(upper_bounds, _OSCILLATION_GLOBAL_SPREAD * upper_bounds.max())
        return result


def _read_array(arrays: Mapping[str, Floats], name: str, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(arrays.get(name, np.nan))
    if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise UserError("What this camera learned as normal is damaged: teach it again")
    return array.astype(np.float32, order="C")
