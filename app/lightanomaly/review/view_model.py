"""The scores and events of the displayed recording at a sensitivity, optionally within a region."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lightanomaly.review.event_store import RecordingEvent, merge_with_reviewed_events
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.store import NOT_SCANNED
from lightanomaly.scan.score_table import ScoreTable, compute_region_mask
from lightanomaly.utils.intervals import merge_intervals
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.coverage import Gap
from lightanomaly.vision.detections import Box

_MIN_MOTION_FRACTION, _MIN_TRACKED_MOTION_FRACTION = 0.01, 0.001
"""Fractions of moving pixels that count as activity: without and with a tracked person."""
_ACTIVITY_MARGIN_S = 2.0
"""Padding around activity, and the shortest inactive interval that playback skips."""


@dataclass(frozen=True)
class RecordingViewModel:
    """An immutable view of stored scores; change it with `dataclasses.replace`. It never reads the video."""

    recording: Recording
    parameters: ScanParameters
    stored_scores: ScoreTable = field(default_factory=ScoreTable)
    unanalyzed_intervals: Sequence[Gap] = ()
    reviewed_events: Sequence[RecordingEvent] = ()
    region: Box | None = None

    @cached_property
    def scores(self) -> ScoreTable:
        """The stored scores, restricted to `region` if one is set."""
        return self.stored_scores.select_region(self.region) if self.region else self.stored_scores

    @cached_property
    def events(self) -> list[RecordingEvent]:
        """The events within `region`. A mark has no box, so it is listed for every region."""
        detections, region = self.scores.extract_events(self.parameters.thresholds), self.region
        merged_events = merge_with_reviewed_events(
            self.recording, detections, self.parameters.model_name, self.reviewed_events
        )
        if not region:
            return merged_events

        def is_in_region(event: RecordingEvent) -> bool:
            if (
                not event.has_feedback
                or not event.box
                or compute_region_mask(np.array([event.box]), region)[0]
            ):
                return True
            return any(
                detection.kind == event.kind
                and detection.start_s <= event.end_s
                and detection.end_s >= event.start_s
                for detection in detections
            )

        return [event for event in merged_events if is_in_region(event)]

    @cached_property
    def _activity_bounds(self) -> NDArray[np.float64]:
        """Alternating start and end times of activity. Unscanned intervals count as active."""
        scores = self.scores
        is_tracked = np.isin(scores.step_times, scores.record_times)
        motion_times = scores.step_times[
            scores.steps["motion"] > np.where(is_tracked, _MIN_TRACKED_MOTION_FRACTION, _MIN_MOTION_FRACTION)
        ]
        intervals = [(event.start_s, event.end_s) for event in self.events]
        intervals += [
            unanalyzed_gap[:2]
            for unanalyzed_gap in self.unanalyzed_intervals
            if unanalyzed_gap.cause == NOT_SCANNED
        ]
        # A short gap is played through, because a seek would be no faster.
        max_gap_s = 3 * _ACTIVITY_MARGIN_S
        # A day has up to a million motion times, so reduce them to runs in NumPy first.
        motion_times = np.sort(motion_times)
        run_starts = motion_times[np.diff(motion_times, prepend=-np.inf) > max_gap_s]
        run_ends = motion_times[np.diff(motion_times, append=np.inf) > max_gap_s]
        intervals += zip(run_starts.tolist(), run_ends.tolist(), strict=True)
        bounds = np.reshape(merge_intervals(intervals, max_gap_s), (-1, 2))
        return np.add(bounds, (-_ACTIVITY_MARGIN_S, _ACTIVITY_MARGIN_S)).ravel()

    def find_next_activity(self, time_s: float) -> float:
        """Return `time_s` if it is active, else the start of the next activity, or infinity."""
        index = int(np.searchsorted(self._activity_bounds, time_s, "right"))
        if index == len(self._activity_bounds):
            return math.inf
        return (
            time_s
            if index % 2 or self._activity_bounds[index] - time_s < 1
            else float(self._activity_bounds[index])
        )
