"""Box areas, intersection areas and IoU."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.vision.boxes import compute_areas, compute_intersection_areas, compute_iou

GRID_SIZE = 24
integer_boxes = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height),
    *[st.integers(0, GRID_SIZE // 2)] * 2,
    *[st.integers(1, GRID_SIZE // 2)] * 2,
)
box_lists = st.lists(integer_boxes, max_size=4)


def to_array(boxes):
    return np.array(boxes, np.float32).reshape(-1, 4)


def rasterize_box(box):
    mask = np.zeros((GRID_SIZE, GRID_SIZE), bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


@given(box_lists, box_lists)
def test_areas_and_iou_match_pixel_counts(first, second):
    intersections = compute_intersection_areas(to_array(first), to_array(second))
    iou = compute_iou(to_array(first), to_array(second))
    assert iou.shape == intersections.shape == (len(first), len(second))
    assert compute_areas(to_array(first)).tolist() == [rasterize_box(box).sum() for box in first]
    for row, column in np.ndindex(iou.shape):
        first_mask, second_mask = rasterize_box(first[row]), rasterize_box(second[column])
        expected_intersection = (first_mask & second_mask).sum()
        assert intersections[row, column] == expected_intersection
        assert iou[row, column] == pytest.approx(expected_intersection / (first_mask | second_mask).sum())


def test_iou_of_zero_area_boxes_is_zero():
    point = to_array([(5, 5, 5, 5)])
    assert compute_iou(point, point).tolist() == [[0]]
