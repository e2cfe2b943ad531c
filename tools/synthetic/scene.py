"""A synthetic scene: renders its actors and background at any time, with ground truth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tools.synthetic import skeleton
from tools.synthetic.actor import Actor
from tools.synthetic.background import Background
from tools.synthetic.body_renderer import BodyRenderer, Outfit, cast_shadow
from tools.synthetic.camera import Array, PinholeCamera

Overlay = Callable[[Array, float], Array]
"""Takes an RGB image and the time in seconds, and returns an image. It does not modify its input."""
_MIN_VISIBLE_PIXELS = 12


@dataclass(frozen=True, slots=True)
class GroundTruthPerson:
    """The ground truth of one visible person at one time."""

    id: int
    box: tuple[float, float, float, float]
    """Left, top, right and bottom of the visible pixels, as fractions of the image."""
    action: str
    is_lying: bool
    """The torso is near horizontal, and rests on the floor, a bed or a sofa."""
    is_on_floor: bool
    """Lying, and not on furniture."""
    visible_fraction: float
    """The fraction of the joints that are in the image and not occluded."""


class Scene:
    """Animated actors, a camera, a background and overlays. `events` is the ground truth, sorted by start."""

    def __init__(
        self,
        action: str,
        duration_s: float,
        camera: PinholeCamera,
        background: Background,
        dressed_actors: Sequence[tuple[Actor, Outfit]],
        light: Array,
        shadow: float,
        overlays: Sequence[Overlay] = (),
    ) -> None:
        self.action, self.duration_s, self.size = action, duration_s, camera.size
        self.overlays = list(overlays)
        events = (
            event for actor, _ in dressed_actors for event in actor.events if event.start_s < duration_s
        )
        self.events = sorted(events, key=lambda event: event.start_s)
        self._camera, self._background, self._light, self._shadow = camera, background, light, shadow
        self._actor_renderers = [
            (actor, BodyRenderer(actor.proportions, outfit)) for actor, outfit in dressed_actors
        ]
        self._cached_render: tuple[float, Array, list[GroundTruthPerson]] | None = None

    def render_frame(self, time_s: float) -> Array:
        """Return the RGB image at `time_s`. Actors keep their last pose after their timeline ends."""
        image = self._render_actors(time_s)[0].copy()
        for overlay in self.overlays:
            image = overlay(image, time_s)
        return image

    def get_people(self, time_s: float) -> list[GroundTruthPerson]:
        """Return the visible people at `time_s`. It shares a cached render with `render_frame`."""
        return list(self._render_actors(time_s)[1])

    @property
    def background_image(self) -> Array:
        """The image without actors and overlays."""
        return self._background.image

    def _render_actors(self, time_s: float) -> tuple[Array, list[GroundTruthPerson]]:
        if self._cached_render and self._cached_render[0] == time_s:
            return self._cached_render[1:]
        image, depth = self._background.image.copy(), self._background.depth.copy()
        instance_map = np.zeros(depth.shape, np.uint8)
        actor_poses = [
            (actor.person_id, renderer, *actor.get_joints_at(time_s))
            for actor, renderer in self._actor_renderers
        ]
        actor_poses.sort(key=lambda entry: -math.dist(entry[2][skeleton.PELVIS], self._camera.position))
        for _, _, points, _ in actor_poses:
            cast_shadow(image, self._background.floor_mask, points, self._camera, self._light, self._shadow)
        for person_id, renderer, points, _ in actor_poses:
            if painted_region := renderer.render_body(image, depth, points, self._camera, self._light):
                mask, left, top = painted_region
                instance_map[top : top + mask.shape[0], left : left + mask.shape[1]][mask] = person_id + 1
        visible_people = (
            self._compute_ground_truth(person_id, points, action, instance_map)
            for person_id, _, points, action in actor_poses
        )
        self._cached_render = (
            time_s,
            image,
            sorted(filter(None, visible_people), key=lambda person: person.id),
        )
        return self._cached_render[1:]

    def _compute_ground_truth(
        self, person_id: int, points: Array, action: str, instance_map: Array
    ) -> GroundTruthPerson | None:
        mask = (instance_map == person_id + 1).view(np.uint8)
        if cv2.countNonZero(mask) < _MIN_VISIBLE_PIXELS:
            return None
        left, top, box_width, box_height = cv2.boundingRect(mask)
        width, height = self.size
        box = left / width, top / height, (left + box_width) / width, (top + box_height) / height
        x, y = self._camera.project_points(points)[:, :2].astype(int).T
        inside_mask = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        visible_fraction = int(mask[y[inside_mask], x[inside_mask]].sum()) / len(points)
        torso, hips = points[skeleton.NECK] - points[skeleton.PELVIS], points[skeleton.PELVIS, 1]
        is_horizontal = abs(torso[1]) < 0.55 * np.linalg.norm(torso)
        is_on_floor = bool(is_horizontal and (hips < 0.33 or action == "fallen"))
        is_lying = is_on_floor or bool(is_horizontal and action in ("rest", "lie_down"))
        return GroundTruthPerson(person_id, box, action, is_lying, is_on_floor, visible_fraction)
