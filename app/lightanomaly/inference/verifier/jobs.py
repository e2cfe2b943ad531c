"""The interface through which a pipeline runs a backbone: inline in a scan, or queued when live."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeVar

from lightanomaly.utils.errors import UserError

T = TypeVar("T")


class VerifierError(UserError):
    """A job failed, timed out or was evicted from a full queue."""


class JobPriority(IntEnum):
    """A queue runs the job with the lowest value first."""

    FALL_ALARM = 0
    """A fall for which the first stage alone would alarm."""
    FALL_PROPOSAL = 1
    """A fall under the first stage's threshold. If it timed out it would be lost, unlike a late alarm."""
    OTHER_ALARM = 2
    OTHER_PROPOSAL = 3
    PLAYBACK = 4
    """Any job of a file that the live engine plays."""
    BACKGROUND = 5


class JobResult(NamedTuple):
    """The outcome of a job, as it is sent between processes."""

    value: object = None
    error_message: str = ""

    @staticmethod
    def from_future(future: Future[Any]) -> "JobResult":
        """Return the outcome of a future that is done and not cancelled."""
        error = future.exception()
        return JobResult(error_message=str(error)) if error else JobResult(future.result())

    def complete_future(self, future: Future[Any]) -> None:
        """Set the outcome of `future`, unless it has been cancelled or has timed out."""
        with contextlib.suppress(InvalidStateError):
            if self.error_message:
                future.set_exception(VerifierError(self.error_message))
            else:
                future.set_result(self.value)


class JobRunner(Protocol):
    """Runs the jobs of a pipeline."""

    def submit_job(self, job: Callable[[], T], priority: JobPriority) -> Future[T]:
        """Return the future of a picklable `job`. It ends in bounded time; a failure is a `VerifierError`."""


class InlineJobRunner:
    """Runs each job at once, on the calling thread."""

    def submit_job(self, job: Callable[[], T], priority: JobPriority = JobPriority.BACKGROUND) -> Future[T]:
        """Return a future that is already done."""
        future: Future[T] = Future()
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(VerifierError(str(error) if isinstance(error, UserError) else repr(error)))
        return future
