"""Writes one state directory with the code of a released commit. `python -m tools.release_state` runs it.

This script imports the package as it was released, so it uses that release's module and class names.
It must not follow renames in the current source.

Usage: python write_state.py STATE_DIRECTORY
"""

# The environment must be set before the package is imported.
# ruff: noqa: E402

import json
import os
import shutil
import socket
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

STATE_DIRECTORY = Path(sys.argv[1])
os.environ["LIGHTANOMALY_HOME"] = str(STATE_DIRECTORY)
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
patch("socket.gethostname", lambda: "example-host").start()

import numpy as np
from lightanomaly.analysis.track_features import FEATURE_SERIES
from lightanomaly.engine.commands import Acknowledge, Judge, Lock
from lightanomaly.engine.learning import save_normal
from lightanomaly.engine.scan import scan_file, teach_normal
from lightanomaly.fleet.messages import Do
from lightanomaly.fleet.mirror import KnownNode, Mirror, Roster
from lightanomaly.inference.heads import read_heads
from lightanomaly.inference.taught import NORMAL_FILE
from lightanomaly.review.findings import Finding
from lightanomaly.review.search import Search
from lightanomaly.settings.demo import demo_path
from lightanomaly.settings.file import SettingsFile
from lightanomaly.settings.watch import WatchSettings
from lightanomaly.training.activation import activate
from lightanomaly.training.replay import read_replay, write_replay

from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.review.library import Library
from tests.support.live import WatchedEngine
from tests.support.review import cut_up, scan_all
from tests.support.rtsp import RtspServer, make_clip, wait_for

DETECTION_SETTINGS = {
    "kinds": ["running", "loitering"],
    "kinds_off": ["violence"],
    "sensitivity": "high",
    "loiter_s": 120,
    "zones": [{"kind": "privacy", "name": "Window", "points": [[0, 0], [0.1, 0], [0, 0.1]]}],
}


def write_baseline(video):
    """Fit the camera's motion baseline to `video`, and return it."""
    baseline = teach_normal([video], load_bundle())
    save_normal("hall", baseline)
    return baseline


def write_bundle(video, baseline):
    """Copy the shipped bundle with a smaller replay buffer and a baseline, and scan `video` with it."""
    shipped = load_bundle()
    directory = shutil.copytree(shipped.folder, STATE_DIRECTORY / "models" / "site")
    (directory / "README.md").unlink()
    heads = read_heads(shipped)
    buffers = {
        kind: replace(old, rehearsal=old.rehearsal[:3], check=old.check[:2], local=old.rehearsal[3:4])
        for kind, old in read_replay(shipped).items()
    }
    write_replay(directory, buffers, heads)
    np.savez_compressed(directory / NORMAL_FILE, **baseline.arrays())
    bundle = seal_bundle(directory, shipped.manifest.model_copy(update={"name": "site"}))
    features = np.full((1, len(FEATURE_SERIES)), 0.25, np.float32)
    return {
        "digest": bundle.digest,
        "logits": {kind: head.logits(features).item() for kind, head in heads.items()},
        "event_kinds": [event.kind for event in scan_file(video, bundle).events],
    }


def write_live_state(video):
    """Monitor `video` as a loopback camera until an incident has its clip, and return that incident."""
    # A bound socket that does not listen refuses the webhook, so the notification stays in the outbox.
    with socket.socket() as unreachable, RtspServer() as server:
        unreachable.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unreachable.getsockname()[1]}/alarms"
        SettingsFile().update(
            operator="Night guard",
            watch=DETECTION_SETTINGS,
            alarms={"second_contact_after_s": 600, "mute_s": 60, "snooze_s": 120},
            retention={"days": 36_500, "max_gb": 5},
            fleet={"site": "depot", "node": "north"},
            notifications={"destinations": [{"name": "Desk", "kind": "webhook", "url": url}]},
        )
        with WatchedEngine() as engine:
            schedule = [
                {"days": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "start": "06:30", "end": "06:30"}
            ]
            source = server.camera("hall", video).url
            engine.save("hall", source, watch=DETECTION_SETTINGS, schedule=schedule, send_snapshots=True)
            incident = engine.finished_clip(engine.first_alarm())
            engine.send(Acknowledge(incident_id=incident.id))
            engine.send(Judge(incident_id=incident.id, verdict="real", note="Helped up – no injury"))
            engine.send(Lock(incident_id=incident.id))
            wait_for(lambda: engine.store.get(incident.id).locked)
            activate("site", "hall", engine.settings.current, engine.send)
            return engine.store.get(incident.id)


def write_fleet_replica(incident):
    """Store what a console knows of one node: an incident, its cameras and one undelivered command."""
    with closing(Mirror(STATE_DIRECTORY / "fleet" / "depot")) as replica:
        replica.save([(incident.model_copy(update={"camera_id": "north/hall", "node": "north"}), None)])
        request = Do(
            console="console1", order=Judge(incident_id=incident.id, verdict="unsure", by="Day guard")
        )
        node = KnownNode(cameras={"hall": "Hall"}, epoch="epoch1", cursor=4)
        replica.write_roster(Roster(nodes={"north": node}, retired={"south"}, orders=(("north", request),)))


def write_review_database(video):
    """Scan `video` as two MPEG-TS files and a damaged one, then classify an event and mark another."""
    directory = STATE_DIRECTORY / "recordings"
    cut_up(video, directory, [4], suffix=".ts").unlink()
    (directory / "damaged.mp4").write_bytes(b"not a video")
    with closing(Library()) as library:
        library.add([directory], Search.of(load_bundle("site"), WatchSettings(**DETECTION_SETTINGS)))
        scan_all(library)
        library.set_clock(library.recordings[0], 0.0, 1_772_400_000.0)
        (recording,) = library.recordings
        event, *_ = library.findings.of(recording)
        library.save_finding(recording, replace(event, verdict="real", note="Seen on the recording"))
        library.save_finding(recording, Finding.mark(recording, "violence", 1.0, 2.0))
        scores = library.scans.scores(recording, library.search_of(recording))
        expected = {
            "duration_s": recording.duration_s,
            "record_count": len(scores.records),
            "events": [
                [e.kind, e.start_s, e.end_s, e.score]
                for e in scores.events(library.search_of(recording).thresholds)
            ],
        }
    shutil.rmtree(directory)
    return expected


def main():
    """Write the state, and `expected.json` with the values that this release reads from it."""
    video = make_clip(STATE_DIRECTORY / "demo.mp4", demo_path(), 60, options=("-crf", 30))
    baseline = write_baseline(video)
    expected = {"baseline_progress": baseline.learned, "bundle": write_bundle(video, baseline)}
    expected["review"] = write_review_database(video)
    write_fleet_replica(write_live_state(video))
    video.unlink()
    (STATE_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
