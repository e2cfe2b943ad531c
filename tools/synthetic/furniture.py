"""Furniture made of blocks, and random rooms and yards."""

import math
from collections.abc import Sequence

import numpy as np

from tools.synthetic.background import PATTERNS, Block, Room, Surface
from tools.synthetic.body_renderer import sample_color
from tools.synthetic.camera import Array, FloorPoint, PinholeCamera, offset_point

SEAT_HEIGHTS_M = {"chair": 0.45, "sofa": 0.43, "bed": 0.52}
_Part = tuple[float, float, float, float, float, float, int]


def _create_legs(half_width: float, depth: float, height: float) -> list[_Part]:
    return [
        (x, x + 0.05, 0, height, z, z + 0.05, 1)
        for x in (-half_width, half_width - 0.05)
        for z in (0, depth - 0.05)
    ]


# Each part is left, right, bottom, top, front and back in meters from the middle of the front edge, and a
# surface index.
FURNITURE_PARTS: dict[str, list[_Part]] = {
    "chair": [
        (-0.23, 0.23, 0.4, 0.45, 0, 0.45, 0),
        (-0.23, 0.23, 0.45, 0.92, 0.42, 0.46, 0),
        *_create_legs(0.23, 0.45, 0.4),
    ],
    "sofa": [
        (-1.0, 1.0, 0.06, 0.3, 0.02, 0.85, 0),
        (-0.98, -0.01, 0.3, 0.43, 0, 0.7, 0),
        (0.01, 0.98, 0.3, 0.43, 0, 0.7, 0),
        (-1.0, 1.0, 0.3, 0.85, 0.68, 0.88, 0),
        (-1.16, -1.0, 0.06, 0.6, 0, 0.88, 0),
        (1.0, 1.16, 0.06, 0.6, 0, 0.88, 0),
        (0.55, 0.93, 0.43, 0.74, 0.56, 0.68, 2),
        *_create_legs(1.1, 0.85, 0.06),
    ],
    "bed": [
        (-1.02, 1.02, 0.12, 0.3, 0.02, 1.18, 1),
        (-1.0, 1.0, 0.3, 0.52, 0, 1.2, 0),
        (-1.08, -1.02, 0, 0.95, 0, 1.2, 1),
        (-0.98, -0.62, 0.52, 0.59, 0.2, 0.95, 2),
        *_create_legs(1.02, 1.18, 0.12),
    ],
    "table": [
        (-0.65, 0.65, 0.7, 0.75, 0, 0.8, 1),
        (-0.3, 0, 0.75, 0.82, 0.2, 0.45, 2),
        *_create_legs(0.6, 0.78, 0.7),
    ],
    "desk": [
        (-0.7, 0.7, 0.7, 0.74, 0, 0.65, 1),
        (0.25, 0.68, 0, 0.7, 0.02, 0.63, 0),
        (-0.7, -0.66, 0, 0.7, 0.02, 0.63, 1),
        (-0.35, 0.2, 0.82, 1.15, 0.45, 0.49, 2),
    ],
    "cabinet": [(-0.5, 0.5, 0, 0.8, 0.01, 0.45, 0), (-0.52, 0.52, 0.8, 0.83, 0, 0.46, 1)],
    "shelves": [(-0.5, 0.5, 0, 1.9, 0.01, 0.35, 1), (-0.45, 0.45, 0.08, 1.85, 0, 0.02, 2)],
    "boxes": [(-0.3, 0.3, 0, 0.4, 0, 0.45, 0), (-0.2, 0.15, 0.4, 0.65, 0.05, 0.4, 2)],
    "lamp": [
        (-0.02, 0.02, 0, 1.4, 0.13, 0.17, 1),
        (-0.15, 0.15, 1.4, 1.68, 0, 0.3, 2),
        (-0.12, 0.12, 0, 0.03, 0.03, 0.27, 1),
    ],
    "post": [(-0.12, 0.12, 0, 3.0, 0, 0.24, 1)],
    "bag": [(-0.2, 0.2, 0, 0.28, 0, 0.25, 2)],
    "rug": [(-1.1, 1.1, 0, 0.01, 0, 1.5, 2)],
}
_TALL_FURNITURE = ("shelves", "lamp", "post")


def create_furniture(
    name: str, front: FloorPoint, heading: float, surfaces: Sequence[Surface]
) -> list[Block]:
    """Return the blocks of a piece of furniture.

    `heading` is the direction it faces, a multiple of 90 degrees.
    """
    blocks = []
    for left, right, bottom, top, near_z, far, surface in FURNITURE_PARTS[name]:
        a, b = (
            offset_point(offset_point(front, heading + 90, x), heading, -z)
            for x, z in ((left, near_z), (right, far))
        )
        low, high = (min(a[0], b[0]), bottom, min(a[1], b[1])), (max(a[0], b[0]), top, max(a[1], b[1]))
        blocks.append(Block(low, high, surfaces[surface]))
    return blocks


def sample_surface(rng: np.random.Generator, contrast: float = 0.3, low: float = 0.15) -> Surface:
    """Return a random material. `low` is the minimum HSV value of its color."""
    pattern = PATTERNS[rng.integers(len(PATTERNS))]
    return Surface(
        sample_color(rng, 0.55, low), pattern, 0.02 + contrast * rng.random() ** 2, rng.uniform(0.7, 2.5)
    )


def sample_furniture(rng: np.random.Generator, name: str, front: FloorPoint, heading: float) -> list[Block]:
    """Return the blocks of a piece of furniture with random materials."""
    return create_furniture(
        name, front, heading, [sample_surface(rng, contrast) for contrast in (0.25, 0.1, 0.7)]
    )


def sample_room(rng: np.random.Generator, camera: PinholeCamera, occupied_points: Array) -> Room:
    """Return a random room or yard that contains the camera and `occupied_points`."""
    is_outdoors = rng.random() < 0.3
    floor_points = np.vstack([occupied_points, camera.floor_position])
    margins = rng.uniform(0.5, 14 if is_outdoors else 2.2, (2, 2))
    (left, near_z), (right, far) = floor_points.min(0) - margins[0], floor_points.max(0) + margins[1]
    height = max(rng.uniform(2.4, 6 if is_outdoors else 3.2), float(camera.position[1]) + 0.2)
    walls = Block(
        (left, 0, near_z), (right, height, far), sample_surface(rng, 0.4 if is_outdoors else 0.15, 0.4)
    )
    ceiling_surface = Surface((215, 230, 255) if is_outdoors else sample_color(rng, 0.1, 0.7))
    return Room(walls, sample_surface(rng, 0.4, 0.25), ceiling_surface)


def _sample_wall_fixtures(rng: np.random.Generator, room: Room) -> list[Block]:
    """Return random doors, windows and paintings."""
    blocks = []
    for _ in range(rng.integers(6, 16)):
        low, high = list(room.walls.min_corner), list(room.walls.max_corner)
        long_axis, facing = (0, 2) if rng.random() < 0.5 else (2, 0)
        low[long_axis] = rng.uniform(low[long_axis], high[long_axis])
        high[long_axis] = low[long_axis] + rng.uniform(0.4, 1.5)
        wall = (low, high)[rng.integers(2)][facing]
        low[facing], high[facing] = wall - rng.uniform(0.02, 0.06), wall + rng.uniform(0.02, 0.06)
        bottom = 0 if rng.random() < 0.3 else rng.uniform(0.8, 1.5)
        blocks.append(
            Block(
                (low[0], bottom, low[2]), (high[0], rng.uniform(1.8, 2.2), high[2]), sample_surface(rng, 0.7)
            )
        )
    return blocks


def sample_clutter(
    rng: np.random.Generator, camera: PinholeCamera, room: Room, occupied_points: Array
) -> list[Block]:
    """Return random furniture that avoids `occupied_points` and does not occlude the origin."""
    blocks = _sample_wall_fixtures(rng, room)
    line_of_sight = np.linspace(camera.floor_position, (0, 0), 24)
    spread_m = 2 + 0.3 * math.hypot(*camera.floor_position)
    for _ in range(rng.integers(6, 26)):
        name = str(rng.choice(list(FURNITURE_PARTS)))
        x, z = np.clip(rng.normal(0, spread_m, 2), room.walls.min_corner[::2], room.walls.max_corner[::2])
        parts = sample_furniture(rng, name, (x, z), 90 * int(rng.integers(4)))
        low, high = (
            np.min([p.min_corner[::2] for p in parts], 0),
            np.max([p.max_corner[::2] for p in parts], 0),
        )
        reserved_points = np.vstack(
            [
                occupied_points,
                line_of_sight if name in _TALL_FURNITURE or camera.position[1] < 1.6 else line_of_sight[-8:],
            ]
        )
        if name == "rug" or not ((reserved_points > low - 0.3) & (reserved_points < high + 0.3)).all(1).any():
            blocks += parts
    return blocks
