"""File playback in the window: preview, transport controls, alarms and invalid input."""

import json
import shutil

import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QThread, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QDialog, QFileDialog, QMenu

from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.live.api.commands import MuteAlarms, SetSpeed
from lightanomaly.notifications import sound
from lightanomaly.ui.alarms import sound_player
from lightanomaly.ui.app import shut_down_window
from lightanomaly.ui.pages import PAGES
from lightanomaly.ui.theme import get_color
from tests.support.scenes import DEMO_PATH
from tests.support.window import (
    click_button,
    wait_for_camera_state,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

Key = Qt.Key


def open_file(qtbot, window, path):
    window.source_opener.open_sources([path])
    return wait_until(qtbot, lambda: window.context.state.cameras)[0].id


def test_first_start_shows_welcome_actions(qtbot, window, played_sounds):
    welcome_panel = window.live_page.welcome
    assert all(
        choice.isVisible()
        for choice in (
            welcome_panel.add_camera_button,
            welcome_panel.open_file_button,
            welcome_panel.demo_button,
        )
    )
    click_button(qtbot, welcome_panel, "Test alarm")
    wait_until(qtbot, lambda: played_sounds)
    assert played_sounds == ["alarm"]
    assert window.top_bar.alarm_bar.title_label.text() == "Test alarm"
    qtbot.mouseClick(welcome_panel.demo_button, Qt.MouseButton.LeftButton)
    wait_until(qtbot, lambda: window.live_page.detail.view.image)
    assert "synthetic" in window.live_page.detail.name_label.text()


def test_alarm_indicators_persist_until_acknowledged(
    qtbot, low_threshold_window, played_sounds, tmp_path, monkeypatch
):
    monkeypatch.setitem(sound_player.REPEAT_INTERVALS_S, "alarm", 0.2)
    window, detail = low_threshold_window, low_threshold_window.live_page.detail
    camera_id = open_file(qtbot, window, write_moving_block_clip(tmp_path / "hall.mp4"))
    overlay = wait_until(
        qtbot, lambda: next((overlay for overlay in detail.view.overlays if overlay.is_alarm), None)
    )
    assert overlay.label == "Fall"
    wait_for_camera_state(qtbot, window, camera_id, "ended")
    wait_until(qtbot, lambda: played_sounds.count("alarm") >= 3 and detail.plot and detail.plot.alarm_lines)
    assert detail.input_panel.sg3i_view.image is not None
    assert detail.plot.threshold_lines["fall"].value() == window.context.cameras[camera_id].thresholds["fall"]
    assert max(detail.plot.curves["fall"].getData()[1]) > 0
    assert detail.view.grab().toImage().pixelColor(1, 50) == get_color("alarm")
    assert window.top_bar.alarm_bar.isVisible()
    assert [(entry.title, entry.location) for entry in window.live_page.alarm_list.rows] == [
        ("Fall", "hall.mp4")
    ]

    qtbot.keyClick(window, Key.Key_A)
    wait_until(qtbot, lambda: not window.top_bar.alarm_bar.isVisible())
    assert not detail.view.has_alarm
    assert [entry.state for entry in window.live_page.alarm_list.rows] == ["Seen"]
    qtbot.wait(300)
    sound_count = len(played_sounds)
    qtbot.wait(600)
    assert len(played_sounds) == sound_count
    assert window.owned_engine.store.count_incidents() == 0


@pytest.mark.parametrize("has_low_threshold", [True, False], ids=["any motion", "default model"])
def test_window_events_match_scan_events(
    qtbot, start_window, low_threshold_model, cli, tmp_path, has_low_threshold
):
    path = (
        write_moving_block_clip(tmp_path / "twice.mp4", start_times_s=(0.6, 6.5), duration_s=7.2)
        if has_low_threshold
        else DEMO_PATH
    )
    scan_result = json.loads(
        cli("scan", path, "--json", *(["--model", low_threshold_model] if has_low_threshold else [])).stdout
    )
    window = start_window(model=low_threshold_model if has_low_threshold else None)
    camera_id = open_file(qtbot, window, path)
    window.context.send_command(SetSpeed(camera_id=camera_id, speed=16))
    wait_for_camera_state(qtbot, window, camera_id, "ended")
    window.context.refresh_state()
    alarms = sorted((alarm.media_s, alarm.kind) for alarm in window.context.state.alarms)
    assert alarms == [(pytest.approx(e["start_s"], abs=0.01), e["kind"]) for e in scan_result["events"]]
    assert [kind for _, kind in alarms] == ["fall"] * (2 if has_low_threshold else 1)


def test_real_fall_plays_alarm_sound(qtbot, window, played_sounds, shared):
    open_file(qtbot, window, shared / "footage/urfall/fall/fall-01.mp4")
    wait_until(qtbot, lambda: "alarm" in played_sounds)
    assert window.top_bar.alarm_bar.location_label.text() == "fall-01.mp4"


def test_analysis_runs_on_a_qthread(qtbot, window, tmp_path, monkeypatch):
    threads, process_frame = set(), Pipeline.process_frame
    monkeypatch.setattr(
        Pipeline, "process_frame", lambda *a: threads.add(type(QThread.currentThread())) or process_frame(*a)
    )
    open_file(qtbot, window, write_moving_block_clip(tmp_path / "hall.mp4"))
    assert [kind.__name__ for kind in wait_until(qtbot, lambda: threads)] == ["EngineThread"]


def test_keyboard_shortcuts_control_playback(qtbot, window, tmp_path):
    camera_id = open_file(
        qtbot, window, write_moving_block_clip(tmp_path / "hall.mp4", start_times_s=(), duration_s=20)
    )
    transport = window.live_page.detail.transport

    def press_key(key, position_s):
        qtbot.keyClick(window, key)
        wait_until(
            qtbot, lambda: abs(window.context.cameras[camera_id].playback.position_s - position_s) < 0.01
        )

    qtbot.keyClick(window, Key.Key_Space)
    wait_for_camera_state(qtbot, window, camera_id, "paused")
    press_key(Key.Key_Home, 0)
    press_key(Key.Key_Right, 5)
    press_key(Key.Key_Period, 5.1)
    press_key(Key.Key_Comma, 5)
    press_key(Key.Key_Left, 0)
    qtbot.mouseClick(
        transport.slider, Qt.MouseButton.LeftButton, pos=QPoint(transport.slider.width() // 2, 8)
    )
    wait_until(qtbot, lambda: 9.5 < window.context.cameras[camera_id].playback.position_s < 10.5)
    for _ in range(4):
        qtbot.keyClick(window, Key.Key_BracketRight)
    assert transport.speed_combo_box.currentText() == "16×"
    qtbot.keyClick(window, Key.Key_Space)
    wait_for_camera_state(qtbot, window, camera_id, "ended")


def test_files_open_from_menu_drop_and_recent_list(qtbot, start_window, tmp_path):
    window, first = (
        start_window(),
        write_moving_block_clip(tmp_path / "first.mp4", start_times_s=(), duration_s=30),
    )
    second = shutil.copy(first, tmp_path / "-Küche & 廊下 #2.MP4")
    qtbot.keyClick(window, Key.Key_O, Qt.KeyboardModifier.ControlModifier)
    file_dialog = wait_for_dialog(qtbot, window, QFileDialog)
    qtbot.keyClicks(file_dialog.focusWidget(), str(first))
    file_dialog.accept()
    wait_until(qtbot, lambda: window.context.cameras)
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(second)])
    mouse_arguments = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    window.dropEvent(QDropEvent(QPointF(300, 300), Qt.DropAction.CopyAction, mime_data, *mouse_arguments))
    wait_until(qtbot, lambda: window.live_page.detail.name_label.text() == second.name)
    shut_down_window(window)

    window = start_window()
    (recent_menu,) = (menu for menu in window.findChildren(QMenu) if "recent" in menu.title())
    recent_menu.aboutToShow.emit()
    assert [action.text().replace("&&", "&") for action in recent_menu.actions()[:2]] == [
        str(second),
        str(first),
    ]
    recent_menu.actions()[1].trigger()
    wait_until(qtbot, lambda: window.live_page.detail.name_label.text() == "first.mp4")


def test_each_page_opens_by_shortcut(qtbot, window):
    for number, name in enumerate(PAGES, 1):
        qtbot.keyClick(window, str(number), Qt.KeyboardModifier.ControlModifier)
        assert window.pages.loaded_pages[name].isVisible()
        assert window.pages.buttons[name].isChecked()


def test_repeated_retrain_requests_open_one_dialog(qtbot, window):
    page = window.pages.show_page("Models")
    for _ in range(2):
        click_button(qtbot, page, "Retrain…")
    assert [dialog.windowTitle() for dialog in window.findChildren(QDialog) if dialog.isVisible()] == [
        "Retrain"
    ]


def test_sensitivity_changes_thresholds_and_persists(qtbot, start_window, tmp_path):
    window, path = start_window(), write_moving_block_clip(tmp_path / "hall.mp4", start_times_s=())
    camera_id = open_file(qtbot, window, path)
    old_thresholds = window.context.cameras[camera_id].thresholds
    qtbot.keyClick(window.live_page.detail.sensitivity_control.level_combo_box, Key.Key_Down)
    wait_until(
        qtbot,
        lambda: all(
            new < old_thresholds[kind] for kind, new in window.context.cameras[camera_id].thresholds.items()
        ),
    )
    shut_down_window(window)
    window = start_window()
    open_file(qtbot, window, path)
    assert window.live_page.detail.sensitivity_control.level_combo_box.currentText() == "High"


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [("empty.mp4", b"", "empty"), ("notes.mp4", b"Not a video\n" * 99, "video"), ("gone.mp4", None, "such")],
)
def test_invalid_file_shows_one_line_error(qtbot, window, tmp_path, name, content, expected_error):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    window.source_opener.open_sources([tmp_path / name])
    line = wait_until(qtbot, lambda: window.message_banner.isVisible() and window.message_banner.get_text())
    assert expected_error in line.partition(f"{name}: ")[2]
    assert "\n" not in line
    assert window.live_page.welcome.isVisible()
    assert not window.context.settings.current.window.recent


def test_each_container_plays_or_reports_error(qtbot, window, shared):
    paths = [path for path in sorted((shared / "containers").iterdir()) if path.suffix != ".md"]
    window.source_opener.open_sources(paths)
    grid = window.live_page.grid
    wait_until(
        qtbot,
        lambda: len(grid.tiles) == len(paths) - 1 and all(tile.view.image for tile in grid.tiles.values()),
    )
    assert "sound-only.ts" in wait_until(qtbot, window.message_banner.get_text)
    truncated_id = next(
        camera.id for camera in window.context.state.cameras if camera.name == "cut-short.mp4"
    )
    window.context.send_command(SetSpeed(camera_id=truncated_id, speed=16))
    window.show_camera(truncated_id)
    wait_until(qtbot, lambda: window.live_page.detail.status_label.get_text() == "Read in part")
    assert "cut short" in window.live_page.detail.error_banner.get_text()


def test_mute_suppresses_sound_until_expiry(qtbot, window, played_sounds):
    window.context.settings.update_values(alarms={"mute_s": 600})
    qtbot.keyClicks(window, "mM")
    assert not window.context.state.muted_s
    qtbot.keyClick(window, Key.Key_M, Qt.KeyboardModifier.ControlModifier)
    assert window.top_bar.mute_button.text().strip() == "Muted, 10 min left"
    click_button(qtbot, window.top_bar, "Test alarm")
    qtbot.wait(300)
    assert window.top_bar.alarm_bar.isVisible()
    assert not played_sounds

    window.context.send_command(MuteAlarms(seconds=0.2))
    wait_until(qtbot, lambda: played_sounds)
    assert window.top_bar.mute_button.text().strip() == "Mute"


@pytest.mark.parametrize("audio_error", ["no sound output device was found", None])
def test_missing_audio_device_shows_warning(qtbot, start_window, monkeypatch, audio_error):
    monkeypatch.setattr(sound, "diagnose_audio_output", lambda: audio_error)
    window = start_window()
    qtbot.waitSignal(window.sound_player.audio_error_changed, timeout=30_000).wait()
    assert window.top_bar.no_sound_button.isVisible() == bool(audio_error)
    if audio_error:
        assert audio_error in window.top_bar.no_sound_button.toolTip()


@pytest.mark.parametrize("after_ms", [0, 30, 250, 900])
def test_window_closes_cleanly_during_startup(qtbot, low_threshold_window, tmp_path, after_ms):
    """The fixtures fail this test if a slot raises or a thread is left running."""
    low_threshold_window.source_opener.open_sources(
        [write_moving_block_clip(tmp_path / "hall.mp4"), DEMO_PATH]
    )
    low_threshold_window.open_preferences()
    qtbot.wait(after_ms)
    assert low_threshold_window.close()
    assert shut_down_window(low_threshold_window)
    assert not low_threshold_window.alarm_popup.isVisible()
