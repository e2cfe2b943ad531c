"""Randomized animations of gestures and of two-person interactions, both friendly and violent."""

from tools.synthetic.actor import Actor, GroundTruthEvent, Posture
from tools.synthetic.camera import FloorPoint, compute_bearing, offset_point

_STANDING: Posture = {}
_SIDE_SUFFIXES = ("_l", "_r")


def _sample_limb_angles(actor: Actor, side: str, **ranges: tuple[float, float]) -> dict[str, float]:
    """Sample each named angle from its range, for the side that the suffix `side` names."""
    return {name + side: actor.sample_uniform(*bounds) for name, bounds in ranges.items()}


def _get_approach_point(actor: Actor, other: FloorPoint, distance_m: float) -> FloorPoint:
    """Return the point `distance_m` from `other`, in the direction of `actor`."""
    return offset_point(other, compute_bearing(other, actor.position), distance_m)


def _sample_gait(actor: Actor, strides: float) -> dict[str, float]:
    return {"pace": actor.sample_uniform(0.5, 1.1), "phase": actor["phase"] + strides}


def _animate_gesture(actor: Actor) -> None:
    posture = {
        "twist": actor.sample_uniform(-20, 20),
        "stoop": actor.sample_uniform(-5, 15),
        "nod": actor.sample_uniform(-10, 25),
    }
    for side in _SIDE_SUFFIXES[:: actor.sample_sign()][: actor.rng.integers(1, 3)]:
        posture |= _sample_limb_angles(
            actor, side, shoulder=(0, 70), elbow=(10, 125), spread=(5, 45), forearm=(-40, 40)
        )
    actor.add_keyframe("chat", actor.sample_uniform(0.3, 0.9), posture, jitter_deg=4)


def animate_chat(first: Actor, second: Actor) -> None:
    """Both actors gesture for a few seconds."""
    end_time_s = first.end_time_s + first.sample_uniform(2.5, 4)
    for actor in (first, second):
        while actor.end_time_s < end_time_s:
            _animate_gesture(actor)
            actor.hold_pose(actor.sample_uniform(0, 0.7))


def animate_pointing(actor: Actor) -> None:
    """The actor points with one arm, once or twice."""
    for _ in range(actor.rng.integers(1, 3)):
        side = _SIDE_SUFFIXES[:: actor.sample_sign()][0]
        posture = _sample_limb_angles(actor, side, shoulder=(70, 120), elbow=(0, 20), spread=(0, 60))
        actor.add_keyframe(
            "point",
            actor.sample_uniform(0.3, 0.8),
            {**posture, "stoop": actor.sample_uniform(0, 12)},
            jitter_deg=3,
        )
        actor.hold_pose(actor.sample_uniform(0.4, 1.5))
        actor.add_keyframe("stand", actor.sample_uniform(0.4, 0.9), _STANDING)


def animate_exercise(actor: Actor) -> None:
    """The actor alternates between two random poses, as in clapping, stretching or shadowboxing."""
    poses = [
        _sample_limb_angles(
            actor, "_l", shoulder=(10, 160), elbow=(0, 120), spread=(0, 80), forearm=(-50, 20)
        )
        | _sample_limb_angles(
            actor, "_r", shoulder=(10, 160), elbow=(0, 120), spread=(0, 80), forearm=(-50, 20)
        )
        | _sample_limb_angles(actor, "", hip=(0, 30), knee=(5, 40), straddle=(2, 18))
        | {"twist": actor.sample_uniform(-30, 30), "stoop": actor.sample_uniform(-5, 25)}
        for _ in range(2)
    ]
    cycle_s = actor.sample_uniform(0.2, 0.6)
    for cycle in range(round(3 / cycle_s)):
        actor.add_keyframe("exercise", cycle_s, poses[cycle % 2], jitter_deg=5)
    actor.add_keyframe("stand", 0.6, _STANDING)


def animate_greeting(first: Actor, second: Actor) -> None:
    """The actors shake hands, give a high five or hand over an object."""
    is_high_five, cycle_count = first.rng.random() < 0.25, first.rng.integers(2, 9)
    cycle_s, swing_deg = first.sample_uniform(0.13, 0.3), first.sample_uniform(0, 14)
    for actor, other in ((first, second.position), (second, first.position)):
        held_pose = _sample_limb_angles(
            actor, "_r", shoulder=(110, 150) if is_high_five else (25, 65), elbow=(10, 60), forearm=(-30, 0)
        )
        held_pose |= {"stoop": actor.sample_uniform(0, 20), "hip_l": actor.sample_uniform(0, 25)}
        if actor.rng.random() < 0.25:
            held_pose |= _sample_limb_angles(actor, "_l", shoulder=(30, 85), elbow=(10, 50))
        start, position = actor.position, _get_approach_point(actor, other, actor.sample_uniform(0.8, 1.05))
        actor.add_keyframe(
            "greet",
            actor.sample_uniform(0.35, 0.8),
            held_pose,
            "smooth",
            position,
            3,
            **_sample_gait(actor, 0.4),
        )
        for cycle in range(1 if is_high_five else cycle_count):
            actor.add_keyframe(
                "greet",
                cycle_s,
                target_position=position,
                elbow_r=held_pose["elbow_r"] + swing_deg * (-1) ** cycle,
            )
        actor.add_keyframe("stand", actor.sample_uniform(0.4, 0.9), _STANDING, target_position=start)
        actor.hold_pose(0.6)


def animate_embrace(first: Actor, second: Actor) -> None:
    """The actors hug at a random speed, with rocking and pats on the back."""
    time_scale, held_s, sway_deg = (
        first.sample_uniform(0.6, 1.3),
        first.sample_uniform(0.8, 2.5),
        first.sample_uniform(0, 9),
    )
    midpoint = (first.position[0] + second.position[0]) / 2, (first.position[1] + second.position[1]) / 2
    turn_deg, cycle_count = first.sample_uniform(-25, 25), first.rng.integers(3, 9)
    for actor, direction in ((first, 1), (second, -1)):
        heading, held_pose = actor["heading"], {"stoop": actor.sample_uniform(0, 22), "nod": 15.0}
        open_pose: dict[str, float] = {}
        for side in _SIDE_SUFFIXES:
            open_pose |= _sample_limb_angles(actor, side, shoulder=(35, 115), spread=(15, 60), elbow=(10, 60))
            held_pose |= _sample_limb_angles(actor, side, spread=(5, 30), elbow=(15, 60), forearm=(-75, -45))
            held_pose["shoulder" + side] = open_pose["shoulder" + side]
        contact_point = offset_point(midpoint, heading + 180 - 25, actor.sample_uniform(0.11, 0.2))
        actor.add_keyframe(
            "hug",
            0.5 * time_scale,
            open_pose,
            "smooth",
            _get_approach_point(actor, midpoint, 0.36),
            **_sample_gait(actor, 0.4),
        )
        actor.add_keyframe(
            "hug", 0.5 * time_scale, held_pose, "braking", contact_point, 4, phase=actor["phase"] + 0.3
        )
        pat_angle_deg = actor.sample_uniform(-20, 25)
        for cycle in range(cycle_count):
            actor.add_keyframe(
                "hug",
                held_s / cycle_count,
                target_position=contact_point,
                lean=direction * sway_deg * (-1) ** (cycle // 2),
                heading=heading + turn_deg * cycle / cycle_count,
                forearm_r=held_pose["forearm_r"] + max(pat_angle_deg, 0) * (cycle % 2),
            )
        retreat_point = _get_approach_point(actor, midpoint, actor.sample_uniform(0.4, 0.85))
        actor.add_keyframe(
            "hug",
            0.5 * time_scale,
            open_pose,
            "smooth",
            _get_approach_point(actor, midpoint, 0.35),
            **_sample_gait(actor, -0.3),
        )
        actor.add_keyframe(
            "stand", 0.6 * time_scale, _STANDING, "braking", retreat_point, phase=actor["phase"] - 0.3
        )
        actor.hold_pose(0.5)


def animate_pat(first: Actor, second: Actor) -> None:
    """The first actor pats the second on the shoulder."""
    side, start = _SIDE_SUFFIXES[:: first.sample_sign()][0], first.position
    contact_pose = _sample_limb_angles(first, side, shoulder=(60, 95), elbow=(10, 45), spread=(0, 25))
    position = _get_approach_point(first, second.position, first.sample_uniform(0.5, 0.7))
    first.add_keyframe(
        "pat", first.sample_uniform(0.5, 0.9), contact_pose, "smooth", position, 3, **_sample_gait(first, 0.4)
    )
    for cycle in range(first.rng.integers(3, 8)):
        first.add_keyframe(
            "pat",
            0.22,
            contact_pose | {"elbow" + side: contact_pose["elbow" + side] + 14 * (cycle % 2)},
            target_position=position,
        )
    first.add_keyframe("stand", 0.8, _STANDING, target_position=start)
    while second.end_time_s < first.end_time_s - 0.5:
        _animate_gesture(second)


def _sample_strike(actor: Actor) -> tuple[Posture, Posture, float]:
    """Return the windup and strike postures, and the distance in meters between the pelvises at impact."""
    (side, other), strike_choice = _SIDE_SUFFIXES[:: actor.sample_sign()], actor.rng.random()
    twist_deg = actor.sample_uniform(15, 50) * (1 if side == "_l" else -1)
    other_arm_pose = _sample_limb_angles(actor, other, shoulder=(-20, 60), elbow=(20, 120), spread=(5, 40))
    lunge_pose = {
        "pitch": actor.sample_uniform(5, 28),
        "hip" + other: actor.sample_uniform(20, 60),
        "knee" + other: 30,
    }
    if strike_choice < 0.38:
        windup_pose = _sample_limb_angles(actor, side, shoulder=(-40, 70), elbow=(70, 135), spread=(10, 75))
        strike_pose = _sample_limb_angles(
            actor, side, shoulder=(80, 125), elbow=(0, 35), spread=(-10, 20), forearm=(-40, 0)
        )
        return (
            other_arm_pose | windup_pose | {"twist": -twist_deg},
            other_arm_pose | strike_pose | lunge_pose | {"twist": twist_deg},
            0.8,
        )
    if strike_choice < 0.68:
        arms = other_arm_pose | _sample_limb_angles(
            actor, side, shoulder=(-40, 50), elbow=(20, 100), spread=(10, 50)
        )
        windup_pose = _sample_limb_angles(actor, side, hip=(-15, 80), knee=(55, 115))
        strike_pose = _sample_limb_angles(actor, side, hip=(45, 95), knee=(0, 35), straddle=(0, 30))
        pitch_deg = actor.sample_uniform(5, 28)
        return arms | windup_pose, arms | strike_pose | {"pitch": -pitch_deg, "hip" + other: -pitch_deg}, 1.0
    windup_pose = _sample_limb_angles(actor, "", shoulder=(10, 60), elbow=(60, 120), spread=(8, 30))
    return windup_pose, _sample_limb_angles(actor, "", shoulder=(80, 115), elbow=(0, 20)) | lunge_pose, 0.62


def _sample_recoil(actor: Actor) -> Posture:
    arms = _sample_limb_angles(actor, "_l", shoulder=(0, 100), elbow=(10, 130), spread=(5, 55))
    arms |= _sample_limb_angles(actor, "_r", shoulder=(0, 100), elbow=(10, 130), spread=(5, 55))
    bend = actor.sample_uniform(-18, 35)
    torso_pose = {"pitch": bend, "stoop": 0.7 * bend, "nod": bend, "hip": max(1.6 * bend, 0), "knee": 25}
    return arms | torso_pose | {"twist": actor.sample_uniform(-45, 45), "lean": actor.sample_uniform(-15, 15)}


def animate_assault(first: Actor, second: Actor) -> None:
    """One actor strikes the other, who is unguarded and staggers back. Usually there is one strike."""
    start_s, time_scale = first.end_time_s, first.sample_uniform(0.8, 1.9)
    attacker, victim = first, second
    for _ in range(first.rng.choice([1, 1, 1, 2, 4])):
        windup_pose, strike_pose, distance_m = _sample_strike(attacker)
        strike_point, heading = (
            _get_approach_point(attacker, victim.position, distance_m),
            compute_bearing(attacker.position, victim.position),
        )
        wind_s, blow_s = (
            time_scale * first.sample_uniform(0.25, 0.45),
            time_scale * first.sample_uniform(0.12, 0.22),
        )
        ready_position = _get_approach_point(attacker, victim.position, distance_m + 0.2)
        approach_pose = {"heading": attacker.unwrap_heading(heading), **_sample_gait(attacker, 0.4)}
        attacker.add_keyframe("assault", wind_s, windup_pose, "smooth", ready_position, 5, **approach_pose)
        attacker.add_keyframe("assault", blow_s, strike_pose, "gravity", strike_point, 5)
        attacker.add_keyframe(
            "assault",
            time_scale * first.sample_uniform(0.05, 0.2),
            target_position=strike_point,
            jitter_deg=5,
        )
        attacker.add_keyframe(
            "assault",
            time_scale * first.sample_uniform(0.3, 0.5),
            _STANDING,
            target_position=ready_position,
            jitter_deg=8,
        )
        victim.hold_pose(wind_s + 0.8 * blow_s, "stand")
        direction, recoil_m = heading + first.sample_uniform(-25, 25), first.sample_uniform(0.05, 1.1)
        for fraction, duration_s in ((0.55, 0.28), (0.45, 0.45)):
            position = offset_point(victim.position, direction, recoil_m * fraction)
            victim.add_keyframe(
                "assault",
                time_scale * duration_s,
                _sample_recoil(victim),
                "steady",
                position,
                5,
                **_sample_gait(victim, -0.45),
            )
        for current_actor, other in ((first, second), (second, first)):
            current_actor.hold_pose(other.end_time_s - current_actor.end_time_s)
        if first.rng.random() < 0.6:
            attacker, victim = victim, attacker
    first.events.append(
        GroundTruthEvent("violence", (first.person_id, second.person_id), start_s, first.end_time_s)
    )
    for actor in (first, second):
        actor.add_keyframe("stand", first.sample_uniform(0.5, 1), _STANDING, target_position=actor.position)
        actor.hold_pose(0.6)


def animate_grapple(first: Actor, second: Actor) -> None:
    """The actors hold, push, swing and strike each other."""
    start_s, heading = first.end_time_s, compute_bearing(first.position, second.position)
    midpoint = (first.position[0] + second.position[0]) / 2, (first.position[1] + second.position[1]) / 2
    for _ in range(first.rng.integers(7, 14)):
        duration_s, gap = first.sample_uniform(0.2, 0.45), first.sample_uniform(0.22, 0.42)
        heading += first.sample_uniform(-40, 40)
        midpoint = offset_point(
            midpoint,
            compute_bearing(midpoint, (0, 0)) + first.sample_uniform(-130, 130),
            first.sample_uniform(0.05, 0.4),
        )
        for actor, direction in ((first, heading), (second, heading + 180)):
            pitch = actor.sample_uniform(-8, 40)
            hold_pose = {
                "pitch": pitch,
                "hip": 1.4 * max(pitch, 8),
                "knee": 30,
                "straddle": actor.sample_uniform(4, 18),
            }
            hold_pose |= {"twist": actor.sample_uniform(-35, 35), "roll": actor.sample_uniform(-14, 14)}
            for side in _SIDE_SUFFIXES:
                hold_pose |= _sample_limb_angles(
                    actor, side, shoulder=(40, 135), elbow=(15, 100), spread=(5, 55)
                )
            posture = (
                _sample_strike(actor)[:2][actor.rng.integers(2)] if actor.rng.random() < 0.3 else hold_pose
            )
            channels = {
                "heading": actor.unwrap_heading(direction),
                **_sample_gait(actor, 0.4 * actor.sample_sign()),
            }
            actor.add_keyframe(
                "grapple",
                duration_s,
                posture,
                "smooth",
                offset_point(midpoint, direction, -gap),
                6,
                **channels,
            )
    first.events.append(
        GroundTruthEvent("violence", (first.person_id, second.person_id), start_s, first.end_time_s)
    )
    for actor in (first, second):
        actor.add_keyframe("stand", 0.8, _STANDING, target_position=_get_approach_point(actor, midpoint, 0.6))
