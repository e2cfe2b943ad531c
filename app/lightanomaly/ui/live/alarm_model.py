"""The item model of the alarm list."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt

from lightanomaly.incidents.models import Fault, Incident
from lightanomaly.ui.alarm_groups import AlarmGroup
from lightanomaly.ui.formatting import (
    VERDICT_LABELS,
    capitalize_first,
    format_fault,
    format_incident_location,
    format_incident_time,
    format_incident_title,
    format_local_time,
)
from lightanomaly.ui.widgets.text import escape_tooltip

ModelIndex = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()


class AlarmRow(NamedTuple):
    """Display text of one row. `style` is alarm, fault, notice, done or cleared."""

    key: Hashable
    record: Incident | Fault
    style: str
    title: str
    time: str
    location: str
    state: str
    alarm_count: int = 1

    @property
    def text(self) -> str:
        """The row as one line, for screen readers and the tooltip."""
        count_text = f"{self.alarm_count:,} alarms" if self.alarm_count > 1 else ""
        return ", ".join(filter(None, (self.title, count_text, self.time, self.location, self.state)))


def create_group_row(group: AlarmGroup) -> AlarmRow:
    """Return the row of a group of alarms, with the time of the newest."""
    incident = group.newest
    if group.is_waiting:
        state = capitalize_first(incident.effective_priority) if incident.live else "Waiting"
    elif incident.verdict:
        state = VERDICT_LABELS[incident.verdict]
    else:
        state = "No outcome" if incident.live else "Seen"
    return AlarmRow(
        group.key,
        incident,
        "alarm" if group.is_waiting else "done",
        format_incident_title(incident),
        format_incident_time(incident),
        format_incident_location(incident),
        state,
        len(group.incidents),
    )


def create_fault_row(fault: Fault) -> AlarmRow:
    """Return the row of an active fault."""
    return AlarmRow(
        fault.id,
        fault,
        "notice" if fault.quiet else "fault",
        capitalize_first(fault.kind.replace("_", " ")),
        format_local_time(fault.since),
        fault.camera_name or format_fault(fault),
        "Silenced" if fault.acknowledged and not fault.quiet else "",
    )


class AlarmListModel(QAbstractListModel):
    """Rows identified by key, so that the selection follows a row when the order changes."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[AlarmRow] = []

    def rowCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        row = self.rows[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return escape_tooltip(format_fault(row.record) if isinstance(row.record, Fault) else row.text)
        return row.text if role == Qt.ItemDataRole.DisplayRole else None

    def set_rows(self, rows: Sequence[AlarmRow], should_keep_positions: bool = False) -> None:
        """Replace the rows.

        Args:
            should_keep_positions: Keep each existing row at its index, as "cleared" if it is not in `rows`,
                and append the new ones.
        """
        rows_by_key = {row.key: row for row in rows}
        if should_keep_positions:
            cleared_rows = {row.key: row._replace(style="cleared", state="Cleared") for row in self.rows}
            rows_by_key = cleared_rows | rows_by_key
        previous_keys = {row.key for row in self.rows}
        if added_rows := [row for key, row in rows_by_key.items() if key not in previous_keys]:
            self.beginInsertRows(_ROOT_INDEX, len(self.rows), len(self.rows) + len(added_rows) - 1)
            self.rows = self.rows + added_rows
            self.endInsertRows()
        removed_rows = [row for row in self.rows if row.key not in rows_by_key]
        self._reorder_rows([*rows_by_key.values(), *removed_rows])
        if removed_rows:
            self.beginRemoveRows(_ROOT_INDEX, len(rows_by_key), len(self.rows) - 1)
            self.rows = self.rows[: len(rows_by_key)]
            self.endRemoveRows()

    def _reorder_rows(self, rows: list[AlarmRow]) -> None:
        """Replace the rows with `rows`, which have the same keys."""
        self.layoutAboutToBeChanged.emit()
        index_by_key = {row.key: index for index, row in enumerate(rows)}
        old_indexes = self.persistentIndexList()
        new_indexes = [self.index(index_by_key[self.rows[index.row()].key]) for index in old_indexes]
        self.rows = rows
        self.changePersistentIndexList(old_indexes, new_indexes)
        self.layoutChanged.emit()
