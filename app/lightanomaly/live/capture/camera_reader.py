"""Reads a live camera, runs tamper detection, and reconnects until the reader is stopped."""

import time
import traceback
from dataclasses import replace

from lightanomaly.live.analysis.scheduler import MAX_QUEUE_DELAY_S, AnalysisScheduler, FrameQueue
from lightanomaly.live.api.snapshots import CameraState
from lightanomaly.live.capture.freeze_probe import FreezeProbe
from lightanomaly.live.capture.main_stream_reader import MainStreamReader
from lightanomaly.live.capture.reader import LiveReader, ThreadReader
from lightanomaly.live.capture.view_monitor import ViewMonitor
from lightanomaly.live.credentials import resolve_camera_url
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.thread_priority import set_batch_scheduling
from lightanomaly.video.factory import open_source
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import EncodedPacket
from lightanomaly.video.sound_track import AudioPacket
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.properties import StreamMeter, StreamProperties
from lightanomaly.video.stream.source import DecodePolicy
from lightanomaly.video.urls import get_source_kind
from lightanomaly.vision.frame_rate import (
    LOW_FRAME_RATE_MESSAGE,
    FrameRateMonitor,
)
from lightanomaly.vision.tamper.detector import TamperState

OFFLINE_TIMEOUT_S = 4.0
"""A camera is offline when its latest valid frame is this old, regardless of the socket state."""
_FIRST_FRAME_TIMEOUT_S = 8.0
"""A new camera is "connecting" for this long before it is reported as offline."""
_RECONNECT_DELAY_S = 1.5
_AUTH_FAILURE_DELAY_S = 8.0
"""Reconnect delay after a rejected login, because cameras lock accounts after repeated failures."""
_MIN_DECODE_WINDOW_S = 0.6
"""During load shedding, a static camera decodes this long after each keyframe."""
_CORRUPTION_WINDOW_S = 6.0
"""Time constant of the moving average of corrupt frames."""
_PACKET_LOSS_START_FRACTION = 0.5
"""Fraction of time with corrupt frames above which packet loss is reported."""
_PACKET_LOSS_END_FRACTION = 0.25
"""Lower than the start fraction, so that the fault does not flap."""
_MAX_LAG_S = 6.0
"""Reconnect to discard the backlog when a frame lags by more than this."""
_STATUS_BY_TAMPER_STATE: dict[TamperState, tuple[CameraState, str]] = {
    "black": ("covered", "the picture is black: the lens is covered, or the lights are out"),
    "covered": ("covered", "the scene is hidden: the lens is covered, sprayed or blocked"),
    "partly covered": ("covered", "half of the scene or more is hidden"),
    "blurred": ("covered", "the picture is blurred: the lens is dirty, sprayed or out of focus"),
    "moved": ("moved", "camera tamper: view changed"),
    "frozen": ("frozen", "the camera repeats one picture"),
}


class CameraReader(ThreadReader, LiveReader):
    """Decodes one camera on a dedicated thread and fills its frame queue, preview and pre-event buffer."""

    def __init__(self, frame_queue: FrameQueue, scheduler: AnalysisScheduler) -> None:
        super().__init__(frame_queue, scheduler)
        self._view_monitor = ViewMonitor(self.source_state)
        self._tamper_detector = self._view_monitor.detector
        self._start_time = time.monotonic()
        self._time_offset_s: float | None = None
        self._latest_media_time_s = -1.0
        self._last_valid_frame_time: float | None = None
        self._last_packet_time = 0.0
        self._error_message = ""
        self._is_last_frame_corrupt = False
        self._corrupt_fraction = 0.0
        """Recent fraction of time in which frames were corrupt and therefore not analyzed."""
        self._has_packet_loss = False
        self._stream_meter = StreamMeter()
        assert self.source_state.clip_recorder
        self._clip_recorder = self.source_state.clip_recorder
        self._main_stream_reader: MainStreamReader | None = None

    @property
    def main_stream_error(self) -> str:
        return self._clip_recorder.main_error_message

    @property
    def has_received_frame(self) -> bool:
        return self._last_valid_frame_time is not None

    @property
    def tamper_state(self) -> TamperState:
        return self._tamper_detector.state

    @property
    def reference_error(self) -> str:
        return self._view_monitor.error_message

    @property
    def stream_properties(self) -> StreamProperties:
        return self._stream_meter.properties

    def has_recent_motion(self, now: float) -> bool:
        return self.frame_queue.has_recent_motion(now)

    def accept_view(self) -> None:
        self._tamper_detector.accept_view()

    def get_status(self) -> tuple[CameraState, str]:
        """Return the most severe current condition: connection, analysis, tampering, then overload."""
        now = time.monotonic()
        if self._error_message:
            return "offline", self._error_message
        if self._last_valid_frame_time is None:
            is_connecting = now - self._start_time < _FIRST_FRAME_TIMEOUT_S
            return ("connecting", "") if is_connecting else ("offline", "no picture has arrived")
        if now - self._last_valid_frame_time > OFFLINE_TIMEOUT_S:
            if self._is_last_frame_corrupt:
                return "offline", "the picture arrives damaged: the network loses packets"
            if now - self._last_packet_time > OFFLINE_TIMEOUT_S / 2:
                return "offline", "the camera stopped sending"
            return "overloaded", "pictures arrive, but none has been decoded in time"
        if self.source_state.output.error_message:
            return "failed", f"the analysis fails: {self.source_state.output.error_message}"
        if self._tamper_detector.state in _STATUS_BY_TAMPER_STATE:
            return _STATUS_BY_TAMPER_STATE[self._tamper_detector.state]
        if self._tamper_detector.is_undecided:
            return "connecting", ""
        if self._has_packet_loss:
            return "overloaded", "the network loses packets, and most pictures arrive damaged"
        if self._frame_rate_monitor.is_too_slow:
            return "overloaded", f"the camera sends {LOW_FRAME_RATE_MESSAGE}"
        return self._apply_overload_status("live", "")

    def _run_read_loop(self) -> None:
        delay_s = 0.0
        set_batch_scheduling()
        while not self._stop_event.wait(delay_s):
            self._time_offset_s = None
            self._frame_rate_monitor, self._stream_meter = FrameRateMonitor(), StreamMeter()
            delay_s = 0.0
            try:
                self._read_connection()
            except UserError as error:
                # The traceback forms a reference cycle that would retain the decoder until a full garbage
                # collection.
                traceback.clear_frames(error.__traceback__)
                is_auth_failure = isinstance(error, SourceError) and error.code == "wrong_password"
                self._error_message = str(error)
                delay_s = _AUTH_FAILURE_DELAY_S if is_auth_failure else _RECONNECT_DELAY_S
            except Exception as error:
                self._error_message, delay_s = self._log_unexpected_error(error), _RECONNECT_DELAY_S
            self.source_state.preview_buffer.clear_preview()
            if self._time_offset_s is not None and not self._stop_event.is_set():
                self._scheduler.enqueue_frame(self.frame_queue, None)
            self._clip_recorder.sub_buffer.end_connection()

    def start(self) -> None:
        """Start the reader threads of the analyzed stream and of the main stream."""
        super().start()
        if (camera := self.source_state.camera).main_source:
            self._main_stream_reader = MainStreamReader(
                camera,
                self._clip_recorder,
                lambda: self._clip_recorder.sub_buffer.is_connected,
                self._stop_event,
            )
            self._main_stream_reader.thread.start()

    def join(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for both reader threads to exit."""
        deadline = time.monotonic() + timeout_s
        super().join(timeout_s)
        if self._main_stream_reader:
            self._main_stream_reader.thread.join(max(0.0, deadline - time.monotonic()))

    def stop(self) -> None:
        """Request shutdown and submit open clips as partial."""
        super().stop()
        self._clip_recorder.end_connections()

    def _read_connection(self) -> None:
        """Read one connection. Return when reconnecting may help: a frozen image or a backlog."""
        source_state = self.source_state
        policy = DecodePolicy(
            self._is_frame_needed, self._get_max_decode_delay_s, self._scheduler.cooperative_lock
        )
        has_sound = source_state.camera.record_sound and not source_state.camera.main_source
        with open_source(
            resolve_camera_url(source_state.camera),
            self._buffer_packet,
            decode_policy=policy,
            on_audio_packet=self._buffer_audio_packet if has_sound else None,
        ) as source:
            previous_arrival: float | None = None
            has_discontinuity, is_webcam = True, get_source_kind(source_state.camera.source) == "webcam"
            freeze_probe = FreezeProbe(source_state.camera, self._tamper_detector.freeze_detector)
            decode_resume_time = time.monotonic()
            for frame in source.read_frames():
                if self._stop_event.is_set():
                    return
                now = frame.arrival_s
                frame.time_s = self._to_camera_time(frame.time_s)
                self._clip_recorder.sub_clock_offset_s = now - frame.lag_s - frame.time_s
                if previous_arrival is not None:
                    # Skipped decoding counts as connected time; a stall does not.
                    elapsed_s = min(now - previous_arrival, OFFLINE_TIMEOUT_S)
                    source_state.stats.connected_s += max(
                        elapsed_s, min(now - previous_arrival, frame.skipped_s)
                    )
                    self._corrupt_fraction += (
                        (frame.is_corrupt - self._corrupt_fraction) * elapsed_s / _CORRUPTION_WINDOW_S
                    )
                    limit = (
                        _PACKET_LOSS_END_FRACTION if self._has_packet_loss else _PACKET_LOSS_START_FRACTION
                    )
                    self._has_packet_loss = self._corrupt_fraction > limit
                previous_arrival, self._is_last_frame_corrupt = now, frame.is_corrupt
                if not frame.is_stale:
                    source_state.preview_buffer.submit_frame(frame)
                has_discontinuity |= frame.is_discontinuity
                if frame.skipped_s or frame.is_corrupt:
                    self._frame_rate_monitor.skip_interval()
                self._frame_rate_monitor.add_frame(frame.time_s, frame.to_gray)
                if frame.is_corrupt:
                    continue
                self._last_valid_frame_time, self._error_message = now, ""
                has_discontinuity = self._submit_frame(frame, has_discontinuity)
                self.frame_size = frame.size
                # A webcam's frames are not coded, so each one has its sensor noise.
                self._view_monitor.add_frame(frame, is_webcam or frame.av_frame.key_frame)
                if frame.skipped_s or not self._scheduler.is_shedding_load:
                    decode_resume_time = now
                elif not self.frame_queue.has_recent_motion(now):
                    # Decoding dominates the cost, so a static camera skips to its next keyframe.
                    policy.should_skip_to_keyframe = now - decode_resume_time > _MIN_DECODE_WINDOW_S
                if freeze_probe.should_reconnect(now) or frame.lag_s > _MAX_LAG_S:
                    return

    def _submit_frame(self, frame: VideoFrame, has_discontinuity: bool) -> bool:
        """Queue the frame if it is sampled. Return whether a discontinuity is still pending."""
        policy = self._sampling_policy
        self.source_state.stats.skipped_count += policy.count_ticks(frame.skipped_s)
        frame.is_discontinuity = has_discontinuity
        if not self._sample_frame(frame):
            return False
        if frame.lag_s > 2 * MAX_QUEUE_DELAY_S:
            self.source_state.stats.skipped_count += 1
            return has_discontinuity
        if len(self.frame_queue.frames) >= policy.ticks_per_step:
            frame.detach_from_decoder()
        self._scheduler.enqueue_frame(self.frame_queue, frame)
        return False

    def _is_frame_needed(self, source_time_s: float) -> bool:
        return (
            self.source_state.preview_buffer.has_pending_request
            or self._sampling_policy.get_tick_index(source_time_s + (self._time_offset_s or 0))
            != self._last_tick
        )

    def _get_max_decode_delay_s(self, source_time_s: float) -> float:
        """Return the time until the next scored frame, or 0 while the preview is polled at video rate."""
        if self.source_state.preview_buffer.is_polled_at_video_rate:
            return 0.0
        return self._sampling_policy.compute_next_step_delay_s(source_time_s + (self._time_offset_s or 0))

    def _buffer_packet(self, packet: EncodedPacket) -> None:
        self._last_packet_time = time.monotonic()
        self._stream_meter.add_packet(packet)
        if not self._stop_event.is_set():
            time_s = self._to_camera_time(packet.time_s)
            packet = EncodedPacket(packet.data, time_s, packet.is_keyframe, packet.codec_parameters)
            self._clip_recorder.sub_buffer.add_packet(packet)
            self.source_state.rewind_buffer.add_packet(packet)

    def _buffer_audio_packet(self, packet: AudioPacket) -> None:
        if self._time_offset_s is not None:
            time_s = packet.time_s + self._time_offset_s
            self._clip_recorder.sub_buffer.add_audio_packet(replace(packet, time_s=time_s))

    def _to_camera_time(self, source_time_s: float) -> float:
        """Map a connection's timestamp, which starts at zero, to a time that increases across connections."""
        if self._time_offset_s is None:
            self._time_offset_s = (
                max(time.monotonic() - self._start_time, self._latest_media_time_s + 1) // 1 + 1
            )
        self._latest_media_time_s = source_time_s + self._time_offset_s
        return self._latest_media_time_s
