"""Plans the square regions of interest (ROIs) of the person detector, to keep small people resolvable."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.boxes import Boxes, compute_intersection_areas
from lightanomaly.vision.sg3i import compute_square_roi

SquareRoi = tuple[float, float, float]
"""Left, top and side length, in frame pixels."""
_MIN_CONTEXT_RATIO = 2.4
"""An ROI is at least this many times the size of its largest box."""
_MARGIN_RATIO = 1.25
"""An ROI is at least this many times the extent of all its boxes."""
_MIN_ROI_FRACTION = 0.25
"""Of the frame's longer side."""
_MIN_USEFUL_ROI_PX = 160
"""A smaller ROI is only upsampled, which adds no detail."""
_INACTIVE_TARGET_FRACTION, _MOTION_TARGET_FRACTION, _CANDIDATE_TARGET_FRACTION = 0.13, 0.18, 0.22
"""Detection degrades for a box that fills a smaller fraction of the ROI's side than this."""
_MOTION_WEIGHT, _CANDIDATE_WEIGHT = 0.5, 20
"""Cost weights, relative to a person with no action priority."""
_MIN_SPLIT_GAIN = 0.5
"""The cost reduction that justifies a second ROI. Cost is the weighted sum of log downscaling factors."""
_MAX_MOTION_REGIONS = 12
_MIN_REGION_FRACTION = 0.05
"""A moving region under this fraction of the frame's longer side does not affect a split."""
_MAX_FILL_FRACTION = 0.6
"""A box that fills more of an ROI's side has too little context there."""
_OVERHANG_TOLERANCE = 0.02
"""The fraction of its size by which a box may extend outside an ROI without penalty."""
_CANDIDATE_PRIORITY_RANGE = 0.05, 0.2
"""The action priorities between which a person's target fraction rises from inactive to candidate."""


def plan_rois(
    person_boxes: Boxes, priorities: Sequence[float], motion_boxes: Boxes, shape: tuple[int, ...]
) -> list[SquareRoi]:
    """Return one ROI around all boxes, or two if one would make a person too small.

    Args:
        person_boxes: The tracks, in frame pixels.
        priorities: The action priority of each track, from 0 to 1.
        motion_boxes: The moving regions in frame pixels, largest first.
        shape: Height and width of the frame.
    """
    target_boxes = np.vstack([person_boxes, motion_boxes])
    enclosing_roi = _compute_enclosing_roi(target_boxes, shape)
    if (
        len(target_boxes) < 2
        or _compute_box_sizes(target_boxes).min() >= _CANDIDATE_TARGET_FRACTION * enclosing_roi[2]
    ):
        return [enclosing_roi]
    motion_boxes = motion_boxes[_compute_box_sizes(motion_boxes) > _MIN_REGION_FRACTION * max(shape)]
    if len(person_boxes) and len(motion_boxes):
        motion_boxes = motion_boxes[compute_intersection_areas(motion_boxes, person_boxes).max(axis=1) == 0]
    target_boxes = np.vstack([person_boxes, motion_boxes[:_MAX_MOTION_REGIONS]])
    weights = np.full(len(target_boxes), _MOTION_WEIGHT)
    weights[: len(person_boxes)] = 1 + _CANDIDATE_WEIGHT * np.array(priorities)
    target_fractions = np.full(len(target_boxes), _MOTION_TARGET_FRACTION)
    target_fractions[: len(person_boxes)] = np.interp(
        priorities, _CANDIDATE_PRIORITY_RANGE, (_INACTIVE_TARGET_FRACTION, _CANDIDATE_TARGET_FRACTION)
    )
    partition = (
        _find_best_partition(target_boxes, weights, target_fractions, max(shape))
        if len(target_boxes) > 1
        else None
    )
    return (
        [enclosing_roi]
        if partition is None
        else sorted(
            _compute_enclosing_roi(target_boxes[members], shape) for members in (partition, ~partition)
        )
    )


def select_roi(box: Sequence[float], rois: Sequence[SquareRoi]) -> SquareRoi:
    """Return the best ROI for a box: least overhang, then enough margin, then highest resolution."""
    size = max(box[2] - box[0], box[3] - box[1])

    def compute_rank(roi: SquareRoi) -> tuple[float, bool, float]:
        left, top, size_px = roi
        overhang_px = max(left - box[0], top - box[1], box[2] - left - size_px, box[3] - top - size_px)
        return max(overhang_px, _OVERHANG_TOLERANCE * size), size > _MAX_FILL_FRACTION * size_px, size_px

    return rois[0] if len(rois) == 1 else min(rois, key=compute_rank)


def _find_best_partition(
    target_boxes: Boxes,
    weights: NDArray[np.float64],
    target_fractions: NDArray[np.float64],
    frame_size_px: int,
) -> NDArray[np.bool_] | None:
    """Return the members of the first ROI in the cheapest split, or None if no split gains enough.

    It tries every cut in four orders: by x, by y, by size, and by distance from the box with the highest
    weight per size.
    """
    sizes = _compute_box_sizes(target_boxes)
    distances = np.abs(target_boxes - target_boxes[(weights / sizes).argmax()]).max(axis=1)
    keys = np.array(
        [target_boxes[:, 0] + target_boxes[:, 2], target_boxes[:, 1] + target_boxes[:, 3], sizes, distances]
    )
    permutations = keys.argsort(axis=1, kind="stable")
    prefix_sizes, suffix_sizes = (
        _compute_prefix_roi_sizes(target_boxes[permutations], frame_size_px),
        _compute_prefix_roi_sizes(target_boxes[permutations[:, ::-1]], frame_size_px)[:, -2::-1],
    )
    # For each order and each cut, the size of the ROI that would contain each box.
    is_in_first_roi: NDArray[np.bool_] = (
        permutations.argsort(axis=1)[:, None] <= np.arange(len(target_boxes) - 1)[:, None]
    )
    roi_sizes = np.where(is_in_first_roi, prefix_sizes[:, :-1, None], suffix_sizes[..., None])
    target_sizes = np.maximum(
        sizes / target_fractions, max(frame_size_px * _MIN_ROI_FRACTION, _MIN_USEFUL_ROI_PX)
    )
    split_costs, unsplit_cost = (
        np.log(np.maximum(size_px / target_sizes, 1)) @ weights
        for size_px in (roi_sizes, prefix_sizes[0, -1])
    )
    return (
        is_in_first_roi.reshape(-1, len(target_boxes))[split_costs.argmin()]
        if unsplit_cost - split_costs.min() > _MIN_SPLIT_GAIN
        else None
    )


def _compute_box_sizes(boxes: Boxes) -> NDArray[np.float32]:
    result: NDArray[np.float32] = (boxes[..., 2:] - boxes[..., :2]).max(axis=-1)
    return result


def _compute_prefix_roi_sizes(boxes: Boxes, frame_size_px: int) -> NDArray[np.float32]:
    """Return the sizes of the ROIs that enclose the first box, the first two boxes, and so on."""
    extents = np.maximum.accumulate(boxes[..., 2:], axis=-2) - np.minimum.accumulate(boxes[..., :2], axis=-2)
    max_box_sizes = np.maximum.accumulate(_compute_box_sizes(boxes), axis=-1)
    result: NDArray[np.float32] = np.maximum(
        extents.max(axis=-1) * _MARGIN_RATIO, max_box_sizes * _MIN_CONTEXT_RATIO
    )
    return result.clip(frame_size_px * _MIN_ROI_FRACTION, frame_size_px)


def _compute_enclosing_roi(boxes: Boxes, shape: tuple[int, ...]) -> SquareRoi:
    if not len(boxes):
        return compute_square_roi((0, 0, 1, 1), shape, 1, 0)
    left, top = (boxes[:, :2].min(axis=0) / shape[::-1]).tolist()
    right, bottom = (boxes[:, 2:].max(axis=0) / shape[::-1]).tolist()
    return compute_square_roi(
        (left, top, right, bottom), shape, 1, float(_compute_prefix_roi_sizes(boxes, max(shape))[-1])
    )
