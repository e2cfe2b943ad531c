"""`person_down` through `scan`, with the shipped networks on synthetic people."""

import json
from functools import partial

import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.merge import merge_events
from lightanomaly.scan.task import ScanJob, ScanTask
from tests.support.media import needs_ffmpeg  # noqa: F401
from tests.support.review import split_into_recorder_files
from tests.support.scenes import generate_unoccluded_scene
from tools.synthetic.video import write_video


def write_held_clip(path, action, duration_s, is_action_shown=False):
    """Write a clip that holds the last pose of `action`, optionally after showing the action."""
    scene = generate_unoccluded_scene(action, seed=1)
    apply_noise, offset_s = scene.overlays.pop(), 0 if is_action_shown else scene.duration_s

    def render_frame(time_s):
        return apply_noise(scene.render_frame(min(time_s + offset_s, scene.duration_s)), time_s)

    return write_video(path, render_frame, duration_s, fps=10, crf=30)


@pytest.fixture(scope="module")
def floor_clip(tmp_path_factory):
    return write_held_clip(tmp_path_factory.mktemp("person-down") / "floor.mp4", "fall_sideways", 45)


def scan_events(cli, *arguments):
    process = cli("scan", *arguments, "--json", "--workers", 1)
    assert process.returncode == 0, process.stderr
    results = map(json.loads, process.stdout.splitlines())
    return [[(event["kind"], round(event["start_s"])) for event in result["events"]] for result in results]


def test_person_on_the_floor_alarms_and_person_in_bed_does_not(cli, floor_clip, tmp_path, verifier_weights):
    bed_clip = write_held_clip(tmp_path / "bed.mp4", "lie_down", 35)
    assert scan_events(cli, floor_clip, bed_clip) == [[("person_down", 30)], []]


def test_first_stage_alone_alarms_after_the_set_time_outside_an_exempt_zone(cli, floor_clip):
    assert scan_events(cli, floor_clip, "--person-down-time", 12) == [[("person_down", 12)]]
    assert scan_events(cli, floor_clip, "--zone", "exempt:0,0,1,1") == [[]]


@pytest.mark.usefixtures("needs_ffmpeg")
def test_person_is_timed_across_files_shorter_than_the_set_time(cli, floor_clip, tmp_path):
    split_into_recorder_files(floor_clip, tmp_path / "export", [12, 24, 36])
    assert scan_events(cli, tmp_path / "export") == [[], [], [("person_down", 6)], []]


def scan_in_chunks(path, boundary_s):
    job = ScanJob(load_bundle(None), should_verify=False)
    run_task = partial(ScanTask.run, job=job, should_continue=lambda _: True)
    chunks = [
        run_task(ScanTask(path, interval)) for interval in ((0, boundary_s), (boundary_s, float("inf")))
    ]
    assert all(isinstance(chunk, ChunkResult) for chunk in chunks)
    return merge_events(chunks)


def test_chunk_boundary_does_not_delay_the_alarm(floor_clip):
    assert [(event.kind, event.start_s) for event in scan_in_chunks(floor_clip, 20)] == [("person_down", 30)]


def test_lying_after_a_fall_is_one_escalated_event_across_chunks(tmp_path):
    path = write_held_clip(tmp_path / "fall.mp4", "fall_sideways", 60, is_action_shown=True)
    assert [(event.kind, event.stayed_down) for event in scan_in_chunks(path, 25)] == [("fall", True)]
