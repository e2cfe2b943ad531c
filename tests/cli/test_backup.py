"""`backup` and `restore`: completeness, passwords, existing state and bad archives."""

import random
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from lightanomaly.backup.create import create_backup
from lightanomaly.backup.restore import StagedRestore
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.credentials import resolve_camera_url
from lightanomaly.notifications.urls import get_destination_url
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from tests.support.incidents import add_incident, store  # noqa: F401
from tests.support.live import start_engine  # noqa: F401

RELEASED_STATE_PATH = Path(__file__).parents[1] / "data" / "released_state" / "172f718.zip"
CAMERA_URL = "rtsp://admin:Garden77@127.0.0.1:9/hall"
HOOK_URL = "http://127.0.0.1:9/api/webhook/Token4711"
SETTINGS_TEXT = f"""# was rtsp://admin:Garden76@127.0.0.1:9/hall
[[cameras]]
name = "Hall"
source = "{CAMERA_URL}"
[[notifications.destinations]]
name = "Desk"
kind = "webhook"
url = "{HOOK_URL}"
"""
PASSPHRASE = "correct horse"


@pytest.fixture
def switch_home(tmp_path, monkeypatch):
    def set_new_home(name="new"):
        monkeypatch.setenv("LIGHTANOMALY_HOME", str(tmp_path / name))
        return tmp_path / name

    return set_new_home


@pytest.fixture
def archive_path(store, tmp_path):  # noqa: F811
    add_incident(store, "a", clip_bytes=5000)
    store.close()
    create_backup(tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def test_released_state_moves_whole_and_replaces_nothing_unasked(home, tmp_path, cli, switch_home):
    with zipfile.ZipFile(RELEASED_STATE_PATH) as archive:
        archive.extractall(home)
    result = cli("backup", tmp_path / "all.zip")
    assert result.returncode == 0, result.stderr
    new_home = switch_home()
    result = cli("restore", tmp_path / "all.zip", input="")
    assert result.returncode == 0, result.stderr
    for path in (path for path in home.rglob("[!.]*") if path.is_file() and path.suffix != ".lock"):
        copy_path = new_home / path.relative_to(home)
        if path.suffix not in (".sqlite3", ".toml") and path.name != "secrets.json":
            assert copy_path.read_bytes() == path.read_bytes()
    assert SettingsStore().current.cameras == SettingsStore(home / "settings.toml").current.cameras
    with closing(IncidentStore()) as restored_store, closing(IncidentStore(home)) as original:
        assert restored_store.list_incidents() == original.list_incidents() != []
        (backup_entry,) = original.list_log_entries(actions=["exported"])
        (restore_entry,) = restored_store.list_log_entries(actions=["restored a backup"])
        assert backup_entry.detail == str(tmp_path / "all.zip") and restore_entry.subject == "all.zip"
        assert backup_entry.who == "Night guard" and restore_entry.who
        add_incident(restored_store, "later")
    with pytest.raises(UserError, match="--replace"):
        StagedRestore(tmp_path / "all.zip").apply(should_replace=False)
    StagedRestore(tmp_path / "all.zip").apply(should_replace=True)
    with (
        closing(IncidentStore()) as restored_store,
        closing(IncidentStore(*new_home.glob("replaced-*"))) as replaced_store,
    ):
        assert replaced_store.get_incident("later") and not restored_store.get_incident("later")


def test_backup_during_writes_is_consistent_and_running_engine_blocks_restore(
    start_engine,  # noqa: F811
    tmp_path,
    switch_home,
):
    engine, stop_event = start_engine(), threading.Event()
    add_incident(engine.store, "first")

    def write_incidents():
        for index in range(300):
            if not stop_event.is_set():
                add_incident(engine.store, f"n{index}")

    (writer := threading.Thread(target=write_incidents)).start()
    try:
        create_backup(tmp_path / "backup.zip")
    finally:
        stop_event.set()
        writer.join()
    with pytest.raises(UserError, match="already running"):
        StagedRestore(tmp_path / "backup.zip").apply(should_replace=True)
    engine.stop()
    switch_home()
    StagedRestore(tmp_path / "backup.zip").apply(should_replace=False)
    with closing(IncidentStore()) as restored_store:
        assert len(restored_store.list_incidents(limit=-1)) == restored_store.get_last_number() >= 1


def test_passwords_are_left_out_or_encrypted(home, tmp_path, switch_home):
    home.mkdir()
    (home / "settings.toml").write_text(SETTINGS_TEXT)
    assert "camera Hall, destination Desk" in create_backup(tmp_path / "plain.zip")[0]
    assert create_backup(tmp_path / "secret.zip", PASSPHRASE) == []
    for name in ("plain.zip", "secret.zip"):
        assert not any(secret in (tmp_path / name).read_bytes() for secret in (b"Garden7", b"Token4711"))
    switch_home("without")
    assert "camera Hall" in StagedRestore(tmp_path / "secret.zip").apply(should_replace=False)[0]
    switch_home("with")
    with pytest.raises(UserError, match="passphrase is wrong"):
        StagedRestore(tmp_path / "secret.zip", "wrong")
    assert StagedRestore(tmp_path / "secret.zip", PASSPHRASE).apply(should_replace=False) == []
    settings = SettingsStore().current
    assert resolve_camera_url(settings.cameras[0]) == CAMERA_URL
    assert get_destination_url(settings.notifications.destinations[0]) == HOOK_URL


@pytest.mark.parametrize(
    ("name", "size_bytes", "cause"),
    [
        ("state/../outside", 1, "not allowed"),
        ("state/clips\\..\\outside", 1, "not allowed"),
        ("state/secrets.json", 1, "not allowed"),
        ("state/extra", 1, "instead of"),
        ("state/huge", 80 * 2**20, "times its size"),
    ],
)
def test_invalid_member_is_refused_with_its_cause(archive_path, switch_home, name, size_bytes, cause):
    with zipfile.ZipFile(archive_path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, bytes(size_bytes))
    new_home = switch_home()
    with pytest.raises(UserError, match=cause):
        StagedRestore(archive_path)
    assert not new_home.exists()


def test_damaged_archive_is_refused_or_restores_whole(archive_path, switch_home):
    content, rng = archive_path.read_bytes(), random.Random(0)
    for index in range(40):
        damaged = bytearray(content)
        damaged[-rng.randrange(1, 600 if index % 4 else len(content))] ^= 1 << rng.randrange(8)
        archive_path.write_bytes(damaged if index else content[:-100])
        new_home = switch_home(f"home{index}")
        try:
            StagedRestore(archive_path).apply(should_replace=False)
        except UserError:
            assert not list(new_home.glob("*"))
        else:
            assert (new_home / "clips" / "a.mp4").read_bytes() == bytes(5000)


def test_backup_does_not_overwrite_another_file(archive_path, tmp_path):
    create_backup(archive_path)
    (path := tmp_path / "thesis.zip").write_bytes(b"precious")
    with pytest.raises(UserError, match="is not a backup"):
        create_backup(path)
    assert path.read_bytes() == b"precious"
