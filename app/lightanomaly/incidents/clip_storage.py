"""Locates, writes and moves clip files, in the state directory or on another disk.

On another disk, clips get a subdirectory with a unique name. It is created once, so its absence shows that
the disk is not mounted, and no file of the user or of another installation is ever deleted as an orphan.
"""

import contextlib
import filecmp
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from lightanomaly.incidents.disk_space import find_existing_parent, is_disk_nearly_full
from lightanomaly.incidents.models import FrozenModel
from lightanomaly.settings.quarantine import quarantine_file
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.file_sharing import rename_with_retry

LOCATIONS_FILENAME = "clip_locations.json"
CLIP_DIRECTORY_NAME = "clips"
_EXTERNAL_PREFIX = "lightanomaly-clips-"
_ExternalDirectory = Annotated[str, Field(pattern=rf"[/\\]{_EXTERNAL_PREFIX}\w+$")]
"""Retention deletes unknown videos in it, so a damaged file must not be able to name another directory."""


class ClipLocations(FrozenModel):
    """The content of `clip_locations.json`. Field names are its keys."""

    version: Literal[1] = 1
    directories: tuple[_ExternalDirectory, ...] = ()
    """Every external clip directory that has been created."""
    active: _ExternalDirectory | Literal[""] = ""
    """The one that receives clips; empty for the state directory."""


class StorageUsage(NamedTuple):
    """Sizes of the reachable clips and of the disk that receives new ones."""

    clip_count: int
    clip_bytes: int
    free_bytes: int
    total_bytes: int
    unmoved_count: int
    """Clips that are not yet in the active directory."""


class ClipStorage:
    """Any process may read. Only the holder of the instance lock writes, moves or selects a directory."""

    def __init__(self, state_directory: Path) -> None:
        self.local_directory = state_directory / CLIP_DIRECTORY_NAME
        self._locations_path = state_directory / LOCATIONS_FILENAME
        self.lock = threading.RLock()
        """Held while a clip is replaced or deleted, so that a concurrent move cannot undo that."""
        self.write_error_message = ""
        """Why the last write to an external directory failed; empty after a successful one."""

    @property
    def active_directory(self) -> Path:
        """The directory that should receive clips. It may be missing."""
        return Path(self._read_locations().active or self.local_directory)

    def list_directories(self) -> list[Path]:
        """Return every directory that may hold clips."""
        return [self.local_directory, *map(Path, self._read_locations().directories)]

    def describe_missing_disk(self) -> str:
        """Return an error message if the active directory is external and missing, or else ""."""
        active_directory_path = self._read_locations().active
        is_missing = active_directory_path and not os.path.isdir(active_directory_path)  # noqa: PTH112  # Path.is_dir raises on EIO.
        return f"The clip folder {active_directory_path} is missing: connect its disk" if is_missing else ""

    def iter_files(self, pattern: str = "*.mp4") -> Iterator[tuple[Path, os.stat_result]]:
        """Yield each reachable file that matches `pattern`, with its status."""
        for directory in self.list_directories():
            with contextlib.suppress(OSError):
                for path in directory.glob(pattern):
                    with contextlib.suppress(OSError):
                        yield path, path.stat()

    def list_copies(self, incident_id: str) -> list[Path]:
        """Return the incident's clip files, newest first. An interrupted move leaves more than one."""
        modified_times = {}
        for directory in self.list_directories():
            with contextlib.suppress(OSError):
                path = directory / f"{incident_id}.mp4"
                modified_times[path] = path.stat().st_mtime
        return sorted(modified_times, key=lambda path: -modified_times[path])

    def measure_usage(self) -> StorageUsage:
        """Return the current usage. Check `describe_missing_disk` first."""
        files, active_directory_path = list(self.iter_files()), self.active_directory
        disk = shutil.disk_usage(find_existing_parent(active_directory_path))
        clip_bytes = sum(status.st_size for _, status in files)
        unmoved_count = sum(path.parent != active_directory_path for path, _ in files)
        return StorageUsage(len(files), clip_bytes, disk.free, disk.total, unmoved_count)

    def select_root(self, root: str) -> None:
        """Keep new clips below the directory `root`, or in the state directory if it is empty.

        Raises:
            OSError: `root` has not been used before, and does not exist or cannot be written.
        """
        try:
            locations = self._parse_locations()
        except ValueError:
            cause = (
                f"{self._locations_path} could not be parsed: to restore earlier clips, move them from the "
                f"folder {_EXTERNAL_PREFIX}* on their disk into {self.local_directory}"
            )
            quarantine_file(self._locations_path, cause)
            locations = ClipLocations()
        directories, active_directory_path = locations.directories, ""
        if root:
            root_path = Path(root).expanduser()
            active_directory_path = next((item for item in directories if Path(item).parent == root_path), "")
            if not active_directory_path:
                active_directory_path = str(
                    root_path / Path(tempfile.mkdtemp(prefix=_EXTERNAL_PREFIX, dir=root_path)).name
                )
                directories += (active_directory_path,)
        if active_directory_path == locations.active:
            return
        try:
            updated_locations = ClipLocations(directories=directories, active=active_directory_path)
            write_atomically(self._locations_path, updated_locations.model_dump_json(indent=1).encode())
        except OSError:
            if directories != locations.directories:
                Path(active_directory_path).rmdir()
            raise
        self.write_error_message = ""

    def write_clip(self, incident_id: str, mp4_data: bytes) -> bool:
        """Write a clip to the active directory or, if that fails, to the state directory.

        Returns False if the state directory's disk is nearly full. Raises OSError if it cannot be written.
        """
        with self.lock:
            path = self.active_directory / f"{incident_id}.mp4"
            if path.parent == self.local_directory or not self._write_external_file(path, mp4_data):
                if is_disk_nearly_full(self.local_directory):
                    return False
                write_atomically(path := self.local_directory / path.name, mp4_data)
            for older_path in set(self.list_copies(incident_id)) - {path}:
                with contextlib.suppress(OSError):
                    older_path.unlink()
        return True

    def move_clips(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Move each reachable clip into the active directory. A source is deleted only after a comparison."""
        active_directory_path = self.active_directory
        for source, status in list(self.iter_files()):
            if source.parent == active_directory_path:
                continue
            if is_cancelled() or self.describe_missing_disk() or is_disk_nearly_full(active_directory_path):
                return
            with contextlib.suppress(OSError):  # The source stays reachable, and the next call retries.
                self._move_clip(source, status, active_directory_path / source.name)
            if self.write_error_message:
                return

    def _move_clip(self, source: Path, status: os.stat_result, target: Path) -> None:
        staging_path = target.with_name(f".{target.name}.moving")
        try:
            content = source.read_bytes()
            if target.parent == self.local_directory:
                write_atomically(staging_path, content)
            elif not self._write_external_file(staging_path, content):
                return
            os.utime(staging_path, ns=(status.st_atime_ns, status.st_mtime_ns))
            is_identical = filecmp.cmp(source, staging_path, shallow=False)
            with self.lock:
                if not is_identical or source.stat().st_mtime_ns != status.st_mtime_ns:
                    return
                if not target.exists() or target.stat().st_mtime_ns <= status.st_mtime_ns:
                    rename_with_retry(staging_path, target)
                source.unlink()
        finally:
            staging_path.unlink(missing_ok=True)

    def _write_external_file(self, path: Path, content: bytes) -> bool:
        """Write `path` without creating its directory, and return whether that succeeded."""
        try:
            if self.describe_missing_disk() or is_disk_nearly_full(path.parent):
                return False
            write_atomically(path, content, should_create_parents=False)
        except OSError as error:
            self.write_error_message = f"Cannot write clips in {path.parent}: {error.strerror}"
            return False
        self.write_error_message = ""
        return True

    def _parse_locations(self) -> ClipLocations:
        try:
            return ClipLocations.model_validate_json(self._locations_path.read_bytes())
        except FileNotFoundError:
            return ClipLocations()

    def _read_locations(self) -> ClipLocations:
        """Return the stored locations. `select_root` reports a file that cannot be read."""
        try:
            return self._parse_locations()
        except (OSError, ValueError):
            return ClipLocations()
