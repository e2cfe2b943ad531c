"""Forward kinematics: converts a pose, a vector of named channels, to joint positions."""

import math
from dataclasses import dataclass

import numpy as np

from tools.synthetic.camera import Array

_PAIRED_CHANNELS = ("hip", "knee", "straddle", "shoulder", "elbow", "spread", "forearm")
_POSITION_CHANNELS = ("x", "z", "heading", "lift", "seat", "pace", "phase")
_TORSO_CHANNELS = ("pitch", "roll", "spin", "stoop", "lean", "twist", "nod")
POSE_CHANNELS = {
    name: i
    for i, name in enumerate(
        [*_POSITION_CHANNELS, *_TORSO_CHANNELS, *(n + s for n in _PAIRED_CHANNELS for s in ("_l", "_r"))]
    )
}
"""The index of each channel in a pose.

`x` and `z` are the pelvis position, `lift` is the gap under the body, and `seat` is the height of the surface
under the pelvis, all in meters. `pace` (m/s) and `phase` (strides) drive the gait. The others are in degrees:
`pitch`, `roll` and `spin` rotate the whole body, and `stoop`, `lean` and `twist` the chest. Limb angles are
forward, except `straddle`, `spread` and `forearm`, which are outward.
"""
POSTURE_CHANNELS = slice(len(_POSITION_CHANNELS), None)
MIN_RUNNING_SPEED = 2.4
"""In m/s."""

PELVIS, WAIST, CHEST, NECK, HEAD, CROWN, NAPE, FACE = range(8)
HIP, KNEE, ANKLE, TOE, SHOULDER, ELBOW, WRIST, HAND = range(8, 16)
RIGHT_SIDE_OFFSET = 8
"""Added to the index of a left limb joint to get the right one."""
_FLOOR_CLEARANCE_M = np.array(
    [0.11, 0.11, 0.11, 0.05, 0.1, 0.1, 0, 0.05, *[0.09, 0.055, 0.065, 0.03, 0.06, -1, -1, -1] * 2]
)
"""The minimum height of each joint. It is negative for the arms, which do not support the body."""


@dataclass(frozen=True, slots=True)
class BodyProportions:
    """Height in meters, girth relative to an average person, and gait parameters."""

    height: float = 1.75
    girth: float = 1.0
    arm_swing: float = 1.0
    """The relative amplitude of the arm swing when walking."""
    sway_phase: float = 0.0
    """The phase of the idle sway, in radians."""


def set_channels(pose: Array, **channels: float) -> Array:
    """Return a copy of `pose` with `channels` set. A paired channel without a side suffix sets both sides."""
    pose = pose.copy()
    for name, value in channels.items():
        for key in (name + "_l", name + "_r") if name in _PAIRED_CHANNELS else (name,):
            pose[POSE_CHANNELS[key]] = value
    return pose


def _create_rotation(axis: int, degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    if axis == 0:
        return np.array(((1, 0, 0), (0, cos, -sin), (0, sin, cos)))
    if axis == 1:
        return np.array(((cos, 0, sin), (0, 1, 0), (-sin, 0, cos)))
    return np.array(((cos, sin, 0), (-sin, cos, 0), (0, 0, 1)))


def _compute_bone_vector(forward: float, outward: float, length: float) -> tuple[float, float, float]:
    forward, outward = math.radians(forward), math.radians(outward)
    planar_length = length * math.cos(outward)
    return length * math.sin(outward), -planar_length * math.cos(forward), planar_length * math.sin(forward)


def _add_gait(channels: dict[str, float], proportions: BodyProportions) -> None:
    """Add the walking or running cycle to the joint angles, in place."""
    gait_amplitude = min(channels["pace"] / 1.3, 1.15)
    run = min(max((channels["pace"] - 1.9) / 1.0, 0.0), 1.0)
    cycle = 2 * math.pi * channels["phase"]
    for side, angle in (("_l", cycle), ("_r", cycle + math.pi)):
        sin = math.sin(angle)
        channels["hip" + side] += gait_amplitude * (7 + 21 * sin) + run * (17 + 13 * sin)
        channels["knee" + side] += (
            gait_amplitude * 7
            + run * 18
            + (52 * gait_amplitude**0.5 + 35 * run) * max(0, math.cos(angle + 0.45)) ** 2
        )
        channels["shoulder" + side] -= (
            17 * gait_amplitude * proportions.arm_swing + 22 * run
        ) * sin + 8 * run
        channels["elbow" + side] += gait_amplitude * (10 - 8 * sin) + 60 * run
    channels["pitch"] += 2 * gait_amplitude + 9 * run
    channels["twist"] += (4 * gait_amplitude + 6 * run) * math.sin(cycle)
    channels["lift"] += 0.08 * run * math.sin(cycle) ** 2


def compute_joints(pose: Array, proportions: BodyProportions, time_s: float = 0.0) -> Array:
    """Return the world position of every joint, in meters."""
    channels = dict(zip(POSE_CHANNELS, pose.tolist(), strict=True))
    if channels["pace"] > 0:
        _add_gait(channels, proportions)
    idle_sway = math.sin(1.1 * time_s + proportions.sway_phase) + 0.6 * math.sin(
        2.3 * time_s + 2 * proportions.sway_phase
    )
    body = (
        _create_rotation(1, channels["heading"])
        @ _create_rotation(0, channels["pitch"])
        @ _create_rotation(2, channels["roll"])
        @ _create_rotation(1, channels["spin"])
    )
    chest = (
        body
        @ _create_rotation(0, channels["stoop"] + idle_sway)
        @ _create_rotation(2, channels["lean"])
        @ _create_rotation(1, channels["twist"] + 2 * idle_sway)
    )
    head = chest @ _create_rotation(0, channels["nod"])
    points = np.zeros((HAND + RIGHT_SIDE_OFFSET + 1, 3))
    waist = points[WAIST] = 0.17 * body[:, 1]
    points[CHEST], points[NECK] = waist + 0.21 * chest[:, 1], waist + 0.37 * chest[:, 1]
    points[HEAD : FACE + 1] = (
        points[NECK]
        + np.array(((0, 0.125, 0.015), (0, 0.15, -0.012), (0, 0.03, -0.06), (0, 0.075, 0.04))) @ head.T
    )
    width_scale = proportions.girth**0.5
    for offset, side, out in ((0, "_l", -1), (RIGHT_SIDE_OFFSET, "_r", 1)):
        hip, shin, hip_abduction = (
            channels["hip" + side],
            channels["hip" + side] - channels["knee" + side],
            out * channels["straddle" + side],
        )
        foot = shin + 72 + 0.5 * min(max(channels["pitch"] - shin, -20), 35)
        leg = [
            (out * 0.082 * width_scale, -0.02, 0),
            _compute_bone_vector(hip, hip_abduction, 0.43),
            _compute_bone_vector(shin, hip_abduction / 2, 0.42),
        ]
        points[HIP + offset : TOE + offset + 1] = (
            np.cumsum([*leg, _compute_bone_vector(foot, out * 8, 0.15)], 0) @ body.T
        )
        upper, abduction_angle = channels["shoulder" + side], out * channels["spread" + side]
        forearm_angles = (
            upper + channels["elbow" + side],
            abduction_angle / 2 + out * channels["forearm" + side],
        )
        arm = [
            (out * 0.175 * width_scale, 0.285, 0),
            _compute_bone_vector(upper, abduction_angle, 0.29),
            _compute_bone_vector(*forearm_angles, 0.25),
            _compute_bone_vector(*forearm_angles, 0.1),
        ]
        points[SHOULDER + offset : HAND + offset + 1] = waist + np.cumsum(arm, 0) @ chest.T
    scale = proportions.height / 1.73
    points *= scale
    standing_offset = (_FLOOR_CLEARANCE_M * scale - points[:, 1]).max() + channels["lift"]
    points += (channels["x"], max(standing_offset, channels["seat"] + 0.1 * scale), channels["z"])
    np.maximum(points[:, 1], 0.03, out=points[:, 1])
    return points
