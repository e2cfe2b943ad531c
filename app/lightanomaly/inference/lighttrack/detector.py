"""LightTrack, the default detector: detects and tracks people, and scores two seconds of each track."""

from collections.abc import Mapping

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.detector import DetectorOutput
from lightanomaly.inference.lighttrack.action_classifier import ActionClassifier, ActionScores
from lightanomaly.inference.lighttrack.config import DEFAULT_CASCADE_CONFIG, CascadeConfig
from lightanomaly.inference.lighttrack.heads import Floats, Head, read_heads, score_kinds
from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS
from lightanomaly.inference.lighttrack.person_detector import PersonDetector
from lightanomaly.vision.detections import ACTION_NAMES, Box, Image, TrackedPerson, TrackScores
from lightanomaly.vision.motion import MotionMask, downscale_frame
from lightanomaly.vision.sampling import TICKS_PER_STEP, FrameHistory, count_steps, get_tick_index
from lightanomaly.vision.sg3i import stack_frames
from lightanomaly.vision.tracking.config import DEFAULT_TRACKER_CONFIG, TrackerConfig
from lightanomaly.vision.tracking.optical_flow import ZERO_FLOW, compute_body_flow
from lightanomaly.vision.tracking.person_down import PersonDownDetector
from lightanomaly.vision.tracking.score_smoothing import ScoreSmoother
from lightanomaly.vision.tracking.track import Track, stack_boxes
from lightanomaly.vision.tracking.track_features import (
    FEATURE_INDEX,
    FeatureWindows,
    compute_window_features,
    create_feature_row,
    create_static_row,
)
from lightanomaly.vision.tracking.tracker import Tracker


class LightTrackDetector:
    """Runs the cascade for one source: motion gate, person detector, tracker, action classifier and heads."""

    tracks_people = True

    def __init__(
        self,
        bundle: Bundle,
        config: CascadeConfig = DEFAULT_CASCADE_CONFIG,
        tracker_config: TrackerConfig = DEFAULT_TRACKER_CONFIG,
    ) -> None:
        self._config = config
        self._interval_s = bundle.manifest.input.interval_s
        self._person_detector = PersonDetector(bundle, config)
        self._action_classifier = ActionClassifier(bundle, config)
        self._heads = read_heads(bundle)
        self._tracker = Tracker(tracker_config)
        self._scorer = TrackScorer(self._heads)
        self._previous_step: tuple[int, float, Image] | None = None
        """Step index, media time and downscaled frame."""
        self._last_motion_s = self._search_start_s = -np.inf
        self.history_s = DETECTOR_LAGS[0] * self._interval_s

    @property
    def patch(self) -> Image | None:
        """The SG3I of the person detector's latest input, while there are tracks."""
        return stack_frames(self._person_detector.crops[-3:]) if self._tracker.tracks else None

    def process_frame(self, time_s: float, history: FrameHistory) -> DetectorOutput | None:
        """Score the newest frame of `history`, or return None if its step has been scored already."""
        step_index = get_tick_index(time_s, self._interval_s) // TICKS_PER_STEP
        previous_step = self._previous_step
        if previous_step and previous_step[0] == step_index:
            return None
        gray = history.get_frame_at_lag(0)[1]
        downscaled_frame = downscale_frame(gray)
        self._previous_step = step_index, time_s, downscaled_frame
        _, previous_time_s, previous_downscaled_frame = previous_step or self._previous_step
        elapsed_s = time_s - previous_time_s
        motion = MotionMask(previous_downscaled_frame, downscaled_frame, gray.shape[1])
        motion_boxes = motion.find_regions()
        should_detect = (
            self._update_motion_gate(time_s, step_index, bool(len(motion_boxes))) or not previous_step
        )
        if should_detect:
            detections, deferred_flags = self._person_detector.detect_people(
                step_index, history, self._tracker.tracks, motion_boxes
            )
            self._tracker.update_tracks(
                time_s, elapsed_s, detections, deferred_flags, motion, downscaled_frame, gray.shape
            )
            for track in self._tracker.tracks:
                if not track.is_deferred:
                    action_scores = self._person_detector.get_action_scores(track.box)
                    track.set_action_scores(action_scores, self._config.priority_decay)
        if not self._tracker.tracks:
            return DetectorOutput(motion_fraction=motion.fraction)
        self._append_track_features(step_index, history, motion, should_detect, count_steps(elapsed_s))
        windows = self._stack_windows()
        people = tuple(_to_tracked_person(track) for track in self._tracker.tracks)
        return DetectorOutput(self._score_tracks(time_s, windows), people, motion.fraction, windows)

    def flush_scores(self, time_s: float) -> DetectorOutput:
        """Pad each track with static steps and score them, so that a fall in the last frames is found."""
        if not self._tracker.tracks:
            return DetectorOutput()
        padded_windows = []
        for _ in range(self._config.flush_steps):
            for track in self._tracker.tracks:
                track.append_features(create_static_row(track.features))
            padded_windows.append(self._stack_windows())
        records = tuple(
            record for windows in padded_windows for record in self._score_tracks(time_s, windows)
        )
        return DetectorOutput(records, windows=np.vstack(padded_windows))

    def _update_motion_gate(self, time_s: float, step_index: int, has_motion: bool) -> bool:
        """Record the motion of this step, and return whether the person detector should run."""
        has_tracks = bool(self._tracker.tracks)
        if has_tracks or (has_motion and time_s - self._last_motion_s > self.history_s):
            self._search_start_s = time_s
        if has_motion:
            self._last_motion_s = time_s
        is_periodic_step = step_index % self._config.idle_period_steps == 0
        if has_tracks:  # The network's input covers `history_s`, so it changes for that long after motion.
            return time_s - self._last_motion_s <= self.history_s or is_periodic_step
        is_searching = time_s - self._search_start_s < self._config.search_timeout_s
        return has_motion and (is_searching or is_periodic_step)

    def _append_track_features(
        self,
        step_index: int,
        history: FrameHistory,
        motion: MotionMask,
        has_run_detector: bool,
        step_count: int,
    ) -> None:
        """Append this step's feature row to each track, `step_count` times for a slow source."""
        tracks = self._tracker.tracks
        previous_time_s, previous_frame = history.get_frame_at_lag(self._interval_s)
        time_s, frame = history.get_frame_at_lag(0)
        if previous_time_s == time_s:  # A low frame rate: the previous frame is more than one interval old.
            previous_time_s, previous_frame = history.get_previous_frame()
        motion_fractions = [
            track.motion_fraction if has_run_detector else motion.get_fraction_in_box(track.box)
            for track in tracks
        ]
        moving_indices = [
            index
            for index, fraction in enumerate(motion_fractions)
            if fraction > self._config.min_motion_fraction
        ]
        if has_run_detector:
            action_scores = self._action_classifier.refine_action_scores(
                step_index, history, tracks, [track.action_scores for track in tracks], moving_indices
            )
        else:
            action_scores = [
                [track.features[FEATURE_INDEX[name]] for name in ACTION_NAMES] for track in tracks
            ]
        flow_indices = (
            self._select_flow_tracks(moving_indices, motion_fractions, action_scores)
            if previous_time_s < time_s
            else []
        )
        proximities = _compute_neighbor_proximity(tracks)
        for index, track in enumerate(tracks):
            flow = ZERO_FLOW
            if index in flow_indices:
                flow = compute_body_flow(previous_frame, frame, time_s - previous_time_s, track.box)
            elif index in moving_indices and track.features:
                flow = self._estimate_flow_from_box(track, max(frame.shape))
            row = create_feature_row(
                box=track.box,
                frame_shape=frame.shape,
                score=track.score,
                confidence=track.confidence,
                motion_fraction=motion_fractions[index],
                scene_motion_fraction=motion.fraction,
                neighbor_proximity=proximities[index],
                action_scores=action_scores[index],
                flow=flow,
            )
            for _ in range(step_count if track.features else 1):
                track.append_features(row)

    def _select_flow_tracks(
        self, moving_indices: list[int], motion_fractions: list[float], action_scores: list[ActionScores]
    ) -> list[int]:
        """Return the indices of the tracks that get optical flow: by action score, then by motion."""
        config = self._config
        priorities = [
            config.flow_falling_weight * fall_score + fight_score
            for fall_score, _, fight_score in action_scores
        ]
        ranked_indices = sorted(
            moving_indices, key=lambda i: -priorities[i] - config.flow_motion_weight * motion_fractions[i]
        )
        optional_indices = ranked_indices[config.min_flow_tracks : config.max_flow_tracks]
        return ranked_indices[: config.min_flow_tracks] + [
            index for index in optional_indices if priorities[index] > config.min_flow_priority
        ]

    def _estimate_flow_from_box(self, track: Track, frame_size_px: int) -> tuple[float, ...]:
        """Return flow features that hold only the velocity of the box center since the previous step."""
        left, top, right, bottom = (
            edge - previous_edge * frame_size_px
            for edge, previous_edge in zip(track.box, track.features, strict=False)
        )
        scale = 2 * track.size * TICKS_PER_STEP * self._interval_s
        return (left + right) / scale, (top + bottom) / scale, *ZERO_FLOW[2:]

    def _stack_windows(self) -> FeatureWindows:
        return np.array([track.window for track in self._tracker.tracks])

    def _score_tracks(self, time_s: float, windows: FeatureWindows) -> tuple[TrackScores, ...]:
        scores = score_kinds(self._heads, compute_window_features(windows))
        track_ids = [track.id for track in self._tracker.tracks]
        return self._scorer.build_records(time_s, track_ids, windows, scores)


class TrackScorer:
    """Turns the heads' scores into records, with score smoothing and person-down detection."""

    def __init__(self, heads: Mapping[str, Head]) -> None:
        self._person_down_detector = PersonDownDetector()
        self._smoother = ScoreSmoother({kind: head.smoothing_steps for kind, head in heads.items()})

    def build_records(
        self, time_s: float, track_ids: list[int], windows: FeatureWindows, scores: Mapping[str, Floats]
    ) -> tuple[TrackScores, ...]:
        """Return one record per track. It must be called for every step, in time order.

        Args:
            windows: The feature window of each of `track_ids`.
            scores: For each kind, the head's score for each of `track_ids`.
        """
        scores_by_track = zip(*(values.tolist() for values in scores.values()), strict=True)
        records = [
            TrackScores(time_s, track_id, _get_normalized_box(row), dict(zip(scores, values, strict=True)))
            for track_id, row, values in zip(track_ids, windows[:, -1].tolist(), scores_by_track, strict=True)
        ]
        return self._person_down_detector.update_records(self._smoother.smooth_records(records), windows)


def _compute_neighbor_proximity(tracks: list[Track]) -> list[float]:
    """Return for each track the maximum over the others of `confidence * exp(-distance in box sizes)`."""
    if len(tracks) < 2:
        return [0.0]
    boxes = stack_boxes(tracks)
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    distance = np.linalg.norm(centers[:, None] - centers, axis=2) / np.minimum(sizes[:, None], sizes)
    np.fill_diagonal(distance, np.inf)
    proximities: list[float] = (
        (np.exp(-distance) * [track.confidence for track in tracks]).max(axis=1).tolist()
    )
    return proximities


def _get_normalized_box(row: list[float]) -> Box:
    """Return the box of a feature row, in fractions of the frame's width and height."""
    left, top, right, bottom, width, height = row[:6]
    return left / width, top / height, right / width, bottom / height


def _to_tracked_person(track: Track) -> TrackedPerson:
    features = track.features
    return TrackedPerson(
        track=track.id,
        box=_get_normalized_box(features),
        confidence=track.confidence,
        is_detected=track.score > 0,
        velocity=(features[FEATURE_INDEX["rightward"]], features[FEATURE_INDEX["downward"]]),
        limb_speed=features[FEATURE_INDEX["limb_speed"]],
    )
