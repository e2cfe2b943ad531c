"""Detects people who are too small in the downscaled frame, in a window at the source's own resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.detector import DetectorOutput
from lightanomaly.inference.lighttrack.detector import LightTrackDetector
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Box, TrackedPerson, TrackScores
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.small_motion import SmallMotionFinder, are_overlapping
from lightanomaly.vision.zones import Zone, apply_privacy_masks

_MIN_ZOOM, _MAX_ZOOM = 1.5, 3.0
"""Resolution of the window over that of the downscaled frame. Smaller sources are not magnified."""
_MAX_PERSON_FRACTION = 0.045
"""Of the frame's longer side. Larger people are left to the detector of the entire frame."""
_MAX_COARSE_SIZE_RATIO = 2.0
"""The entire frame's detector overestimates a small person's box, by up to this multiple of that limit."""
_WARM_UP_S = 2.0
"""Until a window is this old, its tracks lack history and replace none of the entire frame."""
_MIN_CONFIDENCE = 0.4
_SEARCH_TIMEOUT_S = 2.5
"""A window closes when it has had no confident track for this long."""
_IDLE_TIMEOUT_S = 3.0
"""A window without small motion for this long yields to motion elsewhere, unless someone in it is down."""
_STATIC_TIMEOUT_S = 90.0
"""A window without small motion for this long closes."""
_TRACK_ID_STRIDE, _MAX_WINDOW_NUMBER = 1_000_000, 2000
"""Each window has its own range of track IDs, within 32 bits."""

_Boxed = TypeVar("_Boxed", TrackScores, TrackedPerson)


@dataclass(slots=True)
class _Window:
    box: Box
    trigger_box: Box
    """The motion that opened the window."""
    detector: LightTrackDetector
    history: FrameHistory
    opened_s: float
    last_track_s: float
    last_motion_s: float
    has_found_person: bool = False
    has_person_down: bool = False


class ZoomDetector:
    """Runs a second LightTrack on one magnified window, which opens where small motion persists."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._motion_finder = SmallMotionFinder()
        self._window: _Window | None = None
        self._window_number = 0
        self._zoom = self._aspect_ratio = 1.0

    @property
    def zoom(self) -> float:
        """The factor on the model's frame size that is being analyzed: 1 while no window is open."""
        return self._zoom if self._window else 1.0

    def extend_output(
        self, frame: Frame, history: FrameHistory, zones: Sequence[Zone], output: DetectorOutput | None
    ) -> DetectorOutput | None:
        """Add the small people in `frame` to the `output` of the entire frame. Call for each sampled frame.

        Args:
            history: The downscaled frames, ending with `frame`.
        """
        width, height = frame.size
        self._zoom = min(max(width, height) / self._bundle.manifest.input.frame_side, _MAX_ZOOM)
        self._aspect_ratio = width / height
        if self._zoom < _MIN_ZOOM:
            return output
        if output is not None:
            self._update_window(frame.time_s, history, zones, output)
        if (window := self._window) is None:
            return output
        gray = frame.to_gray(round(self._zoom * self._bundle.manifest.input.frame_side))
        left, top, right, bottom = np.rint(np.multiply(window.box, gray.shape[::-1] * 2)).astype(int)
        window.history.add_frame(
            frame.time_s, apply_privacy_masks(gray, zones)[top:bottom, left:right].copy()
        )
        if output is None:
            return None
        window_output = window.detector.process_frame(frame.time_s, window.history) or DetectorOutput()
        merged_output = self._merge_outputs(window, output, window_output)
        if any(
            person.confidence >= _MIN_CONFIDENCE for person in self._list_small_people(window, window_output)
        ):
            window.last_track_s, window.has_found_person = frame.time_s, True
        window.has_person_down = any(
            item.track >= _TRACK_ID_STRIDE and item.down_s for item in merged_output.records
        )
        return merged_output

    def flush_scores(self, time_s: float, output: DetectorOutput) -> DetectorOutput:
        """Add the window's pending scores to those in `output`, at the end of input."""
        window = self._window
        return self._merge_outputs(window, output, window.detector.flush_scores(time_s)) if window else output

    def _update_window(
        self, time_s: float, history: FrameHistory, zones: Sequence[Zone], output: DetectorOutput
    ) -> None:
        large_boxes = [item.box for item in output.records if self._get_size(item.box) > _MAX_PERSON_FRACTION]
        motion_boxes = self._motion_finder.find_boxes(history, large_boxes, zones)
        if window := self._window:
            if any(are_overlapping(box, window.box) for box in motion_boxes):
                window.last_motion_s = time_s
            idle_s = time_s - window.last_motion_s
            is_occupied = window.has_person_down or (
                time_s - window.last_track_s < _SEARCH_TIMEOUT_S
                and not (motion_boxes and idle_s > _IDLE_TIMEOUT_S)
            )
            if is_occupied and idle_s < _STATIC_TIMEOUT_S:
                return
            if not window.has_found_person:
                self._motion_finder.suppress_box(window.trigger_box, time_s)
            self._window = None
        elif motion_boxes:
            self._open_window(time_s, motion_boxes[0])

    def _is_small(self, magnified_box: Box, coarse_box: Box) -> bool:
        """Return whether two overlapping boxes show a small person, and not a large one or a part of one."""
        size = max(self._get_size(magnified_box), self._get_size(coarse_box) / _MAX_COARSE_SIZE_RATIO)
        return size <= _MAX_PERSON_FRACTION

    def _list_small_people(self, window: _Window, window_output: DetectorOutput) -> list[TrackedPerson]:
        """Return the people for whom the window stays open. The margin keeps it from flapping."""
        people = (self._map_to_frame(window, person) for person in window_output.people)
        return [person for person in people if self._get_size(person.box) < 1.5 * _MAX_PERSON_FRACTION]

    def _open_window(self, time_s: float, motion_box: Box) -> None:
        side = 1 / self._zoom
        left, top = (
            min(max((motion_box[axis] + motion_box[axis + 2] - side) / 2, 0), 1 - side) for axis in (0, 1)
        )
        detector = LightTrackDetector(self._bundle)
        box = left, top, left + side, top + side
        self._window = _Window(
            box, motion_box, detector, FrameHistory(detector.history_s), time_s, time_s, time_s
        )
        self._window_number = self._window_number % _MAX_WINDOW_NUMBER + 1

    def _merge_outputs(
        self, window: _Window, output: DetectorOutput, window_output: DetectorOutput
    ) -> DetectorOutput:
        """Keep one track per person: the magnified one for a small person, else that of the entire frame."""
        candidates = [self._map_to_frame(window, record) for record in window_output.records]
        # A track is judged as a whole, because a flush has several records for each.
        is_warm = window.history.get_frame_at_lag(0)[0] - window.opened_s >= _WARM_UP_S
        rejected_ids = {
            record.track
            for record in candidates
            for other in output.records
            if are_overlapping(record.box, other.box)
            and not (is_warm and self._is_small(record.box, other.box))
        }
        small_boxes = [record.box for record in candidates if record.track not in rejected_ids]
        if not small_boxes:
            return output
        rejected_ids |= {
            record.track
            for record in output.records
            if any(are_overlapping(record.box, box) for box in small_boxes)
        }
        records = [*output.records, *candidates]
        people = [*output.people, *(self._map_to_frame(window, person) for person in window_output.people)]
        windows = np.concatenate(
            [item.windows for item in (output, window_output) if item.windows is not None]
        )
        return DetectorOutput(
            tuple(record for record in records if record.track not in rejected_ids),
            tuple(person for person in people if person.track not in rejected_ids),
            output.motion_fraction,
            windows[[record.track not in rejected_ids for record in records]],
        )

    def _map_to_frame(self, window: _Window, item: _Boxed) -> _Boxed:
        """Return `item` with its box in fractions of the entire frame, and a track ID unique to `window`."""
        left, top, right, _ = window.box
        x0, y0, x1, y1 = (edge * (right - left) for edge in item.box)
        track_id = item.track % _TRACK_ID_STRIDE + self._window_number * _TRACK_ID_STRIDE
        return replace(item, track=track_id, box=(left + x0, top + y0, left + x1, top + y1))

    def _get_size(self, box: Box) -> float:
        """Return the longer side of `box` as a fraction of the frame's longer side."""
        return max((box[2] - box[0]) * self._aspect_ratio, box[3] - box[1]) / max(self._aspect_ratio, 1)
