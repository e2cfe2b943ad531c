"""Runs the pipeline over one time interval of a video, skipping static scenes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

from lightanomaly.inference.pipeline import Pipeline, PipelineResult, uses_motion_baseline
from lightanomaly.scan.gap_tracker import GapTracker
from lightanomaly.scan.result import BaselineStatus
from lightanomaly.utils.serialization import Key
from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.file.static_scene import StaticSceneDetector
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import SeekableSource, SourceError
from lightanomaly.vision.coverage import STILL_LEARNING, Gap
from lightanomaly.vision.events import STAYED_DOWN_S, Event, EventChange, collapse_changes
from lightanomaly.vision.kinds import EVENT_END_GAP_S, PERSON_DOWN, UNUSUAL, get_kind_spec
from lightanomaly.vision.rotation import Rotation

CANCELLED_MESSAGE = "the scan was cancelled"
_MAX_OVERRUN_S = 45.0
"""Longest that a chunk continues past its end to finish an ongoing event."""
_PERSON_DOWN_MARGIN_S = 15.0
"""While someone is down, a chunk overruns by `person_down_s` plus this, so that the next one scores them."""
_MIN_EMPTY_SCENE_S = 4.0
"""How long the scene must be empty before the scan looks ahead for a static interval."""
STATIC_MOTION_FRACTION = 0.01
"""Largest fraction of moving pixels at which a frame counts as static."""
_MIN_SKIP_S = 2.0
"""Shortest interval for which seeking is faster than decoding."""
_MAX_BACKOFF_S = 30.0
"""Longest delay between two failed look-aheads, and the most history that a look-ahead uses as reference."""


@dataclass(slots=True)
class ChunkResult:
    """The result of scanning a video from `start_s` to `end_s`, which is infinite at the end of the file."""

    start_s: Annotated[float, Key("start_s")] = 0.0
    end_s: Annotated[float, Key("until_s")] = math.inf
    declared_duration_s: Annotated[float | None, Key("stated_s")] = None
    read_report: Annotated[ReadReport, Key("account")] = field(default_factory=ReadReport)
    peak_scores: Annotated[dict[str, float], Key("peak")] = field(default_factory=dict)
    events: Annotated[list[Event], Key("events")] = field(default_factory=list)
    skipped_intervals: Annotated[list[tuple[float, float]], Key("passed_over")] = field(default_factory=list)
    steps: Annotated[list[PipelineResult], Key("steps")] = field(default_factory=list)
    stop_reason: Annotated[str | None, Key("stopped")] = None
    """The error or cancellation message, if the scan ended early."""
    baseline_status: Annotated[BaselineStatus | None, Key("learning")] = None
    is_frame_rate_too_low: Annotated[bool, Key("too_slow")] = False
    """The frame rate was never usable."""
    gaps: Annotated[list[Gap], Key("gaps")] = field(default_factory=list)
    """Besides the losses in `read_report`. They may overlap each other and the neighboring chunks."""
    rotation: Annotated[Rotation, Key("rotation")] = 0
    is_verified: Annotated[bool, Key("verified")] = False
    verifier_error: Annotated[str, Key("verifier_error")] = ""
    """Why some candidates kept their first-stage score although `is_verified` is set."""


class ChunkScanner:
    """Scans one interval so that the result matches a scan of the whole video.

    It starts early by the pipeline's warm-up time, and continues past the end while an event is ongoing. Use
    it through `scan.task.scan_interval`.
    """

    def __init__(
        self,
        source: SeekableSource,
        pipeline: Pipeline,
        interval: tuple[float, float],
        should_skip_static: bool,
        on_step: Callable[[PipelineResult], None] | None,
        should_continue: Callable[[float], bool],
    ) -> None:
        """Prepare the scan.

        Args:
            interval: Start and end in media seconds.
            on_step: Receives each scored step from the start of `interval` on.
            should_continue: Receives the media time reached, and returns False to cancel.
        """
        self._source, self._pipeline = source, pipeline
        self._on_step, self._should_continue = on_step, should_continue
        self._start_s, self._end_s = interval
        self._skippable_source: FileSource | None = None
        """The source, if static intervals are to be skipped. That requires the packets of a single file."""
        if should_skip_static and isinstance(source, FileSource) and source.demuxer.can_seek:
            self._skippable_source = source
        self._thresholds = pipeline.thresholds
        self._chunk = ChunkResult(self._start_s, declared_duration_s=source.header_duration_s)
        self._chunk.peak_scores = dict.fromkeys([*pipeline.bundle.manifest.kinds, *self._thresholds], 0.0)
        self._active_kinds = list(self._thresholds)
        self._gap_tracker = GapTracker(bool(self._active_kinds))
        self._event_changes: list[EventChange] = []
        self._read_reports: list[ReadReport] = []
        self._static_detector: StaticSceneDetector | None = None
        self._empty_since_s = self._next_lookahead_s = math.inf
        self._backoff_s = 0.0
        self._active_until_s = self._fall_tracking_until_s = 0.0
        self._baseline_ready_s = 0.0 if pipeline.baseline.fit_progress == 1 else None

    def run(self) -> ChunkResult:
        """Scan the interval. A `SourceError` is reported in `stop_reason`, not raised."""
        chunk = self._chunk
        try:
            for frame in self._iter_frames():
                if result := self._pipeline.process_frame(frame):
                    for step in result.list_decided_steps():
                        if step.is_scored or step.changes:
                            self._record_step(step)
                    if result.is_scored and not self._should_continue(result.time):
                        chunk.stop_reason = CANCELLED_MESSAGE
                        break
        except SourceError as error:
            chunk.stop_reason = str(error)
        finally:
            if self._static_detector:
                self._static_detector.close()
        # Scores pending at a chunk boundary are left to the next chunk, which has the following frames.
        final_step = self._pipeline.flush_events(should_verify=chunk.end_s == math.inf)
        chunk.is_verified, chunk.verifier_error = (
            bool(self._pipeline.job_runner),
            self._pipeline.verifier_error,
        )
        if chunk.end_s == math.inf:
            for step in final_step.list_decided_steps():
                self._record_step(step)
        else:
            opened_events = {change.event.key for change in self._event_changes}
            self._event_changes += [
                change
                for step in final_step.list_decided_steps()
                for change in step.changes
                if change.event.key in opened_events
            ]
        if uses_motion_baseline(self._pipeline.bundle, self._pipeline.settings):
            chunk.baseline_status = BaselineStatus(
                self._pipeline.baseline.fit_progress, self._baseline_ready_s
            )
        chunk.events, chunk.is_frame_rate_too_low = (
            collapse_changes(self._event_changes),
            self._gap_tracker.frame_rate_monitor.is_always_slow,
        )
        chunk.read_report = ReadReport.merge_reports([*self._read_reports, self._source.read_report])
        is_end_of_video = chunk.end_s == math.inf and not chunk.stop_reason
        end_s = chunk.read_report.end_s if chunk.end_s == math.inf else chunk.end_s
        chunk.gaps = self._gap_tracker.finish_gaps(end_s, is_end_of_video)
        if self._active_kinds == [UNUSUAL] and (status := chunk.baseline_status) and status.was_suppressed:
            chunk.gaps.append(Gap(self._start_s, status.ready_s or end_s, STILL_LEARNING))
        return chunk

    def _iter_frames(self) -> Iterator[VideoFrame]:
        resume_s: float | None = max(0.0, self._start_s - self._pipeline.warm_up_s - EVENT_END_GAP_S)
        while resume_s is not None:
            frames, resume_s = self._source.read_frames(resume_s), None
            for frame in frames:
                self._gap_tracker.add_frame(frame)
                # The chunk ends at the first step that has not been recorded.
                held_time_s = self._pipeline.first_held_time_s
                next_step_s = frame.time_s if held_time_s is None else held_time_s
                if next_step_s >= self._end_s and self._can_stop_at(next_step_s):
                    self._chunk.end_s = next_step_s
                    return
                if frame.is_discontinuity:
                    self._empty_since_s = math.inf
                yield frame
                if (
                    self._skippable_source
                    and frame.av_frame.key_frame
                    and (resume_s := self._find_skip_target(self._skippable_source, frame.time_s))
                ):
                    self._read_reports.append(self._source.read_report)
                    self._gap_tracker.skip_interval()
                    break
            if resume_s and resume_s >= self._end_s:
                self._chunk.end_s = self._end_s
                return

    def _can_stop_at(self, time_s: float) -> bool:
        if self._pipeline.person_down_monitor.first_site_time_s < self._end_s and (
            time_s <= self._end_s + self._pipeline.settings.person_down_s + _PERSON_DOWN_MARGIN_S
        ):
            return False
        is_tracking_fallen_person = self._pipeline.has_tracks and time_s < self._fall_tracking_until_s
        return time_s > self._end_s + _MAX_OVERRUN_S or not (
            is_tracking_fallen_person or time_s < self._active_until_s
        )

    def _record_step(self, step: PipelineResult) -> None:
        self._event_changes += step.changes
        if self._baseline_ready_s is None and self._pipeline.baseline.fit_progress == 1:
            self._baseline_ready_s = step.time
        if step.is_scored and (
            self._pipeline.has_tracks or step.records or step.motion_fraction > STATIC_MOTION_FRACTION
        ):
            self._empty_since_s = math.inf
        elif step.is_scored and self._empty_since_s == math.inf:
            self._empty_since_s, self._next_lookahead_s = step.time, step.time + _MIN_EMPTY_SCENE_S
        is_in_chunk = step.time >= self._start_s
        peak_scores = self._chunk.peak_scores
        for record in step.records:
            for kind, score in record.scores.items():
                if is_in_chunk and score > peak_scores.get(kind, 0.0):
                    peak_scores[kind] = score
                threshold = self._thresholds.get(kind, math.inf)
                if score >= threshold / 2:
                    self._active_until_s = step.time + EVENT_END_GAP_S
                if score >= threshold and get_kind_spec(kind).can_escalate:
                    self._fall_tracking_until_s = step.time + 2 * STAYED_DOWN_S
        if is_in_chunk and self._on_step:
            self._on_step(step)

    def _find_skip_target(self, source: FileSource, now_s: float) -> float | None:
        """Return the media time to seek to, or None if the scene is not static for at least `_MIN_SKIP_S`."""
        is_busy = self._pipeline.has_tracks or self._pipeline.first_held_time_s is not None
        is_busy |= not self._pipeline.person_down_monitor.is_idle
        if is_busy or self._empty_since_s == math.inf or now_s < self._next_lookahead_s:
            return None
        detection_settings, warm_up_s = self._pipeline.settings, self._pipeline.warm_up_s
        self._static_detector = self._static_detector or StaticSceneDetector(
            source,
            any(
                kind != PERSON_DOWN and not get_kind_spec(kind).uses_loiter_time
                for kind in detection_settings.kinds
            ),
        )
        keyframe_times = [now_s]
        for time_s in self._static_detector.find_static_keyframes(
            max(self._empty_since_s, now_s - _MAX_BACKOFF_S), now_s
        ):
            keyframe_times.append(time_s)
            if time_s >= self._end_s or not self._should_continue(time_s):
                break
        resume_s = self._end_s
        if keyframe_times[-1] < self._end_s:
            resume_s = max(
                (time_s for time_s in keyframe_times if time_s <= keyframe_times[-1] - warm_up_s),
                default=now_s,
            )
        if resume_s - now_s < _MIN_SKIP_S:
            # A look-ahead decodes keyframes, so failed attempts back off exponentially.
            self._next_lookahead_s = keyframe_times[-1] + self._backoff_s
            self._backoff_s = min(2 * self._backoff_s + 1, _MAX_BACKOFF_S)
            return None
        self._backoff_s = 0.0
        if resume_s > self._start_s:
            self._chunk.skipped_intervals.append((max(now_s, self._start_s), resume_s))
        return resume_s
