"""Preprocessing and center-heatmap decoding for the person network. Training uses them too."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.detections import ACTION_NAMES, Detections, Image
from lightanomaly.vision.probability import sigmoid, to_probability

DETECTOR_LAGS = (12, 6, 2, 1, 0)
"""The lags of the input's gray frames, in sampling intervals: two older frames, then an SG3I."""
HEATMAP_STRIDE = 8
"""Input pixels per heatmap cell."""

HEATMAP_CHANNELS = 5 + len(ACTION_NAMES)
"""Per cell: the center logit, the log distances in cells to the four box edges, and the action logits."""
STD_OFFSET = 8.0
"""Gray levels added to the standard deviation, so that the noise of a blank image is not amplified."""

_MIN_CENTER_SCORE = 0.2
"""Weaker heatmap peaks are not decoded."""
_NMS_IOU_THRESHOLD = 0.5
_MAX_LOG_EDGE_OFFSET = 5
"""Limits a box edge to e^5 cells from its center."""


def normalize_crops(crops: Sequence[Image]) -> NDArray[np.float32]:
    """Stack gray crops as channels, standardized by the mean and standard deviation of the last one."""
    mean, std = (value.item() for value in cv2.meanStdDev(crops[-1]))
    gain, stacked_crops = 1 / (std + STD_OFFSET), cv2.merge(crops).reshape(len(crops[-1]), -1)
    scaled_tensor: NDArray[np.float32] = cv2.addWeighted(
        stacked_crops, gain, stacked_crops, 0, -mean * gain, dtype=cv2.CV_32F
    )
    return scaled_tensor.reshape(*crops[-1].shape, len(crops))


class CenterHeatmap:
    """The person network's output for one ROI."""

    def __init__(self, cells: NDArray[np.float32], roi: tuple[float, float, float]) -> None:
        self._cells = cells
        self._origin = roi[:2]
        self._cell_px = roi[2] / len(cells)
        self._center_scores = sigmoid(cells[..., 0])
        weights = self._center_scores[..., None] ** 2 + np.float32(1e-6)
        weighted_cells = np.concatenate([weights, weights * cells[..., 5:]], axis=2)
        self._action_integral = cv2.integral(weighted_cells, sdepth=cv2.CV_64F)

    def decode_detections(self, min_score: float = _MIN_CENTER_SCORE) -> Detections:
        """Return a box in frame pixels for each local maximum of the center score, after NMS."""
        center_scores = self._center_scores
        peaks = (center_scores >= cv2.dilate(center_scores, None)) & (center_scores > min_score)
        rows, columns = np.nonzero(peaks)
        edge_offsets = np.exp(np.minimum(self._cells[rows, columns, 1:5], _MAX_LOG_EDGE_OFFSET)) * (
            -1,
            -1,
            1,
            1,
        )
        in_cells = np.stack([columns, rows, columns, rows], axis=1) + 0.5 + edge_offsets
        boxes = in_cells * self._cell_px + self._origin * 2
        return Detections(boxes.astype(np.float32), center_scores[rows, columns]).apply_nms(
            _NMS_IOU_THRESHOLD
        )

    def get_action_scores(self, box: Sequence[float]) -> list[float]:
        """Return the probability of each action in the central part of `box`, weighted by center score."""
        left, right = self._get_central_cell_range(box[0], box[2], self._origin[0])
        top, bottom = self._get_central_cell_range(box[1], box[3], self._origin[1])
        integral = self._action_integral
        weight, *action_logits = (
            integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
        ).tolist()
        return [to_probability(action_logit / weight) for action_logit in action_logits]

    def _get_central_cell_range(self, low: float, high: float, origin: float) -> tuple[int, int]:
        """Return the cell range, never empty, of the central half of a pixel interval."""
        first = int((0.75 * low + 0.25 * high - origin) / self._cell_px)
        last = int((0.25 * low + 0.75 * high - origin) / self._cell_px)
        first = min(max(first, 0), len(self._cells) - 1)
        return first, min(max(last, first) + 1, len(self._cells))
