"""Base classes of camera and file readers."""

import logging
import threading
from abc import ABC, abstractmethod

from lightanomaly.live.analysis.output import LatestDetections
from lightanomaly.live.analysis.scheduler import AnalysisScheduler, FrameQueue
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import CameraSnapshot, CameraState, PlaybackSnapshot, TrackedBox
from lightanomaly.live.sampling_policy import SamplingPolicy
from lightanomaly.live.source_state import SourceState
from lightanomaly.utils.url import redact_text
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.stream.properties import StreamProperties
from lightanomaly.video.urls import redact_url
from lightanomaly.vision.frame_rate import FrameRateMonitor
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.tamper.detector import TamperState

_log = logging.getLogger(__name__)


class SourceReader(ABC):
    """Interface through which the engine controls and inspects one open source."""

    def __init__(self, source_state: SourceState) -> None:
        self.source_state = source_state
        self.frame_size: tuple[int, int] | None = None
        """Width and height in pixels; None until known."""
        self._redacted_source = redact_url(source_state.camera.source)

    @abstractmethod
    def start(self) -> None:
        """Start reading."""

    @abstractmethod
    def stop(self) -> None:
        """Request shutdown without blocking."""

    @abstractmethod
    def join(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for reading to end."""

    @abstractmethod
    def get_status(self) -> tuple[CameraState, str]:
        """Return the current state and an explanation, which is empty for a healthy source."""

    @property
    def has_current_frames(self) -> bool:
        """False while the latest frame would be stale."""
        return self.get_status()[0] != "offline"

    @property
    def is_lights_out(self) -> bool:
        """Whether the image is black, and the camera's settings expect that."""
        return False

    @property
    def stream_properties(self) -> StreamProperties:
        """The measured codec, frame rate and keyframe interval of a camera."""
        return StreamProperties()

    @property
    def detected_rotation(self) -> Rotation:
        """The clockwise rotation that is applied unless `watch.rotate` is set."""
        return self.source_state.orientation_detector.rotation

    def get_playback_state(self) -> PlaybackSnapshot | None:
        """Return the playback state of a file, or None for a camera."""
        return None

    def get_camera_snapshot(self) -> CameraSnapshot:
        """Return the source's current state as an API model."""
        source_state, pipeline_config = self.source_state, self.source_state.pipeline_config
        state, error_message = self.get_status()
        detections = (
            LatestDetections()
            if state in ("connecting", "offline", "failed")
            else source_state.output.latest_detections
        )
        return CameraSnapshot(
            id=source_state.id,
            name=source_state.camera.name,
            source=self._redacted_source,
            saved=source_state.config.is_saved,
            state=state,
            cause=error_message,
            duty=source_state.config.arming_state,
            snoozed_s=source_state.config.get_snooze_remaining_s(),
            kind_duty={
                kind: source_state.config.get_kind_arming_state(kind) for kind in pipeline_config.thresholds
            },
            kind_snoozed_s={
                kind: remaining_s
                for kind in pipeline_config.thresholds
                if (remaining_s := source_state.config.get_snooze_remaining_s(kind))
            },
            schedule=source_state.camera.schedule,
            instructions=source_state.camera.instructions,
            size=self.frame_size,
            stream=self.stream_properties,
            model=pipeline_config.bundle.manifest.name,
            watch=source_state.camera.watch,
            thresholds=pipeline_config.thresholds,
            scores=dict(detections.scores),
            sightings=tuple(
                TrackedBox(track=track_id, box=box, scores=dict(track_scores))
                for track_id, box, track_scores in detections.tracks
            ),
            motion=detections.motion_fraction,
            learned=pipeline_config.baseline_progress,
            teaching=source_state.baseline_fit_progress,
            analysed_hz=source_state.stats.compute_rate_hz(source_state.stats.step_count),
            dropped=source_state.stats.dropped_count,
            lag_p95_s=source_state.stats.lag_p95_s,
            playback=self.get_playback_state(),
            has_active_kinds=bool(pipeline_config.active_kinds),
            awaiting_baseline=source_state.config.is_awaiting_baseline,
            detected_rotation=self.detected_rotation,
            lights_out=self.is_lights_out,
        )


class LiveReader(SourceReader):
    """A live camera, read in this process or in a shard."""

    @property
    @abstractmethod
    def tamper_state(self) -> TamperState:
        """Latest result of tamper detection."""

    @property
    @abstractmethod
    def main_stream_error(self) -> str:
        """Why the main stream is not connected; empty if it is, or if the camera has none."""

    @property
    @abstractmethod
    def reference_error(self) -> str:
        """Why the stored reference view could not be read or written; empty if it could."""

    @property
    @abstractmethod
    def has_received_frame(self) -> bool:
        """Whether the camera has delivered a valid frame since it was opened."""

    @abstractmethod
    def has_recent_motion(self, now: float) -> bool:
        """Return whether the camera had motion shortly before the monotonic time `now`."""

    @abstractmethod
    def accept_view(self) -> None:
        """Make the current view the reference for tamper detection."""

    @property
    def is_lights_out(self) -> bool:
        return self.source_state.camera.lights_go_out and self.tamper_state == "black"

    def copy_rewind_recording(self, since: float, until: float) -> RewindRecording | None:
        """Return the buffered video between two `time.time()` values, or None if there is none."""
        return self.source_state.rewind_buffer.copy_recording(since, until)

    def _apply_overload_status(self, state: CameraState, error_message: str) -> tuple[CameraState, str]:
        if state == "live" and self.source_state.stats.is_overloaded:
            return "overloaded", "this computer cannot keep up, and drops frames"
        return state, error_message


class ThreadReader(SourceReader):
    """A reader with a dedicated thread, the only one that accesses its video source."""

    def __init__(self, frame_queue: FrameQueue, scheduler: AnalysisScheduler) -> None:
        super().__init__(frame_queue.processor.source_state)
        self.frame_queue, self._scheduler = frame_queue, scheduler
        frame_queue.processor.job_runner.on_job_done = lambda: scheduler.notify_verdict(frame_queue)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._run_read_loop, name=f"read {self.source_state.id}", daemon=True
        )
        self._last_tick: int | None = None
        self._frame_rate_monitor = FrameRateMonitor()

    def start(self) -> None:
        """Start the reader thread."""
        self._thread.start()

    def stop(self) -> None:
        """Request shutdown. A thread blocked on a stalled socket exits when the socket times out."""
        self._stop_event.set()
        self.source_state.is_closed = True
        self._scheduler.clear_queue(self.frame_queue)

    def join(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the reader thread to exit."""
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    @abstractmethod
    def _run_read_loop(self) -> None: ...

    @property
    def _sampling_policy(self) -> SamplingPolicy:
        """Changes when the source's model is switched."""
        return self.source_state.pipeline_config.sampling_policy

    def _sample_frame(self, frame: VideoFrame) -> bool:
        """Return whether the pipeline samples this frame. Other frames are never queued."""
        previous_tick, self._last_tick = self._last_tick, self._sampling_policy.get_tick_index(frame.time_s)
        return frame.is_discontinuity or self._last_tick != previous_tick

    def _log_unexpected_error(self, error: Exception) -> str:
        """Log and return a redacted message. The traceback is omitted because it can contain credentials."""
        error_message = redact_text(f"reading failed: {error!r}")
        _log.error("%s: %s", self.source_state.camera.name, error_message)
        return error_message
