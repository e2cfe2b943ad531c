"""Detects a frame rate that is too low for analysis."""

from collections import deque
from collections.abc import Callable

from lightanomaly.vision.detections import Image
from lightanomaly.vision.motion import MotionMask, downscale_frame

LOW_FRAME_RATE_MESSAGE = "under 2 pictures a second, so most events are missed"
MAX_FRAME_INTERVAL_S = 0.56
"""A frame rate of 2 fps, with a margin for jitter. A longer interval between two frames is slow."""
DROPOUT_S = 2.5
"""A longer interval between two frames is missing footage, even in a static scene."""
_MIN_SLOW_COUNT = 3
"""A camera that lowers its rate in a static scene has one slow interval at the onset of motion."""
_EVIDENCE_WINDOW_S = 30.0
_MIN_FAST_RUN_S, _RECOVERY_S = 1.0, 2.0
"""Durations without a slow interval: that shows a camera can be fast, and that ends a low rate."""
_MAX_COVERED_FRACTION = 0.9
"""If more of the time is within `MAX_FRAME_INTERVAL_S` after a frame, the slow intervals are jitter."""
_MOTION_FRAME_SIZE_PX = 200
_MIN_MOTION_FRACTION = 0.002
_CAPTION_BAND_FRACTION = 0.12
"""The fraction of the height, at the top and at the bottom, in which a change may be a clock."""

GrayLoader = Callable[[int], Image]
"""Returns a frame in gray, with no side longer than the argument."""


class FrameRateMonitor:
    """Judges the recent frame rate while there is motion, because some cameras lower it in a static scene.

    Attributes:
        slow_since_s: The media time from which motion has been sampled too slowly, or None.
        slow_until_s: The media time at which the last slow interval ended.
    """

    def __init__(self) -> None:
        self.slow_since_s: float | None = None
        self.slow_until_s = 0.0
        self._previous: tuple[float, GrayLoader] | None = None
        self._has_been_fast = False
        self._slow_count = 0
        self._fast_run_s = self._covered_s = 0.0
        self._slow_motion_starts: deque[tuple[float, float]] = deque(maxlen=_MIN_SLOW_COUNT)
        """The media time and `_covered_s` at the start of the latest slow intervals that had motion."""

    @property
    def is_always_slow(self) -> bool:
        """Whether several frames have arrived, and the rate has never been usable."""
        return not self._has_been_fast and self._slow_count >= _MIN_SLOW_COUNT

    @property
    def is_too_slow(self) -> bool:
        return self.is_always_slow or self.slow_since_s is not None

    def skip_interval(self) -> None:
        """Ignore the time until the next frame, because the frames in it were not decoded on purpose."""
        self._previous = None
        self._slow_motion_starts.clear()

    def add_frame(self, time_s: float, load_gray: GrayLoader) -> None:
        """Record a decoded frame. `load_gray` is called only for the two frames of a slow interval."""
        previous, self._previous = self._previous, (time_s, load_gray)
        if previous is None or (interval_s := time_s - previous[0]) <= 0:
            return
        covered_before_s = self._covered_s
        self._covered_s += min(interval_s, MAX_FRAME_INTERVAL_S)
        if interval_s <= MAX_FRAME_INTERVAL_S:
            self._fast_run_s += interval_s
            self._has_been_fast |= self._fast_run_s >= _MIN_FAST_RUN_S
            if self._fast_run_s >= _RECOVERY_S:
                self.slow_since_s = None
                self._slow_motion_starts.clear()
            return
        self._fast_run_s, self._slow_count = 0.0, self._slow_count + 1
        self.slow_until_s = time_s
        if self.slow_since_s is not None or not _has_motion(previous[1], load_gray):
            return
        self._slow_motion_starts.append((previous[0], covered_before_s))
        start_s, start_covered_s = self._slow_motion_starts[0]
        if (
            len(self._slow_motion_starts) == _MIN_SLOW_COUNT
            and time_s - start_s <= _EVIDENCE_WINDOW_S
            and self._covered_s - start_covered_s < _MAX_COVERED_FRACTION * (time_s - start_s)
        ):
            self.slow_since_s = start_s


def _has_motion(load_previous: GrayLoader, load_current: GrayLoader) -> bool:
    previous, current_frame = (
        downscale_frame(load(_MOTION_FRAME_SIZE_PX)) for load in (load_previous, load_current)
    )
    if previous.shape != current_frame.shape:
        return False
    height, width = current_frame.shape
    box = (0, height * _CAPTION_BAND_FRACTION, width, height * (1 - _CAPTION_BAND_FRACTION))
    return MotionMask(previous, current_frame, width).get_fraction_in_box(box) > _MIN_MOTION_FRACTION
