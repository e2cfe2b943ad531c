"""The verifier queue and its real worker process, with trivial jobs."""

import os
import time
from functools import partial

import pytest

from lightanomaly.inference.verifier.jobs import JobPriority, VerifierError
from lightanomaly.live.verification import job_queue
from lightanomaly.live.verification.job_queue import VerifierQueue

WAIT_TIMEOUT_S = 60


@pytest.fixture
def queue(monkeypatch):
    """A queue whose jobs time out only where a test says so."""
    monkeypatch.setattr(job_queue, "JOB_TIMEOUTS_S", dict.fromkeys(JobPriority, WAIT_TIMEOUT_S))
    monkeypatch.setattr(job_queue, "_RESTART_DELAY_S", 0.05)
    yield (queue := VerifierQueue())
    queue.stop()


def test_falls_run_first_and_a_full_queue_evicts_the_lowest_priority(queue, monkeypatch):
    monkeypatch.setattr(job_queue, "MAX_QUEUED_JOB_COUNT", 3)
    monkeypatch.setattr(queue, "start", lambda: None)
    priorities = (
        JobPriority.OTHER_PROPOSAL,
        JobPriority.BACKGROUND,
        JobPriority.OTHER_ALARM,
        JobPriority.FALL_ALARM,
    )
    proposal, background, fight, fall = (queue.submit_job(time.perf_counter_ns, item) for item in priorities)
    assert isinstance(background.exception(0), VerifierError) and not queue.recent_failure.message
    VerifierQueue.start(queue)
    assert fall.result(WAIT_TIMEOUT_S) < fight.result(WAIT_TIMEOUT_S) < proposal.result(WAIT_TIMEOUT_S)


def test_crashed_process_fails_its_job_and_is_restarted(queue):
    with pytest.raises(VerifierError, match="process ended"):
        queue.submit_job(partial(os._exit, 1), JobPriority.FALL_ALARM).result(WAIT_TIMEOUT_S)
    assert "process ended" in queue.recent_failure.message and not queue.recent_failure.is_overload
    assert queue.submit_job(os.getpid, JobPriority.FALL_ALARM).result(WAIT_TIMEOUT_S) != os.getpid()
    with pytest.raises(VerifierError, match="ValueError"):
        queue.submit_job(partial(int, "x"), JobPriority.FALL_ALARM).result(WAIT_TIMEOUT_S)


def test_hung_job_times_out_and_its_process_is_killed(queue, monkeypatch):
    queue.submit_job(os.getpid, JobPriority.BACKGROUND).result(WAIT_TIMEOUT_S)
    job_queue.JOB_TIMEOUTS_S[JobPriority.FALL_ALARM] = 0.5
    with pytest.raises(VerifierError, match="cannot keep up"):
        queue.submit_job(partial(time.sleep, 600), JobPriority.FALL_ALARM).result(WAIT_TIMEOUT_S)
    assert queue.recent_failure.is_overload
    blocked_job = queue.submit_job(os.getpid, JobPriority.BACKGROUND)
    monkeypatch.setattr(job_queue, "HANG_TIMEOUT_S", 0.1)
    with pytest.raises(VerifierError, match="process ended"):
        blocked_job.result(WAIT_TIMEOUT_S)


def test_stopped_queue_fails_jobs_at_once(queue):
    queue.stop()
    assert isinstance(queue.submit_job(os.getpid, JobPriority.FALL_ALARM).exception(0), VerifierError)
