"""SQLite storage of incidents, snapshots and the audit log."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from lightanomaly.incidents.clip_storage import ClipStorage
from lightanomaly.incidents.coverage_store import CoverageStore
from lightanomaly.incidents.models import CameraCoverage, Incident, IncidentFilter, LogEntry, get_utc_now
from lightanomaly.incidents.schema import MIGRATIONS
from lightanomaly.settings import paths
from lightanomaly.utils.database import Database, StoreError
from lightanomaly.utils.file_sharing import rename_with_retry

DATABASE_FILENAME = "incidents.sqlite3"
_DELETING_SUFFIX = ".deleting"
_SELECT_SQL = """SELECT CAST(json AS BLOB), json_crc
    FROM incidents JOIN details USING (number) LEFT JOIN checksums USING (number)"""
_COUNTERS_SQL = """SELECT coalesce(max(CAST(number AS INTEGER)), 0),
    coalesce(max(CAST(revision AS INTEGER)), 0) FROM counters"""
_UPSERT_SQL = """
    INSERT INTO incidents (number, id, camera_id, kind, at, verdict, acknowledged, locked, clip, revision)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET verdict = excluded.verdict,
    acknowledged = excluded.acknowledged, locked = excluded.locked, clip = excluded.clip,
    revision = excluded.revision, camera_id = excluded.camera_id, kind = excluded.kind, at = excluded.at"""


class RetentionCandidate(NamedTuple):
    """An incident that is neither locked, genuine nor recording."""

    id: str
    timestamp: float
    snapshot_bytes: int
    is_acknowledged: bool


class IncidentStore:
    """Readable from any thread or process. Write through the engine, which caches open incidents."""

    def __init__(self, state_directory: Path | None = None) -> None:
        self.state_directory = state_directory or paths.get_data_directory()
        self.clip_storage = ClipStorage(self.state_directory)
        self.clip_directory = self.clip_storage.local_directory
        self.database = Database(self.state_directory / DATABASE_FILENAME, MIGRATIONS)
        self.coverage_store = CoverageStore(self.database)

    def close(self) -> None:
        """Close the database connections."""
        self.database.close()

    def get_incident(self, incident_id: str) -> Incident | None:
        """Return the incident with this ID, or None."""
        return next(iter(self._select_incidents("WHERE id = ?", [incident_id])), None)

    def list_incidents(
        self, query: IncidentFilter | None = None, limit: int = 200, offset: int = 0
    ) -> list[Incident]:
        """Return matching incidents, newest first. A `limit` of -1 returns all."""
        condition, values = build_where_clause(query)
        page_sql = f"SELECT number FROM incidents WHERE {condition} ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._select_incidents(
            f"WHERE number IN ({page_sql}) ORDER BY number DESC", [*values, limit, offset]
        )

    def count_incidents(self, query: IncidentFilter | None = None) -> int:
        """Return the number of matching incidents."""
        condition, values = build_where_clause(query)
        return int(
            self.database.fetch_rows(f"SELECT count(*) FROM incidents WHERE {condition}", values)[0][0]
        )

    def get_camera_names(self) -> dict[str, str]:
        """Return the most recent name of each camera that has a stored incident, by camera ID."""
        latest_incidents = self._select_incidents(
            "WHERE number IN (SELECT max(number) FROM incidents GROUP BY camera_id) ORDER BY number"
        )
        return {incident.camera_id: incident.camera_name for incident in latest_incidents}

    def get_kinds(self) -> set[str]:
        """Return the kinds of the stored incidents."""
        query = "SELECT DISTINCT kind FROM incidents WHERE typeof(kind) = 'text'"
        return {row[0] for row in self.database.fetch_rows(query)}

    def get_snapshot(self, incident_id: str) -> bytes | None:
        """Return the incident's JPEG snapshot, or None."""
        query = "SELECT CAST(jpeg AS BLOB) FROM incidents JOIN pictures USING (number) WHERE id = ?"
        return next((row[0] for row in self.database.fetch_rows(query, [incident_id])), None)

    def build_clip_path(self, incident_id: str) -> Path:
        """Return the path of the incident's clip or, if it has none, a path in `clip_directory`."""
        copies = self.clip_storage.list_copies(incident_id)
        return copies[0] if copies else self.clip_directory / f"{incident_id}.mp4"

    def get_clip_path(self, incident_id: str) -> Path | None:
        """Return the path of an existing clip, or None. Raises StoreError if the clip's disk is missing."""
        incident = self.get_incident(incident_id)
        return next(iter(self._list_reachable_copies(incident.id, incident.clip)), None) if incident else None

    def get_coverage(self, since: datetime, until: datetime) -> list[CameraCoverage]:
        """Return each camera's monitored time and gaps between `since` and `until`."""
        return self.coverage_store.get_coverage(since.timestamp(), until.timestamp())

    def list_log_entries(
        self, limit: int = 500, actions: Sequence[str] = (), period: tuple[datetime, datetime] | None = None
    ) -> list[LogEntry]:
        """Return audit log entries, newest first, optionally only of `actions` or within `period`."""
        terms, values = ["1"], list[object](actions)
        if actions:
            terms.append(f"action IN ({', '.join('?' * len(actions))})")
        if period:
            terms.append("at >= ? AND at < ?")
            values += [period_bound.timestamp() for period_bound in period]
        query = f"SELECT * FROM log WHERE {' AND '.join(terms)} ORDER BY rowid DESC LIMIT ?"
        rows = self.database.fetch_rows(query, [*values, limit])
        return [
            LogEntry(
                at=datetime.fromtimestamp(timestamp, UTC),
                who=actor,
                action=action,
                subject=subject,
                detail=detail,
            )
            for timestamp, actor, action, subject, detail in rows
        ]

    def list_retention_candidates(self) -> list[RetentionCandidate]:
        """Return the incidents that retention may delete or strip of their media, oldest first."""
        rows = self.database.fetch_rows(
            """SELECT id, at, coalesce(length(jpeg), 0), acknowledged
            FROM incidents LEFT JOIN pictures USING (number)
            WHERE NOT locked AND verdict != 'real' AND clip != 'recording' ORDER BY number"""
        )
        return [RetentionCandidate(*row) for row in rows]

    def get_all_incident_ids(self) -> set[str]:
        """Return the IDs of all stored incidents."""
        return {row[0] for row in self.database.fetch_rows("SELECT id FROM incidents")}

    def get_database_size_bytes(self) -> int:
        """Return the database size without free pages, which are reused before the file grows."""
        used_bytes_sql = "(page_count - freelist_count) * page_size"
        query = f"SELECT {used_bytes_sql} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self.database.fetch_rows(query)[0][0])

    def get_last_number(self) -> int:
        """Return the highest incident number assigned so far."""
        return int(self.database.fetch_rows(_COUNTERS_SQL)[0][0])

    def list_recording_incidents(self) -> list[Incident]:
        """Return incidents whose clip state is "recording"."""
        return self._select_incidents("WHERE clip = 'recording'")

    def list_undispatched_incidents(self) -> list[Incident]:
        """Return unacknowledged incidents that had not reached all listeners when the engine stopped."""
        return self._select_incidents("WHERE NOT told AND NOT acknowledged ORDER BY number")

    def mark_dispatched(self, incident_ids: Sequence[str]) -> None:
        """Record that all listeners have received these incidents."""
        with self.database.begin_transaction() as connection:
            connection.executemany(
                "UPDATE incidents SET told = 1 WHERE id = ?", [(item,) for item in incident_ids]
            )

    def save_incidents(
        self, incidents: Iterable[tuple[Incident, bytes | None]], is_durable: bool = False
    ) -> None:
        """Upsert (incident, optional JPEG) pairs. A new incident numbered 0 gets the next number."""
        with self.database.begin_transaction(is_durable) as connection:
            last_number, revision = connection.execute(_COUNTERS_SQL).fetchone()
            for incident, jpeg in incidents:
                existing_row = connection.execute(
                    "SELECT number FROM incidents WHERE id = ?", [incident.id]
                ).fetchone()
                number = existing_row[0] if existing_row else max(incident.number, last_number + 1)
                last_number, revision = max(last_number, number), revision + 1
                write_incident(connection, incident, number, revision, jpeg)
            connection.execute("UPDATE counters SET number = ?, revision = ?", (last_number, revision))

    def delete_incidents(self, incident_ids: Sequence[str], log_entries: Iterable[LogEntry] = ()) -> None:
        """Delete the rows and clips and append `log_entries`, or raise StoreError and change nothing."""
        with self._begin_clip_deletion(incident_ids) as connection:
            connection.executemany("DELETE FROM incidents WHERE id = ?", [(item,) for item in incident_ids])
            _insert_log_entries(connection, log_entries)

    def delete_media(self, incidents: Sequence[Incident]) -> None:
        """Delete the clips and snapshots and save `incidents`, or raise StoreError and change nothing."""
        with self._begin_clip_deletion([incident.id for incident in incidents]) as connection:
            for incident in incidents:
                query = "SELECT number, revision FROM incidents WHERE id = ?"
                for number, revision in connection.execute(query, [incident.id]).fetchall():
                    connection.execute("DELETE FROM pictures WHERE number = ?", [number])
                    write_incident(connection, incident, number, revision)

    def finish_deletions(self) -> None:
        """Complete or undo each clip deletion that a crash interrupted."""
        with self.clip_storage.lock, self.database.begin_transaction() as connection:
            for path, _ in list(self.clip_storage.iter_files(f"*{_DELETING_SUFFIX}")):
                query = "SELECT 1 FROM incidents WHERE id = ? AND clip != 'none'"
                with contextlib.suppress(OSError):
                    if connection.execute(query, [path.stem]).fetchone():
                        path.replace(path.with_suffix(".mp4"))
                    else:
                        path.unlink()

    def log_action(self, actor: str, action: str, subject: str = "", detail: str = "") -> None:
        """Append one audit log entry now, for a process that does not own the engine."""
        self.append_log_entries(
            [LogEntry(at=get_utc_now(), who=actor, action=action, subject=subject, detail=detail)]
        )

    def append_log_entries(self, entries: Iterable[LogEntry]) -> None:
        """Append entries to the audit log."""
        with self.database.begin_transaction() as connection:
            _insert_log_entries(connection, entries)

    def _list_reachable_copies(self, incident_id: str, clip_state: str) -> list[Path]:
        """Return the incident's clip files. Raises StoreError if its clip may be on a missing disk."""
        copies = self.clip_storage.list_copies(incident_id)
        if (
            not copies
            and clip_state in ("whole", "partial")
            and (message := self.clip_storage.describe_missing_disk())
        ):
            raise StoreError(message)
        return copies

    @contextlib.contextmanager
    def _begin_clip_deletion(self, incident_ids: Sequence[str]) -> Iterator[sqlite3.Connection]:
        """Run a transaction that also deletes clips. Each is renamed first, which can be undone."""
        renamed_paths, state_sql = [], "SELECT clip FROM incidents WHERE id = ?"
        try:
            with self.clip_storage.lock, self.database.begin_transaction(is_durable=True) as connection:
                clip_paths = [
                    path
                    for incident_id in incident_ids
                    for (state,) in connection.execute(state_sql, [incident_id]).fetchall() or [("none",)]
                    for path in self._list_reachable_copies(incident_id, state)
                ]
                yield connection
                for path in clip_paths:
                    try:
                        renamed_paths.append(rename_with_retry(path, path.with_suffix(_DELETING_SUFFIX)))
                    except FileNotFoundError:
                        continue
                    except OSError as error:
                        raise StoreError(f"Cannot delete {path}: {error.strerror}") from None
        except StoreError:
            for path in renamed_paths:
                with contextlib.suppress(OSError):
                    path.replace(path.with_suffix(".mp4"))
            raise
        for path in renamed_paths:
            with contextlib.suppress(OSError):  # `finish_deletions` tries again.
                path.unlink()
        if incident_ids:
            self.database.truncate_log()

    def _select_incidents(self, sql_suffix: str, values: Sequence[object] = ()) -> list[Incident]:
        """Return the selected incidents, without those that do not parse."""
        incidents = []
        for data, checksum in self.database.fetch_rows(f"{_SELECT_SQL} {sql_suffix}", values):
            try:
                incidents.append(Incident.model_validate_json(data))
                self.database.is_damage_suspected |= checksum not in (None, zlib.crc32(data))
            except ValueError:
                self.database.is_damage_suspected = True
        return incidents


def get_indexed_values(incident: Incident) -> tuple[object, ...]:
    """Return the columns of the `incidents` table that repeat the incident's fields, from `id` to `clip`."""
    identity = (incident.id, incident.camera_id, incident.kind, incident.at.timestamp())
    state = (incident.verdict or "none", incident.acknowledged_at is not None, incident.locked, incident.clip)
    return (*identity, *state)


def write_incident(
    connection: sqlite3.Connection, incident: Incident, number: int, revision: int, jpeg: bytes | None = None
) -> None:
    """Upsert the rows of one incident, with their checksums."""
    connection.execute(_UPSERT_SQL, (number, *get_indexed_values(incident), revision))
    connection.execute("INSERT OR IGNORE INTO checksums (number) VALUES (?)", [number])
    text = incident.model_copy(update={"number": number}).model_dump_json(exclude_none=True)
    connection.execute("REPLACE INTO details VALUES (?, ?)", (number, text))
    connection.execute(
        "UPDATE checksums SET json_crc = ? WHERE number = ?", (zlib.crc32(text.encode()), number)
    )
    if jpeg:
        connection.execute("REPLACE INTO pictures VALUES (?, ?)", (number, jpeg))
        connection.execute("UPDATE checksums SET jpeg_crc = ? WHERE number = ?", (zlib.crc32(jpeg), number))


def _insert_log_entries(connection: sqlite3.Connection, entries: Iterable[LogEntry]) -> None:
    rows = [(entry.at.timestamp(), entry.who, entry.action, entry.subject, entry.detail) for entry in entries]
    connection.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?)", rows)


def build_where_clause(query: IncidentFilter | None) -> tuple[str, list[object]]:
    """Return the SQL condition and its parameters for `query`."""
    query = query or IncidentFilter()
    terms, values = ["1"], list[object]()
    for column, allowed_values in (
        ("camera_id", query.camera_ids),
        ("kind", query.kinds),
        ("verdict", query.verdicts),
    ):
        if allowed_values:
            terms.append(f"{column} IN ({', '.join('?' * len(allowed_values))})")
            values += allowed_values
    for term, value in (
        ("at >= ?", query.since and query.since.timestamp()),
        ("at < ?", query.until and query.until.timestamp()),
        ("acknowledged = ?", query.acknowledged),
    ):
        if value is not None:
            terms.append(term)
            values.append(value)
    return " AND ".join(terms), values
