"""Builds the updates for an operator's outcome, note or closure. Notes are append-only."""

from typing import NamedTuple

from lightanomaly.incidents.audit import CLASSIFIED, OUTCOME_NAMES
from lightanomaly.incidents.models import Incident, IncidentUpdate, NoteHeader, Verdict, get_utc_now
from lightanomaly.utils.errors import UserError

MAX_TOTAL_NOTE_LENGTH = 50_000
"""Bounds the size of a fleet message."""


class AuditedUpdate(NamedTuple):
    """An update, with the action and detail of its audit log entry."""

    update: IncidentUpdate
    action: str
    detail: str


def build_verdict_update(incident: Incident, verdict: Verdict, actor: str) -> AuditedUpdate | None:
    """Return the update that sets the outcome, or None if `incident` has it already."""
    if verdict == incident.verdict:
        return None
    update_faults = IncidentUpdate(verdict=verdict, classified_by=actor)
    detail = f"outcome: {OUTCOME_NAMES[incident.verdict]} → {OUTCOME_NAMES[verdict]}"
    return AuditedUpdate(update_faults, CLASSIFIED, detail)


def build_note_update(incident: Incident, text: str, actor: str) -> AuditedUpdate | None:
    """Return the update that appends `text`, or None if it is blank. Raises UserError if it is too long."""
    if not (text := text.strip()):
        return None
    if len(note := incident.join_note(text)) > MAX_TOTAL_NOTE_LENGTH:
        raise UserError(f"The notes of one incident cannot exceed {MAX_TOTAL_NOTE_LENGTH:,} characters")
    header = NoteHeader(offset=len(note) - len(text), at=get_utc_now(), by=actor)
    update_faults = IncidentUpdate(note=note, note_headers=(*incident.note_headers, header))
    return AuditedUpdate(update_faults, "noted", text)


def build_closure_update(incident: Incident, is_closed: bool, actor: str) -> AuditedUpdate | None:
    """Return the update that closes or reopens `incident`, or None if it is in that state already.

    Raises:
        UserError: The incident is unacknowledged, or a false alarm is to be reopened.
    """
    if is_closed == (incident.status == "closed"):
        return None
    if incident.status == "open":
        raise UserError("Acknowledge the alarm before closing it")
    if incident.verdict == "false":
        raise UserError("A false alarm is always closed: change its outcome to reopen it")
    if is_closed:
        update_faults = IncidentUpdate(closed_at=get_utc_now(), closed_by=actor)
        return AuditedUpdate(update_faults, "closed", "status: attended → closed")
    return AuditedUpdate(
        IncidentUpdate(closed_at=None, closed_by=""), "reopened", "status: closed → attended"
    )
