"""Encodes and stores incident clips on a dedicated thread."""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import replace

from lightanomaly.incidents.clip_encoding import EncodedClip, PendingClip, encode_clip
from lightanomaly.incidents.clip_recorder import INTERRUPTED_CAUSE
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import IncidentUpdate
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.utils.atomic_write import write_atomically

_MAX_QUEUED_CLIP_COUNT = 64
"""Beyond this backlog, a clip's video is dropped to bound memory use."""
_MAX_QUEUED_MAIN_CLIP_COUNT = 24
"""Beyond this backlog, clips come from the sub-stream, which is smaller and encodes much faster."""
_log = logging.getLogger(__name__)


class ClipEncoder:
    """Encodes clips on a dedicated thread and passes each to `on_encoded` on that thread."""

    def __init__(self, on_encoded: Callable[[EncodedClip], None]) -> None:
        self._on_encoded = on_encoded
        self._is_stopping = False
        self._queue: queue.SimpleQueue[PendingClip | EncodedClip | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run_encoder_loop, name="clips", daemon=True)

    def start(self) -> None:
        """Start the encoder thread."""
        self._thread.start()

    def submit_clip(self, clip: PendingClip | EncodedClip) -> None:
        """Queue a clip without blocking. An `EncodedClip` is passed through unchanged."""
        if isinstance(clip, PendingClip) and self._queue.qsize() >= _MAX_QUEUED_MAIN_CLIP_COUNT:
            clip = _drop_main_clip(clip, "Too many clips were waiting to be encoded")
        is_queue_full = self._queue.qsize() >= _MAX_QUEUED_CLIP_COUNT
        self._queue.put(EncodedClip(clip.incident_id, clip.state) if is_queue_full else clip)

    def begin_shutdown(self) -> None:
        """Encode further clips from the sub-stream, so that all of them finish within the stop timeout."""
        self._is_stopping = True

    def stop(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the queued clips, then stop the thread."""
        self.begin_shutdown()
        self._queue.put(None)
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _run_encoder_loop(self) -> None:
        while clip := self._queue.get():
            if self._is_stopping and isinstance(clip, PendingClip):
                clip = _drop_main_clip(clip, INTERRUPTED_CAUSE)
            try:
                self._on_encoded(encode_clip(clip) if isinstance(clip, PendingClip) else clip)
            except Exception:
                _log.exception("Cannot encode the clip of incident %s", clip.incident_id)
                self._on_encoded(EncodedClip(clip.incident_id, clip.state))
            del clip  # Release the packets before blocking on the queue.


class ClipWriter(ClipEncoder):
    """Encodes and stores clips. An incident's clip state changes only after the file is written."""

    def __init__(self, store: IncidentStore, incident_manager: IncidentManager) -> None:
        super().__init__(self._store_clip)
        self._store, self._incident_manager = store, incident_manager
        self._failed_write_bytes = 0
        self.error_message = ""
        """Error of the last failed write; empty after a successful one."""

    def start(self) -> None:
        """Delete temporary files left by a previous run and start the encoder thread."""
        for temporary_path, _ in list(self._store.clip_storage.iter_files(".*")):
            with contextlib.suppress(OSError):
                temporary_path.unlink()
        super().start()

    def probe_write_access(self) -> None:
        """Clear `error_message` if a file as large as the last failed write can now be written."""
        probe_path = self._store.clip_directory / ".trial"
        with contextlib.suppress(OSError):
            write_atomically(probe_path, bytes(self._failed_write_bytes))
            probe_path.unlink()
            self.error_message = ""

    def _store_clip(self, clip: EncodedClip) -> None:
        storage = self._store.clip_storage
        try:
            if not (clip.mp4_data and storage.write_clip(clip.incident_id, clip.mp4_data)):
                self._mark_clip_incomplete(clip)
                return
        except OSError as error:
            self._failed_write_bytes = len(clip.mp4_data or b"")
            self.error_message = f"Cannot write clips in {storage.local_directory}: {error.strerror}"
            self._mark_clip_incomplete(clip)
            return
        self.error_message = ""
        update_faults = IncidentUpdate(
            clip=clip.state,
            clip_alarm_s=clip.alarm_offset_s,
            clip_stream=clip.stream,
            clip_fallback_cause=clip.fallback_cause,
        )
        if not self._incident_manager.update_media(clip.incident_id, update_faults, clip.jpeg):
            for path in storage.list_copies(clip.incident_id):
                path.unlink(missing_ok=True)

    def _mark_clip_incomplete(self, clip: EncodedClip) -> None:
        if clip.state != "recording":
            self._incident_manager.mark_clip_incomplete(clip.incident_id)


def _drop_main_clip(clip: PendingClip, cause: str) -> PendingClip:
    return replace(clip, main_clip=None, fallback_cause=cause) if clip.main_clip else clip
