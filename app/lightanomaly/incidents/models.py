"""Data models of incidents, faults, coverage and the audit log. Field names are stored and protocol keys."""

import uuid
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from lightanomaly.vision.detections import Box
from lightanomaly.vision.kinds import MANUAL, get_kind_spec
from lightanomaly.vision.priority import Priority, compute_rank, get_default_priority

Verdict = Literal["real", "false", "unsure"]
IncidentStatus = Literal["open", "attended", "closed"]
ClipState = Literal["none", "recording", "whole", "partial"]
ClipStream = Literal["main", "sub"]
CameraHealth = Literal["live", "offline", "frozen", "covered", "moved", "overloaded"]
FaultKind = (
    Literal["offline", "frozen", "covered", "moved", "overloaded"]
    | Literal["disk_full", "worker", "model", "notification", "node", "broker", "messages", "sleep"]
    | Literal["dark", "new_view", "unwatched", "learning"]
)
DAMAGE_TOPIC = "damaged"
"""The topic of the fault that reports a quarantined state file."""
SEVERITY_NAMES = {1: "low", 2: "medium", 3: "high", 4: "critical"}


def get_utc_now() -> datetime:
    """Return the current time as an aware UTC datetime."""
    return datetime.now(UTC)


class FrozenModel(BaseModel):
    """Base class of immutable pydantic models."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class NoteHeader(FrozenModel):
    """Time and author of the note that starts at index `offset` of `Incident.note`."""

    offset: int = Field(ge=0)
    at: AwareDatetime
    by: str


class Note(NamedTuple):
    """One note of an incident. A note from before 0.6.0 has no header."""

    text: str
    header: NoteHeader | None = None

    def format_attribution(self) -> str:
        """Return the author and the local time."""
        if not self.header:
            return "Author and time not recorded"
        return f"{self.header.by}, {self.header.at.astimezone():%Y-%m-%d %H:%M}"


class Incident(FrozenModel):
    """An alarm with its evidence and its handling by operators."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^[\w-]{1,64}$")
    number: int = 0
    """Per-machine sequence number. Sort by it, because the wall clock can be set back."""
    camera_id: str
    camera_name: str
    kind: str
    at: AwareDatetime = Field(default_factory=get_utc_now)
    score: float
    """Maximum score so far."""
    duration_s: float = 0.0
    box: Box = (0, 0, 0, 0)
    model: str = ""
    curve: tuple[tuple[float, float], ...] = ()
    """Pairs of seconds relative to the alarm and the score of this kind."""
    live: bool = True
    """False for files, the demo and the test alarm, which are not stored and trigger no notification."""
    media_s: float = 0.0
    """Media time of the alarm; the seek target in a file."""
    node: str = ""
    """Fleet node that raised the incident; empty for the local machine."""
    stayed_down: bool = False
    acknowledged_at: AwareDatetime | None = None
    acknowledged_by: str = ""
    second_contact_at: AwareDatetime | None = None
    verdict: Verdict | None = None
    classified_by: str = ""
    note: str = ""
    """The text of all notes, oldest first. It is only ever appended to."""
    note_headers: tuple[NoteHeader, ...] = ()
    closed_at: AwareDatetime | None = None
    closed_by: str = ""
    locked: bool = False
    clip: ClipState = "none"
    clip_alarm_s: float = 0.0
    """Time of the alarm from the start of the clip."""
    clip_stream: ClipStream | None = None
    """The stream that the clip comes from; None for a camera with one stream."""
    clip_fallback_cause: str | None = None
    """Why the clip comes from the sub-stream."""
    priority: Priority = Field(default_factory=lambda fields: get_default_priority(fields.get("kind", "")))
    """The camera's priority for this kind when the alarm was raised."""
    zone: str = ""
    """Name of the intrusion or loitering zone that the person was in; empty if it has none."""

    def describe_clip_fallback(self) -> str:
        """Return why the finished clip is not from the camera's main stream, or ""."""
        if self.clip_stream != "sub" or self.clip not in ("whole", "partial"):
            return ""
        return f"This clip is from the sub-stream. {self.clip_fallback_cause}."

    @property
    def detection_score(self) -> float | None:
        """`score`, or None for an incident that an operator saved, whose `score` is a placeholder."""
        return None if self.kind == MANUAL else self.score

    @property
    def status(self) -> IncidentStatus:
        """Open until acknowledged, then attended until it is closed or classified as a false alarm."""
        if self.acknowledged_at is None:
            return "open"
        return "closed" if self.closed_at or self.verdict == "false" else "attended"

    def list_notes(self) -> list[Note]:
        """Return the notes, oldest first."""
        offsets = [0, *(header.offset for header in self.note_headers), len(self.note)]
        return [
            Note(text, header)
            for header, (start, end) in zip((None, *self.note_headers), pairwise(offsets), strict=True)
            if (text := self.note[start:end].strip())
        ]

    def join_note(self, text: str) -> str:
        """Return the value of `note` after `text` is appended."""
        return f"{self.note}\n{text}" if self.note else text

    @property
    def rank(self) -> int:
        """Urgency in the alarm queue. A greater rank comes first."""
        return compute_rank(self.kind, self.priority, self.stayed_down)

    @property
    def effective_priority(self) -> Priority:
        """The priority to display. Staying down raises it to the highest."""
        return "highest" if self.stayed_down else self.priority

    @property
    def severity(self) -> int:
        """A key of SEVERITY_NAMES."""
        return 4 if self.stayed_down else get_kind_spec(self.kind).severity

    @property
    def is_exempt_from_retention(self) -> bool:
        """Whether the incident is locked, unacknowledged or classified as genuine."""
        return self.locked or self.acknowledged_at is None or self.verdict == "real"

    @property
    def priority_key(self) -> tuple[bool, int, int]:
        """Sort key of the alarm queue: live before files, then by descending rank, then oldest first."""
        return not self.live, -self.rank, self.number


class IncidentUpdate(TypedDict, total=False):
    """The fields of `Incident` that can change after creation. An absent key leaves its field unchanged."""

    score: float
    duration_s: float
    curve: tuple[tuple[float, float], ...]
    stayed_down: bool
    acknowledged_at: datetime | None
    acknowledged_by: str
    second_contact_at: datetime | None
    verdict: Verdict | None
    classified_by: str
    note: str
    note_headers: tuple[NoteHeader, ...]
    closed_at: datetime | None
    closed_by: str
    locked: bool
    clip: ClipState
    clip_alarm_s: float
    clip_stream: ClipStream | None
    clip_fallback_cause: str | None


class IncidentFilter(FrozenModel):
    """Query over incidents. An empty field matches every incident."""

    camera_ids: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    verdicts: tuple[Verdict | Literal["none"], ...] = ()
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    acknowledged: bool | None = None


class Fault(FrozenModel):
    """A malfunction of a camera or of the system."""

    kind: FaultKind
    camera_id: str = ""
    """Empty for a system-wide fault."""
    camera_name: str = ""
    message: str
    since: AwareDatetime = Field(default_factory=get_utc_now)
    quiet: bool = False
    """Low severity: the sound plays once and does not repeat."""
    acknowledged: bool = False
    node: str = ""
    topic: str = ""
    """Distinguishes concurrent faults of one kind. Released consoles reject a new kind, but ignore this."""
    cameras: dict[str, str] = Field(default_factory=dict)
    """For a recorder's fault, the names of its cameras by ID."""

    @property
    def id(self) -> str:
        """Identifier that is unique among the active faults of a fleet."""
        return f"{self.node}/{self.camera_id}/{self.kind}" + (f"/{self.topic}" if self.topic else "")

    @property
    def is_one_shot(self) -> bool:
        """Whether the fault reports a past event, and is therefore cleared by acknowledgement."""
        if self.topic == DAMAGE_TOPIC:
            return True
        return self.kind in ("new_view", "learning") or (self.kind == "unwatched" and not self.camera_id)


class HealthChange(FrozenModel):
    """Transition of a camera to a new health state."""

    camera_id: str
    camera_name: str
    state: CameraHealth
    cause: str = ""
    at: AwareDatetime = Field(default_factory=get_utc_now)


class LogEntry(FrozenModel):
    """One row of the audit log."""

    at: AwareDatetime
    who: str
    action: str
    subject: str
    detail: str


class CoverageGap(FrozenModel):
    """An interval in which a camera was not monitored."""

    start: AwareDatetime
    end: AwareDatetime
    cause: str
    """A result of `get_gap_cause`, or "not running"."""


class CameraCoverage(FrozenModel):
    """Monitored time and gaps of one camera within a time range."""

    camera_id: str
    camera_name: str
    watched_s: float
    gaps: tuple[CoverageGap, ...]
