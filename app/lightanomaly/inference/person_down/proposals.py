"""Proposes where a person may lie in a still image, with the first stage's person network."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS, CenterHeatmap, normalize_crops
from lightanomaly.inference.lighttrack.roi_planner import SquareRoi
from lightanomaly.inference.litert import LiteRtModel
from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import ACTION_NAMES, Box, Image
from lightanomaly.vision.sg3i import compute_square_roi, crop_square

FULL_FRAME: Box = (0.0, 0.0, 1.0, 1.0)
_MIN_CENTER_SCORE = 0.04
"""Far below the tracker's minimum, because the network responds weakly to a person who does not move."""
_MIN_CUE = 0.05
_TILE_FRACTION = 0.55
"""The side of a tile over the frame's longer side. Tiles resolve small people."""
_MAX_TILE_STRIDE = 0.6
"""In tile sides."""
_DUPLICATE_OVERLAP = 0.5
_ON_FLOOR_INDEX = ACTION_NAMES.index("on_floor")


@dataclass(frozen=True, slots=True)
class Proposal:
    """A box that may show a person on the floor."""

    box: Box
    cue: float
    """The network's center score times its on-floor probability."""


class FloorProposer:
    """Runs the person network on a frame and on overlapping tiles of it."""

    def __init__(self, bundle: Bundle) -> None:
        self._model = LiteRtModel(bundle, "people.tflite")
        self._patch_side_px = bundle.manifest.input.patch_side

    def propose_boxes(self, gray: Image, region: Box = FULL_FRAME) -> list[Proposal]:
        """Return the distinct proposals that intersect `region`, by descending cue."""
        height, width = gray.shape
        frame_size = np.array([width, height] * 2)
        proposals = []
        for roi in _list_rois(gray.shape, region):
            crop = crop_square(gray, roi, self._patch_side_px)
            heatmap = CenterHeatmap(self._model(normalize_crops([crop] * len(DETECTOR_LAGS))), roi)
            detections = heatmap.decode_detections(_MIN_CENTER_SCORE)
            for box_px, score in zip(detections.boxes.tolist(), detections.scores.tolist(), strict=True):
                cue = score * heatmap.get_action_scores(box_px)[_ON_FLOOR_INDEX]
                left, top, right, bottom = np.clip(box_px / frame_size, 0, 1).tolist()
                if cue >= _MIN_CUE and compute_overlap((left, top, right, bottom), region):
                    proposals.append(Proposal((left, top, right, bottom), cue))
        distinct_proposals: list[Proposal] = []
        for proposal in sorted(proposals, key=lambda proposal: -proposal.cue):
            if all(
                compute_overlap(proposal.box, other.box) < _DUPLICATE_OVERLAP for other in distinct_proposals
            ):
                distinct_proposals.append(proposal)
        return distinct_proposals


def _list_rois(shape: tuple[int, ...], region: Box) -> list[SquareRoi]:
    """Return the full frame's ROI, and the fewest tiles that cover `region`."""
    height, width = shape
    size_px = _TILE_FRACTION * max(shape)

    def list_origins(low: float, high: float, extent_px: int) -> list[float]:
        if size_px >= extent_px:
            return [(extent_px - size_px) / 2]
        travel_px = (high - low) * extent_px - size_px
        if travel_px <= 0:
            return [min(max(low * extent_px + travel_px / 2, 0), extent_px - size_px)]
        count = math.ceil(travel_px / (_MAX_TILE_STRIDE * size_px)) + 1
        return [low * extent_px + travel_px * index / (count - 1) for index in range(count)]

    origins = product(list_origins(region[0], region[2], width), list_origins(region[1], region[3], height))
    return [compute_square_roi(FULL_FRAME, shape, 1, 0), *((left, top, size_px) for left, top in origins)]
