"""The schema of `review.sqlite3`: library files, stored scans, events and verdicts."""

from pathlib import Path

from lightanomaly.settings import paths
from lightanomaly.utils.database import Database

MIGRATIONS = (
    (
        # Paths are stored as bytes, because a filename need not be valid UTF-8.
        """CREATE TABLE files (
            path BLOB PRIMARY KEY, video TEXT, search TEXT NOT NULL, wanted INTEGER NOT NULL)""",
        "CREATE TABLE skipped (path BLOB PRIMARY KEY, reason TEXT NOT NULL)",
        "CREATE TABLE clocks (file TEXT PRIMARY KEY, clock REAL NOT NULL)",
        "CREATE TABLE scans (key TEXT PRIMARY KEY, outcome TEXT NOT NULL)",
        """CREATE TABLE parts (
            key TEXT NOT NULL, start REAL NOT NULL, stored_at REAL NOT NULL, facts TEXT NOT NULL,
            scores BLOB NOT NULL, PRIMARY KEY (key, start))""",
        """CREATE TABLE findings (
            id TEXT PRIMARY KEY, camera_id TEXT NOT NULL, kind TEXT NOT NULL, at REAL NOT NULL,
            verdict TEXT NOT NULL, listed INTEGER NOT NULL, file TEXT NOT NULL, json TEXT NOT NULL)""",
        "CREATE INDEX findings_by_time ON findings (listed, at, camera_id, kind, verdict)",
        "CREATE INDEX findings_by_file ON findings (file)",
    ),
    # No table changes, but the JSON of scans has keys, such as `gaps`, that version 1 readers reject.
    (),
)
"""One group of statements for each version. Add a group; never change one that was released."""


def open_database(state_directory: Path | None = None) -> Database:
    """Open the review database in `state_directory`, by default the user's data directory."""
    return Database((state_directory or paths.get_data_directory()) / "review.sqlite3", MIGRATIONS)
