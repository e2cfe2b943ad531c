"""The rules on scripted tracks. tests/robustness/ tests them with the real tracker."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import TrackedPerson
from lightanomaly.vision.kinds import RULE_KINDS, RULE_THRESHOLDS
from lightanomaly.vision.rules.evaluator import RuleEvaluator
from lightanomaly.vision.rules.motion_anomaly import MOTION_TRACK_ID
from lightanomaly.vision.rules.motion_baseline import FORMAT_VERSION, HEIGHT_CHANNEL, MotionBaseline
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.zones import Zone

TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (240, 320), np.uint8), (0, 0), 2)
BACKGROUND = cv2.equalizeHist(TEXTURE) // 2


def make_lower_right_zone(kind):
    return Zone(kind=kind, points=((0.5, 0.5), (1, 0.5), (1, 1), (0.5, 1)))


def make_person(x=0.5, feet=0.8, height=0.3, speed=0.0, track=1, confidence=1.0, limb_speed=0.3):
    box = x - height / 8, feet - height, x + height / 8, feet
    return TrackedPerson(track, box, confidence, True, (speed, 0.0), limb_speed)


def make_moving_person(time_s, speed, height=0.3, **options):
    """Return a person who crosses the frame's center at 1 s, at `speed` body heights per second."""
    return make_person(0.5 + speed * height * 0.75 * (time_s - 1), height=height, speed=speed, **options)


class RuleHarness:
    """Drives a `RuleEvaluator` with people and frames that are functions of time."""

    def __init__(self, *kinds, zones=(), loiter_s=20, baseline=None):
        self.baseline = baseline or MotionBaseline()
        self.rules = RuleEvaluator(kinds, zones, loiter_s, self.baseline)
        self.history, self.time_s = FrameHistory(1), 0.0

    def run_steps(self, duration_s, people=lambda t: [], render_frame=lambda t: BACKGROUND):
        """Return the peak score over all tracks and kinds."""
        peak = 0.0
        for step in range(round(duration_s * 5)):
            for time_s in (step / 5, step / 5 + 0.1):
                self.history.add_frame(self.time_s + time_s, render_frame(time_s))
            self.scores = self.rules.score_tracks(self.time_s + time_s, people(time_s), self.history)
            peak = max([peak, *(s for kinds in self.scores.values() for s in kinds.values())])
        self.time_s += duration_s
        return peak

    def run_rendered_steps(self, duration_s, people):
        """Call `run_steps` with a textured body rendered in each box."""

        def render_frame(time_s):
            frame = BACKGROUND.copy()
            for person in people(time_s):
                left, top, right, bottom = np.multiply(person.box, (320, 240, 320, 240))
                body = 255 - BACKGROUND[: round(bottom - top), : round(right - left)]
                shift = np.array([(1, 0, left), (0, 1, top)])
                cv2.warpAffine(body, shift, (320, 240), frame, borderMode=cv2.BORDER_TRANSPARENT)
            return frame

        return self.run_steps(duration_s, people, render_frame)


@given(st.floats(0.15, 0.5))
def test_running_depends_on_speed_in_body_heights_and_not_on_distance(height):
    assert RuleHarness("running").run_rendered_steps(2, lambda t: [make_moving_person(t, 0.8, height)]) < 0.3
    assert (
        RuleHarness("running").run_rendered_steps(1.2, lambda t: [make_moving_person(t, -1.8, height)]) > 0.65
    )


def test_box_jump_to_neighbor_is_not_running():
    assert (
        RuleHarness("running").run_rendered_steps(3, lambda t: [make_person(x=0.2 if t < 1 else 0.7)]) < 0.3
    )


def test_running_is_detected_across_track_id_switches():
    assert (
        RuleHarness("running").run_rendered_steps(
            1.2, lambda t: [make_moving_person(t, 1.8, track=int(t * 5))]
        )
        > 0.65
    )


def make_radially_moving_person(time_s, speed):
    """Return a person 5 body heights from a wide lens at 1 s. The camera is 2 body heights up."""
    height = 0.8 / (5 + speed * (time_s - 1))
    return make_person(feet=0.2 + 2 * height, height=height, speed=0.5)


@pytest.mark.parametrize("direction", [1, -1], ids=["away", "towards"])
def test_radial_running_alarms_and_radial_walking_does_not(direction):
    assert (
        RuleHarness("running").run_rendered_steps(
            1.8, lambda t: [make_radially_moving_person(t, 2.2 * direction)]
        )
        > 0.5
    )
    assert (
        RuleHarness("running").run_rendered_steps(
            1.8, lambda t: [make_radially_moving_person(t, 0.8 * direction)]
        )
        < 0.3
    )


def test_box_growth_without_optical_flow_is_not_running():
    assert RuleHarness("running").run_steps(1.8, lambda t: [make_radially_moving_person(t, -2.2)]) < 0.1


def test_fall_speed_is_normalized_by_standing_height():
    def make_falling_person(time_s):
        down = max(time_s - 1, 0)
        width, height = (0.14, 0.17) if down else (0.1, 0.4)
        left, top = 0.3 + 0.15 * down, 0.3 + 0.25 * down
        return replace(make_person(speed=1), box=(left, top, left + width, top + height))

    assert RuleHarness("running").run_rendered_steps(1.8, lambda t: [make_falling_person(t)]) < 0.3


@pytest.mark.parametrize("kind", RULE_KINDS)
def test_low_confidence_track_scores_zero(kind):
    assert (
        RuleHarness(kind, loiter_s=2).run_rendered_steps(
            5, lambda t: [make_moving_person(t, 3, confidence=0.3)]
        )
        == 0
    )


def test_loitering_takes_the_set_time_at_every_sensitivity():
    harness = RuleHarness("loitering")
    assert harness.run_steps(19.8, lambda t: [make_person(limb_speed=0)]) < min(RULE_THRESHOLDS.values())
    assert harness.run_steps(0.6, lambda t: [make_person(limb_speed=0)]) > max(RULE_THRESHOLDS.values())


def test_dwell_time_persists_across_track_gaps():
    assert (
        RuleHarness("loitering").run_steps(
            22, lambda t: [make_person(track=int(t // 8))] if t % 8 < 5 or t > 20 else []
        )
        == 1
    )


def test_dwell_time_resets_after_long_absence():
    assert (
        RuleHarness("loitering").run_steps(
            45, lambda t: [] if 15 < t < 30 else [make_person(track=int(t > 20))]
        )
        < 0.3
    )


def test_continuous_pedestrian_traffic_is_not_loitering():
    def make_pedestrians(time_s):
        return [
            make_person(x=(time_s - 2 * n) / 6, speed=0.74, track=n)
            for n in range(40)
            if 0 < time_s - 2 * n < 6
        ]

    assert RuleHarness("loitering").run_steps(70, make_pedestrians) < 0.3


def test_loitering_counts_only_in_its_zones():
    harness = RuleHarness("loitering", zones=[make_lower_right_zone("loitering")])
    harness.run_steps(21, lambda t: [make_person(x=0.2, track=1), make_person(x=0.8, track=2)])
    assert harness.scores == {1: {"loitering": 0}, 2: {"loitering": 1}}


def test_settings_change_preserves_dwell_time():
    harness = RuleHarness("loitering", loiter_s=60)
    harness.run_steps(15, lambda t: [make_person()])
    harness.rules.apply_settings(["loitering"], (), 10)
    assert harness.run_steps(0.2, lambda t: [make_person()]) == 1


@pytest.mark.parametrize(
    ("intruder", "alarms"),
    [
        (make_person(x=0.8), True),
        (make_person(x=0.8, feet=1.0), True),
        (make_person(x=0.3), False),
        (make_person(x=0.8, feet=0.45), False),
        (make_person(x=0.8, limb_speed=0.02), False),
    ],
    ids=["inside", "feet below the frame", "beside", "behind", "static object"],
)
def test_intrusion_requires_moving_person_with_feet_in_zone(intruder, alarms):
    peak = RuleHarness("intrusion", zones=[make_lower_right_zone("intrusion")]).run_steps(
        2, lambda t: [intruder]
    )
    assert peak > 0.8 if alarms else peak == 0


def test_intrusion_without_zone_covers_frame_and_ignores_brief_tracks():
    assert RuleHarness("intrusion").run_steps(1, lambda t: [make_person(x=0.1, speed=0.7)]) > 0.5
    assert (
        RuleHarness("intrusion").run_steps(2, lambda t: [make_person(speed=2)] if 1 < t < 1.4 else []) < 0.5
    )


def make_crossing_scenario(speed=0.75, feet=0.5, height=0.2):
    """Return the people function and the frame function for a person who crosses the frame repeatedly."""

    def get_x(time_s):
        return 0.1 + (speed * height * 0.75 * time_s) % 0.8

    def render_frame(time_s):
        frame, left, top = BACKGROUND.copy(), round(320 * get_x(time_s)) - 10, round(240 * (feet - height))
        frame[top : round(240 * feet), left : left + 20] = 255 - BACKGROUND[: round(240 * feet) - top, :20]
        return frame

    return lambda t: [
        make_person(get_x(t), feet, height, speed, 2 + int(abs(speed * height * 0.75 * t) // 0.8))
    ], render_frame


@pytest.fixture(scope="module")
def baseline_arrays():
    harness = RuleHarness("unusual")
    harness.baseline.is_fitting = True
    assert harness.run_steps(90, *make_crossing_scenario()) == 0
    return harness.baseline.to_arrays()


@pytest.mark.parametrize(
    "change", [{"speed": 2.2}, {"speed": -0.75}, {"feet": 0.98}, {"height": 0.45, "speed": 0.4}], ids=str
)
def test_change_in_speed_direction_location_or_size_is_anomalous(baseline_arrays, change):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    assert harness.run_steps(10, *make_crossing_scenario()) < 0.3
    assert harness.run_steps(4, *make_crossing_scenario(**change)) > 0.5


def test_unusual_motion_without_a_person_has_a_track_and_box_of_its_own(baseline_arrays):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    assert harness.run_steps(2, render_frame=make_crossing_scenario(speed=2.4, feet=0.98)[1]) > 0.5
    left, top, right, bottom = harness.rules.motion_box
    assert list(harness.scores) == [MOTION_TRACK_ID]
    assert left < 0.78 < right + 0.07 and 0.7 < top < bottom and right - left < 0.4


def test_motion_in_an_ignored_zone_is_not_unusual(baseline_arrays):
    bottom_ignore_zone = Zone(kind="ignore", points=((0, 0.7), (1, 0.7), (1, 1), (0, 1)))
    harness = RuleHarness("unusual", zones=[bottom_ignore_zone], baseline=MotionBaseline(baseline_arrays))
    assert harness.run_steps(2, render_frame=make_crossing_scenario(speed=2.4, feet=0.98)[1]) == 0


def render_oscillating_object(time_s):
    """Render an object that oscillates on the crossing path, at about walking speed."""
    frame, left = BACKGROUND.copy(), round(150 + 8 * np.sin(5 * time_s))
    frame[72:120, left : left + 20] = 255 - BACKGROUND[:48, :20]
    return frame


def test_oscillation_is_anomalous_against_walking_baseline(baseline_arrays):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    assert harness.run_steps(6, render_frame=render_oscillating_object) > 0.5
    left, top, right, bottom = harness.rules.motion_box
    assert left < 0.5 < right and top < 0.4 < bottom and right - left < 0.4
    harness.run_steps(6)
    assert harness.run_steps(1) < 0.3


def test_oscillation_in_baseline_is_not_anomalous(baseline_arrays):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    harness.baseline.is_fitting = True
    harness.run_steps(10, render_frame=render_oscillating_object)
    harness.baseline.is_fitting = False
    assert harness.run_steps(10, render_frame=render_oscillating_object) < 0.3


def test_elevated_scores_delay_upper_bound_refresh(baseline_arrays):
    baseline = MotionBaseline(baseline_arrays)
    upper_bounds = baseline.get_upper_bounds()
    for _ in range(100):
        baseline.add_observation(1.5 * upper_bounds, 0.2, is_alarming=False, is_elevated=True)
    assert np.array_equal(baseline.get_upper_bounds(), upper_bounds)
    baseline.add_observation(upper_bounds, 0.2, is_alarming=False)
    assert (baseline.get_upper_bounds() > upper_bounds).all()


def test_height_bound_extends_sideways_and_toward_the_camera(baseline_arrays):
    heights = MotionBaseline(baseline_arrays).get_upper_bounds()[..., HEIGHT_CHANNEL]
    assert (heights[6:] == heights.max()).all() and (heights[0] < heights.max() / 2).all()


def test_lighting_changes_and_camera_shake_are_not_anomalous(baseline_arrays):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    assert harness.run_steps(4, render_frame=lambda t: BACKGROUND * 2 if t % 0.6 < 0.25 else BACKGROUND) < 0.3
    assert (
        harness.run_steps(4, render_frame=lambda t: np.roll(BACKGROUND, round(5 * np.sin(14 * t)), 0)) < 0.3
    )


def test_camera_vibration_is_not_oscillation(baseline_arrays):
    """Most of the frame has too little contrast to count as changed, so this is no global change."""
    room = BACKGROUND // 4
    room[:90] = BACKGROUND[:90] * 2

    def render_vibrating_frame(time_s):
        shift = np.array([(1, 0, 0), (0, 1, 1.5 * np.sin(11 * time_s))])
        return cv2.warpAffine(room, shift, (320, 240), borderMode=cv2.BORDER_REFLECT)

    assert (
        RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays)).run_steps(
            8, render_frame=render_vibrating_frame
        )
        < 0.5
    )


def test_baseline_fits_only_on_motion_and_scores_zero_until_ready():
    harness = RuleHarness("unusual")
    harness.run_steps(70)
    assert harness.baseline.fit_progress == 0
    harness.run_steps(30, *make_crossing_scenario())
    assert harness.run_steps(3, *make_crossing_scenario(speed=-3)) == 0
    assert harness.baseline.fit_progress == pytest.approx(0.55, abs=0.02)


def test_baseline_adapts_to_persistent_change_but_not_to_short_event(baseline_arrays):
    harness = RuleHarness("unusual", baseline=MotionBaseline(baseline_arrays))
    harness.run_steps(20, *make_crossing_scenario(speed=-0.75))
    assert harness.run_steps(5, *make_crossing_scenario(speed=-0.75)) > 0.5
    harness.run_steps(180, *make_crossing_scenario(speed=-0.75))
    assert harness.run_steps(10, *make_crossing_scenario(speed=-0.75)) < 0.5


def test_baseline_round_trips_through_npz_and_pickle(baseline_arrays, tmp_path):
    np.savez_compressed(tmp_path / "normal.npz", **baseline_arrays)
    with np.load(tmp_path / "normal.npz") as npz_file:
        baseline = pickle.loads(pickle.dumps(MotionBaseline(npz_file)))
    assert baseline.fit_progress == 1
    assert np.array_equal(baseline.get_upper_bounds(), MotionBaseline(baseline_arrays).get_upper_bounds())


def test_version_1_baseline_loads_and_fits_oscillation_online(baseline_arrays):
    version_1_arrays = {
        "version": np.float32(1),
        "seen_s": baseline_arrays["seen_s"],
        "seconds": baseline_arrays["seconds"],
    }
    assert version_1_arrays["seconds"].shape == (27, 12, 16, 19)
    baseline = MotionBaseline(MotionBaseline(version_1_arrays).to_arrays())
    assert baseline.fit_progress == 1
    assert all(
        np.array_equal(baseline.to_arrays()[name], version_1_arrays[name]) for name in ("seen_s", "seconds")
    )
    assert (
        RuleHarness("unusual", baseline=MotionBaseline(version_1_arrays)).run_steps(
            4, *make_crossing_scenario(speed=2.2)
        )
        > 0.5
    )
    assert (
        RuleHarness("unusual", baseline=MotionBaseline(version_1_arrays)).run_steps(
            6, render_frame=render_oscillating_object
        )
        < 0.5
    )
    harness = RuleHarness("unusual", baseline=baseline)
    assert harness.run_steps(70, *make_crossing_scenario()) < 0.3
    assert harness.run_steps(6, render_frame=render_oscillating_object) > 0.5


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"version": np.float32(FORMAT_VERSION + 1)}, "newer version"),
        ({"seconds": np.zeros(3)}, "damaged"),
        ({"seen_s": np.float32("nan")}, "damaged"),
        ({"restless_seconds": np.zeros(3)}, "damaged"),
        ({"version": np.array("two")}, "damaged"),
    ],
)
def test_invalid_stored_baseline_is_rejected_with_reason(baseline_arrays, change, expected_message):
    with pytest.raises(UserError, match=expected_message):
        MotionBaseline(baseline_arrays | change)


fractions, speeds = st.floats(0, 1), st.floats(-50, 50)
boxes = st.tuples(fractions, fractions, fractions, fractions).map(
    lambda b: (min(b[::2]), min(b[1::2]), max(b[::2]), max(b[1::2]))
)
tracked_people = st.builds(
    TrackedPerson, st.integers(0, 5), boxes, fractions, st.booleans(), st.tuples(speeds, speeds), fractions
)


@given(st.lists(st.lists(tracked_people, max_size=4, unique_by=lambda p: p.track), max_size=8))
def test_every_track_scores_between_0_and_1_for_every_kind(baseline_arrays, steps):
    harness = RuleHarness(*RULE_KINDS, baseline=MotionBaseline(baseline_arrays))
    for people in steps:
        harness.run_steps(0.2, lambda t, people=people: people)
        assert {track: set(kinds) for track, kinds in harness.scores.items()} == {
            p.track: set(RULE_KINDS) for p in people
        }
        assert all(0 <= score <= 1 for kinds in harness.scores.values() for score in kinds.values())


def test_dwell_time_continues_while_track_is_held_undetected():
    assert RuleHarness("loitering").run_steps(21, lambda t: [replace(make_person(), is_detected=t < 2)]) == 1


@pytest.mark.parametrize("kind", ["running", "loitering", "intrusion"])
def test_track_scores_only_after_reaching_min_peak_confidence(kind):
    def get_peak_score(initial_confidence):
        return RuleHarness(kind, loiter_s=1).run_rendered_steps(
            2, lambda t: [make_moving_person(t, 2, confidence=0.6 if t > 0.3 else initial_confidence)]
        )

    assert get_peak_score(0.6) < 0.3 and get_peak_score(1.0) > 0.5


def test_dwell_time_continues_when_confirmed_track_loses_confidence():
    assert (
        RuleHarness("loitering").run_steps(21, lambda t: [make_person(confidence=1.0 if t < 2 else 0.4)]) == 1
    )


def test_loitering_uses_peak_confidence_across_merged_tracks():
    def get_peak_score(initial_confidence):
        return RuleHarness("loitering").run_steps(
            21, lambda t: [make_person(track=t < 5, confidence=initial_confidence if t < 2 else 0.9)]
        )

    assert get_peak_score(0.9) < 0.3 and get_peak_score(1.0) == 1
