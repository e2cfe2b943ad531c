"""Reproduces the paper's Tables 3 to 6 and Figures 5 to 7.

By default it trains on UR Fall alone, once. --full adds Hockey, Avenue, the other protocols and repeats.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import sg3i
from benchmarks.common import CACHE_DIRECTORY, get_footage_path
from benchmarks.paper import results as tables
from benchmarks.paper.results import PUBLISHED_METRICS, SplitPredictions
from benchmarks.paper.splits import PatchSampler, TrainTestSplit, load_patches, make_splits
from lightanomaly.cli.dataset_options import print_table
from lightanomaly.datasets.loader import load_clips
from lightanomaly.evaluation.tables import TextTable
from lightanomaly.training.lightanomalynet.tensorflow_process import run_with_tensorflow

EPOCH_COUNT = 50


def plan_splits(sampler: PatchSampler, full: bool, repeat_count: int) -> list[TrainTestSplit]:
    """Return the splits to train on. Each repeat uses different clips and initial weights."""
    requested_splits = [("urfall", "paper", 0)]
    if full:
        requested_splits = [
            (name, "paper", seed) for name in PUBLISHED_METRICS for seed in range(repeat_count)
        ]
        requested_splits += [
            (name, "by group", seed)
            for name in ("urfall", "hockey")
            for seed in range((repeat_count + 1) // 2)
        ]
        requested_splits += [
            (name, protocol, 0) for name in ("urfall", "hockey") for protocol in ("pooled", "by image")
        ]
        requested_splits += [("urfall", "still", 0), ("hockey", "whole", 0)]
        requested_splits += [
            ("urfall", protocol, seed) for protocol in ("whole", "whole, by group") for seed in (0, 1)
        ]
    return [split for arguments in requested_splits for split in make_splits(sampler, *arguments)]


def train_on_splits(splits: Sequence[TrainTestSplit]) -> list[SplitPredictions]:
    """Train and test LightAnomalyNet on each split, in the TensorFlow process."""
    results: list[SplitPredictions] = []

    def collect_result(scores: np.ndarray) -> None:
        results.append(result := SplitPredictions(splits[len(results)], scores))
        description = f"{result.split.dataset_name}, {result.split.protocol}"
        print(f"{len(results)} of {len(splits)}: {description}: {result.accuracy:.2%}", file=sys.stderr)

    run_with_tensorflow(
        "benchmarks.paper.keras_worker:fit_and_test", splits, EPOCH_COUNT, on_message=collect_result
    )
    return results


def run_transfer_learning(
    splits: Sequence[TrainTestSplit], python_path: str, temporary_directory: Path
) -> list[SplitPredictions]:
    """Fit a linear classifier on frozen ResNet-50 features, for the first split of each dataset."""
    results = []
    for split in splits:
        if (split.protocol, split.seed, split.group_number) != ("paper", 0, 1):
            continue
        patches, features = temporary_directory / "patches.npy", temporary_directory / "features.npy"
        np.save(patches, load_patches([*split.training, *split.test]))
        subprocess.run(
            [python_path, Path(__file__).with_name("resnet_features.py"), patches, features], check=True
        )
        true_labels = [examples.is_event for examples in split.training for _ in examples.row_indices]
        training, test = np.split(np.load(features), [len(true_labels)])
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000)).fit(
            training, true_labels
        )
        results.append(SplitPredictions(split, head.predict_proba(test)[:, 1]))
    return results


def create_transfer_table(
    results: Sequence[SplitPredictions], resnet_results: Sequence[SplitPredictions]
) -> TextTable:
    """Compare the accuracy of ResNet-50 and LightAnomalyNet on the same splits (Table 6)."""
    rows = []
    for result in resnet_results:
        reference_result = next(other for other in results if other.split is result.split)
        rows.append(
            (
                result.split.dataset_name,
                str(len(result.scores)),
                f"{result.accuracy:.2%}",
                f"{reference_result.accuracy:.2%}",
            )
        )
    return TextTable("Table 6: accuracy on one split", ("Set", "SG3Is", "ResNet-50", "LightAnomalyNet"), rows)


def create_inputs_table(dataset_names: Sequence[str]) -> TextTable:
    """Measure how fast each input representation is computed (Table 5)."""
    rows = []
    for name in dataset_names:
        rates = sg3i.measure_rates(
            next(clip.path for clip in load_clips([get_footage_path(name)]) if clip.is_event)
        )
        flow, dynamic_rate, sg3i_rate = (
            rates[f"compute_{method}"] for method in ("optical_flow", "dynamic_image", "sg3i")
        )
        rows.append(
            (
                name,
                f"{flow:.1f}",
                f"{dynamic_rate:.0f}",
                f"{sg3i_rate:.0f}",
                f"{sg3i_rate / flow:.0f}×",
                f"{sg3i_rate / dynamic_rate:.1f}×",
            )
        )
    headings = ("Set", "Optical flow", "Dynamic image", "SG3I", "Against flow", "Against dynamic image")
    return TextTable("Table 5: inputs a second of processor time, at 640×480", headings, rows)


def create_networks_table() -> TextTable:
    """Measure the size and inference time of each network (Table 6)."""
    measured = run_with_tensorflow("benchmarks.paper.keras_worker:measure_networks")
    *_, min_ms, min_predict_ms = measured["LightAnomalyNet"]
    rows = [
        (
            name,
            f"{count:,}",
            f"{mb:.2f}",
            f"{ms:.1f} ({ms / min_ms:.0f}×)",
            f"{pred_ms:.0f} ({pred_ms / min_predict_ms:.1f}×)",
        )
        for name, (count, mb, ms, pred_ms) in measured.items()
    ]
    headings = ("Network", "Learnable parameters", "Weights (MB)", "predict_on_batch (ms)", "predict (ms)")
    return TextTable("Table 6: size, and processor time for one input in Keras", headings, rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="of the three splits, with --full")
    parser.add_argument(
        "--transfer",
        nargs="?",
        const=sys.executable,
        metavar="PYTHON",
        help="also try ResNet-50, under this interpreter or another that has torch and timm",
    )
    parser.add_argument(
        "--report", type=Path, default=CACHE_DIRECTORY, metavar="DIR", help="where paper.html goes"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        splits = plan_splits(PatchSampler(Path(temporary_directory)), arguments.full, arguments.repeats)
        resnet = (
            run_transfer_learning(splits, arguments.transfer, Path(temporary_directory))
            if arguments.transfer
            else []
        )
        results = train_on_splits(splits)
    output_tables = [
        create_table(results)
        for create_table in (
            tables.create_classification_table,
            tables.create_statistics_table,
            tables.create_splits_table,
        )
    ]
    output_tables += [
        create_inputs_table(list(PUBLISHED_METRICS) if arguments.full else ["urfall"]),
        create_networks_table(),
    ]
    output_tables += [create_transfer_table(results, resnet)] if resnet else []
    for table in output_tables:
        print_table(table, width=130)
    print(f"Figures 5 and 6: {tables.write_figures(results, output_tables, arguments.report)}")


if __name__ == "__main__":
    main()
