"""Compares small thumbnails, to test whether one video file continues another."""

import cv2
import numpy as np

from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Image

_THUMBNAIL_SIZE_PX = 32
"""Small enough that sensor noise and compression artifacts average out."""
_MAX_MOTION_GROWTH = 2.0
"""How much larger than the preceding change the change across a boundary may be in continuous video."""
_CODING_NOISE_LEVELS = 10
"""The change in gray levels that a new keyframe alone can cause in a thumbnail's pixel."""


def create_thumbnail(frame: Frame) -> Image:
    """Return a square gray thumbnail of `frame`."""
    return cv2.resize(
        frame.to_gray(4 * _THUMBNAIL_SIZE_PX),
        (_THUMBNAIL_SIZE_PX, _THUMBNAIL_SIZE_PX),
        interpolation=cv2.INTER_AREA,
    )


def compute_rms_difference(first_image: Image, second_image: Image) -> float:
    """Return the root-mean-square difference of two thumbnails, in gray levels."""
    return float(np.sqrt(np.mean(np.square(first_image.astype(float) - second_image))))


def is_jump_cut(earlier_frame: Frame, last_frame: Frame, next_frame: Frame) -> bool:
    """Whether the change from `last_frame` to `next_frame` is too abrupt to continue the motion before it.

    Separate takes of one room have nearly equal boundary frames, but the person in them jumps.
    """
    earlier_thumbnail, last, next_thumbnail = map(create_thumbnail, (earlier_frame, last_frame, next_frame))
    preceding_change = int(cv2.absdiff(earlier_thumbnail, last).max())
    return (
        int(cv2.absdiff(last, next_thumbnail).max())
        > _MAX_MOTION_GROWTH * preceding_change + _CODING_NOISE_LEVELS
    )
