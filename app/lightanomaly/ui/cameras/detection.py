"""The Alarms tab of the camera settings."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QScrollArea, QWidget

from lightanomaly.live.api.commands import FitMotionBaseline
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.rule_table import RuleTable
from lightanomaly.ui.formatting import format_baseline_progress
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox, wrap_in_card
from lightanomaly.ui.widgets.dialogs import ask_confirmation, choose_directory
from lightanomaly.ui.widgets.text import Label
from lightanomaly.ui.workers import run_in_background
from lightanomaly.vision.kinds import UNUSUAL


class DetectionTab(QWidget):
    """Shows a camera's rule table, and fits or resets its motion baseline."""

    def __init__(self, context: AppContext, camera: CameraSnapshot, banner: Banner) -> None:
        super().__init__()
        self._context, self._camera, self._banner = context, camera, banner
        self.table = RuleTable(camera, partial(context.send_command, on_error=banner.show_error))
        self.baseline_label = Label(role="muted")
        self._shown_fault_id = ""
        self.teach_button = create_button("Teach from a folder…", self._choose_baseline_directory)
        self.reset_baseline_button = create_button("Forget", self._confirm_baseline_reset, role="flat")
        self.table.rows[UNUSUAL].checkbox.toggled.connect(self._update_baseline_status)
        baseline_layout = create_hbox(
            24, self.baseline_label, self.teach_button, self.reset_baseline_button, None
        )
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(wrap_in_card(create_vbox(self.table, baseline_layout, None, margin=14)))
        self.setLayout(create_vbox(scroll_area))
        self._apply_state()
        context.state_changed.connect(self._apply_state)
        if not camera.node and camera.playback is None:
            run_in_background(
                self,
                lambda: context.local_engine.count_alarms_by_sensitivity(camera.id),
                self.table.show_alarm_counts,
            )

    def _apply_state(self) -> None:
        self.table.show_camera(self._context.cameras.get(self._camera.id, self._camera))
        self._update_baseline_status()

    def _update_baseline_status(self) -> None:
        camera = self._context.cameras.get(self._camera.id, self._camera)
        if note := format_baseline_progress(camera):
            self.baseline_label.setText(f"Still {note}: it raises no alarm yet.")
        else:
            has_baseline = camera.learned is not None
            self.baseline_label.setText(
                "It has learned this scene." if has_baseline else "It first learns by watching."
            )
        # The dialog covers the window's fault banner, so baseline faults are repeated here.
        for fault in self._context.state.faults:
            if (fault.kind, fault.camera_id) == ("learning", camera.id) and fault.id != self._shown_fault_id:
                self._shown_fault_id = fault.id
                self._banner.show_error(fault.message)
        for control in (self.teach_button, self.reset_baseline_button):
            control.setEnabled(
                self.table.rows[UNUSUAL].checkbox.isChecked() and camera.teaching is None and not camera.node
            )

    def _choose_baseline_directory(self) -> None:
        choose_directory(self, "A folder of this camera's normal recordings", self._request_baseline_fit)

    def _confirm_baseline_reset(self) -> None:
        question = "Nothing will count as unusual until it has learned the scene again."
        ask_confirmation(
            self, "Forget what is normal here?", question, "Forget", lambda: self._request_baseline_fit(None)
        )

    def _request_baseline_fit(self, directory: Path | None) -> None:
        self._banner.clear_message()
        self._context.send_command(
            FitMotionBaseline(camera_id=self._camera.id, folder=str(directory) if directory else None),
            self._banner.show_error,
        )
