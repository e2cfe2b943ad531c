"""Plays a live camera's rewind buffer, and saves a moment of it as an incident."""

import math

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import format_local_time
from lightanomaly.ui.incidents.clip_player import ClipPlayer
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import ElidedLabel
from lightanomaly.ui.workers import BackgroundWorker, run_in_background
from lightanomaly.vision.zones import Zone

_INITIAL_REWIND_S = 15.0


class RewindPanel(QWidget):
    """Holds a copy of the buffer while it is open, so that the video does not expire during playback."""

    closed = Signal()

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self._camera_zones: tuple[Zone, ...] = ()
        self.recording: RewindRecording | None = None
        self._load_worker: BackgroundWorker | None = None
        self.player = ClipPlayer()
        self.player.failed.connect(self.player.view.set_placeholder)
        self.time_label = ElidedLabel(role="warning")
        self.save_button = create_button("Save as incident", self._save_incident, "flag")
        footer = create_hbox(
            self.time_label, None, self.save_button, create_button("Back to live", self.close_panel)
        )
        self.setLayout(create_vbox(self.player, footer, stretch_item=self.player))
        self.hide()

    def open_camera(self, camera_id: str) -> None:
        """Show the panel, and play from `_INITIAL_REWIND_S` ago."""
        self._release_recording()
        self.show()
        engine = self._context.local_engine
        self._load_worker = run_in_background(
            self,
            lambda: engine.get_rewind_recording(camera_id, -math.inf, math.inf),
            self._play_recording,
            self.player.view.set_placeholder,
        )

    def close_panel(self) -> None:
        """Hide the panel and release the video."""
        self.hide()
        self.closed.emit()

    def show_camera(self, camera: CameraSnapshot) -> None:
        """Apply the camera's current privacy zones, and show the time of the displayed frame."""
        self._camera_zones = camera.watch.zones
        if self.recording:
            self.player.set_privacy_zones((*self.recording.privacy_zones, *self._camera_zones))
            position_s = self.player.position_s
            suffix = ", reduced frame rate" if self.recording.find_gop(position_s).is_thinned else ""
            self.time_label.setText(
                f"Recorded at {format_local_time(self.recording.to_datetime(position_s))}{suffix}"
            )

    def hideEvent(self, event: QHideEvent) -> None:
        """Close when the page changes or the window closes, but not when it is minimized."""
        if not event.spontaneous():
            self._release_recording()
            self.hide()

    def _release_recording(self) -> None:
        if self._load_worker:
            self._load_worker.cancel()
        self._load_worker = self.recording = None
        self.player.stop()
        self.player.view.set_image(None)
        self.player.view.set_zoom()
        self.player.view.set_placeholder("")
        self.time_label.setText("")
        self.save_button.setEnabled(False)

    def _play_recording(self, recording: RewindRecording | None) -> None:
        self._load_worker, self.recording = None, recording
        if recording is None:
            self.player.view.set_placeholder("This camera has sent no video to rewind")
            return
        source = recording.open_source()
        self.player.set_privacy_zones((*recording.privacy_zones, *self._camera_zones))
        self.player.open_source(
            recording.open_source, source.find_keyframe_before(source.duration_s - _INITIAL_REWIND_S)
        )
        self.save_button.setEnabled(True)

    def _save_incident(self) -> None:
        if recording := self.recording:
            engine, position_s = self._context.local_engine, self.player.position_s
            self.save_button.setEnabled(False)
            run_in_background(
                self,
                lambda: engine.save_rewind_incident(recording, position_s),
                self._on_saved,
                self._on_save_failed,
            )

    def _on_saved(self, incident: Incident) -> None:
        self.close_panel()
        self._context.incident_requested.emit(incident)

    def _on_save_failed(self, error_message: str) -> None:
        self.save_button.setEnabled(self.recording is not None)
        self._context.show_error(error_message)
