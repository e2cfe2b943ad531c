"""Clicks on the camera grid while an alarm rearranges it, with a fake clock."""

from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt

from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.live import camera_grid
from tests.support.window import raise_alarms, wait_until


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(camera_grid, "time", clock)
    return clock


@pytest.fixture
def grid(qtbot, window, clock):
    for camera_id in ("hall", "yard", "lounge"):
        camera = Camera(id=camera_id, name=camera_id.title(), source=f"rtsp://127.0.0.1:1/{camera_id}")
        assert window.context.send_command(SaveCamera(camera=camera))
    wait_until(qtbot, window.live_page.grid.isVisible)
    return window.live_page.grid


def test_moving_pointer_defers_the_enlargement_for_a_bounded_time(window, grid, clock):
    tile = grid.tiles["hall"]
    initial_rect = tile.geometry()
    raise_alarms(window, "fall", "Lounge")
    for elapsed_s, is_deferred in ((0, True), (2.9, True), (3.1, False)):
        clock.now = 100 + elapsed_s
        tile.pointer_moved.emit()
        window.context.refresh_state()
        assert grid.tiles["lounge"].view.alarm_title == "Fall"
        assert (tile.geometry() == initial_rect) == window.live_page.grid_replay.isHidden() == is_deferred


@pytest.mark.parametrize(("delay_s", "expected_id"), [(0.2, "hall"), (2, "lounge")])
def test_click_selects_the_camera_that_the_operator_saw(qtbot, window, grid, clock, delay_s, expected_id):
    position = grid.tiles["hall"].geometry().center()
    raise_alarms(window, "fall", "Lounge")
    window.context.refresh_state()
    tile = grid.tiles["lounge"]
    assert tile.geometry().contains(position)
    clock.now += delay_s
    qtbot.mouseClick(tile, Qt.MouseButton.LeftButton, pos=tile.mapFromParent(position))
    assert window.live_page.detail.camera_id == expected_id
