"""The live engine with the real verifier."""

import json
import multiprocessing
from datetime import timedelta

import psutil
import pytest

from lightanomaly.incidents.models import get_utc_now
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.verifier.backbone import BACKBONES
from lightanomaly.inference.verifier.jobs import JobPriority
from lightanomaly.live import source_manager
from lightanomaly.live.api.commands import SetSpeed
from lightanomaly.live.verification import job_queue
from lightanomaly.scan.single_file import scan_file
from tests.support.polling import wait_until
from tests.support.rtsp import make_clip
from tests.support.scenes import DEMO_PATH


@pytest.fixture(scope="module")
def fall_clip(tmp_path_factory):
    """The demo, with a short keyframe interval."""
    path = tmp_path_factory.mktemp("fall") / "fall.mp4"
    return make_clip(path, DEMO_PATH, seconds=9, size="640x360", options=("-g", 10))


def list_child_processes(name):
    return [psutil.Process(child.pid) for child in multiprocessing.active_children() if child.name == name]


def has_loaded_onnx_runtime(process):
    return any("onnxruntime" in mapping.path for mapping in process.memory_maps())


def test_played_file_raises_the_events_of_a_scan(verifier_weights, start_engine, tmp_path):
    # The clip ends within the fall's lookahead, so the verdict arrives after the last frame.
    fall_start_s = scan_file(DEMO_PATH, load_bundle()).events[0].start_s
    clip = make_clip(tmp_path / "cut.mp4", DEMO_PATH, seconds=fall_start_s + 0.4, size="640x360")
    expected = scan_file(clip, load_bundle())
    assert expected.is_verified and [event.kind for event in expected.events] == ["fall"]
    engine = start_engine()
    camera_id = engine.open_source(str(clip))
    engine.send_command(SetSpeed(camera_id=camera_id, speed=8))
    engine.wait_for_camera_state(camera_id, "ended")
    state = engine.get_state()
    assert [(alarm.kind, alarm.media_s, alarm.score) for alarm in state.alarms] == [
        (event.kind, event.start_s, pytest.approx(event.score)) for event in expected.events
    ]
    assert not state.faults


def test_demo_alarms_alike_in_scan_and_monitor(verifier_weights, cli):
    scan, monitor = (cli(command, DEMO_PATH, "--json") for command in ("scan", "monitor"))
    result = json.loads(scan.stdout)
    incidents = [line for line in map(json.loads, monitor.stdout.splitlines()) if line["type"] == "incident"]
    assert result["verified"] and scan.stderr == monitor.stderr == ""
    assert [line["kind"] for line in incidents] == [event["kind"] for event in result["events"]] == ["fall"]


def test_shard_uses_the_engines_verifier(verifier_weights, rtsp, start_engine, fall_clip, monkeypatch):
    monkeypatch.setattr(source_manager, "MAX_IN_PROCESS_CAMERAS", 0)
    monkeypatch.setattr(job_queue, "JOB_TIMEOUTS_S", dict.fromkeys(JobPriority, 30))
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", fall_clip).url)
    alarm = engine.wait_for_alarm()
    assert alarm.kind == "fall" and not engine.find_fault("model")
    assert alarm.at < get_utc_now() - timedelta(seconds=0.7), "the time is the event's, not the verdict's"
    [verifier], [shard] = list_child_processes("verifier"), list_child_processes("shard")
    assert has_loaded_onnx_runtime(verifier) and not has_loaded_onnx_runtime(shard)


def test_first_stage_alarms_while_the_verifier_is_hung(verifier_weights, rtsp, start_engine, fall_clip):
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", fall_clip).url)
    wait_until(lambda: list_child_processes("verifier"))[0].suspend()
    assert engine.wait_for_alarm().kind == "fall"
    assert "first stage alarms alone" in wait_until(lambda: engine.find_fault("model")).message


def test_installed_weights_take_effect_without_a_restart(start_engine, tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTANOMALY_MODEL_CACHE", str(tmp_path))
    engine = start_engine()
    engine.open_source(str(DEMO_PATH))
    assert engine.is_missing_weights and not list_child_processes("verifier")
    for backbone in BACKBONES:
        backbone.converted_path.touch()
    wait_until(lambda: not engine.is_missing_weights)
    # The files are empty, so the first verification fails.
    assert engine.wait_for_alarm().kind == "fall"
    assert "cannot be loaded" in wait_until(lambda: engine.find_fault("model")).message
