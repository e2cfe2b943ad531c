"""Simulates another camera on the same scene, consistently over a clip's frames."""

import cv2
import numpy as np

from lightanomaly.vision.detections import Image
from tools.synthetic import DISTRACTORS, create_distractor

FIRST_SEED = 2_000_000
"""Of synthetic scenes and distractors. The tests and benchmarks use other seeds."""
_MIN_WIDTH_PX = 160
_NOISE_MARGIN_PX = 32
_BORDER_COLOR = (110, 110, 110)


class CameraAugmentation:
    """One random choice of viewpoint, resolution, tone curve, infrared, noise, shake and distractor.

    Args:
        shape: The shape of the frames that it will receive.
        zoom: The magnification, about a random point near the center.
        roll_deg: The rotation about the optical axis.
    """

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, ...], zoom: float, roll_deg: float
    ) -> None:
        self._rng = rng
        height, width = shape[:2]
        center = rng.uniform(0.35, 0.65, 2) * (width, height)
        transform = np.vstack([cv2.getRotationMatrix2D(tuple(center), roll_deg, zoom), (0, 0, 1)])
        if rng.random() < 0.6:
            transform[0] = (0, 0, width) - transform[0]
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height)
        keystone = rng.uniform(-0.05, 0.15) * np.array([[0, height], [0, height], [-width, 0], [width, 0]])
        tilt = cv2.getPerspectiveTransform(np.float32(corners), np.float32(corners + keystone))
        scale = min(1, max(rng.uniform(0.4, 0.7), _MIN_WIDTH_PX / width)) if rng.random() < 0.35 else 1
        self._transform = np.diag([scale, scale, 1]) @ tilt @ transform
        self._size = int(width * scale), int(height * scale)
        tones = np.linspace(0, 1, 256)[None, :, None] ** np.exp(rng.normal(0, 0.3))
        self._tones = (255 * tones * rng.uniform(0.6, 1) * rng.uniform(0.88, 1, 3)).astype(np.uint8)
        self._is_infrared = rng.random() < 0.35
        noise_std = rng.uniform(0, 4) ** 2 * (rng.random() < 0.5)
        noise_shape = self._size[1] + _NOISE_MARGIN_PX, self._size[0] + _NOISE_MARGIN_PX, 1
        self._noise = rng.normal(0, noise_std, noise_shape).astype(np.int16).repeat(3, axis=2)
        self._shake_px = 0.01 * self._size[0] * (rng.random() < 0.12)
        self._distractor = None
        if rng.random() < 0.15:
            name = str(rng.choice(list(DISTRACTORS)))
            self._distractor = create_distractor(name, FIRST_SEED + int(rng.integers(100_000)))

    def augment_frame(self, rgb: Image, time_s: float) -> Image:
        transform = self._transform.copy()
        transform[:2, 2] += self._rng.normal(0, self._shake_px, 2)
        rgb = cv2.LUT(cv2.warpPerspective(rgb, transform, self._size, borderValue=_BORDER_COLOR), self._tones)
        if self._distractor:
            rgb = self._distractor(rgb, time_s)
        if self._is_infrared:
            rgb = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        top, left = self._rng.integers(_NOISE_MARGIN_PX, size=2)
        return cv2.add(rgb, self._noise[top : top + len(rgb), left : left + rgb.shape[1]], dtype=cv2.CV_8U)
