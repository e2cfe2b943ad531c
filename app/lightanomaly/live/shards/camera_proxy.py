"""Engine-side proxy of a camera that runs in a shard."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import CameraState
from lightanomaly.live.capture.camera_reader import OFFLINE_TIMEOUT_S
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.shards import messages
from lightanomaly.live.source_state import SourceState
from lightanomaly.utils.errors import UserError
from lightanomaly.video.stream.properties import StreamProperties
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.tamper.detector import TamperState

_FIRST_RESPONSE_TIMEOUT_S = 10.0
"""Time that a new shard may take to respond before its camera is reported as failed."""
_REWIND_TIMEOUT_S = 5.0


class CameraProxy(LiveReader):
    """`LiveReader` whose output, statistics and preview are written by its shard's connection thread."""

    def __init__(self, source_state: SourceState, key: messages.CameraKey) -> None:
        super().__init__(source_state)
        self.key = key
        self.is_started = False
        self._status_expiry_time = time.monotonic() + _FIRST_RESPONSE_TIMEOUT_S
        self._status = messages.CameraStatus()
        self._has_received_frame = self._has_recent_motion = self._is_view_acceptance_pending = False
        self._sent_assignment: messages.CameraAssignment | None = None
        self._rewind_requests: deque[tuple[tuple[float, float], Future[RewindRecording | None]]] = deque()

    def start(self) -> None:
        """Include the camera in the next request to its shard."""
        self.is_started, self._status_expiry_time = True, time.monotonic() + _FIRST_RESPONSE_TIMEOUT_S

    def stop(self) -> None:
        """Omit the camera from the next request, which closes it in the shard."""
        self.source_state.is_closed = True

    def join(self, timeout_s: float) -> None:
        """Return immediately: the proxy has no thread, and `ShardManager.stop` joins the shard."""

    def get_status(self) -> tuple[CameraState, str]:
        """Return the shard's last reported status, or "failed" if that report has expired."""
        if time.monotonic() > self._status_expiry_time:
            return "failed", "the process that watches it does not answer"
        return self._apply_overload_status(self._status.state, self._status.error_message)

    @property
    def has_current_frames(self) -> bool:
        return time.monotonic() <= self._status_expiry_time and super().has_current_frames

    @property
    def tamper_state(self) -> TamperState:
        return self._status.tamper_state

    @property
    def main_stream_error(self) -> str:
        return self._status.main_stream_error

    @property
    def reference_error(self) -> str:
        return self._status.reference_error

    @property
    def has_received_frame(self) -> bool:
        return self._has_received_frame

    @property
    def stream_properties(self) -> StreamProperties:
        return self._status.stream_properties

    @property
    def detected_rotation(self) -> Rotation:
        return self._status.detected_rotation

    def has_recent_motion(self, now: float) -> bool:
        return self._has_recent_motion

    def accept_view(self) -> None:
        """Forward the acceptance with the next request."""
        self._is_view_acceptance_pending = True

    def copy_rewind_recording(self, since: float, until: float) -> RewindRecording | None:
        """Fetch the video from the shard. Raises UserError if it does not respond in time."""
        future: Future[RewindRecording | None] = Future()
        self._rewind_requests.append(((since, until), future))
        try:
            return future.result(_REWIND_TIMEOUT_S)
        except TimeoutError:
            name = self.source_state.camera.name
            raise UserError(f"The process of {name} sent no video within {_REWIND_TIMEOUT_S:g} s") from None

    def populate_request(self, request: messages.ShardRequest) -> None:
        """Add this camera's configuration changes and preview requests to `request`."""
        source_state, sent_assignment = self.source_state, self._sent_assignment
        config = source_state.config
        if not (sent_assignment and sent_assignment.config is config):
            baseline = config.pipeline_config.motion_baseline
            self._sent_assignment = messages.CameraAssignment(
                config,
                should_replace_baseline=not sent_assignment
                or sent_assignment.config.pipeline_config.motion_baseline is not baseline,
            )
            request.assignments[self.key] = self._sent_assignment
        request.rewind_limits_bytes[self.key] = source_state.rewind_buffer.limit_bytes
        if self._rewind_requests:
            request.rewind_intervals[self.key] = self._rewind_requests[0][0]
        if size_px := source_state.preview_buffer.take_requested_size():
            request.preview_sizes_px[self.key] = size_px
        if source_state.is_input_preview_requested:
            request.input_preview_keys.append(self.key)
        if self._is_view_acceptance_pending:
            self._is_view_acceptance_pending = False
            request.accepted_view_keys.append(self.key)

    def apply_response(self, response: messages.ShardResponse) -> None:
        """Copy this camera's status, output and previews from `response`."""
        source_state, key = self.source_state, self.key
        self._status_expiry_time = time.monotonic() + OFFLINE_TIMEOUT_S
        if key in response.rewind_recordings:
            self._rewind_requests.popleft()[1].set_result(response.rewind_recordings[key])
        if status := response.statuses.get(key):
            self._status, self.frame_size = status, status.frame_size
            self._has_received_frame |= status.has_received_frame
            if status.state == "offline":
                source_state.preview_buffer.clear_preview()
                source_state.preview_buffer.set_last_preview(response.last_previews.get(key))
        if update_faults := response.updates.get(key):
            source_state.stats.apply_delta(update_faults.stats_delta)
            source_state.output.latest_detections = update_faults.latest_detections
            self._has_recent_motion = update_faults.has_recent_motion
            for time_s, scores in update_faults.score_points:
                source_state.output.truncate_score_history(time_s)
                source_state.output.score_history.append((time_s, scores))
            source_state.output.alarm_markers.extend(update_faults.alarm_markers)
            source_state.output.dismissed_peaks.extend(update_faults.dismissed_peaks)
        source_state.preview_buffer.set_remote_preview(response.previews.get(key))
        if (input_preview := response.input_previews.get(key)) and self._sent_assignment:
            source_state.output.set_input_preview(input_preview, self._sent_assignment.config.zones)

    def apply_baseline(self, arrays: dict[str, Any]) -> None:
        """Adopt the shard's baseline, unless it has an outdated config. Requires `SourceManager.lock`."""
        sent_assignment = self._sent_assignment
        if sent_assignment and sent_assignment.config is self.source_state.config:
            config = sent_assignment.config.replace_baseline(MotionBaseline(arrays))
            self.source_state.set_config(config)
            self._sent_assignment = replace(sent_assignment, config=config)

    def handle_shard_exit(self) -> None:
        """Reset synchronization: the next shard needs the full configuration, and its media time restarts."""
        self._sent_assignment = None
        self.source_state.preview_buffer.set_last_preview(None)
        self._status = messages.CameraStatus(
            "failed", "the process that watched it ended, and is being restarted"
        )
        self.source_state.preview_buffer.clear_preview()
        self.source_state.output.score_history.clear()
        self.source_state.output.alarm_markers.clear()
        self.source_state.output.dismissed_peaks.clear()
