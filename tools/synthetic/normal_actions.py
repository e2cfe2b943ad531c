"""Animations of normal actions, which must raise no alarm. Each starts and ends standing unless stated."""

from tools.synthetic.actor import Actor, Posture
from tools.synthetic.camera import compute_bearing, offset_point

BENT = {"pitch": 62, "stoop": 22, "hip": 74, "knee": 18, "shoulder": 70, "nod": -15}
REACHING = {
    "pitch": 68,
    "stoop": 30,
    "hip": 112,
    "knee": 68,
    "shoulder_l": 55,
    "shoulder_r": 100,
    "elbow_l": 50,
}
CROUCHED = {"pitch": 28, "stoop": 18, "hip": 128, "knee": 135, "straddle": 14, "shoulder": 50, "elbow": 45}
KNEELING = {"pitch": 6, "hip": 18, "knee": 104, "shoulder": 12, "elbow": 25}
ON_ONE_KNEE = {
    "pitch": 14,
    "hip_l": 102,
    "knee_l": 92,
    "hip_r": 14,
    "knee_r": 98,
    "shoulder": 28,
    "elbow": 35,
}
TYING = {"pitch": 48, "stoop": 30, "hip_l": 150, "knee_l": 118, "hip_r": 80, "knee_r": 128, "shoulder": 85}
ON_ALL_FOURS = {"pitch": 74, "stoop": 8, "hip": 80, "knee": 98, "shoulder": 84, "elbow": 5, "nod": -25}
HALF_SEATED = {"pitch": 32, "stoop": 10, "hip": 92, "knee": 78, "shoulder": 30, "elbow": 30}
SEATED = {"pitch": -6, "stoop": 8, "hip": 80, "knee": 82, "straddle": 8, "shoulder": 14, "elbow": 55}
ON_THE_FLOOR = {
    "pitch": -16,
    "stoop": 20,
    "hip": 100,
    "knee": 62,
    "straddle": 10,
    "shoulder": -25,
    "spread": 18,
}
SUPINE = {"pitch": -88, "hip": 8, "knee": 12, "straddle": 6, "spread": 16, "elbow": 15, "nod": 10}
PRONE = {
    "pitch": 91,
    "hip": -4,
    "knee": 16,
    "straddle": 7,
    "shoulder": 150,
    "spread": 55,
    "elbow": 35,
    "nod": -12,
}
_STANDING: Posture = {}


def animate_standing(actor: Actor) -> None:
    """The actor gestures in place."""
    for _ in range(3):
        gesture = {
            "shoulder_r": actor.sample_uniform(0, 60),
            "elbow_r": actor.sample_uniform(10, 120),
            "twist": actor.sample_uniform(-25, 25),
        }
        actor.add_keyframe("stand", actor.sample_uniform(0.5, 1.2), gesture, jitter_deg=3)
        actor.hold_pose(actor.sample_uniform(0.1, 0.7))
    actor.add_keyframe("stand", 0.6, _STANDING)


def _animate_lower_and_rise(
    actor: Actor, action: str, posture: Posture, down_s: float, stay_s: float
) -> None:
    actor.add_keyframe(action, down_s, posture, jitter_deg=4)
    for _ in range(3):
        actor.add_keyframe(action, stay_s / 3, posture, jitter_deg=4)
    actor.add_keyframe("get_up", actor.sample_uniform(0.8, 1.5), _STANDING)


def animate_bend(actor: Actor) -> None:
    """The actor bends forward at the hips, and straightens up."""
    _animate_lower_and_rise(
        actor, "bend", BENT, actor.sample_uniform(0.6, 1.4), actor.sample_uniform(0.6, 2.5)
    )


def animate_pick_up(actor: Actor) -> None:
    """The actor reaches to the floor, and straightens up."""
    _animate_lower_and_rise(
        actor, "pick_up", REACHING, actor.sample_uniform(0.6, 1.2), actor.sample_uniform(0.3, 0.8)
    )


def animate_crouch(actor: Actor) -> None:
    """The actor squats, and stands up."""
    _animate_lower_and_rise(
        actor, "crouch", CROUCHED, actor.sample_uniform(0.6, 1.4), actor.sample_uniform(0.8, 3)
    )


def animate_kneel(actor: Actor) -> None:
    """The actor kneels or goes on all fours, and stands up."""
    actor.add_keyframe("kneel", actor.sample_uniform(0.9, 1.5), ON_ONE_KNEE, jitter_deg=3)
    actor.add_keyframe(
        "kneel",
        actor.sample_uniform(0.8, 1.2),
        KNEELING if actor.sample_sign() > 0 else ON_ALL_FOURS,
        target_position=actor.position,
    )
    actor.hold_pose(actor.sample_uniform(0.8, 2.5))
    actor.add_keyframe("get_up", 0.9, ON_ONE_KNEE, target_position=actor.position)
    actor.add_keyframe("get_up", actor.sample_uniform(0.9, 1.4), _STANDING)


def animate_shoe_tying(actor: Actor) -> None:
    """The actor ties a shoe on one knee, and stands up."""
    _animate_lower_and_rise(
        actor, "tie_shoe", TYING, actor.sample_uniform(0.9, 1.6), actor.sample_uniform(2, 4)
    )


def animate_jump(actor: Actor) -> None:
    """The actor jumps in place one to four times."""
    crouched_pose = {"pitch": 22, "hip": 62, "knee": 68, "shoulder": -30}
    for _ in range(actor.rng.integers(1, 5)):
        lift_m = actor.sample_uniform(0.12, 0.4)
        flight_s = (2 * lift_m / 9.81) ** 0.5
        actor.add_keyframe("jump", 0.25, crouched_pose, "braking")
        actor.add_keyframe("jump", 0.16, {"shoulder": 50}, "gravity")
        actor.add_keyframe(
            "jump",
            flight_s,
            {"shoulder": actor.sample_uniform(20, 160), "spread": 25},
            "braking",
            lift=lift_m,
        )
        actor.add_keyframe("jump", flight_s, {"knee": 15, "hip": 10}, "gravity", lift=0)
    actor.add_keyframe("jump", 0.2, crouched_pose, "braking")
    actor.add_keyframe("stand", 0.5, _STANDING)


def animate_wave(actor: Actor) -> None:
    """The actor waves one or both arms overhead."""
    arms = ("_r", "_l")[: actor.rng.integers(1, 3)]
    for cycle in range(actor.rng.integers(5, 10)):
        raised_arm_pose = {
            "shoulder": 150,
            "spread": 42 + 10 * (-1) ** cycle,
            "elbow": 25,
            "forearm": 28 * (-1) ** cycle - 15,
        }
        posture = {name + side: value for name, value in raised_arm_pose.items() for side in arms}
        actor.add_keyframe("wave", actor.sample_uniform(0.22, 0.35) if cycle else 0.6, posture)
    actor.add_keyframe("stand", 0.7, _STANDING)


def animate_sit_down(actor: Actor, seat_height_m: float, is_abrupt: bool = False) -> None:
    """The actor sits down on a seat that is 0.45 m behind the feet, and ends seated."""
    position = offset_point(actor.position, actor["heading"], -0.45)
    if is_abrupt:
        reclined_pose = {**SEATED, "pitch": -24, "hip": 74, "knee": 55, "spread": 25}
        actor.add_keyframe(
            "sit_hard",
            actor.sample_uniform(0.4, 0.6),
            {**SEATED, "pitch": 8, "hip": 92},
            "gravity",
            position,
            seat=seat_height_m - 0.04,
        )
        actor.add_keyframe("sit_hard", 0.25, reclined_pose, "braking", position, 4, seat=seat_height_m)
    else:
        actor.add_keyframe("sit", actor.sample_uniform(0.6, 1.1), HALF_SEATED, "gravity")
        actor.add_keyframe(
            "sit", actor.sample_uniform(0.5, 0.9), SEATED, "braking", position, 3, seat=seat_height_m
        )
    actor.hold_pose(0.1, "seated")


def animate_stand_up(actor: Actor) -> None:
    """The actor stands up from a seat."""
    feet = offset_point(actor.position, actor["heading"], 0.45)
    actor.add_keyframe(
        "get_up",
        actor.sample_uniform(0.5, 0.9),
        HALF_SEATED,
        "gravity",
        offset_point(actor.position, actor["heading"], 0.15),
    )
    actor.add_keyframe("get_up", actor.sample_uniform(0.5, 0.9), _STANDING, "braking", feet, seat=0)


def animate_recline(actor: Actor, depth_m: float) -> None:
    """The actor goes from sitting on the edge of a bed or sofa to lying along it, `depth_m` further in."""
    heading, position = actor["heading"], offset_point(actor.position, actor["heading"], -depth_m)
    legs_up = {"pitch": -42, "stoop": 15, "hip": 62, "knee": 45, "shoulder": -35, "elbow": 45, "spread": 20}
    actor.add_keyframe(
        "lie_down", actor.sample_uniform(0.8, 1.5), legs_up, "gravity", position, heading=heading + 70
    )
    resting_pose = {**SUPINE, "pitch": -83, "hip": 22, "knee": 28, "spin": actor.sample_uniform(-70, 70)}
    actor.add_keyframe(
        "lie_down", actor.sample_uniform(0.7, 1.5), resting_pose, "braking", position, 4, heading=heading + 90
    )
    actor.hold_pose(0.1, "rest")


def animate_lie_on_floor(actor: Actor) -> None:
    """The actor lies down deliberately, in stages and supported by the hands, and ends lying."""
    time_scale = actor.sample_uniform(0.8, 1.4)
    if actor.sample_sign() > 0:
        actor.add_keyframe("lie_floor", 1.1 * time_scale, ON_ONE_KNEE, jitter_deg=3)
        actor.add_keyframe(
            "lie_floor",
            time_scale,
            ON_ALL_FOURS,
            target_position=offset_point(actor.position, actor["heading"], 0.1),
            jitter_deg=3,
        )
        actor.hold_pose(actor.sample_uniform(0.1, 0.6))
        actor.add_keyframe(
            "lie_floor",
            1.3 * time_scale,
            PRONE,
            target_position=offset_point(actor.position, actor["heading"], 0.3),
            jitter_deg=5,
        )
    else:
        actor.add_keyframe("lie_floor", 1.1 * time_scale, CROUCHED, jitter_deg=3)
        actor.add_keyframe("lie_floor", time_scale, ON_THE_FLOOR, jitter_deg=3)
        actor.hold_pose(actor.sample_uniform(0.1, 0.8))
        actor.add_keyframe(
            "lie_floor",
            1.4 * time_scale,
            SUPINE,
            target_position=actor.position,
            jitter_deg=5,
            spin=actor.sample_uniform(-50, 50),
        )
    actor.hold_pose(0.1, "rest")


def animate_get_up(actor: Actor) -> None:
    """The actor stands up from lying on the floor."""
    time_scale = actor.sample_uniform(0.8, 1.5)
    actor.add_keyframe(
        "get_up",
        1.2 * time_scale,
        ON_THE_FLOOR if actor["pitch"] < 0 else ON_ALL_FOURS,
        target_position=actor.position,
        jitter_deg=3,
    )
    actor.add_keyframe(
        "get_up",
        time_scale,
        CROUCHED if actor["pitch"] < 0 else ON_ONE_KNEE,
        target_position=actor.position,
        jitter_deg=3,
    )
    actor.add_keyframe("get_up", time_scale, _STANDING)


def face_each_other(first: Actor, second: Actor) -> None:
    """Turn the actors toward each other, and pad their timelines to the same end time."""
    for current_actor, other in ((first, second), (second, first)):
        current_actor.turn_to(compute_bearing(current_actor.position, other.position))
    for current_actor, other in ((first, second), (second, first)):
        current_actor.hold_pose(other.end_time_s - current_actor.end_time_s, "stand")


def animate_handshake(first: Actor, second: Actor) -> None:
    """The actors shake hands. They must start about 0.9 m apart."""
    cycle_count = first.rng.integers(4, 9)
    for actor in (first, second):
        actor.add_keyframe(
            "handshake", 0.7, {"stoop": 8, "shoulder_r": 38, "elbow_r": 45, "forearm_r": -25, "spread_r": -8}
        )
        for cycle in range(cycle_count):
            actor.add_keyframe("handshake", 0.2, elbow_r=45 + 9 * (-1) ** cycle)
        actor.add_keyframe("stand", 0.7, _STANDING)


def animate_hug(first: Actor, second: Actor) -> None:
    """The actors hug. They must start about 0.9 m apart."""
    held_s = first.sample_uniform(0.5, 1.1)
    for actor, arms in ((first, 88), (second, 55)):
        start, contact_point = actor.position, offset_point(actor.position, actor["heading"] + 12, 0.31)
        actor.add_keyframe("hug", 0.6, {"shoulder": arms - 15, "spread": 38, "elbow": 25})
        held_pose = {"stoop": 8, "shoulder": arms, "spread": 12, "elbow": 25, "forearm": -65}
        actor.add_keyframe("hug", 0.7, held_pose, target_position=contact_point)
        for pitch_deg in (7, -4, 5):
            actor.add_keyframe("hug", held_s, target_position=contact_point, lean=pitch_deg)
        actor.add_keyframe("hug", 0.9, _STANDING, target_position=start)
