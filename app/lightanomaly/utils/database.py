"""Thread-safe SQLite access with versioned schema migrations."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lightanomaly.utils.errors import UserError

Migrations = Sequence[Sequence[str]]
"""One sequence of SQL statements per schema version."""
SQLITE_ERRORS = (sqlite3.Error, UnicodeDecodeError, MemoryError)
"""A damaged file can also produce an error message that is not UTF-8, or an impossible allocation."""
_ENVIRONMENT_ERROR_NAMES = ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "PERM", "READONLY", "INTERRUPT")
_BUSY_TIMEOUT_MS = 2000

_instances: weakref.WeakSet["Database"] = weakref.WeakSet()
_instances_lock = threading.Lock()
_suspended_paths: set[Path] = set()


class StoreError(UserError):
    """A database cannot be read or written. The message names the path and the cause."""


class NewerStoreError(StoreError):
    """The schema version of the database is newer than this program supports."""

    def __init__(self, path: Path, version: int) -> None:
        super().__init__(f"{path} has version {version}: it needs a newer LightAnomaly")


class Database:
    """One SQLite file, for any thread or process. Reads have their own connection and never block writes."""

    def __init__(self, path: Path, migrations: Migrations) -> None:
        """Store the parameters. The file at `path` is created, opened and migrated on first use."""
        self.path, self._migrations = path, migrations
        self._locks = {"read": threading.Lock(), "write": threading.Lock()}
        self._connections: dict[str, sqlite3.Connection] = {}
        self.is_damage_suspected = False
        """Set when an operation fails in a way that damage explains. The engine then checks the file."""
        with _instances_lock:
            _instances.add(self)

    def fetch_rows(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Execute a read query and return all rows."""
        with self._acquire_connection("read") as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def begin_transaction(self, is_durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Run a write transaction. A commit survives a kill; with `is_durable`, also a power loss."""
        with self._acquire_connection("write") as connection, connection:
            connection.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def truncate_log(self) -> None:
        """Empty the write-ahead log, which retains deleted content. Does nothing while a reader needs it."""
        if "write" not in self._connections:
            return
        with suppress(StoreError), self._acquire_connection("write") as connection:
            connection.execute("PRAGMA busy_timeout = 100")  # Waiting blocks the writes of new alarms.
            try:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def close(self) -> None:
        """Close both connections. They reopen on the next use."""
        for access_mode, lock in self._locks.items():
            with lock:
                if connection := self._connections.pop(access_mode, None):
                    connection.close()

    @contextmanager
    def _acquire_connection(self, access_mode: str) -> Iterator[sqlite3.Connection]:
        with self._locks[access_mode]:
            if self.path in _suspended_paths:
                raise StoreError(f"{self.path} is being repaired")
            try:
                if access_mode not in self._connections:
                    self._connections[access_mode] = self._open_connection()
                yield self._connections[access_mode]
            except (*SQLITE_ERRORS, OSError) as error:
                self.is_damage_suspected |= not is_environment_error(error)
                is_read_only = getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY")
                if is_read_only and access_mode in self._connections:
                    # A connection stays read-only after the file becomes writable again.
                    self._connections.pop(access_mode).close()
                raise StoreError(f"Cannot use {self.path}: {error}") from None

    def _open_connection(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        connection = sqlite3.connect(
            self.path, timeout=_BUSY_TIMEOUT_MS / 1000, isolation_level=None, check_same_thread=False
        )
        try:
            if (version := _get_schema_version(connection)) > len(self._migrations):
                raise NewerStoreError(self.path, version)
            create_schema(connection, self._migrations)
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection


def create_schema(connection: sqlite3.Connection, migrations: Migrations) -> None:
    """Apply the `migrations` that the database lacks, in one transaction."""
    if _get_schema_version(connection) >= len(migrations):
        return
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in migrations[_get_schema_version(connection) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(migrations)}")


def is_environment_error(error: BaseException) -> bool:
    """Return whether `error` comes from locks, permissions or the disk, and not from the file's content."""
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return isinstance(error, OSError) or name.startswith(_ENVIRONMENT_ERROR_NAMES)


def list_databases() -> list[Database]:
    """Return every `Database` of this process."""
    with _instances_lock:
        return list(_instances)


@contextmanager
def suspend_access(path: Path) -> Iterator[None]:
    """Close this process's connections to `path`, and fail its operations at once until the block ends."""
    _suspended_paths.add(path)
    try:
        for database in list_databases():
            if database.path == path:
                database.close()
        yield
    finally:
        _suspended_paths.discard(path)


def _get_schema_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
