"""Entry point of a shard process: runs readers and analysis, and forwards incidents through a pipe."""

import contextlib
import logging
import os
import threading
import time
from collections import deque
from dataclasses import dataclass
from itertools import takewhile
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import TypeVar

from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.incidents.clips import ClipEncoder
from lightanomaly.incidents.coverage_store import ScoreSample
from lightanomaly.incidents.dispatcher import IncidentChange
from lightanomaly.incidents.models import Incident, IncidentUpdate
from lightanomaly.live.analysis.output import ScorePoint
from lightanomaly.live.analysis.scheduler import (
    ANALYSIS_THREAD_COUNT,
    AnalysisScheduler,
    FrameQueue,
    start_thread,
)
from lightanomaly.live.analysis.stream_processor import StreamProcessor
from lightanomaly.live.capture.camera_reader import CameraReader
from lightanomaly.live.shards import messages
from lightanomaly.live.shards.job_forwarding import JobRunnerProxy
from lightanomaly.live.source_state import SourceState
from lightanomaly.utils.child_process import initialize_child_process
from lightanomaly.utils.malloc import MemoryTrimmer, limit_malloc_arenas
from lightanomaly.vision.kinds import UNUSUAL

SHUTDOWN_TIMEOUT_S = 10.0
"""Time allowed for a shard to finish its clips and send its final response."""
_BASELINE_SYNC_INTERVAL_S = 5.0
T = TypeVar("T")


def run_shard_worker(pipe: Connection) -> None:
    """Answer each `ShardRequest` on `pipe` with a `ShardResponse` until the pipe closes, then exit."""
    initialize_child_process(sigterm_grace_s=2 * SHUTDOWN_TIMEOUT_S)
    limit_malloc_arenas()
    shard = _ShardWorker()
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(shard.handle_request(pipe.recv()))
    os._exit(0)  # Skip interpreter finalization: readers may still be inside FFmpeg.


class _IncidentManagerProxy:
    """`IncidentSink` that queues each call as an event for the engine process."""

    def __init__(self, events: SimpleQueue[messages.ShardEvent]) -> None:
        self._events = events
        self._request_lock = threading.Lock()
        self.reraise_results: SimpleQueue[Incident | None] = SimpleQueue()

    def create_incident(self, incident: Incident, jpeg: bytes | None) -> None:
        """Queue an `IncidentCreated` event."""
        self._events.put(messages.IncidentCreated(incident, jpeg))

    def update_incident(self, incident_id: str, update: IncidentUpdate) -> None:
        """Queue an `IncidentUpdated` event."""
        self._events.put(messages.IncidentUpdated(incident_id, update))

    def reraise_alarm(
        self, incident_id: str, change: IncidentChange, update: IncidentUpdate | None = None
    ) -> Incident | None:
        """Queue an `IncidentReraised` event and block until the next request brings its result."""
        with self._request_lock:
            self._events.put(messages.IncidentReraised(incident_id, change, update))
            return self.reraise_results.get()


@dataclass
class _CameraSyncState:
    """A camera's reader and the values last sent to the engine."""

    reader: CameraReader
    sent_status: messages.CameraStatus | None = None
    sent_counts: object = None
    sent_preview: object = None
    sent_input_preview: object = None
    last_sent_point: object = None

    def take_unsent_points(self) -> list[ScorePoint]:
        """Return score points added since the last call. The history is kept, because incidents read it."""
        score_points = list(self.reader.source_state.output.score_history)
        points = list(takewhile(lambda point: point is not self.last_sent_point, reversed(score_points)))
        self.last_sent_point = score_points[-1] if score_points else None
        return points[::-1]


class _ShardWorker:
    """Owns the cameras, scheduler and clip encoder of one shard process."""

    def __init__(self) -> None:
        self._events: SimpleQueue[messages.ShardEvent] = SimpleQueue()
        self._score_queue: deque[ScoreSample] = deque()
        self._incident_manager = _IncidentManagerProxy(self._events)
        self._job_runner = JobRunnerProxy(self._events.put)
        self._scheduler = AnalysisScheduler()
        self._clip_encoder = ClipEncoder(self._events.put)
        self._cameras: dict[messages.CameraKey, _CameraSyncState] = {}
        self._memory_trimmer = MemoryTrimmer()
        self._last_baseline_sync_time = time.monotonic()
        logging.getLogger("lightanomaly").addHandler(QueueHandler(self._events))
        self._clip_encoder.start()
        self._scheduler.start(ANALYSIS_THREAD_COUNT, start_thread)

    def handle_request(self, request: messages.ShardRequest) -> messages.ShardResponse:
        """Apply a request and return the changes since the previous response."""
        self._scheduler.is_shedding_load = request.is_shedding_load
        self._job_runner.apply_results(request.job_results)
        for result in request.reraise_results:
            self._incident_manager.reraise_results.put(result)
        for key in self._cameras.keys() - set(request.camera_keys):
            self._cameras.pop(key).reader.stop()
        for key, assignment in request.assignments.items():
            self._apply_assignment(key, assignment)
        for key in request.accepted_view_keys:
            self._cameras[key].reader.accept_view()
        if request.is_final:
            self._shut_down()
        self._memory_trimmer.trim_if_due()
        return self._build_response(request)

    def _apply_assignment(self, key: messages.CameraKey, assignment: messages.CameraAssignment) -> None:
        config = assignment.config
        if sync_state := self._cameras.get(key):
            source_state = sync_state.reader.source_state
            if not assignment.should_replace_baseline:
                config = config.replace_baseline(source_state.pipeline_config.motion_baseline)
            source_state.set_config(config)
            return
        clip_recorder = ClipRecorder(self._clip_encoder.submit_clip)
        source_state = SourceState(config, is_live=True, clip_recorder=clip_recorder)
        processor = StreamProcessor(source_state, self._incident_manager, self._score_queue, self._job_runner)
        reader = CameraReader(FrameQueue(processor), self._scheduler)
        self._cameras[key] = _CameraSyncState(reader)
        reader.start()

    def _shut_down(self) -> None:
        self._scheduler.stop(1)
        self._clip_encoder.begin_shutdown()
        for sync_state in self._cameras.values():
            sync_state.reader.stop()
        self._clip_encoder.stop(SHUTDOWN_TIMEOUT_S - 2)

    def _build_response(self, request: messages.ShardRequest) -> messages.ShardResponse:
        now, events = time.monotonic(), []
        with contextlib.suppress(Empty):
            while True:
                events.append(self._events.get_nowait())
        response = messages.ShardResponse(
            events, _drain_deque(self._score_queue), self._scheduler.restart_failed_workers()
        )
        if (
            is_baseline_due := request.is_final
            or now - self._last_baseline_sync_time > _BASELINE_SYNC_INTERVAL_S
        ):
            self._last_baseline_sync_time = now
        for key, sync_state in self._cameras.items():
            reader, source_state = sync_state.reader, sync_state.reader.source_state
            status = messages.CameraStatus(
                *reader.get_status(),
                reader.tamper_state,
                reader.reference_error,
                reader.has_received_frame,
                reader.frame_size,
                reader.stream_properties,
                main_stream_error=reader.main_stream_error,
                detected_rotation=reader.detected_rotation,
            )
            if status != sync_state.sent_status:
                response.statuses[key] = sync_state.sent_status = status
                if status.state == "offline" and (last := source_state.preview_buffer.get_last_preview()):
                    response.last_previews[key] = last
            if (counts := source_state.stats.counts) != sync_state.sent_counts:
                sync_state.sent_counts = counts
                delta = source_state.stats.export_delta()
                alarm_markers = _drain_deque(source_state.output.alarm_markers)
                score_points = sync_state.take_unsent_points()
                response.updates[key] = messages.CameraUpdate(
                    delta,
                    source_state.output.latest_detections,
                    reader.has_recent_motion(now),
                    score_points,
                    alarm_markers,
                    _drain_deque(source_state.output.dismissed_peaks),
                )
            rewind_buffer = source_state.rewind_buffer
            rewind_buffer.limit_bytes = request.rewind_limits_bytes[key]
            if interval := request.rewind_intervals.get(key):
                response.rewind_recordings[key] = rewind_buffer.copy_recording(*interval)
            if size_px := request.preview_sizes_px.get(key):
                source_state.preview_buffer.request_preview(size_px)
            if (preview := source_state.preview_buffer.preview) and preview is not sync_state.sent_preview:
                response.previews[key] = sync_state.sent_preview = preview
            if key in request.input_preview_keys:
                input_preview = source_state.request_input_preview()
                if input_preview is not sync_state.sent_input_preview:
                    response.input_previews[key] = sync_state.sent_input_preview = input_preview
            if is_baseline_due and UNUSUAL in source_state.pipeline_config.thresholds:
                response.baseline_arrays[key] = source_state.pipeline_config.motion_baseline.to_arrays()
        return response


def _drain_deque(items: deque[T]) -> list[T]:
    return [items.popleft() for _ in range(len(items))]
