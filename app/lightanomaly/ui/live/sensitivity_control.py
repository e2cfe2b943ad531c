"""The sensitivity control in the header of the detail view."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.widgets.controls import SensitivityComboBox, create_hbox
from lightanomaly.ui.widgets.text import Label, set_accessible_description
from lightanomaly.vision.kinds import Sensitivity, format_kind


class SensitivityControl(QWidget):
    """Selects one enabled kind, or all, and its sensitivity."""

    settings_edited = Signal(object)
    """The camera's `DetectionSettings` with the selected level."""

    def __init__(self) -> None:
        super().__init__()
        self._camera = CameraSnapshot(id="", name="")
        self.kind_combo_box, self.level_combo_box = QComboBox(), SensitivityComboBox()
        self.kind_combo_box.addItem("All types", None)
        self.kind_combo_box.setFixedWidth(118)
        set_accessible_description(self.kind_combo_box, "The alarm type whose sensitivity is shown")
        self.level_combo_box.setPlaceholderText("Mixed")
        self.kind_combo_box.activated.connect(lambda: self.show_camera(self._camera))
        self.level_combo_box.level_selected.connect(self._emit_settings)
        self.setLayout(
            create_hbox(Label("Sensitivity", "muted"), self.kind_combo_box, self.level_combo_box, spacing=6)
        )

    def show_camera(self, camera: CameraSnapshot) -> None:
        """List the enabled kinds of `camera`, and show the level of the selected one."""
        selected_kind = self.kind_combo_box.currentData()
        if list(camera.kind_duty) != list(self._camera.kind_duty):
            self.kind_combo_box.setMaxCount(1)
            self.kind_combo_box.setMaxCount(1 + len(camera.kind_duty))
            for kind in camera.kind_duty:
                self.kind_combo_box.addItem(format_kind(kind), kind)
            self.kind_combo_box.setCurrentIndex(max(0, self.kind_combo_box.findData(selected_kind)))
        self._camera = camera
        if self.level_combo_box.view().isVisible():
            return
        kinds = [selected_kind] if selected_kind in camera.kind_duty else camera.thresholds
        levels = {camera.watch.get_sensitivity(kind) for kind in kinds} or {camera.watch.sensitivity}
        if len(levels) == 1:
            self.level_combo_box.set_level(levels.pop())
        else:
            self.level_combo_box.setCurrentIndex(-1)

    def _emit_settings(self, level: Sensitivity) -> None:
        settings, kind = self._camera.watch, self.kind_combo_box.currentData()
        self.settings_edited.emit(
            settings.replace_rule(kind, sensitivity=level) if kind else settings.replace_sensitivity(level)
        )
