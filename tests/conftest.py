"""Fixtures and markers shared by all tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from lightanomaly.inference.verifier.backbone import get_cache_directory
from lightanomaly.inference.verifier.weights import is_installed
from tests.support.thread_leaks import fail_on_leaked_threads  # noqa: F401

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["WAKEPY_FAKE_SUCCESS"] = "1"
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
# Only tests with the fixture `verifier_weights` see the backbones. The first variable reaches xdist workers.
WEIGHTS_DIRECTORY = os.environ.setdefault("LIGHTANOMALY_TEST_WEIGHTS", str(get_cache_directory()))
os.environ["LIGHTANOMALY_MODEL_CACHE"] = str(Path(WEIGHTS_DIRECTORY, "absent"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TESTS_DIRECTORY = Path(__file__).resolve().parent
SHARED_DIRECTORY = TESTS_DIRECTORY.parents[1] / "shared"
SLOW_PATHS = (
    *("cli", "export", "fleet", "installer", "live", "notifications", "review", "robustness", "scan"),
    *("training", "ui", "video/stream", "video/test_source_contract.py", "inference/test_registry.py"),
    *("tools", "video/file", "datasets/test_validation.py"),
)
"""Tests that mostly run in real time, start worker processes or servers, or copy and train models."""
SLOW_FIXTURES = {"shared", "cli", "rtsp", "mosquitto", "verifier_weights"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Apply the markers `slow` and `footage` before `-m` selects tests."""
    for item in items:
        is_in_slow_path = any(item.path.is_relative_to(TESTS_DIRECTORY / path) for path in SLOW_PATHS)
        if is_in_slow_path or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.footage)


@pytest.fixture(scope="session")
def require():
    """Return a function that skips the test if a prerequisite is missing, or fails it in CI."""

    def check_prerequisite(is_present, description):
        if not is_present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")

    return check_prerequisite


@pytest.fixture(scope="session")
def shared(require):
    """The `shared` directory beside the checkout, which holds the public footage."""
    require(SHARED_DIRECTORY.is_dir(), "the shared directory beside the checkout")
    return SHARED_DIRECTORY


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Give each test its own state directory, and return its path."""
    monkeypatch.setenv("LIGHTANOMALY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def verifier_weights(require, monkeypatch):
    """Enable the real verifier, in this process and its children."""
    monkeypatch.setenv("LIGHTANOMALY_MODEL_CACHE", WEIGHTS_DIRECTORY)
    require(is_installed(), "the verifier's weights: run `lightanomaly setup`")


@pytest.fixture
def cli():
    """Return a function that runs `lightanomaly` in a subprocess and captures its output."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "lightanomaly", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run_command
