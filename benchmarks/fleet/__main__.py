"""Measures the window as a console of 1,000 cameras, against a baseline of 100: `python -m benchmarks.fleet`.

It needs Mosquitto and the `test` extra. Without a display it renders off screen.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import ResultRow, print_table
from benchmarks.fleet.nodes import CAMERAS_PER_NODE, SimulatedEngine, run_nodes
from lightanomaly.fleet.protocol import Heartbeat, encode_message
from lightanomaly.incidents.models import get_utc_now
from lightanomaly.live.api.commands import AcknowledgeIncident
from lightanomaly.settings.schema import FleetSettings
from lightanomaly.settings.store import SettingsStore

_TIMER_INTERVAL_S = 0.01


def run_event_loop_until(condition, timeout_s):
    """Run the event loop until `condition` or the timeout, and return the seconds between timer ticks."""
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop, ticks, start_time = QEventLoop(), [], time.monotonic()
    timer = QTimer(interval=int(_TIMER_INTERVAL_S * 1000), timerType=Qt.TimerType.PreciseTimer)

    def record_tick():
        ticks.append(time.monotonic())
        if condition() or ticks[-1] - start_time > timeout_s:
            loop.quit()

    timer.timeout.connect(record_tick)
    timer.start()
    loop.exec()
    timer.stop()
    return np.diff(ticks)


def measure_console(mosquitto, directory, camera_count, duration_s):
    """Return the console's metrics with `camera_count` cameras, by (description, unit, target)."""
    from lightanomaly.ui.app import open_window, shut_down_window

    os.environ["LIGHTANOMALY_HOME"] = str(directory / str(camera_count))
    settings = FleetSettings(
        broker=mosquitto.build_url(), ca_file=mosquitto.ca_file, site=f"site{camera_count}"
    )
    SettingsStore().apply_change(lambda _: {"fleet": dict(settings)})
    count = camera_count // CAMERAS_PER_NODE
    nodes = multiprocessing.get_context("spawn").Process(
        target=run_nodes, args=(settings, count, duration_s + 120)
    )
    nodes.start()
    window = open_window()
    window.resize(1366, 768)
    window.show()
    context, delays = window.context, {}

    def acknowledge_alarms():
        for alarm in context.state.alarms:
            delays.setdefault(alarm.id, (get_utc_now() - alarm.at).total_seconds())
            context.send_command(AcknowledgeIncident(incident_id=alarm.id))

    def count_live_cameras():
        return sum(camera.state == "live" for camera in context.state.cameras)

    try:
        run_event_loop_until(lambda: acknowledge_alarms() or count_live_cameras() == camera_count, 60)
        run_event_loop_until(acknowledge_alarms, 2)
        delays.clear()
        processes = psutil.Process(), psutil.Process(mosquitto.process.pid)
        start_cpu_times = [sum(process.cpu_times()[:2]) for process in processes]
        ticks = run_event_loop_until(acknowledge_alarms, duration_s)
        cpu = [
            (sum(p.cpu_times()[:2]) - b) / duration_s * 100
            for p, b in zip(processes, start_cpu_times, strict=True)
        ]
        metrics = {
            ("cameras shown as live", "", str(camera_count)): count_live_cameras(),
            ("console's CPU", "% of a core", ""): cpu[0],
            ("broker's CPU", "% of a core", ""): cpu[1],
            ("console's memory", "MB", ""): processes[0].memory_info().rss / 2**20,
            ("event loop, 99th percentile latency", "ms", "under 50 ms"): (
                np.percentile(ticks, 99) - _TIMER_INTERVAL_S
            )
            * 1000,
            ("alarm on a node to the window, 95%", "ms", ""): np.percentile([*delays.values()], 95) * 1000,
        }
        psutil.Process(nodes.pid).suspend()  # Sockets stay open, so only missed heartbeats reveal it.
        start_time = time.monotonic()
        run_event_loop_until(lambda: sum(fault.kind == "node" for fault in context.state.faults) == count, 30)
        metrics["all nodes frozen to all shown as faults", "s", "under 15 s"] = time.monotonic() - start_time
    finally:
        nodes.kill()
        shut_down_window(window)
    camera_states = SimulatedEngine(settings, None).get_state().cameras
    heartbeat = encode_message(Heartbeat(epoch="0" * 32, latest=0, cameras=camera_states, faults=()))
    return metrics | {("heartbeats reaching the console", "kB/s", ""): len(heartbeat) * count / 1000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    if not os.environ.get("DISPLAY"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from lightanomaly.ui.theme import apply_theme
    from tests.support.mosquitto import MosquittoBroker

    apply_theme(QApplication([]))
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(MosquittoBroker(Path(directory, "broker"))) as mosquitto,
    ):
        os.environ["XDG_CONFIG_HOME"] = directory
        small_result, large_result = (
            measure_console(mosquitto, Path(directory), n, arguments.seconds)
            for n in (100, arguments.cameras)
        )
    rows = [
        ResultRow(
            description,
            f"{value:.1f} {unit}",
            f"{base:.1f} {unit}",
            f"{value / max(base, 0.01):.1f}×",
            target,
        )
        for ((description, unit, target), value), base in zip(
            large_result.items(), small_result.values(), strict=True
        )
    ]
    print_table(rows, f"A console with {arguments.cameras} cameras; the baseline has 100")


if __name__ == "__main__":
    main()
