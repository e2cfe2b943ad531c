"""Measures each person's dwell time, across gaps and ID switches in their track."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lightanomaly.vision.detections import TrackedPerson

_MAX_STATIC_GAP_S = 10.0
"""How long a static person may be undetected and still be matched to a new track."""
_MAX_MOVING_GAP_S = 1.5
"""The same for a moving person. It is short, because on a busy path another person soon follows."""
_MIN_WALKING_SPEED = 0.35
"""In body heights per second."""
_MAX_MATCH_DISTANCE, _MAX_HEIGHT_RATIO = 0.6, 1.6
_MAX_DWELL_COUNT = 200


@dataclass(slots=True)
class Dwell:
    """One person's continuous presence in the loitering zones."""

    start_s: float
    last_present_s: float
    last_detected_s: float
    person: TrackedPerson
    speed: float
    peak_confidence: float = 0.0
    """Over all tracks that were merged into this dwell."""


class DwellTimer:
    """Keeps the dwells of one source."""

    def __init__(self) -> None:
        self._dwells: dict[int, Dwell] = {}

    def update_dwells(
        self, time_s: float, people_in_zone: Sequence[TrackedPerson], aspect_ratio: float
    ) -> dict[int, Dwell]:
        """Return the dwell of each of `people_in_zone` by track ID.

        `aspect_ratio` is frame width over height.
        """
        recent_dwells = [
            (track, dwell)
            for track, dwell in self._dwells.items()
            if time_s - dwell.last_present_s <= _MAX_STATIC_GAP_S
        ]
        self._dwells = dict(recent_dwells[-_MAX_DWELL_COUNT:])
        people_by_track = {person.track: person for person in people_in_zone}
        for track, person in people_by_track.items():
            dwell = self._dwells.pop(track, None) or self._start_dwell(
                time_s, person, people_by_track, aspect_ratio
            )
            dwell.last_present_s, self._dwells[track] = time_s, dwell
            if person.is_detected:
                dwell.last_detected_s, dwell.person = time_s, person
                dwell.speed = (dwell.speed + math.hypot(*person.velocity)) / 2
        return {track: self._dwells[track] for track in people_by_track}

    def _start_dwell(
        self,
        time_s: float,
        person: TrackedPerson,
        people_by_track: Mapping[int, TrackedPerson],
        aspect_ratio: float,
    ) -> Dwell:
        """Create the dwell of a new track, which continues that of a lost track at a matching position."""
        lost_track_ids = (
            track
            for track in self._dwells
            if track not in people_by_track or not people_by_track[track].is_detected
        )
        distances = (
            (_compute_match_distance(self._dwells[track], time_s, person, aspect_ratio), track)
            for track in lost_track_ids
        )
        distance, track = min(distances, default=(math.inf, 0))
        dwell = Dwell(time_s, time_s, time_s, person, math.hypot(*person.velocity))
        if distance < _MAX_MATCH_DISTANCE:
            previous_dwell = self._dwells[track] if track in people_by_track else self._dwells.pop(track)
            dwell.start_s, dwell.peak_confidence = previous_dwell.start_s, previous_dwell.peak_confidence
        return dwell


def _compute_match_distance(dwell: Dwell, time_s: float, person: TrackedPerson, aspect_ratio: float) -> float:
    """Return the distance in body heights from `person` to the predicted position of a lost dwell.

    It is infinite if size, speed or elapsed time exclude a match.
    """
    last_box, new_box, gap_s = dwell.person.box, person.box, time_s - dwell.last_detected_s
    height = max(last_box[3] - last_box[1], 1e-3)
    if not 1 / _MAX_HEIGHT_RATIO < (new_box[3] - new_box[1]) / height < _MAX_HEIGHT_RATIO:
        return math.inf
    offset_x, offset_y = (
        (new_box[0] + new_box[2] - last_box[0] - last_box[2]) / 2 * aspect_ratio / height,
        (new_box[3] - last_box[3]) / height,
    )
    if dwell.speed < _MIN_WALKING_SPEED:
        is_passing = gap_s > _MAX_MOVING_GAP_S and math.hypot(*person.velocity) > 2 * _MIN_WALKING_SPEED
        return math.inf if is_passing else math.hypot(offset_x, offset_y)
    is_leaving = min(last_box[0], 1 - last_box[2], 1 - last_box[3]) < 0.02
    if (
        is_leaving
        or gap_s > _MAX_MOVING_GAP_S
        or math.dist(dwell.person.velocity, person.velocity) > dwell.speed
    ):
        return math.inf
    return math.dist((offset_x, offset_y), [gap_s * component for component in dwell.person.velocity])
