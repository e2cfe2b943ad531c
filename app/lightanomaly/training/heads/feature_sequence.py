"""The inputs of the heads for one clip. They are independent of the heads, so they can be cached."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.lighttrack.detector import TrackScorer
from lightanomaly.inference.lighttrack.heads import Head, score_kinds
from lightanomaly.inference.pipeline import PipelineResult
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.tracking.track_features import (
    FRAME_FEATURES,
    WINDOW_STEPS,
    FeatureWindows,
    compute_window_features,
)


@dataclass(frozen=True, slots=True)
class TrackFeatureSequence:
    """Feature windows in time order, with one row for each track at each scored step."""

    times_s: NDArray[np.float64]
    track_ids: NDArray[np.int64]
    windows: FeatureWindows
    duration_s: float

    @staticmethod
    def from_steps(steps: Iterable[PipelineResult], duration_s: float) -> "TrackFeatureSequence":
        """Collect the windows from the results of a pipeline without rule-based kinds or zones."""
        scored_steps = [
            (step.records[: len(step.windows)], step.windows) for step in steps if step.windows is not None
        ]
        records = [record for records, _ in scored_steps for record in records]
        empty_array = np.zeros((0, WINDOW_STEPS, len(FRAME_FEATURES)), np.float32)
        return TrackFeatureSequence(
            np.array([record.time for record in records], np.float64),
            np.array([record.track for record in records], np.int64),
            np.vstack([empty_array, *(windows for _, windows in scored_steps)]),
            duration_s,
        )

    def compute_records(self, heads: Mapping[str, Head]) -> list[TrackScores]:
        """Return the scores that the pipeline would have produced with these heads."""
        if not len(self.times_s):
            return []
        scores = score_kinds(heads, compute_window_features(self.windows))
        scorer = TrackScorer(heads)
        records: list[TrackScores] = []
        for start_index, end_index in pairwise(
            [0, *(np.flatnonzero(np.diff(self.times_s)) + 1), len(self.times_s)]
        ):
            windows, step_scores = (
                self.windows[start_index:end_index],
                {kind: values[start_index:end_index] for kind, values in scores.items()},
            )
            records += scorer.build_records(
                float(self.times_s[start_index]),
                self.track_ids[start_index:end_index].tolist(),
                windows,
                step_scores,
            )
        return records
