"""The second stage of the cascade: classifies the action in a close-up crop of one candidate per step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_LAGS, build_classifier_input
from lightanomaly.inference.lighttrack.config import CascadeConfig
from lightanomaly.inference.litert import LiteRtModel
from lightanomaly.vision.probability import to_logit, to_probability
from lightanomaly.vision.sampling import FrameHistory
from lightanomaly.vision.tracking.track import Track

_LOGIT_EPSILON = 1e-4

ActionScores = list[float]
"""The probabilities of `ACTION_NAMES`: falling, on the floor and fighting."""


@dataclass(frozen=True, slots=True)
class ActionLogits:
    """The classifier's result for one track, and the step at which it ran."""

    step_index: int
    falling: float
    fighting: float


def _load_classifiers(bundle: Bundle) -> list[LiteRtModel]:
    return [LiteRtModel(bundle, name) for name in sorted(bundle.manifest.files) if name.startswith("closeup")]


def smoke_test_classifiers(bundle: Bundle) -> None:
    """Run each classifier once. They run only on candidates, so a broken one would fail only in an event."""
    for model in _load_classifiers(bundle):
        model(build_classifier_input([np.zeros((64, 64), np.uint8)] * len(CLASSIFIER_LAGS), (0, 0, 1, 1)))


class ActionClassifier:
    """Refines the person detector's action scores with an ensemble of close-up classifiers.

    The members run in rotation. While their mean logit is uncertain, the next one runs too.
    """

    def __init__(self, bundle: Bundle, config: CascadeConfig) -> None:
        self._config = config
        self._models = _load_classifiers(bundle)
        self._interval_s = bundle.manifest.input.interval_s
        self._logits_by_track: dict[int, ActionLogits] = {}
        self._backoff_until_step = -1

    def refine_action_scores(
        self,
        step_index: int,
        history: FrameHistory,
        tracks: Sequence[Track],
        action_scores: list[ActionScores],
        moving_indices: list[int],
    ) -> list[ActionScores]:
        """Classify the strongest candidate that is due, and return the fused scores of every track.

        Args:
            action_scores: The person detector's scores for each of `tracks`.
            moving_indices: The indices of the tracks that may be classified.
        """
        if not self._models:  # Bundles of format 1 and 2 have no classifier.
            return action_scores
        config = self._config
        self._logits_by_track = {
            track_id: logits
            for track_id, logits in self._logits_by_track.items()
            if step_index - logits.step_index <= config.result_lifetime_steps
        }
        if due_indices := [
            i for i in moving_indices if self._is_due(step_index, tracks[i], action_scores[i])
        ]:
            track = tracks[max(due_indices, key=lambda i: max(action_scores[i][0], action_scores[i][2]))]
            logits = self._logits_by_track[track.id] = self._classify_track(step_index, history, track)
            if logits.fighting < config.negative_logit and len(tracks) >= config.crowd_track_count:
                self._backoff_until_step = step_index + config.crowd_backoff_steps
        return [
            self._fuse_scores(scores, self._logits_by_track.get(track.id))
            for track, scores in zip(tracks, action_scores, strict=True)
        ]

    def _is_due(self, step_index: int, track: Track, action_scores: ActionScores) -> bool:
        """Return whether the track is a candidate that has not been classified in this period."""
        config = self._config
        fall_score, _, fight_score = action_scores
        is_backing_off = step_index <= self._backoff_until_step
        min_fighting = config.crowd_fighting_score if is_backing_off else config.candidate_fighting_score
        if fall_score <= config.candidate_falling_score and fight_score <= min_fighting:
            return False
        if not (logits := self._logits_by_track.get(track.id)):
            return True
        is_negative = (
            max(logits.falling, logits.fighting) < config.negative_logit
            and fall_score < config.urgent_falling_score
        )
        period_steps = config.negative_recheck_period_steps if is_negative else config.recheck_period_steps
        return step_index // period_steps > logits.step_index // period_steps

    def _classify_track(self, step_index: int, history: FrameHistory, track: Track) -> ActionLogits:
        frames = history.get_input_frames(CLASSIFIER_LAGS, self._interval_s)
        box = tuple((np.array(track.box) / (frames[0].shape[::-1] * 2)).tolist())
        pixels, outputs = build_classifier_input(frames, box), []
        min_logit, max_logit = self._config.uncertain_logit_range
        for model_index in range(step_index, step_index + len(self._models)):
            outputs.append(self._models[model_index % len(self._models)](pixels))
            mean_logits = np.mean(outputs, axis=0).tolist()
            if not min_logit < max(mean_logits) < max_logit:
                break
        return ActionLogits(step_index, *mean_logits)

    def _fuse_scores(self, action_scores: ActionScores, logits: ActionLogits | None) -> ActionScores:
        """Fuse both stages. A fight needs the classifier's confirmation; a fall is too urgent for that."""
        fall_score, on_floor, fight_score = action_scores
        if not logits:
            return [
                fall_score,
                on_floor,
                self._blend_logits(fight_score, self._config.unclassified_fighting_logit),
            ]
        return [
            self._blend_logits(fall_score, logits.falling),
            on_floor,
            self._blend_logits(fight_score, logits.fighting),
        ]

    def _blend_logits(self, detector_score: float, classifier_logit: float) -> float:
        """Return the probability for the weighted mean of both stages' logits."""
        logit = to_logit(detector_score, _LOGIT_EPSILON)
        return to_probability(logit + self._config.classifier_weight * (classifier_logit - logit))
