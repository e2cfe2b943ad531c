"""Rules per alarm type in the window: zones, the sensitivity control and model switches."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.ui.cameras.settings_dialog import CameraSettingsDialog
from lightanomaly.ui.retrain.switch_confirmation import find_stopped_kinds
from tests.support.fake_pipeline import create_fake_model
from tests.support.rtsp import find_free_port
from tests.support.window import (
    click_button,
    save_dialog,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def get_camera(qtbot, window, tmp_path):
    """Open a file, and return a function that returns its latest snapshot."""
    camera_id = window.context.local_engine.open_source(
        str(write_moving_block_clip(tmp_path / "hall.mp4", ()))
    )
    wait_until(qtbot, lambda: camera_id in window.context.cameras)
    window.show_camera(camera_id)
    return lambda: window.context.cameras[camera_id]


def test_orientation_is_shown_and_saved(qtbot, window, get_camera):
    click_button(qtbot, window.live_page.detail, "Settings")
    dialog = wait_for_dialog(qtbot, window, CameraSettingsDialog)
    assert dialog.orientation_combo_box.currentText() == "Detect automatically"
    reader = window.context.local_engine._source_manager.get_reader(get_camera().id)
    reader.source_state.orientation_detector.rotation = 90
    wait_until(qtbot, lambda: dialog.orientation_combo_box.currentText().endswith("(heads point left)"))
    qtbot.keyClicks(dialog.orientation_combo_box, "Upsi")
    click_button(qtbot, dialog, "Save")
    wait_until(qtbot, lambda: get_camera().watch.rotate == 180)


def test_drawn_zone_follows_the_chosen_alarm_type_and_its_type_can_be_changed(qtbot, window, get_camera):
    click_button(qtbot, window.live_page.detail, "Settings")
    dialog = wait_for_dialog(qtbot, window, CameraSettingsDialog)
    editor, rows = dialog.zone_editor, dialog.rule_table.rows

    def draw_zone(left):
        dialog.tabs.setCurrentWidget(editor)
        wait_until(qtbot, lambda: editor.canvas.image)
        qtbot.mousePress(editor.canvas, LEFT_BUTTON, pos=editor.canvas.map_to_widget(left, 0.2).toPoint())
        qtbot.mouseRelease(
            editor.canvas, LEFT_BUTTON, pos=editor.canvas.map_to_widget(left + 0.1, 0.8).toPoint()
        )
        dialog.tabs.setCurrentIndex(0)

    draw_zone(0.1)
    assert editor.kind_selector.text() == "Ignores all but falls…"
    assert [rows[kind].zones_button.text() for kind in ("fall", "violence")] == ["None", "1 zone"]
    qtbot.keyClicks(editor.zone_kind_combo_box, "L")
    assert rows["loitering"].checkbox.isChecked()
    qtbot.mouseClick(rows["violence"].zones_button, LEFT_BUTTON)
    draw_zone(0.3)
    assert not editor.kind_selector.kind_actions["violence"].isEnabled()
    editor.kind_selector.kind_actions["running"].trigger()
    click_button(qtbot, dialog.rule_table, "Intrusion")
    draw_zone(0.6)
    save_dialog(qtbot, dialog)
    assert [(zone.kind, zone.applies_to) for zone in wait_until(qtbot, lambda: get_camera().watch.zones)] == [
        ("loitering", ()),
        ("ignore", ("violence", "running")),
        ("intrusion", ()),
    ]


def test_sensitivity_control_changes_only_the_selected_alarm_type(qtbot, window, get_camera):
    control, old_thresholds = window.live_page.detail.sensitivity_control, get_camera().thresholds
    qtbot.keyClicks(control.kind_combo_box, "V")
    qtbot.keyClick(control.level_combo_box, Qt.Key.Key_Up)
    wait_until(qtbot, lambda: get_camera().thresholds["violence"] > old_thresholds["violence"])
    assert get_camera().thresholds["fall"] == old_thresholds["fall"]
    assert window.context.settings.current.watch.format_sensitivity() == "normal,violence=low"
    for _ in range(control.kind_combo_box.count()):
        qtbot.keyClick(control.kind_combo_box, Qt.Key.Key_Up)
    assert control.level_combo_box.currentIndex() == -1


def test_model_without_an_enabled_alarm_type_is_used_only_after_confirmation(qtbot, window):
    context = window.context
    for name, kinds_off in (("Hall", ()), ("Yard", ("fall",))):
        source, settings = f"rtsp://127.0.0.1:{find_free_port()}/a", DetectionSettings(kinds_off=kinds_off)
        context.send_command(SaveCamera(camera=Camera(id=name, name=name, source=source, watch=settings)))
    create_fake_model()
    assert find_stopped_kinds({"Yard": "fake"}, context.settings.current, "")["violence"] == ["Yard"]
    assert "fall" not in load_bundle("lightanomalynet").manifest.kinds
    page = window.pages.show_page("Models")
    wait_until(qtbot, page.table.topLevelItemCount)
    for index in range(page.table.topLevelItemCount()):
        page.table.setCurrentItem(page.table.topLevelItem(index))
        if page.selected_model.key == "lightanomalynet":
            break
    for answer, expected_model in (("Cancel", ""), ("Use it anyway", "lightanomalynet")):
        click_button(qtbot, page, "Use for all cameras")
        question = wait_for_dialog(qtbot, page, QMessageBox)
        assert "Fall alarms would stop for Hall, files and new cameras." in question.text()
        click_button(qtbot, question, answer)
        wait_until(qtbot, lambda expected=expected_model: context.settings.current.model == expected)


def test_person_down_time_and_exempt_zone_are_saved(qtbot, window, get_camera):
    click_button(qtbot, window.live_page.detail, "Settings")
    dialog = wait_for_dialog(qtbot, window, CameraSettingsDialog)
    assert dialog.rule_table.rows["person_down"].checkbox.isChecked()
    dialog.rule_table.person_down_spin_box.setValue(90)
    editor = dialog.zone_editor
    dialog.tabs.setCurrentWidget(editor)
    wait_until(qtbot, lambda: editor.canvas.image)
    editor.kind_buttons["exempt"].click()
    qtbot.mousePress(editor.canvas, LEFT_BUTTON, pos=editor.canvas.map_to_widget(0.2, 0.2).toPoint())
    qtbot.mouseRelease(editor.canvas, LEFT_BUTTON, pos=editor.canvas.map_to_widget(0.6, 0.8).toPoint())
    click_button(qtbot, dialog, "Save")
    wait_until(qtbot, lambda: get_camera().watch.person_down_s == 90)
    assert [zone.kind for zone in get_camera().watch.zones] == ["exempt"]
