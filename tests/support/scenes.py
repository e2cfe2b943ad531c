"""Synthetic clips and labeled datasets, so that tests run without real footage.

Each is written once per test run and then shared, so copy it before modifying it:

    clip = get_synthetic_clip("fall")  # .path, .duration_s, .events, .scene
    directory = get_labeled_dataset(("normal", "fall"), clips=6)
"""

import atexit
import csv
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.settings.paths import get_resources_directory
from tools.synthetic import Scene, create_distractor, generate_scene
from tools.synthetic.video import write_video

DEMO_PATH = get_resources_directory() / "demo.mp4"
FIRST_SEED = 2**40
"""Far above the seeds that shipped models train on."""
_ACTIONS_BY_CLASS = {
    "normal": ("walk", "sit", "pick_up", "wave", "handshake", "stand"),
    "fall": ("fall_forward", "fall_sideways", "fall_backward"),
    "violence": ("fight",),
    "suspicious": ("run",),
    "abnormal": ("fall_forward", "fight", "fall_sideways"),
}


@dataclass(frozen=True)
class SyntheticClip:
    """A video file, and the scene that it shows."""

    path: Path
    scene: Scene
    duration_s: float

    @property
    def events(self):
        return self.scene.events


@cache
def _get_cache_directory():
    directory = tempfile.mkdtemp(prefix="lightanomaly-scenes-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def create_sensor_noise(sigma=2.0):
    """Return a noise overlay. Without one, tamper detection reports an empty synthetic room as frozen."""

    @cache
    def get_noise_field(shape):
        return np.random.default_rng(0).normal(0, sigma, (shape[0] + 64, *shape[1:])).round().astype(np.int16)

    def apply_overlay(image, time_s):
        start = round(time_s * 1000) * 7919 % 61
        return cv2.add(image, get_noise_field(image.shape)[start : start + len(image)], dtype=cv2.CV_8U)

    return apply_overlay


def _is_event_visible(scene):
    event_times = [t for e in scene.events[:1] for t in (e.start_s, e.end_s) if e.kind != "running"]
    return all(any(p.id == 0 and p.visible_fraction > 0.8 for p in scene.get_people(t)) for t in event_times)


def generate_unoccluded_scene(action, seed=0, size=(320, 240), figure=0.5, bystanders=0, **options):
    """Return the first scene for this seed whose fall or fight is not occluded."""
    for attempt in range(100):
        scene_seed = FIRST_SEED + 100 * seed + attempt
        scene = generate_scene(scene_seed, action, size, figure=figure, bystanders=bystanders, **options)
        if action == "fall_hidden" or _is_event_visible(scene):
            scene.overlays.append(create_sensor_noise())
            return scene
    raise AssertionError(f"no unoccluded scene for action={action!r}, seed={seed}")


@cache
def get_synthetic_clip(action, seed=0, seconds=None, fps=15, overlay=None, **options):
    """Return a cached clip.

    Args:
        action: A class (normal, fall, violence, suspicious, abnormal), or one of `tools.synthetic.ACTIONS`.
        overlay: One of `tools.synthetic.DISTRACTORS`.
        options: Passed to `generate_unoccluded_scene`.
    """
    choices = _ACTIONS_BY_CLASS.get(action, (action,))
    scene = generate_unoccluded_scene(choices[seed % len(choices)], seed, **options)
    if overlay:
        scene.overlays.append(create_distractor(overlay, FIRST_SEED + seed))
    seconds = seconds or scene.duration_s
    path = Path(tempfile.mkdtemp(dir=_get_cache_directory())) / f"{action}-{seed}.mp4"
    return SyntheticClip(write_video(path, scene.render_frame, seconds, fps), scene, seconds)


@cache
def get_labeled_dataset(classes=("normal", "fall"), clips=6, groups=3, seed=0, labels=True):
    """Return a cached directory of `clips` videos per class in `groups` groups, with optional labels.csv."""
    directory = Path(tempfile.mkdtemp(dir=_get_cache_directory())) / "footage"
    rows = [("path", "label", "start", "end", "group")]
    for class_index, label in enumerate(classes):
        (directory / label).mkdir(parents=True)
        for index in range(clips):
            clip = get_synthetic_clip(label, 6000 * seed + 600 * class_index + index, fps=10)
            name = f"{label}/{label}-{index:02}.mp4"
            shutil.copy(clip.path, directory / name)
            interval = (
                (f"{clip.events[0].start_s:.2f}", f"{clip.events[-1].end_s:.2f}") if clip.events else ("", "")
            )
            rows.append((name, label, *interval, f"room-{index % groups}"))
    if labels:
        with (directory / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return directory
