"""Incident clips and exports must decode to the frames of their source."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from lightanomaly.export.clips import ExportRange, export_clip
from lightanomaly.incidents.clips import ClipEncoder
from lightanomaly.incidents.pre_event_buffer import PreEventBuffer
from lightanomaly.video import clip_verification
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import group_into_recordings
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.packets import remux_packets
from tests.support.media import H265_OPTIONS, read_frame_number, write_numbered_video


@pytest.fixture(scope="module")
def changing_stream(tmp_path_factory, needs_ffmpeg):
    """Raw H.265 at 5 fps, with a keyframe each second and other parameter sets from 16 s of 44 s."""
    directory = tmp_path_factory.mktemp("changing")
    parts = [
        write_numbered_video(
            directory / f"{seconds}.hevc",
            *H265_OPTIONS[:-1],
            f"log-level=0:keyint=5:bframes=0:open-gop=0:scenecut=0:{parameters}",
            seconds=seconds,
            rate=5,
        )
        for seconds, parameters in ((16, "ctu=32"), (28, "ctu=16:min-cu-size=8:sao=1"))
    ]
    (directory / "all.hevc").write_bytes(b"".join(part.read_bytes() for part in parts))
    return directory / "all.hevc"


@pytest.fixture
def faulty_muxer(monkeypatch):
    """Make remuxing lose the second half of the packets without an error."""
    monkeypatch.setattr(
        clip_verification,
        "remux_packets",
        lambda packets, *arguments: remux_packets(packets[: len(packets) // 2], *arguments),
    )


def read_packets(path):
    with FileSource(path) as source:
        return list(source.read_packets())


def read_frames(path, *interval):
    with FileSource(path) as source:
        return list(source.read_frames(*interval))


def record_clip(packets, alarm_time_s, path):
    """Pass `packets` through a pre-event buffer, write the final clip to `path`, and return its state."""
    clips = []
    encoder = ClipEncoder(clips.append)
    encoder.start()
    buffer = PreEventBuffer(encoder.submit_clip)
    for packet in packets:
        buffer.add_packet(packet)
        if packet.time_s == pytest.approx(alarm_time_s):
            buffer.start_clip("incident", packet.time_s)
    encoder.stop(60)
    path.write_bytes(clips[-1].mp4_data)
    return clips[-1].state


def export_interval(path, interval, output_directory):
    """Return the path and manifest entry of the only exported file."""
    (recording,) = group_into_recordings([probe_video(path)])
    directory = export_clip(ExportRange(recording, *interval), output_directory)
    (entry,) = json.loads((directory / "manifest.json").read_text())["files"]
    return directory / entry["name"], entry


def assert_frames_equal(path, expected_frames):
    images = [frame.to_gray(160) for frame in read_frames(path)]
    assert len(images) >= len(expected_frames)
    for image, expected in zip(images, expected_frames, strict=False):
        np.testing.assert_array_equal(image, expected.to_gray(160))


@pytest.mark.parametrize("start_s", [10, 20])
def test_clip_and_export_keep_changed_parameter_sets(changing_stream, start_s, tmp_path):
    expected_frames = read_frames(changing_stream, start_s, start_s + 19)
    assert record_clip(read_packets(changing_stream), start_s + 10.4, tmp_path / "clip.mp4") == "whole"
    assert_frames_equal(tmp_path / "clip.mp4", expected_frames)
    path, entry = export_interval(changing_stream, (start_s, start_s + 19), tmp_path)
    assert entry["role"] == "original"
    assert_frames_equal(path, expected_frames)


def test_clip_repeats_parameter_sets_that_were_sent_once(changing_stream, tmp_path):
    parameter_set = re.compile(b"\0\0\0\1[\x40\x42\x44]\1.*?(?=\0?\0\0\1)", re.DOTALL)
    packets = [
        replace(packet, data=parameter_set.sub(b"", packet.data)) if packet.time_s > 16.5 else packet
        for packet in read_packets(changing_stream)
    ]
    assert record_clip(packets, 32.4, tmp_path / "clip.mp4") == "whole"
    assert_frames_equal(tmp_path / "clip.mp4", read_frames(changing_stream, 22, 41))


def test_unchanged_parameter_sets_keep_the_tag_of_apple_players(changing_stream, tmp_path):
    path, _ = export_interval(changing_stream, (1, 5), tmp_path)
    assert b"hvc1" in path.read_bytes()


def test_clip_with_undecodable_frames_is_partial(changing_stream, tmp_path):
    packets = [
        replace(packet, data=packet.data[:6]) if 22 <= packet.time_s < 24 else packet
        for packet in read_packets(changing_stream)
    ]
    assert record_clip(packets, 20.4, tmp_path / "clip.mp4") == "partial"


@pytest.mark.usefixtures("faulty_muxer")
def test_copy_that_fails_verification_is_reencoded(changing_stream, tmp_path):
    expected_numbers = [read_frame_number(frame) for frame in read_frames(changing_stream, 10, 28.9)]
    assert record_clip(read_packets(changing_stream), 20.4, tmp_path / "clip.mp4") == "whole"
    path, entry = export_interval(changing_stream, (10, 29), tmp_path)
    assert (entry["role"], entry["re_encoded"]) == ("converted", True)
    for written_path in (tmp_path / "clip.mp4", path):
        numbers = [read_frame_number(frame) for frame in read_frames(written_path)]
        assert numbers[: len(expected_numbers)] == expected_numbers
