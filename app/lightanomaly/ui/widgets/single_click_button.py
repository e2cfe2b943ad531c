"""A button for actions that advance to another target."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QPushButton


class SingleClickButton(QPushButton):
    """Ignores the second click of a double click, which would act on the next alarm before it is seen."""

    def __init__(self, text: str, on_clicked: Callable[[], object], role: str = "") -> None:
        super().__init__(text)
        self.setProperty("role", role)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.clicked.connect(lambda: on_clicked())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Discard the event."""
