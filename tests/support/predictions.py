"""Builders of clip predictions for evaluation and calibration tests."""

from pathlib import Path

from hypothesis import strategies as st

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.evaluation.matching import ClipPredictions
from lightanomaly.vision.detections import TrackScores

probabilities = st.floats(0.01, 0.99).map(lambda value: round(value, 2))


def build_predictions(label, *peaks, intervals=(), duration_s=100.0, group="hall"):
    """Return predictions with one record for each (time_s, kind, score) in `peaks`."""
    records = [TrackScores(time_s, 0, (0, 0, 1, 1), {kind: score}) for time_s, kind, score in peaks]
    return ClipPredictions(
        LabeledClip(Path(f"{label}.mp4"), label, tuple(intervals), group), records, duration_s
    )
