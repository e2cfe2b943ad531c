"""A node's incidents ordered by last change, for incremental synchronization of consoles."""

import threading
from collections.abc import Iterable

from lightanomaly.fleet.protocol import MAX_INCIDENTS_PER_MESSAGE, IncidentChanges, generate_token
from lightanomaly.incidents.models import Incident

MAX_ACKNOWLEDGED_COUNT = 1000
"""Number of acknowledged incidents available to consoles. Unacknowledged incidents have no limit."""


class ChangeLog:
    """Thread-safe log that keeps the latest state of each incident under a sequence number.

    Sequence numbers restart with each epoch. A new epoch begins at every start and at every compaction.
    """

    def __init__(self, incidents: Iterable[Incident]) -> None:
        self._lock = threading.Lock()
        self._start_epoch(incidents)

    def _start_epoch(self, incidents: Iterable[Incident]) -> None:
        alarms_first = sorted(incidents, key=lambda incident: incident.acknowledged_at is not None)
        self._entries: dict[str, tuple[int, Incident | None]] = {
            incident.id: (sequence, incident) for sequence, incident in enumerate(alarms_first, 1)
        }
        self.epoch, self.latest_sequence = generate_token(), len(alarms_first)

    def get_incident(self, incident_id: str) -> Incident | None:
        """Return the latest state of an incident, or None if it is unknown or deleted."""
        return self._entries.get(incident_id, (0, None))[1]

    def record_change(self, incident_id: str, incident: Incident | None) -> None:
        """Record a new state under the next sequence number. `incident` is None for a deletion."""
        with self._lock:
            self.latest_sequence += 1
            self._entries.pop(incident_id, None)
            self._entries[incident_id] = (self.latest_sequence, incident)
            settled_ids = [
                key
                for key, (_, stored_incident) in self._entries.items()
                if not stored_incident or stored_incident.acknowledged_at
            ]
            if len(settled_ids) > 2 * MAX_ACKNOWLEDGED_COUNT:
                # Compaction. In a new epoch, consoles fetch everything again and delete what is no longer in
                # the log.
                self._start_epoch(
                    select_retained_incidents(
                        stored_incident for _, stored_incident in self._entries.values() if stored_incident
                    )
                )

    def get_changes(self, since: int) -> IncidentChanges:
        """Return one page of the changes with a sequence number greater than `since`."""
        with self._lock:
            page = [(key, *entry) for key, entry in self._entries.items() if entry[0] > since][
                :MAX_INCIDENTS_PER_MESSAGE
            ]
            return IncidentChanges(
                epoch=self.epoch,
                since=since,
                until=page[-1][1] if page else self.latest_sequence,
                latest=self.latest_sequence,
                incidents=tuple(incident for _, _, incident in page if incident),
                deleted=tuple(key for key, _, incident in page if not incident),
            )


def select_retained_incidents(incidents: Iterable[Incident]) -> list[Incident]:
    """Return every unacknowledged incident and the newest `MAX_ACKNOWLEDGED_COUNT` acknowledged ones."""
    newest_first = sorted(incidents, key=lambda incident: -incident.number)
    alarms = [incident for incident in newest_first if not incident.acknowledged_at]
    return (
        alarms + [incident for incident in newest_first if incident.acknowledged_at][:MAX_ACKNOWLEDGED_COUNT]
    )
