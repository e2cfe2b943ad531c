"""Persists the reference view of each camera, so that tampering is still found after a restart."""

import io
from pathlib import Path

import cv2
import numpy as np

from lightanomaly.settings import paths
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image
from lightanomaly.vision.tamper.reference import ReferenceView
from lightanomaly.vision.zones import Zone, apply_privacy_masks


def get_reference_path(camera_id: str) -> Path:
    """Return the path of the camera's reference view."""
    return paths.get_data_directory() / "views" / f"{camera_id}.npz"


def load_reference(camera_id: str) -> ReferenceView:
    """Load the camera's reference view, or an empty one if none is stored. Raises UserError if damaged."""
    path = get_reference_path(camera_id)
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as npz_file:
            return ReferenceView.from_arrays(dict(npz_file))
    except (FileNotFoundError, NotADirectoryError):
        return ReferenceView()
    except Exception:
        # A damaged archive raises errors of zipfile, zlib, NumPy and more.
        raise UserError(
            f"The reference view {path} is unreadable, and the current view replaces it"
        ) from None


def render_reference(camera_id: str, frame_size: tuple[int, int], zones: tuple[Zone, ...]) -> Image | None:
    """Return the stored anchor view at `frame_size` with privacy zones masked, or None if there is none."""
    if not (views := load_reference(camera_id).views):
        return None
    image = cv2.resize(views[0].thumbnail, frame_size, interpolation=cv2.INTER_CUBIC)
    return apply_privacy_masks(np.clip(image, 0, 255).astype(np.uint8), zones)


def save_reference(camera_id: str, reference: ReferenceView, zones: tuple[Zone, ...]) -> None:
    """Write the camera's reference view atomically, without its privacy zones. Raises UserError."""
    np.savez(npz_buffer := io.BytesIO(), allow_pickle=False, **reference.to_arrays(zones))
    try:
        write_atomically(get_reference_path(camera_id), npz_buffer.getvalue())
    except OSError as error:
        raise UserError(f"The reference view cannot be stored: {error.strerror}") from None
