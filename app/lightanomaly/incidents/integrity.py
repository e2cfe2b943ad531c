"""The rules that a sound incident database satisfies, and the reconstruction of damaged incidents."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lightanomaly.incidents.models import Incident
from lightanomaly.incidents.schema import MIGRATIONS
from lightanomaly.incidents.store import DATABASE_FILENAME, get_indexed_values, write_incident
from lightanomaly.utils.database_check import DatabaseSpec, Row, validate_timestamps

_DAMAGED_NOTE = "[This record was damaged. The original is in quarantine.]"
_RECORDS_SQL = """
    SELECT number, json, json_crc, id, camera_id, kind, at, verdict, acknowledged, locked, clip
    FROM (SELECT number FROM incidents UNION SELECT number FROM details)
    LEFT JOIN incidents USING (number) LEFT JOIN details USING (number) LEFT JOIN checksums USING (number)"""
_SNAPSHOTS_SQL = "SELECT number, jpeg, jpeg_crc FROM pictures LEFT JOIN checksums USING (number)"


def get_incident_database_spec(state_directory: Path) -> DatabaseSpec:
    """Return the rules for the incident database in `state_directory`."""
    return DatabaseSpec(
        state_directory / DATABASE_FILENAME,
        MIGRATIONS,
        {
            "details": lambda row: Incident.model_validate_json(row["json"]),
            "log": _validate_log_row,
            "stretches": lambda row: validate_timestamps(row["start"], row["end"]),
            "scores": lambda row: validate_timestamps(row["at"], row["score"]),
            "run_intervals": lambda row: validate_timestamps(row["start"], row["end"] - row["start"]),
        },
        _find_inconsistency,
        _reconcile_rows,
    )


def _validate_log_row(row: Row) -> None:
    validate_timestamps(row["at"])
    if None in (row["who"], row["action"], row["subject"], row["detail"]):
        raise ValueError("a text column of the log is NULL")


def _find_inconsistency(connection: sqlite3.Connection) -> str | None:
    if record := next(_iter_damaged_records(connection), None):
        return f"incident number {record[0]} does not match its checksum or its index"
    if (number := next(_iter_damaged_pictures(connection), None)) is not None:
        return f"the snapshot of incident number {number} does not match its checksum"
    query = "SELECT number BETWEEN (SELECT coalesce(max(number), 0) FROM incidents) AND 1e12 FROM counters"
    return None if connection.execute(query).fetchall() == [(1,)] else "its incident counter is invalid"


def _iter_damaged_records(connection: sqlite3.Connection) -> Iterator[tuple[int, Incident | None]]:
    """Yield the number of each damaged incident, with its reconstruction if one is possible."""
    for number, text, checksum, *indexed_values in connection.execute(_RECORDS_SQL):
        incident = Incident.model_validate_json(text) if text else None
        if not incident or checksum not in (None, zlib.crc32(text.encode())):
            yield number, _reconstruct_incident(connection, incident, indexed_values)
        elif incident.number != number or list(get_indexed_values(incident)) != indexed_values:
            yield number, incident


def _iter_damaged_pictures(connection: sqlite3.Connection) -> Iterator[int]:
    for number, jpeg, checksum in connection.execute(_SNAPSHOTS_SQL):
        if not isinstance(jpeg, bytes) or checksum not in (None, zlib.crc32(jpeg)):
            yield number


def _reconstruct_incident(
    connection: sqlite3.Connection, damaged: Incident | None, indexed_values: list[Any]
) -> Incident | None:
    """Return an incident with the indexed columns' values, and the other fields of `damaged` if it parsed."""
    incident_id, camera_id, kind, timestamp, verdict, is_acknowledged, is_locked, clip = indexed_values
    with suppress(ValueError, TypeError, OverflowError, OSError):
        name_sql = "SELECT camera_name FROM stretches WHERE camera_id = ? ORDER BY start DESC LIMIT 1"
        (camera_name,) = connection.execute(name_sql, [camera_id]).fetchone() or (camera_id,)
        fields = dict(damaged) if damaged else {"camera_name": camera_name, "score": 0.0}
        utc_time = datetime.fromtimestamp(timestamp, UTC)
        return Incident.model_validate(
            fields
            | {
                "id": incident_id,
                "camera_id": camera_id,
                "kind": kind,
                "at": utc_time,
                "clip": clip,
                "live": True,
            }
            | {"verdict": None if verdict == "none" else verdict, "locked": bool(is_locked)}
            | {"acknowledged_at": (fields.get("acknowledged_at") or utc_time) if is_acknowledged else None}
            | {"note": f"{fields.get('note', '')} {_DAMAGED_NOTE}".strip()}
        )
    return damaged


def _reconcile_rows(connection: sqlite3.Connection) -> None:
    for number in list(_iter_damaged_pictures(connection)):
        connection.execute("DELETE FROM pictures WHERE number = ?", [number])
    records = list(_iter_damaged_records(connection))
    for number, _ in records:
        connection.execute("DELETE FROM incidents WHERE number = ?", [number])
    for number, incident in records:
        # A damaged row number splits one incident into two records; the first complete one is kept.
        if (
            incident
            and not connection.execute("SELECT 1 FROM incidents WHERE id = ?", [incident.id]).fetchone()
        ):
            is_number_free = not connection.execute(
                "SELECT 1 FROM incidents WHERE number = ?", [incident.number]
            ).fetchone()
            write_incident(connection, incident, (is_number_free and incident.number) or number, 0)
    for table in ("details", "pictures", "checksums"):
        connection.execute(f"DELETE FROM {table} WHERE number NOT IN (SELECT number FROM incidents)")
    connection.execute("UPDATE incidents SET revision = 0")
    connection.execute("DELETE FROM counters")
    connection.execute("INSERT INTO counters SELECT coalesce(max(number), 0), 0 FROM incidents")
