"""Fixtures shared by the window tests."""

import gc

import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QThread
from shiboken6 import isValid

from lightanomaly.ui.theme import apply_theme
from lightanomaly.ui.workers import stop_workers
from tests.support.mosquitto import mosquitto  # noqa: F401
from tests.support.rtsp import rtsp  # noqa: F401
from tests.support.window import (  # noqa: F401
    low_threshold_model,
    low_threshold_window,
    played_sounds,
    start_window,
    window,
)


@pytest.fixture(autouse=True)
def apply_theme_and_check_threads(qapp, monkeypatch, home):
    """Apply the application theme, and fail a test that leaves a QThread running."""
    apply_theme(qapp)
    started_threads, start = [], QThread.start

    def start_and_record(thread, *arguments):
        started_threads.append(thread)
        start(thread, *arguments)

    monkeypatch.setattr(QThread, "start", start_and_record)
    yield
    stop_workers()
    running_threads = [thread for thread in started_threads if isValid(thread) and not thread.wait(2000)]
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # Widgets must be freed on this thread, not by a collection on some later test's worker.
    gc.collect()
    assert not running_threads, f"QThreads left running: {running_threads}"
