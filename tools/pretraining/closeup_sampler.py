"""Draws augmented close-ups for the action classifier, with stratified and hard-example sampling."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_INPUT_PX, CLASSIFIER_LAGS
from tools.pretraining import training_loop
from tools.pretraining.action_teacher import NONVIOLENT_ACTIONS, VIOLENT_ACTIONS
from tools.pretraining.augmentation import (
    CLOSEUP_AUGMENTATIONS,
    apply_occlusion_overlay,
    augment_and_normalize,
    crop_samples,
)
from tools.pretraining.closeup_planning import compute_crop_transforms
from tools.pretraining.copy_paste_augmentation import apply_copy_paste
from tools.pretraining.folds import is_training_group
from tools.pretraining.frame_store import read_sequences
from tools.pretraining.person_labels import CLIP_POSITIVE, UNKNOWN, FrameSequence
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET
from tools.pretraining.training_loop import DEVICE

_HARD_EXAMPLE_GAIN = 15
"""A close-up's sampling weight is multiplied by 1 + this × its running error."""
_BATCHES_PER_WEIGHT_UPDATE = 5
_NORMAL, _FALL, _FIGHT = range(3)
# Relative weight in a batch of each dataset's normal, fall and fight close-ups.
_SAMPLING_WEIGHTS = {
    SYNTHETIC_DATASET: (31, 9, 15), "cctv-fights": (10, 0, 12), "hockey": (8, 0, 8),
    "ut-interaction": (5, 0, 4),
    "urfall": (4, 2, 0), "le2i": (4, 3, 0), "gmdcsa24": (2, 1, 0), "generated-beds": (1.5, 1.5, 0),
    "ordinary": (9, 0, 0), "umn": (2, 0, 0), "gaits": (2, 0, 0), "avenue": (2, 0, 0),
}  # fmt: skip


def _get_class_indices(action_labels: np.ndarray) -> np.ndarray:
    return np.select([action_labels[:, 1] > 0, action_labels[:, 0] > 0], [_FIGHT, _FALL], _NORMAL)


def _assign_group_ids(*columns: np.ndarray) -> np.ndarray:
    """Return an integer for each row, equal for rows that are equal in every column."""
    return np.unique(np.rec.fromarrays(columns), return_inverse=True)[1]


def _copy_to_device(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values.copy(), device=DEVICE)


def _compute_sampling_probabilities(
    closeups: np.ndarray, scores: np.ndarray, sequences: list[FrameSequence], model_name: str
) -> np.ndarray:
    action_labels, sequence_indices = closeups["cues"], closeups["reel"]
    class_indices = _get_class_indices(action_labels)
    probabilities = np.where(class_indices == _NORMAL, closeups["lively"], 1).astype(np.float64)
    # With only a clip-level label, rank the clip's close-ups by the teacher's violence margin.
    violent_scores, nonviolent_scores = np.split(
        scores, np.cumsum([len(VIOLENT_ACTIONS), len(NONVIOLENT_ACTIONS)]), axis=1
    )[:2]
    margin = np.logaddexp.reduce(violent_scores, axis=1) - np.logaddexp.reduce(nonviolent_scores, axis=1)
    weakly_labeled = np.flatnonzero(action_labels[:, 1] == CLIP_POSITIVE)
    for rows in np.split(weakly_labeled, np.flatnonzero(np.diff(sequence_indices[weakly_labeled])) + 1):
        probabilities[rows] = ((margin[rows].argsort().argsort() + 1) / len(rows)) ** 3 / len(rows)
    probabilities *= np.array(
        [is_training_group(model_name, sequence.dataset_name, sequence.group) for sequence in sequences]
    )[sequence_indices]
    dataset_names = np.array([sequence.dataset_name for sequence in sequences])[sequence_indices]
    groups = np.unique(
        [f"{sequence.dataset_name}/{sequence.group}" for sequence in sequences], return_inverse=True
    )[1][sequence_indices]
    probabilities /= (
        np.sqrt(np.bincount(groups * 3 + class_indices, probabilities)[groups * 3 + class_indices]) + 1e-9
    )
    for name in np.unique(dataset_names):
        for class_index, weight in enumerate(_SAMPLING_WEIGHTS.get(name, (2, 2, 2))):
            rows = (dataset_names == name) & (class_indices == class_index)
            probabilities[rows] *= weight / (probabilities[rows].sum() + 1e-12)
    return probabilities / probabilities.sum()


def _compute_distillation_targets(scores: np.ndarray, dataset_names: np.ndarray) -> np.ndarray:
    """Standardize the teacher's scores, subtracting each dataset's mean, which mostly encodes its scenery."""
    targets = scores - scores.mean(axis=1, keepdims=True)
    for name in np.unique(dataset_names):
        targets[dataset_names == name] -= targets[dataset_names == name].mean(axis=0)
    return targets / targets[dataset_names != SYNTHETIC_DATASET].std()


def _jitter_crops(crops: torch.Tensor) -> torch.Tensor:
    angle, zoom, log_aspect, x, y = torch.randn(5, len(crops), device=DEVICE).clamp(-2, 2)
    scale_x, down = (0.16 * zoom + 0.08 * log_aspect).exp(), (0.16 * zoom - 0.08 * log_aspect).exp()
    scale_x = scale_x * torch.rand_like(scale_x).sub(0.5).sign()
    cos, sin = (0.12 * angle).cos(), (0.12 * angle).sin()
    moves = torch.stack([cos * scale_x, -sin * down, 0.13 * x, sin * scale_x, cos * down, 0.1 * y], 1)
    transformed_crops = crops[:, :, :2] @ moves.view(-1, 2, 3)
    transformed_crops[:, :, 2] += crops[:, :, 2]
    return transformed_crops


class CloseupSampler:
    """Samples batches for the fold model `model_name`, oversampling moments that were misclassified."""

    def __init__(self, work_directory: Path, model_name: str, use_overlays: bool) -> None:
        self._use_overlays = use_overlays
        sequences, self._frames = (
            read_sequences(work_directory / "store"),
            training_loop.load_frames(work_directory / "store"),
        )
        with np.load(work_directory / "closeups.npz") as arrays:
            closeups, scores = arrays["closeups"], arrays["scores"].astype(np.float32)
        dataset_names = np.array([sequence.dataset_name for sequence in sequences])[closeups["reel"]]
        has_matte = np.array([sequence.has_matte for sequence in sequences])[closeups["reel"]]
        action_labels = closeups["cues"]
        columns = (
            closeups["frames"],
            compute_crop_transforms(closeups["square"]),
            has_matte,
            action_labels.clip(max=1),
        )
        self._columns = [_copy_to_device(column) for column in columns]
        self.distillation_targets, self.is_real = (
            _copy_to_device(_compute_distillation_targets(scores, dataset_names)),
            _copy_to_device(dataset_names != SYNTHETIC_DATASET),
        )
        self._probabilities = _copy_to_device(
            _compute_sampling_probabilities(closeups, scores, sequences, model_name)
        )
        class_indices, per_second = (
            _get_class_indices(action_labels),
            np.array([sequence.frame_rate_hz for sequence in sequences])[closeups["reel"]],
        )
        self._stratum_ids = _copy_to_device(_assign_group_ids(dataset_names, class_indices))
        self._moment_ids = _copy_to_device(
            _assign_group_ids(closeups["reel"], closeups["frames"][:, -2] // per_second, class_indices)
        )
        # Do not oversample close-ups with only a clip-level label: their hardest ones show bystanders.
        self._has_exact_label = _copy_to_device(action_labels[:, 1] != CLIP_POSITIVE)
        self._errors = torch.zeros(len(closeups), device=DEVICE)

    def _compute_cumulative_weights(self) -> torch.Tensor:
        boosted_weights = self._probabilities * (
            1 + _HARD_EXAMPLE_GAIN * self._errors[self._moment_ids] * self._has_exact_label
        )
        expected_totals, boosted_totals = (
            torch.bincount(self._stratum_ids, weights) for weights in (self._probabilities, boosted_weights)
        )
        return (boosted_weights * (expected_totals / (boosted_totals + 1e-12))[self._stratum_ids]).cumsum(0)

    def iterate_batches(self, batch_size: int) -> Iterator[tuple[torch.Tensor, tuple[torch.Tensor, ...]]]:
        """Yield `(pixels, (close-up indices, action labels))` indefinitely."""
        while True:
            cumulative_weights = self._compute_cumulative_weights()
            random_values = (
                torch.rand(
                    _BATCHES_PER_WEIGHT_UPDATE, batch_size, dtype=cumulative_weights.dtype, device=DEVICE
                )
                * cumulative_weights[-1]
            )
            yield from map(self._create_batch, torch.searchsorted(cumulative_weights, random_values))

    def _create_batch(self, rows: torch.Tensor) -> tuple[torch.Tensor, tuple[torch.Tensor, ...]]:
        frame_indices, crops, has_matte, action_labels = (column[rows] for column in self._columns)
        pixels, backgrounds = crop_samples(
            self._frames, frame_indices, _jitter_crops(crops), CLASSIFIER_INPUT_PX
        )
        apply_copy_paste(pixels, backgrounds, has_matte, action_labels)
        if self._use_overlays:
            center_slice = slice(CLASSIFIER_INPUT_PX // 4, -CLASSIFIER_INPUT_PX // 4)
            opacity = apply_occlusion_overlay(pixels[1::5], self._frames, CLASSIFIER_LAGS)[
                ..., center_slice, center_slice
            ].mean((1, 2, 3))
            action_labels[1::5] = action_labels[1::5].masked_fill(
                (opacity[:, None] > 0.55) & (action_labels[1::5] > 0), UNKNOWN
            )
        augmented_pixels = augment_and_normalize(
            pixels, CLASSIFIER_LAGS, slice(2, None, 3), CLOSEUP_AUGMENTATIONS
        )
        return augmented_pixels.reshape(-1, 3, CLASSIFIER_INPUT_PX, CLASSIFIER_INPUT_PX), (
            rows,
            action_labels,
        )

    def update_errors(self, rows: torch.Tensor, logits: torch.Tensor, action_labels: torch.Tensor) -> None:
        """Update the running error of the moments that the close-ups `rows` belong to."""
        errors, moment_indices = (
            ((logits.sigmoid() - action_labels).abs() * (action_labels >= 0)).amax(1),
            self._moment_ids[rows],
        )
        self._errors[moment_indices] = torch.lerp(self._errors[moment_indices], errors, 0.4)


def compute_label_losses(logits: torch.Tensor, action_labels: torch.Tensor) -> torch.Tensor:
    """Return the smoothed binary cross-entropy of each action, ignoring unknown labels."""
    errors = functional.binary_cross_entropy_with_logits(
        logits, action_labels.clamp(0.01, 0.97), reduction="none"
    )
    return (errors * (action_labels >= 0)).mean(0)
