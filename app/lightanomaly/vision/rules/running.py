"""Estimates running speed from sparse Lucas-Kanade optical flow on the torso.

Samples are linked by position and not by track ID, because the track of a runner often breaks.
"""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from lightanomaly.vision.detections import Image, TrackedPerson
from lightanomaly.vision.rules.kinematics import BoxHistory, estimate_standing_height
from lightanomaly.vision.sampling import FrameHistory

_FLOW_FRAME_SIZE_PX = 256
_LAG_S = 0.1
"""Time between the two frames of a flow measurement."""
_MIN_ACTIVITY, _MAX_MEASURED_PEOPLE = 0.2, 8
"""Only the most active people are measured. Activity is in body heights per second."""
_TORSO_POINTS = np.array([(x, y) for x in (0.3, 0.5, 0.7) for y in (0.15, 0.3, 0.45, 0.6)], np.float32)
"""The tracked points, in fractions of the box."""
_LUCAS_KANADE_OPTIONS = {"winSize": (9, 9), "maxLevel": 3, "criteria": (3, 8, 0.1)}
_WINDOW_S, _MIN_SAMPLE_COUNT = 0.9, 3
_MAX_MATCH_DISTANCE = 1.0
"""The distance in body heights between a back-projected position and an earlier sample of the same person."""

_VelocitySample = tuple[float, float, float, float, float]
"""Center x, center y and body height in frame heights, then x and y velocity in body heights per second."""


class RunningSpeedEstimator:
    """Estimates the sustained speed of each person in one source."""

    def __init__(self) -> None:
        self._sample_history: deque[tuple[float, list[_VelocitySample]]] = deque()
        self._box_histories: dict[int, BoxHistory] = {}
        self._aspect_ratio = 1.0

    def update_speeds(
        self, time_s: float, people: Sequence[TrackedPerson], history: FrameHistory
    ) -> dict[int, float]:
        """Return the sustained speed in the image plane by track ID, in body heights per second."""
        while self._sample_history and time_s - self._sample_history[0][0] > _WINDOW_S:
            self._sample_history.popleft()
        height, width = history.get_frame_at_lag(0)[1].shape[:2]
        self._aspect_ratio = width / height
        samples = _measure_velocities(people, history)
        self._box_histories = {p.track: self._box_histories.get(p.track) or BoxHistory() for p in people}
        for person in people:
            if person.is_detected:
                downward_speed = samples[person.track][4] if person.track in samples else 0.0
                self._box_histories[person.track].add_box(time_s, person.box, downward_speed)
        samples = {
            track: self._normalize_to_standing_height(track, sample) for track, sample in samples.items()
        }
        speeds = {track: self._compute_sustained_speed(time_s, sample) for track, sample in samples.items()}
        self._sample_history.append((time_s, list(samples.values())))
        return speeds

    def get_radial_speed(self, track: int) -> float:
        """Return the speed along the line of sight, for a track in the last result of `update_speeds`."""
        return self._box_histories[track].compute_radial_speed(self._aspect_ratio)

    def _normalize_to_standing_height(self, track: int, sample: _VelocitySample) -> _VelocitySample:
        x, y, body_height, velocity_x, velocity_y = sample
        standing_height = self._box_histories[track].get_standing_height(self._aspect_ratio)
        return (
            x,
            y,
            standing_height,
            velocity_x * body_height / standing_height,
            velocity_y * body_height / standing_height,
        )

    def _compute_sustained_speed(self, time_s: float, sample: _VelocitySample) -> float:
        """Return the speed that `_MIN_SAMPLE_COUNT` recent samples along the back-projected path reached."""
        x, y, body_height, velocity_x, velocity_y = sample
        speeds = [speed := math.hypot(velocity_x, velocity_y)]
        for sample_time_s, earlier_samples in self._sample_history:
            lookback = (time_s - sample_time_s) * body_height
            expected_position = x - velocity_x * lookback, y - velocity_y * lookback
            aligned_speeds = (
                e[3] * velocity_x + e[4] * velocity_y
                for e in earlier_samples
                if math.dist(e[:2], expected_position) < _MAX_MATCH_DISTANCE * body_height
            )
            speeds.append(max(aligned_speeds, default=0.0) / max(speed, 1e-6))
        return (
            max(min(speed, sorted(speeds)[-_MIN_SAMPLE_COUNT]), 0.0)
            if len(speeds) >= _MIN_SAMPLE_COUNT
            else 0.0
        )


def get_frame_pair(history: FrameHistory) -> tuple[tuple[float, Image], tuple[float, Image]]:
    """Return the older and the newer frame of a flow measurement, each with its media time."""
    previous_frame, current_frame = history.get_frame_at_lag(_LAG_S), history.get_frame_at_lag(0)
    return (
        history.get_previous_frame() if previous_frame[0] == current_frame[0] else previous_frame
    ), current_frame


def _compute_activity(person: TrackedPerson) -> float:
    return math.hypot(*person.velocity) + person.limb_speed


def _measure_velocities(people: Sequence[TrackedPerson], history: FrameHistory) -> dict[int, _VelocitySample]:
    people = sorted(
        (p for p in people if p.is_detected and _compute_activity(p) > _MIN_ACTIVITY), key=_compute_activity
    )[-_MAX_MEASURED_PEOPLE:]
    (previous_time_s, previous_frame), (current_time_s, current_frame) = get_frame_pair(history)
    if not people or previous_time_s == current_time_s:
        return {}
    width, height = (
        max(round(extent_px * _FLOW_FRAME_SIZE_PX / max(current_frame.shape)), 16)
        for extent_px in current_frame.shape[::-1]
    )
    previous_frame, current_frame = (
        cv2.resize(frame, (width, height)) for frame in (previous_frame, current_frame)
    )
    boxes = np.array([person.box for person in people], np.float32).reshape(-1, 1, 2, 2) * (width, height)
    points = (
        (boxes[:, :, 0] + _TORSO_POINTS * (boxes[:, :, 1] - boxes[:, :, 0])).astype(np.float32).reshape(-1, 2)
    )
    previous_points, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
        current_frame, previous_frame, points, None, **_LUCAS_KANADE_OPTIONS
    )
    shifts = ((points - previous_points) * is_tracked).reshape(len(people), -1, 2)
    # The slowest third are excluded, because in the box of a wide stride they are on the background.
    fastest_indices = np.argsort(np.linalg.norm(shifts, axis=2), axis=1)[:, len(_TORSO_POINTS) // 3 :, None]
    shifts = np.take_along_axis(shifts, fastest_indices, axis=1)
    samples = {}
    for person, (velocity_x, velocity_y) in zip(people, np.median(shifts, 1).tolist(), strict=True):
        left, top, right, bottom = person.box
        body_height = estimate_standing_height(person.box, width / height)
        scale = body_height * height * (current_time_s - previous_time_s)
        samples[person.track] = (
            (left + right) / 2 * width / height,
            (top + bottom) / 2,
            body_height,
            velocity_x / scale,
            velocity_y / scale,
        )
    return samples
