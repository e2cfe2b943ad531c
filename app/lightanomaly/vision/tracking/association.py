"""Track association: assigns each frame's detections to existing tracks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.boxes import compute_iou
from lightanomaly.vision.detections import Detections
from lightanomaly.vision.tracking.config import TrackerConfig
from lightanomaly.vision.tracking.track import Track, stack_boxes


def associate_detections(
    tracks: Sequence[Track],
    detections: Detections,
    is_moving: NDArray[np.bool_],
    elapsed_s: float,
    config: TrackerConfig,
) -> dict[int, int]:
    """Match detections to tracks one to one, greedily by descending affinity.

    An optimal assignment would change the tracks that the shipped heads were trained on.

    Args:
        is_moving: For each detection, whether the pixels in its box changed.
        elapsed_s: Time since the previous step, for the constant-velocity prediction.

    Returns:
        The detection index for each matched track index.
    """
    if not tracks or not len(detections.boxes):
        return {}
    affinity = _compute_affinity(tracks, detections, is_moving, elapsed_s, config)
    ranked_pairs = np.argsort(-affinity, axis=None, kind="stable")[: np.isfinite(affinity).sum()]
    matches: dict[int, int] = {}
    for pair in ranked_pairs.tolist():
        track_index, detection_index = divmod(pair, len(detections.boxes))
        if track_index not in matches and detection_index not in matches.values():
            matches[track_index] = detection_index
    return matches


def _compute_affinity(
    tracks: Sequence[Track],
    detections: Detections,
    is_moving: NDArray[np.bool_],
    elapsed_s: float,
    config: TrackerConfig,
) -> NDArray[np.float64]:
    """Return the affinity of each track (rows) with each detection, and -inf for gated pairs.

    It includes center distance, because a falling person's box changes too fast for IoU alone.
    """
    boxes, last_boxes = detections.boxes, stack_boxes(tracks)
    corner_velocities = np.array([(*track.velocity, *track.velocity) for track in tracks], np.float32)
    predicted_boxes = last_boxes + corner_velocities * elapsed_s
    track_sizes = np.array([track.size for track in tracks])[:, None]
    detection_sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    offsets = (predicted_boxes[:, None, :2] + predicted_boxes[:, None, 2:] - boxes[:, :2] - boxes[:, 2:]) / 2
    distance = np.hypot(offsets[..., 0], offsets[..., 1]) / np.maximum(track_sizes, detection_sizes)
    size_change = np.abs(np.log(detection_sizes / track_sizes))
    confidence = np.array([track.confidence for track in tracks])[:, None]
    iou = compute_iou(predicted_boxes, boxes)
    affinity: NDArray[np.float64] = (
        iou
        - distance
        - config.size_change_weight * size_change
        + config.score_weight * detections.scores
        + config.confidence_weight * confidence
    )
    is_deferred = np.array([track.is_deferred for track in tracks])[:, None]
    affinity[
        (distance > config.max_center_distance)
        | (size_change > config.max_log_size_ratio)
        | (~is_moving & (compute_iou(last_boxes, boxes) < config.min_static_iou))
        | (is_deferred & (iou < config.min_deferred_iou))
    ] = -np.inf
    return affinity
