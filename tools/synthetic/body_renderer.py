"""Renders a body as shaded, clothed, tapered capsules, with depth testing, and its shadow."""

import colorsys
from dataclasses import dataclass

import cv2
import numpy as np

from tools.synthetic import skeleton as sk
from tools.synthetic.camera import NEAR_PLANE_M, Array, PinholeCamera

Color = tuple[float, float, float]
_SUBPIXEL_BITS = 4
"""The `shift` argument of OpenCV's drawing functions."""
_TORSO_PART_COUNT = 2
_MAX_CANVAS_FRACTION = 0.11
"""A body is rendered on at most this fraction of the image's pixel count, and then resized."""


def sample_color(
    rng: np.random.Generator, saturation: float = 0.7, low: float = 0.08, high: float = 0.95
) -> Color:
    """Return a random RGB color with at most `saturation`, and an HSV value from `low` to `high`."""
    red, green, blue = colorsys.hsv_to_rgb(
        rng.random(), saturation * rng.random() ** 1.5, rng.uniform(low, high)
    )
    return 255 * red, 255 * green, 255 * blue


@dataclass(frozen=True, slots=True)
class Outfit:
    """The colors and clothing of one person."""

    skin: Color
    hair: Color
    top: Color
    trousers: Color
    shoes: Color
    has_long_sleeves: bool = True
    has_long_trousers: bool = True
    has_long_hair: bool = False
    has_coat: bool = False
    stripe_contrast: float = 0.0
    crease_contrast: float = 0.06


def sample_outfit(rng: np.random.Generator) -> Outfit:
    """Return a random outfit."""
    skin_tone, hair = rng.uniform(0.3, 1), rng.choice([0.1, 0.15, 0.3, 0.5, 0.9])
    return Outfit(
        skin=(240 * skin_tone, 195 * skin_tone**1.2, 165 * skin_tone**1.3),
        hair=(200 * hair, 165 * hair, 130 * hair),
        top=sample_color(rng, 0.9),
        trousers=sample_color(rng, 0.6, high=0.9 if rng.random() < 0.35 else 0.4),
        shoes=sample_color(rng, 0.3, high=0.95 if rng.random() < 0.3 else 0.25),
        has_long_sleeves=rng.random() < 0.6,
        has_long_trousers=rng.random() < 0.85,
        has_long_hair=rng.random() < 0.3,
        has_coat=rng.random() < 0.2,
        stripe_contrast=rng.uniform(0.1, 0.4) * (rng.random() < 0.25),
        crease_contrast=rng.uniform(0.04, 0.16),
    )


class BodyRenderer:
    """Renders one person from joint positions."""

    def __init__(self, proportions: sk.BodyProportions, outfit: Outfit) -> None:
        o, g = outfit, proportions.girth
        limb = g**0.7
        # Start joint, end joint, radius at each, color, stripe contrast, and depth bias in meters for
        # sorting.
        parts = [
            (sk.PELVIS, sk.WAIST, 0.155 * g, 0.148 * g, o.top if o.has_coat else o.trousers, 0.0, 0.0),
            (sk.WAIST, sk.CHEST, 0.15 * g, 0.162 * g**0.7, o.top, o.stripe_contrast, 0.1),
            (sk.SHOULDER, sk.SHOULDER + sk.RIGHT_SIDE_OFFSET, 0.058, 0.058, o.top, 0.0, -0.05),
            (sk.NECK, sk.HEAD, 0.047, 0.047, o.skin, 0.0, 0.0),
            (sk.HEAD, sk.FACE, 0.084, 0.062, o.skin, 0.0, 0.04),
            (sk.CROWN, sk.NAPE if o.has_long_hair else sk.CROWN, 0.092, 0.085, o.hair, 0.0, 0.04),
        ]
        for s in (0, sk.RIGHT_SIDE_OFFSET):
            calf, cuff = (o.trousers, 0.046) if o.has_long_trousers else (o.skin, 0.034)
            parts += [
                (
                    sk.HIP + s,
                    sk.KNEE + s,
                    (0.1 if o.has_coat else 0.086) * limb,
                    0.062 * limb,
                    o.trousers,
                    0.0,
                    0.0,
                ),
                (sk.KNEE + s, sk.ANKLE + s, 0.06 * limb, cuff, calf, 0.0, 0.0),
                (sk.ANKLE + s, sk.TOE + s, 0.046, 0.036, o.shoes, 0.0, 0.0),
                (sk.SHOULDER + s, sk.ELBOW + s, 0.056 * limb, 0.045 * limb, o.top, o.stripe_contrast, 0.08),
                (
                    sk.ELBOW + s,
                    sk.WRIST + s,
                    0.043 * limb,
                    0.031,
                    o.top if o.has_long_sleeves else o.skin,
                    0.0,
                    0.05,
                ),
                (sk.WRIST + s, sk.HAND + s, 0.028, 0.031, o.skin, 0.0, 0.03),
            ]
        self._joint_pairs = np.array([part[:2] for part in parts])
        self._radii = np.array([part[2:4] for part in parts]) * proportions.height / 1.73
        self._depth_bias = np.array([part[6] for part in parts])
        self._materials = np.array(
            [(*part[4], part[5], 0 if part[4] == o.skin else o.crease_contrast) for part in parts], np.float32
        )

    def render_body(
        self, image: Array, depth: Array, points: Array, camera: PinholeCamera, light: Array
    ) -> tuple[Array, int, int] | None:
        """Render into `image` and `depth`.

        Returns the visible mask with its left and top, or None if out of view.
        """
        ends = camera.project_points(points)[self._joint_pairs]
        radii = self._radii * camera.focal_length_px / np.maximum(ends[..., 2], NEAR_PLANE_M)
        radii[:_TORSO_PART_COUNT] *= _compute_torso_width_ratio(points, camera)
        bounds = camera.get_pixel_bounds(ends.reshape(-1, 3), radii.reshape(-1, 1) + 2)
        if bounds is None:
            return None
        left, top, right, bottom = bounds
        size = right - left, bottom - top
        zoom = min(2.0, (_MAX_CANVAS_FRACTION * depth.size / (size[0] * size[1])) ** 0.5)
        canvas = max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))
        ends[..., :2] = (ends[..., :2] - (left, top)) * np.divide(canvas, size) - 0.5
        radii = np.maximum(radii * zoom - 0.4, 0.3)
        parts = self._render_part_map(ends, radii, canvas)
        layer, distance = self._shade_parts(parts, ends, radii, camera.axes @ light)
        if zoom > 1:
            layer = cv2.blur(layer, (2, 2)) if zoom < 2 else layer
        layer = cv2.resize(layer, size)
        distance = cv2.resize(cv2.erode(distance, None), size, interpolation=cv2.INTER_NEAREST)
        depth_region, target = depth[top:bottom, left:right], image[top:bottom, left:right]
        layer = cv2.copyTo(layer, (distance < depth_region).view(np.uint8))
        alpha = cv2.extractChannel(layer, 3)
        background_pixels = cv2.multiply(target, cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        target[:] = cv2.add(background_pixels, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))
        opaque_mask = alpha > 127
        np.copyto(depth_region, distance, where=opaque_mask)
        return opaque_mask, left, top

    def _render_part_map(self, ends: Array, radii: Array, canvas: tuple[int, int]) -> Array:
        """Return for each pixel the index of the nearest body part plus 1, or 0 for none."""
        parts = np.zeros(canvas[::-1], np.uint8)
        axis_vectors = ends[:, 1, :2] - ends[:, 0, :2]
        normal_vectors = (
            axis_vectors[:, ::-1] * (1, -1) / (np.hypot(axis_vectors[:, :1], axis_vectors[:, 1:]) + 1e-6)
        )
        offsets = normal_vectors[:, None] * radii[..., None]
        edge_points = np.concatenate([ends[..., :2] + offsets, (ends[..., :2] - offsets)[:, ::-1]], 1)
        quads = (edge_points * 2**_SUBPIXEL_BITS).astype(np.int32)
        discs = (np.dstack([ends[..., :2], radii]) * 2**_SUBPIXEL_BITS).astype(np.int32).tolist()
        min_depths = ends[..., 2].min(1)
        for part in np.argsort(self._depth_bias - ends[..., 2].mean(1)).tolist():
            if min_depths[part] > NEAR_PLANE_M:
                cv2.fillConvexPoly(parts, quads[part], part + 1, cv2.LINE_8, _SUBPIXEL_BITS)
                for x, y, radius in discs[part]:
                    cv2.circle(parts, (x, y), radius, part + 1, -1, cv2.LINE_8, _SUBPIXEL_BITS)
        return parts

    def _shade_parts(self, parts: Array, ends: Array, radii: Array, light: Array) -> tuple[Array, Array]:
        """Return the RGBA image and the depth map for a part map."""
        pixel_indices = np.flatnonzero(parts)
        axis_vectors = ends[:, 1] - ends[:, 0]
        length = np.hypot(axis_vectors[:, 0], axis_vectors[:, 1]) + 1e-3
        table = np.vstack(
            [
                ends[:, 0].T,
                axis_vectors.T,
                length,
                radii[:, 0] + 0.7,
                radii[:, 1] - radii[:, 0],
                self._radii[:, 0],
                self._materials.T,
            ]
        ).astype(np.float32)
        rows = table.take(parts.ravel()[pixel_indices] - 1, axis=1)
        x0, y0, z0, dx, dy, dz, length, radius, radius_slope, thickness = rows[:10]
        stripes, creases = rows[13:]
        y, x = np.divmod(pixel_indices.astype(np.int32), parts.shape[1])
        x, y = x.astype(np.float32) - x0, y.astype(np.float32) - y0
        axial_fraction = (x * dx + y * dy) / (length * length)
        fraction = axial_fraction.clip(0, 1)
        radius = radius + radius_slope * fraction
        # Limb ends are shaded as if the limb continued, so that joints do not look spherical.
        axis = np.where(length > radius, 0.35 * fraction + 0.65 * axial_fraction, fraction)
        nx, ny = (x - axis * dx) / radius, (y - axis * dy) / radius
        nz = np.sqrt(np.maximum(1 - nx * nx - ny * ny, 0))
        lx, ly, lz = light.tolist()
        shading_gain = 0.56 + 0.2 * nz + 0.36 * np.maximum(nx * lx + ny * ly - nz * lz, -0.2)
        side = (x * dy - y * dx) / (length * radius)
        shading_gain *= 1 + creases * np.sin(9 * axial_fraction + 3 * side) * np.sin(
            5 * axial_fraction - 4 * side + 60 * thickness
        )
        shading_gain *= 1 - stripes * (np.sin(17 * axial_fraction) > 0)
        colors = np.full((len(pixel_indices), 4), 255, np.uint8)
        colors[:, :3] = np.minimum(rows[10:13] * shading_gain, 255).T
        layer = np.zeros(parts.size, np.uint32)
        layer[pixel_indices] = colors.view(np.uint32)[:, 0]
        distance = np.full(parts.size, np.inf, np.float32)
        distance[pixel_indices] = z0 + fraction * dz - thickness * (0.5 + nz)
        return layer.view(np.uint8).reshape(*parts.shape, 4), distance.reshape(parts.shape)


def _compute_torso_width_ratio(points: Array, camera: PinholeCamera) -> float:
    """Return the apparent width of the elliptical torso relative to its frontal width."""
    shoulders, view_direction = (
        points[sk.SHOULDER] - points[sk.SHOULDER + sk.RIGHT_SIDE_OFFSET],
        points[sk.CHEST] - camera.position,
    )
    edge_on = (shoulders @ view_direction) ** 2 / (
        (shoulders @ shoulders) * (view_direction @ view_direction)
    )
    return float(1 - 0.5 * edge_on) ** 0.5


_SHADOW_BONES = np.array(
    [
        (sk.PELVIS, sk.HEAD),
        (sk.HIP, sk.SHOULDER),
        (sk.HIP + sk.RIGHT_SIDE_OFFSET, sk.SHOULDER + sk.RIGHT_SIDE_OFFSET),
    ]
    + [
        (j + s, j + s + 1)
        for j in (sk.HIP, sk.KNEE, sk.ANKLE, sk.SHOULDER, sk.ELBOW)
        for s in (0, sk.RIGHT_SIDE_OFFSET)
    ]
)


def cast_shadow(
    image: Array, floor: Array, points: Array, camera: PinholeCamera, light: Array, strength: float
) -> None:
    """Darken `image` where the body's shadow falls on the floor. `floor` is 255 on floor pixels."""
    ground = (points - light * (points[:, 1:2] / light[1]))[_SHADOW_BONES]
    square_vertices = np.array([(1, 0, 0), (0, 0, 1), (-1, 0, 0), (0, 0, -1)]) * 0.11
    corners = camera.project_points((ground[:, :, None] + square_vertices).reshape(-1, 3))
    blur = min(int(0.05 * camera.focal_length_px / max(corners[0, 2], 1)), 12) + 1
    bounds = camera.get_pixel_bounds(corners, 2 * blur)
    if bounds is None or corners[:, 2].min() < NEAR_PLANE_M:
        return
    left, top, right, bottom = bounds
    shadow = np.zeros((bottom - top, right - left), np.uint8)
    for outline in ((corners[:, :2] - (left, top)) * 2**_SUBPIXEL_BITS).astype(np.int32).reshape(-1, 8, 2):
        cv2.fillConvexPoly(shadow, cv2.convexHull(outline), int(255 * strength), cv2.LINE_8, _SUBPIXEL_BITS)
    shadow = cv2.blur(shadow, (2 * blur + 1, blur | 1)) & floor[top:bottom, left:right]
    target = image[top:bottom, left:right]
    target[:] = cv2.multiply(target, cv2.cvtColor(255 - shadow, cv2.COLOR_GRAY2RGB), scale=1 / 255)
