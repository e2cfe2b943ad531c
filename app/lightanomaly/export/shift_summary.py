"""Computes the data of the shift report: coverage, gaps and events for each camera."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from lightanomaly.incidents.models import CameraCoverage, Incident, IncidentFilter
from lightanomaly.review.event_list import EventListItem, IncidentSource, iter_event_items
from lightanomaly.review.library import Library
from lightanomaly.utils.errors import UsageError
from lightanomaly.utils.intervals import Interval, subtract_intervals
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.filename_timestamps import ParsedFilename, parse_filename
from lightanomaly.video.file.metadata import to_display_text
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.coverage import LIGHTS_OUT, NO_FOOTAGE, UNREADABLE, Gap, clip_gaps, resolve_gaps
from lightanomaly.vision.kinds import join_kind_names

MAX_REPORT_DAYS = 400
"""Longest period of one report: a year, with a margin."""
_ALARM_MARGIN_S = 1.0
_CAUSES_WITH_ALARMS = ("connecting", "offline", "frozen", "covered", "moved", "overloaded", LIGHTS_OUT)
"""Causes of gaps during which some frames may still be analyzed."""


@dataclass
class CameraSummary:
    """The coverage and events of one live or recorded camera during a shift."""

    name: str
    is_live: bool
    analyzed_s: float | None = 0.0
    """None for a camera on another node, which stores its own coverage."""
    gaps: list[Gap] = field(default_factory=list)
    """In Unix time."""
    items: list[EventListItem] = field(default_factory=list)
    """Oldest first."""
    scope_note: str = ""
    accounted_interval: tuple[float, float] = (0.0, 0.0)
    """The interval of the shift that `analyzed_s` and `gaps` account for."""

    @property
    def analyzed_intervals(self) -> list[tuple[float, float]]:
        """The complement of `gaps` within `accounted_interval`."""
        edges = [
            self.accounted_interval[0],
            *(edge for gap in self.gaps for edge in gap[:2]),
            self.accounted_interval[1],
        ]
        return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]

    @property
    def verdict_counts(self) -> Counter[str | None]:
        """Alarm counts by verdict. Marks raised no alarm, so they are excluded."""
        return Counter(item.verdict for item in self.items if item.origin != "mark")

    @property
    def missed_count(self) -> int:
        """The number of marks: events that raised no alarm."""
        return sum(item.origin == "mark" for item in self.items)

    @property
    def total_gap_s(self) -> float:
        return sum(gap.end_s - gap.start_s for gap in self.gaps)

    @property
    def false_alarms_per_hour(self) -> float | None:
        """False alarms per analyzed hour, or None if nothing was analyzed."""
        return self.verdict_counts["false"] * 3600 / self.analyzed_s if self.analyzed_s else None

    @property
    def acknowledge_delays_s(self) -> tuple[float, float] | None:
        """The median and maximum time to acknowledge, or None if nothing was acknowledged."""
        delays_s = [delay_s for item in self.items if (delay_s := item.acknowledged_after_s) is not None]
        return (statistics.median(delays_s), max(delays_s)) if delays_s else None

    @property
    def unacknowledged_count(self) -> int:
        return sum(item.origin == "live" and item.acknowledged_after_s is None for item in self.items)


@dataclass
class ShiftSummary:
    """The data of one shift report."""

    since: datetime
    until: datetime
    cameras: list[CameraSummary]
    undated_camera_names: list[str] = field(default_factory=list)
    """Recordings that are excluded because they have no timestamps."""

    @property
    def time_format(self) -> str:
        """The `strftime` format of a time in the shift. It has the date if the shift spans midnight."""
        return "%H:%M:%S" if self.since.date() == self.until.date() else "%d %b %H:%M:%S"

    unreadable_paths: list[Path] = field(default_factory=list)
    """Files that cannot be opened, and whose names do not date them outside the shift."""


def build_shift_summary(
    since: datetime,
    until: datetime,
    incident_source: IncidentSource,
    get_coverage: Callable[[datetime, datetime], list[CameraCoverage]],
    library: Library,
    configured_cameras: Iterable[tuple[str, str]] = (),
) -> ShiftSummary:
    """Summarize every camera from `since` to `until`, or to the present if that is earlier.

    Args:
        configured_cameras: Id and name of the cameras to include even if they were never monitored.
    """
    since, now = since.astimezone(), datetime.now().astimezone()
    until = min(until.astimezone(), now) if since < now else until.astimezone()
    if until <= since:
        raise UsageError("The shift must end after it starts")
    if (until - since).days > MAX_REPORT_DAYS:
        raise UsageError(f"A report covers at most {MAX_REPORT_DAYS} days")
    interval = since.timestamp(), until.timestamp()
    cameras = {
        camera_id: CameraSummary(name, True, 0.0, [Gap(*interval, "not watched")])
        for camera_id, name in configured_cameras
    }
    configured_ids = set(cameras)
    for camera_coverage in get_coverage(since, until):
        gaps = [Gap(gap.start.timestamp(), gap.end.timestamp(), gap.cause) for gap in camera_coverage.gaps]
        cameras[camera_coverage.camera_id] = summary = CameraSummary(
            camera_coverage.camera_name, True, camera_coverage.watched_s, gaps
        )
        summary.accounted_interval = interval
        # Time without a coverage record precedes the camera's creation or, for a deleted camera, may follow
        # its deletion.
        if (unaccounted_s := interval[1] - interval[0] - camera_coverage.watched_s - summary.total_gap_s) > 1:
            if camera_coverage.camera_id in configured_ids:
                gaps.insert(0, Gap(interval[0], interval[0] + unaccounted_s, "not yet set up"))
            else:
                summary.scope_note = (
                    f"It was set up for only part of this shift: {format_time(unaccounted_s, 0)} less."
                )
                summary.accounted_interval = (0.0, 0.0)
    recordings: defaultdict[str, list[Recording]] = defaultdict(list)
    for recording in library.recordings:
        first, last = recording.to_timestamp(0), recording.to_timestamp(recording.duration_s)
        if first is not None and last is not None and first < interval[1] and last > interval[0]:
            recordings[recording.camera_id].append(recording)
    cameras |= {
        camera_id: _summarize_recordings(library, camera_recordings, interval)
        for camera_id, camera_recordings in recordings.items()
    }
    items = iter_event_items(incident_source, library.event_store, IncidentFilter(since=since, until=until))
    for item in sorted((item for item in items if item.timestamp), key=lambda item: item.sort_timestamp):
        event = item.event
        analyzed_s = None if isinstance(event, Incident) and event.node else 0.0
        cameras.setdefault(event.camera_id, CameraSummary(item.camera_name, True, analyzed_s)).items.append(
            item
        )
    for camera in cameras.values():
        _exclude_alarms_from_gaps(camera)
    undated_camera_names = [
        recording.camera_name for recording in library.recordings if not recording.has_timestamps
    ]
    return ShiftSummary(
        since,
        until,
        sorted(cameras.values(), key=lambda camera: (not camera.is_live, camera.name.casefold())),
        undated_camera_names,
        [
            path
            for path, name in _iter_unreadable_files(library)
            if name.start_timestamp is None or interval[0] <= name.start_timestamp < interval[1]
        ],
    )


def _summarize_recordings(
    library: Library, recordings: Sequence[Recording], interval: tuple[float, float]
) -> CameraSummary:
    """Summarize one camera's recordings. Any time in `interval` without analyzed footage is a gap."""
    analyzed_intervals: list[Interval] = []
    known_gaps: list[Gap] = []
    for recording in recordings:
        recording_gaps = library.scan_store.list_unanalyzed_intervals(
            recording, library.get_parameters(recording)
        )
        for segment in recording.segments:
            offset_s = (segment.start_timestamp or 0.0) - segment.start_s
            segment_gaps = [
                Gap(offset_s + gap.start_s, offset_s + gap.end_s, _name_file(gap.cause, segment.video.path))
                for gap in clip_gaps(recording_gaps, (segment.start_s, segment.end_s))
            ]
            known_gaps += segment_gaps
            analyzed_intervals += subtract_intervals(
                [(offset_s + segment.start_s, offset_s + segment.end_s)], (gap[:2] for gap in segment_gaps)
            )
    known_gaps += _list_unreadable_file_gaps(library, recordings, interval[1])
    gaps = resolve_gaps(clip_gaps([*known_gaps, Gap(*interval, NO_FOOTAGE)], interval), analyzed_intervals)
    parameters = library.get_parameters(recordings[0])
    summary = CameraSummary(recordings[0].camera_name, False, 0.0, gaps, accounted_interval=interval)
    summary.analyzed_s = max(0.0, interval[1] - interval[0] - summary.total_gap_s)
    searched_kinds = join_kind_names(parameters.enabled_kinds) or "nothing"
    summary.scope_note = f"Searched for {searched_kinds} with {parameters.model_name}, "
    summary.scope_note += f"at {parameters.watch.format_sensitivity()} sensitivity."
    summary.scope_note += (
        f" Not searched for {join_kind_names(parameters.disabled_kinds)}."
        if parameters.disabled_kinds
        else ""
    )
    return summary


def _list_unreadable_file_gaps(library: Library, recordings: Sequence[Recording], until: float) -> list[Gap]:
    """Return a gap for each file of this camera that cannot be opened, from its start to the next file's."""
    segments = [segment for recording in recordings for segment in recording.segments]
    series_key = parse_filename(segments[0].video.path).series_key
    unreadable_files = [
        (name.start_timestamp, path)
        for path, name in _iter_unreadable_files(library)
        if name.series_key == series_key and name.start_timestamp is not None
    ]
    starts = sorted(
        [*(segment.start_timestamp or 0.0 for segment in segments), *(start for start, _ in unreadable_files)]
    )
    # The length of such a file is unknown, and is taken to be at most that of the longest readable one.
    max_duration_s = max(segment.video.duration_s for segment in segments)
    return [
        Gap(
            start,
            min(
                next((next_start for next_start in starts if next_start > start), until),
                start + max_duration_s + 1,
            ),
            _name_file(UNREADABLE, path),
        )
        for start, path in unreadable_files
    ]


def _iter_unreadable_files(library: Library) -> Iterator[tuple[Path, ParsedFilename]]:
    for file in library.files.values():
        if file.video and file.video.error:
            yield file.path, parse_filename(file.path)


def _name_file(cause: str, path: Path) -> str:
    return f"{cause}: {to_display_text(path.name)}" if cause == UNREADABLE else cause


def _exclude_alarms_from_gaps(camera: CameraSummary) -> None:
    """Count the time of each live alarm as analyzed. A moved or overloaded camera can still raise one."""
    alarm_intervals = [
        (
            item.sort_timestamp - _ALARM_MARGIN_S,
            item.sort_timestamp + max(item.event.duration_s, _ALARM_MARGIN_S),
        )
        for item in camera.items
        if isinstance(item.event, Incident)
    ]
    # An alarm shows that frames were analyzed, but cannot make up for a record that is missing.
    recorded_gaps = [gap for gap in camera.gaps if gap.cause in _CAUSES_WITH_ALARMS]
    other_gaps = [gap for gap in camera.gaps if gap.cause not in _CAUSES_WITH_ALARMS]
    previous_gap_s = camera.total_gap_s
    camera.gaps = sorted(other_gaps + resolve_gaps(recorded_gaps, alarm_intervals))
    if camera.analyzed_s is not None:
        camera.analyzed_s += previous_gap_s - camera.total_gap_s
