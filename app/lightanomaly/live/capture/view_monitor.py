"""Runs tamper detection on a live camera, and keeps its stored reference view current."""

import math

from lightanomaly.live.reference_store import load_reference, save_reference
from lightanomaly.live.source_state import SourceState
from lightanomaly.utils.errors import UserError
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import MAX_FRAME_SIZE_PX
from lightanomaly.vision.tamper.detector import SAMPLE_INTERVAL_S, TamperDetector


class ViewMonitor:
    """Samples one camera's frames for its `TamperDetector`. Only the reader thread calls `add_frame`.

    Attributes:
        error_message: Why the reference view could not be loaded or stored, or an empty string.
    """

    def __init__(self, source_state: SourceState) -> None:
        self._source_state = source_state
        self.error_message = ""
        try:
            self.detector = TamperDetector(load_reference(source_state.id))
        except UserError as error:
            self.detector, self.error_message = TamperDetector(), str(error)
        self._saved_version: object = None
        self._last_check_time = -math.inf
        self._has_new_keyframe = False

    def add_frame(self, frame: VideoFrame, is_keyframe: bool) -> None:
        """Check `frame`, if a sample is due."""
        self._has_new_keyframe |= is_keyframe
        if frame.arrival_s - self._last_check_time < SAMPLE_INTERVAL_S:
            return
        self.detector.check_frame(frame.arrival_s, frame.to_gray(MAX_FRAME_SIZE_PX), self._has_new_keyframe)
        self._last_check_time, self._has_new_keyframe = frame.arrival_s, False
        reference, zones = self.detector.reference, self._source_state.config.zones
        version = reference.revision, zones
        if reference.views and version != self._saved_version and not self._source_state.is_closed:
            self._saved_version = version
            try:
                save_reference(self._source_state.id, reference, zones)
            except UserError as error:
                self.error_message = str(error)
