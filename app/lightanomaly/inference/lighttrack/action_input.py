"""Preprocessing for the action classifier. Pretraining uses it too."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.lighttrack.heatmap import normalize_crops
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.sg3i import compute_square_roi, crop_square

SG3I_COUNT = 4
CLASSIFIER_LAGS = tuple(range(3 * SG3I_COUNT))[::-1]
"""The lags of the input's gray frames, in sampling intervals: four consecutive SG3Is."""
CLASSIFIER_ACTIONS = ("falling", "fighting")
"""The classifier's outputs, in order."""
CLASSIFIER_INPUT_PX = 128
CLASSIFIER_MARGIN_RATIO = 1.9
"""The ROI's size in box sizes. It includes an opponent, and the position before a fall."""
_MIN_ROI_PX = 16


def build_classifier_input(frames: Sequence[Image], box: Box) -> NDArray[np.float32]:
    """Crop the same ROI from each frame, and normalize the crops.

    Args:
        frames: One gray frame for each of `CLASSIFIER_LAGS`.
        box: The person, in fractions of the frame.
    """
    roi = compute_square_roi(box, frames[0].shape, CLASSIFIER_MARGIN_RATIO, _MIN_ROI_PX)
    crops = [crop_square(frame, roi, CLASSIFIER_INPUT_PX) for frame in frames]
    channels = [np.vstack(crops[channel::3]) for channel in range(3)]
    return normalize_crops(channels).reshape(SG3I_COUNT, CLASSIFIER_INPUT_PX, CLASSIFIER_INPUT_PX, 3)
