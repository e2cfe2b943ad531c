"""Decides which rotation makes a view upright, from person detections in all four rotations.

The person network is most confident of upright people. That alone is not enough, because a person who lies
down looks upright in a rotated view. A rotation therefore also needs a standing person who moves along its
horizontal axis.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightanomaly.vision.detections import Box
from lightanomaly.vision.rotation import ROTATIONS, Rotation

WINDOW_PROBE_COUNT = 40
"""Decisions use this many of the latest probes that found a person."""
_MIN_PERSON_SCORE = 0.5
"""A probe counts only if some rotation has a detection with this score."""
_MIN_STANDING_COUNT = 3
_MIN_CHANGE_SCORE = 0.7
"""A standing detection counts towards a change only from this score. Vehicles give weaker ones."""
_MIN_CHANGE_WIN_FRACTION = 0.7
"""A change needs the highest score in this fraction of the probes. A lying person gives mixed results."""
_MAX_RUN_GAP_S = 0.9
_MAX_RUN_STEP = 1.0
"""Boxes whose centers are further apart, in body heights, belong to different people."""
_MAX_RUN_LENGTH = 16


class RotationProbe(NamedTuple):
    """The detections in one rotation of a region of interest."""

    score: float
    """The highest center score, whatever the posture."""
    standing_box: Box | None
    """The best detection that stands in this rotation, in pixels of the unrotated frame."""


class _Criterion(NamedTuple):
    min_lead: float
    """Summed score of the best rotation, minus that of the second best."""
    min_mean_lead: float
    """The same per probe."""
    min_travel: float
    """Horizontal distance that one standing person covered, in body heights."""


_CONFIRMATION = _Criterion(0.8, 0.03, 0.0)
"""Keeping the current rotation needs little evidence."""
_CHANGES = (_Criterion(1.0, 0.03, 0.75), _Criterion(2.0, 0.12, 0.25))
_END_OF_INPUT = _Criterion(0.5, 0.1, 0.0)
"""When a file ends undecided, a consistently large lead replaces the travel."""


class OrientationEvidence:
    """Accumulates probes. Rotations are relative to the frames that were probed."""

    def __init__(self) -> None:
        self._rows: deque[list[tuple[float, float, float]]] = deque(maxlen=WINDOW_PROBE_COUNT)
        """Per probe and rotation: the score, 1 if someone stands, and their travel so far."""
        self._runs: list[deque[tuple[float, Box]]] = [deque(maxlen=_MAX_RUN_LENGTH) for _ in ROTATIONS]

    def add_probes(self, time_s: float, probes: Sequence[RotationProbe]) -> None:
        """Record one region's probes, in the order of `ROTATIONS`."""
        row = [
            (
                probe.score,
                float(bool(probe.standing_box)),
                self._extend_run(index, time_s, probe.standing_box),
            )
            for index, probe in enumerate(probes)
        ]
        if max(probe.score for probe in probes) >= _MIN_PERSON_SCORE:
            self._rows.append(row)

    def decide_rotation(self, is_end_of_input: bool = False) -> Rotation | None:
        """Return the rotation that makes the frames upright, or None while the evidence is insufficient."""
        if not self._rows:
            return None
        scores, standing_flags, displacements = np.array(self._rows).transpose(2, 1, 0)
        totals = scores.sum(axis=1)
        second_index, best_index = totals.argsort()[-2:].tolist()
        score_margin, max_displacement = (
            totals[best_index] - totals[second_index],
            displacements[best_index].max(),
        )
        criteria = [*(_CHANGES if best_index else [_CONFIRMATION]), *([_END_OF_INPUT] * is_end_of_input)]
        standing_scores = scores[best_index, standing_flags[best_index] > 0]
        if best_index:
            if (scores.argmax(axis=0) == best_index).mean() < _MIN_CHANGE_WIN_FRACTION:
                return None
            standing_scores = standing_scores[standing_scores >= _MIN_CHANGE_SCORE]
        is_decided = len(standing_scores) >= _MIN_STANDING_COUNT and any(
            score_margin >= max(criterion.min_lead, criterion.min_mean_lead * len(self._rows))
            and max_displacement >= criterion.min_travel
            for criterion in criteria
        )
        return ROTATIONS[int(best_index)] if is_decided else None

    def _extend_run(self, index: int, time_s: float, box: Box | None) -> float:
        """Append `box` to the run of `ROTATIONS[index]`, and return the run's travel in body heights."""
        run = self._runs[index]
        if box is None:
            run.clear()
            return 0.0
        height = max(box[2] - box[0], box[3] - box[1])
        if run and not (
            0 < time_s - run[-1][0] <= _MAX_RUN_GAP_S
            and np.abs(np.subtract(box, run[-1][1])).max() <= _MAX_RUN_STEP * height
        ):
            run.clear()
        run.append((time_s, box))
        if len(run) < _MIN_STANDING_COUNT:
            return 0.0
        boxes = np.array([run_box for _, run_box in run])
        centers = (boxes[:, :2] + boxes[:, 2:])[:, index % 2] / 2
        return float(abs(centers[-1] - centers[0]) / np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)))
