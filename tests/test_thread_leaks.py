"""Runs pytest on sample tests to check the thread leak fixture."""

import os
import subprocess
import sys
from pathlib import Path

SAMPLE_TESTS = """
import threading

import pytest
from PySide6.QtCore import QThread

from tests.support import thread_leaks
from tests.support.thread_leaks import fail_on_leaked_threads

thread_leaks.EXIT_TIMEOUT_S = 0.1


@pytest.fixture(scope="module")
def qt_thread():
    yield (thread := QThread())
    thread.quit()
    thread.wait()


def test_python_leak():
    threading.Thread(target=threading.Event().wait, name="forgotten", daemon=True).start()


def test_qt_leak(qt_thread):
    qt_thread.start()


def test_joined_thread():
    (thread := threading.Thread(target=int)).start()
    thread.join()
"""


def test_only_tests_that_leak_a_thread_or_qthread_fail(tmp_path):
    (tmp_path / "test_samples.py").write_text(SAMPLE_TESTS)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tmp_path]
    repository_directory = Path(__file__).parents[1]
    result = subprocess.run(
        command, cwd=repository_directory, env=environment, capture_output=True, text=True
    )
    assert "after the test: ['forgotten']" in result.stdout
    assert "after the test: ['QThread']" in result.stdout
    assert "3 passed, 2 errors" in result.stdout
