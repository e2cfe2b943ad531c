"""Sets a head's scale and operating point from cross-validated logits, and measures each sensitivity."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.inference.verifier.candidates import PROPOSAL_THRESHOLDS
from lightanomaly.inference.verifier.heads import VerifierHead
from lightanomaly.vision.kinds import FALL, VIOLENCE
from tools.pretraining.verifier.examples import Examples
from tools.pretraining.verifier.fitting import fit_logistic_regression
from tools.pretraining.verifier.split import is_everyday, is_lookalike, is_measured_event

_MAX_FALSE_ALARMS_PER_HOUR = 0.5
"""Of one kind, on everyday footage."""
_MAX_LOOKALIKE_FRACTIONS = {FALL: 0.03, VIOLENCE: 0.05}
"""The limit for falls is lower because it costs under 1% of them in cross-validation."""
_MISSED_LOGIT = -20.0
"""The peak logit of a video without a candidate."""


class CrossValidation:
    """The held-out logits of one kind's candidates, grouped as the targets count them.

    Args:
        includes_copies: Whether the augmented copies count beside the recorded clips.
    """

    def __init__(self, examples: Examples, logits: NDArray[np.float64], includes_copies: bool) -> None:
        def select_videos(predicate: Callable[[LabeledClip], bool]) -> np.ndarray:
            return examples.map_videos(lambda v: predicate(v.clip) and (includes_copies or not v.copy_index))

        def find_peak_logits(is_counted: np.ndarray) -> np.ndarray:
            peaks = np.full(len(examples.videos), _MISSED_LOGIT)
            np.maximum.at(peaks, examples.video_indices[is_counted], logits[is_counted])
            return peaks

        kind, is_everyday_video = examples.kind, select_videos(is_everyday)
        self._max_lookalike_fraction = _MAX_LOOKALIKE_FRACTIONS[kind]
        is_proposed = examples.scores >= PROPOSAL_THRESHOLDS[kind]
        event_peaks = find_peak_logits(is_proposed & examples.is_positive)
        self.event_logits = event_peaks[select_videos(lambda clip: is_measured_event(clip, kind))]
        self.lookalike_logits = find_peak_logits(is_proposed)[
            select_videos(lambda clip: is_lookalike(clip, kind))
        ]
        self.everyday_logits = logits[is_proposed & is_everyday_video[examples.video_indices]]
        self.everyday_hours = float(examples.durations_s[is_everyday_video].sum()) / 3600

    def find_threshold(self) -> float:
        """Return the lowest logit that meets the limits on everyday false alarms and on lookalikes."""
        return max(
            _find_cutoff(self.everyday_logits, _MAX_FALSE_ALARMS_PER_HOUR * self.everyday_hours),
            _find_cutoff(self.lookalike_logits, self._max_lookalike_fraction * len(self.lookalike_logits)),
        )

    def fit_slope(self) -> float:
        """Return the slope of Platt scaling, between proposed events and proposed negatives."""
        logits = np.concatenate([self.event_logits, self.lookalike_logits, self.everyday_logits])
        labels = np.arange(len(logits)) < len(self.event_logits)
        weights = (logits > _MISSED_LOGIT).astype(float)
        return float(fit_logistic_regression(logits[:, None], labels, weights, np.zeros(1), 0.0)[0][0])

    def count_alarms(self, threshold: float) -> dict[str, float]:
        """Return the counts at a logit threshold. Each everyday candidate over it is one false alarm."""
        return {
            "events": len(self.event_logits),
            "events_proposed": int((self.event_logits > _MISSED_LOGIT).sum()),
            "events_caught": int((self.event_logits >= threshold).sum()),
            "lookalikes": len(self.lookalike_logits),
            "lookalike_alarms": int((self.lookalike_logits >= threshold).sum()),
            "everyday_minutes": round(60 * self.everyday_hours, 1),
            "everyday_candidates": len(self.everyday_logits),
            "everyday_alarms": int((self.everyday_logits >= threshold).sum()),
        }


def calibrate_head(head: VerifierHead, threshold: float, slope: float) -> VerifierHead:
    """Return the head whose logit is `slope` times the distance of `head`'s logit from `threshold`."""
    return VerifierHead(
        slope * head.embedding_weights, slope * head.score_weight, slope * (head.bias - threshold)
    )


def _find_cutoff(logits: NDArray[np.float64], allowed_count: float) -> float:
    """Return the midpoint between the last logit that may alarm and the first that must not."""
    sorted_logits, index = np.sort(logits)[::-1], int(allowed_count)
    return float(sorted_logits[max(index - 1, 0)] + sorted_logits[index]) / 2 + 1e-6
