"""Rebuilds models/lightanomalynet from all the footage, or cross-validates the same training procedure.

Usage: python -m tools.pretraining.train_lightanomalynet [--folds DIR]

With --folds, it trains and calibrates DIR/fold0 to DIR/fold2, each without its fold, and prints their
held-out metrics. Existing bundles are reused.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lightanomaly.cli.dataset_options import print_table
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.evaluation.matching import match_to_ground_truth
from lightanomaly.evaluation.metrics import summarize_evaluations
from lightanomaly.evaluation.tables import build_breakdown_table, build_overall_table
from lightanomaly.inference.bundle import read_bundle
from lightanomaly.settings import paths
from tools.pretraining.folds import FOLDS, get_fold

EPOCH_COUNT = 80
BUNDLE_NAME = "lightanomalynet"
FOOTAGE_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "footage"


def train_bundle(clips: Sequence[LabeledClip], output_directory: Path) -> None:
    """Train a bundle on `clips`."""
    # The TensorFlow process imports this script too, and must not load LiteRT.
    from lightanomaly.training.lightanomalynet.train import train_lightanomalynet

    train_lightanomalynet(clips, output_directory, epoch_count=EPOCH_COUNT, name=BUNDLE_NAME)


def update_shipped_bundle(clips: Sequence[LabeledClip]) -> None:
    """Retrain the shipped bundle, replacing its model files and keeping its model card."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        train_bundle(clips, Path(temporary_directory, BUNDLE_NAME))
        shutil.copytree(
            Path(temporary_directory, BUNDLE_NAME),
            paths.get_shipped_models_directory() / BUNDLE_NAME,
            dirs_exist_ok=True,
        )


def cross_validate(clips: Sequence[LabeledClip], folds_directory: Path) -> None:
    """Train one bundle per fold, and print the metrics of the held-out clips."""
    from lightanomaly.evaluation.prediction import predict_clips

    evaluations = []
    for fold in FOLDS:
        output_directory = folds_directory / f"fold{fold}"
        if not output_directory.exists():
            train_bundle(
                [clip for clip in clips if get_fold(clip.dataset_name, clip.group) != fold], output_directory
            )
        bundle = read_bundle(output_directory)
        test_predictions = predict_clips(
            (clip for clip in clips if get_fold(clip.dataset_name, clip.group) == fold), bundle
        )
        evaluations += [
            match_to_ground_truth(predictions, bundle.manifest.thresholds["normal"], accepts_any_kind=True)
            for predictions in test_predictions
        ]
    metrics = summarize_evaluations(evaluations)
    print_table(build_overall_table(metrics), width=120)
    for grouping in ("kind", "set"):
        print_table(build_breakdown_table(grouping, metrics[f"by_{grouping}"]), width=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--footage", type=Path, default=FOOTAGE_DIRECTORY)
    parser.add_argument("--folds", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    clips = load_clips([arguments.footage])
    if arguments.folds:
        cross_validate(clips, arguments.folds)
    else:
        update_shipped_bundle(clips)


if __name__ == "__main__":
    main()
