"""Node: serves an engine's cameras and incidents to consoles, without ever blocking the engine."""

import io
import logging
import threading
import time

from lightanomaly.fleet import protocol
from lightanomaly.fleet.change_log import MAX_ACKNOWLEDGED_COUNT, ChangeLog
from lightanomaly.fleet.transport import FleetTransport, get_node_name
from lightanomaly.incidents.dispatcher import EventListener, IncidentChange
from lightanomaly.incidents.models import HealthChange, Incident, IncidentFilter
from lightanomaly.live.api.interface import EngineInterface, LocalEngineInterface
from lightanomaly.settings.schema import FleetSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.vision.detections import Image

HEARTBEAT_INTERVAL_S = 1.0
_MAX_PREVIEW_AGE_S = 4.0
"""A preview requested longer ago than this is not sent."""
_MAX_CACHED_RESULT_COUNT = 10_000
"""Number of command results kept so that a resent command is not executed twice."""
_log = logging.getLogger(__name__)


def attach_node(engine: LocalEngineInterface) -> None:
    """Register a `Node` on `engine` if a broker is configured. Call before the engine starts."""
    if (settings := engine.settings.current.fleet).broker:
        engine.add_listener(Node(engine, settings))


class Node(EventListener):
    """Publishes an engine's heartbeats and incident changes, and answers requests on its own thread."""

    def __init__(self, engine: EngineInterface, settings: FleetSettings) -> None:
        self._engine = engine
        self._transport = FleetTransport(settings, node=get_node_name(settings))
        self._change_log = ChangeLog([])
        self._published_position = ("", 0)
        self._command_errors: dict[str, str] = {}
        self._preview_request_times: dict[str, float] = {}
        self._last_error = ""
        self._is_stopping = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Load stored incidents and start the thread. Idempotent.

        The first engine event also calls this. An engine that cannot lock the state directory emits none, so
        its node never connects.
        """
        if self._thread:
            return
        try:
            alarms = self._engine.list_incidents(
                IncidentFilter(acknowledged=False), limit=100 * MAX_ACKNOWLEDGED_COUNT
            )
            stored_incidents = alarms + self._engine.list_incidents(
                IncidentFilter(acknowledged=True), limit=MAX_ACKNOWLEDGED_COUNT
            )
        except UserError as error:
            _log.warning("Consoles will not see earlier incidents: %s", error)
            stored_incidents = []
        self._change_log = ChangeLog(stored_incidents)
        self._published_position = (self._change_log.epoch, self._change_log.latest_sequence)
        self._thread = threading.Thread(target=self._run, name="fleet node", daemon=True)
        self._thread.start()

    def on_incident_changed(self, change: IncidentChange, incident: Incident, snapshot: bytes | None) -> None:
        """Record a live incident's change, and wake the thread to publish it."""
        self.start()
        if incident.live:
            self._change_log.record_change(incident.id, None if change == "deleted" else incident)
            self._transport.interrupt_receive()

    def on_health_changed(self, change: HealthChange) -> None:
        """Start the node, now that the engine is known to be running."""
        self.start()

    def close(self) -> None:
        """Publish the remaining changes and `NodeOffline`, then disconnect."""
        self._is_stopping = True
        self._transport.interrupt_receive()
        if self._thread:
            self._thread.join(3)

    def _run(self) -> None:
        next_heartbeat_at = 0.0
        while not self._is_stopping:
            received_message = self._transport.receive_message(max(0.0, next_heartbeat_at - time.monotonic()))
            try:
                if time.monotonic() >= next_heartbeat_at:
                    next_heartbeat_at = time.monotonic() + HEARTBEAT_INTERVAL_S
                    self._send_heartbeat()
                self._publish_changes()
                if received_message and isinstance(received_message.message, protocol.ConsoleRequest):
                    self._transport.send_response(
                        received_message.message, self._handle_request(received_message.message)
                    )
            except (UserError, OSError) as error:
                _log.warning("Failed to handle a console request: %s", error)
            except Exception:
                _log.exception("Failed to handle a console request")
        self._publish_changes()
        self._transport.broadcast_message(protocol.NodeOffline(stopped=True))
        self._transport.close()

    def _send_heartbeat(self) -> None:
        if (error_message := self._transport.error_message) != self._last_error:
            self._last_error = error_message
            _log.warning(
                f"Monitoring continues without the broker: {error_message}"
                if error_message
                else "Broker connection restored"
            )
        state = self._engine.get_state()
        # Source URLs never leave the node, and boxes from the last heartbeat would not match the preview.
        redacted_fields = {"source": "", "sightings": ()}
        heartbeat = protocol.Heartbeat(
            epoch=self._change_log.epoch,
            latest=self._change_log.latest_sequence,
            cameras=tuple(c.model_copy(update=redacted_fields) for c in state.cameras if not c.playback),
            # Consoles before 0.6.0 reject the kind "sleep", and all of them report a node that does sleep.
            faults=tuple(fault for fault in state.faults if fault.kind != "sleep"),
            dropped=self._transport.dropped_message_count,
        )
        self._transport.broadcast_message(heartbeat)

    def _publish_changes(self) -> None:
        while self._published_position != (self._change_log.epoch, self._change_log.latest_sequence):
            epoch, since = self._published_position
            changes = self._change_log.get_changes(
                since if epoch == self._change_log.epoch else self._change_log.latest_sequence - 1
            )
            self._published_position = (changes.epoch, changes.until)
            self._transport.broadcast_message(changes)

    def _handle_request(self, request: protocol.ConsoleRequest) -> protocol.FleetMessage:
        match request:
            case protocol.SyncRequest():
                return self._change_log.get_changes(request.since)
            case protocol.PreviewRequest():
                return self._create_preview_response(request)
            case protocol.ChunkRequest():
                return self._read_chunk(request)
        assert isinstance(request, protocol.CommandRequest)
        if request.id not in self._command_errors:
            self._command_errors[request.id] = self._execute_command(request)
            if len(self._command_errors) > _MAX_CACHED_RESULT_COUNT:
                del self._command_errors[next(iter(self._command_errors))]
        return protocol.CommandResponse(request=request.id, error=self._command_errors[request.id])

    def _execute_command(self, request: protocol.CommandRequest) -> str:
        incident = self._change_log.get_incident(getattr(request.order, "incident_id", ""))
        try:
            if not (incident and request.is_stale_for(incident)):
                self._engine.send_command(
                    request.order.model_copy(update={"by": request.order.by[:200] or "a console"})
                )
        except UserError as error:
            return str(error)[:1000]
        return ""

    def _create_preview_response(self, request: protocol.PreviewRequest) -> protocol.PreviewResponse:
        camera_id = request.camera_id
        response = protocol.PreviewResponse(camera_id=camera_id)
        now = time.monotonic()
        # The engine returns the preview produced for the previous request, however old it is.
        self._preview_request_times = {
            key: requested_at
            for key, requested_at in self._preview_request_times.items()
            if now - requested_at < _MAX_PREVIEW_AGE_S
        }
        if (
            preview := self._engine.get_preview(camera_id, request.side)
        ) and camera_id in self._preview_request_times:
            response = response.model_copy(
                update={"time": preview.time_s, "picture": _encode_optional_jpeg(preview.rgb)}
            )
        self._preview_request_times[camera_id] = now
        if not request.detail:
            return response
        input_preview, score_history = (
            self._engine.get_input_preview(camera_id),
            self._engine.get_score_history(camera_id),
        )
        return response.model_copy(
            update={
                "sg3i": _encode_optional_jpeg(input_preview.sg3i),
                "patch": _encode_optional_jpeg(input_preview.patch),
                "curve": score_history,
            }
        )

    def _read_chunk(self, request: protocol.ChunkRequest) -> protocol.ChunkResponse:
        if request.what == "picture":
            jpeg = self._engine.get_incident_snapshot(request.incident_id) or b""
            return protocol.ChunkResponse(request=request.id, size=len(jpeg), data=jpeg)
        path = self._engine.get_clip_path(request.incident_id)
        with path.open("rb") if path else io.BytesIO() as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(request.offset)
            return protocol.ChunkResponse(request=request.id, size=size, data=file.read(protocol.CHUNK_BYTES))


def _encode_optional_jpeg(rgb: Image | None) -> bytes:
    return b"" if rgb is None else encode_jpeg(rgb)
