"""Routes the acknowledge key to the alarm that the operator is viewing."""

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QApplication, QMainWindow, QWidget

from lightanomaly.incidents.models import Incident
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.pages import PageStack


class AcknowledgeKeyRouter(QObject):
    """Picks the key's target: an open incident dialog, then the current page's incident, then the banner.

    A dialog or page takes part by defining `get_viewed_incident()`, which may return None.
    """

    def __init__(
        self, context: AppContext, window: QMainWindow, pages: PageStack, live_page: QWidget
    ) -> None:
        super().__init__(window)
        self._context, self._window, self._pages, self._live_page = context, window, pages, live_page

    def acknowledge_viewed_alarm(self) -> None:
        """Handle the key. It does nothing in the dialog of an incident that is already acknowledged."""
        if incident := self._get_viewed_incident():
            self._context.resolve_alarms([incident])
        elif self._is_selection_viewed():
            self._context.alarm_selection.resolve_selection()
        else:
            self._context.alarm_selection.acknowledge_first_group()

    def get_banner_key(self) -> str:
        """Return the key that acknowledges the alarm in the banner now; empty if none does."""
        selection, active_window = self._context.alarm_selection, QApplication.activeWindow()
        if active_window is None or not (first_group := selection.first_group):
            return ""
        if incident := self._get_viewed_incident():
            targets = [incident]
        else:
            targets = selection.list_targets() if self._is_selection_viewed() else first_group.incidents
        if [item.id for item in targets[:1]] != [first_group.newest.id] or len(targets) != len(
            first_group.incidents
        ):
            return ""
        focus_widget = QApplication.focusWidget()
        is_typing = (
            focus_widget and focus_widget.inputMethodQuery(Qt.InputMethodQuery.ImCursorPosition) is not None
        )
        return "F9" if is_typing or active_window is not self._window else "A"

    def _is_selection_viewed(self) -> bool:
        group = self._context.alarm_selection.current_group
        is_page_active = self._live_page.isVisible() and QApplication.activeWindow() in (None, self._window)
        return bool(is_page_active and group and group.is_waiting)

    def _get_viewed_incident(self) -> Incident | None:
        widget: QWidget | None = QApplication.activeModalWidget() or QApplication.activeWindow()
        while widget and widget is not self._window:
            if get_incident := getattr(widget, "get_viewed_incident", None):
                incident: Incident | None = get_incident()
                return incident
            widget = widget.parentWidget()
        get_incident = getattr(self._pages.currentWidget(), "get_viewed_incident", None)
        is_page_active = QApplication.activeWindow() is self._window
        incident = get_incident() if get_incident and is_page_active else None
        return incident if incident and not incident.acknowledged_at else None
