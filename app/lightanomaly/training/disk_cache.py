"""The on-disk cache that both trainers use for data extracted from videos."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import open_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.hashing import hash_bytes, hash_file_cached

_MAX_AGE_S = 30 * 86_400
"""Entries that have not been used for this long are evicted."""


@dataclass(frozen=True, slots=True)
class DiskCache:
    """A subdirectory of the user's cache directory, with one entry directory for each video and key.

    An entry's modification time is the time of its last use, so readers must call `touch()` on it.
    """

    name: str

    @property
    def directory(self) -> Path:
        """The directory that contains the entries."""
        return paths.get_cache_directory() / self.name

    def get_entry_directory(self, video_path: Path, *key: object) -> Path:
        """Return the entry for the video's content and `repr(key)`. Renaming the video does not change it."""
        return self.directory / hash_bytes(repr((*key, hash_file_cached(video_path))).encode(), 32)

    @contextmanager
    def open_for_writing(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file of an entry for an atomic write. Raises UserError if it cannot be written."""
        try:
            with open_atomically(path) as file:
                yield file
        except OSError as error:
            raise UserError(f"Features cannot be written to {self.directory}: {error.strerror}") from None

    def evict_stale_entries(self) -> None:
        """Delete everything in the cache that has not been used for `_MAX_AGE_S`."""
        for path in self.directory.glob("*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _MAX_AGE_S:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
