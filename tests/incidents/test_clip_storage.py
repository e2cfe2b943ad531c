"""Clips on another disk stay reachable, and a missing disk loses none."""

import json
import zipfile
from types import SimpleNamespace

import pytest

from lightanomaly.backup.create import create_backup
from lightanomaly.backup.restore import StagedRestore
from lightanomaly.incidents.dispatcher import EventDispatcher
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.retention import apply_retention
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.storage_worker import StorageWorker
from lightanomaly.settings.schema import ClipSettings, RetentionSettings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from tests.support.incidents import add_incident, store  # noqa: F401


@pytest.fixture
def site(store, tmp_path):  # noqa: F811
    """A state with the clip `old`, whose settings then select an external disk that has a user's video."""
    add_incident(store, "old", days_ago=40, clip_bytes=1000, clip="whole")
    (disk := tmp_path / "disk").mkdir()
    (disk / "holiday.mp4").write_bytes(b"private")
    (settings := SettingsStore()).update_values(clips=ClipSettings(directory=str(disk)))
    manager = IncidentManager(store, dispatcher := EventDispatcher(), lambda _: False)
    faults = FaultRegistry(manager, dispatcher)
    worker = StorageWorker(settings, store.clip_storage, faults, lambda: False)
    worker.check_storage()
    yield SimpleNamespace(
        store=store, disk=disk, settings=settings, manager=manager, faults=faults, worker=worker
    )
    dispatcher.close()


def unmount_disk(site):
    """Leave an empty mount point, and return a function that mounts the disk again."""
    unmounted_path = site.disk.rename(site.disk.with_name("unmounted"))
    site.disk.mkdir()
    return lambda: (site.disk.rmdir(), unmounted_path.rename(site.disk))


def run_retention(site):
    clock = SimpleNamespace(get_age_s=lambda _: 1e8, get_wall_time=lambda: 0, get_cutoff=lambda _: 0)
    return apply_retention(site.store, site.manager, RetentionSettings(), clock)


def test_existing_clips_move_to_the_disk_and_back(site):
    assert site.store.get_clip_path("old").is_relative_to(site.disk)
    assert not list(site.store.clip_directory.iterdir()) and not site.faults.active_faults
    assert site.store.clip_storage.measure_usage()[:2] == (1, 1000)
    site.settings.update_values(clips=ClipSettings())
    site.worker.check_storage()
    assert site.store.get_clip_path("old") == site.store.clip_directory / "old.mp4"
    assert site.store.get_clip_path("old").read_bytes() == bytes(1000)


def test_missing_disk_is_a_fault_and_loses_nothing(site, tmp_path):
    mount_disk = unmount_disk(site)
    site.worker.check_storage()
    assert "connect its disk" in site.faults.active_faults[0].message
    add_incident(site.store, "new", clip="whole", locked=True)
    assert site.store.clip_storage.write_clip("new", b"video")
    assert site.store.get_clip_path("new").read_bytes() == b"video"
    assert run_retention(site).deleted_count == 0
    for action in (
        lambda: site.store.get_clip_path("old"),
        lambda: site.manager.delete_incident("old", "me"),
        lambda: create_backup(tmp_path / "backup.zip"),
    ):
        with pytest.raises(UserError, match="connect its disk"):
            action()
    mount_disk()
    site.worker.check_storage()
    assert not site.faults.active_faults
    assert all(site.store.get_clip_path(name).is_relative_to(site.disk) for name in ("old", "new"))


def test_nonexistent_directory_is_a_fault_and_is_not_created(site):
    site.settings.update_values(clips=ClipSettings(directory=str(missing_path := site.disk / "absent")))
    site.worker.check_storage()
    assert str(missing_path) in site.faults.active_faults[0].message and not missing_path.exists()
    assert site.store.get_clip_path("old").is_file()


def test_retention_deletes_only_its_own_clips_on_the_disk(site):
    assert run_retention(site).deleted_count == 1
    assert [path.name for path in site.disk.rglob("*.mp4")] == ["holiday.mp4"]


def test_backup_includes_external_clips_and_a_restore_leaves_them_alone(site, tmp_path):
    external_path = site.store.get_clip_path("old")
    create_backup(archive_path := tmp_path / "backup.zip")
    with zipfile.ZipFile(archive_path) as archive:
        assert [name for name in archive.namelist() if "clip" in name] == ["state/clips/old.mp4"]
    site.store.close()
    StagedRestore(archive_path).apply(should_replace=True)
    restored_store = IncidentStore()
    restored_store.clip_storage.select_root(str(site.disk))
    restored_store.clip_storage.move_clips()
    assert restored_store.get_clip_path("old").parent.parent == site.disk
    assert restored_store.get_clip_path("old") != external_path and external_path.is_file()
    restored_store.close()


def test_locations_file_that_names_another_directory_is_quarantined(site, home):
    (home / "clip_locations.json").write_text(json.dumps({"directories": [str(site.disk)]}))
    site.worker.check_storage()
    run_retention(site)
    assert (site.disk / "holiday.mp4").is_file() and list(home.glob("quarantine/*/clip_locations.json"))


@pytest.mark.parametrize("directory", ["clips", "D:clips", "/a\0b"])
def test_relative_or_invalid_directory_is_rejected(directory):
    with pytest.raises(ValueError, match="not an absolute path"):
        ClipSettings(directory=directory)
