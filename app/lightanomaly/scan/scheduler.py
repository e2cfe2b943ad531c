"""Queues worker tasks of any type on an executor, and retries those whose worker crashed."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

from lightanomaly.scan.chunk import CANCELLED_MESSAGE
from lightanomaly.scan.task import Result, ScanJob, WorkerTask

_POLL_TIMEOUT_S = 0.2
"""Longest wait for a result, and so the interval of progress updates."""


class WorkerDiedError(Exception):
    """The worker process of a task crashed or was killed."""


class ScanExecutor(Protocol):
    """Runs worker tasks. Each submitted task occupies one numbered slot until its result is collected."""

    job: ScanJob
    core_count: int
    """The cores that may decode one file when there are fewer files than cores."""

    @property
    def slot_count(self) -> int:
        """How many tasks may be submitted at once."""

    @property
    def is_cancelled(self) -> bool:
        """Whether running tasks were told to stop."""

    def submit_task(self, task: WorkerTask[Result], slot: int) -> Future[Result]:
        """Start `task` in the unused `slot`."""

    def get_result(self, future: Future[Result]) -> Result:
        """Return the result of a finished task, or raise `WorkerDiedError`."""

    def get_progress(self, slot: int) -> float:
        """Return the progress of the task in `slot`, from 0 to 1."""


@dataclass(frozen=True, slots=True)
class _PendingTask:
    task: WorkerTask[Any]
    on_result: Callable[[Any], None]
    size_bytes: float
    retry_in_isolation: bool = False
    """It was running when a worker died, so its retry runs alone to identify the task that crashes."""


class TaskScheduler:
    """Feeds queued tasks to `executor`. Not thread-safe: callbacks run on the thread that polls."""

    def __init__(self, executor: ScanExecutor) -> None:
        self.executor = executor
        self._queue: deque[_PendingTask] = deque()
        self._running: dict[Future[Any], tuple[_PendingTask, int]] = {}
        self._unfinished_bytes = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether no task is queued or running."""
        return not (self._queue or self._running)

    @property
    def remaining_bytes(self) -> float:
        """The input that queued and running tasks have yet to process."""
        processed_bytes = sum(
            pending.size_bytes * self.executor.get_progress(slot) for pending, slot in self._running.values()
        )
        return 0.0 if self.is_idle else max(0.0, self._unfinished_bytes - processed_bytes)

    def add_task(
        self,
        task: WorkerTask[Result],
        on_result: Callable[[Result], None],
        *,
        size_bytes: float = 0.0,
        is_urgent: bool = False,
    ) -> None:
        """Queue `task`.

        Args:
            on_result: Called once, with the task's result or its failure result. It may add tasks.
            size_bytes: The task's contribution to `remaining_bytes`.
            is_urgent: Put it at the front of the queue instead of the back.
        """
        enqueue_task = self._queue.appendleft if is_urgent else self._queue.append
        enqueue_task(_PendingTask(task, on_result, size_bytes))
        self._unfinished_bytes += size_bytes

    def poll_tasks(self) -> None:
        """Submit queued tasks, wait up to `_POLL_TIMEOUT_S` for results, and run their callbacks."""
        if self.is_idle:
            time.sleep(_POLL_TIMEOUT_S)
            return
        while self._queue and self.executor.is_cancelled:
            pending = self._queue.popleft()
            self._finish_task(pending, pending.task.create_failure(CANCELLED_MESSAGE))
        self._submit_tasks()
        for future in wait(self._running, _POLL_TIMEOUT_S, FIRST_COMPLETED).done:
            self._collect_result(future)

    def _submit_tasks(self) -> None:
        slot_count = self.executor.slot_count
        while self._queue and len(self._running) < slot_count:
            concurrent_tasks = [self._queue[0], *(pending for pending, _ in self._running.values())]
            if self._running and any(pending.retry_in_isolation for pending in concurrent_tasks):
                return
            used_slots = {slot for _, slot in self._running.values()}
            slot = next(slot for slot in count() if slot not in used_slots)
            pending = self._queue.popleft()
            self._running[self.executor.submit_task(pending.task, slot)] = pending, slot

    def _collect_result(self, future: Future[Any]) -> None:
        pending, _ = self._running.pop(future)
        try:
            result = self.executor.get_result(future)
        except WorkerDiedError:
            if not pending.retry_in_isolation:
                self._queue.appendleft(replace(pending, retry_in_isolation=True))
                return
            result = pending.task.create_failure("the process that analysed it died, twice")
        self._finish_task(pending, result)

    def _finish_task(self, pending: _PendingTask, result: object) -> None:
        self._unfinished_bytes -= pending.size_bytes
        pending.on_result(result)
