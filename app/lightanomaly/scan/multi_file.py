"""Scans independent files, and the chunks of long ones, in parallel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.merge import merge_chunks
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.scheduler import ScanExecutor, TaskScheduler
from lightanomaly.scan.task import ScanTask, SplitResult
from lightanomaly.video.file.metadata import get_size_and_mtime

_DECODER_THREAD_COUNT = 12
"""May exceed the core count: each thread buffers a frame, so decoding overlaps with analysis."""


class FileScan:
    """Schedules the tasks of one file, and merges their chunks into its result."""

    def __init__(
        self,
        scheduler: TaskScheduler,
        path: Path,
        file_count: int,
        *,
        on_chunk: Callable[[ChunkResult], None] | None = None,
        on_result: Callable[[ScanResult], None] | None = None,
        load_chunks: Callable[[], Iterable[ChunkResult]] = tuple,
        should_keep_scores: bool = False,
    ) -> None:
        """Queue the scan of `path`.

        Args:
            file_count: The number of files in the whole scan. With few files, spare cores decode.
            on_chunk: Receives each newly scanned chunk, in time order, with steps that do not overlap.
            on_result: Receives the result after the last chunk.
            load_chunks: Returns the chunks of an interrupted scan, which are not scanned again.
            should_keep_scores: See `ScanTask.should_keep_scores`.
        """
        self._scheduler, self._path = scheduler, path
        self._on_chunk, self._on_result, self._load_chunks = on_chunk, on_result, load_chunks
        self._size_bytes = max(1, get_size_and_mtime(path)[0])
        self._duration_s = 0.0
        self._chunks: list[ChunkResult | None] = [None]
        self._reused_indices: set[int] = set()
        self._emitted_count = 0
        self._emitted_until_s = 0.0
        """A chunk continues while an event is ongoing, possibly past the end of the next chunk."""
        self._result: ScanResult | None = None
        thread_count = _DECODER_THREAD_COUNT if scheduler.executor.core_count >= 2 * file_count else 1
        task = ScanTask(path.absolute(), thread_count=thread_count, should_keep_scores=should_keep_scores)
        scheduler.add_task(task, partial(self._store_task_result, 0), size_bytes=self._size_bytes)

    def get_result(self) -> ScanResult | None:
        """Return the result, or None until every chunk is done."""
        return self._result

    def _store_task_result(self, chunk_index: int, result: ChunkResult | SplitResult) -> None:
        if isinstance(result, SplitResult):
            self._schedule_chunks(result)
        else:
            self._chunks[chunk_index] = result
        self._emit_chunks()
        if all(self._chunks):
            self._result = merge_chunks(self._path, list(filter(None, self._chunks)), self._duration_s)
            if self._on_result:
                self._on_result(self._result)

    def _schedule_chunks(self, split: SplitResult) -> None:
        stored_chunks = {chunk.start_s: chunk for chunk in self._load_chunks() if not chunk.stop_reason}
        self._duration_s = split.duration_s
        self._chunks = [task.interval and stored_chunks.get(task.interval[0]) for task in split.tasks]
        self._reused_indices = {index for index, chunk in enumerate(self._chunks) if chunk}
        # Urgent tasks are prepended, so adding them in reverse keeps the chunks in order.
        for index, task in reversed(list(enumerate(split.tasks))):
            if index not in self._reused_indices:
                self._scheduler.add_task(
                    task,
                    partial(self._store_task_result, index),
                    size_bytes=self._size_bytes / len(split.tasks),
                    is_urgent=True,
                )

    def _emit_chunks(self) -> None:
        while self._emitted_count < len(self._chunks) and (chunk := self._chunks[self._emitted_count]):
            chunk.steps = [step for step in chunk.steps if step.time >= self._emitted_until_s]
            if not chunk.stop_reason:
                self._emitted_until_s = max(self._emitted_until_s, chunk.end_s)
            if self._on_chunk and self._emitted_count not in self._reused_indices:
                self._on_chunk(chunk)
            chunk.steps = []
            self._emitted_count += 1


def wait_for_results(
    scheduler: TaskScheduler,
    result_getters: Iterable[Callable[[], ScanResult | None]],
    on_progress: Callable[[float], None] | None,
) -> Iterator[ScanResult]:
    """Poll `scheduler`, and yield the result of each of `result_getters` in order once it is not None."""
    total_bytes = scheduler.remaining_bytes
    for get_result in result_getters:
        while (result := get_result()) is None:
            scheduler.poll_tasks()
            if on_progress:
                on_progress(max(0.0, 1 - scheduler.remaining_bytes / total_bytes))
        yield result


def scan_files(
    paths: Sequence[Path],
    executor: ScanExecutor,
    on_progress: Callable[[float], None] | None = None,
    on_chunk: Callable[[Path, ChunkResult], None] | None = None,
) -> Iterator[ScanResult]:
    """Scan each file independently, and yield one result for each in order, even after cancellation.

    Args:
        on_progress: Receives the completed fraction several times a second, on the iterating thread.
        on_chunk: Receives each file's chunks in time order, on the iterating thread.
    """
    scheduler = TaskScheduler(executor)
    scans = [
        FileScan(scheduler, path, len(paths), on_chunk=partial(on_chunk, path) if on_chunk else None)
        for path in paths
    ]
    return wait_for_results(scheduler, (scan.get_result for scan in scans), on_progress)
