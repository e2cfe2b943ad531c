"""Forwards a shard's verifier jobs to the engine, so that only one process loads the backbones."""

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from lightanomaly.inference.verifier.jobs import JobPriority, JobResult, JobRunner
from lightanomaly.live.shards.messages import JobSubmitted

T = TypeVar("T")


class JobRunnerProxy:
    """The `JobRunner` of a shard. The engine's queue enforces the timeouts."""

    def __init__(self, send_event: Callable[[JobSubmitted], None]) -> None:
        self._send_event = send_event
        self._job_ids = itertools.count()
        self._futures: dict[int, Future[Any]] = {}

    def submit_job(self, job: Callable[[], T], priority: JobPriority) -> Future[T]:
        """Queue a `JobSubmitted` event."""
        job_id = next(self._job_ids)
        future = self._futures[job_id] = Future[T]()
        self._send_event(JobSubmitted(job_id, job, priority))
        return future

    def apply_results(self, results: Mapping[int, JobResult]) -> None:
        """Complete the future of each job ID."""
        for job_id, result in results.items():
            result.complete_future(self._futures.pop(job_id))


class ForwardedJobs:
    """The engine's record of the unanswered jobs of one shard process."""

    def __init__(self, job_runner: JobRunner) -> None:
        self._job_runner = job_runner
        self._futures: dict[int, Future[object]] = {}

    def __bool__(self) -> bool:
        return bool(self._futures)

    def submit_job(self, event: JobSubmitted) -> None:
        """Pass the job to the engine's queue."""
        self._futures[event.job_id] = self._job_runner.submit_job(event.job, event.priority)

    def take_results(self) -> dict[int, JobResult]:
        """Remove and return the results of the finished jobs, by job ID."""
        done_ids = [job_id for job_id, future in self._futures.items() if future.done()]
        return {job_id: JobResult.from_future(self._futures.pop(job_id)) for job_id in done_ids}
