"""The synthetic scene generator: determinism, ground truth, distractors and the demo."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.video.file.source import FileSource
from tests.support.scenes import DEMO_PATH, generate_unoccluded_scene, get_synthetic_clip
from tools.synthetic import ACTION_GROUPS, ACTIONS, DISTRACTORS, create_distractor, generate_scene
from tools.synthetic.demo import create_demo_scene

seeds = st.integers(0, 2**32)


@given(seeds, st.floats(-1, 20), st.sampled_from([(160, 120), (90, 160), (33, 17)]))
def test_rendering_is_deterministic_and_independent_of_call_order(seed, time, size):
    first, second = generate_scene(seed, size=size), generate_scene(seed, size=size)
    second.render_frame(3.0)[:] = 0
    image = first.render_frame(time)
    assert image.shape == (size[1], size[0], 3) and image.dtype == np.uint8
    assert np.array_equal(image, second.render_frame(time))
    assert first.get_people(time) == second.get_people(time)
    for person in first.get_people(time):
        left, top, right, bottom = person.box
        assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1


@pytest.mark.parametrize("action", ACTIONS)
def test_only_falls_fights_and_runs_are_events(action):
    scene = generate_scene(1, action)
    expected = {kind for kind in ("fall", "violence", "running") if action in ACTION_GROUPS[kind]}
    assert {event.kind for event in scene.events} == expected
    assert all(0 <= event.start_s < event.end_s <= scene.duration_s for event in scene.events)
    assert bool(scene.get_people(scene.duration_s / 2)) <= (action not in ACTION_GROUPS["nuisance"])


@given(st.integers(0, 1000), st.sampled_from(ACTION_GROUPS["fall"][:4]))
def test_fall_has_plausible_duration_and_ends_on_the_floor(seed, action):
    scene = generate_unoccluded_scene(action, seed)
    (fall,) = scene.events
    assert 0.6 < fall.end_s - fall.start_s < 1.3
    assert not scene.get_people(fall.start_s)[0].is_lying
    assert scene.get_people(scene.duration_s)[0].is_on_floor


def test_resting_on_furniture_is_lying_but_not_on_the_floor():
    scene = generate_unoccluded_scene("lie_down")
    (person,) = scene.get_people(scene.duration_s)
    assert person.is_lying and not person.is_on_floor


def test_ground_truth_box_encloses_the_rendered_body():
    scene = generate_scene(4, "wave", background=np.zeros((10, 10, 3), np.uint8), bystanders=0, figure=0.5)
    x, y, width, height = cv2.boundingRect(scene.render_frame(3.0).max(2))
    assert scene.get_people(3.0)[0].box == pytest.approx(
        (x / 320, y / 240, (x + width) / 320, (y + height) / 240), abs=0.01
    )


def test_furniture_partly_occludes_fall_hidden():
    def get_mean_visibility(action):
        scenes = [generate_scene(seed, action, bystanders=0, figure=0.45) for seed in range(20)]
        return np.mean(
            [sum(p.visible_fraction for p in scene.get_people(scene.duration_s)) for scene in scenes]
        )

    assert 0.2 < get_mean_visibility("fall_hidden") < get_mean_visibility("fall_sideways") - 0.15


@pytest.mark.parametrize("name", DISTRACTORS)
def test_distractor_varies_over_time_and_does_not_mutate_input(name):
    image = generate_scene(0, "empty", (202, 150)).render_frame(0)
    original, overlay = image.copy(), create_distractor(name, 0)
    assert len({overlay(image, time).tobytes() for time in np.arange(0, 6, 0.4)}) > 1
    assert np.array_equal(image, original)


def test_unknown_action_error_names_the_action():
    with pytest.raises(ValueError, match="Unknown action juggle"):
        generate_scene(0, "juggle")


def test_rendering_requires_only_numpy_and_opencv():
    code = "import sys; sys.modules.update(av=None, pydantic=None); import tools.synthetic"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_clip_duration_matches_scene_duration():
    clip = get_synthetic_clip("fall")
    with FileSource(clip.path) as source:
        assert source.duration_s == pytest.approx(clip.duration_s, abs=0.1)


def test_shipped_demo_matches_rendered_scene():
    scene = create_demo_scene()
    with FileSource(DEMO_PATH) as source:
        assert source.duration_s == pytest.approx(scene.duration_s, abs=0.1)
        for time in (2.0, 5.0, 9.0):
            frame = next(source.read_frames(time))
            difference = cv2.absdiff(frame.to_rgb(960), scene.render_frame(frame.time_s))
            assert (difference > 40).mean() < 0.002
