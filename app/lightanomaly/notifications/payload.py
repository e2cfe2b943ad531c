"""The notification model and its JSON and text renderings."""

import socket
import uuid
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, Field

from lightanomaly.incidents.models import FrozenModel, get_utc_now

NotificationType = Literal[
    "incident", "stayed_down", "unacknowledged", "acknowledged", "fault", "recovered", "test"
]


class DeliveryError(Exception):
    """A delivery failed. The message gives the cause and contains no secret part of the URL."""


class CameraSummary(NamedTuple):
    """State of one camera as published over MQTT."""

    id: str
    name: str
    state: str
    alarm: str | None
    """Kind of the highest-priority unacknowledged alarm."""


class Notification(FrozenModel):
    """One outbound message. Its field names are documented JSON keys."""

    version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Constant across retries, so that receivers can deduplicate."""
    type: NotificationType
    at: AwareDatetime = Field(default_factory=get_utc_now)
    machine: str = Field(default_factory=socket.gethostname)
    camera_id: str = ""
    camera: str = ""
    kind: str = ""
    incident_id: str = ""
    score: float | None = None
    severity: str = ""
    priority: str = ""
    zone: str = ""
    detail: str = ""

    @property
    def title(self) -> str:
        """Single-line summary."""
        location, kind = self.camera or self.machine, self.kind.replace("_", " ")
        location += f" ({self.zone})" if self.zone else ""
        title = {
            "incident": f"Alarm: {kind} at {location}",
            "stayed_down": f"Alarm: still down after a fall at {location}",
            "unacknowledged": f"Nobody has answered: {kind} at {location}",
            "acknowledged": f"Acknowledged: {kind} at {location}",
            "fault": f"Fault at {location}: {kind}",
            "recovered": f"Video restored at {location}"
            if self.kind == "offline"
            else f"Fault cleared at {location}: {kind}",
            "test": f"Test from LightAnomaly on {location}",
        }[self.type]
        return " ".join(title.split())  # Collapse line breaks to prevent header injection.

    @property
    def body(self) -> str:
        """Plain-text message. It includes the event time, because delivery can be delayed."""
        lines = [self.title, self.detail, f"Time: {self.at.astimezone():%Y-%m-%d %H:%M:%S %Z}"]
        if self.score is not None:
            lines.append(f"Score: {self.score:.2f}")
        return "\n".join([*filter(None, lines), f"Machine: {self.machine}"])

    def build_payload(self) -> dict[str, object]:
        """Return the JSON object: all fields, plus the title as `text`."""
        return {**self.model_dump(mode="json"), "text": self.title}
