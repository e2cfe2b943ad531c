"""Labels and escaping functions that keep user-supplied text from being interpreted as markup."""

import html

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget


def escape_tooltip(text: str) -> str:
    """Return `text` as escaped HTML, because Qt otherwise guesses whether a tooltip is rich text."""
    return f'<p style="white-space:pre-wrap">{html.escape(text)}</p>' if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape `text` for a button, tab or menu, where `&` marks a mnemonic and a tab character a shortcut."""
    return text.replace("&", "&&").replace("\t", " ")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized with "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def limit_line_count(text: str, max_line_count: int = 6) -> str:
    """Return `text` with the line breaks beyond `max_line_count` lines replaced by spaces."""
    *first_lines, remainder = text.split("\n", max_line_count - 1)
    return "\n".join([*first_lines, " ".join(remainder.splitlines())])


class Label(QLabel):
    """Plain-text label. `role` selects a style: title, heading, section, muted, good, warning or error."""

    def __init__(self, text: str = "", role: str = "", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        self.setText(text)


class ElidedLabel(Label):
    """Single-line label that elides long text instead of widening its window."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text, role)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def setText(self, text: str) -> None:
        text = " ".join(text.splitlines())
        if text != self.text():
            super().setText(text)
            self.setToolTip(escape_tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(24, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        elided_text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, area.width() + 1
        )
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), elided_text)


def set_accessible_description(widget: QWidget, text: str) -> None:
    """Set the tooltip and accessible name of a control that has no visible text."""
    widget.setToolTip(escape_tooltip(text))
    widget.setAccessibleName(text)
