"""Trains the person-down head: `python -m tools.pretraining.person_down FOOTAGE WORK`.

It resumes from the embeddings in WORK. The verifier's test groups take no part in training or calibration.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import track
from sklearn.linear_model import LogisticRegression

from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.inference.person_down.head import (
    HEAD_PATH,
    FloorHead,
    compute_log_cues,
    compute_zero_shot_logits,
)
from lightanomaly.inference.person_down.proposals import FloorProposer
from tools.pretraining.person_down.postures import POSTURE_DATASETS
from tools.pretraining.person_down.prompts import PROMPTS_FILE, write_prompt_embeddings
from tools.pretraining.person_down.samples import EVERYDAY_DATASETS, embed_source, list_sample_sources
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET

_INVERSE_REGULARIZATION = 10.0
_ZERO_SHOT_SCALE, _CUE_SCALE = 0.025, 0.1
"""Feature scales, relative to the unit-length embedding. A smaller one regularizes its weight more."""
_FALSE_POSITIVE_RATE = 0.015
"""The probability 0.5 is set where this fraction of the real negative crops of held-out rooms pass."""
_LOGIT_GAIN = 2.0
"""Regularization compresses the logits. This spreads the sensitivities over the uncertain crops only."""
_ARTIFICIAL_DATASETS = (SYNTHETIC_DATASET, "generated-beds")


def fit_head(
    embeddings: np.ndarray, cues: np.ndarray, labels: np.ndarray, prompts: tuple[np.ndarray, np.ndarray]
) -> FloorHead:
    """Return an uncalibrated head. `prompts` are the positive and the negative text embeddings."""
    zero_shot_logits = compute_zero_shot_logits(embeddings, *prompts)
    features = np.c_[embeddings, _ZERO_SHOT_SCALE * zero_shot_logits, _CUE_SCALE * compute_log_cues(cues)]
    model = LogisticRegression(C=_INVERSE_REGULARIZATION, max_iter=1000).fit(features, labels)
    weights = _LOGIT_GAIN * model.coef_[0]
    return FloorHead(
        *prompts,
        embedding_weights=weights[:-2].astype(np.float32),
        zero_shot_weight=_ZERO_SHOT_SCALE * weights[-2],
        cue_weight=_CUE_SCALE * weights[-1],
        bias=_LOGIT_GAIN * model.intercept_[0],
    )


def train_head(footage_directory: Path, work_directory: Path) -> FloorHead:
    """Return the head, calibrated by cross-validation over rooms, and print the cross-validated counts."""
    (cache_directory := work_directory / "embeddings").mkdir(parents=True, exist_ok=True)
    if not (work_directory / PROMPTS_FILE).exists():
        write_prompt_embeddings(work_directory)
    with np.load(work_directory / PROMPTS_FILE) as arrays:
        prompts = arrays["positive"], arrays["negative"]
    clips = load_clips([footage_directory / name for name in (*POSTURE_DATASETS, *EVERYDAY_DATASETS)])
    sources = list_sample_sources(clips, FloorProposer(load_bundle(DEFAULT_MODEL)))
    samples = [embed_source(source, cache_directory) for source in track(sources, "Embedding")]
    embeddings, cues, labels = (np.concatenate(column) for column in zip(*samples, strict=True))
    crop_counts = [len(source_labels) for _, _, source_labels in samples]
    folds = np.repeat([source.fold for source in sources], crop_counts)
    is_real = np.repeat([source.dataset_name not in _ARTIFICIAL_DATASETS for source in sources], crop_counts)
    logits = np.zeros(len(labels))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        head = fit_head(embeddings[~is_held_out], cues[~is_held_out], labels[~is_held_out], prompts)
        logits[is_held_out] = head.compute_logits(embeddings[is_held_out], cues[is_held_out])
    threshold = float(np.quantile(logits[is_real & ~labels], 1 - _FALSE_POSITIVE_RATE))
    print(f"{len(labels)} crops, {labels.sum()} on the floor. Real crops of held-out rooms that pass:")
    for name, mask in (("on the floor", is_real & labels), ("others", is_real & ~labels)):
        print(f"  {name}: {(logits[mask] > threshold).sum()} of {mask.sum()}")
    head = fit_head(embeddings, cues, labels, prompts)
    return replace(head, bias=head.bias - threshold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    arguments = parser.parse_args()
    train_head(arguments.footage_directory, arguments.work_directory).write_file(HEAD_PATH)
