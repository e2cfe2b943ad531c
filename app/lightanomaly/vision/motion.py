"""Frame differencing and scene-cut detection. The motion mask decides whether and where the detector runs."""

from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.boxes import Boxes
from lightanomaly.vision.detections import Image

_MAX_DOWNSCALED_SIZE_PX = 200
_MIN_PIXEL_DIFFERENCE = 7
"""In gray levels, after downscaling has averaged out most noise."""
_MIN_CHANGED_PIXELS = 4
"""Fewer changed pixels than this are noise."""
_SCENE_CUT_DIFFERENCE = 20
"""The mean absolute difference, in gray levels, under which two frames are never a scene cut."""
_SCENE_CUT_CORRELATION = 0.5
"""Two frames with at least this normalized cross-correlation are never a scene cut."""
_TILE_GRID_SIZE, _TILE_SIZE_PX, _MIN_UNCHANGED_TILES = 6, 8, 4
"""Nor are two frames in which this many tiles of the grid are unchanged."""
_MAX_UNCOMPENSATED_GAIN = 0.04
"""A larger relative change of mean brightness is compensated before differencing."""
_MAX_NOISE_LEVEL = 4.0
"""Limits the noise estimate, in gray levels, so that large motion does not raise the threshold."""
_MIN_REGION_AREA_PX = 36
"""In the downscaled frame, after dilation."""


def downscale_frame(gray: Image) -> Image:
    """Halve a frame until its longer side is at most `_MAX_DOWNSCALED_SIZE_PX`."""
    while max(gray.shape) > _MAX_DOWNSCALED_SIZE_PX and min(gray.shape) > 1:
        gray = cv2.resize(gray, (gray.shape[1] // 2, gray.shape[0] // 2))
    return gray


def is_scene_cut(previous: Image, current: Image) -> bool:
    """Return whether two frames are unrelated, as after a cut, a fast pan or a switch to infrared."""
    if previous.shape != current.shape:
        return True
    step = max(max(current.shape) // 48, 1)
    first, second = (cv2.blur(image[::step, ::step], (5, 5)) for image in (previous, current))
    if cv2.mean(cv2.absdiff(first, second))[0] < _SCENE_CUT_DIFFERENCE:
        return False
    is_uncorrelated = cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item() < _SCENE_CUT_CORRELATION
    return bool(is_uncorrelated) and _count_unchanged_tiles(first, second) < _MIN_UNCHANGED_TILES


def _count_unchanged_tiles(previous: Image, current: Image) -> int:
    """Count the textured tiles that are unchanged. A screen or foliage can change most of a frame."""
    first, second = (
        cv2.resize(image, (_TILE_GRID_SIZE * _TILE_SIZE_PX,) * 2)
        .reshape((_TILE_GRID_SIZE, _TILE_SIZE_PX) * 2)
        .astype(np.float32)
        for image in (previous, current)
    )
    detail, change = first.std(axis=(1, 3)), (second - first).std(axis=(1, 3))
    return int(np.count_nonzero((change < detail / 4 - 0.5) & (np.abs(second - first).mean(axis=(1, 3)) < 3)))


class MotionMask:
    """The changed pixels between two downscaled frames. `width` is that of the full frame, in pixels."""

    def __init__(self, previous: Image, current: Image, width: int) -> None:
        self._scale = current.shape[1] / width
        gain = (cv2.mean(current)[0] + 1) / (cv2.mean(previous)[0] + 1)
        if abs(gain - 1) > _MAX_UNCOMPENSATED_GAIN:
            previous = cv2.convertScaleAbs(previous, alpha=gain)
        change = cv2.absdiff(previous, current)
        noise = min(cv2.mean(change)[0], _MAX_NOISE_LEVEL)
        self._mask = cv2.threshold(change, _MIN_PIXEL_DIFFERENCE + 2 * noise, 1, cv2.THRESH_BINARY)[1]
        changed_count = int(np.count_nonzero(self._mask))
        self._integral_image = cv2.integral(self._mask) if changed_count >= _MIN_CHANGED_PIXELS else None
        self.fraction = changed_count / current.size if changed_count >= _MIN_CHANGED_PIXELS else 0.0

    def find_regions(self) -> Boxes:
        """Return the boxes of the moving regions in frame pixels, largest first."""
        if not self.fraction:
            return np.zeros((0, 4), np.float32)
        dilated_mask = cv2.dilate(self._mask, np.ones((5, 5), np.uint8))
        contours = cv2.findContours(dilated_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        rectangles = sorted(
            map(cv2.boundingRect, reversed(contours)), key=lambda rectangle: -rectangle[2] * rectangle[3]
        )
        boxes = [
            (x, y, x + width, y + height)
            for x, y, width, height in rectangles
            if width * height > _MIN_REGION_AREA_PX
        ]
        return np.array(boxes, np.float32).reshape(-1, 4) / np.float32(self._scale)

    def get_fraction_in_box(self, box: Sequence[float]) -> float:
        """Return the fraction of changed pixels in a box that is given in frame pixels."""
        left, top, right, bottom = _scale_box(self._mask, box, self._scale)
        if self._integral_image is None or right <= left or bottom <= top:
            return 0.0
        integral = self._integral_image.item
        changed_count: int = (
            integral(bottom, right) - integral(top, right) - integral(bottom, left) + integral(top, left)
        )
        return changed_count / ((right - left) * (bottom - top))


def _scale_box(image: Image, box: Sequence[float], scale: float) -> tuple[int, int, int, int]:
    """Convert a box inside the frame to integer bounds in `image`."""
    left, top, right, bottom = box
    height, width = image.shape
    return (
        int(left * scale),
        int(top * scale),
        min(int(right * scale) + 1, width),
        min(int(bottom * scale) + 1, height),
    )


def crop_box(image: Image, box: Sequence[float], scale: float) -> Image:
    """Return a view of a box in frame pixels. `scale` is the size of `image` over that of the frame."""
    left, top, right, bottom = _scale_box(image, box, scale)
    return image[top:bottom, left:right]
