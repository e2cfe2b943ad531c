"""End-to-end notification from a camera to a webhook through `monitor`."""

import subprocess
import sys
from pathlib import Path

from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from tests.support.fake_pipeline import create_fake_model, create_marker_clip
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver
from tests.support.rtsp import rtsp  # noqa: F401


def test_snapshots_are_sent_only_when_enabled_and_alarm_escalates(rtsp, http_receiver, tmp_path):  # noqa: F811
    url = rtsp.add_camera("hall", create_marker_clip(tmp_path / "fall.mp4", [(0, 9)])).url
    cameras = [Camera(name="Gate", source=url, send_snapshots=True), Camera(name="Bedroom", source=url)]
    with HttpReceiver() as supervisor:
        destinations = [
            {"name": "Guard", "kind": "webhook", "url": http_receiver.url, "faults": False},
            {"name": "Supervisor", "kind": "webhook", "url": supervisor.url, "contact": "second"},
        ]
        SettingsStore().update_values(
            model=create_fake_model().manifest.name,
            cameras=[camera.model_dump() for camera in cameras],
            alarms={"second_contact_after_s": 1},
            notifications={"destinations": destinations},
        )
        command = [sys.executable, "-m", "tests.support.fake_pipeline", "monitor"]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as monitor:
            try:
                wait_until(
                    lambda: len({notification["camera"] for notification in supervisor.notifications}) == 2,
                    120,
                )
            finally:
                monitor.terminate()
    for receiver, kind in ((http_receiver, "incident"), (supervisor, "unacknowledged")):
        received_summaries = {
            (notification["type"], notification["camera"], "snapshot_jpeg" in notification)
            for notification in receiver.notifications
        }
        assert received_summaries == {(kind, "Gate", True), (kind, "Bedroom", False)}
