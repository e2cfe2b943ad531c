"""Gives the probability that a candidate is a real event."""

import math

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.verifier.backbone import Encoder
from lightanomaly.inference.verifier.candidates import Candidate
from lightanomaly.inference.verifier.crops import CROP_SPECS, Crops
from lightanomaly.inference.verifier.exemplars import read_exemplars
from lightanomaly.inference.verifier.heads import VERIFIER_FILE, read_verifier_heads


def has_verifier(bundle: Bundle) -> bool:
    """Return whether the bundle has verifier heads. The backbones are installed separately."""
    return VERIFIER_FILE in bundle.manifest.files


class Verifier:
    """A bundle's verifier heads on the installed backbones. Any thread may call it."""

    def __init__(self, bundle: Bundle) -> None:
        self._heads = read_verifier_heads(bundle)
        self._exemplars = read_exemplars(bundle)

    def verify_candidate(self, candidate: Candidate, crops: Crops) -> float:
        """Return a probability to which the bundle's thresholds for `candidate.kind` apply.

        Raises:
            WeightsError: The kind's backbone is missing or corrupt.
        """
        embedding = Encoder(CROP_SPECS[candidate.kind].backbone).embed_crops(crops)
        logit = float(self._heads[candidate.kind].compute_logits(embedding, candidate.score))
        if exemplars := self._exemplars.get(candidate.kind):
            logit += exemplars.compute_correction(candidate.kind, embedding)
        return 0.5 + math.tanh(logit / 2) / 2
