"""Holds a source's latest frame and converts it to RGB only at the requested size and rate."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from lightanomaly.live.api.snapshots import LastPreview, PreviewImage
from lightanomaly.video.source import Frame
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_MAX_PREVIEW_AGE_S = 1.0
"""An older preview is refreshed or discarded."""
_REQUEST_EXPIRY_S = 15.0
"""Previews are kept current for this long after the last request."""
_VIDEO_RATE_INTERVAL_S = 0.15
"""Requests at a shorter mean interval count as video-rate polling."""
_LAST_PREVIEW_SIZE_PX = 960


class PreviewBuffer:
    """Latest-frame buffer. Any thread requests previews; the reader thread renders them."""

    def __init__(self) -> None:
        self.wake_reader: Callable[[], None] = lambda: None
        """Callback that wakes a paused reader to render a preview."""
        self._lock = threading.Lock()
        self._zones: tuple[Zone, ...] = ()
        self._preview: PreviewImage | None = None
        self._preview_source: tuple[Frame | None, int] = (None, 0)
        self._latest_frame: Frame | None = None
        self._latest_frame_timestamp = 0.0
        self._last_preview: LastPreview | None = None
        self._requested_size_px = 0
        self._last_request_time = 0.0
        self._mean_request_interval_s = _MAX_PREVIEW_AGE_S

    @property
    def has_pending_request(self) -> bool:
        """Whether a preview has been requested and not yet rendered."""
        return self._requested_size_px > 0

    @property
    def is_polled_at_video_rate(self) -> bool:
        """Whether previews are requested often enough to be displayed as video."""
        return (
            max(self._mean_request_interval_s, (time.monotonic() - self._last_request_time) / 2)
            < _VIDEO_RATE_INTERVAL_S
        )

    def request_preview(self, max_size_px: int) -> PreviewImage | None:
        """Return the latest preview and request the next one at `max_size_px`."""
        now = time.monotonic()
        self._mean_request_interval_s += (
            min(now - self._last_request_time, _MAX_PREVIEW_AGE_S) - self._mean_request_interval_s
        ) / 3
        # With several consumers, render the largest requested size.
        self._requested_size_px, self._last_request_time = max(self._requested_size_px, max_size_px), now
        if self._needs_render():
            self.wake_reader()
        return self._preview

    @property
    def preview(self) -> PreviewImage | None:
        """The latest preview. Reading it does not count as a request."""
        return self._preview

    def take_requested_size(self) -> int:
        """Return and reset the requested size in pixels (0 if none), to forward it to a shard."""
        size_px, self._requested_size_px = self._requested_size_px, 0
        return size_px

    def set_remote_preview(self, preview: PreviewImage | None) -> None:
        """Store a shard's preview. Privacy zones are reapplied, since the shard's may be outdated."""
        with self._lock:
            if preview:
                self._preview = PreviewImage(apply_privacy_masks(preview.rgb, self._zones), preview.time_s)
            elif time.monotonic() - self._last_request_time >= _REQUEST_EXPIRY_S:
                self._preview = None

    def submit_frame(self, frame: Frame) -> None:
        """Store the latest frame and render it if a preview is requested."""
        self._latest_frame, self._latest_frame_timestamp, self._last_preview = frame, time.time(), None
        if (
            not self._requested_size_px
            and (previous := self._preview)
            and abs(frame.time_s - previous.time_s) > _MAX_PREVIEW_AGE_S
        ):
            # Never return a stale preview: refresh it for an infrequent consumer, otherwise discard it.
            if time.monotonic() - self._last_request_time < _REQUEST_EXPIRY_S:
                self._requested_size_px = self._preview_source[1] or max(previous.rgb.shape)
            else:
                self._preview, self._preview_source = None, (None, 0)
        self.render_pending_preview()

    def render_pending_preview(self) -> None:
        """Render the latest frame if a request is pending."""
        if (frame := self._latest_frame) is None or not self._needs_render():
            return
        size_px, self._requested_size_px = self._requested_size_px, 0
        rgb = frame.to_rgb(size_px)
        with self._lock:
            self._preview = PreviewImage(apply_privacy_masks(rgb, self._zones), frame.time_s)
            self._preview_source = frame, size_px

    def set_zones(self, zones: tuple[Zone, ...]) -> None:
        """Set the zones and apply their privacy masks to the current preview."""
        with self._lock:
            self._zones, self._preview_source = zones, (None, 0)
            if self._preview:
                self._preview = PreviewImage(
                    apply_privacy_masks(self._preview.rgb, zones), self._preview.time_s
                )
        self.set_last_preview(self._last_preview)

    def get_last_preview(self) -> LastPreview | None:
        """Return the last frame that was submitted, however old. It stays available after `clear_preview`."""
        if self._last_preview is None and (frame := self._latest_frame):
            received_at = datetime.fromtimestamp(self._latest_frame_timestamp, UTC)
            return self.set_last_preview(LastPreview(frame.to_rgb(_LAST_PREVIEW_SIZE_PX), received_at))
        return self._last_preview

    def set_last_preview(self, preview: LastPreview | None) -> LastPreview | None:
        """Apply the privacy zones to `preview`, store it for `get_last_preview`, and return it."""
        with self._lock:
            masked_preview = preview and replace(preview, rgb=apply_privacy_masks(preview.rgb, self._zones))
            self._last_preview = masked_preview
        return masked_preview

    def clear_preview(self) -> None:
        """Release the latest frame, and discard the preview."""
        self.get_last_preview()
        with self._lock:
            self._preview = self._latest_frame = None
            self._preview_source = (None, 0)

    def _needs_render(self) -> bool:
        frame, size_px = self._preview_source
        return self._requested_size_px > 0 and (
            frame is not self._latest_frame or self._requested_size_px > size_px
        )
