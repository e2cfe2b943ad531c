"""Helpers that run the live engine and record its events. Import the `start_engine` fixture."""

import json
import subprocess
import sys
import threading
import time
from itertools import groupby

import pytest

from lightanomaly.incidents.dispatcher import EventListener
from lightanomaly.live.api.commands import SaveCamera
from lightanomaly.live.engine import Engine
from lightanomaly.settings.recovering_store import RecoveringSettingsStore
from lightanomaly.settings.schema import Camera
from lightanomaly.vision.zones import Zone
from tests.support.polling import wait_until

LOWER_HALF_PRIVACY_ZONE = Zone(kind="privacy", points=((0, 0.5), (1, 0.5), (1, 1), (0, 1)))


class RecordingListener(EventListener):
    """Records every incident, health and fault event."""

    def __init__(self):
        self.incidents = []
        self.snapshots = []
        self.states = []
        self.faults = []

    def on_incident_changed(self, change, incident, snapshot):
        self.incidents.append((change, incident))
        self.snapshots.append(snapshot)

    def on_health_changed(self, change):
        self.states.append((change.camera_name, change.state, time.monotonic()))

    def on_fault_changed(self, fault, is_active):
        self.faults.append((fault, is_active))

    def get_incidents(self, change):
        """Return the incidents dispatched with `change`."""
        return [incident for received_change, incident in self.incidents if received_change == change]

    def get_camera_states(self, name):
        """Return a camera's state sequence. "overloaded" counts as "live" on a loaded test machine."""
        states = (state.replace("overloaded", "live") for camera, state, _ in self.states if camera == name)
        return [state for state, _ in groupby(states)]


class InstrumentedEngine(Engine):
    """Engine with a `RecordingListener` and polling helpers."""

    def __init__(self, **options):
        super().__init__(RecoveringSettingsStore(), **options)
        self.add_listener(listener := RecordingListener())
        self.listener = listener

    def save_camera(self, name, source, password=None, **fields):
        """Save a camera whose ID and name are `name`, and return the ID."""
        self.send_command(
            SaveCamera(camera=Camera(id=name, name=name, source=source, **fields), password=password)
        )
        return name

    def get_camera(self, camera_id):
        """Return the camera's current snapshot."""
        return next(camera for camera in self.get_state().cameras if camera.id == camera_id)

    def find_fault(self, kind, camera_id=""):
        """Return the active fault of this kind and camera, or None."""
        return next((f for f in self.get_state().faults if (f.kind, f.camera_id) == (kind, camera_id)), None)

    def wait_for_camera_state(self, camera_id, state, timeout_s=40):
        """Wait until the camera has `state` and return the elapsed seconds."""
        start_time, expected_states = time.monotonic(), (state, "overloaded") if state == "live" else (state,)
        wait_until(
            lambda: self.get_camera(camera_id).state in expected_states,
            timeout_s,
            f"{camera_id} to be {state}",
        )
        return time.monotonic() - start_time

    def wait_for_alarm(self):
        """Wait until an alarm is queued and return the one with the highest priority."""
        return wait_until(lambda: self.get_state().alarms, description="an alarm")[0]

    def wait_for_clip(self, incident):
        """Wait until recording has ended and return the stored incident."""
        wait_until(lambda: self.store.get_incident(incident.id).clip != "recording", 60, "the clip")
        return self.store.get_incident(incident.id)


@pytest.fixture
def start_engine(tmp_path, monkeypatch):
    """Factory of started engines on the test's state directory; stops them after the test."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    engines = []

    def create_engine(**options):
        engines.append(engine := InstrumentedEngine(**options))
        engine.start()
        return engine

    yield create_engine
    for engine in engines:
        engine.stop()


class MonitorProcess:
    """Context manager that runs `lightanomaly monitor --json` and collects its output."""

    def __init__(self, *arguments, program=("-m", "lightanomaly")):
        command = [sys.executable, *program, "monitor", "--json", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.lines, self.stderr_lines = [], []
        self._reader_threads = [
            threading.Thread(target=lambda: self.lines.extend(map(json.loads, self.process.stdout))),
            threading.Thread(target=lambda: self.stderr_lines.extend(self.process.stderr)),
        ]
        for reader in self._reader_threads:
            reader.start()

    def find_lines(self, **fields):
        """Return the JSON lines that contain all of `fields`."""
        return [line for line in list(self.lines) if fields.items() <= line.items()]

    def wait_for_line(self, **fields):
        """Wait for the first JSON line that contains all of `fields` and return it."""
        return wait_until(lambda: self.find_lines(**fields), 60, f"a line with {fields}")[0]

    def stop(self):
        """Terminate the process and return its exit code."""
        self.process.terminate()
        return self.wait_for_exit()

    def wait_for_exit(self):
        """Wait for the process and the end of its output, and return its exit code."""
        exit_code = self.process.wait(60)
        for reader in self._reader_threads:
            reader.join()
        return exit_code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait_for_exit()
