"""The Review and Incidents pages, driven through the real window."""

import json
import shutil
from datetime import datetime, timedelta

import pytest
from PySide6.QtCore import QDateTime, QPoint, Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from lightanomaly.datasets.loader import load_clips
from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.ui.app import shut_down_window
from lightanomaly.ui.review.export_dialog import ExportDialog
from lightanomaly.ui.review.report_dialog import ReportDialog
from lightanomaly.ui.review.search_dialog import ClockDialog, SearchDialog
from lightanomaly.vision.kinds import SENSITIVITIES
from lightanomaly.vision.zones import Zone
from tests.support.window import (
    activate_window,
    click_button,
    save_dialog,
    wait_for_dialog,
    wait_until,
    write_moving_block_clip,
)

LEFT_BUTTON = Qt.MouseButton.LeftButton


def wait_for_scan(qtbot, window, directory=None):
    """Show the Review page, optionally add `directory`, and return the page once all scores are loaded."""
    page = window.pages.show_page("Review")
    if directory:
        page.handle_dropped_paths([directory])

    def is_ready():
        page.service.poll_changes()
        return (
            page.view_model
            and page.service.scanner.is_idle
            and not page.view_model.unanalyzed_intervals
            and not page.session.is_loading
        )

    qtbot.waitUntil(lambda: bool(is_ready()), timeout=200_000)
    return page


def press_keys(qtbot, window, *keys):
    activate_window(qtbot, window)
    for key in keys:
        qtbot.keyClick(window.focusWidget() or window, key)


def wait_for_frame_at(qtbot, page, time_s):
    wait_until(
        qtbot,
        lambda: (
            page.playback.displayed_frame
            and page.playback.displayed_frame.time_s == pytest.approx(time_s, abs=0.02)
        ),
    )


def list_feedback_labels():
    """Return the sorted labels of the clips in the feedback dataset."""
    return sorted(clip_path.parent.name for clip_path in FeedbackDataset().list_clips())


def test_scanned_event_is_played_exported_and_classified(
    qtbot, low_threshold_window, start_window, low_threshold_model, recording_directory, tmp_path
):
    window = low_threshold_window
    page = wait_for_scan(qtbot, window, recording_directory)
    assert [round(event.start_s) for event in page.view_model.events] == [8, 20, 33]
    recording, failed_row, skipped_row = page.files_panel.rows
    assert "40.0 s analysed" in recording.detail and "3 events" in recording.detail
    assert len(recording.children) == 2
    assert "not a video" in failed_row.children[0].detail and skipped_row.children[0].title == "Thumbs.db"
    assert page.search_summary.searched_label.text() == "Searched for fall, person down"
    assert "loitering" in page.search_summary.not_searched_label.text()

    press_keys(qtbot, window, "n", "n", "n", "p")
    assert page.events_panel.selected_event == page.view_model.events[1]
    wait_until(qtbot, lambda: page.playback.player.controller.is_playing)
    press_keys(qtbot, window, "k")
    page.playback.set_playing(False)
    page.playback.seek(19.9)
    wait_for_frame_at(qtbot, page, 19.9)
    press_keys(qtbot, window, ".")
    wait_for_frame_at(qtbot, page, 20.0)
    assert page.playback.time_label.text() == "22:00:20.0" and page.playback.frame_view.overlays[-1].is_alarm
    sg3i = page.playback.displayed_frame.sg3i.astype(int)
    assert abs(sg3i[..., 0] - sg3i[..., 2]).max() > 50
    press_keys(qtbot, window, ",", ",")
    wait_for_frame_at(qtbot, page, 19.8)

    press_keys(qtbot, window, "e")
    dialog = wait_for_dialog(qtbot, page, ExportDialog)
    dialog.directory_field.setText(str(tmp_path / "out"))
    qtbot.mouseClick(dialog.export_button, LEFT_BUTTON)
    manifest = json.loads(
        (wait_until(qtbot, lambda: dialog.exported_directory) / "manifest.json").read_text()
    )
    assert [file["role"] for file in manifest["files"]] == ["original", "timestamped"]
    assert len(manifest["sources"]) == 2
    dialog.reject()

    press_keys(qtbot, window, "1")
    assert shut_down_window(window)
    page = wait_for_scan(qtbot, start_window(model=low_threshold_model))
    assert [event.verdict for event in page.view_model.events] == [None, "real", None]
    wait_until(qtbot, lambda: list_feedback_labels() == ["fall"])


def test_sensitivity_region_skip_clock_and_rescan_update_the_page(
    qtbot, low_threshold_window, recording_directory
):
    window = low_threshold_window
    page = wait_for_scan(qtbot, window, recording_directory)
    library, frame_view = page.service.library, page.playback.frame_view
    levels = {level: {"fall": 1e-6 if level == "normal" else 2.0} for level in SENSITIVITIES}
    library.set_parameters(library.files, page.view_model.parameters.model_copy(update={"levels": levels}))
    page.service.poll_changes()
    page.events_panel.sensitivity_slider.setValue(0)
    assert (
        page.events_panel.count_label.text() == "0 events"
        and page.events_panel.sensitivity_label.text() == "Lowest"
    )
    wait_until(qtbot, lambda: library.event_store.count_events() == 0)
    page.events_panel.sensitivity_slider.setValue(2)
    assert page.events_panel.count_label.text() == "3 events"

    wait_until(qtbot, lambda: frame_view.image)
    for corners, count in ((((0.85, 0.05), (0.98, 0.9)), 0), (((0.1, 0.2), (0.7, 0.9)), 3)):
        start, end = (frame_view.map_to_widget(*corner).toPoint() for corner in corners)
        qtbot.mousePress(frame_view, LEFT_BUTTON, pos=start)
        qtbot.mouseRelease(frame_view, LEFT_BUTTON, pos=end)
        assert page.view_model.region and len(page.events_panel.list_view.items) == count
    press_keys(qtbot, window, "r")
    assert page.view_model.region is None

    assert (
        page.view_model.find_next_activity(12.5) == pytest.approx(17.8, abs=0.3)
        and page.view_model.find_next_activity(8.2) == 8.2
    )
    played_seconds = set()
    page.playback.position_changed.connect(lambda time_s: played_seconds.add(int(time_s)))
    press_keys(qtbot, window, "q", "]", "]", " ")
    wait_until(qtbot, lambda: page.playback.position_s > 39)
    assert played_seconds & set(range(6, 11))
    assert not played_seconds & {*range(2, 5), *range(13, 17), *range(25, 30)}

    timeline = page.timeline
    qtbot.mouseClick(timeline, LEFT_BUTTON, pos=QPoint(round(timeline.scale.time_to_x(10)), 5))
    press_keys(qtbot, window, "z")
    assert timeline.visible_interval == pytest.approx((10 - 40 / 6, 10 + 40 / 6), abs=0.2)
    qtbot.mouseClick(page.set_clock_button, LEFT_BUTTON)
    dialog = wait_for_dialog(qtbot, page, ClockDialog)
    dialog.datetime_field.setDateTime(QDateTime(2026, 5, 5, 3, 0, 10))
    save_dialog(qtbot, dialog)
    wait_until(qtbot, lambda: page.view_model.recording.format_position(30.5) == "2026-05-05 03:00:30")

    click_button(qtbot, page, "Search for")
    dialog = wait_for_dialog(qtbot, page, SearchDialog)
    dialog.kind_checkboxes["intrusion"].setChecked(True)
    qtbot.mouseClick(dialog.save_button, LEFT_BUTTON)
    assert "needs a zone" in dialog.banner.get_text()
    corners = ((0, 0), (1, 0), (1, 1), (0, 1))
    dialog.zone_editor.canvas.set_zones([Zone(kind=kind, points=corners) for kind in ("intrusion", "ignore")])
    save_dialog(qtbot, dialog)
    page = wait_for_scan(qtbot, window)
    assert "intrusion" in page.search_summary.searched_label.text() and not page.view_model.events
    assert "1 covered zone" in page.search_summary.not_searched_label.text()


def test_verdicts_and_marks_become_training_clips(qtbot, low_threshold_window, recording_directory):
    window = low_threshold_window
    page = wait_for_scan(qtbot, window, recording_directory)
    press_keys(qtbot, window, "n", "2", "n", "3")
    page.playback.set_playing(False)
    for time_s, key in ((26.0, "i"), (28.0, "o")):
        page.playback.seek(time_s)
        press_keys(qtbot, window, key)
    page.range_bar.kind_combo_box.setCurrentIndex(page.range_bar.kind_combo_box.findData("violence"))
    press_keys(qtbot, window, Qt.Key.Key_Return)
    assert page.events_panel.selected_event.is_mark
    with qtbot.waitSignal(window.context.retrain_requested, timeout=60_000) as blocker:
        click_button(qtbot, page, "Retrain from my outcomes")
    assert sorted(clip.label for clip in load_clips(blocker.args)) == ["normal", "violence"]


def test_incidents_page_lists_and_filters_live_and_scanned_events(
    qtbot, start_window, low_threshold_model, recording_directory, tmp_path
):
    store, now = IncidentStore(), get_utc_now()
    fields = {"camera_id": "gate", "camera_name": "<b>Gate", "score": 0.9, "acknowledged_at": now}
    old = [
        Incident(kind="running", at=now - timedelta(days=2, minutes=n), **fields) for n in range(250, 0, -1)
    ]
    newest_incident = Incident(kind="violence", clip="whole", clip_alarm_s=6, duration_s=1, **fields)
    store.save_incidents((incident, None) for incident in [*old, newest_incident])
    store.clip_directory.mkdir(exist_ok=True)
    shutil.copy(
        write_moving_block_clip(tmp_path / "clip.mp4", start_times_s=(5.5,), duration_s=10),
        store.build_clip_path(newest_incident.id),
    )
    window = start_window(model=low_threshold_model)
    review = wait_for_scan(qtbot, window, recording_directory)
    page = window.pages.show_page("Incidents")

    def select_filter(combo_box, text, count):
        wait_until(qtbot, lambda: combo_box.findText(text) >= 0)
        combo_box.setCurrentText(text)
        wait_until(qtbot, lambda: not page.is_loading and page.count_label.text().split()[0] == str(count))

    wait_until(qtbot, lambda: "254" in page.count_label.text())
    wait_until(qtbot, lambda: page.list_view.scrollToBottom() or len(page.list_view.items) == 254)
    select_filter(page.camera_filter, "hall (recording)", 3)
    assert not wait_until(qtbot, lambda: page.list_view.get_thumbnail(page.list_view.items[0])).isNull()
    page.list_view.select_item(page.list_view.items[0].id)
    press_keys(qtbot, window, Qt.Key.Key_Return)
    assert review.isVisible() and round(review.events_panel.selected_event.start_s) == 33
    window.pages.show_page("Incidents")
    select_filter(page.camera_filter, "All cameras", 254)
    select_filter(page.kind_filter, "Running", 250)
    select_filter(page.kind_filter, "All alarm types", 254)
    select_filter(page.time_filter, "Last 24 hours", 1)

    page.list_view.select_item(newest_incident.id)
    press_keys(qtbot, window, "2")
    wait_until(qtbot, lambda: list_feedback_labels() == ["normal"])
    press_keys(qtbot, window, "1")
    wait_until(qtbot, lambda: list_feedback_labels() == ["violence"])
    select_filter(page.verdict_filter, "False alarm", 0)
    select_filter(page.verdict_filter, "Genuine", 1)

    click_button(qtbot, page, "Shift report")
    dialog = wait_for_dialog(qtbot, page, ReportDialog)
    assert abs(dialog.since_field.dateTime().toPython() - datetime.now() + timedelta(days=1)) < timedelta(
        minutes=5
    )
    click_button(qtbot, dialog, "Save as PDF")
    chooser = wait_for_dialog(qtbot, dialog, QFileDialog)
    chooser.fileSelected.emit(str(tmp_path / "shift.pdf"))
    chooser.reject()
    assert wait_until(qtbot, lambda: dialog.report_path).read_bytes().startswith(b"%PDF")
    dialog.reject()

    page.list_view.select_item(newest_incident.id)
    press_keys(qtbot, window, Qt.Key.Key_Delete)
    question = wait_for_dialog(qtbot, page, QMessageBox)
    assert question.checkBox().isChecked()
    click_button(qtbot, question, "Delete")
    wait_until(qtbot, lambda: not store.get_incident(newest_incident.id) and not list_feedback_labels())


def test_retention_preserves_feedback_clip(qtbot, start_window, tmp_path):
    store, expired_at = IncidentStore(), get_utc_now() - timedelta(days=3)
    fields = {
        "at": expired_at,
        "acknowledged_at": expired_at,
        "verdict": "false",
        "clip": "whole",
        "clip_alarm_s": 2,
    }
    incident = Incident(camera_id="gate", camera_name="Gate", kind="fall", score=0.9, **fields)
    # Retention counts age only up to the last stored activity, since the clock may have jumped after it.
    recent_incident = Incident(camera_id="yard", camera_name="Yard", kind="fall", score=0.9, at=get_utc_now())
    store.save_incidents([(incident, None), (recent_incident, None)])
    store.clip_directory.mkdir(exist_ok=True)
    write_moving_block_clip(store.build_clip_path(incident.id), duration_s=4)
    window = start_window()
    wait_until(qtbot, lambda: list_feedback_labels() == ["normal"])
    settings = window.context.settings
    settings.update_values(retention=settings.current.retention.model_copy(update={"days": 1}))
    assert shut_down_window(window)
    window = start_window()
    wait_until(qtbot, lambda: not store.get_incident(incident.id))
    window.pages.show_page("Incidents").service.feedback_sync.sync_all().result()
    assert list_feedback_labels() == ["normal"]


def test_open_recording_stays_selected_when_rows_are_inserted(qtbot, low_threshold_window, tmp_path):
    page = wait_for_scan(
        qtbot,
        low_threshold_window,
        write_moving_block_clip(tmp_path / "yard.mp4", start_times_s=(1,), duration_s=3),
    )
    page.service.add_to_library(
        [write_moving_block_clip(tmp_path / "hall.mp4", start_times_s=(2,), duration_s=4)]
    )

    def list_titles():
        page.service.poll_changes()
        return [file_row.title for file_row in page.files_panel.rows]

    wait_until(qtbot, lambda: list_titles() == ["hall", "yard"])
    assert (
        page.files_panel.tree.currentItem().file_row.title == page.view_model.recording.camera_name == "yard"
    )
