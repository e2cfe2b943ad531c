"""The bounded priority queue in front of the engine's verifier process."""

import concurrent.futures
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from lightanomaly.inference.verifier.jobs import JobPriority, JobResult
from lightanomaly.live.verification.worker import VerifierProcess

T = TypeVar("T")
MAX_QUEUED_JOB_COUNT = 32
"""Each job holds up to 1.2 MB of crops."""
JOB_TIMEOUTS_S = {
    JobPriority.FALL_ALARM: 2.5,
    JobPriority.OTHER_ALARM: 2.5,
    JobPriority.FALL_PROPOSAL: 5.0,
    JobPriority.OTHER_PROPOSAL: 5.0,
    JobPriority.PLAYBACK: 60.0,
    JobPriority.BACKGROUND: 20.0,
}
"""From submission to result. A proposal may take longer, because it holds up no first-stage alarm."""
HANG_TIMEOUT_S = 30.0
"""The process is killed when one job takes this long."""
_FAILURE_DURATION_S = 60.0
"""A failure is reported for this long, so that its fault is noticed and does not flap."""
_RESTART_DELAY_S = 1.0
_TIMEOUT_CHECK_INTERVAL_S = 0.1
_LATE_MESSAGE = "it cannot keep up"
_log = logging.getLogger(__name__)


class VerifierFailure(NamedTuple):
    """Why recent jobs had no result. `message` is empty if all had one."""

    message: str = ""
    is_overload: bool = False


@dataclass(order=True, slots=True)
class _QueuedJob:
    priority: JobPriority
    deadline: float
    """A `time.monotonic()` value. It orders the jobs of one priority by submission."""
    job: Callable[[], object] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)


class VerifierQueue:
    """The engine's `JobRunner`. Thread-safe. Every future ends by its timeout, whatever the process does."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._queued_jobs: list[_QueuedJob] = []
        self._running_job: _QueuedJob | None = None
        self._running_since = math.inf
        self._worker: VerifierProcess | None = None
        self._threads: list[threading.Thread] = []
        self._stop_event = threading.Event()
        self._failure, self._failure_time = VerifierFailure(), -math.inf

    @property
    def recent_failure(self) -> VerifierFailure:
        """The latest failure within `_FAILURE_DURATION_S`."""
        is_recent = time.monotonic() - self._failure_time < _FAILURE_DURATION_S
        return self._failure if is_recent else VerifierFailure()

    def start(self) -> None:
        """Start the process without waiting for it, unless that was done before."""
        with self._condition:
            if not (self._threads or self._stop_event.is_set()):
                for target in (self._run_dispatch_loop, self._run_timeout_loop):
                    self._threads.append(threading.Thread(target=target, name="verifier", daemon=True))
                    self._threads[-1].start()

    def stop(self) -> None:
        """Wait for the jobs of falls and of first-stage alarms, fail the others, and end the process."""
        with self._condition:
            alarm_futures = [
                item.future for item in self._list_jobs() if item.priority <= JobPriority.OTHER_ALARM
            ]
        concurrent.futures.wait(alarm_futures, JOB_TIMEOUTS_S[JobPriority.OTHER_ALARM])
        with self._condition:
            self._stop_event.set()
            remaining_jobs, self._queued_jobs = self._list_jobs(), []
            self._condition.notify_all()
        for item in remaining_jobs:
            self._fail_job(item, "it has stopped")
        self._kill_process()
        for thread in self._threads:
            thread.join(5)

    def submit_job(self, job: Callable[[], T], priority: JobPriority) -> Future[T]:
        """Queue `job` without blocking. A full queue evicts the newest job of the lowest priority."""
        self.start()
        item = _QueuedJob(priority, time.monotonic() + JOB_TIMEOUTS_S[priority], job)
        with self._condition:
            self._queued_jobs = sorted(
                [*(other for other in self._queued_jobs if not other.future.done()), item]
            )
            is_stopped = self._stop_event.is_set()
            is_full = len(self._queued_jobs) > MAX_QUEUED_JOB_COUNT
            evicted_job = self._queued_jobs.pop() if is_full or is_stopped else None
            self._condition.notify_all()
        if evicted_job:
            self._fail_job(evicted_job, "it has stopped" if is_stopped else _LATE_MESSAGE)
        return item.future

    def _list_jobs(self) -> list[_QueuedJob]:
        return [item for item in (self._running_job, *self._queued_jobs) if item and not item.future.done()]

    def _run_dispatch_loop(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._worker = worker = VerifierProcess.start()
                try:
                    self._dispatch_jobs(worker)
                finally:
                    self._worker = None
                    worker.close()
            except Exception as error:
                if self._stop_event.is_set():
                    return
                _log.error("The verifier's process ended: %r", error)
                message = "its process ended, and has been restarted"
                self._record_failure(message)
                with self._condition:
                    lost_jobs, self._queued_jobs = self._list_jobs(), []
                    self._running_job, self._running_since = None, math.inf
                for item in lost_jobs:
                    self._fail_job(item, message)
                self._stop_event.wait(_RESTART_DELAY_S)

    def _dispatch_jobs(self, worker: VerifierProcess) -> None:
        while not self._stop_event.is_set():
            with self._condition:
                if not self._queued_jobs:
                    self._condition.wait(_RESTART_DELAY_S)
                item = self._running_job = self._queued_jobs.pop(0) if self._queued_jobs else None
            if not worker.process.is_alive():
                raise EOFError(f"exit code {worker.process.exitcode}")
            if item and not item.future.done():
                self._running_since = time.monotonic()
                result = worker.run_job(item.job)
                self._running_since = math.inf
                if result.error_message:
                    self._record_failure(result.error_message)
                result.complete_future(item.future)

    def _run_timeout_loop(self) -> None:
        while not self._stop_event.wait(_TIMEOUT_CHECK_INTERVAL_S):
            now = time.monotonic()
            with self._condition:
                overdue_jobs = [item for item in self._list_jobs() if item.deadline < now]
            for item in overdue_jobs:
                self._fail_job(item, _LATE_MESSAGE)
            if now - self._running_since > HANG_TIMEOUT_S:
                self._kill_process()

    def _kill_process(self) -> None:
        if worker := self._worker:
            worker.process.kill()

    def _fail_job(self, item: _QueuedJob, message: str) -> None:
        """Complete the job's future with an error. Its callbacks run, so the lock must not be held."""
        if item.priority != JobPriority.BACKGROUND and not self._stop_event.is_set():
            self._record_failure(message)
        JobResult(error_message=message).complete_future(item.future)

    def _record_failure(self, message: str) -> None:
        is_overload, recent_failure = message == _LATE_MESSAGE, self.recent_failure
        # A crash also makes jobs late, and is the more useful cause.
        if not is_overload or recent_failure.is_overload or not recent_failure.message:
            self._failure, self._failure_time = VerifierFailure(message, is_overload), time.monotonic()
