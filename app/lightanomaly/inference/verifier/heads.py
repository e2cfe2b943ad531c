"""The verifier's linear heads, which fuse an embedding and a first-stage score into a probability."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightanomaly.inference.bundle import Bundle, BundleError
from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS
from lightanomaly.inference.verifier.crops import CROP_SPECS

VERIFIER_FILE = "verifier.npz"
_SCORE_RANGE = (0.02, 0.95)
"""Higher first-stage scores occur mostly on its own training footage, so they earn no further trust."""


def compute_score_logits(scores: ArrayLike) -> NDArray[np.float64]:
    """Return the logits of first-stage scores, clipped to the range that the heads trust."""
    clipped_scores = np.clip(np.asarray(scores, np.float64), *_SCORE_RANGE)
    return np.log(clipped_scores / (1 - clipped_scores))


@dataclass(frozen=True, slots=True)
class VerifierHead:
    """A logistic regression, calibrated so that the bundle's thresholds apply to its output."""

    embedding_weights: NDArray[np.float32]
    score_weight: float
    bias: float

    def compute_logits(self, embeddings: NDArray[np.float32], scores: ArrayLike) -> NDArray[np.float64]:
        """Return one logit for each row of `embeddings` and its first-stage score."""
        score_logits = self.score_weight * compute_score_logits(scores)
        return np.asarray(embeddings @ self.embedding_weights + score_logits + self.bias)


def write_verifier_heads(directory: Path, heads: Mapping[str, VerifierHead]) -> None:
    """Write the heads into a bundle directory, which must then be sealed again."""
    arrays = {f"{kind}.{f.name}": getattr(head, f.name) for kind, head in heads.items() for f in fields(head)}
    np.savez(directory / VERIFIER_FILE, **arrays)


def read_verifier_heads(bundle: Bundle) -> dict[str, VerifierHead]:
    """Return the head of each verified kind, or raise BundleError."""
    heads = {}
    try:
        with np.load(bundle.get_file_path(VERIFIER_FILE)) as arrays:
            for kind in VERIFIED_KINDS:
                weights = arrays[f"{kind}.embedding_weights"].astype(np.float32)
                head = VerifierHead(
                    weights, float(arrays[f"{kind}.score_weight"]), float(arrays[f"{kind}.bias"])
                )
                if weights.shape != (expected_shape := (CROP_SPECS[kind].backbone.embedding_size,)):
                    raise ValueError(
                        f"{kind} has weights of shape {weights.shape}, expected {expected_shape}"
                    )
                if not np.isfinite([*weights, head.score_weight, head.bias]).all():
                    raise ValueError(f"{kind} has weights that are not finite")
                heads[kind] = head
    except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise BundleError(f"The model in {bundle.directory} is damaged: {VERIFIER_FILE}: {error}") from None
    return heads
