"""Holds each first-stage step until its candidates are verified, then debounces it into events."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS, Candidate, CandidateSelector
from lightanomaly.inference.verifier.crops import FrameBuffer
from lightanomaly.inference.verifier.jobs import JobPriority, JobRunner
from lightanomaly.inference.verifier.score_propagation import ScorePropagator
from lightanomaly.inference.verifier.verifier import Verifier
from lightanomaly.vision.detections import Image, TrackScores
from lightanomaly.vision.events import Debouncer, EventChange
from lightanomaly.vision.kinds import FALL, PERSON_DOWN

Payload = TypeVar("Payload")
_LANE_BY_KIND = {**{kind: kind for kind in VERIFIED_KINDS}, PERSON_DOWN: FALL}
"""Kinds that share a lane share a debouncer. All other kinds are in the lane None, which never waits."""


class _Verification(NamedTuple):
    candidate: Candidate
    record_index: int
    future: Future[float] | None
    """None if no job was submitted."""

    @property
    def is_pending(self) -> bool:
        return bool(self.future and not self.future.done())

    def get_verdict(self) -> float | None:
        """Return the verifier's probability, or None if there is none."""
        future = self.future
        if future and future.done() and not future.cancelled() and not future.exception():
            return future.result()
        return None

    def get_probability(self) -> float:
        """Return the verdict, or as the fallback the first-stage score."""
        verdict = self.get_verdict()
        return self.candidate.score if verdict is None else verdict


@dataclass(slots=True, eq=False)
class Step(Generic[Payload]):
    """One step on its way through the lanes. Each lane updates `records` and `changes`."""

    payload: Payload
    time_s: float
    records: list[TrackScores] | None
    """None for a step that ends all open events."""
    waiting_lane_count: int
    changes: list[EventChange] = field(default_factory=list)
    verifications: list[_Verification] = field(default_factory=list)


class EventDecider(Generic[Payload]):
    """Decides the events of one source.

    Each verified kind has its own lane, so it delays no other kind. A lane debounces its steps in time order,
    whenever the verdicts arrive, so queued and inline verification give the same events.

    Args:
        verifier: With a `job_runner`, decides the candidates. Without both, no step is held.
    """

    def __init__(
        self, thresholds: Mapping[str, float], verifier: Verifier | None, job_runner: JobRunner | None
    ) -> None:
        self._verifier, self._job_runner = verifier, job_runner
        self._frame_buffer = FrameBuffer()
        self._steps: deque[Step[Payload]] = deque()
        self._lanes = {kind: _Lane(kind) for kind in (None, *(VERIFIED_KINDS if verifier else ()))}
        self.set_thresholds(thresholds)

    @property
    def first_held_time_s(self) -> float | None:
        """The time of the oldest step that is not decided yet, or None if there is none."""
        return self._steps[0].time_s if self._steps else None

    @property
    def pending_job_count(self) -> int:
        """The number of submitted verifications whose step is still held."""
        return sum(len(list(lane.iter_verifications())) for lane in self._lanes.values())

    @property
    def error_message(self) -> str:
        """The cause of a failed verification, or "" if none has failed."""
        return max(lane.error_message for lane in self._lanes.values())

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        """Set the threshold of each enabled kind. Other kinds are not verified."""
        self.thresholds = thresholds
        for lane_kind, lane in self._lanes.items():
            lane.debouncer.thresholds = {
                kind: threshold
                for kind, threshold in thresholds.items()
                if not self._verifier or _LANE_BY_KIND.get(kind) == lane_kind
            }

    def add_frame(self, time_s: float, load_rgb: Callable[[], Image]) -> None:
        """Buffer a frame. `load_rgb` is called only if the frame is cropped."""
        self._frame_buffer.add_frame(time_s, load_rgb)

    def push_step(self, time_s: float, records: tuple[TrackScores, ...], payload: Payload) -> None:
        """Add a scored step, and submit the candidates whose last frame is now buffered."""
        step = Step(payload, time_s, list(records), len(self._lanes))
        self._steps.append(step)
        for lane in self._lanes.values():
            lane.push_step(step, self._submit_candidate)

    def flush_candidates(self, should_verify: bool = True) -> None:
        """Select the remaining candidates and clear the frames, before a discontinuity or the end of input.

        Args:
            should_verify: If False, every candidate without a verdict gets its first-stage score at once.
        """
        for lane in self._lanes.values():
            lane.flush_candidates(self._submit_candidate if should_verify else lambda _: None)
            for verification in () if should_verify else lane.iter_verifications():
                if verification.future:
                    verification.future.cancel()
        self._frame_buffer.clear_frames()

    def end_events(self, time_s: float, payload: Payload) -> None:
        """Add a step that ends every open event. Call `flush_candidates` first."""
        step = Step(payload, time_s, None, len(self._lanes))
        self._steps.append(step)
        for lane in self._lanes.values():
            lane.push_step(step, self._submit_candidate)

    def collect_decisions(self) -> tuple[list[EventChange], list[Step[Payload]]]:
        """Return the new event changes of all lanes, and the steps that every lane has now decided."""
        changes = [change for lane in self._lanes.values() for change in lane.decide_steps()]
        steps = []
        while self._steps and not self._steps[0].waiting_lane_count:
            steps.append(self._steps.popleft())
        return changes, steps

    def _submit_candidate(self, candidate: Candidate) -> Future[float] | None:
        if not (self._verifier and self._job_runner and candidate.kind in self.thresholds):
            return None
        is_fall = candidate.kind == FALL
        if candidate.score >= self.thresholds[candidate.kind]:
            priority = JobPriority.FALL_ALARM if is_fall else JobPriority.OTHER_ALARM
        else:
            priority = JobPriority.FALL_PROPOSAL if is_fall else JobPriority.OTHER_PROPOSAL
        job = partial(self._verifier.verify_candidate, candidate, self._frame_buffer.extract_crops(candidate))
        return self._job_runner.submit_job(job, priority)


_SubmitCallback = Callable[[Candidate], Future[float] | None]


class _Lane:
    """The queue of steps and the debouncer of the verified `kind`, or of the unverified kinds for None."""

    def __init__(self, kind: str | None) -> None:
        self._kind = kind
        self.debouncer = Debouncer({})
        self.error_message = ""
        self._selector = CandidateSelector([kind] if kind else [])
        self._propagator = ScorePropagator(kind or "")
        self._selecting_steps: deque[Step[Any]] = deque()
        """Steps in which the selector may still find a candidate."""
        self._verifying_steps: deque[Step[Any]] = deque()

    def push_step(self, step: Step[Any], submit_candidate: _SubmitCallback) -> None:
        self._selecting_steps.append(step)
        self._attach_candidates(
            self._selector.push_records(step.time_s, step.records or ()), submit_candidate
        )

    def flush_candidates(self, submit_candidate: _SubmitCallback) -> None:
        self._attach_candidates(self._selector.flush_candidates(), submit_candidate)

    def iter_verifications(self) -> Iterator[_Verification]:
        """Yield the verifications of the held steps, in time order."""
        for step in (*self._verifying_steps, *self._selecting_steps):
            yield from self._list_verifications(step)

    def decide_steps(self) -> list[EventChange]:
        """Debounce the steps whose verdicts have arrived, and return the changes."""
        changes = []
        while self._verifying_steps:
            verifications = self._list_verifications(self._verifying_steps[0])
            if any(item.is_pending for item in verifications) and not self._is_delaying_alarm():
                break
            step = self._verifying_steps.popleft()
            if step.records is None:
                step_changes = self.debouncer.flush_events()
                self._propagator = ScorePropagator(self._kind or "")
            else:
                self._apply_verdicts(step.records, verifications)
                step_changes = self.debouncer.push_records(step.time_s, step.records)
            step.changes += step_changes
            step.waiting_lane_count -= 1
            changes += step_changes
        return changes

    def _list_verifications(self, step: Step[Any]) -> list[_Verification]:
        return [item for item in step.verifications if item.candidate.kind == self._kind]

    def _attach_candidates(self, candidates: list[Candidate], submit_candidate: _SubmitCallback) -> None:
        for candidate in candidates:
            key = candidate.time_s, candidate.track_id, candidate.score
            step, record_index = next(
                (step, index)
                for step in self._selecting_steps
                for index, record in enumerate(step.records or ())
                if (record.time, record.track, record.scores.get(candidate.kind)) == key
            )
            step.verifications.append(_Verification(candidate, record_index, submit_candidate(candidate)))
        while self._selecting_steps and self._selecting_steps[0].time_s < self._selector.first_pending_time_s:
            self._verifying_steps.append(self._selecting_steps.popleft())

    def _is_delaying_alarm(self) -> bool:
        """Return whether a finished verification behind a pending one has reached the threshold."""
        threshold = self.debouncer.thresholds.get(self._kind or "", 1.0)
        return any(
            not item.is_pending and item.get_probability() >= threshold for item in self.iter_verifications()
        )

    def _apply_verdicts(self, records: list[TrackScores], verifications: list[_Verification]) -> None:
        """Replace the first-stage scores in `records` with the decided scores."""
        kind = self._kind
        if kind is None or kind not in self.debouncer.thresholds:
            return
        for future in (item.future for item in verifications if item.future):
            if not future.cancel() and (error := future.exception()):
                self.error_message = str(error)
        verifications_by_index = {item.record_index: item for item in verifications}
        for index, record in enumerate(records):
            if kind not in record.scores:
                continue
            verification = verifications_by_index.get(index)
            verdicts = record.verdicts
            if verification and (verdict := verification.get_verdict()) is not None:
                verdicts = {**(verdicts or {}), kind: verdict}
            score = self._propagator.decide_score(
                record, verification.get_probability() if verification else None
            )
            records[index] = replace(
                record,
                scores={**record.scores, kind: score},
                first_stage_scores={**(record.first_stage_scores or {}), kind: record.scores[kind]},
                verdicts=verdicts,
            )
