"""Scans with the verifier: chunks, file boundaries, stored scores, privacy zones and the fallback."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np
import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.inference.verifier.backbone import BACKBONES
from lightanomaly.inference.verifier.candidates import PROPOSAL_THRESHOLDS
from lightanomaly.inference.verifier.verifier import Verifier
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.chunk import ChunkScanner
from lightanomaly.scan.merge import merge_chunks
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.scan.single_file import scan_file
from lightanomaly.scan.task import ScanJob, ScanTask
from lightanomaly.settings.paths import get_demo_path
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.frame import VideoFrame
from lightanomaly.vision.zones import Zone
from tests.support.review import split_into_recorder_files
from tests.support.rtsp import EMPTY_ROOM_FILTER, make_clip


@pytest.fixture
def corrupt_weights(tmp_path, monkeypatch):
    """Install empty backbone files."""
    monkeypatch.setenv("LIGHTANOMALY_MODEL_CACHE", str(tmp_path))
    for backbone in BACKBONES:
        backbone.converted_path.touch()


@pytest.fixture
def verified_crops(corrupt_weights, monkeypatch):
    """Install a verifier that confirms strong candidates, and return the crops that it receives."""
    received_crops = []

    def verify_candidate(_, candidate, crops):
        received_crops.append(crops)
        return 0.3 * random.Random(round(candidate.time_s, 1)).random() + 0.6 * (candidate.score > 0.5)

    monkeypatch.setattr(Verifier, "verify_candidate", verify_candidate)
    return received_crops


def list_times(events):
    return [(event.kind, round(event.start_s, 1), round(event.end_s, 1)) for event in events]


def test_chunks_and_stored_scores_give_the_events_of_a_whole_scan(verified_crops):
    job, path = ScanJob(load_bundle(), should_keep_steps=True), get_demo_path()
    full_result = ScanTask(path).run(job, lambda _: True)
    assert full_result.is_verified and full_result.events
    # The first chunk reads the frame of the event's first candidate, but must leave it to the second.
    boundaries_s = [0.0, full_result.events[0].start_s - 0.3, inf]
    chunks = [ScanTask(path, interval).run(job, lambda _: True) for interval in pairwise(boundaries_s)]
    assert list_times(merge_chunks(path, chunks).events) == list_times(
        sorted(full_result.events, key=lambda e: e.start_s)
    )
    steps = chunks[0].steps + [step for step in chunks[1].steps if step.time >= chunks[0].end_s]
    assert [step.time for step in steps] == [step.time for step in full_result.steps]

    table = ScoreTable.from_bytes(ScoreTable.from_steps(full_result.steps).to_bytes())
    thresholds = get_thresholds(job.bundle, job.detection_settings)
    assert sorted(list_times(table.extract_events(thresholds))) == sorted(list_times(full_result.events))
    first_stage = ScanTask(path).run(replace(job, should_verify=False), lambda _: True)
    np.testing.assert_array_equal(
        table.first_stage_by_kind["fall"], ScoreTable.from_steps(first_stage.steps).get_column("fall")
    )
    fall_start_s = next(event.start_s for event in full_result.events if event.kind == "fall")
    assert fall_start_s not in table.find_dismissed_peaks("fall", thresholds["fall"])[0]
    assert fall_start_s in table.find_dismissed_peaks("fall", 0.99)[0]


def test_chunk_keeps_the_end_of_an_event_whose_last_change_is_in_a_held_step(verified_crops, monkeypatch):
    # Every record is a possible candidate, so the latest steps are always held.
    monkeypatch.setitem(PROPOSAL_THRESHOLDS, "violence", 0.0)
    left_edge = Zone(kind="intrusion", points=((0, 0), (0.45, 0), (0.45, 1), (0, 1)))
    settings = DetectionSettings(kinds=("intrusion",), kinds_off=("fall",), zones=(left_edge,))
    job = ScanJob(load_bundle(), settings)
    [expected] = ScanTask(get_demo_path()).run(job, lambda _: True).events
    # Stop just before the step that ends the event, as after a score that drops abruptly.
    monkeypatch.setattr(ChunkScanner, "_can_stop_at", lambda _, time_s: time_s > expected.end_s + 2.9)
    chunk = ScanTask(get_demo_path(), (0.0, expected.end_s)).run(job, lambda _: True)
    assert chunk.end_s < inf and chunk.events == [expected] and expected.end_s > expected.start_s


def test_fall_across_a_file_boundary_is_verified_once(verifier_weights, cli, tmp_path):
    uncut_video = split_into_recorder_files(get_demo_path(), tmp_path / "files", [6])
    process = cli("scan", uncut_video, tmp_path / "files", "--json", "--workers", 1)
    unsplit_result, first, second = map(json.loads, process.stdout.splitlines())
    starts_s = [e["start_s"] for e in first["events"]] + [6 + e["start_s"] for e in second["events"]]
    assert unsplit_result["verified"] and [event["kind"] for event in unsplit_result["events"]] == ["fall"]
    assert starts_s == [pytest.approx(unsplit_result["events"][0]["start_s"], abs=0.05)]


def test_privacy_zones_are_black_in_every_crop(verified_crops, monkeypatch):
    def create_white_image(frame, max_size_px, to_rgb=VideoFrame.to_rgb):
        return to_rgb(frame, max_size_px) | 255

    monkeypatch.setattr(VideoFrame, "to_rgb", create_white_image)
    stripes = [((x, 0), (x + 0.002, 0), (x + 0.002, 1), (x, 1)) for x in (0.1, 0.3, 0.5, 0.7, 0.9)]
    settings = DetectionSettings(zones=tuple(Zone(kind="privacy", points=points) for points in stripes))
    scan_file(get_demo_path(), load_bundle(), settings, is_cancelled=lambda: bool(verified_crops))
    assert all(crop.min() < 128 and crop.max() == 255 for crop in verified_crops[0])


def test_scene_without_candidates_converts_no_frame_to_color(verified_crops, tmp_path, monkeypatch):
    path = make_clip(tmp_path / "empty.mp4", EMPTY_ROOM_FILTER)
    monkeypatch.setattr(VideoFrame, "to_rgb", lambda *_: pytest.fail("to_rgb was called"))
    assert scan_file(path, load_bundle()).is_verified and not verified_crops


def test_corrupt_weights_fall_back_to_the_first_stage_with_a_warning(corrupt_weights, cli):
    process = cli("scan", get_demo_path(), "--json")
    assert process.returncode == 0 and "the verifier is unavailable" in process.stderr
    assert '"kind": "fall"' in process.stdout and '"verified": false' in process.stdout


def test_stored_scan_is_keyed_by_whether_the_verifier_ran(request):
    bundle = load_bundle()
    unverified_parameters = ScanParameters.from_bundle(bundle, DetectionSettings())
    request.getfixturevalue("corrupt_weights")
    verified_parameters = ScanParameters.from_bundle(bundle, DetectionSettings())
    assert verified_parameters.cache_key != unverified_parameters.cache_key
    assert verified_parameters.can_run_with(bundle) and not unverified_parameters.can_run_with(bundle)
