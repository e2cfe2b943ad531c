"""Tests of `lightanomaly train --arch lightanomalynet`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

from lightanomaly.inference.bundle import load_bundle, read_bundle
from tests.support.scenes import get_labeled_dataset

ARCHITECTURE_ARGUMENTS = ("--arch", "lightanomalynet")


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def test_training_converges_reports_progress_and_is_deterministic(cli, tmp_path):
    dataset_directory, output_directory = (
        shutil.copytree(get_labeled_dataset(), tmp_path / "footage"),
        tmp_path / "model",
    )
    result = cli(
        "train",
        dataset_directory,
        "--out",
        output_directory,
        *ARCHITECTURE_ARGUMENTS,
        "--epochs",
        20,
        "--json",
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["kinds"] == ["fall"]
    progress = [line for line in parse_json_lines(result.stderr) if line["type"] == "progress"]
    fractions = [line["fraction"] for line in progress]
    assert fractions == sorted(fractions) and fractions[-1] == 1
    epochs = [line for line in progress if line["loss"] is not None]
    assert len(epochs) == 20 and epochs[-1]["loss"] < epochs[0]["loss"] / 2 and epochs[-1]["accuracy"] > 0.85

    first = read_bundle(output_directory)
    assert first.manifest.held_out["clips"] == 4 and first.manifest.training["clips"] == {
        "footage": {"fall": 4, "normal": 4}
    }
    with np.load(first.get_file_path("weights.npz")) as weights:
        # The 7,554 learnable parameters, and batch normalization's running means and variances.
        assert sum(array.size for array in weights.values()) == 7554 + 2 * (8 + 16 + 32)
    metrics = json.loads(cli("evaluate", dataset_directory, "--model", output_directory, "--json").stdout)
    assert metrics["auc"] > 0.7

    (dataset_directory / "normal/broken.mp4").write_text("not a video")
    second_run = cli(
        "train", dataset_directory, "--out", output_directory, *ARCHITECTURE_ARGUMENTS, "--epochs", 20
    )
    assert second_run.returncode == 1 and "broken.mp4" in second_run.stderr
    assert read_bundle(output_directory).manifest == first.manifest


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no catchable termination signal")
@pytest.mark.parametrize("stop_method", ["terminate", "kill"])
def test_canceled_training_preserves_old_model_and_leaves_no_process(tmp_path, stop_method):
    output_directory = shutil.copytree(load_bundle("lightanomalynet").directory, tmp_path / "models/site")
    initial_bundle = read_bundle(output_directory)
    arguments = [
        "train",
        get_labeled_dataset(),
        "--out",
        output_directory,
        *ARCHITECTURE_ARGUMENTS,
        "--epochs",
        "5000",
        "--json",
    ]
    with psutil.Popen(
        [sys.executable, "-m", "lightanomaly", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if '"epoch": 1,' in line)
        children = process.children(recursive=True)
        getattr(process, stop_method)()
        # The children hold the pipe open for as long as they live.
        process.communicate(timeout=60)
    _, live_processes = psutil.wait_procs(children, timeout=5)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in live_processes)
    assert read_bundle(output_directory) == initial_bundle
    if stop_method == "terminate":
        assert list(output_directory.parent.iterdir()) == [output_directory]


def test_output_directory_with_foreign_files_is_rejected(cli, tmp_path):
    output_directory = shutil.copytree(load_bundle("lightanomalynet").directory, tmp_path / "model")
    (output_directory / "notes.txt").write_text("mine")
    result = cli("train", get_labeled_dataset(), "--out", output_directory, *ARCHITECTURE_ARGUMENTS)
    assert (
        result.returncode == 2 and "notes.txt" in result.stderr and (output_directory / "notes.txt").exists()
    )


def test_ambiguous_class_name_stops_before_training(cli, tmp_path):
    dataset_directory = shutil.copytree(get_labeled_dataset(labels=False), tmp_path / "footage")
    (dataset_directory / "fall").rename(dataset_directory / "positive")
    result = cli("train", dataset_directory, "--out", tmp_path / "model", *ARCHITECTURE_ARGUMENTS)
    assert (
        result.returncode == 2 and '--class "positive=' in result.stderr and not (tmp_path / "model").exists()
    )
    report = json.loads(
        cli(
            "train",
            dataset_directory,
            *ARCHITECTURE_ARGUMENTS,
            "--check",
            "--class",
            "positive=fall",
            "--json",
        ).stdout
    )
    assert report["ready"] and [summary["label"] for summary in report["classes"]] == ["normal", "fall"]
