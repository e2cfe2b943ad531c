"""Thumbnails of incidents, recording events and marks."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image as Pillow

from lightanomaly.review.annotation import annotate_image
from lightanomaly.review.event_list import EventListItem, IncidentSource
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.library import Library
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.detections import Image
from lightanomaly.vision.zones import apply_privacy_masks


class ThumbnailSource:
    """Decodes thumbnails on demand, so that none is stored after its footage is deleted. Not thread-safe."""

    def __init__(self, get_incident_source: Callable[[], IncidentSource], library: Library) -> None:
        self._get_incident_source, self._library = get_incident_source, library
        self._reader: ConcatSource | None = None

    def close(self) -> None:
        """Close the open video file."""
        if self._reader:
            self._reader.close()

    def get_event_thumbnail(self, item: EventListItem, max_size_px: int) -> Image | None:
        """Return an RGB image of `item` with its box drawn, or None if no frame is available."""
        event = item.event
        if not isinstance(event, RecordingEvent):
            rgb = _decode_jpeg(self._get_incident_source().get_incident_snapshot(event.id), max_size_px)
        else:
            try:
                recording, located_event = self._library.locate_event(event)
            except UserError:
                return None
            rgb = self.get_frame_thumbnail(
                recording,
                located_event.start_s + located_event.is_mark * located_event.duration_s / 2,
                max_size_px,
            )
        if rgb is None or not event.box or not any(event.box):
            return rgb
        return annotate_image(rgb, "", [(event.box, "")])

    def get_frame_thumbnail(
        self, recording: Recording, time_s: float, max_size_px: int, keyframe_tolerance_s: float = 0.0
    ) -> Image | None:
        """Return the RGB frame at `time_s` with privacy masks applied, or None if it cannot be read.

        Args:
            keyframe_tolerance_s: Use the previous keyframe, which decodes faster, if it is at most this much
                earlier.
        """
        reader = self._reader = self._reader or ConcatSource(recording)
        reader.recording = recording
        try:
            if (
                keyframe_tolerance_s
                and time_s - (keyframe_s := reader.find_keyframe_before(time_s)) <= keyframe_tolerance_s
            ):
                time_s = keyframe_s
            frame = reader.read_frame_at(time_s)
            zones = self._library.get_parameters(recording).watch.zones
            return apply_privacy_masks(frame.to_rgb(max_size_px), zones) if frame else None
        except UserError:
            return None


def _decode_jpeg(jpeg: bytes | None, max_size_px: int) -> Image | None:
    try:
        with Pillow.open(io.BytesIO(jpeg or b""), formats=["JPEG"]) as image:
            image.thumbnail((max_size_px, max_size_px))
            return np.asarray(image.convert("RGB"))
    except (OSError, Pillow.DecompressionBombError):
        return None
