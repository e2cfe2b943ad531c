"""Messages between the engine and a shard. Each `ShardRequest` gets exactly one `ShardResponse`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lightanomaly.incidents.clip_encoding import EncodedClip
from lightanomaly.incidents.coverage_store import ScoreSample
from lightanomaly.incidents.dispatcher import IncidentChange
from lightanomaly.incidents.models import Incident, IncidentUpdate
from lightanomaly.inference.verifier.jobs import JobPriority, JobResult
from lightanomaly.live.analysis.output import LatestDetections, ScorePoint
from lightanomaly.live.analysis.stats import StatsDelta
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import CameraState, LastPreview, ModelInputPreview, PreviewImage
from lightanomaly.live.source_config import SourceConfig
from lightanomaly.video.stream.properties import StreamProperties
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.tamper.detector import TamperState

CameraKey = int
"""Identifies one opening of a camera, so that messages for an earlier opening do not reach it."""


@dataclass(frozen=True)
class CameraAssignment:
    """Configuration of one camera, sent when the camera is added or its configuration changes."""

    config: SourceConfig
    should_replace_baseline: bool
    """Whether the baseline in `config` replaces the one that the shard has updated online."""


@dataclass
class ShardRequest:
    """Engine-to-shard message."""

    camera_keys: list[CameraKey]
    """All cameras that must be open. The shard closes any other."""
    is_shedding_load: bool
    is_final: bool
    assignments: dict[CameraKey, CameraAssignment] = field(default_factory=dict)
    preview_sizes_px: dict[CameraKey, int] = field(default_factory=dict)
    input_preview_keys: list[CameraKey] = field(default_factory=list)
    accepted_view_keys: list[CameraKey] = field(default_factory=list)
    reraise_results: list[Incident | None] = field(default_factory=list)
    """One result for each `IncidentReraised` in the previous response."""
    job_results: dict[int, JobResult] = field(default_factory=dict)
    """By `JobSubmitted.job_id`."""
    rewind_limits_bytes: dict[CameraKey, int] = field(default_factory=dict)
    rewind_intervals: dict[CameraKey, tuple[float, float]] = field(default_factory=dict)
    """The `time.time()` interval to copy from a camera's rewind buffer."""


@dataclass(frozen=True)
class CameraStatus:
    """Connection and tamper status of a camera."""

    state: CameraState = "connecting"
    error_message: str = ""
    tamper_state: TamperState = "clear"
    reference_error: str = ""
    has_received_frame: bool = False
    frame_size: tuple[int, int] | None = None
    stream_properties: StreamProperties = field(default_factory=StreamProperties)
    main_stream_error: str = field(default="", kw_only=True)
    detected_rotation: Rotation = field(default=0, kw_only=True)


@dataclass(frozen=True)
class CameraUpdate:
    """Analysis output and statistics of a camera since the previous response."""

    stats_delta: StatsDelta
    latest_detections: LatestDetections
    has_recent_motion: bool
    score_points: list[ScorePoint]
    """Score history entries added since the previous response."""
    alarm_markers: list[tuple[float, str]]
    dismissed_peaks: list[tuple[float, str, float]]


@dataclass(frozen=True)
class IncidentCreated:
    """Forwarded call of `IncidentSink.create_incident`."""

    incident: Incident
    jpeg: bytes | None


@dataclass(frozen=True)
class IncidentUpdated:
    """Forwarded call of `IncidentSink.update_incident`."""

    incident_id: str
    update: IncidentUpdate


@dataclass(frozen=True)
class IncidentReraised:
    """Forwarded call of `IncidentSink.reraise_alarm`."""

    incident_id: str
    change: IncidentChange
    update: IncidentUpdate | None


@dataclass(frozen=True)
class JobSubmitted:
    """Forwarded call of `JobRunner.submit_job`."""

    job_id: int
    job: Callable[[], object]
    priority: JobPriority


ShardEvent = (
    JobSubmitted | IncidentCreated | IncidentUpdated | IncidentReraised | EncodedClip | logging.LogRecord
)


@dataclass
class ShardResponse:
    """Shard-to-engine message. Contains only changes since the previous response."""

    events: list[ShardEvent]
    scores: list[ScoreSample]
    error_message: str
    statuses: dict[CameraKey, CameraStatus] = field(default_factory=dict)
    updates: dict[CameraKey, CameraUpdate] = field(default_factory=dict)
    previews: dict[CameraKey, PreviewImage] = field(default_factory=dict)
    input_previews: dict[CameraKey, ModelInputPreview] = field(default_factory=dict)
    last_previews: dict[CameraKey, LastPreview] = field(default_factory=dict)
    """Of cameras that have gone offline."""
    baseline_arrays: dict[CameraKey, dict[str, Any]] = field(default_factory=dict)
    rewind_recordings: dict[CameraKey, RewindRecording | None] = field(default_factory=dict)
