"""A console's queue of commands that their nodes have not yet executed."""

import math
from dataclasses import dataclass, field
from datetime import datetime

from lightanomaly.fleet.protocol import CommandRequest
from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.live.api import commands

_RESEND_INTERVAL_S = 2.0
"""Delay before an unconfirmed command is resent, and how long a confirmed command stays queued."""
_COMMAND_TIMEOUT_S = 15.0
"""Lifetime of an unconfirmed command that does not target an incident."""


@dataclass(eq=False)
class PendingCommand:
    """A queued command. The float times are `time.monotonic()` values, infinite until the event occurs."""

    node: str
    request: CommandRequest
    enqueued_at: float
    issued_at_utc: datetime = field(default_factory=get_utc_now)
    sent_at: float = -math.inf
    confirmed_at: float = math.inf

    @property
    def incident_id(self) -> str:
        """Id of the target incident, or empty.

        Only incident commands wait without a timeout: a late disarm command would be unexpected.
        """
        return getattr(self.request.order, "incident_id", "")

    def apply_to_incident(self, incident: Incident) -> Incident | None:
        """Return `incident` as it will be after this command, or None if the command deletes it."""
        update_faults: dict[str, object] = {}
        match command := self.request.order:
            case commands.DeleteIncident():
                return None
            case commands.AcknowledgeIncident() if not incident.acknowledged_at:
                if not self.request.is_stale_for(incident):
                    update_faults = {"acknowledged_at": self.issued_at_utc, "acknowledged_by": command.by}
            case commands.CloseIncident() if command.closed != bool(incident.closed_at):
                update_faults = {"closed_at": self.issued_at_utc if command.closed else None}
            case commands.SetVerdict() | commands.LockIncident():
                update_faults = command.model_dump(include={"verdict", "note", "locked"}, exclude_none=True)
        return incident.model_copy(update=update_faults)


class PendingCommandQueue:
    """Resends commands until they are confirmed, and applies them optimistically. Not thread-safe."""

    def __init__(self) -> None:
        self.pending: list[PendingCommand] = []

    def apply_pending_commands(self, incidents: list[Incident]) -> list[Incident]:
        """Return `incidents` with pending commands applied, so that acknowledging takes effect at once."""
        updated_incidents: dict[str, Incident | None] = {incident.id: incident for incident in incidents}
        for pending in self.pending:
            if incident := updated_incidents.get(pending.incident_id):
                updated_incidents[incident.id] = pending.apply_to_incident(incident)
        return [incident for incident in updated_incidents.values() if incident]

    def remove_applied_commands(self, incident: Incident) -> None:
        """Remove the confirmed commands whose effect is visible in `incident`, as received from its node."""
        confirmed_commands = [
            p for p in self.pending if p.incident_id == incident.id and p.confirmed_at < math.inf
        ]
        if confirmed_commands and confirmed_commands[-1].apply_to_incident(incident) == incident:
            self.pending = [pending for pending in self.pending if pending not in confirmed_commands]

    def confirm_command(
        self, node: str, request_id: str, has_failed: bool, now: float
    ) -> PendingCommand | None:
        """Record a node's response, and return the matching command if there is one.

        A failed command is removed. A successful one stays briefly, as the updated incident arrives
        separately.
        """
        pending = next((p for p in self.pending if (p.node, p.request.id) == (node, request_id)), None)
        if pending and has_failed:
            self.pending.remove(pending)
        elif pending:
            pending.confirmed_at = min(pending.confirmed_at, now)
        return pending

    def take_due_commands(self, reachable_nodes: set[str], now: float) -> list[PendingCommand]:
        """Return the commands that are due to be sent or resent, and mark them as sent at `now`."""
        due_commands = [
            p
            for p in self.pending
            if p.node in reachable_nodes and p.confirmed_at > now >= p.sent_at + _RESEND_INTERVAL_S
        ]
        for pending in due_commands:
            pending.sent_at = now
        return due_commands

    def remove_expired_commands(self, now: float) -> list[PendingCommand]:
        """Remove timed-out and long-confirmed commands. Return those that timed out."""
        expired_commands = [
            p
            for p in self.pending
            if not p.incident_id and p.confirmed_at > now > p.enqueued_at + _COMMAND_TIMEOUT_S
        ]
        self.pending = [
            p for p in self.pending if p not in expired_commands and now < p.confirmed_at + _RESEND_INTERVAL_S
        ]
        return expired_commands
