"""Scores the rule-based kinds from tracked people. A score of 0.5 is the threshold at normal sensitivity."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lightanomaly.vision.detections import Box, TrackedPerson
from lightanomaly.vision.kinds import INTRUSION, LOITERING, RULE_KINDS, RUNNING, UNUSUAL, ZONE_BASED_KINDS
from lightanomaly.vision.rules.kinematics import BoxVelocityEstimator
from lightanomaly.vision.rules.loitering import DwellTimer
from lightanomaly.vision.rules.motion_anomaly import MotionAnomalyRule
from lightanomaly.vision.rules.motion_baseline import MotionBaseline
from lightanomaly.vision.rules.running import RunningSpeedEstimator
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.zones import Zone

_MIN_CONFIDENCE = 0.5
"""The rules ignore a track whose current confidence is lower."""
_CONFIRMED_CONFIDENCE, _MIN_CONFIRMED_TRACK_CONFIDENCE = 0.85, 0.3
"""For loitering, a track that has reached the first confidence only needs to keep the second."""
_MIN_PEAK_CONFIDENCE = {RUNNING: 0.7, LOITERING: 0.95, INTRUSION: 0.85}
"""The confidence that a track must have reached once. It is higher for kinds that can wait longer for it."""
_RUNNING_SPEED = 1.2
"""In body heights per second: about 2.1 m/s, the transition from walking to running."""
_INTRUSION_TIME_CONSTANT_S = 0.7
"""Smooths the intrusion score, so that a detection of one or two steps raises no alarm."""
_MIN_CUMULATIVE_MOTION = 0.15
"""The distance in body heights that the body or its limbs must have moved, to exclude static objects."""
_NOISE_SPEED = 0.1
"""The apparent speed of a static object, in body heights per second."""
_MAX_STEP_S = 0.5
"""Limits the weight of the step after a gap."""


@dataclass(slots=True)
class _RuleTrackState:
    velocity_estimator: BoxVelocityEstimator = field(default_factory=BoxVelocityEstimator)
    peak_confidence: float = 0.0
    cumulative_motion: float = 0.0
    intrusion_score: float = 0.0


class RuleEvaluator:
    """Evaluates the enabled rules for one source."""

    def __init__(
        self, kinds: Iterable[str], zones: Sequence[Zone], loiter_s: float, baseline: MotionBaseline
    ) -> None:
        self._previous_time_s: float | None = None
        self._tracks: dict[int, _RuleTrackState] = {}
        self._speed_estimator = RunningSpeedEstimator()
        self._dwell_timer = DwellTimer()
        self._anomaly_rule = MotionAnomalyRule(baseline)
        self.apply_settings(kinds, zones, loiter_s)

    def apply_settings(self, kinds: Iterable[str], zones: Sequence[Zone], loiter_s: float) -> None:
        """Apply new settings, and keep the state of all tracks."""
        self._kinds, self._loiter_s = set(kinds) & set(RULE_KINDS), loiter_s
        self._zones = {kind: [z for z in zones if z.kind == kind] for kind in ZONE_BASED_KINDS}
        self._anomaly_rule.set_ignored_zones([zone for zone in zones if zone.is_ignoring_kind(UNUSUAL)])

    @property
    def motion_box(self) -> Box:
        """The box for `MOTION_TRACK_ID`, valid if the last scores included that ID."""
        return self._anomaly_rule.motion_box

    def score_tracks(
        self, time_s: float, people: Sequence[TrackedPerson], history: FrameHistory
    ) -> dict[int, dict[str, float]]:
        """Return each enabled kind's score by track ID.

        `time_s` must increase: use a new evaluator after a seek.
        """
        if not self._kinds:
            return {}
        elapsed_s = (
            min(time_s - self._previous_time_s, _MAX_STEP_S) if self._previous_time_s is not None else 0.0
        )
        self._previous_time_s = time_s
        height, width = history.get_frame_at_lag(0)[1].shape[:2]
        self._tracks = {p.track: self._tracks.get(p.track) or _RuleTrackState() for p in people}
        scores = {person.track: dict.fromkeys(self._kinds, 0.0) for person in people}
        people_with_velocity = [self._update_track_state(time_s, person, width / height) for person in people]
        confident_people = [person for person in people_with_velocity if person.confidence >= _MIN_CONFIDENCE]
        speeds = (
            self._speed_estimator.update_speeds(time_s, people, history)
            if self._kinds & {RUNNING, UNUSUAL}
            else {}
        )
        for person in people:
            if RUNNING in self._kinds:
                scores[person.track][RUNNING] = self._score_running(person, speeds.get(person.track))
            if INTRUSION in self._kinds:
                scores[person.track][INTRUSION] = self._score_intrusion(elapsed_s, person)
        if LOITERING in self._kinds:
            people_in_zone = [
                p for p in people_with_velocity if self._is_present(p) and self._is_in_zone(LOITERING, p)
            ]
            dwells = self._dwell_timer.update_dwells(time_s, people_in_zone, width / height)
            for track, dwell in dwells.items():
                # The score jumps to 1 at `loiter_s`, so that the alarm time is the same at every sensitivity.
                progress = min((time_s - dwell.start_s) / self._loiter_s, 1.0)
                dwell.peak_confidence = max(dwell.peak_confidence, self._tracks[track].peak_confidence)
                is_confirmed = dwell.peak_confidence >= _MIN_PEAK_CONFIDENCE[LOITERING]
                scores[track][LOITERING] = 1.0 if progress == 1 and is_confirmed else progress / 4
        if UNUSUAL in self._kinds:
            anomaly_scores = self._anomaly_rule.score_tracks(elapsed_s, confident_people, speeds, history)
            for track, score in anomaly_scores.items():
                scores.setdefault(track, {})[UNUSUAL] = score
        return scores

    def _is_present(self, person: TrackedPerson) -> bool:
        """Return whether a track counts for loitering. Confidence drops when a person stops moving."""
        is_confirmed = self._tracks[person.track].peak_confidence >= _CONFIRMED_CONFIDENCE
        return person.confidence >= (_MIN_CONFIRMED_TRACK_CONFIDENCE if is_confirmed else _MIN_CONFIDENCE)

    def _is_in_zone(self, kind: str, person: TrackedPerson) -> bool:
        """Return whether the person's feet are in a zone of this kind.

        Without such zones, the whole frame counts.
        """
        zones = self._zones[kind]
        return not zones or any(zone.contains_feet(person.box) for zone in zones)

    def _update_track_state(self, time_s: float, person: TrackedPerson, aspect_ratio: float) -> TrackedPerson:
        track = self._tracks[person.track]
        track.peak_confidence = max(track.peak_confidence, person.confidence)
        box = person.box if person.is_detected else None
        return replace(person, velocity=track.velocity_estimator.update_velocity(time_s, box, aspect_ratio))

    def _is_eligible(self, kind: str, person: TrackedPerson) -> bool:
        return (
            person.confidence >= _MIN_CONFIDENCE
            and self._tracks[person.track].peak_confidence >= _MIN_PEAK_CONFIDENCE[kind]
        )

    def _score_running(self, person: TrackedPerson, image_plane_speed: float | None) -> float:
        if image_plane_speed is None or not self._is_eligible(RUNNING, person):
            return 0.0
        speed = max(image_plane_speed, self._speed_estimator.get_radial_speed(person.track))
        return speed**4 / (speed**4 + _RUNNING_SPEED**4)

    def _score_intrusion(self, elapsed_s: float, person: TrackedPerson) -> float:
        track = self._tracks[person.track]
        if person.is_detected:
            speed = math.hypot(*person.velocity) + person.limb_speed
            track.cumulative_motion += elapsed_s * max(speed - _NOISE_SPEED, 0)
        is_intruding = (
            self._is_eligible(INTRUSION, person)
            and track.cumulative_motion >= _MIN_CUMULATIVE_MOTION
            and self._is_in_zone(INTRUSION, person)
        )
        if person.is_detected or not is_intruding:
            rate = 1 - math.exp(-elapsed_s / _INTRUSION_TIME_CONSTANT_S)
            track.intrusion_score += rate * (is_intruding - track.intrusion_score)
        return track.intrusion_score
