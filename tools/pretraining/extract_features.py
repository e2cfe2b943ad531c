"""Extracts the heads' training features from the footage, augmented copies of it and synthetic scenes.

Each clip is processed by the networks of the fold that holds it out, so the heads see realistic errors.
"""

import argparse
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.scan.single_file import scan_file
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.training.heads.feature_sequence import TrackFeatureSequence
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Image
from tools.pretraining.bundle_assembly import write_headless_bundle
from tools.pretraining.folds import FOLDS, get_fold
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET, create_training_scene
from tools.synthetic import DISTRACTORS, create_distractor

HARD_NEGATIVE_DATASET = "troubled"
_HARD_NEGATIVE_DURATION_S = 7.0
_FIRST_SEED = 2_000_000
_AUGMENTED_DATASETS = ("urfall", "le2i", "gmdcsa24", "cctv-fights", "ut-interaction", "gaits", "umn")


@dataclass(frozen=True)
class TrainingExample:
    """A clip's track features. `fold` holds it out, and is None if it is always used for training."""

    clip: LabeledClip
    features: TrackFeatureSequence
    fold: int | None


@dataclass(frozen=True)
class _LazyFrame:
    """A frame that is rendered only if the pipeline samples it."""

    time_s: float
    render_image: Callable[[], Image]
    is_discontinuity = False

    def to_gray(self, max_size_px: int) -> Image:
        return self.render_image()


def _extract_features(
    bundle: Bundle, frames: Iterable[_LazyFrame], duration_s: float
) -> TrackFeatureSequence:
    pipeline = Pipeline(bundle, DetectionSettings())
    steps = [step for frame in frames if (step := pipeline.process_frame(frame))]
    return TrackFeatureSequence.from_steps([*steps, pipeline.flush_events()], duration_s)


def _create_camera_augmentation(rng: np.random.Generator, shape: tuple[int, ...]) -> Callable[[Image], Image]:
    """Return a function that applies one random mirroring, rotation, scale, tone curve, noise level and
    shake.
    """
    height, width = shape[:2]
    transform = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 5), rng.uniform(0.6, 1.1))
    if rng.random() < 0.6:
        transform[0] = (0, 0, width) - transform[0]
    tones = (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3)) * rng.uniform(0.5, 1)).astype(
        np.uint8
    )
    noise = rng.normal(0, rng.uniform(0, 2.2) ** 2, (height + 32, width + 32)).astype(np.int16)
    shake = width * 0.008 * (rng.random() < 0.15)

    def augment_image(gray: Image) -> Image:
        jittered_transform = transform + np.pad(rng.normal(0, shake, (2, 1)), ((0, 0), (2, 0)))
        gray = cv2.LUT(cv2.warpAffine(gray, jittered_transform, (width, height)), tones)
        top, left = rng.integers(32, size=2)
        return cv2.add(gray, noise[top : top + height, left : left + width], dtype=cv2.CV_8U)

    return augment_image


def _extract_real_examples(
    bundle: Bundle, clip: LabeledClip, fold: int, copy_count: int
) -> list[TrainingExample]:
    steps = []
    duration_s = scan_file(clip.path, bundle, on_step=steps.append, should_verify=False).readable_s
    examples = [TrainingExample(clip, TrackFeatureSequence.from_steps(steps, duration_s), fold)]
    if clip.dataset_name not in _AUGMENTED_DATASETS or not copy_count:
        return examples
    rng = np.random.default_rng(zlib.crc32(f"{clip.dataset_name}/{clip.path.name}".encode()))
    with FileSource(clip.path) as source:
        frames = [
            (frame.time_s, frame.to_gray(bundle.manifest.input.frame_side)) for frame in source.read_frames()
        ]
    for copy in range(copy_count):
        if copy and clip.label == NORMAL:
            # Reorder segments to simulate motion-triggered recording, in which people vanish and appear.
            index_chunks = np.array_split(np.arange(len(frames)), max(2, round(duration_s / 3)))
            order = np.concatenate(index_chunks[::-1])
            frames = [(time, frames[index][1]) for (time, _), index in zip(frames, order, strict=True)]
        augment_image, time_scale = (
            _create_camera_augmentation(rng, frames[0][1].shape),
            np.exp(rng.uniform(-0.18, 0.18)),
        )
        offset_s = rng.uniform(0, 0.2)
        augmented_frames = (
            _LazyFrame(time * time_scale + offset_s, partial(augment_image, gray)) for time, gray in frames
        )
        spans = tuple(
            (start * time_scale + offset_s, end * time_scale + offset_s) for start, end in clip.intervals
        )
        examples.append(
            TrainingExample(
                replace(clip, intervals=spans),
                _extract_features(bundle, augmented_frames, duration_s * time_scale),
                fold,
            )
        )
    return examples


def _extract_hard_negative(
    bundle: Bundle, clip: LabeledClip, fold: int, number: int
) -> list[TrainingExample]:
    """Extract from normal footage behind a distractor, or cropped so that people cross the frame's edge."""
    rng = np.random.default_rng([fold, number])
    overlay = (
        create_distractor(str(rng.choice(list(DISTRACTORS))), _FIRST_SEED + number) if number % 3 else None
    )
    keep_fraction = 1 if overlay else rng.uniform(0.45, 0.7)
    top, left = rng.uniform(0, 1 - keep_fraction, 2) ** (2, 1)
    with FileSource(clip.path) as source:
        start = rng.uniform(0, max(source.duration_s - _HARD_NEGATIVE_DURATION_S, 0))

        def degrade_frame(frame: Frame) -> Image:
            rgb = frame.to_rgb(400)
            height, width = rgb.shape[:2]
            rgb = rgb[int(top * height) :, int(left * width) :][
                : int(keep_fraction * height), : int(keep_fraction * width)
            ]
            return cv2.cvtColor(overlay(rgb, frame.time_s - start) if overlay else rgb, cv2.COLOR_RGB2GRAY)

        frames = (
            _LazyFrame(f.time_s, partial(degrade_frame, f))
            for f in source.read_frames(start, start + _HARD_NEGATIVE_DURATION_S)
        )
        return [
            TrainingExample(
                replace(clip, dataset_directory=Path(HARD_NEGATIVE_DATASET)),
                _extract_features(bundle, frames, _HARD_NEGATIVE_DURATION_S),
                fold,
            )
        ]


def _create_hard_negative_jobs(
    bundle: Bundle, clips: list[LabeledClip], fold: int, job_count: int
) -> list[partial]:
    by_group = defaultdict(list)
    for clip in clips:
        if clip.label == NORMAL and clip.dataset_name not in ("hockey", "cctv-fights", "ut-interaction"):
            by_group[clip.dataset_name, clip.group].append(clip)
    rng, groups = np.random.default_rng(fold), list(by_group.values())
    frame_indices = (rng.choice(groups[rng.integers(len(groups))]) for _ in range(job_count))
    return [
        partial(_extract_hard_negative, bundle, clip, fold, number)
        for number, clip in enumerate(frame_indices)
    ]


def _extract_synthetic_example(bundle: Bundle, number: int) -> list[TrainingExample]:
    scene = create_training_scene(_FIRST_SEED + number)
    rng = np.random.default_rng(number)
    augment_image = _create_camera_augmentation(rng, scene.render_frame(0).shape)
    times = np.arange(0, min(scene.duration_s, 10), 0.1).tolist()
    frames = (
        _LazyFrame(t, lambda t=t: augment_image(cv2.cvtColor(scene.render_frame(t), cv2.COLOR_RGB2GRAY)))
        for t in times
    )
    events = [event for event in scene.events if event.kind != "running"]
    label, spans = (
        events[0].kind if events else NORMAL,
        tuple((event.start_s, event.end_s) for event in events),
    )
    if events and not any(
        p.id in events[0].person_ids and p.visible_fraction > 0.4 for p in scene.get_people(events[0].end_s)
    ):
        return []
    if label == "fall" and events[0].end_s - events[0].start_s > 2:
        return []  # The person-down rule detects a slow slide, not the head.
    clip = LabeledClip(Path(f"{scene.action}-{number}"), label, spans, str(number), Path(SYNTHETIC_DATASET))
    return [TrainingExample(clip, _extract_features(bundle, frames, times[-1]), None)]


def _run_job(job: Callable[[], list[TrainingExample]]) -> list[TrainingExample]:
    cv2.setNumThreads(1)
    return job()


def read_examples(work_directory: Path) -> list[TrainingExample]:
    """Load the examples of all folds."""
    files = sorted(work_directory.glob("traces?.pickle"))
    return [TrainingExample(*fields) for file in files for fields in pickle.loads(file.read_bytes())]


def extract_fold_features(
    footage_directory: Path, work_directory: Path, fold: int, copy_count: int, scene_count: int
) -> None:
    """Write traces`fold`.pickle, with `copy_count` augmented copies of each clip and `scene_count` scenes."""
    bundle = write_headless_bundle(work_directory / f"headless{fold}", work_directory, f"fold{fold}")
    clips = [
        clip for clip in load_clips([footage_directory]) if get_fold(clip.dataset_name, clip.group) == fold
    ]
    jobs = [partial(_extract_real_examples, bundle, clip, fold, copy_count) for clip in clips]
    jobs += [
        partial(_extract_synthetic_example, bundle, number * len(FOLDS) + fold)
        for number in range(scene_count)
    ]
    jobs += _create_hard_negative_jobs(bundle, clips, fold, 90)
    with Pool() as pool:
        examples = [tuple(vars(e).values()) for done in pool.imap(_run_job, jobs, 4) for e in done]
    (work_directory / f"traces{fold}.pickle").write_bytes(pickle.dumps(examples))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("fold", type=int, choices=FOLDS)
    parser.add_argument("--copies", dest="copy_count", type=int, default=2)
    parser.add_argument("--scenes", dest="scene_count", type=int, required=True)
    extract_fold_features(**vars(parser.parse_args()))
