"""Incident creation, clip recording, arming and operator commands on a running engine."""

import subprocess
import time
from datetime import timedelta

import cv2
import numpy as np
import pytest

from lightanomaly.incidents.models import IncidentFilter, get_utc_now
from lightanomaly.live.api import commands
from lightanomaly.settings.schema import AlarmSettings, DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.source import FileSource
from tests.support.fake_pipeline import create_fake_model, create_marker_clip
from tests.support.live import LOWER_HALF_PRIVACY_ZONE
from tests.support.polling import wait_until


def test_clip_covers_ten_seconds_before_and_after_alarm(rtsp, fake_pipeline, start_engine, tmp_path):
    source = create_marker_clip(tmp_path / "fall.mp4", [(14, 16)], seconds=30, rate=10, options=("-bf", 2))
    camera, engine = rtsp.add_camera("hall", source), start_engine()
    engine.save_camera("open", camera.url, send_snapshots=True)
    engine.save_camera("masked", camera.url, watch=DetectionSettings(zones=(LOWER_HALF_PRIVACY_ZONE,)))
    alarms = wait_until(lambda: len(alarms := engine.get_state().alarms) == 2 and alarms)
    incidents = {alarm.camera_id: engine.wait_for_clip(alarm) for alarm in alarms}
    wait_until(lambda: engine.store.get_incident(alarms[0].id).curve[-1][0] > 9)
    with FileSource(source) as original:
        source_frames = {frame.to_gray(320).tobytes() for frame in original.read_frames()}

    for name, incident in incidents.items():
        assert (incident.clip, incident.kind, incident.model) == ("whole", "fall", "fake")
        assert incident.duration_s == pytest.approx(2, abs=0.3)
        assert 10 <= incident.clip_alarm_s <= 11.2
        decode_command = ["ffmpeg", "-v", "error", "-i", engine.get_clip_path(incident.id), "-f", "null", "-"]
        assert subprocess.run(decode_command, capture_output=True, check=True).stderr == b""
        with FileSource(engine.get_clip_path(incident.id)) as clip:
            frames = [(frame.time_s, frame.to_gray(320)) for frame in clip.read_frames()]
        assert frames[-1][0] - incident.clip_alarm_s == pytest.approx(10, abs=0.4)
        marker_time_s = next(frame_time_s for frame_time_s, gray in frames if gray[5, 5] > 200)
        assert marker_time_s == pytest.approx(incident.clip_alarm_s, abs=0.15)
        snapshot = cv2.imdecode(np.frombuffer(engine.get_incident_snapshot(incident.id), np.uint8), 0)
        gray_frames = [gray for _, gray in frames]
        assert all((gray[100:].max() < 12) == (name == "masked") for gray in [snapshot, *gray_frames])
        assert all((gray.tobytes() in source_frames) == (name == "open") for gray in gray_frames[:-3]), (
            "remuxed"
        )
    notifications = zip(engine.listener.incidents, engine.listener.snapshots, strict=False)
    assert {incident.camera_id for (_, incident), snapshot in notifications if snapshot} == {"open"}
    assert len(engine.listener.get_incidents("raised")) == 2


def test_person_down_reraises_alarm_and_escalates_to_second_contact(
    rtsp, fake_pipeline, start_engine, tmp_path
):
    clip = create_marker_clip(tmp_path / "fall.mp4", [(0, 5)], down=[(7, 30)], seconds=30, options=("-g", 5))
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", clip).url)
    engine.send_command(commands.RaiseTestAlarm())
    fall = wait_until(lambda: engine.listener.get_incidents("raised"))[0]
    assert [alarm.kind for alarm in engine.get_state().alarms] == ["fall", "test"]
    engine.send_command(commands.AcknowledgeIncident(incident_id=fall.id, by="Ada"))
    assert [alarm.kind for alarm in engine.get_state().alarms] == ["test"]
    engine.settings.update_values(alarms=AlarmSettings(second_contact_after_s=1))

    escalated_incident = wait_until(lambda: engine.listener.get_incidents("second_contact"))[0]
    assert (escalated_incident.id, escalated_incident.severity, escalated_incident.acknowledged_at) == (
        fall.id,
        fall.severity + 1,
        None,
    )
    assert engine.get_state().alarms[0].id == fall.id
    changes = [change for change, _ in engine.listener.incidents if change != "updated"]
    assert changes == ["raised", "acknowledged", "stayed_down", "second_contact"]
    assert engine.store.count_incidents() == 1


def test_restart_keeps_alarms_and_resets_mute(rtsp, continuous_fall_clip, fake_pipeline, start_engine):
    engine = start_engine()
    engine.save_camera("hall", (camera := rtsp.add_camera("hall", continuous_fall_clip)).url)
    alarm = engine.wait_for_alarm()
    engine.send_command(commands.MuteAlarms(seconds=0.3))
    assert engine.get_state().muted_s > 0
    wait_until(lambda: engine.get_state().muted_s == 0)
    engine.send_command(commands.MuteAlarms(by="Ada"))
    engine.stop()
    camera.stop()

    engine = start_engine()
    (restored_alarm,) = engine.get_state().alarms
    assert (restored_alarm.id, restored_alarm.clip, engine.get_state().muted_s) == (alarm.id, "partial", 0)
    assert engine.find_fault("unwatched").quiet
    for command in (commands.AcknowledgeIncident, commands.LockIncident):
        engine.send_command(command(incident_id=alarm.id, by="Ada"))
    engine.send_command(commands.SetVerdict(incident_id=alarm.id, verdict="false", by="Ada"))
    engine.send_command(
        commands.SetVerdict(incident_id=alarm.id, note="<b>'; DROP TABLE incidents", by="Ada")
    )
    (listed_incident,) = engine.list_incidents(IncidentFilter(verdicts=("false",), acknowledged=True))
    assert (listed_incident.note, listed_incident.acknowledged_by) == ("<b>'; DROP TABLE incidents", "Ada")
    assert engine.get_recommendation().camera_id == "hall"
    with pytest.raises(UserError, match="locked"):
        engine.send_command(commands.DeleteIncident(incident_id=alarm.id))
    engine.send_command(commands.LockIncident(incident_id=alarm.id, locked=False, by="Ada"))
    clip = engine.get_clip_path(alarm.id)
    engine.send_command(commands.DeleteIncident(incident_id=alarm.id, by="Ada"))
    assert not clip.exists() and engine.store.count_incidents() == 0 and not engine.get_state().recent
    logged_actions = [
        entry.action for entry in reversed(engine.store.list_log_entries()) if entry.who == "Ada"
    ]
    assert logged_actions == ["muted", "acknowledged", "locked", "judged", "noted", "unlocked", "deleted"]
    assert not engine.listener.get_incidents("raised")


def test_unarmed_camera_raises_no_alarm_until_armed(rtsp, continuous_fall_clip, fake_pipeline, start_engine):
    url = rtsp.add_camera("hall", continuous_fall_clip).url
    engine = start_engine()
    start_time = get_utc_now()
    future_hour = time.localtime(time.time() + 2 * 3600).tm_hour
    engine.save_camera("disarmed", url, armed=False)
    engine.save_camera(
        "scheduled", url, schedule=[{"start": f"{future_hour}:00", "end": f"{future_hour}:30"}]
    )
    engine.send_command(commands.SnoozeCamera(camera_id=engine.save_camera("snoozed", url)))
    wait_until(lambda: all(camera.scores.get("fall", 0) > 0.9 for camera in engine.get_state().cameras))
    time.sleep(2.5)
    assert [camera.duty for camera in engine.get_state().cameras] == ["disarmed", "off schedule", "snoozed"]
    assert not engine.get_state().alarms

    engine.send_command(commands.SnoozeCamera(camera_id="snoozed", seconds=0.2))
    engine.send_command(commands.SetArmed())
    wait_until(lambda: {alarm.camera_id for alarm in engine.get_state().alarms} == {"snoozed", "disarmed"})
    time.sleep(2.5)
    engine.stop()
    coverage = {
        item.camera_id: item
        for item in engine.store.get_coverage(start_time, get_utc_now() + timedelta(hours=1))
    }
    assert [gap.cause for gap in coverage["disarmed"].gaps] == ["disarmed", "not running"]
    assert coverage["disarmed"].watched_s > 1 and coverage["scheduled"].watched_s == 0


def test_stored_scores_give_alarm_count_per_sensitivity(rtsp, fake_pipeline, start_engine, tmp_path):
    clip = create_marker_clip(tmp_path / "faint.mp4", [(0, 9)], level=0.5, options=("-g", 5))
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", clip).url)
    counts = wait_until(
        lambda: any((counts := engine.count_alarms_by_sensitivity("hall")["fall"]).values()) and counts
    )
    assert counts == {"lowest": 0, "low": 0, "normal": 0, "high": 1, "highest": 1}
    assert not engine.get_state().alarms
    engine.send_command(
        commands.ConfigureDetection(camera_id="hall", watch=DetectionSettings(sensitivity="high"))
    )
    assert engine.wait_for_alarm().score == pytest.approx(0.5, abs=0.05)
    assert "high" in engine.settings.path.read_text()


def test_model_switches_without_restart_and_missing_model_raises_fault(
    rtsp, empty_room_clip, fake_pipeline, start_engine
):
    url, engine = rtsp.add_camera("hall", empty_room_clip).url, start_engine()
    slow_model, other = create_fake_model("slow", interval_s=0.5), create_fake_model("other")
    for name in ("hall", "yard"):
        engine.wait_for_camera_state(engine.save_camera(name, url), "live")
    engine.send_command(commands.SetModel(model=str(slow_model.directory), camera_id="yard"))
    engine.send_command(commands.SetModel(model=other.manifest.name))
    assert [camera.model for camera in engine.get_state().cameras] == ["other", "slow"]
    wait_until(
        lambda: len(times := engine.get_score_history("yard").times) > 2 and times[-1] - times[-3] > 0.8
    )
    with pytest.raises(UserError, match="No model named"):
        engine.send_command(commands.SetModel(model="missing"))
    assert all(engine.listener.get_camera_states(name) == ["live"] for name in ("hall", "yard"))
    engine.stop()

    (slow_model.directory / "manifest.json").write_text("{")
    engine = start_engine()
    assert "shipped model" in engine.find_fault("model", "yard").message
    engine.wait_for_camera_state("yard", "live")
    engine.send_command(commands.SetModel(model="", camera_id="yard"))
    assert engine.get_camera("yard").model == "other" and not engine.find_fault("model", "yard")
