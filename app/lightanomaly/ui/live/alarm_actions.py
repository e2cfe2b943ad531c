"""The buttons that acknowledge and classify the selected alarms."""

from functools import partial

from PySide6.QtWidgets import QWidget

from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import VERDICT_LABELS
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.single_click_button import SingleClickButton


class AlarmActionBar(QWidget):
    """Its buttons are disabled, never hidden, so that nothing moves under the pointer."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        selection = context.alarm_selection
        self.acknowledge_button = SingleClickButton("Acknowledge", selection.resolve_selection)
        self.acknowledge_button.setToolTip("Acknowledge the selected rows without an outcome (A)")
        self.details_button = create_button("Details…", self._open_incident)
        self.details_button.setToolTip("Clip, note and export (Enter)")
        self.verdict_buttons = {}
        for number, (verdict, text) in enumerate(VERDICT_LABELS.items(), 1):
            button = SingleClickButton(text, partial(selection.resolve_selection, verdict))
            button.setToolTip(f"Classify and acknowledge the selected rows ({number})")
            self.verdict_buttons[verdict] = button
        self.setLayout(
            create_vbox(
                create_hbox(*self.verdict_buttons.values(), spacing=4),
                create_hbox(
                    self.acknowledge_button,
                    self.details_button,
                    spacing=4,
                    stretch_item=self.acknowledge_button,
                ),
                spacing=4,
            )
        )

    def update_buttons(self) -> None:
        """Enable the actions that apply to the selection, and show how many alarms it has."""
        selection = self._context.alarm_selection
        groups, target_count = selection.selected_groups, len(selection.list_targets())
        is_waiting = any(group.is_waiting for group in groups)
        is_live = any(group.newest.live for group in groups)
        self.acknowledge_button.setEnabled(is_waiting)
        self.acknowledge_button.setText(
            f"Acknowledge {target_count:,}" if is_waiting and target_count > 1 else "Acknowledge"
        )
        self.details_button.setEnabled(is_live and len(groups) == 1)
        for button in self.verdict_buttons.values():
            button.setEnabled(is_live)

    def _open_incident(self) -> None:
        if incident := self._context.alarm_selection.current_incident:
            self._context.incident_requested.emit(incident)
