"""The strip below every page that shows a fault or a standing notice, and the message above it."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QStackedWidget, QWidget

from lightanomaly.ui.widgets.banner import Banner, MessageLevel
from lightanomaly.ui.widgets.controls import create_hbox, create_vbox, wrap_in_widget
from lightanomaly.ui.widgets.text import ElidedLabel

_KEY_HELP_TEXT = "A  acknowledge   ·   1  genuine   ·   2  false alarm   ·   3  unsure   ·   F1  all keys"
_MAX_MESSAGE_WIDTH_PX = 760
_MESSAGE_BOTTOM_MARGIN_PX = 66
"""Keeps a message above the row of buttons at the bottom of a page."""
_SUCCESS_TIMEOUT_MS = 15_000


class NoticeBar(QStackedWidget):
    """Shows the first of `banners` that has a message. Its height is fixed, so the page never shifts."""

    def __init__(self, banners: Sequence[Banner]) -> None:
        super().__init__()
        self.setObjectName("notices")
        self.setFixedHeight(50)
        self.setContentsMargins(10, 6, 10, 5)
        self._banners = banners
        for banner in banners:
            self.addWidget(wrap_in_widget(create_vbox(banner)))
        self.help_label = ElidedLabel(_KEY_HELP_TEXT, "muted")
        self.addWidget(wrap_in_widget(create_hbox(self.help_label)))

    def update_current_banner(self) -> None:
        """Show the first banner with a message, or else the key help."""
        indexes = (index for index, banner in enumerate(self._banners) if banner.get_text())
        self.setCurrentIndex(next(indexes, len(self._banners)))


class MessageOverlay(Banner):
    """A closable message that floats over the bottom of `page_area`, outside its layout."""

    def __init__(self, page_area: QWidget) -> None:
        super().__init__(closable=True)
        self.setParent(page_area.parentWidget())
        self._page_area = page_area
        self.hide()
        page_area.installEventFilter(self)
        self._timer = QTimer(self, interval=_SUCCESS_TIMEOUT_MS, singleShot=True)
        self._timer.timeout.connect(self.clear_message)

    def show_message(self, text: str, level: MessageLevel = "info") -> None:
        """Replace the message. One at the level `good` times out; others stay until they are dismissed."""
        super().show_message(text, level)
        if level == "good":
            self._timer.start()
        else:
            self._timer.stop()

    def update_position(self) -> None:
        """Fit the height to the text, and move to the bottom center of the page area."""
        area = self._page_area.geometry()
        width_px = min(_MAX_MESSAGE_WIDTH_PX, area.width() - 20)
        height_px = min(max(self.heightForWidth(width_px), 36), area.height() // 2)
        self.setGeometry(
            area.center().x() - width_px // 2,
            area.bottom() - height_px - _MESSAGE_BOTTOM_MARGIN_PX,
            width_px,
            height_px,
        )
        self.raise_()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move):
            self.update_position()
        return False
