"""The camera settings dialog."""

from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPlainTextEdit, QTabWidget, QWidget

from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.connection import ConnectionForm
from lightanomaly.ui.cameras.detection import DetectionTab
from lightanomaly.ui.cameras.orientation import OrientationComboBox
from lightanomaly.ui.cameras.removal import remove_camera
from lightanomaly.ui.cameras.zone_editor import ZoneEditor
from lightanomaly.ui.formatting import format_camera_name
from lightanomaly.ui.widgets.controls import add_tab, create_button, create_hbox, create_vbox, wrap_in_widget
from lightanomaly.ui.widgets.dialogs import SavingDialog
from lightanomaly.ui.widgets.text import Label
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import INTRUSION
from lightanomaly.vision.priority import LIFE_SAFETY_KINDS

_PREVIEW_INTERVAL_MS = 200


class CameraSettingsDialog(SavingDialog):
    """Edits one camera. Files, unsaved streams and remote cameras have no Connection tab."""

    def __init__(self, context: AppContext, camera: CameraSnapshot, parent: QWidget) -> None:
        super().__init__(parent, f"Settings of {format_camera_name(camera.name, camera.node)}", "Save")
        self._context, self._camera = context, camera
        self.tabs = QTabWidget()
        self.detection_tab = add_tab(self.tabs, "Alarms", DetectionTab(context, camera, self.banner))
        self.rule_table = table = self.detection_tab.table
        # A node before 0.6.0 reports no `kind_duty`, and rejects rules and zones for single kinds.
        self._has_rule_support = bool(camera.kind_duty or not camera.thresholds)
        self.zone_editor = add_tab(self.tabs, "Zones", ZoneEditor(camera.watch.zones, list(table.rows)))
        if self._has_rule_support:
            self.zone_editor.default_applies_to = tuple(
                kind for kind in table.rows if kind not in LIFE_SAFETY_KINDS
            )
        self.zone_editor.prepare_zone("ignore")
        self.zone_editor.link_checkboxes({kind: row.checkbox for kind, row in table.rows.items()})
        self.zone_editor.canvas.edited.connect(lambda: table.show_zones(self.zone_editor.canvas.zones))
        table.ignore_zone_requested.connect(self._start_ignore_zone)
        self._saved_camera = context.settings.current.find_camera(camera.id)
        self.remove_button = create_button(
            "Remove camera…", lambda: remove_camera(context, camera, self), "delete", "danger"
        )
        if self._saved_camera:
            self.connection_form = add_tab(
                self.tabs, "Connection", ConnectionForm(context, self.banner, self._saved_camera)
            )
            self.instructions_edit = QPlainTextEdit(tabChangesFocus=True)
            self.instructions_edit.setPlainText(self._saved_camera.instructions)
            self.instructions_edit.setPlaceholderText("Call the night nurse on 204. The key is at reception.")
            help_label = Label("What to do when this camera alarms. It is shown with each alarm.", "muted")
            add_tab(
                self.tabs, "Instructions", wrap_in_widget(create_vbox(help_label, self.instructions_edit))
            )
        self.orientation_combo_box = OrientationComboBox(camera.watch.rotate)
        self.orientation_combo_box.show_detected_rotation(camera.detected_rotation)
        self.orientation_combo_box.setEnabled(self._has_rule_support)
        self.setLayout(
            create_vbox(
                self.tabs,
                self.banner,
                create_hbox(
                    Label("Orientation"),
                    self.orientation_combo_box,
                    16,
                    self.remove_button,
                    None,
                    self.button_box,
                ),
                margin=14,
                stretch_item=self.tabs,
            )
        )
        self.remove_button.setVisible(self._saved_camera is not None)
        self.resize(1140, 620)
        timer = QTimer(self, interval=_PREVIEW_INTERVAL_MS)
        timer.timeout.connect(self._update_preview)
        timer.start()
        self.tabs.currentChanged.connect(self._update_preview)

    def create_save_task(self) -> Callable[[], object]:
        """Validate all tabs, and return the task that applies the settings."""
        detection_settings = self.rule_table.read_settings(self.zone_editor.read_zones())
        detection_settings = detection_settings.model_copy(
            update={"rotate": self.orientation_combo_box.get_rotation()}
        )
        if INTRUSION in detection_settings.kinds and not any(
            zone.kind == INTRUSION for zone in detection_settings.zones
        ):
            self.tabs.setCurrentIndex(1)
            self.zone_editor.prepare_zone(INTRUSION)
            raise UserError("Intrusion needs a zone: draw one, or switch Intrusion off")
        has_rules = detection_settings.rules or any(zone.applies_to for zone in detection_settings.zones)
        if has_rules and not self._has_rule_support:
            raise UserError(
                f"Node {self._camera.node} needs version 0.6.0 for the settings of one alarm type"
            )
        if saved_camera := self._context.settings.current.find_camera(self._camera.id):
            changes = {
                "watch": detection_settings,
                "instructions": self.instructions_edit.toPlainText().strip(),
            }
            command = self.connection_form.create_save_command(saved_camera.model_copy(update=changes))
            return lambda: self._context.engine.send_command(command)
        return lambda: self._context.configure_camera(self._camera, detection_settings)

    def _start_ignore_zone(self, kind: str) -> None:
        self.zone_editor.prepare_zone("ignore", (kind,))
        self.tabs.setCurrentWidget(self.zone_editor)

    def _update_preview(self) -> None:
        canvas = self.zone_editor.canvas
        if not (camera := self._context.cameras.get(self._camera.id)):
            self.reject()
            return
        self.orientation_combo_box.show_detected_rotation(camera.detected_rotation)
        if canvas.isVisible() and (
            preview := self._context.engine.get_preview(self._camera.id, canvas.get_display_size_px())
        ):
            canvas.set_image(preview.rgb)
