"""Helpers that scan recordings and set verdicts without the window."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.review.feedback.sync import FeedbackDatasetSync
from lightanomaly.review.library import Library
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.scanner import BackgroundScanner
from lightanomaly.settings.schema import DetectionSettings
from tests.support.media import run_ffmpeg
from tests.support.polling import wait_until

SCAN_TIMEOUT_S = 200


@pytest.fixture(autouse=True)
def normal_worker_priority(monkeypatch):
    """Run scan workers at normal priority: on a loaded machine, background workers would starve."""
    monkeypatch.setattr(BackgroundScanner, "is_background", False)


@pytest.fixture
def library(home):
    """Return an empty library in the test's state directory."""
    library = Library()
    yield library
    library.close()


@pytest.fixture
def scan_parameters(low_threshold_model, needs_ffmpeg):
    """Return parameters under which any motion is detected as a fall."""
    return ScanParameters.from_bundle(load_bundle(low_threshold_model), DetectionSettings())


def scan_library(library):
    """Run the background scanner until `library` has no waiting files."""
    scanner = BackgroundScanner(library, load_bundle)
    scanner.start()
    try:
        wait_until(lambda: scanner.is_idle, SCAN_TIMEOUT_S, "the scan to finish")
    finally:
        scanner.stop()
    assert not scanner.error_message, scanner.error_message


def set_event_verdict(library, recording, event, verdict):
    """Store `verdict`, wait for the feedback dataset to be updated, and return the updated event."""
    event = replace(event, verdict=verdict)
    library.save_event(recording, event)
    dataset_sync = FeedbackDatasetSync(lambda: None)
    dataset_sync.sync_event(library, recording, event).result()
    dataset_sync.close()
    assert not dataset_sync.error_message
    return event


def split_into_recorder_files(
    video,
    output_directory,
    split_times_s,
    camera_name="hall",
    start_time=datetime(2026, 3, 1, 22),
    suffix=".mp4",
):
    """Split `video` into files named by start time, as a recorder does, and return the uncut video."""
    output_directory.mkdir(parents=True, exist_ok=True)
    keyframes = ",".join(map(str, split_times_s))
    # With sparse keyframes, a scan would skip such brief motion as part of a static interval.
    encoding = ("-c:v", "libx264", "-preset", "ultrafast", "-g", 5, "-force_key_frames", keyframes)
    uncut_video = run_ffmpeg(
        "-i", video, *encoding, output_directory.with_name(f"{output_directory.name}-{camera_name}-uncut.mp4")
    )
    segment_options = ("-f", "segment", "-segment_times", keyframes, "-reset_timestamps", 1)
    run_ffmpeg("-i", uncut_video, "-c", "copy", *segment_options, output_directory / f"segment%d{suffix}")
    for number, start_s in enumerate([0, *split_times_s]):
        name = f"{camera_name}_{start_time + timedelta(seconds=start_s):%Y%m%d_%H%M%S}{suffix}"
        (output_directory / f"segment{number}{suffix}").rename(output_directory / name)
    return uncut_video
