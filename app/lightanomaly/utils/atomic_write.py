"""Atomic file replacement: after a crash or a full disk, a file has either its old or its new content."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lightanomaly.utils.file_sharing import rename_with_retry

# On Windows, `tempfile` retries a denied access with another name, by default 2**31 times: an apparent hang.
tempfile.TMP_MAX = 100  # type: ignore[misc]


@contextlib.contextmanager
def open_atomically(path: Path, should_create_parents: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds, and is deleted otherwise.

    A symbolic link is followed. Only the current user can read the new file.
    """
    path = path.resolve()
    if should_create_parents:
        path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename_with_retry(Path(temporary_path), path)
        _sync_directory(path.parent)
    finally:
        Path(temporary_path).unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, should_create_parents: bool = True) -> None:
    """Replace `path` with `content`, with the guarantees of `open_atomically`."""
    with open_atomically(path, should_create_parents) as file:
        file.write(content)


def _sync_directory(directory: Path) -> None:
    """Flush the directory so that the rename survives a power failure. Windows does not support this."""
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
