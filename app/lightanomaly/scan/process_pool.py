"""Runs worker tasks in a pool of processes on this machine."""

import multiprocessing
import os
import time
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Literal, Self

from lightanomaly.scan.scheduler import WorkerDiedError
from lightanomaly.scan.task import Result, ScanJob, WorkerTask, run_worker_task
from lightanomaly.utils.child_process import initialize_child_process

_STATE_RUNNING, _STATE_PAUSED, _STATE_CANCELLED = 0, 1, 2
_MAX_WORKER_COUNT = 61
"""The most processes that `ProcessPoolExecutor` supports on Windows."""
_PAUSE_POLL_INTERVAL_S = 0.1
"""How often a paused worker checks for resumption."""
_worker_context: dict[str, Any] = {}
"""In a worker process: the job, and the memory shared with the parent."""


def count_usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ProcessScanExecutor:
    """A `ScanExecutor` on local processes. Any thread may pause, resume or cancel it."""

    def __init__(
        self,
        job: ScanJob,
        worker_count: int | None = None,
        *,
        is_background: bool = False,
        start_method: Literal["spawn", "fork"] = "spawn",
    ) -> None:
        """Create the pool. Workers start with the first task.

        Args:
            worker_count: By default, one for each usable core.
            is_background: Run the workers at a lower priority than live cameras.
            start_method: `fork` is safe only in a process that has no other threads.
        """
        self.job = job
        self.core_count = min(worker_count or count_usable_cores(), _MAX_WORKER_COUNT)
        self.slot_count = 2 * self.core_count
        self._context = multiprocessing.get_context(start_method)
        self._is_background = is_background
        # Shared without locks, which a killed worker would never release.
        self._state = self._context.RawValue("i", _STATE_RUNNING)
        self._slot_progress = self._context.RawArray("d", self.slot_count)
        self._pool = self._create_pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel_tasks()
        self._pool.shutdown(cancel_futures=True)

    @property
    def is_cancelled(self) -> bool:
        return bool(self._state.value == _STATE_CANCELLED)

    @property
    def is_paused(self) -> bool:
        return bool(self._state.value == _STATE_PAUSED)

    def set_paused(self, is_paused: bool = True) -> None:
        """Pause or resume the tasks at their next step."""
        if not self.is_cancelled:
            self._state.value = _STATE_PAUSED if is_paused else _STATE_RUNNING

    def cancel_tasks(self) -> None:
        """Stop the tasks at their next step. The executor cannot be resumed."""
        self._state.value = _STATE_CANCELLED

    def submit_task(self, task: WorkerTask[Result], slot: int) -> Future[Result]:
        """Start `task` in `slot`, replacing the pool if a worker has died."""
        self._slot_progress[slot] = 0.0
        try:
            return self._pool.submit(_run_in_worker, task, slot)
        except BrokenProcessPool:
            self._pool.shutdown()
            self._context = multiprocessing.get_context("spawn")
            self._pool = self._create_pool()
            return self._pool.submit(_run_in_worker, task, slot)

    def get_result(self, future: Future[Result]) -> Result:
        """Return the result of a finished task, or raise `WorkerDiedError`."""
        try:
            return future.result()
        except BrokenProcessPool:
            raise WorkerDiedError from None

    def get_progress(self, slot: int) -> float:
        """Return the progress of the task in `slot`, from 0 to 1."""
        return float(self._slot_progress[slot])

    def _create_pool(self) -> ProcessPoolExecutor:
        initializer_args = (self.job, self._state, self._slot_progress, self._is_background)
        return ProcessPoolExecutor(self.core_count, self._context, _initialize_worker, initializer_args)


def _initialize_worker(job: ScanJob, state: Any, slot_progress: Any, is_background: bool) -> None:
    initialize_child_process(is_background=is_background)
    _worker_context.update(job=job, state=state, slot_progress=slot_progress)


def _run_in_worker(task: WorkerTask[Result], slot: int) -> Result:
    state = _worker_context["state"]

    def should_continue(progress: float) -> bool:
        _worker_context["slot_progress"][slot] = progress
        while state.value == _STATE_PAUSED:
            time.sleep(_PAUSE_POLL_INTERVAL_S)
        return bool(state.value == _STATE_RUNNING)

    return run_worker_task(_worker_context["job"], task, should_continue)
