"""Read-only views of the engine's state. The field names of the pydantic models are fleet protocol keys."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from lightanomaly.incidents.models import CameraHealth, Fault, FrozenModel, Incident
from lightanomaly.settings.schema import DetectionSettings, Schedule
from lightanomaly.video.stream.properties import StreamProperties
from lightanomaly.vision.coverage import LIGHTS_OUT, get_gap_cause
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.rotation import Rotation

CameraState = CameraHealth | Literal["connecting", "playing", "paused", "ended", "failed"]
ArmingState = Literal["armed", "disarmed", "snoozed", "off schedule"]


class TrackedBox(FrozenModel):
    """Bounding box and per-kind scores of one track."""

    track: int
    box: Box
    scores: dict[str, float]


class PlaybackSnapshot(FrozenModel):
    """Playback position and speed of an open file."""

    position_s: float
    duration_s: float | None
    speed: float
    too_slow: bool = False


class CameraSnapshot(FrozenModel):
    """State of one camera or open file."""

    id: str
    name: str
    source: str = ""
    """URL or path with credentials redacted."""
    node: str = ""
    """Fleet node that analyzes the camera; empty for the local machine."""
    saved: bool = False
    state: CameraState = "connecting"
    cause: str = ""
    """Human-readable explanation of an unhealthy state."""
    duty: ArmingState = "armed"
    snoozed_s: float = 0.0
    """Remaining time of a snooze of the whole camera."""
    kind_duty: dict[str, ArmingState] = Field(default_factory=dict)
    """Arming state of each enabled kind. Empty from a node before 0.6.0."""
    kind_snoozed_s: dict[str, float] = Field(default_factory=dict)
    """Remaining time of each kind that has a snooze of its own."""
    schedule: Schedule = ()
    """Applies to each kind whose rule sets no schedule."""
    size: tuple[int, int] | None = None
    stream: StreamProperties = StreamProperties()
    """What the camera delivers. Unknown for a file, and from a node before 0.6.0."""
    model: str = ""
    watch: DetectionSettings = DetectionSettings()
    thresholds: dict[str, float] = Field(default_factory=dict)
    """Alarm threshold of each enabled kind."""
    scores: dict[str, float] = Field(default_factory=dict)
    sightings: tuple[TrackedBox, ...] = ()
    motion: float = 0.0
    learned: float | None = None
    """Completeness of the motion baseline from 0 to 1; None unless `unusual` uses one."""
    teaching: float | None = None
    """Progress of a running baseline fit from 0 to 1; otherwise None."""
    analysed_hz: float = 0.0
    dropped: int = 0
    lag_p95_s: float = 0.0
    playback: PlaybackSnapshot | None = None
    """None for a live camera."""
    has_active_kinds: bool = True
    """Whether any kind can raise an alarm."""
    awaiting_baseline: bool = False
    """`unusual` is the only armed kind, and its motion baseline is incomplete."""
    detected_rotation: Rotation = 0
    """Clockwise degrees that are applied for analysis unless `watch.rotate` is set."""
    instructions: str = ""
    """What to do when this camera alarms."""
    lights_out: bool = False
    """The image is black, and the camera's settings expect that."""

    @property
    def gap_cause(self) -> str:
        """Why a live camera does not count as analyzed at present; empty if it does."""
        video_cause: str = "" if self.state == "live" else self.state
        if self.lights_out and self.state == "covered":
            video_cause = LIGHTS_OUT
        return get_gap_cause(video_cause, self.has_active_kinds, self.duty, self.awaiting_baseline)


class EngineState(FrozenModel):
    """Cameras, alarms and faults at one point in time."""

    cameras: tuple[CameraSnapshot, ...] = ()
    alarms: tuple[Incident, ...] = ()
    """Unacknowledged incidents, highest priority first."""
    recent: tuple[Incident, ...] = ()
    """Recently acknowledged incidents, newest first."""
    faults: tuple[Fault, ...] = ()
    muted_s: float = 0.0
    """Remaining mute time."""
    revision: int = 0
    """Changes whenever any incident changes."""


class ScoreHistory(FrozenModel):
    """Recent per-kind scores of one source, indexed by media time in seconds."""

    times: tuple[float, ...] = ()
    scores: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    alarms: tuple[tuple[float, str], ...] = ()
    """Media time and kind of each alarm."""
    dismissed: tuple[tuple[float, str, float], ...] = ()
    """Media time, kind and first-stage score of each peak that the verifier dismissed."""


class TuningRecommendation(FrozenModel):
    """Advice for the camera and kind with the most false alarms. `text` states its cost."""

    camera_id: str
    camera_name: str
    kind: str
    false_alarms: int
    since: AwareDatetime
    text: str


@dataclass(frozen=True, slots=True)
class PreviewImage:
    """RGB preview with privacy zones masked. The same instance is returned until a newer one exists."""

    rgb: Image
    time_s: float


@dataclass(frozen=True, slots=True)
class LastPreview:
    """The last frame that an offline camera sent, as RGB with privacy zones masked."""

    rgb: Image
    received_at: datetime


@dataclass(frozen=True, slots=True)
class ModelInputPreview:
    """Latest model input (SG3I image and patch) as RGB."""

    sg3i: Image | None = None
    patch: Image | None = None
