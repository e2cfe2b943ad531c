"""Builds the frame store: one memory-mapped array of gray frames, with person labels.

It holds the occlusion overlays, then the synthetic scenes, then the footage.
"""

import argparse
import pickle
import random
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.loader import load_clips
from tools.pretraining.occlusion_overlays import OVERLAY_COUNT, OVERLAY_FRAME_COUNT, render_overlay
from tools.pretraining.person_labels import (
    FALLING,
    MAX_FALL_DURATION_S,
    UNKNOWN,
    FrameSequence,
    get_falling_label,
    label_clip,
)
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET, create_training_scene
from tools.synthetic import GroundTruthPerson, Scene

FRAME_SIZE_PX = 352
FIRST_SEED = 1_000_000
"""Disjoint from the seeds that tests use."""
_SYNTHETIC_FRAME_RATE_HZ = 10.0
_SCENE_SIZES = ((FRAME_SIZE_PX, 264), (FRAME_SIZE_PX, 198))


def open_frames(store_directory: Path) -> np.ndarray:
    """Memory-map the store as an array of shape (frames, FRAME_SIZE_PX, FRAME_SIZE_PX)."""
    return np.memmap(store_directory / "frames.raw").reshape(-1, FRAME_SIZE_PX, FRAME_SIZE_PX)


def _resize_store(store_directory: Path, frame_count: int) -> None:
    with (store_directory / "frames.raw").open("ab") as file:
        file.truncate(frame_count * FRAME_SIZE_PX * FRAME_SIZE_PX)


def read_sequences(store_directory: Path) -> list[FrameSequence]:
    """Return the labelled sequences of the store."""
    return pickle.loads((store_directory / "reels.pickle").read_bytes())


def _write_frame(frames: np.ndarray, index: int, gray: np.ndarray) -> None:
    scale = FRAME_SIZE_PX / max(gray.shape)
    gray = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else 1)
    frames[index, : gray.shape[0], : gray.shape[1]] = gray


def _estimate_background(sequence: FrameSequence, frames: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return each pixel's median while no person covers it, and whether it is accurate enough to matte."""
    if not sequence.labeled_frames:
        return frames[0], False
    sample_indices = np.unique(np.linspace(0, len(sequence.labeled_frames) - 1, 15).astype(int))
    images = frames[np.array(sequence.labeled_frames)[sample_indices]]
    covered_mask = np.zeros(images.shape, bool)
    for mask, index in zip(covered_mask, sample_indices, strict=True):
        for left, top, right, bottom in (
            (sequence.people[index][:, :4] * FRAME_SIZE_PX + (-3, -3, 3, 3)).clip(0).astype(int)
        ):
            mask[top:bottom, left:right] = True
    always_covered_mask = covered_mask.all(axis=0)
    hidden_mask = covered_mask & ~always_covered_mask
    sorted_images = np.sort(np.where(hidden_mask, np.uint8(255), images), axis=0)
    background = np.take_along_axis(sorted_images, ((~hidden_mask).sum(axis=0)[None] - 1) // 2, axis=0)[0]
    outlier_fraction = ((np.abs(images.astype(np.int16) - background) > 14) & ~covered_mask).mean()
    return background, bool(
        outlier_fraction < 0.025
        and always_covered_mask.sum() <= 0.35 * covered_mask.sum() / len(covered_mask)
    )


def _store_clip(
    store_directory: Path, sequence: FrameSequence, clip: LabeledClip, teacher_rows: np.ndarray
) -> FrameSequence:
    frames = open_frames(store_directory)[
        sequence.first_index : sequence.first_index + sequence.frame_count + 1
    ]
    capture = cv2.VideoCapture(str(clip.path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    for index in range(sequence.frame_count):
        _write_frame(frames, index, cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2GRAY))
    label_clip(
        sequence, clip, teacher_rows, frames[:-1], has_single_actor=(clip.dataset_directory / "fall").is_dir()
    )
    frames[-1], sequence.has_matte = _estimate_background(sequence, frames)
    return sequence


def _create_scene(number: int) -> Scene:
    return create_training_scene(FIRST_SEED + number, _SCENE_SIZES[number % 2])


def _get_playback_speed(number: int) -> float:
    return random.Random(-number).uniform(0.85, 1.2)


def _count_scene_frames(number: int) -> int:
    return int(
        min(_create_scene(number).duration_s / _get_playback_speed(number), 10) * _SYNTHETIC_FRAME_RATE_HZ
    )


def _label_synthetic_person(
    scene: Scene, person: GroundTruthPerson, time_s: float, extent: tuple[float, float]
) -> list[float]:
    fall_label = fight_label = 0.0
    for event in (event for event in scene.events if person.id in event.person_ids):
        if event.kind == "fall" and event.end_s - event.start_s <= MAX_FALL_DURATION_S:
            fall_label = get_falling_label(time_s, event.start_s, event.end_s)
        elif event.kind == "fall" and event.start_s < time_s < event.end_s + 1.2:
            fall_label = UNKNOWN
        elif event.kind == "violence" and event.start_s < time_s < event.end_s + 1.2:
            fight_label = 1.0 if event.start_s + 0.5 < time_s < event.end_s + 0.3 else UNKNOWN
    box = np.array(person.box) * (extent * 2)
    return [
        *box,
        person.visible_fraction > 0.25,
        1.0 if person.id < 2 else 0.1,
        fall_label,
        person.is_on_floor,
        fight_label,
    ]


def _store_scene(store_directory: Path, sequence: FrameSequence, number: int) -> FrameSequence:
    frames, scene = open_frames(store_directory), _create_scene(number)
    for index in range(sequence.frame_count):
        time_s = index / sequence.frame_rate_hz * _get_playback_speed(number)
        _write_frame(
            frames, sequence.first_index + index, cv2.cvtColor(scene.render_frame(time_s), cv2.COLOR_RGB2GRAY)
        )
        people = [
            _label_synthetic_person(scene, person, time_s, sequence.extent)
            for person in scene.get_people(time_s)
        ]
        sequence.labeled_frames.append(index)
        sequence.people.append(np.array(people, np.float32).reshape(-1, 9))
    if any((people[:, FALLING] == 1).any() for people in sequence.people):
        sequence.label = "fall"
    _write_frame(
        frames,
        sequence.first_index + sequence.frame_count,
        cv2.cvtColor(scene.background_image, cv2.COLOR_RGB2GRAY),
    )
    sequence.has_matte = scene.action not in ("lights", "shake")
    return sequence


def _store_overlay(store_directory: Path, number: int) -> None:
    frames = open_frames(store_directory)
    for index, gray in enumerate(render_overlay(number), start=number * OVERLAY_FRAME_COUNT):
        _write_frame(frames, index, gray)


def store_synthetic_frames(store_directory: Path, scene_count: int) -> list[FrameSequence]:
    """Render the overlays and `scene_count` scenes into the store, and return the scenes' sequences."""
    jobs, first_index = [], OVERLAY_COUNT * OVERLAY_FRAME_COUNT
    with Pool() as pool:
        for number, count in enumerate(pool.map(_count_scene_frames, range(scene_count))):
            extent = 1.0, _SCENE_SIZES[number % 2][1] / FRAME_SIZE_PX
            sequence = FrameSequence(
                SYNTHETIC_DATASET,
                SYNTHETIC_DATASET,
                "normal",
                first_index,
                count,
                _SYNTHETIC_FRAME_RATE_HZ,
                extent,
                [],
                [],
            )
            jobs.append((store_directory, sequence, number))
            first_index += count + 1
        _resize_store(store_directory, first_index)
        pool.map(partial(_store_overlay, store_directory), range(OVERLAY_COUNT))
        return pool.starmap(_store_scene, jobs, 4)


def store_footage_frames(
    footage_directory: Path, teacher_path: Path, store_directory: Path
) -> list[FrameSequence]:
    """Decode and label the footage, append it to the store, and return its sequences."""
    teacher_arrays = dict(np.load(teacher_path))
    rows = teacher_arrays["rows"][np.argsort(teacher_arrays["rows"][:, 0], kind="stable")]
    bounds = np.searchsorted(rows[:, 0], np.arange(len(teacher_arrays["videos"]) + 1))
    by_path = {path: rows[bounds[i] : bounds[i + 1], 1:] for i, path in enumerate(teacher_arrays["videos"])}
    jobs, first_index = [], len(open_frames(store_directory))
    for clip in load_clips([footage_directory]):
        capture = cv2.VideoCapture(str(clip.path))
        size = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        count, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
        path = clip.path.relative_to(clip.dataset_directory.parent).as_posix()
        extent = size[0] / max(size), size[1] / max(size)
        sequence = FrameSequence(
            clip.dataset_name, clip.group, clip.label, first_index, count, rate, extent, [], [], path=path
        )
        jobs.append((store_directory, sequence, clip, by_path[path]))
        first_index += count + 1
    _resize_store(store_directory, first_index)
    with Pool() as pool:
        return pool.starmap(_store_clip, jobs, 4)


def build_store(footage_directory: Path, teacher_path: Path, store_directory: Path, scene_count: int) -> None:
    """Write frames.raw and reels.pickle to `store_directory`."""
    cv2.setNumThreads(1)
    store_directory.mkdir(parents=True, exist_ok=True)
    sequences = store_synthetic_frames(store_directory, scene_count) + store_footage_frames(
        footage_directory, teacher_path, store_directory
    )
    (store_directory / "reels.pickle").write_bytes(
        pickle.dumps([sequence for sequence in sequences if sequence.labeled_frames])
    )
    print(f"store: {len(open_frames(store_directory))} frames", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("footage_directory", "teacher_path", "store_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--scenes", dest="scene_count", type=int, required=True)
    build_store(**vars(parser.parse_args()))
