"""The cover sheet, stills, sound and timestamped copy of an export, and the opening of the shift report."""

import hashlib
import json
import shutil
import subprocess
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest

from lightanomaly.export.clips import ExportDetails, ExportRange, export_clip
from lightanomaly.incidents.coverage_store import CoverageInterval
from lightanomaly.incidents.models import Incident, NoteHeader, get_utc_now
from lightanomaly.review.event_list import EventListItem
from lightanomaly.settings.store import SettingsStore
from lightanomaly.video.encoding import encode_jpeg
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import Recording, Segment
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.zones import Zone
from tests.support.incidents import add_incident, store  # noqa: F401

pytestmark = pytest.mark.usefixtures("needs_ffmpeg")


@pytest.fixture
def read_pdf_text(require):
    require(shutil.which("pdftotext"), "pdftotext")

    def read_text(path):
        output = subprocess.run(["pdftotext", "-layout", path, "-"], capture_output=True, text=True).stdout
        return " ".join(output.split())

    return read_text


def create_recording(path, *options, file_count=1):
    """Return a recording of gray 4 s files, each with a tone from 2.0 to 2.5 s."""
    inputs = ("color=gray:s=320x180:r=10:d=4", "aevalsrc='between(t,2,2.5)*sin(2765*t)/2':s=8000:d=4")
    arguments = [argument for source in inputs for argument in ("-f", "lavfi", "-i", source)]
    subprocess.run(["ffmpeg", "-v", "error", *arguments, "-g", "10", *options, path], check=True)
    video = probe_video(path)
    segments = [Segment(video, 4.0 * index, 1.8e9 + 4 * index, index > 0) for index in range(file_count)]
    return Recording("Hall", tuple(segments), "hall")


def find_tone_onsets_s(path):
    """Return the start of each tone, relative to the first video frame."""
    with av.open(str(path)) as container:
        video = container.streams.video[0]
        origin_s = float(video.start_time * video.time_base)
        levels = [(frame.time, abs(frame.to_ndarray()).max() > 0.1) for frame in container.decode(audio=0)]
    return [now[0] - origin_s for previous_level, now in pairwise(levels) if now[1] > previous_level[1]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ("-c:v", "libx264", "-c:a", "aac")),
        ("a.ts", ("-c:v", "libx265", "-x265-params", "log-level=none", "-c:a", "aac")),
        ("a.avi", ("-c:v", "mpeg4", "-c:a", "pcm_mulaw")),
    ],
)
def test_sound_stays_in_sync_across_file_boundaries(tmp_path, name, options):
    recording = create_recording(tmp_path / name, *options, file_count=2)
    directory = export_clip(ExportRange(recording, 1.4, 7), tmp_path / "out", should_timestamp=True)
    files = json.loads((directory / "manifest.json").read_text())["files"]
    assert [(file["role"], file["sound"]) for file in files] == [("original", "aac"), ("timestamped", "aac")]
    for file in files:
        onsets_s = [file["start_s"] + onset_s for onset_s in find_tone_onsets_s(directory / file["name"])]
        assert onsets_s == pytest.approx([2, 6], abs=0.1)


def test_cover_sheet_lists_every_file_and_stills_are_masked(tmp_path, read_pdf_text):
    note = "Helped up <b>\n" + "שלום " * 3000
    header = NoteHeader(offset=0, at=get_utc_now(), by="Bob")
    incident = Incident(
        camera_id="hall", camera_name="Hall", kind="fall", score=0.9, note=note, note_headers=(header,)
    )
    export_range = replace(
        ExportRange(create_recording(tmp_path / "a.mp4", "-an"), 0, 4, event_time_s=2),
        items=[EventListItem.from_event(incident)],
        zones=[Zone(kind="privacy", points=((0, 0), (0.3, 0), (0.3, 1), (0, 1)))],
        get_boxes=lambda _: [((0.5, 0.3, 0.8, 0.7), "Fall 0.90")],
    )
    details = ExportDetails("Ada", "Elm House", "CR <17> & 2")
    directory = export_clip(export_range, tmp_path / "out", True, should_timestamp=True, details=details)
    text = read_pdf_text(directory / "cover-sheet.pdf")
    for expected in ("CR <17> & 2", "Site Elm House", "Exported by Ada", "Helped up <b>", "has no sound"):
        assert expected in text
    for path in set(directory.iterdir()) - {directory / "cover-sheet.pdf"}:
        assert hashlib.sha256(path.read_bytes()).hexdigest() in text
    stills = [cv2.imread(str(path)) for path in directory.glob("*.jpg")]
    assert len(stills) == 3 and all(s[:, :90].max() < 12 < s[:, 110:].min() for s in stills)
    for role, has_box in (("timestamped", False), ("annotated", True)):
        with FileSource(next(directory.glob(f"*_{role}.mp4"))) as source:
            rgb = next(source.read_frames(2)).to_rgb(320).astype(int)
        assert ((rgb[..., 0] - rgb[..., 1]).max() > 60) == has_box and rgb[-15:, :90].max() > 150


def test_shift_report_leads_with_genuine_incidents_deletions_and_gaps(cli, store, tmp_path, read_pdf_text):  # noqa: F811
    SettingsStore().update_values(site_name="Elm House")
    now = get_utc_now()
    store.coverage_store.save_history(
        CoverageInterval(name, name, (now - timedelta(hours=3)).timestamp(), now.timestamp() + 600, "offline")
        for name in ("Hall", "Yard")
    )
    jpeg = encode_jpeg(np.full((90, 160, 3), 128, np.uint8))
    add_incident(store, "a", 0.01, jpeg=jpeg, verdict="real", note="Helped up", acknowledged_by="Bob")
    store.log_action("Bob", "handed over", "0 open, 1 attended", "Check on room 4")
    store.log_action("Ada", "deleted", "fall at Yard", "genuine, closed, notes: 0")
    store.log_action("retention", "deleted", "3 incidents")
    assert cli("report", tmp_path / "shift.pdf", "--hours", 1).returncode == 0
    text = read_pdf_text(tmp_path / "shift.pdf")
    expected_order = (
        *("Site Elm House", "Operators Bob, Ada", "0 open, 1 attended", "Genuine incidents: 1", "Helped up"),
        *("Deletions by operators: 1", "Ada fall at Yard genuine", "deleted 3 older incidents"),
        *("Unplanned gaps: 1", "Hall, Yard", "Check on room 4", "Analysed"),
    )
    indices = [text.index(expected) for expected in expected_order]
    assert indices == sorted(indices)
