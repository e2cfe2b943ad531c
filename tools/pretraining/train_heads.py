"""Fits and calibrates the heads, then writes the shipped bundle and one bundle for each held-out fold."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightanomaly.datasets.clip import NORMAL
from lightanomaly.evaluation.matching import ClipPredictions, compute_logit, match_to_ground_truth
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import Bag
from lightanomaly.training.heads.bags import build_bags
from lightanomaly.training.heads.optimizer import HeadHyperparameters, average_heads, fit_head
from lightanomaly.training.heads.replay_buffer import build_replay_buffer, write_replay
from lightanomaly.training.heads.residual_fit import compute_peak_logits
from lightanomaly.vision.kinds import SENSITIVITIES
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES
from tools.pretraining.bundle_assembly import KINDS, write_bundle
from tools.pretraining.extract_features import HARD_NEGATIVE_DATASET, TrainingExample, read_examples
from tools.pretraining.folds import FOLDS, URFALL_SPLITS, get_urfall_split

_POSITION_FEATURES = ("x", "y", "size")
"""Position identifies the scene, so only fine-tuning on a site's own footage may use it."""
_FRAMING_FEATURES = ("at_side", "at_bottom", "background_speed", "motion_fraction")
_CONTEXT_FEATURES = (*_FRAMING_FEATURES, "neighbor_proximity", "fighting", "travel")
HYPERPARAMETERS = {
    "fall": (
        HeadHyperparameters(noise_std=0.5, excluded_series=_POSITION_FEATURES + _CONTEXT_FEATURES),
        # With the action scores available, a head neglects shape and flow, which generalize best.
        HeadHyperparameters(
            noise_std=0.3,
            weight_decay=0.003,
            excluded_series=(*_POSITION_FEATURES, *_CONTEXT_FEATURES, "falling", "on_floor"),
        ),
    ),
    "violence": (
        HeadHyperparameters(
            noise_std=0.25, weight_decay=0.003, excluded_series=_POSITION_FEATURES + _FRAMING_FEATURES
        ),
    ),
}
"""The members of each kind's ensemble, whose mean is half of the head."""
_LINEAR_HEAD_WEIGHTS = {"fall": {"falling": 1, "at_bottom": -1.4}, "violence": {"fighting": 1}}
"""The other half of the head is the action score, since real events are too few to rely on a fitted head
alone.

The fall score is reduced at the frame's lower edge, where walking or bending out of view resembles a fall.
"""
_SMOOTHING_STEP_COUNTS = {"fall": 3, "violence": 3}
_MINOR_DATASET_WEIGHTS = dict.fromkeys(("gaits", "umn", "avenue"), 0.4)
DATASET_WEIGHTS = {
    "fall": _MINOR_DATASET_WEIGHTS
    | {"urfall": 2, "le2i": 2, "drawn": 4, "hockey": 0.3, HARD_NEGATIVE_DATASET: 2},
    "violence": _MINOR_DATASET_WEIGHTS
    | {"cctv-fights": 3, "drawn": 3, "ut-interaction": 2, "gmdcsa24": 0.3, HARD_NEGATIVE_DATASET: 10},
}

_HARD_NEGATIVE_LOGIT = -1.5
"""Normal bags that a first fit scores above this logit are oversampled in a second fit."""
_HARD_NEGATIVE_WEIGHT = 4.0

_FALSE_POSITIVE_RATES = {"fall": 0.01, "violence": 0.05}
"""The fraction of held-out normal clips that may raise an alarm at normal sensitivity."""
_THRESHOLDS = dict(zip(SENSITIVITIES, (0.88, 0.73, 0.5, 0.3, 0.15), strict=True))

FoldAssignment = Callable[[TrainingExample], int | None]
"""Returns the fold that holds out an example, or None if it is always used for training."""


class HeadFitter:
    """Fits and caches the heads of one kind, for one assignment of examples to folds."""

    def __init__(self, examples: Sequence[TrainingExample], kind: str, assign_fold: FoldAssignment) -> None:
        self._kind = kind
        self._examples = [(assign_fold(example), example) for example in examples]
        self._bags = [list(_create_bags(example, kind)) for example in examples]
        self._heads: dict[frozenset[int], Head] = {}

    def get_training_groups(self, excluded_folds: Collection[int]) -> dict[str, list[Bag]]:
        """Return the bags outside `excluded_folds`, by dataset and group."""
        groups = defaultdict(list)
        for (fold_index, example), bags in zip(self._examples, self._bags, strict=True):
            if fold_index not in excluded_folds and bags:
                groups[f"{example.clip.dataset_name}/{example.clip.group}"] += bags
        return groups

    def get_head(self, excluded_folds: Collection[int]) -> Head:
        """Return the uncalibrated head that is fitted without `excluded_folds`."""
        key = frozenset(excluded_folds)
        if key not in self._heads:
            bags = [bag for group in self.get_training_groups(key).values() for bag in group]
            members = [
                self._fit_ensemble_member(bags, hyperparameters)
                for hyperparameters in HYPERPARAMETERS[self._kind]
            ]
            component_heads = average_heads(members), _create_linear_head(_LINEAR_HEAD_WEIGHTS[self._kind])
            self._heads[key] = replace(
                average_heads(component_heads), smoothing_steps=_SMOOTHING_STEP_COUNTS[self._kind]
            )
        return self._heads[key]

    def _fit_ensemble_member(self, bags: list[Bag], hyperparameters: HeadHyperparameters) -> Head:
        weights = DATASET_WEIGHTS[self._kind]
        first = fit_head(bags, hyperparameters, source_weights=weights)
        if self._kind == "violence":
            return first  # Refitting on hard negatives generalizes worse for this kind.
        bag_logits = zip(bags, compute_peak_logits(first, bags), strict=True)
        hard_negative_bags = [
            replace(bag, source="hard")
            for bag, peak in bag_logits
            if not bag.is_positive and peak > _HARD_NEGATIVE_LOGIT
        ]
        return fit_head(
            bags + hard_negative_bags,
            hyperparameters,
            source_weights=weights | {"hard": _HARD_NEGATIVE_WEIGHT},
        )

    def predict_held_out(
        self, fold_index: int, excluded_folds: Collection[int] = ()
    ) -> list[ClipPredictions]:
        """Score a fold's normal fixed-camera clips with a head fitted without it and without
        `excluded_folds`.
        """
        heads = {self._kind: self.get_head({fold_index, *excluded_folds})}
        normal = (
            e for example_fold, e in self._examples if example_fold == fold_index and e.clip.label == NORMAL
        )
        fixed_camera_examples = (example for example in normal if example.clip.dataset_name != "hockey")
        return [
            ClipPredictions(e.clip, e.features.compute_records(heads), e.features.duration_s)
            for e in fixed_camera_examples
        ]

    def calibrate_head(self, fold_indices: Sequence[int], excluded_folds: Collection[int]) -> Head:
        """Return the head with its bias shifted so that its threshold, by nested cross-validation, is 0.5."""
        held_out = [
            clip_prediction
            for fold_index in fold_indices
            if fold_index not in excluded_folds
            for clip_prediction in self.predict_held_out(fold_index, excluded_folds)
        ]
        head = self.get_head(excluded_folds)
        return replace(head, bias=head.bias - np.float32(_compute_threshold_logit(held_out, self._kind)))


def _create_linear_head(weights: Mapping[str, float]) -> Head:
    """Return a head that computes a weighted sum of the latest values of the given feature series."""
    linear, empty_array = np.zeros(len(FEATURE_SERIES), np.float32), np.zeros(0, np.float32)
    for series, weight in weights.items():
        linear[FEATURE_SERIES.index(series) + 2] = weight
    return Head(np.zeros((len(linear), 0), np.float32), empty_array, empty_array, linear, np.float32(0))


def _compute_threshold_logit(held_out: Sequence[ClipPredictions], kind: str) -> float:
    """Return a quantile of the normal clips' peak logits. Falls are too few for a stable quantile of their
    own.
    """
    margins = [
        compute_logit(match_to_ground_truth(clip_prediction, {kind: 0.5}).get_margin(kind))
        for clip_prediction in held_out
    ]
    return float(np.quantile(margins, 1 - _FALSE_POSITIVE_RATES[kind]))


def _create_bags(example: TrainingExample, kind: str) -> list[Bag]:
    # In this footage "suspicious" means running and similar actions, never a fall or a fight.
    clip = replace(example.clip, label="running") if example.clip.label == "suspicious" else example.clip
    return list(build_bags(clip, example.features, kind, clip.dataset_name))


def _fit_and_write_bundle(
    directory: Path,
    work_directory: Path,
    model_name: str,
    plans: dict[str, tuple[HeadFitter, Sequence[int], Collection[int]]],
) -> None:
    heads = {
        kind: fitter.calibrate_head(fold_indices, excluded_folds)
        for kind, (fitter, fold_indices, excluded_folds) in plans.items()
    }
    thresholds = {step: dict.fromkeys(KINDS, value) for step, value in _THRESHOLDS.items()}
    groups = {
        kind: fitter.get_training_groups(excluded_folds)
        for kind, (fitter, _, excluded_folds) in plans.items()
    }
    directory.mkdir(parents=True, exist_ok=True)
    write_replay(
        directory,
        {kind: build_replay_buffer(groups[kind], heads[kind], DATASET_WEIGHTS[kind]) for kind in KINDS},
        heads,
    )
    dataset_names = sorted({group.partition("/")[0] for group in groups["fall"]} | {"generated-beds"})
    write_bundle(directory, work_directory, model_name, heads, thresholds, training={"sets": dataset_names})


def build_bundles(work_directory: Path, output_directory: Path) -> None:
    """Write the shipped bundle to `output_directory`, and the held-out bundles to `work_directory`."""
    examples = read_examples(work_directory)
    if not any(len(example.features.times_s) for example in examples):
        raise SystemExit("Cannot fit heads: the person detectors found no people. Increase --effort")
    by_fold = {kind: HeadFitter(examples, kind, lambda example: example.fold) for kind in KINDS}
    _fit_and_write_bundle(
        output_directory, work_directory, "all", {kind: (by_fold[kind], FOLDS, ()) for kind in KINDS}
    )
    for fold in FOLDS:
        plans = {kind: (by_fold[kind], FOLDS, (fold,)) for kind in KINDS}
        _fit_and_write_bundle(work_directory / f"fold{fold}", work_directory, f"fold{fold}", plans)
    urfall_fitter = HeadFitter(
        examples,
        "fall",
        lambda e: get_urfall_split(e.clip.group) if e.clip.dataset_name == "urfall" else None,
    )
    for fold_index in URFALL_SPLITS:
        plans = {
            "fall": (urfall_fitter, URFALL_SPLITS, (fold_index,)),
            "violence": (by_fold["violence"], FOLDS, (0,)),
        }
        _fit_and_write_bundle(work_directory / f"urfall{fold_index}", work_directory, "fold0", plans)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    build_bundles(**vars(parser.parse_args()))
