"""Live cameras in the window: the camera grid, faults and alarm visibility."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QLabel, QMenu, QMessageBox, QSystemTrayIcon

from lightanomaly.live.api.commands import RaiseTestAlarm, SaveCamera, SetPlaying
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app import shut_down_window
from lightanomaly.ui.live.camera_grid import compute_tile_rects
from tests.support.window import (
    add_camera,
    click_button,
    wait_for_camera_state,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

Key, LEFT_BUTTON = Qt.Key, Qt.MouseButton.LeftButton


@given(st.integers(1, 33), st.integers(500, 3800), st.integers(380, 2100), st.booleans())
def test_tiles_fit_and_never_overlap(count, width, height, enlarged):
    rects = compute_tile_rects(count, QSize(width, height), enlarged)
    assert len(rects) == count
    assert all(QRect(0, 0, width, height).contains(rect) for rect in rects)
    assert not any(first_rect.intersects(other) for first_rect, other in combinations(rects, 2))
    assert all((rects[0].width() > other.width()) == enlarged for other in rects[1:])


def test_tile_click_opens_detail_and_escape_returns_to_grid(qtbot, window, rtsp, tmp_path):
    for key in ("hall", "yard"):
        add_camera(window, rtsp, tmp_path, key.title(), key)
    tiles = window.live_page.grid.tiles
    wait_until(
        qtbot, lambda: all(tile.view.image and tile.caption[1].text == "Live" for tile in tiles.values())
    )
    assert [tile.caption[0] for tile in tiles.values()] == ["Hall", "Yard"]
    assert window.top_bar.status_label.get_text() == "Watching 2 cameras"
    qtbot.keyClick(window, Key.Key_F11)
    assert window.isFullScreen() and not window.pages.navigation_rail.isVisible()
    qtbot.mouseClick(tiles["yard"], LEFT_BUTTON)
    detail = window.live_page.detail
    wait_until(qtbot, lambda: detail.isVisible() and detail.input_panel.sg3i_view.image and detail.plot)
    assert detail.name_label.text() == "Yard"
    qtbot.keyClick(window, Key.Key_Escape)
    assert window.live_page.grid.isVisible() and window.isFullScreen()
    qtbot.keyClick(window, Key.Key_Escape)
    assert not window.isFullScreen() and window.pages.navigation_rail.isVisible()


def test_offline_camera_raises_fault_and_dims_last_frame(qtbot, window, rtsp, tmp_path, played_sounds):
    publisher, view = add_camera(window, rtsp, tmp_path, "Hall"), window.live_page.detail.view
    wait_until(qtbot, lambda: view.image and not view.notice[0])
    live_brightness = view.grab().toImage().pixelColor(view.width() // 2, 60).value()
    publisher.stop()
    wait_until(qtbot, lambda: window.fault_banner.isVisible() and "fault" in played_sounds)
    assert view.notice[0] == "Offline"
    assert view.grab().toImage().pixelColor(view.width() // 2, 60).value() < live_brightness / 2
    assert window.top_bar.status_label.get_text() == "Watching 0 of 1 camera"
    click_button(qtbot, window.fault_banner, "Silence")
    assert not window.fault_banner.isVisible()
    assert [(entry.title, entry.state) for entry in window.live_page.alarm_list.rows] == [
        ("Offline", "Silenced")
    ]
    publisher.start()
    wait_until(qtbot, lambda: not view.notice[0] and not window.live_page.alarm_list.rows)


def test_alarming_camera_is_enlarged(qtbot, low_threshold_window, rtsp, tmp_path, monkeypatch):
    window, notifications = low_threshold_window, []
    monkeypatch.setattr(QSystemTrayIcon, "showMessage", lambda _, *message: notifications.append(message[:2]))
    add_camera(window, rtsp, tmp_path, "Hall")
    add_camera(window, rtsp, tmp_path, "Office", "office")
    window.show_camera("hall")
    add_camera(window, rtsp, tmp_path, "Yard", "yard", has_motion=True)
    wait_until(qtbot, lambda: window.context.state.alarms)
    assert window.live_page.detail.name_label.text() == "Yard"
    assert [(title, text.split()[0]) for title, text in notifications] == [("Fall", "Yard")]
    qtbot.keyClick(window, Key.Key_Escape)
    tiles = window.live_page.grid.tiles
    assert tiles["yard"].width() > 1.4 * tiles["hall"].width()
    assert window.live_page.grid_replay.size() == tiles["yard"].size()
    qtbot.keyClick(window, Key.Key_A)
    assert window.live_page.grid.tiles["yard"].size() == tiles["hall"].size()


def test_shortcut_acknowledges_only_highest_priority_alarm(qtbot, low_threshold_window, rtsp, tmp_path):
    window = low_threshold_window
    click_button(qtbot, window.top_bar, "Test alarm")
    add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
    wait_until(qtbot, lambda: len(window.context.state.alarms) == 2)
    assert (
        window.top_bar.alarm_bar.location_label.text(),
        window.top_bar.alarm_bar.more_count_label.text(),
    ) == ("Hall", "+1 more")
    qtbot.keyClick(window, Key.Key_A)
    assert [alarm.kind for alarm in window.context.state.alarms] == ["test"]


def test_alarm_is_visible_over_pages_dialogs_and_minimized_window(qtbot, window):
    window.pages.show_page("Log")
    window.context.send_command(RaiseTestAlarm())
    assert window.top_bar.alarm_bar.isVisible() and not window.alarm_popup.isVisible()
    window.open_preferences()
    dialog = wait_for_dialog(qtbot, window)
    wait_until(qtbot, window.alarm_popup.isVisible)
    qtbot.keyClicks(dialog.operator_field, "am")
    assert dialog.operator_field.text() == "am" and window.context.state.alarms
    qtbot.keyClick(dialog.operator_field, Key.Key_F9)
    assert not window.context.state.alarms
    dialog.reject()

    window.showMinimized()
    window.context.send_command(RaiseTestAlarm())
    assert window.alarm_popup.isVisible()
    assert window.alarm_popup.windowFlags() & Qt.WindowType.WindowStaysOnTopHint
    click_button(qtbot, window.alarm_popup, "Acknowledge")
    assert not window.alarm_popup.isVisible()


def test_close_requires_confirmation_when_armed_and_alarm_persists(
    qtbot, start_window, low_threshold_model, rtsp, tmp_path
):
    window = start_window(model=low_threshold_model)
    add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
    (alarm,) = wait_until(qtbot, lambda: window.context.state.alarms)
    assert not window.close()
    click_button(qtbot, wait_for_dialog(qtbot, window, QMessageBox), "Cancel")
    assert window.isVisible()
    window.close()
    click_button(qtbot, wait_for_dialog(qtbot, window, QMessageBox), "Stop and close")
    assert not window.isVisible()
    shut_down_window(window)

    window = start_window()
    assert window.top_bar.alarm_bar.current_alarm.id == alarm.id
    qtbot.keyClick(window, Key.Key_A)
    click_button(qtbot, window.top_bar, "Disarm all")
    click_button(qtbot, wait_for_dialog(qtbot, window, QMessageBox), "Disarm")
    wait_until(qtbot, lambda: window.live_page.detail.status_label.get_text() == "Disarmed")
    assert window.close()


def test_second_instance_shows_warning_and_plays_files(qtbot, window, start_window, tmp_path):
    second = start_window()
    assert "already running" in second.limitations_banner.get_text()
    second.source_opener.open_sources([write_moving_block_clip(tmp_path / "hall.mp4")])
    wait_until(qtbot, lambda: second.live_page.detail.view.image)
    assert not window.context.cameras


def test_grid_paginates_and_requests_only_visible_previews(qtbot, window, tmp_path, monkeypatch):
    engine, path, requested_sizes = (
        window.context.local_engine,
        write_moving_block_clip(tmp_path / "hall.mp4", start_times_s=()),
        {},
    )
    ids = [engine.open_source(str(path)) for _ in range(34)]
    for camera_id in ids:
        engine.send_command(SetPlaying(camera_id=camera_id, playing=False))
    get_preview = engine.get_preview
    monkeypatch.setattr(
        engine,
        "get_preview",
        lambda key, max_size_px: requested_sizes.update({key: max_size_px}) or get_preview(key, max_size_px),
    )
    wait_until(qtbot, lambda: len(requested_sizes) == 32)
    assert set(requested_sizes) == set(ids[:32])
    assert max(requested_sizes.values()) < window.live_page.grid.tiles[ids[0]].width() + 16
    qtbot.keyClick(window, Key.Key_PageDown)
    assert list(window.live_page.grid.tiles) == ids[32:]
    qtbot.keyClicks(window.live_page.search_field, "MP4 17")
    assert list(window.live_page.grid.tiles) == [ids[16]]
    window.pages.show_page("Log")
    requested_sizes.clear()
    qtbot.wait(300)
    assert not requested_sizes


def test_markup_in_camera_name_renders_as_plain_text(qtbot, low_threshold_window, rtsp, tmp_path):
    window, name = low_threshold_window, '<h1>Hall</h1> <img src="x"> & %s {0} ' + "wide " * 30 + "!"
    size = window.size()
    add_camera(window, rtsp, tmp_path, "Yard", "yard")
    add_camera(window, rtsp, tmp_path, name, has_motion=True)
    (alarm,) = wait_until(qtbot, lambda: window.context.state.alarms)
    wait_for_camera_state(qtbot, window, "hall", "live")
    tooltips = [
        window.live_page.grid.tiles["hall"].toolTip(),
        window.live_page.alarm_list.model.index(0).data(Qt.ItemDataRole.ToolTipRole),
    ]
    window.show_camera("hall")
    window.open_incident(alarm)
    window.live_page.detail.settings_button.click()
    wait_for_dialog(qtbot, window).remove_button.click()
    labels = [label for label in window.findChildren(QLabel) if name in label.text()]
    assert len(labels) >= 4
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in labels)
    for tooltip in [*tooltips, *filter(None, (label.toolTip() for label in labels))]:
        assert name in QTextDocumentFragment.fromHtml(tooltip).toPlainText()
    assert window.size() == size


def test_tile_menu_snoozes_and_disarms_only_selected_camera(qtbot, window, rtsp, tmp_path):
    for key in ("hall", "yard"):
        add_camera(window, rtsp, tmp_path, key.title(), key)
    grid = window.live_page.grid

    def trigger_menu_action(*path):
        grid.customContextMenuRequested.emit(grid.tiles["yard"].geometry().center())
        (menu,) = (menu for menu in window.findChildren(QMenu) if menu.isVisible())
        submenus = {submenu.title(): submenu for submenu in menu.findChildren(QMenu)}
        parent = submenus[path[0]] if path[1:] else menu
        next(action for action in parent.actions() if action.text() == path[-1]).trigger()
        menu.close()

    for *path, state in (
        ("Snooze Violence", "For 5 minutes", "Violence snoozed 5 min"),
        ("Snooze every alarm type", "For 1 hour", "Snoozed 60 min"),
        ("Snooze every alarm type", "End the snooze", "Violence snoozed 5 min"),
        ("Snooze Violence", "End the snooze", "Live"),
        ("Disarm", "Disarmed"),
    ):
        trigger_menu_action(*path)
        wait_until(
            qtbot,
            lambda state=state: [tile.caption[1].text for tile in grid.tiles.values()] == ["Live", state],
        )
    assert window.top_bar.status_label.get_text() == "Watching 1 of 2 cameras"


def test_recorder_with_all_cameras_offline_is_one_fault(qtbot, window, rtsp, tmp_path):
    publisher = add_camera(window, rtsp, tmp_path, "Hall")
    window.context.send_command(SaveCamera(camera=Camera(id="yard", name="Yard", source=publisher.url)))
    wait_until(qtbot, lambda: all(tile.view.image for tile in window.live_page.grid.tiles.values()))
    publisher.stop()
    wait_until(qtbot, lambda: "All 2 cameras are offline (Hall, Yard)" in window.fault_banner.get_text())
    assert [row.title for row in window.live_page.alarm_list.rows].count("Offline") == 1
