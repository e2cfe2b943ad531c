"""The Review page: add recordings, browse their events, set verdicts and export clips."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from lightanomaly.export import ranges
from lightanomaly.review.event_list import EventListItem
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.feedback.clip_selection import LEAD_IN_S, LEAD_OUT_S
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.review.delete_confirmation import confirm_deletion
from lightanomaly.ui.review.empty_state import EmptyStateWidget
from lightanomaly.ui.review.events_panel import EventsPanel
from lightanomaly.ui.review.export_dialog import ExportDialog, export_event, export_event_list
from lightanomaly.ui.review.files_panel import FilesPanel
from lightanomaly.ui.review.playback_presenter import PlaybackPresenter
from lightanomaly.ui.review.range_bar import RangeBar
from lightanomaly.ui.review.report_dialog import ReportDialog
from lightanomaly.ui.review.search_dialog import ClockDialog, SearchDialog
from lightanomaly.ui.review.search_summary import SearchSummary
from lightanomaly.ui.review.service import get_review_service
from lightanomaly.ui.review.session import ReviewSession
from lightanomaly.ui.review.timeline import Timeline
from lightanomaly.ui.widgets.controls import (
    add_shortcut,
    create_hbox,
    create_icon_button,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import choose_directory, choose_files, open_dialog
from lightanomaly.ui.widgets.text import ElidedLabel
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.discovery import VIDEO_SUFFIXES
from lightanomaly.video.file.recording import Recording


class ReviewPage(QWidget):
    """Lays out and connects the files panel, player, timeline and events panel."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context, self.service = context, get_review_service(context)
        self.session = ReviewSession(self.service, self)
        self.files_panel, self.events_panel = FilesPanel(self.service), EventsPanel(self.service)
        self.playback, self.timeline = PlaybackPresenter(self), Timeline(self.service.thumbnails)
        self.range_bar = RangeBar(lambda: self.playback.position_s)
        self.search_summary = SearchSummary(self.service)
        self.empty_state = EmptyStateWidget(self._choose_directory, self._choose_files)
        self._pending_selection: RecordingEvent | None = None
        self._build_layout()
        self._connect_signals()
        self._set_view_model(None, None)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    @property
    def view_model(self) -> RecordingViewModel | None:
        """View model of the open recording, or None."""
        return self.session.view_model

    def handle_dropped_paths(self, paths: list[Path]) -> None:
        """Add dropped files and directories to the library in the background, then open their recording."""

        def on_added(videos: list[Path]) -> None:
            if videos:
                self.session.open_when_ready(videos)
            else:
                self._context.show_message(
                    "There is no video there. What was skipped is listed under Recordings.", "warning"
                )
            self.service.poll_changes()

        run_in_background(
            self, lambda: self.service.add_to_library(paths), on_added, self._context.show_error
        )

    def shut_down(self) -> None:
        """Commit a pending note, then stop the player and the review service."""
        self.events_panel.note_field.clearFocus()
        self.playback.set_active(False)
        self.playback.close()
        self.service.shut_down()

    def showEvent(self, event: QShowEvent) -> None:
        self.playback.set_active(True)
        self.service.thumbnails.retry_missing()
        self._sync_with_library()
        self.setFocus()

    def hideEvent(self, event: QHideEvent) -> None:
        self.playback.set_active(False)

    def show_event(self, event: RecordingEvent) -> None:
        """Select `event` and play it, opening its recording if necessary."""
        try:
            recording, event = self.service.library.locate_event(event)
        except UserError as error:
            self._context.show_error(str(error))
            return
        if not self.view_model or self.view_model.recording.id != recording.id:
            self.session.open_recording(recording, event.start_s)
        self.events_panel.list_view.select_item(event.id)
        self._pending_selection = None if self.events_panel.selected_event else event
        self._refresh_selection()
        start_s = max(event.start_s - LEAD_IN_S, recording.get_contiguous_interval(event.start_s)[0])
        self.playback.play_interval(start_s, event.end_s + LEAD_OUT_S)

    def _build_layout(self) -> None:
        playback, timeline = self.playback, self.timeline
        self.set_clock_button = create_icon_button("clock", "Set the clock time", self._open_clock_dialog)
        playback.sg3i_view.setMinimumHeight(70)
        sidebar = wrap_in_widget(
            create_vbox(
                create_hbox(
                    playback.time_label, self.set_clock_button, spacing=0, stretch_item=playback.time_label
                ),
                playback.date_label,
                playback.filename_label,
                6,
                ElidedLabel("SG3I: motion shows as colour", "section"),
                playback.sg3i_view,
                6,
                self.search_summary,
                spacing=2,
                stretch_item=playback.sg3i_view,
            )
        )
        sidebar.setFixedWidth(184)
        self._viewer = wrap_in_widget(
            create_hbox(playback.frame_view, sidebar, spacing=10, stretch_item=playback.frame_view)
        )
        self._viewer_stack = QStackedWidget()
        for widget in (self.empty_state, self._viewer):
            self._viewer_stack.addWidget(widget)
        zoom_buttons = (
            create_icon_button(
                "zoom-out", "Zoom out (Shift+Z, or the wheel)", lambda: timeline.zoom_by(1 / 3)
            ),
            create_icon_button(
                "zoom-in",
                "Zoom in (Z, or the wheel). Drag with the right button to pan",
                lambda: timeline.zoom_by(3),
            ),
            create_icon_button("fullscreen", "Show the whole recording (F)", timeline.zoom_to_fit),
        )
        transport_row = create_hbox(
            playback.transport, 10, playback.skip_static_checkbox, spacing=0, stretch_item=playback.transport
        )
        range_row = create_hbox(self.range_bar, 8, *zoom_buttons, spacing=0, stretch_item=self.range_bar)
        self._timeline_card = wrap_in_card(
            create_vbox(transport_row, timeline, range_row, spacing=3, margin=7)
        )
        top_row = create_hbox(
            self.files_panel, self._viewer_stack, spacing=10, stretch_item=self._viewer_stack
        )
        main_column = create_vbox(top_row, self._timeline_card, margin=10, stretch_item=top_row)
        self.setLayout(create_hbox(main_column, self.events_panel, spacing=0, stretch_item=main_column))

    def _connect_signals(self) -> None:
        playback, timeline, panel, session = self.playback, self.timeline, self.events_panel, self.session
        self.service.library_changed.connect(self._sync_with_library)
        self.service.event_requested.connect(self.show_event)
        session.view_model_changed.connect(self._set_view_model)
        self.files_panel.file_requested.connect(self._open_file)
        self.files_panel.add_directory_requested.connect(self._choose_directory)
        self.files_panel.add_files_requested.connect(self._choose_files)
        playback.position_changed.connect(timeline.set_position)
        playback.frame_view.region_drawn.connect(session.set_region)
        timeline.seek_requested.connect(playback.seek)
        timeline.event_requested.connect(self.show_event)
        timeline.range_dragged.connect(self.range_bar.set_range)
        self.range_bar.range_changed.connect(self._show_range)
        self.range_bar.error_occurred.connect(self._context.show_error)
        self.range_bar.mark_requested.connect(self._mark_missed_event)
        self.range_bar.export_requested.connect(self._export_range)
        self.search_summary.change_requested.connect(self._open_search_dialog)
        panel.sensitivity_selected.connect(session.set_sensitivity)
        panel.list_view.item_clicked.connect(lambda item: self.show_event(item.event))
        panel.verdict_bar.verdict_selected.connect(
            lambda verdict: (
                self.service.set_verdict(panel.selected_event, verdict) if panel.selected_event else None
            )
        )
        panel.note_edited.connect(lambda event, note: self.service.save_event(replace(event, note=note)))
        panel.menu.addAction("Save the list as CSV…", lambda: self._export_list(".csv"))
        panel.menu.addAction("Save the list as JSON…", lambda: self._export_list(".json"))
        panel.menu.addAction("Shift report…", self._open_report_dialog)
        for control, keys, callback in (
            (panel.next_button, ("N", "Down"), lambda: self._show_adjacent_event(1)),
            (panel.previous_button, ("P", "Up"), lambda: self._show_adjacent_event(-1)),
            (panel.clear_region_button, "R", lambda: session.set_region(None)),
            (panel.export_button, "E", self._export_selected),
            (panel.delete_button, "Delete", self._delete_selected),
        ):
            control.clicked.connect(lambda _=False, callback=callback: callback())
            add_shortcut(self, keys, control.click)
        add_shortcut(timeline, "Z", lambda: timeline.zoom_by(3))
        add_shortcut(timeline, "Shift+Z", lambda: timeline.zoom_by(1 / 3))
        add_shortcut(timeline, "F", timeline.zoom_to_fit)
        slider = panel.sensitivity_slider
        add_shortcut(timeline, "Shift+Up", lambda: slider.setValue(slider.value() + 1))
        add_shortcut(timeline, "Shift+Down", lambda: slider.setValue(slider.value() - 1))

    def _sync_with_library(self) -> None:
        if self.isVisible():
            self.session.sync_with_library(self.playback.position_s)
            self.files_panel.refresh_rows(self.view_model.recording.id if self.view_model else "")
            self.files_panel.setVisible(bool(self.files_panel.rows))
            self.empty_state.set_loading(bool(self.service.library.list_waiting_files()))

    def _set_view_model(self, view_model: RecordingViewModel | None, start_s: float | None) -> None:
        self._viewer_stack.setCurrentWidget(self._viewer if view_model else self.empty_state)
        for widget in (self._timeline_card, self.events_panel):
            widget.setVisible(view_model is not None)
        self.timeline.set_view_model(view_model)
        if start_s is not None:
            self.timeline.zoom_to_fit()
            self.range_bar.clear_range()
        self.playback.set_view_model(view_model, start_s)
        self.events_panel.set_view_model(view_model)
        if view_model:
            self.range_bar.set_view_model(view_model)
            self.search_summary.set_view_model(view_model)
            if self._pending_selection and any(
                event.id == self._pending_selection.id for event in view_model.events
            ):
                self.events_panel.list_view.select_item(self._pending_selection.id)
                self._pending_selection = None
            if start_s is not None:
                self.files_panel.refresh_rows(view_model.recording.id)
        self._refresh_selection()

    def _refresh_selection(self) -> None:
        self.events_panel.refresh_selection()
        self.timeline.selected_event = self.events_panel.selected_event
        self.timeline.update()

    def _show_range(self, interval: tuple[float, float] | None) -> None:
        self.timeline.marked_interval = interval
        self.timeline.update()

    def _open_file(self, path: Path) -> None:
        if recording := self.service.library.find_recording(path):
            start_s = next(segment.start_s for segment in recording.segments if segment.video.path == path)
            if self.view_model and self.view_model.recording.id == recording.id:
                self.playback.seek(start_s)
            else:
                self.session.open_recording(recording, start_s)

    def _show_adjacent_event(self, direction: int) -> None:
        """Show the next (`direction` 1) or previous (-1) event.

        It is relative to the selected event while the playhead is near that event, and otherwise to the
        playhead.
        """
        recording_events, selected_event, now_s = (
            self.view_model.events if self.view_model else [],
            self.events_panel.selected_event,
            self.playback.position_s,
        )
        if (
            selected_event
            and selected_event.start_s - LEAD_IN_S - 1 <= now_s <= selected_event.end_s + LEAD_OUT_S + 3
        ):
            index = recording_events.index(selected_event) + direction
        else:
            index = sum(event.start_s < now_s for event in recording_events) - (direction < 0)
        if 0 <= index < len(recording_events):
            self.show_event(recording_events[index])

    def _mark_missed_event(self, kind: str, start_s: float, end_s: float) -> None:
        if self.view_model:
            self._pending_selection = mark = RecordingEvent.create_mark(
                self.view_model.recording, kind, start_s, end_s
            )
            self.service.save_event(mark)

    def _delete_selected(self) -> None:
        if selected_event := self.events_panel.selected_event:
            confirm_deletion(self._context, self, selected_event)

    def _export_selected(self) -> None:
        if selected_event := self.events_panel.selected_event:
            export_event(self._context, self.service.library, self, selected_event)

    def _export_range(self, start_s: float, end_s: float) -> None:
        if view_model := self.view_model:
            recording = view_model.recording
            export_range = ranges.build_export_range(
                recording, (start_s, end_s), view_model.parameters, view_model.events, view_model.scores
            )
            time_labels = recording.format_position(start_s), recording.format_position(end_s, "%H:%M:%S")
            title = f"{recording.camera_name}, {' to '.join(time_labels)}"
            open_dialog(ExportDialog(self._context, self, title, lambda _: export_range, has_margins=False))

    def _export_list(self, suffix: str) -> None:
        items: list[EventListItem] = list(self.events_panel.list_view.items)
        export_event_list(self._context, self, suffix, lambda: items)

    def _open_report_dialog(self) -> None:
        recording = self.view_model and self.view_model.recording
        start_timestamp, end_timestamp = (
            (recording.to_timestamp(0), recording.to_timestamp(recording.duration_s)) if recording else (0, 0)
        )
        open_dialog(
            ReportDialog(
                self.service,
                self,
                (start_timestamp, end_timestamp) if start_timestamp and end_timestamp else None,
            )
        )

    def _open_search_dialog(self) -> None:
        self._open_recording_dialog(
            lambda recording: SearchDialog(self.service, recording, self.playback.frame_view.image, self)
        )

    def _open_clock_dialog(self) -> None:
        self._open_recording_dialog(
            lambda recording: ClockDialog(self.service, recording, self.playback.position_s, self)
        )

    def _open_recording_dialog(
        self, create_dialog: Callable[[Recording], SearchDialog | ClockDialog]
    ) -> None:
        self.playback.set_playing(False)
        try:
            if self.view_model:
                open_dialog(create_dialog(self.view_model.recording))
        except UserError as error:
            self._context.show_error(str(error))

    def _choose_directory(self) -> None:
        choose_directory(
            self, "A folder of recordings", lambda directory: self.handle_dropped_paths([directory])
        )

    def _choose_files(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in sorted(VIDEO_SUFFIXES))
        choose_files(self, "Recordings", f"Videos ({patterns});;All files (*)", self.handle_dropped_paths)
