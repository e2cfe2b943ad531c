"""Debounces per-step scores into events, so that each event raises one alarm."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import Box, TrackScores
from lightanomaly.vision.kinds import EVENT_END_GAP_S, PERSON_DOWN, get_kind_spec
from lightanomaly.vision.person_identity import PersonIdentity, is_same_location

STAYED_DOWN_S = 15.0
"""A fall escalates to `stayed_down` when the person has been down for this long."""
FALL_MERGE_WINDOW_S = 14.0
"""For this long after a fall, a high fall score of a person who is still down starts no new event."""
FALL_MEMORY_S = 2 * STAYED_DOWN_S
"""A fall can escalate until its person has had no down record for this long."""

EventKey = tuple[str, float, int]


@dataclass(frozen=True, slots=True)
class Event:
    """An interval in which one kind's score reached its threshold."""

    kind: str
    start_s: float
    """The media time at which the alarm was raised."""
    end_s: float
    score: float
    """The peak score."""
    track: int
    box: Box
    """The box of the track that raised the alarm, at `start_s`."""
    stayed_down: bool = False

    @property
    def key(self) -> EventKey:
        """Identifies the event through its changes. Two people can raise one kind at the same step."""
        return self.kind, self.start_s, self.track


@dataclass(frozen=True, slots=True)
class EventChange:
    """A state change of the event that `Event.key` identifies. `stayed_down` may follow `ended`."""

    change: Literal["raised", "ended", "stayed_down"]
    event: Event


@dataclass(slots=True, eq=False)
class _EventState:
    """An open event, or an ended fall that can still escalate."""

    event: Event
    person: PersonIdentity | None
    """None for a kind that has one event for the whole scene."""
    is_open: bool = True


class Debouncer:
    """Converts records to event changes.

    It does no smoothing, which is the detectors' job, so a kind alarms exactly when a score reaches its
    threshold. A per-person kind has one event for each person, and any other kind one event at a time. The
    `person_down` score of someone who fell escalates that fall, and raises no event.
    """

    def __init__(self, thresholds: Mapping[str, float]) -> None:
        self.thresholds = thresholds
        self._states: list[_EventState] = []

    def push_records(self, time_s: float, records: Iterable[TrackScores]) -> list[EventChange]:
        """Consume the records of one step, and return the resulting changes."""
        changes = self._expire_events(time_s)
        records = list(records)
        for state in self._list_falls():
            if state.person and time_s - state.event.end_s <= FALL_MERGE_WINDOW_S:
                state.person.add_bystanders(records)
        for kind, threshold in self.thresholds.items():
            alarming_records = [r for r in records if r.scores.get(kind, -math.inf) >= threshold]
            for record in sorted(alarming_records, key=lambda r: -r.scores[kind]):
                changes += self._apply_score(kind, record, records)
        return changes + self._escalate_falls(records)

    def flush_events(self) -> list[EventChange]:
        """End every open event, as needed at the end of input or after a seek."""
        return self._expire_events(math.inf)

    def _expire_events(self, time_s: float) -> list[EventChange]:
        """End the events whose scores have stopped, and forget the falls that can no longer escalate."""
        changes = []
        for state in self._states:
            if (
                state.is_open
                and time_s - state.event.end_s > get_kind_spec(state.event.kind).end_gap_s + 1e-6
            ):
                state.is_open = False
                changes.append(EventChange("ended", state.event))
        self._states = [
            state
            for state in self._states
            if state.is_open
            or (
                state.person
                and get_kind_spec(state.event.kind).can_escalate
                and time_s - state.person.last_down_s <= FALL_MEMORY_S
            )
        ]
        return changes

    def _apply_score(self, kind: str, record: TrackScores, records: list[TrackScores]) -> list[EventChange]:
        """Extend the event to which `record` belongs, or raise one. `records` are those of its step."""
        score = record.scores[kind]
        if state := self._find_scored_event(kind, record):
            if state.is_open:
                state.event = replace(state.event, end_s=record.time, score=max(state.event.score, score))
                if state.person:
                    state.person.add_evidence(record)
                return []
            if _is_same_fall(state, record):
                return []
            if state.person and record.track in state.person.track_ids:
                self._states.remove(state)  # The person has fallen again, so only the new fall can escalate.
        elif kind == PERSON_DOWN and (fall := _match_person(self._list_falls(), record)) and fall.person:
            fall.person.add_evidence(record)
            return _mark_stayed_down(fall)
        person = PersonIdentity(record) if get_kind_spec(kind).is_per_person else None
        if person and get_kind_spec(kind).can_escalate:
            person.add_bystanders(records)
        event = Event(kind, record.time, record.time, score, record.track, record.box)
        self._states.append(_EventState(event, person))
        return [EventChange("raised", event)]

    def _find_scored_event(self, kind: str, record: TrackScores) -> _EventState | None:
        """Return the event of `kind` that a score of `record` may belong to. A bystander needs their own."""
        states = [state for state in self._states if state.event.kind == kind]
        if not get_kind_spec(kind).is_per_person:
            return next(iter(states), None)
        return _match_person(
            (state for state in states if state.person and record.track not in state.person.bystander_ids),
            record,
        )

    def _escalate_falls(self, records: list[TrackScores]) -> list[EventChange]:
        """Assign each down record to its fall, and mark the falls whose person has stayed down."""
        changes = []
        falls = self._list_falls()
        for record in records:
            if not record.down_s or not (state := _match_person(falls, record)) or not state.person:
                continue
            was_down_before_fall = record.time - record.down_s < state.person.first_down_s - EVENT_END_GAP_S
            if was_down_before_fall and record.track not in state.person.track_ids:
                continue
            state.person.add_evidence(record)
            if state.person.down_s >= STAYED_DOWN_S - 1e-6:
                changes += _mark_stayed_down(state)
        return changes

    def _list_falls(self) -> list[_EventState]:
        return [state for state in self._states if get_kind_spec(state.event.kind).can_escalate]


def _mark_stayed_down(fall: _EventState) -> list[EventChange]:
    """Escalate `fall`, and return the change unless it has escalated already."""
    if fall.event.stayed_down:
        return []
    fall.event = replace(fall.event, stayed_down=True)
    return [EventChange("stayed_down", fall.event)]


def _match_person(states: Iterable[_EventState], record: TrackScores) -> _EventState | None:
    """Return the state whose person has the highest affinity with `record`, or None if none has any."""
    affinities = {state: state.person.compute_affinity(record) for state in states if state.person}
    return max((state for state in affinities if affinities[state]), key=affinities.__getitem__, default=None)


def _is_same_fall(fall: _EventState, record: TrackScores) -> bool:
    """Return whether a high fall score after the end of `fall` comes from its person, who is still down."""
    elapsed_s = record.time - fall.event.end_s
    if fall.person is None or elapsed_s > FALL_MERGE_WINDOW_S:
        return False
    if record.track == fall.event.track:
        return elapsed_s <= record.down_s
    # A successor track's `down_s` does not reach back to the fall, so the person's evidence decides.
    return record.time - fall.person.last_down_s <= EVENT_END_GAP_S


def collapse_changes(changes: Iterable[EventChange]) -> list[Event]:
    """Return the last state of each event, in order of start."""
    return list({c.event.key: c.event for c in changes}.values())


def find_duplicate_event(event: Event, others: Iterable[Event]) -> Event | None:
    """Return the event that `event` repeats or continues, among `others` from another pass over the video."""
    is_per_person = get_kind_spec(event.kind).is_per_person
    gap_s = get_kind_spec(event.kind).end_gap_s + 1e-6
    matches = (
        other
        for other in others
        if other.kind == event.kind
        and event.start_s - other.end_s <= gap_s
        and other.start_s - event.end_s <= gap_s
        and (not is_per_person or other.track == event.track or is_same_location(other.box, event.box))
    )
    return max(matches, key=lambda other: compute_overlap(other.box, event.box), default=None)


def find_events(records: Iterable[TrackScores], thresholds: Mapping[str, float]) -> list[Event]:
    """Return the events in `records`, which must be sorted by time."""
    debouncer = Debouncer(thresholds)
    changes = [
        c for time_s, step in groupby(records, lambda r: r.time) for c in debouncer.push_records(time_s, step)
    ]
    return collapse_changes(changes + debouncer.flush_events())
