"""Extends a candidate's probability to the records that follow it, so that a long event is not split."""

from collections import deque
from typing import NamedTuple

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.kinds import EVENT_END_GAP_S, FALL

_MIN_SCORE = 0.05
"""Lower scores are under every threshold, and are not propagated."""
_SUSTAINED_FRACTION = 0.5
"""A record keeps a candidate's probability if its first-stage score is at least this fraction of the peak."""


class _ScoredRecord(NamedTuple):
    record: TrackScores
    score: float
    is_candidate: bool


class ScorePropagator:
    """Computes the decided score of each record of one kind. It is independent of the threshold.

    A record that is no candidate never scores higher than a record of the same track or location in the
    last `EVENT_END_GAP_S`. At any threshold it can therefore extend an event, but not start one.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._recent: deque[_ScoredRecord] = deque()

    def decide_score(self, record: TrackScores, probability: float | None) -> float:
        """Return the score of the next record in time order. Only a candidate has a `probability`."""
        while self._recent and not 0 <= record.time - self._recent[0].record.time <= EVENT_END_GAP_S:
            self._recent.popleft()
        first_stage_score, score = record.scores[self._kind], probability or 0.0
        for previous_step in self._recent:
            if previous_step.score > score and self._is_same_subject(previous_step.record, record):
                is_sustained = (
                    previous_step.is_candidate
                    and first_stage_score >= _SUSTAINED_FRACTION * previous_step.record.scores[self._kind]
                )
                score = (
                    previous_step.score
                    if is_sustained
                    else max(score, min(previous_step.score, first_stage_score))
                )
        if score >= _MIN_SCORE:
            # A candidate that only inherited its score must not sustain it, or an event might never end.
            self._recent.append(_ScoredRecord(record, score, score == probability))
        return score

    def _is_same_subject(self, first: TrackScores, second: TrackScores) -> bool:
        """Compare tracks for a fall, which is one person's event, and also boxes for other kinds."""
        return first.track == second.track or (
            self._kind != FALL
            and all(first.box[i] < second.box[i + 2] and second.box[i] < first.box[i + 2] for i in (0, 1))
        )
