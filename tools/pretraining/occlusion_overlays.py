"""Renders weather, foliage, cars, pets and shadows as overlays that can be composited onto any sample.

Each is stored over black and over white, which gives both its intensity and its opacity.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from tools.synthetic import create_distractor

OVERLAY_COUNT = 800
OVERLAY_TICK_COUNT = 13
OVERLAY_FRAME_COUNT = 2 * OVERLAY_TICK_COUNT
_FIRST_SEED = 3_000_000
_DISTRACTOR_WEIGHTS = {
    "foliage": 6,
    "cars": 4,
    "snow": 3,
    "rain": 1,
    "insect": 2,
    "web": 1,
    "shadows": 2,
    "pet": 3,
}
_CANVAS_SHAPE = (360, 480, 3)


def render_overlay(index: int) -> Iterator[np.ndarray]:
    """Yield the gray square frames of overlay number `index`, cropped around a visible part."""
    rng = np.random.default_rng(index)
    weights = np.array(list(_DISTRACTOR_WEIGHTS.values()))
    overlay = create_distractor(
        str(rng.choice(list(_DISTRACTOR_WEIGHTS), p=weights / weights.sum())), _FIRST_SEED + index
    )
    black, white = (np.full(_CANVAS_SHAPE, gray_level, np.uint8) for gray_level in (0, 255))
    active_overlay, now = (), rng.uniform(2, 20)
    while not len(active_overlay):
        now += 0.7
        active_overlay = np.argwhere(overlay(white, now)[..., 1] - overlay(black, now)[..., 1] < 230)
    size_px = round(_CANVAS_SHAPE[0] * 3.5 ** -rng.random())
    corner = rng.choice(active_overlay) - size_px * rng.uniform(0.15, 0.85, 2)
    top, left = np.clip(corner, 0, np.array(_CANVAS_SHAPE[:2]) - size_px).astype(int)
    for ground in (black, white):
        for tick in range(1 - OVERLAY_TICK_COUNT, 1):
            image = overlay(ground, now + tick / 10)[top : top + size_px, left : left + size_px]
            yield cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
