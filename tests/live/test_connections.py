"""Camera disconnects, stalls, reconnects, format changes and authentication."""

import gc
import http.server
import stat
import threading
import time

import cv2
import numpy as np
import psutil
import pytest

from lightanomaly.live.api.commands import RemoveCamera, SaveCamera
from lightanomaly.live.capture import camera_reader
from lightanomaly.live.connection_test import capture_test_image
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.settings.secrets import get_secret, get_secrets_path
from lightanomaly.utils.errors import UserError
from lightanomaly.video.decoder import VideoDecoder
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.zones import Zone
from tests.support.fake_pipeline import create_marker_clip
from tests.support.live import MonitorProcess
from tests.support.polling import wait_until
from tests.support.rtsp import find_free_port, make_clip

PASSWORD = "se#c@r%e/t 41x"
TIMING_TOLERANCE_S = 2.0
"""Allowance for a loaded test machine."""


def test_dead_or_stalled_stream_goes_offline_without_blocking_others(rtsp, empty_room_clip, start_engine):
    """With the default model, the burst of frames after the stall raises no alarm."""
    cameras = {name: rtsp.add_camera(name, empty_room_clip) for name in ("dies", "stalls", "fine")}
    cameras["absent"] = rtsp.add_camera("absent", empty_room_clip, start=False)
    engine = start_engine()
    for name, camera in cameras.items():
        engine.save_camera(name, camera.url)
    for name in ("dies", "stalls", "fine"):
        engine.wait_for_camera_state(name, "live")
        wait_until(lambda name=name: engine.get_preview(name, 100))
    assert engine.get_camera("absent").state == "offline"

    cameras["dies"].stop()
    cameras["stalls"].suspend_stream()
    assert (
        engine.wait_for_camera_state("dies", "offline") + engine.wait_for_camera_state("stalls", "offline")
        < 5 + TIMING_TOLERANCE_S
    )
    for _ in range(20):
        time.sleep(0.1)
        assert engine.get_camera("stalls").state == "offline"
    for name in ("dies", "stalls", "absent"):
        assert not wait_until(lambda name=name: engine.find_fault("offline", name)).quiet
        assert engine.get_preview(name, 100) is None
        assert engine.get_camera(name).scores == {}

    cameras["stalls"].resume_stream()
    cameras["dies"].start()
    cameras["absent"].start()
    assert sum(engine.wait_for_camera_state(name, "live") for name in cameras) < 10
    wait_until(lambda: not any(engine.find_fault("offline", name) for name in cameras))
    time.sleep(2)
    assert engine.listener.get_camera_states("fine") == ["live"]
    assert engine.listener.get_camera_states("dies") == ["live", "offline", "live"]
    assert not engine.get_state().alarms
    engine.stop()
    assert {"fault: offline", "fault over: offline"} <= {
        entry.action for entry in engine.store.list_log_entries()
    }


def test_reconnect_leaks_no_threads_handles_or_memory(rtsp, empty_room_clip, start_engine, monkeypatch):
    monkeypatch.setattr(camera_reader, "_RECONNECT_DELAY_S", 0.05)
    camera = rtsp.add_camera("hall", empty_room_clip)
    engine = start_engine()
    process = psutil.Process()
    engine.save_camera("hall", camera.url)

    def measure_after_reconnects(count):
        for _ in range(count):
            engine.wait_for_camera_state("hall", "live")
            camera.stop()
            engine.wait_for_camera_state("hall", "offline")
            camera.start()
        engine.wait_for_camera_state("hall", "live")
        decoders = sum(type(item) is VideoDecoder for item in gc.get_objects())
        return process.num_threads(), process.num_fds(), process.memory_info().rss, decoders

    # Full garbage collections are rare, so reference counting alone must free large objects.
    gc.collect()
    gc.disable()
    try:
        threads, handle_count, memory, decoders = measure_after_reconnects(2)
        threads_later, handles_later, memory_later, decoders_later = measure_after_reconnects(6)
    finally:
        gc.enable()
    assert decoders_later <= decoders
    assert threads_later <= threads
    assert handles_later <= handle_count + 1
    assert memory_later - memory < 15e6


def test_zones_keep_position_when_resolution_and_frame_rate_change(
    rtsp, fake_pipeline, start_engine, tmp_path
):
    """The format changes within one connection."""
    parts = [
        create_marker_clip(tmp_path / "small.ts", seconds=4, options=("-g", 5)),
        create_marker_clip(
            tmp_path / "large.ts", [(1, 9)], size="640x360", rate=10, options=("-output_ts_offset", 4)
        ),
    ]
    (joined_path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    lower_right = Zone(kind="privacy", points=((0.5, 0.5), (1, 0.5), (1, 1), (0.5, 1)))
    engine = start_engine()
    engine.save_camera(
        "hall", rtsp.add_camera("hall", joined_path).url, watch=DetectionSettings(zones=(lower_right,))
    )
    for width in (320, 640):
        rgb = wait_until(
            lambda w=width: (p := engine.get_preview("hall", 2000)) and p.rgb.shape[1] == w and p
        ).rgb
        is_masked = rgb.max(axis=2) == 0
        assert is_masked[len(rgb) // 2 :, width // 2 :].all()
        assert is_masked[len(rgb) // 2 :, : width // 2 - 1].mean() < 0.2
    assert engine.wait_for_alarm().kind == "fall"
    assert engine.listener.get_camera_states("hall") == ["live"]


@pytest.mark.parametrize("rtsp", [("guard", PASSWORD)], indirect=True)
def test_password_with_reserved_characters_connects_and_is_not_saved_in_settings(
    rtsp, empty_room_clip, start_engine
):
    camera, engine = rtsp.add_camera("hall", empty_room_clip), start_engine()
    engine.save_camera("plain", camera.build_authenticated_url("guard", PASSWORD))
    engine.save_camera("escaped", camera.build_authenticated_url("guard", PASSWORD, escaped=True))
    engine.save_camera("apart", camera.url.replace("//", "//guard@"), password=PASSWORD)
    renamed_camera = engine.settings.current.find_camera("plain").model_copy(update={"name": "Hall"})
    engine.send_command(SaveCamera(camera=renamed_camera))
    engine.stop()

    engine = start_engine()
    for name in ("plain", "escaped", "apart"):
        engine.wait_for_camera_state(name, "live")
        assert engine.get_camera(name).source == camera.build_authenticated_url("guard", "***")
    assert "41x" not in engine.settings.path.read_text()
    assert stat.S_IMODE(get_secrets_path().stat().st_mode) == 0o600
    assert capture_test_image(renamed_camera.source, camera=renamed_camera).shape == (180, 320, 3)
    with pytest.raises(UserError, match="wrong password"):
        capture_test_image(renamed_camera.source, password="other", camera=renamed_camera)
    engine.send_command(RemoveCamera(camera_id="plain"))
    assert get_secret("camera/plain") is None


@pytest.mark.parametrize("rtsp", [("guard", PASSWORD)], indirect=True)
def test_connection_errors_redact_password(rtsp, empty_room_clip, home):
    camera = rtsp.add_camera("hall", empty_room_clip)
    sources = [
        camera.build_authenticated_url("guard", PASSWORD),
        camera.build_authenticated_url("other", PASSWORD),
        camera.build_authenticated_url("guard", PASSWORD, escaped=True) + "/missing",
        f"rtsp://guard:{PASSWORD}@127.0.0.1:{find_free_port()}/yard",
        f"http://127.0.0.1:{find_free_port()}/video?user=guard&pwd=secret41x",
    ]
    with MonitorProcess(*sources) as monitor:
        monitor.wait_for_line(camera="hall", state="live")
        camera.stop()
        wait_until(
            lambda: len({line["camera"] for line in monitor.find_lines(state="offline")}) == len(sources)
        )
        assert monitor.stop() == 0
    assert "wrong password" in monitor.find_lines(camera="hall 2")[0]["cause"]
    assert "41x" not in f"{monitor.lines} {monitor.stderr_lines}"
    assert not [path for path in home.rglob("*") if path.is_file() and b"41x" in path.read_bytes()]


def test_mjpeg_camera_uses_arrival_timestamps_and_records_playable_clip(
    fake_pipeline, start_engine, short_post_event
):
    """The camera sends 8 fps, whereas FFmpeg assumes 25 fps."""

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=picture")
            self.end_headers()
            for index in range(200):
                image = np.random.default_rng(index).integers(0, 60, (120, 160), np.uint8)
                image[:12, :12] = 255 * (index >= 16)
                jpeg = cv2.imencode(".jpg", image)[1].tobytes()
                part_header = f"--picture\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                try:
                    self.wfile.write(part_header.encode() + jpeg + b"\r\n")
                except OSError:
                    return
                time.sleep(1 / 8)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        engine = start_engine()
        engine.save_camera("door", f"http://127.0.0.1:{server.server_port}/video")
        incident = engine.wait_for_clip(engine.wait_for_alarm())
        engine.stop()
        server.shutdown()
    assert np.median(np.diff(engine.get_score_history("door").times)) == pytest.approx(1 / 8, rel=0.3)
    with FileSource(engine.get_clip_path(incident.id)) as clip:
        assert clip.codec_parameters.codec == "h264"
        assert clip.duration_s == pytest.approx(incident.clip_alarm_s + 1, abs=0.5)


def test_packet_loss_raises_fault_and_no_alarm(rtsp, start_engine, tmp_path):
    """The second frame after each keyframe is corrupted."""
    corruption_options = ("-g", 30, "-bsf:v", r"noise=amount=40*eq(mod(n\,30)\,2)")
    engine = start_engine()
    engine.save_camera(
        "hall", rtsp.add_camera("hall", make_clip(tmp_path / "lossy.ts", options=corruption_options)).url
    )
    assert "loses packets" in wait_until(lambda: engine.find_fault("overloaded", "hall")).message
    assert not engine.get_state().alarms


def test_camera_reboot_with_new_resolution_raises_no_alarm(rtsp, empty_room_clip, start_engine, tmp_path):
    """Stream timestamps restart, while the camera's media time keeps increasing."""
    camera, engine = rtsp.add_camera("hall", empty_room_clip), start_engine()
    engine.save_camera("hall", camera.url)
    wait_until(lambda: len(engine.get_score_history("hall").times) > 5)
    camera.start(make_clip(tmp_path / "large.mp4", size="480x270", rate=25, seconds=2))
    wait_until(lambda: engine.get_camera("hall").size == (480, 270))
    initial_count = len(engine.get_score_history("hall").times)
    wait_until(lambda: len(engine.get_score_history("hall").times) > initial_count + 10)
    assert initial_count > 5 and np.all(np.diff(engine.get_score_history("hall").times) >= 0)
    assert not engine.get_state().alarms
