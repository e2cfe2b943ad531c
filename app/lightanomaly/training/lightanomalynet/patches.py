"""Extraction and caching of LightAnomalyNet's training patches, cropped as the detector crops them."""

from pathlib import Path

import numpy as np

from lightanomaly.datasets.clip import NORMAL, LabeledClip
from lightanomaly.datasets.sg3i_sequence import LIGHTANOMALYNET_INPUT, generate_sg3is
from lightanomaly.training.disk_cache import DiskCache
from lightanomaly.training.lightanomalynet.data_loader import PatchSet
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.vision.detections import Image
from lightanomaly.vision.sg3i import crop_motion_patch, find_motion_box

PATCH_CACHE = DiskCache("patches")
_CACHE_VERSION = 1
"""Increment when the same clip would yield different patches."""
_PATCH_FILES = {False: "normal.npy", True: "event.npy"}
"""File names within a cache entry, by `is_event`."""
_READ_ERROR_FILE = "error.txt"
_MAX_PATCHES_PER_CLASS = 1000
"""Limit for one clip. A longer clip is subsampled evenly."""
_SAMPLING_STRIDES = {True: 1, False: 3}
"""Initial stride in steps, by `is_event`. Events are short, so all of their steps are kept."""


def is_cached(clip: LabeledClip) -> bool:
    """Return whether the clip's patches are in the cache."""
    directory = _get_entry_directory(clip)
    return all((directory / name).exists() for name in _PATCH_FILES.values())


def load_patch_sets(clip: LabeledClip) -> tuple[list[PatchSet], str | None]:
    """Return the clip's non-empty patch sets, and the error if it could be read only in part.

    The patches are extracted if the cache entry is missing or corrupt.
    """
    directory = _get_entry_directory(clip)
    try:
        return _read_entry(clip, directory)
    except (OSError, ValueError, EOFError):
        _write_entry(directory, *_extract_patches(clip))
        return _read_entry(clip, directory)


def _get_entry_directory(clip: LabeledClip) -> Path:
    return PATCH_CACHE.get_entry_directory(
        clip.path, _CACHE_VERSION, LIGHTANOMALYNET_INPUT, clip.label, clip.intervals
    )


def _read_entry(clip: LabeledClip, directory: Path) -> tuple[list[PatchSet], str | None]:
    patch_sets = []
    for is_event, name in _PATCH_FILES.items():
        if patch_count := len(np.load(directory / name, mmap_mode="r")):
            patch_sets.append(PatchSet(directory / name, range(patch_count), is_event, clip.dataset_name))
    read_error = (directory / _READ_ERROR_FILE).read_text(encoding="utf-8")
    directory.touch()
    return patch_sets, read_error or None


def _write_entry(directory: Path, patches_by_class: dict[bool, list[Image]], read_error: str | None) -> None:
    size_px = LIGHTANOMALYNET_INPUT.patch_side
    with PATCH_CACHE.open_for_writing(directory / _READ_ERROR_FILE) as file:
        file.write((read_error or "").encode())
    for is_event, patches in patches_by_class.items():
        with PATCH_CACHE.open_for_writing(directory / _PATCH_FILES[is_event]) as file:
            np.save(file, np.array(patches, np.uint8).reshape(-1, size_px, size_px, 3))


def _extract_patches(clip: LabeledClip) -> tuple[dict[bool, list[Image]], str | None]:
    """Decode the clip, and return its motion patches by `is_event` and any read error."""
    patches_by_class: dict[bool, list[Image]] = {False: [], True: []}
    strides, frame_counts = dict(_SAMPLING_STRIDES), {False: 0, True: 0}
    try:
        with FileSource(clip.path, interval_s=LIGHTANOMALYNET_INPUT.interval_s) as source:
            for time_s, sg3i in generate_sg3is(source.read_frames()):
                if (label := clip.get_label_at(time_s)) is None:
                    continue
                is_event = label != NORMAL
                patches = patches_by_class[is_event]
                frame_counts[is_event] += 1
                if frame_counts[is_event] % strides[is_event] == 0 and (box := find_motion_box(sg3i)):
                    patches.append(crop_motion_patch(sg3i, box, LIGHTANOMALYNET_INPUT.patch_side))
                if len(patches) > _MAX_PATCHES_PER_CLASS:
                    del patches[1::2]
                    strides[is_event] *= 2
            return patches_by_class, source.read_report.describe_error(source.header_duration_s)
    except SourceError as error:
        raise UserError(f"{clip.path}: {error}") from None
