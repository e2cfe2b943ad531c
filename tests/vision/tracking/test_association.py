"""Track association: affinity order and gates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.vision.detections import Detections
from lightanomaly.vision.tracking.association import associate_detections
from lightanomaly.vision.tracking.config import TrackerConfig
from lightanomaly.vision.tracking.track import Track


def make_box(center_x, width=40, height=100):
    return [center_x - width / 2, 200 - height / 2, center_x + width / 2, 200 + height / 2]


def make_track(center_x, confidence=0.8, **fields):
    box = make_box(center_x)
    return Track(1, box, 0.0, 0.6, confidence, np.zeros((1, 1), np.uint8), box, 0.0, **fields)


def associate_boxes(tracks, boxes, scores=None, is_moving=True, **config_fields):
    detections = Detections(
        np.array(boxes, np.float32).reshape(-1, 4), np.array(scores or [0.6] * len(boxes), np.float32)
    )
    moving_flags = np.full(len(boxes), is_moving)
    return associate_detections(tracks, detections, moving_flags, 0.2, TrackerConfig(**config_fields))


def test_each_track_matches_its_nearest_detection():
    assert associate_boxes([make_track(100), make_track(150)], [make_box(155), make_box(105)]) == {0: 1, 1: 0}


def test_velocity_prediction_keeps_identities_of_crossing_tracks():
    tracks = [make_track(100, velocity=(150, 0)), make_track(130, velocity=(-150, 0))]
    assert associate_boxes(tracks, [make_box(100), make_box(130)]) == {0: 1, 1: 0}


def test_horizontal_box_after_a_fall_matches_despite_zero_iou():
    assert associate_boxes([make_track(100)], [make_box(170, width=100, height=30)]) == {0: 0}


def test_higher_score_and_higher_confidence_win_ties():
    assert associate_boxes([make_track(100)], [make_box(90), make_box(110)], scores=[0.3, 0.6]) == {0: 1}
    assert associate_boxes([make_track(90, 0.3), make_track(110, 0.9)], [make_box(100)]) == {1: 0}


@pytest.mark.parametrize(
    ("track_fields", "box", "is_moving", "relaxed_gate"),
    [
        ({}, make_box(180), True, {"max_center_distance": 0.9}),
        ({}, make_box(100, width=12, height=30), True, {"max_log_size_ratio": 1.3}),
        ({}, make_box(125), False, {"min_static_iou": 0.2}),
        ({"is_deferred": True}, make_box(125), True, {"min_deferred_iou": 0.2}),
    ],
    ids=["distance", "size", "static", "deferred"],
)
def test_gate_rejects_pair_until_relaxed(track_fields, box, is_moving, relaxed_gate):
    tracks = [make_track(100, **track_fields)]
    assert associate_boxes(tracks, [box], is_moving=is_moving) == {}
    assert associate_boxes(tracks, [box], is_moving=is_moving, **relaxed_gate) == {0: 0}


@given(*[st.lists(st.floats(100, 160), max_size=6)] * 2)
def test_matching_within_the_gates_is_one_to_one_and_maximal(track_centers, detection_centers):
    matches = associate_boxes(
        [make_track(x) for x in track_centers], [make_box(x) for x in detection_centers]
    )
    assert len(set(matches.values())) == len(matches) == min(len(track_centers), len(detection_centers))
