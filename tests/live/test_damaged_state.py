"""Monitoring with flipped bits in each state file, and with a state directory that cannot be written."""

import errno
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import filelock
import pytest

from lightanomaly.cli.doctor_checks import _check_incident_store, _check_state_files
from lightanomaly.fleet.replica_store import ReplicaStore
from lightanomaly.incidents.integrity import get_incident_database_spec
from lightanomaly.incidents.models import DAMAGE_TOPIC, Incident
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.live import engine as engine_module
from lightanomaly.live.api.commands import AcknowledgeFault, SaveCamera
from lightanomaly.live.credentials import resolve_camera_url
from lightanomaly.live.state_files import iter_state_files
from lightanomaly.review.library import Library
from lightanomaly.review.upkeep import attach_review_upkeep, get_review_database_spec
from lightanomaly.settings.quarantine import list_entries
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database_check import find_damage
from tests.support.incidents import add_incident
from tests.support.live import InstrumentedEngine
from tests.support.polling import wait_until

RELEASED_STATE_PATH = Path(__file__).parents[1] / "data" / "released_state" / "172f718.zip"
CAMERA_URL = "rtsp://admin:Garden77@127.0.0.1:9/hall"


@pytest.fixture(autouse=True)
def wait_for_state_check(monkeypatch):
    monkeypatch.setattr(engine_module, "_STATE_CHECK_WAIT_S", 60)


def flip_bit(path, rng):
    """Flip one bit of a byte that is not zero, keeping the mtime as a disk fault does. Return the content."""
    content, file_stat = bytearray(path.read_bytes()), path.stat()
    while not content[offset := rng.randrange(len(content))]:
        pass
    content[offset] ^= 1 << rng.randrange(8)
    path.write_bytes(content)
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    return bytes(content)


def create_engine():
    attach_review_upkeep(engine := InstrumentedEngine())
    return engine


def list_topics(engine):
    return {fault.topic for fault in engine.get_state().faults}


def is_doctor_failing():
    return "failed" in (_check_incident_store()[0], _check_state_files()[0])


@pytest.fixture
def used_home(home, tmp_path):
    """A released state directory, with a password and after one run of the current engine."""
    with ZipFile(RELEASED_STATE_PATH) as archive:
        archive.extractall(home)
    (home / "settings.toml").write_text("version = 1\n")
    with create_engine() as engine:
        engine.send_command(SaveCamera(camera=Camera(id="hall", name="Hall", source=CAMERA_URL)))
        wait_until((home / "secrets.json.spare").exists)
        assert DAMAGE_TOPIC not in list_topics(engine)
    assert not is_doctor_failing()
    return shutil.copytree(home, tmp_path / "pristine")


@pytest.mark.parametrize(
    "name",
    [
        *("settings.toml", "secrets.json", "incidents.sqlite3", "outbox.sqlite3", "review.sqlite3"),
        *("learned/hall.npz", "fleet/depot/incidents.sqlite3"),
    ],
)
def test_flipped_bit_stops_no_camera_and_doctor_agrees_with_the_engine(name, home, used_home):
    rng = random.Random(name)
    for _ in range(3):
        shutil.rmtree(home)
        shutil.copytree(used_home, home)
        content = flip_bit(home / name, rng)
        was_doctor_failing = is_doctor_failing()
        with create_engine() as engine:
            assert [camera.name for camera in engine.get_state().cameras] == ["Hall"]
            assert resolve_camera_url(engine.settings.current.cameras[0]) == CAMERA_URL
            assert (DAMAGE_TOPIC in list_topics(engine)) == was_doctor_failing
        assert not engine.unsaved_message and not is_doctor_failing()
        saved_contents = [(entry / Path(name).name).read_bytes() for entry in list_entries()]
        assert saved_contents == [content] * was_doctor_failing
        with closing(Library()) as library:
            library.list_waiting_files()


def test_flipped_bits_in_model_roster_and_spare_copies_stop_no_camera(home, used_home):
    rng = random.Random(0)
    for _ in range(4):
        shutil.rmtree(home)
        shutil.copytree(used_home, home)
        shutil.copytree(load_bundle().directory, home / "models" / "own")
        SettingsStore().update_values(model="own")
        patterns = (
            "models/own/manifest.json",
            "models/history.json",
            "fleet/*/roster.json",
            "*.spare",
            "clips/*",
        )
        for path in sorted(path for pattern in patterns for path in home.glob(pattern)):
            flip_bit(path, rng)
        with create_engine() as engine, closing(ReplicaStore(home / "fleet" / "depot")) as replica:
            assert engine.get_camera("hall").thresholds
            assert replica.read_registry().nodes or list_entries()


@pytest.mark.parametrize("path", sorted(RELEASED_STATE_PATH.parent.glob("*.zip")), ids=lambda path: path.stem)
def test_released_state_is_not_mistaken_for_damage(home, path):
    with ZipFile(path) as archive:
        archive.extractall(home)
    assert not is_doctor_failing()
    assert not is_doctor_failing(), "after the migration"


def test_flipped_bit_in_incidents_is_harmless_or_found_and_the_repair_is_sound(home):
    with closing(IncidentStore()) as store:
        for index in range(12):
            add_incident(store, f"incident{index}", acknowledged_at=None, note="seen", jpeg=b"jpeg" * 20)
        expected = store.list_incidents()
    path, rng = store.database.path, random.Random(0)
    original_bytes, loss_count = path.read_bytes(), 0
    for _ in range(150):
        path.write_bytes(original_bytes)
        flip_bit(path, rng)
        (state_file,) = (item for item in iter_state_files([get_review_database_spec()]) if item.path == path)
        if damage := state_file.find_damage():
            state_file.repair(damage)
            assert state_file.find_damage() is None
        with closing(store):
            incidents = store.list_incidents()
            assert damage or (incidents == expected and store.get_snapshot("incident3") == b"jpeg" * 20)
            loss_count += len(incidents) < len(expected)
            add_incident(store, "next")
    assert loss_count <= 2


def test_row_damaged_while_running_is_repaired_and_its_alarm_is_kept(start_engine):
    with closing(IncidentStore()) as store:
        add_incident(store, "waiting", acknowledged_at=None, note="intact")
    engine = start_engine()
    with closing(sqlite3.connect(store.database.path)) as connection, connection:
        connection.execute("UPDATE details SET json = 'z' || json")
    assert engine.store.list_incidents() == []
    fault = wait_until(lambda: next((f for f in engine.get_state().faults if f.topic == DAMAGE_TOPIC), None))
    assert "quarantine" in fault.message
    wait_until(lambda: engine.store.get_incident("waiting").note == "intact")
    engine.send_command(AcknowledgeFault(fault_id=fault.id))
    assert not engine.get_state().faults


def test_file_that_is_no_database_is_quarantined_and_new_incidents_are_stored(home, start_engine):
    home.mkdir()
    (home / "incidents.sqlite3").write_bytes(content := b"not a database" * 100)
    engine = start_engine()
    assert "not a database" in engine.find_fault("disk_full").message
    assert (list_entries()[0] / "incidents.sqlite3").read_bytes() == content
    add_incident(engine.store, "next")
    assert find_damage(get_incident_database_spec(home)) is None


def test_invalid_edit_of_the_settings_is_kept_and_the_last_valid_ones_are_used(home, used_home):
    (home / "settings.toml").write_text("[retention]\ndais = 3\n")
    with create_engine() as engine:
        assert [camera.name for camera in engine.get_state().cameras] == ["Hall"]
        assert any("did you mean days" in fault.message for fault in engine.get_state().faults)
    assert "dais" in (home / "settings.toml").read_text()


def test_read_only_directory_raises_a_fault_and_unsaved_incidents_are_named(home, used_home, monkeypatch):
    def reject_write(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    original_connect = sqlite3.connect
    monkeypatch.setattr(filelock.FileLock, "acquire", reject_write)
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda path, *arguments, **options: (
            original_connect(f"{path.as_uri()}?mode=ro", *arguments, **options, uri=True)
            if isinstance(path, Path)
            else original_connect(path, *arguments, **options)
        ),
    )
    with create_engine() as engine:
        assert [camera.name for camera in engine.get_state().cameras] == ["Hall"]
        assert "directory" in list_topics(engine)
        incident = Incident(camera_id="hall", camera_name="Hall", kind="fall", score=1)
        engine._incident_manager.create_incident(incident, b"jpeg")
        assert incident.id in [alarm.id for alarm in engine.get_state().alarms]
    assert "fall at Hall" in engine.unsaved_message and "readonly" in engine.unsaved_message
