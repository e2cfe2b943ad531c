"""Finds regions that have changed and then stayed still, and tells whether a region still looks the same."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.motion import downscale_frame

SAMPLE_INTERVAL_S = 2.0
_WINDOW_SAMPLE_COUNT, _MIN_STILL_SAMPLE_COUNT = 5, 4
"""A pixel is still if this many of the window's samples match the newest. One may show a passer-by."""
_MIN_DIFFERENCE = 12
"""In gray levels, after downscaling and blurring."""
_OPENING_KERNEL = np.ones((3, 3), np.uint8)
"""Removes noise, shifted edges and the digits of a timestamp overlay from a change mask."""
_MIN_CHANGED_AREA_PX = 30
"""In the downscaled frame."""
_TEMPLATE_SIZE_PX = 20
_MIN_TEMPLATE_CORRELATION = 0.85
_TEMPLATE_VARIANCE_OFFSET = 4.0
"""Makes two featureless patches match, although their noise is uncorrelated."""


@dataclass(frozen=True, slots=True)
class StaticChange:
    """A region that differs from its previous still appearance."""

    region: Box
    since_s: float
    """The media time since which it has been still."""


class StaticChangeDetector:
    """Reports each lasting change of the scene once. The first still view is a change of the whole frame."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Image]] = deque(maxlen=_WINDOW_SAMPLE_COUNT)
        self._reference: Image | None = None
        """The latest reported appearance of each pixel."""
        self.has_unreported_change = True
        """Whether the newest sample differs from the reference, so that a report may follow."""

    def process_frame(self, time_s: float, gray: Image) -> StaticChange | None:
        """Sample the frame if it starts a new interval of media time, and return any change to report."""
        samples = self._samples
        if samples and time_s // SAMPLE_INTERVAL_S == samples[-1][0] // SAMPLE_INTERVAL_S:
            return None
        sample = cv2.blur(downscale_frame(gray), (3, 3))
        if samples and samples[-1][1].shape != sample.shape:
            samples.clear()
            self._reference, self.has_unreported_change = None, True
        samples.append((time_s, sample))
        if len(samples) < _MIN_STILL_SAMPLE_COUNT:
            return None
        since_s = samples[-_MIN_STILL_SAMPLE_COUNT][0]
        if self._reference is None:
            self._reference, self.has_unreported_change = sample.copy(), False
            return StaticChange((0.0, 0.0, 1.0, 1.0), since_s)
        is_changed = cv2.absdiff(sample, self._reference) > _MIN_DIFFERENCE
        self.has_unreported_change = _find_region(is_changed) is not None
        if not self.has_unreported_change:
            return None
        match_counts = sum(cv2.absdiff(sample, other) <= _MIN_DIFFERENCE for _, other in samples)
        is_static = np.asarray(match_counts) >= _MIN_STILL_SAMPLE_COUNT
        if (region := _find_region(is_changed & is_static)) is None:
            return None
        self._reference[is_static] = sample[is_static]
        return StaticChange(region, since_s)


def _find_region(mask: NDArray[np.bool_]) -> Box | None:
    """Return the box around the solid parts of `mask`, or None if they are too small to be a person."""
    opened_mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _OPENING_KERNEL)
    if cv2.countNonZero(opened_mask) < _MIN_CHANGED_AREA_PX:
        return None
    left, top, box_width, box_height = cv2.boundingRect(opened_mask)
    height, width = mask.shape
    return left / width, top / height, (left + box_width) / width, (top + box_height) / height


@dataclass(frozen=True, slots=True)
class Template:
    """The appearance of a box at one time. Matching tolerates noise and changes of exposure."""

    box: Box
    _pixels: NDArray[np.float32]

    @classmethod
    def from_frame(cls, gray: Image, box: Box) -> Self:
        """Capture `box` of a gray frame."""
        height, width = gray.shape
        left, top = min(int(box[0] * width), width - 1), min(int(box[1] * height), height - 1)
        crop = gray[max(top, 0) : int(box[3] * height) + 1, max(left, 0) : int(box[2] * width) + 1]
        pixels = cv2.resize(crop, (_TEMPLATE_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
        return cls(box, pixels.ravel() - pixels.mean())

    def matches_frame(self, gray: Image) -> bool:
        """Return whether the box looks in `gray` as it did when it was captured."""
        first, second = self._pixels, self.from_frame(gray, self.box)._pixels
        offset = _TEMPLATE_VARIANCE_OFFSET * len(first)
        norm = np.sqrt((first @ first + offset) * (second @ second + offset))
        return bool(first @ second + offset >= _MIN_TEMPLATE_CORRELATION * norm)
