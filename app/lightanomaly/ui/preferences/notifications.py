"""The Notifications tab of the Preferences dialog."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from lightanomaly.notifications.routing import describe_routing_gap
from lightanomaly.settings.schema import Destination, Settings
from lightanomaly.ui.preferences.destination import (
    DestinationDialog,
    send_test_notification,
)
from lightanomaly.ui.preferences.fields import run_form_test
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    UnitSpinBox,
    create_button,
    create_hbox,
    create_table,
    create_vbox,
)
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import Label
from lightanomaly.vision.kinds import format_kind

_KIND_TITLES = {"apprise": "E-mail or phone push", "webhook": "Webhook", "mqtt": "MQTT"}
_HELP_TEXT = (
    "Nothing leaves this computer unless it is listed here. Snapshots are attached only for cameras where "
    "that is switched on. Files and the demo never notify."
)


class NotificationsTab(QWidget):
    """Edits the list of notification destinations and the escalation delay."""

    def __init__(self, settings: Settings, model_kinds: Sequence[str], banner: Banner) -> None:
        super().__init__()
        self._banner, self._cameras, self._model_kinds = banner, settings.cameras, model_kinds
        self.gap_banner = Banner()
        self.destinations = list(settings.notifications.destinations)
        self.table = create_table("Name", "Type", "When")
        self.table.setColumnWidth(0, 150)
        self.table.setColumnWidth(1, 160)
        self.add_button = create_button("Add…", lambda: self._edit_destination(len(self.destinations)), "add")
        self.edit_button = create_button("Edit…", lambda: self._edit_destination(self._get_selected_index()))
        self.test_button = create_button("Send a test", self._send_test, "bell")
        self.remove_button = create_button("Remove", self._remove_destination, "delete")
        self.table.itemDoubleClicked.connect(self.edit_button.click)
        self.escalation_spin_box = UnitSpinBox(settings.alarms.second_contact_after_s, 1, 1440, "min", 60)
        escalation_layout = create_hbox(
            Label("Notify the second contact when an alarm has waited"), self.escalation_spin_box, None
        )
        buttons = create_hbox(self.add_button, self.edit_button, self.test_button, None, self.remove_button)
        self.setLayout(
            create_vbox(
                Label(_HELP_TEXT, "muted", wrap=True),
                self.table,
                self.gap_banner,
                buttons,
                4,
                escalation_layout,
            )
        )
        self._show_destinations(self.destinations, 0)

    def _get_selected_index(self) -> int:
        return self.table.currentIndex().row()

    def _show_destinations(self, destinations: Sequence[Destination], selected_index: int) -> None:
        self.destinations = list(destinations)
        self.table.clear()
        for index, destination in enumerate(self.destinations):
            item = QTreeWidgetItem(
                self.table,
                [
                    destination.name,
                    _KIND_TITLES[destination.kind],
                    self._describe_route(destination) if destination.enabled else "Switched off",
                ],
            )
            if index <= selected_index:
                self.table.setCurrentItem(item)
        for control in (self.edit_button, self.test_button, self.remove_button):
            control.setEnabled(bool(self.destinations))
        if gap := describe_routing_gap(self.destinations, self._cameras, self._model_kinds):
            self.gap_banner.show_message(gap, "warning")
        else:
            self.gap_banner.clear_message()

    def _describe_route(self, destination: Destination) -> str:
        """Return a summary such as `Fall and faults · 2 cameras · set hours`."""
        alarms = ", ".join(map(format_kind, destination.kinds)) or "Alarms"
        if destination.contact == "second":
            alarms = f"Second contact · {alarms}" if destination.kinds else "Second contact"
        elif destination.faults:
            alarms += " and faults"
        names = {camera.id: camera.name for camera in self._cameras}
        keys = destination.cameras
        cameras = f"{len(keys)} cameras" if len(keys) > 1 else keys and names.get(keys[0], keys[0])
        return " · ".join(part for part in (alarms, cameras, destination.schedule and "set hours") if part)

    def _edit_destination(self, index: int) -> None:
        prior_destinations, next_destinations = self.destinations[:index], self.destinations[index + 1 :]
        edited_destination = self.destinations[index] if index < len(self.destinations) else None
        dialog = DestinationDialog(
            self,
            {other.name for other in prior_destinations + next_destinations},
            self._cameras,
            self._model_kinds,
            edited_destination,
        )
        dialog.accepted.connect(
            lambda: self._show_destinations(
                [*prior_destinations, dialog.destination, *next_destinations], index
            )
        )
        open_dialog(dialog)

    def _remove_destination(self) -> None:
        index = self._get_selected_index()
        self._show_destinations(self.destinations[:index] + self.destinations[index + 1 :], index)

    def _send_test(self) -> None:
        destination = self.destinations[self._get_selected_index()]
        run_form_test(
            self.test_button,
            self._banner,
            lambda: partial(send_test_notification, destination),
        )
