"""Rebuilds the verifier heads of models/lighttrack. An interrupted run resumes from the cache in WORK."""

import argparse
import json
import multiprocessing
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import track
from scipy.special import logit
from threadpoolctl import threadpool_limits

from lightanomaly.datasets.clip import count_clips
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import Bundle, Manifest, load_bundle, seal_bundle
from lightanomaly.inference.verifier.backbone import BACKBONES
from lightanomaly.inference.verifier.candidates import PROPOSAL_THRESHOLDS, VERIFIED_KINDS
from lightanomaly.inference.verifier.crops import CROP_SPECS
from lightanomaly.inference.verifier.heads import VERIFIER_FILE, VerifierHead, write_verifier_heads
from lightanomaly.inference.verifier.weights import install_backbones
from lightanomaly.utils.child_process import initialize_child_process
from lightanomaly.utils.hashing import hash_bytes
from tools.pretraining.verifier.calibration import CrossValidation, calibrate_head
from tools.pretraining.verifier.examples import Examples, load_examples
from tools.pretraining.verifier.extraction import extract_video, get_cache_path
from tools.pretraining.verifier.fitting import HYPERPARAMETERS, cross_validate, fit_head
from tools.pretraining.verifier.sources import TrainingVideo, list_training_videos
from tools.pretraining.verifier.split import TEST_GROUPS

_DEFAULT_FOOTAGE = Path(__file__).resolve().parents[4] / "shared" / "footage"
_SCENE_COUNT = 240


def get_cache_directory(work_directory: Path, bundle: Bundle) -> Path:
    """Return a directory whose name changes with the first stage, the backbones and the crops."""
    files = [item for item in bundle.manifest.files.items() if item[0] != VERIFIER_FILE]
    inputs = files, [backbone.converted_path.name for backbone in BACKBONES], CROP_SPECS, PROPOSAL_THRESHOLDS
    return work_directory / hash_bytes(repr(inputs).encode(), 12)


def extract_videos(bundle: Bundle, cache_directory: Path, videos: Sequence[TrainingVideo]) -> None:
    """Extract the videos that are not cached yet, on every core."""
    pending = [video for video in videos if not get_cache_path(cache_directory, video).exists()]
    with multiprocessing.get_context("spawn").Pool(initializer=initialize_child_process) as pool:
        results = pool.imap_unordered(partial(extract_video, bundle, cache_directory), pending)
        list(track(results, "Embedding candidates", len(pending)))


def train_head(examples: Examples, manifest: Manifest) -> tuple[VerifierHead, dict[str, object]]:
    """Return the calibrated head, and its cross-validated counts on recorded clips by sensitivity."""
    settings = HYPERPARAMETERS[examples.kind]
    logits = cross_validate(examples, settings)
    with_copies = CrossValidation(examples, logits, includes_copies=True)
    threshold, slope = with_copies.find_threshold(), with_copies.fit_slope()
    head = fit_head(examples, np.ones(len(logits), bool), settings)
    recorded_validation = CrossValidation(examples, slope * (logits - threshold), includes_copies=False)
    counts = {
        level: recorded_validation.count_alarms(logit(thresholds[examples.kind]))
        for level, thresholds in manifest.thresholds.items()
    }
    return calibrate_head(head, threshold, slope), counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.pretraining.verifier", description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a cache directory; it needs 50 MB")
    parser.add_argument("--footage", type=Path, default=_DEFAULT_FOOTAGE)
    parser.add_argument("--out", type=Path, help="output directory (default: models/lighttrack)")
    options = parser.parse_args()
    install_backbones()
    bundle = load_bundle()
    videos = list_training_videos(load_clips([options.footage]), _SCENE_COUNT)
    cache_directory = get_cache_directory(options.work, bundle)
    extract_videos(bundle, cache_directory, videos)
    heads = {}
    for kind in VERIFIED_KINDS:
        with threadpool_limits(1):
            heads[kind], counts = train_head(load_examples(cache_directory, videos, kind), bundle.manifest)
        for level, level_counts in counts.items():
            print(json.dumps({"kind": kind, "sensitivity": level, **level_counts}))
    output_directory = options.out or bundle.directory
    if output_directory.resolve() != bundle.directory.resolve():
        shutil.copytree(bundle.directory, output_directory, dirs_exist_ok=True)
    write_verifier_heads(output_directory, heads)
    clip_counts = count_clips(list(dict.fromkeys(video.clip for video in videos)))
    training = {**bundle.manifest.training, "verifier": {"clips": clip_counts, "test_groups": TEST_GROUPS}}
    seal_bundle(output_directory, bundle.manifest.model_copy(update={"training": training}))


if __name__ == "__main__":
    main()
