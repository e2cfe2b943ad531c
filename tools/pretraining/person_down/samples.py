"""Mines labeled crops with the product's own proposer, and caches their embeddings."""

import math
import random
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.inference.person_down.head import crop_proposal
from lightanomaly.inference.person_down.proposals import FloorProposer, Proposal
from lightanomaly.inference.verifier.backbone import SIGLIP, Encoder
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import Box, Image
from tools.pretraining.person_down.postures import PostureLabel, read_frame, read_posture_labels
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET
from tools.pretraining.verifier.camera_augmentation import FIRST_SEED, CameraAugmentation
from tools.pretraining.verifier.split import get_fold, is_test_clip
from tools.synthetic import generate_scene

EVERYDAY_DATASETS = ("ordinary", "scenes", "intel", "scenescape", "eth-ucy", "ucsd")
_EVERYDAY_FRAMES_PER_GROUP = 3
_SYNTHETIC_ACTIONS = ("fall", "lie_down", "lie_floor", "lie_down", "slide_bed", "sit", "nuisance")
_SYNTHETIC_SCENE_COUNT = 105
_MIN_CHANGED_FRACTION, _MIN_CHANGE = 0.2, 25
"""In the fallen person's box, this fraction of pixels differs from the first frame by this many levels."""
_REPETITIVE_GROUP_SIZE = 30
"""Of a group with more clips than this, each frame is used either as recorded or augmented, not both."""

LabeledCrops = list[tuple[Image, float, bool]]
"""Each crop with its cue, and whether it shows a person on the floor."""


@dataclass(frozen=True, slots=True)
class SampleSource:
    """One frame, from which up to two crops are mined."""

    name: str
    dataset_name: str
    fold: int
    mine_crops: Callable[[], LabeledCrops]


def list_sample_sources(clips: Iterable[LabeledClip], proposer: FloorProposer) -> list[SampleSource]:
    """Return the sources outside the test split, in a seeded random order."""
    clips = [clip for clip in clips if not is_test_clip(clip)]
    sources = []
    for label, is_augmented in (*_list_posture_frames(clips), *_list_everyday_frames(clips)):
        clip = label.clip
        name = f"{clip.dataset_name}-{clip.label}-{clip.path.stem}-{label.time_s:.1f}-{is_augmented:d}"
        seed = zlib.crc32(name.encode()) if is_augmented else None
        mine_crops = partial(_mine_clip_frame, proposer, label, seed)
        sources.append(SampleSource(name, clip.dataset_name, get_fold(clip), mine_crops))
    for seed in range(FIRST_SEED, FIRST_SEED + _SYNTHETIC_SCENE_COUNT):
        mine_crops = partial(_mine_synthetic_scene, proposer, seed)
        sources.append(SampleSource(f"{SYNTHETIC_DATASET}-{seed}", SYNTHETIC_DATASET, seed % 5, mine_crops))
    random.Random(0).shuffle(sources)
    return sources


def embed_source(source: SampleSource, cache_directory: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the embeddings, cues and labels of a source's crops, from the cache if it has them."""
    path = cache_directory / f"{source.name}.npz"
    if not path.exists():
        crops = source.mine_crops()
        embeddings = np.array([Encoder(SIGLIP).embed_crops(crop) for crop, _, _ in crops], np.float32)
        cues, labels = np.array([crop[1] for crop in crops]), np.array([crop[2] for crop in crops], bool)
        np.savez(
            partial_path := path.with_suffix(".part.npz"), embeddings=embeddings, cues=cues, labels=labels
        )
        partial_path.replace(path)
    with np.load(path) as arrays:
        return arrays["embeddings"].reshape(-1, SIGLIP.embedding_size), arrays["cues"], arrays["labels"]


def _list_posture_frames(clips: list[LabeledClip]) -> Iterator[tuple[PostureLabel, bool]]:
    """Yield the labeled frames and whether to augment each. A clip's first frame precedes any fall."""
    labels_by_group = defaultdict(list)
    for label in read_posture_labels(clips):
        if label.posture != "unclear":
            labels_by_group[label.clip.group, label.posture].append(label)
    for labels in labels_by_group.values():
        for index, label in enumerate(labels):
            is_repetitive = len(labels) > _REPETITIVE_GROUP_SIZE or label.posture == "other"
            for is_augmented in (bool(index % 2),) if is_repetitive else (False, True):
                yield label, is_augmented
            if label.posture == "floor" and label.clip.dataset_name != "generated-beds" and index % 3 == 0:
                yield PostureLabel(label.clip, 0.0, "other"), bool(index % 2)


def _list_everyday_frames(clips: list[LabeledClip]) -> Iterator[tuple[PostureLabel, bool]]:
    clips_by_group = defaultdict(list)
    for clip in clips:
        if clip.dataset_name in EVERYDAY_DATASETS and clip.label == NORMAL:
            clips_by_group[clip.group].append(clip)
    rng = random.Random(0)
    for group_clips in clips_by_group.values():
        for index, clip in enumerate(rng.choices(group_clips, k=_EVERYDAY_FRAMES_PER_GROUP)):
            time_s = round(rng.uniform(0, 0.9) * probe_video(clip.path).duration_s, 1)
            yield PostureLabel(clip, time_s, "other"), index == 0


def _mine_clip_frame(proposer: FloorProposer, label: PostureLabel, seed: int | None) -> LabeledCrops:
    """Return the proposal on the fallen person, or the two strongest proposals of a frame without one."""
    frames = [read_frame(label.clip, label.time_s)]
    if label.posture == "floor":
        frames.append(read_frame(label.clip, 0.0))
    if seed is not None:
        rng = np.random.default_rng(seed)
        camera = CameraAugmentation(rng, frames[0].shape, math.exp(rng.uniform(-0.7, 0)), rng.normal(0, 6))
        frames = [camera.augment_frame(frame, 0.0) for frame in frames]
    gray, *first_gray = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
    proposals = proposer.propose_boxes(gray)
    if not first_gray:
        return _crop_proposals(frames[0], proposals[:2], False)
    is_changed = cv2.blur(cv2.absdiff(gray, first_gray[0]), (3, 3)) > _MIN_CHANGE
    proposals = [item for item in proposals if _get_mean_in_box(is_changed, item.box) > _MIN_CHANGED_FRACTION]
    return _crop_proposals(frames[0], proposals[:1], True)


def _mine_synthetic_scene(proposer: FloorProposer, seed: int) -> LabeledCrops:
    scene = generate_scene(seed, _SYNTHETIC_ACTIONS[seed % len(_SYNTHETIC_ACTIONS)], (320, 240))
    rgb = scene.render_frame(scene.duration_s)
    people = scene.get_people(scene.duration_s)
    proposals = proposer.propose_boxes(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    if fallen_people := [person for person in people if person.is_on_floor or person.action == "fallen"]:
        visible_boxes = [person.box for person in fallen_people if person.visible_fraction > 0.5]
        proposals = [p for p in proposals if any(compute_overlap(p.box, box) > 0.6 for box in visible_boxes)]
    return _crop_proposals(rgb, proposals[:1], bool(fallen_people))


def _crop_proposals(rgb: Image, proposals: list[Proposal], is_on_floor: bool) -> LabeledCrops:
    return [(crop_proposal(rgb, proposal.box), proposal.cue, is_on_floor) for proposal in proposals]


def _get_mean_in_box(mask: np.ndarray, box: Box) -> float:
    left, top, right, bottom = (np.array(box) * (mask.shape[::-1] * 2)).astype(int)
    return float(mask[top : bottom + 1, left : right + 1].mean())
