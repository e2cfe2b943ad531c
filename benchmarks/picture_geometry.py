"""Measures orientation detection and the detection of distant people on labelled footage.

Usage: python -m benchmarks.picture_geometry [turns] [rotated] [distant]. It uses the first stage alone.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.common import FOOTAGE_DIRECTORY, ResultRow, print_table
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.orientation.detector import OrientationDetector
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.encoding import encode_h264
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.frame import VideoFrame, downscale_image
from lightanomaly.vision.sampling import get_tick_index

_MAX_CLIP_S = 15.0
_LYING_SETS = ("gmdcsa24", "generated-beds", "urfall")
"""Sets in which people lie down. More of their clips are sampled."""
_CANVAS_SIZE = 1920, 1080


def sample_clips(directory: Path, count: int) -> list[Path]:
    """Return a seeded sample of the videos under `directory`."""
    paths = sorted(directory.rglob("*.mp4"))
    return random.Random(7).sample(paths, min(count, len(paths)))


def sample_falls(count_per_set: int) -> list[Path]:
    """Return a seeded sample of the fall clips of three sets."""
    names = "urfall", "le2i", "gmdcsa24"
    return [path for name in names for path in sample_clips(FOOTAGE_DIRECTORY / name / "fall", count_per_set)]


def measure_wrong_turns() -> Iterator[ResultRow]:
    """Count the clips, all upright or overhead, that are given a rotation."""
    counts: Counter[str] = Counter()
    for directory in sorted(path for path in FOOTAGE_DIRECTORY.iterdir() if path.is_dir()):
        for path in sample_clips(directory, 170 if directory.name in _LYING_SETS else 12):
            detector = OrientationDetector()
            with FileSource(path, interval_s=0.1) as source:
                detector.observe_file(source.read_frames(0, _MAX_CLIP_S), ())
            counts[
                "turned" if detector.rotation else "confirmed" if detector.is_decided else "undecided"
            ] += 1
            if detector.rotation:
                yield ResultRow(f"turned: {path.relative_to(FOOTAGE_DIRECTORY)}", str(detector.rotation))
    yield ResultRow("upright clips", ", ".join(f"{count} {name}" for name, count in counts.items()))


def measure_rotated_falls() -> Iterator[ResultRow]:
    """Count the falls that are found in rotated copies, with and without detection."""
    counts: Counter[str] = Counter()
    paths = sample_falls(8)
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "copy.mp4")
        for index, path in enumerate(paths):
            with FileSource(path, interval_s=0.1) as source, copy_path.open("wb") as file:
                frames = _iter_sampled_frames(source)
                encode_h264(((f.time_s, np.rot90(f.to_rgb(640), index % 3 + 1).copy()) for f in frames), file)
            for name, scanned_path, rotate in (
                ("upright", path, 0),
                ("off", copy_path, 0),
                ("on", copy_path, None),
            ):
                result = scan_file(
                    scanned_path, load_bundle(None), DetectionSettings(rotate=rotate), should_verify=False
                )
                counts[name] += any(event.kind == "fall" for event in result.events)
    baseline = f"{counts['off']} with --rotate 0, {counts['upright']} upright"
    yield ResultRow(f"falls in {len(paths)} rotated copies", str(counts["on"]), baseline)


def measure_distant_falls() -> Iterator[ResultRow]:
    """Count the falls that are found in an inset of a 1080p frame, and in that frame reduced to 640 px."""
    paths = sample_falls(4)
    for inset_height_px in (50, 80, 160):
        counts: Counter[int] = Counter()
        cpu_s = dict.fromkeys((1920, 640), 0.0)
        for path in paths:
            pipelines = {width: Pipeline(load_bundle(None), DetectionSettings()) for width in cpu_s}
            detected_widths = set()
            for time_s, image in _iter_inset_images(path, inset_height_px):
                for width, pipeline in pipelines.items():
                    resized_image = downscale_image(image, (width, width * 9 // 16))
                    frame = VideoFrame(av.VideoFrame.from_ndarray(resized_image, "gray"), time_s)
                    start_s = time.process_time()
                    result = pipeline.process_frame(frame)
                    cpu_s[width] += time.process_time() - start_s
                    if result and any(change.event.kind == "fall" for change in result.changes):
                        detected_widths.add(width)
            for width, pipeline in pipelines.items():
                changes = pipeline.flush_events().changes
                counts[width] += width in detected_widths or any(
                    item.event.kind == "fall" for item in changes
                )
        description = f"falls in {len(paths)} insets of {inset_height_px} px"
        yield ResultRow(
            description, str(counts[1920]), f"{counts[640]} at 640 px", f"{cpu_s[1920] / cpu_s[640]:.1f}x CPU"
        )


def _iter_sampled_frames(source: FileSource) -> Iterator[VideoFrame]:
    last_tick = None
    for frame in source.read_frames():
        if (tick := get_tick_index(frame.time_s, 0.1)) != last_tick:
            last_tick = tick
            yield frame


def _iter_inset_images(path: Path, inset_height_px: int) -> Iterator[tuple[float, np.ndarray]]:
    with FileSource(path, interval_s=0.1) as source:
        canvas = None
        for frame in _iter_sampled_frames(source):
            inset = frame.to_gray(round(inset_height_px * frame.size[0] / frame.size[1]))
            canvas = cv2.resize(inset, _CANVAS_SIZE) if canvas is None else canvas
            canvas[300 : 300 + inset.shape[0], 1200 : 1200 + inset.shape[1]] = inset
            yield frame.time_s, canvas


if __name__ == "__main__":
    cv2.setNumThreads(1)
    measurements = {
        "turns": measure_wrong_turns,
        "rotated": measure_rotated_falls,
        "distant": measure_distant_falls,
    }
    print_table([row for name in sys.argv[1:] or measurements for row in measurements[name]()])
