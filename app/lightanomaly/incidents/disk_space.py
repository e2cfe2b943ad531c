"""Free disk space, and a reserve that keeps incident records writable after other programs fill the disk."""

import contextlib
import os
import shutil
from pathlib import Path

RESERVE_FILENAME = "reserve.bin"
_RESERVE_BYTES = 8 * 2**20


def find_existing_parent(directory: Path) -> Path:
    """Return `directory` or its nearest ancestor that exists, or else its root."""
    candidates = directory, *directory.absolute().parents
    return next((item for item in candidates if item.exists()), candidates[-1])


def is_disk_nearly_full(directory: Path) -> bool:
    """Return whether free space is below the margin for incident records, so clips must not be written."""
    usage = shutil.disk_usage(find_existing_parent(directory))
    return usage.free < min(256 * 2**20, usage.total // 20)


def update_reserve(directory: Path) -> None:
    """Create the reserve file while there is space, and delete it when the disk is completely full."""
    path = directory / RESERVE_FILENAME
    with contextlib.suppress(OSError):
        if (free_bytes := shutil.disk_usage(directory).free) < _RESERVE_BYTES // 8:
            release_reserve(directory)
        elif free_bytes > 4 * _RESERVE_BYTES and not (path.exists() or is_disk_nearly_full(directory)):
            with path.open("wb") as file:
                file.write(
                    os.urandom(_RESERVE_BYTES)
                )  # Zeros would take no space on a compressing file system.


def release_reserve(directory: Path) -> None:
    """Delete the reserve file."""
    with contextlib.suppress(OSError):
        (directory / RESERVE_FILENAME).unlink()
