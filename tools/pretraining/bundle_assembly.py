"""Assembles trained networks and heads into a model bundle."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lightanomaly.inference.bundle import DEFAULT_MODEL, Bundle, InputParameters, Manifest, seal_bundle
from lightanomaly.inference.lighttrack.heads import Head, write_heads
from lightanomaly.vision.kinds import SENSITIVITIES
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES, WINDOW_STEPS
from tools.pretraining.folds import FOLD_MODELS
from tools.pretraining.networks import INPUT_SIZE_PX

KINDS = ("fall", "violence")
INPUT_PARAMETERS = InputParameters(
    interval_s=0.1, frame_side=640, patch_side=INPUT_SIZE_PX, window_s=WINDOW_STEPS * 0.2
)


def write_bundle(
    directory: Path,
    work_directory: Path,
    model_name: str,
    heads: Mapping[str, Head],
    thresholds: dict,
    **manifest_fields: Any,
) -> Bundle:
    """Write a bundle with the networks of `model_name`, which is a fold's name or "all"."""
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(work_directory / f"people-{model_name}.tflite", directory / "people.tflite")
    # The folds' action classifiers share no fine-tuned checkpoint, so their weights cannot be averaged. All
    # three ship as an ensemble.
    for number, name in enumerate(FOLD_MODELS if model_name == "all" else [model_name], start=1):
        shutil.copyfile(work_directory / f"hardened-{name}.tflite", directory / f"closeup-{number}.tflite")
    write_heads(directory, heads)
    manifest = Manifest(
        name=DEFAULT_MODEL,
        architecture="lighttrack",
        kinds=KINDS,
        input=INPUT_PARAMETERS,
        thresholds=thresholds,
        **manifest_fields,
    )
    return seal_bundle(directory, manifest)


def write_headless_bundle(directory: Path, work_directory: Path, model_name: str) -> Bundle:
    """Write a bundle with constant heads, for extracting features, which do not depend on the heads."""
    width = len(FEATURE_SERIES)
    constant_head = Head(np.zeros((width, 0)), np.zeros(0), np.zeros(0), np.zeros(width), np.array(-9.0))
    thresholds = dict.fromkeys(SENSITIVITIES, dict.fromkeys(KINDS, 0.5))
    return write_bundle(
        directory, work_directory, model_name, dict.fromkeys(KINDS, constant_head), thresholds
    )
