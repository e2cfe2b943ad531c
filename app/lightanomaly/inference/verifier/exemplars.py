"""A retrained bundle's corrections to the verifier, by nearest neighbor among labeled local candidates.

A correction applies only near its exemplar. Refitting the linear head on a few local clips would instead
shift every candidate of the site, because crops of one scene have similar embeddings.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from lightanomaly.inference.bundle import Bundle, BundleError
from lightanomaly.inference.verifier.crops import CROP_SPECS
from lightanomaly.vision.kinds import FALL, VIOLENCE

EXEMPLARS_FILE = "exemplars.npz"
_SIMILARITY_RANGES = {FALL: (0.93, 0.98), VIOLENCE: (0.86, 0.94)}
"""A correction rises from nothing to its full value over this range of cosine similarity.

In the public footage, an event is typically under the range from the nearest normal clip of its scene.
"""


@dataclass(frozen=True, slots=True)
class Exemplars:
    """The labeled candidates of one kind, with one row each. The field names are stored keys."""

    embeddings: NDArray[np.float16]
    corrections: NDArray[np.float32]
    """Added to the logit. It is 0 for a correct verdict, which thereby protects its neighborhood."""
    video_ids: NDArray[np.str_]

    def compute_correction(self, kind: str, embedding: NDArray[np.float32]) -> float:
        """Return the logit to add for a candidate with this unit-length `embedding`."""
        similarities = self.embeddings.astype(np.float32) @ embedding
        index = int(similarities.argmax())
        return float(
            self.corrections[index] * np.interp(similarities[index], _SIMILARITY_RANGES[kind], (0, 1))
        )


def write_exemplars(directory: Path, exemplars_by_kind: Mapping[str, Exemplars]) -> None:
    """Write the exemplars into a bundle directory, which must then be sealed again."""
    arrays = {
        f"{kind}.{field.name}": getattr(exemplars, field.name)
        for kind, exemplars in exemplars_by_kind.items()
        for field in fields(exemplars)
    }
    np.savez(directory / EXEMPLARS_FILE, **arrays)


def read_exemplars(bundle: Bundle) -> dict[str, Exemplars]:
    """Return the exemplars of each kind that has any, or raise BundleError."""
    if EXEMPLARS_FILE not in bundle.manifest.files:
        return {}
    try:
        with np.load(bundle.get_file_path(EXEMPLARS_FILE)) as arrays:
            exemplars_by_kind = {
                kind: Exemplars(*(arrays[f"{kind}.{field.name}"] for field in fields(Exemplars)))
                for kind in _SIMILARITY_RANGES
                if f"{kind}.embeddings" in arrays
            }
        for kind, exemplars in exemplars_by_kind.items():
            row_count, size = len(exemplars.video_ids), CROP_SPECS[kind].backbone.embedding_size
            shapes = exemplars.embeddings.shape, exemplars.corrections.shape
            if not row_count or shapes != ((row_count, size), (row_count,)):
                raise ValueError(f"{kind} has arrays of shapes {shapes} for {row_count} videos")
            if not (np.isfinite(exemplars.embeddings).all() and np.isfinite(exemplars.corrections).all()):
                raise ValueError(f"{kind} has values that are not finite")
    except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise BundleError(f"The model in {bundle.directory} is damaged: {EXEMPLARS_FILE}: {error}") from None
    return exemplars_by_kind
