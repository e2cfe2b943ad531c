"""Runs real fleet nodes on simulated engines."""

import random
import time

import numpy as np

from lightanomaly.fleet.node import Node
from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.live.api.snapshots import (
    CameraSnapshot,
    EngineState,
    ModelInputPreview,
    PreviewImage,
    ScoreHistory,
)
from lightanomaly.settings.paths import get_demo_path
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.factory import open_source

CAMERAS_PER_NODE = 20
ALARMS_PER_S = 1.0
"""For the whole site. It is far more than operators could handle."""


class SimulatedEngine:
    """The part of the engine interface that a node uses, with random scores and one constant frame."""

    def __init__(self, settings, frame):
        self._frame, self._previews, self._incidents = frame, {}, {}
        self._name = settings.node
        self.node = Node(self, settings)

    def get_state(self):
        cameras = [
            CameraSnapshot(
                id=f"camera{number}",
                name=f"{self._name} camera {number}",
                saved=True,
                state="live",
                size=(640, 360),
                model="lighttrack",
                thresholds={"fall": 0.8, "violence": 0.8},
                scores={"fall": random.random() / 4, "violence": random.random() / 4},
                motion=random.random(),
                analysed_hz=10 - random.random() / 10,
                lag_p95_s=random.random() / 10,
            )
            for number in range(CAMERAS_PER_NODE)
        ]
        return EngineState(cameras=cameras)

    def raise_alarm(self):
        camera = random.choice(self.get_state().cameras)
        curve = tuple((step / 10, random.random()) for step in range(-100, 100))
        self._publish_incident(
            "raised",
            Incident(camera_id=camera.id, camera_name=camera.name, kind="fall", score=0.9, curve=curve),
        )

    def send_command(self, command):
        self._publish_incident(
            "acknowledged",
            self._incidents[command.incident_id].model_copy(update={"acknowledged_at": get_utc_now()}),
        )

    def _publish_incident(self, change, incident):
        self._incidents[incident.id] = incident
        self.node.on_incident_changed(change, incident, None)

    def get_preview(self, camera_id, max_size_px):
        if max_size_px not in self._previews:
            self._previews[max_size_px] = self._frame.to_rgb(max_size_px)
        return PreviewImage(self._previews[max_size_px], time.monotonic())

    def get_input_preview(self, camera_id):
        return ModelInputPreview(self.get_preview(camera_id, 320).rgb, np.zeros((75, 75, 3), np.uint8))

    def get_score_history(self, camera_id):
        return ScoreHistory()

    def list_incidents(self, query, limit=200, offset=0):
        return []

    def get_incident_snapshot(self, incident_id):
        return encode_jpeg(self.get_preview("", 640).rgb)


def run_nodes(settings, node_count, lifetime_s):
    """Start `node_count` nodes, and raise random alarms on them for `lifetime_s`."""
    with open_source(get_demo_path()) as demo:
        frame = next(demo.read_frames())
    engines = [
        SimulatedEngine(settings.model_copy(update={"node": f"node{n:03}"}), frame) for n in range(node_count)
    ]
    for engine in engines:
        engine.node.start()
        time.sleep(1 / node_count)  # Stagger the heartbeats, as on real nodes.
    for _ in range(int(lifetime_s * ALARMS_PER_S)):
        time.sleep(random.uniform(0.5, 1.5) / ALARMS_PER_S)
        random.choice(engines).raise_alarm()
