"""Exported clips, manifests, event lists and shift reports."""

import csv
import hashlib
import json
import shutil
import subprocess
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lightanomaly.export.clips import ExportCancelledError, ExportRange, export_clip
from lightanomaly.export.event_lists import write_csv
from lightanomaly.incidents.coverage_store import CoverageInterval
from lightanomaly.incidents.models import Incident
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.review.event_list import EventListItem
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import group_into_recordings
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.coverage import ANALYZED
from tests.support.media import H264_OPTIONS, H265_OPTIONS, write_numbered_video
from tests.support.review import scan_library, set_event_verdict, split_into_recorder_files
from tests.support.window import write_moving_block_clip

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_gray_frames(path, start_s=0.0):
    with FileSource(path) as source:
        return [frame.to_gray(320) for frame in source.read_frames(start_s)]


def test_scan_exports_clips_manifests_and_lists(cli, low_threshold_model, tmp_path):
    input_directory, output_directory = tmp_path / "export", tmp_path / "out"
    uncut_video = split_into_recorder_files(
        write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(7,), duration_s=14), input_directory, [6]
    )
    source_hashes = {path: compute_sha256(path) for path in sorted(input_directory.iterdir())}
    list_options = ("--csv", tmp_path / "e.csv", "--events-json", tmp_path / "e.json")
    process = cli(
        "scan",
        input_directory,
        "--model",
        low_threshold_model,
        "--json",
        "--export",
        output_directory,
        "--margin",
        3,
        "--annotate",
        *list_options,
    )
    assert process.returncode == 0, process.stderr
    assert len([json.loads(line) for line in process.stdout.splitlines()]) == 2

    (clip,) = output_directory.iterdir()
    manifest = json.loads((clip / "manifest.json").read_text())
    original, annotated_file = manifest["files"]
    assert [compute_sha256(clip / file["name"]) for file in manifest["files"]] == [
        original["sha256"],
        annotated_file["sha256"],
    ]
    assert [source["sha256"] for source in manifest["sources"]] == list(source_hashes.values())
    assert {path: compute_sha256(path) for path in source_hashes} == source_hashes
    assert manifest["model"]["digest"] and manifest["range"]["start"].startswith("2026-03-01T22:00:04")
    exported_frames = read_gray_frames(clip / original["name"])
    assert len(exported_frames) > 60
    assert np.array_equal(
        exported_frames, read_gray_frames(uncut_video, original["start_s"])[: len(exported_frames)]
    )
    with FileSource(clip / annotated_file["name"]) as source:
        rgb = next(source.read_frames(3.2)).to_rgb(320).astype(int)
    assert ((rgb[..., 0] > 200) & (rgb[..., 1] < 100)).sum() > 100 and rgb[-3:, :40].mean() < 25

    (row,) = csv.DictReader((tmp_path / "e.csv").read_text("utf-8-sig").splitlines())
    assert (row["camera"], row["kind"], row["time"][:19]) == ("hall", "fall", "2026-03-01T22:00:07")
    assert json.loads((tmp_path / "e.json").read_text())["events"] == manifest["events"]


def test_privacy_mask_is_applied_to_exported_range(cli, low_threshold_model, tmp_path):
    video = write_moving_block_clip(tmp_path / "a.mp4", duration_s=4)
    flags = ("--export", tmp_path / "out", "--range", "0:01-0:03", "--zone", "privacy:0,0,0.5,1")
    assert cli("scan", video, "--model", low_threshold_model, *flags).returncode == 0
    (clip,) = (tmp_path / "out").glob("*/*.mp4")
    frames = np.array(read_gray_frames(clip))
    assert len(frames) == 20 and frames[..., :150].max() < 12 and frames[..., 170:].mean() > 60


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--csv", "a.mp4"), "never written over"),
        (("--annotate",), "needs --export"),
        (("--range", "9-3"), "after"),
    ],
)
def test_invalid_export_options_are_rejected_before_scanning(cli, tmp_path, flags, cause):
    (tmp_path / "a.mp4").write_text("kept")
    process = cli("scan", "a.mp4", *flags, cwd=tmp_path)
    assert process.returncode == 2 and cause in process.stderr and (tmp_path / "a.mp4").read_text() == "kept"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ts", H264_OPTIONS),
        ("a.265", H265_OPTIONS),
        ("a.avi", ("-c:v", "mpeg4")),
        ("a.asf", ("-c:v", "wmv2")),
        ("a.flv", ("-c:v", "flv")),
    ],
)
def test_export_remuxes_every_codec_losslessly(tmp_path, name, options):
    video = write_numbered_video(tmp_path / name, *options)
    (recording,) = group_into_recordings([probe_video(video)])
    clip = export_clip(ExportRange(recording, 1.5, 2.5), tmp_path / "out")
    (file,) = json.loads((clip / "manifest.json").read_text())["files"]
    exported_frames = read_gray_frames(clip / file["name"])
    assert file["start_s"] <= 1.5 and file["end_s"] >= 2.45
    assert np.array_equal(exported_frames[:25], read_gray_frames(video, file["start_s"])[:25])


def test_export_never_overwrites_and_cleans_up_when_cancelled(tmp_path):
    export_range = ExportRange(
        group_into_recordings([probe_video(write_numbered_video(tmp_path / "a.mp4"))])[0], 0, 3
    )
    with pytest.raises(ExportCancelledError):
        export_clip(
            export_range,
            tmp_path / "out",
            should_annotate=True,
            should_continue=lambda progress: progress < 0.7,
        )
    assert not list((tmp_path / "out").iterdir())
    assert export_clip(export_range, tmp_path / "out") != export_clip(export_range, tmp_path / "out")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('=+-@\t\r\n;," a1é', max_size=8))
def test_csv_export_escapes_spreadsheet_formulas(tmp_path, text):
    incident = Incident(
        camera_id="c", camera_name=text, kind=text, score=0.5, note=text, acknowledged_by=text
    )
    write_csv(tmp_path / "e.csv", [EventListItem.from_event(incident)])
    for separator in ",;\t":
        with (tmp_path / "e.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_shift_report_lists_coverage_gaps_and_incidents(cli, library, scan_parameters, tmp_path, require):
    require(shutil.which("pdftotext"), "pdftotext")
    shift_start = datetime(2026, 3, 1, 22).astimezone()
    start, store, name = shift_start.timestamp(), IncidentStore(), "Холл <b>&"
    intervals = ((0, 3600, ANALYZED), (3600, 4200, "offline"), (4200, 6000, ANALYZED))
    store.coverage_store.save_history(
        [
            CoverageInterval("hall", name, start + start_offset_s, start + end_offset_s, cause)
            for start_offset_s, end_offset_s, cause in intervals
        ]
    )
    for minutes, verdict, acknowledge_delay_s in (
        (5, "real", 10),
        (20, "false", 30),
        (40, "false", 90),
        (200, "false", 5),
    ):
        timestamp = shift_start + timedelta(minutes=minutes)
        fields = {
            "at": timestamp,
            "verdict": verdict,
            "acknowledged_at": timestamp + timedelta(seconds=acknowledge_delay_s),
            "note": "<i>seen",
        }
        incident = Incident(camera_id="hall", camera_name=name, kind="fall", score=0.9, **fields)
        store.save_incidents([(incident, encode_jpeg(np.full((90, 160, 3), minutes, np.uint8)))])
    split_into_recorder_files(
        write_moving_block_clip(tmp_path / "a.mp4", start_times_s=(7,), duration_s=12),
        tmp_path / "export",
        [6],
        "lobby",
    )
    library.add_paths([tmp_path / "export"], scan_parameters)
    scan_library(library)
    set_event_verdict(
        library,
        library.recordings[0],
        library.event_store.list_recording_events(library.recordings[0])[0],
        "unsure",
    )

    process = cli(
        "report", tmp_path / "shift.pdf", "--since", "2026-03-01 22:00", "--until", "2026-03-02 00:00"
    )
    assert process.returncode == 0, process.stderr
    extraction = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "shift.pdf", "-"], capture_output=True, text=True
    )
    text = " ".join(extraction.stdout.split())
    for expected in (
        f"{name} 90.0 min 2 3 1 2 0 0 0 1.33 30 s / 90 s",
        "00:10:00 Offline",
        "00:20:00 Not running",
        "<i>seen",
        "lobby 0.2 min 1 1 0 0 1",
        "01:59:48 No footage",
        "Not searched for violence",
    ):
        assert expected in text
    assert (tmp_path / "shift.pdf").read_bytes().count(b"/Subtype /Image") == 4
