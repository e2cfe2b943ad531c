"""Filename timestamps, file metadata, and the grouping of files into recordings."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.utils.errors import UsageError
from lightanomaly.video.file.filename_timestamps import parse_datetime, parse_filename
from lightanomaly.video.file.metadata import VideoMetadata, probe_video
from lightanomaly.video.file.recording import group_into_recordings
from tests.support.media import (
    H264_OPTIONS,
    needs_ffmpeg,  # noqa: F401
    run_ffmpeg,
    wrap_as_dav,
    write_numbered_video,
)
from tests.support.window import write_moving_block_clip

START_TIMESTAMP = datetime(2026, 3, 14, 22, 30, 5).timestamp()


@pytest.mark.parametrize(
    ("path", "camera"),
    [
        ("ch01_20260314223005.mp4", "ch01"),
        ("NVR_ch2_main_20260314223005_20260314224500.dav", "NVR ch2 main"),
        ("Front door 2026-03-14 22-30-05.MKV", "Front door"),
        ("2026-03-14T22.30.05_cam7.ts", "cam7"),
        ("RecM01_20260314_223005_224500_6D28808_1A468F9.mp4", "RecM01"),
        ("Hall 14.03.2026 22.30.05.avi", "Hall"),
        ("Gate 3-14-2026, 10.30.05pm.mp4", "Gate"),
        ("yard/2026-03-14/001/dav/22/22.30.05-22.45.00[R][0@0][0].dav", "001"),
        (f"recordings/{datetime.fromtimestamp(START_TIMESTAMP, UTC):%Y-%m-%d/%H/porch/%M.%S}.mp4", "porch"),
        ("shed/2026Y03M14D22H/30M05S23.mp4", "shed"),
        (f"shed/2026031422/30M05S_{START_TIMESTAMP:.0f}.mp4", "shed"),
        ("drive/20260314/record000/A260314_223005_223019.265", "drive"),
        ("Hall 20260314-223005-0042.mp4", "Hall"),
        ("Hall 2026-03-14 22:30:05-09:00:00.mp4", "Hall"),
        ("lift/20260314/223005.264", "lift"),
        (f"stairs-{START_TIMESTAMP:.0f}.flv", "stairs"),
        (f"dock_{datetime.fromtimestamp(START_TIMESTAMP, UTC):%Y%m%dT%H%M%S}Z.mp4", "dock"),
    ],
)
def test_filename_gives_timestamp_and_camera_name(path, camera):
    parsed_name = parse_filename(Path("/export", path))
    assert (parsed_name.start_timestamp, parsed_name.camera_name) == (START_TIMESTAMP, camera)


@pytest.mark.parametrize(
    "name",
    [
        "Yard 2020-02-09 - 23.21.12-0800",
        "Yard 2020-02-09T23:21:12.000-08:00",
        "Yard 2020-02-10 03.51.12 -0330",
        "Yard 2020-02-09 23.21.12 UTC-8",
        "Yard 2020-02-10 12.51.12 GMT+0530",
    ],
)
def test_utc_offset_in_filename_is_applied(name):
    parsed_name = parse_filename(Path(f"{name}.mp4"))
    assert parsed_name.start_timestamp == datetime(2020, 2, 10, 7, 21, 12, tzinfo=UTC).timestamp()
    assert parsed_name.camera_name == "Yard"


@pytest.mark.parametrize(
    ("first_path", "second_path"),
    [
        ("2026-03-14/22/porch/59.00.mp4", "2026-03-14/23/porch/00.00.mp4"),
        ("20260314/23/59.mp4", "20260315/00/00.mp4"),
        ("2026Y03M14D22H/59M00S60.mp4", "2026Y03M14D23H/00M00S23.mp4"),
        ("20260314/record000/P260314_225900_230000.264", "20260314/record001/A260314_230000_230014.264"),
    ],
)
def test_recorder_layout_joins_files_across_directories(first_path, second_path):
    (recording,) = group_into_recordings(create_metadata((first_path, 60), (second_path, 14)))
    assert [(item.start_s, item.is_contiguous) for item in recording.segments] == [(0, False), (60, True)]


@pytest.mark.parametrize(
    "path", ["03-04-2026 22-30-05.mp4", "20261345_223005.mp4", "fall-01.mp4", "2026-03-14/clip_0012.mp4"]
)
def test_ambiguous_filename_gives_no_timestamp(path):
    assert parse_filename(Path(path)).start_timestamp is None


@given(st.text("0123456789-_. :TZpm/", max_size=40))
def test_arbitrary_filename_parses_without_error(name):
    assert parse_filename(Path(f"/a/2026{name}.mp4")).series_key


def test_parse_datetime_accepts_only_unambiguous_text():
    assert {parse_datetime(text).timestamp() for text in ("2026-03-14 22:30:05", " 14.3.2026 22:30:05")} == {
        START_TIMESTAMP
    }
    with pytest.raises(UsageError, match="not a clear date"):
        parse_datetime("03/04/2026 22:30")


def create_metadata(*names_and_durations):
    return [
        VideoMetadata(Path("/x", name), content_hash=name, duration_s=duration_s, frame_size=(4, 3))
        for name, duration_s in names_and_durations
    ]


def test_recordings_are_grouped_by_camera_and_preserve_gaps():
    first, second = group_into_recordings(
        create_metadata(
            ("ch1_20260314_235900.mp4", 60.4),
            ("ch2_20260315_000000.mp4", 60),
            ("ch1_20260315_000000.mp4", 59.5),
            ("ch1_20260315_000300.mp4", 60),
        )
    )
    assert [segment.is_contiguous for segment in first.segments] == [False, True, False]
    assert [round(end - start, 1) for start, end in first.iter_gaps()] == [120.5]
    assert first.format_position(first.segments[2].start_s + 1) == "2026-03-15 00:03:01"
    assert (second.camera_name, len(second.segments)) == ("ch2", 1)


def test_files_split_at_keyframes_after_the_named_minute_are_contiguous():
    durations_s = {"2200": 63.5, "2201": 56.6, "2202": 56.0, "2203": 60}
    (recording,) = group_into_recordings(
        create_metadata(
            *(
                (f"a_20260314_{hour_minute}00.mp4", duration_s)
                for hour_minute, duration_s in durations_s.items()
            )
        )
    )
    assert [segment.is_contiguous for segment in recording.segments] == [False, True, True, False]


def test_duplicate_timestamps_give_separate_recordings():
    assert (
        len(
            group_into_recordings(
                create_metadata(("20260314_220000_0001.mp4", 60), ("20260314_220000_0002.mp4", 60))
            )
        )
        == 2
    )


def test_numbered_files_are_grouped_only_when_images_are_continuous(tmp_path, needs_ffmpeg):  # noqa: F811
    empty_scene = write_moving_block_clip(tmp_path / "room.mp4", start_times_s=(), duration_s=2)
    paths = [
        run_ffmpeg("-i", empty_scene, "-s", "160x96", tmp_path / f"clip{number}.mp4") for number in (9, 10)
    ]
    paths.append(write_numbered_video(tmp_path / "clip11.mp4", seconds=1))
    assert sorted(
        len(recording.segments) for recording in group_into_recordings(map(probe_video, paths))
    ) == [1, 2]


def test_probe_reads_embedded_timestamp(tmp_path, needs_ffmpeg):  # noqa: F811
    tagged_video = write_numbered_video(
        tmp_path / "a.mp4", *H264_OPTIONS, "-metadata", "creation_time=2026-03-14T22:30:05Z", seconds=1
    )
    assert (
        probe_video(tagged_video).embedded_timestamp
        == datetime(2026, 3, 14, 22, 30, 5, tzinfo=UTC).timestamp()
    )
    raw_stream_path = write_numbered_video(tmp_path / "b.264", *H264_OPTIONS, "-bf", 0, seconds=1)
    dav = wrap_as_dav(raw_stream_path, tmp_path / "b.dav", datetime.fromtimestamp(START_TIMESTAMP))
    assert probe_video(dav).embedded_timestamp == pytest.approx(START_TIMESTAMP, abs=1)
    assert probe_video(raw_stream_path).embedded_timestamp is None
