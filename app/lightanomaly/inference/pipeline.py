"""The analysis pipeline of one source, from frames to events. The window, `scan` and `monitor` all use it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lightanomaly.inference.bundle import Architecture, Bundle
from lightanomaly.inference.bundle_baseline import load_bundle_baseline
from lightanomaly.inference.detector import Detector, DetectorOutput
from lightanomaly.inference.lightanomalynet import LightAnomalyNetDetector
from lightanomaly.inference.lighttrack.detector import LightTrackDetector
from lightanomaly.inference.lighttrack.zoom import ZoomDetector
from lightanomaly.inference.orientation.detector import OrientationDetector
from lightanomaly.inference.orientation.transform import rotate_frame, rotate_settings, unrotate_result
from lightanomaly.inference.person_down.monitor import PersonDownMonitor
from lightanomaly.inference.person_down.proposals import FloorProposer
from lightanomaly.inference.tracking_bundle import load_tracking_bundle
from lightanomaly.inference.verifier.crops import FRAME_SIDE_PX
from lightanomaly.inference.verifier.decision import EventDecider
from lightanomaly.inference.verifier.jobs import JobRunner
from lightanomaly.inference.verifier.verifier import Verifier, has_verifier
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UsageError
from lightanomaly.video.deferred_rgb import defer_rgb
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.source import Frame
from lightanomaly.vision.detections import Image, TrackScores
from lightanomaly.vision.events import EventChange
from lightanomaly.vision.ignore_zones import apply_ignore_zones
from lightanomaly.vision.kinds import PERSON_DOWN, RULE_KINDS, RULE_THRESHOLDS, UNUSUAL, get_kind_warm_up_s
from lightanomaly.vision.motion import is_scene_cut
from lightanomaly.vision.rotation import Rotation
from lightanomaly.vision.rules.evaluator import RuleEvaluator
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.sampling import FrameHistory, get_tick_index
from lightanomaly.vision.sg3i import build_latest_sg3i
from lightanomaly.vision.tracking.track_features import FeatureWindows
from lightanomaly.vision.zones import Zone, apply_privacy_masks

PIPELINE_VERSION = 6
"""Part of the key of cached scores and features.

Increment it when the same frames would give other records.
"""
MAX_GAP_S = 2.5
"""A longer gap between frames resets the detector."""
_DETECTOR_WARM_UP_S = 5.0
"""Covers the frame history, the growth of track confidence and one feature window."""
_VERIFIER_WARM_UP_S = 2.5
"""Covers the scores that candidate selection looks back on."""
_DETECTOR_CLASSES: dict[Architecture, Callable[[Bundle], Detector]] = {
    "lighttrack": LightTrackDetector,
    "lightanomalynet": LightAnomalyNetDetector,
}


@dataclass(frozen=True, slots=True)
class PipelineResult:
    """The pipeline's output for one sampled frame."""

    time: float
    is_scored: bool
    """False for a frame that was only added to the history. The previous records then remain current."""
    records: tuple[TrackScores, ...]
    changes: tuple[EventChange, ...]
    motion_fraction: float
    """The fraction of the frame that changed."""
    windows: FeatureWindows | None = None
    """The heads' input, for retraining. There is one window for each of the first records: the model's."""
    display_records: tuple[TrackScores, ...] | None = None
    """Replaces `records` for display at a step that scored the model's kinds but not the rule-based kinds."""
    decided_steps: tuple["PipelineResult", ...] | None = None
    """None without the verifier. With it, `records` have first-stage scores and are only for display."""

    def list_decided_steps(self) -> tuple["PipelineResult", ...]:
        """Return the steps whose scores have become final, in time order, each with its own changes.

        Events are a pure function of their records. With the verifier, they trail `time` by up to a second,
        plus the wait for a verdict.
        """
        return (self,) if self.decided_steps is None else self.decided_steps


def get_thresholds(bundle: Bundle, settings: DetectionSettings) -> dict[str, float]:
    """Return the threshold of each enabled kind, or raise `UsageError` for an unknown kind."""
    model_thresholds = bundle.manifest.thresholds[settings.sensitivity]
    known_kinds = dict.fromkeys([*model_thresholds, PERSON_DOWN, *RULE_KINDS])
    if unknown_kinds := [kind for kind in settings.kinds if kind not in known_kinds]:
        raise UsageError(f"Unknown kind {unknown_kinds[0]}: choose from {', '.join(known_kinds)}")
    thresholds = {
        kind: bundle.manifest.thresholds[level].get(kind, RULE_THRESHOLDS[level])
        for kind in (*settings.kinds, *model_thresholds, PERSON_DOWN)
        for level in [settings.get_sensitivity(kind)]
    }
    return {kind: value for kind, value in thresholds.items() if kind not in settings.kinds_off}


def uses_motion_baseline(bundle: Bundle, settings: DetectionSettings) -> bool:
    """Return whether `unusual` is enabled and scored against the motion baseline, not by the model."""
    return UNUSUAL in settings.kinds and UNUSUAL not in (*settings.kinds_off, *bundle.manifest.kinds)


class Pipeline:
    """Samples frames, runs the detector and the rules, verifies candidates, and debounces scores into events.

    It is not thread-safe, but successive calls may come from different threads.

    Args:
        job_runner: Runs the verifier, if the bundle has one. With None the first stage alarms alone.
    """

    def __init__(
        self,
        bundle: Bundle,
        settings: DetectionSettings,
        baseline: MotionBaseline | None = None,
        job_runner: JobRunner | None = None,
    ) -> None:
        self.bundle = bundle
        self.baseline = baseline or load_bundle_baseline(bundle)
        self._input_parameters = bundle.manifest.input
        self._last_tick: int | None
        self._history: FrameHistory
        self._detector: Detector
        self._zoom_detector: ZoomDetector
        self._latest_time_s = 0.0
        self.job_runner = job_runner if has_verifier(bundle) else None
        self._decider: EventDecider[PipelineResult] = EventDecider(
            get_thresholds(bundle, settings), Verifier(bundle) if self.job_runner else None, self.job_runner
        )
        self.orientation_detector: OrientationDetector | None = None
        """If set, it determines `rotation` unless the settings do."""
        self.rotation: Rotation = 0
        """Applied to frames and to the zones of `settings`. Results are in the source's own coordinates."""
        self.settings = self._source_settings = settings
        proposer = FloorProposer(
            bundle if bundle.manifest.architecture == "lighttrack" else load_tracking_bundle()
        )
        self.person_down_monitor = PersonDownMonitor(proposer, self.job_runner, settings, self._uses_monitor)
        self._reset_state()

    @property
    def _uses_monitor(self) -> bool:
        """Whether `person_down` is enabled and scored by the monitor, not by the model."""
        return PERSON_DOWN not in (*self.settings.kinds_off, *self.bundle.manifest.kinds)

    @property
    def thresholds(self) -> dict[str, float]:
        """A copy of the threshold of each enabled kind."""
        return dict(self._decider.thresholds)

    @property
    def warm_up_s(self) -> float:
        """How much earlier a scan must start for its records to match those of a scan from the beginning."""
        model_warm_up_s = _DETECTOR_WARM_UP_S + (_VERIFIER_WARM_UP_S if self.job_runner else 0.0)
        return model_warm_up_s + get_kind_warm_up_s(self.settings.kinds, self.settings.loiter_s)

    @property
    def first_held_time_s(self) -> float | None:
        """The time of the oldest step whose scores are not final yet, or None if there is none."""
        return self._decider.first_held_time_s

    @property
    def pending_job_count(self) -> int:
        """The number of candidates that were submitted and whose verdict has not been applied."""
        return self._decider.pending_job_count

    @property
    def verifier_error(self) -> str:
        """Why a candidate fell back to its first-stage score, or "" if none did."""
        return self._decider.error_message

    def apply_settings(self, settings: DetectionSettings) -> None:
        """Apply new settings, and keep the tracks and open events."""
        self._source_settings, settings = settings, rotate_settings(settings, self.rotation)
        self._decider.set_thresholds(get_thresholds(self.bundle, settings))
        self._rules.apply_settings(settings.kinds, settings.zones, settings.loiter_s)
        self.settings = settings
        self.person_down_monitor.apply_settings(settings, self._uses_monitor)

    def should_sample(self, time_s: float) -> bool:
        """Return whether `process_frame` would sample a frame at this media time."""
        return get_tick_index(time_s, self._input_parameters.interval_s) != self._last_tick

    def process_frame(self, frame: Frame) -> PipelineResult | None:
        """Analyze one frame, or return None if it is not sampled.

        Callers must pass at least the frames that `should_sample` accepts, and each frame after a
        discontinuity.
        """
        time_s = frame.time_s
        if not (frame.is_discontinuity or self.should_sample(time_s)):
            return None
        if final_result := self._update_rotation():
            return final_result
        frame = rotate_frame(frame, self.rotation)
        gray = apply_privacy_masks(frame.to_gray(self._input_parameters.frame_side), self.settings.zones)
        if self._history:
            last_time_s, last_frame = self._history.get_frame_at_lag(0)
            if (
                frame.is_discontinuity
                or not 0 <= time_s - last_time_s <= MAX_GAP_S
                or is_scene_cut(last_frame, gray)
            ):
                self._decider.flush_candidates()
                self._reset_state()
            if time_s < last_time_s:
                self._end_events(last_time_s)
        self._last_tick = get_tick_index(time_s, self._input_parameters.interval_s)
        self._latest_time_s = time_s
        self._history.add_frame(time_s, gray)
        output = self._detector.process_frame(time_s, self._history)
        if self._detector.tracks_people and isinstance(frame, VideoFrame):
            output = self._zoom_detector.extend_output(frame, self._history, self.settings.zones, output)
        if output is None:
            self._buffer_frame(frame)
            return self._collect_decisions(PipelineResult(time_s, False, (), (), 0.0))
        has_new_rule_scores = self._evaluate_rules(time_s, output)
        merged_records = self._merge_rule_scores(output.records)
        records, display_records = (
            (merged_records, None)
            if has_new_rule_scores
            else (output.records, self._filter_ignored_zones(merged_records))
        )
        self.has_tracks = bool(records)
        if self.orientation_detector and self.settings.rotate is None:
            self.orientation_detector.observe_frames(self._history, self.has_tracks)
        load_rgb = partial(_load_masked_rgb, partial(frame.to_rgb, FRAME_SIDE_PX), self.settings.zones)
        site_records = self.person_down_monitor.process_step(time_s, gray, output.records, load_rgb)
        records = self._filter_ignored_zones(records + site_records)
        if display_records is not None:
            display_records += self._filter_ignored_zones(site_records)
        self._has_motion = output.motion_fraction > 0
        self._buffer_frame(frame)
        step = PipelineResult(
            time_s, True, records, (), output.motion_fraction, output.windows, display_records
        )
        self._decider.push_step(time_s, records, step)
        return self._collect_decisions(step)

    def apply_verdicts(self) -> PipelineResult:
        """Apply the verdicts that have arrived since the last result, as `process_frame` also does."""
        return self._collect_decisions(PipelineResult(self._latest_time_s, False, (), (), 0.0))

    def flush_events(self, should_verify: bool = True) -> PipelineResult:
        """Score what is pending at the end of input, end open events, and reset the pipeline for reuse.

        Args:
            should_verify: If True, the changes that depend on a queued job follow from `apply_verdicts`.
                If False, the result is final: each candidate without a verdict keeps its first-stage score.
        """
        time_s = self._latest_time_s
        output = self._zoom_detector.flush_scores(time_s, self._detector.flush_scores(time_s))
        records = self._filter_ignored_zones(output.records)
        step = PipelineResult(time_s, bool(records), records, (), 0.0, output.windows)
        self._decider.push_step(time_s, records, step)
        self._decider.flush_candidates(should_verify)
        self._end_events(time_s)
        self._reset_state()
        return self._collect_decisions(step)

    def get_input_preview(self) -> tuple[Image | None, Image | None]:
        """Return the newest SG3I and the network's latest input patch, as RGB images with privacy masks."""
        sg3i = build_latest_sg3i(self._history, self._input_parameters.interval_s) if self._history else None
        return sg3i, self._detector.patch

    def _update_rotation(self) -> PipelineResult | None:
        """Adopt a new rotation. If frames were analyzed in the old one, return their final result."""
        rotation = self.settings.rotate
        if rotation is None:
            rotation = self.orientation_detector.rotation if self.orientation_detector else 0
        if rotation == self.rotation:
            return None
        final_result = self.flush_events(should_verify=False) if self._history else None
        self.rotation = rotation
        self.apply_settings(self._source_settings)
        return final_result

    def _buffer_frame(self, frame: Frame) -> None:
        """Keep the frame for the verifier, unless the scene is empty and still."""
        if self.job_runner and (self.has_tracks or self._has_motion or self.first_held_time_s is not None):
            load_rgb = defer_rgb(frame, round(FRAME_SIDE_PX * self._zoom_detector.zoom))
            self._decider.add_frame(frame.time_s, partial(_load_masked_rgb, load_rgb, self.settings.zones))

    def _end_events(self, time_s: float) -> None:
        self._decider.end_events(time_s, PipelineResult(time_s, False, (), (), 0.0))

    def _collect_decisions(self, result: PipelineResult) -> PipelineResult:
        changes, steps = self._decider.collect_decisions()
        if not self.job_runner:
            return unrotate_result(
                replace(result, changes=tuple(changes)) if changes else result, self.rotation
            )
        decided_steps = tuple(
            replace(step.payload, records=tuple(step.records or ()), changes=tuple(step.changes))
            for step in steps
        )
        result = replace(result, changes=tuple(changes), decided_steps=decided_steps)
        return unrotate_result(result, self.rotation)

    def _reset_state(self) -> None:
        self._has_motion = False
        self._detector = _DETECTOR_CLASSES[self.bundle.manifest.architecture](self.bundle)
        self._zoom_detector = ZoomDetector(self.bundle)
        self._fallback_detector: Detector | None = None
        self._rule_records: list[TrackScores] = []
        self._rules = RuleEvaluator(
            self.settings.kinds, self.settings.zones, self.settings.loiter_s, self.baseline
        )
        self._history = FrameHistory(self._detector.history_s)
        self._last_tick = None
        self.has_tracks = False
        """Whether the last step had a record. A scan must not skip frames while it has."""

    def _evaluate_rules(self, time_s: float, output: DetectorOutput) -> bool:
        """Update the rule records.

        Returns False if the fallback detector skipped this frame, so they are unchanged.
        """
        # If the model was trained on a kind with a rule's name, the model scores it.
        kinds = set(self.settings.kinds) - {*self.bundle.manifest.kinds, PERSON_DOWN}
        if not kinds:
            self._rule_records = []
            return True
        tracking_output: DetectorOutput | None = output
        if not self._detector.tracks_people:
            self._fallback_detector = self._fallback_detector or LightTrackDetector(load_tracking_bundle())
            self._history.duration_s = max(self._history.duration_s, self._fallback_detector.history_s)
            tracking_output = self._fallback_detector.process_frame(time_s, self._history)
        if tracking_output is None:
            return False
        boxes = {person.track: person.box for person in tracking_output.people}
        self._rule_records = []
        for track, scores in self._rules.score_tracks(time_s, tracking_output.people, self._history).items():
            rule_scores = {kind: score for kind, score in scores.items() if kind in kinds}
            self._rule_records.append(
                TrackScores(time_s, track, boxes.get(track, self._rules.motion_box), rule_scores)
            )
        return True

    def _merge_rule_scores(self, model_records: tuple[TrackScores, ...]) -> tuple[TrackScores, ...]:
        if not self._rule_records:
            return model_records
        records = {record.track: record for record in model_records}
        for rule_record in self._rule_records:
            record = records.get(rule_record.track, rule_record)
            records[rule_record.track] = replace(record, scores={**record.scores, **rule_record.scores})
        return tuple(records.values())

    def _filter_ignored_zones(self, records: tuple[TrackScores, ...]) -> tuple[TrackScores, ...]:
        return apply_ignore_zones(records, self.settings.zones)


def _load_masked_rgb(load_rgb: Callable[[], Image], zones: tuple[Zone, ...]) -> Image:
    return apply_privacy_masks(load_rgb(), zones)
