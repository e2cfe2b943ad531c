"""ROI planning for the person detector."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.inference.lighttrack.roi_planner import plan_rois, select_roi

FRAME_SHAPE = 360, 640
box_lists = st.lists(
    st.builds(
        lambda x, y, size: (x, y, min(x + size / 2, 640), min(y + size, 360)),
        st.floats(0, 630),
        st.floats(0, 350),
        st.floats(8, 300),
    ),
    max_size=12,
)


def plan_frame_rois(person_boxes, motion_boxes=(), priorities=None):
    arrays = (np.array(boxes, np.float32).reshape(-1, 4) for boxes in (person_boxes, motion_boxes))
    return plan_rois(next(arrays), priorities or [0] * len(person_boxes), next(arrays), FRAME_SHAPE)


@given(box_lists, box_lists, st.floats(0, 1))
def test_every_box_is_contained_in_one_of_at_most_two_rois(person_boxes, motion_boxes, priority):
    rois = plan_frame_rois(person_boxes, motion_boxes, [priority] * len(person_boxes))
    assert 1 <= len(rois) <= 2
    for box in person_boxes:
        left, top, size_px = select_roi(box, rois)
        tolerance_px = 1 + 0.02 * max(box[2] - box[0], box[3] - box[1])
        assert (
            min(box[0] - left, box[1] - top, left + size_px - box[2], top + size_px - box[3]) > -tolerance_px
        )


def test_small_box_gets_separate_roi_and_large_boxes_share_one():
    near_box, far = (400, 60, 500, 340), (30, 100, 45, 140)
    assert select_roi(far, plan_frame_rois([near_box, far]))[2] == 160
    assert len(plan_frame_rois([near_box, (60, 60, 160, 340)])) == 1
