"""The first network of the cascade: detects people and their action scores in one or two ROIs per step."""

import math
from collections.abc import Sequence

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.lighttrack.config import CascadeConfig
from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS, CenterHeatmap, normalize_crops
from lightanomaly.inference.lighttrack.roi_planner import SquareRoi, plan_rois, select_roi
from lightanomaly.inference.litert import LiteRtModel
from lightanomaly.vision.boxes import Boxes, compute_areas, compute_intersection_areas
from lightanomaly.vision.detections import Detections, Image
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.sg3i import crop_square
from lightanomaly.vision.tracking.track import Track, stack_boxes
from lightanomaly.vision.tracking.track_features import FEATURE_INDEX


class PersonDetector:
    """Schedules and runs the person network.

    An ROI without a fast track or an action candidate runs at every second step, so two such ROIs cost one
    inference per step.
    """

    def __init__(self, bundle: Bundle, config: CascadeConfig) -> None:
        self._config = config
        self._input_parameters = bundle.manifest.input
        self._model = LiteRtModel(bundle, "people.tflite")
        self._rois: list[SquareRoi] = []
        self._heatmaps: dict[SquareRoi, CenterHeatmap] = {}
        self.crops: list[Image] = []
        """The input crops of the latest inference, oldest first."""

    def detect_people(
        self, step_index: int, history: FrameHistory, tracks: Sequence[Track], motion_boxes: Boxes
    ) -> tuple[Detections, list[bool]]:
        """Plan the ROIs around `tracks` and `motion_boxes`, and run the network on those that are due.

        Returns:
            The detections in frame pixels, and for each track whether its ROI was deferred to the next step.
        """
        frames = history.get_input_frames(DETECTOR_LAGS, self._input_parameters.interval_s)
        track_boxes = stack_boxes(tracks)
        priorities = [self._get_priority(track) for track in tracks]
        self._rois = plan_rois(track_boxes, priorities, motion_boxes, frames[-1].shape)
        track_rois = [select_roi(track.box, self._rois) for track in tracks]
        due_rois = {roi for roi, track in zip(track_rois, tracks, strict=True) if not self._can_defer(track)}
        has_new_track = any(track.motion_fraction and track.velocity == (0, 0) for track in tracks)
        frame_gap_s = history.get_frame_at_lag(0)[0] - history.get_previous_frame()[0]
        if frame_gap_s > self._config.max_deferred_frame_gap_s:
            due_rois.update(self._rois)
        elif len(self._rois) > 1 or step_index % 2 or has_new_track or not tracks:
            due_rois.add(self._rois[step_index % len(self._rois)])
        self._heatmaps = {}
        roi_detections = []
        for roi in sorted(due_rois):
            self.crops = [crop_square(frame, roi, self._input_parameters.patch_side) for frame in frames]
            self._heatmaps[roi] = CenterHeatmap(self._model(normalize_crops(self.crops)), roi)
            detections = self._heatmaps[roi].decode_detections()
            if len(self._rois) > 1:
                other_boxes = track_boxes[[track_roi != roi for track_roi in track_rois]]
                detections = self._filter_to_roi(detections, roi, other_boxes)
            roi_detections.append(detections)
        return Detections.merge_with_nms(roi_detections), [roi not in due_rois for roi in track_rois]

    def get_action_scores(self, box: Sequence[float]) -> list[float]:
        """Return the action scores for a box in frame pixels, from the heatmaps of this step."""
        return self._heatmaps[select_roi(box, list(self._heatmaps))].get_action_scores(box)

    def _get_priority(self, track: Track) -> float:
        is_unconfirmed = track.peak_confidence < self._config.unconfirmed_confidence
        return max(track.action_priority, self._config.unconfirmed_priority * is_unconfirmed)

    def _can_defer(self, track: Track) -> bool:
        is_fast = math.hypot(*track.velocity) > self._config.max_deferred_speed * track.size
        action_score = max(track.features[FEATURE_INDEX[name]] for name in ("falling", "fighting"))
        return not (track.is_deferred or is_fast or action_score > self._config.max_deferred_action_score)

    def _filter_to_roi(self, detections: Detections, roi: SquareRoi, other_boxes: Boxes) -> Detections:
        """Drop the detections that belong to the other ROI, and body parts of its tracks (`other_boxes`)."""
        boxes = detections.boxes
        keep_mask = np.array([select_roi(box, self._rois) == roi for box in boxes.tolist()], bool)
        areas = compute_areas(boxes)[:, None]
        is_inside = (
            compute_intersection_areas(boxes, other_boxes) > self._config.part_overlap_fraction * areas
        )
        is_smaller = compute_areas(other_boxes) > self._config.part_area_ratio * areas
        keep_mask &= ~(is_inside & is_smaller).any(axis=1)
        return Detections(boxes[keep_mask], detections.scores[keep_mask])
