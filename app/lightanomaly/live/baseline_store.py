"""Persists the motion baseline of each camera."""

import io
from pathlib import Path

import numpy as np

from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.rules.motion_baseline import MotionBaseline


class DamagedBaselineError(UserError):
    """A baseline file cannot be decoded."""


def get_baseline_path(camera_id: str) -> Path:
    """Return the path of the camera's baseline file."""
    return paths.get_data_directory() / "learned" / f"{camera_id}.npz"


def load_baseline(camera_id: str) -> MotionBaseline:
    """Load the camera's baseline, or an empty one if none is stored. Raises UserError for a corrupt file."""
    path = get_baseline_path(camera_id)
    try:
        with np.load(path, allow_pickle=False) as npz_file:
            return MotionBaseline(dict(npz_file))
    except FileNotFoundError:
        return MotionBaseline()
    except UserError:
        raise
    except Exception:  # zipfile and NumPy raise many exception types on damaged bytes.
        raise DamagedBaselineError(f"The baseline {path} is damaged: teach the camera again") from None


def save_baseline(camera_id: str, motion_baseline: MotionBaseline) -> None:
    """Write the camera's baseline atomically. Raises OSError."""
    np.savez_compressed(npz_buffer := io.BytesIO(), allow_pickle=False, **motion_baseline.to_arrays())
    write_atomically(get_baseline_path(camera_id), npz_buffer.getvalue())
