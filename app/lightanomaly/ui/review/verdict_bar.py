"""Buttons that set the verdict of the selected event."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from lightanomaly.review.event_list import EventListItem
from lightanomaly.ui.formatting import VERDICT_LABELS
from lightanomaly.ui.widgets.controls import add_shortcut, create_button, create_hbox


class VerdictBar(QWidget):
    """One checkable button per verdict, with the shortcuts 1, 2 and 3."""

    verdict_selected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.buttons = {}
        for key_number, (verdict, text) in enumerate(VERDICT_LABELS.items(), 1):
            self.buttons[verdict] = verdict_button = create_button(
                text, partial(self._select_verdict, verdict)
            )
            verdict_button.setCheckable(True)
            verdict_button.setToolTip(f"Key {key_number}")
            verdict_button.setStyleSheet("padding-left: 9px; padding-right: 9px")
            add_shortcut(self, str(key_number), verdict_button.click).setAutoRepeat(False)
        self.setLayout(create_hbox(*self.buttons.values(), spacing=4))
        self.set_item(None)

    def set_item(self, item: EventListItem | None) -> None:
        """Show the verdict of `item`. The buttons are disabled for None, and for a mark, which is always
        genuine.
        """
        self._item = item
        for verdict, verdict_button in self.buttons.items():
            verdict_button.setEnabled(item is not None and item.origin != "mark")
            verdict_button.setChecked(item is not None and item.verdict == verdict)

    def _select_verdict(self, verdict: str) -> None:
        self.set_item(self._item)
        self.verdict_selected.emit(verdict)
