"""The Add Camera and camera settings dialogs."""

from datetime import time
from functools import partial

import pytest
from PySide6.QtCore import Qt, QTime
from PySide6.QtWidgets import QFileDialog, QMessageBox

from lightanomaly.live.baseline_store import get_baseline_path, load_baseline
from lightanomaly.settings.schema import AlarmRule, ScheduleInterval
from lightanomaly.ui.cameras.add_dialog import AddCameraDialog
from lightanomaly.ui.cameras.detection import DetectionTab
from lightanomaly.ui.cameras.schedule_dialog import ScheduleDialog
from lightanomaly.ui.cameras.settings_dialog import CameraSettingsDialog
from lightanomaly.video.stream import onvif, webcam
from lightanomaly.vision.rules import motion_baseline
from tests.support.onvif_device import FakeOnvifDevice
from tests.support.rtsp import make_clip
from tests.support.window import (
    add_camera,
    click_button,
    save_dialog,
    wait_for_camera_state,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

LEFT_BUTTON = Qt.MouseButton.LeftButton
PASSWORD = "p#ss @/w%rd"


def run_connection_test(qtbot, dialog):
    click_button(qtbot, dialog, "Test")
    return wait_until(qtbot, lambda: (text := dialog.banner.get_text()) != "Connecting…" and text)


def open_camera_settings(qtbot, window):
    click_button(qtbot, window.live_page.detail, "Settings")
    return wait_for_dialog(qtbot, window, CameraSettingsDialog)


@pytest.mark.parametrize("rtsp", [("guard", PASSWORD)], indirect=True)
def test_add_camera_by_url_shows_preview_or_error(qtbot, window, rtsp, tmp_path, home):
    publisher = rtsp.add_camera("hall", make_clip(tmp_path / "hall.mp4"))
    qtbot.mouseClick(window.live_page.welcome.add_camera_button, LEFT_BUTTON)
    dialog = wait_for_dialog(qtbot, window, AddCameraDialog)
    fields = dialog.connection_form
    fields.address_field.setText("camera one")
    assert "rtsp://" in run_connection_test(qtbot, dialog)
    fields.address_field.setText(publisher.url)
    fields.user_field.setText("guard")
    fields.password_field.setText("not this one")
    assert "password" in run_connection_test(qtbot, dialog)
    assert fields.preview.image is None
    fields.password_field.setText(PASSWORD)
    assert run_connection_test(qtbot, dialog) == "The camera works."
    assert fields.preview.image is not None
    save_dialog(qtbot, dialog)
    (camera,) = window.context.settings.current.cameras
    assert wait_for_camera_state(qtbot, window, camera.id, "live").name == "Camera 1"

    dialog = open_camera_settings(qtbot, window)
    dialog.tabs.setCurrentWidget(dialog.connection_form)
    assert not dialog.connection_form.password_field.text()
    assert run_connection_test(qtbot, dialog) == "The camera works."
    dialog.connection_form.name_field.setText("Hall")
    save_dialog(qtbot, dialog)
    assert window.context.settings.current.cameras == (camera.model_copy(update={"name": "Hall"}),)
    assert "rd" not in (home / "settings.toml").read_text().replace("guard", "")


def test_onvif_discovery_runs_only_on_request(qtbot, window, rtsp, tmp_path, monkeypatch, request):
    rtsp.add_camera("sub", make_clip(tmp_path / "sub.mp4"))
    device = FakeOnvifDevice(rtsp_port=rtsp.port)
    request.addfinalizer(device.close)
    monkeypatch.setattr(onvif, "discover_devices", partial(onvif.discover_devices, 1.0, device.probe_address))
    window.add_camera()
    dialog = wait_for_dialog(qtbot, window, AddCameraDialog)
    dialog.tabs.setCurrentWidget(dialog.onvif_tab)
    qtbot.wait(100)
    assert not device.probe_count
    click_button(qtbot, dialog, "Search the network")
    wait_until(qtbot, dialog.onvif_tab.device_combo_box.count)
    dialog.connection_form.user_field.setText(device.user)
    dialog.connection_form.password_field.setText(device.password)
    click_button(qtbot, dialog, "List streams")
    assert wait_until(qtbot, dialog.onvif_tab.stream_combo_box.count) == 3
    assert "640×360" in dialog.onvif_tab.stream_combo_box.currentText()
    save_dialog(qtbot, dialog)
    wait_for_camera_state(qtbot, window, window.context.settings.current.cameras[0].id, "live")


def test_webcam_selection_fills_connection_form(qtbot, window, monkeypatch):
    monkeypatch.setattr(webcam, "list_webcams", lambda: [webcam.Webcam("Desk camera", "webcam:desk", 0)])
    window.add_camera()
    dialog = wait_for_dialog(qtbot, window, AddCameraDialog)
    dialog.tabs.setCurrentWidget(dialog.webcam_tab)
    wait_until(qtbot, dialog.connection_form.address_field.text)
    camera = dialog.connection_form.create_save_command().camera
    assert (camera.name, camera.source) == ("Desk camera", "webcam:desk")


def test_zones_are_drawn_moved_and_saved(qtbot, window, rtsp, tmp_path):
    add_camera(window, rtsp, tmp_path, "Hall")
    dialog = open_camera_settings(qtbot, window)
    dialog.rule_table.rows["intrusion"].checkbox.setChecked(True)
    qtbot.mouseClick(dialog.save_button, LEFT_BUTTON)
    assert "needs a zone" in dialog.banner.get_text()
    canvas = dialog.zone_editor.canvas
    wait_until(qtbot, lambda: canvas.image)

    def map_point(x, y):
        return canvas.map_to_widget(x, y).toPoint()

    def drag_mouse(start, end):
        qtbot.mousePress(canvas, LEFT_BUTTON, pos=map_point(*start))
        qtbot.mouseMove(canvas, map_point(*end))
        qtbot.mouseRelease(canvas, LEFT_BUTTON, pos=map_point(*end))

    for corner in ((0.6, 0.2), (0.9, 0.2), (0.8, 0.8), (0.6, 0.2)):
        qtbot.mouseClick(canvas, LEFT_BUTTON, pos=map_point(*corner))
    drag_mouse((0.8, 0.8), (0.9, 0.9))
    qtbot.keyClicks(dialog.zone_editor.name_field, "Door")
    click_button(qtbot, dialog.zone_editor, "Privacy")
    drag_mouse((0.1, 0.1), (0.4, 0.9))
    drag_mouse((0.45, 0.45), (0.55, 0.55))
    click_button(qtbot, dialog.zone_editor, "Remove")
    save_dialog(qtbot, dialog)

    intrusion_zone, privacy_zone = window.context.settings.current.find_camera("hall").watch.zones
    assert (intrusion_zone.kind, intrusion_zone.name, privacy_zone.kind) == ("intrusion", "Door", "privacy")
    assert sum(intrusion_zone.points, ()) == pytest.approx((0.6, 0.2, 0.9, 0.2, 0.9, 0.9), abs=0.01)
    view = window.live_page.detail.view
    wait_until(qtbot, lambda: view.image and not view.image.pixelColor(view.image.width() // 4, 90).value())
    wait_until(qtbot, lambda: (plot := window.live_page.detail.plot) and "intrusion" in plot.curves)


def test_kinds_sensitivity_and_schedule_are_saved(qtbot, low_threshold_window, rtsp, tmp_path):
    window = low_threshold_window
    add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
    wait_until(
        qtbot,
        lambda: (
            window.context.state.alarms
            and window.context.local_engine.count_alarms_by_sensitivity("hall")["fall"]["normal"]
        ),
    )
    dialog = open_camera_settings(qtbot, window)
    rows = dialog.rule_table.rows
    assert wait_until(qtbot, rows["fall"].count_label.text) == "1 alarm"
    for text in ("Fall", "Loitering", "Unusual"):
        click_button(qtbot, dialog.rule_table, text)
    dialog.rule_table.loiter_spin_box.setValue(90)
    rows["unusual"].sensitivity_combo_box.setCurrentText("Highest")
    rows["loitering"].priority_combo_box.setCurrentText("High")
    qtbot.mouseClick(rows["loitering"].schedule_button, LEFT_BUTTON)
    schedule_dialog = wait_for_dialog(qtbot, dialog, ScheduleDialog)
    click_button(qtbot, schedule_dialog, "Only at these times")
    (interval_row,) = schedule_dialog.editor.rows
    for toggle in interval_row.day_buttons.values():
        toggle.click()
    click_button(qtbot, schedule_dialog, "OK")
    assert "no day" in schedule_dialog.banner.get_text()
    interval_row.day_buttons["sat"].click()
    interval_row.start_edit.setTime(QTime(22, 30))
    click_button(qtbot, schedule_dialog, "OK")
    assert rows["loitering"].schedule_button.text() == "Sat 22:30–07:00"
    save_dialog(qtbot, dialog)

    camera = window.context.settings.current.find_camera("hall")
    detection_settings = camera.watch
    assert (detection_settings.kinds, detection_settings.kinds_off) == (("loitering", "unusual"), ("fall",))
    assert (detection_settings.sensitivity, detection_settings.loiter_s, camera.schedule) == (
        "normal",
        90,
        (),
    )
    interval = ScheduleInterval(days=("sat",), start=time(22, 30), end=time(7))
    assert detection_settings.rules == {
        "loitering": AlarmRule(schedule=(interval,), priority="high"),
        "unusual": AlarmRule(sensitivity="highest"),
    }
    plot = wait_until(qtbot, lambda: window.live_page.detail.plot)
    wait_until(qtbot, lambda: any(text.startswith("Unusual (learning") for *_, text in plot.legend.entries))
    assert not plot.curves["fall"].isVisible()

    save_dialog(qtbot, open_camera_settings(qtbot, window))
    assert window.context.settings.current.find_camera("hall") == camera


def test_failed_baseline_fit_keeps_previous_baseline(qtbot, window, rtsp, tmp_path, monkeypatch):
    monkeypatch.setattr(motion_baseline, "MIN_BASELINE_S", 1.5)
    add_camera(window, rtsp, tmp_path, "Hall")
    write_moving_block_clip(
        tmp_path / "sufficient" / "monday.mp4", start_times_s=(0.6, 1.2, 1.8, 2.4, 3), duration_s=4
    )
    write_moving_block_clip(tmp_path / "insufficient" / "tuesday.mp4")
    dialog = open_camera_settings(qtbot, window)
    click_button(qtbot, dialog, "Unusual")

    def fit_baseline(directory_name):
        wait_until(qtbot, dialog.findChild(DetectionTab).teach_button.isEnabled)
        click_button(qtbot, dialog, "Teach from a folder")
        file_dialog = wait_for_dialog(qtbot, dialog, QFileDialog)
        qtbot.keyClicks(file_dialog.focusWidget(), str(tmp_path / directory_name))
        file_dialog.accept()

    fit_baseline("sufficient")
    wait_until(
        qtbot,
        lambda: (
            get_baseline_path("hall").exists()
            and not window.context.local_engine.get_state().cameras[0].teaching
        ),
    )
    fit_baseline("insufficient")
    wait_until(qtbot, lambda: "of the movement needed" in dialog.banner.get_text())
    assert load_baseline("hall").fit_progress == 1
    assert (
        sum("taught" in entry.action for entry in window.context.local_engine.history.list_log_entries()) == 1
    )


def test_camera_removal_requires_confirmation(qtbot, window, rtsp, tmp_path):
    add_camera(window, rtsp, tmp_path, "Hall")
    dialog = open_camera_settings(qtbot, window)
    click_button(qtbot, dialog, "Remove camera")
    assert window.context.cameras
    click_button(qtbot, wait_for_dialog(qtbot, dialog, QMessageBox), "Remove")
    wait_until(
        qtbot, lambda: window.live_page.welcome.isVisible() and not window.findChildren(CameraSettingsDialog)
    )
    assert not window.context.settings.current.cameras
