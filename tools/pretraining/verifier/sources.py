"""The training videos: labeled clips, their augmented copies, and synthetic scenes."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS
from lightanomaly.inference.verifier.crops import FRAME_SIDE_PX
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sampling import get_tick_index
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET, create_training_scene
from tools.pretraining.verifier.camera_augmentation import FIRST_SEED, CameraAugmentation
from tools.pretraining.verifier.split import is_test_clip

_INTERVAL_S = 0.1
_CLIP_STRIDES = {"hockey": 12, "generated-beds": 2, "kth": 3}
"""Of these large and repetitive datasets, every nth clip is used, and is not augmented."""
_COPY_COUNTS = dict.fromkeys(("airtlab", "tv-interactions", "ut-interaction"), 2)
"""Augmented copies of a clip, where it is not 1. Friendly contact is the scarcest and hardest negative."""
_OVERHEAD_GROUP, _OVERHEAD_COPY_COUNT = "overhead-entrance", 12
"""A camera that looks straight down can have any roll, and its walkers resemble people on the floor."""
_MAX_COPY_DURATION_S = 40.0
_MAX_SCENE_DURATION_S = 12.0


@dataclass(frozen=True, slots=True)
class RgbFrame:
    """An RGB image with the part of the `Frame` interface that the pipeline uses."""

    time_s: float
    rgb: Image
    is_discontinuity = False

    def to_gray(self, max_size_px: int) -> Image:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    def to_rgb(self, max_size_px: int) -> Image:
        return self.rgb


@dataclass(frozen=True, slots=True)
class TrainingVideo:
    """A clip or one of its augmented copies. Its frames are a function of these fields."""

    clip: LabeledClip
    copy_index: int = 0
    """0 for the clip as it was recorded."""

    @property
    def name(self) -> str:
        return f"{self.clip.dataset_name}-{self.clip.label}-{self.clip.path.stem}-{self.copy_index}"

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def read_frames(self) -> Iterator[tuple[float, RgbFrame]]:
        """Yield the time in the original clip, to which the labels refer, and each sampled frame."""
        rng = self.create_rng()
        is_synthetic = self.clip.dataset_name == SYNTHETIC_DATASET
        frames = self._render_scene() if is_synthetic else self._decode_clip(rng)
        if not self.copy_index:
            yield from ((frame.time_s, frame) for frame in frames)
            return
        zoom = math.exp(rng.uniform(-0.5, 0.2 if self.clip.label in VERIFIED_KINDS else 0.9))
        roll_deg = rng.uniform(0, 360) if self.clip.group == _OVERHEAD_GROUP else rng.normal(0, 7)
        slowdown, step = math.exp(rng.uniform(-0.18, 0.18)), rng.choice([1, 2], p=[0.9, 0.1])
        camera = None
        for index, frame in enumerate(frames):
            camera = camera or CameraAugmentation(rng, frame.rgb.shape, zoom, roll_deg)
            if index % step == 0:
                time_s = frame.time_s * slowdown
                yield frame.time_s, RgbFrame(time_s, camera.augment_frame(frame.rgb, time_s))

    def _decode_clip(self, rng: np.random.Generator) -> Iterator[RgbFrame]:
        with FileSource(self.clip.path, interval_s=_INTERVAL_S) as source:
            start_s, end_s, last_tick = 0.0, math.inf, None
            if self.copy_index and not self.clip.intervals:
                start_s = rng.uniform(0, max(source.duration_s - _MAX_COPY_DURATION_S, 0))
                end_s = start_s + _MAX_COPY_DURATION_S
            for frame in source.read_frames(start_s, end_s):
                if (tick := get_tick_index(frame.time_s, _INTERVAL_S)) != last_tick:
                    last_tick = tick
                    yield RgbFrame(frame.time_s, frame.to_rgb(FRAME_SIDE_PX))

    def _render_scene(self) -> Iterator[RgbFrame]:
        scene = create_training_scene(int(self.clip.group))
        for time_s in np.arange(0, min(scene.duration_s, _MAX_SCENE_DURATION_S), _INTERVAL_S).tolist():
            yield RgbFrame(time_s, scene.render_frame(time_s))


def list_training_videos(clips: Iterable[LabeledClip], scene_count: int) -> list[TrainingVideo]:
    """Return the videos outside the test split: originals, then synthetic scenes, then augmented copies."""
    clips = [clip for clip in clips if not is_test_clip(clip)]
    videos = [
        TrainingVideo(clip)
        for clip in clips
        if zlib.crc32(clip.path.name.encode()) % _CLIP_STRIDES.get(clip.dataset_name, 1) == 0
    ]
    videos += filter(None, map(_create_synthetic_video, range(FIRST_SEED, FIRST_SEED + scene_count)))
    videos += [
        TrainingVideo(clip, copy_index) for clip in clips for copy_index in range(1, _count_copies(clip) + 1)
    ]
    return videos


def _count_copies(clip: LabeledClip) -> int:
    if clip.group == _OVERHEAD_GROUP:
        return _OVERHEAD_COPY_COUNT
    return 0 if clip.dataset_name in _CLIP_STRIDES else _COPY_COUNTS.get(clip.dataset_name, 1)


def _create_synthetic_video(seed: int) -> TrainingVideo | None:
    """Return the labeled scene, or None if its event is out of view. Every fourth scene is augmented."""
    scene = create_training_scene(seed)
    clip = LabeledClip(Path(f"{scene.action}-{seed}"), NORMAL, (), str(seed), Path(SYNTHETIC_DATASET))
    if events := [event for event in scene.events if event.kind in VERIFIED_KINDS]:
        people = scene.get_people(events[0].end_s)
        if not any(person.id in events[0].person_ids and person.visible_fraction > 0.4 for person in people):
            return None
        clip = replace(clip, label=events[0].kind, intervals=tuple((e.start_s, e.end_s) for e in events))
    return TrainingVideo(clip, int(seed % 4 == 0))
