"""Groups the repeats of one alarm type on one camera."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lightanomaly.incidents.models import Incident


class AlarmGroup(NamedTuple):
    """The incidents of one row of the alarm list, newest first. They share camera, kind and rank."""

    key: Hashable
    incidents: list[Incident]

    @property
    def newest(self) -> Incident:
        """The incident that represents the group."""
        return self.incidents[0]

    @property
    def is_waiting(self) -> bool:
        """Whether the incidents are unacknowledged."""
        return self.newest.acknowledged_at is None


def get_group_key(incident: Incident) -> Hashable:
    """Return the key of the incident's group.

    An escalated alarm leaves its group, because the key includes the rank. Acknowledged incidents form a
    group only if one command acknowledged them. An alarm of a file is never grouped: its row seeks to it.
    """
    if not incident.live:
        return incident.id, incident.acknowledged_at
    return incident.camera_id, incident.kind, incident.rank, incident.acknowledged_at, incident.verdict


def group_incidents(incidents: Sequence[Incident]) -> list[AlarmGroup]:
    """Group `incidents`, which are sorted newest first. The groups are in that order too."""
    incidents_by_key: dict[Hashable, list[Incident]] = {}
    for incident in incidents:
        incidents_by_key.setdefault(get_group_key(incident), []).append(incident)
    return [AlarmGroup(key, members) for key, members in incidents_by_key.items()]


def group_alarms(alarms: Sequence[Incident]) -> list[AlarmGroup]:
    """Group `EngineState.alarms`: live before files, then by descending rank, then newest first."""
    return sorted(group_incidents(alarms[::-1]), key=lambda group: group.newest.priority_key[:2])
