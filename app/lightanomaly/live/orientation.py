"""Provides the orientation of live sources: stored for a saved camera, and detected ahead for a file."""

import json
import logging
from functools import partial
from pathlib import Path

from lightanomaly.inference.orientation.detector import OrientationDetector
from lightanomaly.live.baseline_store import get_baseline_path
from lightanomaly.live.source_config import SourceConfig
from lightanomaly.settings.schema import Camera
from lightanomaly.utils.atomic_write import write_atomically
from lightanomaly.video.file.source import FileSource
from lightanomaly.vision.rotation import ROTATIONS, Rotation

_FORMAT_VERSION = 1
_LOOKAHEAD_S = 15.0
_LOOKAHEAD_PIXEL_COUNT = 1280 * 720
"""Larger frames shorten the look-ahead in proportion, because it delays the start of playback."""
_log = logging.getLogger(__name__)


def get_rotation_path(camera_id: str) -> Path:
    """Return the path of the file that holds the camera's detected rotation."""
    return get_baseline_path(camera_id).with_suffix(".rotation.json")


def create_orientation_detector(config: SourceConfig) -> OrientationDetector:
    """Return a detector that starts from the camera's stored rotation, and stores changes if it is saved."""
    rotation = _load_rotation(config.camera.id)
    return OrientationDetector(rotation, partial(_record_rotation, config.camera, config.is_saved))


def detect_file_orientation(path: Path, config: SourceConfig, detector: OrientationDetector) -> None:
    """Run `detector` over the start of a file, so that playback is analyzed upright from its first frame."""
    bundle, settings = config.pipeline_config.bundle, config.pipeline_config.detection_settings
    if settings.rotate is not None:
        return
    with FileSource(path, interval_s=bundle.manifest.input.interval_s) as source:
        lookahead_s = _LOOKAHEAD_S * min(1, _LOOKAHEAD_PIXEL_COUNT / (source.size[0] * source.size[1]))
        detector.observe_file(source.read_frames(0, lookahead_s), settings.zones)


def _load_rotation(camera_id: str) -> Rotation:
    """Return the stored rotation, or 0 if the file is missing or unusable: detection then replaces it."""
    try:
        fields = json.loads(get_rotation_path(camera_id).read_bytes())
        return ROTATIONS[ROTATIONS.index(fields["rotation"])] if fields["version"] == _FORMAT_VERSION else 0
    except (OSError, ValueError, LookupError, TypeError):
        return 0


def _record_rotation(camera: Camera, is_saved: bool, rotation: Rotation) -> None:
    _log.info("%s: frames are rotated clockwise by %d degrees for analysis", camera.name, rotation)
    if is_saved:
        data = json.dumps({"version": _FORMAT_VERSION, "rotation": rotation}).encode()
        try:
            write_atomically(get_rotation_path(camera.id), data)
        except OSError as error:
            _log.warning("%s: cannot store the detected rotation: %s", camera.name, error.strerror)
