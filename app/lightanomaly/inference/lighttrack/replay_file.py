"""The format of `replay.npz`: features that let a bundle be fine-tuned without its training footage.

For the kind at index N of the manifest, `N.rehearsal`, `N.check` and `N.local` hold the concatenated float16
features of each partition. `N.notes` is JSON with the source weights and each bag's size, label and source.
The other `N.` keys hold the base head.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from lightanomaly.inference.bundle import Bundle, BundleError
from lightanomaly.inference.lighttrack.heads import Floats, Head
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES

REPLAY_FILE = "replay.npz"
_REPLAY_FORMAT = 2
_PARTITION_KEYS = ("rehearsal", "check", "local")
_MAX_UNCOMPRESSED_BYTES = 20 * 2**20
"""Protects against a decompression bomb in an imported bundle."""


@dataclass(frozen=True, slots=True)
class Bag:
    """Feature windows with one label, for multiple-instance learning."""

    features: Floats
    """One row for each window."""
    is_positive: bool
    source: str
    """Sampling stratum. Each source has its own weight, so that a large one cannot dominate a small one."""


@dataclass(frozen=True, slots=True)
class ReplayBuffer:
    """The stored bags of one kind, in three partitions."""

    base_head: Annotated[Head | None, Key("root")] = None
    """The shipped head, or None for an added kind. Every run fits a residual to it, so heads do not grow."""
    source_weights: Annotated[Mapping[str, float], Key("weights")] = field(default_factory=dict)
    rehearsal: Annotated[Sequence[Bag], Key("rehearsal")] = ()
    """Pretraining bags that are mixed into every fine-tuning run."""
    validation: Annotated[Sequence[Bag], Key("check")] = ()
    """Pretraining bags from groups that fine-tuning never trains on, for detecting regressions."""
    local: Annotated[Sequence[Bag], Key("local")] = ()
    """Bags from earlier fine-tuning runs. The source of each is its video's id."""


def serialize_replay(buffers: Sequence[ReplayBuffer]) -> dict[str, Any]:
    """Return the file's arrays by key. `buffers` must be in the order of the manifest's kinds."""
    arrays: dict[str, Any] = {"format": np.array(_REPLAY_FORMAT)}
    for index, buffer in enumerate(buffers):
        metadata: dict[str, Any] = {"weights": dict(buffer.source_weights)}
        for key in _PARTITION_KEYS:
            bags = to_dict(buffer)[key]
            rows = np.vstack([np.zeros((0, len(FEATURE_SERIES))), *(bag.features for bag in bags)])
            arrays[f"{index}.{key}"] = rows.astype(np.float16)
            metadata[key] = [(len(bag.features), bag.is_positive, bag.source) for bag in bags]
        arrays[f"{index}.notes"] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
        if buffer.base_head:
            arrays |= buffer.base_head.to_arrays(index)
    return arrays


def read_replay(bundle: Bundle) -> dict[str, ReplayBuffer]:
    """Return the replay buffer of each kind. Raises BundleError if the file is absent, corrupt or too new."""
    if REPLAY_FILE not in bundle.manifest.files:
        raise BundleError(
            f"The model {bundle.manifest.name} has no stored features, so retraining it would make it forget:"
            " start from the default model"
        )
    path = bundle.get_file_path(REPLAY_FILE)
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise ValueError(f"its uncompressed size is over {_MAX_UNCOMPRESSED_BYTES >> 20} MB")
        with np.load(path) as arrays:
            if arrays["format"] > _REPLAY_FORMAT:
                raise BundleError(
                    f"The model in {bundle.directory} has stored features of format {arrays['format']}:"
                    " it needs a newer LightAnomaly"
                )
            kinds = bundle.manifest.kinds
            return {kind: _parse_replay_buffer(arrays, index, kind) for index, kind in enumerate(kinds)}
    except (OSError, KeyError, ValueError, TypeError, MemoryError, BadZipFile, zlib.error) as error:
        raise BundleError(f"The model in {bundle.directory} is damaged: {path.name}: {error}") from None


def _parse_replay_buffer(arrays: Mapping[str, Any], index: int, kind: str) -> ReplayBuffer:
    metadata = json.loads(arrays[f"{index}.notes"].tobytes())
    partitions = {}
    for key in _PARTITION_KEYS:
        rows = arrays[f"{index}.{key}"].astype(np.float32)
        sizes = [size for size, _, _ in metadata[key]]
        if rows.shape != (expected_shape := (sum(sizes), len(FEATURE_SERIES))):
            raise ValueError(f"the array {index}.{key} has shape {rows.shape}, expected {expected_shape}")
        if min(sizes, default=1) < 1:
            raise ValueError(f"the array {index}.{key} has a bag of size {min(sizes)}")
        if not np.isfinite(rows).all():
            raise ValueError(f"the array {index}.{key} has values that are not finite")
        bag_features = np.split(rows, np.cumsum(sizes, dtype=int))
        partitions[key] = [
            Bag(features, bool(is_positive), str(source))
            for features, (_, is_positive, source) in zip(bag_features, metadata[key], strict=False)
        ]
    base_head = Head.from_arrays(arrays, index, kind) if f"{index}.bias" in arrays else None
    weights = {str(name): float(weight) for name, weight in dict(metadata["weights"]).items()}
    return from_dict(ReplayBuffer, {"root": base_head, "weights": weights, **partitions})
