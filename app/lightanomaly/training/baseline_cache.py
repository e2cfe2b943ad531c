"""Fits a bundle's motion baseline from normal clips, with a cache for each clip."""

from collections.abc import Callable, Sequence
from zipfile import BadZipFile

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.scan.motion_baseline import fit_motion_baseline
from lightanomaly.training.heads.feature_cache import CachedFeatures, save_arrays
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.rules.duration_histogram import Floats
from lightanomaly.vision.rules.motion_baseline import FORMAT_VERSION, MotionBaseline

_MAX_FOOTAGE_S = 600.0
"""Most footage to fit from. The baseline continues to adapt during monitoring."""
_CACHE_FILENAME = f"usual-{FORMAT_VERSION}.npz"
"""Includes the format version, so that a clip cached in an older format is scanned again."""


def select_baseline_clips(clips: Sequence[CachedFeatures]) -> list[CachedFeatures]:
    """Select up to `_MAX_FOOTAGE_S` of clips, ordered by content hash so that adding clips changes little."""
    sorted_clips = sorted(clips, key=lambda cached_clip: cached_clip.video_id)
    start_offsets_s = np.cumsum([0.0, *(cached_clip.analyzed_s for cached_clip in sorted_clips)])
    return [
        cached_clip
        for cached_clip, start_s in zip(sorted_clips, start_offsets_s, strict=False)
        if start_s < _MAX_FOOTAGE_S
    ]


def fit_cached_baseline(
    clips: Sequence[CachedFeatures], bundle: Bundle, on_progress: Callable[[float], None]
) -> MotionBaseline:
    """Return the baseline of `clips`, as the sum of their duration histograms."""
    total_arrays = MotionBaseline().to_arrays()
    for clip_index, cached_clip in enumerate(clips):
        clip_arrays = _load_or_fit_arrays(
            cached_clip,
            bundle,
            lambda progress, clip_index=clip_index: on_progress((clip_index + progress) / len(clips)),  # type: ignore[misc]
        )
        total_arrays |= {
            name: total_arrays[name] + clip_arrays[name] for name in total_arrays if name != "version"
        }
    return MotionBaseline(total_arrays)


def _load_or_fit_arrays(
    cached_clip: CachedFeatures, bundle: Bundle, on_progress: Callable[[float], None]
) -> dict[str, Floats]:
    try:
        with np.load(cached_clip.directory / _CACHE_FILENAME) as arrays:
            return MotionBaseline(dict(arrays)).to_arrays()
    except (OSError, ValueError, EOFError, BadZipFile, UserError):
        pass
    baseline = fit_motion_baseline(
        [cached_clip.clip.path],
        bundle,
        on_progress=on_progress,
        max_file_duration_s=_MAX_FOOTAGE_S,
        must_complete=False,
    )
    save_arrays(cached_clip.directory / _CACHE_FILENAME, **baseline.to_arrays())
    return baseline.to_arrays()
