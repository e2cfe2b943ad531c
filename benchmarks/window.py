"""Measures the window's start-up time and memory: `python -m benchmarks.window [--seconds S] [--repeats N]`.

Each measurement runs the real command in its own process, off screen if there is no display. Bytecode is
cached first, as in an installation.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EMPTY_WINDOW_SCRIPT = """
import os, time
from PySide6.QtWidgets import QApplication, QMainWindow
app, window = QApplication([]), QMainWindow()
window.show()
app.processEvents()
print('{"usable": %f}' % time.time(), flush=True)
os._exit(0)
"""
PLAYBACK_SPEED = 8


def run_observed_window(final_milestone: str, arguments: list[str]) -> None:
    """Run the command in this process until `final_milestone`, and print the milestones' times as JSON."""
    from lightanomaly import cli

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from PySide6.QtCore import QTimer

    from lightanomaly.live.api.commands import SetSpeed
    from lightanomaly.ui import app

    milestones: dict[str, float] = {}
    open_window = app.open_window

    def record_milestones(window: app.MainWindow) -> None:
        if not window.windowHandle().isExposed():
            return
        if "usable" not in milestones:
            window.repaint()
            milestones["usable"] = time.time()
        for camera in window.context.engine.get_state().cameras:
            if camera.scores and "analysed" not in milestones:
                milestones["analysed"] = time.time()
                window.context.send_command(SetSpeed(camera_id=camera.id, speed=PLAYBACK_SPEED))
            if camera.state == "ended":
                milestones["ended"] = time.time()
        if final_milestone in milestones:
            window.force_close()

    def open_and_observe(*options: object) -> app.MainWindow:
        window = open_window(*options)
        timer = QTimer(window, interval=10 if final_milestone != "ended" else 100)
        timer.timeout.connect(lambda: record_milestones(window))
        timer.start()
        return window

    app.open_window = open_and_observe
    sys.argv[1:] = arguments
    try:
        cli.main()
    finally:
        print(json.dumps(milestones | {"tensorflow": "tensorflow" in sys.modules}))


def measure_time_to_milestone(
    milestone: str, command: list[str], repeat_count: int
) -> tuple[float, dict[str, float]]:
    """Return the median seconds until `milestone` after one warm-up run, and the last run's output."""
    times = []
    for _ in range(repeat_count + 1):
        start_time = time.time()
        milestones = json.loads(subprocess.run(command, capture_output=True, check=True, text=True).stdout)
        times.append(milestones[milestone] - start_time)
    return statistics.median(times[1:]), milestones


def main() -> None:
    from benchmarks.common import (
        CACHE_DIRECTORY,
        ResultRow,
        get_cached_path,
        print_table,
        run_ffmpeg,
        run_process,
    )
    from lightanomaly.settings.paths import get_demo_path

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=11, help="the length of the shorter file")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(CACHE_DIRECTORY / "bytecode")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"

    coding = (
        "-vf",
        "scale=1920:1080,noise=alls=4:allf=t",
        "-c:v",
        "libx264",
        "-preset",
        "veryfast",
        "-g",
        50,
    )
    single_loop_path = get_cached_path(
        "demo-1080p.mp4", lambda path: run_ffmpeg("-i", get_demo_path(), *coding, path)
    )

    def get_looped_video(duration_s: int) -> Path:
        loop = ("-stream_loop", -1, "-i", single_loop_path, "-t", duration_s, "-c", "copy")
        return get_cached_path(f"demo-1080p-{duration_s}s.mp4", lambda path: run_ffmpeg(*loop, path))

    def create_child_command(final_milestone: str, *arguments: object) -> list[str]:
        return [sys.executable, "-m", "benchmarks.window", "observe", final_milestone, *map(str, arguments)]

    short_video, long_video = get_looped_video(options.seconds), get_looped_video(10 * options.seconds)
    with tempfile.TemporaryDirectory() as home:
        os.environ["LIGHTANOMALY_HOME"] = home
        empty_window_time, _ = measure_time_to_milestone(
            "usable", [sys.executable, "-c", EMPTY_WINDOW_SCRIPT], options.repeats
        )
        usable_time, _ = measure_time_to_milestone("usable", create_child_command("usable"), options.repeats)
        analysis_time, milestones = measure_time_to_milestone(
            "analysed", create_child_command("analysed", short_video), options.repeats
        )
        short_mb, long_mb = (
            run_process(*create_child_command("ended", path)).peak_mb for path in (short_video, long_video)
        )

    def create_startup_row(description: str, duration_s: float, target: str) -> ResultRow:
        return ResultRow(
            description,
            f"{duration_s:.2f} s",
            f"an empty Qt window: {empty_window_time:.2f} s",
            f"{duration_s / empty_window_time:.1f}×",
            target,
        )

    rows = [
        create_startup_row("start to a usable window", usable_time, "under 1 s"),
        create_startup_row("start to the first analysed frame, 1080p", analysis_time, "under 2 s"),
        ResultRow("TensorFlow imported", "yes" if milestones["tensorflow"] else "no", target="no"),
        ResultRow(f"peak memory, {options.seconds} s of 1080p", f"{short_mb:.0f} MB", target="under 350 MB"),
        ResultRow(
            "the same, ten times as long",
            f"{long_mb:.0f} MB",
            f"{short_mb:.0f} MB",
            f"{long_mb / short_mb:.2f}×",
            "the same",
        ),
    ]
    print_table(rows, f"The window ({os.environ.get('QT_QPA_PLATFORM', 'on screen')})")


if __name__ == "__main__":
    run_observed_window(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["observe"] else main()
