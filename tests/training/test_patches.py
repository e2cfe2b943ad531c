"""Tests of LightAnomalyNet's patch extraction, caching, sampling and augmentation."""

import shutil

import numpy as np
import pytest

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.validation import validate_dataset
from lightanomaly.training.lightanomalynet import patches
from lightanomaly.training.lightanomalynet.data_loader import (
    PatchSet,
    augment_patch,
    compute_sampling_probabilities,
)
from tests.support.scenes import get_labeled_dataset, get_synthetic_clip


@pytest.fixture
def dataset_directory(tmp_path):
    return shutil.copytree(get_labeled_dataset(), tmp_path / "footage")


def test_patch_cache_survives_rename_and_corruption(dataset_directory, monkeypatch):
    clip = next(clip for clip in validate_dataset([dataset_directory]).clips if clip.is_event)
    first, read_error = patches.load_patch_sets(clip)
    event = next(patch_set for patch_set in first if patch_set.is_event)
    assert np.load(event.path).shape[1:] == (75, 75, 3) and read_error is None
    assert len(event.row_indices) == pytest.approx(
        10 * (clip.intervals[0][1] - clip.intervals[0][0]), abs=1.5
    )
    moved_clip = LabeledClip(
        clip.path.rename(dataset_directory / "moved.mp4"),
        clip.label,
        clip.intervals,
        dataset_directory=dataset_directory,
    )
    with monkeypatch.context() as patch_context:
        patch_context.delattr(patches, "FileSource")
        assert patches.load_patch_sets(moved_clip) == (first, None)
    event.path.write_bytes(b"damaged")
    assert patches.load_patch_sets(moved_clip) == (first, None)


def test_long_clip_is_subsampled(monkeypatch):
    monkeypatch.setattr(patches, "_MAX_PATCHES_PER_CLASS", 8)
    (patch_set,), _ = patches.load_patch_sets(LabeledClip(get_synthetic_clip("violence").path, "violence"))
    assert 4 <= len(patch_set.row_indices) <= 8


def test_sampling_balances_classes_within_dataset(tmp_path):
    patch_sets = [PatchSet(tmp_path, range(400), False, "a")] * 9 + [PatchSet(tmp_path, range(5), True, "a")]
    assert compute_sampling_probabilities(patch_sets)[-1] == pytest.approx(0.5)


def test_augmentation_flips_about_half_and_keeps_the_size():
    patch = np.zeros((75, 75, 3), np.uint8)
    patch[:, :30] = 255
    rng = np.random.default_rng(0)
    augmented_patches = np.array([augment_patch(patch, rng) for _ in range(100)])
    assert (
        augmented_patches.shape == (100, 75, 75, 3)
        and 30 < np.count_nonzero(augmented_patches[:, 37, 0, 0]) < 70
    )
