"""Body motion features from dense optical flow (DIS), on a fixed-size crop for scale invariance."""

import threading
from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.detections import Image
from lightanomaly.vision.sg3i import crop_square

FLOW_FEATURES = (
    "rightward",
    "downward",
    "limb_speed",
    "top_down",
    "fastest_down",
    "fastest_up",
    "fastest_part",
    "background_speed",
)
"""Speeds in body sizes per second, where body size is the longer side of the box.

In order: mean horizontal and vertical velocity; mean speed relative to that; downward velocity of the top
third; 90th percentile of downward and of upward velocity; 95th percentile of relative speed; and the speed of
the background, which is subtracted from all the others.
"""
ZERO_FLOW = (0.0,) * len(FLOW_FEATURES)

_CROP_SIZE_PX = 64
_CROP_MARGIN_RATIO = 1.6
"""The crop's side in body sizes. Its border gives the background flow."""
_thread_local = threading.local()


def _get_flow_estimator() -> cv2.DISOpticalFlow:
    """Return this thread's estimator. It has internal buffers, so threads cannot share one."""
    if not hasattr(_thread_local, "estimator"):
        _thread_local.estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        _thread_local.estimator.setFinestScale(1)
        _thread_local.estimator.setPatchStride(4)
    return _thread_local.estimator


def compute_body_flow(
    previous_frame: Image, current_frame: Image, elapsed_s: float, box: Sequence[float]
) -> tuple[float, ...]:
    """Return the `FLOW_FEATURES` of one person.

    Args:
        elapsed_s: Time between the two gray frames.
        box: The person, in pixels of `current_frame`.
    """
    left, top, right, bottom = box
    height, width = current_frame.shape
    roi_size_px = max(right - left, bottom - top, 8) * _CROP_MARGIN_RATIO
    x, y = (left + right - roi_size_px) / 2, (top + bottom - roi_size_px) / 2
    previous_crop, current_crop = (
        crop_square(frame, (x, y, roi_size_px), _CROP_SIZE_PX) for frame in (previous_frame, current_frame)
    )
    # Backward flow, negated, so that the vectors are aligned with the body's current position.
    flow = _get_flow_estimator().calc(current_crop, previous_crop, None)[::2, ::2] * (
        -_CROP_MARGIN_RATIO / _CROP_SIZE_PX / elapsed_s
    )
    cells_per_px = len(flow) / roi_size_px

    def get_cell_slice(low: float, high: float, origin: float) -> slice:
        first = max(int((low - origin) * cells_per_px), 0)
        return slice(first, max(round((high - origin) * cells_per_px), first + 2))

    visible_flow = flow[
        get_cell_slice(max(y, 0), min(y + roi_size_px, height), y),
        get_cell_slice(max(x, 0), min(x + roi_size_px, width), x),
    ]
    border_flow = np.concatenate([visible_flow[0], visible_flow[-1], visible_flow[:, 0], visible_flow[:, -1]])
    background_flow = np.sort(border_flow, axis=0)[len(border_flow) // 2]
    body_slices = get_cell_slice(top, bottom, y), get_cell_slice(left, right, x)
    body_flow = flow[body_slices] - background_flow
    # Changed pixels get more weight, because the unchanged part of the box is mostly background.
    weights = np.minimum(
        cv2.blur(cv2.absdiff(previous_crop, current_crop), (3, 3))[::2, ::2][body_slices], 12
    ) + np.float32(1)
    row_sums = np.einsum("yx,yxc->yc", weights, body_flow)
    total_weight, upper_row_count = weights.sum(), max(len(body_flow) // 3, 1)
    mean = row_sums.sum(axis=0) / total_weight
    relative_speeds = np.hypot(body_flow[..., 0] - mean[0], body_flow[..., 1] - mean[1])
    vertical = np.sort(body_flow[..., 1], axis=None)
    decile_count = len(vertical) // 10
    return (
        *mean.tolist(),
        float((relative_speeds * weights).sum() / total_weight),
        float(row_sums[:upper_row_count, 1].sum() / weights[:upper_row_count].sum()),
        float(vertical[-1 - decile_count]),
        float(-vertical[decile_count]),
        float(np.sort(relative_speeds, axis=None)[-1 - decile_count // 2]),
        float(np.hypot(*background_flow)),
    )
