"""Scans the library's waiting files in the background."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lightanomaly.inference.bundle import Bundle, BundleError, read_bundle
from lightanomaly.review.library import Library
from lightanomaly.review.scanning.batch import SCANNING_STAGE, ScanBatch
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.motion_baseline import BaselineTask
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.scheduler import TaskScheduler
from lightanomaly.scan.task import BaselineArrays, ScanJob
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.discovery import find_videos

_RATE_WINDOW_S = 45.0
"""Length of the history from which the remaining time is estimated."""
_MIN_RATE_WINDOW_S = 3.0
"""Shortest history that gives an estimate."""
_log = logging.getLogger(__name__)


class ScanProgress(NamedTuple):
    """The current stage, the completed fraction and the estimated remaining time."""

    description: str
    fraction: float = 0.0
    remaining_s: float | None = None


class BackgroundScanner:
    """Runs scan batches on its own thread. Thread-safe; call `request_scan` after changing the library."""

    is_background = True
    """Whether the workers run at a lower priority than live cameras."""

    def __init__(self, library: Library, get_active_bundle: Callable[[], Bundle]) -> None:
        """Prepare the scanner. `get_active_bundle` is the fallback for a deleted or modified model."""
        self._library, self._get_active_bundle = library, get_active_bundle
        self._wake_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="review scan", daemon=True)
        self._is_stopping = self._is_cancelling = False
        self._executor: ProcessScanExecutor | None = None
        self._baseline_cache: dict[str, BaselineArrays] = {}
        self._rate_samples: deque[tuple[float, float]] = deque()
        self._max_remaining_bytes = 0.0
        self.is_paused = False
        self.progress: ScanProgress | None = None
        """None while idle."""
        self.error_message = ""
        """The error that stopped the last scan, or an empty string."""

    @property
    def is_idle(self) -> bool:
        """Whether no scan is running or requested."""
        return self.progress is None and not self._wake_event.is_set()

    def start(self) -> None:
        """Start the thread, which resumes any waiting files."""
        self._wake_event.set()
        self._thread.start()

    def request_scan(self) -> None:
        """Wake the thread to scan the waiting files, and clear `error_message`."""
        self._is_cancelling, self.error_message = False, ""
        self._wake_event.set()

    def set_paused(self, is_paused: bool = True) -> None:
        """Pause or resume the worker processes."""
        self.is_paused = is_paused
        self._rate_samples.clear()
        if executor := self._executor:
            executor.set_paused(is_paused)

    def cancel_scan(self) -> None:
        """Stop scanning and mark the waiting files as cancelled, so that they do not resume."""
        self._is_cancelling = True
        self._library.cancel_waiting_files()
        self._cancel_executor()
        self.set_paused(False)

    def stop(self) -> None:
        """Stop the thread. Waiting files resume at the next start."""
        self._is_stopping = True
        self._wake_event.set()
        self._cancel_executor()
        if self._thread.is_alive():
            self._thread.join(3)

    def _cancel_executor(self) -> None:
        if executor := self._executor:
            executor.cancel_tasks()

    def _is_interrupted(self) -> bool:
        return self._is_stopping or self._is_cancelling

    def _run_loop(self) -> None:
        self._run_reporting_errors(self._refresh_library)
        while self._wake_event.wait() and not self._is_stopping:
            self.progress = ScanProgress("Starting")
            self._wake_event.clear()
            self._run_reporting_errors(self._scan_pending)
            self._max_remaining_bytes, self.progress = 0.0, None

    def _run_reporting_errors(self, function: Callable[[], None]) -> None:
        try:
            function()
        except Exception as error:
            if not isinstance(error, UserError):
                _log.exception("The scan failed")
            self.error_message = (
                str(error) if isinstance(error, UserError) else "Unexpected error: see the log"
            )
            with contextlib.suppress(UserError):
                self._library.cancel_waiting_files()

    def _refresh_library(self) -> None:
        library = self._library
        library.invalidate_changed_files(library.files.values())
        library.scan_store.delete_expired_scans(library.list_used_scan_keys())
        for recording in library.recordings:
            if not self._is_stopping:
                library.refresh_events(recording)

    def _scan_pending(self) -> None:
        while not self._is_interrupted() and (parameters := self._find_next_parameters()):
            if not (bundle := _load_matching_bundle(parameters)):
                self._switch_to_active_model(parameters)
                continue
            job = ScanJob(
                bundle,
                parameters.with_sensitivity("normal").watch,
                should_keep_steps=True,
                should_verify=parameters.verified,
            )
            if parameters.normal:
                if (baseline_arrays := self._fit_baseline(job, parameters)) is None:
                    continue
                job = replace(job, baseline_arrays=baseline_arrays)
            self._rate_samples.clear()
            with self._open_executor(job) as executor:
                ScanBatch(self._library, parameters, executor, self._update_progress).run()

    def _fit_baseline(self, job: ScanJob, parameters: ScanParameters) -> BaselineArrays | None:
        """Return the motion baseline of `parameters.normal`, or None if fitting was interrupted."""
        if parameters.cache_key not in self._baseline_cache:
            self.progress = ScanProgress("Learning what is usual")
            results: list[BaselineArrays | UserError] = []
            with self._open_executor(job) as executor:
                scheduler = TaskScheduler(executor)
                scheduler.add_task(BaselineTask(find_videos([parameters.normal]).videos), results.append)
                while not results:
                    scheduler.poll_tasks()
                if executor.is_cancelled:
                    return None
            if isinstance(results[0], UserError):
                raise results[0]
            self._baseline_cache = {parameters.cache_key: results[0]}
        return self._baseline_cache[parameters.cache_key]

    @contextlib.contextmanager
    def _open_executor(self, job: ScanJob) -> Iterator[ProcessScanExecutor]:
        """Yield an executor that `set_paused`, `cancel_scan` and `stop` control."""
        with ProcessScanExecutor(job, is_background=self.is_background) as executor:
            self._executor = executor
            executor.set_paused(self.is_paused)
            if self._is_interrupted():
                executor.cancel_tasks()
            try:
                yield executor
            finally:
                self._executor = None

    def _find_next_parameters(self) -> ScanParameters | None:
        library = self._library
        if waiting_files := library.list_waiting_files():
            return waiting_files[0].parameters
        return next(
            (
                library.get_parameters(recording)
                for recording in library.recordings
                if library.list_unscanned_boundaries(recording)
            ),
            None,
        )

    def _switch_to_active_model(self, old_parameters: ScanParameters) -> None:
        bundle, library = self._get_active_bundle(), self._library
        unfinished_paths = {
            file.path
            for file in library.list_waiting_files()
            if file.parameters.cache_key == old_parameters.cache_key
        }
        for recording in library.recordings:
            paths = {segment.video.path for segment in recording.segments}
            if paths & unfinished_paths or (
                library.get_parameters(recording).cache_key == old_parameters.cache_key
                and library.list_unscanned_boundaries(recording)
            ):
                unfinished_paths |= paths
        library.set_parameters(
            unfinished_paths, ScanParameters.from_bundle(bundle, old_parameters.watch, old_parameters.normal)
        )

    def _update_progress(self, description: str, remaining_bytes: float) -> None:
        """Update `progress`. The estimate uses the recent rate, because reused chunks take no time."""
        if self._is_interrupted():
            self.progress = ScanProgress("Stopping")
            return
        now, rate_samples = time.monotonic(), self._rate_samples
        self._max_remaining_bytes = max(self._max_remaining_bytes, remaining_bytes)
        if description == SCANNING_STAGE and not self.is_paused:
            rate_samples.append((now, remaining_bytes))
        samples = list(rate_samples)
        remaining_s = None
        if samples and now - samples[0][0] > _MIN_RATE_WINDOW_S:
            sample_time, sample_remaining_bytes = samples[len(samples) // 5]
            if sample_remaining_bytes > remaining_bytes:
                remaining_s = (
                    remaining_bytes * (now - sample_time) / (sample_remaining_bytes - remaining_bytes)
                )
            if now - samples[0][0] > _RATE_WINDOW_S:
                with contextlib.suppress(IndexError):
                    rate_samples.popleft()
        self.progress = ScanProgress(
            description,
            1 - remaining_bytes / self._max_remaining_bytes if self._max_remaining_bytes else 0.0,
            remaining_s,
        )


def _load_matching_bundle(parameters: ScanParameters) -> Bundle | None:
    try:
        bundle = read_bundle(Path(parameters.model))
    except BundleError:
        return None
    return bundle if parameters.can_run_with(bundle) else None
