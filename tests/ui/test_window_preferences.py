"""Preferences, notifications, and the window as a console for other machines."""

import os
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt

from lightanomaly.settings.store import SettingsStore
from lightanomaly.ui.preferences.destination import DestinationDialog
from lightanomaly.ui.preferences.dialog import PreferencesDialog
from tests.support.incidents import add_incident
from tests.support.mosquitto import PASSWORD
from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.rtsp import make_clip
from tests.support.window import (
    activate_window,
    add_camera,
    click_button,
    save_dialog,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)


def open_preferences(qtbot, window):
    click_button(qtbot, window.pages.navigation_rail, "Preferences")
    return wait_for_dialog(qtbot, window, PreferencesDialog)


def run_form_test(qtbot, dialog, button):
    click_button(qtbot, dialog, button)
    return wait_until(qtbot, lambda: (text := dialog.banner.get_text()) != "Testing…" and text)


@pytest.mark.skipif(sys.platform != "linux", reason="would change this account's real login items")
def test_saving_preferences_preserves_unedited_values(qtbot, window, tmp_path):
    window.context.settings.update_values(alarms={"mute_s": 100}, retention={"max_gb": 0.005})
    dialog = open_preferences(qtbot, window)
    dialog.operator_field.setText("Night desk")
    dialog.retention_days_spin_box.setValue(7)
    dialog.notifications_tab.escalation_spin_box.setValue(2)
    click_button(qtbot, dialog, "Start at login")
    save_dialog(qtbot, dialog)
    saved_settings = SettingsStore().current
    assert (
        saved_settings.operator,
        saved_settings.retention.days,
        saved_settings.alarms.second_contact_after_s,
    ) == (
        "Night desk",
        7,
        120,
    )
    assert (saved_settings.alarms.mute_s, saved_settings.retention.max_gb) == (100, 0.005)
    assert (tmp_path / "config/autostart/lightanomaly.desktop").is_file()


def test_clip_folder_is_validated_and_receives_existing_clips(qtbot, window, tmp_path):
    add_incident(store := window.context.local_engine.store, "a", clip_bytes=20_000_000, clip="whole")
    dialog = open_preferences(qtbot, window)
    dialog.tabs.setCurrentWidget(tab := dialog.clips_tab)
    wait_until(qtbot, lambda: "0.02 GB in 1 clip." in tab.usage_label.text())
    tab.before_spin_box.setValue(30)
    tab.directory_field.setText(str(disk := tmp_path / "disk"))
    click_button(qtbot, dialog, "Save")
    assert "Cannot keep clips in" in wait_until(qtbot, dialog.banner.get_text)
    disk.mkdir()
    save_dialog(qtbot, dialog)
    assert SettingsStore().current.clips.before_s == 30
    wait_until(qtbot, lambda: store.get_clip_path("a").is_relative_to(disk))


def test_invalid_settings_file_is_reported_and_not_overwritten(qtbot, window, home):
    dialog = open_preferences(qtbot, window)
    (home / "settings.toml").write_text("version = 1\noperater = 'Kim'\n")
    dialog.retention_days_spin_box.setValue(7)
    click_button(qtbot, dialog, "Save")
    assert "line 2" in wait_until(qtbot, dialog.banner.get_text)
    window.close()
    assert (home / "settings.toml").read_text() == "version = 1\noperater = 'Kim'\n"


def test_webhook_receives_notifications_after_rename(qtbot, low_threshold_window, rtsp, tmp_path, home):
    window = low_threshold_window
    with HttpReceiver(status=lambda _: 500) as receiver:
        dialog = open_preferences(qtbot, window)
        dialog.tabs.setCurrentWidget(dialog.notifications_tab)
        click_button(qtbot, dialog, "Add")
        editor = wait_for_dialog(qtbot, dialog, DestinationDialog)
        editor.kind_combo_box.setCurrentText("Webhook")
        editor.address_field.setText(f"{receiver.url}/t0ken")
        assert "500" in run_form_test(qtbot, editor, "Send a test")
        receiver.get_status_code = lambda _: 200
        assert run_form_test(qtbot, editor, "Send a test") == "The test was delivered."
        save_dialog(qtbot, editor)
        save_dialog(qtbot, dialog)

        dialog = open_preferences(qtbot, window)
        dialog.tabs.setCurrentWidget(dialog.notifications_tab)
        click_button(qtbot, dialog, "Edit")
        editor = wait_for_dialog(qtbot, dialog, DestinationDialog)
        editor.name_field.setText("Gatehouse")
        save_dialog(qtbot, editor)
        save_dialog(qtbot, dialog)
        assert "t0ken" not in (home / "settings.toml").read_text()
        assert (home / "secrets.json").read_text().count("t0ken") == 1

        add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
        wait_until(
            qtbot, lambda: any(notification["type"] == "incident" for notification in receiver.notifications)
        )


def test_email_form_with_route_is_saved_and_shown_again(qtbot, window, home):
    window.context.settings.update_values(cameras=[{"id": "hall", "name": "Hall", "source": "webcam:none"}])
    with SmtpReceiver() as smtp:
        dialog = open_preferences(qtbot, window)
        dialog.tabs.setCurrentWidget(dialog.notifications_tab)
        click_button(qtbot, dialog, "Add")
        editor = wait_for_dialog(qtbot, dialog, DestinationDialog)
        assert run_form_test(qtbot, editor, "Send a test") == "“Send to” is missing"
        values = {
            "to": "a@example.com, b@example.com",
            "server": f"127.0.0.1:{smtp.port}",
            "security": "None",
        }
        editor.service_fields["E-mail"].set_values(
            values | {"from": "c@example.com", "user": "", "password": ""}
        )
        assert run_form_test(qtbot, editor, "Send a test") == "The test was delivered."
    assert smtp.recipients == ["a@example.com", "b@example.com"]
    for selection_list, key in ((editor.camera_list, "hall"), (editor.kind_list, "fall")):
        selection_list.all_checkbox.setChecked(False)
        selection_list.items[key].setCheckState(0, Qt.CheckState.Checked)
    editor.schedule_editor.scheduled_button.setChecked(True)
    save_dialog(qtbot, editor)
    assert dialog.notifications_tab.gap_banner.get_text().startswith("No one is notified of fall at Hall on")
    save_dialog(qtbot, dialog)
    (saved_destination,) = SettingsStore().current.notifications.destinations
    assert (
        saved_destination.cameras,
        saved_destination.kinds,
        len(saved_destination.schedule),
        saved_destination.url,
    ) == (("hall",), ("fall",), 1, "")

    dialog = open_preferences(qtbot, window)
    dialog.tabs.setCurrentWidget(dialog.notifications_tab)
    click_button(qtbot, dialog, "Edit")
    editor = wait_for_dialog(qtbot, dialog, DestinationDialog)
    wait_until(qtbot, lambda: editor.kind_combo_box.currentText() == "E-mail")
    assert editor.service_fields["E-mail"].inputs["to"].text() == values["to"]


def test_remote_camera_shows_preview_alarms_and_faults(
    qtbot, window, mosquitto, rtsp, low_threshold_model, tmp_path, request
):
    clip = make_clip(
        tmp_path / "gate.mp4",
        write_moving_block_clip(tmp_path / "drawn.mp4", duration_s=3),
        seconds=3,
        rate=10,
    )
    node_home = tmp_path / "node"
    node_home.mkdir()
    fleet = {"broker": mosquitto.build_url(), "ca_file": mosquitto.ca_file, "node": "north"}
    SettingsStore(node_home / "settings.toml").update_values(fleet=fleet)
    command = [
        sys.executable,
        "-m",
        "lightanomaly",
        "monitor",
        rtsp.add_camera("gate", clip).url,
        "--model",
        low_threshold_model,
    ]
    node = subprocess.Popen(command, env=os.environ | {"LIGHTANOMALY_HOME": str(node_home)})
    request.addfinalizer(lambda: (node.kill(), node.wait()))

    dialog = open_preferences(qtbot, window)
    dialog.tabs.setCurrentWidget(tab := dialog.fleet_tab)
    tab.broker_field.setText(f"mqtts://127.0.0.1:{mosquitto.port}")
    tab.user_field.setText("guard")
    tab.password_field.setText("not this one")
    tab.certificate_field.path_field.setText(mosquitto.ca_file)
    assert "password" in run_form_test(qtbot, dialog, "Test")
    tab.password_field.setText(PASSWORD)
    assert run_form_test(qtbot, dialog, "Test") == "The broker works."
    save_dialog(qtbot, dialog)
    assert window.context.settings.current.fleet.broker == mosquitto.build_url(password="")

    detail = window.live_page.detail
    wait_until(
        qtbot,
        lambda: (
            window.top_bar.alarm_bar.isVisible() and detail.view.image and detail.input_panel.sg3i_view.image
        ),
    )
    assert window.top_bar.alarm_bar.location_label.text() == detail.name_label.text() == "gate (north)"
    activate_window(qtbot, window)
    qtbot.keyClick(window, Qt.Key.Key_A)
    qtbot.keyClick(detail.sensitivity_control.level_combo_box, Qt.Key.Key_Up)
    wait_until(qtbot, lambda: not window.context.state.alarms and detail.camera.watch.sensitivity == "low")
    node.kill()
    wait_until(qtbot, lambda: "north" in window.fault_banner.get_text() and detail.view.notice[0])
