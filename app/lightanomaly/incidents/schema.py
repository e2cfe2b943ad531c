"""Versioned schema of incidents.sqlite3. Table and column names are a stored format."""

MIGRATIONS = (
    (
        """CREATE TABLE incidents (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, camera_id TEXT NOT NULL, kind TEXT NOT NULL,
            at REAL NOT NULL, verdict TEXT NOT NULL, acknowledged INTEGER NOT NULL, locked INTEGER NOT NULL,
            clip TEXT NOT NULL, told INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL)""",
        "CREATE INDEX incidents_by_revision ON incidents (revision)",
        # Separate from the narrow table above, so that filter queries read few pages.
        "CREATE TABLE details (number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, json TEXT)",
        """CREATE TABLE pictures (
            number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, jpeg BLOB)""",
        "CREATE TABLE counters (number INTEGER NOT NULL, revision INTEGER NOT NULL)",
        "INSERT INTO counters VALUES (0, 0)",
        "CREATE TABLE log (at REAL NOT NULL, who TEXT, action TEXT, subject TEXT, detail TEXT)",
        """CREATE TABLE stretches (
            camera_id TEXT NOT NULL, camera_name TEXT NOT NULL, start REAL NOT NULL, end REAL NOT NULL,
            cause TEXT NOT NULL, PRIMARY KEY (camera_id, start)) WITHOUT ROWID""",
        """CREATE TABLE scores (
            camera_id TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, model TEXT NOT NULL,
            score REAL NOT NULL, PRIMARY KEY (camera_id, at, kind)) WITHOUT ROWID""",
    ),
    (
        "CREATE TABLE run_intervals (start REAL NOT NULL, end REAL NOT NULL)",
        """CREATE TABLE checksums (
            number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
            json_crc INTEGER, jpeg_crc INTEGER)""",
        # A write through SQL is an edit, not damage, so it clears the checksum.
        *(
            f"""CREATE TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN
                UPDATE checksums SET {column} = NULL WHERE number = new.number; END"""
            for table, column in (("details", "json_crc"), ("pictures", "jpeg_crc"))
            for event in ("insert", "update")
        ),
    ),
)
"""One group of statements per schema version. Append a group; never edit a released one.

Each group must change the schema, because the damage check identifies a version by its schema.
"""
