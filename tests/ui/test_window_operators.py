"""Sign-in, approvals, the handover, instructions and exports in the real window."""

import json

import pytest
from PySide6.QtWidgets import QMessageBox

from lightanomaly.access.permissions import Permission
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.ui.backup_dialogs import BackupDialog
from lightanomaly.ui.cameras.settings_dialog import CameraSettingsDialog
from lightanomaly.ui.incidents.dialog import IncidentDialog
from lightanomaly.ui.live.sensitivity_control import SensitivityControl
from lightanomaly.ui.operators.accounts_dialog import AccountDialog, AccountsDialog
from lightanomaly.ui.operators.handover_dialog import HandoverDialog
from lightanomaly.ui.operators.sign_in_dialog import SignInDialog
from lightanomaly.ui.review.export_dialog import ExportDialog
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.workers import run_in_background
from tests.support.incidents import add_incident, store  # noqa: F401
from tests.support.operators import add_operators, fast_password_hash, sign_in  # noqa: F401
from tests.support.window import (
    click_button,
    save_dialog,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)


@pytest.fixture
def guard_window(store, start_window):  # noqa: F811
    """A window with one offline camera, an open and an attended incident, and the guard Bob on duty."""
    add_incident(store, "open", acknowledged_at=None, jpeg=None)
    add_incident(store, "attended", verdict="real", note="Helped up", clip="whole", jpeg=None)
    store.clip_directory.mkdir()
    write_moving_block_clip(store.build_clip_path("attended"))
    window = start_window()
    camera = Camera(id="hall", name="Hall", source="rtsp://127.0.0.1:1/hall")
    assert window.context.send_command(SaveCamera(camera=camera))
    add_operators(window.context.access)
    sign_in(window.context.access, "Bob")
    return window


def enter_password(qtbot, window, name):
    dialog = wait_for_dialog(qtbot, window, SignInDialog)
    dialog.name_combo.setCurrentText(name)
    qtbot.keyClicks(dialog.password_field, f"{name}-pin")
    save_dialog(qtbot, dialog)


def open_incident(qtbot, window, incident_id):
    incident = window.owned_engine.store.get_incident(incident_id)
    window.open_incident(incident)
    return wait_for_dialog(qtbot, window, IncidentDialog)


def test_first_operator_is_a_signed_in_supervisor(qtbot, window):
    assert not window.session_menu.isVisible()
    window.session_menu.open_accounts()
    click_button(qtbot, wait_for_dialog(qtbot, window, AccountsDialog), "Add")
    dialog = wait_for_dialog(qtbot, window, AccountDialog)
    dialog.name_field.setText("Ada")
    for field in (dialog.password_field, dialog.repeat_field):
        field.setText("4711")
    save_dialog(qtbot, dialog)
    wait_until(qtbot, lambda: window.session_menu.text().strip() == "Ada · supervisor")


def test_approval_covers_one_action(qtbot, guard_window):
    window, incidents = guard_window, guard_window.owned_engine.store
    dialog = open_incident(qtbot, window, "attended")
    click_button(qtbot, dialog, "Delete")
    enter_password(qtbot, window, "Ada")
    click_button(qtbot, wait_for_dialog(qtbot, dialog, QMessageBox), "Delete")
    assert not incidents.get_incident("attended")
    wait_until(qtbot, lambda: not window.context.access.has_permission(Permission.DELETE))
    assert window.context.access.operator_name == "Bob"

    window.close()
    click_button(qtbot, wait_for_dialog(qtbot, window, QMessageBox), "Stop and close")
    wait_for_dialog(qtbot, window, SignInDialog)
    assert window.isVisible()
    enter_password(qtbot, window, "Ada")
    assert not window.isVisible()


def test_refused_save_is_retried_after_approval_and_instructions_show(qtbot, guard_window):
    window = guard_window
    open_dialog(dialog := CameraSettingsDialog(window.context, window.context.cameras["hall"], window))
    dialog.instructions_edit.setPlainText("Call the <b>nurse</b> on 204")
    click_button(qtbot, dialog, "Save")
    enter_password(qtbot, window, "Ada")
    card = window.live_page.alarm_list.instructions_card
    wait_until(qtbot, card.isVisible)
    assert card.text_label.text() == "Call the <b>nurse</b> on 204"
    assert open_incident(qtbot, window, "open").instructions_banner.get_text() == card.text_label.text()


def test_background_action_is_retried_after_approval(qtbot, guard_window):
    window, context, results = guard_window, guard_window.context, []
    camera, settings = context.cameras["hall"], DetectionSettings(sensitivity="low")
    run_in_background(window, lambda: context.configure_camera(camera, settings), results.append)
    enter_password(qtbot, window, "Ada")
    wait_until(qtbot, lambda: not context.access.has_permission(Permission.CHANGE_SETTINGS))
    assert context.settings.current.cameras[0].watch.sensitivity == "low" and results == [None]


def test_sensitivity_is_applied_after_approval(qtbot, guard_window):
    window, context = guard_window, guard_window.context
    window.findChild(SensitivityControl).level_combo_box.level_selected.emit("low")
    enter_password(qtbot, window, "Ada")
    assert context.settings.current.cameras[0].watch.sensitivity == "low"
    assert not window.message_banner.get_text()


def test_denied_deletion_is_logged_and_playback_does_not_prolong_an_approval(qtbot, guard_window):
    window, access = guard_window, guard_window.context.access
    dialog = open_incident(qtbot, window, "attended")
    wait_until(qtbot, dialog.player.transport.isEnabled)
    click_button(qtbot, dialog, "Delete")
    (entry,) = window.owned_engine.store.list_log_entries(actions=["was refused"])
    assert (entry.who, entry.subject) == ("Bob", Permission.DELETE.value)
    enter_password(qtbot, window, "Ada")
    click_button(qtbot, wait_for_dialog(qtbot, dialog, QMessageBox), "Cancel")
    wait_until(qtbot, lambda: not access.has_permission(Permission.DELETE))
    assert dialog.player.transport.isEnabled()


def test_backup_is_logged_in_the_name_of_the_approver(qtbot, guard_window, tmp_path):
    window, path = guard_window, tmp_path / "backup.zip"
    open_dialog(dialog := BackupDialog(window.context, window, path))
    click_button(qtbot, dialog, "Back up")
    enter_password(qtbot, window, "Ada")
    (entry,) = wait_until(qtbot, lambda: window.owned_engine.store.list_log_entries(actions=["exported"]))
    assert (entry.who, entry.subject, entry.detail) == ("Ada", "a backup", str(path))


def test_handover_lists_what_is_not_closed_and_changes_the_operator(qtbot, guard_window):
    window = guard_window
    window.session_menu.open_handover()
    dialog = wait_for_dialog(qtbot, window, HandoverDialog)
    wait_until(qtbot, lambda: dialog.summary_label.text().startswith("1 open, 1 attended"))
    dialog.table.selectAll()
    click_button(qtbot, dialog, "Close selected")
    wait_until(qtbot, lambda: dialog.summary_label.text().startswith("1 open, 0 attended"))
    qtbot.keyClicks(dialog.note_edit, "Check on room 4")
    click_button(qtbot, dialog, "Hand over")
    enter_password(qtbot, window, "Ada")
    assert window.context.access.operator_name == "Ada"
    assert window.context.state.alarms, "the A of the password must not acknowledge"
    wait_until(qtbot, lambda: "Check on room 4" in window.message_banner.get_text())


def test_export_includes_the_note_typed_in_the_same_dialog(qtbot, guard_window, tmp_path):
    window = guard_window
    dialog = open_incident(qtbot, window, "attended")
    qtbot.keyClicks(dialog.note_edit, "Family informed")
    click_button(qtbot, dialog, "Export")
    export_dialog = wait_for_dialog(qtbot, dialog, ExportDialog)
    export_dialog.directory_field.setText(str(tmp_path / "out"))
    export_dialog.case_field.setText("CR-17")
    click_button(qtbot, export_dialog, "Export")
    directory = wait_until(qtbot, lambda: export_dialog.exported_directory)
    manifest = json.loads((directory / "manifest.json").read_text())
    assert manifest["events"][0]["note"] == "Helped up\nFamily informed"
    assert (manifest["exported_by"], manifest["case_number"]) == ("Bob", "CR-17")
    (entry,) = window.owned_engine.store.list_log_entries(actions=["exported"])
    assert entry.who == "Bob" and "CR-17" in entry.detail
