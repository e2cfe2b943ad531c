"""File playback in the live engine."""

import time

import numpy as np
import pytest

from lightanomaly.inference.bundle import load_bundle, seal_bundle
from lightanomaly.inference.bundle_baseline import BASELINE_FILE
from lightanomaly.live.api import commands as c
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.live.baseline_store import get_baseline_path
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.rules import motion_baseline
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.zones import Zone
from tests.support.fake_pipeline import create_fake_model, create_marker_clip
from tests.support.polling import wait_until
from tests.support.rtsp import find_free_port
from tests.support.scenes import DEMO_PATH, get_synthetic_clip


def collect_playback_events(engine, path):
    """Play `path` to its end, and return the kind, media time and score of each alarm."""
    source_id = engine.open_source(str(path))
    engine.send_command(c.SetSpeed(camera_id=source_id, speed=64))
    engine.wait_for_camera_state(source_id, "ended", timeout_s=120)
    assert engine.get_camera(source_id).dropped == 0
    alarms = sorted(
        (a for a in engine.get_state().alarms if a.camera_id == source_id), key=lambda a: a.number
    )
    return [(alarm.kind, alarm.media_s, alarm.score) for alarm in alarms]


def collect_scan_events(path):
    """Scan `path`, and return the kind, start time and score of each event."""
    return [
        (e.kind, pytest.approx(e.start_s), pytest.approx(e.score))
        for e in scan_file(path, load_bundle()).events
    ]


def test_demo_playback_matches_scan_and_stores_no_incident(start_engine):
    engine = start_engine()
    assert collect_playback_events(engine, DEMO_PATH) == collect_scan_events(DEMO_PATH) != []
    state = engine.get_state()
    assert engine.get_incident_snapshot(state.alarms[0].id).startswith(b"\xff\xd8")
    assert EngineState.model_validate_json(state.model_dump_json()) == state
    engine.stop()
    assert engine.store.count_incidents() == 0 and not engine.listener.incidents


def test_real_footage_playback_matches_scan(start_engine, shared):
    engine, names = start_engine(), ("urfall/fall/fall-01.mp4", "urfall/normal/adl-01.mp4")
    for path in (shared / "footage" / name for name in names):
        assert collect_playback_events(engine, path) == collect_scan_events(path)


def test_playback_commands_update_position_and_preview(fake_pipeline, start_engine, tmp_path):
    engine = start_engine()
    source_id = engine.open_source(
        str(create_marker_clip(tmp_path / "a.mp4", [(6, 7)], seconds=8, rate=10, options=("-bf", 2)))
    )

    def assert_preview_after(command, time_s, size_px=160):
        engine.send_command(command)
        expected = (pytest.approx(time_s), size_px)
        wait_until(
            lambda: (p := engine.get_preview(source_id, size_px)) and (p.time_s, p.rgb.shape[1]) == expected,
            10,
        )
        assert engine.get_camera(source_id).playback.position_s == pytest.approx(time_s)

    engine.send_command(c.SetPlaying(camera_id=source_id, playing=False))
    assert_preview_after(c.SeekPlayback(camera_id=source_id, time_s=3.55), 3.5)
    assert_preview_after(c.StepFrames(camera_id=source_id), 3.6)
    assert_preview_after(c.StepFrames(camera_id=source_id, frames=-1), 3.5)
    assert_preview_after(c.StepFrames(camera_id=source_id, frames=-10), 2.5)
    assert_preview_after(c.StepFrames(camera_id=source_id, frames=5), 3.0, size_px=240)
    assert engine.get_preview(source_id, 240) is engine.get_preview(source_id, 240)
    assert (
        engine.get_camera(source_id).state == "paused"
        and engine.get_input_preview(source_id).sg3i is not None
    )

    assert_preview_after(c.SeekPlayback(camera_id=source_id, time_s=5), 5, size_px=240)
    started_at_s = time.monotonic()
    engine.send_command(c.SetSpeed(camera_id=source_id, speed=2))
    engine.send_command(c.SetPlaying(camera_id=source_id))
    engine.wait_for_camera_state(source_id, "ended")
    assert time.monotonic() - started_at_s > 1.3
    (alarm,) = engine.get_state().alarms
    assert engine.get_score_history(source_id).alarms == ((pytest.approx(6), "fall"),)
    engine.send_command(c.AcknowledgeIncident(incident_id=alarm.id))
    engine.send_command(c.SetSpeed(camera_id=source_id, speed=16))
    engine.send_command(c.SetPlaying(camera_id=source_id))
    assert engine.wait_for_alarm().id == alarm.id
    engine.wait_for_camera_state(source_id, "ended")
    assert_preview_after(c.StepFrames(camera_id=source_id, frames=-1), 7.8, size_px=240)
    assert len(engine.get_state().alarms) == 1


def test_privacy_mask_applies_to_paused_frame(fake_pipeline, start_engine, empty_room_clip):
    engine = start_engine()
    source_id = engine.open_source(str(empty_room_clip))
    engine.send_command(c.SetPlaying(camera_id=source_id, playing=False))
    assert wait_until(lambda: engine.get_preview(source_id, 100)).rgb.any()
    full_frame_zone = Zone(kind="privacy", points=((0, 0), (1, 0), (1, 1), (0, 1)))
    engine.send_command(
        c.ConfigureDetection(camera_id=source_id, watch=DetectionSettings(zones=(full_frame_zone,)))
    )
    assert not engine.get_preview(source_id, 100).rgb.any()
    engine.send_command(c.ConfigureDetection(camera_id=source_id, watch=DetectionSettings()))
    wait_until(lambda: engine.get_preview(source_id, 100).rgb.any())


def test_invalid_file_is_rejected_and_truncated_file_is_reported(fake_pipeline, start_engine, tmp_path):
    engine = start_engine()
    (text := tmp_path / "notes.mp4").write_text("no video")
    with pytest.raises(UserError, match=r"notes\.mp4: "):
        engine.open_source(str(text))
    content = create_marker_clip(tmp_path / "whole.mkv").read_bytes()
    (truncated_path := tmp_path / "cut.mkv").write_bytes(content[: len(content) // 2])
    assert collect_playback_events(engine, truncated_path) == []
    assert "cut short" in engine.get_state().cameras[0].cause


def test_motion_baseline_persists_across_restart(rtsp, start_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(motion_baseline, "MIN_BASELINE_S", 1.0)
    walk_clip = get_synthetic_clip("walk").path
    engine = start_engine()
    engine.save_camera(
        "hall",
        rtsp.add_camera("hall", walk_clip, start=False).url,
        watch=DetectionSettings(kinds=("unusual",)),
    )
    assert engine.get_camera("hall").learned == 0
    (empty_directory := tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no videos"):
        engine.send_command(c.FitMotionBaseline(camera_id="hall", folder=str(empty_directory)))
    (empty_directory / "walk.mp4").write_bytes(walk_clip.read_bytes())
    engine.send_command(c.FitMotionBaseline(camera_id="hall", folder=str(empty_directory)))
    wait_until(lambda: engine.get_camera("hall").teaching is None)
    assert (learned_amount := engine.get_camera("hall").learned) > 0
    engine.stop()

    engine = start_engine()
    assert engine.get_camera("hall").learned == pytest.approx(learned_amount)
    engine.stop()
    get_baseline_path("hall").write_bytes(b"damaged")
    engine = start_engine()
    assert "is damaged" in engine.find_fault("learning", "hall").message
    engine.send_command(c.FitMotionBaseline(camera_id="hall", folder=None))
    assert engine.get_camera("hall").learned == 0 and not engine.find_fault("learning", "hall")


def test_bundled_baseline_applies_to_files_and_assigned_camera(fake_pipeline, start_engine, empty_room_clip):
    bundle = create_fake_model("taught")
    np.savez(bundle.directory / BASELINE_FILE, **MotionBaseline().to_arrays() | {"seen_s": np.float32(60)})
    seal_bundle(bundle.directory, bundle.manifest)
    engine, url = start_engine(kinds=("unusual",)), f"rtsp://127.0.0.1:{find_free_port()}/a"
    engine.send_command(c.SetModel(model="taught"))
    sources = [
        engine.open_source(str(empty_room_clip)),
        engine.save_camera("own", url, model="taught"),
        engine.save_camera("shared", url),
    ]
    assert [engine.get_camera(source).learned for source in sources] == [1, 1, 0]
