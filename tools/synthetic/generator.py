"""Generates random scenes from a seed."""

import math

import numpy as np

from tools.synthetic.background import render_background
from tools.synthetic.body_renderer import sample_outfit
from tools.synthetic.camera import Array, PinholeCamera, offset_point
from tools.synthetic.distractors import DISTRACTORS
from tools.synthetic.furniture import sample_clutter, sample_room
from tools.synthetic.scenarios import (
    FALL_SCENARIOS,
    FIGHT_SCENARIOS,
    NORMAL_SCENARIOS,
    ORIGIN,
    SCENARIOS,
    ScenarioContext,
)
from tools.synthetic.scene import Scene

ACTION_GROUPS = {
    "everyday": tuple(NORMAL_SCENARIOS),
    "fall": tuple(FALL_SCENARIOS),
    "violence": tuple(FIGHT_SCENARIOS),
    "running": ("run",),
    "nuisance": (*DISTRACTORS, "empty"),
}
_GROUP_PROBABILITIES = (0.45, 0.28, 0.12, 0.04, 0.11)
ACTIONS = tuple(action for group in ACTION_GROUPS.values() for action in group)


def _sample_camera(
    rng: np.random.Generator, size: tuple[int, int], figure: float | None, is_low: bool
) -> PinholeCamera:
    if figure is None:
        figure = rng.uniform(0.25, 0.9) if rng.random() < 0.6 else 0.08 * 6 ** rng.random()
    fov, height = rng.uniform(45, 95), rng.uniform(0.7, 2 if is_low else 4 if figure < 0.45 else 2.8)
    focal = max(size) / 2 / math.tan(math.radians(fov) / 2)
    distance = focal * 1.7 / (figure * size[1])
    heading = rng.uniform(0, 360)
    x, z = offset_point(ORIGIN, heading, -math.sqrt(max(distance**2 - (height - 0.8) ** 2, 1.6**2)))
    max_offset_m = max(0.0, 0.5 * distance * min(size) / focal - 1.0)
    target_point = offset_point(ORIGIN, heading + 90, rng.uniform(-0.8, 0.8) * max_offset_m)
    level = min(0.75 + rng.uniform(-0.6, 0.4) * max_offset_m, height)
    return PinholeCamera(
        size, (x, height, z), (target_point[0], level, target_point[1]), fov, rng.normal(0, 2)
    )


def generate_scene(
    seed: int,
    action: str | None = None,
    size: tuple[int, int] = (320, 240),
    background: Array | None = None,
    *,
    bystanders: int | None = None,
    figure: float | None = None,
    down_s: float | None = None,
) -> Scene:
    """Return a deterministic scene. Another `size` with the same aspect ratio gives the same content.

    Args:
        action: One of `ACTIONS` or `ACTION_GROUPS`, performed by person 0, with person 1 if it needs two.
        size: Image width and height, in pixels.
        background: An image that replaces the room.
        bystanders: The number of additional people.
        figure: The approximate height of a person at the origin, as a fraction of the image height.
        down_s: How long a person who falls or lies down stays down.
    """
    rng = np.random.default_rng(seed)
    action = action or str(rng.choice(list(ACTION_GROUPS), p=_GROUP_PROBABILITIES))
    if action in ACTION_GROUPS:
        action = str(rng.choice(ACTION_GROUPS[action]))
    if action not in ACTIONS:
        raise ValueError(f"Unknown action {action}: choose from {', '.join([*ACTION_GROUPS, *ACTIONS])}")
    camera = _sample_camera(rng, size, figure, is_low=action == "pass_close")
    context = ScenarioContext(rng, camera, down_s)
    if action in SCENARIOS:
        SCENARIOS[action](context)
    duration_s = max((actor.end_time_s + 0.5 for actor in context.actors), default=8.0)
    if bystanders is None:
        bystanders = (
            min(int(rng.choice(4, p=(0.6, 0.22, 0.11, 0.07))), 4 - len(context.actors))
            if context.actors
            else 0
        )
    for _ in range(bystanders):
        context.add_bystander(duration_s)
    furniture_corners = [
        corner[::2] for block in context.furniture_blocks for corner in (block.min_corner, block.max_corner)
    ]
    occupied_points = np.vstack(
        [ORIGIN, *furniture_corners, *(actor.get_footprint() for actor in context.actors)]
    )
    room = sample_room(rng, camera, occupied_points)
    blocks = context.furniture_blocks + (
        sample_clutter(rng, camera, room, occupied_points) if background is None else []
    )
    light = np.array([rng.normal(0, 0.45), 1, rng.normal(0, 0.45)])
    light /= np.linalg.norm(light)
    shadow = rng.uniform(0.08, 0.5)
    rendered_background = render_background(camera, room, blocks, light, shadow, background)
    dressed_actors = [(actor, sample_outfit(rng)) for actor in context.actors]
    overlays = [DISTRACTORS[action](rng)] if action in DISTRACTORS else []
    return Scene(action, duration_s, camera, rendered_background, dressed_actors, light, shadow, overlays)
