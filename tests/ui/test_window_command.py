"""`lightanomaly [SOURCE...]`, run as a subprocess."""

import os
import signal
import subprocess
import sys

import pytest

from lightanomaly.settings.store import SettingsStore
from tests.support.rtsp import wait_until
from tests.support.window import write_moving_block_clip

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")


def get_headless_environment():
    return {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}


@LINUX_ONLY
def test_no_display_falls_back_to_scanning_demo(cli):
    result = cli("--demo", env=get_headless_environment())
    assert result.returncode == 0
    assert "no display" in result.stderr
    assert "demo.mp4" in result.stdout


@LINUX_ONLY
def test_unreachable_display_falls_back_to_scanning_files(cli, tmp_path):
    environment = get_headless_environment() | {"WAYLAND_DISPLAY": str(tmp_path / "absent")}
    result = cli(write_moving_block_clip(tmp_path / "hall.mp4").name, env=environment, cwd=tmp_path)
    assert result.returncode == 0
    assert "no window" in result.stderr
    assert "hall.mp4" in result.stdout


@LINUX_ONLY
def test_missing_system_library_error_names_package(tmp_path):
    program = (
        "from lightanomaly.cli import main, qt_libraries;"
        "qt_libraries.QT_LIBRARIES['libabsent.so.4'] = 'libabsent4'; main()"
    )
    environment = get_headless_environment() | {"WAYLAND_DISPLAY": str(tmp_path / "absent")}
    command = [sys.executable, "-c", program, "webcam:0"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "apt-get install" in result.stderr and "libabsent4" in result.stderr


def test_each_invalid_source_prints_one_error_line(cli, tmp_path):
    (tmp_path / "empty.mp4").touch()
    result = cli("empty.mp4", "gone.mp4", "webcam:absent", "ftp://guard:s3cret@127.0.0.1/a", cwd=tmp_path)
    assert result.returncode == 1
    lines = result.stderr.splitlines()
    assert len(lines) == 4
    assert all(
        expected in line
        for line, expected in zip(lines, ("is empty", "such", "webcam", "rtsp://"), strict=True)
    )
    assert "s3cret" not in result.stderr


def test_invalid_settings_print_error_without_traceback(cli, home):
    home.mkdir()
    (home / "settings.toml").write_text("modle = 'x'\n")
    result = cli(timeout=120)
    assert result.returncode == 1
    assert "line 1" in result.stderr and "Traceback" not in result.stderr


@LINUX_ONLY
def test_sigterm_exits_cleanly_and_no_training_library_is_imported(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "lightanomaly",
        write_moving_block_clip(tmp_path / "hall.mp4"),
    ]
    log = tmp_path / "log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            wait_until(lambda: "score_plot" in log.read_text(), timeout_s=120)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert not any(word in log.read_text() for word in ("Traceback", "QThread:", "| tensorflow", "sklearn"))
    assert SettingsStore().current.window.geometry
