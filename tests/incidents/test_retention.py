"""Age and size limits under clock jumps, and deletion that is all or nothing."""

import os
import random
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lightanomaly.incidents.dispatcher import EventDispatcher
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Incident
from lightanomaly.incidents.retention import apply_retention
from lightanomaly.incidents.retention_clock import DAY_S, RetentionClock
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.review.feedback.clip_selection import LabeledClipRange
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset, _compute_version_hash
from lightanomaly.review.feedback.retention import apply_training_retention
from lightanomaly.settings.schema import RetentionSettings
from lightanomaly.utils.errors import UserError
from tests.support.incidents import add_incident

YEAR_S = 365 * DAY_S


def create_manager(store):
    return IncidentManager(store, EventDispatcher(), lambda _: False)


def start_clock(store, offset_s=0):
    (clock := RetentionClock(store.database, time.time() + offset_s, 0)).synchronize()
    return clock


def run_retention(store, clock=None, **limits):
    manager = create_manager(store)
    result = apply_retention(store, manager, RetentionSettings(**limits), clock or start_clock(store))
    manager.flush_pending_writes()
    return result


def get_used_bytes(store):
    return store.get_database_size_bytes() + sum(
        path.stat().st_size for path in store.clip_directory.glob("*")
    )


def test_age_limit_keeps_locked_genuine_and_unacknowledged_incidents(store):
    add_incident(store, "old", 31, 10)
    add_incident(store, "new", 29, 10)
    add_incident(store, "locked", 40, locked=True)
    add_incident(store, "real", 40, verdict="real")
    add_incident(store, "unanswered", 40, 10, acknowledged_at=None)
    add_incident(store, "today")
    for name, age_s in (("stray", 40 * DAY_S), ("recent-stray", 0)):
        store.build_clip_path(name).touch()
        os.utime(store.build_clip_path(name), (time.time() - age_s,) * 2)
    run_retention(store)
    assert store.get_all_incident_ids() == {"new", "locked", "real", "unanswered", "today"}
    assert {path.stem for path in store.clip_directory.iterdir()} == {"new", "unanswered", "recent-stray"}
    assert [(entry.who, entry.subject) for entry in store.list_log_entries()] == [("retention", "1 incident")]


def test_size_limit_takes_old_unacknowledged_video_before_recent_incidents(store):
    add_incident(store, "locked", 9, 10**6, locked=True)
    add_incident(store, "waiting", 8, 10**6, acknowledged_at=None, clip="whole")
    for age, name in zip((3, 2, 0), "abc", strict=True):
        add_incident(store, name, age, 10**6)
    result = run_retention(store, max_gb=0.0035)
    assert (result.deleted_count, result.stripped_count, result.error_messages) == (1, 1, [])
    assert {path.stem for path in store.clip_directory.iterdir()} == {"locked", "b", "c"}
    assert store.get_incident("waiting").clip == "none"


def test_unreachable_size_limit_is_reported_and_keeps_the_last_day(store):
    add_incident(store, "locked", 9, 10**6, locked=True)
    add_incident(store, "older", 2, 1000)
    add_incident(store, "today", 0, 1000)
    assert "over the limit of 0.0005 GB" in run_retention(store, max_gb=0.0005).error_messages[0]
    assert store.get_all_incident_ids() == {"locked", "today"}


def test_start_with_clock_two_years_ahead_deletes_nothing(store):
    add_incident(store, "last-week", 7)
    add_incident(store, "today")
    for _ in range(2):
        assert run_retention(store, start_clock(store, 2 * YEAR_S)).deferred_count == 2
    assert run_retention(store).deleted_count == 0


def test_weekend_of_downtime_counts_after_a_day_of_running(store):
    start_clock(store)
    clock = start_clock(store, 3 * DAY_S)
    assert clock.get_age_s(time.time()) < 60
    clock.advance(clock.get_wall_time() + DAY_S + 1, DAY_S + 1)
    clock.synchronize()
    assert clock.get_age_s(time.time()) == pytest.approx(4 * DAY_S, abs=60)


@pytest.mark.parametrize("seed", range(25))
def test_random_sizes_ages_locks_and_clock_jumps_keep_the_invariants(tmp_path, seed):
    rng = random.Random(seed)
    limits = RetentionSettings(days=rng.choice([5, 30]), max_gb=rng.choice([0.0003, 0.0008, 1]))
    true_time, offset_s, running_s = 1.8e9, 0.0, 0.0
    creation_records = {}
    with closing(IncidentStore(tmp_path)) as store:
        store.clip_directory.mkdir()
        (clock := RetentionClock(store.database, true_time, 0)).synchronize()
        for step in range(40):
            if rng.random() < 0.25:
                offset_s = rng.choice([0, 0, 40 * DAY_S, 2 * YEAR_S, -100 * DAY_S, -50 * YEAR_S])
            if rng.random() < 0.25:
                true_time += rng.choice([5, 3 * DAY_S])
                clock = RetentionClock(store.database, true_time + offset_s, running_s)
            elapsed_s = rng.uniform(0, 4 * DAY_S)
            true_time, running_s = true_time + elapsed_s, running_s + elapsed_s
            clock.advance(true_time + offset_s, running_s)
            clock.synchronize()
            incident_time = datetime.fromtimestamp(true_time + offset_s, UTC)
            incident = Incident(
                id=f"i{step}",
                camera_id="c",
                camera_name="C",
                kind="fall",
                score=1,
                at=incident_time,
                clip="whole",
                locked=rng.random() < 0.1,
                verdict=rng.choice([None, None, None, "false", "unsure", "real"]),
                acknowledged_at=incident_time if rng.random() < 0.7 else None,
            )
            store.save_incidents([(incident, bytes(rng.randrange(1, 9000)))])
            store.build_clip_path(incident.id).write_bytes(bytes(rng.randrange(1, 90_000)))
            creation_records[incident.id] = (incident, true_time)
            had_video = [key for key in creation_records if store.build_clip_path(key).exists()]
            was_over_limit = get_used_bytes(store) > limits.max_gb * 1e9

            result = apply_retention(store, create_manager(store), limits, clock)

            stored_ids = store.get_all_incident_ids()
            assert bool(result.error_messages) == (get_used_bytes(store) > limits.max_gb * 1e9)
            has_unprotected_clip = False
            for key in had_video:
                incident, created_time = creation_records[key]
                is_protected = incident.locked or incident.verdict == "real"
                is_expired = incident.acknowledged_at and true_time - created_time > limits.days * DAY_S
                assert key in stored_ids or not incident.is_exempt_from_retention
                if store.build_clip_path(key).exists():
                    assert key in stored_ids
                    has_unprotected_clip |= not is_protected
                else:
                    assert not is_protected
                    assert is_expired or (
                        was_over_limit and (result.error_messages or not has_unprotected_clip)
                    )
        # Once the clock has run without a jump for the age limit, everything that may expire has expired.
        elapsed_s = limits.days * DAY_S + 100
        clock.advance(true_time + offset_s + elapsed_s, running_s + elapsed_s)
        apply_retention(store, create_manager(store), limits, clock)
        for incident in store.list_incidents():
            assert incident.is_exempt_from_retention or incident.at.timestamp() > true_time + offset_s


def test_clip_that_cannot_be_deleted_keeps_its_incident_and_protects_no_other(store, monkeypatch):
    for name, age in (("open", 40), ("other", 40), ("today", 0)):
        add_incident(store, name, age, 10, clip="whole")
    original_replace = Path.replace

    def reject_open_clip(path, target):
        if path.name == "open.mp4":
            raise PermissionError(13, "The file is in use")
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", reject_open_clip)
    with pytest.raises(UserError, match="in use"):
        create_manager(store).delete_incident("open", "Ada")
    assert store.get_clip_path("open") and not store.list_log_entries()
    assert "in use" in run_retention(store).error_messages[0]
    assert store.get_all_incident_ids() == {"open", "today"}


def test_deletion_interrupted_by_a_crash_is_undone_or_completed(store):
    add_incident(store, "kept", 0, 10, clip="whole")
    store.build_clip_path("kept").rename(store.clip_directory / "kept.deleting")
    (store.clip_directory / "deleted.deleting").touch()
    run_retention(store)
    assert [path.name for path in store.clip_directory.iterdir()] == ["kept.mp4"]


def test_deleted_snapshot_is_in_no_file_while_the_store_is_open(store, home):
    add_incident(store, "a", jpeg=b"private picture" * 2000)
    create_manager(store).delete_incident("a", "Ada")
    assert [entry.action for entry in store.list_log_entries()] == ["deleted"]
    assert not any(b"private picture" in path.read_bytes() for path in home.iterdir() if path.is_file())


def test_training_copies_expire_by_age_and_size_and_are_not_written_again(store):
    add_incident(store, "today")
    dataset, clip_range = FeedbackDataset(), LabeledClipRange("fall", 0.0, 5.0, None)
    (dataset.path / "fall").mkdir(parents=True)
    version = _compute_version_hash(clip_range, (), 0.0)
    names = [f"hall_20260101-120000_{key}_{version}.mp4" for key in "abcd"]
    for name, days_ago in zip(["own_camera_120000.mp4", *names], (900, 400, 3, 2, 1), strict=True):
        (path := dataset.path / "fall" / name).write_bytes(bytes(1000))
        os.utime(path, (time.time() - days_ago * DAY_S,) * 2)
    for max_gb, first_retained_index in ((1, 1), (2.5e-6, 2)):
        apply_training_retention(RetentionSettings(training_max_gb=max_gb), start_clock(store))
        assert [path.name for path in dataset.list_clips()] == [
            *names[first_retained_index:],
            "own_camera_120000.mp4",
        ]
    assert dataset.has_clip("a", clip_range) and not dataset.has_clip("e", clip_range)
