"""The alarm list of the Live page."""

import time

from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, QModelIndex, QObject, Qt
from PySide6.QtWidgets import QFrame, QListView

from lightanomaly.incidents.models import Incident
from lightanomaly.live.api.commands import SeekPlayback
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.live.alarm_actions import AlarmActionBar
from lightanomaly.ui.live.alarm_delegate import AlarmRowDelegate
from lightanomaly.ui.live.alarm_model import AlarmListModel, AlarmRow, create_fault_row, create_group_row
from lightanomaly.ui.live.instructions_card import InstructionsCard
from lightanomaly.ui.widgets.controls import add_shortcut, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import Label

_PRE_ROLL_S = 3.0
"""Opening an alarm of a file seeks to this long before the event."""
_POINTER_IDLE_TIMEOUT_S = 3.0
"""Rows keep their positions until the pointer has left the list, or has been idle this long."""


class AlarmListPanel(QFrame):
    """Lists waiting alarms, active faults and recently acknowledged incidents, in that order."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.setObjectName("side")
        self.setFixedWidth(300)
        self._context, self._selection = context, context.alarm_selection
        self._rows_key: object = None
        self._synced_keys: object = None
        self._is_syncing = False
        self._pointer_active_until = 0.0
        self._count_label = Label(role="muted")
        self._empty_label = Label(
            "Alarms and faults are listed here, the most urgent first.", "muted", wrap=True
        )
        self.action_bar = AlarmActionBar(context)
        self.model = AlarmListModel()
        self.delegate = AlarmRowDelegate(context, self.model, self)
        self.view = self._create_view()
        heading = create_hbox(Label("Alarms", "heading"), None, self._count_label)
        self.body_layout = create_vbox(
            4, heading, self.action_bar, self._empty_label, self.view, margin=10, stretch_item=self.view
        )
        self.instructions_card = InstructionsCard(context)
        self.body_layout.addWidget(self.instructions_card)
        self.setLayout(self.body_layout)

    @property
    def rows(self) -> list[AlarmRow]:
        """The rows in display order."""
        return self.model.rows

    def apply_state(self, state: EngineState) -> None:
        """Update the rows, the highlighted selection and the buttons."""
        selection, is_pointer_active = self._selection, time.monotonic() < self._pointer_active_until
        self.instructions_card.show_instructions()
        self._is_syncing = True
        if (rows_key := (selection.revision, state.faults, is_pointer_active)) != self._rows_key:
            self._rows_key = rows_key
            rows = [
                *map(create_group_row, selection.waiting_groups),
                *map(create_fault_row, state.faults),
                *map(create_group_row, selection.recent_groups),
            ]
            self.model.set_rows(rows, should_keep_positions=is_pointer_active)
            self.delegate.thumbnails.retry_missing()
            self._count_label.setText(f"{len(state.alarms):,} waiting" if state.alarms else "")
            self._empty_label.setVisible(not self.rows)
        if (keys := [group.key for group in selection.selected_groups]) != self._synced_keys:
            self._synced_keys = keys
            self._highlight_selection(should_scroll=not is_pointer_active)
        self._is_syncing = False
        self.action_bar.update_buttons()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseMove:
            self._pointer_active_until = time.monotonic() + _POINTER_IDLE_TIMEOUT_S
        elif event.type() == QEvent.Type.Leave:
            self._pointer_active_until = 0.0
        return False

    def _create_view(self) -> QListView:
        view = QListView()
        view.setModel(self.model)
        view.setItemDelegate(self.delegate)
        view.setUniformItemSizes(True)
        view.setMouseTracking(True)
        view.setAutoScroll(False)
        view.setProperty("role", "flat")
        view.setAccessibleName("Alarms")
        view.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.viewport().installEventFilter(self)
        view.selectionModel().selectionChanged.connect(self._on_view_selection_changed)
        view.clicked.connect(self._on_row_clicked)
        view.doubleClicked.connect(self._open_row)
        enter_shortcut = add_shortcut(view, ("Return", "Enter"), lambda: self._open_row(view.currentIndex()))
        enter_shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        self.delegate.thumbnails.loaded.connect(view.viewport().update)
        return view

    def _highlight_selection(self, should_scroll: bool) -> None:
        index_by_key = {row.key: index for index, row in enumerate(self.rows)}
        indexes = [self.model.index(index_by_key[group.key]) for group in self._selection.selected_groups]
        item_selection, selection_model = QItemSelection(), self.view.selectionModel()
        for index in indexes:
            item_selection.select(index, index)
        selection_model.select(item_selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        if indexes:
            selection_model.setCurrentIndex(indexes[-1], QItemSelectionModel.SelectionFlag.NoUpdate)
            if should_scroll:
                self.view.scrollTo(indexes[-1])

    def _on_view_selection_changed(self) -> None:
        """Copy the view's selection to the `AlarmSelection`, with the current row last."""
        if self._is_syncing:
            return
        current_index = self.view.currentIndex()
        indexes = sorted(self.view.selectionModel().selectedIndexes(), key=lambda i: i == current_index)
        rows = [self.rows[index.row()] for index in indexes]
        # Select All must not replace the outcomes of acknowledged incidents.
        waiting_rows = [row for row in rows if row.style == "alarm"]
        keys = [row.key for row in waiting_rows or rows]
        if len(keys) < len(rows) or not rows:
            self._synced_keys = None
        elif isinstance(rows[-1].record, Incident):
            self._synced_keys = keys
        else:
            # A fault is not a target of the actions. Keep its row current for the arrow keys and Enter.
            self._synced_keys = [group.key for group in self._selection.waiting_groups[:1]]
        if current_index.isValid() and time.monotonic() >= self._pointer_active_until:
            self.view.scrollTo(current_index)
        self._selection.select_groups(keys)

    def _on_row_clicked(self, index: QModelIndex) -> None:
        record = self.rows[index.row()].record
        if not (isinstance(record, Incident) and record.live):
            self._open_row(index)
        elif not self._selection.selected_keys:
            # The first row is highlighted by default, so clicking it does not change the view's selection.
            self._on_view_selection_changed()

    def _open_row(self, index: QModelIndex) -> None:
        if not index.isValid():
            return
        record = self.rows[index.row()].record
        if isinstance(record, Incident) and record.live:
            group, incident = self._selection.current_group, self._selection.current_incident
            self._context.incident_requested.emit(
                incident if group and group.key == self.rows[index.row()].key else record
            )
        elif record.camera_id in self._context.cameras:
            if isinstance(record, Incident):
                self._context.send_command(
                    SeekPlayback(camera_id=record.camera_id, time_s=max(0, record.media_s - _PRE_ROLL_S))
                )
            self._context.camera_requested.emit(record.camera_id)
