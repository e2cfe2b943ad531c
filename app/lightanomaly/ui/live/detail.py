"""The detail view of one camera or file."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QWidget

from lightanomaly.access.permissions import PermissionDeniedError
from lightanomaly.live.api.commands import SeekPlayback, SetPlaying, SetSpeed, StepFrames
from lightanomaly.live.api.snapshots import CameraSnapshot, ScoreHistory
from lightanomaly.settings.paths import DEMO_NAME
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.removal import remove_camera
from lightanomaly.ui.formatting import (
    PLACEMENT_HELP_TEXT,
    capitalize_first,
    format_baseline_progress,
    format_camera_name,
    get_camera_status,
)
from lightanomaly.ui.live.alarm_replay import AlarmReplay
from lightanomaly.ui.live.camera_menu import open_camera_settings, populate_camera_menu
from lightanomaly.ui.live.camera_view import CameraView
from lightanomaly.ui.live.rewind_panel import RewindPanel
from lightanomaly.ui.live.sensitivity_control import SensitivityControl
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    add_shortcut,
    create_button,
    create_hbox,
    create_icon_button,
    create_vbox,
    wrap_in_card,
)
from lightanomaly.ui.widgets.sg3i_panel import Sg3iPanel
from lightanomaly.ui.widgets.status import StatusLabel
from lightanomaly.ui.widgets.text import ElidedLabel
from lightanomaly.ui.widgets.transport import TransportBar
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.timecode import format_time
from lightanomaly.vision.kinds import UNUSUAL

if TYPE_CHECKING:
    from lightanomaly.ui.widgets.score_plot import ScorePlot

_PREVIEW_INTERVAL_MS = 33
_PLOT_INTERVAL_MS = 200
_PLOT_DURATION_S = 30.0
_MIN_FULL_WIDTH_PX = 820
"""In a narrower view the header's buttons show only icons."""
_DEMO_HELP_TEXT = f"A drawn scene, scored by the real model. {PLACEMENT_HELP_TEXT}"


class CameraDetailView(QWidget):
    """Shows a camera's preview, replay, model inputs and score plot, and playback controls for a file."""

    grid_requested = Signal()

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self.camera_id = ""
        self.plot: ScorePlot | None = None
        self._plot_cache_key: object = None
        self.view = CameraView(context)
        self.input_panel = Sg3iPanel()
        self.replay, self.rewind_panel = AlarmReplay(context), RewindPanel(context)
        self.rewind_panel.closed.connect(context.refresh_state)
        self.transport = TransportBar()
        self.transport.play_requested.connect(
            lambda is_playing: context.send_command(SetPlaying(camera_id=self.camera_id, playing=is_playing))
        )
        self.transport.seek_requested.connect(
            lambda time_s: context.send_command(SeekPlayback(camera_id=self.camera_id, time_s=time_s))
        )
        self.transport.step_requested.connect(
            lambda frame_count: context.send_command(StepFrames(camera_id=self.camera_id, frames=frame_count))
        )
        self.transport.speed_requested.connect(
            lambda x: context.send_command(SetSpeed(camera_id=self.camera_id, speed=x))
        )
        self.error_banner = Banner(wrap=False)
        self.demo_banner = Banner()
        self.demo_banner.add_button("Add a camera", self._context.add_camera_requested.emit)
        self.demo_banner.add_button("Open a file", self._context.open_file_requested.emit)
        self._plot_layout = create_vbox(margin=6)
        self._plot_card = wrap_in_card(self._plot_layout)
        self._plot_card.setMinimumHeight(96)
        self._plot_card.setMaximumHeight(260)
        images_layout = create_hbox(spacing=10)
        for widget, stretch_factor in (
            (self.view, 5),
            (self.replay, 5),
            (self.rewind_panel, 9),
            (self.input_panel, 2),
        ):
            images_layout.addWidget(widget, stretch_factor)
        layout = create_vbox(
            self._create_header(),
            self.error_banner,
            images_layout,
            self.transport,
            self._plot_card,
            self.demo_banner,
        )
        layout.setStretch(2, 5)
        layout.setStretch(4, 2)
        self.setLayout(layout)
        self._preview_timer = QTimer(self, interval=_PREVIEW_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._preview_timer.timeout.connect(self.view.fetch_preview)
        self._plot_timer = QTimer(self, interval=_PLOT_INTERVAL_MS)
        self._plot_timer.timeout.connect(self._update_plot)

    @property
    def camera(self) -> CameraSnapshot:
        """The displayed camera. Valid after the first `show_camera`."""
        assert self.view.camera
        return self.view.camera

    def show_camera(self, camera: CameraSnapshot) -> None:
        """Update all controls from the latest snapshot of `camera`."""
        if camera.id != self.camera_id:
            self.rewind_panel.hide()
        self.camera_id = camera.id
        self.rewind_panel.show_camera(camera)
        self.rewind_button.setVisible(camera.playback is None and not camera.node)
        self.rewind_button.setChecked(not self.rewind_panel.isHidden())
        is_analysis_visible = self._context.settings.current.window.show_analysis
        self.analysis_button.setChecked(is_analysis_visible)
        for widget in (self.input_panel, self._plot_card):
            widget.setVisible(is_analysis_visible and self.rewind_panel.isHidden())
        self.view.show_camera(camera, self._context.get_camera_alarms(camera.id))
        self.view.set_zones(camera.watch.zones)
        self.back_button.setVisible(len(self._context.cameras) > 1)
        is_only_camera = len(self._context.cameras) == 1
        self.demo_banner.show_message(_DEMO_HELP_TEXT if is_only_camera and camera.name == DEMO_NAME else "")
        self.add_camera_button.setVisible(is_only_camera and not self.demo_banner.get_text())
        self.name_label.setText(format_camera_name(camera.name, camera.node))
        self.status_label.show_status(*get_camera_status(camera))
        self.error_banner.show_message(
            "" if self.view.notice[0] else capitalize_first(camera.cause), "warning"
        )
        self.sensitivity_control.show_camera(camera)
        self.snooze_button.setVisible(camera.playback is None)
        self.close_file_button.setVisible(camera.playback is not None)
        self.transport.setVisible(camera.playback is not None)
        if playback := camera.playback:
            self.transport.show_state(
                camera.state == "playing", playback.position_s, playback.duration_s, playback.speed
            )
        if self._preview_timer.isActive() and not self.input_panel.isHidden():
            inputs = self._context.engine.get_input_preview(camera.id)
            self.input_panel.set_images(
                *((None, None) if self.view.notice[0] else (inputs.sg3i, inputs.patch))
            )

    def resizeEvent(self, event: QResizeEvent) -> None:
        buttons = {
            "Rewind": self.rewind_button,
            "Settings": self.settings_button,
            "Snooze": self.snooze_button,
        }
        for text, button in buttons.items():
            button.setText(f" {text}" if self.width() >= _MIN_FULL_WIDTH_PX else "")
            button.setAccessibleName(text)

    def showEvent(self, event: QShowEvent) -> None:
        self._preview_timer.start()
        self._plot_timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._preview_timer.stop()
        self._plot_timer.stop()

    def _create_header(self) -> QHBoxLayout:
        context = self._context
        self.back_button = create_icon_button("back", "Back to the wall (Esc)", self.grid_requested.emit)
        self.name_label, self.status_label = ElidedLabel(role="heading"), StatusLabel()
        self.sensitivity_control = SensitivityControl()
        self.sensitivity_control.settings_edited.connect(self._apply_settings)
        self.settings_button = create_button(
            "Settings", lambda: open_camera_settings(context, self.camera, self), "settings"
        )
        self.snooze_button = create_button("Snooze", icon_name="snooze")
        self.snooze_button.setToolTip("Snooze, disarm or remove this camera")
        menu = QMenu(self.snooze_button)
        menu.aboutToShow.connect(lambda: populate_camera_menu(menu, context, self.camera, self))
        self.snooze_button.setMenu(menu)
        self.close_file_button = create_button(
            "Close", lambda: remove_camera(context, self.camera, self), "close"
        )
        self.add_camera_button = create_icon_button(
            "add", "Add a camera (Ctrl+N)", self._context.add_camera_requested.emit
        )
        full_screen_button = create_icon_button(
            "fullscreen", "Full screen (F11)", self._context.full_screen_requested.emit
        )
        self.rewind_button = create_button("Rewind", self._toggle_rewind, "replay")
        self.rewind_button.setToolTip("Play the last 2 minutes (R)")
        add_shortcut(self.rewind_button, "R", self.rewind_button.click).setAutoRepeat(False)
        self.analysis_button = create_icon_button(
            "chart", "Show or fold the SG3I and the plot", self._toggle_analysis
        )
        for button in (self.rewind_button, self.analysis_button):
            button.setCheckable(True)
        controls = (
            self.sensitivity_control,
            self.rewind_button,
            self.settings_button,
            self.snooze_button,
            self.close_file_button,
        )
        return create_hbox(
            self.back_button,
            self.name_label,
            4,
            self.status_label,
            None,
            *controls,
            create_hbox(self.add_camera_button, self.analysis_button, full_screen_button, spacing=0),
        )

    def _toggle_rewind(self) -> None:
        if self.rewind_panel.isHidden():
            self.rewind_panel.open_camera(self.camera_id)
            self._context.refresh_state()
        else:
            self.rewind_panel.close_panel()

    def _toggle_analysis(self) -> None:
        self._context.update_window_settings(
            lambda window: window.model_copy(update={"show_analysis": not window.show_analysis})
        )
        self._context.refresh_state()

    def _apply_settings(self, detection_settings: DetectionSettings) -> None:
        self.setFocus()
        self._configure_camera(self.camera, detection_settings)

    def _configure_camera(self, camera: CameraSnapshot, detection_settings: DetectionSettings) -> None:
        """Retry on the same `camera` after an approval, even if an alarm has changed the displayed one."""
        try:
            self._context.configure_camera(camera, detection_settings)
        except PermissionDeniedError as error:
            self._context.permission_requested.emit(
                error.permission, lambda: self._configure_camera(camera, detection_settings)
            )
        except UserError as error:
            self._context.show_error(str(error))

    def _update_plot(self) -> None:
        if self._plot_card.isHidden():
            return
        if self.plot is None:
            # pyqtgraph is slow to import, so it is loaded after the preview is displayed.
            from lightanomaly.ui.widgets.score_plot import ScorePlot

            self.plot = ScorePlot()
            self._plot_layout.addWidget(self.plot)
        # Without a current image, old scores are hidden so that they do not appear to be recent.
        camera, history = (
            self.camera,
            ScoreHistory() if self.view.notice[0] else self._context.engine.get_score_history(self.camera_id),
        )
        if (cache_key := (camera, history.times[-1:])) != self._plot_cache_key:
            self._plot_cache_key = cache_key
            self._plot_score_history(self.plot, camera, history)

    def _plot_score_history(self, plot: "ScorePlot", camera: CameraSnapshot, history: ScoreHistory) -> None:
        """Plot scores against media time for a file, and against age in seconds for a live camera."""
        now = history.times[-1] if history.times else 0.0
        if playback := camera.playback:
            duration_s = min(_PLOT_DURATION_S, playback.duration_s or _PLOT_DURATION_S)
            start_s = max(0.0, playback.position_s - duration_s)
            origin_s = 0.0
            plot.set_tick_formatter(_format_position if duration_s > 8 else format_time)
            plot.set_time_range(start_s, start_s + duration_s)
        else:
            origin_s = now
            plot.set_tick_formatter(_format_age)
            plot.set_time_range(-_PLOT_DURATION_S, 0)
        plot.set_cursor(playback.position_s if playback else None)
        scores = {kind: history.scores.get(kind) or [0.0] * len(history.times) for kind in camera.thresholds}
        legend_notes = {kind: f"{camera.scores.get(kind, 0):.2f}" for kind in scores if history.times}
        if baseline_progress := format_baseline_progress(camera):
            legend_notes[UNUSUAL] = f"({baseline_progress})"
        plot.set_scores([time - origin_s for time in history.times], scores, camera.thresholds, legend_notes)
        plot.set_dismissed_peaks(
            [(time - origin_s, score) for time, kind, score in history.dismissed if kind in scores]
        )
        plot.set_alarms([(time - origin_s, kind) for time, kind in history.alarms])


def _format_position(time_s: float) -> str:
    return format_time(time_s, 0)


def _format_age(time_s: float) -> str:
    return f"{-time_s:g} s ago"
