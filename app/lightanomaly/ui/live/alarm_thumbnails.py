"""Loads the thumbnails of the alarm list in the background."""

from PySide6.QtCore import QObject, QRect, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QImage

from lightanomaly.incidents.models import Incident
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.workers import run_in_background
from lightanomaly.vision.detections import Box

THUMBNAIL_SIZE_PX = 48
_MAX_CACHED_COUNT = 200
_BOX_MARGIN = 1.4
"""Side of the cropped square relative to the longer side of the person's box."""


def _crop_thumbnail(jpeg: bytes | None, box: Box) -> QImage:
    """Return a square around `box` at twice the displayed size, or a null image for an invalid `jpeg`."""
    if (image := QImage.fromData(jpeg or b"")).isNull():
        return image
    width, height = image.width(), image.height()
    left, top, right, bottom = box if any(box) else (0, 0, 1, 1)
    box_size_px = max((right - left) * width, (bottom - top) * height, THUMBNAIL_SIZE_PX)
    size_px = round(min(width, height, _BOX_MARGIN * box_size_px))
    x = round(min(max((left + right) / 2 * width - size_px / 2, 0), width - size_px))
    y = round(min(max((top + bottom) / 2 * height - size_px / 2, 0), height - size_px))
    return image.copy(QRect(x, y, size_px, size_px)).scaled(
        QSize(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX) * 2,
        Qt.AspectRatioMode.IgnoreAspectRatio,
        Qt.TransformationMode.SmoothTransformation,
    )


class AlarmThumbnails(QObject):
    """Cache of snapshots cropped to the person. It loads only those that are requested."""

    loaded = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._context = context
        self._images: dict[str, QImage] = {}
        self._requested: dict[str, Incident] = {}
        self._is_loading = False

    def get_or_request(self, incident: Incident) -> QImage | None:
        """Return the thumbnail of `incident`. None if it has no snapshot, or until `loaded` is emitted."""
        if (image := self._images.get(incident.id)) is None:
            self._requested[incident.id] = incident
            if not self._is_loading:
                self._is_loading = True
                QTimer.singleShot(0, self, self._load_requested)
        return None if image is None or image.isNull() else image

    def retry_missing(self) -> None:
        """Evict null images, because a node's snapshot may have arrived."""
        self._images = {key: image for key, image in self._images.items() if not image.isNull()}

    def _load_requested(self) -> None:
        engine, incidents = self._context.engine, list(self._requested.values())

        def load_images() -> dict[str, QImage]:
            return {
                item.id: _crop_thumbnail(engine.get_incident_snapshot(item.id), item.box)
                for item in incidents
            }

        null_images = {incident.id: QImage() for incident in incidents}
        run_in_background(self, load_images, self._store_images, lambda _: self._store_images(null_images))

    def _store_images(self, images: dict[str, QImage]) -> None:
        self._images = dict(list((self._images | images).items())[-_MAX_CACHED_COUNT:])
        self._requested, self._is_loading = {}, False
        self.loaded.emit()
