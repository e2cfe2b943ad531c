"""Counts alarms on real falls, fights and normal clips under degraded camera conditions.

Usage: python -m benchmarks.conditions

Only the action classifier is held out, so compare the rows with each other and not with the accuracy targets.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.common import get_footage_path
from benchmarks.protocols import write_fold_bundles
from benchmarks.step_cost import DecodedFrame
from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from tools.pretraining.folds import get_fold
from tools.synthetic import create_distractor

_DATASETS = ("urfall", "le2i", "cctv-fights", "ut-interaction")
_CLIP_STRIDE, _WIDTH_PX, _SEED = 4, 320, 2**44
Degradation = Callable[[Image, int], Image | None]
"""Transforms a frame, given its index at 10 Hz. It returns None to drop the frame."""


@cache
def _load_frames_at_10_hz(path: Path) -> list[Image]:
    with FileSource(path) as source:
        frames = {round(frame.time_s * 10): frame.to_gray(640) for frame in source.read_frames(0, 15)}
    return list(frames.values())


def _resize_to_width(gray: Image, width: int) -> Image:
    return cv2.resize(gray, (width, round(width * len(gray) / gray.shape[1])), interpolation=cv2.INTER_AREA)


def _embed_in_scene(video: str, gray: Image, frame_index: int) -> Image:
    scenes, small_frame = _load_frames_at_10_hz(get_footage_path(video)), _resize_to_width(gray, 160)
    image = cv2.resize(scenes[frame_index % len(scenes)], (640, 360))
    image[-20 - len(small_frame) : -20, 20:180] = small_frame
    return image


def _append_slide_show(gray: Image, frame_index: int) -> Image:
    slide_image = np.random.default_rng(frame_index // 5).integers(0, 256, (3, 4), np.uint8)
    return np.hstack([gray, cv2.resize(slide_image, gray.shape[::-1])])


def _create_occlusion(name: str, index: int) -> Degradation:
    overlay = create_distractor(name, _SEED + index)
    return lambda gray, frame_index: cv2.cvtColor(
        overlay(cv2.merge([gray] * 3), frame_index / 10), cv2.COLOR_RGB2GRAY
    )


def _create_degradations(index: int) -> dict[str, Degradation]:
    return {
        "as filmed, 320 px wide": lambda gray, frame_index: gray,
        "far off, with traffic": partial(_embed_in_scene, "ordinary/normal/highway.mp4"),
        "far off, with two people near": partial(_embed_in_scene, "ordinary/normal/sbi-hallandmonitor.mp4"),
        "far off, in a crowd": partial(_embed_in_scene, "ordinary/normal/walkway-01.mp4"),
        "beside a large, changing screen": _append_slide_show,
        "behind leaves": _create_occlusion("foliage", index),
        "2 frames per second": lambda gray, frame_index: None if frame_index % 5 else gray,
        "1 frame per second": lambda gray, frame_index: None if frame_index % 10 else gray,
    }


def _detect_under_degradations(folds_directory: Path, index: int, clip: LabeledClip) -> dict[str, bool]:
    bundle = load_bundle(folds_directory / f"fold{get_fold(clip.dataset_name, clip.group)}")
    frames, alarm_results = (
        [_resize_to_width(gray, _WIDTH_PX) for gray in _load_frames_at_10_hz.__wrapped__(clip.path)],
        {},
    )
    for name, degradation in _create_degradations(index).items():
        pipeline = Pipeline(bundle, DetectionSettings())
        degraded_frames = (
            (frame_index, degradation(gray, frame_index)) for frame_index, gray in enumerate(frames)
        )
        steps = [
            pipeline.process_frame(DecodedFrame(frame_index / 10, gray))
            for frame_index, gray in degraded_frames
            if gray is not None
        ]
        kinds = {c.event.kind for step in (*steps, pipeline.flush_events()) if step for c in step.changes}
        alarm_results[name] = bool(kinds) if clip.label == NORMAL else clip.label in kinds
    return alarm_results


def main() -> None:
    cv2.setNumThreads(0)
    clips = load_clips([get_footage_path(name) for name in _DATASETS])[::_CLIP_STRIDE]
    with tempfile.TemporaryDirectory() as folds_directory, Pool() as pool:
        write_fold_bundles(Path(folds_directory))
        results = pool.starmap(
            partial(_detect_under_degradations, Path(folds_directory)), enumerate(clips), 1
        )
    by_label = {
        label: [result for clip, result in zip(clips, results, strict=True) if clip.label == label]
        for label in ("fall", "violence", NORMAL)
    }
    table = Table("clips that alarm", *(f"{label}, of {len(subset)}" for label, subset in by_label.items()))
    for name in results[0]:
        table.add_row(name, *(str(sum(result[name] for result in subset)) for subset in by_label.values()))
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
