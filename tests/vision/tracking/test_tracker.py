"""The track life cycle, with scripted detections on rendered frames."""

import numpy as np
import pytest

from lightanomaly.vision.detections import Detections
from lightanomaly.vision.motion import MotionMask
from lightanomaly.vision.tracking.config import TrackerConfig
from lightanomaly.vision.tracking.track_features import FEATURE_INDEX, FRAME_FEATURES
from lightanomaly.vision.tracking.tracker import Tracker

FRAME_SHAPE = 120, 200
STEP_S = 0.2
CONFIG = TrackerConfig()


def make_box(left):
    return [left, 30, left + 20, 90]


def render_frame(boxes):
    frame = np.full(FRAME_SHAPE, 120, np.uint8)
    for left, top, right, bottom in boxes:
        frame[top:bottom, left:right] = 160
    return frame


class TrackerHarness:
    """Drives a tracker, and appends a feature row to each track as the detector does."""

    def __init__(self, initial_boxes=(), start_s=0.0, config=CONFIG):
        self.tracker, self.time_s = Tracker(config), start_s
        self.on_floor_score = 0.0
        self._frame = render_frame(initial_boxes)

    def run_step(self, visible_boxes, scores=0.6, detected_boxes=None, is_deferred=False):
        """Render `visible_boxes`, detects them unless `detected_boxes` is given, and return the tracks."""
        boxes = np.array(visible_boxes if detected_boxes is None else detected_boxes, np.float32).reshape(
            -1, 4
        )
        detections = Detections(boxes, np.broadcast_to(np.float32(scores), len(boxes)))
        previous_frame, self._frame = self._frame, render_frame(visible_boxes)
        motion = MotionMask(previous_frame, self._frame, FRAME_SHAPE[1])
        self.time_s += STEP_S
        deferred_flags = [is_deferred] * len(self.tracker.tracks)
        self.tracker.update_tracks(
            self.time_s, STEP_S, detections, deferred_flags, motion, self._frame, FRAME_SHAPE
        )
        row = [0.0] * len(FRAME_FEATURES)
        row[FEATURE_INDEX["on_floor"]] = self.on_floor_score
        for track in self.tracker.tracks:
            track.append_features(row)
        return self.tracker.tracks

    def walk_to(self, left):
        """Move one confidently detected person at 25 px/s, and return the track."""
        for position in range(left - 50, left + 1, 5):
            [track] = self.run_step([make_box(position)])
        return track

    def measure_lifetime_s(self, visible_boxes, max_s=60, **options):
        """Repeat a step until no track is left."""
        start_s = self.time_s
        while self.run_step(visible_boxes, **options) and self.time_s - start_s < max_s:
            pass
        return self.time_s - start_s


def test_walking_person_keeps_one_id_and_velocity_converges():
    harness = TrackerHarness()
    [first_track] = harness.run_step([make_box(45)])
    first_id = first_track.id
    track = harness.walk_to(100)
    assert (track.id, track.box) == (first_id, make_box(100))
    assert track.velocity == pytest.approx((25, 0), abs=0.1)
    assert track.confidence > 0.95


@pytest.mark.parametrize(
    ("is_moving", "score", "expected_count"),
    [(True, 0.25, 0), (True, 0.3, 1), (False, 0.5, 0), (False, 0.6, 1)],
)
def test_static_detection_needs_higher_score_to_start_track(is_moving, score, expected_count):
    harness = TrackerHarness(initial_boxes=[] if is_moving else [make_box(50)])
    assert len(harness.run_step([make_box(50)], score)) == expected_count


@pytest.mark.parametrize(("score", "expected_count"), [(0.4, 1), (0.58, 2)])
def test_weak_detection_inside_track_is_a_body_part(score, expected_count):
    tracks = TrackerHarness().run_step([make_box(50), [52, 32, 68, 48]], [0.6, score])
    assert len(tracks) == expected_count


def test_boxes_are_clipped_to_frame_and_slivers_are_dropped():
    [track] = TrackerHarness().run_step([], detected_boxes=[make_box(-10), make_box(198)])
    assert track.box == [0, 30, 10, 90]


def test_track_limit_keeps_highest_scores():
    harness = TrackerHarness(config=TrackerConfig(max_track_count=2))
    tracks = harness.run_step([make_box(10), make_box(80), make_box(150)], [0.5, 0.4, 0.6])
    assert [track.box[0] for track in tracks] == [150, 10]


def test_ids_are_unique_and_depend_only_on_creation_time():
    early_harness, late_harness = TrackerHarness(), TrackerHarness(start_s=5.0)
    early_harness.walk_to(60)
    while early_harness.time_s < 4.9:
        early_harness.run_step([])
    early_ids, late_ids = (
        [track.id for track in harness.run_step([make_box(10), make_box(150)])]
        for harness in (early_harness, late_harness)
    )
    assert early_ids == late_ids and len(set(late_ids)) == 2


def test_track_of_person_who_left_is_deleted_after_lost_timeout():
    harness = TrackerHarness()
    harness.walk_to(100)
    assert harness.measure_lifetime_s([]) == pytest.approx(CONFIG.lost_timeout_s, abs=STEP_S)


def test_track_is_resumed_after_short_occlusion():
    harness = TrackerHarness()
    track_id = harness.walk_to(100).id
    for _ in range(3):
        assert harness.run_step([])[0].score == 0
    assert [track.id for track in harness.run_step([make_box(120)])] == [track_id]


def test_undetected_person_with_unchanged_pixels_is_held_until_hold_timeout():
    harness = TrackerHarness()
    box = harness.walk_to(100).box
    lifetime_s = harness.measure_lifetime_s([list(map(int, box))], detected_boxes=[])
    assert lifetime_s == pytest.approx(CONFIG.hold_timeout_s, abs=1.5 * STEP_S)


def test_unmatched_duplicate_is_deleted_before_lost_timeout():
    harness = TrackerHarness()
    assert len(harness.run_step([make_box(50), make_box(54)])) == 2
    assert [len(harness.run_step([make_box(50)])) for _ in range(3)] == [2, 2, 1]


def test_unconfirmed_static_track_is_deleted_despite_detections():
    lifetime_s = TrackerHarness().measure_lifetime_s([make_box(50)], scores=0.35)
    assert lifetime_s == pytest.approx(STEP_S + CONFIG.unconfirmed_timeout_s, abs=STEP_S)


@pytest.mark.parametrize(("on_floor_score", "is_kept"), [(0.9, True), (0.1, False)])
def test_weak_detections_delete_static_track_unless_person_is_down(on_floor_score, is_kept):
    harness = TrackerHarness()
    harness.on_floor_score = on_floor_score
    harness.walk_to(100)
    assert (harness.measure_lifetime_s([make_box(100)], max_s=10, scores=0.21) >= 10) == is_kept


def test_deferred_track_is_extrapolated_without_losing_confidence():
    harness = TrackerHarness()
    confidence = harness.walk_to(100).confidence
    [track] = harness.run_step([make_box(105)], detected_boxes=[], is_deferred=True)
    assert track.box == pytest.approx(make_box(105), abs=0.1)
    assert track.confidence == confidence
