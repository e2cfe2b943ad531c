"""Dialogs that set a recording's scan parameters and its wall time."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.ui.cameras.zone_editor import ZoneEditor
from lightanomaly.ui.review.report_dialog import create_datetime_field, read_datetime_field
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.widgets.controls import (
    UnitSpinBox,
    create_button,
    create_form,
    create_hbox,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.dialogs import SavingDialog, choose_directory
from lightanomaly.ui.widgets.text import Label, escape_mnemonics, set_accessible_description
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.kinds import (
    INTRUSION,
    LOITERING,
    PERSON_DOWN,
    PERSON_DOWN_RANGE_S,
    RULE_KINDS,
    UNUSUAL,
    format_kind,
)


class SearchDialog(SavingDialog):
    """Edits the kinds, zones and baseline directory of a recording. Saving rescans with the active model."""

    def __init__(
        self, service: ReviewService, recording: Recording, image: QImage | None, parent: QWidget
    ) -> None:
        super().__init__(parent, f"Search {recording.camera_name}", "Search")
        self._service, self._recording = service, recording
        self._bundle, self._previous_parameters = (
            service.load_active_model(),
            service.library.get_parameters(recording),
        )
        detection = self._previous_parameters.watch
        default_kinds = dict.fromkeys([*self._bundle.manifest.kinds, PERSON_DOWN])
        self._model_kinds = [kind for kind in default_kinds if kind not in RULE_KINDS]
        self.kind_checkboxes = {
            kind: QCheckBox(escape_mnemonics(format_kind(kind))) for kind in (*self._model_kinds, *RULE_KINDS)
        }
        self.loiter_field = UnitSpinBox(detection.loiter_s, 1, 86_400, "s")
        self.person_down_field = UnitSpinBox(detection.person_down_s, *PERSON_DOWN_RANGE_S, "s")
        self.baseline_directory_field = create_text_field(
            self._previous_parameters.normal, "A folder of this camera's ordinary footage"
        )
        browse_button = create_button(
            "Choose…",
            lambda: choose_directory(
                self, "Ordinary footage", lambda p: self.baseline_directory_field.setText(str(p))
            ),
        )
        self.zone_editor = ZoneEditor(detection.zones, list(self.kind_checkboxes))
        self.zone_editor.canvas.set_image(image)
        self.zone_editor.link_checkboxes(self.kind_checkboxes)
        self.camera_combo_box = QComboBox(placeholderText="As a live camera does…")
        set_accessible_description(self.camera_combo_box, "Copy the alarm types and zones of a saved camera")
        saved_cameras = service.context.settings.current.cameras
        self.camera_combo_box.addItems([camera.name for camera in saved_cameras])
        self.camera_combo_box.activated.connect(lambda index: self._load_settings(saved_cameras[index].watch))
        details = create_hbox(
            Label("Person down after"),
            self.person_down_field,
            10,
            Label("Loitering after"),
            self.loiter_field,
            10,
            Label("Learn what is usual from"),
            self.baseline_directory_field,
            browse_button,
        )
        description = Label(
            f"Model: {self._bundle.manifest.name}. Other alarm types or zones need a new scan.", "muted"
        )
        header = create_hbox(
            Label("Search for", "section"),
            *self.kind_checkboxes.values(),
            None,
            self.camera_combo_box,
            spacing=14,
        )
        self.setLayout(
            create_vbox(
                header,
                details,
                self.zone_editor,
                self.banner,
                create_hbox(description, self.button_box),
                margin=14,
                spacing=10,
                stretch_item=self.zone_editor,
            )
        )
        self.camera_combo_box.setVisible(bool(saved_cameras))
        self._load_settings(detection)
        for kind, controls in (
            (PERSON_DOWN, [self.person_down_field]),
            (LOITERING, [self.loiter_field]),
            (UNUSUAL, [self.baseline_directory_field, browse_button]),
        ):
            for control in controls:
                control.setEnabled(self.kind_checkboxes[kind].isChecked())
                self.kind_checkboxes[kind].toggled.connect(control.setEnabled)
        self.resize(920, 580)

    def create_save_task(self) -> Callable[[], object]:
        """Validate the fields, and return the function that saves the parameters. Raises UserError."""
        enabled_kinds, zones = (
            {kind for kind, checkbox in self.kind_checkboxes.items() if checkbox.isChecked()},
            self.zone_editor.read_zones(),
        )
        baseline_directory = self.baseline_directory_field.text().strip()
        if not enabled_kinds:
            raise UserError("Choose at least one alarm type")
        if INTRUSION in enabled_kinds and not any(zone.kind == INTRUSION for zone in zones):
            self.zone_editor.prepare_zone(INTRUSION)
            raise UserError("Intrusion needs a zone: draw one, or switch Intrusion off")
        if UNUSUAL in enabled_kinds and not (baseline_directory and Path(baseline_directory).is_dir()):
            raise UserError("Unusual needs a folder of ordinary footage to learn from")
        detection = DetectionSettings(
            kinds=tuple(kind for kind in RULE_KINDS if kind in enabled_kinds),
            kinds_off=tuple(kind for kind in self._model_kinds if kind not in enabled_kinds),
            sensitivity=self._previous_parameters.watch.sensitivity,
            rules=self._previous_parameters.watch.rules,
            zones=zones,
            loiter_s=self.loiter_field.get_stored_value(),
            person_down_s=self.person_down_field.get_stored_value(),
        )
        parameters = ScanParameters.from_bundle(self._bundle, detection, baseline_directory)
        return lambda: self._service.set_scan_parameters(self._recording, parameters)

    def _load_settings(self, detection: DetectionSettings) -> None:
        for kind, checkbox in self.kind_checkboxes.items():
            checkbox.setChecked(
                kind not in detection.kinds_off and (kind in self._model_kinds or kind in detection.kinds)
            )
        self.loiter_field.setValue(detection.loiter_s)
        self.person_down_field.setValue(detection.person_down_s)
        self.zone_editor.canvas.set_zones(detection.zones)
        self.zone_editor.canvas.select_zone(-1)


class ClockDialog(SavingDialog):
    """Overrides the wall time of the displayed frame, or restores the time that the files give."""

    def __init__(self, service: ReviewService, recording: Recording, time_s: float, parent: QWidget) -> None:
        super().__init__(parent, "Set the clock", "Set")
        self._library, self._recording, self._time_s = service.library, recording, time_s
        video = recording.find_segment(time_s).video
        self.datetime_field = create_datetime_field(
            recording.to_timestamp(time_s) or video.modified_ns / 1e9, should_show_seconds=True
        )
        self.reset_checkbox = QCheckBox("Use the time from the files")
        self.reset_checkbox.toggled.connect(self.datetime_field.setDisabled)
        description = f"The time of day in the current frame, {format_time(time_s)} into the recording."
        fields = create_form(("Date and time", self.datetime_field), ("", self.reset_checkbox))
        self.setLayout(
            create_vbox(
                Label(description, "muted", wrap=True),
                fields,
                self.banner,
                self.button_box,
                margin=18,
                spacing=12,
            )
        )
        self.setMinimumWidth(420)

    def create_save_task(self) -> Callable[[], object]:
        """Return the function that saves or removes the override."""
        timestamp = (
            None if self.reset_checkbox.isChecked() else read_datetime_field(self.datetime_field).timestamp()
        )
        return lambda: self._library.set_timestamp(self._recording, self._time_s, timestamp)
