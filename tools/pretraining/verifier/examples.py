"""Joins the cached candidates of all training videos with their labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.utils.intervals import contains_time
from tools.pretraining.verifier.extraction import get_cache_path
from tools.pretraining.verifier.sources import TrainingVideo

_PEAK_TOLERANCE_S = (0.3, 1.5)
"""How long before and after a labeled interval a peak still belongs to the event."""
_AMBIGUOUS_MARGIN_S = 1.2
"""A peak this close to an event has frames of it, so it is not a negative."""


@dataclass(frozen=True)
class Examples:
    """The candidates of one kind. Each array but `durations_s` has one row per candidate."""

    kind: str
    videos: Sequence[TrainingVideo]
    durations_s: NDArray[np.float64]
    video_indices: NDArray[np.int64]
    embeddings: NDArray[np.float32]
    scores: NDArray[np.float64]
    is_positive: NDArray[np.bool_]

    def map_videos(self, function: Callable[[TrainingVideo], object]) -> np.ndarray:
        """Return `function` of each video. Index it with `video_indices` for one value per candidate."""
        return np.array([function(video) for video in self.videos])


def load_examples(cache_directory: Path, videos: Sequence[TrainingVideo], kind: str) -> Examples:
    """Read the candidates of `kind`, without those whose label is ambiguous."""
    durations_s, rows = [], []
    for index, video in enumerate(videos):
        with np.load(get_cache_path(cache_directory, video)) as arrays:
            durations_s.append(float(arrays["duration_s"]))
            candidates = zip(arrays[f"{kind}.rows"], arrays[f"{kind}.embeddings"], strict=True)
            for (time_s, score, _), embedding in candidates:
                if (is_positive := get_label(video.clip, kind, time_s)) is not None:
                    rows.append((index, embedding, score, is_positive))
    return Examples(kind, videos, np.array(durations_s), *map(np.array, zip(*rows, strict=True)))


def get_label(clip: LabeledClip, kind: str, time_s: float) -> bool | None:
    """Return whether a peak at `time_s` may show the clip's event, or None next to it and after a fall."""
    if clip.label != kind or not clip.intervals:
        return clip.label == kind
    before_s, after_s = _PEAK_TOLERANCE_S
    if any(start_s - before_s <= time_s <= end_s + after_s for start_s, end_s in clip.intervals):
        return True
    return None if contains_time(clip.get_excluded_intervals(_AMBIGUOUS_MARGIN_S), time_s) else False
