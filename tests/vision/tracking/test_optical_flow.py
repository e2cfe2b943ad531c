"""Body flow features, on a textured rectangle that moves by a known displacement."""

import cv2
import numpy as np
import pytest

from lightanomaly.vision.tracking.optical_flow import FLOW_FEATURES, ZERO_FLOW, compute_body_flow

ELAPSED_S = 0.1
BOX = (130, 70, 190, 170)
BODY_SIZE_PX = 100


def make_texture(seed):
    noise = np.random.default_rng(seed).integers(0, 255, (240, 320), np.uint8)
    return cv2.equalizeHist(cv2.GaussianBlur(noise, (0, 0), 4))


def render_frame(top_shift=(0, 0), bottom_shift=(0, 0), camera_shift=(0, 0)):
    """Return a frame in which the upper and lower half of `BOX` are displaced by (x, y) pixels."""
    frame, body = make_texture(0) // 2, make_texture(1)
    left, top, right, bottom = BOX
    center_y = (top + bottom) // 2
    for (x, y), start, end in ((top_shift, top, center_y), (bottom_shift, center_y, bottom)):
        frame[start + y : end + y, left + x : right + x] = body[start:end, left:right]
    return np.roll(frame, camera_shift, axis=(1, 0))


def measure_flow(previous_frame, scale=1, elapsed_s=ELAPSED_S):
    """Return the named flow features from `previous_frame` to the undisplaced frame."""
    frames = (cv2.resize(frame, None, fx=scale, fy=scale) for frame in (previous_frame, render_frame()))
    values = compute_body_flow(*frames, elapsed_s, [edge * scale for edge in BOX])
    return dict(zip(FLOW_FEATURES, values, strict=True))


def test_static_body_has_zero_flow():
    assert list(measure_flow(render_frame()).values()) == pytest.approx(ZERO_FLOW, abs=0.01)


@pytest.mark.parametrize("scale", [0.5, 1, 2])
@pytest.mark.parametrize(("x", "y"), [(6, 0), (-6, 0), (0, 6), (0, -6)])
def test_translation_is_measured_in_body_sizes_per_second_at_any_scale(x, y, scale):
    flow = measure_flow(render_frame((-x, -y), (-x, -y)), scale)
    expected = np.array([x, y]) / BODY_SIZE_PX / ELAPSED_S
    assert [flow["rightward"], flow["downward"]] == pytest.approx(expected, abs=0.15)
    assert flow["background_speed"] < 0.05


def test_speed_is_inversely_proportional_to_elapsed_time():
    previous_frame = render_frame((-6, 0), (-6, 0))
    slow_flow, fast_flow = (measure_flow(previous_frame, elapsed_s=elapsed_s) for elapsed_s in (0.2, 0.1))
    assert fast_flow["rightward"] == pytest.approx(2 * slow_flow["rightward"])


def test_camera_motion_is_subtracted_and_reported_as_background_speed():
    flow = measure_flow(render_frame(camera_shift=(-5, 0)))
    assert flow["background_speed"] == pytest.approx(0.5, abs=0.1)
    assert abs(flow["rightward"]) < 0.1


def test_opposite_motion_of_body_parts_raises_limb_speed():
    rigid_flow, articulated_flow = (measure_flow(render_frame((-6, 0), (x, 0))) for x in (-6, 6))
    assert articulated_flow["limb_speed"] > 2 * rigid_flow["limb_speed"]
    assert abs(articulated_flow["rightward"]) < 0.15


def test_dropping_upper_body_raises_top_down_above_mean_speed():
    flow = measure_flow(render_frame(top_shift=(0, -6)))
    assert flow["top_down"] == pytest.approx(0.6, abs=0.15)
    assert flow["fastest_down"] > flow["downward"] > flow["fastest_up"]


@pytest.mark.parametrize("box", [(0, 0, 3, 3), (317, 237, 320, 240), (0, 0, 320, 240), (0, 100, 320, 103)])
def test_boxes_at_frame_edges_give_finite_features(box):
    values = compute_body_flow(render_frame(camera_shift=(2, 1)), render_frame(), ELAPSED_S, box)
    assert len(values) == len(FLOW_FEATURES) and np.isfinite(values).all()
