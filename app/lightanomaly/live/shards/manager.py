"""Starts shard processes, distributes cameras among them, and restarts shards that exit or hang."""

import itertools
import logging
import math
import multiprocessing
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from lightanomaly.incidents.clip_encoding import EncodedClip
from lightanomaly.incidents.clips import ClipWriter
from lightanomaly.incidents.coverage_store import ScoreSample
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Incident
from lightanomaly.inference.verifier.jobs import JobRunner
from lightanomaly.live.analysis.scheduler import HANG_TIMEOUT_S, AnalysisScheduler
from lightanomaly.live.shards import messages
from lightanomaly.live.shards.camera_proxy import CameraProxy
from lightanomaly.live.shards.job_forwarding import ForwardedJobs
from lightanomaly.live.shards.worker import SHUTDOWN_TIMEOUT_S, run_shard_worker
from lightanomaly.live.source_state import SourceState
from lightanomaly.scan.process_pool import count_usable_cores
from lightanomaly.vision.events import STAYED_DOWN_S
from lightanomaly.vision.kinds import get_kind_spec

_CAMERAS_PER_SHARD = 8
"""A new shard starts when every shard has this many cameras, up to one shard per core."""
_POLL_INTERVAL_S = 0.1
_FAST_POLL_INTERVAL_S = 0.03
"""Used while a preview is polled at video rate, or a verdict is awaited."""
_STARTUP_TIMEOUT_S = 60.0
"""Timeout of the first response, which includes imports and model loading."""
_RESTART_DELAY_S = 1.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardDependencies:
    """Engine components that receive the output of shards."""

    scheduler: AnalysisScheduler
    incident_manager: IncidentManager
    clip_writer: ClipWriter
    score_queue: deque[ScoreSample]
    source_lock: AbstractContextManager[object]
    job_runner: JobRunner


class ShardManager:
    """Owns the connections to all shard processes."""

    def __init__(self, dependencies: ShardDependencies) -> None:
        self._dependencies = dependencies
        self._connections: list[_ShardConnection] = []
        self._key_counter = itertools.count()
        self._error_messages: deque[str] = deque(maxlen=1)

    def assign_camera(self, source_state: SourceState) -> CameraProxy:
        """Assign a camera to the least loaded shard. The caller holds `SourceManager.lock`."""
        connection = min(self._connections, key=lambda item: len(item.cameras), default=None)
        if not connection or (
            len(connection.cameras) >= _CAMERAS_PER_SHARD and len(self._connections) < count_usable_cores()
        ):
            self._connections.append(
                connection := _ShardConnection(self._dependencies, self._error_messages.append)
            )
        connection.add_camera(camera := CameraProxy(source_state, next(self._key_counter)))
        return camera

    def restart_failed_workers(self) -> str:
        """Kill hung shards so that they restart. Return the latest unreported fault message, if any."""
        for connection in self._connections:
            connection.kill_if_hung()
        return self._error_messages.pop() if self._error_messages else ""

    def stop(self) -> None:
        """Stop all shards after receiving their final incidents, clips and baselines."""
        for connection in self._connections:
            connection.stop_event.set()
        for connection in self._connections:
            connection.thread.join(SHUTDOWN_TIMEOUT_S)
            connection.kill_process()
            connection.thread.join(1)


class _ShardConnection:
    """One shard process and the thread that exchanges messages with it."""

    def __init__(self, dependencies: ShardDependencies, report_error: Callable[[str], None]) -> None:
        self._dependencies, self._report_error = dependencies, report_error
        self._cameras: list[CameraProxy] = []
        self._recording_incident_ids: set[str] = set()
        self._recent_falls: deque[tuple[str, float]] = deque(maxlen=64)
        self._exit_code: int | None = None
        self._process: BaseProcess | None = None
        self._response_deadline, self._is_hung = math.inf, False
        self.stop_event = threading.Event()
        self.thread = threading.Thread(target=self._run_restart_loop, name="shard", daemon=True)
        self.thread.start()

    @property
    def cameras(self) -> list[CameraProxy]:
        """The open cameras of this shard."""
        return [camera for camera in self._cameras if not camera.source_state.is_closed]

    def add_camera(self, camera: CameraProxy) -> None:
        """Add a camera, replacing the list so that the pipe thread can read it without a lock."""
        self._cameras = [*self.cameras, camera]

    def kill_if_hung(self) -> None:
        """Kill the shard if its response is overdue. Called by the watchdog: the pipe thread may block."""
        if time.monotonic() > self._response_deadline:
            self._is_hung = True
            self.kill_process()

    def kill_process(self) -> None:
        """Kill the shard process if it is running."""
        if process := self._process:
            process.kill()

    def _run_restart_loop(self) -> None:
        delay_s = 0.0
        while not self.stop_event.wait(delay_s):
            delay_s = _RESTART_DELAY_S
            try:
                self._run_process()
                return
            except Exception as error:
                self._handle_worker_exit(error)
            finally:
                while self._recording_incident_ids:
                    self._dependencies.clip_writer.submit_clip(
                        EncodedClip(self._recording_incident_ids.pop(), "partial")
                    )

    def _handle_worker_exit(self, error: Exception) -> None:
        exit_reason, self._is_hung = "was stuck" if self._is_hung else "died", False
        names = ", ".join(camera.source_state.camera.name for camera in self.cameras) or "no camera"
        _log.error("The process for %s %s, with exit code %s: %r", names, exit_reason, self._exit_code, error)
        self._report_error(f"The process that watches {names} {exit_reason}, and has been restarted")
        for camera in self.cameras:
            camera.handle_shard_exit()
        # Person-down tracking is lost with the shard, so alarm again for an operator to check.
        while self._recent_falls:
            incident_id, raised_time = self._recent_falls.pop()
            if time.monotonic() - raised_time < 2 * STAYED_DOWN_S:
                self._dependencies.incident_manager.reraise_alarm(incident_id, "raised")

    def _run_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        process = context.Process(target=run_shard_worker, args=(child_pipe,), name="shard", daemon=True)
        with parent_pipe:
            with child_pipe:
                process.start()
            self._process = process
            try:
                self._run_message_loop(parent_pipe)
            finally:
                self._process, self._response_deadline = None, math.inf
                process.kill()
                process.join()
                self._exit_code = process.exitcode

    def _run_message_loop(self, pipe: Connection) -> None:
        reraise_results: list[Incident | None] = []
        forwarded_jobs = ForwardedJobs(self._dependencies.job_runner)
        timeout_s = _STARTUP_TIMEOUT_S
        while True:
            cameras = [camera for camera in self.cameras if camera.is_started]
            is_final = self.stop_event.is_set()
            request = messages.ShardRequest(
                [camera.key for camera in cameras],
                self._dependencies.scheduler.is_shedding_load,
                is_final,
                reraise_results=reraise_results,
                job_results=forwarded_jobs.take_results(),
            )
            for camera in cameras:
                camera.populate_request(request)
            self._response_deadline = time.monotonic() + timeout_s
            pipe.send(request)
            response = pipe.recv()
            self._response_deadline, timeout_s = math.inf, HANG_TIMEOUT_S
            reraise_results = self._apply_response(response, cameras, forwarded_jobs)
            if is_final:
                return
            needs_fast_polling = (
                forwarded_jobs
                or request.job_results
                or any(camera.source_state.preview_buffer.is_polled_at_video_rate for camera in cameras)
            )
            self.stop_event.wait(
                0 if reraise_results else _FAST_POLL_INTERVAL_S if needs_fast_polling else _POLL_INTERVAL_S
            )

    def _apply_response(
        self, response: messages.ShardResponse, cameras: list[CameraProxy], forwarded_jobs: ForwardedJobs
    ) -> list[Incident | None]:
        dependencies, reraise_results = self._dependencies, []
        for camera in cameras:
            camera.apply_response(response)
        for event in response.events:
            match event:
                case messages.IncidentCreated():
                    self._recording_incident_ids.add(event.incident.id)
                    if get_kind_spec(event.incident.kind).can_escalate:
                        self._recent_falls.append((event.incident.id, time.monotonic()))
                    dependencies.incident_manager.create_incident(event.incident, event.jpeg)
                case messages.IncidentUpdated():
                    dependencies.incident_manager.update_incident(event.incident_id, event.update)
                case messages.IncidentReraised():
                    reraise_results.append(
                        dependencies.incident_manager.reraise_alarm(
                            event.incident_id, event.change, event.update
                        )
                    )
                case messages.JobSubmitted():
                    forwarded_jobs.submit_job(event)
                case EncodedClip():
                    if event.state != "recording":
                        self._recording_incident_ids.discard(event.incident_id)
                    dependencies.clip_writer.submit_clip(event)
                case logging.LogRecord():
                    logging.getLogger(event.name).handle(event)
        dependencies.score_queue.extend(response.scores)
        if response.error_message:
            self._report_error(response.error_message)
        for camera in (item for item in cameras if item.key in response.baseline_arrays):
            with dependencies.source_lock:
                camera.apply_baseline(response.baseline_arrays[camera.key])
        return reraise_results
