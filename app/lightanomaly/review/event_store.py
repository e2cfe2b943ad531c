"""Stores the events detected in recordings, the operator's marks, and the verdicts on both."""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

from lightanomaly.incidents.models import IncidentFilter, Verdict
from lightanomaly.incidents.store import build_where_clause
from lightanomaly.utils.database import Database
from lightanomaly.utils.hashing import hash_bytes
from lightanomaly.utils.serialization import Key, from_dict, to_dict
from lightanomaly.video.file.metadata import VideoMetadata
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.boxes import compute_overlap
from lightanomaly.vision.detections import Box
from lightanomaly.vision.events import Event
from lightanomaly.vision.kinds import get_kind_spec

_MATCH_TOLERANCE_S = 1.5
"""Time tolerance for matching a reviewed event to a detection at another sensitivity."""
_HAS_FEEDBACK_SQL = "(verdict != 'none' OR json_extract(json, '$.note') != '')"


@dataclass(frozen=True, slots=True)
class RecordingEvent:
    """A detected event, or an operator's mark, in a recording."""

    id: Annotated[str, Key("id")]
    kind: Annotated[str, Key("kind")]
    file_id: Annotated[str, Key("file")]
    """`VideoMetadata.file_id` of the file in which the event starts."""
    path: Annotated[str, Key("path")]
    file_offset_s: Annotated[float, Key("file_s")]
    duration_s: Annotated[float, Key("duration_s")]
    score: Annotated[float | None, Key("score")] = None
    """None for a mark."""
    box: Annotated[Box | None, Key("box")] = None
    stayed_down: Annotated[bool, Key("stayed_down")] = False
    model: Annotated[str, Key("model")] = ""
    verdict: Annotated[Verdict | None, Key("verdict")] = None
    note: Annotated[str, Key("note")] = ""
    # Position in the recording. It changes when files are added or the start timestamp is overridden.
    camera_name: Annotated[str, Key("camera")] = ""
    camera_id: Annotated[str, Key("camera_id")] = ""
    start_s: Annotated[float, Key("start_s")] = 0.0
    timestamp: Annotated[float | None, Key("clock")] = None

    @classmethod
    def from_interval(
        cls, recording: Recording, kind: str, start_s: float, end_s: float, salt: str = ""
    ) -> Self:
        """Create an event whose id is a hash of the file, `kind`, the offset in the file and `salt`."""
        segment = recording.find_segment(start_s)
        video, file_offset_s = segment.video, start_s - segment.start_s
        hash_input = f"{video.file_id} {kind} {file_offset_s:.2f} {salt}".encode()
        event_id = hash_bytes(hash_input, 16)
        return cls(
            event_id, kind, video.file_id, str(video.path), file_offset_s, end_s - start_s
        ).with_position(recording, start_s)

    @classmethod
    def from_detection(cls, recording: Recording, detection: Event, model_name: str) -> Self:
        """Create an event from a detection timed on `recording`."""
        recording_event = cls.from_interval(recording, detection.kind, detection.start_s, detection.end_s)
        return replace(
            recording_event,
            score=detection.score,
            box=detection.box,
            stayed_down=detection.stayed_down,
            model=model_name,
        )

    @classmethod
    def create_mark(cls, recording: Recording, kind: str, start_s: float, end_s: float) -> Self:
        """Create an operator's mark for an event that the model missed."""
        return replace(cls.from_interval(recording, kind, start_s, end_s, "mark"), verdict="real")

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def is_mark(self) -> bool:
        return self.score is None

    @property
    def has_feedback(self) -> bool:
        """Whether it has a verdict or note, and so is kept when the sensitivity or model changes."""
        return bool(self.verdict or self.note)

    def with_position(self, recording: Recording, start_s: float) -> Self:
        """Return a copy positioned at `start_s` in `recording`."""
        return replace(
            self,
            camera_name=recording.camera_name,
            camera_id=recording.camera_id,
            path=str(recording.find_segment(start_s).video.path),
            start_s=start_s,
            timestamp=recording.to_timestamp(start_s),
        )


def merge_with_reviewed_events(
    recording: Recording,
    detections: Iterable[Event],
    model_name: str,
    reviewed_events: Sequence[RecordingEvent],
) -> list[RecordingEvent]:
    """Combine new `detections` with `reviewed_events`, sorted by time.

    A reviewed event replaces the detections of its kind that it covers. A detection that extends well beyond
    it may contain unreviewed footage, so it is listed too.
    """
    merged_events = list(reviewed_events)
    sorted_events = sorted(reviewed_events, key=lambda recording_event: recording_event.start_s)
    start_times_s, used_ids = (
        [recording_event.start_s for recording_event in sorted_events],
        {recording_event.id for recording_event in reviewed_events},
    )
    longest_s = (
        max((recording_event.duration_s for recording_event in reviewed_events), default=0.0)
        + 2 * _MATCH_TOLERANCE_S
    )
    detections = list(detections)
    covered_detections: defaultdict[RecordingEvent, list[Event]] = defaultdict(list)
    for detection in detections:
        first_index = bisect_left(start_times_s, detection.start_s - longest_s)
        for reviewed_event in sorted_events[first_index : bisect_left(start_times_s, detection.end_s + 2)]:
            if _covers_detection(reviewed_event, detection):
                covered_detections[reviewed_event].append(detection)
    replaced_detections = {
        detection
        for reviewed_event, event_detections in covered_detections.items()
        for detection in _select_same_person(reviewed_event, event_detections)
    }
    for detection in detections:
        if detection not in replaced_detections:
            recording_event = RecordingEvent.from_detection(recording, detection, model_name)
            # The id is in use if two people fell at one step, or a reviewed event has the same start.
            suffix = round(detection.end_s * 10)
            while recording_event.id in used_ids:
                recording_event = replace(
                    recording_event, id=f"{recording_event.id[:12]}{suffix % 65536:04x}"
                )
                suffix += 1
            used_ids.add(recording_event.id)
            merged_events.append(recording_event)
    return sorted(merged_events, key=lambda recording_event: (recording_event.start_s, recording_event.kind))


def _select_same_person(reviewed_event: RecordingEvent, detections: list[Event]) -> list[Event]:
    """Return those of `detections` that show the person of `reviewed_event`, or all if it has no person."""
    box = reviewed_event.box
    if box is None or not get_kind_spec(reviewed_event.kind).is_per_person:
        return detections
    nearest_detection = max(detections, key=lambda detection: compute_overlap(box, detection.box))
    if not compute_overlap(box, nearest_detection.box):
        return []
    return [detection for detection in detections if detection.track == nearest_detection.track]


def _covers_detection(recording_event: RecordingEvent, detection: Event) -> bool:
    tolerance_s = 2 * _MATCH_TOLERANCE_S
    is_overlapping = (
        detection.start_s <= recording_event.end_s + _MATCH_TOLERANCE_S
        and detection.end_s >= recording_event.start_s - _MATCH_TOLERANCE_S
    )
    is_contained = (
        detection.start_s >= recording_event.start_s - tolerance_s
        and detection.end_s <= recording_event.end_s + tolerance_s
    )
    return recording_event.kind == detection.kind and is_overlapping and is_contained


class RecordingEventStore:
    """The `findings` table of the review database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_event(self, event_id: str) -> RecordingEvent | None:
        """Return the event with `event_id`, or None."""
        return next(iter(self._select_events("id = ?", [event_id])), None)

    def query_events(
        self, event_filter: IncidentFilter | None = None, limit: int = 200, offset: int = 0
    ) -> list[tuple[float, RecordingEvent]]:
        """Return one page of matching events, newest first, each with its sort timestamp.

        An event without a timestamp is sorted by its file's modification time.
        """
        condition, values = build_where_clause(event_filter)
        page_sql = (
            f"SELECT rowid FROM findings WHERE listed = 1 AND {condition} ORDER BY at DESC LIMIT ? OFFSET ?"
        )
        sql = f"SELECT at, json FROM findings WHERE rowid IN ({page_sql}) ORDER BY at DESC"
        return [
            (timestamp, parse_event(text))
            for timestamp, text in self._database.fetch_rows(sql, [*values, limit, offset])
        ]

    def count_events(self, event_filter: IncidentFilter | None = None) -> int:
        """Count the listed events that match `event_filter`."""
        condition, values = build_where_clause(event_filter)
        sql = f"SELECT count(*) FROM findings WHERE listed = 1 AND {condition}"
        return int(self._database.fetch_rows(sql, values)[0][0])

    def count_by_file(self) -> dict[str, int]:
        """Count the events of each file id."""
        return dict(self._database.fetch_rows("SELECT file, count(*) FROM findings GROUP BY file"))

    def list_kinds(self) -> list[str]:
        """Return the distinct kinds of the listed events."""
        return [
            row[0] for row in self._database.fetch_rows("SELECT DISTINCT kind FROM findings WHERE listed = 1")
        ]

    def list_recording_events(
        self, recording: Recording, only_with_feedback: bool = False
    ) -> list[RecordingEvent]:
        """Return the events of `recording`, sorted by time and positioned on its current timeline."""
        start_by_file_id = {segment.video.file_id: segment.start_s for segment in recording.segments}
        condition = "file IN (SELECT value FROM json_each(?))"
        if only_with_feedback:
            condition += f" AND {_HAS_FEEDBACK_SQL}"
        events = self._select_events(condition, [json.dumps(list(start_by_file_id))])
        return sorted(
            (
                event.with_position(recording, start_by_file_id[event.file_id] + event.file_offset_s)
                for event in events
            ),
            key=lambda event: event.start_s,
        )

    def save_event(self, recording: Recording, event: RecordingEvent) -> None:
        """Insert or replace `event`, durably."""
        with self._database.begin_transaction(is_durable=True) as connection:
            connection.execute(
                "REPLACE INTO findings VALUES (?, ?, ?, ?, ?, 1, ?, ?)", _build_row(recording, event)
            )

    def replace_events(self, recording: Recording, events: Iterable[RecordingEvent]) -> None:
        """Replace all events of `recording`. `events` must include those that have feedback."""
        rows = [_build_row(recording, event) for event in events]
        with self._database.begin_transaction() as connection:
            connection.executemany("DELETE FROM findings WHERE file = ?", _list_file_ids(recording))
            connection.executemany("REPLACE INTO findings VALUES (?, ?, ?, ?, ?, 1, ?, ?)", rows)

    def relink_moved_files(
        self, probed_videos: Iterable[VideoMetadata], library_videos: Sequence[VideoMetadata]
    ) -> None:
        """Reattach events with feedback to files that were moved or renamed, matching by content hash."""
        for video in (video for video in probed_videos if video.content_hash):
            for event in self._select_events(
                f"file > ?1 AND file < ?1 || '~' AND {_HAS_FEEDBACK_SQL}", [video.content_hash]
            ):
                duplicate_file_ids = [
                    other.file_id
                    for other in library_videos
                    if other.content_hash == video.content_hash and other.is_unchanged
                ]
                if event.file_id not in duplicate_file_ids and (
                    len(duplicate_file_ids) == 1 or Path(event.path).name == video.path.name
                ):
                    relinked_json = json.dumps(
                        to_dict(replace(event, file_id=video.file_id, path=str(video.path)))
                    )
                    with self._database.begin_transaction() as connection:
                        update_faults = "UPDATE findings SET file = ?, json = ? WHERE id = ?"
                        connection.execute(update_faults, (video.file_id, relinked_json, event.id))

    def hide_unlisted_files(self, file_ids: Iterable[str]) -> None:
        """Remove the events of files not in `file_ids`.

        Events with feedback are only hidden, until their file is added again.
        """
        condition = "file NOT IN (SELECT value FROM json_each(?))"
        with self._database.begin_transaction() as connection:
            connection.execute(
                f"UPDATE findings SET listed = 0 WHERE {condition}", [json.dumps(list(file_ids))]
            )
            connection.execute(f"DELETE FROM findings WHERE listed = 0 AND NOT {_HAS_FEEDBACK_SQL}")

    def delete_event(self, event_id: str) -> None:
        """Delete the event with `event_id`."""
        with self._database.begin_transaction() as connection:
            connection.execute("DELETE FROM findings WHERE id = ?", [event_id])

    def _select_events(self, condition: str, values: Sequence[object]) -> list[RecordingEvent]:
        return [
            parse_event(row[0])
            for row in self._database.fetch_rows(f"SELECT json FROM findings WHERE {condition}", values)
        ]


def _list_file_ids(recording: Recording) -> list[tuple[str]]:
    return [(segment.video.file_id,) for segment in recording.segments]


def parse_event(text: str) -> RecordingEvent:
    """Decode the JSON text of a stored row."""
    fields = json.loads(text)
    return from_dict(RecordingEvent, fields | {"box": fields["box"] and tuple(fields["box"])})


def _build_row(recording: Recording, event: RecordingEvent) -> tuple[object, ...]:
    video = recording.find_segment(event.start_s).video
    timestamp = event.timestamp or video.modified_ns / 1e9 - video.duration_s + event.file_offset_s
    indexed_values = event.camera_id, event.kind, timestamp, event.verdict or "none", event.file_id
    return event.id, *indexed_values, json.dumps(to_dict(event))
