"""Plans the action classifier's training close-ups: the frames, ROI and action labels of each."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_LAGS, CLASSIFIER_MARGIN_RATIO
from tools.pretraining.person_labels import (
    CERTAIN,
    CLIP_POSITIVE,
    FALLING,
    FIGHTING,
    MOTION,
    UNKNOWN,
    FrameSequence,
)
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET

CLOSEUP_DTYPE = np.dtype(
    [
        ("reel", np.int32),
        ("frames", np.int32, len(CLASSIFIER_LAGS) + 1),
        ("square", np.float32, 3),
        ("cues", np.float32, 2),
        ("lively", np.float32),
    ]
)
"""One close-up. The last of `frames` is the background, and `lively` is its sampling weight if it is normal.

`square` is the ROI's center and size, in fractions of the frame's longer side. `cues` are the labels for
falling and fighting.
"""
_CONTACT_SETS = ("cctv-fights", "hockey")
_CLOSEUPS_PER_FRAME = {"cctv-fights": 10, "ut-interaction": 8, "hockey": 3, SYNTHETIC_DATASET: 1}


def plan_closeups(sequences: Sequence[FrameSequence]) -> np.ndarray:
    """Return the close-ups of all `sequences` as an array of `CLOSEUP_DTYPE`. The result is deterministic."""
    rng = np.random.default_rng(0)
    return np.array(
        [
            (n, *plan_fields)
            for n, sequence in enumerate(sequences)
            for plan_fields in _plan_sequence_closeups(sequence, rng)
        ],
        CLOSEUP_DTYPE,
    )


def _plan_sequence_closeups(sequence: FrameSequence, rng: np.random.Generator) -> Iterator[tuple]:
    for frame_index, people in zip(sequence.labeled_frames, sequence.people, strict=True):
        if frame_index < 0.3 * sequence.frame_rate_hz:
            continue
        # Include random ROIs, because the person detector also proposes objects that are not people.
        if sequence.label == "normal" and rng.random() < (0.06 if len(people) else 0.3):
            roi = *(rng.uniform(0.15, 0.85, 2) * sequence.extent), rng.uniform(0.25, 1)
            if not people[:, [FALLING, FIGHTING]].any():
                yield _compute_frame_indices(sequence, frame_index, 1, rng), roi, (0, 0), 0.3
        if not len(people):
            continue
        weights = np.cumsum((people[:, MOTION] + 0.03) * (people[:, CERTAIN] + 0.4))
        for _ in range(_CLOSEUPS_PER_FRAME.get(sequence.dataset_name, 2)):
            person = people[np.searchsorted(weights, 0.999 * rng.random() * weights[-1])]
            center, size = (person[:2] + person[2:4]) / 2, max(person[2:4] - person[:2])
            distances = np.abs((people[:, :2] + people[:, 2:4]) / 2 - center).max(axis=1) / size
            action_labels = person[[FALLING, FIGHTING]]
            action_labels[
                (action_labels == 0) & (people[distances < 1.1][:, [FALLING, FIGHTING]] != 0).any(axis=0)
            ] = UNKNOWN
            speed = _sample_playback_speed(sequence, action_labels, rng)
            activity = (person[MOTION] + 0.03) * (3 if (distances < 0.7).sum() > 1 else 1)
            size_px, extent = min(size * CLASSIFIER_MARGIN_RATIO, 1), np.array(sequence.extent)
            center = np.where(
                size_px < extent, np.clip(center, size_px / 2, extent - size_px / 2), extent / 2
            )
            yield (
                _compute_frame_indices(sequence, frame_index, speed, rng),
                (*center, size_px),
                action_labels,
                activity,
            )


def _sample_playback_speed(
    sequence: FrameSequence, action_labels: np.ndarray, rng: np.random.Generator
) -> float:
    """Return a speed factor. A reversed or slowed event becomes a negative in `action_labels`."""
    random_value = rng.random()
    if random_value < 0.15 and action_labels[0] == 1:
        action_labels[0] = 0
        return -1
    if random_value < 0.15 and sequence.dataset_name in _CONTACT_SETS:
        action_labels[0] = UNKNOWN
        return -1  # A reversed fight is still a fight.
    if sequence.frame_rate_hz < 15:
        return 1
    if random_value > 0.9 and (action_labels[0] == 1 or action_labels[1] == CLIP_POSITIVE):
        action_labels[:] = 0
        return rng.uniform(0, 0.25)
    return math.exp(rng.uniform(-0.2, 0.2 if action_labels.any() else 0.35))


def _compute_frame_indices(
    sequence: FrameSequence, frame_index: int, speed: float, rng: np.random.Generator
) -> np.ndarray:
    lags = np.array(CLASSIFIER_LAGS)
    if rng.random() < 0.08:
        lags = (lags + 1) // 2 * 2  # Simulate a camera at 5 frames per second.
    last = frame_index - len(lags) * 0.1 * sequence.frame_rate_hz * (speed < 0)
    frames = np.clip(np.rint(last - lags * 0.1 * speed * sequence.frame_rate_hz), 0, sequence.frame_count - 1)
    return sequence.first_index + np.append(frames, sequence.frame_count)


def compute_crop_transforms(rois: np.ndarray) -> np.ndarray:
    """Return the affine transforms from close-ups to stored frames, in coordinates from -1 to 1."""
    linear = np.eye(2, dtype=np.float32) * rois[:, 2, None, None]
    return np.concatenate([linear, rois[:, :2, None] * 2 - 1], axis=2)
