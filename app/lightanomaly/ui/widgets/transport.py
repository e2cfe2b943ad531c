"""Playback controls and their shortcuts."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QComboBox, QSlider, QStyle, QWidget

from lightanomaly.ui.theme import create_font, get_icon
from lightanomaly.ui.widgets.controls import add_shortcut, create_hbox, create_icon_button
from lightanomaly.ui.widgets.text import Label, set_accessible_description
from lightanomaly.utils.timecode import format_time

PLAYBACK_SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_SEEK_STEP_S = 5.0
_LONG_SEEK_STEP_S = 60.0
_SLIDER_STEP_COUNT = 10_000


class _SeekSlider(QSlider):
    """Slider that jumps to the clicked position instead of paging."""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(True)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.isSliderDown():
            offset_px = round(event.position().x()) - 7
            self.setSliderPosition(
                QStyle.sliderValueFromPosition(0, _SLIDER_STEP_COUNT, offset_px, self.width() - 14)
            )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)


class TransportBar(QWidget):
    """Emits playback requests; the player reports back through `show_state`. Shortcuts work while visible."""

    play_requested = Signal(bool)
    seek_requested = Signal(float)
    step_requested = Signal(int)
    speed_requested = Signal(float)

    def __init__(self) -> None:
        super().__init__()
        self._is_playing, self._position_s, self._duration_s = False, 0.0, 0.0
        self.play_button = create_icon_button("play", "Play or pause (Space)", self._toggle_playback)
        previous_button = create_icon_button(
            "previous", "Previous frame (,)", lambda: self.step_requested.emit(-1)
        )
        next_button = create_icon_button("next", "Next frame (.)", lambda: self.step_requested.emit(1))
        self.slider = _SeekSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(_SLIDER_STEP_COUNT)
        self.slider.setAccessibleName("Position")
        self.slider.actionTriggered.connect(self._on_slider_moved)
        self.slider.sliderMoved.connect(self._on_slider_moved)
        self.time_label = Label(role="muted")
        self.time_label.setFont(create_font(12))
        self.speed_combo_box = QComboBox()
        self.speed_combo_box.addItems([f"{speed:g}×" for speed in PLAYBACK_SPEEDS])
        self.speed_combo_box.setCurrentIndex(PLAYBACK_SPEEDS.index(1))
        self.speed_combo_box.activated.connect(
            lambda index: self.speed_requested.emit(PLAYBACK_SPEEDS[index])
        )
        set_accessible_description(self.speed_combo_box, "Speed ([ and ])")
        for control in (self.play_button, previous_button, next_button, self.slider, self.speed_combo_box):
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        items = (
            self.play_button,
            previous_button,
            next_button,
            6,
            self.slider,
            6,
            self.time_label,
            6,
            self.speed_combo_box,
        )
        self.setLayout(create_hbox(*items, spacing=2, stretch_item=self.slider))
        add_shortcut(self, ("Space", "K"), self._toggle_playback)
        add_shortcut(self, ("Left", "J"), lambda: self._seek_relative(-_SEEK_STEP_S))
        add_shortcut(self, ("Right", "L"), lambda: self._seek_relative(_SEEK_STEP_S))
        add_shortcut(self, "Shift+Left", lambda: self._seek_relative(-_LONG_SEEK_STEP_S))
        add_shortcut(self, "Shift+Right", lambda: self._seek_relative(_LONG_SEEK_STEP_S))
        add_shortcut(self, "Home", lambda: self._seek_relative(-self._position_s))
        add_shortcut(self, "End", lambda: self._seek_relative(self._duration_s))
        add_shortcut(self, ",", previous_button.click)
        add_shortcut(self, ".", next_button.click)
        add_shortcut(self, ("[", "-"), lambda: self._change_speed(-1))
        add_shortcut(self, ("]", "+", "="), lambda: self._change_speed(1))

    def show_state(
        self, is_playing: bool, position_s: float, duration_s: float | None, speed: float = 1.0
    ) -> None:
        """Display the player's state. Seeking by slider is disabled if `duration_s` is unknown."""
        if is_playing != self._is_playing:
            self.play_button.setIcon(get_icon("pause" if is_playing else "play"))
        self._is_playing, self._position_s, self._duration_s = is_playing, position_s, duration_s or 0.0
        self.slider.setEnabled(bool(duration_s))
        if duration_s and not self.slider.isSliderDown():
            self.slider.setValue(round(min(position_s / duration_s, 1) * _SLIDER_STEP_COUNT))
        self.time_label.setText(
            format_time(position_s) + (f" / {format_time(duration_s)}" if duration_s else "")
        )
        if speed in PLAYBACK_SPEEDS and not self.speed_combo_box.view().isVisible():
            self.speed_combo_box.setCurrentIndex(PLAYBACK_SPEEDS.index(speed))

    def _toggle_playback(self) -> None:
        self.play_requested.emit(not self._is_playing)

    def _on_slider_moved(self) -> None:
        self._seek_absolute(self.slider.sliderPosition() / _SLIDER_STEP_COUNT * self._duration_s)

    def _seek_relative(self, offset_s: float) -> None:
        self._seek_absolute(self._position_s + offset_s)

    def _seek_absolute(self, time_s: float) -> None:
        self._position_s = min(max(time_s, 0.0), self._duration_s or time_s)
        self.seek_requested.emit(self._position_s)

    def _change_speed(self, index_offset: int) -> None:
        self.speed_combo_box.setCurrentIndex(
            min(max(self.speed_combo_box.currentIndex() + index_offset, 0), len(PLAYBACK_SPEEDS) - 1)
        )
        self.speed_requested.emit(PLAYBACK_SPEEDS[self.speed_combo_box.currentIndex()])
