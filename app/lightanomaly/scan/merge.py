"""Merges the chunks of one file into its scan result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lightanomaly.scan.chunk import ChunkResult
from lightanomaly.scan.result import ScanResult
from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.coverage import NO_FOOTAGE, TOO_SLOW, UNREADABLE, Gap, resolve_gaps
from lightanomaly.vision.events import Event, find_duplicate_event
from lightanomaly.vision.kinds import PERSON_DOWN


def merge_chunks(path: Path, chunks: Sequence[ChunkResult], duration_s: float = 0.0) -> ScanResult:
    """Merge `chunks`, which are in time order. `duration_s` applies only if a chunk stopped early."""
    read_report = ReadReport.merge_reports(chunk.read_report for chunk in chunks)
    declared_duration_s = next(
        (chunk.declared_duration_s for chunk in chunks if chunk.declared_duration_s), None
    )
    stop_reason = next((chunk.stop_reason for chunk in chunks if chunk.stop_reason), None)
    error_message = stop_reason or read_report.describe_error(declared_duration_s)
    duration_s = max(read_report.end_s, duration_s if stop_reason else 0.0)
    if declared_duration_s and read_report.is_truncated(declared_duration_s):
        duration_s = declared_duration_s
    for chunk, next_start_s in zip(
        chunks, [*(next_chunk.start_s for next_chunk in chunks[1:]), read_report.end_s], strict=True
    ):
        if chunk.stop_reason:
            unread_report = ReadReport(
                lost_intervals=[(max(chunk.start_s, chunk.read_report.end_s), next_start_s)]
            )
            read_report = ReadReport.merge_reports([read_report, unread_report])
    skipped_report = ReadReport.merge_reports(
        ReadReport(lost_intervals=chunk.skipped_intervals) for chunk in chunks
    )
    events = tuple(merge_events(chunks))
    unread_gaps = [
        Gap(*interval, UNREADABLE if error_message else NO_FOOTAGE)
        for interval in (*read_report.lost_intervals, (read_report.end_s, duration_s))
    ]
    gaps = resolve_gaps([*unread_gaps, *_merge_gaps(chunks, events, duration_s)])
    analyzed_s = max(0.0, duration_s - sum(gap.end_s - gap.start_s for gap in gaps))
    verifier_error = next((chunk.verifier_error for chunk in chunks if chunk.verifier_error), "")
    return ScanResult(
        path,
        "ok" if not error_message else "partial" if read_report.end_s else "failed",
        duration_s,
        analyzed_s,
        {
            kind: max(other.peak_scores.get(kind, 0.0) for other in chunks)
            for chunk in chunks
            for kind in chunk.peak_scores
        },
        events,
        error_message,
        tuple(skipped_report.lost_intervals),
        next((chunk.baseline_status for chunk in chunks if chunk.baseline_status), None),
        all(chunk.is_frame_rate_too_low for chunk in chunks) or any(gap.cause == TOO_SLOW for gap in gaps),
        gaps=tuple(gaps),
        is_verified=any(chunk.is_verified for chunk in chunks) and not verifier_error,
        verifier_error=verifier_error,
        rotation=max(chunk.rotation for chunk in chunks),
    )


def _merge_gaps(chunks: Sequence[ChunkResult], events: Iterable[Event], duration_s: float) -> list[Gap]:
    """Return the gaps of `chunks` without the time of `events`, which was evidently analyzed."""
    gaps = [gap for chunk in chunks for gap in chunk.gaps]
    if all(chunk.is_frame_rate_too_low for chunk in chunks):
        gaps.append(Gap(0.0, duration_s, TOO_SLOW))
    # A dropout takes precedence over a gap that spans it.
    gaps.sort(key=lambda gap: gap.cause != NO_FOOTAGE)
    return resolve_gaps(gaps, ((event.start_s, event.end_s) for event in events))


def merge_events(chunks: Iterable[ChunkResult]) -> list[Event]:
    """Merge the events of `chunks`, joining duplicates and dropping those within a chunk's warm-up."""
    events: list[Event] = []
    covered_until_s = 0.0
    for chunk in chunks:
        # Only the events of earlier chunks can be duplicates: those of one chunk are distinct.
        earlier_events = list(events)
        for event in chunk.events:
            if event.end_s < max(covered_until_s, chunk.start_s):
                continue
            if (original := find_duplicate_event(event, earlier_events)) is None:
                if not (event.start_s < covered_until_s and _is_after_fall(event, earlier_events)):
                    events.append(event)
                continue
            index = earlier_events.index(original)
            events[index] = replace(
                events[index],
                end_s=max(events[index].end_s, event.end_s),
                score=max(events[index].score, event.score),
                stayed_down=events[index].stayed_down or event.stayed_down,
            )
        covered_until_s = covered_until_s if chunk.stop_reason else max(covered_until_s, chunk.end_s)
    return sorted(events, key=lambda event: event.start_s)


def _is_after_fall(event: Event, earlier_events: Iterable[Event]) -> bool:
    """Return whether `event` is the `person_down` of someone whose fall only an earlier chunk has seen."""
    return event.kind == PERSON_DOWN and any(
        fall.stayed_down and compute_overlap(fall.box, event.box) for fall in earlier_events
    )
