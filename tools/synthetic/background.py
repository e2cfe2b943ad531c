"""Ray-casts the static background once: a room or yard of textured blocks, with a depth map."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from tools.synthetic.body_renderer import Color
from tools.synthetic.camera import NEAR_PLANE_M, Array, PinholeCamera

PATTERNS = ("mottled", "grain", "planks", "tiles", "chequer", "bricks", "stripes", "books")
_TILE_SIZE_PX = 128
Point = tuple[float, float, float]


@dataclass(frozen=True, slots=True)
class Surface:
    """A material: a base color, modulated by one of `PATTERNS` that repeats every `repeat_m`."""

    color: Color
    pattern: str = "mottled"
    contrast: float = 0.06
    repeat_m: float = 1.5


@dataclass(frozen=True, slots=True)
class Block:
    """An axis-aligned box, in meters."""

    min_corner: Point
    max_corner: Point
    surface: Surface


@dataclass(frozen=True, slots=True)
class Room:
    """The enclosure around the camera. Outdoors, `ceiling` is the sky."""

    walls: Block
    floor: Surface
    ceiling: Surface


@dataclass(frozen=True, slots=True)
class Background:
    """The rendered background: an RGB image, and the depth in meters for occlusion."""

    image: Array
    depth: Array
    floor_mask: Array
    """255 where shadows can be cast."""


@cache
def _create_texture_atlas() -> Array:
    """Return one tile per pattern, stacked vertically, with values from about -1 to 1."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:_TILE_SIZE_PX, :_TILE_SIZE_PX]

    def create_noise(sigma_x: float, sigma_y: float) -> Array:
        smooth_noise = cv2.GaussianBlur(
            np.tile(rng.normal(size=x.shape), (3, 3)), (0, 0), sigma_x, sigmaY=sigma_y
        )
        return (
            smooth_noise[_TILE_SIZE_PX:-_TILE_SIZE_PX, _TILE_SIZE_PX:-_TILE_SIZE_PX] / smooth_noise.std() / 2
        )

    def create_brick_pattern(width: int, height: int, stagger: int) -> Array:
        tile_offset_px = (x + y // height * stagger) % _TILE_SIZE_PX
        tones = rng.uniform(-0.6, 0.6, x.shape)[y // height, tile_offset_px // width]
        return np.where((y % height == 0) | (tile_offset_px % width == 0), -1.2, tones)

    tiles = [
        create_noise(9, 9) + 0.5 * create_noise(2, 2),
        create_noise(1, 1) + 0.5 * create_noise(5, 5),
        create_brick_pattern(128, 16, 48) + 0.5 * create_noise(12, 0.8),
        create_brick_pattern(32, 32, 0) + 0.2 * create_noise(3, 3),
        (x // 32 + y // 32) % 2 * 2.0 - 1,
        create_brick_pattern(32, 8, 16) + 0.3 * create_noise(1, 1),
        np.sin(x * np.pi / 8),
        np.where(y % 32 < 9, -1.4, rng.uniform(-1, 1.3, x.shape)[y // 32, x // 4]),
    ]
    return np.vstack(tiles).astype(np.float32)


def _trace_rays(
    camera: PinholeCamera, rays: Array, room: Room, blocks: Sequence[Block]
) -> tuple[Array, Array, Array]:
    """Return per pixel the depth, the axis of the surface normal, and the surface index."""
    inverse = 1 / rays
    camera_position = camera.position[:, None, None]

    def compute_slab_distances(block: Block, region: Array) -> tuple[Array, Array]:
        low, high = np.array([block.min_corner, block.max_corner], np.float32)[..., None, None]
        return (low - camera_position) * region, (high - camera_position) * region

    exits = np.maximum(*compute_slab_distances(room.walls, inverse))
    depth = exits.min(0)
    axis = (exits[1] == depth).view(np.uint8) + 2 * ((exits[2] == depth) & (exits[1] != depth)).view(np.uint8)
    surface = (axis == 1).view(np.uint8) * (1 + (rays[1] > 0).view(np.uint8)).astype(np.uint16)
    for surface_index, block in enumerate(blocks, 3):
        corners = camera.project_points(
            np.array(list(itertools.product(*zip(block.min_corner, block.max_corner, strict=True))))
        )
        if window := camera.get_pixel_bounds(corners):
            region = np.s_[window[1] : window[3], window[0] : window[2]]
            low, high = compute_slab_distances(block, inverse[:, region[0], region[1]])
            entries = np.minimum(low, high)
            entry = entries.max(0)
            hit_mask = (
                (entry < np.maximum(low, high).min(0)) & (entry > NEAR_PLANE_M) & (entry < depth[region])
            )
            np.copyto(depth[region], entry, where=hit_mask)
            np.copyto(
                axis[region], np.where(entries[1] == entry, 1, 2 * (entries[2] == entry)), "unsafe", hit_mask
            )
            surface[region][hit_mask] = surface_index
    return depth, axis, surface


def _render_floor_shadows(camera: PinholeCamera, blocks: Sequence[Block], light: Array) -> Array:
    shadow = np.zeros(camera.size[::-1], np.float32)
    for block in blocks:
        if block.max_corner[1] > 0.1 and block.min_corner[1] < 0.9:
            corners = np.array(list(itertools.product(*zip(block.min_corner, block.max_corner, strict=True))))
            ground = camera.project_points(corners - light * (corners[:, 1:2] / light[1]))
            if ground[:, 2].min() > NEAR_PLANE_M:
                cv2.fillConvexPoly(shadow, cv2.convexHull(ground[:, :2].astype(np.int32)), 1.0)
    kernel_px = camera.size[1] // 40 | 1
    return cv2.blur(cv2.blur(shadow, (kernel_px, kernel_px)), (kernel_px, kernel_px))


def render_background(
    camera: PinholeCamera,
    room: Room,
    blocks: Sequence[Block],
    light: Array,
    shadow: float,
    photo: Array | None = None,
) -> Background:
    """Render the room and the blocks.

    Args:
        light: The unit vector toward the light.
        shadow: The opacity of shadows, from 0 to 1.
        photo: An image that replaces the floor, walls and ceiling.
    """
    rays = camera.compute_rays()
    depth, axis, surface_index = _trace_rays(camera, rays, room, blocks)
    x, y, z = rays * depth + camera.position[:, None, None]
    surfaces = [room.walls.surface, room.floor, room.ceiling, *(block.surface for block in blocks)]
    table = np.array([(1 / s.repeat_m, s.contrast, PATTERNS.index(s.pattern)) for s in surfaces], np.float32)
    repeats, contrast, pattern = table.T.take(surface_index, axis=1)
    u, v = np.where(axis == 0, z, x) * repeats, np.where(axis == 1, z, y) * repeats
    u, v = (
        (u - np.floor(u)) * (_TILE_SIZE_PX - 1),
        (v - np.floor(v)) * (_TILE_SIZE_PX - 1) + pattern * _TILE_SIZE_PX,
    )
    # Pattern contrast fades with distance, to avoid aliasing.
    contrast /= 1 + (depth * repeats * (0.3 * _TILE_SIZE_PX / camera.focal_length_px)) ** 2
    shading_gain = 1 + contrast * cv2.remap(_create_texture_atlas(), u, v, cv2.INTER_LINEAR)
    shading_gain *= (0.66 + 0.36 * np.abs(light)).astype(np.float32).take(axis)
    lamp = (x - 2 * float(light[0])) ** 2 + (z - 2 * float(light[2])) ** 2
    shading_gain *= 0.8 + 0.28 / (1 + lamp / 12)
    shading_gain *= np.where(axis == 1, 1, 1 - 0.22 / (1 + 8 * np.abs(y)))
    floor = (axis == 1) & (y < 0.05)
    shadow_gain = 1 - shadow * _render_floor_shadows(camera, blocks, light) * floor
    colors = np.array([s.color for s in surfaces], np.float32).take(surface_index, axis=0)
    image = cv2.convertScaleAbs(colors * cv2.merge([shading_gain * shadow_gain] * 3))
    image = cv2.GaussianBlur(image, (3, 3), 0.6)
    if photo is not None:
        photo = cv2.resize(photo, camera.size, interpolation=cv2.INTER_AREA).reshape(*depth.shape, -1)
        image = np.where(
            (surface_index < 3)[..., None], (photo * shadow_gain[..., None]).astype(np.uint8), image
        )
    depth[floor | (surface_index < 3)] = 1e6
    return Background(image, depth, floor.view(np.uint8) * np.uint8(255))
