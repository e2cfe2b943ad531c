"""The incident dialog: clip, scores, verdict and note."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from PySide6.QtGui import QIcon, QImage
from PySide6.QtWidgets import QCheckBox, QDialog, QLayout, QWidget

from lightanomaly.access.permissions import Permission
from lightanomaly.incidents.models import Incident, IncidentFilter, Verdict
from lightanomaly.live.api.commands import (
    MAX_NOTE_LENGTH,
    AcknowledgeIncident,
    CloseIncident,
    Command,
    LockIncident,
    SetVerdict,
)
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.snooze_menu import create_snooze_command
from lightanomaly.ui.formatting import (
    VERDICT_LABELS,
    capitalize_first,
    format_incident_location,
    format_incident_title,
    format_local_time,
    format_minutes,
)
from lightanomaly.ui.incidents.clip_player import ClipPlayer
from lightanomaly.ui.incidents.notes_panel import NotesPanel
from lightanomaly.ui.review.delete_confirmation import confirm_deletion
from lightanomaly.ui.review.export_dialog import export_incident
from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.controls import (
    add_shortcut,
    create_button,
    create_form,
    create_hbox,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.frame_view import BoxOverlay
from lightanomaly.ui.widgets.score_plot import ScorePlot
from lightanomaly.ui.widgets.text import ElidedLabel, Label, escape_mnemonics, limit_line_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.vision.kinds import format_kind

_PRE_ROLL_S = 4.0
"""Playback starts this long before the alarm."""
_CLIP_STATE_MESSAGES = {
    "none": "There is no clip of this incident.",
    "recording": "The clip is still being recorded. This is the picture at the alarm.",
    "partial": "The clip is incomplete.",
}


class IncidentDialog(QDialog):
    """Shows one incident. Each action applies immediately, and a typed note is added on close or export."""

    def __init__(self, context: AppContext, incident: Incident, parent: QWidget) -> None:
        super().__init__(parent)
        self._context, self.incident = context, incident
        self._revision = context.state.revision
        self._is_clip_requested = False
        self.setWindowTitle(f"{format_incident_title(incident)}: {format_incident_location(incident)}")
        self.banner, self.clip_banner, self.instructions_banner = Banner(), Banner(), Banner()
        self._clip_path: Path | None = None
        self.player = ClipPlayer("No picture was stored")
        self.player.failed.connect(
            lambda error_message: self.clip_banner.show_error(f"The clip cannot be played: {error_message}")
        )
        self.plot = ScorePlot("{:+g} s".format)
        plot_card = wrap_in_card(create_vbox(self.plot, margin=6))
        plot_card.setFixedHeight(130)
        player_layout = create_vbox(
            self.instructions_banner, self.clip_banner, self.player, plot_card, stretch_item=self.player
        )
        side_panel = wrap_in_widget(self._create_side_layout())
        side_panel.setFixedWidth(320)
        self.setLayout(
            create_hbox(player_layout, side_panel, spacing=16, margin=14, stretch_item=player_layout)
        )
        self.resize(1080, 660)
        add_shortcut(self, "A", lambda: context.resolve_alarms([self.incident]))
        self.setFocus()
        if incident.detection_score is None:
            plot_card.hide()
            self.snooze_button.hide()
            if not incident.note:
                self.note_edit.setFocus()
        self._show_incident(incident)
        context.state_changed.connect(self._on_state_changed)
        run_in_background(
            self, lambda: context.engine.get_incident_snapshot(incident.id), self._show_snapshot
        )

    def get_viewed_incident(self) -> Incident:
        """Return the target of the acknowledge key."""
        return self.incident

    def done(self, result: int) -> None:
        """Add a typed note before closing. If that fails, stay open once, showing the error and the text."""
        if self.note_edit.document().isModified() and not self._add_note():
            self.note_edit.document().setModified(len(self.notes_panel.get_draft()) > MAX_NOTE_LENGTH)
            return
        self.player.stop()
        super().done(result)

    def _add_note(self) -> bool:
        """Append the typed note, if any, to the incident. Return False if it could not be saved."""
        if len(draft := self.notes_panel.get_draft()) > MAX_NOTE_LENGTH:
            self.banner.show_error(f"The note is over {MAX_NOTE_LENGTH:,} characters: shorten it")
            return False
        if draft and not self._send_command(SetVerdict(incident_id=self.incident.id, added_note=draft)):
            return False
        self.note_edit.clear()
        return True

    def _export_incident(self) -> None:
        if self._add_note():
            export_incident(self._context, self, self.incident)

    def _toggle_closed(self) -> None:
        if self._add_note():
            is_closed = self.incident.status == "closed"
            self._send_command(CloseIncident(incident_id=self.incident.id, closed=not is_closed))

    def _create_side_layout(self) -> QLayout:
        incident = self.incident
        self.title_label = ElidedLabel(role="title")
        self.field_labels = {
            name: ElidedLabel()
            for name in ("Camera", "Time", "Priority", "Score", "Model", "Acknowledged", "Status")
        }
        fields_layout = create_form(
            *((Label(name, "muted"), value) for name, value in self.field_labels.items())
        )
        fields_layout.setVerticalSpacing(5)
        for name in ("Score", "Model"):
            fields_layout.setRowVisible(self.field_labels[name], incident.detection_score is not None)
        self.acknowledge_button = create_button(
            "Acknowledge",
            lambda: self._send_command(AcknowledgeIncident(incident_id=incident.id)),
            role="primary",
        )
        self.verdict_buttons = {}
        for number, (verdict, text) in enumerate(VERDICT_LABELS.items(), 1):
            self.verdict_buttons[verdict] = verdict_button = create_button(
                text, partial(self._set_verdict, verdict)
            )
            verdict_button.setCheckable(True)
            verdict_button.setToolTip(f"Key {number}")
            add_shortcut(self, str(number), verdict_button.click)
        self.status_button = create_button("", self._toggle_closed)
        self.notes_panel = NotesPanel(self._add_note)
        self.note_edit = self.notes_panel.note_edit
        self.lock_checkbox = QCheckBox("Lock: never delete it to make room")
        self.lock_checkbox.clicked.connect(
            lambda locked: self._send_command(LockIncident(incident_id=incident.id, locked=locked))
        )
        self.snooze_button = create_button(
            "",
            lambda: self._send_command(create_snooze_command(incident.camera_id, self._get_snooze_kind())),
            "snooze",
        )
        self.export_button = create_button("Export…", self._export_incident, "export")
        self.delete_button = create_button("Delete…", self._request_deletion, "delete", "danger")
        return create_vbox(
            self.title_label,
            fields_layout,
            self.acknowledge_button,
            self.status_button,
            4,
            Label("Outcome", "section"),
            create_hbox(*self.verdict_buttons.values(), spacing=4),
            self.notes_panel,
            self.lock_checkbox,
            self.snooze_button,
            self.banner,
            create_hbox(
                self.delete_button, self.export_button, None, create_button("Close", self.accept), spacing=4
            ),
            stretch_item=self.notes_panel,
        )

    def _on_state_changed(self, state: EngineState) -> None:
        self._update_snooze_button()
        self.plot.set_cursor(
            self.player.position_s - self.incident.clip_alarm_s if self.player.is_playing else None
        )
        if state.revision == self._revision:
            return
        self._revision, current_incident = state.revision, self.incident
        if updated_incident := next(
            (
                candidate
                for candidate in (*state.alarms, *state.recent)
                if candidate.id == current_incident.id
            ),
            None,
        ):
            self._show_incident(updated_incident)
            return
        margin = timedelta(seconds=1)
        query = IncidentFilter(
            camera_ids=(current_incident.camera_id,),
            since=current_incident.at - margin,
            until=current_incident.at + margin,
        )
        for stored_incident in self._context.engine.list_incidents(query):
            if stored_incident.id == current_incident.id:
                self._show_incident(stored_incident)

    def _show_incident(self, incident: Incident) -> None:
        self.incident = incident
        self.title_label.setText(format_incident_title(incident))
        acknowledged_at = incident.acknowledged_at
        values = (
            format_incident_location(incident),
            incident.at.astimezone().strftime("%Y-%m-%d %H:%M:%S"),
            capitalize_first(incident.effective_priority),
            f"{incident.score:.2f}",
            incident.model,
            f"{format_local_time(acknowledged_at)} by {incident.acknowledged_by}"
            if acknowledged_at
            else "Not yet",
            incident.status.capitalize() + (f" by {incident.closed_by}" if incident.closed_by else ""),
        )
        for label, value in zip(self.field_labels.values(), values, strict=True):
            label.setText(value)
        self.acknowledge_button.setVisible(acknowledged_at is None)
        self.status_button.setVisible(acknowledged_at is not None)
        self.status_button.setText("Reopen" if incident.status == "closed" else "Mark as closed")
        self.status_button.setEnabled(incident.verdict != "false")
        self.notes_panel.show_notes(incident.list_notes())
        camera = self._context.cameras.get(incident.camera_id)
        self.instructions_banner.show_message(limit_line_count(camera.instructions) if camera else "")
        for verdict, verdict_button in self.verdict_buttons.items():
            verdict_button.setChecked(verdict == incident.verdict)
            verdict_button.setIcon(get_icon("check") if verdict == incident.verdict else QIcon())
        self.lock_checkbox.setChecked(incident.locked)
        self.export_button.setEnabled(incident.clip in ("whole", "partial"))
        self.delete_button.setEnabled(not incident.locked)
        times = [time for time, _ in incident.curve]
        self.plot.set_time_range(min(times, default=-10) - 0.5, max(times, default=10) + 0.5)
        self.plot.set_scores(times, {incident.kind: [score for _, score in incident.curve]}, {})
        self.plot.set_alarms([(0, incident.kind)])
        self._update_snooze_button()
        if not self._is_clip_requested:
            messages = _CLIP_STATE_MESSAGES.get(incident.clip, ""), incident.describe_clip_fallback()
            self.clip_banner.show_message(" ".join(filter(None, messages)))
            if incident.clip in ("whole", "partial"):
                self._is_clip_requested = True
                run_in_background(
                    self,
                    lambda: self._context.engine.get_clip_path(incident.id),
                    self._play_clip,
                    self.clip_banner.show_error,
                )

    def _get_snooze_kind(self) -> str | None:
        """Return the incident's kind, or None if its node can snooze only a whole camera."""
        camera = self._context.cameras.get(self.incident.camera_id)
        return None if camera and camera.thresholds and not camera.kind_duty else self.incident.kind

    def _update_snooze_button(self) -> None:
        camera, kind = self._context.cameras.get(self.incident.camera_id), self._get_snooze_kind()
        remaining_s = max(camera.snoozed_s, camera.kind_snoozed_s.get(self.incident.kind, 0)) if camera else 0
        subject = escape_mnemonics(f"{format_kind(kind)} here") if kind else "this camera"
        default_duration = format_minutes(self._context.settings.current.alarms.snooze_s)
        self.snooze_button.setEnabled(
            bool(camera and self.incident.kind in camera.thresholds and not remaining_s)
        )
        self.snooze_button.setText(
            f" Snoozed, {format_minutes(remaining_s)} left"
            if remaining_s
            else f" Snooze {subject} for {default_duration}"
        )

    def _show_snapshot(self, jpeg: bytes | None) -> None:
        if jpeg and self.player.view.image is None and not (image := QImage.fromData(jpeg)).isNull():
            self.player.view.set_image(image)
            overlay = BoxOverlay(self.incident.box, format_kind(self.incident.kind), is_alarm=True)
            self.player.view.set_overlays([overlay] if any(overlay.box) else [])

    def _play_clip(self, path: Path | None) -> None:
        self._clip_path = path
        if path is None:
            self.clip_banner.show_message("The clip is no longer stored.", "warning")
        else:
            self.player.open_clip(path, self.incident.clip_alarm_s - _PRE_ROLL_S)

    def _send_command(self, command: Command) -> bool:
        self.banner.clear_message()
        is_sent = self._context.send_command(command, self.banner.show_error)
        self._show_incident(self.incident)
        return is_sent

    def _set_verdict(self, verdict: Verdict) -> None:
        incident = self.incident
        if self._send_command(SetVerdict(incident_id=incident.id, verdict=verdict)):
            self._context.resolve_alarms([incident])

    def _request_deletion(self) -> None:
        """Ask for any approval first, because playback resumes as soon as the confirmation closes."""
        permission = Permission.DELETE if self.incident.live else Permission.OPERATE
        self._context.run_with_permission(permission, self._confirm_delete)

    def _confirm_delete(self) -> None:
        self.player.stop()  # Windows cannot delete a clip that is open.
        message_box = confirm_deletion(
            self._context, self, self.incident, self._close_without_saving, self.banner.show_error
        )
        message_box.finished.connect(self._resume_playback)

    def _resume_playback(self) -> None:
        """Play the clip again after a deletion that was cancelled or refused."""
        if self.isVisible() and self._clip_path:
            self._play_clip(self._clip_path)

    def _close_without_saving(self) -> None:
        self.note_edit.document().setModified(False)
        self.accept()
