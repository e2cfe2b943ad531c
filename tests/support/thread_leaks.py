"""An autouse fixture that fails any test which leaves a thread or a QThread running."""

import threading
import time

import pytest
from PySide6.QtCore import QThread
from shiboken6 import isValid

EXIT_TIMEOUT_S = 10.0
"""How long threads may take to exit after a test. Stopping the engine does not wait for a stalled camera."""
LIBRARY_THREAD_PREFIXES = ("Dask-", "Profile", "AsyncProcess", "apprise-", "ThreadPoolExecutor-")
"""Dask and Apprise start these threads once per process and offer no way to stop them.

Apprise uses the default executor name, so every executor of the application needs a `thread_name_prefix`.
"""


def list_python_threads():
    """Return the live threads that Python started. It lists a QThread as a dummy even after it has ended."""
    return {
        thread
        for thread in threading.enumerate()
        if not isinstance(thread, threading._DummyThread)
        and not thread.name.startswith(LIBRARY_THREAD_PREFIXES)
    }


@pytest.fixture(autouse=True)
def fail_on_leaked_threads():
    """Fail the test if a thread that it started outlives its function-scoped fixtures."""
    existing_threads, qt_threads, start_qt_thread = list_python_threads(), [], QThread.start

    def record_and_start(thread, *arguments):
        qt_threads.append(thread)
        start_qt_thread(thread, *arguments)

    def list_leaked_names():
        names = [thread.name for thread in list_python_threads() - existing_threads]
        return names + [
            type(qt_thread).__name__
            for qt_thread in qt_threads
            if isValid(qt_thread) and qt_thread.isRunning()
        ]

    # Requesting the `monkeypatch` fixture here would keep the patches of the test active during the check.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(QThread, "start", record_and_start)
        yield
    deadline = time.monotonic() + EXIT_TIMEOUT_S
    while (leaked_names := list_leaked_names()) and time.monotonic() < deadline:
        time.sleep(0.02)
    if leaked_names:
        pytest.fail(
            f"Threads still running {EXIT_TIMEOUT_S:g} s after the test: {sorted(leaked_names)}", False
        )
