"""Copies the readable, valid rows of a damaged SQLite file into a new one."""

import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from lightanomaly.utils.database import SQLITE_ERRORS, create_schema, is_environment_error
from lightanomaly.utils.database_check import (
    DatabaseSpec,
    connect_tolerantly,
    is_row_valid,
    list_expected_schemas,
    list_tables,
)

_PAGE_SIZE = 4096
"""SQLite's default, which this program never changes."""
_CONSTANT_HEADER_FIELDS = {
    0: b"SQLite format 3\0" + struct.pack(">H6B", _PAGE_SIZE, 2, 2, 0, 64, 32, 32),
    28: bytes(12),  # The page count is then taken from the file size, and the free list is empty.
    44: struct.pack(">4I", 4, 0, 0, 1),  # Schema format, cache size, no auto-vacuum, UTF-8.
    64: bytes(4),
}
"""Field values by offset: https://www.sqlite.org/fileformat.html#the_database_header"""
_MAX_LOOKUP_COUNT = 1_000_000


def salvage_database(spec: DatabaseSpec, output_path: Path) -> None:
    """Write a consistent database of the latest schema to `output_path`, leaving the source unchanged.

    No connection of this process may be open on the source. A working copy is left beside `output_path`.

    Raises:
        OSError, sqlite3.Error: The output cannot be written.
    """
    working_path = output_path.with_name("working-copy")
    shutil.copyfile(spec.path, working_path)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{spec.path}-wal", f"{working_path}-wal")
    with working_path.open("r+b") as file:
        for offset, value in _CONSTANT_HEADER_FIELDS.items():
            file.seek(offset)
            file.write(value)
    version = _restore_schema(spec, working_path)
    output_path.touch(mode=0o600)
    with (
        closing(connect_tolerantly(working_path)) as source,
        closing(sqlite3.connect(output_path, isolation_level=None)) as output,
    ):
        source.execute("PRAGMA writable_schema = ON")  # Skips unparsable schema entries instead of failing.
        create_schema(output, spec.migrations[:version])
        output.execute("BEGIN")
        for table, column_types in list_tables(output).items():
            output.execute(f"DELETE FROM {table}")
            statement = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(column_types))})"
            for row in _iter_readable_rows(source, table, list(column_types)):
                if is_row_valid(spec, table, column_types, row):
                    with suppress(sqlite3.IntegrityError):
                        output.execute(statement, row)
        output.execute("COMMIT")
        create_schema(output, spec.migrations)
        if spec.reconcile_rows:
            output.execute("BEGIN")
            spec.reconcile_rows(output)
            output.execute("COMMIT")


def _restore_schema(spec: DatabaseSpec, path: Path) -> int:
    """Overwrite the stored schema with that of the most similar version, and return the version."""
    schemas = list_expected_schemas(spec.migrations)
    version = len(spec.migrations)
    with closing(connect_tolerantly(path)) as connection, suppress(*SQLITE_ERRORS):
        connection.execute("PRAGMA writable_schema = ON")
        schema_rows = connection.execute(
            "SELECT rowid, name, sql FROM sqlite_master ORDER BY rowid"
        ).fetchall()
        stored_version = connection.execute("PRAGMA user_version").fetchone()[0]
        stored_words = {word for row in schema_rows for word in str(row[1:]).split()}

        def compute_distance(index: int) -> tuple[int, int, bool]:
            words = {word for row in schemas[index] for word in str((row[1], row[3])).split()}
            return (
                abs(len(schemas[index]) - len(schema_rows)),
                len(words ^ stored_words),
                index != stored_version,
            )

        version = min(range(1, len(schemas)), key=compute_distance)
        if len(schema_rows) == len(schemas[version]):
            statement = "UPDATE sqlite_master SET type = ?, name = ?, tbl_name = ?, sql = ? WHERE rowid = ?"
            for (row_id, *_), expected in zip(schema_rows, schemas[version], strict=True):
                connection.execute(statement, (*expected, row_id))
    return version


def _iter_readable_rows(connection: sqlite3.Connection, table: str, columns: list[str]) -> Iterator[tuple]:
    """Yield rows in storage order. After an unreadable page, continue from the other end of the table."""
    seen_keys = set()
    has_row_ids = not any(
        "WITHOUT ROWID" in str(sql)
        for (sql,) in _query_rows(connection, f"SELECT sql FROM sqlite_master WHERE name = '{table}'")
    )
    key = "rowid" if has_row_ids else ", ".join(columns[:2])
    key_length = key.count(",") + 1
    select = f"SELECT {key}, {', '.join(columns)} FROM {table} NOT INDEXED"
    for row in _query_rows(connection, select):
        seen_keys.add(row[:key_length])
        yield row[key_length:]
    descending_key = f"{key.replace(',', ' DESC,')} DESC"
    remaining_rows = {}
    for row in _query_rows(connection, f"{select} ORDER BY {descending_key}"):
        if row[:key_length] in seen_keys:
            break
        remaining_rows[row[:key_length]] = row[key_length:]
    else:
        # The two scans did not meet, so look up each row ID between them.
        if has_row_ids and remaining_rows:
            first_id, last_id = max(seen_keys, default=(0,))[0] + 1, min(remaining_rows)[0]
            for row_id in range(first_id, min(last_id, first_id + _MAX_LOOKUP_COUNT)):
                yield from (row[1:] for row in _query_rows(connection, f"{select} WHERE rowid = {row_id}"))
    yield from reversed(remaining_rows.values())


def _query_rows(connection: sqlite3.Connection, query: str) -> Iterator[Any]:
    """Yield the rows of `query` up to the first damaged one."""
    try:
        yield from connection.execute(query)
    except SQLITE_ERRORS as error:
        if is_environment_error(error):
            raise
