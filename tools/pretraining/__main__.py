"""Rebuilds models/lighttrack from labelled footage. A stage is skipped if its output is already in WORK."""

import argparse
import math
import subprocess
import sys
from pathlib import Path

from tools.pretraining.folds import FOLD_MODELS, FOLDS

_REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[2]


def main() -> None:
    """Run each training stage in dependency order."""
    parser = argparse.ArgumentParser(prog="python -m tools.pretraining", description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a directory with 55 GB free")
    parser.add_argument("--footage", type=Path, default=_REPOSITORY_DIRECTORY.parent / "shared" / "footage")
    parser.add_argument("--out", type=Path, help="output directory (default: models/lighttrack)")
    parser.add_argument(
        "--effort", type=float, default=1.0, help="fraction of the steps and scenes, for a trial run"
    )
    options = parser.parse_args()
    if options.effort < 1 and not options.out:
        parser.error("--effort below 1 requires --out, so that a trial run cannot replace the shipped model")
    output_directory = (options.out or _REPOSITORY_DIRECTORY / "models" / "lighttrack").resolve()
    work_directory, footage_directory = options.work.resolve(), options.footage.resolve()
    work_directory.mkdir(parents=True, exist_ok=True)

    def run_stage(output_name: str | None, module: str, *arguments: object) -> None:
        # PyTorch, TensorFlow and LiteRT conflict in one process, so each stage runs in its own.
        if output_name is None or not (work_directory / output_name).exists():
            command = [sys.executable, "-m", f"tools.pretraining.{module}", *map(str, arguments)]
            subprocess.run(command, check=True, cwd=_REPOSITORY_DIRECTORY)

    def scale_count(count: int) -> int:
        return math.ceil(count * options.effort)

    def train_network(module: str, name: str, model_name: str, step_count: int, *arguments: object) -> None:
        run_stage(
            f"{name}.npz", module, work_directory, model_name, "--steps", scale_count(step_count), *arguments
        )

    def export_network(name: str) -> None:
        run_stage(f"{name}.tflite", "export_tflite", work_directory / f"{name}.npz")

    teacher_path = work_directory / "teacher.npz"
    run_stage("teacher.npz", "detection_teacher", footage_directory, teacher_path)
    store_arguments = footage_directory, teacher_path, work_directory / "store", "--scenes", scale_count(2800)
    run_stage("store/reels.pickle", "frame_store", *store_arguments)
    run_stage("closeups.npz", "action_teacher", work_directory)
    train_network("train_person_detector", "people-base", "base", 1500)
    base_weights = "--start", work_directory / "people-base.npz"
    for fold, model_name in zip(FOLDS, FOLD_MODELS, strict=True):
        train_network("train_person_detector", f"people-{model_name}", model_name, 6000, *base_weights)
        train_network("train_action_classifier", f"closeup-{model_name}", model_name, 3000)
        export_network(f"people-{model_name}")
        export_network(f"closeup-{model_name}")
        train_network("hard_negative_mining", f"hardened-{model_name}", model_name, 3600)
        export_network(f"hardened-{model_name}")
        feature_arguments = footage_directory, work_directory, fold, "--scenes", scale_count(280)
        run_stage(f"traces{fold}.pickle", "extract_features", *feature_arguments)
    run_stage("people-all.npz", "weight_averaging", work_directory)
    export_network("people-all")
    run_stage(None, "train_heads", work_directory, output_directory)


if __name__ == "__main__":
    main()
