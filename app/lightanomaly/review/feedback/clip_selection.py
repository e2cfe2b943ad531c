"""Selects the interval of video that a verdict labels."""

from collections.abc import Iterable
from typing import NamedTuple

from lightanomaly.datasets.clip import NORMAL
from lightanomaly.incidents.models import Verdict
from lightanomaly.vision.kinds import MANUAL

LEAD_IN_S, LEAD_OUT_S = 5.0, 2.0
"""Footage played before and after an event, and therefore seen by the operator."""
ALARM_DELAY_S = 1.5
"""Typical delay from the onset of an event to its alarm."""
MAX_EVENT_CLIP_S = 120.0
"""Longest part of one event that is copied into a clip."""
_MIN_CLIP_S = 1.0
"""Shortest clip that is written."""


class ReviewedEvent(NamedTuple):
    """An event or mark with its verdict, in the media time of the video that contains it."""

    kind: str
    start_s: float
    end_s: float
    verdict: Verdict | None
    is_mark: bool = False

    @property
    def onset_s(self) -> float:
        """Estimated start of the action. A mark has no alarm delay."""
        return self.start_s if self.is_mark else self.start_s - ALARM_DELAY_S


class LabeledClipRange(NamedTuple):
    """The label and bounds of a training clip, in the media time of its source."""

    label: str
    start_s: float
    end_s: float
    event_interval: tuple[float, float] | None
    """Start and end of the event, or None for a normal clip."""


def select_clip_range(
    event: ReviewedEvent, other_events: Iterable[ReviewedEvent], video_interval: tuple[float, float]
) -> LabeledClipRange | None:
    """Return the training clip for `event` within `video_interval`, or None if there is none.

    Training treats everything outside `event_interval` as normal, so the clip excludes `other_events`. A
    false alarm gives no clip while it overlaps an event that is real, unsure or unreviewed.
    """
    if event.verdict not in ("real", "false") or event.kind == MANUAL:
        return None
    onset_s, event_end_s = (
        max(event.onset_s, video_interval[0]),
        min(event.end_s, event.start_s + MAX_EVENT_CLIP_S, video_interval[1]),
    )
    start_s = max(event.start_s - LEAD_IN_S, video_interval[0])
    end_s = event_end_s if event_end_s < event.end_s else min(event_end_s + LEAD_OUT_S, video_interval[1])
    for other in other_events:
        if other.verdict == "false" or other.end_s <= start_s or other.onset_s >= end_s:
            continue
        is_overlapping = other.onset_s <= event_end_s and other.end_s >= onset_s
        if is_overlapping and other.kind == event.kind and other.verdict is None:
            # The same event, at another sensitivity.
            continue
        if is_overlapping and event.verdict == "false":
            return None
        if other.onset_s < onset_s:
            start_s = min(max(start_s, other.end_s), onset_s)
        if other.end_s > event_end_s:
            end_s = max(min(end_s, other.onset_s), event_end_s)
    if end_s - start_s < _MIN_CLIP_S:
        return None
    if event.verdict == "false":
        return LabeledClipRange(NORMAL, start_s, end_s, None)
    return LabeledClipRange(event.kind, start_s, end_s, (onset_s, event_end_s))
