"""The motion baseline that a bundle includes when it was retrained with normal footage."""

from zipfile import BadZipFile

import numpy as np

from lightanomaly.inference.bundle import Bundle, BundleError
from lightanomaly.vision.rules.motion_baseline import MotionBaseline

BASELINE_FILE = "normal.npz"


def load_bundle_baseline(bundle: Bundle) -> MotionBaseline:
    """Return the initial baseline for the kind `unusual`. It is empty if the bundle has none."""
    if BASELINE_FILE not in bundle.manifest.files:
        return MotionBaseline()
    try:
        with np.load(bundle.get_file_path(BASELINE_FILE)) as arrays:
            return MotionBaseline(dict(arrays))
    except (OSError, ValueError, TypeError, BadZipFile) as error:
        raise BundleError(f"The model in {bundle.directory} is damaged: {BASELINE_FILE}: {error}") from None
