"""The alarm replay, rewind, digital zoom and the arrangement of the wall."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from lightanomaly.live import source_manager
from lightanomaly.live.api.commands import ConfigureDetection, SetPlaying
from lightanomaly.review.event_list import EventListItem
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.ui.cameras.view_comparison import ViewComparisonDialog
from lightanomaly.ui.incidents.dialog import IncidentDialog
from lightanomaly.video.file.source import FileSource
from tests.support.live import LOWER_HALF_PRIVACY_ZONE
from tests.support.window import (
    add_camera,
    click_button,
    raise_alarms,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

Key, LEFT_BUTTON = Qt.Key, Qt.MouseButton.LeftButton


def test_alarm_replay_loops_beside_live_view_before_clip_is_complete(
    qtbot, low_threshold_window, rtsp, tmp_path
):
    window = low_threshold_window
    add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
    (alarm,) = wait_until(qtbot, lambda: window.context.state.alarms)
    detail = window.live_page.detail
    player = detail.replay.player
    wait_until(qtbot, lambda: player.view.image and player.is_playing)
    assert detail.replay.incident.clip == "recording"
    assert detail.replay.isVisible() and detail.replay.x() > detail.view.geometry().right()
    position_s = wait_until(qtbot, lambda: player.position_s > 0.4 and player.position_s)
    wait_until(qtbot, lambda: player.position_s < position_s)
    wait_until(qtbot, lambda: window.live_page.alarm_list.delegate.thumbnails.get_or_request(alarm))

    box = (0.1, 0.6, 0.2, 0.9)
    raise_alarms(window, "fall", "Hall", box=box)
    wait_until(qtbot, lambda: detail.replay.index_label.text() == "2 of 2" and player.view.image)
    assert player.view.zoom > 1.5
    assert all(
        player.view.rect().contains(player.view.map_to_widget(*p).toPoint()) for p in (box[:2], box[2:])
    )
    detail.replay.older_button.click()
    detail.replay.single_checkbox.click()
    qtbot.keyClick(window, Key.Key_2)
    assert [(item.id, item.verdict) for item in window.context.state.recent] == [(alarm.id, "false")]


@pytest.mark.parametrize("is_in_shard", [False, True])
def test_rewind_keeps_removed_privacy_zone_and_saves_incident(
    qtbot, window, rtsp, tmp_path, monkeypatch, is_in_shard
):
    monkeypatch.setattr(source_manager, "MAX_IN_PROCESS_CAMERAS", int(not is_in_shard))
    context, detail = window.context, window.live_page.detail
    add_camera(window, rtsp, tmp_path, "Hall")
    context.send_command(
        ConfigureDetection(camera_id="hall", watch=DetectionSettings(zones=(LOWER_HALF_PRIVACY_ZONE,)))
    )
    wait_until(qtbot, lambda: len(context.engine.get_score_history("hall").times) > 5)
    context.send_command(ConfigureDetection(camera_id="hall", watch=DetectionSettings()))
    qtbot.keyClick(window, Key.Key_R)
    image = wait_until(qtbot, lambda: detail.rewind_panel.player.view.image)
    upper, lower_value = (image.pixelColor(50, image.height() * quarter // 4).value() for quarter in (1, 3))
    assert upper > 40 and lower_value == 0

    click_button(qtbot, detail, "Save as incident")
    dialog = wait_for_dialog(qtbot, window, IncidentDialog)
    wait_until(qtbot, lambda: dialog.incident.clip == "whole")
    assert dialog.incident.kind == "manual" and not context.state.alarms
    assert dialog.focusWidget() is dialog.note_edit and not dialog.field_labels["Score"].isVisible()
    assert EventListItem.from_event(dialog.incident).score is None
    with FileSource(context.engine.get_clip_path(dialog.incident.id)) as clip:
        gray = next(clip.read_frames()).to_gray(100)
    assert gray[:20].mean() > 40 and gray[-20:].mean() < 5


def test_tiles_reorder_by_drag_on_both_walls_and_detail_zooms_and_folds(qtbot, window, tmp_path):
    context, grid = window.context, window.live_page.grid
    path = write_moving_block_clip(tmp_path / "hall.mp4", start_times_s=())
    first, second, third_source = (context.local_engine.open_source(str(path)) for _ in range(3))
    context.send_command(SetPlaying(camera_id=first, playing=False))
    window.wall_window.toggle_wall()
    tile = wait_until(qtbot, lambda: grid.isVisible() and grid.tiles[third_source])
    target = tile.mapFromParent(grid.tiles[first].geometry().center())
    qtbot.mousePress(tile, LEFT_BUTTON)
    qtbot.mouseMove(tile, target)
    qtbot.mouseRelease(tile, LEFT_BUTTON, pos=target)
    assert list(grid.tiles) == list(window.wall_window.grid.tiles) == [third_source, first, second]
    assert context.settings.current.window.tile_order == (third_source, first, second)

    qtbot.mouseClick(window.wall_window.grid.tiles[second], LEFT_BUTTON)
    detail = window.live_page.detail
    view = wait_until(qtbot, lambda: detail.camera_id == second and detail.view.image and detail.view)
    point = view.map_to_widget(0.3, 0.4)
    wheel_arguments = (
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(view, QWheelEvent(point, QPointF(), QPoint(), QPoint(0, 600), *wheel_arguments))
    assert view.zoom > 3 and view.map_to_normalized(point) == pytest.approx((0.3, 0.4), abs=0.01)
    qtbot.mouseDClick(view, LEFT_BUTTON)
    assert view.zoom == 1
    detail.analysis_button.click()
    assert not detail.input_panel.isVisible() and not context.settings.current.window.show_analysis


def test_accepting_a_view_shows_before_and_after(qtbot, window, rtsp, tmp_path):
    add_camera(window, rtsp, tmp_path, "Hall")
    engine = window.owned_engine
    wait_until(qtbot, lambda: engine.get_reference_view("hall") is not None)
    engine._faults.set_fault("moved", "View changed", "hall", "Hall", topic="test")
    click_button(qtbot, window.fault_banner, "Compare views")
    dialog = wait_for_dialog(qtbot, window, ViewComparisonDialog)
    wait_until(qtbot, lambda: dialog.before_view.image and dialog.after_view.image)
    assert window.fault_banner.current_fault.kind == "moved"
    click_button(qtbot, dialog, "Accept the new view")
    assert "accepted the view" in [entry.action for entry in engine.history.list_log_entries()]
