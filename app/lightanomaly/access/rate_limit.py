"""Limits the rate of failed sign-ins for each account, across processes and restarts."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
from pydantic import TypeAdapter, ValidationError

from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError

MAX_UNDELAYED_ATTEMPT_COUNT = 5
_FIRST_DELAY_S, _MAX_DELAY_S = 30, 900

Failures = dict[str, tuple[int, float]]
"""By account name: the count of consecutive failures, and the Unix time of the last one."""


class SignInRateLimiter:
    """Applies exponential backoff. While its file is unwritable, the counts are kept in memory."""

    def __init__(self, state_directory: Path) -> None:
        self._path = state_directory / ".sign-in-failures"
        self._lock = threading.Lock()
        self._unsaved_failures: Failures | None = None

    def begin_attempt(self, name: str) -> None:
        """Count an attempt as failed until `reset_failures`. Raises UserError if the delay has not passed."""
        with self._edit_failures() as failures:
            failure_count, failed_at = failures.get(name, (0, 0.0))
            if (excess_count := failure_count - MAX_UNDELAYED_ATTEMPT_COUNT) >= 0:
                delay_s = min(_MAX_DELAY_S, _FIRST_DELAY_S * 2 ** min(excess_count, 16))
                # The absolute value bounds the delay after the clock is set back.
                if (remaining_s := delay_s - abs(time.time() - failed_at)) > 0:
                    raise UserError(
                        f"Too many failed attempts for {name}: try again in {math.ceil(remaining_s)} s"
                    )
            failures[name] = failure_count + 1, time.time()

    def reset_failures(self, name: str) -> None:
        """Clear the failure count of the account `name`."""
        with self._edit_failures() as failures:
            failures.pop(name, None)

    @contextlib.contextmanager
    def _edit_failures(self) -> Iterator[Failures]:
        adapter = TypeAdapter(Failures)
        with self._lock, contextlib.ExitStack() as stack:
            failures: Failures = {}
            with contextlib.suppress(OSError):
                stack.enter_context(filelock.FileLock(self._path.with_suffix(".lock"), 10))
            with contextlib.suppress(OSError, ValidationError):
                failures = adapter.validate_json(self._path.read_bytes())
            if self._unsaved_failures is not None:
                failures = self._unsaved_failures
            yield failures
            try:
                write_atomically(self._path, adapter.dump_json(failures))
                self._unsaved_failures = None
            except OSError:
                self._unsaved_failures = failures
