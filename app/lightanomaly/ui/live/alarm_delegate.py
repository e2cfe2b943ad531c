"""Paints the rows of the alarm list."""

from PySide6.QtCore import QObject, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from lightanomaly.incidents.models import Incident
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.live.alarm_model import AlarmListModel, AlarmRow, ModelIndex
from lightanomaly.ui.live.alarm_thumbnails import THUMBNAIL_SIZE_PX, AlarmThumbnails
from lightanomaly.ui.theme import create_font, get_color, render_icon

_ROW_STYLES = {
    "alarm": ("bell", "alarm_text", "#3a191c"),
    "fault": ("warning", "warning", "#2c2412"),
    "notice": ("info", "accent", "raised"),
    "done": ("check", "text", "raised"),
    "cleared": ("check", "faint", "field"),
}
"""(icon name, title color, fill color) by row style."""
_TEXT_FLAGS = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine


class AlarmRowDelegate(QStyledItemDelegate):
    """Paints a row as a card with a thumbnail and two lines, and records that it was displayed."""

    def __init__(self, context: AppContext, model: AlarmListModel, parent: QObject) -> None:
        super().__init__(parent)
        self._selection, self._model = context.alarm_selection, model
        self.thumbnails = AlarmThumbnails(context, self)

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(100, THUMBNAIL_SIZE_PX + 14)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        row = self._model.rows[index.row()]
        _, color_name, fill_color = _ROW_STYLES[row.style]
        area = option.rect.adjusted(1, 1, -1, -5)
        if 0 <= area.center().y() < option.widget.height():
            self._selection.mark_displayed(row.key)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(get_color("accent"), 2))
        else:
            is_hovered = option.state & QStyle.StateFlag.State_MouseOver
            painter.setPen(get_color("faint") if is_hovered else Qt.PenStyle.NoPen)
        painter.setBrush(get_color(fill_color))
        painter.drawRoundedRect(area, 6, 6)
        self._paint_thumbnail(painter, QRect(area.left() + 4, area.top() + 4, *(THUMBNAIL_SIZE_PX,) * 2), row)
        line = area.adjusted(THUMBNAIL_SIZE_PX + 13, 8, -9, 0)
        line.setHeight(20)
        count_suffix = f"  ×{row.alarm_count:,}" if row.alarm_count > 1 else ""
        _paint_line(painter, line, row.title, count_suffix, row.time, color_name, is_title=True)
        text_color = "faint" if row.style == "cleared" else "text"
        _paint_line(painter, line.translated(0, 20), row.location, "", row.state, text_color, is_title=False)
        painter.restore()

    def _paint_thumbnail(self, painter: QPainter, area: QRect, row: AlarmRow) -> None:
        image = self.thumbnails.get_or_request(row.record) if isinstance(row.record, Incident) else None
        if image is None:
            icon_name, color_name, _ = _ROW_STYLES[row.style]
            icon = render_icon(icon_name, color_name, 20, painter.device().devicePixelRatioF())
            painter.drawPixmap(area.center().x() - 9, area.center().y() - 9, icon)
            return
        clip_path = QPainterPath()
        clip_path.addRoundedRect(QRectF(area), 4, 4)
        painter.save()
        painter.setClipPath(clip_path, Qt.ClipOperation.IntersectClip)
        painter.setOpacity(1.0 if row.style == "alarm" else 0.6)
        painter.drawImage(area, image)
        painter.restore()


def _paint_line(
    painter: QPainter, line: QRect, text: str, suffix: str, right_text: str, color_name: str, is_title: bool
) -> None:
    """Paint `text`, elided so that `suffix` after it and the right-aligned `right_text` stay whole."""
    painter.setFont(create_font(11))
    painter.setPen(get_color("muted"))
    painter.drawText(line, _TEXT_FLAGS | Qt.AlignmentFlag.AlignRight, right_text)
    available_px = line.width() - painter.fontMetrics().horizontalAdvance(right_text) - 6
    painter.setFont(create_font(13 if is_title else 12, is_title))
    painter.setPen(get_color(color_name))
    metrics = painter.fontMetrics()
    text = metrics.elidedText(
        text, Qt.TextElideMode.ElideRight, available_px - metrics.horizontalAdvance(suffix)
    )
    painter.drawText(line, _TEXT_FLAGS, text + suffix)
