"""The bar above every page: monitoring status or the current alarm, sound controls and the clock."""

import time

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QStackedWidget

from lightanomaly.live.api.commands import MuteAlarms, RaiseTestAlarm, SetArmed
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.alarms.bar import AlarmBar
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_minutes, get_overall_status
from lightanomaly.ui.theme import create_font, get_icon, set_style_role
from lightanomaly.ui.widgets.controls import create_button, create_hbox, wrap_in_widget
from lightanomaly.ui.widgets.dialogs import ask_confirmation, show_message_box
from lightanomaly.ui.widgets.status import StatusLabel
from lightanomaly.ui.widgets.text import Label, escape_tooltip, set_accessible_description

_MIN_FULL_WIDTH_PX = 1240
"""In a narrower bar the buttons show only icons, so that the alarm stays readable."""


class TopBar(QFrame):
    """An alarm replaces only the status text, and every button has a fixed position."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.setObjectName("top")
        self.setFixedHeight(52)
        self._context = context
        self._is_any_armed = False
        self._audio_error = ""
        self._is_compact = False
        self._button_states: object = None
        self.status_label = StatusLabel(15)
        self.arm_button = create_button("Disarm all", self._toggle_armed, "disarmed", "flat")
        self.test_alarm_button = create_button(
            "Test alarm", lambda: context.send_command(RaiseTestAlarm()), "bell", "flat"
        )
        set_accessible_description(self.test_alarm_button, "Test alarm")
        self.alarm_bar = AlarmBar(context, ("A", "F9"))
        self._status_stack = QStackedWidget()
        self._status_stack.addWidget(wrap_in_widget(create_hbox(6, self.status_label, None, spacing=2)))
        self._status_stack.addWidget(self.alarm_bar)
        self.no_sound_button = create_button("No sound", self._show_audio_error_dialog, role="warning")
        self.no_sound_button.setIcon(get_icon("warning", "window"))
        self.no_sound_button.hide()
        self.mute_button = create_button("Mute", self.toggle_mute, "sound", "flat")
        policy = self.arm_button.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.arm_button.setSizePolicy(policy)
        self._clock_label = Label()
        self._clock_label.setFont(create_font(16, bold=True))
        layout = create_hbox(
            self.no_sound_button,
            self._status_stack,
            self.arm_button,
            self.test_alarm_button,
            self.mute_button,
            6,
            self._clock_label,
            spacing=4,
            stretch_item=self._status_stack,
        )
        layout.setContentsMargins(10, 6, 14, 7)
        self.setLayout(layout)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._is_compact = self.width() < _MIN_FULL_WIDTH_PX
        self.test_alarm_button.setText("" if self._is_compact else " Test alarm")
        self.arm_button.setFixedWidth(42 if self._is_compact else 116)
        self.mute_button.setFixedWidth(42 if self._is_compact else 160)
        self.alarm_bar.time_label.setVisible(not self._is_compact)
        self._button_states = None
        self._update_buttons(self._context.state)

    def apply_state(self, state: EngineState) -> None:
        """Update the status, alarm, clock, and the arm and mute buttons."""
        self.status_label.show_status(*get_overall_status(state))
        self.alarm_bar.apply_state(state)
        self._status_stack.setCurrentIndex(int(bool(state.alarms)))
        self._clock_label.setText(time.strftime("%H:%M:%S"))
        self._update_buttons(state)

    def show_audio_error(self, error_message: str) -> None:
        """Show the No Sound warning with `error_message`, or hide it if that is empty."""
        self._audio_error = f"Alarms will be seen but not heard: {error_message}."
        self.no_sound_button.setVisible(bool(error_message))
        self.no_sound_button.setToolTip(escape_tooltip(self._audio_error))

    def toggle_mute(self) -> None:
        """Mute for the configured duration, or end the mute."""
        self._context.send_command(MuteAlarms(seconds=0 if self._context.state.muted_s else None))

    def _update_buttons(self, state: EngineState) -> None:
        cameras = [camera for camera in state.cameras if camera.playback is None]
        self._is_any_armed = any(camera.duty != "disarmed" for camera in cameras)
        self.arm_button.setVisible(bool(cameras))
        arm_text = "Disarm all" if self._is_any_armed else "Arm all"
        mute_text = f"Muted, {format_minutes(state.muted_s)} left" if state.muted_s else "Mute"
        if (arm_text, mute_text) == self._button_states:
            return
        self._button_states = arm_text, mute_text
        for button, text in ((self.arm_button, arm_text), (self.mute_button, mute_text)):
            button.setText("" if self._is_compact else f" {text}")
            set_accessible_description(button, text)
        self.mute_button.setToolTip(f"{mute_text}. It ends by itself (Ctrl+M)")
        self.arm_button.setIcon(get_icon("disarmed" if self._is_any_armed else "shield"))
        set_style_role(self.arm_button, "flat" if self._is_any_armed else "primary")
        self.mute_button.setIcon(get_icon("muted", "window") if state.muted_s else get_icon("sound"))
        set_style_role(self.mute_button, "warning" if state.muted_s else "flat")

    def _show_audio_error_dialog(self) -> None:
        show_message_box(self.window(), "No sound", self._audio_error)

    def _toggle_armed(self) -> None:
        if self._is_any_armed:
            question = "No camera will raise an alarm until it is armed again."
            ask_confirmation(
                self.window(),
                "Disarm all cameras?",
                question,
                "Disarm",
                lambda: self._context.send_command(SetArmed(armed=False)),
            )
        else:
            self._context.send_command(SetArmed())
