"""Tests of the Retrain dialog and the Models page."""

import os
import shutil

import psutil
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QFileDialog, QLabel, QMessageBox

from lightanomaly.inference.bundle import DEFAULT_MODEL
from lightanomaly.inference.bundle_archive import import_model
from lightanomaly.live.api.commands import RaiseTestAlarm, SaveCamera
from lightanomaly.live.baseline_store import get_baseline_path
from lightanomaly.settings import paths
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.retrain.dialog import RetrainDialog
from lightanomaly.ui.retrain.models_page import RenameModelDialog
from lightanomaly.ui.widgets.frame_view import FrameView
from lightanomaly.vision.rules import motion_baseline
from tests.support.models import create_shifted_model
from tests.support.scenes import get_labeled_dataset, get_synthetic_clip
from tests.support.window import activate_window, click_button, save_dialog, wait_for_dialog, wait_until


@pytest.fixture
def get_camera_model(window):
    """Save one camera, and return a function that gets the name of its active model."""
    assert window.context.send_command(
        SaveCamera(camera=Camera(id="hall", name="Hall & stairs", source="rtsp://127.0.0.1:9/a"))
    )
    return lambda: window.context.local_engine.get_state().cameras[0].model


def open_retrain_dialog(qtbot, window, directory=None):
    window.context.retrain_requested.emit(directory)
    return wait_for_dialog(qtbot, window, RetrainDialog)


def get_visible_text(widget):
    return " | ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def start_training(qtbot, dialog):
    wait_until(qtbot, dialog.train_button.isEnabled)
    click_button(qtbot, dialog, "Train")


def wait_for_result(qtbot, dialog):
    qtbot.waitUntil(lambda: bool(dialog.comparison or dialog.banner.get_text()), timeout=300_000)
    assert not dialog.banner.get_text()


def list_stored_models():
    return [path.name for path in paths.get_user_models_directory().glob("*/")]


def select_model(qtbot, page, name):
    page.table.setCurrentItem(
        wait_until(qtbot, lambda: page.table.findItems(name, Qt.MatchFlag.MatchExactly))[0]
    )


def pick_file(qtbot, parent, path):
    dialog = wait_for_dialog(qtbot, parent, QFileDialog)
    dialog.focusWidget().setText(str(path))
    dialog.accept()


def test_dropped_directory_trains_model_that_activates_and_rolls_back(
    qtbot, window, get_camera_model, tmp_path
):
    low_recall_key = import_model(
        create_shifted_model(tmp_path / "low_recall", "Low recall", fall=-6).directory
    )
    window.context.settings.update_values(model=low_recall_key)
    dialog = open_retrain_dialog(qtbot, window)
    assert not dialog.train_button.isEnabled()
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(get_labeled_dataset())])
    input_state = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    dialog.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, *input_state))
    wait_until(qtbot, lambda: "6 clips" in get_visible_text(dialog))
    assert len(dialog.dataset_page.findChildren(FrameView)) == 6
    start_training(qtbot, dialog)
    assert dialog.base_combo.currentText() == "Low recall"
    wait_until(qtbot, lambda: dialog.progress_page.progress_bar.value())
    if hasattr(os, "nice"):
        assert psutil.Process(dialog.job.process.processId()).nice() == min(19, os.nice(0) + 10)

    window.context.send_command(RaiseTestAlarm())
    assert not dialog.isModal()
    wait_until(qtbot, lambda: window.context.state.alarms)
    wait_for_result(qtbot, dialog)
    assert len(dialog.progress_page.curves["fall"][0].getData()[0]) > 10
    result = dialog.result_page
    assert result.recommendation_banner.get_text().startswith("Use the new model")
    assert result.metrics_table.topLevelItem(0).text(0) == "Events caught"
    assert result.confusion_table.topLevelItemCount() == 2 and len(result.new_roc.getData()[0]) > 2
    result.tabs.setCurrentIndex(1)
    wait_until(qtbot, lambda: result.player.view.image is not None)
    assert get_camera_model() == "Low recall"

    dialog.name_field.setText("Ward <i>3</i>")
    with qtbot.waitSignal(dialog.accepted, timeout=60_000):
        click_button(qtbot, dialog, "Use the new model")
    assert get_camera_model() == "Ward <i>3</i>" and len(list_stored_models()) == 2
    page = window.pages.show_page("Models")
    wait_until(qtbot, page.rollback_button.isEnabled)
    click_button(qtbot, page, "Roll back")
    wait_until(qtbot, lambda: get_camera_model() == "Low recall")


def test_ambiguous_names_and_long_events_require_answers(qtbot, window, tmp_path):
    for name, clip in (
        ("ADL", get_synthetic_clip("walk")),
        ("positive", get_synthetic_clip("fall", seconds=32, fps=2)),
    ):
        (tmp_path / "a" / name).mkdir(parents=True)
        shutil.copy(clip.path, tmp_path / "a" / name)
    dialog = open_retrain_dialog(qtbot, window, tmp_path / "a")
    wait_until(qtbot, lambda: "'positive' does not tell" in get_visible_text(dialog))
    combo_box = dialog.dataset_page.label_combos["positive"]
    assert (dialog.dataset_page.label_combos["ADL"].currentData(), combo_box.currentData()) == (
        "normal",
        None,
    )
    combo_box.setCurrentIndex(combo_box.findData("fall"))
    combo_box.activated.emit(combo_box.currentIndex())
    wait_until(qtbot, lambda: "No span says" in get_visible_text(dialog))
    assert not dialog.train_button.isEnabled()
    click_button(qtbot, dialog, "They are all event")
    start_training(qtbot, dialog)
    wait_for_result(qtbot, dialog)
    assert "Keep the old model. There are too few clips" in get_visible_text(dialog)
    with qtbot.waitSignal(dialog.rejected):
        click_button(qtbot, dialog, "Discard")
    assert not list_stored_models()


def test_cancel_or_crash_leaves_models_unchanged(qtbot, window, get_camera_model):
    original_model = get_camera_model()
    dialog = open_retrain_dialog(qtbot, window, get_labeled_dataset())
    for interruption, expected_text in ("cancel", "cancelled"), ("crash", "ended from outside"):
        start_training(qtbot, dialog)
        wait_until(qtbot, lambda: dialog.progress_page.progress_bar.value())
        child = psutil.Process(dialog.job.process.processId())
        click_button(qtbot, dialog, "Cancel") if interruption == "cancel" else child.kill()
        wait_until(qtbot, lambda expected_text=expected_text: expected_text in dialog.banner.get_text())
        assert not child.is_running() and not list_stored_models() and get_camera_model() == original_model
    start_training(qtbot, dialog)
    qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    question = wait_for_dialog(qtbot, dialog, QMessageBox)
    with qtbot.waitSignal(dialog.rejected):
        click_button(qtbot, question, "Close")
    assert not list_stored_models()


def test_normal_dataset_fits_baseline_of_selected_camera(
    qtbot, window, get_camera_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(motion_baseline, "MIN_BASELINE_S", 1.0)
    (directory := tmp_path / "normal").mkdir()
    shutil.copy(get_synthetic_clip("walk").path, directory)
    dialog = open_retrain_dialog(qtbot, window, directory)
    wait_until(qtbot, lambda: "all normal footage" in get_visible_text(dialog))
    start_training(qtbot, dialog)
    wait_for_result(qtbot, dialog)
    dialog.camera_combo.setCurrentIndex(1)
    click_button(qtbot, dialog, "Use the new model")
    wait_until(qtbot, get_baseline_path("hall").exists)
    assert get_camera_model().startswith("Retrained") and window.context.settings.current.model == ""


def test_models_page_imports_renames_exports_and_deletes(qtbot, window, get_camera_model, tmp_path):
    page = window.pages.show_page("Models")
    select_model(qtbot, page, DEFAULT_MODEL)
    assert page.table.currentItem().text(1) == "All cameras" and not page.delete_button.isEnabled()
    (tmp_path / "junk.zip").write_text("junk")
    page.handle_dropped_paths([tmp_path / "junk.zip"])
    wait_until(qtbot, lambda: "junk.zip is damaged" in window.message_banner.get_text())
    page.handle_dropped_paths([create_shifted_model(tmp_path / "ward", "Ward").directory])
    select_model(qtbot, page, "Ward")

    click_button(qtbot, page, "Rename")
    dialog = wait_for_dialog(qtbot, page, RenameModelDialog)
    dialog.name_field.setText("East/West")
    save_dialog(qtbot, dialog)
    select_model(qtbot, page, "East/West")
    page.camera_menu.aboutToShow.emit()
    page.camera_menu.actions()[0].trigger()
    wait_until(
        qtbot,
        lambda: get_camera_model() == "East/West" and page.table.currentItem().text(1) == "Hall & stairs",
    )
    click_button(qtbot, page, "Delete")
    assert "in use (Hall & stairs)" in window.message_banner.get_text()

    click_button(qtbot, page, "Export")
    pick_file(qtbot, page, tmp_path / "out.zip")
    wait_until(qtbot, (tmp_path / "out.zip").exists)
    activate_window(qtbot, window)
    click_button(qtbot, page, "Roll back")
    wait_until(qtbot, lambda: get_camera_model() == DEFAULT_MODEL)
    click_button(qtbot, page, "Delete")
    click_button(qtbot, wait_for_dialog(qtbot, page, QMessageBox), "Delete")
    wait_until(qtbot, lambda: not list_stored_models())
    click_button(qtbot, page, "Import")
    pick_file(qtbot, page, tmp_path / "out.zip")
    select_model(qtbot, page, "East/West")
