"""`EventDecider` with a scripted verifier, whose verdicts arrive at once, late or never."""

import random
from concurrent.futures import Future

import numpy as np
import pytest

from lightanomaly.inference.verifier.decision import EventDecider
from lightanomaly.inference.verifier.jobs import InlineJobRunner, JobPriority, VerifierError
from lightanomaly.vision.detections import TrackScores
from lightanomaly.vision.events import collapse_changes, find_events

THRESHOLDS = {"intrusion": 0.5, "fall": 0.5, "violence": 0.5}
LEFT_BOX, RIGHT_BOX = (0.1, 0.1, 0.3, 0.9), (0.6, 0.1, 0.9, 0.9)
IMAGE = np.zeros((24, 32, 3), np.uint8)


class ScriptedVerifier:
    def __init__(self, get_verdict):
        self._get_verdict = get_verdict

    def verify_candidate(self, candidate, crops):
        return self._get_verdict(candidate)


class ManualJobRunner:
    """Queues jobs until the test runs them."""

    def __init__(self):
        self.jobs = []

    def submit_job(self, job, priority):
        self.jobs.append((job, priority, future := Future()))
        return future

    def run_next_job(self):
        job, _, future = self.jobs.pop(0)
        if not future.cancelled():
            future.set_result(job())


class Session:
    """Feeds a decider five steps a second, and collects its output."""

    def __init__(self, get_verdict, job_runner=None, thresholds=THRESHOLDS):
        self.decider = EventDecider(
            thresholds, ScriptedVerifier(get_verdict), job_runner or InlineJobRunner()
        )
        self.changes, self.records, self.step_count = [], [], 0

    def push_scores(self, *scores_by_track, count=1):
        for _ in range(count):
            time_s, self.step_count = self.step_count / 5, self.step_count + 1
            records = tuple(
                TrackScores(time_s, track, box, {"fall": 0.0, "violence": 0.0} | scores)
                for track, (box, scores) in enumerate(
                    zip((LEFT_BOX, RIGHT_BOX), scores_by_track, strict=False)
                )
            )
            self.decider.add_frame(time_s, IMAGE.view)
            self.decider.push_step(time_s, records, None)
            self.collect_output()

    def collect_output(self):
        changes, steps = self.decider.collect_decisions()
        self.changes += changes
        self.records += [record for step in steps for record in step.records or ()]

    def end_input(self, should_verify=True):
        self.decider.flush_candidates(should_verify)
        self.decider.end_events(self.step_count / 5, None)
        self.collect_output()

    def list_alarms(self):
        return [(c.event.kind, c.event.start_s) for c in self.changes if c.change == "raised"]


def sort_events(events):
    return sorted(events, key=lambda event: (event.start_s, event.kind))


def play_random_scores(session, seed, after_step=lambda: None):
    generator = random.Random(seed)
    for _ in range(120):
        session.push_scores(*({kind: generator.random() ** 12 for kind in THRESHOLDS} for _ in range(2)))
        after_step()
    session.end_input()


def get_seeded_verdict(candidate):
    return random.Random(candidate.score).random() ** 3


@pytest.mark.parametrize(("first_stage_score", "verdict", "alarm_count"), [(0.9, 0.1, 0), (0.1, 0.9, 1)])
def test_verdict_overrides_the_first_stage(first_stage_score, verdict, alarm_count):
    session = Session(lambda _: verdict)
    session.push_scores({"fall": first_stage_score})
    session.push_scores({}, count=4)
    assert session.list_alarms() == [("fall", 0.0)] * alarm_count
    record = session.records[0]
    assert (record.first_stage_scores["fall"], record.verdicts) == (first_stage_score, {"fall": verdict})
    assert record.list_dismissed_kinds(THRESHOLDS) == ["fall"] * (1 - alarm_count)


@pytest.mark.parametrize("seed", range(4))
def test_queued_verdicts_give_the_inline_records_and_events(seed):
    inline_session, runner, delays = Session(get_seeded_verdict), ManualJobRunner(), random.Random(seed)
    queued_session = Session(get_seeded_verdict, runner)
    play_random_scores(inline_session, seed)
    play_random_scores(
        queued_session, seed, lambda: runner.jobs and delays.random() < 0.2 and runner.run_next_job()
    )
    while runner.jobs:
        runner.run_next_job()
    queued_session.collect_output()
    assert queued_session.records == inline_session.records
    assert (
        sort_events(collapse_changes(queued_session.changes))
        == sort_events(collapse_changes(inline_session.changes))
        != []
    )


@pytest.mark.parametrize("threshold", [0.15, 0.5, 0.73])
def test_stored_records_give_the_events_of_any_threshold(threshold):
    thresholds = dict.fromkeys(THRESHOLDS, threshold)
    stored_session, direct_session = (
        Session(get_seeded_verdict),
        Session(get_seeded_verdict, thresholds=thresholds),
    )
    for session in (stored_session, direct_session):
        play_random_scores(session, seed=7)
    expected = sort_events(collapse_changes(direct_session.changes))
    assert sort_events(find_events(stored_session.records, thresholds)) == expected != []


def test_pending_verdict_delays_no_other_kind():
    runner = ManualJobRunner()
    session = Session(lambda _: 0.9, runner)
    session.push_scores({"violence": 0.9, "fall": 0.9, "intrusion": 0.9})
    assert session.list_alarms() == [("intrusion", 0.0)]
    session.push_scores({}, count=4)
    assert [priority for _, priority, _ in runner.jobs] == [JobPriority.FALL_ALARM, JobPriority.OTHER_ALARM]
    runner.run_next_job()
    session.collect_output()
    assert session.list_alarms() == [("intrusion", 0.0), ("fall", 0.0)]


def test_pending_weak_candidate_does_not_delay_a_later_alarm():
    runner = ManualJobRunner()
    session = Session(lambda _: 0.9, runner)
    for score in (0.1, 0.9):
        session.push_scores({"fall": score})
        session.push_scores({}, count=4)
    weak_job = runner.jobs.pop(0)
    runner.run_next_job()
    session.collect_output()
    assert session.list_alarms() == [("fall", 1.0)] and weak_job[2].cancelled()


@pytest.mark.parametrize(("score", "alarm_count"), [(0.6, 1), (0.4, 0)])
def test_failed_job_falls_back_to_the_first_stage(score, alarm_count):
    def raise_error(_):
        raise VerifierError("out of memory")

    session = Session(raise_error)
    session.push_scores({"fall": score})
    session.push_scores({}, count=4)
    assert len(session.list_alarms()) == alarm_count
    assert session.decider.error_message == "out of memory" and session.records[0].verdicts is None


def test_flush_without_verification_keeps_pending_alarms():
    session = Session(lambda _: 0.0, ManualJobRunner())
    session.push_scores({"fall": 0.9})
    session.push_scores({}, count=4)
    session.push_scores({"violence": 0.9})
    session.end_input(should_verify=False)
    assert session.list_alarms() == [("fall", 0.0), ("violence", 1.0)]
    assert session.decider.first_held_time_s is None


def test_confirmed_fight_continues_through_dismissed_peaks_and_only_at_its_location():
    session = Session(lambda candidate: 0.9 if candidate.time_s == 0 else 0.1)
    for _ in range(5):
        session.push_scores({"violence": 0.9}, {})
        session.push_scores({"violence": 0.7}, {}, count=9)
    session.push_scores({}, {"violence": 0.9}, count=20)
    session.end_input()
    [event] = collapse_changes(session.changes)
    assert (event.start_s, event.end_s) == (0.0, 9.8)
