"""A console's record of one node: its cameras, liveness and synchronization position."""

import math
from collections import deque

from lightanomaly.fleet.protocol import Heartbeat
from lightanomaly.incidents.models import Fault
from lightanomaly.live.api.snapshots import CameraSnapshot

HEARTBEAT_TIMEOUT_S = 10.0
"""Time without a heartbeat after which a node is offline."""
_DUPLICATE_NAME_FAULT_S = 30.0
"""How long the duplicate-name fault lasts after the last repeated epoch."""


def qualify_camera_id(node: str, camera_id: str) -> str:
    """Return the site-wide id of a node's camera."""
    return f"{node}/{camera_id}"


def split_camera_id(camera_id: str) -> tuple[str, str]:
    """Split a site-wide id into (node, local id). The node is empty for a local camera."""
    node, separator, local_id = camera_id.partition("/")
    return (node, local_id) if separator else ("", camera_id)


class RemoteNode:
    """State of one node as seen by a console. Every `now` is a `time.monotonic()` value."""

    def __init__(self, name: str, now: float) -> None:
        self.name = name
        self.cameras: tuple[CameraSnapshot, ...] = ()
        self.faults: tuple[Fault, ...] = ()
        self.epoch, self.cursor = "", 0
        """Every change of `epoch` up to sequence number `cursor` has been stored."""
        self.unconfirmed_ids: set[str] | None = None
        """Stored incidents that the node has not yet sent in this epoch; None once synchronized."""
        self.has_unsaved_incidents = False
        """Whether writing some of its incidents to the replica store has failed."""
        self.sync_requested_at = -math.inf
        self.dropped_message_count = 0
        self._last_heartbeat_at, self._timeout_reset_at = -math.inf, now
        self._offline_reason = ""
        self._past_epochs: deque[str] = deque(maxlen=8)
        self._duplicate_name_until = -math.inf
        self._offline_camera_cache: tuple[object, tuple[CameraSnapshot, ...]] = (None, ())

    def apply_heartbeat(self, heartbeat: Heartbeat) -> None:
        """Replace the cameras and faults with those of `heartbeat`, under site-wide ids."""
        self.dropped_message_count = heartbeat.dropped
        self.cameras = tuple(
            camera.model_copy(
                update={"id": qualify_camera_id(self.name, camera.id), "node": self.name, "playback": None}
            )
            for camera in heartbeat.cameras
        )
        self.faults = tuple(
            fault.model_copy(
                update={
                    "node": self.name,
                    "camera_id": fault.camera_id and qualify_camera_id(self.name, fault.camera_id),
                }
            )
            for fault in heartbeat.faults
        )

    def start_epoch(self, epoch: str, now: float) -> None:
        """Reset the cursor for a new epoch. A repeated epoch means that two machines share this node name."""
        if epoch in self._past_epochs:
            self._duplicate_name_until = now + _DUPLICATE_NAME_FAULT_S
        self._past_epochs.append(self.epoch)
        self.epoch, self.cursor, self.sync_requested_at = epoch, 0, -math.inf

    def mark_alive(self, now: float) -> None:
        """Record a heartbeat received at `now`."""
        self._last_heartbeat_at, self._offline_reason = now, ""

    def reset_timeout(self, now: float) -> None:
        """Restart the heartbeat timeout, while the console is disconnected and can receive no heartbeat."""
        self._timeout_reset_at = now

    def mark_offline(self, was_stopped: bool) -> None:
        """Record a `NodeOffline` message. `was_stopped` distinguishes a clean shutdown."""
        self._offline_reason = "was stopped" if was_stopped else "has died or is cut off"

    def is_alive(self, now: float) -> bool:
        """Return whether the node is online and sent a heartbeat within the timeout."""
        return not self._offline_reason and now - self._last_heartbeat_at < HEARTBEAT_TIMEOUT_S

    def get_fault_message(self, now: float) -> str:
        """Return the operator's message for an offline or duplicate node; empty if there is no fault."""
        if (
            self._offline_reason
            or now - max(self._last_heartbeat_at, self._timeout_reset_at) >= HEARTBEAT_TIMEOUT_S
        ):
            reason = self._offline_reason or "is silent"
            return f"Node {self.name} {reason}: its alarms do not reach this console"
        if now < self._duplicate_name_until:
            return f"Two machines are both named {self.name}: give each its own fleet.node setting"
        return ""

    def get_offline_cameras(self, error_message: str) -> tuple[CameraSnapshot, ...]:
        """Return the cameras without scores, as offline, or as connecting if `error_message` is empty."""
        if self._offline_camera_cache[0] != (self.cameras, error_message):
            offline_fields: dict[str, object] = {
                "state": "offline" if error_message else "connecting",
                "cause": error_message,
                "scores": {},
                "motion": 0.0,
            }
            cameras = tuple(c.model_copy(update=offline_fields | {"analysed_hz": 0.0}) for c in self.cameras)
            self._offline_camera_cache = ((self.cameras, error_message), cameras)
        return self._offline_camera_cache[1]
