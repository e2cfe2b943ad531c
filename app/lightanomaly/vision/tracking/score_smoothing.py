"""Temporal smoothing of track scores.

Crossing people, an insect or a stumble score high for only a step or two.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.probability import to_logit, to_probability
from lightanomaly.vision.sampling import count_steps

_LOGIT_EPSILON = 1e-7
_LOGIT_FLOOR = -4.0
"""Lower logits are raised to this, so that one step cannot outweigh the rest. It also pads a new track."""


def _compute_floored_mean(logits: Sequence[float], window_length: int) -> float:
    above_floor = [logit for logit in logits if logit > _LOGIT_FLOOR]
    return min(
        (sum(above_floor) + _LOGIT_FLOOR * (window_length - len(above_floor))) / window_length, max(logits)
    )


def compute_max_smoothed_logit(logits: Sequence[float], window_length: int) -> float:
    """Return the highest smoothed logit that `logits` could give in any order."""
    return _compute_floored_mean(sorted(logits)[-window_length:], window_length)


class ScoreSmoother:
    """Replaces each track's scores with a moving average of their logits."""

    def __init__(self, window_steps: Mapping[str, int]) -> None:
        """Create a smoother without history.

        Args:
        window_steps: The length of the moving average for each kind.
        """
        self._window_steps = {kind: count for kind, count in window_steps.items() if count > 1}
        self._logits: dict[int, dict[str, deque[float]]] = {}
        self._previous_times: dict[int, float] = {}

    def smooth_records(self, records: Sequence[TrackScores]) -> list[TrackScores]:
        """Return the smoothed records of one step, and discard the history of tracks that are absent."""
        self._logits = {r.track: self._logits.get(r.track) or self._create_histories() for r in records}
        previous_times, self._previous_times = (
            self._previous_times,
            {record.track: record.time for record in records},
        )
        return [
            self._smooth_record(r, count_steps(r.time - previous_times.get(r.track, r.time))) for r in records
        ]

    def _create_histories(self) -> dict[str, deque[float]]:
        return {kind: deque(maxlen=count) for kind, count in self._window_steps.items()}

    def _smooth_record(self, record: TrackScores, step_count: int) -> TrackScores:
        scores = dict(record.scores)
        for kind, logits in self._logits[record.track].items():
            logits.extend([to_logit(scores[kind], _LOGIT_EPSILON)] * step_count)
            scores[kind] = to_probability(_compute_floored_mean(logits, self._window_steps[kind]))
        return TrackScores(record.time, record.track, record.box, scores, record.down_s)
