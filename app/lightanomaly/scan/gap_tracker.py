"""Finds the parts of a video that do not count as analyzed, although the file is intact."""

import math

from lightanomaly.video.source import Frame
from lightanomaly.vision.coverage import NO_FOOTAGE, TOO_SLOW, Gap, get_gap_cause
from lightanomaly.vision.frame_rate import DROPOUT_S, MAX_FRAME_INTERVAL_S, FrameRateMonitor
from lightanomaly.vision.tamper.detector import CONFIRM_AFTER_S, SAMPLE_INTERVAL_S, classify_unreferenced_view
from lightanomaly.vision.tamper.signature import ViewSignature

_SAMPLE_SIZE_PX = 640


class GapTracker:
    """Collects dropouts, low frame rates and unusable views from the frames of one scan, in time order."""

    def __init__(self, has_active_kinds: bool) -> None:
        self.frame_rate_monitor = FrameRateMonitor()
        self._has_active_kinds = has_active_kinds
        self._dropouts: list[Gap] = []
        self._slow_gaps: list[Gap] = []
        self._view_gaps: list[Gap] = []
        self._view_cause, self._view_since_s = "", 0.0
        self._sample_index: int | None = None
        self._previous_time_s: float | None = None
        self._frame_interval_s = 0.0

    def skip_interval(self) -> None:
        """Treat the time until the next frame as a continuation of a static scene."""
        self._previous_time_s = None
        self.frame_rate_monitor.skip_interval()

    def add_frame(self, frame: Frame) -> None:
        """Record a decoded frame."""
        time_s, slow_since_s = frame.time_s, self.frame_rate_monitor.slow_since_s
        self._advance_time(time_s)
        self.frame_rate_monitor.add_frame(time_s, frame.to_gray)
        if slow_since_s is not None and self.frame_rate_monitor.slow_since_s is None:
            self._slow_gaps.append(Gap(slow_since_s, self.frame_rate_monitor.slow_until_s, TOO_SLOW))
        if (sample_index := math.floor(time_s / SAMPLE_INTERVAL_S)) != self._sample_index:
            self._sample_index = sample_index
            state = classify_unreferenced_view(ViewSignature.from_frame(frame.to_gray(_SAMPLE_SIZE_PX)))
            # Recordings are often padded or masked, which looks like a partial cover.
            cause = get_gap_cause(
                "" if state in ("clear", "partly covered") else state, self._has_active_kinds
            )
            if cause != self._view_cause:
                self._end_view_gap(time_s, CONFIRM_AFTER_S)
                self._view_cause, self._view_since_s = cause, time_s

    def finish_gaps(self, end_s: float, is_end_of_video: bool) -> list[Gap]:
        """End the open gaps at `end_s`, and return all gaps in order of precedence. They may overlap."""
        if is_end_of_video:
            self._advance_time(end_s)
        if (slow_since_s := self.frame_rate_monitor.slow_since_s) is not None:
            self._slow_gaps.append(Gap(slow_since_s, end_s, TOO_SLOW))
        is_entire_video = is_end_of_video and not self._view_since_s
        self._end_view_gap(end_s, 0.0 if is_entire_video else CONFIRM_AFTER_S)
        return [*self._dropouts, *self._slow_gaps, *self._view_gaps]

    def _advance_time(self, time_s: float) -> None:
        if self._previous_time_s is not None:
            if (interval_s := time_s - self._previous_time_s) > DROPOUT_S:
                self._dropouts.append(Gap(self._previous_time_s + self._frame_interval_s, time_s, NO_FOOTAGE))
            else:
                self._frame_interval_s = min(max(interval_s, 0.0), MAX_FRAME_INTERVAL_S)
        self._previous_time_s = time_s

    def _end_view_gap(self, end_s: float, min_duration_s: float) -> None:
        if self._view_cause and end_s - self._view_since_s >= min_duration_s:
            self._view_gaps.append(Gap(self._view_since_s, end_s, self._view_cause))
