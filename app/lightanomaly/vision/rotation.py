"""Rotates boxes and zones by multiples of 90 degrees."""

from typing import Literal, get_args

from lightanomaly.vision.detections import Box
from lightanomaly.vision.zones import Zone

Rotation = Literal[0, 90, 180, 270]
"""Clockwise, in degrees."""
ROTATIONS: tuple[Rotation, ...] = get_args(Rotation)


def rotate_point(x: float, y: float, degrees: int) -> tuple[float, float]:
    """Return a point, in fractions of the frame, after the frame is rotated clockwise by `degrees`."""
    return ((x, y), (1 - y, x), (1 - x, 1 - y), (y, 1 - x))[degrees // 90 % 4]


def rotate_box(box: Box, degrees: int) -> Box:
    """Return `box` after the frame is rotated clockwise by `degrees`, which may be negative."""
    (x0, y0), (x1, y1) = rotate_point(*box[:2], degrees), rotate_point(*box[2:], degrees)
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def rotate_zone(zone: Zone, degrees: int) -> Zone:
    """Return `zone` after the frame is rotated clockwise by `degrees`."""
    return zone.model_copy(update={"points": tuple(rotate_point(x, y, degrees) for x, y in zone.points)})
