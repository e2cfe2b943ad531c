"""Calibration of one threshold for each sensitivity level on held-out scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightanomaly.datasets.clip import EVENT_TOLERANCE_S
from lightanomaly.evaluation.matching import (
    ClipPredictions,
    compute_logit,
    kind_matches_label,
    match_to_ground_truth,
    shift_probability,
)
from lightanomaly.utils.intervals import contains_time, subtract_intervals
from lightanomaly.vision.kinds import SENSITIVITIES, Sensitivity

_FALSE_ALARM_COSTS = (10.0, 4.0, 1.5, 0.6, 0.25)
"""Cost of a false alarm at each sensitivity level, relative to a missed event."""
_MAX_FALSE_POSITIVE_RATES = (0.04, 0.08, 0.2, 0.3, 0.45)
_MIN_RECALLS = (0.1, 0.15, 0.2, 0.25, 0.3)
"""Bounds for each level. Without them, a weak model's cheapest threshold would alarm always or never."""
_NORMAL_CHUNK_S = 10.0
"""Normal footage contributes one peak for each chunk of this length, so it is weighted by duration."""
_CANDIDATE_LOGITS = np.linspace(-4, 6, 501)
_SMOOTHING_LOGITS = 0.2
"""Width of the logistic kernel on each peak. It centers a threshold in a gap between the classes."""
_MIN_LEVEL_GAP_LOGITS = 0.2
"""Minimum distance between the thresholds of adjacent sensitivity levels."""
_PRIOR_LOGIT = 0.5
"""Midpoint of the two prior pseudo-observations. It determines the result when there are few clips."""

PeakScores = list[tuple[str, float]]
"""Pairs of dataset name and peak probability."""


def calibrate_thresholds(
    predictions: Sequence[ClipPredictions], kind: str, accepts_any_kind: bool = False
) -> dict[Sensitivity, float]:
    """Return the probability threshold of minimum expected cost for each sensitivity level.

    All datasets have equal weight.

    Args:
        predictions: Predictions on clips that were not used for training.
        accepts_any_kind: Whether an alarm matches an event of any label, as for a two-class model.
    """
    event_peaks, normal_peaks = _collect_peaks(predictions, kind, accepts_any_kind)
    if not (event_peaks and normal_peaks):
        event_peaks = normal_peaks = []
    recalls, false_positive_rates = (
        _compute_exceedance(event_peaks, 1 + _PRIOR_LOGIT),
        _compute_exceedance(normal_peaks, _PRIOR_LOGIT - 1),
    )
    threshold_logits = []
    for cost, max_false_positive_rate, min_recall in zip(
        _FALSE_ALARM_COSTS, _MAX_FALSE_POSITIVE_RATES, _MIN_RECALLS, strict=True
    ):
        best_index = int(np.argmin(cost * false_positive_rates - recalls))
        min_index, max_index = (
            int(np.sum(false_positive_rates > max_false_positive_rate)),
            int(np.sum(recalls[1:] >= min_recall)),
        )
        threshold_logits.append(float(_CANDIDATE_LOGITS[min(max(best_index, min_index), max_index)]))
    default_index = SENSITIVITIES.index("normal")
    for index in range(default_index - 1, -1, -1):
        threshold_logits[index] = max(
            threshold_logits[index], threshold_logits[index + 1] + _MIN_LEVEL_GAP_LOGITS
        )
    for index in range(default_index + 1, len(threshold_logits)):
        threshold_logits[index] = min(
            threshold_logits[index], threshold_logits[index - 1] - _MIN_LEVEL_GAP_LOGITS
        )
    return {
        level: round(shift_probability(0.5, threshold_logit), 4)
        for level, threshold_logit in zip(SENSITIVITIES, threshold_logits, strict=True)
    }


def _collect_peaks(
    predictions: Sequence[ClipPredictions], kind: str, accepts_any_kind: bool
) -> tuple[PeakScores, PeakScores]:
    """Return the peak scores of the labeled events, and those of the chunks of normal footage."""
    event_peaks: PeakScores = []
    normal_peaks: PeakScores = []
    for prediction in predictions:
        clip = prediction.clip
        if clip.is_event and kind_matches_label(clip.label, kind, accepts_any_kind):
            event_peaks += [
                (clip.dataset_name, outcome.peak_score)
                for outcome in match_to_ground_truth(prediction, {kind: 1.0}, True).matches
            ]
        if clip.is_event and not clip.intervals:
            continue
        excluded_intervals = clip.get_excluded_intervals(EVENT_TOLERANCE_S)
        chunk_peaks: defaultdict[int, float] = defaultdict(float)
        if not clip.is_event:
            for start_s, end_s in subtract_intervals(
                [(0.0, prediction.duration_s)], prediction.gap_intervals
            ):
                chunk_indices = range(int(start_s // _NORMAL_CHUNK_S), int(end_s // _NORMAL_CHUNK_S) + 1)
                chunk_peaks.update(dict.fromkeys(chunk_indices, 0.0))
        for record in prediction.records:
            if not contains_time(excluded_intervals, record.time):
                chunk_index = int(record.time // _NORMAL_CHUNK_S)
                chunk_peaks[chunk_index] = max(chunk_peaks[chunk_index], record.scores.get(kind, 0.0))
        normal_peaks += [(clip.dataset_name, peak) for peak in chunk_peaks.values()]
    return event_peaks, normal_peaks


def _compute_exceedance(peaks: PeakScores, prior_logit: float) -> NDArray[np.float64]:
    """Return the smoothed fraction of peaks above each candidate, with a pseudo-peak at `prior_logit`."""
    counts_by_dataset = Counter(name for name, _ in peaks)
    total = 1 / (1 + np.exp((_CANDIDATE_LOGITS - prior_logit) / 0.7))
    for name, peak in peaks:
        weight = len(peaks) / len(counts_by_dataset) / counts_by_dataset[name]
        total += weight / (1 + np.exp((_CANDIDATE_LOGITS - compute_logit(peak)) / _SMOOTHING_LOGITS))
    return total / (len(peaks) + 1)
