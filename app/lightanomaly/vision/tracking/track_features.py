"""The per-frame features of a track, and the pooled window features that the heads score.

Trained heads and stored replay buffers depend on the order of `FRAME_FEATURES` and `FEATURE_SERIES`.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.detections import ACTION_NAMES
from lightanomaly.vision.probability import compute_logits
from lightanomaly.vision.tracking.optical_flow import FLOW_FEATURES

WINDOW_STEPS = 10
"""Two seconds, at 0.2 s per step."""
FRAME_FEATURES = (
    *("left", "top", "right", "bottom", "frame_width", "frame_height"),
    *("score", "confidence", "motion_fraction", "scene_motion_fraction", "neighbor_proximity", "padding"),
    *ACTION_NAMES,
    *FLOW_FEATURES,
)
"""The columns of a feature row. Lengths are fractions of the frame's longer side."""
FEATURE_INDEX = {name: index for index, name in enumerate(FRAME_FEATURES)}
FeatureWindows = NDArray[np.float32]
"""Shape (tracks, `WINDOW_STEPS`, `FRAME_FEATURES`)."""

Statistic = Literal["early_mean", "middle_mean", "late_mean", "max"]
_STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
_POOLING_WEIGHTS = np.zeros((3, WINDOW_STEPS), np.float32)
_POOLING_WEIGHTS[0, :4], _POOLING_WEIGHTS[1, 4:8], _POOLING_WEIGHTS[2, 8:] = 1 / 4, 1 / 4, 1 / 2
_MOTION_FEATURE_INDICES = [
    FEATURE_INDEX[name] for name in ("motion_fraction", "scene_motion_fraction", *FLOW_FEATURES)
]
_LOGIT_EPSILON = 0.01
_EDGE_DISTANCE_SCALE = 0.02
"""The distance from a frame edge, in longer sides, at which an edge feature has decayed to 1/e."""


def create_feature_row(
    *,
    box: Sequence[float],
    frame_shape: tuple[int, ...],
    score: float,
    confidence: float,
    motion_fraction: float,
    scene_motion_fraction: float,
    neighbor_proximity: float,
    action_scores: Sequence[float],
    flow: Sequence[float],
) -> list[float]:
    """Return the `FRAME_FEATURES` of one track at one step. `box` is in frame pixels."""
    frame_size_px = max(frame_shape)
    lengths = [length_px / frame_size_px for length_px in (*box, *frame_shape[::-1])]
    state = score, confidence, motion_fraction, scene_motion_fraction, neighbor_proximity
    padding = 0.0
    return [*lengths, *state, padding, *action_scores, *flow]


def create_static_row(row: list[float]) -> list[float]:
    """Return a copy of `row` without motion, to pad a track before its start or after the end of input."""
    static_row = list(row)
    for index in _MOTION_FEATURE_INDICES:
        static_row[index] = 0.0
    static_row[FEATURE_INDEX["padding"]] = 1.0
    return static_row


def _compute_series(windows: FeatureWindows) -> dict[str, NDArray[np.float32]]:
    """Return the derived time series by name, each of shape (tracks, steps)."""
    planes = np.ascontiguousarray(windows.transpose(2, 0, 1))
    feature = dict(zip(FRAME_FEATURES, planes, strict=True))
    width, height = feature["right"] - feature["left"], feature["bottom"] - feature["top"]
    size = np.maximum(width, height)
    body_size = np.sort(size, axis=1)[:, -2:-1]
    center_x = (feature["left"] + feature["right"]) / 2
    side_distance = np.minimum(feature["left"], feature["frame_width"] - feature["right"])
    # Flow is stored relative to each step's box, which shrinks during a fall, so it is rescaled to one size.
    flows = np.arcsinh(planes[FEATURE_INDEX[FLOW_FEATURES[0]] :] * (2 * size / body_size))
    flow, acceleration = dict(zip(FLOW_FEATURES, flows, strict=True)), np.zeros_like(flows[:2])
    acceleration[..., 1:] = flows[:2, :, 1:] - flows[:2, :, :-1]
    is_observed = 1 - feature["padding"]
    return {
        "falling": compute_logits(feature["falling"], _LOGIT_EPSILON),
        "on_floor": compute_logits(feature["on_floor"], _LOGIT_EPSILON),
        "fighting": compute_logits(feature["fighting"] * is_observed, _LOGIT_EPSILON),
        "score": feature["score"],
        "confidence": feature["confidence"],
        "shape": np.log(height / width),
        "height": height / body_size,
        "top_drop": (feature["top"] - feature["top"].min(axis=1, keepdims=True)) / body_size,
        "bottom_drop": (feature["bottom"] - feature["bottom"][:, :1]) / body_size,
        "travel": np.abs(center_x - center_x[:, -1:]) / body_size,
        "motion_fraction": np.sqrt(feature["motion_fraction"]),
        "neighbor_proximity": feature["neighbor_proximity"],
        "at_side": np.exp(-side_distance / _EDGE_DISTANCE_SCALE),
        "at_bottom": np.exp((feature["bottom"] - feature["frame_height"]) / _EDGE_DISTANCE_SCALE),
        **flow,
        "rightward": np.abs(flow["rightward"]),
        "acceleration": np.hypot(*acceleration),
        "x": center_x / feature["frame_width"],
        "y": feature["bottom"] / feature["frame_height"],
        "size": np.log(size),
    }


def compute_window_features(windows: FeatureWindows) -> NDArray[np.float32]:
    """Return one feature vector per track: the early, middle and late mean and maximum of each series."""
    series = np.array(list(_compute_series(windows).values()), np.float32)
    by_step = np.ascontiguousarray(series.transpose(2, 1, 0)).reshape(WINDOW_STEPS, -1)
    pooled_features = np.vstack([_POOLING_WEIGHTS @ by_step, by_step.max(axis=0)])
    return pooled_features.T.reshape(len(windows), len(series) * len(_STATISTICS))


_EXAMPLE_WINDOW = np.ones((1, WINDOW_STEPS, len(FRAME_FEATURES)), np.float32)
_EXAMPLE_WINDOW[..., :2] = 0
FEATURE_SERIES = tuple(name for name in _compute_series(_EXAMPLE_WINDOW) for _ in _STATISTICS)
"""The name of the series behind each column of `compute_window_features`."""


def get_window_feature_index(series: str, statistic: Statistic) -> int:
    """Return the column of `compute_window_features` that holds a statistic of a series."""
    return FEATURE_SERIES.index(series) + _STATISTICS.index(statistic)
