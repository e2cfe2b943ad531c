"""FileSource on recorder formats, unusual timestamps and geometry, and corrupt files."""

import os
import socket
from contextlib import suppress
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightanomaly.video.file.discovery import find_videos
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.packets import remux_packets
from lightanomaly.video.source import SourceError
from lightanomaly.vision.sampling import get_tick_index
from tests.support.media import (
    FRAME_RATE,
    H264_OPTIONS,
    H265_OPTIONS,
    corrupt_file,
    read_frame_number,
    render_numbered_image,
    run_ffmpeg,
    truncate_file,
    wrap_as_dav,
    write_numbered_video,
)

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")
NO_B_FRAME_OPTIONS = (*H264_OPTIONS, "-bf", 0)
AUDIO_INPUT_OPTIONS = ("-f", "lavfi", "-i", "sine=r=22050:d=9")
FORMATS = {
    **{f"b.{suffix}": H264_OPTIONS for suffix in ("mp4", "mkv", "avi", "mov", "ts", "asf", "flv", "h264")},
    **{f"p.{suffix}": NO_B_FRAME_OPTIONS for suffix in ("avi", "asf", "h264", "dav")},
    **{f"hevc.{suffix}": H265_OPTIONS for suffix in ("mp4", "ts", "hevc")},
    **{
        f"longer-audio.{suffix}": (*AUDIO_INPUT_OPTIONS, *NO_B_FRAME_OPTIONS, "-c:a", "mp3")
        for suffix in ("mp4", "mkv", "flv", "ts", "asf")
    },
    "open-gop.mp4": (*H264_OPTIONS, "-x264-params", "open-gop=1"),
    "late-start.ts": (*H264_OPTIONS, "-output_ts_offset", 95_440),
    "fragments.mp4": (*H264_OPTIONS, "-movflags", "frag_keyframe+empty_moov"),
    "mpeg4.avi": ("-c:v", "mpeg4", "-q:v", 3, "-bf", 2),
    "windows.wmv": ("-c:v", "wmv2", "-q:v", 3),
    "sorenson.flv": ("-c:v", "flv1", "-q:v", 3),
    "mjpeg.avi": ("-c:v", "mjpeg", "-q:v", 5),
    "mpeg2.mpg": ("-c:v", "mpeg2video", "-q:v", 3, "-bf", 2),
}


def write_video(directory, name, *extra_options):
    """Write six seconds of numbered frames in the format `FORMATS[name]`."""
    if name.endswith(".dav"):
        return wrap_as_dav(
            write_numbered_video(directory / "raw.h264", *NO_B_FRAME_OPTIONS, seconds=6), directory / name
        )
    return write_numbered_video(directory / name, *FORMATS[name], *extra_options, seconds=6)


def read_video(path, **options):
    """Return all frames of `path`, the read report, and its error message or None."""
    with FileSource(path, **options) as source:
        frames = list(source.read_frames())
        return frames, source.read_report, source.read_report.describe_error(source.header_duration_s)


def assert_timestamps_match(frames, tolerance_s=0.002):
    assert [frame.time_s for frame in frames] == pytest.approx(
        [read_frame_number(f) / FRAME_RATE for f in frames], abs=tolerance_s
    )


@pytest.mark.parametrize("name", FORMATS)
def test_format_supports_complete_read_seek_and_remux(tmp_path, name):
    path = write_video(tmp_path, name)
    frames, report, error_message = read_video(path)
    assert [read_frame_number(frame) for frame in frames] == list(range(150))
    assert_timestamps_match(frames)
    assert (error_message, report.end_s) == (None, pytest.approx(6, abs=0.05))
    assert not any(frame.is_discontinuity for frame in frames)

    with FileSource(path) as source:
        for start_s, number in [(4.5, 112), (0.99, 24), (3.0, 75), (0, 0), (99, 149), (5.02, 125)]:
            seek_frames = list(islice(source.read_frames(start_s), 30))
            assert [read_frame_number(frame) for frame in seek_frames] == list(range(number, 150))[:30]
            assert_timestamps_match(seek_frames)
            assert seek_frames[0].is_discontinuity
            assert source.read_report.first_corruption_s is None
        assert source.duration_s == pytest.approx(6, abs=0.1)
        packets = list(source.read_packets(2.5, 4.0))
    copy = tmp_path / f"clip{packets[0].codec_parameters.suffix}"
    remux_packets(packets, copy)
    copied_frames, _, error_message = read_video(copy)
    numbers = [read_frame_number(frame) for frame in copied_frames]
    assert (numbers, error_message) == (sorted(numbers), None)
    assert set(range(63, 97)) <= set(numbers)


@pytest.mark.parametrize("name", ["b.mp4", "b.ts", "b.avi", "hevc.mp4", "mpeg2.mpg"])
@pytest.mark.parametrize("thread_count", [1, 2])
def test_skipping_nonreference_frames_preserves_sampled_frames(tmp_path, name, thread_count):
    def sample_frames(frames):
        return {get_tick_index(f.time_s, 0.1): (f.time_s, f.to_gray(640).tobytes()) for f in reversed(frames)}

    path = write_video(tmp_path, name)
    decoded_frames, report, error_message = read_video(path, interval_s=0.1, thread_count=thread_count)
    assert sample_frames(decoded_frames) == sample_frames(read_video(path)[0])
    assert (error_message, report.end_s) == (None, pytest.approx(6, abs=0.05))
    # AVI timestamps are in decoding order, so a frame's time is unknown until it is decoded: none is skipped.
    assert (len(decoded_frames) == 150) == (name == "b.avi")


def test_variable_frame_rate_uses_pts(tmp_path):
    vfr_options = ("-vf", "select='lt(n,30)+not(mod(n,7))'", "-vsync", "vfr")
    for name in ("a.mp4", "a.mkv", "a.ts"):
        frames, _, error_message = read_video(
            write_numbered_video(tmp_path / name, *vfr_options, *H264_OPTIONS)
        )
        assert_timestamps_match(frames)
        assert (len(frames), error_message) == (40, None)


def test_wrong_header_frame_rate_does_not_affect_timestamps(tmp_path):
    assert_timestamps_match(
        read_video(
            write_numbered_video(tmp_path / "a.ts", *H264_OPTIONS, "-bsf:v", "h264_metadata=tick_rate=10")
        )[0]
    )


def test_stream_copied_clip_honors_edit_list(tmp_path):
    frames, _, error_message = read_video(
        run_ffmpeg("-ss", 1.4, "-i", write_video(tmp_path, "b.mp4"), "-c", "copy", tmp_path / "c.mp4")
    )
    assert (read_frame_number(frames[0]), frames[0].time_s, error_message) == (35, 0, None)


def test_remuxed_raw_stream_keeps_its_frames(tmp_path):
    frames, _, error_message = read_video(
        run_ffmpeg("-i", write_video(tmp_path, "b.h264"), "-c", "copy", tmp_path / "c.mp4")
    )
    assert (len(frames) >= 140, read_frame_number(frames[-1]), error_message) == (True, 149, None)
    assert_timestamps_match(frames[10:], tolerance_s=0.09)


@pytest.mark.parametrize("counter_offset", [0, 5])
def test_pts_reset_continues_timeline_with_discontinuity(tmp_path, counter_offset):
    """The encoder decides whether continuity counters match at the join, so both cases are forced."""
    path, first = tmp_path / "joined.ts", write_video(tmp_path, "b.ts").read_bytes()
    second = bytearray(first)
    second[3::188] = bytes(flags & 0xF0 | (flags + counter_offset) & 0x0F for flags in first[3::188])
    path.write_bytes(first + second)
    frames, report, error_message = read_video(path)
    assert (len(frames), report.end_s, error_message) == (300, pytest.approx(12), None)
    assert [frame.time_s for frame in frames if frame.is_discontinuity] == pytest.approx([6])
    with FileSource(path) as source:
        assert [read_frame_number(next(source.read_frames(position))) for position in (11, 2, 8)] == [
            125,
            50,
            50,
        ]


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.avi", "b.ts", "b.flv", "b.asf", "p.dav", "hevc.mp4"])
def test_corruption_is_reported_and_decoding_continues(tmp_path, name):
    frames, report, error_message = read_video(corrupt_file(write_video(tmp_path, name), start_fraction=0.4))
    assert error_message
    assert 3 < report.end_s - report.lost_s < 5.9
    assert read_frame_number(frames[-1]) == 149
    for frame in frames:
        if not frame.is_discontinuity:
            assert (
                np.abs(
                    frame.to_gray(160).astype(int) - render_numbered_image(read_frame_number(frame))
                ).mean()
                < 12
            )


@pytest.mark.parametrize(
    "name", ["b.mp4", "b.mkv", "b.avi", "b.flv", "b.asf", "p.dav", "longer-audio.flv", "longer-audio.mkv"]
)
def test_truncated_file_is_reported(tmp_path, name):
    original = write_video(tmp_path, name, *(("-movflags", "faststart") if name == "b.mp4" else ()))
    _, report, error_message = read_video(truncate_file(original, 0.55))
    assert error_message
    assert 2 < report.end_s < 4.5


@pytest.mark.parametrize(("degrees", "quarter_turns"), [(90, 1), (180, 2), (270, 3)])
def test_rotation_matches_ffmpeg(tmp_path, degrees, quarter_turns):
    path = tmp_path / "rotated.mp4"
    data = bytearray(write_numbered_video(path, seconds=1).read_bytes())
    cosine, sine = (round(f(np.radians(degrees))) << 16 for f in (np.cos, np.sin))
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = np.array([cosine, -sine, 0, sine, cosine], ">i4").tobytes()
    path.write_bytes(data)
    actual, expected = (
        read_video(path)[0][5],
        read_video(run_ffmpeg("-i", path, "-qp", 0, tmp_path / "upright.mkv"))[0][5],
    )
    assert actual.size == expected.size == ((96, 160) if quarter_turns % 2 else (160, 96))
    assert np.array_equal(actual.to_gray(640), expected.to_gray(640))
    assert np.abs(actual.to_rgb(640).astype(int) - expected.to_rgb(640)).max() <= 3


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (("-vf", "scale=80:96,setsar=2", "-qp", 5, *H264_OPTIONS), (160, 96)),
        (("-c:v", "libx264", "-qp", 5, "-pix_fmt", "yuv420p10le"), (160, 96)),
        (("-c:v", "libx264", "-qp", 5, "-pix_fmt", "yuvj420p"), (160, 96)),
        (("-vf", "scale=159:95,setsar=1", "-c:v", "ffv1", "-pix_fmt", "yuv420p"), (159, 95)),
        (("-c:v", "png", "-pix_fmt", "rgb24"), (160, 96)),
    ],
)
def test_pixel_formats_convert_to_the_same_image(tmp_path, options, size):
    frame = read_video(write_numbered_video(tmp_path / "a.mkv", *options, seconds=0.4))[0][5]
    assert (frame.size, read_frame_number(frame)) == (size, 5)
    assert frame.to_gray(640).shape == frame.to_rgb(640).shape[:2] == size[::-1]
    assert frame.to_gray(640)[20, [8, 24]].tolist() == pytest.approx([255, 0], abs=3)


def test_interlaced_frame_has_no_combing(tmp_path):
    interlace_options = ("-vf", "interlace=lowpass=0", "-flags", "+ildct+ilme", "-qp", 5, *H264_OPTIONS)
    frame = read_video(write_numbered_video(tmp_path / "a.mp4", *interlace_options, seconds=0.4))[0][1]
    for image in (frame.to_gray(640), frame.to_rgb(640)):
        assert np.ptp(image[10:30, 8]) < 20


def test_resolution_change_updates_frame_size(tmp_path):
    part_paths = [
        write_numbered_video(tmp_path / f"{s}.h264", "-s", s, *NO_B_FRAME_OPTIONS, seconds=1)
        for s in ("160x96", "320x240")
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(part_path.read_bytes() for part_path in part_paths))
    frames, _, error_message = read_video(tmp_path / "both.h264")
    assert (len(frames), frames[0].size[1], frames[-1].size[1], error_message) == (50, 96, 240, None)


def test_hardware_decoding_returns_the_same_frames(tmp_path):
    assert [
        read_frame_number(frame) for frame in read_video(write_video(tmp_path, "b.mp4"), use_hardware=True)[0]
    ] == list(range(150))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat", "list.sdp"])
def test_playlist_opens_no_file_or_socket(tmp_path, name):
    write_numbered_video(tmp_path / "private.ts", seconds=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            playlist.format(url),
            playlist.format("private.ts"),
            "ffconcat version 1.0\nfile private.ts\n",
        ):
            (tmp_path / name).write_text(text)
            with pytest.raises(SourceError, match="not a video"):
                FileSource(tmp_path / name)
        for address in (url, f"concat:{tmp_path}/private.ts"):
            with pytest.raises(SourceError, match="no such file"):
                FileSource(address)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and links")
def test_fifo_and_symlink_loop_do_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "again").symlink_to(tmp_path)
    assert find_videos([tmp_path]).videos == [tmp_path / "pipe.mp4"]
    with pytest.raises(SourceError, match="not an ordinary file"):
        FileSource(tmp_path / "pipe.mp4")


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.ts", "b.avi", "p.dav", "hevc.hevc"])
def test_random_corruption_yields_frames_or_source_error(tmp_path, name):
    original = write_video(tmp_path, name).read_bytes()

    @settings(max_examples=12)
    @given(st.lists(st.tuples(st.integers(0, len(original)), st.binary(min_size=1)), min_size=1))
    def check_corrupted_file(corruptions):
        data = bytearray(original)
        for position, corrupt_bytes in corruptions:
            data[position : position + len(corrupt_bytes)] = corrupt_bytes
        (tmp_path / name).write_bytes(data)
        with suppress(SourceError):
            frames, report, _ = read_video(tmp_path / name, interval_s=0.1)
            assert all(previous.time_s < next_frame.time_s for previous, next_frame in pairwise(frames))
            assert 0 <= report.lost_s <= report.end_s

    check_corrupted_file()


@pytest.mark.parametrize("name", ["b.ts", "hevc.ts"])
def test_undecodable_start_is_reported(tmp_path, name):
    path = write_video(tmp_path, name)
    path.write_bytes(path.read_bytes()[188 * 10 :])
    frames, _, error_message = read_video(path)
    assert (read_frame_number(frames[0]) > 20, frames[0].time_s) == (True, 0)
    assert "before its first picture" in error_message
