"""Tests on a second connection whether reconnecting would end a frozen image."""

import contextlib
import math
import threading
import time

from lightanomaly.live.credentials import resolve_camera_url
from lightanomaly.settings.schema import Camera
from lightanomaly.utils.errors import UserError
from lightanomaly.video.factory import open_source
from lightanomaly.video.source import MAX_FRAME_SIZE_PX
from lightanomaly.video.urls import get_source_kind
from lightanomaly.vision.tamper.freeze import FreezeDetector, has_frame_changed, sample_pixels

PROBE_INTERVAL_S = 60.0
_GRACE_S = 3.0
"""Time for the first connection to deliver the change that the probe has seen."""


class FreezeProbe:
    """Decides when a frozen connection is replaced. Until then it stays open, and its frames are analyzed."""

    def __init__(self, camera: Camera, freeze_detector: FreezeDetector) -> None:
        self._camera, self._freeze_detector = camera, freeze_detector
        self._next_probe_time = time.monotonic() + PROBE_INTERVAL_S
        self._reconnect_time = math.inf
        self._thread: threading.Thread | None = None

    def should_reconnect(self, now: float) -> bool:
        """Return whether a new connection has shown another image. Call it for each frame."""
        if not self._freeze_detector.is_frozen:
            self._next_probe_time, self._reconnect_time = now + PROBE_INTERVAL_S, math.inf
        elif now >= self._next_probe_time and not (self._thread and self._thread.is_alive()):
            if get_source_kind(self._camera.source) == "webcam":
                return True  # A device cannot be opened twice.
            self._next_probe_time = now + PROBE_INTERVAL_S
            self._thread = threading.Thread(target=self._probe_camera, name="freeze probe", daemon=True)
            self._thread.start()
        return now >= self._reconnect_time

    def _probe_camera(self) -> None:
        with contextlib.suppress(UserError), open_source(resolve_camera_url(self._camera)) as source:
            frame, frozen_pixels = next(source.read_frames(), None), self._freeze_detector.pixels
            if frame is None or frame.is_corrupt or frozen_pixels is None:
                return
            if has_frame_changed(frozen_pixels, sample_pixels(frame.to_gray(MAX_FRAME_SIZE_PX))):
                self._reconnect_time = time.monotonic() + _GRACE_S
