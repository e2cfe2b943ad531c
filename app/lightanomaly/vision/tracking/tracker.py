"""Multi-person tracking by detection: the creation, update and deletion of tracks."""

from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.boxes import Boxes, compute_areas, compute_intersection_areas, compute_iou
from lightanomaly.vision.detections import Detections, Image
from lightanomaly.vision.motion import MotionMask, crop_box
from lightanomaly.vision.tracking.association import associate_detections
from lightanomaly.vision.tracking.config import DEFAULT_TRACKER_CONFIG, TrackerConfig
from lightanomaly.vision.tracking.track import Track, stack_boxes
from lightanomaly.vision.tracking.track_features import FEATURE_INDEX

_ID_SLOTS_PER_SECOND, _IDS_PER_SLOT, _ID_SLOT_COUNT = 10, 100, 10_000_000
"""Track IDs fit in 32 bits, and repeat after 11.6 days."""


class Tracker:
    """Tracks the people in one video source.

    Unlike a generic tracker, it keeps an undetected track while its pixels are unchanged, because the
    detector often misses a person who lies on the floor.
    """

    def __init__(self, config: TrackerConfig = DEFAULT_TRACKER_CONFIG) -> None:
        self.tracks: list[Track] = []
        self._config = config
        self._last_id_slot, self._last_id_serial = -1, 0

    def update_tracks(
        self,
        time_s: float,
        elapsed_s: float,
        detections: Detections,
        deferred_flags: Sequence[bool],
        motion: MotionMask,
        downscaled_frame: Image,
        frame_shape: tuple[int, ...],
    ) -> None:
        """Advance the tracks by one step.

        Args:
            time_s: Media time of the step.
            elapsed_s: Time since the previous step.
            detections: In frame pixels.
            deferred_flags: For each of `tracks`, whether the detector skipped its ROI at this step.
            motion: The change since the previous step.
            downscaled_frame: The source of the tracks' appearance crops.
            frame_shape: Height and width of the full frame.
        """
        config = self._config
        height, width = frame_shape
        scale = downscaled_frame.shape[1] / width
        for track, is_deferred in zip(self.tracks, deferred_flags, strict=True):
            track.is_deferred = is_deferred
        detections = self._clip_detections(detections, width, height)
        boxes, scores = detections.boxes.tolist(), detections.scores.tolist()
        motion_fractions = [motion.get_fraction_in_box(box) for box in boxes]
        is_moving = np.array(motion_fractions) > config.min_motion_fraction
        matches = associate_detections(self.tracks, detections, is_moving, elapsed_s, config)
        matched_boxes = detections.boxes[list(matches.values())]

        retained_tracks = []
        for track_index, track in enumerate(self.tracks):
            if (index := matches.get(track_index)) is not None:
                track.motion_fraction = motion_fractions[index]
                track.appearance = crop_box(downscaled_frame, boxes[index], scale)
                self._apply_detection(track, time_s, boxes[index], scores[index])
            elif track.is_deferred:
                track.motion_fraction = motion.get_fraction_in_box(track.box)
                if track.score and self._is_moving(track):
                    track.extrapolate_box(elapsed_s, width, height)
            else:
                crop = crop_box(downscaled_frame, track.last_detected_box, scale)
                timeout_s = self._apply_missed_detection(track, crop, matched_boxes)
                if time_s - track.last_detected_s >= timeout_s:
                    continue
                track.motion_fraction = motion.get_fraction_in_box(track.box)
            track.peak_confidence = max(track.peak_confidence, track.confidence)
            if self._is_moving(track):
                track.last_motion_s = time_s
            if not self._is_static_object(track, time_s):
                retained_tracks.append(track)
        self.tracks = retained_tracks

        for index in sorted(set(range(len(boxes))) - set(matches.values()), key=lambda i: -scores[i]):
            if self._should_start_track(detections.boxes[index], scores[index], is_moving[index]):
                crop = crop_box(downscaled_frame, boxes[index], scale)
                self._start_track(time_s, boxes[index], scores[index], crop, motion_fractions[index])

    def _clip_detections(self, detections: Detections, width: int, height: int) -> Detections:
        """Clip the boxes to the frame, and drop those that become too small."""
        boxes = np.clip(detections.boxes, 0, (width, height, width, height)).astype(np.float32)
        is_usable = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= self._config.min_box_size_px
        return Detections(boxes[is_usable], detections.scores[is_usable])

    def _apply_detection(self, track: Track, time_s: float, box: list[float], score: float) -> None:
        """Update the velocity, box and confidence of a matched track."""
        interval_s = max(time_s - track.last_detected_s, self._config.min_velocity_interval_s)
        last_box = track.last_detected_box
        x, y = ((box[i] + box[i + 2] - last_box[i] - last_box[i + 2]) / 2 / interval_s for i in (0, 1))
        track.velocity = (track.velocity[0] + x) / 2, (track.velocity[1] + y) / 2
        track.box, track.last_detected_box, track.last_detected_s, track.score = box, box, time_s, score
        change = self._config.confidence_rate * (self._to_confidence(score) - track.confidence)
        track.confidence += max(change, 0) if self._is_down(track) and not self._is_moving(track) else change

    def _apply_missed_detection(self, track: Track, crop: Image, matched_boxes: Boxes) -> float:
        """Update an unmatched track, and return its timeout in seconds since its last detection.

        Args:
            crop: The current pixels at the track's last detected box.
            matched_boxes: The detections that were assigned to other tracks.
        """
        config = self._config
        track.score = 0.0
        can_hold = track.confidence > config.min_hold_confidence or self._is_down(track)
        if (
            can_hold
            and crop.size
            and cv2.mean(cv2.absdiff(crop, track.appearance))[0] < config.max_hold_difference
        ):
            return config.hold_timeout_s
        track.confidence *= config.lost_confidence_decay
        if (
            len(matched_boxes)
            and compute_iou(stack_boxes([track]), matched_boxes).max() > config.duplicate_iou
        ):
            return config.duplicate_timeout_s
        return config.lost_timeout_s

    def _is_moving(self, track: Track) -> bool:
        return track.motion_fraction > self._config.min_motion_fraction

    def _is_down(self, track: Track) -> bool:
        return (
            track.peak_confidence > self._config.min_down_peak_confidence
            and track.features[FEATURE_INDEX["on_floor"]] > self._config.min_down_floor_score
        )

    def _is_static_object(self, track: Track, time_s: float) -> bool:
        """Return whether a track has been static for too long for its confidence."""
        config = self._config
        static_s = time_s - track.last_motion_s
        min_confidence = (
            config.min_static_confidence
            if static_s < config.hold_timeout_s
            else config.min_long_static_confidence
        )
        is_person = track.peak_confidence > config.confirmed_confidence and track.confidence > min_confidence
        return static_s >= config.unconfirmed_timeout_s and not is_person

    def _should_start_track(self, box: Boxes, score: float, is_moving: bool) -> bool:
        config = self._config
        min_score = config.min_moving_birth_score if is_moving else config.min_static_birth_score
        if score < min_score or len(self.tracks) >= config.max_track_count:
            return False
        if score >= config.min_static_birth_score or not self.tracks:
            return True
        contained_area = compute_intersection_areas(box[None], stack_boxes(self.tracks)).max()
        return bool(contained_area <= config.max_contained_fraction * compute_areas(box[None])[0])

    def _start_track(
        self, time_s: float, box: list[float], score: float, appearance: Image, motion_fraction: float
    ) -> None:
        self.tracks.append(
            Track(
                id=self._allocate_id(time_s),
                box=box,
                last_detected_s=time_s,
                score=score,
                confidence=self._to_confidence(score) * self._config.birth_confidence_factor,
                appearance=appearance,
                last_detected_box=box,
                last_motion_s=time_s,
                motion_fraction=motion_fraction,
            )
        )

    def _allocate_id(self, time_s: float) -> int:
        """Derive an ID from the creation time, so that IDs agree between scans with different starts."""
        slot = round(time_s * _ID_SLOTS_PER_SECOND)
        self._last_id_serial = self._last_id_serial + 1 if slot == self._last_id_slot else 1
        self._last_id_slot = slot
        return slot % _ID_SLOT_COUNT * _IDS_PER_SLOT + self._last_id_serial

    def _to_confidence(self, score: float) -> float:
        """Map a center-heatmap score linearly to the range 0 to 1."""
        confidence = (score - self._config.zero_confidence_score) / self._config.confidence_score_range
        return min(max(confidence, 0.0), 1.0)
