"""Sideways and upside-down sources, and people who are small in a large frame."""

import itertools
import json

import av
import cv2
import numpy as np
import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.live.orientation import create_orientation_detector, get_rotation_path
from lightanomaly.live.source_config import SourceConfig
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.paths import get_demo_path
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.frame import DisplayGeometry, VideoFrame
from lightanomaly.vision.events import collapse_changes
from lightanomaly.vision.orientation_evidence import OrientationEvidence, RotationProbe
from lightanomaly.vision.rotation import ROTATIONS, rotate_box
from lightanomaly.vision.zones import Zone


def write_misoriented_copy(path, rotation, output_path):
    """Write a copy that a clockwise turn by `rotation` makes upright."""
    with FileSource(path) as source, output_path.open("wb") as file:
        images = ((f.time_s, np.rot90(f.to_rgb(640), rotation // 90).copy()) for f in source.read_frames())
        encode_h264(images, file)
    return output_path


def run_pipeline(pipeline, frames):
    results = [*filter(None, map(pipeline.process_frame, frames)), pipeline.flush_events()]
    return collapse_changes([change for result in results for change in result.changes])


def create_box_zone(kind, box, margin=0.15):
    left, top, right, bottom = np.clip(np.add(box, [-margin, -margin, margin, margin]), 0, 1).tolist()
    return Zone(kind=kind, points=((left, top), (right, top), (right, bottom), (left, bottom)))


@pytest.mark.parametrize("degrees", ROTATIONS)
def test_added_rotation_composes_with_every_geometry_and_matches_boxes(degrees):
    image = np.zeros((10, 20), np.uint8)
    image[1:3, 2:8] = 1
    for flags in itertools.product((False, True), repeat=3):
        geometry = DisplayGeometry(1.0, *flags)
        expected = np.rot90(geometry.orient_image(image), -degrees // 90)
        np.testing.assert_array_equal(geometry.add_rotation(degrees).orient_image(image), expected)
    rotated_image = np.rot90(image, -degrees // 90).copy()
    x, y, width, height = cv2.boundingRect(rotated_image)
    expected_box = np.divide([x, y, x + width, y + height], rotated_image.shape[::-1] * 2)
    assert rotate_box((0.1, 0.1, 0.4, 0.3), degrees) == pytest.approx(expected_box)


@pytest.mark.parametrize(("step_px", "expected"), [(0, None), (20, 90)])
def test_rotation_needs_a_person_who_walks_in_it(step_px, expected):
    evidence = OrientationEvidence()
    for index in range(30):
        box = 100, index * step_px, 200, index * step_px + 30
        probes = [RotationProbe(0.6, None)] * 4
        probes[1] = RotationProbe(0.9, box)
        evidence.add_probes(0.4 * index, probes)
    assert evidence.decide_rotation() == expected


@pytest.mark.parametrize("rotation", ROTATIONS[1:])
def test_scan_finds_fall_in_misoriented_file_with_box_in_source_coordinates(rotation, tmp_path):
    upright_result = scan_file(get_demo_path(), load_bundle(None))
    (expected,) = upright_result.events
    steps = []
    path = write_misoriented_copy(get_demo_path(), rotation, tmp_path / "a.mp4")
    result = scan_file(path, load_bundle(None), on_step=steps.append)
    assert (upright_result.rotation, result.rotation, result.status) == (0, rotation, "ok")
    (event,) = result.events
    assert event.start_s == pytest.approx(expected.start_s, abs=0.45)
    assert event.box == pytest.approx(rotate_box(expected.box, -rotation), abs=0.12)
    times_s = [step.time for step in steps]
    assert times_s == sorted(times_s)


@pytest.mark.parametrize("kind", ["ignore", "privacy"])
def test_zones_stay_in_source_coordinates(kind, tmp_path):
    path = write_misoriented_copy(get_demo_path(), 90, tmp_path / "a.mp4")
    (event,) = scan_file(path, load_bundle(None), DetectionSettings(rotate=90)).events
    settings = DetectionSettings(rotate=90, zones=(create_box_zone(kind, event.box),))
    assert not scan_file(path, load_bundle(None), settings).events


def test_rotate_option_overrides_detection_and_monitor_detects(cli, tmp_path):
    path = write_misoriented_copy(get_demo_path(), 270, tmp_path / "a.mp4")
    assert "rotation" not in json.loads(cli("scan", path, "--json", "--rotate", 0).stdout)
    process = cli("scan", path, "--rotate", 45)
    assert process.returncode == 2
    assert "0, 90, 180 or 270" in process.stderr
    lines = [json.loads(line) for line in cli("monitor", path, "--json").stdout.splitlines()]
    assert [line["kind"] for line in lines if line["type"] == "incident"] == ["fall"]


def test_saved_camera_stores_its_rotation(tmp_path):
    path = write_misoriented_copy(get_demo_path(), 90, tmp_path / "a.mp4")
    config = SourceConfig(Camera(name="Hall", source="rtsp://127.0.0.1/hall"), None, is_saved=True)
    pipeline = Pipeline(load_bundle(None), DetectionSettings())
    pipeline.orientation_detector = create_orientation_detector(config)
    with FileSource(path) as source:
        run_pipeline(pipeline, source.read_frames())
    assert pipeline.rotation == create_orientation_detector(config).rotation == 90
    get_rotation_path(config.camera.id).write_text("[")
    assert create_orientation_detector(config).rotation == 0


@pytest.mark.parametrize("is_masked", [False, True])
def test_fall_of_distant_person_is_found_at_source_resolution(is_masked):
    def iter_frames():
        canvas = None
        with FileSource(get_demo_path()) as source:
            for frame in source.read_frames():
                gray = cv2.resize(frame.to_gray(640), (120, 68), interpolation=cv2.INTER_AREA)
                canvas = cv2.resize(gray, (1920, 1080)) if canvas is None else canvas.copy()
                canvas[200:268, 1400:1520] = gray
                yield VideoFrame(av.VideoFrame.from_ndarray(canvas, "gray"), frame.time_s)

    inset_box = 1400 / 1920, 200 / 1080, 1520 / 1920, 268 / 1080
    settings = DetectionSettings(zones=(create_box_zone("privacy", inset_box, 0),) * is_masked)
    events = run_pipeline(Pipeline(load_bundle(None), settings), iter_frames())
    assert [event.kind for event in events] == ([] if is_masked else ["fall"])
    assert all(create_box_zone("ignore", inset_box, 0).contains_center(event.box) for event in events)
