"""Animations of falls and fights. Each adds its ground-truth event to the actor."""

import math

from tools.synthetic.actor import Actor, GroundTruthEvent, Posture
from tools.synthetic.camera import FloorPoint, compute_bearing, offset_point
from tools.synthetic.normal_actions import KNEELING, ON_THE_FLOOR, PRONE, SUPINE

FALL_DIRECTIONS = ("forward", "backward", "sideways", "collapse")
_GUARD_POSTURE = {
    "pitch": 8,
    "hip_l": 32,
    "knee": 24,
    "hip_r": 4,
    "straddle": 8,
    "shoulder": 38,
    "elbow": 105,
}


def _sample_side_posture(actor: Actor, side: int) -> Posture:
    flexion_deg = actor.sample_uniform(10, 60)
    return {
        "roll": 86 * side,
        "hip": flexion_deg,
        "knee": 1.3 * flexion_deg,
        "stoop": 12,
        "shoulder": 70,
        "elbow": 40,
    }


def _animate_impact(actor: Actor, start_s: float) -> None:
    """Add the fall event, and animate the rebound of the limbs."""
    actor.events.append(GroundTruthEvent("fall", (actor.person_id,), start_s, actor.end_time_s))
    knees = actor["knee_l"], actor["knee_r"]
    bounce_pose = {
        "knee_l": knees[0] + actor.sample_uniform(5, 35),
        "knee_r": knees[1] + actor.sample_uniform(0, 20),
    }
    actor.add_keyframe("fallen", 0.13, None, "braking", actor.position, 3, lift=0.025, **bounce_pose)
    actor.add_keyframe(
        "fallen", 0.22, None, "gravity", actor.position, 3, lift=0, knee_l=knees[0], knee_r=knees[1]
    )
    actor.add_keyframe("fallen", 0.6, None, "braking", actor.position, 4)


def animate_fall(actor: Actor, direction: str) -> None:
    """The actor falls in one of `FALL_DIRECTIONS` from standing or walking, and ends lying."""
    start_s, heading, pace, side = actor.end_time_s, actor["heading"], actor["pace"], actor.sample_sign()
    time_scale = actor.sample_uniform(0.8, 1.3)
    tipping_pose: Posture
    if direction == "forward":
        tipping_pose = {
            "pitch": 26,
            "hip_l": 55,
            "knee": 38,
            "hip_r": 12,
            "shoulder": 55,
            "spread": 22,
            "elbow": 35,
        }
        midfall_pose: Posture = {
            "pitch": 62,
            "hip": actor.sample_uniform(20, 55),
            "knee": 48,
            "shoulder": 105,
            "spread": 25,
            "elbow": 25,
        }
        lying_pose, fall_heading, fall_distance_m = (
            {**PRONE, "spin": actor.sample_uniform(-35, 35)},
            heading,
            0.85,
        )
    elif direction == "backward":
        tipping_pose = {
            "pitch": -13,
            "stoop": 12,
            "hip_l": 35,
            "hip_r": 12,
            "knee": 38,
            "shoulder": 55,
            "spread": 40,
        }
        midfall_pose = {
            "pitch": -42,
            "stoop": 22,
            "hip": 55,
            "knee": 48,
            "shoulder": actor.sample_uniform(-40, 70),
            "spread": 40,
        }
        lying_pose, fall_heading, fall_distance_m = (
            {**SUPINE, "spread": 45, "spin": actor.sample_uniform(-25, 25)},
            heading + 180,
            0.7,
        )
    elif direction == "sideways":
        tipping_pose = {"roll": 17 * side, "lean": 8 * side, "hip": 18, "knee": 34, "spread": 40}
        midfall_pose = {
            "roll": 54 * side,
            "lean": -10 * side,
            "hip": 32,
            "knee": 55,
            "spread": 50,
            "shoulder": 40,
        }
        lying_pose, fall_heading, fall_distance_m = (
            dict(_sample_side_posture(actor, side)),
            heading + 90 * side,
            0.75,
        )
    else:
        tipping_pose = {"pitch": 10, "stoop": 16, "nod": 30, "hip": 42, "knee": 62, "roll": 4 * side}
        midfall_pose = {
            **KNEELING,
            "pitch": 22,
            "stoop": 25,
            "nod": 30,
            "hip": 72,
            "knee": 128,
            "roll": 20 * side,
        }
        lying_pose, fall_heading, fall_distance_m = (
            {**_sample_side_posture(actor, side), "spin": actor.sample_uniform(-20, 45)},
            heading + 70 * side,
            0.35,
        )
    turn_deg = actor.sample_uniform(-20, 20)

    def get_next_position(fraction: float, duration_s: float) -> FloorPoint:
        return offset_point(
            offset_point(actor.position, fall_heading, fall_distance_m * fraction), heading, pace * duration_s
        )

    actor.add_keyframe(
        "fall",
        0.4 * time_scale,
        tipping_pose,
        "gravity",
        get_next_position(0.25, 0.22),
        5,
        phase=actor["phase"] + 0.2,
    )
    actor.add_keyframe(
        "fall",
        0.27 * time_scale,
        midfall_pose,
        "steady",
        get_next_position(0.5, 0.1),
        7,
        heading=heading + turn_deg / 2,
    )
    actor.add_keyframe(
        "fall",
        0.2 * time_scale,
        lying_pose,
        "steady",
        get_next_position(0.25, 0.03),
        7,
        heading=heading + turn_deg,
    )
    _animate_impact(actor, start_s)


def animate_topple(actor: Actor) -> None:
    """The actor falls from sitting on a chair or the edge of a bed."""
    start_s, heading, side = actor.end_time_s, actor["heading"], actor.sample_sign()
    slumped_pose = {
        "pitch": 28,
        "stoop": 25,
        "nod": 25,
        "roll": 16 * side,
        "hip": 108,
        "knee": 88,
        "shoulder": 45,
    }
    actor.add_keyframe(
        "fall",
        actor.sample_uniform(0.5, 0.9),
        slumped_pose,
        "gravity",
        offset_point(actor.position, heading, 0.12),
        4,
    )
    lying_pose = PRONE if actor.sample_sign() > 0 else _sample_side_posture(actor, side)
    position = offset_point(actor.position, heading + 20 * side, 0.75)
    actor.add_keyframe("fall", actor.sample_uniform(0.45, 0.65), lying_pose, "gravity", position, 7, seat=0)
    _animate_impact(actor, start_s)


def animate_roll_off(actor: Actor, outward: float, distance_m: float, is_slow: bool = False) -> None:
    """The actor rolls off a bed whose edge is `distance_m` away in the heading `outward`."""
    side = 1 if math.sin(math.radians(outward - actor["heading"])) > 0 else -1
    edge = offset_point(actor.position, outward, distance_m)
    actor.add_keyframe(
        "rest",
        actor.sample_uniform(0.9, 1.6),
        target_position=edge,
        spin=80 * side,
        hip=30,
        knee=45,
        shoulder=60,
    )
    start_s, position = actor.end_time_s, offset_point(edge, outward, 0.5)
    duration_s = actor.sample_uniform(2, 4) if is_slow else actor.sample_uniform(0.45, 0.65)
    lying_pose = {**SUPINE, "spin": side * actor.sample_uniform(100, 185)}
    actor.add_keyframe("slide" if is_slow else "fall", duration_s, lying_pose, "gravity", position, 5, seat=0)
    _animate_impact(actor, start_s)


def animate_slide(actor: Actor) -> None:
    """The actor slides slowly from sitting on a bed or chair to lying on the floor in front of it."""
    start_s, heading, time_scale, side = (
        actor.end_time_s,
        actor["heading"],
        actor.sample_uniform(0.8, 1.6),
        actor.sample_sign(),
    )
    slumped_pose = {
        "pitch": -34,
        "stoop": 22,
        "nod": 25,
        "hip": 36,
        "knee": 48,
        "shoulder": -25,
        "elbow": 50,
        "spread": 22,
    }
    actor.add_keyframe(
        "slide", 1.3 * time_scale, slumped_pose, "smooth", offset_point(actor.position, heading, 0.22), 3
    )
    propped_pose = {**ON_THE_FLOOR, "pitch": -32, "hip": 72, "knee": 32, "nod": 25}
    actor.add_keyframe(
        "slide",
        1.2 * time_scale,
        propped_pose,
        "smooth",
        offset_point(actor.position, heading, 0.35),
        3,
        seat=0,
    )
    lying_pose = {**SUPINE, "hip": 25, "knee": 40, "spin": actor.sample_uniform(-60, 60)}
    actor.add_keyframe(
        "slide",
        1.3 * time_scale,
        lying_pose,
        "smooth",
        offset_point(actor.position, heading, 0.15),
        5,
        heading=heading + 75 * side,
    )
    actor.events.append(GroundTruthEvent("fall", (actor.person_id,), start_s, actor.end_time_s))
    actor.hold_pose(0.1, "fallen")


def animate_staying_down(actor: Actor, duration_s: float) -> None:
    """The actor lies in place for `duration_s`, with small movements."""
    end_time_s = actor.end_time_s + duration_s
    while actor.end_time_s < end_time_s:
        actor.add_keyframe(
            "fallen",
            min(actor.sample_uniform(1, 2.5), end_time_s - actor.end_time_s),
            target_position=actor.position,
            jitter_deg=actor.sample_uniform(0, 2.5),
        )


def _animate_strike(attacker: Actor, victim: Actor, blow: str) -> None:
    hand, other = ("_l", "_r")[:: attacker.sample_sign()]
    twist_deg, heading = 32 if hand == "_l" else -32, compute_bearing(attacker.position, victim.position)
    recoil_pose: Posture
    if blow == "punch":
        windup_pose = {**_GUARD_POSTURE, "twist": -twist_deg, "shoulder" + hand: -15, "spread" + hand: 35}
        strike_pose = {
            **_GUARD_POSTURE,
            "pitch": 18,
            "twist": twist_deg,
            "shoulder" + hand: 112,
            "elbow" + hand: 5,
        }
        recoil_pose, recoil_offset = (
            {**_GUARD_POSTURE, "pitch": -12, "stoop": -14, "nod": -28, "twist": twist_deg, "shoulder": 70},
            0.3,
        )
    elif blow == "kick":
        windup_pose = {**_GUARD_POSTURE, "hip" + hand: 62, "knee" + hand: 105, "hip" + other: 10}
        strike_pose = {
            "pitch": -20,
            "hip" + hand: 72,
            "knee" + hand: 8,
            "hip" + other: -16,
            "spread": 42,
            "elbow": 60,
        }
        recoil_pose, recoil_offset = (
            {"pitch": 36, "stoop": 24, "hip": 62, "knee": 38, "shoulder": 45, "elbow": 70},
            0.45,
        )
    else:
        windup_pose = {**_GUARD_POSTURE, "shoulder": 15, "elbow": 115}
        strike_pose = {**_GUARD_POSTURE, "pitch": 24, "hip_l": 55, "shoulder": 108, "elbow": 6}
        recoil_pose, recoil_offset = (
            {"pitch": -17, "hip_l": 25, "hip_r": -28, "knee": 22, "shoulder": 65, "spread": 45},
            0.85,
        )
    wind_s, blow_s, back_s = (
        attacker.sample_uniform(0.2, 0.42),
        attacker.sample_uniform(0.12, 0.2),
        attacker.sample_uniform(0.25, 0.45),
    )
    strike_point = offset_point(victim.position, heading, -0.8 if blow != "push" else -0.68)
    approach_pose = {
        "heading": attacker.unwrap_heading(heading),
        "pace": 0.7,
        "phase": attacker["phase"] + 0.5,
    }
    attacker.add_keyframe(
        blow, wind_s, windup_pose, "smooth", offset_point(strike_point, heading, -0.15), 5, **approach_pose
    )
    attacker.add_keyframe(blow, blow_s, strike_pose, "gravity", strike_point, 5)
    attacker.add_keyframe(blow, back_s, _GUARD_POSTURE, "smooth", strike_point, 6)
    victim.add_keyframe(
        "fight",
        wind_s + blow_s,
        _GUARD_POSTURE,
        "smooth",
        victim.position,
        7,
        heading=victim.unwrap_heading(heading + 180),
    )
    recoil_position = offset_point(
        victim.position,
        heading + victim.sample_uniform(-35, 35),
        recoil_offset * victim.sample_uniform(0.6, 1.2),
    )
    victim.add_keyframe(
        "fight", back_s, recoil_pose, "braking", recoil_position, 7, pace=0.8, phase=victim["phase"] - 0.6
    )


def animate_fight(first: Actor, second: Actor, blow: str | None = None) -> None:
    """The actors exchange several strikes, or one if `blow` is "punch", "kick" or "push"."""
    start_s = first.end_time_s
    for _ in range(1 if blow else first.rng.integers(4, 9)):
        # The actor further from the origin usually strikes, which keeps both in view.
        victim, attacker = sorted(
            (first, second), key=lambda a: math.hypot(*a.position) + a.sample_uniform(0, 1)
        )
        _animate_strike(attacker, victim, blow or str(first.rng.choice(["punch", "punch", "kick", "push"])))
    first.events.append(
        GroundTruthEvent("violence", (first.person_id, second.person_id), start_s, first.end_time_s)
    )
    for actor in (first, second):
        actor.add_keyframe("stand", 0.8, {}, target_position=actor.position)
