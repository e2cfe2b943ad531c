"""The status of a tile and of the top line."""

import pytest

from lightanomaly.live.api.snapshots import CameraSnapshot, EngineState
from lightanomaly.ui.formatting import get_camera_status, get_overall_status


@pytest.mark.parametrize(
    ("fields", "expected_tile", "expected_top_line"),
    [
        ({}, ("Live", "good"), ("Watching 2 cameras", "good")),
        ({"duty": "off schedule"}, ("Off schedule", "muted"), ("Watching 1 camera · 1 off schedule", "good")),
        (
            {"state": "covered", "lights_out": True},
            ("Lights out", "muted"),
            ("Watching 1 camera · 1 lights out", "good"),
        ),
        ({"state": "offline", "duty": "off schedule"}, ("Offline", "warning"), None),
        ({"has_active_kinds": False}, ("No alarm type on", "warning"), None),
        ({"state": "overloaded"}, ("Overloaded", "warning"), None),
        ({"duty": "disarmed"}, ("Disarmed", "warning"), None),
    ],
)
def test_only_unplanned_gaps_are_amber(fields, expected_tile, expected_top_line):
    healthy_camera = CameraSnapshot(id="a", name="a", state="live")
    camera = healthy_camera.model_copy(update=fields)
    assert get_camera_status(camera)[::2] == expected_tile
    top_line = get_overall_status(EngineState(cameras=(healthy_camera, camera)))
    assert top_line[::2] == (expected_top_line or ("Watching 1 of 2 cameras", "warning"))
