"""Scheduling under overload, and recovery from failed or hung analysis threads."""

import threading
import time
from collections import Counter

from lightanomaly.live import watchdog
from lightanomaly.live.analysis import scheduler
from lightanomaly.video.decoder import VideoDecoder
from tests.support.fake_pipeline import create_marker_clip
from tests.support.polling import wait_until


def test_overload_prioritizes_motion_without_starvation(
    rtsp, empty_room_clip, fake_pipeline, start_engine, tmp_path, monkeypatch
):
    """The analysis threads can run 40 steps per second, and 80 are required."""
    monkeypatch.setattr("lightanomaly.live.engine.ANALYSIS_THREAD_COUNT", 3)
    moving_camera = rtsp.add_camera(
        "moving", create_marker_clip(tmp_path / "moving.mp4", [(0, 9)], level=0.3)
    )
    static = rtsp.add_camera("still", empty_room_clip)
    monkeypatch.setattr(fake_pipeline, "step_duration_s", 0.05)
    engine = start_engine()
    moving_ids = [engine.open_source(moving_camera.url) for _ in range(2)]
    static_ids = [engine.open_source(static.url) for _ in range(6)]
    for camera_id in static_ids:
        engine.wait_for_camera_state(camera_id, "overloaded")
    time.sleep(4)  # Wait for the initial motion priority to expire.
    initial_counts = {
        camera_id: len(engine.get_score_history(camera_id).times) for camera_id in moving_ids + static_ids
    }
    time.sleep(4)
    steps = {
        camera_id: len(engine.get_score_history(camera_id).times) - count
        for camera_id, count in initial_counts.items()
    }
    assert min(steps[camera_id] for camera_id in moving_ids) > 1.3 * max(
        steps[camera_id] for camera_id in static_ids
    )
    assert min(steps.values()) > 0
    for camera_id in static_ids:
        assert engine.get_camera(camera_id).dropped > 0
        assert engine.get_camera(camera_id).lag_p95_s < 3
        assert engine.find_fault("overloaded", camera_id)
    monkeypatch.setattr(fake_pipeline, "step_duration_s", 0.0)
    wait_until(lambda: not engine.get_state().faults)


def test_static_cameras_decode_less_while_moving_camera_drops_frames(
    rtsp, fake_pipeline, start_engine, tmp_path, monkeypatch
):
    """The decoder is the bottleneck."""
    monkeypatch.setattr(watchdog, "_LOAD_SHEDDING_DELAY_S", 1)
    original_decode, decode_counts = VideoDecoder.decode_packet, Counter()

    def decode_slowly(*arguments):
        decode_counts[name := threading.current_thread().name] += 1
        time.sleep(0.15 * (name == "read moving"))
        return original_decode(*arguments)

    monkeypatch.setattr(VideoDecoder, "decode_packet", decode_slowly)
    engine = start_engine()
    for name, intervals in (("moving", [(0, 9)]), ("still", [])):
        engine.save_camera(
            name,
            rtsp.add_camera(
                name, create_marker_clip(tmp_path / f"{name}.mp4", intervals, level=0.3, options=("-g", 30))
            ).url,
        )
    for name in ("moving", "still"):
        engine.wait_for_camera_state(name, "overloaded")
    initial_count = decode_counts["read still"]
    time.sleep(4)
    assert 0 < decode_counts["read still"] - initial_count < 0.6 * 4 * 15
    assert engine.get_camera("moving").lag_p95_s < 3


def test_hung_analysis_does_not_block_other_cameras(
    rtsp, empty_room_clip, fake_pipeline, start_engine, monkeypatch
):
    engine = start_engine()
    original_process_frame = fake_pipeline.process_frame
    hang_event = threading.Event()
    resume_event = threading.Event()
    url = rtsp.add_camera("hall", empty_room_clip).url
    cameras = [engine.open_source(url) for _ in range(2)]
    for camera_id in cameras:
        engine.wait_for_camera_state(camera_id, "live")

    def hang_once(self, frame):
        monkeypatch.setattr(fake_pipeline, "process_frame", original_process_frame)
        hang_event.set()
        resume_event.wait()

    monkeypatch.setattr(fake_pipeline, "process_frame", hang_once)
    assert hang_event.wait(10)
    initial_counts = {camera_id: len(engine.get_score_history(camera_id).times) for camera_id in cameras}
    try:
        wait_until(
            lambda: any(len(engine.get_score_history(c).times) > n + 10 for c, n in initial_counts.items()),
            timeout_s=5,
        )
        assert not engine.find_fault("worker")
    finally:
        resume_event.set()


def test_failed_or_hung_worker_raises_fault_and_is_restarted(
    rtsp, empty_room_clip, fake_pipeline, start_engine, monkeypatch
):
    monkeypatch.setattr(scheduler, "HANG_TIMEOUT_S", 1.0)
    engine = start_engine()
    original_process_frame = fake_pipeline.process_frame
    resume_event = threading.Event()
    engine.save_camera("hall", rtsp.add_camera("hall", empty_room_clip).url)

    def wait_for_progress():
        steps = len(engine.get_score_history("hall").times)
        wait_until(lambda: len(engine.get_score_history("hall").times) > steps + 3)

    def inject_failure_once(failure):
        def process_frame(self, frame):
            monkeypatch.setattr(fake_pipeline, "process_frame", original_process_frame)
            failure()

        monkeypatch.setattr(fake_pipeline, "process_frame", process_frame)

    def exit_thread():
        raise SystemExit

    wait_for_progress()
    monkeypatch.setattr(fake_pipeline, "process_frame", lambda self, frame: 1 / 0)
    engine.wait_for_camera_state("hall", "failed")
    assert "ZeroDivisionError" in wait_until(lambda: engine.find_fault("worker", "hall")).message
    for _ in range(scheduler.ANALYSIS_THREAD_COUNT + 1):
        inject_failure_once(exit_thread)
        wait_for_progress()
    assert "died" in wait_until(lambda: engine.find_fault("worker")).message
    inject_failure_once(resume_event.wait)
    wait_until(lambda: "stuck" in engine.find_fault("worker").message)
    wait_for_progress()
    resume_event.set()
    engine.wait_for_camera_state("hall", "live")
