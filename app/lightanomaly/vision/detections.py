"""The data that detectors produce: person detections with NMS, tracked people, and per-track scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom as fractions of the frame, so that a box is independent of resolution."""

ACTION_NAMES = ("falling", "on_floor", "fighting")
"""The action scores that the person detector predicts for each person, in channel order."""

_MAX_DETECTIONS = 40
"""Bounds the cost of tracking in a crowd."""
_MERGE_IOU_THRESHOLD = 0.4
"""Lower than within one ROI, because two ROIs give less similar boxes for the same person."""


@dataclass(frozen=True, slots=True)
class Detections:
    """The person boxes detected in one frame."""

    boxes: NDArray[np.float32]
    """Rows of left, top, right and bottom, in frame pixels."""
    scores: NDArray[np.float32]
    """The center-heatmap score of each box."""

    def apply_nms(self, iou_threshold: float) -> "Detections":
        """Apply greedy non-maximum suppression (NMS), and return the result by descending score.

        Args:
            iou_threshold: A box is dropped if its IoU with a kept box of higher score exceeds this.
        """
        xywh_boxes = np.hstack([self.boxes[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]])
        indices = cv2.dnn.NMSBoxes(xywh_boxes.tolist(), self.scores.tolist(), 0, iou_threshold)
        retained_indices = list(indices)[:_MAX_DETECTIONS]
        return Detections(self.boxes[retained_indices], self.scores[retained_indices])

    @staticmethod
    def merge_with_nms(roi_detections: Sequence["Detections"]) -> "Detections":
        """Combine the detections of ROIs that may overlap, and suppresses duplicates."""
        if len(roi_detections) == 1:
            return roi_detections[0]
        boxes = np.vstack([np.zeros((0, 4), np.float32), *(item.boxes for item in roi_detections)])
        scores = np.concatenate([np.zeros(0, np.float32), *(item.scores for item in roi_detections)])
        return Detections(boxes, scores).apply_nms(_MERGE_IOU_THRESHOLD)


@dataclass(frozen=True, slots=True)
class TrackScores:
    """One track's score for each kind at one time, called a record.

    Events are a pure function of the records and the thresholds.
    """

    time: float
    """Media time in seconds."""
    track: int
    """The track ID."""
    box: Box
    scores: Mapping[str, float]
    down_s: float = 0.0
    """How long this person has been down without getting up."""
    first_stage_scores: Mapping[str, float] | None = None
    """The first stage's score of each kind whose entry in `scores` the verifier decided."""
    verdicts: Mapping[str, float] | None = None
    """The verifier's probability of each kind for which this record was a candidate."""

    def list_dismissed_kinds(self, thresholds: Mapping[str, float]) -> list[str]:
        """Return the kinds for which this record was verified and is under the threshold."""
        return [kind for kind in self.verdicts or () if self.scores[kind] < thresholds.get(kind, 0.0)]


@dataclass(frozen=True, slots=True)
class TrackedPerson:
    """One tracked person at one step: the input of the rules."""

    track: int
    """The track ID."""
    box: Box
    confidence: float
    """Confidence that the track is a person, smoothed over time."""
    is_detected: bool
    """False while the track is kept through a step without a matching detection."""
    velocity: tuple[float, float]
    """Rightward and downward, in body heights per second, from optical flow."""
    limb_speed: float
    """Mean speed of the body's parts relative to the whole body, in body heights per second."""
