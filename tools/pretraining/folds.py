"""Assigns all footage to three cross-validation folds, so that one model per fold serves every protocol."""

import zlib

from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET

FOLDS = (0, 1, 2)
FOLD_MODELS = tuple(f"fold{fold}" for fold in FOLDS)

_FOLD_BY_DATASET = {
    "urfall": 0,
    "le2i": 1,
    "gmdcsa24": 2,
    "ut-interaction": 2,
    "avenue": 0,
    "generated-beds": None,
}
_FOLD_BY_SCENE = {"scene-1": 0, "scene-2": 1, "kth": 1, "weizmann": 2}


def get_fold(dataset_name: str, group: str) -> int | None:
    """Return the fold that holds out `group`, or None for footage that is only used for training."""
    if dataset_name in _FOLD_BY_DATASET:
        return _FOLD_BY_DATASET[dataset_name]
    if dataset_name in ("umn", "gaits"):
        return _FOLD_BY_SCENE[group]
    if dataset_name == "hockey":
        return int(group.removeprefix("block-")) % len(FOLDS)
    return zlib.crc32(group.encode()) % len(FOLDS)


def is_training_group(model_name: str, dataset_name: str, group: str) -> bool:
    """Return whether `model_name` trains on `group`. `base` trains only on what no fold holds out."""
    fold = None if dataset_name == SYNTHETIC_DATASET else get_fold(dataset_name, group)
    return fold is None or model_name not in ("base", f"fold{fold}")


URFALL_SPLITS = (1, 2, 3, 4, 5)


def get_urfall_split(group: str) -> int:
    """Return the split within UR Fall. Each split has one scene of falls and one of daily activities."""
    return int(group.rpartition("-")[2])
