"""The stacked grayscale three-channel image (SG3I), its motion region, and square crops."""

from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.sampling import FrameHistory

_MOTION_THRESHOLD = 20
"""The difference between channels, in gray levels, that counts as motion."""
_MOTION_SIZE_PX = 160
"""The longer side at which motion is searched."""


def stack_frames(gray_frames: Sequence[Image]) -> Image:
    """Stack gray frames, oldest first, as channels.

    With three, static pixels are gray and motion is colored.
    """
    return cv2.merge(gray_frames)


def build_latest_sg3i(history: FrameHistory, interval_s: float) -> Image:
    """Return the SG3I of the newest frame and the frames one and two intervals before it."""
    return stack_frames([history.get_frame_at_lag(steps * interval_s)[1] for steps in (2, 1, 0)])


def find_motion_box(sg3i: Image) -> Box | None:
    """Return the box of the largest region in which the channels differ, or None if there is none."""
    scale = min(1.0, _MOTION_SIZE_PX / max(sg3i.shape))
    size = (max(1, round(sg3i.shape[1] * scale)), max(1, round(sg3i.shape[0] * scale)))
    red, green, blue = cv2.split(cv2.blur(cv2.resize(sg3i, size), (3, 3)))
    channel_range = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    motion_mask = cv2.dilate(
        cv2.threshold(channel_range, _MOTION_THRESHOLD, 1, cv2.THRESH_BINARY)[1], np.ones((7, 7), np.uint8)
    )
    count, _, stats, _ = cv2.connectedComponentsWithStats(motion_mask)
    if count < 2:
        return None
    x, y, width, height = stats[1 + np.argmax(stats[1:, cv2.CC_STAT_AREA]), :4].tolist()
    return x / size[0], y / size[1], (x + width) / size[0], (y + height) / size[1]


def compute_square_roi(
    box: Box, shape: tuple[int, ...], margin: float, min_size_px: float
) -> tuple[float, float, float]:
    """Return left, top and side in pixels of a square around `box`, shifted into the image where it fits.

    Args:
        shape: The shape of the image.
        margin: The square's side over the box's longer side.
    """
    height, width = shape[:2]
    roi_size_px = max((box[2] - box[0]) * width, (box[3] - box[1]) * height) * margin
    roi_size_px = min(max(roi_size_px, min_size_px), max(width, height))

    def compute_origin(center: float, extent: int) -> float:
        return (
            (extent - roi_size_px) / 2
            if roi_size_px > extent
            else min(max(center - roi_size_px / 2, 0), extent - roi_size_px)
        )

    return (
        compute_origin((box[0] + box[2]) / 2 * width, width),
        compute_origin((box[1] + box[3]) / 2 * height, height),
        roi_size_px,
    )


def crop_square(image: Image, roi: tuple[float, float, float], size: int) -> Image:
    """Crop `roi` and resize it to `size` pixels per side. Pixels outside the image are black."""
    left, top, roi_size_px = map(round, roi)
    clipped_roi = image[max(top, 0) : top + roi_size_px, max(left, 0) : left + roi_size_px]
    scale = size / roi_size_px
    x, y = min(round(max(-left, 0) * scale), size - 1), min(round(max(-top, 0) * scale), size - 1)
    width = max(1, min(round(clipped_roi.shape[1] * scale), size - x))
    height = max(1, min(round(clipped_roi.shape[0] * scale), size - y))
    # Repeated halving reduces noise and aliasing at a fraction of the cost of INTER_AREA.
    while clipped_roi.shape[1] >= 2.5 * width and clipped_roi.shape[0] >= 2:
        clipped_roi = cv2.resize(clipped_roi, (clipped_roi.shape[1] // 2, clipped_roi.shape[0] // 2))
    if width == height == size:
        return cv2.resize(clipped_roi, (size, size))
    patch = np.zeros((size, size, *image.shape[2:]), np.uint8)
    patch[y : y + height, x : x + width] = cv2.resize(clipped_roi, (width, height))
    return patch


def crop_motion_patch(sg3i: Image, box: Box, size: int) -> Image:
    """Return LightAnomalyNet's input: a square of `size` pixels around the motion box."""
    return crop_square(
        sg3i, compute_square_roi(box, sg3i.shape, margin=1.2, min_size_px=max(sg3i.shape) / 8), size
    )
