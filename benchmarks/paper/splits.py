"""Samples ten SG3Is per clip and builds the paper's train/test splits, as closely as the footage allows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import get_footage_path
from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.datasets.loader import load_clips
from lightanomaly.datasets.sg3i_sequence import LIGHTANOMALYNET_INPUT, generate_sg3is
from lightanomaly.training.lightanomalynet.data_loader import PatchSet
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sg3i import crop_motion_patch, find_motion_box

SG3IS_PER_CLIP = 10
GROUP_COUNT = 3
SPLIT_SIZES = {"urfall": (8, 6), "hockey": (35, 10)}
"""Clips of each class in one training group, and in the test split."""


@dataclass(frozen=True)
class TrainTestSplit:
    """The training and test examples of one run."""

    dataset_name: str
    protocol: str
    group_number: int
    """Which of the three groups trains."""
    seed: int
    training: list[PatchSet]
    test: list[PatchSet]


class PatchSampler:
    """Extracts each clip's SG3I patches once, and caches them in a temporary directory."""

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory = temporary_directory
        self._cached_examples: dict[tuple[Path, str], list[PatchSet]] = {}

    def get_examples(self, clips: Sequence[LabeledClip], view: str) -> list[PatchSet]:
        """Return the clips' examples. `view` is `patch`, `whole` or `still` (the middle frame in every
        channel).
        """
        for clip in clips:
            if (clip.path, view) not in self._cached_examples:
                self._cached_examples[clip.path, view] = self._extract_examples(clip, view)
        return [examples for clip in clips for examples in self._cached_examples[clip.path, view]]

    def _extract_examples(self, clip: LabeledClip, view: str) -> list[PatchSet]:
        patches: dict[bool, list[Image]] = {False: [], True: []}
        with FileSource(clip.path) as source:
            for time, sg3i in generate_sg3is(source.read_frames()):
                if (label := clip.get_label_at(time)) and (box := find_motion_box(sg3i)):
                    size_px = LIGHTANOMALYNET_INPUT.patch_side
                    if view == "whole":
                        patch = cv2.resize(sg3i, (size_px, size_px), interpolation=cv2.INTER_AREA)
                    else:
                        patch = crop_motion_patch(sg3i, box, size_px)
                    patches[label != NORMAL].append(patch)
        examples = []
        # The paper uses only the fall from a fall video, but both classes from Avenue's videos.
        for is_event in (True, False) if clip.dataset_name == "avenue" else (clip.is_event,):
            if class_patches := patches[is_event]:
                center_indices = (
                    (np.arange(SG3IS_PER_CLIP) + 0.5) * len(class_patches) / SG3IS_PER_CLIP
                ).astype(int)
                selected_patches = np.array(class_patches)[center_indices]
                file = self._temporary_directory / f"{len(self._cached_examples)}-{is_event}.npy"
                np.save(file, selected_patches[..., [1, 1, 1]] if view == "still" else selected_patches)
                examples.append(PatchSet(file, range(SG3IS_PER_CLIP), is_event, clip.dataset_name))
        return examples


def make_splits(sampler: PatchSampler, dataset_name: str, protocol: str, seed: int) -> list[TrainTestSplit]:
    """Return one split for each training group. The protocols are:

    paper     test clips drawn at random, so their rooms and games are in training
    still     the same, with the motion removed from the images
    whole     the same, with the whole frame resized to 75×75 in place of the patch
    by group  test clips from a scene or block that training never sees
    pooled    as `paper`, with the three groups trained together
    by image  as `pooled`, but two of each training clip's ten SG3Is are the test
    """
    view = next((view for view in ("still", "whole") if protocol.startswith(view)), "patch")
    rng = random.Random(seed)
    clips = load_clips([get_footage_path(dataset_name)])
    rng.shuffle(clips)
    classes = [[clip for clip in clips if clip.is_event == is_event] for is_event in (False, True)]
    if dataset_name == "avenue":
        folds_directory = [
            [clip for members in classes for clip in members[n::GROUP_COUNT]] for n in range(GROUP_COUNT)
        ]
        pairs = [([clip for clip in clips if clip not in fold], fold) for fold in folds_directory]
    else:
        groups, test = _partition_clips(
            classes, *SPLIT_SIZES[dataset_name], by_group=protocol.endswith("by group")
        )
        pooled_clips = [clip for group in groups for clip in group]
        pairs = [
            (group, test) for group in ([pooled_clips] if protocol in ("pooled", "by image") else groups)
        ]
    splits = []
    for number, (training_clips, test_clips) in enumerate(pairs, 1):
        training = sampler.get_examples(training_clips, view)
        if protocol == "by image":
            permutations = [rng.sample(range(SG3IS_PER_CLIP), SG3IS_PER_CLIP) for _ in training]
            test_examples = [
                replace(e, row_indices=order[:2]) for e, order in zip(training, permutations, strict=True)
            ]
            training = [
                replace(e, row_indices=order[2:]) for e, order in zip(training, permutations, strict=True)
            ]
        else:
            test_examples = sampler.get_examples(test_clips, view)
        splits.append(TrainTestSplit(dataset_name, protocol, number, seed, training, test_examples))
    return splits


def _partition_clips(
    classes: list[list[LabeledClip]], group_size: int, test_size: int, by_group: bool
) -> tuple[list[list[LabeledClip]], list[LabeledClip]]:
    held_out_groups: set[str] = set()
    for members in classes if by_group else ():
        if not any(clip.group in held_out_groups for clip in members):
            names = [clip.group for clip in members]
            held_out_groups.add(next(name for name in names if names.count(name) >= test_size))
    groups: list[list[LabeledClip]] = [[] for _ in range(GROUP_COUNT)]
    test = []
    for members in classes:
        test += [clip for clip in members if clip.group in held_out_groups or not by_group][:test_size]
        remaining_clips = [clip for clip in members if clip not in test and clip.group not in held_out_groups]
        for number, group in enumerate(groups):
            group += remaining_clips[number * group_size : (number + 1) * group_size]
    return groups, test


def load_patches(examples: Sequence[PatchSet]) -> Image:
    """Load the selected patches of all `examples` as one array."""
    return np.concatenate([np.load(e.path)[list(e.row_indices)] for e in examples])
