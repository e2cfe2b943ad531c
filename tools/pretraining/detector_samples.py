"""Plans the person detector's training samples: the frames, crop and person labels of each."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS
from tools.pretraining.person_labels import (
    CERTAIN,
    CLIP_POSITIVE,
    FALLING,
    FIGHTING,
    MOTION,
    ON_FLOOR,
    UNKNOWN,
    FrameSequence,
)
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET

_MAX_PERSON_COUNT = 28

# Relative weight of each dataset in a batch, so that large datasets do not dominate.
_SAMPLING_WEIGHTS = {
    SYNTHETIC_DATASET: 36, "urfall": 11, "le2i": 12, "gmdcsa24": 6, "generated-beds": 7, "cctv-fights": 18,
    "hockey": 12, "ut-interaction": 5, "ordinary": 14, "umn": 2, "gaits": 2, "avenue": 2,
}  # fmt: skip


class DetectorSampler(IterableDataset):
    """Yields planned batches indefinitely, each with 25% extra samples for copy-paste augmentation."""

    def __init__(self, sequences: list[FrameSequence], batch_size: int, seed: int) -> None:
        self.sequences, self.batch_size, self.seed = sequences, batch_size, seed
        in_group = Counter((sequence.dataset_name, sequence.group, sequence.label) for sequence in sequences)
        weights = np.array([in_group[r.dataset_name, r.group, r.label] ** -0.5 for r in sequences])
        dataset_names = np.array([sequence.dataset_name for sequence in sequences])
        for name in set(dataset_names):
            weights[dataset_names == name] *= (
                _SAMPLING_WEIGHTS.get(name, 5) / weights[dataset_names == name].sum()
            )
        self.probabilities = weights / weights.sum()
        weights *= [sequence.has_matte for sequence in sequences]
        self.paste_probabilities = weights / weights.sum()
        self.salient_frames = [_find_salient_frames(sequence) for sequence in sequences]

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        rng = np.random.default_rng([self.seed, get_worker_info().id])
        while True:
            frame_indices = rng.choice(len(self.sequences), self.batch_size, p=self.probabilities)
            pasted_indices = rng.choice(len(self.sequences), self.batch_size // 4, p=self.paste_probabilities)
            sample_plans = [
                _plan_sample(self.sequences[n], self.salient_frames[n], 1, rng) for n in frame_indices
            ]
            sample_plans += [
                _plan_sample(self.sequences[n], self.salient_frames[n], rng.uniform(1, 2), rng)
                for n in pasted_indices
            ]
            yield [np.stack(part) for part in zip(*sample_plans, strict=True)]


def _find_salient_frames(sequence: FrameSequence) -> np.ndarray:
    """Return the labelled frames that show the event or, in a normal clip, have the most motion."""
    action_flags = [(people[:, [FALLING, FIGHTING]] == 1).any() for people in sequence.people]
    if any(action_flags):
        return np.flatnonzero(action_flags)
    motion_levels = np.array(
        [(people[:, MOTION] * people[:, CERTAIN]).max(initial=0) for people in sequence.people]
    )
    return np.flatnonzero(motion_levels >= np.quantile(motion_levels, 0.6))


def _plan_sample(
    sequence: FrameSequence, salient_frames: np.ndarray, zoom_out_factor: float, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    fight = sequence.label == "violence"
    index = (
        rng.choice(salient_frames)
        if fight or rng.random() < 0.5
        else rng.integers(len(sequence.labeled_frames))
    )
    people = sequence.people[index][:_MAX_PERSON_COUNT].copy()
    event = (people[:, [FALLING, FIGHTING]] > 0).any()
    speed = 1.0 if sequence.frame_rate_hz < 15 else math.exp(rng.uniform(-0.22, 0.25))
    random_value = rng.random()
    if random_value < 0.12 and sequence.label == "fall":
        speed = -speed  # A reversed fall is a hard negative that resembles getting up.
        people[:, FALLING] = 0
    elif random_value < 0.24 and event and sequence.frame_rate_hz >= 15:
        speed = rng.uniform(0, 0.3)  # A slowed event is a hard negative that resembles lying down or hugging.
        people[:, [FALLING, FIGHTING]] = 0
    lags = np.array(DETECTOR_LAGS) * 0.1 + np.append(rng.uniform(-0.02, 0.02, len(DETECTOR_LAGS) - 1), 0)
    if rng.random() < 0.08 and not (people[:, FALLING] > 0).any():
        lags = np.minimum(lags, rng.choice([0.2, 0.4, 0.8]))  # Simulate a source that has just started.
    frames = np.clip(
        np.rint(sequence.labeled_frames[index] - lags * speed * sequence.frame_rate_hz),
        0,
        sequence.frame_count - 1,
    )
    angle = rng.normal(0, 0.1)
    if sequence.label == "normal" and sequence.dataset_name != SYNTHETIC_DATASET and rng.random() < 0.06:
        angle += rng.choice([-1, 1]) * math.pi / 2  # Rotate by 90°, because lying people are rare otherwise.
        people[:, [FALLING, ON_FLOOR]] = UNKNOWN
    crop = _sample_crop_transform(sequence, people, angle, rng)
    crop[:, :2] *= zoom_out_factor
    people[(people[:, FIGHTING] == CLIP_POSITIVE) & (people[:, MOTION] <= 0.1), FIGHTING] = UNKNOWN
    padded_people = np.zeros((_MAX_PERSON_COUNT, people.shape[1]), np.float32)
    padded_people[: len(people)] = people
    return (
        sequence.first_index + np.append(frames, sequence.frame_count).astype(np.int64),
        crop,
        padded_people,
        np.array(sequence.has_matte),
    )


def _sample_crop_transform(
    sequence: FrameSequence, people: np.ndarray, angle: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a random affine transform from the crop to the stored frame, in coordinates from -1 to 1."""
    extent = np.array(sequence.extent)
    certain_people = people[people[:, CERTAIN] > 0]
    fight = sequence.label == "violence"
    center, size_px = extent / 2 + rng.normal(0, 0.04, 2), rng.uniform(0.9, 1.2)
    if len(certain_people) and rng.random() < 0.72:
        weights = (certain_people[:, MOTION] + 0.02) ** 2 + 9 * (
            certain_people[:, [FALLING, FIGHTING]] == 1
        ).any(axis=1)
        box = certain_people[np.searchsorted(np.cumsum(weights), rng.random() * weights.sum() * 0.999), :4]
        size = max(box[2:] - box[:2])
        size_px = max(size * math.exp(rng.uniform(0.6 if fight else 0.2, 1.6)), 0.2)
        size_px = min(size_px, rng.uniform(0.9, 1.3))
        center = (box[:2] + box[2:]) / 2 + rng.uniform(-0.5, 0.5, 2) * max(size_px - size, 0) * 0.8
        if rng.random() < 0.8:
            center = np.where(
                size_px < extent, np.clip(center, size_px / 2, extent - size_px / 2), extent / 2
            )
    elif not fight and rng.random() < 0.4:
        size_px = rng.uniform(0.25, 0.8)
        center = rng.uniform(0.15, 0.85, 2) * extent
    aspect_scale = math.exp(rng.normal(0, 0.08))
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear = rotation * (size_px * aspect_scale * rng.choice([-1, 1]), size_px / aspect_scale)
    return np.column_stack([linear, center * 2 - 1]).astype(np.float32)
