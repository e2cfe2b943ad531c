"""Overlays of moving things that are not people. Each works on any RGB image, synthetic or real."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from tools.synthetic.body_renderer import Color, sample_color
from tools.synthetic.camera import Array
from tools.synthetic.scene import Overlay

Rng = np.random.Generator


def _blend_color(image: Array, mask: Array, color: Color) -> Array:
    """Alpha-blends a color through `mask`, which is resized to the image, so a small mask gives a blur."""
    alpha = cv2.cvtColor(cv2.resize(mask, image.shape[1::-1]), cv2.COLOR_GRAY2RGB)
    color_layer = cv2.transform(alpha, np.diag(color) / 255)
    return cv2.add(cv2.multiply(image, ~alpha, scale=1 / 255), color_layer)


def _create_random_path(rng: Rng, frequency_hz: float) -> Callable[[float], Array]:
    """Return a smooth, irregular 2D function of time that stays within about 1 of the origin."""
    rates, phases = 2 * np.pi * frequency_hz * rng.uniform(0.3, 1.7, (2, 4)), rng.uniform(0, 7, (2, 4))
    return lambda time_s: np.sin(rates * time_s + phases).sum(1) / 3


def _create_precipitation(rng: Rng, speed: float, streak: float, thickness: float) -> Overlay:
    count = rng.integers(80, 350)
    starts, proximity = rng.random((count, 2)), rng.uniform(0.3, 1, (count, 1))
    velocity, strength = (
        np.array([rng.uniform(-0.3, 0.3), 1]) * speed * proximity,
        int(rng.integers(110, 230)),
    )

    def apply_overlay(image: Array, time_s: float) -> Array:
        heads = (starts + velocity * time_s + 0.01 * np.sin(2 * time_s + 40 * starts)) % 1
        lines = (np.stack([heads, heads + velocity * streak], 1) * image.shape[1::-1]).astype(np.int32)
        mask = np.zeros(image.shape[:2], np.uint8)
        for group, width in ((lines[proximity[:, 0] < 0.85], 0.5), (lines[proximity[:, 0] >= 0.85], 1)):
            cv2.polylines(mask, list(group), False, strength, max(1, round(width * thickness * len(mask))))
        return _blend_color(image, cv2.blur(mask, (2, 2)), (235, 235, 240))

    return apply_overlay


def create_rain(rng: Rng) -> Overlay:
    """Return an overlay of fast, thin streaks."""
    return _create_precipitation(rng, rng.uniform(1.5, 3), 0.03, 0.004)


def create_snow(rng: Rng) -> Overlay:
    """Return an overlay of slow flakes."""
    return _create_precipitation(rng, rng.uniform(0.15, 0.5), 0.015, 0.012)


def create_insect(rng: Rng) -> Overlay:
    """Return an overlay of a defocused insect: dark, or bright as in the camera's infrared light."""
    path, size = _create_random_path(rng, rng.uniform(0.1, 0.6)), rng.uniform(4, 13)
    gray_level = float(rng.choice([20, 245]))

    def apply_overlay(image: Array, time_s: float) -> Array:
        mask = np.zeros((90, 120), np.uint8)
        center = (60, 45) + path(time_s) * (60, 50)
        dx, dy = path(time_s + 0.05) - path(time_s)
        angle = math.atan2(dy, dx)
        cv2.ellipse(mask, (tuple(center), (2 * size, size), math.degrees(angle)), 235, -1)
        for leg in range(8):
            direction = angle + leg * math.pi / 4 + 0.4 + 0.25 * math.sin(19 * time_s + 2 * leg)
            tip_point = center + 1.7 * size * np.array([math.cos(direction), math.sin(direction)])
            cv2.line(mask, center.astype(int).tolist(), tip_point.astype(int).tolist(), 200, 1)
        return _blend_color(image, cv2.blur(mask, (4, 4)), (gray_level, gray_level, gray_level))

    return apply_overlay


def create_web(rng: Rng) -> Overlay:
    """Return an overlay of a swaying spider web."""
    hub, sway = rng.uniform((30, 20), (130, 100)), _create_random_path(rng, rng.uniform(0.4, 1.2))
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 9)))
    spokes, strength = np.stack([np.cos(angles), np.sin(angles)], 1), int(rng.integers(140, 255))

    def apply_overlay(image: Array, time_s: float) -> Array:
        mask, center = np.zeros((120, 160), np.uint8), hub + 14 * sway(time_s)
        threads = [np.array([center, hub + 200 * radial_vector]) for radial_vector in spokes]
        threads += [center + radius * spokes for radius in (18, 38, 62)]
        cv2.polylines(mask, [(16 * t).astype(np.int32) for t in threads], False, strength, 1, cv2.LINE_AA, 4)
        return _blend_color(image, cv2.blur(mask, (3, 3)), (250, 250, 250))

    return apply_overlay


def create_foliage(rng: Rng) -> Overlay:
    """Return an overlay of leaves in the wind."""
    count, root = 260, np.array([rng.random(), rng.choice([0, 0.5, 1])])
    leaf_positions = root + rng.normal(0, rng.uniform(0.08, 0.2, 2), (count, 2))
    root_distances = np.linalg.norm(leaf_positions - root, axis=1, keepdims=True)
    shapes = rng.normal(0, rng.uniform(0.008, 0.02), (count, 2, 2))
    shapes, flutter_phases = np.concatenate([shapes, -shapes], 1), rng.uniform(0, 7, (count, 2))
    wind_path, leaf_colors = (
        _create_random_path(rng, rng.uniform(0.3, 0.9)),
        rng.uniform(0.3, 1.4, (count, 1)) * (65, 110, 50),
    )

    def apply_overlay(image: Array, time_s: float) -> Array:
        image = image.copy()
        positions = leaf_positions + root_distances * (
            wind_path(time_s) * (0.3, 0.12) + 0.03 * np.sin(9 * time_s + flutter_phases)
        )
        outlines = ((positions[:, None] + shapes) * image.shape[1::-1] * 16).astype(np.int32)
        for outline, green in zip(outlines, leaf_colors.tolist(), strict=True):
            cv2.fillConvexPoly(image, outline, green, cv2.LINE_8, 4)
        return image

    return apply_overlay


def _create_crossing_object(
    rng: Rng, length: float, speed: float, draw_object: Callable[[Array, Callable[..., Array], float], None]
) -> Overlay:
    """Return an overlay of an object that crosses the image repeatedly.

    Args:
        length: The object's length, in image widths.
        speed: In image widths per second.
        draw_object: Takes the image, a function from object coordinates to pixels, and the time.
    """
    level, slope, direction, start = (
        rng.uniform(0.45, 0.92),
        rng.uniform(-0.2, 0.2),
        rng.choice([-1, 1]),
        rng.uniform(0, 0.2),
    )

    def apply_overlay(image: Array, time_s: float) -> Array:
        image = image.copy()
        height, width = image.shape[:2]
        offset_x = direction * ((start + speed * time_s) % (1.3 + 2 * length) - 0.5 - length)

        def to_pixels(*points: tuple[float, float]) -> Array:
            x, y = np.array(points).T * length * width
            x = offset_x * width + direction * x
            return np.stack([width / 2 + x, level * height + slope * x - y], 1).astype(np.int32)

        draw_object(image, to_pixels, time_s)
        return image

    return apply_overlay


def _create_ellipse_points(x: float, y: float, across: float, up: float) -> list[tuple[float, float]]:
    return [
        (x + across * math.cos(step * math.pi / 8), y + up * math.sin(step * math.pi / 8))
        for step in range(16)
    ]


def create_cars(rng: Rng) -> Overlay:
    """Return an overlay of passing cars."""
    body_color, roof, rear_x = sample_color(rng, 1), rng.uniform(0.3, 0.42), rng.uniform(-0.46, -0.22)

    def draw_object(image: Array, to_pixels: Callable[..., Array], time_s: float) -> None:
        body = [
            (-0.5, 0.06),
            (-0.5, 0.2),
            (rear_x - 0.04, 0.22),
            (rear_x + 0.05, roof),
            (0.1, roof),
            (0.25, 0.21),
        ]
        window_polygon = [
            (rear_x + 0.01, 0.22),
            (rear_x + 0.07, roof - 0.02),
            (0.09, roof - 0.02),
            (0.2, 0.22),
        ]
        shapes = [
            (_create_ellipse_points(0, 0.02, 0.55, 0.04), (35, 35, 35)),
            ([*body, (0.48, 0.17), (0.5, 0.06)], body_color),
            (window_polygon, (45, 55, 65)),
        ]
        for x in (-0.3, 0.3):
            shapes += [
                (_create_ellipse_points(x, 0.07, 0.08, 0.08), (20, 20, 20)),
                (_create_ellipse_points(x, 0.07, 0.04, 0.04), (160, 160, 160)),
            ]
        for outline, color in shapes:
            cv2.fillPoly(image, [to_pixels(*outline)], color, cv2.LINE_AA)

    return _create_crossing_object(rng, rng.uniform(0.15, 0.6), rng.uniform(0.25, 0.9), draw_object)


def create_pet(rng: Rng) -> Overlay:
    """Return an overlay of a walking four-legged animal."""
    gray_level = rng.uniform(0.1, 1)
    fur_color = 225 * gray_level, 195 * gray_level, 160 * gray_level

    def draw_object(image: Array, to_pixels: Callable[..., Array], time_s: float) -> None:
        vertical_offset = 0.02 * math.sin(22 * time_s)
        shapes = [
            _create_ellipse_points(0, 0.42 + vertical_offset, 0.38, 0.15),
            _create_ellipse_points(0.45, 0.58 + vertical_offset, 0.16, 0.11),
        ]
        shapes.append([(-0.3, 0.42), (-0.3, 0.52), (-0.6, 0.7 + 4 * vertical_offset)])
        for leg, x in enumerate((-0.28, -0.22, 0.2, 0.26)):
            foot = x + 0.13 * math.sin(11 * time_s + math.pi * leg)
            shapes.append([(x - 0.07, 0.4), (x + 0.07, 0.4), (foot + 0.03, 0), (foot - 0.03, 0)])
        for outline in shapes:
            cv2.fillPoly(image, [to_pixels(*outline)], fur_color, cv2.LINE_AA)

    return _create_crossing_object(rng, rng.uniform(0.07, 0.2), rng.uniform(0.12, 0.4), draw_object)


def create_shadows(rng: Rng) -> Overlay:
    """Return an overlay of moving shadows, as from clouds or branches."""
    paths = [_create_random_path(rng, rng.uniform(0.05, 0.3)) for _ in range(rng.integers(1, 5))]
    shapes, attenuation = (
        rng.uniform((6, 25, 0), (25, 70, 180), (len(paths), 3)).tolist(),
        int(rng.integers(60, 140)),
    )

    def apply_overlay(image: Array, time_s: float) -> Array:
        mask = np.zeros((60, 80), np.uint8)
        for path, (cross_radius, axial_radius, angle) in zip(paths, shapes, strict=True):
            cv2.ellipse(
                mask,
                (tuple((40, 35) + path(time_s) * (50, 25)), (cross_radius, axial_radius), angle),
                attenuation,
                -1,
                cv2.LINE_AA,
            )
        return _blend_color(image, cv2.blur(mask, (3, 3)), (0, 0, 0))

    return apply_overlay


def create_lighting_changes(rng: Rng) -> Overlay:
    """Return an overlay that switches the lights off and on.

    While they are off, the image may be gray infrared.
    """
    period, gain, infrared = rng.uniform(2.5, 6), rng.uniform(0.2, 0.6), rng.random() < 0.5

    def apply_overlay(image: Array, time_s: float) -> Array:
        if time_s % period < period / 2:
            return image
        if infrared:
            return cv2.transform(image, np.tile(np.array([1.3, 0.5, 0.2]) * (gain + 0.1), (3, 1)))
        return cv2.convertScaleAbs(image, alpha=gain)

    return apply_overlay


def create_camera_shake(rng: Rng) -> Overlay:
    """Return an overlay that shifts the image by up to 2%.

    It does not shift the boxes of `Scene.get_people`.
    """
    path, path_amplitude = _create_random_path(rng, rng.uniform(1, 3)), rng.uniform(0.005, 0.015)

    def apply_overlay(image: Array, time_s: float) -> Array:
        shift = np.column_stack([np.eye(2), path(time_s) * path_amplitude * len(image)])
        return cv2.warpAffine(image, shift, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)

    return apply_overlay


DISTRACTORS: dict[str, Callable[[Rng], Overlay]] = {
    "cars": create_cars,
    "foliage": create_foliage,
    "rain": create_rain,
    "snow": create_snow,
    "insect": create_insect,
    "web": create_web,
    "shadows": create_shadows,
    "pet": create_pet,
    "lights": create_lighting_changes,
    "shake": create_camera_shake,
}


def create_distractor(name: str, seed: int) -> Overlay:
    """Return the overlay that `name` selects from `DISTRACTORS`."""
    return DISTRACTORS[name](np.random.default_rng(seed))
