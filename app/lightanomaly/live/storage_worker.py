"""Applies the setting `clips.directory`: selects the directory, moves clips into it and reports its disk."""

import time
from collections.abc import Callable

from lightanomaly.incidents.clip_storage import ClipStorage
from lightanomaly.incidents.disk_space import is_disk_nearly_full
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.settings.store import SettingsStore

_MOVE_INTERVAL_S = 60.0


class StorageWorker:
    """Has its own thread, because an external disk can be slow."""

    def __init__(
        self,
        settings: SettingsStore,
        storage: ClipStorage,
        faults: FaultRegistry,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._settings, self._storage, self._faults = settings, storage, faults
        self._is_cancelled = is_cancelled
        self._last_status = ("", "")
        self._next_move_time = 0.0

    def check_storage(self) -> None:
        """Update the fault. Move clips periodically, and at once if the directory or its state changed."""
        root = self._settings.current.clips.directory
        error_message = self._select_directory(root)
        local_directory = self._storage.local_directory
        message = error_message and f"{error_message}. Meanwhile, clips are kept in {local_directory}"
        self._faults.set_fault("disk_full", message, topic="clip_storage")
        if (root, error_message) != self._last_status or time.monotonic() >= self._next_move_time:
            self._last_status = root, error_message
            self._storage.move_clips(
                lambda: self._is_cancelled() or self._settings.current.clips.directory != root
            )
            self._next_move_time = time.monotonic() + _MOVE_INTERVAL_S

    def _select_directory(self, root: str) -> str:
        """Return why clips cannot be kept below `root`, or ""."""
        try:
            self._storage.select_root(root)
            if not root:
                return ""
            if error_message := self._storage.describe_missing_disk():
                return f"{error_message}, or create that folder on a new disk"
            if is_disk_nearly_full(self._storage.active_directory):
                return f"The disk that holds {root} is full"
        except OSError as error:
            return f"Cannot keep clips in {root}: {error.strerror}" if root else ""
        return self._storage.write_error_message
