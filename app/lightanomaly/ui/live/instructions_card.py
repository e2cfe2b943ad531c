"""Shows the instructions of the camera whose alarm is selected."""

from PySide6.QtWidgets import QFrame

from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.controls import create_vbox
from lightanomaly.ui.widgets.text import ElidedLabel, Label, escape_tooltip, limit_line_count

_MAX_DISPLAY_LENGTH = 300
"""Keeps room for the alarm list. The tooltip and the incident dialog show the whole text."""


class InstructionsCard(QFrame):
    """Hidden unless the current alarm's camera has instructions."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.setProperty("banner", "info")
        self._context = context
        self.title_label, self.text_label = ElidedLabel(role="section"), Label(wrap=True)
        self.setLayout(create_vbox(self.title_label, self.text_label, spacing=4, margin=10))
        self.hide()

    def show_instructions(self) -> None:
        """Update the card for the current alarm."""
        incident = self._context.alarm_selection.current_incident
        camera = self._context.cameras.get(incident.camera_id) if incident else None
        if camera and camera.instructions:
            text = limit_line_count(camera.instructions)
            self.title_label.setText(f"Instructions: {camera.name}")
            self.text_label.setText(text[:_MAX_DISPLAY_LENGTH] + "…" * (len(text) > _MAX_DISPLAY_LENGTH))
            self.setToolTip(escape_tooltip(camera.instructions))
        self.setVisible(bool(camera and camera.instructions))
