"""Incident queries, schema migration, queue overflow and coverage."""

import sqlite3
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lightanomaly.incidents import manager as manager_module
from lightanomaly.incidents.coverage_store import CLOSED, CoverageInterval
from lightanomaly.incidents.models import Incident, IncidentFilter, get_utc_now
from lightanomaly.incidents.schema import MIGRATIONS
from lightanomaly.live.api.commands import AcknowledgeIncident
from lightanomaly.utils.database import Database
from lightanomaly.vision.coverage import ANALYZED
from tests.support.incidents import add_incident
from tests.support.live import start_engine  # noqa: F401
from tests.support.polling import wait_until


def test_list_incidents_applies_filters_and_pagination(store):
    add_incident(store, "a", 3, verdict="real")
    add_incident(store, "b", 2, kind="running", acknowledged_at=None)
    add_incident(store, "c", 1, camera_id="yard")

    def query_ids(limit=9, offset=0, **filter_fields):
        return "".join(
            incident.id for incident in store.list_incidents(IncidentFilter(**filter_fields), limit, offset)
        )

    assert (query_ids(), query_ids(1, 1), query_ids(kinds=("fall",)), query_ids(camera_ids=("yard",))) == (
        "cba",
        "b",
        "ca",
        "c",
    )
    assert (query_ids(verdicts=("none",)), query_ids(acknowledged=False)) == ("cb", "b")
    assert (
        query_ids(since=get_utc_now() - timedelta(days=2.5), until=get_utc_now() - timedelta(days=1.5)) == "b"
    )
    add_incident(store, "a", 3, verdict="false")
    assert (store.get_incident("a").number, query_ids(verdicts=("false",))) == (1, "a")
    assert store.get_kinds() == {"fall", "running"}
    assert store.get_camera_names() == {"hall": "Hall", "yard": "Hall"}


def test_older_schema_is_migrated_and_newer_schema_is_rejected(store, cli):
    add_incident(store, "a")
    migrated_database = Database(
        store.database.path, (*MIGRATIONS, ("ALTER TABLE incidents ADD COLUMN zone TEXT",))
    )
    assert migrated_database.fetch_rows("SELECT id, zone FROM incidents") == [("a", None)]
    migrated_database.close()
    result = cli("monitor", "rtsp://127.0.0.1:9/hall", "--duration", 1)
    assert result.returncode == 1 and "needs a newer LightAnomaly" in result.stderr
    assert sqlite3.connect(store.database.path).execute("SELECT id FROM incidents").fetchall() == [("a",)]


def test_overflowing_alarm_queue_orders_by_severity_and_loses_no_alarm(store, start_engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(manager_module, "MAX_ALARM_COUNT", 4)
    for number in range(10):
        add_incident(store, f"n{number}", kind="fall" if number == 8 else "running", acknowledged_at=None)
    engine, acknowledged_ids = start_engine(), []
    assert (
        len(
            wait_until(
                lambda: (
                    len(raised_incidents := engine.listener.get_incidents("raised")) == 10
                    and raised_incidents
                )
            )
        )
        == 10
    )
    while alarms := engine.get_state().alarms:
        acknowledged_ids.append(alarms[0].id)
        engine.send_command(AcknowledgeIncident(incident_id=alarms[0].id))
    assert acknowledged_ids[0] == "n8" and len(acknowledged_ids) == len(set(acknowledged_ids)) == 10


coverage_causes = st.sampled_from([ANALYZED, "offline", "disarmed"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(1, 200), st.integers(0, 60), coverage_causes),
        min_size=1,
        unique_by=lambda s: s[0],
    )
)
def test_monitored_time_and_gaps_sum_to_query_duration(store, spans):
    """Includes overlapping intervals, which occur when the clock is set back."""
    store.coverage_store.delete_history(1e9, 1e9)
    hall_intervals = [
        CoverageInterval("hall", "Hall", start, start + length, cause) for start, length, cause in spans
    ]
    removed_camera_intervals = [
        CoverageInterval("old", "Old", 0, 1, ANALYZED),
        CoverageInterval("old", "Old", 1, 1, CLOSED),
    ]
    store.coverage_store.save_history(
        [CoverageInterval("hall", "Hall", 0, 0, ANALYZED), *hall_intervals, *removed_camera_intervals]
    )
    (hall_coverage,) = store.get_coverage(
        *(datetime.fromtimestamp(timestamp, UTC) for timestamp in (50, 150))
    )
    assert (
        hall_coverage.watched_s + sum((gap.end - gap.start).total_seconds() for gap in hall_coverage.gaps)
        == 100
    )
    assert all(a.end <= b.start for a, b in zip(hall_coverage.gaps, hall_coverage.gaps[1:], strict=False))


def test_old_fall_leads_the_restored_queue_behind_more_alarms_than_it_holds(store, start_engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(manager_module, "MAX_ALARM_COUNT", 4)
    store.save_incidents(
        (Incident(camera_id="hall", camera_name="Hall", kind=kind, score=1), None)
        for kind in ("fall", *["violence"] * 9)
    )
    assert [alarm.kind for alarm in start_engine().get_state().alarms] == ["fall", *["violence"] * 3]
