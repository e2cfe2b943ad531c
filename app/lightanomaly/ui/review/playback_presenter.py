"""Connects a `RecordingPlayer` to the frame view, SG3I view, time labels and transport bar."""

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QCheckBox

from lightanomaly.export.ranges import get_event_boxes
from lightanomaly.review.player import DisplayedFrame, RecordingPlayer
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.review.roi_selector import RoiSelector
from lightanomaly.ui.theme import create_font
from lightanomaly.ui.widgets.controls import add_shortcut
from lightanomaly.ui.widgets.frame_view import BoxOverlay, FrameView
from lightanomaly.ui.widgets.text import ElidedLabel, set_accessible_description
from lightanomaly.ui.widgets.transport import TransportBar
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.filename_timestamps import format_timestamp
from lightanomaly.video.file.metadata import to_display_text

_POLL_INTERVAL_MS = 30
_MIN_RENDER_SIZE_PX = 320


class PlaybackPresenter(QObject):
    """Owns the playback widgets, which the page lays out, and polls the player while the page is visible."""

    position_changed = Signal(float, bool)
    """Emitted with the position in seconds, and whether it results from a seek."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.frame_view, self.sg3i_view, self.transport = RoiSelector(), FrameView(), TransportBar()
        set_accessible_description(
            self.sg3i_view, "Three grey frames as red, green and blue: what is still stays grey"
        )
        self.time_label, self.date_label, self.filename_label = (
            ElidedLabel(),
            ElidedLabel(role="muted"),
            ElidedLabel(role="muted"),
        )
        self.time_label.setFont(create_font(22, bold=True))
        self.filename_label.setFont(create_font(11))
        self.skip_static_checkbox = QCheckBox("Skip quiet parts")
        set_accessible_description(self.skip_static_checkbox, "Play only where something moves (Q)")
        self.skip_static_checkbox.toggled.connect(self._update_skip_policy)
        add_shortcut(self.skip_static_checkbox, "Q", self.skip_static_checkbox.toggle)
        self.player: RecordingPlayer | None = None
        self.displayed_frame: DisplayedFrame | None = None
        self._view_model: RecordingViewModel | None = None
        self._stop_at_s: float | None = None
        self.transport.play_requested.connect(self.set_playing)
        self.transport.seek_requested.connect(self.seek)
        self.transport.step_requested.connect(
            lambda frame_count: self.player and self.player.controller.step_frames(frame_count)
        )
        self.transport.speed_requested.connect(
            lambda speed: self.player and self.player.controller.set_speed(speed)
        )
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._poll_player)

    @property
    def position_s(self) -> float:
        """Playback position in the recording; 0 without a player."""
        return self.player.controller.position_s if self.player else 0.0

    def set_active(self, is_active: bool) -> None:
        """Start polling, or stop polling and pause."""
        if is_active:
            self._timer.start()
        else:
            self._timer.stop()
            self.set_playing(False)

    def set_view_model(self, view_model: RecordingViewModel | None, start_s: float | None = None) -> None:
        """Display `view_model`. With `start_s`, create a new player at that position."""
        previous_view_model, self._view_model = self._view_model, view_model
        if start_s is not None or not view_model:
            self.close(should_wait=False)
        if not view_model:
            return
        zones = view_model.parameters.watch.zones
        self.player = player = self.player or RecordingPlayer(view_model.recording)
        player.set_recording(view_model.recording)
        player.zones = zones
        self.frame_view.set_zones(zones)
        self.frame_view.set_region(view_model.region)
        self._update_skip_policy()
        if start_s is not None or (
            previous_view_model and previous_view_model.parameters.watch.zones != zones
        ):
            self.seek(self.position_s if start_s is None else start_s)
        elif self.displayed_frame:
            self._update_overlays(self.displayed_frame, view_model)

    def close(self, should_wait: bool = True) -> None:
        """Close the player and clear the views. With `should_wait`, join the player's thread."""
        if self.player:
            self.player.close(should_wait)
        self.player = self.displayed_frame = None
        for widget in (self.frame_view, self.sg3i_view):
            widget.set_image(None)

    def set_playing(self, is_playing: bool = True) -> None:
        """Play or pause, cancelling the stop time of `play_interval`."""
        self._stop_at_s = None
        if self.player:
            self.player.controller.set_playing(is_playing)

    def seek(self, time_s: float) -> None:
        """Move to `time_s`, cancelling the stop time of `play_interval`."""
        self._stop_at_s = None
        if self.player:
            self.player.max_size_px = max(_MIN_RENDER_SIZE_PX, self.frame_view.get_display_size_px())
            self.player.controller.seek(time_s)
            self.position_changed.emit(self.player.controller.position_s, True)

    def play_interval(self, start_s: float, end_s: float) -> None:
        """Play from `start_s` and pause at `end_s`."""
        self.seek(start_s)
        self.set_playing()
        self._stop_at_s = end_s
        self._update_skip_policy()

    def _update_skip_policy(self) -> None:
        if self.player and (view_model := self._view_model):
            should_skip = self.skip_static_checkbox.isChecked()
            # Nothing is skipped during `play_interval`, so that an event keeps its lead-in.
            self.player.skip_policy = lambda time_s: (
                view_model.find_next_activity(time_s) if should_skip and self._stop_at_s is None else time_s
            )

    def _poll_player(self) -> None:
        if not ((player := self.player) and (view_model := self._view_model)):
            return
        position_s = player.controller.position_s
        if self._stop_at_s is not None and position_s >= self._stop_at_s:
            self.set_playing(False)
        player.max_size_px = max(_MIN_RENDER_SIZE_PX, self.frame_view.get_display_size_px())
        self.transport.show_state(
            player.controller.is_playing, position_s, view_model.recording.duration_s, player.controller.speed
        )
        self.position_changed.emit(position_s, False)
        if (displayed_frame := player.displayed_frame) and displayed_frame is not self.displayed_frame:
            self.displayed_frame = displayed_frame
            self.frame_view.set_image(displayed_frame.rgb)
            self.sg3i_view.set_image(displayed_frame.sg3i)
            self._update_overlays(displayed_frame, view_model)

    def _update_overlays(self, displayed_frame: DisplayedFrame, view_model: RecordingViewModel) -> None:
        time_s, recording = displayed_frame.time_s, view_model.recording
        segment, timestamp = recording.find_segment(time_s), recording.to_timestamp(time_s)
        self.frame_view.set_notice(
            *(("No picture", displayed_frame.error_message) if displayed_frame.error_message else ())
        )
        alarms = get_event_boxes(time_s, view_model.events, view_model.scores)
        boxes = [record.box for record in view_model.scores.get_records_at(time_s)]
        other_overlays = [BoxOverlay(box) for box in boxes if all(box != alarm for alarm, _ in alarms)]
        self.frame_view.set_overlays(
            [*other_overlays, *(BoxOverlay(box, label, is_alarm=True) for box, label in alarms)]
        )
        self.time_label.setText(
            format_time(time_s) if timestamp is None else format_timestamp(timestamp, "%H:%M:%S.%f")[:10]
        )
        self.date_label.setText(
            "No clock time" if timestamp is None else format_timestamp(timestamp, "%a %d %b %Y")
        )
        self.filename_label.setText(to_display_text(segment.video.path.name))
