"""The fixed test split, and the cross-validation folds of the remaining groups."""

import json
import zlib
from pathlib import Path

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.vision.kinds import FALL, VIOLENCE

TEST_GROUPS: dict[str, list[str]] = json.loads(Path(__file__).with_name("test_groups.json").read_bytes())
"""Group names by dataset. They take no part in training, model selection or calibration."""
FOLD_COUNT = 5
_EVERYDAY_DATASETS = (
    "avenue", "eth-ucy", "gaits", "intel", "kth", "ordinary", "scenes", "scenescape", "ucsd", "umn",
)  # fmt: skip
_EVENT_DATASETS = {
    FALL: ("gmdcsa24", "le2i", "le2i-extra", "urfall"),
    VIOLENCE: ("airtlab", "cctv-fights", "tv-interactions", "ut-interaction"),
}
"""Real events on fixed cameras, and their lookalikes."""
_DATASET_FOLDS = {"urfall": 0, "ut-interaction": 4}
"""Datasets whose groups share one location."""
_GROUP_FOLDS = {
    "coffee-room": 1, "home": 2, "subject-1": 3, "subject-2": 4, "subject-3": 4,
    "block-01": 0, "block-05": 1, "block-07": 2, "block-11": 3, "block-1": 2, "block-3": 3,
}  # fmt: skip
"""Spreads the few large groups over the folds. Subjects 2 and 3 share a room."""


def is_test_clip(clip: LabeledClip) -> bool:
    return clip.group in TEST_GROUPS.get(clip.dataset_name, ())


def get_fold(clip: LabeledClip) -> int:
    """Return the fold that holds the clip out. It follows the group name: some cameras are in two sets."""
    group_fold = _GROUP_FOLDS.get(clip.group, zlib.crc32(clip.group.encode()) % FOLD_COUNT)
    return _DATASET_FOLDS.get(clip.dataset_name, group_fold)


def is_everyday(clip: LabeledClip) -> bool:
    """Return whether the clip shows ordinary activity, on which false alarms an hour are counted."""
    return clip.dataset_name in _EVERYDAY_DATASETS


def is_lookalike(clip: LabeledClip, kind: str) -> bool:
    """Return whether the clip is normal, but was staged or selected to resemble `kind`."""
    return not clip.is_event and clip.dataset_name in _EVENT_DATASETS[kind]


def is_measured_event(clip: LabeledClip, kind: str) -> bool:
    """Return whether the clip counts towards the recall of `kind`."""
    return clip.label == kind and clip.dataset_name in _EVENT_DATASETS[kind]
