"""A message banner with an icon for its level."""

from collections.abc import Callable
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QPushButton, QSizePolicy

from lightanomaly.ui.theme import render_icon, set_style_role
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_icon_button
from lightanomaly.ui.widgets.text import ElidedLabel, Label

MessageLevel = Literal["info", "good", "warning", "error"]
_LEVEL_ICONS: dict[MessageLevel, tuple[str, str]] = {
    "info": ("info", "accent"),
    "good": ("check", "good"),
    "warning": ("warning", "warning"),
    "error": ("warning", "alarm_text"),
}


class Banner(QFrame):
    """Shows one message, and is hidden while the message is empty. Without `wrap`, long text is elided."""

    def __init__(self, closable: bool = False, wrap: bool = True) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._icon_label = Label()
        self._label = Label(wrap=True) if wrap else ElidedLabel()
        self._label.setMinimumWidth(80)
        self._button_layout = create_hbox()
        layout = create_hbox(
            self._icon_label, self._label, self._button_layout, spacing=10, stretch_item=self._label
        )
        layout.setContentsMargins(12, 4, 5, 4)
        self._icon_label.setMinimumHeight(26)
        if wrap:
            self._label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if closable:
            layout.addWidget(create_icon_button("close", "Dismiss", self.clear_message))
        self.setLayout(layout)
        self.hide()

    def get_text(self) -> str:
        """Return the current message."""
        return self._label.text()

    def show_message(self, text: str, level: MessageLevel = "info") -> None:
        """Replace the message; empty `text` hides the banner."""
        if self.property("banner") != level:
            self._icon_label.setPixmap(render_icon(*_LEVEL_ICONS[level], 18, self.devicePixelRatioF()))
            set_style_role(self, level, "banner")
        self._label.setText(text)
        self.setVisible(bool(text))

    def show_error(self, error_message: str) -> None:
        """Show a message at the error level."""
        self.show_message(error_message, "error")

    def clear_message(self) -> None:
        """Remove the message and hide the banner."""
        self.show_message("")

    def add_button(self, text: str, on_clicked: Callable[[], object]) -> QPushButton:
        """Append and return an action button."""
        new_button = create_button(text, on_clicked)
        self._button_layout.addWidget(new_button)
        return new_button
