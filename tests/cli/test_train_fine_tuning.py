"""Tests of `lightanomaly train` without `--arch`, which fine-tunes a model."""

import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.inference.bundle_baseline import load_bundle_baseline
from lightanomaly.inference.lighttrack.heads import read_heads
from lightanomaly.inference.lighttrack.replay_file import read_replay
from tests.support.models import create_shifted_model
from tests.support.scenes import get_labeled_dataset, get_synthetic_clip


def run_train(cli, dataset_directory, output_directory, *options, status=0):
    process = cli("train", dataset_directory, "--out", output_directory, "--json", *options)
    assert process.returncode == status, process.stderr
    return json.loads(process.stdout), [json.loads(line) for line in process.stderr.splitlines()]


def create_dataset(path, **classes):
    """Create a dataset of synthetic clips. Each keyword maps a class name to (action, seeds)."""
    for label, (action, seeds) in classes.items():
        (path / label).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            shutil.copy(get_synthetic_clip(action, seed, fps=10).path, path / label / f"{action}{seed}.mp4")
    return path


def scan_event_kinds(cli, model, *clips):
    process = cli("scan", *(clip.path for clip in clips), "--model", model, "--json")
    return [{event["kind"] for event in json.loads(line)["events"]} for line in process.stdout.splitlines()]


def get_cache_mtimes(home):
    return {path: path.stat().st_mtime_ns for path in home.glob("cache/traces/*/*")}


def test_low_recall_model_improves_deterministically_with_cached_features(cli, tmp_path, home):
    base = create_shifted_model(tmp_path / "low_recall", fall=-6).directory
    dataset_directory = shutil.copytree(get_labeled_dataset(), tmp_path / "footage")
    result, progress = run_train(cli, dataset_directory, tmp_path / "one", "--base", base)
    comparison = result["comparison"]
    assert (comparison["recommended"], comparison["groups"], comparison["new"]["clips"]) == ("new", 3, 12)
    assert comparison["new"]["events_caught"] >= comparison["old"]["events_caught"] + 2
    assert any(
        difference["label"] == "fall" and difference["better"] == "new"
        for difference in comparison["differences"]
    )
    fractions = [line["fraction"] for line in progress if line["type"] == "progress"]
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert any(line.get("loss") for line in progress)
    assert str(tmp_path) not in (tmp_path / "one" / "manifest.json").read_text()

    initial_mtimes = get_cache_mtimes(home)
    second_run = cli(
        "train", dataset_directory.rename(tmp_path / "moved"), "--out", tmp_path / "two", "--base", base
    )
    assert "Recommended: the new model" in second_run.stdout
    assert load_bundle(tmp_path / "one").digest == load_bundle(tmp_path / "two").digest
    assert get_cache_mtimes(home) == initial_mtimes

    create_dataset(tmp_path / "moved", normal=("walk", [77]))
    (tmp_path / "moved" / "normal" / "broken.mp4").write_bytes(b"nothing")
    result, _ = run_train(cli, tmp_path / "moved", tmp_path / "two", "--base", tmp_path / "one", status=1)
    assert "broken.mp4" in result["problems"][0]["message"]
    assert (
        get_cache_mtimes(home).items() > initial_mtimes.items()
        and len(get_cache_mtimes(home)) == len(initial_mtimes) + 2
    )
    # The base model was trained on all other clips, so only the new one can be held out.
    assert (result["comparison"]["old"]["clips"], result["comparison"]["finding"]) == (1, "too_few")
    sizes = [read_heads(load_bundle(tmp_path / name))["fall"].hidden_weights.shape for name in ("one", "two")]
    assert sizes[0] == sizes[1]


def test_new_kind_is_learned_and_retained_by_next_training(cli, tmp_path):
    dataset_directory = create_dataset(
        tmp_path / "a", Jumping=("jump", range(8)), ADL=("walk", range(4)), running=("run", [0])
    )
    result, _ = run_train(cli, dataset_directory, tmp_path / "one")
    assert result["kinds"] == ["fall", "violence", "jumping"]
    assert "site_kind" in [issue["code"] for issue in result["problems"]]

    normal_directory = create_dataset(tmp_path / "b", normal=("walk", range(20, 36)))
    result, _ = run_train(cli, normal_directory, tmp_path / "two", "--base", tmp_path / "one")
    assert not any(check["deaf"] for check in result["comparison"]["hearing"])
    assert any(bag.is_positive for bag in read_replay(load_bundle(tmp_path / "two"))["jumping"].local)
    assert load_bundle_baseline(load_bundle(tmp_path / "two")).fit_progress == 1
    clips = [
        get_synthetic_clip(action, seed, fps=10)
        for action in ("jump", "walk", "fall")
        for seed in (40, 41, 42)
    ]
    detected_kinds = scan_event_kinds(cli, tmp_path / "two", *clips)
    assert sum("jumping" in kinds for kinds in detected_kinds[:3]) >= 2
    assert detected_kinds[3:6] == [set()] * 3
    initial_kinds = scan_event_kinds(cli, DEFAULT_MODEL, *clips[6:])
    assert ["fall" in kinds for kinds in detected_kinds[6:]] == ["fall" in kinds for kinds in initial_kinds]


def test_falls_labeled_normal_never_give_recommended_model(cli, tmp_path):
    result, _ = run_train(cli, create_dataset(tmp_path / "a", normal=("fall", range(12))), tmp_path / "model")
    comparison = result["comparison"]
    assert comparison["new"]["false_alarms"] < comparison["old"]["false_alarms"]
    assert (comparison["recommended"], comparison["finding"]) == ("old", "deaf")
    assert "misses more fall events" in comparison["reason"]


def test_unsupported_base_model_is_rejected(cli, tmp_path):
    for options, expected_error in (
        (("--base", "lightanomalynet"), "only be trained from scratch"),
        (("--base", "absent"), "No model named absent"),
        (("--base", DEFAULT_MODEL, "--arch", "lightanomalynet"), "takes no --base"),
    ):
        process = cli("train", tmp_path, "--out", tmp_path / "model", *options)
        assert (process.returncode, expected_error in process.stderr) == (2, True)


def test_unwritable_cache_preserves_old_model(cli, tmp_path, home):
    old = create_shifted_model(tmp_path / "model")
    home.mkdir(exist_ok=True)
    (home / "cache").write_text("in the way")
    process = cli("train", create_dataset(tmp_path / "a", normal=("walk", [20])), "--out", old.directory)
    assert process.returncode == 1 and "Features cannot be written" in process.stderr
    assert load_bundle(old.directory).digest == old.digest


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_terminated_training_preserves_old_model_and_leaves_no_worker(tmp_path, signal_name):
    old = create_shifted_model(tmp_path / "model")
    command = [
        sys.executable,
        "-m",
        "lightanomaly",
        "train",
        get_labeled_dataset(),
        "--out",
        old.directory,
        "--json",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if json.loads(line).get("fraction"))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(getattr(signal, signal_name))
        process.communicate(timeout=60)
    assert workers and all(
        live_process.status() == "zombie" for live_process in psutil.wait_procs(workers, 3)[1]
    )
    assert load_bundle(old.directory).digest == old.digest
