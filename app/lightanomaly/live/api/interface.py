"""The interfaces through which the UI accesses the live engine."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from lightanomaly.access.control import AccessControl
from lightanomaly.incidents.dispatcher import EventListener
from lightanomaly.incidents.history import IncidentHistory
from lightanomaly.incidents.models import Fault, Incident, IncidentFilter
from lightanomaly.live.api.commands import Command
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import (
    EngineState,
    LastPreview,
    ModelInputPreview,
    PreviewImage,
    ScoreHistory,
    TuningRecommendation,
)
from lightanomaly.settings.store import SettingsStore
from lightanomaly.vision.detections import Image
from lightanomaly.vision.event_counts import AlarmCounts


class EngineInterface(Protocol):
    """Operations that work for any camera, whether it runs on this machine or on a fleet node.

    Thread-safe. Only `get_clip_path` may block on the network. Previews are rendered only on request.
    """

    def get_state(self) -> EngineState:
        """Return the current cameras, alarms and faults."""

    def send_command(self, command: Command) -> None:
        """Execute a command. Raises UserError if it is rejected."""

    def get_preview(self, camera_id: str, max_size_px: int) -> PreviewImage | None:
        """Return the latest preview and request the next at `max_size_px`. None while offline."""

    def get_last_preview(self, camera_id: str) -> LastPreview | None:
        """Return the last frame of an offline camera. None if it sent none, or is on another machine."""

    def get_input_preview(self, camera_id: str) -> ModelInputPreview:
        """Return the latest model input and request further updates."""

    def get_score_history(self, camera_id: str) -> ScoreHistory:
        """Return the recent scores and alarm markers of a source."""

    def list_incidents(self, query: IncidentFilter, limit: int = 200, offset: int = 0) -> list[Incident]:
        """Return stored incidents that match `query`, newest first."""

    def get_incident_snapshot(self, incident_id: str) -> bytes | None:
        """Return the incident's JPEG snapshot, if it has one."""

    def get_clip_path(self, incident_id: str) -> Path | None:
        """Return the local path of the incident's clip, if it has one."""


class WindowState(NamedTuple):
    """What the window shows in addition to the local engine's own state."""

    has_remote_cameras: bool
    fleet_faults: tuple[Fault, ...]
    """The console's faults for nodes and the broker."""


class LocalEngineInterface(EngineInterface, Protocol):
    """Additional operations that only the engine in this process provides. Thread-safe."""

    @property
    def settings(self) -> SettingsStore:
        """This machine's settings. The engine applies each change."""

    @property
    def access(self) -> AccessControl:
        """Who is signed in on this machine, and what they may do."""

    @property
    def is_files_only(self) -> bool:
        """Whether this engine accepts only files, because another engine runs the cameras."""

    @property
    def shared_model(self) -> str:
        """Model for sources without their own. Empty means the default model."""

    @property
    def operator_name(self) -> str:
        """Actor recorded in the audit log for local commands."""

    @property
    def history(self) -> IncidentHistory:
        """Read-only queries over stored incidents, coverage and the audit log."""

    def add_listener(self, listener: EventListener) -> None:
        """Subscribe a listener to incident, health and fault events."""

    def set_window_state(self, state: WindowState) -> None:
        """Keep the screen on while cameras are monitored, and notify destinations of the fleet's faults."""

    def open_source(self, source: str, name: str | None = None) -> str:
        """Open a file, stream or webcam without saving it and return its ID. Raises UserError."""

    def batch_incident_changes(self) -> AbstractContextManager[None]:
        """Return a context whose incident commands are stored together. No new alarm is raised within it."""

    def get_rewind_recording(self, camera_id: str, since: float, until: float) -> RewindRecording | None:
        """Return a local camera's buffered video between two `time.time()` values, if any. May block."""

    def save_rewind_incident(self, recording: RewindRecording, position_s: float) -> Incident:
        """Raise an acknowledged incident with a clip around `position_s`. Raises UserError. Slow."""

    def get_reference_view(self, camera_id: str) -> Image | None:
        """Return the gray thumbnail against which a local camera's tampering is detected, if it has one."""

    def count_alarms_by_sensitivity(self, camera_id: str) -> AlarmCounts:
        """Return each kind's alarm count at each sensitivity over the last day. Slow."""

    def get_recommendation(self) -> TuningRecommendation | None:
        """Return a recommendation for the camera with the most false alarms, if any. Slow."""


class ThreadHandle(Protocol):
    """The subset of `threading.Thread` that the engine uses."""

    def is_alive(self) -> bool:
        """Return whether the thread is running."""

    def join(self, timeout: float | None = None) -> None:
        """Wait up to `timeout` seconds for the thread to exit."""


ThreadFactory = Callable[[Callable[[], None]], ThreadHandle]
"""Starts a thread that runs the given function. The UI passes a factory that creates QThreads."""
