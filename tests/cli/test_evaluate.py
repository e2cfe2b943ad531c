"""Tests of `lightanomaly evaluate`."""

import json
import os
import shutil

import pytest

from tests.support.scenes import get_labeled_dataset

MODEL_ARGUMENTS = ("--model", "lightanomalynet")
REQUIRED_METRICS = {
    "clips",
    "accuracy",
    "recall",
    "precision",
    "f1",
    "fp_rate",
    "auc",
    "false_alarms_per_hour",
}


@pytest.fixture
def dataset_directory(tmp_path):
    return shutil.copytree(get_labeled_dataset(labels=False), tmp_path / "footage")


def test_metrics_agree_with_scan_events(cli, dataset_directory):
    options = (*MODEL_ARGUMENTS, "--sensitivity", "highest", "--json")
    result = cli("evaluate", dataset_directory, *options)
    assert result.returncode == 0, result.stderr
    metrics = json.loads(result.stdout)
    assert metrics.keys() >= REQUIRED_METRICS and metrics["clips"] == 12

    def scan_class(label):
        return [
            json.loads(line) for line in cli("scan", dataset_directory / label, *options).stdout.splitlines()
        ]

    falls, normals = scan_class("fall"), scan_class("normal")
    assert 0 < metrics["detected"] == sum(bool(video["events"]) for video in falls)
    hours = sum(video["duration_s"] for video in normals) / 3600
    rate = sum(len(video["events"]) for video in normals) / hours
    assert metrics["false_alarms_per_hour"] == pytest.approx(rate, rel=1e-3)


def test_unreadable_video_is_reported_and_names_are_escaped(cli, dataset_directory, tmp_path):
    (dataset_directory / "fall/[red]&lt;b.mp4").write_text("not a video")
    result = cli("evaluate", dataset_directory, *MODEL_ARGUMENTS, "--report", tmp_path / "report")
    assert result.returncode == 1
    assert (
        "[red]&lt;b.mp4" in result.stdout
        and "[red]&lt;b.mp4" in result.stderr
        and "of 12 clips" in result.stdout
    )
    page = (tmp_path / "report/evaluation.html").read_text(encoding="utf-8")
    assert "[red]&amp;lt;b.mp4" in page
    assert "Confusion matrix" in page and page.count("<svg") == 2


def test_tables_fit_narrow_terminal_and_ignored_labels_are_reported(cli, tmp_path):
    for name in ("fall/fall-00.mp4", "fall/fall-01.mp4", "normal/normal-00.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(get_labeled_dataset(labels=False) / name, tmp_path / name)
    labels_csv = "path,lable,Room,notes\nfall-00.mp4,fall,Büro im zweiten Stock hinten links,dark\n"
    (tmp_path / "labels.csv").write_text(labels_csv, encoding="utf-8")
    ascii_environment = {"COLUMNS": "80", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = cli("evaluate", tmp_path, *MODEL_ARGUMENTS, env=os.environ | ascii_environment, encoding="utf-8")
    assert result.returncode == 0 and "the column 'lable' is not read" in result.stderr
    groups = result.stdout.partition("By group")[2].partition("By sensitivity")[0]
    assert "büro" in groups and groups.count("% to ") == 1 and "normal-" not in groups
    assert groups.count("%") == 3 and any(line.count("%") == 2 for line in groups.splitlines())
    assert (
        f"{tmp_path / 'labels.csv'} is not read"
        in cli("evaluate", tmp_path / "fall", *MODEL_ARGUMENTS).stderr
    )


def test_only_normal_footage_gives_false_alarms_and_no_recall(cli, dataset_directory, tmp_path):
    result = cli(
        "evaluate", dataset_directory / "normal", *MODEL_ARGUMENTS, "--json", "--report", tmp_path / "report"
    )
    metrics = json.loads(result.stdout)
    assert (result.returncode, metrics["recall"], metrics["auc"]) == (0, None, None)
    assert metrics["intervals"]["false_alarms_per_hour"][1] > metrics["false_alarms_per_hour"] >= 0


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (("--kinds", "flying"), "Unknown kind flying"),
        (("--class", "fall"), "NAME=LABEL"),
        (("absent",), "not exist"),
    ],
)
def test_usage_error_exits_with_status_2(cli, dataset_directory, arguments, expected_error):
    result = cli("evaluate", dataset_directory, *MODEL_ARGUMENTS, *arguments)
    assert (result.returncode, result.stdout) == (2, "") and expected_error in result.stderr


def test_the_shipped_paper_network_alarms_on_a_real_fall(cli, shared):
    result = cli("scan", shared / "footage/urfall/fall/fall-01.mp4", *MODEL_ARGUMENTS, "--json")
    (event,) = json.loads(result.stdout)["events"]
    assert event["start_s"] <= 3.73 + 2 and event["end_s"] >= 2.73


def test_control_characters_in_names_are_not_printed(cli, tmp_path):
    (tmp_path / "normal").mkdir()
    (tmp_path / "normal" / "a\x1b[2J.mp4").write_text("no video")
    for process in (cli("evaluate", tmp_path), cli("train", tmp_path, "--check")):
        assert "a?[2J.mp4" in process.stderr
        assert "\x1b" not in process.stdout + process.stderr
