"""Controls for a time range with in and out points, which is marked as a missed event or exported."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QInputDialog, QWidget

from lightanomaly.datasets.class_names import resolve_label
from lightanomaly.datasets.clip import NORMAL
from lightanomaly.review.feedback.clip_selection import MAX_EVENT_CLIP_S
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.widgets.controls import add_shortcut, create_button, create_hbox, create_icon_button
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import ElidedLabel, set_accessible_description
from lightanomaly.utils.filenames import make_slug
from lightanomaly.vision.kinds import DEFAULT_KINDS, RULE_KINDS, format_kind

_MIN_RANGE_S = 0.2
"""A shorter range counts as no range."""
_CUSTOM_KIND_LABEL = "Other…"


class RangeBar(QWidget):
    """Edits the in and out points, and validates the range before it requests a mark."""

    range_changed = Signal(object)
    """Emitted with `(start_s, end_s)`, or with None if neither point is set."""
    mark_requested = Signal(str, float, float)
    export_requested = Signal(float, float)
    error_occurred = Signal(str)

    def __init__(self, get_position: Callable[[], float]) -> None:
        super().__init__()
        self._get_position = get_position
        self._view_model: RecordingViewModel | None = None
        self._in_s: float | None = None
        self._out_s: float | None = None
        self.in_button, self.out_button = (
            create_button("In", self._set_in_point),
            create_button("Out", self._set_out_point),
        )
        set_accessible_description(self.in_button, "Start a range here (I)")
        set_accessible_description(self.out_button, "End the range here (O)")
        self.range_label = ElidedLabel(role="muted")
        self.kind_combo_box = QComboBox()
        self.kind_combo_box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        set_accessible_description(self.kind_combo_box, "What was missed")
        self.kind_combo_box.activated.connect(self._on_kind_selected)
        self.mark_button = create_button("Mark as missed", self._request_mark, "flag")
        set_accessible_description(
            self.mark_button, "Keep this range as an event that the model missed (Enter)"
        )
        self.export_button = create_button("Export range…", self._request_export, "export")
        self.clear_button = create_icon_button("close", "Clear the range (X)", self.clear_range)
        self._range_controls = (self.kind_combo_box, self.mark_button, self.export_button, self.clear_button)
        self.setLayout(
            create_hbox(
                self.in_button,
                self.out_button,
                4,
                self.range_label,
                *self._range_controls,
                spacing=4,
                stretch_item=self.range_label,
            )
        )
        for keys, callback in (
            ("I", self._set_in_point),
            ("O", self._set_out_point),
            ("X", self.clear_range),
        ):
            add_shortcut(self, keys, callback)
        # Enabled only while there is a range, because Enter also commits a note.
        self._enter_shortcut = add_shortcut(self, ("Return", "Enter"), self._request_mark)
        self._refresh_controls()

    @property
    def interval(self) -> tuple[float, float] | None:
        """The ordered `(start_s, end_s)`, or None if the range is incomplete or too short."""
        if self._in_s is None or self._out_s is None or abs(self._out_s - self._in_s) < _MIN_RANGE_S:
            return None
        return min(self._in_s, self._out_s), max(self._in_s, self._out_s)

    def set_view_model(self, view_model: RecordingViewModel) -> None:
        """Offer the kinds of `view_model`, and format times for its recording."""
        self._view_model = view_model
        marked_kinds = (event.kind for event in view_model.reviewed_events)
        for kind in (*DEFAULT_KINDS, *view_model.parameters.model_kinds, *RULE_KINDS, *marked_kinds):
            self._add_kind(kind)
        self._refresh_controls()

    def set_range(self, in_s: float | None, out_s: float | None) -> None:
        """Set the in and out points, either of which may be None."""
        self._in_s, self._out_s = in_s, out_s
        self._refresh_controls()
        edges = [edge for edge in (in_s, out_s) if edge is not None]
        self.range_changed.emit((min(edges), max(edges)) if edges else None)

    def clear_range(self) -> None:
        """Unset both points."""
        self.set_range(None, None)

    def _set_in_point(self) -> None:
        now_s = self._get_position()
        self.set_range(now_s, self._out_s if self._out_s is not None and self._out_s > now_s else None)

    def _set_out_point(self) -> None:
        self.set_range(self._in_s, self._get_position())

    def _add_kind(self, kind: str) -> int:
        """Add `kind` to the combo box if it is absent, and return its index."""
        if not self.kind_combo_box.count():
            self.kind_combo_box.addItem(_CUSTOM_KIND_LABEL, "")
        if self.kind_combo_box.findData(kind) < 0:
            is_first = self.kind_combo_box.count() == 1
            self.kind_combo_box.insertItem(self.kind_combo_box.count() - 1, format_kind(kind), kind)
            self.kind_combo_box.setCurrentIndex(0 if is_first else self.kind_combo_box.currentIndex())
        return self.kind_combo_box.findData(kind)

    def _on_kind_selected(self) -> None:
        if not self.kind_combo_box.currentData():
            self.kind_combo_box.setCurrentIndex(0)
            dialog = QInputDialog(self)
            dialog.setWindowTitle("New alarm type")
            dialog.setLabelText("What happened, in a word such as climbing:")
            dialog.textValueSelected.connect(self._add_custom_kind)
            open_dialog(dialog)

    def _add_custom_kind(self, name: str) -> None:
        kind = resolve_label(name)
        if kind is None or kind == NORMAL or kind != make_slug(kind):
            self.error_occurred.emit(f"“{name}” is not a valid alarm type: try a word such as climbing")
        else:
            self.kind_combo_box.setCurrentIndex(self._add_kind(kind))

    def _request_mark(self) -> None:
        if not (self.interval and self._view_model):
            return
        (start_s, end_s), recording = self.interval, self._view_model.recording
        first_s, last_s = recording.get_contiguous_interval(start_s)
        if end_s - start_s > MAX_EVENT_CLIP_S:
            self.error_occurred.emit(
                f"Mark the event itself: at most {MAX_EVENT_CLIP_S / 60:g} minutes at a time"
            )
        elif not first_s <= start_s < end_s <= last_s + 1e-3:
            self.error_occurred.emit("This range includes a period with no footage")
        else:
            self.clear_range()
            self.mark_requested.emit(self.kind_combo_box.currentData(), start_s, end_s)

    def _request_export(self) -> None:
        if self.interval:
            self.export_requested.emit(*self.interval)

    def _refresh_controls(self) -> None:
        interval = self.interval
        text = "Missed something? Press I where it starts and O where it ends"
        if interval and self._view_model:
            start, end = (self._view_model.recording.format_position(edge, "%H:%M:%S") for edge in interval)
            text = f"{start} to {end} ({interval[1] - interval[0]:,.1f} s)"
        elif self._in_s is not None or self._out_s is not None:
            text = "Now press I where it starts" if self._in_s is None else "Now press O where it ends"
        self.range_label.setText(text)
        self._enter_shortcut.setEnabled(interval is not None)
        for control in self._range_controls:
            control.setVisible(interval is not None)
