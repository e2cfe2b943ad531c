"""The Log page."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from lightanomaly.incidents.audit import CLASSIFIED
from lightanomaly.incidents.models import LogEntry
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_table,
    create_text_field,
    create_vbox,
)
from lightanomaly.ui.widgets.text import Label, escape_tooltip
from lightanomaly.ui.workers import run_in_background

_INITIAL_ENTRY_LIMIT = 500
_REFRESH_INTERVAL_MS = 1000


class LogPage(QWidget):
    """Searchable audit log of operator actions and faults on this machine. It refreshes while visible."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self._entries: list[LogEntry] = []
        self._limit = _INITIAL_ENTRY_LIMIT
        self.table = create_table("When", "Who", "What", "Subject", "Detail")
        for index, width in enumerate((170, 140, 180, 300)):
            self.table.setColumnWidth(index, width)
        self.search_field = create_text_field(placeholder="Search these entries")
        self.search_field.setFixedWidth(260)
        self.search_field.setClearButtonEnabled(True)
        self.search_field.textChanged.connect(self._apply_filter)
        self.load_older_button = create_button("Load older entries", self._load_older_entries)
        description_label = Label("Who did what on this machine, and every fault", "muted")
        header = create_hbox(
            Label("Log", "heading"),
            description_label,
            None,
            self.load_older_button,
            self.search_field,
            spacing=12,
        )
        self.setLayout(create_vbox(header, self.table, margin=10))
        self.load_older_button.hide()
        self._timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._load_entries)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self._load_entries()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def _load_older_entries(self) -> None:
        self._limit *= 4
        self._entries = []
        self._load_entries()

    def _load_entries(self) -> None:
        history, limit, newest_entry = self._context.local_engine.history, self._limit, self._entries[:1]

        def read_entries() -> list[LogEntry] | None:
            return None if history.list_log_entries(1) == newest_entry else history.list_log_entries(limit)

        run_in_background(self, read_entries, self._show_entries, self._context.show_error)

    def _show_entries(self, entries: list[LogEntry] | None) -> None:
        if entries is None:
            return
        self._entries = entries
        self.load_older_button.setVisible(len(entries) >= self._limit)
        scroll_position = self.table.verticalScrollBar().value()
        self.table.clear()
        for entry in entries:
            timestamp = entry.at.astimezone().strftime("%Y-%m-%d %H:%M:%S")
            action = "Classified" if entry.action == CLASSIFIED else capitalize_first(entry.action)
            cells = (timestamp, entry.who, action, entry.subject, entry.detail)
            item = QTreeWidgetItem(self.table, [" ".join(cell.splitlines()) for cell in cells])
            item.setToolTip(4, escape_tooltip(entry.detail))
        self._apply_filter()
        self.table.verticalScrollBar().setValue(scroll_position)

    def _apply_filter(self) -> None:
        words = self.search_field.text().casefold().split()
        for index in range(self.table.topLevelItemCount()):
            if item := self.table.topLevelItem(index):
                text = " ".join(item.text(cell) for cell in range(item.columnCount())).casefold()
                item.setHidden(not all(word in text for word in words))
