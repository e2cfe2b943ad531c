"""Records each incident from a camera's analyzed stream and from its main stream, and pairs the two."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from lightanomaly.incidents.clip_encoding import PendingClip
from lightanomaly.incidents.pre_event_buffer import PreEventBuffer
from lightanomaly.settings.schema import ClipSettings
from lightanomaly.video.stream_alignment import MAX_DELAY_S
from lightanomaly.vision.zones import Zone

INTERRUPTED_CAUSE = "The program stopped before the main stream's clip was written"


@dataclass(slots=True)
class _ClipPair:
    """The finished clips of one incident."""

    sub_clip: PendingClip | None = None
    main_clip: PendingClip | None = None
    fallback_cause: str = ""
    """Set if no main clip will follow."""


class ClipRecorder:
    """The buffers of one camera. Thread-safe.

    Attributes:
        sub_buffer: Filled by the camera's reader, on the timeline of its alarms.
        main_buffer: Filled by the main stream's reader, on the timeline of its connection.
        sub_clock_offset_s: Monotonic time at which media time 0 of `sub_buffer` would have arrived.
        main_clock_offset_s: Likewise for `main_buffer`.
        main_error_message: Why the main stream is not connected; empty if it is, or was not yet tried.
    """

    def __init__(self, submit_clip: Callable[[PendingClip], None]) -> None:
        self._submit_clip = submit_clip
        self._lock = threading.Lock()
        self._pairs: dict[str, _ClipPair] = {}
        self._has_main_stream = False
        self.sub_buffer = PreEventBuffer(self._receive_sub_clip)
        self.main_buffer = PreEventBuffer(self._receive_main_clip, MAX_DELAY_S)
        self.sub_clock_offset_s = self.main_clock_offset_s = 0.0
        self.main_error_message = ""

    def apply_settings(self, settings: ClipSettings, zones: tuple[Zone, ...], has_main_stream: bool) -> None:
        """Set the durations and privacy zones of both streams."""
        self._has_main_stream = has_main_stream
        for buffer in (self.sub_buffer, self.main_buffer):
            buffer.settings = settings
            buffer.set_zones(zones)

    def start_clip(self, incident_id: str, alarm_time_s: float) -> None:
        """Open a clip around `alarm_time_s`, which is on the timeline of `sub_buffer`."""
        if self._has_main_stream:
            self._pairs[incident_id] = pair = _ClipPair()
            if self.main_buffer.is_connected:
                main_time_s = alarm_time_s + self.sub_clock_offset_s - self.main_clock_offset_s
                self.main_buffer.start_clip(incident_id, main_time_s)
            else:
                detail = f" ({self.main_error_message})" if self.main_error_message else ""
                pair.fallback_cause = f"The main stream was not connected{detail}"
        self.sub_buffer.start_clip(incident_id, alarm_time_s)

    def end_connections(self) -> None:
        """Submit all open clips as partial."""
        self.main_buffer.end_connection()
        self.sub_buffer.end_connection()

    def _receive_sub_clip(self, clip: PendingClip) -> None:
        with self._lock:
            if (pair := self._pairs.get(clip.incident_id)) is None:
                self._submit_clip(clip)
            elif clip.state == "recording":
                self._submit_clip(replace(clip, fallback_cause=pair.fallback_cause or INTERRUPTED_CAUSE))
            else:
                pair.sub_clip = clip
                self._submit_if_complete(pair)

    def _receive_main_clip(self, clip: PendingClip) -> None:
        with self._lock:
            if clip.state != "recording":
                (pair := self._pairs[clip.incident_id]).main_clip = clip
                self._submit_if_complete(pair)

    def _submit_if_complete(self, pair: _ClipPair) -> None:
        if pair.sub_clip and (pair.main_clip or pair.fallback_cause):
            del self._pairs[pair.sub_clip.incident_id]
            self._submit_clip(
                replace(pair.sub_clip, main_clip=pair.main_clip, fallback_cause=pair.fallback_cause)
            )
