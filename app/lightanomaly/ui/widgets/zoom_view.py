"""A frame view with digital zoom."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QWheelEvent

from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.frame_view import FrameView, draw_chip
from lightanomaly.vision.detections import Box

MAX_ZOOM = 8.0
_ZOOM_PER_WHEEL_STEP = 1.25
_MAX_BOX_ZOOM = 3.0
_BOX_FRACTION = 0.55
"""`zoom_to_box` scales a box to this fraction of the view, which leaves room for the motion before it."""
_MAX_ZOOMED_SIZE_PX = 2560
"""Bounds the cost of converting frames for a zoomed view."""


class ZoomView(FrameView):
    """The wheel zooms at the pointer, dragging pans, and a double click shows the whole image."""

    def __init__(self, placeholder: str = "") -> None:
        super().__init__(placeholder)
        self.zoom = 1.0
        self._center = QPointF(0.5, 0.5)
        """The normalized image point at the center of the widget."""
        self._drag_position = QPointF()

    def set_zoom(self, zoom: float = 1.0, center: tuple[float, float] = (0.5, 0.5)) -> None:
        """Magnify by `zoom` around the normalized image point `center`."""
        self.zoom, self._center = min(max(zoom, 1.0), MAX_ZOOM), QPointF(*center)
        self.update()

    def zoom_to_box(self, box: Box) -> None:
        """Center and magnify a normalized box. An empty box shows the whole image."""
        left, top, right, bottom = box
        extent = max(right - left, bottom - top)
        zoom = min(_MAX_BOX_ZOOM, _BOX_FRACTION / extent) if extent > 0 else 1.0
        self.set_zoom(zoom, ((left + right) / 2, (top + bottom) / 2))

    def get_image_rect(self) -> QRectF:
        """Return the magnified image's rectangle, which can exceed the widget."""
        area = super().get_image_rect()
        if self.zoom == 1 or self.image is None:
            return area
        width, height = area.width() * self.zoom, area.height() * self.zoom
        return QRectF(
            _compute_offset(self.width(), width, self._center.x()),
            _compute_offset(self.height(), height, self._center.y()),
            width,
            height,
        )

    def get_display_size_px(self) -> int:
        size_px = super().get_display_size_px()
        return min(size_px, max(_MAX_ZOOMED_SIZE_PX, round(size_px / self.zoom)))

    def paint_foreground(self, painter: QPainter) -> None:
        """Draw the zoom factor, so that a cropped view is not taken for the whole image."""
        if self.zoom > 1 and self.image is not None:
            bounds = QRectF(self.rect().adjusted(8, 8, -8, -8))
            draw_chip(
                painter, bounds.topRight(), f"{self.zoom:.1f}×", get_color("black", 190), bounds, "zoom-in"
            )

    def wheelEvent(self, event: QWheelEvent) -> None:
        position, previous_zoom = event.position(), self.zoom
        x, y = self.map_to_normalized(position)
        size = self.get_image_rect().size()
        self.set_zoom(previous_zoom * _ZOOM_PER_WHEEL_STEP ** (event.angleDelta().y() / 120))
        size *= self.zoom / previous_zoom
        offset = QRectF(self.rect()).center() - position
        self._center = QPointF(x + offset.x() / size.width(), y + offset.y() / size.height())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_position = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            offset, self._drag_position = self._drag_position - event.position(), event.position()
            self.set_zoom(self.zoom, self.map_to_normalized(QRectF(self.rect()).center() + offset))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.set_zoom()


def _compute_offset(view_px: float, image_px: float, center: float) -> float:
    """Return the image's offset on one axis, such that no margin shows while the image exceeds the view."""
    if image_px <= view_px:
        return (view_px - image_px) / 2
    return min(0.0, max(view_px - image_px, view_px / 2 - center * image_px))
