"""Scenarios: functions that add actors and script their actions. The main action is at the origin."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tools.synthetic import event_actions, interactions, normal_actions
from tools.synthetic.actor import Actor
from tools.synthetic.background import Block
from tools.synthetic.camera import FloorPoint, PinholeCamera, compute_bearing, offset_point
from tools.synthetic.furniture import SEAT_HEIGHTS_M, sample_furniture
from tools.synthetic.skeleton import CHEST, BodyProportions

ORIGIN: FloorPoint = (0.0, 0.0)


class ScenarioContext:
    """The random generator, camera, actors and furniture of a scene that is being scripted."""

    def __init__(self, rng: np.random.Generator, camera: PinholeCamera, down_s: float | None = None) -> None:
        self.rng, self.camera = rng, camera
        self.actors: list[Actor] = []
        self.furniture_blocks: list[Block] = []
        self.down_s = rng.uniform(2.5, 5) if down_s is None else down_s
        self.half_view_width_m = (
            float(np.linalg.norm(camera.position)) * camera.size[0] / 2 / camera.focal_length_px
        )
        """The distance from the origin to the side of the view."""

    def sample_heading(self) -> float:
        """Return a random heading, in degrees."""
        return self.rng.uniform(0, 360)

    def sample_walking_speed(self) -> float:
        """Return a random walking speed, in m/s."""
        return self.rng.uniform(0.7, 1.6)

    def add_actor(self, position: FloorPoint, heading: float) -> Actor:
        """Add a standing actor with random proportions."""
        rng = self.rng
        proportions = BodyProportions(
            rng.uniform(1.5, 1.92), rng.uniform(0.85, 1.35), rng.uniform(0.3, 1.4), rng.uniform(0, 6)
        )
        self.actors.append(Actor(len(self.actors), proportions, rng, position, heading))
        return self.actors[-1]

    def add_arriving_actor(
        self, target_position: FloorPoint = ORIGIN, heading: float | None = None, should_stop: bool = True
    ) -> Actor:
        """Add an actor who walks to `target_position`, or already stands there."""
        heading = self.sample_heading() if heading is None else heading
        if should_stop and self.rng.random() < 0.35:
            actor = self.add_actor(target_position, heading)
            actor.hold_pose(self.rng.uniform(1.5, 2.5))
        else:
            pace = self.sample_walking_speed()
            actor = self.add_actor(
                offset_point(target_position, heading, -pace * self.rng.uniform(1.4, 2.4)), heading
            )
            actor.walk_to(target_position, pace, should_stop)
        return actor

    def add_seated_actor(self, furniture: str, is_abrupt: bool = False) -> Actor:
        """Add furniture that does not face away from the camera, and an actor who arrives and sits on it."""
        heading = 90 * round((self.camera.heading + 180 + self.rng.uniform(-75, 75)) / 90)
        self.furniture_blocks += sample_furniture(
            self.rng, furniture, offset_point(ORIGIN, heading, -0.25), heading
        )
        actor = self.add_arriving_actor(ORIGIN, heading + 180 + self.rng.uniform(-80, 80))
        actor.turn_to(heading)
        normal_actions.animate_sit_down(actor, SEAT_HEIGHTS_M[furniture], is_abrupt)
        return actor

    def sample_seat_name(self) -> str:
        """Return the name of a random piece of furniture to sit on."""
        return str(self.rng.choice(["chair", "chair", "sofa", "bed"]))

    def add_bystander(self, until_s: float) -> None:
        """Add an actor who does normal actions beside or behind the main action, until `until_s`."""
        side = self.camera.heading + self.rng.uniform(-110, 110)

        def sample_position() -> FloorPoint:
            return offset_point(
                ORIGIN,
                side + self.rng.uniform(-35, 35),
                self.rng.uniform(2, 2.6 + self.half_view_width_m / 2),
            )

        actor = self.add_actor(sample_position(), self.sample_heading())
        idle_actions = (
            normal_actions.animate_standing,
            normal_actions.animate_standing,
            normal_actions.animate_bend,
            normal_actions.animate_wave,
            normal_actions.animate_pick_up,
        )
        while actor.end_time_s < until_s:
            if self.rng.random() < 0.6:
                target_position = sample_position()
                actor.turn_to(compute_bearing(actor.position, target_position))
                actor.walk_to(target_position, self.sample_walking_speed())
            else:
                idle_actions[self.rng.integers(len(idle_actions))](actor)


def _script_crossing(context: ScenarioContext, is_running: bool) -> None:
    pace, heading = (
        context.rng.uniform(2.9, 5) if is_running else context.sample_walking_speed(),
        context.sample_heading(),
    )
    distance_m = pace * (context.rng.uniform(1.3, 2) if is_running else context.rng.uniform(2, 3))
    actor = context.add_actor(offset_point(ORIGIN, heading, -distance_m), heading)
    actor.walk_to(ORIGIN, pace, should_stop=False)
    actor.walk_to(offset_point(ORIGIN, heading + context.rng.uniform(-30, 30), distance_m), pace)


def _script_enter_and_leave(context: ScenarioContext) -> None:
    side = context.camera.heading + 90 * context.rng.choice([-1, 1])
    outside_point, inside_point = (
        offset_point(ORIGIN, side, context.half_view_width_m + distance_m)
        for distance_m in (1.0, -context.rng.uniform(0.2, 1.5))
    )
    actor = context.add_actor(outside_point, side + 180)
    actor.hold_pose(0.5)
    actor.walk_to(inside_point, context.sample_walking_speed())
    actor.hold_pose(context.rng.uniform(0.2, 1), "stand")
    exits_under_camera = context.rng.random() < 0.4 and context.half_view_width_m < 4
    target_position = context.camera.floor_position if exits_under_camera else outside_point
    actor.turn_to(compute_bearing(inside_point, target_position))
    actor.walk_to(target_position, context.sample_walking_speed())


def _script_close_pass(context: ScenarioContext) -> None:
    camera = context.camera
    nearest_point = offset_point(camera.floor_position, camera.heading, context.rng.uniform(0.5, 1.1))
    heading = camera.heading + context.rng.choice([-1, 1]) * context.rng.uniform(55, 125)
    actor = context.add_actor(offset_point(nearest_point, heading, -2.5), heading)
    actor.walk_to(offset_point(nearest_point, heading, 2.5), context.sample_walking_speed())


def _script_stationary_action(context: ScenarioContext, animate_action: Callable[[Actor], None]) -> None:
    actor = context.add_arriving_actor()
    animate_action(actor)
    actor.walk_to(
        offset_point(actor.position, actor["heading"] + context.rng.uniform(-50, 50), 0.9),
        context.sample_walking_speed(),
    )


def _script_sitting(context: ScenarioContext, is_abrupt: bool) -> None:
    actor = context.add_seated_actor(context.sample_seat_name(), is_abrupt)
    actor.hold_pose(context.rng.uniform(1.5, 3))
    if context.rng.random() < 0.5:
        normal_actions.animate_stand_up(actor)


def _script_lying_on_furniture(context: ScenarioContext) -> None:
    furniture = str(context.rng.choice(["bed", "sofa"]))
    actor = context.add_seated_actor(furniture)
    actor.hold_pose(context.rng.uniform(0, 0.8))
    normal_actions.animate_recline(actor, 0.35 if furniture == "bed" else 0.12)
    actor.hold_pose(context.down_s)


def _script_lying_on_floor(context: ScenarioContext, should_get_up: bool) -> None:
    actor = context.add_arriving_actor()
    normal_actions.animate_lie_on_floor(actor)
    if should_get_up:
        actor.reset_timeline()
        actor.hold_pose(context.rng.uniform(1, 2))
        normal_actions.animate_get_up(actor)
    else:
        actor.hold_pose(context.down_s)


def _script_meeting(context: ScenarioContext, animate_action: Callable[[Actor, Actor], None]) -> None:
    heading = context.camera.heading + 90 + context.rng.uniform(-65, 65)
    first, second = (
        context.add_arriving_actor(offset_point(ORIGIN, direction_deg, -0.45), direction_deg)
        for direction_deg in (heading, heading + 180)
    )
    normal_actions.face_each_other(first, second)
    animate_action(first, second)


def _script_approach(context: ScenarioContext, animate_action: Callable[[Actor, Actor], None]) -> None:
    """Two actors approach from any direction, and interact almost without a pause."""
    heading, gap = context.camera.heading + 90 + context.rng.normal(0, 35), context.rng.uniform(0.45, 0.7)
    first, second = (
        context.add_arriving_actor(offset_point(ORIGIN, direction_deg, -gap), direction_deg)
        for direction_deg in (heading, heading + 180)
    )
    for current_actor, other in ((first, second), (second, first)):
        current_actor.hold_pose(other.end_time_s - current_actor.end_time_s, "stand")
    animate_action(first, second)


def _script_crowd(context: ScenarioContext) -> None:
    """Several actors walk in adjacent lanes, in both directions."""
    heading, pace = context.sample_heading(), context.sample_walking_speed()
    for index in range(context.rng.integers(2, 8)):
        if index and context.rng.random() < 0.55:
            heading, pace = heading + 180 + context.rng.normal(0, 30), context.rng.uniform(0.8, 2.2)
        lane = offset_point(ORIGIN, heading + 90, 0.5 * ((index + 1) // 2) * (-1) ** index)
        before_s = context.rng.uniform(2, 2.8)
        actor = context.add_actor(offset_point(lane, heading, -pace * before_s), heading)
        actor.walk_to(offset_point(lane, heading, pace * (5 - before_s)), pace)


def _script_fall(context: ScenarioContext, direction: str | None = None, is_occluded: bool = False) -> None:
    direction = direction or str(context.rng.choice(event_actions.FALL_DIRECTIONS))
    heading = context.sample_heading()
    start = offset_point(ORIGIN, heading, {"forward": -0.9, "backward": 0.5}.get(direction, 0))
    actor = context.add_arriving_actor(
        start, heading, should_stop=context.rng.random() < (0.3 if direction == "forward" else 0.7)
    )
    event_actions.animate_fall(actor, direction)
    event_actions.animate_staying_down(actor, context.down_s)
    if is_occluded:
        x, _, z = actor.get_joints_at(actor.end_time_s)[0][CHEST]
        facing = compute_bearing((x, z), context.camera.floor_position)
        distance_m = min(1.15, 0.5 * math.dist((x, z), context.camera.floor_position))
        front = offset_point(
            offset_point((x, z), facing, distance_m), facing + 90, context.rng.uniform(-0.4, 0.4)
        )
        name = str(context.rng.choice(["cabinet", "desk", "table", "boxes"]))
        context.furniture_blocks += sample_furniture(context.rng, name, front, 90 * round(facing / 90))


def _script_fall_from_seat(
    context: ScenarioContext, furniture: str, animate_event: Callable[[Actor], None]
) -> None:
    actor = context.add_seated_actor(furniture)
    actor.reset_timeline()
    actor.hold_pose(context.rng.uniform(1.5, 3))
    animate_event(actor)
    event_actions.animate_staying_down(actor, context.down_s)


def _script_fall_from_bed(context: ScenarioContext, is_slow: bool) -> None:
    if context.rng.random() < 0.5:
        _script_fall_from_seat(
            context, "bed", event_actions.animate_slide if is_slow else event_actions.animate_topple
        )
        return
    actor = context.add_seated_actor("bed")
    outward = actor["heading"]
    normal_actions.animate_recline(actor, 0.3)
    actor.reset_timeline()
    actor.hold_pose(context.rng.uniform(1, 2))
    event_actions.animate_roll_off(actor, outward, 0.45, is_slow)
    event_actions.animate_staying_down(actor, context.down_s)


Scenario = Callable[[ScenarioContext], None]
NORMAL_SCENARIOS: dict[str, Scenario] = {
    "walk": partial(_script_crossing, is_running=False),
    "enter_leave": _script_enter_and_leave,
    "pass_close": _script_close_pass,
    "stand": partial(_script_stationary_action, animate_action=normal_actions.animate_standing),
    "bend": partial(_script_stationary_action, animate_action=normal_actions.animate_bend),
    "pick_up": partial(_script_stationary_action, animate_action=normal_actions.animate_pick_up),
    "crouch": partial(_script_stationary_action, animate_action=normal_actions.animate_crouch),
    "kneel": partial(_script_stationary_action, animate_action=normal_actions.animate_kneel),
    "tie_shoe": partial(_script_stationary_action, animate_action=normal_actions.animate_shoe_tying),
    "jump": partial(_script_stationary_action, animate_action=normal_actions.animate_jump),
    "wave": partial(_script_stationary_action, animate_action=normal_actions.animate_wave),
    "sit": partial(_script_sitting, is_abrupt=False),
    "sit_hard": partial(_script_sitting, is_abrupt=True),
    "lie_down": _script_lying_on_furniture,
    "lie_floor": partial(_script_lying_on_floor, should_get_up=False),
    "get_up": partial(_script_lying_on_floor, should_get_up=True),
    "handshake": partial(_script_meeting, animate_action=normal_actions.animate_handshake),
    "hug": partial(_script_meeting, animate_action=normal_actions.animate_hug),
    "point": partial(_script_stationary_action, animate_action=interactions.animate_pointing),
    "exercise": partial(_script_stationary_action, animate_action=interactions.animate_exercise),
    "chat": partial(_script_approach, animate_action=interactions.animate_chat),
    "greet": partial(_script_approach, animate_action=interactions.animate_greeting),
    "embrace": partial(_script_approach, animate_action=interactions.animate_embrace),
    "pat": partial(_script_approach, animate_action=interactions.animate_pat),
    "throng": _script_crowd,
}
FALL_SCENARIOS: dict[str, Scenario] = {
    **{
        f"fall_{direction}": partial(_script_fall, direction=direction)
        for direction in event_actions.FALL_DIRECTIONS
    },
    "fall_hidden": partial(_script_fall, is_occluded=True),
    "fall_chair": partial(
        _script_fall_from_seat, furniture="chair", animate_event=event_actions.animate_topple
    ),
    "fall_bed": partial(_script_fall_from_bed, is_slow=False),
    "slide_chair": partial(
        _script_fall_from_seat, furniture="chair", animate_event=event_actions.animate_slide
    ),
    "slide_bed": partial(_script_fall_from_bed, is_slow=True),
}
FIGHT_SCENARIOS: dict[str, Scenario] = {
    "fight": partial(_script_meeting, animate_action=event_actions.animate_fight),
    **{
        blow: partial(_script_meeting, animate_action=partial(event_actions.animate_fight, blow=blow))
        for blow in ("punch", "kick", "push")
    },
    "assault": partial(_script_approach, animate_action=interactions.animate_assault),
    "grapple": partial(_script_approach, animate_action=interactions.animate_grapple),
}
SCENARIOS: dict[str, Scenario] = {
    **NORMAL_SCENARIOS,
    **FALL_SCENARIOS,
    **FIGHT_SCENARIOS,
    "run": partial(_script_crossing, is_running=True),
}
