"""Measures alarm handling in the real window: `python -m benchmarks.alarm_desk [--cameras N]`.

The cameras are loopback RTSP streams, so it needs MediaMTX and ffmpeg. The replay is timed on alarms that the
shipped model raises on the demo clip. The backlogs are injected into the engine's incident manager.
"""

import argparse
import gc
import os
import statistics
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks.common import ResultRow, print_table
from lightanomaly.incidents.dispatcher import EventListener
from lightanomaly.incidents.models import IncidentFilter
from lightanomaly.live.api.commands import SaveCamera, SetArmed
from lightanomaly.notifications import sound
from lightanomaly.settings.schema import Camera
from lightanomaly.ui.app import open_window, shut_down_window
from lightanomaly.ui.theme import apply_theme
from tests.support import polling
from tests.support.rtsp import RtspServer, make_clip
from tests.support.scenes import DEMO_PATH, get_synthetic_clip
from tests.support.window import click_row, raise_alarms

REPEAT_COUNT = 3
TIMER_INTERVAL_MS = 5
FLOOD_DURATION_S = 15
SCORE_CURVE = tuple((index / 5 - 10, 0.5) for index in range(100))


def run_event_loop(duration_s):
    """Process Qt events for `duration_s`."""
    loop = QEventLoop()
    QTimer.singleShot(round(duration_s * 1000), loop.quit)
    loop.exec()


def wait_until(condition):
    """Process Qt events until `condition` returns a true value, and return it."""
    return polling.wait_until(condition, 90, sleep=lambda _: run_event_loop(0.005))


class AlarmTimer(EventListener):
    """Records the `time.monotonic()` value at which each alarm is raised."""

    def __init__(self):
        self.raised_times = {}

    def on_incident_changed(self, change, incident, snapshot):
        self.raised_times.setdefault(incident.id, time.monotonic())


def clear_alarms(window):
    """Acknowledge every waiting alarm."""
    window.context.refresh_state()
    window.context.resolve_alarms(window.context.state.alarms)
    wait_until(lambda: not window.context.state.alarms)


def measure_replay_delay(window, alarm_timer):
    """Return the seconds from the next alarm until its replay has displayed two frames."""
    clear_alarms(window)
    replay = window.live_page.grid_replay
    incident = wait_until(lambda: replay.incident)
    image = wait_until(lambda: replay.player.is_playing and replay.player.view.image)
    wait_until(lambda: replay.player.view.image is not image)
    return time.monotonic() - alarm_timer.raised_times[incident.id]


def measure_banner_delay(window):
    """Return the seconds until a fall that is raised behind 200 alarms is painted in the banner."""
    clear_alarms(window)
    raise_alarms(window, "violence", "Room1", 200)
    bar = window.top_bar.alarm_bar
    wait_until(lambda: bar.current_alarm)
    start_time = time.monotonic()
    raise_alarms(window, "fall", "Lounge")
    wait_until(lambda: bar.title_label.text() == "Fall")
    bar.repaint()
    return time.monotonic() - start_time


def count_clearing_actions(window):
    """Classify 21 alarms of one camera as false while a fall waits, and return the number of actions."""
    clear_alarms(window)
    raise_alarms(window, "fall", "Lounge")
    raise_alarms(window, "violence", "Room1", 21)
    wait_until(lambda: len(window.context.state.alarms) == 22)
    actions = (lambda: click_row(QTest, window, 1), lambda: QTest.keyClick(window, Qt.Key.Key_2))
    for action in actions:
        action()
    assert (
        window.owned_engine.store.count_incidents(IncidentFilter(verdicts=("false",), acknowledged=True))
        == 21
    )
    assert [alarm.kind for alarm in window.context.state.alarms] == ["fall"]
    return len(actions)


def measure_turns(window, alarm_count):
    """Return the wall and CPU milliseconds of event-loop turns while 2 alarms arrive each second."""
    clear_alarms(window)
    for index in range(alarm_count // 100):
        kind = ("violence", "intrusion", "running", "loitering")[index % 4]
        raise_alarms(window, kind, f"Room{index // 4}", 100, curve=SCORE_CURVE)
    # The injected backlog is first dispatched to the listeners, which a real one has been over hours.
    while window.owned_engine.store.list_undispatched_incidents():
        run_event_loop(2)
    run_event_loop(2)
    stop_event, samples = threading.Event(), []

    def raise_periodically():
        while not stop_event.wait(0.5):
            raise_alarms(window, "violence", "Room1")

    thread = threading.Thread(target=raise_periodically)
    timer = QTimer(interval=TIMER_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: samples.append((time.monotonic(), time.thread_time())))
    thread.start()
    timer.start()
    run_event_loop(FLOOD_DURATION_S)
    timer.stop()
    stop_event.set()
    thread.join()
    return np.diff(samples, axis=0).T * 1000


def add_cameras(window, server, directory, camera_count):
    """Add one camera that loops the demo's fall, and others in which someone walks."""
    walk_path = get_synthetic_clip("walk", 0, seconds=6, fps=10, size=(640, 360)).path
    lounge_camera, room = (
        server.add_camera(key, make_clip(directory / f"{key}.mp4", path, duration_s, size="640x360", rate=10))
        for key, path, duration_s in (("lounge", DEMO_PATH, 12), ("room", walk_path, 6))
    )
    for name, publisher in {
        "Lounge": lounge_camera,
        **{f"Room{index}": room for index in range(1, camera_count)},
    }.items():
        window.context.send_command(
            SaveCamera(camera=Camera(id=name.lower(), name=name, source=publisher.url))
        )


def measure_window(window, screenshot_directory):
    """Run the four measurements, and return their rows."""

    def save_screenshot(name):
        if screenshot_directory:
            window.grab().save(str(screenshot_directory / f"{name}.png"))

    def format_delays(delays_s):
        return f"median {statistics.median(delays_s):.2f} s, worst {max(delays_s):.2f} s of {len(delays_s)}"

    window.owned_engine.add_listener(alarm_timer := AlarmTimer())
    replay_delays_s = [measure_replay_delay(window, alarm_timer) for _ in range(REPEAT_COUNT)]
    save_screenshot("replay")
    window.context.send_command(SetArmed(camera_id="lounge", armed=False))
    banner_delays_s = [measure_banner_delay(window) for _ in range(REPEAT_COUNT)]
    action_count = count_clearing_actions(window)
    baseline_ms, _ = measure_turns(window, 0)
    wall_ms, cpu_ms = measure_turns(window, 5000)
    save_screenshot("flood")
    return [
        ResultRow("a fall behind 200 alarms, to the banner", format_delays(banner_delays_s), target="1 s"),
        ResultRow("actions to clear 21 false alarms", str(action_count), target="3"),
        ResultRow("an alarm, to its replay playing", format_delays(replay_delays_s), target="1 s"),
        ResultRow(
            f"5,000 alarms: 99th percentile of {len(wall_ms):,} turns",
            f"{np.percentile(wall_ms, 99):.0f} ms; CPU time {np.percentile(cpu_ms, 99):.0f} ms",
            f"no backlog: {np.percentile(baseline_ms, 99):.0f} ms",
            target="50 ms",
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=4, help="at least 2")
    parser.add_argument("--screenshots", type=Path, help="a directory for pictures of the window")
    options = parser.parse_args()
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    os.environ.setdefault("QT_QPA_PLATFORM", "xcb" if os.environ.get("DISPLAY") else "offscreen")
    sound.play_sound, sound.diagnose_audio_output = lambda *_: None, lambda: None
    with tempfile.TemporaryDirectory() as home, RtspServer() as server:
        os.environ["LIGHTANOMALY_HOME"] = home
        apply_theme(QApplication([]))
        window = open_window()
        window.resize(1366, 768)
        window.show()
        window.activateWindow()
        try:
            add_cameras(window, server, Path(home), options.cameras)
            run_event_loop(3)
            gc.freeze()  # As the application does after start-up.
            rows = measure_window(window, options.screenshots)
        finally:
            shut_down_window(window)
    print_table(rows, f"The alarm desk, {options.cameras} cameras ({os.environ['QT_QPA_PLATFORM']})")


if __name__ == "__main__":
    main()
