"""Reads the operators, deletions and handovers of a shift from the audit log."""

from dataclasses import dataclass
from datetime import UTC, datetime

from lightanomaly.export.shift_summary import ShiftSummary
from lightanomaly.incidents import audit
from lightanomaly.incidents.history import IncidentHistory
from lightanomaly.incidents.models import Incident, LogEntry

_DELETION_ACTIONS = (audit.DELETED, audit.DELETED_VIDEO, audit.DELETION_REQUESTED)
_SESSION_ACTIONS = (audit.SIGNED_IN, audit.SIGNED_OUT, audit.STARTED, audit.STOPPED)


@dataclass(frozen=True)
class ShiftRecord:
    """Where a shift took place and who acted in it. Entries are oldest first."""

    site_name: str
    operator_names: list[str]
    deletions: list[LogEntry]
    handovers: list[LogEntry]


def read_shift_record(history: IncidentHistory, shift: ShiftSummary, site_name: str) -> ShiftRecord:
    """Return the record of `shift`. Its operators are whoever was on duty at the start, or acted in it."""
    entries = history.list_log_entries(-1, period=(shift.since, shift.until))[::-1]
    earlier_period = datetime.fromtimestamp(0, UTC), shift.since
    last_session_entries = history.list_log_entries(1, _SESSION_ACTIONS, earlier_period)
    names = [entry.who for entry in last_session_entries if entry.action in (audit.SIGNED_IN, audit.STARTED)]
    names += (entry.who for entry in entries)
    for event in (item.event for camera in shift.cameras for item in camera.items):
        if isinstance(event, Incident) and event.node and event.acknowledged_at:
            names += [event.acknowledged_by] if event.acknowledged_at < shift.until else []
    return ShiftRecord(
        site_name,
        [name for name in dict.fromkeys(names) if name and name not in audit.NON_OPERATOR_ACTORS],
        [entry for entry in entries if entry.action in _DELETION_ACTIONS],
        [entry for entry in entries if entry.action == audit.HANDED_OVER],
    )
