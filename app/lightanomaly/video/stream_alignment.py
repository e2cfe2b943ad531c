"""Compares two encodings of one scene, to measure their relative delay and whether their framing matches."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lightanomaly.video.packets import EncodedPacket, decode_packets

MAX_DELAY_S = 2.5
"""Largest delay between the streams, in either direction, that is measured."""
_WINDOW_S = 2.0
"""Video this far before and after the reference time is compared."""
_STEP_S = 0.04
_DIFFERENCE_STEP_COUNT = 5
_THUMBNAIL_SIZE = (48, 27)
_MIN_MOTION_CORRELATION = 0.5
_MIN_CORRELATION_GAIN = 0.1
"""A delay must explain the motion this much better than no delay."""
_MIN_VIEW_CORRELATION = 0.8
_MIN_CONTRAST = 4.0
"""Standard deviation of the luma below which an image has no structure to compare."""


class StreamAlignment(NamedTuple):
    """Result of comparing two streams."""

    delay_s: float
    """How much later the second stream shows a moment than the given times imply; 0 without clear motion."""
    has_same_view: bool


def align_streams(
    first: Sequence[EncodedPacket], first_time_s: float, second: Sequence[EncodedPacket], second_time_s: float
) -> StreamAlignment:
    """Compare two streams around a time of each that is expected to show the same moment."""
    window_count, delay_count = round(_WINDOW_S / _STEP_S), round(MAX_DELAY_S / _STEP_S)
    first_images = _sample_thumbnails(first, first_time_s, window_count)
    second_images = _sample_thumbnails(second, second_time_s, window_count + delay_count)
    if first_images is None or second_images is None:
        return StreamAlignment(0.0, False)
    first_motion, second_motion = (
        images[_DIFFERENCE_STEP_COUNT:] - images[:-_DIFFERENCE_STEP_COUNT]
        for images in (first_images, second_images)
    )
    # A small penalty resolves periodic motion in favor of the smallest delay.
    correlations = [
        _correlate(first_motion, second_motion[index : index + len(first_motion)])
        - abs(index - delay_count) / delay_count * _MIN_CORRELATION_GAIN
        for index in range(2 * delay_count + 1)
    ]
    index = int(np.argmax(correlations))
    if correlations[index] < max(_MIN_MOTION_CORRELATION, correlations[delay_count] + _MIN_CORRELATION_GAIN):
        index = delay_count
    views = first_images.mean(0), second_images[index : index + len(first_images)].mean(0)
    has_same_view = (
        max(view.std() for view in views) < _MIN_CONTRAST
        or _correlate(*(view - view.mean() for view in views)) >= _MIN_VIEW_CORRELATION
    )
    return StreamAlignment((index - delay_count) * _STEP_S, bool(has_same_view))


def select_packets(packets: Sequence[EncodedPacket], start_s: float, end_s: float) -> list[EncodedPacket]:
    """Return the packets from the last keyframe at or before `start_s` to the first one at `end_s`."""
    first_index = max(
        (index for index, packet in enumerate(packets) if packet.is_keyframe and packet.time_s <= start_s),
        default=0,
    )
    last_index = next((index for index, packet in enumerate(packets) if packet.time_s >= end_s), len(packets))
    return list(packets[first_index : last_index + 1])


def _sample_thumbnails(packets: Sequence[EncodedPacket], center_s: float, radius: int) -> np.ndarray | None:
    """Return the nearest thumbnail for `radius` steps on each side of `center_s`; None if none decodes."""
    grid_s = center_s + np.arange(-radius, radius + 1) * _STEP_S
    times_s, images = [], []
    for frame in decode_packets(select_packets(packets, grid_s[0], grid_s[-1])):
        times_s.append(frame.time_s)
        images.append(cv2.resize(frame.to_gray(192), _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA))
    if not images:
        return None
    return np.array(images, np.float32)[np.abs(grid_s[:, None] - times_s).argmin(1)]


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    """Return the cosine similarity of two arrays, or 0 if either is zero."""
    norm = float(np.sqrt((first * first).sum()) * np.sqrt((second * second).sum()))
    return float((first * second).sum()) / norm if norm else 0.0
