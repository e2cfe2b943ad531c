"""One batch of the background scan: the waiting files with equal parameters, and their file boundaries."""

import time
from collections.abc import Callable, Sized
from functools import partial
from pathlib import Path

from lightanomaly.review.library import Library, LibraryFile
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.file_boundaries import FileBoundary
from lightanomaly.scan.multi_file import FileScan
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.scheduler import TaskScheduler
from lightanomaly.scan.task import ProbeTask
from lightanomaly.video.file.metadata import VideoMetadata

SCANNING_STAGE = "Scanning"
_POLL_INTERVAL_S = 1.0
"""Shortest time between two checks of the library."""
_MAX_POLL_TIME_FRACTION = 0.1
"""Bounds the time spent checking a large library, because live cameras share this process."""
_MAX_AUXILIARY_TASKS_PER_CORE = 64
"""Bounds the queued probes and rescans, which cannot be withdrawn when their files are removed."""


class ScanBatch:
    """Probes, scans and stores the library's waiting files.

    It cancels its executor when one of its files is removed, cancelled or given other parameters. Stored
    chunks are kept, and the next batch resumes from them.
    """

    def __init__(
        self,
        library: Library,
        parameters: ScanParameters,
        executor: ProcessScanExecutor,
        on_progress: Callable[[str, float], None],
    ) -> None:
        """Prepare the batch. `on_progress` receives the stage's description and the remaining bytes."""
        self._library, self._parameters, self._on_progress = library, parameters, on_progress
        self._executor, self._scheduler = executor, TaskScheduler(executor)
        self._unfinished_files: dict[Path, LibraryFile] = {}
        self._auxiliary_keys: set[Path | str] = set()
        """The path of each unfinished probe, and the scan key of each unfinished boundary rescan."""
        self._probed_videos: list[VideoMetadata] = []
        self._changed_paths: set[Path] = set()
        self._next_poll_at = 0.0
        self._other_batches_bytes = 0

    def run(self) -> None:
        """Run the batch on the calling thread, until it is finished or cancelled."""
        self._run_stage("Opening files", self._auxiliary_keys)
        self._schedule_file_scans()
        self._run_stage(SCANNING_STAGE, self._unfinished_files)
        self._run_stage("Finishing", self._auxiliary_keys)
        self._refresh_events()

    def _run_stage(self, description: str, unfinished_work: Sized) -> None:
        """Poll until the scheduler's callbacks have emptied `unfinished_work`."""
        self._poll_library()
        while (unfinished_work or self._executor.is_paused) and not self._executor.is_cancelled:
            self._scheduler.poll_tasks()
            self._on_progress(description, self._other_batches_bytes + self._scheduler.remaining_bytes)
            if not unfinished_work or time.monotonic() >= self._next_poll_at:
                self._poll_library()

    def _schedule_file_scans(self) -> None:
        library = self._library
        waiting_files = {file.path: file for file in library.list_waiting_files() if file.video}
        ordered_paths = (
            segment.video.path for recording in library.recordings for segment in recording.segments
        )
        # Identical copies of a file have one scan key, so only one of them is scanned.
        files_by_scan_key = {
            file.scan_key: file
            for path in ordered_paths
            if (file := waiting_files.get(path)) and file.parameters.cache_key == self._parameters.cache_key
        }
        for file in files_by_scan_key.values():
            self._unfinished_files[file.path] = waiting_files.pop(file.path)
            FileScan(
                self._scheduler,
                file.path,
                len(files_by_scan_key),
                on_chunk=partial(self._save_chunk, file.scan_key, file.path),
                on_result=self._save_outcome,
                load_chunks=partial(library.scan_store.load_chunks, file.scan_key),
            )
        self._other_batches_bytes = sum(
            file.video.size_bytes for file in waiting_files.values() if file.video
        )

    def _save_chunk(self, scan_key: str, changed_path: Path, chunk: ChunkResult) -> None:
        self._auxiliary_keys.discard(scan_key)
        if not self._executor.is_cancelled:
            self._library.scan_store.save_chunk(scan_key, chunk)
            self._changed_paths.add(changed_path)

    def _save_outcome(self, result: ScanResult) -> None:
        file = self._unfinished_files.pop(result.path)
        if not self._executor.is_cancelled:
            self._library.scan_store.save_outcome(file.scan_key, result)
            self._changed_paths.add(file.path)

    def _store_metadata(self, video: VideoMetadata) -> None:
        self._auxiliary_keys.discard(video.path)
        if not self._executor.is_cancelled:
            self._probed_videos.append(video)

    def _poll_library(self) -> None:
        """React to changes in the library, publish new events, and queue probes and boundary rescans."""
        started_at = time.monotonic()
        if not all(map(self._is_still_requested, self._unfinished_files.values())):
            self._executor.cancel_tasks()
        self._refresh_events()
        if not (self._executor.is_cancelled or self._executor.is_paused):
            self._schedule_auxiliary_tasks()
        elapsed_s = time.monotonic() - started_at
        self._next_poll_at = time.monotonic() + max(_POLL_INTERVAL_S, elapsed_s / _MAX_POLL_TIME_FRACTION)

    def _is_still_requested(self, file: LibraryFile) -> bool:
        current_file = self._library.files.get(file.path)
        return bool(current_file and current_file.is_requested and current_file.scan_key == file.scan_key)

    def _schedule_auxiliary_tasks(self) -> None:
        library = self._library
        max_task_count = _MAX_AUXILIARY_TASKS_PER_CORE * self._executor.core_count
        for file in library.list_waiting_files():
            if len(self._auxiliary_keys) >= max_task_count:
                return
            if not file.video and file.path not in self._auxiliary_keys:
                self._auxiliary_keys.add(file.path)
                self._scheduler.add_task(ProbeTask(file.path), self._store_metadata, is_urgent=True)
        for recording in library.recordings:
            first_file = library.files.get(recording.segments[0].video.path)
            if first_file and first_file.parameters.cache_key == self._parameters.cache_key:
                for boundary in library.list_unscanned_boundaries(recording):
                    if len(self._auxiliary_keys) >= max_task_count:
                        return
                    self._schedule_rescan(boundary)

    def _schedule_rescan(self, boundary: FileBoundary) -> None:
        scan_store, scan_key = self._library.scan_store, self._parameters.get_boundary_key(boundary)
        if scan_key in self._auxiliary_keys:
            return
        file_keys = (self._parameters.get_scan_key(segment.video) for segment in boundary.context.segments)
        rotations = [chunk.rotation for key in file_keys for chunk in scan_store.load_chunks(key)]
        file_scores = scan_store.load_scores(boundary.context, self._parameters)
        if task := boundary.create_rescan_task(file_scores, max(rotations, default=0)):
            self._auxiliary_keys.add(scan_key)
            save_rescan = partial(self._save_chunk, scan_key, boundary.next_video.path)
            self._scheduler.add_task(task, save_rescan, is_urgent=True)
        else:
            # An empty chunk records that this boundary needs no rescan.
            scan_store.save_chunk(scan_key, ChunkResult(boundary.time_s, boundary.time_s))

    def _refresh_events(self) -> None:
        """Store the probe results, and recompute the events of each recording whose scores changed."""
        library = self._library
        if self._probed_videos:
            library.store_metadata(self._probed_videos)
            self._changed_paths.update(video.path for video in self._probed_videos)
            self._probed_videos.clear()
        scan_keys = {file.scan_key for path in self._changed_paths if (file := library.files.get(path))}
        self._changed_paths.clear()
        if not scan_keys:
            return
        affected_paths = {path for path, file in library.files.items() if file.scan_key in scan_keys}
        for recording in library.recordings:
            if any(segment.video.path in affected_paths for segment in recording.segments):
                library.refresh_events(recording)
