"""Detection of consecutive clips of one recording, by comparing the frames at their boundary."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.video.file.continuity import compute_rms_difference, create_thumbnail
from lightanomaly.video.file.discovery import get_natural_sort_key
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.vision.detections import Image

_MIN_RMS_DIFFERENCE = 2.0
"""In gray levels. Below this, two first frames may show the same static scene at any two times."""
_MAX_BOUNDARY_RATIO = 0.3
"""Contiguous clips differ across the boundary by less than this fraction of their first frames' difference.
"""


def find_contiguous_pairs(
    clips: Sequence[LabeledClip],
    first_thumbnails: Mapping[Path, Image],
    on_progress: Callable[[float], None] | None = None,
) -> list[tuple[LabeledClip, LabeledClip]]:
    """Return the pairs in which the second clip continues the first.

    Only ungrouped clips whose names differ only in their digits are compared, each with its successor.

    Args:
        first_thumbnails: Thumbnail of each video's first frame.
        on_progress: Receives the completed fraction, from 0 to 1.
    """
    ungrouped_clips = sorted(
        (clip for clip in clips if clip.group.endswith(clip.path.name)), key=_get_sort_key
    )
    pairs = []
    for index, (first, second) in enumerate(pairwise(ungrouped_clips)):
        if on_progress:
            on_progress(index / len(ungrouped_clips))
        clip_difference = compute_rms_difference(first_thumbnails[first.path], first_thumbnails[second.path])
        if _get_sort_key(first)[0] != _get_sort_key(second)[0] or clip_difference < _MIN_RMS_DIFFERENCE:
            continue
        last_thumbnail = _read_last_thumbnail(first.path)
        if (
            last_thumbnail is not None
            and compute_rms_difference(last_thumbnail, first_thumbnails[second.path])
            < _MAX_BOUNDARY_RATIO * clip_difference
        ):
            pairs.append((first, second))
    return pairs


def merge_linked_groups(links: Iterable[tuple[LabeledClip, LabeledClip]]) -> dict[str, str]:
    """Map each linked group to the smallest group name in its connected component."""
    components = DisjointSet()
    for first, second in links:
        components.add(first.group)
        components.add(second.group)
        components.merge(first.group, second.group)
    merged_names: dict[str, str] = {}
    for groups in components.subsets():
        merged_names |= dict.fromkeys(groups, min(groups))
    return merged_names


def _get_sort_key(clip: LabeledClip) -> tuple[str, list[str | int]]:
    return re.sub(r"\d+", "", clip.path.name.casefold()), get_natural_sort_key(clip.path.name)


def _read_last_thumbnail(path: Path) -> Image | None:
    try:
        with FileSource(path) as source:
            last = next(source.read_frames(source.duration_s), None)
            return create_thumbnail(last) if last else None
    except SourceError:
        return None
