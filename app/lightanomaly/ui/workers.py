"""Runs blocking work on QThreads and delivers the results on the GUI thread."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import shiboken6
from pydantic import ValidationError
from PySide6.QtCore import QDeadlineTimer, QObject, Qt, QThread

from lightanomaly.utils.errors import UserError

T = TypeVar("T")
_log = logging.getLogger(__name__)
_active_workers: set["BackgroundWorker"] = set()
"""Keeps each worker referenced until it finishes: Qt aborts if a running QThread is destroyed."""


class BackgroundWorker(QThread):
    """Thread that runs one function. Create it with `run_in_background`."""

    def __init__(
        self,
        owner: QObject,
        function: Callable[[], Any],
        on_result: Callable[[Any], object] | None,
        on_error: Callable[[str], object] | None,
    ) -> None:
        super().__init__()
        self._owner, self._function, self._on_result, self._on_error = owner, function, on_result, on_error
        self._result: Any = None
        self._error_message: str | None = None
        self._is_result_needed = True
        self.is_continuous = False
        """Whether it runs until it is cancelled, as a player does."""
        self.finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    def cancel(self) -> None:
        """Discard the result. A long-running function should also poll `is_cancelled()`."""
        self._is_result_needed = False

    def retry_function(self) -> None:
        """Run the function again on a new worker with the same callbacks, unless the result is not needed."""
        if self._is_result_needed and shiboken6.isValid(self._owner):
            run_in_background(self._owner, self._function, self._on_result, self._on_error)

    def run(self) -> None:
        try:
            self._result = self._function()
        except Exception as error:
            self._error_message = describe_error(error)

    def _deliver_result(self) -> None:
        self.wait()
        _active_workers.discard(self)
        if not (self._is_result_needed and shiboken6.isValid(self._owner)):
            return
        if self._error_message is None:
            if self._on_result:
                self._on_result(self._result)
        elif self._on_error:
            self._on_error(self._error_message)


def describe_error(error: Exception) -> str:
    """Return a one-line message for the operator. Errors not caused by user input are also logged."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        field = " ".join(part for part in first_error["loc"][-1:] if isinstance(part, str)).replace("_", " ")
        return ": ".join(filter(None, (field, first_error["msg"].removeprefix("Value error, "))))
    _log.error("Unexpected error", exc_info=error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"Unexpected {type(error).__name__}: the log has the details"


def run_in_background(
    owner: QObject,
    function: Callable[[], T],
    on_result: Callable[[T], object] | None = None,
    on_error: Callable[[str], object] | None = None,
) -> BackgroundWorker:
    """Run `function` on a new QThread.

    Args:
        owner: Neither callback is called if this object has been destroyed.
        on_result: Called on the GUI thread with the return value.
        on_error: Called on the GUI thread with the message of an exception.
    """
    worker = BackgroundWorker(owner, function, on_result, on_error)
    _active_workers.add(worker)
    worker.start()
    return worker


def get_current_worker() -> BackgroundWorker | None:
    """Return the worker that runs the current thread, or None."""
    thread = QThread.currentThread()
    return thread if isinstance(thread, BackgroundWorker) else None


def is_cancelled() -> bool:
    """Return whether the current thread is a cancelled `BackgroundWorker`."""
    worker = get_current_worker()
    return worker is not None and not worker._is_result_needed


def get_pending_workers() -> set[BackgroundWorker]:
    """Return the workers that have yet to deliver a result, except continuous ones."""
    return {worker for worker in _active_workers if not worker.is_continuous}


def stop_workers(timeout_s: float = 30.0) -> bool:
    """Cancel all workers and wait up to `timeout_s` for each. Return False if any is still running."""
    for worker in _active_workers:
        worker.cancel()
    _active_workers.difference_update(
        [worker for worker in _active_workers if worker.wait(round(timeout_s * 1000))]
    )
    return not _active_workers


class EngineThread(QThread):
    """QThread for an engine loop, with the subset of `threading.Thread` that the engine uses."""

    def __init__(self, loop: Callable[[], None]) -> None:
        super().__init__()
        self._loop = loop

    def run(self) -> None:
        self._loop()

    def is_alive(self) -> bool:
        """Return whether the thread is running."""
        return self.isRunning()

    def join(self, timeout: float | None = None) -> None:
        """Wait up to `timeout` seconds for the thread to finish; None waits indefinitely."""
        self.wait(QDeadlineTimer(-1 if timeout is None else round(timeout * 1000)))


_engine_threads: list[EngineThread] = []


def spawn_engine_thread(loop: Callable[[], None]) -> EngineThread:
    """Start an engine thread, and keep a reference to it: Qt aborts if a running QThread is destroyed."""
    thread = EngineThread(loop)
    _engine_threads[:] = [*(other for other in _engine_threads if not other.isFinished()), thread]
    thread.start()
    return thread
