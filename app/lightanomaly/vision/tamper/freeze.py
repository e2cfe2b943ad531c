"""Detects a stream that repeats one image, also under a running clock."""

import cv2
import numpy as np

from lightanomaly.vision.detections import Image

FROZEN_AFTER_S = 10.6
"""Longer than the 10 s keyframe interval that encoders use by default."""
MAX_KEYFRAME_INTERVAL_S = 65.0
"""An image that is unchanged for this long is frozen, even if no keyframe has arrived."""
_NOISE_SAMPLE_SIZE_PX = 320
"""Frames are decimated to about this size. Averaging would remove the sensor noise."""
_CHANGE_THRESHOLDS = ((2, 0.025), (4, 0.003), (20, 0.00005))
"""Pairs of gray levels and fraction: a frame has changed if that fraction of pixels differs by more."""
_CAPTION_BAND_FRACTION = 0.25
"""The fraction of the height, at the top and at the bottom, in which a clock may be drawn."""
_MAX_CAPTION_HEIGHT_FRACTION = 0.13
_MIN_CAPTION_CONTRAST = 40
"""Gray levels by which some pixel changes when a digit does."""
_CAPTION_MARGIN_FRACTION = 0.06
"""Coding artifacts reach this fraction of the height beyond the digits."""


class FreezeDetector:
    """Tells a repeated image from a static scene, whose sensor noise survives coding at keyframes."""

    def __init__(self) -> None:
        self.is_frozen = False
        self.pixels: Image | None = None
        """The last frame, as returned by `sample_pixels`."""
        self.reset_duration()

    def reset_duration(self) -> None:
        """Treat the last frame as changed."""
        self.is_frozen = False
        self._unchanged_s = self._previous_unchanged_s = 0.0
        self._keyframe_count = 0

    def add_frame(self, gray: Image, elapsed_s: float, has_new_keyframe: bool) -> None:
        """Update `is_frozen`. `elapsed_s` and `has_new_keyframe` refer to the time since the last call."""
        previous, self.pixels = self.pixels, sample_pixels(gray)
        self._unchanged_s += elapsed_s
        self._keyframe_count += has_new_keyframe
        if previous is None or has_frame_changed(previous, self.pixels):
            self._previous_unchanged_s, self._unchanged_s, self._keyframe_count = self._unchanged_s, 0.0, 0
        if self.is_frozen:
            # One change is tolerated, because a keyframe may encode the same image slightly differently.
            self.is_frozen = self._unchanged_s + self._previous_unchanged_s >= FROZEN_AFTER_S
        else:
            self.is_frozen = self._unchanged_s >= (
                FROZEN_AFTER_S if self._keyframe_count else MAX_KEYFRAME_INTERVAL_S
            )


def sample_pixels(gray: Image) -> Image:
    """Return a decimated copy of `gray` for `has_frame_changed`."""
    step = max(1, max(gray.shape) // _NOISE_SAMPLE_SIZE_PX)
    return np.ascontiguousarray(gray[::step, ::step])


def has_frame_changed(previous: Image, current: Image) -> bool:
    """Return whether two frames differ by more than a caption and the noise of re-encoding one image."""
    if previous.shape != current.shape:
        return True
    difference = current.astype(np.float32) - previous
    magnitude = np.abs(difference)
    for rows in _find_caption_rows(magnitude.max(axis=1) > _MIN_CAPTION_CONTRAST):
        difference[rows] = magnitude[rows] = 0
    if any(
        np.count_nonzero(magnitude > level) > fraction * magnitude.size
        for level, fraction in _CHANGE_THRESHOLDS
    ):
        return True
    return bool(np.count_nonzero(np.abs(cv2.blur(difference, (8, 8))) > 0.9) > 0.005 * magnitude.size)


def _find_caption_rows(is_row_changed: np.ndarray) -> list[slice]:
    """Return the rows of each change near the top or bottom edge that is no taller than a line of text."""
    height = len(is_row_changed)
    band_px, margin_px = round(height * _CAPTION_BAND_FRACTION), round(height * _CAPTION_MARGIN_FRACTION)
    changed_rows = np.flatnonzero(is_row_changed)
    return [
        slice(max(0, rows[0] - margin_px), rows[-1] + margin_px + 1)
        for rows in (changed_rows[changed_rows < band_px], changed_rows[changed_rows >= height - band_px])
        if len(rows) and rows[-1] - rows[0] <= height * _MAX_CAPTION_HEIGHT_FRACTION
    ]
