"""Groups one camera's consecutive files into a recording with a single timeline."""

import math
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.discovery import get_natural_sort_key
from lightanomaly.video.file.filename_timestamps import ParsedFilename, format_timestamp, parse_filename
from lightanomaly.video.file.metadata import VideoMetadata, to_display_text

_CONTIGUOUS_TOLERANCE_S = 1.5
"""Largest gap or overlap between contiguous files. Filename timestamps have a resolution of one second."""
_MAX_KEYFRAME_DELAY_S = 4.5
"""A recorder that names files by the full minute splits them at the next keyframe, up to this much later."""
_MAX_OVERLAP_S = 30.0
"""Files that overlap by more are treated as duplicates, or as another camera's."""
_MAX_GAP_S = 12 * 3600.0
"""A longer gap starts a new recording."""
_MAX_CONTINUITY_DIFFERENCE = 6.0
"""Largest RMS difference, in gray levels, between the boundary frames of files without timestamps."""


@dataclass(frozen=True, slots=True)
class Segment:
    """One file of a recording."""

    video: VideoMetadata
    start_s: float = 0.0
    """Offset of the file on the recording's timeline."""
    start_timestamp: float | None = None
    is_contiguous: bool = False
    """Whether it follows the previous segment without a gap."""

    @property
    def end_s(self) -> float:
        return self.start_s + self.video.duration_s


@dataclass(frozen=True)
class Recording:
    """One camera's files on a timeline that starts at 0 and includes the gaps between them."""

    camera_name: str
    segments: tuple[Segment, ...]
    camera_id: str = ""
    """Equal for every recording of one camera."""

    @property
    def id(self) -> str:
        return str(self.segments[0].video.path)

    @property
    def duration_s(self) -> float:
        return self.segments[-1].end_s

    @property
    def has_timestamps(self) -> bool:
        return self.segments[0].start_timestamp is not None

    @cached_property
    def segment_starts_s(self) -> list[float]:
        return [segment.start_s for segment in self.segments]

    def find_segment_index(self, time_s: float) -> int:
        """Return the index of the segment that contains `time_s` or, in a gap, of the previous segment."""
        return max(0, bisect_right(self.segment_starts_s, time_s + 1e-6) - 1)

    def find_segment(self, time_s: float) -> Segment:
        """Return the segment that contains `time_s` or, in a gap, the previous segment."""
        return self.segments[self.find_segment_index(time_s)]

    def list_segments_between(self, start_s: float, end_s: float) -> list[Segment]:
        """Return the segments that overlap the interval."""
        candidates = self.segments[
            self.find_segment_index(start_s) : self.find_segment_index(end_s - 1e-3) + 1
        ]
        return [segment for segment in candidates if segment.end_s > start_s]

    def get_contiguous_interval(self, time_s: float) -> tuple[float, float]:
        """Return the start and end of the run of contiguous segments that contains `time_s`."""
        first_index = last_index = self.find_segment_index(time_s)
        while self.segments[first_index].is_contiguous:
            first_index -= 1
        while last_index + 1 < len(self.segments) and self.segments[last_index + 1].is_contiguous:
            last_index += 1
        return self.segments[first_index].start_s, self.segments[last_index].end_s

    def iter_gaps(self) -> Iterator[tuple[float, float]]:
        """Yield the intervals that no file covers."""
        for previous, next_segment in zip(self.segments, self.segments[1:], strict=False):
            if next_segment.start_s > previous.end_s + 1e-3:
                yield previous.end_s, next_segment.start_s

    def to_timestamp(self, time_s: float) -> float | None:
        """Convert a recording time to Unix time, or None if the recording has no timestamps."""
        segment = self.find_segment(time_s)
        return None if segment.start_timestamp is None else segment.start_timestamp + time_s - segment.start_s

    def to_media_time(self, timestamp: float) -> float:
        """Convert a Unix time to a recording time. Requires `has_timestamps`."""
        segment = self.segments[
            max(
                0,
                bisect_right(self.segments, timestamp, key=lambda segment: segment.start_timestamp or 0) - 1,
            )
        ]
        return segment.start_s + timestamp - (segment.start_timestamp or 0)

    def format_position(self, time_s: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
        """Format `time_s` as local time or, without timestamps, as an offset."""
        timestamp = self.to_timestamp(time_s)
        return format_time(time_s) if timestamp is None else format_timestamp(timestamp, pattern)

    def with_segments(self, segments: list[Segment]) -> Self:
        """Return a recording of only `segments`, with its timeline starting at the first."""
        shifted_segments = [
            replace(segment, start_s=segment.start_s - segments[0].start_s) for segment in segments
        ]
        return replace(
            self, segments=(replace(shifted_segments[0], is_contiguous=False), *shifted_segments[1:])
        )


def group_into_recordings(
    videos: Iterable[VideoMetadata], timestamp_overrides: Mapping[str, float] | None = None
) -> list[Recording]:
    """Group `videos` by camera and continuity, sorted by camera name and time.

    Args:
        timestamp_overrides: Start timestamps set by the user, by `VideoMetadata.timestamp_override_key`.
    """
    videos_by_series: defaultdict[tuple[str, tuple[int, int]], list[tuple[VideoMetadata, ParsedFilename]]] = (
        defaultdict(list)
    )
    for video in videos:
        parsed_filename = parse_filename(video.path)
        videos_by_series[parsed_filename.series_key, video.frame_size].append((video, parsed_filename))
    recordings = []
    for (series_key, _), members in videos_by_series.items():
        members.sort(
            key=lambda member: (member[1].start_timestamp or 0, get_natural_sort_key(member[0].path.name))
        )
        camera_name, has_filename_timestamp = (
            members[0][1].camera_name,
            members[0][1].start_timestamp is not None,
        )
        for chain in (
            _chain_by_timestamp(members)
            if has_filename_timestamp
            else _chain_by_image_continuity([video for video, _ in members])
        ):
            first_path = chain[0].video.path
            title = camera_name if has_filename_timestamp or len(chain) > 1 else first_path.stem
            camera_hash = hash_bytes(os.fsencode(series_key if has_filename_timestamp else first_path), 12)
            recordings.append(
                Recording(
                    to_display_text(title),
                    _apply_timestamp_overrides(chain, timestamp_overrides or {}),
                    f"file-{camera_hash}",
                )
            )
    return sorted(
        recordings,
        key=lambda recording: (
            get_natural_sort_key(recording.camera_name),
            recording.segments[0].start_timestamp or 0,
            recording.id,
        ),
    )


def _chain_by_timestamp(members: list[tuple[VideoMetadata, ParsedFilename]]) -> list[list[Segment]]:
    """Chain files by filename timestamp. A large overlap or gap starts a new chain."""
    chains: list[list[Segment]] = []
    for video, parsed_filename in members:
        timestamp = parsed_filename.start_timestamp or 0.0
        gaps = [
            timestamp - (chain[-1].start_timestamp or 0.0) - chain[-1].video.duration_s for chain in chains
        ]
        candidates = [
            (abs(gap), index)
            for index, gap in enumerate(gaps)
            if -min(_MAX_OVERLAP_S, chains[index][-1].video.duration_s / 2) <= gap <= _MAX_GAP_S
        ]
        if not candidates:
            chains.append([Segment(video, 0.0, timestamp)])
            continue
        distance_s, index = min(candidates)
        run_start = next(segment for segment in reversed(chains[index]) if not segment.is_contiguous)
        drift_s = (run_start.start_timestamp or 0.0) + chains[index][-1].end_s - run_start.start_s - timestamp
        is_contiguous = distance_s <= _CONTIGUOUS_TOLERANCE_S or (
            distance_s <= _MAX_KEYFRAME_DELAY_S and -0.2 <= drift_s <= _MAX_KEYFRAME_DELAY_S
        )
        start_s = chains[index][-1].end_s + (0.0 if is_contiguous else max(0.0, gaps[index]))
        chains[index].append(Segment(video, start_s, timestamp, is_contiguous))
    return chains


def _chain_by_image_continuity(videos: list[VideoMetadata]) -> list[list[Segment]]:
    """Chain files whose boundary frames match.

    An embedded timestamp may be the export time, so later files' timestamps count only when they imply a gap.
    """
    chains: list[list[Segment]] = []
    for video in videos:
        last = chains[-1][-1] if chains else None
        if last and last.video.compute_boundary_difference(video) <= _MAX_CONTINUITY_DIFFERENCE:
            timestamp = None if last.start_timestamp is None else last.start_timestamp + last.video.duration_s
            gap_s = (
                video.embedded_timestamp - timestamp if timestamp and video.embedded_timestamp else -math.inf
            )
            if gap_s <= _CONTIGUOUS_TOLERANCE_S:
                chains[-1].append(Segment(video, last.end_s, timestamp, is_contiguous=True))
                continue
            if gap_s <= _MAX_GAP_S:
                chains[-1].append(Segment(video, last.end_s + gap_s, video.embedded_timestamp))
                continue
        chains.append([Segment(video, 0.0, video.embedded_timestamp)])
    return chains


def _apply_timestamp_overrides(
    chain: list[Segment], timestamp_overrides: Mapping[str, float]
) -> tuple[Segment, ...]:
    """Shift the timestamps of all segments if the user overrode that of one."""
    anchor = next(
        (segment for segment in chain if segment.video.timestamp_override_key in timestamp_overrides), None
    )
    if anchor is None:
        return tuple(chain)
    original_timestamps = [
        segment.start_s if segment.start_timestamp is None else segment.start_timestamp for segment in chain
    ]
    shift_s = (
        timestamp_overrides[anchor.video.timestamp_override_key] - original_timestamps[chain.index(anchor)]
    )
    return tuple(
        replace(segment, start_timestamp=timestamp + shift_s)
        for segment, timestamp in zip(chain, original_timestamps, strict=True)
    )
