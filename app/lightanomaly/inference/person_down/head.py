"""Gives the probability that a crop shows a person on the floor, from its SigLIP 2 embedding."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightanomaly.inference.verifier.backbone import SIGLIP, Embedding, Encoder
from lightanomaly.vision.detections import Box, Image
from lightanomaly.vision.probability import to_probability

HEAD_PATH = Path(__file__).with_name("head.npz")
"""In no bundle, because it serves every model. A change needs a new `PIPELINE_VERSION`."""
_CROP_MARGIN = 0.22
"""On each side of the box, as a fraction of its longer side. The margin shows what the person lies on."""
_MIN_CROP_FRACTION = 0.15
"""Of the frame's longer side."""
_CUE_RANGE = (0.05, 0.3)
"""Higher cues occur mostly on the first stage's own training footage, and on people in beds too."""
_SIMILARITY_SCALE = 100.0
"""Converts a cosine similarity to a logit, approximately as SigLIP 2 does."""


@dataclass(frozen=True, slots=True)
class FloorHead:
    """A logistic regression on the embedding, its zero-shot logit and the logarithm of the proposal's cue."""

    positive_prompts: Embedding
    """Text embeddings, one per row."""
    negative_prompts: Embedding
    embedding_weights: Embedding
    zero_shot_weight: float
    cue_weight: float
    bias: float

    def compute_logits(self, embeddings: Embedding, cues: ArrayLike) -> NDArray[np.float64]:
        """Return one logit for each row of `embeddings` and its cue."""
        zero_shot_logits = compute_zero_shot_logits(embeddings, self.positive_prompts, self.negative_prompts)
        logits = embeddings @ self.embedding_weights + self.zero_shot_weight * zero_shot_logits
        return np.asarray(logits + self.cue_weight * compute_log_cues(cues) + self.bias, np.float64)

    def write_file(self, path: Path) -> None:
        """Write the head in the format that `load_head` reads."""
        np.savez_compressed(path, **asdict(self))


@cache
def load_head() -> FloorHead:
    """Return the shipped head."""
    with np.load(HEAD_PATH) as arrays:
        return FloorHead(**arrays)


def compute_zero_shot_logits(
    embeddings: Embedding, positive_prompts: Embedding, negative_prompts: Embedding
) -> NDArray[np.float64]:
    """Return the log odds of the positive prompts in a softmax over all prompts."""
    positive_logits, negative_logits = (
        np.logaddexp.reduce(_SIMILARITY_SCALE * embeddings @ prompts.T, axis=-1)
        for prompts in (positive_prompts, negative_prompts)
    )
    return np.asarray(positive_logits - negative_logits, np.float64)


def compute_log_cues(cues: ArrayLike) -> NDArray[np.float64]:
    """Return the logarithms of cues, clipped to the range that the head trusts."""
    return np.log(np.clip(np.asarray(cues, np.float64), *_CUE_RANGE))


def crop_proposal(rgb: Image, box: Box) -> Image:
    """Return the backbone's input for `box`, for training and inference alike.

    The crop is stretched, as in the backbone's own training. A square crop of a lying person would show
    mostly the room, and the bed in it would decide the verdict.
    """
    frame_size = np.array(rgb.shape[1::-1])
    low, high = np.array(box[:2]) * frame_size, np.array(box[2:]) * frame_size
    size = np.maximum(high - low + 2 * _CROP_MARGIN * max(high - low), _MIN_CROP_FRACTION * max(frame_size))
    left, top = np.maximum((low + high - size) / 2, 0).astype(int)
    right, bottom = np.ceil((low + high + size) / 2).astype(int)
    return cv2.resize(rgb[top:bottom, left:right], (SIGLIP.side_px,) * 2)[None]


def classify_crop(crop: Image, cue: float) -> float:
    """Return the probability that the output of `crop_proposal` shows a person on the floor."""
    return to_probability(float(load_head().compute_logits(Encoder(SIGLIP).embed_crops(crop), cue)))
