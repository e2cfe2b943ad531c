"""Raw streams without a frame rate, CamHi files, and deep directory trees."""

import re
import struct

import av
import pytest

from lightanomaly.video.file.discovery import MAX_DIRECTORY_DEPTH, find_videos
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.source import FileSource
from tests.support.media import (
    H264_OPTIONS,
    H265_OPTIONS,
    corrupt_file,
    read_frame_number,
    write_numbered_video,
)

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")


def write_camhi_file(path, has_index=True):
    """Write 100 numbered frames, 80 ms apart, with one record per NAL unit and an audio record per frame."""
    is_hevc = path.suffix == ".265"
    options = (
        (*H265_OPTIONS[:-1], "log-level=0:keyint=25:bframes=0") if is_hevc else (*H264_OPTIONS, "-bf", 0)
    )
    raw_path = write_numbered_video(path.with_suffix(".hevc" if is_hevc else ".h264"), *options)
    data = struct.pack("<4sII4x", b"HXVT" if is_hevc else b"HXVS", 160, 96)
    with av.open(str(raw_path)) as container:
        for number, packet in enumerate(packet for packet in container.demux() if packet.size):
            for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
                fields = len(unit) + 4, 500_000 + 80 * number, 1 if packet.is_keyframe else 2
                data += struct.pack("<4sIII", b"HXVF", *fields) + b"\0\0\0\1" + unit
            data += struct.pack("<4sIII", b"HXAF", 164, 500_000 + 80 * number, 0) + b"\0\1P\0" + b"\xd5" * 160
    path.write_bytes(data + has_index * (struct.pack("<4sIII", b"HXFI", 200_000, 7920, 0) + bytes(200_000)))
    return path


def test_raw_stream_without_frame_rate_plays_at_25_fps(tmp_path):
    options = (*H265_OPTIONS[:-1], "log-level=0:keyint=25:vui-timing-info=0")
    path = write_numbered_video(tmp_path / "a.hevc", *options, seconds=6)
    with FileSource(path) as source:
        assert [frame.time_s for frame in source.read_frames()] == pytest.approx([n / 25 for n in range(150)])
        assert source.duration_s == pytest.approx(6)
        assert read_frame_number(next(source.read_frames(4.4))) == 110


@pytest.mark.parametrize(("name", "has_index"), [("a.264", True), ("a.265", True), ("a.264", False)])
def test_camhi_file_is_read_with_its_own_timestamps(tmp_path, name, has_index):
    with probe_video(write_camhi_file(tmp_path / name, has_index)).open_source() as source:
        frames = list(source.read_frames())
        assert source.read_report.describe_error(source.header_duration_s) is None
        assert [read_frame_number(frame) for frame in frames] == list(range(100))
        assert [frame.time_s for frame in frames] == pytest.approx([0.08 * n for n in range(100)])
        assert read_frame_number(next(source.read_frames(6.4))) == 80


def test_camhi_file_is_read_past_corruption(tmp_path):
    path = corrupt_file(write_camhi_file(tmp_path / "a.264", has_index=False), 0.3, 0.1)
    with FileSource(path) as source:
        last_frame = list(source.read_frames())[-1]
        assert (read_frame_number(last_frame), last_frame.time_s) == (99, pytest.approx(7.92))
        assert "damaged" in source.read_report.describe_error(source.header_duration_s)


def test_directories_beyond_depth_limit_are_reported(tmp_path):
    deepest_directory = tmp_path.joinpath(*"d" * MAX_DIRECTORY_DEPTH)
    (deepest_directory / "d").mkdir(parents=True)
    for directory in (deepest_directory, deepest_directory / "d"):
        (directory / "a.mp4").touch()
    discovery_result = find_videos([tmp_path])
    assert discovery_result.videos == [deepest_directory / "a.mp4"]
    (skipped_file,) = discovery_result.skipped
    assert skipped_file.is_unreadable
    assert f"{MAX_DIRECTORY_DEPTH} levels" in skipped_file.reason
