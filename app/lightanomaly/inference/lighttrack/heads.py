"""The heads: one small network per kind that maps a track's window features to a probability."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.bundle import Bundle, BundleError
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.vision.kinds import FALL, VIOLENCE
from lightanomaly.vision.probability import sigmoid
from lightanomaly.vision.tracking.track_features import FEATURE_SERIES, get_window_feature_index

HEADS_FILE = "heads.npz"
Floats = NDArray[np.float32]
_PEAK_CONFIDENCE = get_window_feature_index("confidence", "max")
_PEAK_LIMB_SPEED = get_window_feature_index("limb_speed", "max")
_RECENT_BACKGROUND_SPEED = [
    get_window_feature_index("background_speed", "middle_mean"),
    get_window_feature_index("background_speed", "late_mean"),
]
_LATE_SCORE = get_window_feature_index("score", "late_mean")
_LATE_AT_BOTTOM = get_window_feature_index("at_bottom", "late_mean")

_PENALTY_SLOPE = np.float32(10)
"""Logits per unit by which a feature misses one of the limits below."""
_MIN_FALL_CONFIDENCE = 0.75
_MIN_VIOLENCE_CONFIDENCE = 0.5
"""Lower than for a fall, because people who grapple are harder to detect."""
_MIN_BOTTOM_EDGE_SCORE = 0.4
"""A track at the bottom edge with a lower detection score is leaving the frame."""
_MAX_BACKGROUND_SPEED_RATIO = 2
"""Background speed above this multiple of the limb speed indicates camera shake."""

_WEIGHT_KEYS = ("hidden", "hidden_bias", "out", "linear", "bias")
_FORMAT_1_STEPS = {VIOLENCE: 4}
"""The smoothing of bundles of format 1, which do not store it."""
_MAX_SMOOTHING_STEPS = 50


@dataclass(frozen=True, slots=True)
class Head:
    """A network with one ReLU hidden layer and a parallel linear path.

    An ensemble is stored as one head, with the hidden units of its members concatenated.
    """

    hidden_weights: Annotated[Floats, Key("hidden")]
    hidden_bias: Annotated[Floats, Key("hidden_bias")]
    output_weights: Annotated[Floats, Key("out")]
    linear_weights: Annotated[Floats, Key("linear")]
    bias: Annotated[Floats, Key("bias")]
    smoothing_steps: Annotated[int, Key("steps")] = 1
    """The number of steps over which a track's logits are averaged."""

    def to_arrays(self, index: int) -> dict[str, Any]:
        """Return the head's entries in `heads.npz`. `index` is its position in the manifest's kinds."""
        return {f"{index}.{key}": value for key, value in to_dict(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], index: int, kind: str) -> Self:
        """Read and validate the head at `index` of `heads.npz`.

        Raises:
            KeyError, TypeError, ValueError: An array is missing or invalid.
        """
        steps = int(arrays.get(f"{index}.steps", _FORMAT_1_STEPS.get(kind, 1)))
        weights = {key: arrays[f"{index}.{key}"].astype(np.float32) for key in _WEIGHT_KEYS}
        head = from_dict(cls, {**weights, "steps": steps})
        if not np.isfinite(head.compute_logits(np.ones((1, len(FEATURE_SERIES)), np.float32)).item()):
            raise ValueError(f"the weights of head {kind} are not finite")
        if not 1 <= steps <= _MAX_SMOOTHING_STEPS:
            raise ValueError(f"head {kind} has steps={steps}, expected 1 to {_MAX_SMOOTHING_STEPS}")
        return head

    def compute_logits(self, features: Floats) -> Floats:
        """Return one logit per row of `features`."""
        activations = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        result: Floats = activations @ self.output_weights + features @ self.linear_weights + self.bias
        return result

    def __call__(self, features: Floats) -> Floats:
        return sigmoid(self.compute_logits(features))


def score_kinds(heads: Mapping[str, Head], features: Floats) -> dict[str, Floats]:
    """Return each kind's probability per row of `features`, after the fixed logit penalties."""
    penalties = {FALL: _compute_fall_penalty(features), VIOLENCE: _compute_violence_penalty(features)}
    return {
        kind: sigmoid(head.compute_logits(features) - penalties.get(kind, 0)) for kind, head in heads.items()
    }


def _compute_fall_penalty(features: Floats) -> Floats:
    """Penalize tracks that are probably not people, such as cars, and people who exit at the bottom edge."""
    penalty = np.maximum(_MIN_FALL_CONFIDENCE - features[:, _PEAK_CONFIDENCE], 0)
    penalty += np.maximum(_MIN_BOTTOM_EDGE_SCORE - features[:, _LATE_SCORE], 0) * features[:, _LATE_AT_BOTTOM]
    result: Floats = penalty * _PENALTY_SLOPE
    return result


def _compute_violence_penalty(features: Floats) -> Floats:
    """Penalize tracks that are probably not people, and limb motion that camera shake can explain."""
    penalty = np.maximum(_MIN_VIOLENCE_CONFIDENCE - features[:, _PEAK_CONFIDENCE], 0)
    background_speed = features[:, _RECENT_BACKGROUND_SPEED].mean(axis=1)
    penalty += np.maximum(background_speed - _MAX_BACKGROUND_SPEED_RATIO * features[:, _PEAK_LIMB_SPEED], 0)
    result: Floats = penalty * _PENALTY_SLOPE
    return result


def write_heads(directory: Path, heads: Mapping[str, Head]) -> None:
    """Write `heads.npz` in `directory`. The order of `heads` must be that of the manifest's kinds."""
    arrays = {
        name: array for i, head in enumerate(heads.values()) for name, array in head.to_arrays(i).items()
    }
    np.savez(directory / HEADS_FILE, **arrays)


def read_heads(bundle: Bundle) -> dict[str, Head]:
    """Return the bundle's heads by kind. The result is cached, and must not be modified."""
    return _read_heads_file(bundle.get_file_path(HEADS_FILE), bundle.manifest.kinds, bundle.digest)


@lru_cache(maxsize=16)
def _read_heads_file(path: Path, kinds: tuple[str, ...], digest: str) -> dict[str, Head]:
    try:
        with np.load(path) as arrays:
            return {kind: Head.from_arrays(arrays, index, kind) for index, kind in enumerate(kinds)}
    except (OSError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise BundleError(f"The model in {path.parent} is damaged: {path.name}: {error}") from None
