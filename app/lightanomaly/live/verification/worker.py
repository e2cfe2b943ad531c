"""The process that holds the backbones. Its crash or hang cannot stop the analysis of any camera."""

import contextlib
import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

# Imported now, so that the first job does not wait for it.
import lightanomaly.inference.verifier.verifier  # noqa: F401
from lightanomaly.inference.verifier.jobs import InlineJobRunner, JobResult
from lightanomaly.utils.child_process import initialize_child_process

_SIGTERM_GRACE_S = 5.0
"""A service manager signals every process at once, and the engine first waits for pending alarms."""


class VerifierProcess(NamedTuple):
    """A started worker process and the engine's end of its pipe."""

    process: multiprocessing.process.BaseProcess
    pipe: Connection

    @staticmethod
    def start() -> "VerifierProcess":
        """Start a worker. It loads each backbone at the first job that needs it."""
        context = multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        process = context.Process(target=_serve_jobs, args=(child_pipe,), name="verifier", daemon=True)
        with child_pipe:
            process.start()
        return VerifierProcess(process, parent_pipe)

    def run_job(self, job: Callable[[], object]) -> JobResult:
        """Block until `job` has run. Raises EOFError or OSError if the process ends."""
        self.pipe.send(job)
        result: JobResult = self.pipe.recv()
        return result

    def close(self) -> None:
        """Kill the process and release its resources."""
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve_jobs(pipe: Connection) -> None:
    initialize_child_process(sigterm_grace_s=_SIGTERM_GRACE_S)
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(JobResult.from_future(InlineJobRunner().submit_job(pipe.recv())))
