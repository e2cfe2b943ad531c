"""Plays a video file into the live engine. No frame is dropped, so it finds the same events as a scan."""

import contextlib
import threading
import time

from lightanomaly.live.analysis.scheduler import AnalysisScheduler, FrameQueue
from lightanomaly.live.api.snapshots import CameraState, PlaybackSnapshot
from lightanomaly.live.capture.reader import ThreadReader
from lightanomaly.live.orientation import detect_file_orientation
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.playback import PlaybackController, PlaybackSink
from lightanomaly.vision.frame_rate import LOW_FRAME_RATE_MESSAGE

_CAPACITY_POLL_S = 0.1
"""Interval at which a wait for queue capacity checks for playback commands."""


class FileReader(ThreadReader, PlaybackSink):
    """Passes each frame to the preview and the analysis queue. Any thread may command `controller`."""

    def __init__(self, frame_queue: FrameQueue, scheduler: AnalysisScheduler, source: FileSource) -> None:
        super().__init__(frame_queue, scheduler)
        self._source = source
        self._previous_time_s: float | None = None
        self._has_failed = False
        self._error_message = ""
        self.controller = PlaybackController(self, source.header_duration_s, can_drop_frames=False)
        self.controller.seek(0.0)
        self.controller.set_playing(True)
        self.frame_size = source.size
        self.source_state.preview_buffer.wake_reader = self.controller.wake_sink

    def start(self) -> None:
        """Start playing, and measure the duration on another thread if the header has none."""
        super().start()
        if not self.controller.duration_s:
            threading.Thread(target=self._measure_duration, name="measure", daemon=True).start()

    def stop(self) -> None:
        """Stop playing, without waiting for the thread."""
        super().stop()
        self.controller.stop()

    def get_status(self) -> tuple[CameraState, str]:
        """Return the playback state and any error. It is `playing` until the last frame is analyzed."""
        analysis_error = self.source_state.output.error_message
        if self._has_failed or analysis_error:
            return "failed", analysis_error or self._error_message
        is_playing, has_ended = self.controller.is_playing, self.controller.has_ended
        if has_ended and self.frame_queue.is_idle:
            return "ended", self._error_message
        warning = f"it has {LOW_FRAME_RATE_MESSAGE}" if self._frame_rate_monitor.is_too_slow else ""
        return "playing" if is_playing or has_ended else "paused", self._error_message or warning

    def get_playback_state(self) -> PlaybackSnapshot:
        """Return the position, duration and speed."""
        return PlaybackSnapshot(
            position_s=self.controller.position_s,
            duration_s=self.controller.duration_s,
            speed=self.controller.speed,
            too_slow=self._frame_rate_monitor.is_too_slow,
        )

    def present_frame(self, frame: VideoFrame) -> None:
        """Submit `frame` for preview and, if it is sampled, for analysis. Blocks while the queue is full."""
        if self._previous_time_s is not None and self.controller.is_playing:
            elapsed_s = (frame.time_s - self._previous_time_s) / self.controller.speed
            self.source_state.stats.connected_s += elapsed_s
        self._previous_time_s = frame.time_s
        self.source_state.preview_buffer.submit_frame(frame)
        self._frame_rate_monitor.add_frame(frame.time_s, frame.to_gray)
        if self._sample_frame(frame):
            while not self._scheduler.wait_for_capacity(self.frame_queue, _CAPACITY_POLL_S):
                if self.controller.is_interrupted:
                    return
            frame.arrival_s = time.monotonic()
            self._scheduler.enqueue_frame(self.frame_queue, frame)

    def on_seek(self) -> None:
        """Discard the queued frames of the previous position."""
        self._previous_time_s, self._has_failed = None, False
        self._frame_rate_monitor.skip_interval()
        self._scheduler.clear_queue(self.frame_queue)

    def on_idle(self) -> None:
        """Serve a preview request that arrived between frames."""
        self.source_state.preview_buffer.render_pending_preview()

    def on_end(self) -> None:
        """Record any corruption or truncation, and flush the pipeline's open events."""
        read_error = self._source.read_report.describe_error(self._source.header_duration_s)
        self._error_message = read_error or self._error_message
        self._scheduler.enqueue_frame(self.frame_queue, None)

    def on_error(self, error: Exception) -> None:
        """Enter the `failed` state until the next seek."""
        is_expected = isinstance(error, UserError)
        self._error_message = str(error) if is_expected else self._log_unexpected_error(error)
        self._has_failed = True

    def _measure_duration(self) -> None:
        with contextlib.suppress(UserError):
            self.controller.duration_s = self._source.duration_s

    def _run_read_loop(self) -> None:
        with self._source:
            # Playback reports any error in reading the file.
            with contextlib.suppress(UserError):
                detect_file_orientation(
                    self._source.path, self.source_state.config, self.source_state.orientation_detector
                )
            self.controller.run(self._source)
        self._scheduler.clear_queue(self.frame_queue)
