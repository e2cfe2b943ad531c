"""The gaps of the shift report."""

from datetime import datetime, timedelta

import pytest

from lightanomaly.export.shift_summary import build_shift_summary
from lightanomaly.incidents.coverage_store import CoverageInterval
from lightanomaly.incidents.models import Incident
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.review.event_list import StoredIncidentSource
from tests.support.media import run_ffmpeg
from tests.support.review import scan_library

SHIFT_START = datetime(2026, 3, 1, 22).astimezone()
START = SHIFT_START.timestamp()


def summarize_shift(store, library):
    until = SHIFT_START + timedelta(seconds=60)
    summary = build_shift_summary(
        SHIFT_START, until, StoredIncidentSource(store), store.get_coverage, library
    )
    (camera,) = summary.cameras
    assert camera.analyzed_s + camera.total_gap_s == pytest.approx(60)
    return summary, [(round(gap.start_s - START), round(gap.end_s - START), gap.cause) for gap in camera.gaps]


def test_alarm_of_moved_camera_is_outside_its_gaps(library):
    store = IncidentStore()
    store.coverage_store.save_history([CoverageInterval("hall", "Hall", START, START + 60, "moved")])
    alarm_time = SHIFT_START + timedelta(seconds=20)
    incident = Incident(
        camera_id="hall", camera_name="Hall", kind="fall", score=0.9, at=alarm_time, duration_s=3
    )
    store.save_incidents([(incident, None)])
    assert summarize_shift(store, library)[1] == [(0, 19, "moved"), (23, 60, "moved")]


def test_unreadable_file_is_named_and_black_footage_is_a_gap(library, scan_parameters, tmp_path):
    (directory := tmp_path / "export").mkdir()
    paths = [directory / f"lobby_20260301_2200{second:02}.mp4" for second in (0, 5, 10)]
    run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=192x108:r=5:d=5", paths[0])
    paths[1].write_bytes(b"not a video" * 100)
    run_ffmpeg("-f", "lavfi", "-i", "color=black:s=192x108:r=5:d=5", paths[2])
    library.add_paths([directory], scan_parameters)
    scan_library(library)
    summary, gaps = summarize_shift(IncidentStore(), library)
    assert gaps == [(5, 10, f"unreadable: {paths[1].name}"), (10, 15, "black"), (15, 60, "no footage")]
    assert summary.unreadable_paths == [paths[1]]
