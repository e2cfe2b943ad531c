"""Report of how much of a video file was decoded, and of any corruption or truncation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Self

from lightanomaly.utils.intervals import append_interval
from lightanomaly.utils.serialization import Key
from lightanomaly.utils.timecode import format_time

_DURATION_TOLERANCE_S = 0.5
"""Shortfall that is not reported: headers round the duration, and count frames that were never stored."""


@dataclass(slots=True)
class ReadReport:
    """Result of one read pass over a file. Times are media times in seconds."""

    end_s: Annotated[float, Key("end_s")] = 0.0
    """End time of the last decoded frame."""
    lost_intervals: Annotated[list[tuple[float, float]], Key("losses")] = field(default_factory=list)
    """Sorted intervals before `end_s` that have no valid frame."""
    first_corruption_s: Annotated[float | None, Key("damaged_at")] = None
    """Time of the first corruption, if any."""
    undecodable_start_s: Annotated[float, Key("unseen_start_s")] = 0.0
    """Duration of undecodable video before the first frame, and so before time zero."""
    has_reached_end: Annotated[bool, Key("finished")] = False
    """Whether the pass reached the end of the file."""
    audio_end_s: Annotated[float, Key("sound_end_s")] = 0.0
    """End time of the non-video streams, if the header gives one duration for all streams."""

    @classmethod
    def merge_reports(cls, reports: Iterable[Self]) -> Self:
        """Combine the reports of several passes over one file, which may overlap."""
        reports = list(reports)
        merged_report = cls(
            end_s=max(report.end_s for report in reports),
            first_corruption_s=min(
                (a.first_corruption_s for a in reports if a.first_corruption_s is not None), default=None
            ),
            undecodable_start_s=max(report.undecodable_start_s for report in reports),
            has_reached_end=any(report.has_reached_end for report in reports),
            audio_end_s=max(report.audio_end_s for report in reports),
        )
        for start_s, end_s in sorted(interval for report in reports for interval in report.lost_intervals):
            merged_report.add_lost_interval(start_s, end_s)
        return merged_report

    @property
    def lost_s(self) -> float:
        """Total duration of `lost_intervals`."""
        return sum(end_s - start_s for start_s, end_s in self.lost_intervals)

    def add_lost_interval(self, start_s: float, end_s: float) -> None:
        """Append an interval, merging it with the last one if they touch. Call in order of `start_s`."""
        if end_s > start_s:
            append_interval(self.lost_intervals, (start_s, end_s), max_gap_s=1e-6)

    def is_truncated(self, header_duration_s: float | None) -> bool:
        """Return whether the file ended before `header_duration_s`, by more than the tolerance."""
        if not (self.has_reached_end and header_duration_s):
            return False
        return max(self.end_s, self.audio_end_s) < header_duration_s - min(
            _DURATION_TOLERANCE_S, max(0.2, header_duration_s / 10)
        )

    def describe_error(self, header_duration_s: float | None) -> str | None:
        """Return why the file was not read completely, or None if it was."""
        causes = []
        if self.undecodable_start_s > _DURATION_TOLERANCE_S:
            causes.append(f"unreadable for {self.undecodable_start_s:.1f} s before its first picture")
        is_truncated = self.is_truncated(header_duration_s)
        if self.first_corruption_s is not None and not (
            is_truncated and self.first_corruption_s > self.end_s - _DURATION_TOLERANCE_S
        ):
            causes.append(f"damaged at {format_time(self.first_corruption_s)}")
        if is_truncated and header_duration_s:
            causes.append(
                f"cut short: it ends at {format_time(self.end_s)} of {format_time(header_duration_s)}"
            )
        return "the file is " + " and ".join(causes) if causes else None
