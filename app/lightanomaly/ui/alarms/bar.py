"""The banner for the highest-priority alarm, and the always-on-top popup that repeats it."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QScreen
from PySide6.QtWidgets import QApplication, QFrame, QWidget

from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_incident_location, format_incident_time, format_incident_title
from lightanomaly.ui.theme import create_font, render_icon
from lightanomaly.ui.widgets.controls import add_shortcut, create_button, create_hbox
from lightanomaly.ui.widgets.single_click_button import SingleClickButton
from lightanomaly.ui.widgets.text import ElidedLabel, Label
from lightanomaly.vision.kinds import TEST_ALARM


class AlarmBar(QFrame):
    """Shows the highest-priority group of alarms, and names the latest alarm if it is in another."""

    show_requested = Signal(object)
    key_pressed = Signal()
    """One of the acknowledge `keys` was pressed."""

    def __init__(self, context: AppContext, keys: tuple[str, ...]) -> None:
        super().__init__()
        self._selection = context.alarm_selection
        self.current_alarm: Incident | None = None
        self.setProperty("banner", "alarm")
        icon_label = Label()
        icon_label.setPixmap(render_icon("bell", "white", 20, self.devicePixelRatioF()))
        self.title_label, self.location_label, self.latest_label = Label(), ElidedLabel(), ElidedLabel()
        self.count_label, self.time_label, self.more_count_label = Label(), Label(), Label()
        for label in (self.title_label, self.count_label):
            label.setFont(create_font(16, bold=True))
        self.location_label.setFont(create_font(15))
        self.more_count_label.setFont(create_font(bold=True))
        self.show_button = create_button(
            "Show", lambda: self.show_requested.emit(self.current_alarm), role="on-alarm"
        )
        self.acknowledge_button = SingleClickButton(
            "Acknowledge", self._selection.acknowledge_first_group, "acknowledge"
        )
        self.acknowledge_button.setFixedWidth(148)
        labels = (icon_label, self.title_label, self.count_label, self.location_label, self.time_label)
        layout = create_hbox(
            *labels, None, self.latest_label, self.more_count_label, self.show_button, self.acknowledge_button
        )
        layout.setContentsMargins(12, 4, 4, 4)
        self.setLayout(layout)
        self.acknowledge_shortcut = add_shortcut(self, keys, self.key_pressed.emit)
        self.acknowledge_shortcut.setAutoRepeat(False)
        self.acknowledge_shortcut.activatedAmbiguously.connect(self.key_pressed)

    def apply_state(self, state: EngineState) -> None:
        """Show the first group of alarms and the count of the others."""
        group, latest_group = self._selection.first_group, self._selection.latest_group
        self.current_alarm = group.newest if group else None
        if group is None:
            return
        count, other_count = len(group.incidents), len(state.alarms) - len(group.incidents)
        self.title_label.setText(format_incident_title(group.newest))
        self.count_label.setText(f"×{count:,}")
        self.count_label.setVisible(count > 1)
        self.location_label.setText(format_incident_location(group.newest))
        self.time_label.setText(format_incident_time(group.newest))
        self.more_count_label.setText(f"+{other_count:,} more" if other_count else "")
        latest_alarm = latest_group.newest if latest_group and latest_group.key != group.key else None
        self.latest_label.setText(
            f"New: {format_incident_title(latest_alarm)}, {latest_alarm.camera_name}" if latest_alarm else ""
        )
        self.show_button.setVisible(group.newest.kind != TEST_ALARM)

    def show_key(self, key: str) -> None:
        """Name `key` on the acknowledge button; empty if no key acts on the displayed alarm."""
        self.acknowledge_button.setText(f"Acknowledge ({key})" if key else "Acknowledge")


class AlarmPopup(QWidget):
    """Always-on-top alarm bar. It has no parent, so modal dialogs and minimizing do not affect it."""

    def __init__(self, context: AppContext, window: QWidget) -> None:
        flags = Qt.WindowType
        super().__init__(None, flags.Tool | flags.FramelessWindowHint | flags.WindowStaysOnTopHint)
        self.setWindowFlag(flags.WindowDoesNotAcceptFocus)
        self._window = window
        self.setWindowTitle("LightAnomaly alarm")
        for attribute in (
            Qt.WidgetAttribute.WA_ShowWithoutActivating,
            Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow,
        ):
            self.setAttribute(attribute)
        # A dialog's text field may have the focus, so only the function key is bound here.
        self.alarm_bar = AlarmBar(context, ("F9",))
        self.alarm_bar.acknowledge_shortcut.setContext(Qt.ShortcutContext.ApplicationShortcut)
        self.setLayout(create_hbox(self.alarm_bar, margin=3))

    def apply_state(self, state: EngineState) -> None:
        """Show the popup while there is an alarm and the main window is covered."""
        self.alarm_bar.apply_state(state)
        if not (self.alarm_bar.current_alarm and self._is_window_covered(self.alarm_bar.current_alarm)):
            self.hide()
        elif not self.isVisible():
            self._move_to_screen(self._window.screen())
            self.show()

    def _is_window_covered(self, alarm: Incident) -> bool:
        if self._window.isMinimized() or QApplication.activeModalWidget():
            return True
        is_app_inactive = QGuiApplication.applicationState() != Qt.ApplicationState.ApplicationActive
        return (alarm.live and is_app_inactive) or QApplication.activeWindow() not in (None, self._window)

    def _move_to_screen(self, screen: QScreen) -> None:
        area = screen.availableGeometry()
        self.setFixedSize(min(900, area.width()), self.sizeHint().height())
        self.move(area.center().x() - self.width() // 2, area.top() + 8)
