"""A checksummed copy of the last valid content of a small file that monitoring depends on."""

import contextlib
import gzip
import os
import zlib
from pathlib import Path
from typing import NamedTuple

from lightanomaly.settings.quarantine import quarantine_file
from lightanomaly.utils.atomic_write import write_atomically


class FileVersion(NamedTuple):
    """A file's content and its modification time."""

    content: bytes
    modified_ns: int


def read_file_version(path: Path) -> FileVersion:
    """Read `path`. Raises OSError."""
    with path.open("rb") as file:
        return FileVersion(file.read(), os.fstat(file.fileno()).st_mtime_ns)


def get_spare_path(path: Path) -> Path:
    """Return the path of the spare copy of `path`."""
    return path.with_name(f"{path.name}.spare")


def read_spare_copy(path: Path) -> FileVersion | None:
    """Return the spare copy of `path`, or None if it is missing or fails its checksum."""
    try:
        modified_ns, _, content = gzip.decompress(get_spare_path(path).read_bytes()).partition(b"\n")
        return FileVersion(content, int(modified_ns))
    except (OSError, EOFError, ValueError, zlib.error):
        return None


def save_spare_copy(path: Path, version: FileVersion) -> None:
    """Store `version`, which the caller has validated. A write error keeps the previous copy."""
    if version != read_spare_copy(path):
        with contextlib.suppress(OSError):
            payload = b"%d\n%s" % (version.modified_ns, version.content)
            write_atomically(get_spare_path(path), gzip.compress(payload))


def is_silently_corrupted(path: Path) -> bool:
    """Return whether one byte of `path` changed without a write, which would have changed its mtime."""
    try:
        backup_version, current_version = read_spare_copy(path), read_file_version(path)
    except OSError:
        return False
    return bool(
        backup_version
        and (backup_version.modified_ns, len(backup_version.content))
        == (current_version.modified_ns, len(current_version.content))
        and sum(map(int.__ne__, backup_version.content, current_version.content)) == 1
    )


def restore_spare_copy(path: Path) -> None:
    """Quarantine `path` and replace it with its spare copy, if there is one. Raises OSError."""
    if backup_version := read_spare_copy(path):
        quarantine_file(path.resolve(), f"{path} was damaged, and was restored from its last valid content")
        write_atomically(path, backup_version.content)
