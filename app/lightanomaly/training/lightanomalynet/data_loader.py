"""Sampling and augmentation of training batches from memory-mapped patch files, in constant memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.detections import Image

BATCH_SIZE = 32
_MIN_CROP_FRACTION = 0.8
"""Smallest random crop, as a fraction of the patch size."""


@dataclass(frozen=True, slots=True)
class PatchSet:
    """The patches of one class from one clip, as rows of a cached `.npy` array."""

    path: Path
    row_indices: Sequence[int]
    is_event: bool
    dataset_name: str


def augment_patch(patch: Image, rng: np.random.Generator) -> Image:
    """Apply the paper's augmentation: a random central crop, a random horizontal flip and a resize."""
    size_px = len(patch)
    top, left, bottom, right = rng.integers(0, round(size_px * (1 - _MIN_CROP_FRACTION) / 2) + 1, 4)
    cropped_patch = patch[top : size_px - bottom, left : size_px - right]
    return cv2.resize(cropped_patch[:, ::-1] if rng.random() < 0.5 else cropped_patch, (size_px, size_px))


def compute_sampling_probabilities(patch_sets: Sequence[PatchSet]) -> NDArray[np.float64]:
    """Return the probability of sampling from each patch set.

    Classes are balanced within each dataset, so that a dataset's appearance does not predict the class.
    Square-root weights keep long clips and large datasets from dominating.
    """
    weights = np.sqrt([len(item.row_indices) for item in patch_sets])
    counts_by_dataset: Counter[str] = Counter(item.dataset_name for item in patch_sets)
    for name, is_event in {(item.dataset_name, item.is_event) for item in patch_sets}:
        members = np.array([item.dataset_name == name and item.is_event == is_event for item in patch_sets])
        weights[members] *= np.sqrt(counts_by_dataset[name]) / weights[members].sum()
    return weights / weights.sum()


def generate_batches(
    patch_sets: Sequence[PatchSet], step_count: int, seed: int
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int32]]]:
    """Yield (images, classes) batches indefinitely, loading `step_count` batches at a time."""
    rng = np.random.default_rng(seed)
    probabilities = compute_sampling_probabilities(patch_sets)
    while True:
        patches, classes = [], []
        for patch_set, count in zip(
            patch_sets, rng.multinomial(step_count * BATCH_SIZE, probabilities), strict=True
        ):
            if count:
                patches += list(
                    np.load(patch_set.path, mmap_mode="r")[rng.choice(patch_set.row_indices, count)]
                )
                classes += [patch_set.is_event] * count
        for batch in rng.permutation(len(patches)).reshape(step_count, BATCH_SIZE):
            images = [augment_patch(patches[index], rng) for index in batch]
            yield np.array(images, np.float32), np.array([classes[index] for index in batch], np.int32)
