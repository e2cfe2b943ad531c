"""A widget that displays a video frame with box and zone overlays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPaintEvent, QPen, QPolygonF, QRegion
from PySide6.QtWidgets import QSizePolicy, QWidget

from lightanomaly.ui.theme import create_font, get_color, get_kind_color, render_icon
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.zones import Zone

ALARM_BORDER_PX = 4
_CHIP_HEIGHT_PX, _CHIP_GAP_PX = 20, 2
_CHIP_ROW_OFFSETS = (0, -1, -2, 1, -3, 2)
"""Vertical offsets, in chip heights, tried in order until a chip overlaps no other."""
_FORMAT_BY_CHANNEL_COUNT = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888}


@dataclass(frozen=True, slots=True)
class BoxOverlay:
    """A box in normalized image coordinates, with an optional label."""

    box: Box
    label: str = ""
    is_alarm: bool = False


def to_qimage(image: Image) -> QImage:
    """Copy an RGB or grayscale array to a QImage in RGB32, the format that Qt paints fastest."""
    image = np.ascontiguousarray(image)
    height, width = image.shape[:2]
    channel_count = image.shape[2] if image.ndim == 3 else 1
    image_view = QImage(
        image.data, width, height, width * channel_count, _FORMAT_BY_CHANNEL_COUNT[channel_count]
    )
    return image_view.convertToFormat(QImage.Format.Format_RGB32)


def get_zone_color(kind: str) -> QColor:
    """Return the outline color for a zone kind."""
    return get_color("muted") if kind in ("ignore", "privacy", "exempt") else get_kind_color(kind)


def format_zone_title(zone: Zone) -> str:
    """Return the zone's kind, followed by `applies_to` and its name where it has them."""
    title = zone.kind.capitalize()
    if zone.applies_to:
        title += f" {zone.applies_to[0]}" if len(zone.applies_to) == 1 else f" {len(zone.applies_to)} types"
    return f"{title}: {zone.name}" if zone.name else title


def draw_chip(
    painter: QPainter,
    corner: QPointF,
    text: str,
    fill_color: QColor,
    bounds: QRectF,
    icon_name: str = "",
    text_color: str = "white",
    occupied_rects: Sequence[QRectF] = (),
) -> QRectF:
    """Draw a chip: a short label on a rounded background.

    Args:
        corner: Preferred top-left position.
        bounds: The chip is elided and moved to stay inside this rectangle.
        occupied_rects: The chip is moved vertically to avoid these.

    Returns:
        The chip's rectangle; empty if no position was free and nothing was drawn.
    """
    painter.setFont(create_font(12, bold=True))
    metrics = painter.fontMetrics()
    indent = 22 if icon_name else 6
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(bounds.width()) - indent - 6)
    chip_rect = QRectF(
        corner, QSizeF(metrics.horizontalAdvance(text) + indent + (6 if text else 0), _CHIP_HEIGHT_PX)
    )
    chip_rect.moveLeft(max(bounds.left(), min(chip_rect.left(), bounds.right() - chip_rect.width())))
    for row_offset in _CHIP_ROW_OFFSETS:
        top = max(bounds.top(), corner.y()) + row_offset * (_CHIP_HEIGHT_PX + _CHIP_GAP_PX)
        chip_rect.moveTop(max(bounds.top(), min(top, bounds.bottom() - chip_rect.height())))
        if not any(map(chip_rect.intersects, occupied_rects)):
            break
    else:
        return QRectF()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(fill_color)
    painter.drawRoundedRect(chip_rect, 3, 3)
    if icon_name:
        pixmap = render_icon(icon_name, text_color, 14, painter.device().devicePixelRatioF())
        painter.drawPixmap(chip_rect.topLeft() + QPointF(4, 3), pixmap)
    painter.setPen(get_color(text_color))
    flags = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
    painter.drawText(chip_rect.adjusted(indent, 0, 0, 0), flags, text)
    return chip_rect


class FrameView(QWidget):
    """Displays an image at its aspect ratio. Setters repaint only when the value changes."""

    def __init__(self, placeholder: str = "") -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(64, 48)
        self.placeholder = placeholder
        self.is_smooth = True
        """False scales with nearest-neighbor interpolation."""
        self.image: QImage | None = None
        self.overlays: tuple[BoxOverlay, ...] = ()
        self.zones: tuple[Zone, ...] = ()
        self.notice = ("", "", "")
        self.has_alarm = False

    def set_image(self, image: Image | QImage | None) -> None:
        """Display `image`, or the placeholder if it is None."""
        if image is not None or self.image is not None:
            self.image = to_qimage(image) if isinstance(image, np.ndarray) else image
            self.update()

    def set_placeholder(self, text: str) -> None:
        """Set the text displayed while there is no image."""
        self._set_and_repaint("placeholder", text)

    def set_overlays(self, overlays: Iterable[BoxOverlay]) -> None:
        """Replace the box overlays."""
        self._set_and_repaint("overlays", tuple(overlays))

    def set_zones(self, zones: Iterable[Zone]) -> None:
        """Replace the zone overlays."""
        self._set_and_repaint("zones", tuple(zones))

    def set_alarm(self, is_alarm: bool) -> None:
        """Show or hide the red alarm border."""
        self._set_and_repaint("has_alarm", is_alarm)

    def set_notice(self, title: str = "", detail: str = "", icon_name: str = "warning") -> None:
        """Dim the image under a message, so that a stale frame does not look live. No `title` clears it."""
        self._set_and_repaint("notice", (title, detail, icon_name))

    def get_display_size_px(self) -> int:
        """Return the longer side of the displayed image, in device pixels."""
        area = self.get_image_rect()
        return round(max(area.width(), area.height()) * self.devicePixelRatioF())

    def get_image_rect(self) -> QRectF:
        """Return the image's rectangle in widget coordinates; the whole widget if there is no image."""
        widget_rect = QRectF(self.rect())
        if self.image is None:
            return widget_rect
        area = QRectF(
            QPointF(),
            QSizeF(self.image.size()).scaled(widget_rect.size(), Qt.AspectRatioMode.KeepAspectRatio),
        )
        area.moveCenter(widget_rect.center())
        return QRectF(area.toRect())

    def map_to_widget(self, x: float, y: float) -> QPointF:
        """Convert normalized image coordinates to widget coordinates."""
        area = self.get_image_rect()
        return QPointF(area.left() + x * area.width(), area.top() + y * area.height())

    def map_to_normalized(self, point: QPointF) -> tuple[float, float]:
        """Convert a widget position to normalized image coordinates, clamped to [0, 1]."""
        area = self.get_image_rect()
        x, y = (point.x() - area.left()) / area.width(), (point.y() - area.top()) / area.height()
        return round(min(max(x, 0.0), 1.0), 4), round(min(max(y, 0.0), 1.0), 4)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), get_color("black"))
            if self.image is not None:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.is_smooth)
                painter.drawImage(self.get_image_rect(), self.image)
            elif not self.notice[0]:
                painter.setPen(get_color("muted"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(8, 0, -8, 0), flags, self.placeholder)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.notice[0]:
                self._paint_notice(painter)
            elif self.image is not None:
                for zone in self.zones:
                    self._paint_zone(painter, zone)
                self._paint_overlays(painter)
            self.paint_foreground(painter)
            if self.has_alarm:
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.setPen(QPen(get_color("alarm"), 2 * ALARM_BORDER_PX))
                painter.drawRect(self.rect())

    def paint_foreground(self, painter: QPainter) -> None:
        """Hook for subclasses to paint above the image and overlays."""

    def _set_and_repaint(self, name: str, value: object) -> None:
        if getattr(self, name) != value:
            setattr(self, name, value)
            self.update()

    def _paint_zone(self, painter: QPainter, zone: Zone) -> None:
        polygon = QPolygonF([self.map_to_widget(*point) for point in zone.points])
        color = get_zone_color(zone.kind)
        painter.setPen(QPen(color, 1.5, Qt.PenStyle.DashLine))
        color.setAlpha(110 if zone.kind == "ignore" else 36)
        pattern = Qt.BrushStyle.BDiagPattern if zone.kind == "ignore" else Qt.BrushStyle.SolidPattern
        painter.setBrush(get_color("black") if zone.kind == "privacy" else QBrush(color, pattern))
        painter.drawPolygon(polygon)
        anchor = min(polygon.toList(), key=lambda point: point.x() + point.y())
        draw_chip(
            painter,
            anchor + QPointF(6, 6),
            format_zone_title(zone),
            get_color("black", 190),
            self.get_image_rect(),
        )

    def _paint_overlays(self, painter: QPainter) -> None:
        """Paint boxes and labels. Boxes dominate paint time, so they are batched and not antialiased."""
        area = self.get_image_rect()
        x, y, width, height = area.x(), area.y(), area.width(), area.height()

        def map_box(overlay: BoxOverlay) -> QRectF:
            left, top, right, bottom = overlay.box
            return QRectF(x + left * width, y + top * height, (right - left) * width, (bottom - top) * height)

        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for is_alarm, color_name, thickness in (
            (False, "accent", 2 if width > 400 else 1),
            (True, "alarm", 3),
        ):
            if boxes := [map_box(overlay) for overlay in self.overlays if overlay.is_alarm == is_alarm]:
                painter.setPen(QPen(get_color(color_name), thickness))
                painter.drawRects(boxes)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        chip_rects: list[QRectF] = []
        leader_lines: list[QLineF] = []
        # Position alarm labels first, from the bottom up, because a displaced chip moves upward.
        for overlay in sorted(
            (m for m in self.overlays if m.label), key=lambda m: (not m.is_alarm, -m.box[1])
        ):
            fill_color = get_color("alarm_fill") if overlay.is_alarm else get_color("black", 190)
            corner = map_box(overlay).topLeft() - QPointF(1.5, 22)
            icon_name = "bell" if overlay.is_alarm else ""
            chip_rects.append(
                draw_chip(
                    painter, corner, overlay.label, fill_color, area, icon_name, occupied_rects=chip_rects
                )
            )
            if chip_rects[-1].bottom() < corner.y() + _CHIP_HEIGHT_PX - 1 and not chip_rects[-1].isEmpty():
                box_corner = map_box(overlay).topLeft()
                leader_lines.append(QLineF(box_corner, QPointF(box_corner.x(), chip_rects[-1].bottom())))
        if leader_lines:
            self._paint_leader_lines(painter, leader_lines, chip_rects)

    def _paint_leader_lines(
        self, painter: QPainter, leader_lines: list[QLineF], chip_rects: list[QRectF]
    ) -> None:
        """Connect displaced chips to their boxes, clipped to pass behind other chips."""
        clip_region = QRegion(self.rect())
        for chip_rect in chip_rects:
            clip_region = clip_region.subtracted(QRegion(chip_rect.toRect()))
        painter.save()
        painter.setClipRegion(clip_region)
        painter.setPen(QPen(get_color("alarm"), 1.5))
        painter.drawLines(leader_lines)
        painter.restore()

    def _paint_notice(self, painter: QPainter) -> None:
        title, detail, icon_name = self.notice
        painter.fillRect(self.rect(), get_color("black", 205))
        is_large = self.height() >= 170
        color_name = "warning" if icon_name in ("warning", "offline") else "muted"
        icon_size_px = 34 if is_large else 20
        top = self.height() // 2 - (48 if is_large else 26)
        painter.drawPixmap(
            (self.width() - icon_size_px) // 2,
            top,
            render_icon(icon_name, color_name, icon_size_px, self.devicePixelRatioF()),
        )
        painter.setFont(create_font(16 if is_large else 12, bold=True))
        painter.setPen(get_color(color_name))
        text_rect = self.rect().adjusted(12, top + icon_size_px + 4, -12, -4)
        flags = Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(text_rect, flags, title)
        if is_large:
            painter.setFont(create_font(12))
            painter.setPen(get_color("muted"))
            painter.drawText(text_rect.adjusted(0, 24, 0, -24), flags, detail)
