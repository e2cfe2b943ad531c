"""The console's background thread: receives node messages, stores them, and requests missing changes."""

import logging
import math
import threading
import time
from pathlib import Path

from lightanomaly.fleet import protocol
from lightanomaly.fleet.media import MediaDownloader, PreviewFetcher, decode_jpeg
from lightanomaly.fleet.node_state import RemoteNode
from lightanomaly.fleet.replica_store import ReplicaStore
from lightanomaly.fleet.site_state import MAX_RECENT_COUNT, SiteState
from lightanomaly.fleet.transport import FleetTransport, ReceivedMessage
from lightanomaly.incidents.models import IncidentFilter
from lightanomaly.settings.schema import FleetSettings
from lightanomaly.utils.errors import UserError

MAX_NODE_COUNT = 2000
"""Heartbeats from further nodes are dropped, which bounds memory use."""
_POLL_INTERVAL_S = 0.1
_SAVE_INTERVAL_S = 2.0
_SYNC_RETRY_INTERVAL_S = 3.0
_log = logging.getLogger(__name__)


class SyncWorker:
    """Keeps `site` and `replica` synchronized with the nodes. The constructor starts the thread.

    Access `site` only under `lock`, which is never held during disk or network I/O.
    """

    def __init__(self, settings: FleetSettings, replica_directory: Path) -> None:
        self.console_id = protocol.generate_token()
        self.lock = threading.Lock()
        self.transport = FleetTransport(settings, console=self.console_id)
        self.replica = ReplicaStore(replica_directory)
        self.preview_fetcher, self.downloader = (
            PreviewFetcher(self.transport, self.console_id),
            MediaDownloader(self.transport, self.console_id),
        )
        self._saved_registry = self.replica.read_registry()
        alarms = self.replica.list_newest(IncidentFilter(acknowledged=False), -1)
        self.site = SiteState(
            self._saved_registry,
            alarms + self.replica.list_newest(IncidentFilter(acknowledged=True), MAX_RECENT_COUNT),
        )
        self._next_poll_at = self._next_save_at = 0.0
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="fleet console", daemon=True)
        self._thread.start()

    def request_flush(self) -> None:
        """Wake the thread to persist and send newly queued commands immediately."""
        self._next_poll_at = self._next_save_at = 0.0
        self.transport.interrupt_receive()

    def close(self) -> None:
        """Save the registry, disconnect and stop the thread."""
        self._is_stopping = True
        self.request_flush()
        self._thread.join(3)

    def _run(self) -> None:
        is_final = False
        while not is_final:
            received_message = self.transport.receive_message(_POLL_INTERVAL_S)
            is_final = self._is_stopping
            try:
                if received_message:
                    self._handle_message(received_message)
                if is_final or time.monotonic() >= self._next_poll_at:
                    self._run_periodic_tasks(is_final)
            except UserError as error:
                self.site.disk_error = str(error)
            except ValueError:
                self.transport.dropped_message_count += 1
            except Exception:
                _log.exception("A message from a node could not be handled")
        self.transport.close()
        self.replica.close()

    def _run_periodic_tasks(self, is_final: bool) -> None:
        now, site = time.monotonic(), self.site
        self._next_poll_at = now + _POLL_INTERVAL_S
        with self.lock:
            reachable_nodes = {name for name, node in site.nodes.items() if node.is_alive(now)}
            pending_count = len(site.command_queue.pending)
            for pending in site.command_queue.remove_expired_commands(now):
                site.command_error = (
                    f"Node {pending.node} did not answer the command {pending.request.order.do!r}"
                )
            site.revision += pending_count != len(site.command_queue.pending)
            due_commands = site.command_queue.take_due_commands(reachable_nodes, now)
            registry = site.to_registry() if is_final or now >= self._next_save_at else self._saved_registry
        for pending in due_commands:
            # A command persisted before a restart carries the previous console id.
            self.transport.send_request(
                pending.node, pending.request.model_copy(update={"console": self.console_id})
            )
        self.preview_fetcher.send_due_requests(reachable_nodes, now)
        if registry is not self._saved_registry:
            self._next_save_at = now + _SAVE_INTERVAL_S
            if registry != self._saved_registry or site.disk_error:
                self.replica.write_registry(registry)
                self._saved_registry = registry

    def _handle_message(self, received: ReceivedMessage) -> None:
        name, message, site = received.node, received.message, self.site
        with self.lock:
            if name not in site.nodes:
                if not isinstance(message, protocol.Heartbeat) or (
                    received.is_retained and name in site.retired_nodes
                ):
                    return
                if len(site.nodes) >= MAX_NODE_COUNT:
                    raise ValueError(f"node {name!r} exceeds the limit of {MAX_NODE_COUNT} nodes")
            node = site.get_or_create_node(name)
        if received.is_retained and not isinstance(message, protocol.Heartbeat):
            return
        match message:
            case protocol.Heartbeat():
                self._handle_heartbeat(node, message, received)
            case protocol.NodeOffline():
                node.mark_offline(message.stopped)
            case protocol.IncidentChanges():
                self._handle_changes(node, message)
            case protocol.PreviewResponse():
                self.preview_fetcher.handle_response(name, message, time.monotonic())
            case protocol.ChunkResponse() if not self.downloader.handle_chunk(message):
                self._handle_snapshot(name, message)
            case protocol.CommandResponse():
                self._handle_command_response(name, message)

    def _handle_heartbeat(
        self, node: RemoteNode, heartbeat: protocol.Heartbeat, received: ReceivedMessage
    ) -> None:
        with self.lock:
            node.apply_heartbeat(heartbeat)
            if received.is_retained:
                return
            node.mark_alive(received.received_at)
        self._update_epoch(node, heartbeat.epoch)
        self._request_missing_changes(node, heartbeat.latest)

    def _update_epoch(self, node: RemoteNode, epoch: str) -> None:
        if epoch != node.epoch:
            stored_ids = self._get_stored_ids(node.name)
            with self.lock:
                node.start_epoch(epoch, time.monotonic())
                node.unconfirmed_ids = stored_ids | {
                    i.id for i in self.site.incidents.values() if i.node == node.name
                }

    def _get_stored_ids(self, node: str) -> set[str]:
        try:
            return self.replica.get_incident_ids(node)
        except UserError as error:
            self.site.disk_error = str(error)
            return set()

    def _handle_changes(self, node: RemoteNode, changes: protocol.IncidentChanges) -> None:
        """Apply and store a page of changes. It holds current states, so a sequence gap does not delay it."""
        self._update_epoch(node, changes.epoch)
        with self.lock:
            incidents = self.site.apply_changes(node.name, changes)
        if node.unconfirmed_ids:
            node.unconfirmed_ids -= {incident.id for incident in incidents}
        try:
            self.replica.save_incidents([(incident, None) for incident in incidents], is_durable=True)
            self._delete_incidents(node.name, set(changes.deleted))
            self.site.disk_error = ""
        except UserError as error:
            # Alarms continue from memory. The next start fetches everything again.
            self.site.disk_error, node.has_unsaved_incidents = str(error), True
        with self.lock:
            self.site.revision += 1
        for incident in incidents:
            if (
                not incident.acknowledged_at
                and not node.has_unsaved_incidents
                and not self.replica.get_snapshot(incident.id)
            ):
                self.downloader.request_snapshot(node.name, incident.id)
        if changes.since <= node.cursor:
            node.cursor, node.sync_requested_at = max(node.cursor, changes.until), -math.inf
        self._request_missing_changes(node, changes.latest)

    def _request_missing_changes(self, node: RemoteNode, latest_sequence: int) -> None:
        now = time.monotonic()
        if node.cursor < latest_sequence:
            if now - node.sync_requested_at >= _SYNC_RETRY_INTERVAL_S:
                node.sync_requested_at = now
                self.transport.send_request(
                    node.name, protocol.SyncRequest(console=self.console_id, since=node.cursor)
                )
        elif node.unconfirmed_ids is not None:
            stale_ids, node.unconfirmed_ids = node.unconfirmed_ids, None
            self._delete_incidents(node.name, stale_ids)

    def _delete_incidents(self, node: str, incident_ids: set[str]) -> None:
        if incident_ids:
            try:
                self.replica.delete_incidents(list(incident_ids & self.replica.get_incident_ids(node)))
            finally:
                with self.lock:
                    self.site.remove_incidents(node, incident_ids)

    def _handle_snapshot(self, node: str, chunk: protocol.ChunkResponse) -> None:
        incident = self.replica.get_incident(chunk.request)
        if incident and incident.node == node and decode_jpeg(chunk.data) is not None:
            self.replica.save_incidents([(incident, chunk.data)])
            with self.lock:
                self.site.revision += 1

    def _handle_command_response(self, node: str, response: protocol.CommandResponse) -> None:
        with self.lock:
            pending = self.site.command_queue.confirm_command(
                node, response.request, bool(response.error), time.monotonic()
            )
            if pending and response.error:
                self.site.command_error = f"Node {node} refused: {response.error}"
                self.site.revision += 1
