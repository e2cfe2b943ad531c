"""A console's in-memory state of the site: nodes, incidents and faults. No I/O."""

import time
from collections.abc import Iterable

from lightanomaly.fleet.command_queue import PendingCommand, PendingCommandQueue
from lightanomaly.fleet.node_state import RemoteNode, qualify_camera_id
from lightanomaly.fleet.protocol import IncidentChanges
from lightanomaly.fleet.replica_store import NodeRecord, NodeRegistry
from lightanomaly.incidents.models import Fault, FaultKind, Incident
from lightanomaly.live.api.snapshots import CameraSnapshot, EngineState

MAX_RECENT_COUNT = 50
"""Number of acknowledged incidents kept in memory."""


def get_alarm_sort_key(incident: Incident) -> tuple[bool, int, float]:
    """Return the alarm priority key: live first, then rank, then time (numbers are per node)."""
    return not incident.live, -incident.rank, incident.at.timestamp()


def sort_newest_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Return `incidents` sorted by descending time."""
    return sorted(incidents, key=lambda incident: incident.at, reverse=True)


class SiteState:
    """State of all remote nodes. Not thread-safe."""

    def __init__(self, registry: NodeRegistry, incidents: Iterable[Incident]) -> None:
        now = time.monotonic()
        self.nodes: dict[str, RemoteNode] = {}
        self.retired_nodes = set(registry.retired)
        self.command_queue = PendingCommandQueue()
        self.command_queue.pending = [PendingCommand(node, request, now) for node, request in registry.orders]
        self.incidents = {incident.id: incident for incident in incidents}
        """Unacknowledged and recently acknowledged incidents, by id."""
        self.revision = 0
        self.command_error = ""
        """Error of the last failed command, until the operator acknowledges it."""
        self.disk_error = ""
        self._faults: dict[str, Fault] = {}
        self._acknowledged_drop_count = 0
        self._incident_list_cache: tuple[int, tuple[Incident, ...], tuple[Incident, ...]] = (-1, (), ())
        for name, previous in registry.nodes.items():
            node = self.get_or_create_node(name)
            node.epoch, node.cursor = previous.epoch, previous.cursor
            node.cameras = tuple(
                CameraSnapshot(id=id, name=n, node=name) for id, n in previous.cameras.items()
            )

    def get_or_create_node(self, name: str) -> RemoteNode:
        """Return the node called `name`, registering it if it is new or retired."""
        if name not in self.nodes:
            self.retired_nodes.discard(name)
            self.nodes = dict(sorted({**self.nodes, name: RemoteNode(name, time.monotonic())}.items()))
        return self.nodes[name]

    def to_registry(self) -> NodeRegistry:
        """Return the part of the state that persists across restarts."""
        nodes = {
            name: NodeRecord(
                cameras={camera.id: camera.name for camera in node.cameras},
                # An incomplete initial sync is not resumed, because deletions could then not be detected.
                epoch=node.epoch if node.unconfirmed_ids is None and not node.has_unsaved_incidents else "",
                cursor=node.cursor,
            )
            for name, node in self.nodes.items()
        }
        commands = tuple(
            (pending.node, pending.request) for pending in self.command_queue.pending if pending.incident_id
        )
        return NodeRegistry(nodes=nodes, retired=frozenset(self.retired_nodes), orders=commands)

    def apply_changes(self, node: str, changes: IncidentChanges) -> list[Incident]:
        """Apply a page of changes from `node`. Return its incidents with site-wide camera ids."""
        incidents = [
            incident.model_copy(
                update={"node": node, "camera_id": qualify_camera_id(node, incident.camera_id)}
            )
            for incident in changes.incidents
            if incident.id not in self.incidents or self.incidents[incident.id].node == node
        ]
        for incident in incidents:
            self.incidents[incident.id] = incident
            self.command_queue.remove_applied_commands(incident)
        self.remove_incidents(node, changes.deleted)
        for oldest_incident in sort_newest_first(i for i in self.incidents.values() if i.acknowledged_at)[
            MAX_RECENT_COUNT:
        ]:
            del self.incidents[oldest_incident.id]
        return incidents

    def remove_incidents(self, node: str, incident_ids: Iterable[str]) -> None:
        """Remove those of `incident_ids` that belong to `node`."""
        for incident_id in incident_ids:
            if (incident := self.incidents.get(incident_id)) and incident.node == node:
                del self.incidents[incident_id]
        self.revision += 1

    def acknowledge_fault(self, fault_id: str, dropped_message_count: int) -> bool:
        """Acknowledge a fault raised by the console itself. Return False if `fault_id` is not one."""
        if not (fault := self._faults.get(fault_id)):
            return False
        self._faults[fault_id] = fault.model_copy(update={"acknowledged": True})
        if fault.kind == "messages":
            self.command_error, self._acknowledged_drop_count = "", dropped_message_count
        return True

    def build_state(self, broker_error: str, dropped_message_count: int) -> EngineState:
        """Return the remote cameras, alarms and faults, including the console's own connection faults."""
        now = time.monotonic()
        cameras: list[CameraSnapshot] = []
        faults: list[Fault] = []
        fault_messages: dict[tuple[str, FaultKind], str] = {}
        disconnected_message = broker_error and f"No broker, so no alarms from other machines: {broker_error}"
        if disconnected_message:
            fault_messages["", "broker"] = disconnected_message
        for node in self.nodes.values():
            if disconnected_message:
                node.reset_timeout(now)
            elif fault_entry := node.get_fault_message(now):
                fault_messages[node.name, "node"] = fault_entry
            if node.is_alive(now) and not disconnected_message:
                cameras += node.cameras
                faults += node.faults
            else:
                cameras += node.get_offline_cameras(
                    disconnected_message or fault_messages.get((node.name, "node"), "")
                )
        if self.disk_error:
            fault_messages["this console", "disk_full"] = self.disk_error
        if self.command_error or dropped_message_count > self._acknowledged_drop_count:
            dropped_notice = (
                f"{dropped_message_count} messages on the broker were dropped "
                "as malformed or of another version"
            )
            fault_messages["", "messages"] = self.command_error or dropped_notice
        self._faults = {fault.id: fault for fault in map(self._create_fault, fault_messages.items())}
        if self._incident_list_cache[0] != self.revision:
            incidents = self.command_queue.apply_pending_commands(list(self.incidents.values()))
            alarms = sorted(
                (incident for incident in incidents if not incident.acknowledged_at), key=get_alarm_sort_key
            )
            self._incident_list_cache = (
                self.revision,
                tuple(alarms),
                tuple(sort_newest_first(i for i in incidents if i.acknowledged_at)),
            )
        revision, queue, recent_incidents = self._incident_list_cache
        return EngineState.model_construct(
            cameras=tuple(cameras),
            alarms=queue,
            recent=recent_incidents,
            faults=(*self._faults.values(), *faults),
            revision=revision,
        )

    def _create_fault(self, fault_entry: tuple[tuple[str, FaultKind], str]) -> Fault:
        """Create a fault. An ongoing fault keeps its start time and acknowledgement."""
        (node, kind), message = fault_entry
        fault = Fault(kind=kind, node=node, message=message, quiet=kind == "messages")
        previous = self._faults.get(fault.id)
        return previous.model_copy(update={"message": message}) if previous else fault
