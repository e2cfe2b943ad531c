"""The result of scanning one video, and its JSON form."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lightanomaly.vision.coverage import UNREADABLE, Gap
from lightanomaly.vision.events import Event
from lightanomaly.vision.rotation import Rotation

ScanStatus = Literal["ok", "partial", "failed"]


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, rounded down so that only 1.0 reads 100%."""
    return f"{math.floor(fraction * 100)}%"


@dataclass(frozen=True, slots=True)
class BaselineStatus:
    """Progress of the motion baseline in one video. `unusual` raises no event until it is complete."""

    learned_fraction: float
    ready_s: float | None
    """Media time at which the baseline became complete, or None if it never did."""

    @property
    def was_suppressed(self) -> bool:
        """Whether `unusual` could not alarm during some of the video."""
        return self.ready_s != 0


@dataclass(frozen=True, slots=True)
class ScanResult:
    """The events, peak scores and read status of one video. Times are seconds from its first frame."""

    path: Path
    status: ScanStatus
    duration_s: float = 0.0
    analyzed_s: float = 0.0
    peak_scores: dict[str, float] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    error: str | None = None
    skipped_intervals: tuple[tuple[float, float], ...] = ()
    """Static intervals that were not fully decoded. They count towards `analyzed_s`."""
    baseline_status: BaselineStatus | None = None
    """None unless the kind `unusual` is enabled."""
    is_frame_rate_too_low: bool = False
    """In some or all of the video, the frame rate is too low to detect most events."""
    gaps: tuple[Gap, ...] = ()
    """The parts of `duration_s` that do not count towards `analyzed_s`, in time order."""
    is_verified: bool = False
    """The verifier decided every candidate."""
    verifier_error: str = ""
    """Why the verifier, although enabled, did not."""
    rotation: Rotation = 0
    """The rotation with which the frames were analyzed. Boxes are in the unrotated frame."""

    @property
    def skipped_s(self) -> float:
        """Total duration of `skipped_intervals`."""
        return sum(end - start for start, end in self.skipped_intervals)

    @property
    def readable_s(self) -> float:
        """The duration without the unreadable gaps."""
        return self.duration_s - sum(gap.end_s - gap.start_s for gap in self.gaps if gap.cause == UNREADABLE)

    def to_json(self) -> dict[str, Any]:
        """Return the object that `scan --json` prints. Its keys are a public format."""
        fields: dict[str, Any] = {
            "path": str(self.path),
            "status": self.status,
            "duration_s": round(self.duration_s, 3),
            "analysed_s": round(self.analyzed_s, 3),
            "gaps": [
                {"start_s": round(gap.start_s, 3), "end_s": round(gap.end_s, 3), "cause": gap.cause}
                for gap in self.gaps
            ],
            "passed_over_s": round(float(self.skipped_s), 3),
            "passed_over": [[round(start, 3), round(end, 3)] for start, end in self.skipped_intervals],
            "peak": {kind: round(score, 4) for kind, score in self.peak_scores.items()},
            "events": [
                {
                    "kind": event.kind,
                    "start_s": round(event.start_s, 3),
                    "end_s": round(event.end_s, 3),
                    "score": round(event.score, 4),
                    "box": [round(edge, 3) for edge in event.box],
                    "stayed_down": event.stayed_down,
                }
                for event in self.events
            ],
            "verified": self.is_verified,
            "error": self.error,
        }
        if self.is_frame_rate_too_low:
            fields["too_slow"] = True
        if self.rotation:
            fields["rotation"] = self.rotation
        if self.baseline_status:
            ready_s = self.baseline_status.ready_s
            fields["unusual_learned"] = math.floor(self.baseline_status.learned_fraction * 1000) / 1000
            fields["unusual_ready_s"] = ready_s and round(ready_s, 3)
        return fields
