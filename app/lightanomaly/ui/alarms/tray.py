"""The tray icon, desktop notifications and task bar alerts."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon, QWidget

from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import (
    format_fault,
    format_incident_location,
    format_incident_time,
    format_incident_title,
    get_overall_status,
)
from lightanomaly.ui.theme import get_icon, load_app_icon

# Many Linux desktops read a notification's body and a tray's tooltip as markup, and others would show an
# escape as typed, so the three characters that could start markup become their full-width forms.
_MARKUP_TRANSLATION = str.maketrans("<>&", "＜＞＆")


class TrayIconController(QObject):
    """Reflects the overall status in the tray icon, and notifies once per new alarm or fault."""

    def __init__(self, context: AppContext, window: QWidget, restore_window: Callable[[], None]) -> None:
        super().__init__(window)
        self._context, self._window, self._restore_window = context, window, restore_window
        self._notified_fault_ids: set[str] = set()
        self._icon_key = ""
        menu = QMenu(window)
        menu.addAction("Show LightAnomaly", restore_window)
        menu.addAction("Quit", self._quit_application)
        self.tray_icon = QSystemTrayIcon(load_app_icon(), self)
        self.tray_icon.setContextMenu(menu)
        self.tray_icon.activated.connect(self._on_activated)
        self.tray_icon.messageClicked.connect(restore_window)
        # At login the system tray may start later; Qt adds the icon when it does.
        self.tray_icon.setVisible(QApplication.platformName() != "offscreen")

    def apply_state(self, state: EngineState) -> None:
        """Update the icon and tooltip, and notify of the first new live alarm or fault."""
        status = get_overall_status(state)
        icon_key = "alarm" if state.alarms else status.color_name + status.text
        if icon_key != self._icon_key:
            self._icon_key = icon_key
            self.tray_icon.setIcon(_get_tray_icon(state, status.color_name))
            self.tray_icon.setToolTip(f"LightAnomaly: {'alarm' if state.alarms else status.text}")
        faults = [fault for fault in state.faults if not (fault.quiet or fault.acknowledged)]
        if alarm := next((item for item in self._context.alarm_selection.new_alarms if item.live), None):
            text = f"{format_incident_location(alarm)} at {format_incident_time(alarm)}"
            self._show_notification(format_incident_title(alarm), text)
        elif fault := next((item for item in faults if item.id not in self._notified_fault_ids), None):
            self._show_notification("Fault", format_fault(fault))
        self._notified_fault_ids = {fault.id for fault in faults}

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason != QSystemTrayIcon.ActivationReason.Context:
            self._restore_window()

    def _quit_application(self) -> None:
        self._restore_window()
        self._window.close()

    def _show_notification(self, title: str, text: str) -> None:
        QApplication.alert(self._window)
        if self._context.settings.current.window.desktop_notifications:
            self.tray_icon.showMessage(
                title, text.translate(_MARKUP_TRANSLATION), QSystemTrayIcon.MessageIcon.Critical
            )


def _get_tray_icon(state: EngineState, color_name: str) -> QIcon:
    if state.alarms:
        return get_icon("bell", "alarm")
    return get_icon("warning", "warning") if color_name == "warning" else load_app_icon()
