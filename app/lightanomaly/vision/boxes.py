"""Areas, intersections and IoU for arrays of boxes. Each row is left, top, right and bottom."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float32]


def compute_areas(boxes: Boxes) -> NDArray[np.float32]:
    """Return the area of each box."""
    result: NDArray[np.float32] = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return result


def compute_intersection_areas(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    """Return the pairwise intersection areas, with shape (len(first), len(second))."""
    extents = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    np.maximum(extents, 0, out=extents)
    result: NDArray[np.float32] = extents[..., 0] * extents[..., 1]
    return result


def compute_iou(first: Boxes, second: Boxes) -> NDArray[np.float32]:
    """Return the pairwise intersection over union (IoU), with shape (len(first), len(second))."""
    intersection = compute_intersection_areas(first, second)
    union = compute_areas(first)[:, None] + compute_areas(second) - intersection
    return np.asarray(intersection / (union + 1e-9), np.float32)


def compute_overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the intersection of two boxes over the smaller area, which is 1 if one contains the other."""
    boxes = np.array([first, second], np.float32)
    intersection = compute_intersection_areas(boxes[:1], boxes[1:]).item()
    return float(intersection / (compute_areas(boxes).min() + 1e-9))
