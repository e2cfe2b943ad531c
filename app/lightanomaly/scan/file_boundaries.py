"""Rescans the seconds around a boundary between contiguous files, so that an event spanning it is found."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from lightanomaly.scan.chunk import STATIC_MOTION_FRACTION, ChunkResult
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.scan.task import ContinueCallback, ScanJob, scan_interval
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.video.file.concat import ConcatSource
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.video.file.recording import Recording, Segment
from lightanomaly.vision.events import STAYED_DOWN_S
from lightanomaly.vision.kinds import DEFAULT_PERSON_DOWN_S, get_kind_warm_up_s
from lightanomaly.vision.rotation import Rotation

ACTIVITY_WINDOW_S = 4.0
"""A boundary is rescanned only if there is a track or motion within this time of it."""
_LEAD_IN_S = 2.0
"""The end of the earlier file is scored again, because its pending scores lacked the following frames."""
_CONTEXT_S = 70.0
"""Exceeds how far a rescan reads from its boundary, with no loitering and the default `person_down_s`."""


@dataclass(frozen=True)
class RecordingScanTask:
    """Scans an interval of a recording, across its files, and keeps every step."""

    recording: Recording
    interval: tuple[float, float]
    should_cover_warm_up: bool = False
    """Extend `interval` by the warm-up time, during which the next file's own scan lacks history."""
    initial_rotation: Rotation = 0
    """What the scans of the files detected. A short interval alone may have too little evidence."""
    should_time_person_down: bool = False
    """Start earlier by `person_down_s`, so that the score of someone on the floor is not interrupted."""

    @property
    def input_paths(self) -> Sequence[Path]:
        return [segment.video.path for segment in self.recording.segments]

    def run(self, job: ScanJob, should_continue: ContinueCallback = lambda _: True) -> ChunkResult:
        """Return the chunk, timed on `recording`."""
        job = replace(job, should_skip_static=False, should_keep_steps=True)
        pipeline = job.create_pipeline()
        start_s, end_s = self.interval
        if self.should_cover_warm_up:
            end_s += pipeline.warm_up_s
        read_start_s = max(0.0, start_s - job.detection_settings.person_down_s * self.should_time_person_down)
        with ConcatSource(self.recording, interval_s=job.bundle.manifest.input.interval_s) as source:
            chunk = scan_interval(
                job,
                pipeline,
                source,
                (read_start_s, end_s),
                lambda _: should_continue(0.0),
                None,
                self.initial_rotation,
            )
        chunk.start_s, chunk.steps = start_s, [step for step in chunk.steps if step.time >= start_s]
        if chunk.end_s == math.inf:
            chunk.end_s = self.recording.duration_s
        return chunk

    def create_failure(self, error_message: str) -> ChunkResult:
        """Return an empty chunk that stopped with `error_message`."""
        return ChunkResult(self.interval[0], self.interval[0], stop_reason=error_message)


@dataclass(frozen=True)
class FileBoundary:
    """The point at which one file of a recording continues into the next without a gap."""

    next_video: VideoMetadata
    context: Recording
    """The files that a rescan may read, on a timeline that starts at the first of them."""
    time_s: float
    """The position of the boundary in `context`."""
    offset_s: float
    """The position of `context` in the full recording."""

    def create_rescan_task(self, file_scores: ScoreTable, rotation: Rotation = 0) -> RecordingScanTask | None:
        """Return the rescan task, or None if `file_scores`, timed on `context`, show no activity nearby."""
        nearby_scores = file_scores.select_interval(
            self.time_s - ACTIVITY_WINDOW_S, self.time_s + ACTIVITY_WINDOW_S
        )
        if (
            not len(nearby_scores.records)
            and not (nearby_scores.steps["motion"] > STATIC_MOTION_FRACTION).any()
        ):
            return None
        # A person who fell before the boundary must be tracked across it to determine `stayed_down`.
        has_person_down = bool((nearby_scores.records["down_s"] > 0).any())
        lead_in_s = STAYED_DOWN_S + _LEAD_IN_S if has_person_down else _LEAD_IN_S
        interval = max(0.0, self.time_s - lead_in_s), self.time_s
        return RecordingScanTask(
            self.context,
            interval,
            should_cover_warm_up=True,
            initial_rotation=rotation,
            should_time_person_down=has_person_down,
        )

    def locate_rescan(self, chunk: ChunkResult, scores: ScoreTable) -> "RescanScores | None":
        """Move a rescan from `context` to the recording's timeline. Return None if it is empty or failed."""
        if chunk.stop_reason or chunk.end_s <= chunk.start_s:
            return None
        offset_s = self.offset_s
        return RescanScores(offset_s + chunk.start_s, offset_s + chunk.end_s, scores.shift_times(offset_s))


class RescanScores(NamedTuple):
    """The scores of one boundary rescan, on the timeline of the full recording."""

    start_s: float
    end_s: float
    scores: ScoreTable


def iter_file_boundaries(recording: Recording, settings: DetectionSettings) -> Iterator[FileBoundary]:
    """Yield the boundaries between the contiguous files of `recording`, in time order."""
    context_s = _CONTEXT_S + get_kind_warm_up_s(settings.kinds, settings.loiter_s)
    context_s += max(0.0, settings.person_down_s - DEFAULT_PERSON_DOWN_S)
    for segment in recording.segments:
        if segment.is_contiguous:
            nearby_segments = recording.list_segments_between(
                segment.start_s - context_s, segment.start_s + context_s
            )
            offset_s = nearby_segments[0].start_s
            yield FileBoundary(
                segment.video, recording.with_segments(nearby_segments), segment.start_s - offset_s, offset_s
            )


def splice_scores(
    file_scores: Iterable[tuple[Segment, ScoreTable]], rescans: Sequence[RescanScores] = ()
) -> ScoreTable:
    """Combine the scores of files on their recording's timeline, substituting `rescans` where they apply.

    Args:
        file_scores: Tables in the media time of their segment's file.
        rescans: In time order. Where short files make them overlap, the later one applies.
    """
    next_starts_s = [*(rescan.start_s for rescan in rescans[1:]), math.inf]
    intervals = [
        (rescan.start_s, min(rescan.end_s, next_start_s))
        for rescan, next_start_s in zip(rescans, next_starts_s, strict=False)
    ]
    tables = [
        rescan.scores.select_interval(*interval) for rescan, interval in zip(rescans, intervals, strict=True)
    ]
    for segment, table in file_scores:
        table = table.shift_times(segment.start_s)
        for start_s, end_s in intervals:
            if start_s < segment.end_s and end_s > segment.start_s:
                table = table.exclude_interval(start_s, end_s)
        tables.append(table)
    return ScoreTable.from_tables(tables)
