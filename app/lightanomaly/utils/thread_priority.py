"""Lowers the priority of reader and decoder threads, so that they do not preempt analysis threads."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_NICENESS_INCREMENT = 10
"""About a dozen threads at this niceness have the scheduler weight of one normal thread."""


def _list_thread_ids() -> set[int]:
    return {int(thread.name) for thread in Path("/proc/self/task").glob("*")}


def set_batch_scheduling() -> None:
    """Use SCHED_BATCH on Linux, so that waking for a packet does not preempt the thread holding the GIL."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextlib.contextmanager
def lower_new_thread_priority() -> Iterator[None]:
    """Raise the niceness of threads created inside the block. Only Linux has per-thread niceness."""
    existing_thread_ids = _list_thread_ids()
    yield
    if sys.platform == "linux":
        for thread in _list_thread_ids() - existing_thread_ids:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, thread, os.nice(0) + _NICENESS_INCREMENT)
