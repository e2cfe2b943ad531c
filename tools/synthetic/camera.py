"""A pinhole camera. World coordinates are in meters, with y up and the floor at y = 0."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FloorPoint = tuple[float, float]
"""The x and z of a point on the floor."""
NEAR_PLANE_M = 0.12


def offset_point(point: FloorPoint, heading: float, distance_m: float) -> FloorPoint:
    """Return the point `distance_m` away along `heading`, which is in degrees from +z toward +x."""
    angle = math.radians(heading)
    return point[0] + distance_m * math.sin(angle), point[1] + distance_m * math.cos(angle)


def compute_bearing(start: FloorPoint, end: FloorPoint) -> float:
    """Return the heading from `start` to `end`, in degrees."""
    return math.degrees(math.atan2(end[0] - start[0], end[1] - start[1]))


class PinholeCamera:
    """A camera at `position` that is aimed at `target`."""

    def __init__(
        self,
        size: tuple[int, int],
        position: tuple[float, float, float],
        target: tuple[float, float, float],
        fov: float,
        roll: float = 0.0,
    ) -> None:
        """Compute the focal length and the camera axes.

        Args:
        size: Image width and height, in pixels.
        fov: The field of view across the longer side, in degrees.
        roll: The rotation about the optical axis, in degrees.
        """
        self.size = size
        self.position = np.array(position, np.float32)
        self.floor_position: FloorPoint = (position[0], position[2])
        self.heading = compute_bearing(self.floor_position, (target[0], target[2]))
        self.focal_length_px = max(size) / 2 / math.tan(math.radians(fov) / 2)
        forward = np.subtract(target, position) / math.dist(target, position)
        right = np.array([forward[2], 0, -forward[0]]) / math.hypot(forward[0], forward[2])
        down = np.cross(right, forward)
        cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
        self.axes = np.array([cos * right + sin * down, cos * down - sin * right, forward], np.float32)

    def project_points(self, points: Array) -> Array:
        """Return rows of pixel x, pixel y and depth in meters.

        Points behind the near plane project as if on it.
        """
        camera_points = (points - self.position) @ self.axes.T
        scale = self.focal_length_px / np.maximum(camera_points[..., 2], NEAR_PLANE_M)
        camera_points[..., 0] = camera_points[..., 0] * scale + self.size[0] / 2
        camera_points[..., 1] = camera_points[..., 1] * scale + self.size[1] / 2
        return camera_points

    def compute_rays(self) -> Array:
        """Return each pixel's ray in world coordinates per meter of depth, with shape (3, height, width)."""
        width, height = self.size
        ray_x = (np.arange(width, dtype=np.float32) + 0.5 - width / 2) / self.focal_length_px
        down = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - height / 2) / self.focal_length_px
        rays = np.stack([ray_x * a + (down * b + c) for a, b, c in self.axes.T])
        rays[np.abs(rays) < 1e-6] = 1e-6
        return rays

    def get_pixel_bounds(
        self, pixels: Array, margin: float | Array = 1.0
    ) -> tuple[int, int, int, int] | None:
        """Return the bounding box of projected points, clipped to the image, or None if it is outside."""
        low, high = (pixels[:, :2] - margin).min(0), (pixels[:, :2] + margin).max(0)
        left, top = max(0, int(low[0])), max(0, int(low[1]))
        right, bottom = min(self.size[0], int(high[0]) + 1), min(self.size[1], int(high[1]) + 1)
        is_visible = left < right and top < bottom and pixels[:, 2].max() > NEAR_PLANE_M
        return (left, top, right, bottom) if is_visible else None
