"""Background scans of the library, their stored results, and the feedback dataset."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import partial

import pytest

from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.review.library import Library
from lightanomaly.review.player import RecordingPlayer
from lightanomaly.review.scanning import scanner as scanner_module
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.scanner import BackgroundScanner
from lightanomaly.review.scanning.store import NOT_SCANNED
from lightanomaly.scan.process_pool import ProcessScanExecutor, count_usable_cores
from lightanomaly.scan.single_file import scan_file
from lightanomaly.scan.task import ScanJob, ScanTask
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.coverage import UNREADABLE
from lightanomaly.vision.zones import Zone
from tests.support.media import (
    H264_OPTIONS,
    H265_OPTIONS,
    corrupt_file,
    run_ffmpeg,
    wrap_as_dav,
    write_numbered_video,
)
from tests.support.polling import wait_until
from tests.support.review import SCAN_TIMEOUT_S, scan_library, set_event_verdict, split_into_recorder_files
from tests.support.window import write_moving_block_clip

DEFAULT_IS_BACKGROUND = BackgroundScanner.is_background


def get_statuses(library):
    return {path.name: library.get_status(file) for path, file in library.files.items()}


def test_every_format_and_read_error_gets_a_status(library, scan_parameters, tmp_path):
    (input_directory := tmp_path / "export").mkdir()
    valid_paths = [
        write_numbered_video(input_directory / f"{kind}.{kind}", seconds=2)
        for kind in ("mp4", "mkv", "avi", "mov", "ts", "asf", "flv")
    ]
    valid_paths += [
        write_numbered_video(input_directory / "raw.264", *H264_OPTIONS, "-bf", 0, seconds=2),
        write_numbered_video(input_directory / "hevc.265", *H265_OPTIONS, seconds=2),
    ]
    valid_paths += [wrap_as_dav(input_directory / "raw.264", input_directory / "dahua.dav")]
    valid_paths += [shutil.copy(valid_paths[0], input_directory / os.fsdecode(b"caf\xe9.mp4"))]
    corrupt_file(write_numbered_video(input_directory / "corrupt.ts", seconds=8), length_fraction=0.25)
    (input_directory / "text.mp4").write_text("no video")
    (input_directory / "Thumbs.db").write_text("")
    library.add_paths([input_directory], scan_parameters)
    scan_library(library)

    statuses = get_statuses(Library())
    assert {(statuses[path.name].state, round(statuses[path.name].analyzed_s)) for path in valid_paths} == {
        ("done", 2)
    }
    assert statuses["corrupt.ts"].state == "partial" and "damaged" in statuses["corrupt.ts"].error_message
    assert 3 < statuses["corrupt.ts"].analyzed_s < 7
    assert statuses["text.mp4"].state == "failed" and "not a video" in statuses["text.mp4"].error_message
    assert [skipped_file.path.name for skipped_file in Library().skipped_files] == ["Thumbs.db"]
    damaged_recording = library.find_recording(input_directory / "corrupt.ts")
    assert {
        interval.cause
        for interval in library.scan_store.list_unanalyzed_intervals(damaged_recording, scan_parameters)
    } == {UNREADABLE}
    for path in valid_paths:
        player = RecordingPlayer(library.find_recording(path))
        player.controller.seek(1.5)
        wait_until(lambda: player.displayed_frame)  # noqa: B023
        player.close()
        assert player.displayed_frame.time_s == pytest.approx(1.48, abs=0.03), path


def test_event_spanning_a_file_boundary_is_detected(library, scan_parameters, tmp_path):
    uncut_video = split_into_recorder_files(
        write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(5.7,), duration_s=14),
        tmp_path / "export",
        [6],
    )
    bundle = load_bundle(scan_parameters.model)
    per_file_peak = max(
        scan_file(path, bundle).peak_scores["fall"] for path in (tmp_path / "export").iterdir()
    )
    uncut_peak = scan_file(uncut_video, bundle).peak_scores["fall"]
    assert uncut_peak > per_file_peak
    thresholds = {"fall": (per_file_peak + uncut_peak) / 2}
    library.add_paths(
        [tmp_path / "export"], scan_parameters.model_copy(update={"levels": {"normal": thresholds}})
    )
    scan_library(library)

    (recording,) = library.recordings
    (event,) = library.event_store.list_recording_events(recording)
    assert event.score == pytest.approx(uncut_peak, rel=1e-3)
    assert event.timestamp == pytest.approx(datetime(2026, 3, 1, 22, 0, 6).timestamp(), abs=1)
    times = library.scan_store.load_scores(recording, scan_parameters).step_times
    assert len(set(times.round(2))) == len(times)


def test_resumed_scan_reuses_stored_chunks(library, scan_parameters, tmp_path, monkeypatch):
    monkeypatch.setattr(scanner_module, "ScanJob", partial(ScanJob, chunk_duration_s=10))
    short_clip = write_moving_block_clip(tmp_path / "short.mp4", start_times_s=(4,), duration_s=10)
    video = run_ffmpeg("-stream_loop", 11, "-i", short_clip, "-c", "copy", tmp_path / "long.mp4")
    submitted_intervals, submit_task = [], ProcessScanExecutor.submit_task

    def record_interval(executor, task, slot):
        if isinstance(task, ScanTask):
            submitted_intervals.append(task.interval)
        return submit_task(executor, task, slot)

    monkeypatch.setattr(ProcessScanExecutor, "submit_task", record_interval)
    library.add_paths([video], scan_parameters)
    scanner, save_chunk = BackgroundScanner(library, load_bundle), library.scan_store.save_chunk

    def save_then_pause(key, chunk):
        save_chunk(key, chunk)
        scanner.set_paused()

    monkeypatch.setattr(library.scan_store, "save_chunk", save_then_pause)
    scanner.start()
    wait_until(library.event_store.count_events, SCAN_TIMEOUT_S)
    assert scanner.progress.description == "Scanning" and 0 < scanner.progress.fraction < 1
    scanner.stop()

    reopened_library = Library()
    (recording,) = reopened_library.recordings
    stored_starts_s = {
        chunk.start_s
        for chunk in reopened_library.scan_store.load_chunks(reopened_library.files[video].scan_key)
    }
    assert (
        stored_starts_s
        and reopened_library.scan_store.list_unanalyzed_intervals(recording, scan_parameters)[-1].cause
        == NOT_SCANNED
    )
    submitted_intervals.clear()
    scan_library(reopened_library)
    assert submitted_intervals[1:] and not stored_starts_s & {
        interval[0] for interval in submitted_intervals if interval
    }
    expected = scan_file(video, load_bundle(scan_parameters.model)).events
    assert [
        event.start_s for event in reopened_library.event_store.list_recording_events(recording)
    ] == pytest.approx([event.start_s for event in expected])
    assert len(expected) >= 12 and not reopened_library.scan_store.list_unanalyzed_intervals(
        recording, scan_parameters
    )

    submitted_intervals.clear()
    reopened_library.remove_paths([video])
    reopened_library.add_paths(
        [video.rename(tmp_path / "moved.mp4")], scan_parameters.with_sensitivity("highest")
    )
    scan_library(reopened_library)
    assert not submitted_intervals and reopened_library.event_store.count_events() >= 12


def test_changed_parameters_or_file_content_trigger_a_rescan(library, scan_parameters, tmp_path, monkeypatch):
    bundle = load_bundle(scan_parameters.model)
    zone = Zone(kind="ignore", points=((0, 0), (1, 0), (1, 1)))
    changed_parameters = [
        ScanParameters.from_bundle(replace(bundle, digest="other"), DetectionSettings()),
        ScanParameters.from_bundle(bundle, DetectionSettings(kinds=("running",))),
        ScanParameters.from_bundle(bundle, DetectionSettings(zones=(zone,))),
    ]
    assert len({scan_parameters.cache_key, *(other.cache_key for other in changed_parameters)}) == 4
    assert (
        ScanParameters.from_bundle(bundle, DetectionSettings(sensitivity="low")).cache_key
        == scan_parameters.cache_key
    )
    with monkeypatch.context() as patch:
        patch.setattr("lightanomaly.review.scanning.parameters.PIPELINE_VERSION", -1)
        assert ScanParameters.from_bundle(bundle, DetectionSettings()).cache_key != scan_parameters.cache_key

    video = write_moving_block_clip(tmp_path / "a.mp4", start_times_s=())
    library.add_paths([video], scan_parameters)
    library.cancel_waiting_files()
    scan_library(library)
    assert get_statuses(library)["a.mp4"].state == "cancelled"
    library.add_paths([video], scan_parameters)
    scan_library(library)
    assert (get_statuses(library)["a.mp4"].state, library.event_store.count_events()) == ("done", 0)
    write_moving_block_clip(video)
    scan_library(library)
    assert library.event_store.count_events() == 1


def test_stored_scores_survive_a_pipeline_upgrade(library, scan_parameters, tmp_path, monkeypatch):
    """Parameters stored by pipeline version 1 have no `pipeline` field."""
    with monkeypatch.context() as patch:
        patch.setattr("lightanomaly.review.scanning.parameters.PIPELINE_VERSION", 1)
        old_parameters = ScanParameters.model_validate_json(
            scan_parameters.model_dump_json(exclude={"pipeline"})
        )
        library.add_paths([video := write_moving_block_clip(tmp_path / "a.mp4")], old_parameters)
        scan_library(library)
    video.unlink()
    with closing(Library()) as upgraded_library:
        scan_library(upgraded_library)
        upgraded_library.refresh_events(upgraded_library.recordings[0])
        assert (
            get_statuses(upgraded_library)["a.mp4"].state,
            upgraded_library.event_store.count_events(),
        ) == ("done", 1)
        assert not upgraded_library.files[video].parameters.can_run_with(load_bundle())


def test_verdicts_and_marks_are_written_to_the_feedback_dataset(library, scan_parameters, tmp_path):
    split_into_recorder_files(
        write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(6, 16, 26, 36), duration_s=50),
        tmp_path / "export",
        [15],
    )
    library.add_paths([tmp_path / "export"], scan_parameters)
    scan_library(library)
    (recording,) = library.recordings
    real_event, false_alarm, unsure_event, _ = library.event_store.list_recording_events(recording)
    for event, verdict in ((real_event, "real"), (false_alarm, "false"), (unsure_event, "unsure")):
        set_event_verdict(library, recording, event, verdict)
    set_event_verdict(library, recording, RecordingEvent.create_mark(recording, "climbing", 45, 47), "real")

    dataset = FeedbackDataset()
    clips = {clip.label: clip for clip in load_clips([dataset.path])}
    assert sorted(clips) == ["climbing", "fall", "normal"]
    assert clips["climbing"].intervals == ((5.0, 7.0),) and not clips["normal"].intervals
    with FileSource(clips["normal"].path) as source:
        assert source.duration_s == pytest.approx(false_alarm.duration_s + 7, abs=0.25)

    set_event_verdict(library, recording, real_event, "false")
    set_event_verdict(library, recording, false_alarm, "unsure")
    assert sorted(clip.label for clip in load_clips([dataset.path])) == ["climbing", "normal"]
    assert not dataset.list_clips(false_alarm.id)

    library.remove_paths(list(library.files))
    assert library.event_store.count_events() == 0 and len(dataset.list_clips()) == 2
    library.add_paths([(tmp_path / "export").rename(tmp_path / "elsewhere")], scan_parameters)
    scan_library(library)
    verdicts = [event.verdict for event in library.event_store.list_recording_events(library.recordings[0])]
    assert verdicts == ["false", "unsure", "unsure", None, "real"]


def test_identical_files_have_independent_verdicts(library, scan_parameters, tmp_path):
    video = write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(5,), duration_s=10)
    library.add_paths(
        [shutil.copy2(video, tmp_path / f"a_20260301_2200{tens_digit}0.mp4") for tens_digit in range(3)],
        scan_parameters,
    )
    scan_library(library)
    (recording,) = library.recordings
    set_event_verdict(library, recording, library.event_store.list_recording_events(recording)[1], "real")
    library.refresh_events(recording)
    starts_and_verdicts = [
        (round(event.start_s), event.verdict)
        for event in library.event_store.list_recording_events(recording)
    ]
    assert starts_and_verdicts == [(5, None), (15, "real"), (25, None)]


def test_scanner_uses_every_core_at_background_priority(library, scan_parameters, tmp_path, monkeypatch):
    executor_options = []

    def create_executor(job, *, is_background):
        executor = ProcessScanExecutor(job)
        executor_options.append((executor.core_count, is_background))
        return executor

    monkeypatch.setattr(BackgroundScanner, "is_background", DEFAULT_IS_BACKGROUND)
    monkeypatch.setattr(scanner_module, "ProcessScanExecutor", create_executor)
    library.add_paths([write_moving_block_clip(tmp_path / "a.mp4")], scan_parameters)
    scan_library(library)
    assert executor_options == [(count_usable_cores(), True)]


def test_insufficient_baseline_footage_cancels_the_scan(library, scan_parameters, tmp_path):
    video = write_moving_block_clip(tmp_path / "a.mp4")
    library.add_paths(
        [video],
        ScanParameters.from_bundle(
            load_bundle(scan_parameters.model), DetectionSettings(kinds=("unusual",)), str(tmp_path)
        ),
    )
    with pytest.raises(AssertionError, match="of the movement needed"):
        scan_library(library)
    assert get_statuses(library)["a.mp4"].state == "cancelled"


def test_newer_database_schema_is_rejected(library):
    with sqlite3.connect(library.database.path) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer LightAnomaly"):
        Library()
