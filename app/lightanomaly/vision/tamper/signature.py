"""Measurements of one frame that tell whether its view is usable, and whether it matches another."""

from functools import cached_property
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lightanomaly.vision.detections import Image

FloatImage = NDArray[np.float32]
BlockMask = NDArray[np.bool_]

THUMBNAIL_SIZE, _BLOCK_SIZE_PX = (96, 56), 8
_GRID_SHAPE = (THUMBNAIL_SIZE[1] // _BLOCK_SIZE_PX, THUMBNAIL_SIZE[0] // _BLOCK_SIZE_PX)
MIN_BRIGHTNESS = 28.0
"""The mean gray level under which an image is dim."""
MIN_EDGE_STRENGTH = 0.5
"""The mean gradient, in gray levels per pixel, under which an image is blank."""
MIN_SHARPNESS = 2.05
"""The absolute floor of `sharpness`. A Gaussian blur whose sigma is 0.7% of the width has about this."""
_FLAT_BLOCK_STRENGTH = 0.25
"""The mean gradient under which a block has no texture at all."""
_MIN_BLOCK_CORRELATION = 0.6
"""Two blocks match if their normalized gradient patterns correlate by more than this."""
_MIN_LAYOUT_CORRELATION = 0.14
"""Unrelated images reach a mean block correlation of about 0.12 by chance."""
_SHARPNESS_BLOCK_COUNT = 16
"""Sharpness is measured in this many blocks, those with the strongest edges."""


class ViewSignature:
    """A frame's thumbnail and its per-block gradient pattern, normalized for brightness and contrast.

    Attributes:
        sharpness: The factor by which a fixed blur weakens the strongest edges; near 1 if already blurred.
    """

    def __init__(self, thumbnail: FloatImage, sharpness: float) -> None:
        self.thumbnail, self.sharpness = thumbnail, sharpness
        # Vertical and horizontal edges are compared separately, because a pan leaves horizontal edges
        # unchanged.
        # The local mean is removed, because an infrared lamp adds gradients of its own.
        detail = thumbnail - cv2.blur(thumbnail, (11, 11))
        edges = np.abs([cv2.Sobel(detail, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (0, 1)])
        shape = (2, -1, _BLOCK_SIZE_PX, _GRID_SHAPE[1], _BLOCK_SIZE_PX)
        blocks = edges.reshape(shape).swapaxes(2, 3).reshape(2, -1, _BLOCK_SIZE_PX**2)
        self._strength = blocks.mean(axis=2)
        centered = blocks - self._strength[..., None]
        self._pattern = centered / (np.linalg.norm(centered, axis=2, keepdims=True) + 1e-3)
        self.brightness = float(thumbnail.mean())
        self.block_strength: FloatImage = np.hypot(*self._strength).reshape(_GRID_SHAPE)
        # The strongest blocks are excluded, because a covered image may still have a timestamp or name
        # overlay.
        sorted_strengths = np.sort(self.block_strength, axis=None)
        self.edge_strength = float(sorted_strengths[: -len(sorted_strengths) // 6].mean())

    @classmethod
    def from_frame(cls, gray: Image) -> Self:
        """Measure a gray frame of any size."""
        width, height = THUMBNAIL_SIZE
        step = max(1, min(gray.shape) // (4 * height))
        sampled_image = cv2.resize(gray[::step, ::step], (4 * width, 4 * height)).astype(np.float32)
        detail_image = cv2.resize(sampled_image, (2 * width, 2 * height), interpolation=cv2.INTER_AREA)
        thumbnail = cv2.blur(cv2.resize(detail_image, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA), (2, 2))
        return cls(thumbnail, _measure_sharpness(detail_image))

    @property
    def is_dim(self) -> bool:
        return self.brightness < MIN_BRIGHTNESS

    @cached_property
    def block_brightness(self) -> FloatImage:
        return cv2.resize(self.thumbnail, _GRID_SHAPE[::-1], interpolation=cv2.INTER_AREA)

    @cached_property
    def _is_informative(self) -> BlockMask:
        is_informative: BlockMask = self._strength >= np.median(self._strength, axis=1, keepdims=True)
        return is_informative

    def find_defect(
        self, min_sharpness: float = MIN_SHARPNESS
    ) -> Literal["black", "covered", "blurred"] | None:
        """Return why this frame is unusable whatever the scene, or None."""
        if self.edge_strength < (MIN_EDGE_STRENGTH / 5 if self.is_dim else MIN_EDGE_STRENGTH / 2):
            return "black" if self.is_dim else "covered"
        return "blurred" if self.sharpness < min_sharpness and not self.is_dim else None

    def compute_similarity(self, other: "ViewSignature") -> float:
        """Return the fraction of this signature's informative blocks that correlate with those of `other`."""
        is_matching = (self._correlate_blocks(other) > _MIN_BLOCK_CORRELATION) & self._is_informative
        return float((is_matching.sum(axis=1) / self._is_informative.sum(axis=1)).min())

    def has_same_layout(self, other: "ViewSignature") -> bool:
        """Return whether the edges correlate weakly all over the frame, as in one scene under other light."""
        correlations = self._correlate_blocks(other)
        grid = correlations.mean(axis=0).reshape(_GRID_SHAPE)
        quadrant_means = [
            part.mean() for grid_half in np.array_split(grid, 2) for part in np.hsplit(grid_half, 2)
        ]
        return bool(
            correlations.mean(axis=1).min() >= _MIN_LAYOUT_CORRELATION
            and min(quadrant_means) >= max(_MIN_LAYOUT_CORRELATION / 2, max(quadrant_means) / 3)
        )

    def align_view(self, other: "ViewSignature") -> tuple[float, "ViewSignature"]:
        """Return the shift of `other` from this view in thumbnail pixels, and `other` without that shift."""
        (shift_x, shift_y), _ = cv2.phaseCorrelate(self.thumbnail, other.thumbnail)
        inverse_shift = np.nan_to_num(np.array([[1, 0, -shift_x], [0, 1, -shift_y]], np.float32))
        aligned_thumbnail = cv2.warpAffine(
            other.thumbnail, inverse_shift, THUMBNAIL_SIZE, borderMode=cv2.BORDER_REPLICATE
        )
        return max(abs(shift_x), abs(shift_y)), ViewSignature(aligned_thumbnail, other.sharpness)

    def find_hidden_blocks(self, other: "ViewSignature") -> BlockMask:
        """Return the solid regions in which `other` shows nothing of this view."""
        is_matching = self._correlate_blocks(other).mean(axis=0).reshape(_GRID_SHAPE) > _MIN_BLOCK_CORRELATION
        if not is_matching.any():
            return ~is_matching
        # A block without texture has no pattern to match. It is hidden only if its brightness has changed.
        gain = np.median((other.block_brightness[is_matching] + 1) / (self.block_brightness[is_matching] + 1))
        is_matching |= (self.block_strength < MIN_EDGE_STRENGTH) & (
            np.abs(other.block_brightness - gain * self.block_brightness) < 0.05 * other.block_brightness
        )
        return (
            cv2.morphologyEx((~is_matching).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
        )

    def measure_flat_band(self, min_brightness: float = 0.0) -> float:
        """Return the largest fraction of the frame, from one of its edges, that has no texture at all."""
        is_flat = (self.block_strength < _FLAT_BLOCK_STRENGTH) & (self.block_brightness >= min_brightness)
        # A line of blocks may cross a caption.
        flat_lines = [is_flat.mean(axis=axis) > 0.55 for axis in (0, 1)]
        return max(float(np.cumprod(lines[::step]).mean()) for lines in flat_lines for step in (1, -1))

    def _correlate_blocks(self, other: "ViewSignature") -> FloatImage:
        correlations: FloatImage = np.einsum("obp,obp->ob", self._pattern, other._pattern)
        return correlations


def _measure_sharpness(image: FloatImage) -> float:
    """Return the ratio of peak gradients before and after a blur. Caption rows are excluded."""
    image = image - cv2.blur(image, (21, 21))  # A gradient of illumination is not a blurred edge.
    block_shape = (_GRID_SHAPE[0], 2 * _BLOCK_SIZE_PX, _GRID_SHAPE[1], 2 * _BLOCK_SIZE_PX)
    fine_gradient, coarse_gradient = (
        cv2.magnitude(cv2.Sobel(source, cv2.CV_32F, 1, 0), cv2.Sobel(source, cv2.CV_32F, 0, 1))
        .reshape(block_shape)[1:-1]
        .max(axis=1)
        .max(axis=2)
        .ravel()
        for source in (image, cv2.GaussianBlur(image, (0, 0), 2))
    )
    top_block_indices = np.argsort(fine_gradient)[-_SHARPNESS_BLOCK_COUNT:]
    ratios = np.sort(fine_gradient[top_block_indices] / (coarse_gradient[top_block_indices] + 1e-3))
    return float(ratios[_SHARPNESS_BLOCK_COUNT // 2])
