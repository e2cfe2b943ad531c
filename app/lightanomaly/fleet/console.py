"""Console: presents the local engine and every remote node through one engine interface."""

import heapq
import time
from itertools import islice
from pathlib import Path

from lightanomaly.access.permissions import Permission
from lightanomaly.fleet import protocol
from lightanomaly.fleet.command_queue import PendingCommand
from lightanomaly.fleet.node_state import split_camera_id
from lightanomaly.fleet.site_state import MAX_RECENT_COUNT, get_alarm_sort_key
from lightanomaly.fleet.sync_worker import SyncWorker
from lightanomaly.incidents import audit
from lightanomaly.incidents.models import Incident, IncidentFilter
from lightanomaly.live.api import commands
from lightanomaly.live.api.commands import Command
from lightanomaly.live.api.interface import LocalEngineInterface
from lightanomaly.live.api.permissions import authorize_command, format_console_actor
from lightanomaly.live.api.snapshots import (
    EngineState,
    LastPreview,
    ModelInputPreview,
    PreviewImage,
    ScoreHistory,
)
from lightanomaly.settings import paths
from lightanomaly.settings.schema import FleetSettings
from lightanomaly.utils.errors import UserError

_STATE_CACHE_S = 0.1
"""Lifetime of the cached remote state, so that frequent callers do not rebuild it."""


class Console:
    """Implements the engine interface by routing each call to the local engine or to a node.

    Thread-safe. Only `get_clip_path` blocks on the network.
    """

    def __init__(
        self,
        local_engine: LocalEngineInterface,
        settings: FleetSettings,
        operator: str,
        replica_directory: Path | None = None,
    ) -> None:
        """Open the replica store and start synchronizing with the nodes.

        Args:
            operator: Name recorded in the nodes' audit logs while this machine has no accounts.
            replica_directory: Directory of the replica store; by default one per site in the data directory.
        """
        self._local_engine = local_engine
        self._operator = operator
        self._sync_worker = SyncWorker(
            settings, replica_directory or paths.get_data_directory() / "fleet" / settings.site
        )
        self._site, self._lock = self._sync_worker.site, self._sync_worker.lock
        self._cached_state, self._cache_expires_at = EngineState(), 0.0

    @property
    def dropped_message_count(self) -> int:
        """Number of invalid messages dropped by this console and by its nodes."""
        return self._sync_worker.transport.dropped_message_count + sum(
            node.dropped_message_count for node in list(self._site.nodes.values())
        )

    def close(self) -> None:
        """Stop synchronizing. The local engine keeps running."""
        self._sync_worker.close()

    def get_state(self) -> EngineState:
        """Return the local state merged with that of every node."""
        local, remote = self._local_engine.get_state(), self._get_remote_state()
        recent_incidents = heapq.merge(
            local.recent, remote.recent, key=lambda incident: incident.at, reverse=True
        )
        merged_fields = {
            "cameras": local.cameras + remote.cameras,
            "alarms": tuple(heapq.merge(local.alarms, remote.alarms, key=get_alarm_sort_key)),
            "recent": tuple(islice(recent_incidents, max(MAX_RECENT_COUNT, len(local.recent)))),
            "faults": local.faults + remote.faults,
            "revision": local.revision + remote.revision,
        }
        return local.model_copy(update=merged_fields)

    def _get_remote_state(self) -> EngineState:
        # Heartbeat timeouts are evaluated here, not on the sync thread, so a stall of that thread is reported
        # too.
        with self._lock:
            if (
                time.monotonic() >= self._cache_expires_at
                or self._cached_state.revision != self._site.revision
            ):
                self._cached_state = self._site.build_state(
                    self._sync_worker.transport.error_message, self.dropped_message_count
                )
                self._cache_expires_at = time.monotonic() + _STATE_CACHE_S
            return self._cached_state

    def get_preview(self, camera_id: str, max_size_px: int) -> PreviewImage | None:
        """Return a camera's latest preview image, and request the next at `max_size_px`."""
        if not split_camera_id(camera_id)[0]:
            return self._local_engine.get_preview(camera_id, max_size_px)
        return self._sync_worker.preview_fetcher.get_preview(camera_id, max_size_px).image

    def get_last_preview(self, camera_id: str) -> LastPreview | None:
        """Return the last frame of a local offline camera. Nodes do not send theirs."""
        return None if split_camera_id(camera_id)[0] else self._local_engine.get_last_preview(camera_id)

    def get_input_preview(self, camera_id: str) -> ModelInputPreview:
        """Return the latest model input images of a camera."""
        if not split_camera_id(camera_id)[0]:
            return self._local_engine.get_input_preview(camera_id)
        return self._sync_worker.preview_fetcher.get_preview(camera_id).input_preview

    def get_score_history(self, camera_id: str) -> ScoreHistory:
        """Return the recent scores of a camera."""
        if not split_camera_id(camera_id)[0]:
            return self._local_engine.get_score_history(camera_id)
        return self._sync_worker.preview_fetcher.get_preview(camera_id).score_history

    def list_incidents(self, query: IncidentFilter, limit: int = 200, offset: int = 0) -> list[Incident]:
        """Return matching local and replicated incidents, newest first. A `limit` of -1 returns all."""
        end = offset + limit if limit >= 0 else None
        local = self._local_engine.list_incidents(query, -1 if end is None else end)
        stored_incidents = self._sync_worker.replica.list_newest(query, -1 if end is None else end)
        with self._lock:
            remote = self._site.command_queue.apply_pending_commands(stored_incidents)
        return list(
            islice(heapq.merge(local, remote, key=lambda incident: incident.at, reverse=True), offset, end)
        )

    def get_incident_snapshot(self, incident_id: str) -> bytes | None:
        """Return an incident's JPEG.

        For a remote incident this is None until the download completes, which increments the state's
        revision.
        """
        if not (incident := self._find_remote_incident(incident_id)):
            return self._local_engine.get_incident_snapshot(incident_id)
        jpeg = None if self._site.disk_error else self._sync_worker.replica.get_snapshot(incident_id)
        if not jpeg:
            self._sync_worker.downloader.request_snapshot(incident.node, incident_id)
        return jpeg

    def get_clip_path(self, incident_id: str) -> Path | None:
        """Return the path of an incident's clip, downloading it first if it is remote and not cached.

        Raises:
            UserError: The node is unreachable.
        """
        if not (incident := self._find_remote_incident(incident_id)):
            return self._local_engine.get_clip_path(incident_id)
        if (path := self._sync_worker.replica.build_clip_path(incident_id)).is_file():
            return path
        self._require_reachable(incident.node)
        return self._sync_worker.downloader.fetch_clip(incident.node, incident_id, path)

    def send_command(self, command: Command) -> None:
        """Execute `command` locally, or enqueue it for the node that owns its camera, incident or fault.

        Raises:
            UserError: The command is rejected, is not allowed remotely, or needs an unreachable node.
        """
        camera_id = (
            command.camera.id
            if isinstance(command, commands.SaveCamera)
            else getattr(command, "camera_id", "")
        )
        node, local_id = split_camera_id(camera_id or "")
        if isinstance(command, protocol.RemoteIncidentCommand) and (
            incident := self._find_remote_incident(command.incident_id)
        ):
            self._send_incident_command(command, incident)
        elif isinstance(command, commands.AcknowledgeFault):
            self._acknowledge_fault(command)
        elif node and isinstance(
            command,
            commands.SetArmed | commands.SnoozeCamera | commands.SnoozeKind | commands.ConfigureDetection,
        ):
            self._require_reachable(node)
            self._enqueue_command(node, command.model_copy(update={"camera_id": local_id}))
        elif node and isinstance(command, commands.RemoveCamera) and not self._is_reachable(node):
            authorize_command(self._local_engine.access, command, None)
            self._remove_offline_camera(node, command.camera_id)
        elif node:
            raise UserError(f"That camera belongs to node {node}: change it in the settings of that machine")
        else:
            self._local_engine.send_command(command)
            if isinstance(command, commands.SetArmed) and command.camera_id is None:
                for name in list(self._site.nodes):
                    self._enqueue_command(name, command)

    def _find_remote_incident(self, incident_id: str) -> Incident | None:
        if any(alarm.id == incident_id for alarm in self._local_engine.get_state().alarms):
            return None
        return self._site.incidents.get(incident_id) or self._sync_worker.replica.get_incident(incident_id)

    def _has_seen_person_down(self, incident: Incident) -> bool:
        """Return `stayed_down` as of the state last returned to the window."""
        return next(
            (alarm for alarm in self._cached_state.alarms if alarm.id == incident.id), incident
        ).stayed_down

    def _is_reachable(self, node: str) -> bool:
        node_state = self._site.nodes.get(node)
        return bool(
            node_state and node_state.is_alive(time.monotonic()) and self._sync_worker.transport.is_connected
        )

    def _require_reachable(self, node: str) -> None:
        if not self._is_reachable(node):
            raise UserError(f"Node {node} cannot be reached now")

    def _send_incident_command(self, command: protocol.RemoteIncidentCommand, incident: Incident) -> None:
        node = self._site.nodes.get(incident.node)
        # A node before 0.6.0 reports no `kind_duty`, and would drop this command without a response.
        if (
            isinstance(command, commands.CloseIncident)
            and node
            and any(camera.thresholds and not camera.kind_duty for camera in node.cameras)
        ):
            raise UserError(f"Node {incident.node} needs version 0.6.0 to close incidents")
        if isinstance(command, commands.SetVerdict) and command.added_note:
            with self._lock:
                (current_incident,) = self._site.command_queue.apply_pending_commands([incident]) or (
                    incident,
                )
            if (
                len(note := current_incident.join_note(command.added_note.strip()))
                <= commands.MAX_NOTE_LENGTH
            ):
                command = command.model_copy(update={"note": note})
        self._enqueue_command(incident.node, command, incident)
        if isinstance(command, commands.DeleteIncident):
            self._local_engine.access.record_action(
                audit.DELETION_REQUESTED,
                f"{audit.format_log_subject(incident)}, on {incident.node}",
                audit.describe_deleted_incident(incident),
                Permission.DELETE,
            )

    def _enqueue_command(
        self, node: str, command: protocol.RemoteCommand, incident: Incident | None = None
    ) -> None:
        """Authorize `command` against this machine's accounts, and queue it with the operator's role."""
        access = self._local_engine.access
        principal = authorize_command(access, command, incident)
        actor = format_console_actor(principal.name if access.accounts.has_accounts else self._operator)
        attributed_command = command.model_copy(update={"by": command.by or actor, "role": principal.role})
        has_seen_person_down = bool(incident and self._has_seen_person_down(incident))
        request = protocol.CommandRequest(
            console=self._sync_worker.console_id, order=attributed_command, seen_down=has_seen_person_down
        )
        with self._lock:
            self._site.command_queue.pending.append(PendingCommand(node, request, time.monotonic()))
            self._site.revision += 1
        self._sync_worker.request_flush()

    def _acknowledge_fault(self, command: commands.AcknowledgeFault) -> None:
        with self._lock:
            self._cache_expires_at = 0.0
            if self._site.acknowledge_fault(command.fault_id, self.dropped_message_count):
                return
        if fault := next((f for f in self._get_remote_state().faults if f.id == command.fault_id), None):
            node_fault = fault.model_copy(
                update={"node": "", "camera_id": split_camera_id(fault.camera_id)[1]}
            )
            self._enqueue_command(fault.node, command.model_copy(update={"fault_id": node_fault.id}))
        else:
            self._local_engine.send_command(command)

    def _remove_offline_camera(self, node_name: str, camera_id: str) -> None:
        """Remove a camera of an offline node. The last removal retires the node but keeps its incidents."""
        with self._lock:
            if node := self._site.nodes.get(node_name):
                node.cameras = tuple(camera for camera in node.cameras if camera.id != camera_id)
                if not node.cameras:
                    del self._site.nodes[node_name]
                    self._site.retired_nodes.add(node_name)
            self._cache_expires_at = 0.0
        self._sync_worker.request_flush()
