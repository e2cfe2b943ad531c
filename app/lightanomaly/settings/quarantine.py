"""Keeps damaged state files, each in a directory of its own with the cause. Nothing here is ever deleted."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lightanomaly.settings import paths
from lightanomaly.utils.file_sharing import rename_with_retry

_CAUSE_FILENAME = "cause.txt"
_UNREPORTED_FILENAME = "unreported"


def get_quarantine_directory() -> Path:
    """Return the directory that holds the entries."""
    return paths.get_data_directory() / "quarantine"


def quarantine_file(path: Path, cause: str) -> Path:
    """Move `path`, with its SQLite side files, into a new entry and return the entry's directory.

    A running engine then raises a fault with the text `cause`.

    Raises:
        OSError: The file cannot be moved.
    """
    get_quarantine_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    entry = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=get_quarantine_directory()))
    try:
        (entry / _CAUSE_FILENAME).write_text(cause, encoding="utf-8", errors="backslashreplace")
        if path.stat().st_dev == entry.stat().st_dev:
            # shutil.move would leave a copy of a file that is open on Windows.
            rename_with_retry(path, entry / path.name)
        else:
            shutil.move(path, entry)
    except OSError:
        if path.exists():
            shutil.rmtree(entry, ignore_errors=True)
        raise
    for suffix in ("-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            shutil.move(f"{path}{suffix}", entry)
    (entry / _UNREPORTED_FILENAME).touch()
    return entry


def list_entries() -> list[Path]:
    """Return the entry directories, oldest first."""
    return sorted(get_quarantine_directory().glob("*/"))


def describe_entry(entry: Path) -> str:
    """Return the entry's cause and location."""
    cause = "A state file was damaged"
    with contextlib.suppress(OSError):
        cause = (entry / _CAUSE_FILENAME).read_text(encoding="utf-8", errors="replace")
    return f"{cause}. The damaged file is kept in {entry}"


def take_unreported_entries() -> Iterator[Path]:
    """Yield each entry that no earlier call has yielded, in any process."""
    for marker in sorted(get_quarantine_directory().glob(f"*/{_UNREPORTED_FILENAME}")):
        with contextlib.suppress(OSError):
            marker.unlink()
            yield marker.parent
