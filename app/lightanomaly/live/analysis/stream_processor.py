"""Runs the pipeline of one source and publishes its results."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lightanomaly.incidents.coverage_store import ScoreSample
from lightanomaly.inference.pipeline import Pipeline, PipelineResult
from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS
from lightanomaly.inference.verifier.jobs import JobRunner
from lightanomaly.live.analysis.display_records import merge_records_by_person
from lightanomaly.live.analysis.incident_builder import IncidentBuilder, IncidentSink
from lightanomaly.live.analysis.output import LatestDetections
from lightanomaly.live.analysis.source_job_runner import SourceJobRunner
from lightanomaly.live.api.snapshots import ModelInputPreview
from lightanomaly.live.source_config import PipelineConfig
from lightanomaly.live.source_state import SourceState
from lightanomaly.utils.errors import UserError
from lightanomaly.video.frame import VideoFrame
from lightanomaly.vision.detections import TrackScores

_RETRY_DELAY_S = 1.0
"""Frames are ignored for this long after a pipeline failure."""
_MIN_MOTION_FRACTION = 0.0005
"""Fraction of moving pixels above which a source gets scheduling priority."""
_log = logging.getLogger(__name__)


class StreamProcessor:
    """Owns a source's pipeline and writes its `AnalysisOutput`. One analysis thread calls it at a time."""

    def __init__(
        self,
        source_state: SourceState,
        incident_sink: IncidentSink,
        score_queue: deque[ScoreSample],
        shared_job_runner: JobRunner,
    ) -> None:
        """Create a processor. The pipeline is created for the first frame.

        Args:
            source_state: The source to analyze.
            incident_sink: Receives the source's incidents.
            score_queue: Receives, for storage, scores that would alarm at the highest sensitivity.
            shared_job_runner: Runs the verifier's jobs, if the source's configuration enables it.
        """
        self.source_state = source_state
        self.last_motion_time = time.monotonic()
        """`time.monotonic()` value of the last step with motion or a near-threshold score."""
        self.job_runner = SourceJobRunner(shared_job_runner, source_state.is_live)
        self.pending_job_count = 0
        """The number of verifications whose verdict has not been applied. Any thread may read it."""
        self._incident_sink = incident_sink
        self._incident_builder = IncidentBuilder(source_state, incident_sink)
        self._score_queue = score_queue
        self._pipeline: Pipeline | None = None
        self._config = source_state.pipeline_config
        self._min_thresholds: dict[str, float] = {}
        self._decided_scores: dict[tuple[int, str], float] = {}
        """By track and kind, from the latest decided steps."""
        self._last_failure_time = -math.inf

    def create_replacement(self) -> "StreamProcessor":
        """Return a new processor for the same source, to replace one whose thread hung or crashed."""
        replacement = StreamProcessor(
            self.source_state, self._incident_sink, self._score_queue, self.job_runner.shared_runner
        )
        replacement.job_runner.on_job_done = self.job_runner.on_job_done
        return replacement

    def process_frame(self, frame: VideoFrame | None) -> None:
        """Analyze a frame; None marks the end of input. Errors are published in the output, not raised."""
        if time.monotonic() - self._last_failure_time < _RETRY_DELAY_S:
            return
        with self._publish_errors():
            pipeline = self._get_pipeline()
            self.job_runner.current_frame = frame or self.job_runner.current_frame
            if result := pipeline.process_frame(frame) if frame else pipeline.flush_events():
                self._publish_result(pipeline, result, frame)
                self._apply_decisions(pipeline, result, is_end_of_input=frame is None)

    def apply_verdicts(self) -> None:
        """Raise the alarms that waited for a verification, without a new frame."""
        if pipeline := self._pipeline:
            with self._publish_errors():
                self._apply_decisions(pipeline, pipeline.apply_verdicts(), is_end_of_input=False)

    @contextmanager
    def _publish_errors(self) -> Iterator[None]:
        """Catch an error, publish it and discard the pipeline."""
        try:
            yield
        except Exception as error:
            output = self.source_state.output
            if not output.error_message:
                _log.exception("The analysis of %s failed", self.source_state.camera.name)
            output.error_message = str(error) if isinstance(error, UserError) else repr(error)
            self._pipeline, self._last_failure_time = None, time.monotonic()
            self.pending_job_count = 0

    def _get_pipeline(self) -> Pipeline:
        """Return a pipeline for the current configuration. Only a new model or baseline resets tracks."""
        config, pipeline = self.source_state.pipeline_config, self._pipeline
        if pipeline and config is self._config:
            return pipeline
        if pipeline and self._can_reconfigure(config):
            pipeline.bundle = config.bundle
            pipeline.apply_settings(config.detection_settings)
        else:
            if pipeline:
                final_result = pipeline.flush_events(should_verify=False)
                self._apply_decisions(pipeline, final_result, is_end_of_input=True)
                self._incident_builder.record_interruption(final_result, config.detection_settings.loiter_s)
            job_runner = self.job_runner if config.is_verified else None
            pipeline = Pipeline(config.bundle, config.detection_settings, config.motion_baseline, job_runner)
            pipeline.orientation_detector = self.source_state.orientation_detector
        self._pipeline, self._config = pipeline, config
        self._min_thresholds = config.get_thresholds("highest")
        return pipeline

    def _can_reconfigure(self, config: PipelineConfig) -> bool:
        has_same_model = config.model_key == self._config.model_key
        return has_same_model and config.motion_baseline is self._config.motion_baseline

    def _apply_decisions(self, pipeline: Pipeline, result: PipelineResult, is_end_of_input: bool) -> None:
        """Build the incidents of `result`, and record the scores that have become final."""
        starts_s = (change.event.start_s for change in result.changes if change.change == "raised")
        frame = self.job_runner.find_snapshot_frame(min(starts_s, default=math.inf))
        self._incident_builder.process_result(result, self._config, frame, is_end_of_input)
        if steps := [step for step in result.list_decided_steps() if step.is_scored]:
            self._decided_scores = {}
            for step in steps:
                self._record_decided_step(step, result.time - step.time)
        self.pending_job_count = pipeline.pending_job_count
        if not self.pending_job_count:
            self.job_runner.release_frames()

    def _record_decided_step(self, step: PipelineResult, age_s: float) -> None:
        source_state, scores = self.source_state, self._find_max_scores(step.records)
        for record in step.records:
            for kind in record.first_stage_scores or ():
                key = record.track, kind
                self._decided_scores[key] = max(self._decided_scores.get(key, 0.0), record.scores[kind])
            source_state.output.dismissed_peaks.extend(
                (record.time, kind, (record.first_stage_scores or {})[kind])
                for kind in record.list_dismissed_kinds(self._config.thresholds)
            )
        if source_state.is_live:
            self._score_queue.extend(
                ScoreSample(source_state.id, time.time() - age_s, kind, self._config.model_key, score)
                for kind, score in scores.items()
                if score >= self._min_thresholds[kind]
                and source_state.config.get_kind_arming_state(kind) == "armed"
            )

    def _find_max_scores(self, records: tuple[TrackScores, ...]) -> dict[str, float]:
        return {
            kind: float(max((record.scores.get(kind, 0.0) for record in records), default=0.0))
            for kind in self._config.thresholds
        }

    def _get_box_scores(self, record: TrackScores) -> Mapping[str, float]:
        """Return the scores that highlight a box. A peak that the verifier dismisses must not."""
        if not self._config.is_verified:
            return record.scores
        return {
            kind: self._decided_scores.get((record.track, kind), 0.0) if kind in VERIFIED_KINDS else score
            for kind, score in record.scores.items()
        }

    def _publish_result(self, pipeline: Pipeline, result: PipelineResult, frame: VideoFrame | None) -> None:
        source_state, output = self.source_state, self.source_state.output
        if frame:
            source_state.stats.record_step(result.is_scored, time.monotonic() - frame.arrival_s + frame.lag_s)
            if not source_state.is_live or source_state.is_input_preview_requested:
                preview = ModelInputPreview(*pipeline.get_input_preview())
                output.set_input_preview(preview, self._config.detection_settings.zones)
        output.truncate_score_history(result.time)
        if result.is_scored:
            self._publish_scores(result)

    def _publish_scores(self, result: PipelineResult) -> None:
        output = self.source_state.output
        records = result.records if result.display_records is None else result.display_records
        scores = self._find_max_scores(records)
        tracks = [
            (record.track, record.box, self._get_box_scores(record))
            for record in merge_records_by_person(records)
        ]
        output.latest_detections = LatestDetections(tracks, scores, result.motion_fraction)
        output.error_message = ""
        output.score_history.append((result.time, scores))
        is_near_threshold = any(score >= self._min_thresholds[kind] for kind, score in scores.items())
        if is_near_threshold or result.motion_fraction > _MIN_MOTION_FRACTION:
            self.last_motion_time = time.monotonic()
