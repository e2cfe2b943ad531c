"""One tile of the camera grid."""

import time
from collections.abc import Sequence

from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QWidget

from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.snapshots import CameraSnapshot
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import (
    STREAMING_STATES,
    DisplayStatus,
    capitalize_first,
    format_baseline_progress,
    format_camera_name,
    get_camera_status,
)
from lightanomaly.ui.live.camera_view import CameraView
from lightanomaly.ui.theme import create_font, get_color, render_icon
from lightanomaly.ui.widgets.text import escape_tooltip
from lightanomaly.vision.kinds import format_kind

CAPTION_HEIGHT_PX = 24
_MIN_FULL_CAPTION_WIDTH_PX = 280
_SCORE_UPDATE_INTERVAL_S = 0.45
"""Minimum time between updates of the score text, so that it stays readable."""


class CameraTile(QWidget):
    """A camera view with a caption. They are painted separately, so that neither repaints the other."""

    camera_selected = Signal(str)
    """Emitted for a key. The grid resolves a click, from `pressed` and `clicked`."""
    pointer_moved = Signal()
    clicked = Signal()
    pressed = Signal(QPoint)
    dragged = Signal(QPoint)
    dropped = Signal(QPoint)
    """These three have the pointer position in the parent's coordinates."""
    move_requested = Signal(int)
    """The offset in the tile order, from Ctrl and an arrow key."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setMouseTracking(True)
        self.view = CameraView(context)
        self.view.setParent(self)
        self.view.setMinimumSize(1, 1)
        self.view.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.is_drop_target = self._is_dragging = False
        self._press_position = QPoint()
        self.camera_id = ""
        self.caption = ("", DisplayStatus("", "clock", "muted"), "", "")
        """Camera name, status, the kind closest to its threshold, and that kind's score."""
        self._description, self._next_score_update_at = "", 0.0

    def show_camera(self, camera: CameraSnapshot, alarms: Sequence[Incident]) -> None:
        """Update the view, caption and tooltip. `alarms` are the unacknowledged alarms of `camera`."""
        self.camera_id = camera.id
        self.view.show_camera(camera, alarms)
        name, status = format_camera_name(camera.name, camera.node), get_camera_status(camera)
        if status.color_name == "good" and (note := format_baseline_progress(camera)):
            status = status._replace(text=f"Live, unusual {note}" if self.width() > 380 else "Live, learning")
        kind, score = "", ""
        if camera.state in STREAMING_STATES or camera.playback:
            scores = {kind: camera.scores.get(kind, 0.0) for kind in camera.thresholds}
            kind = max(scores, key=lambda kind: scores[kind] / camera.thresholds[kind], default="")
            score = f"{scores.get(kind, 0):.2f}"
            if kind and scores[kind] < camera.thresholds[kind] / 2:
                kind = ""  # "Violence 0.01" could be mistaken for a detection.
        caption = (name, status, format_kind(kind), score)
        if caption[:2] != self.caption[:2] or (
            caption != self.caption and time.monotonic() > self._next_score_update_at
        ):
            self.caption, self._next_score_update_at = caption, time.monotonic() + _SCORE_UPDATE_INTERVAL_S
            self.update(self._get_caption_rect())
        if (
            description := f"{name}: {status.text}. {capitalize_first(camera.cause)}".strip()
        ) != self._description:
            self._description = description
            self.setToolTip(escape_tooltip(description))
            self.setAccessibleName(description)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.view.setGeometry(0, 0, self.width(), self.height() - CAPTION_HEIGHT_PX)

    def set_drop_target(self, is_drop_target: bool) -> None:
        """Highlight the caption while another tile is dragged over this one."""
        if is_drop_target != self.is_drop_target:
            self.is_drop_target = is_drop_target
            self.update(self._get_caption_rect())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position = event.position().toPoint()
        self.pressed.emit(self.mapToParent(self._press_position))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointer_moved.emit()
        position = event.position().toPoint()
        is_far = (position - self._press_position).manhattanLength() > QApplication.startDragDistance()
        if event.buttons() & Qt.MouseButton.LeftButton and (self._is_dragging or is_far):
            self._is_dragging = True
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self.dragged.emit(self.mapToParent(position))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging:
            self._is_dragging = False
            self.setCursor(Qt.CursorShape.PointingHandCursor)
            self.dropped.emit(self.mapToParent(event.position().toPoint()))
        elif event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.camera_selected.emit(self.camera_id)
        elif event.modifiers() & Qt.KeyboardModifier.ControlModifier and event.key() in (
            Qt.Key.Key_Left,
            Qt.Key.Key_Right,
        ):
            self.move_requested.emit(1 if event.key() == Qt.Key.Key_Right else -1)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        name, status, kind, score = self.caption
        area = self._get_caption_rect()
        is_wide = self.width() >= _MIN_FULL_CAPTION_WIDTH_PX
        text_flags = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
        with QPainter(self) as painter:
            fill_color = "accent_fill" if self.is_drop_target else "selected" if self.hasFocus() else "raised"
            painter.fillRect(area, get_color(fill_color))
            painter.drawPixmap(
                QPointF(5, area.top() + 5),
                render_icon(status.icon_name, status.color_name, 14, self.devicePixelRatioF()),
            )
            painter.setFont(create_font(12 if is_wide else 11))
            free_rect = QRectF(area.adjusted(23, 0, -7, 0))
            # A narrow tile fits either the score or a warning; the image may already show the warning.
            is_warning_hidden = status.color_name != "warning" or bool(self.view.notice[0])
            suffixes = (
                [(f"{kind} {score}".strip() if is_wide else score, "muted")]
                if is_wide or is_warning_hidden
                else []
            )
            if is_wide or not is_warning_hidden:
                suffixes.append((status.text, status.color_name))
            for text, color_name in suffixes:
                if text:
                    painter.setPen(get_color(color_name))
                    painter.drawText(free_rect, text_flags | Qt.AlignmentFlag.AlignRight, text)
                    free_rect.setRight(free_rect.right() - painter.fontMetrics().horizontalAdvance(text) - 10)
            painter.setFont(create_font(12 if is_wide else 11, bold=True))
            painter.setPen(get_color("text"))
            elided_name = painter.fontMetrics().elidedText(
                name, Qt.TextElideMode.ElideMiddle, int(free_rect.width())
            )
            painter.drawText(free_rect, text_flags, elided_name)

    def _get_caption_rect(self) -> QRect:
        return QRect(0, self.height() - CAPTION_HEIGHT_PX, self.width(), CAPTION_HEIGHT_PX)
