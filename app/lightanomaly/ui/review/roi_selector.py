"""Frame view on which the user drags a rectangular region of interest (ROI)."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPainterPath, QPen

from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.frame_view import FrameView, draw_chip
from lightanomaly.vision.detections import Box

_MIN_REGION_FRACTION = 0.02
"""Minimum side of a region as a fraction of the frame, so that a click selects none."""


class RoiSelector(FrameView):
    """Emits `region_drawn` with a box in normalized coordinates, and dims the frame outside `region`."""

    region_drawn = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.region: Box | None = None
        self._drag_origin: tuple[float, float] | None = None
        self._dragged_region: Box | None = None
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAccessibleName("Picture: drag on it to see only what happened in a region")

    def set_region(self, region: Box | None) -> None:
        """Display `region`, or no region if it is None."""
        self._set_and_repaint("region", region)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.image is not None and event.button() == Qt.MouseButton.LeftButton:
            self._drag_origin = self.map_to_normalized(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_origin:
            (left, right), (top, bottom) = map(
                sorted, zip(self._drag_origin, self.map_to_normalized(event.position()), strict=True)
            )
            self._dragged_region = (
                (left, top, right, bottom)
                if min(right - left, bottom - top) >= _MIN_REGION_FRACTION
                else None
            )
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        dragged_region, self._drag_origin, self._dragged_region = self._dragged_region, None, None
        if dragged_region:
            self.region_drawn.emit(dragged_region)

    def paint_foreground(self, painter: QPainter) -> None:
        """Dim the frame outside the region, and outline and label the region."""
        if (region := self._dragged_region or self.region) and self.image is not None:
            area = QRectF(self.map_to_widget(*region[:2]), self.map_to_widget(*region[2:]))
            outside_path = QPainterPath()
            outside_path.addRect(self.get_image_rect())
            outside_path.addRect(area)
            painter.fillPath(outside_path, get_color("black", 140))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(get_color("text"), 1.5, Qt.PenStyle.DashLine))
            painter.drawRect(area)
            draw_chip(
                painter,
                area.bottomLeft() + QPointF(0, 3),
                "Only here",
                get_color("black", 200),
                self.get_image_rect(),
            )
