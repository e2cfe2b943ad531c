"""Live cameras that are not analyzed: their state, their faults and their gaps."""

import time
from datetime import timedelta

from lightanomaly.incidents.models import get_utc_now
from lightanomaly.live import coverage_recorder
from lightanomaly.live.api.commands import AcceptView, AcknowledgeFault, ConfigureDetection
from lightanomaly.live.capture import freeze_probe
from lightanomaly.live.capture.camera_reader import CameraReader
from lightanomaly.live.reference_store import get_reference_path
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.vision.tamper import freeze
from tests.support.live import LOWER_HALF_PRIVACY_ZONE
from tests.support.polling import wait_until
from tests.support.rtsp import NOISE_FILTER, SCENE_FILTER, make_clip


def list_gaps(engine):
    now = get_utc_now()
    return [
        gap for camera in engine.history.get_coverage(now - timedelta(hours=1), now) for gap in camera.gaps
    ]


def test_view_that_changed_while_stopped_is_never_live_until_accepted(
    rtsp, fake_pipeline, start_engine, tmp_path
):
    clips = [
        make_clip(tmp_path / f"{name}.mp4", f"{SCENE_FILTER},{name},{NOISE_FILTER}", rate=5)
        for name in ("null", "hflip")
    ]
    urls, engine = [rtsp.add_camera(clip.stem, clip).url for clip in clips], start_engine()
    engine.save_camera("hall", urls[0])
    wait_until(get_reference_path("hall").exists)
    engine.stop()
    engine.settings.update_values(
        cameras=(engine.settings.current.cameras[0].model_copy(update={"source": urls[1]}),)
    )
    engine = start_engine()
    assert not wait_until(lambda: engine.find_fault("moved", "hall")).quiet
    assert "live" not in [state for _, state, _ in engine.listener.states]
    engine.send_command(AcceptView(camera_id="hall"))
    engine.wait_for_camera_state("hall", "live")


def test_damaged_reference_gives_a_notice_and_expected_darkness_no_fault(
    rtsp, empty_room_clip, fake_pipeline, start_engine, tmp_path
):
    get_reference_path("hall").parent.mkdir(parents=True)
    get_reference_path("hall").write_bytes(b"PK\3\4 damaged")
    engine, black_clip = (
        start_engine(),
        make_clip(tmp_path / "a.mp4", "color=black:size={size}:rate={rate}", rate=5),
    )
    engine.save_camera("hall", rtsp.add_camera("hall", empty_room_clip).url)
    engine.save_camera("store", rtsp.add_camera("store", black_clip).url, lights_go_out=True)
    assert "unreadable" in wait_until(lambda: engine.find_fault("new_view", "hall")).message
    assert wait_until(lambda: engine.find_fault("covered", "store")).quiet
    assert engine.get_camera("store").gap_cause == "lights out"
    engine.wait_for_camera_state("hall", "live")


def test_incomplete_baseline_and_misspelled_kind_are_faults(
    rtsp, empty_room_clip, fake_pipeline, start_engine
):
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", empty_room_clip).url)
    settings = DetectionSettings(kinds=("unusual",), kinds_off=("fall", "person_down"))
    engine.send_command(
        ConfigureDetection(camera_id="hall", watch=settings.replace_rule("fal", priority="low"))
    )
    assert "did you mean fall?" in engine.find_fault("model", "hall").message
    assert "still learning" in wait_until(lambda: engine.find_fault("unwatched", "hall")).message
    wait_until(lambda: "still learning" in [gap.cause for gap in list_gaps(engine)])
    engine.send_command(ConfigureDetection(camera_id="hall", watch=DetectionSettings(kinds=("unusual",))))
    wait_until(lambda: not engine.find_fault("unwatched", "hall") and not engine.get_camera("hall").gap_cause)
    assert not engine.find_fault("model", "hall")


def test_disabled_kinds_and_suspension_are_gaps_with_faults(
    rtsp, empty_room_clip, fake_pipeline, start_engine, monkeypatch
):
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", empty_room_clip).url)
    engine.send_command(
        ConfigureDetection(camera_id="hall", watch=DetectionSettings(kinds_off=("fall", "person_down")))
    )
    fault = wait_until(lambda: engine.find_fault("unwatched", "hall"))
    engine.send_command(AcknowledgeFault(fault_id=fault.id))
    assert not engine.find_fault("unwatched", "hall").quiet
    wait_until(lambda: "no alarm type on" in [gap.cause for gap in list_gaps(engine)])
    assert "not running" not in [gap.cause for gap in list_gaps(engine)]

    class AdvancedClock:
        time = staticmethod(lambda: time.time() + 12)

    monkeypatch.setattr(coverage_recorder, "time", AdvancedClock)
    assert not wait_until(lambda: engine.find_fault("unwatched")).quiet
    engine.stop()
    now = get_utc_now()
    (coverage,) = engine.history.get_coverage(now - timedelta(hours=1), now + timedelta(seconds=12))
    assert (
        max((gap.end - gap.start).total_seconds() for gap in coverage.gaps if gap.cause == "not running")
        >= 12
    )


def test_frozen_connection_stays_open_until_a_new_one_shows_another_image(
    rtsp, fake_pipeline, start_engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(freeze, "FROZEN_AFTER_S", 1.5)
    monkeypatch.setattr(freeze_probe, "PROBE_INTERVAL_S", 0.5)
    monkeypatch.setattr(freeze_probe, "_GRACE_S", 0.1)
    connections, probe_results = [], []
    read_connection, has_frame_changed = CameraReader._read_connection, freeze_probe.has_frame_changed
    monkeypatch.setattr(
        CameraReader, "_read_connection", lambda self: connections.append(1) or read_connection(self)
    )

    def compare_frames(*frames):
        probe_results.append((has_frame_changed(*frames), len(connections)))
        return len(probe_results) == 2

    monkeypatch.setattr(freeze_probe, "has_frame_changed", compare_frames)
    engine, clip = start_engine(), make_clip(tmp_path / "a.mp4", SCENE_FILTER, rate=5, options=("-qp", 10))
    engine.save_camera("hall", rtsp.add_camera("hall", clip).url)
    wait_until(lambda: len(probe_results) >= 2 and len(connections) > probe_results[1][1])
    monkeypatch.setattr(freeze_probe, "PROBE_INTERVAL_S", 60)
    assert probe_results[0] == probe_results[1] and not probe_results[0][0]


def test_offline_camera_keeps_its_last_frame_without_preview_requests(
    rtsp, empty_room_clip, fake_pipeline, start_engine
):
    engine, camera = start_engine(), rtsp.add_camera("hall", empty_room_clip)
    engine.save_camera("hall", camera.url, watch=DetectionSettings(zones=(LOWER_HALF_PRIVACY_ZONE,)))
    engine.wait_for_camera_state("hall", "live")
    live_at = get_utc_now()
    wait_until(lambda: engine.get_last_preview("hall").received_at > live_at)
    camera.stop()
    engine.wait_for_camera_state("hall", "offline")
    preview = engine.get_last_preview("hall")
    assert preview.received_at > live_at and preview.rgb[:80].any() and not preview.rgb[100:].any()
