"""Persists undelivered notifications across restarts."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from lightanomaly.notifications.payload import Notification
from lightanomaly.utils.database import Database, StoreError

_log = logging.getLogger(__name__)
MIGRATIONS = (
    (
        """CREATE TABLE letters (
            destination TEXT, id TEXT, notice TEXT, snapshot BLOB, UNIQUE (destination, id))""",
    ),
    (
        """CREATE TABLE deliveries (
            destination TEXT, id TEXT, recipient TEXT, UNIQUE (destination, id, recipient))""",
        """CREATE TRIGGER delete_deliveries AFTER DELETE ON letters BEGIN
            DELETE FROM deliveries WHERE destination = old.destination AND id = old.id; END""",
    ),
)


@dataclass(eq=False)
class OutboxEntry:
    """A pending notification with its optional JPEG. `attempt_count` is not persisted."""

    notification: Notification
    snapshot: bytes | None = None
    attempt_count: int = 0
    delivered_recipients: set[str] = field(default_factory=set)
    """Hashed keys of the recipients that have accepted it."""


class Outbox:
    """Thread-safe persistent queue. A disk error sets `error_message`, and delivery continues from memory."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path, MIGRATIONS)
        self.error_message = ""

    def list_entries(self, destination_name: str) -> list[OutboxEntry]:
        """Return the destination's pending entries, oldest first."""
        rows = self._execute_statement(
            "SELECT notice, snapshot FROM letters WHERE destination = ? ORDER BY rowid", destination_name
        )
        entries = []
        for notification, snapshot in rows:
            try:
                entries.append(OutboxEntry(Notification.model_validate_json(notification), snapshot))
            except ValueError:
                _log.warning("%s: skipped a pending notification that does not parse", destination_name)
        return entries

    def add_entry(self, destination_name: str, entry: OutboxEntry) -> None:
        """Store an entry unless its notification ID is already stored for the destination."""
        values = destination_name, entry.notification.id, entry.notification.model_dump_json(), entry.snapshot
        self._execute_statement("INSERT OR IGNORE INTO letters VALUES (?, ?, ?, ?)", *values)

    def list_deliveries(self, destination_name: str) -> list[tuple[str, str]]:
        """Return the notification ID and recipient key of each delivery of a pending entry."""
        return self._execute_statement(
            "SELECT id, recipient FROM deliveries WHERE destination = ?", destination_name
        )

    def add_delivery(self, destination_name: str, entry: OutboxEntry, recipient: str) -> None:
        """Record that `recipient` has accepted an entry that is still pending for others."""
        values = destination_name, entry.notification.id, recipient
        self._execute_statement("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?)", *values)

    def remove_entry(self, destination_name: str, entry: OutboxEntry) -> None:
        """Delete one entry."""
        self._execute_statement(
            "DELETE FROM letters WHERE destination = ? AND id = ?", destination_name, entry.notification.id
        )

    def delete_entries(self, destination_name: str) -> None:
        """Delete all entries of a destination."""
        self._execute_statement("DELETE FROM letters WHERE destination = ?", destination_name)

    def close(self) -> None:
        """Close the database connections."""
        self._database.close()

    def _execute_statement(self, statement: str, *values: object) -> list[tuple]:
        try:
            with self._database.begin_transaction(is_durable=True) as connection:
                rows = connection.execute(statement, values).fetchall()
        except StoreError as error:
            self.error_message = f"pending notifications would be lost on restart. {error}"
            _log.warning(self.error_message)
            return []
        self.error_message = ""
        return rows
