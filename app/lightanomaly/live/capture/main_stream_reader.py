"""Buffers a camera's main stream for evidence, without decoding it."""

import logging
import threading
import traceback
from collections.abc import Callable

from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.live.credentials import resolve_main_url
from lightanomaly.settings.schema import Camera
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.thread_priority import set_batch_scheduling
from lightanomaly.utils.url import redact_text
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.source import DecodePolicy, StreamSource

_POLL_INTERVAL_S = 0.2
_RECONNECT_DELAYS_S = (1.5, 3.0, 6.0, 15.0)
"""By the number of consecutive failures."""
_AUTH_FAILURE_DELAY_S = 600.0
"""A camera that locks the account after refused logins would also stop the analyzed stream."""
_BATCH_INTERVAL_S = 0.2
"""Packets are read in batches, because waking for each one costs more than buffering it."""
_log = logging.getLogger(__name__)


class MainStreamReader:
    """Fills `ClipRecorder.main_buffer` on a dedicated thread, and reconnects until `stop_event` is set."""

    def __init__(
        self,
        camera: Camera,
        recorder: ClipRecorder,
        is_camera_online: Callable[[], bool],
        stop_event: threading.Event,
    ) -> None:
        """Connections start only while `is_camera_online`, so that a wrong password is not tried twice."""
        self._camera, self._recorder = camera, recorder
        self._is_camera_online, self._stop_event = is_camera_online, stop_event
        self._failure_count = 0
        self.thread = threading.Thread(target=self._run_read_loop, name=f"read {camera.id} main", daemon=True)

    def _run_read_loop(self) -> None:
        set_batch_scheduling()
        delay_s = 0.0
        while not self._stop_event.wait(delay_s):
            delay_s = _POLL_INTERVAL_S
            if not self._is_camera_online():
                continue
            try:
                self._read_connection()
            except Exception as error:
                delay_s = self._record_failure(error)
            self._recorder.main_buffer.end_connection()

    def _read_connection(self) -> None:
        recorder, buffer = self._recorder, self._recorder.main_buffer
        with StreamSource(
            resolve_main_url(self._camera),
            decode_policy=DecodePolicy(get_max_delay_s=lambda _: _BATCH_INTERVAL_S),
            on_audio_packet=buffer.add_audio_packet if self._camera.record_sound else None,
        ) as source:
            for packet, clock_offset_s in source.read_packets():
                if self._stop_event.is_set():
                    return
                recorder.main_clock_offset_s, recorder.main_error_message = clock_offset_s, ""
                self._failure_count = 0
                buffer.add_packet(packet)

    def _record_failure(self, error: Exception) -> float:
        """Publish the cause, and return the delay before the next connection."""
        traceback.clear_frames(error.__traceback__)  # A reference cycle would retain the connection.
        message = str(error)
        if not isinstance(error, UserError):
            message = redact_text(f"reading failed: {error!r}")
            _log.error("%s, main stream: %s", self._camera.name, message)
        self._recorder.main_error_message = message
        self._failure_count += 1
        if isinstance(error, SourceError) and error.code == "wrong_password":
            return _AUTH_FAILURE_DELAY_S
        return _RECONNECT_DELAYS_S[min(self._failure_count, len(_RECONNECT_DELAYS_S)) - 1]
