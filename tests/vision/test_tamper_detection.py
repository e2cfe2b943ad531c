"""Tamper detection on altered frames of the demo, and on normal footage."""

import cv2
import numpy as np
import pytest

from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.tamper.detector import OCCLUDED_AFTER_S, TamperDetector
from lightanomaly.vision.tamper.reference import ReferenceView
from tests.support.live import LOWER_HALF_PRIVACY_ZONE
from tests.support.scenes import DEMO_PATH


@pytest.fixture(scope="module")
def scene():
    with FileSource(DEMO_PATH) as demo:
        return next(demo.read_frames()).to_gray(480)


def classify_frames(frames, noise=2.0, detector=None):
    """Return the state after each frame, at one frame per second with Gaussian noise."""
    detector, rng = detector or TamperDetector(), np.random.default_rng(0)
    noisy_frames = (np.clip(p + rng.normal(0, noise, p.shape), 0, 255).astype(np.uint8) for p in frames)
    return [detector.check_frame(second, image) for second, image in enumerate(noisy_frames)]


def add_timestamp_overlay(image, second=0):
    return cv2.putText(image.astype(np.uint8), f"2027-01-02 18:00:{second:02}", (5, 20), 0, 0.6, 255, 2)


def cover_left_side(image, fraction):
    return np.where(np.arange(image.shape[1]) < fraction * image.shape[1], 120, image)


@pytest.mark.parametrize(
    ("change", "expected_state"),
    [
        (lambda p: p * 0 + 120, "covered"),
        (lambda p: add_timestamp_overlay(p * 0 + 120), "covered"),
        (lambda p: cv2.GaussianBlur(p, (0, 0), 16), "blurred"),
        (lambda p: cover_left_side(p, 0.6), "partly covered"),
        (lambda p: p * 0 + 4, "black"),
        (lambda p: p * 0.1, "dark"),
        (lambda p: np.roll(p, 100, axis=1), "moved"),
        (lambda p: p[::-1], "moved"),
        (lambda p: np.roll(p, 4, axis=1), "clear"),
        (lambda p: 255 * (p / 255) ** 0.5, "clear"),
        (lambda p: p * 0.5, "clear"),
        (lambda p: cv2.resize(p, (320, 240)), "clear"),
    ],
)
def test_tampering_is_classified_within_ten_seconds_and_clears_afterward(scene, change, expected_state):
    states = classify_frames([scene] * 5 + [change(scene)] * 20 + [scene] * 4)
    assert set(states[:5] + states[-1:]) == {"clear"}
    assert set(states[14:25]) == {expected_state}


def test_brief_occlusion_is_not_tampering(scene):
    assert set(classify_frames([scene] * 5 + [scene * 0 + 90] * 3 + [scene] * 5)) == {"clear"}


def test_persistent_changing_occlusion_is_classified_as_covered(scene):
    rng = np.random.default_rng(0)
    shape, seconds = scene.shape[::-1], int(OCCLUDED_AFTER_S)
    foliage_textures = [
        cv2.resize(rng.uniform(40, 200, (24, 40)), shape, interpolation=cv2.INTER_NEAREST)
        for _ in range(seconds + 10)
    ]
    states = classify_frames([scene] * 5 + foliage_textures + [scene] * 4)
    assert (set(states[:seconds]), states[-5], states[-1]) == ({"clear"}, "covered", "clear")
    assert set(classify_frames([scene] * 5 + foliage_textures[:40] + [scene] + foliage_textures[:40])) == {
        "clear"
    }


def test_lens_covered_at_startup_is_detected(scene):
    assert classify_frames([scene * 0 + 120] * 6 + [scene] * 4)[5::4] == ["covered", "clear"]


def test_lights_on_after_dark_startup_is_not_tampering(scene):
    assert set(classify_frames([scene[::-1] * 0.12] * 6 + [scene] * 10)) == {"clear"}


def test_repeated_frame_is_frozen_and_noisy_frame_is_not(scene):
    assert classify_frames([scene] * 14, noise=0)[-1] == "frozen"
    assert set(classify_frames([scene] * 30, noise=1)) == {"clear"}


def test_stuck_frame_under_running_clock_is_frozen_and_static_scene_is_not(scene):
    frames = [add_timestamp_overlay(scene, second) for second in range(14)]
    assert classify_frames(frames, noise=0)[-1] == "frozen"
    assert set(classify_frames(frames, noise=1)) == {"clear"}


@pytest.mark.parametrize(("keyframe_noise", "expected_states"), [(2, {"clear"}), (0, {"clear", "frozen"})])
def test_unchanged_frames_are_frozen_only_across_a_keyframe(scene, keyframe_noise, expected_states):
    detector, rng, states = TamperDetector(), np.random.default_rng(0), []
    for second in range(70):
        if is_keyframe := second % 30 == 0:
            frame = np.clip(scene + rng.normal(0, keyframe_noise, scene.shape), 0, 255).astype(np.uint8)
        states.append(detector.check_frame(second, frame, is_keyframe))
    assert (set(states[:30]), set(states)) == ({"clear"}, expected_states)


def test_changed_view_stays_moved_until_accepted(scene):
    small_frame, detector = cv2.resize(scene, (160, 90)), TamperDetector()
    assert set(classify_frames([small_frame] * 5 + [small_frame[::-1]] * 700, detector=detector)[10:]) == {
        "moved"
    }
    detector.accept_view()
    assert set(classify_frames([small_frame[::-1]] * 8, detector=detector)) == {"clear"}
    assert classify_frames([small_frame] * 8, detector=detector)[-1] == "moved"
    detector.accept_view()
    assert set(classify_frames([small_frame] * 8 + [small_frame[::-1]] * 8, detector=detector)) == {"clear"}


@pytest.mark.parametrize(
    ("change", "expected_state"),
    [
        (lambda p, progress: cv2.GaussianBlur(p, (0, 0), 0.01 + 6 * progress), "blurred"),
        (lambda p, progress: np.roll(p, round(100 * progress), axis=1), "moved"),
        (lambda p, progress: cover_left_side(p, 0.65 * progress), "partly covered"),
        (
            lambda p, progress: cv2.warpAffine(
                p,
                cv2.getRotationMatrix2D((240, 135), 30 * progress, 1),
                p.shape[::-1],
                borderMode=cv2.BORDER_REFLECT,
            ),
            "moved",
        ),
    ],
)
def test_gradual_tampering_does_not_become_the_reference(scene, change, expected_state):
    frames = (change(scene, min(second / 80, 1)) for second in range(95))
    assert classify_frames(frames)[-1] == expected_state


@pytest.mark.parametrize(
    "change", [lambda p: cv2.GaussianBlur(p, (0, 0), 6), lambda p: cover_left_side(p, 0.6)]
)
def test_view_that_is_poor_at_first_start_is_a_fault_until_accepted(scene, change):
    detector = TamperDetector()
    assert classify_frames([change(scene)] * 10, detector=detector)[-1] in ("blurred", "partly covered")
    detector.accept_view()
    assert set(classify_frames([change(scene)] * 15, detector=detector)) == {"clear"}
    assert classify_frames([scene * 0 + 120] * 6, detector=detector)[-1] == "covered"


def test_blank_view_cannot_be_accepted(scene):
    detector = TamperDetector()
    detector.accept_view()
    assert classify_frames([scene * 0 + 120] * 6, detector=detector)[-1] == "covered"


def test_stored_reference_omits_privacy_zones_and_still_matches(scene):
    detector = TamperDetector()
    classify_frames([scene] * 3, detector=detector)
    arrays = detector.reference.to_arrays((LOWER_HALF_PRIVACY_ZONE,))
    assert np.ptp(arrays["thumbnails"][0, 28:]) == 0
    restored_detector = TamperDetector(ReferenceView.from_arrays(arrays))
    assert set(classify_frames([scene] * 70, detector=restored_detector)) == {"clear"}


@pytest.mark.parametrize("name", ["car-park", "sbi-foliage", "sbi-board", "highway", "bottles"])
def test_normal_footage_reports_no_tampering(shared, name):
    with FileSource(shared / f"footage/ordinary/normal/{name}.mp4") as source:
        frames = {int(frame.time_s): frame for frame in source.read_frames(end_s=25)}
    assert set(classify_frames([frame.to_gray(640) for frame in frames.values()], noise=0)) == {"clear"}
