"""The rule for the kind `unusual`: measures the current motion, and scores it against the motion baseline."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from lightanomaly.vision.detections import Box, Image, TrackedPerson
from lightanomaly.vision.kinds import RULE_THRESHOLDS
from lightanomaly.vision.rules.duration_histogram import Floats
from lightanomaly.vision.rules.motion_baseline import (
    DIRECTION_VECTORS,
    FLOW_CHANNELS,
    GRID_COLUMNS,
    GRID_ROWS,
    GRID_SHAPE,
    HEIGHT_CHANNEL,
    LIMB_SPEED_CHANNEL,
    OSCILLATION_CHANNEL,
    SUSTAINED_SPEED_CHANNEL,
    VELOCITY_CHANNELS,
    MotionBaseline,
    compute_anomaly_score,
)
from lightanomaly.vision.rules.oscillation import OscillationEstimator
from lightanomaly.vision.rules.running import get_frame_pair
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.zones import Zone

MOTION_TRACK_ID = -2
"""The track ID for anomalous motion that belongs to no person."""
_CELL_PX = 8
"""The side of a grid cell in the image on which flow is computed."""
_MIN_PIXEL_DIFFERENCE = 10
"""The difference between two frames, in gray levels, that exceeds noise."""
_GLOBAL_CHANGE_FRACTION = 0.6
"""If a larger fraction of the cells changes at once, the cause is lighting or camera motion."""
_SMOOTHING_S = 0.8
"""The time constant of the moving average of anomalies."""
_MAX_ANOMALY_SCORE = 2.5
"""Clips anomalies before smoothing, so that one outlier cannot raise an alarm."""
_MIN_REPORTED_ANOMALY = 0.5
"""A cell with a lower anomaly is within the baseline, and gets no box."""
_ALARM_SCORE, _ELEVATED_SCORE = RULE_THRESHOLDS["normal"], RULE_THRESHOLDS["highest"]
_SHAKE_SUPPRESSION_RATIO = 2.0
"""Camera shake makes every cell oscillate, so this multiple of the median speed is subtracted."""


def _resize_for_flow(gray: Image) -> Image:
    size = GRID_COLUMNS * _CELL_PX, GRID_ROWS * _CELL_PX
    return cv2.resize(cv2.resize(gray, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)


def _average_over_cells(image: Image | Floats) -> Floats:
    return cv2.resize(image, (GRID_COLUMNS, GRID_ROWS), interpolation=cv2.INTER_AREA)


def _suppress_camera_shake(flow: Floats) -> Floats:
    speeds = np.hypot(flow[..., :1], flow[..., 1:]) + np.float32(1e-6)
    shake = np.sort(speeds, axis=None)[speeds.size // 2]
    result: Floats = flow * np.maximum(1 - _SHAKE_SUPPRESSION_RATIO * shake / speeds, 0)
    return result


def _squash_score(anomaly: float) -> float:
    """Map an anomaly to the range 0 to 1, with 0.5 at an anomaly of 1."""
    return anomaly**2 / (1 + anomaly**2)


class MotionAnomalyRule:
    """Scores people and unattributed motion against a baseline, which it also updates online."""

    def __init__(self, baseline: MotionBaseline) -> None:
        self.motion_box: Box = (0.0, 0.0, 1.0, 1.0)
        self._baseline = baseline
        self._flow_estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow_estimator.setFinestScale(1)
        self._flow_estimator.setGradientDescentIterations(6)
        self._flow_estimator.setUseSpatialPropagation(False)
        self._monitored_cells = np.ones((GRID_ROWS, GRID_COLUMNS), bool)
        self._person_anomalies: dict[int, float] = {}
        self._motion_anomalies = np.zeros((GRID_ROWS, GRID_COLUMNS), np.float32)
        self._oscillation_estimator = OscillationEstimator(GRID_ROWS, GRID_COLUMNS)

    def set_ignored_zones(self, zones: Sequence[Zone]) -> None:
        """Exclude the cells whose center is in one of `zones`."""
        for row, column in np.ndindex(GRID_ROWS, GRID_COLUMNS):
            center = (column + 0.5) / GRID_COLUMNS, (row + 0.5) / GRID_ROWS
            self._monitored_cells[row, column] = not any(zone.contains_point(*center) for zone in zones)

    def score_tracks(
        self,
        elapsed_s: float,
        people: Sequence[TrackedPerson],
        speeds: Mapping[int, float],
        history: FrameHistory,
    ) -> dict[int, float]:
        """Return the scores by track ID, and add the measurements to the baseline.

        Args:
            elapsed_s: Time since the previous call.
            speeds: The sustained speed by track ID, in body heights per second.
        """
        measurements = np.zeros(GRID_SHAPE, np.float32)
        has_motion = self._measure_flow(elapsed_s, history, measurements)
        person_cells, person_measurements = self._measure_people(people, speeds, measurements)
        upper_bounds = self._baseline.get_upper_bounds()
        scores = dict.fromkeys((person.track for person in people), 0.0)
        if upper_bounds is not None:
            rate = 1 - float(np.exp(-elapsed_s / _SMOOTHING_S))
            anomalies = compute_anomaly_score(person_measurements, upper_bounds[person_cells]).tolist()
            self._person_anomalies = {
                person.track: self._smooth_person_anomaly(person, anomaly, rate)
                for person, anomaly in zip(people, anomalies, strict=True)
            }
            # Sustained speed is not smoothed again, because the track of a fast person is often too short for
            # that.
            speed_anomalies = compute_anomaly_score(
                person_measurements,
                upper_bounds[person_cells],
                slice(SUSTAINED_SPEED_CHANNEL, SUSTAINED_SPEED_CHANNEL + 1),
            ).tolist()
            for (track, anomaly), speed_anomaly in zip(
                self._person_anomalies.items(), speed_anomalies, strict=True
            ):
                scores[track] = _squash_score(max(anomaly, speed_anomaly))
            self._smooth_motion_anomaly(
                compute_anomaly_score(measurements, upper_bounds, FLOW_CHANNELS), rate
            )
            oscillation_anomalies = compute_anomaly_score(
                measurements, upper_bounds, slice(OSCILLATION_CHANNEL, OSCILLATION_CHANNEL + 1)
            )
            self._attribute_peak_cell(
                scores, people, np.maximum(self._motion_anomalies, oscillation_anomalies)
            )
        if has_motion:
            peak = max(scores.values(), default=0.0)
            self._baseline.add_observation(
                measurements, elapsed_s, is_alarming=peak >= _ALARM_SCORE, is_elevated=peak >= _ELEVATED_SCORE
            )
        return scores

    def _smooth_person_anomaly(self, person: TrackedPerson, anomaly: float, rate: float) -> float:
        previous = self._person_anomalies.get(person.track, 0.0)
        return (
            previous + rate * (min(anomaly, _MAX_ANOMALY_SCORE) - previous)
            if person.is_detected
            else previous
        )

    def _measure_flow(self, elapsed_s: float, history: FrameHistory, measurements: Floats) -> bool:
        """Write the flow and oscillation channels of `measurements`, and return whether anything moved."""
        (previous_time_s, previous_frame), (current_time_s, current_frame) = get_frame_pair(history)
        previous_frame, current_frame = _resize_for_flow(previous_frame), _resize_for_flow(current_frame)
        change_fractions = _average_over_cells(
            cv2.threshold(
                cv2.absdiff(previous_frame, current_frame), _MIN_PIXEL_DIFFERENCE, 255, cv2.THRESH_BINARY
            )[1]
        )
        cells = (change_fractions > 255 * 3 / _CELL_PX**2) & self._monitored_cells
        has_motion = bool(cells.any())
        local_flow = np.zeros((GRID_ROWS, GRID_COLUMNS, 2), np.float32)
        if has_motion:
            flow = _average_over_cells(
                self._flow_estimator.calc(current_frame, previous_frame, None)
            ) / np.float32((previous_time_s - current_time_s) * len(current_frame))
            if cells.mean() > _GLOBAL_CHANGE_FRACTION:
                flow -= np.median(flow, (0, 1))
                cells &= (
                    abs(cv2.mean(previous_frame)[0] - cv2.mean(current_frame)[0]) < _MIN_PIXEL_DIFFERENCE / 2
                )
            else:
                local_flow = (
                    _suppress_camera_shake(flow) * (change_fractions * cells / np.float32(255))[..., None]
                )
            measurements[..., FLOW_CHANNELS] = flow @ DIRECTION_VECTORS * cells[..., None]
        measurements[..., OSCILLATION_CHANNEL] = self._oscillation_estimator.update_oscillation(
            elapsed_s, local_flow
        )
        return has_motion

    def _measure_people(
        self, people: Sequence[TrackedPerson], speeds: Mapping[int, float], measurements: Floats
    ) -> tuple[tuple, Floats]:
        """Return each person's cell and measurements, and add those of detected people to `measurements`."""
        attributes = np.array(
            [(*p.box, *p.velocity, p.limb_speed, p.is_detected) for p in people], np.float32
        ).reshape(-1, 8)
        left, top, right, bottom = attributes[:, :4].T
        rows = (bottom * GRID_ROWS).astype(int).clip(0, GRID_ROWS - 1)
        columns = ((left + right) / 2 * GRID_COLUMNS).astype(int).clip(0, GRID_COLUMNS - 1)
        person_measurements = np.zeros((len(people), GRID_SHAPE[2]), np.float32)
        (
            person_measurements[:, VELOCITY_CHANNELS],
            person_measurements[:, HEIGHT_CHANNEL],
            person_measurements[:, LIMB_SPEED_CHANNEL],
        ) = (
            attributes[:, 4:6] @ DIRECTION_VECTORS,
            bottom - top,
            attributes[:, 6],
        )
        person_measurements[:, SUSTAINED_SPEED_CHANNEL] = [speeds.get(person.track, 0.0) for person in people]
        np.maximum.at(measurements, (rows, columns), person_measurements * attributes[:, 7:])
        return (rows, columns), person_measurements

    def _smooth_motion_anomaly(self, current: Floats, rate: float) -> None:
        # Dilation carries the smoothed anomaly of a moving object into the next cell.
        previous = cv2.dilate(self._motion_anomalies, np.ones((3, 3), np.uint8))
        self._motion_anomalies = np.minimum(
            previous + rate * (np.minimum(current, _MAX_ANOMALY_SCORE) - previous),
            np.maximum(current, self._motion_anomalies),
        )

    def _attribute_peak_cell(
        self, scores: dict[int, float], people: Sequence[TrackedPerson], cell_anomalies: Floats
    ) -> None:
        """Assign the highest cell anomaly to the person in that cell, or else to `MOTION_TRACK_ID`."""
        _, peak, _, (column, row) = cv2.minMaxLoc(cell_anomalies)
        if peak < _MIN_REPORTED_ANOMALY:
            return
        x, y = (column + 0.5) / GRID_COLUMNS, (row + 0.5) / GRID_ROWS
        containing_tracks = (
            p.track for p in people if p.box[0] <= x <= p.box[2] and p.box[1] <= y <= p.box[3]
        )
        track = next(containing_tracks, MOTION_TRACK_ID)
        scores[track] = max(scores.get(track, 0.0), _squash_score(peak))
        region = (cell_anomalies > 0.7 * peak).view(np.uint8)
        left, top, width, height = cv2.floodFill(region, None, (column, row), 2, flags=8)[3]
        self.motion_box = (
            left / GRID_COLUMNS,
            top / GRID_ROWS,
            (left + width) / GRID_COLUMNS,
            (top + height) / GRID_ROWS,
        )
