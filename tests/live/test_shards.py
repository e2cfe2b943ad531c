"""Cameras in shard processes behave like in-process cameras."""

import multiprocessing
import os
import signal
import time

import psutil
import pytest

from lightanomaly.live import source_manager
from lightanomaly.live.api import commands
from lightanomaly.live.baseline_store import load_baseline
from lightanomaly.live.shards import manager
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from tests.support.fake_pipeline import create_marker_clip, run_fake_shard_worker
from tests.support.live import LOWER_HALF_PRIVACY_ZONE, MonitorProcess
from tests.support.polling import wait_until
from tests.support.rtsp import NOISE_FILTER, SCENE_FILTER, make_clip
from tests.support.scenes import DEMO_PATH


@pytest.fixture(autouse=True)
def force_sharding(monkeypatch):
    """Run every camera in a shard."""
    monkeypatch.setattr(source_manager, "MAX_IN_PROCESS_CAMERAS", 0)


@pytest.fixture
def fake_shard_pipeline(fake_pipeline, monkeypatch):
    """Use the fake pipeline in shard processes."""
    monkeypatch.setattr(manager, "run_shard_worker", run_fake_shard_worker)


def list_shard_processes():
    """Return the running shard processes."""
    return [process for process in multiprocessing.active_children() if process.name == "shard"]


def test_shard_forwards_alarms_clips_and_previews(rtsp, fake_shard_pipeline, start_engine, tmp_path):
    clip = create_marker_clip(tmp_path / "fall.mp4", [(0, 8)], down=[(9, 30)], seconds=30, options=("-g", 5))
    engine = start_engine()
    engine.save_camera("hall", (camera := rtsp.add_camera("hall", clip)).url)
    alarm = engine.wait_for_alarm()
    assert engine.get_incident_snapshot(alarm.id)
    assert engine.get_camera("hall").sightings[0].scores["fall"] > 0.9
    assert engine.get_score_history("hall").alarms == ((alarm.media_s, "fall"),)
    assert wait_until(lambda: engine.get_preview("hall", 160)).rgb[60:].max() > 50
    wait_until(lambda: engine.get_input_preview("hall").sg3i is not None)
    engine.send_command(
        commands.ConfigureDetection(
            camera_id="hall", watch=DetectionSettings(zones=(LOWER_HALF_PRIVACY_ZONE,))
        )
    )
    for _ in range(20):
        assert engine.get_preview("hall", 160).rgb[60:].max() == 0
        time.sleep(0.02)

    engine.send_command(commands.AcknowledgeIncident(incident_id=alarm.id))
    assert wait_until(lambda: engine.listener.get_incidents("stayed_down"))[0].id == alarm.id
    assert engine.wait_for_clip(alarm).clip == "whole"
    with FileSource(engine.get_clip_path(alarm.id)) as video:
        assert video.duration_s > 2
    assert (
        len(wait_until(lambda: (curve := engine.store.get_incident(alarm.id).curve)[-1][0] > 9 and curve))
        > 40
    )
    times = engine.get_score_history("hall").times
    assert list(times) == sorted(set(times)) and len(times) > 40
    assert engine.get_camera("hall").analysed_hz > 5

    camera.stop()
    assert engine.wait_for_camera_state("hall", "offline") < 5
    assert (
        wait_until(lambda: engine.find_fault("offline", "hall")) and engine.get_preview("hall", 160) is None
    )
    engine.stop()
    assert engine.store.count_incidents() == 1
    assert list_shard_processes() == []


def test_disarmed_camera_raises_no_alarm_and_removed_camera_disconnects(
    rtsp, continuous_fall_clip, fake_shard_pipeline, start_engine
):
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", continuous_fall_clip).url, armed=False)
    wait_until(lambda: len(engine.get_score_history("hall").times) > 5)
    assert not engine.get_state().alarms
    engine.send_command(commands.SetArmed())
    alarm = engine.wait_for_alarm()
    engine.send_command(commands.RemoveCamera(camera_id="hall"))
    assert engine.wait_for_clip(alarm).clip == "partial"
    wait_until(lambda: not psutil.Process(list_shard_processes()[0].pid).net_connections("tcp"))


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_killed_or_hung_shard_raises_fault_and_is_restarted(
    rtsp, continuous_fall_clip, fake_shard_pipeline, start_engine, monkeypatch
):
    monkeypatch.setattr(manager, "HANG_TIMEOUT_S", 5.5)
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", continuous_fall_clip).url)
    alarm = engine.wait_for_alarm()
    wait_until(lambda: engine.get_clip_path(alarm.id))
    engine.send_command(commands.AcknowledgeIncident(incident_id=alarm.id))
    list_shard_processes()[0].kill()
    assert engine.wait_for_camera_state("hall", "failed") < 2
    assert "hall died" in wait_until(lambda: engine.find_fault("worker")).message
    assert alarm.id in [item.id for item in engine.get_state().alarms], "the fall must alarm again"
    assert engine.wait_for_clip(alarm).clip == "partial"
    engine.wait_for_camera_state("hall", "live")

    os.kill(list_shard_processes()[0].pid, signal.SIGSTOP)
    assert engine.wait_for_camera_state("hall", "failed") < 5
    assert engine.get_preview("hall", 160) is None
    assert not engine.get_camera("hall").scores
    wait_until(lambda: "stuck" in engine.find_fault("worker").message)
    engine.wait_for_camera_state("hall", "live")
    assert len(list_shard_processes()) == 1


def test_tamper_fault_persists_across_shard_restart(rtsp, fake_shard_pipeline, start_engine, tmp_path):
    rotation_filter = f"{SCENE_FILTER},format=yuv444p,rotate=2:enable='gt(t,6)',{NOISE_FILTER}"
    engine = start_engine()
    engine.save_camera(
        "hall", rtsp.add_camera("hall", make_clip(tmp_path / "a.mp4", rotation_filter, 60, rate=5)).url
    )
    engine.wait_for_camera_state("hall", "moved")
    list_shard_processes()[0].kill()
    engine.wait_for_camera_state("hall", "failed")
    engine.wait_for_camera_state("hall", "moved")
    engine.send_command(
        commands.AcknowledgeFault(fault_id=wait_until(lambda: engine.find_fault("moved", "hall")).id)
    )
    engine.wait_for_camera_state("hall", "live")


def test_default_model_alarms_in_shard_and_baseline_is_saved(rtsp, start_engine):
    engine = start_engine()
    engine.save_camera(
        "hall", rtsp.add_camera("hall", DEMO_PATH).url, watch=DetectionSettings(kinds=("unusual",))
    )
    assert engine.wait_for_alarm().kind == "fall"
    baseline_progress = wait_until(lambda: engine.get_camera("hall").learned)
    engine.send_command(
        commands.ConfigureDetection(
            camera_id="hall", watch=DetectionSettings(kinds=("unusual",), sensitivity="low")
        )
    )
    engine.stop()
    assert load_baseline("hall").fit_progress >= baseline_progress


@pytest.mark.parametrize("ending", [signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_shards_exit_with_monitor_process(verifier_weights, rtsp, empty_room_clip, ending):
    """SIGTERM goes to every process, as from a service manager; SIGKILL only to the parent."""
    with MonitorProcess(*[rtsp.add_camera("hall", empty_room_clip).url] * 9) as monitor:
        wait_until(lambda: len({line["camera"] for line in monitor.find_lines(state="live")}) == 9, 60)
        children = psutil.Process(monitor.process.pid).children()
        for process in [monitor.process, *children * (ending == signal.SIGTERM)]:
            process.send_signal(ending)
        status = monitor.wait_for_exit()
    assert children
    wait_until(lambda: not any(item.is_running() and item.status() != "zombie" for item in children), 5)
    if ending == signal.SIGTERM:
        assert (status, monitor.stderr_lines) == (0, [])
        assert all(camera["analysed_hz"] > 0 for camera in monitor.lines[-1]["cameras"])


def test_shard_applies_snooze_and_priority_of_one_kind(rtsp, fake_shard_pipeline, start_engine, tmp_path):
    clip = create_marker_clip(tmp_path / "fall.mp4", [(0, 9)], options=("-g", 5))
    engine = start_engine()
    settings = DetectionSettings(kinds=("running",), kinds_off=("person_down",)).replace_rule(
        "fall", priority="medium"
    )
    engine.save_camera("hall", rtsp.add_camera("hall", clip).url, watch=settings, armed=False)
    for kind in ("fall", "running"):
        engine.send_command(commands.SnoozeKind(camera_id="hall", kind=kind))
    engine.send_command(commands.SetArmed())
    assert engine.get_camera("hall").duty == "snoozed"
    wait_until(lambda: len(engine.get_score_history("hall").times) > 5)
    assert engine.get_camera("hall").scores["fall"] > 0.9 and not engine.get_state().alarms
    engine.send_command(commands.SnoozeKind(camera_id="hall", kind="fall", seconds=0))
    assert engine.wait_for_alarm().priority == "medium"
    assert engine.get_camera("hall").kind_duty == {"running": "snoozed", "fall": "armed"}
