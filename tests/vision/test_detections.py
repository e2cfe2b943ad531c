"""Non-maximum suppression (NMS)."""

import numpy as np
import pytest

from lightanomaly.vision.boxes import compute_iou
from lightanomaly.vision.detections import Detections


def make_detections(left_edges, scores):
    """Return 100 px squares at the given x positions."""
    boxes = [(left, 0, left + 100, 100) for left in left_edges]
    return Detections(np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32))


@pytest.mark.parametrize(("iou_threshold", "expected_left_edges"), [(0.3, [50]), (0.4, [50, 0])])
def test_nms_drops_lower_score_only_above_iou_threshold(iou_threshold, expected_left_edges):
    nms_result = make_detections([0, 50], [0.6, 0.9]).apply_nms(iou_threshold)  # The IoU is 1/3.
    assert nms_result.boxes[:, 0].tolist() == expected_left_edges


def test_suppressed_box_does_not_suppress_others():
    nms_result = make_detections([0, 30, 60], [0.9, 0.8, 0.7]).apply_nms(0.5)
    assert nms_result.boxes[:, 0].tolist() == [0, 60]
    assert nms_result.scores.tolist() == pytest.approx([0.9, 0.7])


@pytest.mark.parametrize("seed", range(5))
def test_nms_keeps_separated_boxes_that_cover_every_input(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (30, 2))
    boxes = np.hstack([corners, corners + rng.uniform(30, 60, (30, 2))]).astype(np.float32)
    scores = rng.uniform(0.2, 1, 30).astype(np.float32)
    nms_result = Detections(boxes, scores).apply_nms(0.4)
    assert np.triu(compute_iou(nms_result.boxes, nms_result.boxes), 1).max() <= 0.4
    is_covered = (compute_iou(boxes, nms_result.boxes) > 0.4) & (nms_result.scores >= scores[:, None])
    assert is_covered.any(axis=1).all()


def test_nms_keeps_the_40_highest_scores():
    scores = np.linspace(0.3, 0.9, 50, dtype=np.float32)
    nms_result = make_detections(range(0, 5000, 100), scores).apply_nms(0.5)
    assert nms_result.scores.tolist() == scores[::-1][:40].tolist()


def test_merge_suppresses_a_person_detected_in_both_rois():
    merged_detections = Detections.merge_with_nms(
        [make_detections([0, 300], [0.5, 0.4]), make_detections([10], [0.7])]
    )
    assert merged_detections.boxes[:, 0].tolist() == [10, 300]


@pytest.mark.parametrize("roi_count", [0, 1, 2])
def test_merge_of_empty_detections_is_empty(roi_count):
    merged_detections = Detections.merge_with_nms([make_detections([], [])] * roi_count)
    assert (merged_detections.boxes.shape, merged_detections.scores.shape) == ((0, 4), (0,))
