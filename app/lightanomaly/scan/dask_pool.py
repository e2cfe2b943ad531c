"""Runs worker tasks on a Dask cluster. The workers read the videos from shared storage."""

import logging
import tempfile
import time
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Self

from lightanomaly import __version__
from lightanomaly.inference.bundle import MANIFEST_FILE, Bundle, read_bundle
from lightanomaly.scan.scheduler import WorkerDiedError
from lightanomaly.scan.task import Result, ScanJob, WorkerTask, run_worker_task
from lightanomaly.utils.child_process import disable_opencv_threads
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.video.file.metadata import get_size_and_mtime

_CONNECT_TIMEOUT_S = 10.0
_NO_WORKERS_TIMEOUT_S = 60.0
"""How long a scan waits for workers to start or restart."""
_WORKER_POLL_INTERVAL_S = 2.0
"""How often the scheduler is asked for its worker count."""
_unpacked_bundles: dict[str, tuple[Bundle, tempfile.TemporaryDirectory[str]]] = {}
"""In a worker process: each received bundle and its directory, by digest."""


class DaskScanExecutor:
    """A `ScanExecutor` on a Dask cluster. Dask itself reassigns the tasks of a lost worker."""

    core_count = 1
    is_cancelled = False

    def __init__(self, job: ScanJob, address: str) -> None:
        try:
            from distributed import Client
            from distributed.comm import get_address_host_port
        except ImportError:
            raise UsageError("--cluster needs the extra: pip install 'lightanomaly[cluster]'") from None
        # These log a traceback for each lost connection, which this class reports in one line.
        for name in ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.job = job
        self._address = address
        try:
            get_address_host_port(address, strict=False)
        except ValueError:
            raise UsageError(
                f"{address} is not a Dask scheduler's address, such as tcp://host:8786"
            ) from None
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise UsageError(f"Dask cannot connect to {address}: {error}") from None
        except OSError:
            raise UserError(f"No Dask scheduler answers at {address}") from None
        self._executor = self._client.get_executor(pure=False)
        names = [MANIFEST_FILE, *job.bundle.manifest.files]
        # A task, not scattered data: Dask can recompute it if the worker that holds it dies.
        self._bundle_files = self._client.submit(
            dict, [(name, (job.bundle.directory / name).read_bytes()) for name in names], pure=False
        )
        self._thread_count = 0
        self._polled_at = -_WORKER_POLL_INTERVAL_S
        self._workers_seen_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def slot_count(self) -> int:
        now = time.monotonic()
        if now - self._polled_at > _WORKER_POLL_INTERVAL_S:
            if self._client.status != "running":
                raise self._create_connection_error()
            try:
                self._thread_count, self._polled_at = sum(self._client.nthreads().values()), now
            except OSError:
                raise self._create_connection_error() from None
            if self._thread_count:
                self._workers_seen_at = now
            elif now - self._workers_seen_at > _NO_WORKERS_TIMEOUT_S:
                raise UserError(f"The cluster at {self._address} has had no workers for a minute")
        return 2 * max(1, self._thread_count)

    def submit_task(self, task: WorkerTask[Result], slot: int) -> Future[Result]:
        """Send `task` to the cluster, with the file sizes by which the worker verifies its storage."""
        sizes_bytes = [get_size_and_mtime(path)[0] for path in task.input_paths]
        future: Future[Result] = self._executor.submit(
            _run_on_worker, __version__, self._bundle_files, self.job, task, sizes_bytes
        )
        return future

    def get_result(self, future: Future[Result]) -> Result:
        """Return a finished task's result. Raises `WorkerDiedError`, or `UserError` for a cluster fault."""
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise WorkerDiedError from None
        except (CancelledError, OSError):
            raise self._create_connection_error() from None
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"The workers cannot run the scan; is LightAnomaly installed there? {error}"
            ) from None

    def get_progress(self, slot: int) -> float:
        """Return 0: Dask workers report no progress within a task."""
        return 0.0

    def _create_connection_error(self) -> UserError:
        return UserError(f"The connection to the Dask scheduler at {self._address} was lost")


def _run_on_worker(
    version: str,
    bundle_files: dict[str, bytes],
    job: ScanJob,
    task: WorkerTask[Result],
    sizes_bytes: list[int],
) -> Result:
    if version != __version__:
        raise UserError(
            f"A worker runs LightAnomaly {__version__}, and this machine {version}: make them equal"
        )
    for path, size_bytes in zip(task.input_paths, sizes_bytes, strict=True):
        if size_bytes and get_size_and_mtime(path)[0] != size_bytes:
            return task.create_failure(
                "a worker does not see this file: it must be on storage that all of them share"
            )
    disable_opencv_threads()
    if job.bundle.digest not in _unpacked_bundles:
        bundle_directory = tempfile.TemporaryDirectory(prefix="lightanomaly-model-")
        for name, content in bundle_files.items():
            Path(bundle_directory.name, name).write_bytes(content)
        _unpacked_bundles.setdefault(
            job.bundle.digest, (read_bundle(Path(bundle_directory.name)), bundle_directory)
        )
    # The digest excludes thresholds, so the job's manifest is used instead of the cached one.
    bundle = replace(job.bundle, directory=_unpacked_bundles[job.bundle.digest][0].directory)
    return run_worker_task(replace(job, bundle=bundle), task, lambda _: True)
