"""Best-effort lock that serializes CPU-bound threads, to reduce contention for the GIL."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_HOLD_S = 0.1
"""Once the lock has been held for this long, other threads no longer wait for it."""


class CooperativeLock:
    """A lock that a thread bypasses after a timeout. It does not provide mutual exclusion."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._acquired_at_s = 0.0

    @contextmanager
    def try_acquire(self, timeout_s: float) -> Iterator[None]:
        """Wait up to `timeout_s` for the lock, then run the `with` block whether or not it was acquired."""
        is_overdue = time.monotonic() - self._acquired_at_s > _MAX_HOLD_S
        if is_acquired := self._lock.acquire(timeout=0 if is_overdue else timeout_s):
            self._acquired_at_s = time.monotonic()
        try:
            yield
        finally:
            if is_acquired:
                self._lock.release()
