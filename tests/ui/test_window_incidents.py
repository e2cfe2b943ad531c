"""The incident dialog (clip, verdict, note, lock) and the Log page."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.ui.incidents.clip_player import ClipPlayer
from lightanomaly.ui.incidents.dialog import IncidentDialog
from tests.support.window import (
    activate_window,
    add_camera,
    click_button,
    click_row,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)


def open_first_row(qtbot, window):
    click_row(qtbot, window, 0)
    click_button(qtbot, window.live_page.alarm_list, "Details")
    return wait_for_dialog(qtbot, window, IncidentDialog)


def test_incident_dialog_actions_are_stored_and_logged(qtbot, low_threshold_window, rtsp, tmp_path):
    window, store = low_threshold_window, low_threshold_window.owned_engine.store
    add_camera(window, rtsp, tmp_path, "Hall", has_motion=True)
    (alarm,) = wait_until(qtbot, lambda: window.context.state.alarms)
    dialog = open_first_row(qtbot, window)
    wait_until(qtbot, lambda: dialog.player.view.image)
    assert "still being recorded" in dialog.clip_banner.get_text()
    click_button(qtbot, dialog, "Acknowledge")
    qtbot.keyClick(dialog, Qt.Key.Key_2)
    qtbot.keyClicks(dialog.note_edit, "A <b>mop</b>, 1 m long")
    click_button(qtbot, dialog, "Lock")
    assert not dialog.delete_button.isEnabled()
    click_button(qtbot, dialog, "Snooze")
    wait_until(qtbot, lambda: dialog.player.is_playing and dialog.player.position_s > 0.5)
    click_button(qtbot, dialog, "Close")

    stored_incident = store.get_incident(alarm.id)
    assert (stored_incident.verdict, stored_incident.note, stored_incident.locked) == (
        "false",
        "A <b>mop</b>, 1 m long",
        True,
    )
    assert window.live_page.alarm_list.rows[0].state == "False alarm"
    assert window.live_page.detail.status_label.get_text() == "Fall snoozed 15 min"
    wait_until(qtbot, window.live_page.recommendation_card.isVisible)
    assert window.live_page.recommendation_card.camera_label.text() == "Hall"

    activate_window(qtbot, window)
    dialog = open_first_row(qtbot, window)
    click_button(qtbot, dialog, "Lock")
    click_button(qtbot, dialog, "Delete")
    click_button(qtbot, wait_for_dialog(qtbot, dialog, QMessageBox), "Delete")
    wait_until(qtbot, lambda: store.get_incident(alarm.id) is None)

    log = window.pages.show_page("Log")
    wait_until(qtbot, log.table.topLevelItemCount)
    log.search_field.setText("hall")
    rows = map(log.table.topLevelItem, range(log.table.topLevelItemCount()))
    actions = {row.text(2) for row in rows if not row.isHidden()}
    assert actions >= {"Added", "Acknowledged", "Classified", "Locked", "Snoozed", "Deleted"}
    assert "Started" not in actions


def test_note_is_saved_when_main_window_closes(qtbot, start_window):
    store = IncidentStore()
    incident = Incident(
        number=1, camera_id="a", camera_name="Hall", kind="fall", score=1, acknowledged_at=get_utc_now()
    )
    store.save_incidents([(incident, None)])
    window = start_window()
    window.open_incident(incident)
    dialog = wait_for_dialog(qtbot, window, IncidentDialog)
    assert "no clip" in dialog.clip_banner.get_text()
    qtbot.keyClicks(dialog.note_edit, "Called the nurse")
    window.force_close()
    assert store.get_incident(incident.id).note == "Called the nurse"
    store.close()


def test_clip_player_seeks_steps_and_reports_corrupt_clip(qtbot, tmp_path):
    player = ClipPlayer()
    qtbot.addWidget(player)
    player.show()
    activate_window(qtbot, player)

    def has_block_at(x):
        image = player.view.image
        return image and image.pixelColor(x * image.width() // 320, image.height() // 2).lightness() > 235

    player.open_clip(write_moving_block_clip(tmp_path / "clip.mp4", start_times_s=(4.9,), duration_s=8))
    wait_until(qtbot, lambda: player.position_s > 0)
    for key in (Qt.Key.Key_Space, Qt.Key.Key_Home, Qt.Key.Key_Right):
        qtbot.keyClick(player, key)
    wait_until(qtbot, lambda: has_block_at(100))
    qtbot.keyClick(player, Qt.Key.Key_Comma)
    wait_until(qtbot, lambda: has_block_at(70) and not has_block_at(100))
    assert player.position_s == pytest.approx(4.9)

    (tmp_path / "bad.mp4").write_bytes(b"")
    with qtbot.waitSignal(player.failed, timeout=30_000) as failure:
        player.open_clip(tmp_path / "bad.mp4")
    assert "empty" in failure.args[0]
