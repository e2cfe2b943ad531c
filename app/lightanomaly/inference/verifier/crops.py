"""Samples and crops the frames that a backbone sees of a candidate, for training and inference alike."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lightanomaly.inference.verifier.backbone import SIGLIP, XCLIP, Backbone
from lightanomaly.inference.verifier.candidates import Candidate
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.kinds import FALL, VIOLENCE
from lightanomaly.vision.sg3i import compute_square_roi, crop_square

Crops = Image
"""RGB, of shape (frame_count, side_px, side_px, 3)."""
FRAME_SIDE_PX = 640
"""Frames are shrunk to this longer side before they are buffered."""
_BUFFER_DURATION_S = 2.5
"""Covers the earliest frame offset, the selector's lookahead and one more step."""
_MIN_ROI_SIDE_PX = 24


@dataclass(frozen=True, slots=True)
class CropSpec:
    """The backbone that verifies a kind, and what it sees."""

    backbone: Backbone
    frame_offsets_s: tuple[float, ...]
    """Times of the frames, relative to the candidate's peak."""
    scale: float
    """The side of the square crop over the longer side of the candidate's box."""


CROP_SPECS = {
    # One late frame shows whether someone is on the floor. The first-stage score supplies the motion.
    FALL: CropSpec(SIGLIP, (0.8,), 1.7),
    VIOLENCE: CropSpec(XCLIP, (-1.4, -1.1, -0.8, -0.5, -0.2, 0.1, 0.4, 0.7), 1.7),
}


def crop_box(rgb: Image, box: Box, scale: float, side_px: int) -> Image:
    """Return a square of `scale` times the box's longer side, resized to `side_px`."""
    return crop_square(rgb, compute_square_roi(box, rgb.shape, scale, _MIN_ROI_SIDE_PX), side_px)


class FrameBuffer:
    """The latest sampled RGB frames of one source."""

    def __init__(self) -> None:
        self._frames: deque[tuple[float, Callable[[], Image]]] = deque()

    def add_frame(self, time_s: float, load_rgb: Callable[[], Image]) -> None:
        """Append a frame, and evict those that no later candidate needs. Only a crop calls `load_rgb`."""
        self._frames.append((time_s, load_rgb))
        while len(self._frames) > 1 and self._frames[1][0] <= time_s - _BUFFER_DURATION_S:
            self._frames.popleft()

    def clear_frames(self) -> None:
        self._frames.clear()

    def extract_crops(self, candidate: Candidate) -> Crops:
        """Crop the buffered frame nearest to each offset. The first and last frames pad a short buffer."""
        spec = CROP_SPECS[candidate.kind]
        offsets_s = np.array([time_s for time_s, _ in self._frames]) - candidate.time_s
        # The bias breaks ties towards the earlier frame, independently of rounding errors.
        indices = [np.abs(offsets_s - offset_s + 1e-4).argmin() for offset_s in spec.frame_offsets_s]
        size_px = spec.backbone.side_px
        return np.stack([crop_box(self._frames[i][1](), candidate.box, spec.scale, size_px) for i in indices])
