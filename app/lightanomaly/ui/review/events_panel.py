"""Side panel of the Review page: sensitivity, the recording's events, and actions on the selected event."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QMenu, QSlider

from lightanomaly.review.event_list import EventListItem
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.scanning.store import NOT_SCANNED
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.review.event_list_view import EventListView
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.review.verdict_bar import VerdictBar
from lightanomaly.ui.theme import create_font
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_icon_button,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.text import ElidedLabel, Label, format_count, set_accessible_description
from lightanomaly.vision.kinds import SENSITIVITIES

_MAX_NOTE_LENGTH = 10_000


class EventsPanel(QFrame):
    """Displays a `RecordingViewModel`'s events. `ReviewPage` connects its controls."""

    sensitivity_selected = Signal(str)
    note_edited = Signal(object, str)

    def __init__(self, service: ReviewService) -> None:
        super().__init__()
        self.setObjectName("side")
        self.setFixedWidth(264)
        self.count_label = ElidedLabel(role="heading")
        self.previous_button = create_icon_button("control-up", "Previous event (P)")
        self.next_button = create_icon_button("control-down", "Next event (N)")
        self.sensitivity_slider = QSlider(Qt.Orientation.Horizontal)
        self.sensitivity_slider.setMaximum(len(SENSITIVITIES) - 1)
        self.sensitivity_slider.setPageStep(1)
        self.sensitivity_slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        set_accessible_description(
            self.sensitivity_slider,
            "Sensitivity: higher finds more, and more that is false (Shift+Up and Shift+Down)",
        )
        self.sensitivity_slider.valueChanged.connect(
            lambda level: self.sensitivity_selected.emit(SENSITIVITIES[level])
        )
        self.sensitivity_label = Label()
        self.sensitivity_label.setFixedWidth(50)
        self.region_label = Label(role="muted")
        self.region_label.setFont(create_font(12))
        self.region_label.setFixedHeight(30)
        self.clear_region_button = create_button("Clear", role="flat")
        set_accessible_description(self.clear_region_button, "Show events in the whole picture again (R)")
        self.list_view = EventListView(service, is_grid=False)
        self.list_view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.verdict_bar = VerdictBar()
        self.note_field = create_text_field(placeholder="Note")
        self.note_field.setMaxLength(_MAX_NOTE_LENGTH)
        self.note_field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.note_field.editingFinished.connect(self._commit_note)
        self._note_event: RecordingEvent | None = None
        self.delete_button = create_icon_button("delete", "Delete the outcome or the mark (Delete)")
        self.export_button = create_button("Export clip…", icon_name="export", role="primary")
        set_accessible_description(self.export_button, "Export the selected event (E)")
        self.more_button = create_button("More…")
        self.menu = QMenu(self)
        self.more_button.setMenu(self.menu)
        self.retrain_button = create_button("Retrain from my outcomes", service.request_retraining, "model")
        self.setLayout(
            create_vbox(
                create_hbox(
                    self.count_label,
                    self.previous_button,
                    self.next_button,
                    spacing=0,
                    stretch_item=self.count_label,
                ),
                create_hbox(
                    Label("Sensitivity", "muted"),
                    self.sensitivity_slider,
                    self.sensitivity_label,
                    stretch_item=self.sensitivity_slider,
                ),
                create_hbox(self.region_label, None, self.clear_region_button, spacing=0),
                self.list_view,
                self.verdict_bar,
                create_hbox(self.note_field, self.delete_button, spacing=4),
                create_hbox(self.export_button, self.more_button, spacing=4, stretch_item=self.export_button),
                self.retrain_button,
                spacing=5,
                margin=10,
                stretch_item=self.list_view,
            )
        )

    @property
    def selected_event(self) -> RecordingEvent | None:
        """The selected event, or None."""
        item = self.list_view.selected_item
        return item.event if item and isinstance(item.event, RecordingEvent) else None

    def set_view_model(self, view_model: RecordingViewModel | None) -> None:
        """Display the events and parameters of `view_model`; None disables the panel."""
        events = view_model.events if view_model else []
        self.list_view.placeholder = _describe_empty_list(view_model)
        self.list_view.set_items([EventListItem.from_event(event) for event in events])
        self.count_label.setText(format_count(len(events), "event") if view_model else "Events")
        level = view_model.parameters.watch.sensitivity if view_model else "normal"
        self.sensitivity_slider.blockSignals(True)
        self.sensitivity_slider.setValue(SENSITIVITIES.index(level))
        self.sensitivity_slider.blockSignals(False)
        self.sensitivity_label.setText(level.capitalize())
        has_region = bool(view_model and view_model.region)
        self.region_label.setText(
            "Only in the drawn region" if has_region else "Drag on the picture to search a region"
        )
        self.clear_region_button.setVisible(has_region)
        for control in (self.previous_button, self.next_button):
            control.setEnabled(bool(events))
        for widget in (self.sensitivity_slider, self.more_button):
            widget.setEnabled(view_model is not None)
        self.refresh_selection()

    def refresh_selection(self) -> None:
        """Commit a pending note, and update the controls for the selected event."""
        selected_event = self.selected_event
        if self._note_event and (not selected_event or selected_event.id != self._note_event.id):
            self._commit_note()
        self._note_event = selected_event
        self.verdict_bar.set_item(self.list_view.selected_item)
        if not self.note_field.isModified():
            self.note_field.setText(selected_event.note if selected_event else "")
        for control in (self.note_field, self.export_button):
            control.setEnabled(selected_event is not None)
        self.delete_button.setEnabled(bool(selected_event and selected_event.has_feedback))

    def _commit_note(self) -> None:
        is_modified = self.note_field.isModified()
        self.note_field.setModified(False)
        if is_modified and self._note_event:
            self.note_edited.emit(self._note_event, self.note_field.text())
        self.note_field.clearFocus()


def _describe_empty_list(view_model: RecordingViewModel | None) -> str:
    """Return the placeholder of an empty list. It states if part of the recording was not analyzed."""
    if view_model is None:
        return ""
    region_suffix = " in this region" if view_model.region else ""
    if any(interval.cause == NOT_SCANNED for interval in view_model.unanalyzed_intervals):
        return f"Nothing{region_suffix} so far. Part of this recording has not been scanned yet."
    if view_model.unanalyzed_intervals:
        return f"Nothing{region_suffix} in what could be analysed. The hatched periods could not be."
    return f"Nothing{region_suffix} at this sensitivity."
