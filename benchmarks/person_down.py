"""Measures `person_down` through the real scan, on the groups that took no part in training its head.

Run `python -m benchmarks.person_down`. Each still case is one frame, held for 46 s with sensor noise.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import ResultRow, get_cached_path, get_footage_path, print_table
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import DEFAULT_MODEL, load_bundle
from lightanomaly.inference.verifier.weights import is_installed
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.vision.detections import Image
from lightanomaly.vision.kinds import DEFAULT_PERSON_DOWN_S, MODEL_KINDS, PERSON_DOWN
from tools.pretraining.person_down.postures import POSTURE_DATASETS, read_frame, read_posture_labels
from tools.pretraining.person_down.samples import EVERYDAY_DATASETS
from tools.pretraining.verifier.split import is_test_clip
from tools.synthetic.video import write_video

DEADLINE_S = 45.0
_FRAME_RATE_HZ = 10
_NOISE_STD = 3.0
_NOISE_FIELD_COUNT = 7
_POSTURE_TITLES = {
    "floor": "on the floor",
    "resting": "on a bed",
    "other": "standing, sitting or crouching",
}


def convert_to_small_gray(rgb: Image) -> Image:
    """Return the frame in gray, at half size on a canvas of its original size."""
    gray = cv2.resize(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
    canvas = np.full_like(rgb, 110)
    canvas[-gray.shape[0] :, : gray.shape[1]] = gray[..., None]
    return canvas


def get_still_clip(
    clip: LabeledClip, time_s: float, transform: Callable[[Image], Image] | None = None
) -> Path:
    """Return a cached video that holds the frame of `clip` at `time_s`."""

    def write_clip(path: Path) -> None:
        rgb = read_frame(clip, time_s)
        rgb = (transform(rgb) if transform else rgb)[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
        noise_fields = np.random.default_rng(0).normal(0, _NOISE_STD, (_NOISE_FIELD_COUNT, *rgb.shape[:2], 1))
        frames = np.clip(rgb + noise_fields, 0, 255).astype(np.uint8)
        write_video(
            path,
            lambda t: frames[round(t * _FRAME_RATE_HZ) % len(frames)],
            DEADLINE_S + 1,
            _FRAME_RATE_HZ,
            28,
        )

    suffix = f"-{transform.__name__}" if transform else ""
    return get_cached_path(f"still-{clip.dataset_name}-{clip.path.stem}-{time_s}{suffix}.mp4", write_clip)


def iter_cases(clips: list[LabeledClip]) -> Iterator[tuple[str, Path]]:
    """Yield the title and the video of each case."""
    for label in read_posture_labels(clips):
        if title := _POSTURE_TITLES.get(label.posture):
            yield title, get_still_clip(label.clip, label.time_s)
        if label.posture in ("floor", "resting"):
            yield (
                f"{title}, grey at half size",
                get_still_clip(label.clip, label.time_s, convert_to_small_gray),
            )
    everyday_clips = [clip for clip in clips if clip.dataset_name in EVERYDAY_DATASETS]
    for clip in {clip.group: clip for clip in everyday_clips}.values():
        yield "everyday scenes, first frame held", get_still_clip(clip, 0.0)
    for clip in everyday_clips:
        if probe_video(clip.path).duration_s > DEFAULT_PERSON_DOWN_S:  # A shorter clip cannot alarm.
            yield "everyday footage", clip.path


def measure_cases(should_verify: bool) -> list[ResultRow]:
    """Return one row for each title: the number of videos that alarm, and the scan's CPU time."""
    clips = load_clips([get_footage_path(name) for name in (*POSTURE_DATASETS, *EVERYDAY_DATASETS)])
    bundle, settings = load_bundle(DEFAULT_MODEL), DetectionSettings(kinds_off=MODEL_KINDS)
    outcomes = defaultdict(list)
    for title, path in iter_cases([clip for clip in clips if is_test_clip(clip)]):
        start_cpu_s = time.process_time()
        result = scan_file(path, bundle, settings, should_verify=should_verify)
        start_times_s = [event.start_s for event in result.events if event.kind == PERSON_DOWN]
        if title.startswith(_POSTURE_TITLES["floor"]):
            start_times_s = [time_s for time_s in start_times_s if time_s <= DEADLINE_S]
        print(path.name, title, start_times_s, f"{result.peak_scores[PERSON_DOWN]:.2f}", file=sys.stderr)
        outcomes[title].append((bool(start_times_s), result.duration_s, time.process_time() - start_cpu_s))
    rows = []
    for title, values in sorted(outcomes.items()):
        alarm_count, duration_s, cpu_s = np.sum(values, axis=0)
        measured = f"{alarm_count:.0f} of {len(values)} alarm; {duration_s / 60:.1f} min in {cpu_s:.0f} CPU s"
        rows.append(ResultRow(title, measured, target="85%" if title.startswith("on the floor") else "0"))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-stage", action="store_true", help="measure the fallback without the weights")
    is_first_stage = parser.parse_args().first_stage
    if not (is_first_stage or is_installed()):
        sys.exit("This benchmark needs the weights: run `lightanomaly setup`")
    cv2.setNumThreads(1)
    print_table(measure_cases(not is_first_stage), PERSON_DOWN)
