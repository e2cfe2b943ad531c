"""The animation timeline of one person: keyframe poses, and the easing between them."""

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tools.synthetic.camera import Array, FloorPoint, compute_bearing, offset_point
from tools.synthetic.skeleton import (
    ANKLE,
    MIN_RUNNING_SPEED,
    POSE_CHANNELS,
    POSTURE_CHANNELS,
    RIGHT_SIDE_OFFSET,
    BodyProportions,
    compute_joints,
    set_channels,
)

Posture = Mapping[str, float]
Easing = Literal["smooth", "steady", "gravity", "braking"]
_EASING_FUNCTIONS: dict[Easing, Callable[[float], float]] = {
    "smooth": lambda u: u * u * (3 - 2 * u),
    "steady": lambda u: u,
    "gravity": lambda u: 0.2 * u + 0.8 * u * u,
    "braking": lambda u: 1 - (1 - u) ** 2,
}
_UPRIGHT_POSE = set_channels(
    np.zeros(len(POSE_CHANNELS)), knee=4, hip=2, straddle=2, elbow=12, spread=7, shoulder=-3
)


@dataclass(frozen=True, slots=True)
class GroundTruthEvent:
    """An event that should raise an alarm. A fall lasts from the loss of balance to the impact."""

    kind: str
    person_ids: tuple[int, ...]
    start_s: float
    end_s: float


class Actor:
    """A person with a timeline of keyframes. Animation functions append to its end.

    Indexing by channel name gives the value in the last keyframe.
    """

    def __init__(
        self,
        person_id: int,
        proportions: BodyProportions,
        rng: np.random.Generator,
        position: FloorPoint,
        heading: float,
    ) -> None:
        self.person_id, self.proportions, self.rng = person_id, proportions, rng
        self.events: list[GroundTruthEvent] = []
        self._times = [0.0]
        self._poses = [
            set_channels(_UPRIGHT_POSE, x=position[0], z=position[1], heading=heading, phase=rng.random())
        ]
        self._easings: list[Easing] = ["steady"]
        self._actions = ["stand"]

    @property
    def end_time_s(self) -> float:
        """The time of the last keyframe."""
        return self._times[-1]

    @property
    def position(self) -> FloorPoint:
        """The floor position in the last keyframe."""
        return self["x"], self["z"]

    def __getitem__(self, channel: str) -> float:
        return float(self._poses[-1][POSE_CHANNELS[channel]])

    def sample_uniform(self, low: float, high: float) -> float:
        """Return a random value from `low` to `high`."""
        return float(self.rng.uniform(low, high))

    def sample_sign(self) -> int:
        """Return 1 or -1 at random."""
        return 1 if self.rng.random() < 0.5 else -1

    def add_keyframe(
        self,
        action: str,
        duration_s: float,
        posture: Posture | None = None,
        easing: Easing = "smooth",
        target_position: FloorPoint | None = None,
        jitter_deg: float = 0.0,
        **channels: float,
    ) -> None:
        """Append a keyframe `duration_s` after the last one.

        Args:
            action: The ground-truth label of the interval that ends at this keyframe.
            posture: Joint angles relative to the upright pose. None keeps the last posture.
            target_position: The pelvis position. None keeps the feet where they are.
            jitter_deg: The standard deviation of the noise that is added to the joint angles.
            channels: Values of `POSE_CHANNELS`, applied after `posture`.
        """
        pose = previous_pose = self._poses[-1]
        if posture is not None:
            pose = previous_pose.copy()
            pose[POSTURE_CHANNELS] = _UPRIGHT_POSE[POSTURE_CHANNELS]
            pose = set_channels(pose, **posture)
        pose = set_channels(pose, **{"pace": 0, **channels})
        if jitter_deg:
            pose[POSE_CHANNELS["stoop"] :] += self.rng.normal(
                0, jitter_deg, len(pose) - POSE_CHANNELS["stoop"]
            )
        if target_position is None:
            pose[:2] += self._get_foot_position(previous_pose) - self._get_foot_position(pose)
        else:
            pose[:2] = target_position
        self._times.append(self.end_time_s + max(duration_s, 1e-3))
        self._poses.append(pose)
        self._easings.append(easing)
        self._actions.append(action)

    def hold_pose(self, duration_s: float, action: str | None = None) -> None:
        """Keep the last pose for `duration_s`."""
        self.add_keyframe(action or self._actions[-1], duration_s, target_position=self.position)

    def reset_timeline(self) -> None:
        """Discard all keyframes but the last, which becomes the pose at time zero."""
        self._times, self._poses = [0.0], self._poses[-1:]
        self._easings, self._actions = self._easings[-1:], self._actions[-1:]

    def unwrap_heading(self, heading: float) -> float:
        """Return the equivalent of `heading` that is within 180 degrees of the current heading."""
        return self["heading"] + (heading - self["heading"] + 180) % 360 - 180

    def turn_to(self, heading: float) -> None:
        """Turn in place to `heading`, in degrees."""
        heading = self.unwrap_heading(heading)
        duration_s = 0.1 + abs(heading - self["heading"]) / 400
        for step_heading, pace in (((heading + self["heading"]) / 2, 0.3), (heading, 0)):
            self.add_keyframe(
                "stand",
                duration_s,
                {},
                "steady",
                self.position,
                heading=step_heading,
                pace=pace,
                phase=self["phase"] + 0.3,
            )

    def walk_to(self, target_position: FloorPoint, pace: float, should_stop: bool = True) -> None:
        """Walk or run at `pace` m/s, with a stride that matches the distance. Running adds an event."""
        start, heading = self.end_time_s, self.unwrap_heading(compute_bearing(self.position, target_position))
        distance = math.dist(self.position, target_position)
        action = "run" if pace >= MIN_RUNNING_SPEED else "walk"
        stride = self.proportions.height * (0.36 + 0.3 * pace)
        ramp = min(0.3 * pace, distance / 3)
        for distance_m, end_pace in (
            (ramp, pace),
            (distance - 2 * ramp, pace),
            (ramp, 0 if should_stop else pace),
        ):
            begin_pace = self["pace"]
            easing: Easing = "steady" if begin_pace and end_pace else "gravity" if end_pace else "braking"
            duration_s = 2 * distance_m / (begin_pace + end_pace)
            waypoint, phase = (
                offset_point(self.position, heading, distance_m),
                self["phase"] + distance_m / stride,
            )
            self.add_keyframe(
                action, duration_s, {}, easing, waypoint, heading=heading, pace=end_pace, phase=phase
            )
        if action == "run":
            self.events.append(GroundTruthEvent("running", (self.person_id,), start, self.end_time_s))

    def get_joints_at(self, time_s: float) -> tuple[Array, str]:
        """Return the joint positions and the action label at `time_s`."""
        key = bisect.bisect_right(self._times, max(time_s, 0.0))
        if key == len(self._times):
            return compute_joints(self._poses[-1], self.proportions, time_s), self._actions[-1]
        progress = (max(time_s, 0.0) - self._times[key - 1]) / (self._times[key] - self._times[key - 1])
        previous_pose, next_pose = self._poses[key - 1 : key + 1]
        pose = previous_pose + (next_pose - previous_pose) * _EASING_FUNCTIONS[self._easings[key]](progress)
        return compute_joints(pose, self.proportions, time_s), self._actions[key]

    def get_footprint(self) -> Array:
        """Return the floor points that the body passes over, which must stay free of furniture."""
        path = np.array(self._poses)[:, :2]
        steps = np.linspace(path[:-1], path[1:], 12).reshape(-1, 2)
        floor_positions = [self.get_joints_at(event.end_s)[0][:, ::2] for event in self.events]
        return np.concatenate([steps, *floor_positions, self.get_joints_at(self.end_time_s)[0][:, ::2]])

    def _get_foot_position(self, pose: Array) -> Array:
        return compute_joints(set_channels(pose, pace=0), self.proportions)[
            [ANKLE, ANKLE + RIGHT_SIDE_OFFSET], ::2
        ].mean(0)
