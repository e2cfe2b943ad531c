"""The demo scene: a person crosses a living room and falls. No seed generates it, so no model trains on it.

python -m tools.synthetic.demo resources/demo.mp4
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from tools.synthetic import event_actions
from tools.synthetic.actor import Actor
from tools.synthetic.background import Block, Room, Surface, render_background
from tools.synthetic.body_renderer import Outfit
from tools.synthetic.camera import Array, PinholeCamera
from tools.synthetic.furniture import create_furniture
from tools.synthetic.scene import Scene
from tools.synthetic.skeleton import BodyProportions
from tools.synthetic.video import write_video

DEMO_SIZE = (960, 540)
_SUPERSAMPLING = 2
_WEST, _EAST, _NORTH = -3.4, 3.2, 2.6
_WOOD = Surface((138, 98, 66), "grain", 0.05)
_WHITE = Surface((285, 283, 275), contrast=0.01)


def _create_north_wall_block(
    left: float, right: float, bottom: float, top: float, thickness_m: float, surface: Surface
) -> Block:
    return Block((left, bottom, _NORTH - thickness_m), (right, top, _NORTH), surface)


def _create_furnishings() -> list[Block]:
    window_surface, curtain = (
        Surface((250, 285, 315), contrast=0.04),
        Surface((196, 170, 128), "stripes", 0.1, 0.9),
    )
    blocks = [
        _create_north_wall_block(_WEST, _EAST, 0, 0.1, 0.02, _WHITE),
        Block((_EAST - 0.02, 0, -5), (_EAST, 0.1, _NORTH), _WHITE),
        Block((_WEST, 0, -5), (_WEST + 0.02, 0.1, _NORTH), _WHITE),
        _create_north_wall_block(-2.95, -1.9, 0, 2.12, 0.03, _WHITE),
        _create_north_wall_block(-2.87, -1.98, 0, 2.04, 0.04, Surface((168, 128, 90), "grain", 0.04)),
        _create_north_wall_block(-2.14, -2.03, 1.0, 1.03, 0.09, Surface((60, 60, 60))),
        _create_north_wall_block(-0.45, 1.25, 1.02, 2.2, 0.04, _WHITE),
        _create_north_wall_block(-0.38, 0.37, 1.09, 2.13, 0.05, window_surface),
        _create_north_wall_block(0.43, 1.18, 1.09, 2.13, 0.05, window_surface),
        _create_north_wall_block(-0.8, -0.42, 0.3, 2.32, 0.1, curtain),
        _create_north_wall_block(1.22, 1.6, 0.3, 2.32, 0.1, curtain),
        _create_north_wall_block(-0.9, 1.7, 2.32, 2.35, 0.12, _WOOD),
        Block((_EAST - 0.03, 1.25, -0.3), (_EAST, 1.95, 0.8), _WOOD),
        Block(
            (_EAST - 0.04, 1.3, -0.25),
            (_EAST, 1.9, 0.75),
            Surface((130, 170, 185), contrast=0.3, repeat_m=1.2),
        ),
        Block((-0.9, 0, -1.1), (2.0, 0.01, 1.2), Surface((150, 138, 122), "grain", 0.08, 0.8)),
        Block((-0.78, 0, -0.98), (1.88, 0.012, 1.08), Surface((214, 204, 186), "grain", 0.07, 0.8)),
    ]
    teal, ochre = Surface((92, 128, 134), "grain", 0.04, 0.6), Surface((222, 176, 84))
    return [
        *blocks,
        *create_furniture("sofa", (0.4, 1.55), 180, (teal, _WOOD, ochre)),
        *create_furniture(
            "lamp", (-1.25, 2.1), 180, (_WOOD, Surface((60, 58, 56)), Surface((300, 280, 225)))
        ),
        *create_furniture(
            "shelves", (2.45, 2.24), 180, (_WOOD, _WOOD, Surface((150, 112, 96), "books", 0.55, 1.45))
        ),
        *create_furniture("cabinet", (2.73, 0.25), 270, (_WHITE, _WOOD, _WOOD)),
        *create_furniture("chair", (2.6, 1.35), 270, (ochre, _WOOD, _WOOD)),
    ]


def _add_caption(image: Array, time_s: float) -> Array:
    image = cv2.resize(image, DEMO_SIZE, interpolation=cv2.INTER_AREA)
    text, font = "SYNTHETIC DEMO - drawn by LightAnomaly", cv2.FONT_HERSHEY_SIMPLEX
    (width, _), _ = cv2.getTextSize(text, font, 0.55, 1)
    image[-46:-14, 14 : width + 38] //= 4
    cv2.putText(image, text, (26, DEMO_SIZE[1] - 24), font, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return image


def create_demo_scene() -> Scene:
    """Return the scene of `resources/demo.mp4`."""
    size = DEMO_SIZE[0] * _SUPERSAMPLING, DEMO_SIZE[1] * _SUPERSAMPLING
    camera = PinholeCamera(size, (-1.3, 2.2, -4.3), (0.15, 0.8, 0.5), fov=64)
    walls = Block((_WEST, 0, -5), (_EAST, 2.7, _NORTH), Surface((216, 226, 222), contrast=0.012))
    room = Room(walls, Surface((186, 146, 106), "planks", 0.12, 1.4), _WHITE)
    light = np.array([-0.3, 0.87, -0.39])
    actor = Actor(0, BodyProportions(1.78, 1.08), np.random.default_rng(0), (-2.4, 1.9), 170)
    actor.hold_pose(0.6)
    actor.walk_to((-2.1, 0.1), 0.95, should_stop=False)
    actor.walk_to((-0.35, -0.3), 0.95, should_stop=False)
    event_actions.animate_fall(actor, "forward")
    event_actions.animate_staying_down(actor, 5)
    outfit = Outfit((226, 180, 150), (84, 66, 54), (178, 68, 58), (58, 72, 104), (48, 42, 40))
    background = render_background(camera, room, _create_furnishings(), light, 0.28)
    return Scene("demo", actor.end_time_s, camera, background, [(actor, outfit)], light, 0.28, [_add_caption])


def main() -> None:
    """Write the demo clip to the path on the command line."""
    parser = argparse.ArgumentParser(description="Draws the demo clip.")
    parser.add_argument("path", type=Path)
    scene = create_demo_scene()
    write_video(parser.parse_args().path, scene.render_frame, scene.duration_s, crf=23, preset="slow")


if __name__ == "__main__":
    main()
