"""Raises a notice while a camera works but its main stream does not."""

import time

from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.source_manager import SourceManager

_NOTICE_DELAY_S = 10.0
"""A camera that restarts loses and regains both streams within this time of each other."""


class MainStreamMonitor:
    """One thread calls `check_main_streams` about once per second."""

    def __init__(self, source_manager: SourceManager, faults: FaultRegistry) -> None:
        self._source_manager, self._faults = source_manager, faults
        self._failure_times: dict[str, float] = {}

    def check_main_streams(self) -> None:
        """Raise or clear each camera's notice."""
        now, previous_times, self._failure_times = time.monotonic(), self._failure_times, {}
        with self._source_manager.lock:
            for camera_id, reader in self._source_manager.readers.items():
                message = ""
                if isinstance(reader, LiveReader) and reader.main_stream_error and reader.has_current_frames:
                    self._failure_times[camera_id] = previous_times.get(camera_id, now)
                    if now - self._failure_times[camera_id] >= _NOTICE_DELAY_S:
                        message = f"Clips come from the sub-stream. Main stream: {reader.main_stream_error}"
                name = reader.source_state.camera.name
                self._faults.set_fault("worker", message, camera_id, name, is_quiet=True, topic="main_stream")
