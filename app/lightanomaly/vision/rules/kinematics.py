"""Standing height, velocity and radial speed from a track's boxes. Dense optical flow underestimates them."""

from collections import deque
from statistics import median

from lightanomaly.vision.detections import Box

_VELOCITY_WINDOW_S = 0.75
_TRUNCATED_VISIBLE_FRACTION = 0.7
"""The assumed visible fraction of a person's height when the box touches the top or bottom edge."""
_MAX_WIDTH_RATIO, _WALKING_WIDTH_RATIO = 0.9, 0.5
"""Box width over standing height, at full stride and when walking."""
_HISTORY_WINDOW_S, _MIN_BOX_COUNT = 1.05, 5
_UPRIGHT_WIDTH_RATIO = 0.5
"""Box width over height under which a person is upright."""
_FOCAL_LENGTH = 0.45
"""In longer frame sides, for a 96 degree lens. A narrower lens makes the radial speed an underestimate."""
_MIN_FOOT_SHIFT_FRACTION = 0.6
"""The least part of a height change that perspective causes at the feet. Crouching causes none there."""
_MAX_RADIAL_SPEED_RATIO = 4.0
"""Radial speed is limited to this multiple of the torso's vertical speed in the image."""


def is_truncated(box: Box) -> bool:
    """Return whether a box touches the top or bottom edge of the frame."""
    return box[1] <= 0.01 or box[3] >= 0.985


def estimate_standing_height(box: Box, aspect_ratio: float) -> float:
    """Return a person's height in frame heights. An occluded box alone would overestimate their speed."""
    width, height = (box[2] - box[0]) * aspect_ratio, box[3] - box[1]
    if not is_truncated(box):
        return max(height, width / _MAX_WIDTH_RATIO, 1e-3)
    return max(height / _TRUNCATED_VISIBLE_FRACTION, width / _WALKING_WIDTH_RATIO, 1e-3)


class BoxVelocityEstimator:
    """Estimates one track's velocity as the median of its recent box displacements."""

    def __init__(self) -> None:
        self._last_detection: tuple[float, Box] | None = None
        self._velocities: deque[tuple[float, float, float]] = deque()

    def update_velocity(self, time_s: float, box: Box | None, aspect_ratio: float) -> tuple[float, float]:
        """Return rightward and downward velocity in body heights per second. `box` is None if undetected."""
        if box:
            previous_time_s, previous_box = self._last_detection or (time_s, box)
            self._last_detection = time_s, box
            if 0 < time_s - previous_time_s < _VELOCITY_WINDOW_S:
                scale = (time_s - previous_time_s) * estimate_standing_height(box, aspect_ratio)
                left, top, right, bottom = ((b - a) / scale for a, b in zip(previous_box, box, strict=True))
                # The top and bottom edges must move in the same direction. Otherwise the person is only
                # bending.
                self._velocities.append(
                    (time_s, (left + right) / 2 * aspect_ratio, median((top, bottom, 0.0)))
                )
        while self._velocities and time_s - self._velocities[0][0] > _VELOCITY_WINDOW_S:
            self._velocities.popleft()
        # The median rejects a single jump of the box to a limb or a neighbor.
        velocities = [*self._velocities, *[(time_s, 0.0, 0.0)] * (3 - len(self._velocities))]
        return median(velocity[1] for velocity in velocities), median(velocity[2] for velocity in velocities)


class BoxHistory:
    """The last second of one track's boxes."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Box, float]] = deque()

    def add_box(self, time_s: float, box: Box, downward_speed: float) -> None:
        """Append a box. `downward_speed` is that of the torso, in body heights per second."""
        self._samples.append((time_s, box, downward_speed))
        while time_s - self._samples[0][0] > _HISTORY_WINDOW_S:
            self._samples.popleft()

    def get_standing_height(self, aspect_ratio: float) -> float:
        """Return the height in frame heights.

        During a fall it is the earlier height, or the fall would be running.
        """
        _, box, downward_speed = self._samples[-1]
        current_height = estimate_standing_height(box, aspect_ratio)
        if downward_speed <= 0 or (box[2] - box[0]) * aspect_ratio < _UPRIGHT_WIDTH_RATIO * (box[3] - box[1]):
            return current_height
        # The tallest box is excluded, because it may have contained two people.
        return max(
            current_height,
            sorted(
                estimate_standing_height(earlier_box, aspect_ratio) for _, earlier_box, _ in self._samples
            )[-2:][0],
        )

    def compute_radial_speed(self, aspect_ratio: float) -> float:
        """Return the speed along the line of sight in body heights per second.

        Distance is inverse to box height.
        """
        complete_boxes = [
            (time_s, box) for time_s, box, _ in self._samples if not is_truncated(box) and box[3] > box[1]
        ]
        if len(complete_boxes) < _MIN_BOX_COUNT:
            return 0.0
        # Box heights are noisy, so every half window and the torso flow must agree in sign. The smallest
        # counts.
        speeds = [_MAX_RADIAL_SPEED_RATIO * median(downward_speed for *_, downward_speed in self._samples)]
        for (start_s, start_box), (end_s, end_box) in zip(
            complete_boxes, complete_boxes[len(complete_boxes) // 2 :], strict=False
        ):
            old_height, new_height = start_box[3] - start_box[1], end_box[3] - end_box[1]
            growth = median(
                (new_height - old_height, (end_box[3] - start_box[3]) / _MIN_FOOT_SHIFT_FRACTION, 0.0)
            )
            speeds.append(
                _FOCAL_LENGTH
                * max(aspect_ratio, 1)
                * growth
                / (old_height * new_height * max(end_s - start_s, 1e-3))
            )
        return max(min(speeds), -max(speeds), 0.0)
