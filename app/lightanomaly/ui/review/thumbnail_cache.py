"""LRU cache of thumbnails, which a worker thread creates on demand."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from lightanomaly.review.thumbnails import ThumbnailSource
from lightanomaly.ui.widgets.frame_view import to_qimage
from lightanomaly.vision.detections import Image

_MAX_CACHE_BYTES = 40 * 2**20
_MAX_PENDING_COUNT = 80
"""Older requests are dropped beyond this count: their items have usually scrolled out of view."""
_log = logging.getLogger(__name__)
ThumbnailFactory = Callable[[ThumbnailSource], Image | None]


class ThumbnailCache(QObject):
    """Serves requests newest first, and emits `thumbnail_ready` after each one."""

    thumbnail_ready = Signal()

    def __init__(self, source: ThumbnailSource, parent: QObject) -> None:
        super().__init__(parent)
        self._source = source
        self._images: OrderedDict[Hashable, QImage] = OrderedDict()
        self._total_bytes = 0
        self._pending: OrderedDict[Hashable, ThumbnailFactory] = OrderedDict()
        self._condition = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_worker, name="thumbnails", daemon=True)
        self._thread.start()

    def get_or_request(self, key: Hashable, create_thumbnail: ThumbnailFactory) -> QImage | None:
        """Return the cached image for `key`, or queue `create_thumbnail` and return None.

        A null image means that no thumbnail could be created.
        """
        with self._condition:
            if key in self._images:
                self._images.move_to_end(key)
                return self._images[key]
            self._pending[key] = create_thumbnail
            self._pending.move_to_end(key)
            if len(self._pending) > _MAX_PENDING_COUNT:
                self._pending.popitem(last=False)
            self._condition.notify()
        return None

    def retry_missing(self) -> None:
        """Evict null images, because a drive may have been reconnected or a remote snapshot received."""
        with self._condition:
            for key in [key for key, image in self._images.items() if image.isNull()]:
                self._total_bytes -= _estimate_bytes(self._images.pop(key))

    def close(self) -> None:
        """Stop and join the worker thread."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join(5)

    def _run_worker(self) -> None:
        while True:
            with self._condition:
                if not self._pending:
                    # An open file would keep its drive from being ejected.
                    self._source.close()
                self._condition.wait_for(lambda: self._pending or self._is_closed)
                if self._is_closed:
                    return self._source.close()
                key, create_thumbnail = self._pending.popitem()
            try:
                image = QImage() if (rgb := create_thumbnail(self._source)) is None else to_qimage(rgb)
            except Exception:
                _log.exception("A thumbnail could not be made")
                image = QImage()
            with self._condition:
                self._pending.pop(key, None)
                self._images[key] = image
                self._total_bytes += _estimate_bytes(image)
                while self._total_bytes > _MAX_CACHE_BYTES:
                    self._total_bytes -= _estimate_bytes(self._images.popitem(last=False)[1])
                if not self._is_closed:
                    self.thumbnail_ready.emit()


def _estimate_bytes(image: QImage) -> int:
    """Return the memory of a cache entry. The fixed overhead bounds the number of null images."""
    return image.sizeInBytes() + 1000
