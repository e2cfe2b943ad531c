"""Matching of predictions to ground truth. No I/O, so stored predictions can be matched at any threshold."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lightanomaly.datasets.clip import ANY_KIND_LABELS, EVENT_TOLERANCE_S, NORMAL, LabeledClip
from lightanomaly.utils.intervals import Interval, contains_time, subtract_intervals
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import Event, find_events
from lightanomaly.vision.kinds import PERSON_DOWN
from lightanomaly.vision.probability import to_logit, to_probability

_PROBABILITY_EPSILON = 1e-7
"""Probabilities are clamped this far from 0 and 1, to keep logits finite."""


@dataclass(frozen=True, slots=True)
class ClipPredictions:
    """A model's scores for one clip, before thresholding."""

    clip: LabeledClip
    records: Sequence[TrackScores]
    duration_s: float
    """Duration of the clip, including `gap_intervals`."""
    status: Literal["ok", "partial", "failed"] = "ok"
    error: str | None = None
    was_fitting_baseline: bool = False
    """Whether `unusual` was inactive for part of the clip because its motion baseline was incomplete."""
    is_verified: bool = False
    verifier_error: str = ""
    """Why the verifier, although enabled, did not decide every candidate."""
    gap_intervals: Sequence[Interval] = ()
    """Time that was not analyzed."""


@dataclass(frozen=True, slots=True)
class EventMatch:
    """A labeled event and the alarm that detected it."""

    interval: Interval | None
    """None if the label applies to the entire clip."""
    alarm: Event | None
    """The first matching alarm, or None if the event was missed."""
    peak_score: float
    """Highest score of a matching kind within the tolerance of the interval."""


@dataclass(frozen=True, slots=True)
class ClipEvaluation:
    """The result of matching one clip's alarms to its ground truth."""

    clip: LabeledClip
    events: tuple[Event, ...]
    matches: tuple[EventMatch, ...]
    """One for each labeled event."""
    false_alarms: tuple[Event, ...]
    normal_s: float
    """Duration in which an alarm counts as a false alarm."""
    margins: Mapping[str, float]
    """Peak score by kind, near the labeled intervals if any, shifted so that the threshold is at 0.5."""
    accepts_any_kind: bool

    @property
    def has_alarm(self) -> bool:
        """Whether the clip is a true positive (event clip) or a false positive (normal clip)."""
        return any(match.alarm for match in self.matches) if self.clip.is_event else bool(self.events)

    @property
    def is_correct(self) -> bool:
        """Whether the clip is a true positive or a true negative."""
        return self.has_alarm == self.clip.is_event

    def get_margin(self, label: str) -> float:
        """Return the highest margin of the kinds that match `label`; 0.5 or more is an alarm."""
        return max(
            (
                margin
                for kind, margin in self.margins.items()
                if kind_matches_label(label, kind, self.accepts_any_kind)
            ),
            default=0.0,
        )


def kind_matches_label(label: str, kind: str, accepts_any_kind: bool) -> bool:
    """Return whether an alarm of `kind` counts for a clip with `label`."""
    return accepts_any_kind or label == kind or label in (*ANY_KIND_LABELS, NORMAL)


def compute_logit(probability: float) -> float:
    """Return the logit of a probability, clamped to a finite value."""
    probability = min(max(probability, _PROBABILITY_EPSILON), 1 - _PROBABILITY_EPSILON)
    return to_logit(probability, epsilon=0)


def shift_probability(probability: float, logit_offset: float) -> float:
    """Return the probability whose logit is higher by `logit_offset`."""
    return to_probability(compute_logit(probability) + logit_offset)


def match_to_ground_truth(
    predictions: ClipPredictions, thresholds: Mapping[str, float], accepts_any_kind: bool = False
) -> ClipEvaluation:
    """Derive alarms from the predictions, and classify them as detections or false alarms.

    Args:
        thresholds: Probability threshold by kind.
        accepts_any_kind: Whether an alarm matches an event of any label, as for a two-class model.
    """
    clip = predictions.clip
    events = tuple(find_events(predictions.records, thresholds))
    alarms = events
    if clip.label == PERSON_DOWN and PERSON_DOWN in thresholds and not accepts_any_kind:
        # After a fall this score escalates the fall instead of raising an event, so it is debounced alone.
        alarms = tuple(find_events(predictions.records, {PERSON_DOWN: thresholds[PERSON_DOWN]}))
    matches = []
    margins: dict[str, float] = {}
    for interval in clip.intervals or (None,):
        start_s, end_s = (
            (interval[0] - EVENT_TOLERANCE_S, interval[1] + EVENT_TOLERANCE_S)
            if interval
            else (-math.inf, math.inf)
        )
        peaks = _find_peak_scores(predictions.records, start_s, end_s)
        matching_kinds = [
            kind for kind in thresholds if kind_matches_label(clip.label, kind, accepts_any_kind)
        ]
        alarm = next(
            (e for e in alarms if e.kind in matching_kinds and e.start_s <= end_s and e.end_s >= start_s),
            None,
        )
        matches.append(
            EventMatch(interval, alarm, max((peaks.get(k, 0.0) for k in matching_kinds), default=0.0))
        )
        for kind in peaks.keys() & thresholds.keys():
            margins[kind] = max(
                margins.get(kind, 0.0), shift_probability(peaks[kind], -compute_logit(thresholds[kind]))
            )

    excluded_intervals = clip.get_excluded_intervals(EVENT_TOLERANCE_S) or (
        [(-math.inf, math.inf)] if clip.is_event else []
    )
    normal_intervals = subtract_intervals(
        [(0.0, predictions.duration_s)], [*excluded_intervals, *predictions.gap_intervals]
    )
    return ClipEvaluation(
        clip=clip,
        events=events,
        matches=tuple(matches) if clip.is_event else (),
        false_alarms=tuple(e for e in events if not contains_time(excluded_intervals, e.start_s)),
        normal_s=sum((end_s - start_s for start_s, end_s in normal_intervals), 0.0),
        margins=margins,
        accepts_any_kind=accepts_any_kind,
    )


def _find_peak_scores(records: Sequence[TrackScores], start_s: float, end_s: float) -> dict[str, float]:
    peaks: dict[str, float] = {}
    start_index = bisect_left(records, start_s, key=lambda record: record.time)
    for record in records[start_index : bisect_right(records, end_s, key=lambda record: record.time)]:
        for kind, score in record.scores.items():
            peaks[kind] = max(peaks.get(kind, 0.0), score)
    return peaks
