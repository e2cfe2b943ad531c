"""Widget that plays a video file or buffered packets without analyzing it."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from lightanomaly.ui.widgets.controls import create_vbox
from lightanomaly.ui.widgets.transport import TransportBar
from lightanomaly.ui.widgets.zoom_view import ZoomView
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.playback import PlaybackController, PlaybackSink
from lightanomaly.video.source import SeekableSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_POLL_INTERVAL_MS = 30


class _ClipRenderer(PlaybackSink):
    """Converts the presented frame to `image`, on the worker thread that owns the file."""

    def __init__(self, max_size_px: int = 640) -> None:
        self.controller = PlaybackController(self, None, can_drop_frames=True)
        self.max_size_px = max_size_px
        self.image: Image | None = None
        self._frame: VideoFrame | None = None
        self._rendered_size_px = 0

    def play_source(self, open_source: Callable[[], SeekableSource]) -> None:
        """Open the source, and run the controller until it is stopped or the worker is cancelled."""
        with open_source() as source:
            self.controller.duration_s = source.duration_s
            self.controller.run(source)

    def present_frame(self, frame: VideoFrame) -> None:
        """Convert `frame` at the current display size."""
        self._frame, self._rendered_size_px = frame, self.max_size_px
        self.image = frame.to_rgb(self._rendered_size_px)

    def on_idle(self) -> None:
        """Stop if the worker was cancelled, and convert the frame again if the view was resized."""
        if is_cancelled():
            self.controller.stop()
        elif self._frame and self._rendered_size_px != self.max_size_px:
            self.present_frame(self._frame)


class ClipPlayer(QWidget):
    """Frame view with a transport bar. Call `stop` before it is deleted."""

    failed = Signal(str)
    """Emitted with the error message if the clip cannot be read."""

    def __init__(self, placeholder: str = "") -> None:
        super().__init__()
        self.view, self.transport = ZoomView(placeholder), TransportBar()
        self.setLayout(create_vbox(self.view, self.transport, stretch_item=self.view))
        self._renderer = _ClipRenderer()
        self._worker: BackgroundWorker | None = None
        self._displayed_image: Image | None = None
        self._privacy_zones: tuple[Zone, ...] = ()
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._poll_renderer)
        transport = self.transport
        transport.setEnabled(False)
        transport.play_requested.connect(lambda is_playing: self._controller.set_playing(is_playing))
        transport.seek_requested.connect(lambda time_s: self._controller.seek(time_s))
        transport.step_requested.connect(lambda frame_count: self._controller.step_frames(frame_count))
        transport.speed_requested.connect(lambda speed: self._controller.set_speed(speed))

    @property
    def _controller(self) -> PlaybackController:
        return self._renderer.controller

    @property
    def position_s(self) -> float:
        """Playback position in the clip."""
        return self._controller.position_s

    @property
    def is_playing(self) -> bool:
        """False while paused, and at the end of the clip."""
        return self._controller.is_playing

    @property
    def has_ended(self) -> bool:
        """Whether the last frame has been displayed."""
        return self._controller.has_ended

    def set_privacy_zones(self, zones: tuple[Zone, ...]) -> None:
        """Mask the privacy zones among `zones` in every frame, including the displayed one."""
        if zones != self._privacy_zones:
            self._privacy_zones, self._displayed_image = zones, None

    def play_from(self, start_s: float) -> None:
        """Seek to `start_s` and play."""
        self._controller.seek(start_s)
        self._controller.set_playing(True)

    def open_clip(self, path: Path, start_s: float = 0.0) -> None:
        """Play `path` from `start_s`, at the speed of the previous clip."""
        self.open_source(lambda: FileSource(path), start_s)

    def open_source(self, open_source: Callable[[], SeekableSource], start_s: float = 0.0) -> None:
        """Play the source that `open_source` returns on the worker thread, from `start_s`."""
        self.stop()
        speed = self._controller.speed
        self._renderer = renderer = _ClipRenderer(self.view.get_display_size_px())
        self._controller.set_speed(speed)
        self.play_from(start_s)
        self._worker = run_in_background(
            self, lambda: renderer.play_source(open_source), on_error=self._on_failed
        )
        self._worker.is_continuous = True
        self.transport.setEnabled(True)
        self._timer.start()

    def stop(self) -> None:
        """Stop playback and release the file. The view keeps its last image."""
        self._timer.stop()
        self.transport.setEnabled(False)
        self._controller.stop()
        if self._worker:
            self._worker.cancel()
        self._worker = self._displayed_image = None

    def _on_failed(self, error_message: str) -> None:
        self.stop()
        self.failed.emit(error_message)

    def _poll_renderer(self) -> None:
        self._renderer.max_size_px = self.view.get_display_size_px()
        if (image := self._renderer.image) is not None and image is not self._displayed_image:
            self._displayed_image = image
            self.view.set_image(apply_privacy_masks(image, self._privacy_zones))
            self.view.set_overlays(())
        controller = self._controller
        self.transport.show_state(
            controller.is_playing, controller.position_s, controller.duration_s, controller.speed
        )
