"""The handover dialog: what is still open, and a note for the next shift."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QDialog, QPlainTextEdit, QTreeWidgetItem, QWidget

from lightanomaly.incidents.audit import HANDED_OVER
from lightanomaly.incidents.models import Incident, IncidentFilter, LogEntry
from lightanomaly.live.api.commands import MAX_NOTE_LENGTH, CloseIncident
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui import formatting
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_table, create_vbox
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import Label, escape_tooltip, format_count
from lightanomaly.ui.workers import run_in_background

_MAX_ROW_COUNT = 500
_MAX_NOTE_PREVIEW_LENGTH = 500


def format_handover_note(entry: LogEntry) -> str:
    """Return a handover's author, time and the start of its note, on one line."""
    note = " ".join(entry.detail.split()) or "no note"
    if len(note) > _MAX_NOTE_PREVIEW_LENGTH:
        note = f"{note[:_MAX_NOTE_PREVIEW_LENGTH]}… (the Log page has the rest)"
    return f"Handover from {entry.who}, {formatting.format_local_time(entry.at)}: {note}"


def _list_condition_rows(state: EngineState) -> list[list[str]]:
    """Return a table row for each fault, each disarmed or snoozed camera, and the mute."""
    rows = [
        ["Fault", formatting.format_local_time(fault.since), fault.camera_name or "System", "", fault.message]
        for fault in state.faults
    ]
    for camera in state.cameras:
        if not camera.playback and (camera.duty in ("disarmed", "snoozed") or camera.kind_snoozed_s):
            name = formatting.format_camera_name(camera.name, camera.node)
            status = formatting.get_camera_status(camera).text
            rows.append(["Disarmed" if camera.duty == "disarmed" else "Snoozed", "", name, "", status])
    if state.muted_s:
        rows.append(["Muted", "", "Alarm sound", "", f"{formatting.format_minutes(state.muted_s)} left"])
    return rows


class HandoverDialog(QDialog):
    """Lists faults and the incidents that are not closed. Accepting it logs the handover with its note."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Handover")
        self._context = context
        self._summary = ""
        self.banner, self.previous_banner, self.summary_label = Banner(), Banner(), Label(role="muted")
        self.table = create_table("Status", "When", "What", "Outcome", "Cause or last note")
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        for index, width in enumerate((85, 130, 220, 85)):
            self.table.setColumnWidth(index, width)
        self.close_selected_button = create_button("Close selected incidents", self._close_selected, "check")
        self.close_selected_button.setEnabled(False)
        self.table.itemActivated.connect(self._open_incident)
        self.table.itemSelectionChanged.connect(
            lambda: self.close_selected_button.setEnabled(bool(self._list_selected_attended()))
        )
        self.note_edit = QPlainTextEdit(placeholderText="What the next shift must know", tabChangesFocus=True)
        self.note_edit.setFixedHeight(84)
        self.hand_over_button = create_button("Hand over", self._hand_over, role="primary")
        self.hand_over_button.setEnabled(False)
        self.setLayout(
            create_vbox(
                create_hbox(Label("Handover", "heading"), self.summary_label, None, spacing=12),
                self.previous_banner,
                self.table,
                create_hbox(self.close_selected_button, None),
                Label("Note", "section"),
                self.note_edit,
                self.banner,
                create_hbox(None, create_button("Cancel", self.reject), self.hand_over_button),
                margin=18,
                stretch_item=self.table,
            )
        )
        self.resize(1080, 580)
        self.note_edit.setFocus()
        self._load_rows()

    def _load_rows(self) -> None:
        engine, history = self._context.engine, self._context.local_engine.history

        def read_records() -> tuple[list[Incident], list[LogEntry]]:
            queries = (
                IncidentFilter(acknowledged=False),
                IncidentFilter(acknowledged=True, verdicts=("real", "unsure", "none")),
            )
            incidents = [item for query in queries for item in engine.list_incidents(query, -1)]
            open_incidents = [incident for incident in incidents if incident.status != "closed"]
            open_incidents.sort(key=lambda item: (item.status != "open", item.verdict != "real", -item.rank))
            return open_incidents, history.list_log_entries(1, [HANDED_OVER])

        run_in_background(self, read_records, lambda result: self._show_rows(*result), self._show_load_error)

    def _show_load_error(self, error_message: str) -> None:
        self._show_rows([], [])
        self._summary = "The incidents could not be listed"
        self.summary_label.setText(self._summary)
        self.banner.show_error(error_message)

    def _show_rows(self, incidents: list[Incident], handovers: list[LogEntry]) -> None:
        state = self._context.state
        self.previous_banner.show_message(format_handover_note(handovers[0]) if handovers else "")
        self.table.clear()
        for row in _list_condition_rows(state):
            QTreeWidgetItem(self.table, row).setToolTip(4, escape_tooltip(row[4]))
        for incident in incidents[:_MAX_ROW_COUNT]:
            last_note = next((note.text for note in reversed(incident.list_notes())), "")
            title = formatting.format_incident_title(incident)
            cells = [
                incident.status.capitalize(),
                formatting.format_local_time(incident.at),
                f"{title}: {formatting.format_incident_location(incident)}",
                formatting.VERDICT_LABELS[incident.verdict] if incident.verdict else "",
                " ".join(last_note[:200].split()),
            ]
            item = QTreeWidgetItem(self.table, cells)
            item.setData(0, Qt.ItemDataRole.UserRole, incident)
            item.setToolTip(4, escape_tooltip(last_note[:_MAX_NOTE_PREVIEW_LENGTH]))
        open_count = sum(incident.status == "open" for incident in incidents)
        self._summary = f"{open_count:,} open, {len(incidents) - open_count:,} attended, "
        self._summary += format_count(len(state.faults), "fault")
        overflow = f". The first {_MAX_ROW_COUNT} are listed" if len(incidents) > _MAX_ROW_COUNT else ""
        self.summary_label.setText(self._summary + overflow)
        self.hand_over_button.setEnabled(True)

    def _list_selected_attended(self) -> list[Incident]:
        incidents = (item.data(0, Qt.ItemDataRole.UserRole) for item in self.table.selectedItems())
        return [incident for incident in incidents if incident and incident.status == "attended"]

    def _close_selected(self) -> None:
        for incident in self._list_selected_attended():
            self._context.send_command(CloseIncident(incident_id=incident.id), self.banner.show_error)
        self._load_rows()

    def _open_incident(self, item: QTreeWidgetItem) -> None:
        from lightanomaly.ui.incidents.dialog import IncidentDialog

        if incident := item.data(0, Qt.ItemDataRole.UserRole):
            dialog = IncidentDialog(self._context, incident, self)
            dialog.finished.connect(lambda: self._load_rows() if self.isVisible() else None)
            open_dialog(dialog)

    def _hand_over(self) -> None:
        if len(note := self.note_edit.toPlainText().strip()) > MAX_NOTE_LENGTH:
            self.banner.show_error(f"The note is over {MAX_NOTE_LENGTH:,} characters: shorten it")
        else:
            self._context.access.record_action(HANDED_OVER, self._summary, note)
            self.accept()
