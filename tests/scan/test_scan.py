"""Each optimization of a scan must find the same events as running the pipeline on every frame."""

import os
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.merge import merge_events
from lightanomaly.scan.multi_file import scan_files
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.single_file import scan_file
from lightanomaly.scan.task import ScanJob
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.file.static_scene import StaticSceneDetector
from lightanomaly.vision.events import Event, collapse_changes
from tests.support.media import (  # noqa: F401
    H264_OPTIONS,
    corrupt_file,
    needs_ffmpeg,
    run_ffmpeg,
    wrap_as_dav,
    write_numbered_video,
)

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")
HIGHEST_SENSITIVITY = DetectionSettings(sensitivity="highest")
FAST_H264_OPTIONS = ("-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p", "-sc_threshold", 0)
CONSTANT_BITRATE_OPTIONS = (
    "-b:v",
    "400k",
    "-minrate",
    "400k",
    "-maxrate",
    "400k",
    "-bufsize",
    "400k",
    "-nal-hrd",
    "cbr",
)


@pytest.fixture(scope="module")
def bundle():
    return load_bundle()


def detect_on_every_frame(path, bundle):
    pipeline = Pipeline(bundle, HIGHEST_SENSITIVITY)
    with FileSource(path) as source:
        steps = [step for frame in source.read_frames() if (step := pipeline.process_frame(frame))]
    return collapse_changes(change for step in [*steps, pipeline.flush_events()] for change in step.changes)


def assert_same_events(actual, expected):
    assert expected
    assert [event.kind for event in actual] == [event.kind for event in expected]
    assert [event.start_s for event in actual] == pytest.approx(
        [event.start_s for event in expected], abs=0.21
    )
    assert [event.score for event in actual] == pytest.approx([event.score for event in expected], abs=0.05)


def scan_in_processes(paths, job, worker_count=2, **callbacks):
    with ProcessScanExecutor(job, worker_count) as executor:
        return list(scan_files(paths, executor, **callbacks))


@pytest.fixture(scope="module")
def recording_directory(shared, tmp_path_factory):
    """Return a video of an empty room for 30 s followed by a fall, repeated twice."""
    path = tmp_path_factory.mktemp("night") / "night.mkv"
    clips = sorted((shared / "footage/le2i/fall").glob("coffee-room-0[1-5].mp4"))
    gray_clips = []
    for clip in clips:
        with FileSource(clip) as source:
            gray_clips.append([frame.to_gray(320) for frame in source.read_frames()])
    background = np.median([gray for clip in gray_clips for gray in clip[::20]], axis=0).astype(np.uint8)
    raw_frames = background.tobytes() * 30 * 25 + b"".join(gray.tobytes() for gray in gray_clips[-1])
    rawvideo_options = ("-f", "rawvideo", "-pix_fmt", "gray", "-s", "320x240", "-r", 25, "-i", "-")
    single_pass_video = run_ffmpeg(
        *rawvideo_options, "-c:v", "libx264", "-qp", 10, "-preset", "ultrafast", path, stdin_bytes=raw_frames
    )
    return run_ffmpeg("-stream_loop", 1, "-i", single_pass_video, "-c", "copy", path.with_name("twice.mkv"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", ("-g", 50)),
        ("distant.mp4", ("-vf", "scale=200:150,pad=640:360:400:60:gray", "-r", 10, "-g", 20)),
        (
            "constant-rate.ts",
            ("-vf", "noise=c0s=4:c0f=t", "-r", 10, "-g", 20, "-bf", 0, *CONSTANT_BITRATE_OPTIONS),
        ),
    ],
)
def test_skipping_static_intervals_finds_the_same_events(
    recording_directory, bundle, tmp_path, name, options
):
    path = run_ffmpeg("-i", recording_directory, *FAST_H264_OPTIONS, *options, tmp_path / name)
    result = scan_file(path, bundle, HIGHEST_SENSITIVITY)
    assert_same_events(result.events, detect_on_every_frame(path, bundle))
    assert (result.status, result.analyzed_s) == ("ok", result.duration_s)
    assert result.skipped_s > 12  # Of the first 30 s, the search for a person on the floor decodes 8 s.
    assert not [
        event
        for event in result.events
        for start, end in result.skipped_intervals
        if start <= event.start_s < end
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264", "a.dav"])
def test_chunked_scan_finds_the_same_events(recording_directory, bundle, tmp_path, name):
    is_raw_stream = name == "a.dav"
    options = ("-g", 50, *(("-bf", 0) if is_raw_stream else ()))
    path = run_ffmpeg(
        "-i",
        recording_directory,
        *FAST_H264_OPTIONS,
        *options,
        tmp_path / ("a.h264" if is_raw_stream else name),
    )
    path = wrap_as_dav(path, tmp_path / name) if is_raw_stream else path
    chunks, progress_values = [], []
    job = ScanJob(
        bundle,
        HIGHEST_SENSITIVITY,
        should_keep_steps=True,
        chunk_duration_s=12,
        should_skip_static=name != "a.mp4",
    )
    [result] = scan_in_processes(
        [path], job, on_chunk=lambda _, chunk: chunks.append(chunk.steps), on_progress=progress_values.append
    )
    assert_same_events(result.events, detect_on_every_frame(path, bundle))
    assert (len(chunks) >= 6, result.status, progress_values[-1]) == (True, "ok", pytest.approx(1))
    assert result.duration_s == pytest.approx(scan_file(path, bundle).duration_s)
    times = [step.time for steps in chunks for step in steps]
    assert times == sorted(times)


def test_event_spanning_two_chunks_is_merged():
    event = Event("violence", 95, 145, 0.8, 1, (0, 0, 1, 1))
    in_warm_up = replace(event, kind="fall", start_s=92, end_s=93)
    later_events = [
        in_warm_up,
        replace(event, start_s=96, end_s=170, score=0.9),
        replace(event, start_s=180, end_s=181),
    ]
    merged_events = merge_events([ChunkResult(0, 145, events=[event]), ChunkResult(100, events=later_events)])
    assert [(event.start_s, event.end_s, event.score) for event in merged_events] == [
        (95, 170, 0.9),
        (180, 181, 0.8),
    ]


def render_static_scene(path, extra_filter="null", *options, noise=0):
    static_source = "testsrc2=640x360:10,trim=end_frame=1,loop=-1:1,setpts=N/10/TB"
    graph = f"{static_source},{extra_filter},noise=c0s={noise}:c0f=t"
    return run_ffmpeg("-f", "lavfi", "-i", graph, "-t", 30, *FAST_H264_OPTIONS, "-g", 20, *options, path)


def find_static_end(path, must_detect_brief_motion=False):
    with FileSource(path) as source:
        detector = StaticSceneDetector(source, must_detect_brief_motion)
        end_s = max(detector.find_static_keyframes(0, 6), default=6)
        detector.close()
    return end_s


def test_motion_or_corruption_ends_a_static_interval(tmp_path):
    small_box_filter = "drawbox=300:200:6:16:black:fill:enable='between(t,{},{})'"
    assert find_static_end(render_static_scene(tmp_path / "empty.mp4")) == 28
    assert (
        find_static_end(
            render_static_scene(
                tmp_path / "tiny.mp4", small_box_filter.format(15, 99), *CONSTANT_BITRATE_OPTIONS, noise=4
            )
        )
        == 14
    )
    brief_box_filter = "drawbox=301:203:21:45:black:fill:enable='between(t,16.4,17.4)'"
    assert find_static_end(render_static_scene(tmp_path / "between-keyframes.mp4", brief_box_filter)) == 16
    assert (
        find_static_end(corrupt_file(render_static_scene(tmp_path / "damaged.mp4"), length_fraction=0.08))
        <= 16
    )


def test_timestamp_overlay_does_not_count_as_motion(tmp_path):
    assert (
        find_static_end(
            render_static_scene(tmp_path / "a.mp4", "drawbox=560:8:8:14:white:fill:enable='lt(mod(t,4),2)'")
        )
        == 28
    )


def test_no_skip_when_bitrate_cannot_reveal_brief_motion(tmp_path):
    noisy_video = render_static_scene(tmp_path / "noisy.ts", "null", *CONSTANT_BITRATE_OPTIONS, noise=4)
    assert (find_static_end(noisy_video), find_static_end(noisy_video, must_detect_brief_motion=True)) == (
        pytest.approx(28),
        6,
    )
    assert (
        find_static_end(
            render_static_scene(tmp_path / "sparse.ts", "null", *CONSTANT_BITRATE_OPTIONS, "-g", 60, noise=4)
        )
        == 6
    )


def test_corruption_result_is_independent_of_threads_and_chunks(bundle, tmp_path):
    path = corrupt_file(write_numbered_video(tmp_path / "a.mp4", seconds=30))
    single_thread_result = scan_file(path, bundle)
    assert (single_thread_result.status, 24 < single_thread_result.analyzed_s < 28) == ("partial", True)
    assert scan_in_processes([path], ScanJob(bundle))[0].to_json() == single_thread_result.to_json()
    [chunked_result] = scan_in_processes([path], ScanJob(bundle, chunk_duration_s=8))
    assert (chunked_result.status, chunked_result.analyzed_s) == (
        "partial",
        pytest.approx(single_thread_result.analyzed_s, abs=0.5),
    )


def test_cancelled_scan_reports_analyzed_duration(bundle, tmp_path):
    progress_values = []
    result = scan_file(
        write_numbered_video(tmp_path / "a.mp4"),
        bundle,
        on_progress=lambda done, total: progress_values.append(done / total),
        is_cancelled=lambda: progress_values[-1] >= 0.5,
    )
    assert (result.status, result.duration_s, result.error) == ("partial", 4, "the scan was cancelled")
    assert result.analyzed_s == pytest.approx(2, abs=0.3)


def test_cancelling_paused_workers_gives_a_result_for_every_file(bundle, tmp_path):
    paths = [write_numbered_video(tmp_path / "a.mp4")] * 6
    with ProcessScanExecutor(ScanJob(bundle), 1, is_background=True) as executor:
        executor.set_paused()
        background_workers = []

        def cancel_once_started(_):
            background_workers.extend(
                process for process in psutil.Process().children() if process.nice() > os.nice(0)
            )
            if background_workers:
                time.sleep(1)
                executor.cancel_tasks()

        results = list(scan_files(paths, executor, cancel_once_started))
    assert [result.error for result in results] == ["the scan was cancelled"] * 6


def test_tasks_of_a_killed_worker_are_retried(bundle, tmp_path):
    paths = [write_numbered_video(tmp_path / "a.mp4", seconds=10)] * 8
    existing_children = set(psutil.Process().children())
    with ProcessScanExecutor(ScanJob(bundle), 2) as executor:
        results = scan_files(paths, executor)
        first = next(results)
        new_children = set(psutil.Process().children()) - existing_children
        next(process for process in new_children if "spawn_main" in " ".join(process.cmdline())).kill()
        assert list(results) == [first] * 7
