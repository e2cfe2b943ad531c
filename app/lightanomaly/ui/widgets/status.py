"""A status indicator."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from lightanomaly.ui.theme import create_font, get_color, render_icon


class StatusLabel(QWidget):
    """Shows a status as an icon and text in one color."""

    def __init__(self, font_size_px: int = 13) -> None:
        super().__init__()
        self.setFont(create_font(font_size_px, bold=True))
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        self._icon_size_px = font_size_px + 5
        self._status = ("", "", "")

    def get_text(self) -> str:
        """Return the status text."""
        return self._status[0]

    def show_status(self, text: str, icon_name: str, color_name: str) -> None:
        """Set the status, and repaint if it changed."""
        if (text, icon_name, color_name) != self._status:
            self._status = (text, icon_name, color_name)
            self.setAccessibleName(text)
            self.updateGeometry()
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(
            self._icon_size_px + 8 + self.fontMetrics().horizontalAdvance(self.get_text()), self._icon_size_px
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        text, icon_name, color_name = self._status
        if text:
            with QPainter(self) as painter:
                pixmap = render_icon(icon_name, color_name, self._icon_size_px, self.devicePixelRatioF())
                painter.drawPixmap(0, (self.height() - self._icon_size_px) // 2, pixmap)
                painter.setPen(get_color(color_name))
                area = QRect(self._icon_size_px + 6, 0, self.width(), self.height())
                painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, text)
