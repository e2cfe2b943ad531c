"""Scans files as recordings, so that an event spanning consecutive files of one camera is found once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.file_boundaries import (
    ACTIVITY_WINDOW_S,
    RescanScores,
    iter_file_boundaries,
    splice_scores,
)
from lightanomaly.scan.multi_file import FileScan, wait_for_results
from lightanomaly.scan.result import ScanResult
from lightanomaly.scan.scheduler import ScanExecutor, TaskScheduler
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.scan.task import ProbeTask
from lightanomaly.video.file.filename_timestamps import parse_filename
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.video.file.recording import Recording, Segment, group_into_recordings
from lightanomaly.vision.events import STAYED_DOWN_S, Event

_EVENT_CONTEXT_S = 3 * STAYED_DOWN_S
"""Records further than this from an event cannot change it: a fall is tracked for 2 * `STAYED_DOWN_S`."""


def scan_recordings(
    paths: Sequence[Path], executor: ScanExecutor, on_progress: Callable[[float], None] | None = None
) -> Iterator[ScanResult]:
    """Scan `paths` and the boundaries between contiguous files, and yield one result for each, in order.

    An event is reported by the file in which it starts, so its `end_s` may exceed that file's duration. A
    result is yielded as soon as no unfinished file or boundary can change its events.

    Args:
        on_progress: Receives the completed fraction several times a second, on the iterating thread.
    """
    scheduler = TaskScheduler(executor)
    series_keys = [parse_filename(path.absolute()).series_key for path in paths]
    paths_by_series: defaultdict[str, set[Path]] = defaultdict(set)
    for path, series_key in zip(paths, series_keys, strict=True):
        paths_by_series[series_key].add(path.absolute())
    series_scans: dict[str, _SeriesScan] = {}
    result_getters: list[Callable[[], ScanResult | None]] = []
    for path, series_key in zip(paths, series_keys, strict=True):
        if len(paths_by_series[series_key]) == 1:
            result_getters.append(FileScan(scheduler, path, len(paths)).get_result)
            continue
        if series_key not in series_scans:
            series_scans[series_key] = _SeriesScan(scheduler, sorted(paths_by_series[series_key]))
        series_scans[series_key].schedule_file(path, len(paths))
        result_getters.append(partial(series_scans[series_key].get_final_result, path))
    return wait_for_results(scheduler, result_getters, on_progress)


class _FileScores:
    """The few rows of a file's scores that boundary rescans and event extraction need."""

    def __init__(self, thresholds: Mapping[str, float]) -> None:
        self._thresholds = thresholds
        self.event_tables: list[ScoreTable] = []
        """The records that determine events."""
        self.edge_tables: list[ScoreTable] = []
        """The first and last `ACTIVITY_WINDOW_S` of each chunk."""
        self.result: ScanResult | None = None

    def add_chunk(self, chunk: ChunkResult) -> None:
        """Keep the needed rows of `chunk`."""
        if chunk.steps:
            table = ScoreTable.from_steps(chunk.steps)
            interior = chunk.steps[0].time + ACTIVITY_WINDOW_S, chunk.steps[-1].time - ACTIVITY_WINDOW_S
            self.event_tables.append(table.select_event_records(self._thresholds, is_partial=True))
            self.edge_tables.append(table.exclude_interval(*interior))


class _SeriesScan:
    """Scans files whose names suggest one camera, and probes them to find which form recordings."""

    def __init__(self, scheduler: TaskScheduler, absolute_paths: Sequence[Path]) -> None:
        self._scheduler = scheduler
        job = scheduler.executor.job
        self._thresholds = get_thresholds(job.bundle, job.detection_settings)
        self._files = {path: _FileScores(self._thresholds) for path in absolute_paths}
        self._scheduled_paths: set[Path] = set()
        self._videos: list[VideoMetadata] = []
        self._recording_scans: dict[Path, _RecordingScan] = {}
        for path in absolute_paths:
            scheduler.add_task(ProbeTask(path), self._store_metadata)

    def schedule_file(self, path: Path, file_count: int) -> None:
        """Queue the scan of `path`, unless another spelling of the same path is already queued."""
        if (path := path.absolute()) not in self._scheduled_paths:
            self._scheduled_paths.add(path)
            FileScan(
                self._scheduler,
                path,
                file_count,
                on_chunk=self._files[path].add_chunk,
                on_result=self._store_result,
                should_keep_scores=True,
            )

    def get_final_result(self, path: Path) -> ScanResult | None:
        """Return the result of `path`, or None while a probe or scan that can change it is unfinished."""
        result = self._files[path.absolute()].result
        if result is None or len(self._videos) < len(self._files):
            return None
        if result.status != "failed" and (recording_scan := self._recording_scans.get(result.path)):
            result = recording_scan.apply_rescans(result)
        return result and replace(result, path=path)

    def _store_metadata(self, video: VideoMetadata) -> None:
        self._videos.append(video)
        if len(self._videos) < len(self._files):
            return
        for recording in group_into_recordings(video for video in self._videos if not video.error):
            recording_scan = _RecordingScan(self._scheduler, recording, self._files, self._thresholds)
            for segment in recording.segments:
                self._recording_scans[segment.video.path] = recording_scan
                recording_scan.schedule_rescans(segment.video.path)

    def _store_result(self, result: ScanResult) -> None:
        self._files[result.path].result = result
        if recording_scan := self._recording_scans.get(result.path):
            recording_scan.schedule_rescans(result.path)


class _RecordingScan:
    """Rescans the file boundaries of one recording, and extracts each file's events from the result."""

    def __init__(
        self,
        scheduler: TaskScheduler,
        recording: Recording,
        files: Mapping[Path, _FileScores],
        thresholds: Mapping[str, float],
    ) -> None:
        self._scheduler, self._recording = scheduler, recording
        self._files, self._thresholds = files, thresholds
        self._segments = {segment.video.path: segment for segment in recording.segments}
        self._boundaries = list(iter_file_boundaries(recording, scheduler.executor.job.detection_settings))
        self._boundary_indices: defaultdict[Path, list[int]] = defaultdict(list)
        """For each file, the boundaries whose context includes it."""
        for index, boundary in enumerate(self._boundaries):
            for segment in boundary.context.segments:
                self._boundary_indices[segment.video.path].append(index)
        self._scheduled_indices: set[int] = set()
        self._rescans: dict[int, RescanScores | None] = {}
        """By index of each finished boundary. None if it had no activity or its rescan failed."""

    def schedule_rescans(self, path: Path) -> None:
        """Queue the rescan of each boundary near `path` whose context files are all scanned."""
        for index in self._boundary_indices[path]:
            segments = self._boundaries[index].context.segments
            if index in self._scheduled_indices or not self._are_scanned(segments):
                continue
            self._scheduled_indices.add(index)
            edge_scores = splice_scores(
                (segment, table)
                for segment in segments
                for table in self._files[segment.video.path].edge_tables
            )
            results = (self._files[segment.video.path].result for segment in segments)
            rotation = max(result.rotation for result in results if result)
            if task := self._boundaries[index].create_rescan_task(edge_scores, rotation):
                self._scheduler.add_task(task, partial(self._store_rescan, index), is_urgent=True)
            else:
                self._rescans[index] = None

    def apply_rescans(self, result: ScanResult) -> ScanResult | None:
        """Return `result` with the events that start in its file, or None while they can still change."""
        segment = self._segments[result.path]
        run_start_s, run_end_s = self._recording.get_contiguous_interval(segment.start_s)
        start_s, last_event_end_s = max(run_start_s, segment.start_s - _EVENT_CONTEXT_S), segment.end_s
        while True:
            end_s = min(run_end_s, last_event_end_s + _EVENT_CONTEXT_S)
            segments = self._recording.list_segments_between(start_s, end_s)
            if (rescans := self._find_rescans(segments)) is None:
                return None
            if not rescans:
                return result
            events = self._extract_events(segment, segments, rescans)
            # An event that continues into later files extends the interval that must be finished.
            if all(event.end_s <= last_event_end_s for event in events):
                return _replace_events(result, events, segment.start_s)
            last_event_end_s = max(event.end_s for event in events)

    def _are_scanned(self, segments: Sequence[Segment]) -> bool:
        return all(self._files[segment.video.path].result for segment in segments)

    def _store_rescan(self, index: int, chunk: ChunkResult) -> None:
        scores = ScoreTable.from_steps(chunk.steps).select_event_records(self._thresholds, is_partial=True)
        self._rescans[index] = self._boundaries[index].locate_rescan(chunk, scores)

    def _find_rescans(self, segments: Sequence[Segment]) -> list[RescanScores] | None:
        """Return the rescans near `segments` in time order, or None if any of their scans is unfinished."""
        indices = sorted(
            {index for segment in segments for index in self._boundary_indices[segment.video.path]}
        )
        if not self._are_scanned(segments) or any(index not in self._rescans for index in indices):
            return None
        return [rescan for index in indices if (rescan := self._rescans[index])]

    def _extract_events(
        self, start_segment: Segment, segments: Sequence[Segment], rescans: Sequence[RescanScores]
    ) -> list[Event]:
        """Return the events in `segments` that start in `start_segment`, on the recording's timeline."""
        file_scores = (
            (segment, table) for segment in segments for table in self._files[segment.video.path].event_tables
        )
        events = splice_scores(file_scores, rescans).extract_events(self._thresholds)
        return [event for event in events if self._recording.find_segment(event.start_s) is start_segment]


def _replace_events(result: ScanResult, events: Sequence[Event], offset_s: float) -> ScanResult:
    """Return `result` with `events`, shifted to the media time of the file that starts at `offset_s`."""
    peak_scores = dict(result.peak_scores)
    for event in events:
        peak_scores[event.kind] = max(peak_scores.get(event.kind, 0.0), event.score)
    file_events = tuple(
        replace(event, start_s=max(0.0, event.start_s - offset_s), end_s=max(0.0, event.end_s - offset_s))
        for event in events
    )
    return replace(result, events=file_events, peak_scores=peak_scores)
