"""Restricts each state directory to one live engine, which is also the only writer of its log file."""

import contextlib
import errno
import logging
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path

import filelock

from lightanomaly.settings import paths
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import redact_text

_STARTUP_TIMEOUT_S = 30.0
_UNWRITABLE_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


class EngineBusyError(UserError):
    """Another engine holds the lock on the state directory."""

    def __init__(self, state_directory: Path) -> None:
        super().__init__(
            f"Another LightAnomaly is already running and watching cameras from {state_directory}"
        )


class _RedactingFileHandler(RotatingFileHandler):
    """Rotating log file handler that removes credentials from URLs."""

    def format(self, record: logging.LogRecord) -> str:
        """Format the record and redact credentials."""
        return redact_text(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore write errors: a full disk is reported once, as a fault."""


class InstanceLock:
    """File lock on a state directory. The OS releases it at process exit, so a crash leaves no stale lock."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._lock = filelock.FileLock(state_directory / "engine.lock", thread_local=False)
        self._log_handler = _RedactingFileHandler(
            paths.get_log_directory() / "engine.log", "a", 2**20, 3, "utf-8", delay=True
        )
        self._log_handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.error_message = ""
        """Why the engine runs without the lock; empty if it holds it."""

    def acquire_lock(self) -> None:
        """Acquire the lock and attach the log file handler. An unwritable directory sets `error_message`.

        Raises:
            EngineBusyError: Another engine holds the lock.
            UserError: The state directory's path is invalid.
        """
        with self._hold_startup_lock():
            pass
        with contextlib.suppress(OSError):
            paths.get_log_directory().mkdir(parents=True, exist_ok=True)
        logging.getLogger("lightanomaly").addHandler(self._log_handler)

    def retry_lock(self) -> None:
        """Acquire the lock if the directory was unwritable at start and no longer is."""
        if self.error_message:
            with contextlib.suppress(OSError):
                self._lock.acquire(blocking=False)
                self.error_message = ""

    @contextlib.contextmanager
    def hold_briefly(self) -> Iterator[None]:
        """Hold the lock for a short task. An engine that starts meanwhile waits instead of failing.

        Raises:
            EngineBusyError: An engine is running.
            UserError: The state directory cannot be written.
        """
        with self._hold_startup_lock():
            if self.error_message:
                raise UserError(self.error_message)
            try:
                yield
            finally:
                self._lock.release()

    @contextlib.contextmanager
    def _hold_startup_lock(self) -> Iterator[None]:
        """Acquire the instance lock under a second lock, which is held only until the block ends."""
        with contextlib.ExitStack() as stack:
            try:
                self._state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(
                    filelock.FileLock(self._state_directory / "startup.lock", _STARTUP_TIMEOUT_S)
                )
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise EngineBusyError(self._state_directory) from None
            except OSError as error:
                self.error_message = f"Cannot keep state in {self._state_directory}: {error.strerror}"
                if error.errno not in _UNWRITABLE_ERRNOS:
                    raise UserError(self.error_message) from None
            yield

    def release_lock(self) -> None:
        """Detach the log file handler and release the lock."""
        logging.getLogger("lightanomaly").removeHandler(self._log_handler)
        with contextlib.suppress(OSError):
            self._log_handler.close()
        self._lock.release()
