"""Evidence from a camera's main stream, over RTSP."""

import json
import subprocess

import av
import cv2
import numpy as np
import pytest

from lightanomaly.export.clips import export_clip
from lightanomaly.export.ranges import build_incident_range
from lightanomaly.live import main_stream_monitor, source_manager
from lightanomaly.live.shards import manager
from lightanomaly.settings.schema import ClipSettings
from tests.support.fake_pipeline import create_marker_clip, run_fake_shard_worker
from tests.support.polling import wait_until


def add_sound(video_path, output_path):
    """Copy a video with a G.711 tone, as cameras send it, and return `output_path`."""
    options = ["-f", "lavfi", "-i", "sine=500:r=8000:d=4", "-c:v", "copy", "-c:a", "pcm_mulaw"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", video_path, *options, output_path], check=True)
    return output_path


@pytest.fixture(scope="module")
def clip_with_sound(tmp_path_factory):
    """A 640 px clip with sound."""
    directory = tmp_path_factory.mktemp("main")
    video = create_marker_clip(directory / "video.mp4", size="640x360", options=("-g", 5))
    return add_sound(video, directory / "main.mov")


def wait_for_incident(engine, camera_id, clip_stream):
    def find_incident():
        return next(
            (
                incident
                for incident in engine.store.list_incidents()
                if (incident.camera_id, incident.clip, incident.clip_stream)
                == (camera_id, "whole", clip_stream)
            ),
            None,
        )

    return wait_until(find_incident, 90, f"a {clip_stream} clip of {camera_id}")


def test_clips_come_from_the_main_stream_in_process_and_in_a_shard(
    rtsp, fake_pipeline, start_engine, periodic_fall_clip, clip_with_sound, monkeypatch, tmp_path
):
    monkeypatch.setattr(source_manager, "MAX_IN_PROCESS_CAMERAS", 1)
    monkeypatch.setattr(manager, "run_shard_worker", run_fake_shard_worker)
    monkeypatch.setattr(main_stream_monitor, "_NOTICE_DELAY_S", 0.0)
    sub_stream, main = rtsp.add_camera("sub", periodic_fall_clip), rtsp.add_camera("main", clip_with_sound)
    engine = start_engine()
    engine.settings.update_values(clips=ClipSettings(before_s=1, after_s=1))
    engine.save_camera("silent", sub_stream.url, main_source=main.url)
    engine.save_camera("sharded", sub_stream.url, main_source=main.url, record_sound=True)
    engine.save_camera("broken", sub_stream.url, main_source=f"{main.url}-absent")
    for camera_id, expected_audio_count in (("silent", 0), ("sharded", 1)):
        incident = wait_for_incident(engine, camera_id, "main")
        with av.open(engine.get_clip_path(incident.id)) as container:
            assert container.streams.video[0].width == 640
            assert len(container.streams.audio) == expected_audio_count
            if expected_audio_count:
                assert max(frame.to_ndarray().max() for frame in container.decode(audio=0)) > 0.05
        jpeg = np.frombuffer(engine.get_incident_snapshot(incident.id), np.uint8)
        assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape[1] == 640
        assert incident.clip_alarm_s < 2
    directory = export_clip(build_incident_range(incident, engine.get_clip_path(incident.id)), tmp_path)
    manifest = json.loads((directory / "manifest.json").read_text("utf-8"))
    assert (manifest["stream"], manifest["files"][0]["sound"]) == ("main", "aac")
    assert "was not connected" in wait_for_incident(engine, "broken", "sub").describe_clip_fallback()
    fault = wait_until(lambda: engine.find_fault("worker", "broken"))
    assert fault.quiet and "no stream at this path" in fault.message


def test_camera_with_one_stream_records_its_sound(
    rtsp, fake_pipeline, start_engine, continuous_fall_clip, tmp_path
):
    engine = start_engine()
    engine.settings.update_values(clips=ClipSettings(after_s=2))
    camera = rtsp.add_camera("hall", add_sound(continuous_fall_clip, tmp_path / "hall.mov"))
    engine.save_camera("hall", camera.url, record_sound=True)
    incident = engine.wait_for_clip(engine.wait_for_alarm())
    assert (incident.clip, incident.clip_stream) == ("whole", None)
    with av.open(engine.get_clip_path(incident.id)) as container:
        assert max(frame.to_ndarray().max() for frame in container.decode(audio=0)) > 0.05
