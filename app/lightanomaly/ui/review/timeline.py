"""Zoomable timeline widget for a recording."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.review.thumbnail_cache import ThumbnailCache
from lightanomaly.ui.review.timeline_painter import (
    EVENT_LANE_HEIGHT_PX,
    FILMSTRIP_HEIGHT_PX,
    GUTTER_WIDTH_PX,
    RULER_HEIGHT_PX,
    TimelinePainter,
    TimeScale,
    get_timeline_height,
)
from lightanomaly.ui.theme import get_color
from lightanomaly.ui.widgets.frame_view import draw_chip

_MIN_VISIBLE_S = 4.0
_HIT_TOLERANCE_PX = 7


class Timeline(QWidget):
    """Handles seeking, zooming, panning and range selection.

    The lanes are cached in a pixmap, so that moving the playhead does not repaint them.
    """

    seek_requested = Signal(float)
    event_requested = Signal(object)
    range_dragged = Signal(float, float)

    def __init__(self, thumbnails: ThumbnailCache) -> None:
        super().__init__()
        self._thumbnails = thumbnails
        self._painter: TimelinePainter | None = None
        self._cached_pixmap: tuple[TimeScale, QPixmap] | None = None
        self._drag_state: tuple[str, float] | None = None
        self._pointer_x: float | None = None
        self.visible_interval = (0.0, 1.0)
        self.position_s = 0.0
        self.marked_interval: tuple[float, float] | None = None
        self.selected_event: RecordingEvent | None = None
        self.setMouseTracking(True)
        self.setAccessibleName("Timeline")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(get_timeline_height(2))
        thumbnails.thumbnail_ready.connect(self._invalidate_cache)

    @property
    def scale(self) -> TimeScale:
        """Mapping between `visible_interval` and the current width."""
        return TimeScale(*self.visible_interval, max(1, self.width() - GUTTER_WIDTH_PX))

    @property
    def _duration_s(self) -> float:
        return max(self._painter.view_model.recording.duration_s, 0.1) if self._painter else 1.0

    def set_view_model(self, view_model: RecordingViewModel | None) -> None:
        """Display `view_model`, keeping the zoom."""
        is_fully_visible = self.visible_interval == (0.0, self._duration_s)
        self._painter = TimelinePainter(view_model, self._thumbnails) if view_model else None
        self.setFixedHeight(get_timeline_height(len(self._painter.kinds) if self._painter else 2))
        self.set_visible_interval(*((0.0, self._duration_s) if is_fully_visible else self.visible_interval))
        self._invalidate_cache()

    def set_visible_interval(self, start_s: float, end_s: float) -> None:
        """Show `start_s` to `end_s`, clamped to the recording and to the minimum duration."""
        duration_s = min(max(end_s - start_s, _MIN_VISIBLE_S), self._duration_s)
        start_s = min(max(start_s, 0.0), self._duration_s - duration_s)
        self.visible_interval = start_s, start_s + duration_s
        self.update()

    def zoom_to_fit(self) -> None:
        """Show the entire recording."""
        self.set_visible_interval(0.0, self._duration_s)

    def zoom_by(self, factor: float, anchor_s: float | None = None) -> None:
        """Zoom in by `factor` (out if below 1) around `anchor_s`, or else around the playhead."""
        (start_s, end_s), is_centered = self.visible_interval, anchor_s is None
        anchor_s = self.position_s if anchor_s is None else anchor_s
        duration_s = max((end_s - start_s) / factor, _MIN_VISIBLE_S)
        start_s = anchor_s - duration_s * (0.5 if is_centered else (anchor_s - start_s) / (end_s - start_s))
        self.set_visible_interval(start_s, start_s + duration_s)

    def pan_by(self, offset_s: float) -> None:
        """Move the visible interval by `offset_s`."""
        self.set_visible_interval(self.visible_interval[0] + offset_s, self.visible_interval[1] + offset_s)

    def set_position(self, time_s: float, has_jumped: bool = False) -> None:
        """Move the playhead, and scroll to it if it was sought or has just left the visible interval."""
        (start_s, end_s), previous_s = self.visible_interval, self.position_s
        self.position_s = time_s
        if (
            not start_s <= time_s <= end_s
            and not self._drag_state
            and (has_jumped or start_s <= previous_s <= end_s)
        ):
            self.pan_by(time_s - start_s - (end_s - start_s) * (0.4 if has_jumped else 0.05))
        if time_s != previous_s:
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._painter:
            return
        scale, height, pixel_ratio = self.scale, self.height(), self.devicePixelRatioF()
        if (
            not self._cached_pixmap
            or self._cached_pixmap[0] != scale
            or self._cached_pixmap[1].devicePixelRatio() != pixel_ratio
        ):
            pixmap = QPixmap(self.size() * pixel_ratio)
            pixmap.setDevicePixelRatio(pixel_ratio)
            pixmap.fill(get_color("panel"))
            with QPainter(pixmap) as painter:
                self._painter.paint_lanes(painter, scale)
            self._cached_pixmap = scale, pixmap
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._cached_pixmap[1])
            painter.setClipRect(GUTTER_WIDTH_PX - 5, 0, scale.width_px + 5, height)
            if self.marked_interval:
                left, right = map(scale.time_to_x, self.marked_interval)
                painter.setPen(get_color("accent"))
                painter.setBrush(get_color("accent", 60))
                painter.drawRect(QRectF(left, RULER_HEIGHT_PX, right - left, height - RULER_HEIGHT_PX - 2))
            if self.selected_event:
                left, right = (
                    scale.time_to_x(self.selected_event.start_s),
                    scale.time_to_x(self.selected_event.end_s),
                )
                painter.setPen(QPen(get_color("text"), 1))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRect(
                    QRectF(
                        left - 2,
                        RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX - 1,
                        max(5, right - left) + 3,
                        EVENT_LANE_HEIGHT_PX - 2,
                    )
                )
            x = round(scale.time_to_x(self.position_s))
            painter.fillRect(x, 0, 1, height, get_color("text"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(get_color("text"))
            painter.drawPolygon(QPolygonF([QPointF(x - 4.5, 0), QPointF(x + 5.5, 0), QPointF(x + 0.5, 7)]))
            if self._pointer_x is not None and self._pointer_x >= GUTTER_WIDTH_PX:
                painter.fillRect(round(self._pointer_x), 0, 1, height, get_color("muted", 120))
                text = self._painter.view_model.recording.format_position(
                    scale.x_to_time(self._pointer_x), "%H:%M:%S"
                )
                draw_chip(
                    painter, QPointF(self._pointer_x + 4, 0), text, get_color("hover"), QRectF(self.rect())
                )

    def wheelEvent(self, event: QWheelEvent) -> None:
        angle_delta = event.angleDelta()
        if (
            abs(angle_delta.x()) > abs(angle_delta.y())
            or event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        ):
            self.pan_by(-(angle_delta.x() or angle_delta.y()) * self.scale.seconds_per_px)
        else:
            self.zoom_by(
                1.5 ** (angle_delta.y() / 120),
                self.scale.x_to_time(max(event.position().x(), GUTTER_WIDTH_PX)),
            )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        time_s = self._get_pointer_time(event)
        if event.button() != Qt.MouseButton.LeftButton:
            self._drag_state = "pan", time_s
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._drag_state = "range", time_s
        elif position.x() < GUTTER_WIDTH_PX - 5:
            return
        elif (
            RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX
            <= position.y()
            < RULER_HEIGHT_PX + FILMSTRIP_HEIGHT_PX + EVENT_LANE_HEIGHT_PX
            and (recording_event := self._find_nearest_event(time_s))
        ):
            self.event_requested.emit(recording_event)
        else:
            self._drag_state = "seek", time_s
            self.seek_requested.emit(time_s)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer_x = event.position().x()
        drag_mode, drag_start_s = self._drag_state or ("", 0.0)
        if drag_mode == "pan":
            self.pan_by(drag_start_s - self.scale.x_to_time(self._pointer_x))
        elif drag_mode == "range":
            self.range_dragged.emit(*sorted((drag_start_s, self._get_pointer_time(event))))
        elif drag_mode == "seek":
            self.seek_requested.emit(self._get_pointer_time(event))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_state = None

    def leaveEvent(self, event: object) -> None:
        self._pointer_x = None
        self.update()

    def _get_pointer_time(self, event: QMouseEvent) -> float:
        return min(
            max(self.scale.x_to_time(event.position().x()), self.visible_interval[0]),
            self.visible_interval[1],
        )

    def _find_nearest_event(self, time_s: float) -> RecordingEvent | None:
        def compute_distance(recording_event: RecordingEvent) -> float:
            return max(recording_event.start_s - time_s, time_s - recording_event.end_s, 0.0)

        nearest_event = min(
            self._painter.view_model.events if self._painter else (), key=compute_distance, default=None
        )
        return (
            nearest_event
            if nearest_event
            and compute_distance(nearest_event) <= _HIT_TOLERANCE_PX * self.scale.seconds_per_px
            else None
        )

    def _invalidate_cache(self) -> None:
        self._cached_pixmap = None
        self.update()
