"""Opens the state files that each released commit wrote, and checks that no stored value is lost.

`python -m tools.release_state COMMIT` writes the archives. Never rewrite the archive of a released commit.
"""

import json
import sqlite3
import subprocess
import tomllib
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import av
import cv2
import numpy as np
import pytest

from lightanomaly.fleet.replica_store import ReplicaStore
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.bundle_baseline import load_bundle_baseline
from lightanomaly.inference.lighttrack.heads import read_heads
from lightanomaly.inference.lighttrack.replay_file import read_replay
from lightanomaly.live.baseline_store import load_baseline
from lightanomaly.live.model_history import roll_back_model
from lightanomaly.notifications.outbox import Outbox
from lightanomaly.review.library import Library
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.serialization import to_dict
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES
from tests.support.scenes import DEMO_PATH

ARCHIVE_DIRECTORY = Path(__file__).parent / "data" / "released_state"
RELEASED_COMMITS = ("b80cedc", "cef366d", "6fbd737", "172f718")


@pytest.fixture(params=RELEASED_COMMITS)
def commit(request):
    return request.param


@pytest.fixture
def state_directory(commit, home):
    with ZipFile(ARCHIVE_DIRECTORY / f"{commit}.zip") as archive:
        archive.extractall(home)
    return home


@pytest.fixture
def expected(state_directory):
    """The values that the released commit itself read from its state."""
    return json.loads((state_directory / "expected.json").read_text("utf-8"))


@pytest.fixture
def released_bundle(commit, state_directory, require):
    """The stored bundle, completed with the commit's network files from the git history."""
    directory = state_directory / "models" / "site"
    for name in json.loads((directory / "manifest.json").read_text("utf-8"))["files"]:
        if name.endswith(".tflite"):
            command = ["git", "show", f"{commit}:models/lighttrack/{name}"]
            result = subprocess.run(command, cwd=ARCHIVE_DIRECTORY, capture_output=True)
            require(result.returncode == 0, f"the git history back to {commit}")
            (directory / name).write_bytes(result.stdout)
    return load_bundle("site")


def read_rows(database_path, query):
    """Read rows as the release stored them. Call it before the application opens and migrates the file."""
    with closing(sqlite3.connect(database_path)) as connection:
        rows = connection.execute(query).fetchall()
    assert rows, f"the archive has no rows for: {query}"
    return rows


def assert_contains(loaded, stored):
    """Assert that `loaded` has every key and value of the JSON value `stored`. It may have more keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(loaded[key], value)
    elif isinstance(stored, list):
        for loaded_item, stored_item in zip(loaded, stored, strict=True):
            assert_contains(loaded_item, stored_item)
    else:
        assert (str(loaded) if isinstance(loaded, Path) else loaded) == stored


def assert_baseline_matches_file(baseline, path):
    with np.load(path) as stored_arrays:
        for key in set(stored_arrays) - {"version"}:
            np.testing.assert_array_equal(baseline.to_arrays()[key], stored_arrays[key])


def test_settings_keep_every_value(state_directory):
    stored_settings = tomllib.loads((state_directory / "settings.toml").read_text("utf-8"))
    assert stored_settings["cameras"]
    assert_contains(SettingsStore().current.model_dump(mode="json"), stored_settings)


def test_incidents_open_with_snapshot_and_clip(state_directory):
    query = "SELECT id, json, jpeg FROM incidents JOIN details USING (number) JOIN pictures USING (number)"
    rows = read_rows(state_directory / "incidents.sqlite3", query)
    with closing(IncidentStore()) as store:
        assert store.count_incidents() == len(rows)
        for incident_id, text, jpeg in rows:
            assert_contains(store.get_incident(incident_id).model_dump(mode="json"), json.loads(text))
            assert store.get_snapshot(incident_id) == jpeg
            assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).size
            with av.open(str(store.get_clip_path(incident_id))) as clip:
                assert next(clip.decode(video=0)).width == 320
        locked = [(incident.verdict, incident.note) for incident in store.list_incidents() if incident.locked]
    assert locked == [("real", "Helped up – no injury")]


def test_audit_log_and_coverage_open(state_directory):
    rows = read_rows(state_directory / "incidents.sqlite3", "SELECT who, action, subject, detail FROM log")
    with closing(IncidentStore()) as store:
        entries = store.list_log_entries()[::-1]
        (coverage,) = store.get_coverage(entries[0].at, entries[-1].at)
    assert [(entry.who, entry.action, entry.subject, entry.detail) for entry in entries] == rows
    assert coverage.camera_id == "hall"
    assert coverage.watched_s > 5


def test_outbox_keeps_undelivered_notifications(state_directory):
    path = state_directory / "outbox.sqlite3"
    rows = read_rows(path, "SELECT notice, snapshot FROM letters ORDER BY rowid")
    with closing(Outbox(path)) as outbox:
        entries = outbox.list_entries("Desk")
    for entry, (text, snapshot) in zip(entries, rows, strict=True):
        assert_contains(entry.notification.model_dump(mode="json"), json.loads(text))
        assert entry.snapshot == snapshot


def test_review_database_keeps_every_stored_value(state_directory):
    path = state_directory / "review.sqlite3"
    file_rows = read_rows(path, "SELECT path, video, search FROM files")
    outcome_rows = read_rows(path, "SELECT key, outcome FROM scans")
    chunk_rows = read_rows(path, "SELECT key, facts FROM parts")
    event_rows = read_rows(path, "SELECT id, json FROM findings")
    with closing(Library()) as library:
        for video_path, metadata_text, parameters_text in file_rows:
            file = library.files[Path(video_path.decode())]
            assert_contains(to_dict(file.video), json.loads(metadata_text))
            assert_contains(file.parameters.model_dump(mode="json"), json.loads(parameters_text))
        for key, text in outcome_rows:
            assert_contains(to_dict(library.scan_store.outcomes[key]), json.loads(text))
        for key, text in chunk_rows:
            assert_contains(
                [to_dict(chunk) for chunk in library.scan_store.load_chunks(key)], [json.loads(text)]
            )
        for event_id, text in event_rows:
            assert_contains(to_dict(library.event_store.get_event(event_id)), json.loads(text))


def test_stored_scan_gives_its_events_without_rescanning(expected):
    with closing(Library()) as library:
        (recording,) = library.recordings
        parameters = library.get_parameters(recording)
        scores = library.scan_store.load_scores(recording, parameters)
        assert library.list_waiting_files() == []
        assert library.list_unscanned_boundaries(recording) == []
        assert library.scan_store.list_unanalyzed_intervals(recording, parameters) == []
        kinds_and_notes = [
            (event.kind, event.note)
            for event in library.event_store.list_recording_events(recording)
            if event.verdict
        ]
    events = [[e.kind, e.start_s, e.end_s, e.score] for e in scores.extract_events(parameters.thresholds)]
    assert events == expected["review"]["events"]
    assert len(scores.records) == expected["review"]["record_count"]
    assert recording.duration_s == expected["review"]["duration_s"]
    assert recording.to_timestamp(0.0) == 1_772_400_000
    assert kinds_and_notes[0] == ("violence", "")
    assert [note for _, note in kinds_and_notes[1:]] == ["Seen on the recording"]


def test_motion_baseline_keeps_its_histograms(state_directory, expected):
    baseline = load_baseline("hall")
    assert baseline.fit_progress == pytest.approx(expected["baseline_progress"])
    assert_baseline_matches_file(baseline, state_directory / "learned" / "hall.npz")


def test_model_history_rolls_back_the_camera(state_directory):
    commands = []
    roll_back_model(SettingsStore().current, commands.append)
    assert [(command.camera_id, command.model) for command in commands] == [("hall", "")]


def test_fleet_replica_keeps_nodes_commands_and_incidents(state_directory):
    directory = state_directory / "fleet" / "depot"
    stored_registry = json.loads((directory / "roster.json").read_text("utf-8"))
    ((text,),) = read_rows(directory / "incidents.sqlite3", "SELECT json FROM details")
    with closing(ReplicaStore(directory)) as replica:
        assert_contains(replica.read_registry().model_dump(mode="json"), stored_registry)
        assert_contains(
            [replica_incident.model_dump(mode="json") for replica_incident in replica.list_incidents()],
            [json.loads(text)],
        )


def test_bundle_keeps_its_digest_heads_replay_buffer_and_baseline(released_bundle, expected):
    assert released_bundle.digest == expected["bundle"]["digest"]
    features = np.full((1, len(FEATURE_SERIES)), 0.25, np.float32)
    logits = {
        kind: head.compute_logits(features).item() for kind, head in read_heads(released_bundle).items()
    }
    assert logits == pytest.approx(expected["bundle"]["logits"], abs=1e-3)
    buffers = read_replay(released_bundle)
    bag_counts = {kind: (len(b.rehearsal), len(b.validation), len(b.local)) for kind, b in buffers.items()}
    assert bag_counts == {"fall": (3, 2, 1), "violence": (3, 2, 1)}
    assert all(buffer.base_head and buffer.source_weights for buffer in buffers.values())
    assert_baseline_matches_file(
        load_bundle_baseline(released_bundle), released_bundle.directory / "normal.npz"
    )


def test_bundle_detects_the_fall_in_the_demo(released_bundle, expected, cli):
    result = cli("scan", DEMO_PATH, "--model", "site", "--json")
    assert result.returncode == 0, result.stderr
    kinds = [event["kind"] for event in json.loads(result.stdout)["events"]]
    assert kinds == expected["bundle"]["event_kinds"] == ["fall"]
