"""QPainter helpers shared by the event lists and the timeline."""

from PySide6.QtCore import QRect, QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter

from lightanomaly.ui.theme import create_font, get_color, render_icon

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight


def draw_text(
    painter: QPainter,
    area: QRect,
    text: str,
    color_name: str = "text",
    font_size_px: int = 12,
    is_bold: bool = False,
    alignment: Qt.AlignmentFlag = ALIGN_LEFT,
) -> int:
    """Draw `text` on one line, elided to fit `area`, and return its width in pixels."""
    painter.setFont(create_font(font_size_px, is_bold))
    painter.setPen(get_color(color_name))
    elided_text = painter.fontMetrics().elidedText(
        " ".join(text.split()), Qt.TextElideMode.ElideRight, area.width()
    )
    painter.drawText(
        area, alignment | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, elided_text
    )
    return painter.fontMetrics().horizontalAdvance(elided_text)


def draw_icon(
    painter: QPainter, line_rect: QRect, icon_name: str, color_name: str, size_px: int = 14
) -> QRect:
    """Draw an icon at the left of `line_rect`, and return the remaining rectangle."""
    pixmap = render_icon(icon_name, color_name, size_px, painter.device().devicePixelRatioF())
    painter.drawPixmap(line_rect.left(), line_rect.top() + (line_rect.height() - size_px) // 2, pixmap)
    return line_rect.adjusted(size_px + 5, 0, 0, 0)


def draw_fitted_image(
    painter: QPainter, area: QRect, image: QImage | None, should_crop: bool = False
) -> None:
    """Draw `image` in `area` with its aspect ratio: letterboxed, or cropped to cover it if `should_crop`."""
    painter.fillRect(area, get_color("black"))
    if image is not None and not image.isNull():
        source_rect, target = QRectF(image.rect()), QRectF(area)
        fitted_rect = (
            _fit_rect(target.size(), source_rect) if should_crop else _fit_rect(source_rect.size(), target)
        )
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(
            target if should_crop else fitted_rect, image, fitted_rect if should_crop else source_rect
        )


def _fit_rect(size: QSizeF, bounds: QRectF) -> QRectF:
    fitted_rect = QRectF(bounds.topLeft(), size.scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio))
    fitted_rect.moveCenter(bounds.center())
    return fitted_rect
