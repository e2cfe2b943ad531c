"""Selects the first-stage score peaks that are worth a verification. Pure, and streaming."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from lightanomaly.vision.detections import Box, TrackScores
from lightanomaly.vision.kinds import FALL, VIOLENCE

PROPOSAL_THRESHOLDS = {FALL: 0.03, VIOLENCE: 0.05}
"""The lowest first-stage score that is verified, by kind. Calm people score 0.01 to 0.02."""
VERIFIED_KINDS = tuple(PROPOSAL_THRESHOLDS)
LOOKAHEAD_S = 0.75
"""A candidate is emitted at the first step that is this long after its peak: 0.8 s at five steps a second."""
_STRONG_SCORE = 0.3
_WEAK_LOOKBACK_S = 2.5
"""A peak under `_STRONG_SCORE` must be the frame's highest for this long, which bounds a crowd's cost."""
_STRONG_LOOKBACK_S = 1.1
"""A stronger peak competes only with overlapping boxes and for a shorter time, so it is hard to mask."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A peak of one track's first-stage score for one kind."""

    kind: str
    time_s: float
    track_id: int
    box: Box
    score: float
    down_s: float = 0.0
    """How long the person had been down at the peak."""


class CandidateSelector:
    """Applies non-maximum suppression over time to the records of one source.

    Whether a record is a candidate depends only on the records from 2.5 s before it to `LOOKAHEAD_S`
    after it, so scans that start at different times agree.

    Args:
        kinds: The kinds that may alarm. Those outside `VERIFIED_KINDS` are ignored.
        thresholds: The lowest score of a candidate, by kind. Lowering one only adds candidates.
    """

    def __init__(
        self, kinds: Iterable[str] = VERIFIED_KINDS, thresholds: Mapping[str, float] = PROPOSAL_THRESHOLDS
    ) -> None:
        self._thresholds = thresholds
        self._kinds = sorted(set(kinds) & set(VERIFIED_KINDS))
        self._decided: deque[Candidate] = deque()
        self._pending: deque[Candidate] = deque()

    @property
    def first_pending_time_s(self) -> float:
        """The earliest time that a later candidate can have among the records so far, or infinity."""
        return self._pending[0].time_s if self._pending else math.inf

    def push_records(self, time_s: float, records: Iterable[TrackScores]) -> list[Candidate]:
        """Add one step's records, which may be none, and return the candidates whose lookahead has passed."""
        self._pending += [
            Candidate(kind, record.time, record.track, record.box, record.scores[kind], record.down_s)
            for record in records
            for kind in self._kinds
            if kind in record.scores and record.scores[kind] >= self._thresholds[kind]
        ]
        due_count = len(list(takewhile(lambda peak: time_s - peak.time_s >= LOOKAHEAD_S, self._pending)))
        return self._select_candidates(due_count)

    def flush_candidates(self) -> list[Candidate]:
        """Return the remaining candidates and reset: at the end of input, and before a discontinuity."""
        candidates = self._select_candidates(len(self._pending))
        self._decided.clear()
        return candidates

    def _select_candidates(self, due_count: int) -> list[Candidate]:
        candidates = []
        for _ in range(due_count):
            peak = self._pending.popleft()
            while self._decided and peak.time_s - self._decided[0].time_s > _WEAK_LOOKBACK_S:
                self._decided.popleft()
            # Of equal scores the earliest wins.
            higher_peaks = [other for other in self._decided if other.score >= peak.score]
            higher_peaks += [other for other in self._pending if other.score > peak.score]
            if not any(_is_competing(peak, other) for other in higher_peaks):
                candidates.append(peak)
            self._decided.append(peak)
        return candidates


def _is_competing(peak: Candidate, other: Candidate) -> bool:
    if other.kind != peak.kind or other.time_s - peak.time_s > LOOKAHEAD_S:
        return False
    if peak.score < _STRONG_SCORE:
        return True
    is_overlapping = all(peak.box[i] < other.box[i + 2] and other.box[i] < peak.box[i + 2] for i in (0, 1))
    return is_overlapping and peak.time_s - other.time_s <= _STRONG_LOOKBACK_S
