"""Contract suite of the `VideoSource` and `SeekableSource` protocols, run on every implementation."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import numpy as np
import pytest

from lightanomaly.video.factory import open_source
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import Recording, Segment
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.packets import decode_packets, remux_packets
from tests.support.fake_cameras import WEBCAM_ADDRESS
from tests.support.media import (
    FRAME_RATE,
    H264_OPTIONS,
    H265_OPTIONS,
    read_frame_number,
    run_ffmpeg,
    write_numbered_video,
)

TIMEOUT_S = 20
RTSP_ENCODINGS = {
    "rtsp_b_frames": H264_OPTIONS,
    "rtsp_h265": (*H265_OPTIONS[:-1], "log-level=0:keyint=25:open-gop=0"),
}
ADDRESS_KINDS = ["file", "rtsp", *RTSP_ENCODINGS, "mjpeg", "webcam"]
SEEKABLE_KINDS = ["file", "concat"]


@pytest.fixture(scope="module")
def split_recording(numbered_clip, tmp_path_factory):
    """`numbered_clip` as three contiguous files that start at 0, 1 and 20 s."""
    directory = tmp_path_factory.mktemp("split")
    split_options = ("-c", "copy", "-f", "segment", "-segment_times", "1,20", "-reset_timestamps", 1)
    run_ffmpeg("-i", numbered_clip, *split_options, directory / "%d.mp4")
    segments = (
        Segment(probe_video(directory / f"{index}.mp4"), start_s, is_contiguous=index > 0)
        for index, start_s in enumerate((0.0, 1.0, 20.0))
    )
    return Recording("hall", tuple(segments))


@pytest.fixture
def open_test_source(request, numbered_clip, tmp_path):
    """Function that opens a source of a given kind, whose frames are numbered consecutively."""

    def prepare_address(kind):
        if kind in RTSP_ENCODINGS:
            path = write_numbered_video(tmp_path / "b.mp4", *RTSP_ENCODINGS[kind], seconds=20)
            return request.getfixturevalue("rtsp").add_camera("hall", path).url
        if kind == "rtsp":
            return request.getfixturevalue("rtsp").add_camera("hall", numbered_clip).url
        if kind == "mjpeg":
            return request.getfixturevalue("mjpeg_url") + "/video"
        if kind == "webcam":
            request.getfixturevalue("fake_webcam")
            return WEBCAM_ADDRESS
        return str(numbered_clip)

    def open_kind(kind, on_packet=None):
        if kind == "concat":
            return ConcatSource(request.getfixturevalue("split_recording"))
        return open_source(prepare_address(kind), on_packet, TIMEOUT_S)

    return open_kind


def assert_packets_reproduce_frame(packets, frame, directory):
    """Assert that decoding `packets`, and remuxing them, gives `frame` at its media time."""
    packets = packets[[packet.is_keyframe for packet in packets].index(True) :]
    times_by_number = {
        read_frame_number(decoded_frame): decoded_frame.time_s for decoded_frame in decode_packets(packets)
    }
    assert times_by_number[read_frame_number(frame)] == pytest.approx(frame.time_s, abs=1e-3)
    if packets[0].codec_parameters.can_remux:
        remux_packets(packets, directory / "copy.mp4")
        with FileSource(directory / "copy.mp4") as copy:
            assert [read_frame_number(copied_frame) for copied_frame in copy.read_frames()] == list(
                times_by_number
            )


@pytest.mark.parametrize("kind", [*ADDRESS_KINDS, "concat"])
def test_frames_and_packets_are_ordered_and_valid_after_close(open_test_source, kind, tmp_path):
    packets = []
    with open_test_source(kind, packets.append) as source:
        frames = list(islice(source.read_frames(), 30))
    source.close()

    assert source.name
    assert source.is_live == (kind not in SEEKABLE_KINDS)
    assert all(0 <= previous.time_s < next_frame.time_s for previous, next_frame in pairwise(frames))
    with ThreadPoolExecutor(2) as pool:
        frame_numbers = list(pool.map(read_frame_number, frames))
    assert frame_numbers == list(range(frame_numbers[0], frame_numbers[0] + 30))
    last_frame = frames[-1]
    assert last_frame.size == (160, 96)
    assert (last_frame.to_gray(80).shape, last_frame.to_gray(4000).shape) == ((48, 80), (96, 160))
    assert np.abs(last_frame.to_rgb(160)[..., 1].astype(int) - last_frame.to_gray(160)).max() <= 4
    assert (last_frame.arrival_s > 0) == source.is_live
    if kind in ADDRESS_KINDS:
        assert_packets_reproduce_frame(packets, last_frame, tmp_path)


@pytest.mark.parametrize("kind", SEEKABLE_KINDS)
def test_seek_starts_at_the_displayed_frame_with_one_discontinuity(open_test_source, kind):
    with open_test_source(kind) as source:
        for start_s, first_number in [(19.5, 487), (0.99, 24), (20.0, 500), (99, 749), (0, 0), (5.02, 125)]:
            frames = list(islice(source.read_frames(start_s), 30))
            expected_numbers = range(first_number, 750)[:30]
            assert [read_frame_number(frame) for frame in frames] == list(expected_numbers)
            expected_times_s = [number / FRAME_RATE for number in expected_numbers]
            assert [frame.time_s for frame in frames] == pytest.approx(expected_times_s, abs=2e-3)
            assert [index for index, frame in enumerate(frames) if frame.is_discontinuity] == [0]


@pytest.mark.parametrize("kind", SEEKABLE_KINDS)
def test_end_time_is_exclusive(open_test_source, kind):
    with open_test_source(kind) as source:
        assert [read_frame_number(frame) for frame in source.read_frames(0.5, 2.0)] == list(range(12, 50))


@pytest.mark.parametrize("kind", SEEKABLE_KINDS)
def test_complete_read_matches_the_duration_and_reports_no_error(open_test_source, kind):
    with open_test_source(kind) as source:
        assert sum(1 for _ in source.read_frames()) == 30 * FRAME_RATE
        assert source.duration_s == pytest.approx(30, abs=0.05)
        assert source.read_report.describe_error(source.header_duration_s) is None


@pytest.mark.parametrize("kind", SEEKABLE_KINDS)
def test_find_keyframe_before_returns_the_start_of_the_gop(open_test_source, kind):
    with open_test_source(kind) as source:
        keyframes_s = [source.find_keyframe_before(time_s) for time_s in (25.5, 0.5, 20.0, 19.99)]
    assert keyframes_s == pytest.approx([25, 0, 20, 19])
