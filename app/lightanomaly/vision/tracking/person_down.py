"""Measures how long each person has been down, and detects slow falls that the fall head misses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.kinds import FALL
from lightanomaly.vision.tracking.track_features import FEATURE_INDEX, FeatureWindows

_MIN_FALL_SCORE = 0.3
"""A person counts as down from this fall score, or from `_MIN_ON_FLOOR_SCORE`."""
_MIN_ON_FLOOR_SCORE = 0.6
_SLOW_FALL_AFTER_S = 8.0
"""After this long on the floor, any observed descent that was not deliberate gets a fall score."""
_SLOW_FALL_MIDPOINT = 0.75
"""The mean of `on_floor` times confidence that gives a slow fall a score of 0.5."""
_STANDING_ASPECT_RATIO = 2.0
"""The box height over width above which a person is standing."""
_DELIBERATE_DESCENT_S = 5.0
"""A descent is deliberate if the person stood this recently, and had almost no fall score."""
_MAX_DELIBERATE_FALL_SCORE = 0.08
_AVERAGED_STEPS = 4
"""Features are averaged over this many steps, to suppress box jitter."""
_UPRIGHT_DRIFT_SPEED = 0.02
"""The speed at which `upright_top` may move down, in body sizes per second."""
_MIN_DROP, _NEGLIGIBLE_DROP = 0.15, 0.1
"""Vertical displacements of the box top, in body sizes."""
_RECOVERED_DROP_FRACTION = 0.6
"""A person has risen once the box top has recovered this fraction of its drop."""


@dataclass(slots=True)
class _PostureState:
    """The state of one track. Vertical positions are fractions of the frame height, and increase downward."""

    upright_top: float
    """The top of the box when the person was last not down."""
    down_since_s: float | None = None
    lowest_top: float = 0.0
    floor_s: float = 0.0
    floor_score_integral: float = 0.0
    previous_time_s: float = 0.0
    last_standing_s: float = -math.inf
    peak_fall_score: float = 0.0


class PersonDownDetector:
    """Keeps the posture state of each track."""

    def __init__(self) -> None:
        self._postures: dict[int, _PostureState] = {}

    def update_records(
        self, records: Sequence[TrackScores], windows: FeatureWindows
    ) -> tuple[TrackScores, ...]:
        """Return the records of one step with `down_s` set, and the fall score raised for a slow fall."""
        recent_features = windows[:, -_AVERAGED_STEPS:].mean(axis=1).tolist()
        postures = {
            r.track: self._postures.get(r.track) or _PostureState(r.box[1], previous_time_s=r.time)
            for r in records
        }
        self._postures = postures
        return tuple(
            _update_posture(r, features, postures[r.track])
            for r, features in zip(records, recent_features, strict=True)
        )


def _update_posture(record: TrackScores, features: list[float], posture: _PostureState) -> TrackScores:
    on_floor = features[FEATURE_INDEX["on_floor"]]
    left, top, right, bottom, _, frame_height = features[:6]
    width, height = right - left, bottom - top
    top, size = top / frame_height, max(width, height) / frame_height
    fall_score = record.scores.get(FALL, 0.0)
    elapsed_s, posture.previous_time_s = record.time - posture.previous_time_s, record.time
    if posture.down_since_s is None:
        if height > _STANDING_ASPECT_RATIO * width:
            posture.last_standing_s = record.time
        if fall_score < _MIN_FALL_SCORE and on_floor < _MIN_ON_FLOOR_SCORE:
            # The reference follows downward only slowly, so that a slide of several seconds is measured from
            # its start.
            posture.upright_top = min(top, posture.upright_top + _UPRIGHT_DRIFT_SPEED * size * elapsed_s)
            return record
        posture.down_since_s, posture.lowest_top = record.time, top
        posture.floor_s = posture.floor_score_integral = posture.peak_fall_score = 0.0
    posture.peak_fall_score = max(posture.peak_fall_score, fall_score)
    posture.lowest_top = max(posture.lowest_top, top)
    vertical_drop = posture.lowest_top - posture.upright_top
    vertical_rise = posture.lowest_top - top
    has_risen = (
        vertical_rise > max(_RECOVERED_DROP_FRACTION * vertical_drop, _MIN_DROP * size)
        or vertical_drop < _NEGLIGIBLE_DROP * size
    )
    if has_risen and on_floor < _MIN_ON_FLOOR_SCORE / 2 and fall_score < _MIN_FALL_SCORE:
        posture.down_since_s, posture.upright_top = None, top
        return record
    posture.floor_s += elapsed_s
    posture.floor_score_integral += elapsed_s * on_floor * features[FEATURE_INDEX["confidence"]]
    scores = record.scores
    # A descent from standing with no fall score is deliberate. A slow fall starts from a seat.
    is_deliberate = (
        posture.down_since_s - posture.last_standing_s < _DELIBERATE_DESCENT_S
        and posture.peak_fall_score < _MAX_DELIBERATE_FALL_SCORE
    )
    if (
        FALL in scores
        and not is_deliberate
        and vertical_drop > _MIN_DROP * size
        and 0 <= posture.floor_s - _SLOW_FALL_AFTER_S <= 1
    ):
        mean_floor_score = posture.floor_score_integral / posture.floor_s
        scores = {**scores, FALL: max(fall_score, mean_floor_score ** math.log(0.5, _SLOW_FALL_MIDPOINT))}
    return replace(record, scores=scores, down_s=record.time - posture.down_since_s)
