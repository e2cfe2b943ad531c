"""On-disk cache of track features, so that each video is decoded and analyzed only once."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile, ZipFile

import numpy as np

from lightanomaly import __version__
from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.bundle_baseline import BASELINE_FILE
from lightanomaly.inference.lighttrack.heads import HEADS_FILE
from lightanomaly.inference.lighttrack.replay_file import REPLAY_FILE
from lightanomaly.inference.pipeline import PIPELINE_VERSION
from lightanomaly.inference.verifier.exemplars import EXEMPLARS_FILE
from lightanomaly.inference.verifier.heads import VERIFIER_FILE
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.multi_file import scan_files
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.result import ScanStatus
from lightanomaly.scan.task import ScanJob
from lightanomaly.training.disk_cache import DiskCache
from lightanomaly.training.heads.feature_sequence import TrackFeatureSequence
from lightanomaly.utils.hashing import hash_file_cached
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.vision.tracking.track_features import FRAME_FEATURES, WINDOW_STEPS

FEATURE_CACHE = DiskCache("traces")
_CACHE_VERSION = 1
"""Increment when the format of a cache entry changes."""
_METADATA_FILE = "account.json"


@dataclass(frozen=True, slots=True)
class CachedFeatures:
    """Handle to a clip's cached features. A long clip has several chunks, which are loaded one at a time."""

    clip: Annotated[LabeledClip, Key("clip")]
    directory: Annotated[Path, Key("folder")]
    chunk_count: Annotated[int, Key("parts")]
    analyzed_s: Annotated[float, Key("analysed_s")]
    status: Annotated[ScanStatus, Key("status")]
    error: Annotated[str | None, Key("error")]

    @property
    def video_id(self) -> str:
        """Prefix of the content hash. It identifies the video in a replay buffer, and omits its path."""
        return hash_file_cached(self.clip.path)[:16]

    def iter_sequences(self) -> Iterator[TrackFeatureSequence]:
        """Load and yield the feature sequence of each chunk."""
        for chunk_index in range(self.chunk_count):
            with np.load(self.directory / f"{chunk_index}.npz") as arrays:
                yield TrackFeatureSequence(
                    arrays["times"], arrays["tracks"], arrays["windows"], self.analyzed_s
                )


def find_cached_features(clip: LabeledClip, bundle: Bundle) -> CachedFeatures | None:
    """Return the clip's cache entry and mark it as used, or None if it is missing or corrupt."""
    directory = _get_entry_directory(clip, bundle)
    try:
        stored_values = json.loads((directory / _METADATA_FILE).read_bytes())
        cached_clip = from_dict(CachedFeatures, {**stored_values, "clip": clip, "folder": directory})
        for chunk_index in range(cached_clip.chunk_count):
            with ZipFile(directory / f"{chunk_index}.npz") as archive:
                if archive.testzip():
                    return None
        directory.touch()
    except (OSError, ValueError, TypeError, BadZipFile):
        return None
    return cached_clip


def extract_features(
    clips: Sequence[LabeledClip], bundle: Bundle, on_progress: Callable[[float], None]
) -> list[CachedFeatures]:
    """Scan the clips in low-priority worker processes, and write their features to the cache.

    Args:
        on_progress: Receives the completed fraction, from 0 to 1.
    """
    if not clips:
        return []
    directories = {clip.path: _get_entry_directory(clip, bundle) for clip in clips}
    chunk_counts = dict.fromkeys(directories, 0)

    def save_chunk(path: Path, chunk: ChunkResult) -> None:
        sequence = TrackFeatureSequence.from_steps(chunk.steps, 0.0)
        save_arrays(
            directories[path] / f"{chunk_counts[path]}.npz",
            times=sequence.times_s,
            tracks=sequence.track_ids,
            windows=sequence.windows,
        )
        chunk_counts[path] += 1

    entries = []
    job = ScanJob(bundle, should_keep_steps=True, should_verify=False)
    with ProcessScanExecutor(job, is_background=True) as executor:
        for clip, result in zip(
            clips, scan_files(list(directories), executor, on_progress, save_chunk), strict=True
        ):
            cached_clip = CachedFeatures(
                clip,
                directories[clip.path],
                chunk_counts[clip.path],
                result.readable_s,
                result.status,
                result.error,
            )
            # An incomplete scan gets no metadata file, so it is retried: the error may be transient.
            if cached_clip.status == "ok":
                metadata = {
                    key: to_dict(cached_clip)[key] for key in ("parts", "analysed_s", "status", "error")
                }
                with FEATURE_CACHE.open_for_writing(cached_clip.directory / _METADATA_FILE) as file:
                    file.write(json.dumps(metadata).encode())
            entries.append(cached_clip)
    return entries


def save_arrays(path: Path, **arrays: np.ndarray) -> None:
    """Atomically write a compressed `.npz` file in a cache entry."""
    with FEATURE_CACHE.open_for_writing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _get_entry_directory(clip: LabeledClip, bundle: Bundle) -> Path:
    """Return the entry's directory. The key omits labels and heads, so fine-tuned models share entries."""
    trainable_files = (HEADS_FILE, REPLAY_FILE, BASELINE_FILE, VERIFIER_FILE, EXEMPLARS_FILE)
    network_checksums = sorted(
        item for item in bundle.manifest.files.items() if item[0] not in trainable_files
    )
    layout = __version__, _CACHE_VERSION, PIPELINE_VERSION, FRAME_FEATURES, WINDOW_STEPS
    return FEATURE_CACHE.get_entry_directory(clip.path, layout, network_checksums, bundle.manifest.input)
