"""`lightanomaly scan` on consecutive files of one camera."""

import csv
import json
import shutil

import pytest

from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.scan.single_file import scan_file
from lightanomaly.vision.kinds import SENSITIVITIES
from tests.support.media import needs_ffmpeg  # noqa: F401
from tests.support.review import split_into_recorder_files
from tests.support.window import low_threshold_model, write_moving_block_clip  # noqa: F401

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")


def parse_results(process):
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def copy_with_fall_threshold(bundle, output_directory, threshold):
    shutil.copytree(bundle.directory, output_directory)
    thresholds = {level: bundle.manifest.thresholds[level] | {"fall": threshold} for level in SENSITIVITIES}
    seal_bundle(output_directory, bundle.manifest.model_copy(update={"thresholds": thresholds}))
    return output_directory


def test_event_spanning_a_boundary_is_found_only_between_contiguous_files(cli, low_threshold_model, tmp_path):  # noqa: F811
    input_directory = tmp_path / "recorder"
    video = write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(5.7,), duration_s=14)
    uncut_video = split_into_recorder_files(video, input_directory, [6])
    first_path, second_path = sorted(input_directory.iterdir())
    bundle = load_bundle(low_threshold_model)
    per_file_peak = max(scan_file(path, bundle).peak_scores["fall"] for path in (first_path, second_path))
    threshold = (per_file_peak + scan_file(uncut_video, bundle).peak_scores["fall"]) / 2
    assert threshold > per_file_peak
    model = copy_with_fall_threshold(bundle, tmp_path / "model", threshold)
    [expected] = scan_file(uncut_video, load_bundle(str(model))).events

    process = cli("scan", input_directory, "--model", model, "--json", "--csv", tmp_path / "events.csv")
    [(start_s, score, peak)] = [
        (offset_s + event["start_s"], event["score"], result["peak"]["fall"])
        for offset_s, result in zip((0, 6), parse_results(process), strict=True)
        for event in result["events"]
    ]
    assert start_s == pytest.approx(expected.start_s, abs=0.01)
    assert score == peak == pytest.approx(expected.score, abs=1e-4)
    assert len(list(csv.DictReader((tmp_path / "events.csv").read_text("utf-8-sig").splitlines()))) == 1

    second_path.rename(input_directory / "hall_20260301_221000.mp4")
    results = parse_results(cli("scan", input_directory, "--model", model, "--json"))
    assert [result["events"] for result in results] == [[], []]


def test_event_spanning_several_files_is_reported_once_in_input_order(cli, low_threshold_model, tmp_path):  # noqa: F811
    video = write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(3, 5, 7, 9, 11, 17), duration_s=20)
    uncut_video = split_into_recorder_files(video, tmp_path / "recorder", [4, 8, 16])
    long_event, last_event = scan_file(uncut_video, load_bundle(low_threshold_model)).events
    paths = sorted((tmp_path / "recorder").iterdir(), reverse=True)

    results = parse_results(cli("scan", *paths, "--model", low_threshold_model, "--json"))
    assert [result["path"] for result in results] == list(map(str, paths))
    assert [[(event["start_s"], event["end_s"]) for event in result["events"]] for result in results] == [
        [pytest.approx((last_event.start_s - 16, last_event.end_s - 16), abs=0.21)],
        [],
        [],
        [pytest.approx((long_event.start_s, long_event.end_s), abs=0.21)],
    ]
