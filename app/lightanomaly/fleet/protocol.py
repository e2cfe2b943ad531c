"""Wire protocol between nodes and consoles: JSON objects with a `version` and a `type`.

Field names and `type` values are the wire format. Renaming one breaks sites that mix versions.
"""

import math
import uuid
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from lightanomaly.incidents.models import Fault, FrozenModel, Incident
from lightanomaly.live.api import commands
from lightanomaly.live.api.snapshots import CameraSnapshot, ScoreHistory
from lightanomaly.settings.schema import MAX_CAMERA_COUNT

MAX_MESSAGE_BYTES = 4 << 20
MAX_PREVIEW_SIZE_PX = 960
CHUNK_BYTES = 256 << 10
MAX_FILE_BYTES = 1 << 30
MAX_INCIDENTS_PER_MESSAGE = 50
"""Page size of `IncidentChanges`."""

Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Count = Annotated[int, Field(ge=0, lt=1 << 53)]
RemoteIncidentCommand = (
    commands.AcknowledgeIncident
    | commands.SetVerdict
    | commands.CloseIncident
    | commands.LockIncident
    | commands.DeleteIncident
)
RemoteCommand = (
    RemoteIncidentCommand
    | commands.SetArmed
    | commands.SnoozeCamera
    | commands.SnoozeKind
    | commands.ConfigureDetection
    | commands.AcknowledgeFault
)
"""Commands that a node accepts. None carries a URL or path, so broker users cannot make a node open one."""


def generate_token() -> str:
    """Return a random identifier for a request, console or epoch."""
    return uuid.uuid4().hex


class FleetMessage(FrozenModel):
    """Base class of all messages. Bytes are encoded as base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    version: Literal[1] = 1


class Heartbeat(FleetMessage):
    """Periodic report of a node's cameras and faults."""

    type: Literal["status"] = "status"
    epoch: Token
    latest: Count
    """Sequence number of the latest change in the node's change log, within `epoch`."""
    cameras: tuple[CameraSnapshot, ...] = Field(max_length=4 * MAX_CAMERA_COUNT)
    faults: tuple[Fault, ...] = Field(max_length=16 * MAX_CAMERA_COUNT)
    dropped: Count = 0


class NodeOffline(FleetMessage):
    """Sent by a node at shutdown (`stopped` is true), or by the broker as the node's last will."""

    type: Literal["gone"] = "gone"
    stopped: bool = False


class IncidentChanges(FleetMessage):
    """Current state of the incidents whose last change has a sequence number in (`since`, `until`]."""

    type: Literal["changes"] = "changes"
    epoch: Token
    since: Count
    until: Count
    latest: Count
    incidents: tuple[Incident, ...] = Field(max_length=MAX_INCIDENTS_PER_MESSAGE)
    deleted: tuple[Token, ...] = Field(max_length=MAX_INCIDENTS_PER_MESSAGE)


class ConsoleRequest(FleetMessage):
    """Base class of requests. The response is published to `console`."""

    console: Token
    id: Token = Field(default_factory=generate_token)


class SyncRequest(ConsoleRequest):
    """Requests the `IncidentChanges` after sequence number `since`."""

    type: Literal["sync"] = "sync"
    since: Count


class PreviewRequest(ConsoleRequest):
    """Requests a `PreviewResponse`.

    `side` is the longer side of the image in pixels. `detail` adds the model inputs and score history.
    """

    type: Literal["look"] = "look"
    camera_id: str = Field(max_length=200)
    side: int = Field(ge=16, le=MAX_PREVIEW_SIZE_PX)
    detail: bool = False


class PreviewResponse(FleetMessage):
    """A camera's preview. Images are JPEG, and empty if unavailable."""

    type: Literal["view"] = "view"
    camera_id: str
    time: float = 0.0
    picture: bytes = b""
    sg3i: bytes = b""
    patch: bytes = b""
    curve: ScoreHistory = ScoreHistory()


class ChunkRequest(ConsoleRequest):
    """Requests a `ChunkResponse` with an incident's snapshot, or with its clip from byte `offset`."""

    type: Literal["fetch"] = "fetch"
    incident_id: Token
    what: Literal["picture", "clip"]
    offset: int = Field(default=0, ge=0, le=MAX_FILE_BYTES)


class ChunkResponse(FleetMessage):
    """One chunk of a snapshot or clip."""

    type: Literal["chunk"] = "chunk"
    request: Token
    size: int = Field(ge=0, le=MAX_FILE_BYTES)
    """Size of the complete file in bytes; 0 if there is no file."""
    data: bytes


class CommandRequest(ConsoleRequest):
    """Requests execution of a command, answered by `CommandResponse`. A node executes each `id` once."""

    type: Literal["do"] = "do"
    order: Annotated[RemoteCommand, Field(discriminator="do")]
    seen_down: bool = False
    """Whether the incident had `stayed_down` set when the operator issued the command."""

    def is_stale_for(self, incident: Incident) -> bool:
        """Return whether this acknowledges a fall whose later person-down alarm the operator has not seen."""
        return (
            isinstance(self.order, commands.AcknowledgeIncident)
            and incident.stayed_down
            and not self.seen_down
        )


class CommandResponse(FleetMessage):
    """Result of a `CommandRequest`. `error` is empty on success."""

    type: Literal["done"] = "done"
    request: Token
    error: str = Field(default="", max_length=1000)


NODE_MESSAGE_ADAPTER: TypeAdapter[FleetMessage] = TypeAdapter(
    Annotated[
        Heartbeat | NodeOffline | IncidentChanges | PreviewResponse | ChunkResponse | CommandResponse,
        Field(discriminator="type"),
    ]
)
CONSOLE_MESSAGE_ADAPTER: TypeAdapter[FleetMessage] = TypeAdapter(
    Annotated[SyncRequest | PreviewRequest | ChunkRequest | CommandRequest, Field(discriminator="type")]
)


def encode_message(message: FleetMessage) -> bytes:
    """Serialize `message` as UTF-8 JSON."""
    return message.model_dump_json().encode()


def decode_message(payload: bytes, adapter: TypeAdapter[FleetMessage]) -> FleetMessage:
    """Parse and validate `payload` as one of the message types of `adapter`.

    Raises:
        ValueError: The payload is too large, malformed, of another version, or has an invalid value.
    """
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"payload of {len(payload)} bytes exceeds {MAX_MESSAGE_BYTES} bytes")
    message = adapter.validate_json(payload)
    if "version" not in message.model_fields_set:
        raise ValueError("the message has no version field")
    if not _has_valid_values(message):
        raise ValueError("non-finite number, year outside 1970-2999, or score series of unequal length")
    return message


def _has_valid_values(message: FleetMessage) -> bool:
    """Reject values that pass type validation but break the window: NaN, extreme years, unequal series."""
    numbers: list[float] = []
    years: list[int] = []
    match message:
        case Heartbeat():
            years = [fault.since.year for fault in message.faults]
            for camera in message.cameras:
                numbers += (
                    *camera.scores.values(),
                    *camera.thresholds.values(),
                    camera.snoozed_s,
                    *camera.kind_snoozed_s.values(),
                    camera.motion,
                    camera.lag_p95_s,
                )
                numbers += (camera.analysed_hz, camera.learned or 0, camera.teaching or 0)
        case IncidentChanges():
            for incident in message.incidents:
                numbers += (
                    incident.score,
                    incident.duration_s,
                    incident.clip_alarm_s,
                    *incident.box,
                    *(x for point in incident.curve for x in point),
                )
                years += (incident.at.year, (incident.acknowledged_at or incident.at).year)
                years += (
                    (incident.closed_at or incident.at).year,
                    *(h.at.year for h in incident.note_headers),
                )
        case PreviewResponse(curve=curve):
            if any(len(scores) != len(curve.times) for scores in curve.scores.values()):
                return False
            numbers = [message.time, *curve.times]
    return math.isfinite(sum(numbers)) and all(1970 <= year < 3000 for year in years)
