"""Frame sampling and history. Sampling is by time, not by count, so that scores do not depend on frame rate.

A tick is one sampling interval. A step is the group of ticks that LightTrack scores once.
"""

import math
from collections import deque
from collections.abc import Sequence

from lightanomaly.vision.detections import Image

TICKS_PER_STEP = 2
"""LightTrack scores the first tick of each step, and only adds the other to the history."""
_STEP_INTERVAL_S, _MAX_STEPS_PER_FRAME = 0.2, 3
_EARLY_TOLERANCE = 0.21
"""The fraction of an interval by which a frame may precede its tick."""


def get_tick_index(time_s: float, interval_s: float) -> int:
    """Return the tick of a media time. Ticks count from zero, so scans sample alike wherever they start."""
    return math.floor(time_s / interval_s + _EARLY_TOLERANCE)


def count_steps(elapsed_s: float) -> int:
    """Return how many steps a frame represents, so that windows have the same duration at low frame rates."""
    return min(max(int(elapsed_s / _STEP_INTERVAL_S + 0.3), 1), _MAX_STEPS_PER_FRAME)


def get_tick_start_s(tick: int, interval_s: float) -> float:
    """Return the earliest media time that belongs to `tick`."""
    return (tick - _EARLY_TOLERANCE) * interval_s


class FrameHistory:
    """The sampled gray frames of the last `duration_s` seconds, with their media times."""

    def __init__(self, duration_s: float) -> None:
        self.duration_s = duration_s
        self._frames: deque[tuple[float, Image]] = deque()

    def __len__(self) -> int:
        return len(self._frames)

    def add_frame(self, time_s: float, gray: Image) -> None:
        """Append a frame, and evict those that are no longer needed."""
        self._frames.append((time_s, gray))
        while len(self._frames) > 2 and self._frames[1][0] <= time_s - self.duration_s:
            self._frames.popleft()

    def get_frame_at_lag(self, lag_s: float) -> tuple[float, Image]:
        """Return the time and the frame nearest to `lag_s` before the newest frame."""
        return self._frames[self._find_nearest_index(lag_s)]

    def get_input_frames(self, lags: Sequence[int], interval_s: float) -> list[Image]:
        """Return a network's input frames, for `lags` in units of `interval_s`.

        The trailing groups of three are SG3Is. At a low frame rate a group could repeat one frame and show no
        motion, so its first frame is always older than its last.
        """
        indices = [self._find_nearest_index(lag * interval_s) for lag in lags]
        for first in range(len(indices) % 3, len(indices), 3):
            indices[first] = max(min(indices[first], indices[first + 2] - 1), 0)
        return [self._frames[index][1] for index in indices]

    def _find_nearest_index(self, lag_s: float) -> int:
        target_time_s = self._frames[-1][0] - lag_s - 1e-4
        gaps = [abs(time_s - target_time_s) for time_s, _ in self._frames]
        return gaps.index(min(gaps))

    def get_previous_frame(self) -> tuple[float, Image]:
        """Return the time and the frame before the newest, or the only frame."""
        return self._frames[-min(2, len(self._frames))]

    def clear_frames(self) -> None:
        """Remove all frames."""
        self._frames.clear()
