"""Detects damage in a SQLite file: in its pages, its schema and the values of its rows."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightanomaly.utils.database import (
    SQLITE_ERRORS,
    Migrations,
    NewerStoreError,
    StoreError,
    create_schema,
    is_environment_error,
)

Row = dict[str, Any]
SCHEMA_SQL = "SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY rowid"
_VALUE_TYPES: dict[str, type | tuple[type, ...]] = {"TEXT": str, "INTEGER": int, "REAL": (int, float)}
_MAX_TIMESTAMP = 2.5e11
"""Within the year 9999, the last that `datetime` supports."""


@dataclass(frozen=True)
class DatabaseSpec:
    """A database file and the rules that its content satisfies."""

    path: Path
    migrations: Migrations
    row_validators: Mapping[str, Callable[[Row], object]] = field(default_factory=dict)
    """By table, a function that raises any exception for an invalid row."""
    find_inconsistency: Callable[[sqlite3.Connection], str | None] | None = None
    """Checks rules that span tables, in the latest schema."""
    reconcile_rows: Callable[[sqlite3.Connection], None] | None = None
    """Makes salvaged rows consistent, in the latest schema."""


def validate_timestamps(*timestamps: float) -> None:
    """Raise ValueError unless each of the Unix times converts to a `datetime`."""
    if not all(0 <= timestamp <= _MAX_TIMESTAMP for timestamp in timestamps):
        raise ValueError(f"a timestamp is out of range: {timestamps}")


def connect_tolerantly(path: Path) -> sqlite3.Connection:
    """Open an existing database. Text that is not UTF-8 is returned with surrogate escapes."""
    # SQLite rejects a host in the URI, so that of a Windows network path becomes part of the path.
    uri = re.sub(r"^file://(?!/)", "file:////", path.absolute().as_uri())
    connection = sqlite3.connect(f"{uri}?mode=rw", 2, isolation_level=None, uri=True)
    connection.text_factory = lambda data: data.decode(errors="surrogateescape")
    return connection


def list_expected_schemas(migrations: Migrations) -> list[list[tuple[Any, ...]]]:
    """Return the rows of `SCHEMA_SQL` for each schema version, starting at 0."""
    schemas = []
    for version in range(len(migrations) + 1):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            create_schema(connection, migrations[:version])
            schemas.append(connection.execute(SCHEMA_SQL).fetchall())
    return schemas


def list_tables(connection: sqlite3.Connection) -> dict[str, dict[str, str]]:
    """Return the declared type of each column, by table and column name."""
    names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {
        name: dict(connection.execute("SELECT name, type FROM pragma_table_info(?)", [name]))
        for (name,) in names
    }


def is_row_valid(spec: DatabaseSpec, table: str, column_types: dict[str, str], values: tuple) -> bool:
    """Return whether `values` have their columns' types and pass the table's validator."""
    try:
        for column_type, value in zip(column_types.values(), values, strict=True):
            if value is not None and not isinstance(value, _VALUE_TYPES.get(column_type, object)):
                return False
            if isinstance(value, str):
                value.encode()
        if validator := spec.row_validators.get(table):
            validator(dict(zip(column_types, values, strict=True)))
    except Exception:  # Decoders raise many exception types on arbitrary bytes.
        return False
    return True


def find_damage(spec: DatabaseSpec, is_cancelled: Callable[[], bool] = lambda: False) -> str | None:
    """Read the whole database and return a description of the first damage, or None.

    Raises:
        NewerStoreError: A newer program wrote the database.
        StoreError: The check was cancelled, or the file cannot be read for a reason other than damage.
    """
    if not spec.path.exists():
        return None
    try:
        with closing(connect_tolerantly(spec.path)) as connection:
            connection.set_progress_handler(is_cancelled, 10_000)
            return next(filter(None, _iter_damage(spec, connection)), None)
    except SQLITE_ERRORS as error:
        if is_environment_error(error):
            raise StoreError(f"Cannot use {spec.path}: {error}") from None
        return str(error) if isinstance(error, sqlite3.Error) else "malformed database schema"


def _iter_damage(spec: DatabaseSpec, connection: sqlite3.Connection) -> Iterator[str | None]:
    yield _check_write_version(spec.path, connection)
    connection.execute("BEGIN")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    schemas = [_normalize_schema(schema) for schema in list_expected_schemas(spec.migrations)]
    schema = _normalize_schema(connection.execute(SCHEMA_SQL).fetchall())
    matching_versions = [index for index, expected in enumerate(schemas) if expected <= schema]
    if version >= len(schemas):
        # A known schema under a version that differs by one bit is a damaged header, not a newer format.
        if not any(
            schemas[index] == schema and (index ^ version).bit_count() == 1 for index in matching_versions
        ):
            raise NewerStoreError(spec.path, version)
        yield f"its schema version {version} is invalid"
    if version not in matching_versions or schemas[matching_versions[-1]] != schemas[version]:
        yield f"its schema is not that of version {version}"
    if (integrity := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        yield ascii(" ".join(integrity.split()))[1:-1]
    for table, column_types in list_tables(connection).items():
        rows = connection.execute(f'SELECT * FROM "{table}"')
        if invalid_count := sum(not is_row_valid(spec, table, column_types, row) for row in rows):
            yield f"invalid rows in table {table}: {invalid_count}"
    if spec.find_inconsistency and version == len(spec.migrations):
        yield spec.find_inconsistency(connection)


def _normalize_schema(rows: list[tuple[Any, ...]]) -> set[tuple[str, ...]]:
    """Ignore whitespace, which differs between the releases that wrote the same statement."""
    return {tuple("".join(str(value).split()) for value in row) for row in rows}


def _check_write_version(path: Path, connection: sqlite3.Connection) -> str | None:
    """SQLite opens a file whose header has an unknown write version as read-only, without an error."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("ROLLBACK")
    except sqlite3.OperationalError as error:
        is_writable = all(
            os.access(item, os.W_OK) for item in (path.parent, *path.parent.glob(f"{path.name}*"))
        )
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY and is_writable:
            return "its header forbids writing"
    connection.execute("PRAGMA busy_timeout = 2000")
    return None
