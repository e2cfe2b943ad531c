"""The state of one tracked person."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lightanomaly.vision.boxes import Boxes
from lightanomaly.vision.detections import Image
from lightanomaly.vision.tracking.track_features import (
    FRAME_FEATURES,
    WINDOW_STEPS,
    FeatureWindows,
    create_static_row,
)


@dataclass(slots=True)
class Track:
    """One person's box, confidence and recent features."""

    id: int
    box: list[float]
    """Left, top, right and bottom, in frame pixels."""
    last_detected_s: float
    score: float
    """The score of the matching detection at this step, or 0 if there was none."""
    confidence: float
    """Exponential moving average of detection confidence, from 0 to 1."""
    appearance: Image
    """The crop of the downscaled frame at the last detection."""
    last_detected_box: list[float]
    last_motion_s: float
    peak_confidence: float = 0.0
    velocity: tuple[float, float] = (0.0, 0.0)
    """Of the box center, in pixels per second."""
    motion_fraction: float = 0.0
    """The fraction of the box's pixels that changed at this step."""
    action_scores: list[float] = field(default_factory=list)
    """The person detector's latest scores for `ACTION_NAMES`."""
    action_priority: float = 0.0
    """The decaying peak of the falling and fighting scores. It weights the track in ROI planning."""
    is_deferred: bool = False
    """The detector did not run on this track's ROI at this step."""
    features: list[float] = field(default_factory=list)
    """The `FRAME_FEATURES` of the latest step."""
    window: FeatureWindows = field(
        default_factory=lambda: np.empty((WINDOW_STEPS, len(FRAME_FEATURES)), np.float32)
    )
    """The features of the last `WINDOW_STEPS` steps, oldest first."""

    @property
    def size(self) -> float:
        """The longer side of the box, in pixels."""
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    def append_features(self, features: list[float]) -> None:
        """Append one step to the window. The first call pads the window with a static copy of it."""
        self.window[:-1] = self.window[1:] if self.features else create_static_row(features)
        self.window[-1] = self.features = features

    def set_action_scores(self, action_scores: list[float], priority_decay: float) -> None:
        """Store the detector's action scores, and update `action_priority`."""
        fall_score, _, fight_score = self.action_scores = action_scores
        self.action_priority = max(fall_score, fight_score, priority_decay * self.action_priority)

    def extrapolate_box(self, elapsed_s: float, frame_width: int, frame_height: int) -> None:
        """Move the box at constant velocity, and keep it inside the frame."""
        left, top, right, bottom = self.box
        x = min(max(self.velocity[0] * elapsed_s, -left), frame_width - right)
        y = min(max(self.velocity[1] * elapsed_s, -top), frame_height - bottom)
        self.box = [left + x, top + y, right + x, bottom + y]


def stack_boxes(tracks: Sequence[Track]) -> Boxes:
    """Return the boxes of `tracks` as an array of shape (N, 4)."""
    return np.array([track.box for track in tracks], np.float32).reshape(-1, 4)
