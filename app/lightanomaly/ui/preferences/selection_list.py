"""A list of check boxes that selects either all items, including future ones, or some."""

from collections.abc import Collection, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from lightanomaly.ui.widgets.controls import create_checkbox, create_table, create_vbox
from lightanomaly.utils.errors import UserError

_ROW_HEIGHT_PX = 28


class SelectionList(QWidget):
    """Selects among `titles`, by key. An empty `selected_keys` means all."""

    def __init__(self, noun: str, titles: Mapping[str, str], selected_keys: Collection[str]) -> None:
        super().__init__()
        self._noun = noun
        self.all_checkbox = create_checkbox(f"All {noun}s", not selected_keys)
        self._table = create_table("")
        self._table.setHeaderHidden(True)
        self.items = {key: QTreeWidgetItem(self._table, [title]) for key, title in titles.items()}
        for item in self.items.values():
            item.setSizeHint(0, QSize(0, _ROW_HEIGHT_PX))
        self._set_checked(selected_keys or titles)
        self._table.setEnabled(bool(selected_keys))
        self.all_checkbox.toggled.connect(self._toggle_all)
        self.setLayout(create_vbox(self.all_checkbox, self._table))

    def read_keys(self) -> tuple[str, ...]:
        """Return the checked keys, or none for all. Raises UserError if nothing is checked."""
        if self.all_checkbox.isChecked():
            return ()
        if keys := tuple(
            key for key, item in self.items.items() if item.checkState(0) == Qt.CheckState.Checked
        ):
            return keys
        raise UserError(f"Choose at least one {self._noun}, or All {self._noun}s")

    def _set_checked(self, keys: Collection[str]) -> None:
        for key, item in self.items.items():
            item.setCheckState(0, Qt.CheckState.Checked if key in keys else Qt.CheckState.Unchecked)

    def _toggle_all(self, is_all_selected: bool) -> None:
        self._table.setEnabled(not is_all_selected)
        self._set_checked(self.items if is_all_selected else ())
