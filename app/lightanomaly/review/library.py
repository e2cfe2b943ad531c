"""The library of files added for review, and the scan status of each."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from lightanomaly.review.database import open_database
from lightanomaly.review.event_store import RecordingEvent, RecordingEventStore, merge_with_reviewed_events
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.store import ScanStore
from lightanomaly.scan.file_boundaries import FileBoundary, iter_file_boundaries
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.discovery import SkippedPath, find_videos
from lightanomaly.video.file.metadata import VideoMetadata, to_display_text
from lightanomaly.video.file.recording import Recording, group_into_recordings

MAX_FILE_COUNT = 50_000
"""Bounds memory use: the metadata of every file is kept in memory."""
_MAX_SKIPPED_COUNT = 100_000
"""Most non-video files that one call to `add_paths` may find."""
FileScanState = Literal["waiting", "cancelled", "done", "partial", "failed"]
_STATE_BY_SCAN_STATUS: dict[str, FileScanState] = {"ok": "done", "partial": "partial", "failed": "failed"}


@dataclass(frozen=True)
class LibraryFile:
    """A file in the library, with the parameters that it is scanned with."""

    path: Path
    parameters: ScanParameters
    video: VideoMetadata | None = None
    """None until the file has been probed."""
    is_requested: bool = True
    """False after its scan was cancelled."""

    @cached_property
    def scan_key(self) -> str:
        """The key of its stored scan; empty until the file has been probed."""
        return self.parameters.get_scan_key(self.video) if self.video else ""


class FileStatus(NamedTuple):
    """The scan state of a file, with the analyzed duration and any error."""

    state: FileScanState
    analyzed_s: float = 0.0
    error_message: str = ""


class Library:
    """The files, recordings, stored scans and events of the Review page. Thread-safe."""

    def __init__(self, state_directory: Path | None = None) -> None:
        self.database = open_database(state_directory)
        self.scan_store = ScanStore(self.database)
        self.event_store = RecordingEventStore(self.database)
        self._lock = threading.RLock()
        parse_parameters = lru_cache(ScanParameters.model_validate_json)
        rows = self.database.fetch_rows("SELECT * FROM files")
        files = [
            LibraryFile(
                _decode_path(encoded_path),
                parse_parameters(parameters_json),
                VideoMetadata.from_json(video_json) if video_json else None,
                bool(is_requested),
            )
            for encoded_path, video_json, parameters_json, is_requested in rows
        ]
        self.files = {file.path: file for file in files}
        """Replaced, never mutated, so it can be read without the lock."""
        self.skipped_files = [
            SkippedPath(_decode_path(path), reason)
            for path, reason in self.database.fetch_rows("SELECT * FROM skipped")
        ]
        self._timestamp_overrides: dict[str, float] = dict(self.database.fetch_rows("SELECT * FROM clocks"))
        self._recordings: list[Recording] | None = None
        self._recording_by_path: dict[Path, Recording] = {}
        self.revision = 0
        """Incremented on every change to files, scans or events."""

    def close(self) -> None:
        """Close the database."""
        self.database.close()

    @property
    def recordings(self) -> list[Recording]:
        """The readable files, grouped into recordings."""
        with self._lock:
            if self._recordings is None:
                videos = [file.video for file in self.files.values() if file.video and not file.video.error]
                self._recordings = group_into_recordings(videos, self._timestamp_overrides)
                self._recording_by_path = {
                    segment.video.path: recording
                    for recording in self._recordings
                    for segment in recording.segments
                }
            return self._recordings

    def find_recording(self, path: Path | str) -> Recording | None:
        """Return the recording that contains `path`, or None."""
        with self._lock:
            return self._recording_by_path.get(Path(path)) if self.recordings else None

    def locate_event(self, event: RecordingEvent) -> tuple[Recording, RecordingEvent]:
        """Return the current recording of `event`, and the event positioned in it."""
        recording = self.find_recording(event.path)
        for segment in recording.segments if recording else ():
            if recording and segment.video.file_id == event.file_id:
                return recording, event.with_position(recording, segment.start_s + event.file_offset_s)
        raise UserError(f"{to_display_text(event.path)} has changed, or is no longer in the list")

    def get_parameters(self, recording: Recording) -> ScanParameters:
        """Return the scan parameters of `recording`."""
        if file := self.files.get(recording.segments[0].video.path):
            return file.parameters
        raise UserError(f"{recording.camera_name} is no longer in the list")

    def get_status(self, file: LibraryFile) -> FileStatus:
        """Return the scan status of `file`."""
        if file.video and file.video.error:
            return FileStatus("failed", error_message=file.video.error)
        if outcome := self.scan_store.outcomes.get(file.scan_key):
            return FileStatus(_STATE_BY_SCAN_STATUS[outcome.status], outcome.analyzed_s, outcome.error or "")
        return FileStatus("waiting" if file.is_requested else "cancelled")

    def list_waiting_files(self) -> list[LibraryFile]:
        """Return the files that still need a scan."""
        return [file for file in self.files.values() if self.get_status(file).state == "waiting"]

    def list_unscanned_boundaries(self, recording: Recording) -> list[FileBoundary]:
        """Return the file boundaries that have no stored scan, and whose surrounding files are scanned."""
        if len(recording.segments) < 2 or not (file := self.files.get(recording.segments[0].video.path)):
            return []
        return [
            boundary
            for boundary in iter_file_boundaries(recording, file.parameters.watch)
            if file.parameters.get_boundary_key(boundary) not in self.scan_store.chunk_save_counts
            and all(
                file.parameters.get_scan_key(entry.video) in self.scan_store.outcomes
                for entry in boundary.context.segments
            )
        ]

    def list_used_scan_keys(self) -> set[str]:
        """Return the scan keys of all current files and file boundaries."""
        boundary_keys: set[str] = set()
        for recording in self.recordings:
            parameters = self.get_parameters(recording)
            boundary_keys.update(
                map(parameters.get_boundary_key, iter_file_boundaries(recording, parameters.watch))
            )
        return {*boundary_keys, *(file.scan_key for file in self.files.values())}

    def add_paths(self, paths: Iterable[Path], parameters: ScanParameters) -> list[Path]:
        """Add the videos under `paths` and return them.

        Known files keep their parameters, and failed ones are retried.
        """
        paths = [path.absolute() for path in paths]
        discovery_result = find_videos(paths)
        if (
            len({*self.files, *discovery_result.videos}) > MAX_FILE_COUNT
            or len(discovery_result.skipped) > _MAX_SKIPPED_COUNT
        ):
            raise UserError(
                f"That is more than {MAX_FILE_COUNT:,} files: add a smaller folder, or remove some"
            )
        with self._lock:
            known_files = [self.files[path] for path in discovery_result.videos if path in self.files]
            self._save_files(
                [LibraryFile(path, parameters) for path in discovery_result.videos if path not in self.files]
            )
            self.retry_files(file.path for file in known_files if self.get_status(file).state != "partial")
            self.invalidate_changed_files(known_files)
            with self.database.begin_transaction() as connection:
                rows = [
                    (os.fsencode(skipped_file.path), to_display_text(skipped_file.reason))
                    for skipped_file in discovery_result.skipped
                ]
                connection.executemany("REPLACE INTO skipped VALUES (?, ?)", rows)
            self.skipped_files = list(
                {
                    skipped_file.path: skipped_file
                    for skipped_file in [*self.skipped_files, *discovery_result.skipped]
                }.values()
            )
            self.revision += 1
        return discovery_result.videos

    def invalidate_changed_files(self, files: Iterable[LibraryFile]) -> None:
        """Queue modified files for probing. A missing file, as on an unmounted drive, keeps its results."""
        stale_paths = [file.path for file in files if file.video and not file.video.is_unchanged]
        # Unlike `Path.exists`, `os.path.exists` does not raise for a path that is not accessible.
        self._update_files(list(filter(os.path.exists, stale_paths)), video=None)

    def retry_files(self, paths: Iterable[Path]) -> None:
        """Queue cancelled files again, and discard partial or failed scans so that they are repeated."""
        with self._lock:
            files = [self.files[path] for path in paths if path in self.files]
            incomplete_files = [
                file for file in files if self.get_status(file).state in ("partial", "failed")
            ]
            self.scan_store.delete_scans([file.scan_key for file in incomplete_files])
            self._update_files(
                [file.path for file in incomplete_files if file.video and file.video.error], video=None
            )
            self._update_files([file.path for file in files], is_requested=True)

    def cancel_waiting_files(self) -> None:
        """Mark every waiting file as cancelled."""
        with self._lock:
            self._update_files([file.path for file in self.list_waiting_files()], is_requested=False)

    def store_metadata(self, videos: Sequence[VideoMetadata]) -> None:
        """Store probe results. A file that joins a recording takes that recording's scan parameters."""
        with self._lock:
            self._save_files(
                [replace(self.files[video.path], video=video) for video in videos if video.path in self.files]
            )
            new_paths = {video.path for video in videos}
            # A scan may have failed only because the file was missing at its previous path.
            reprobed_files = [self.files[path] for path in new_paths if path in self.files]
            self.scan_store.delete_scans(
                [
                    file.scan_key
                    for file in reprobed_files
                    if file.scan_key and self.get_status(file).state == "failed"
                ]
            )
            self.event_store.relink_moved_files(
                videos, [file.video for file in self.files.values() if file.video]
            )
            for recording in self.recordings:
                files = [self.files[segment.video.path] for segment in recording.segments]
                parameters = next((file for file in files if file.path not in new_paths), files[0]).parameters
                self._update_files(
                    [file.path for file in files if file.parameters != parameters], parameters=parameters
                )
            self._hide_unlisted_events()

    def set_parameters(self, paths: Iterable[Path], parameters: ScanParameters) -> None:
        """Set the scan parameters of `paths`. A cancelled file is queued again if its scores would change."""
        with self._lock:
            files = [self.files[path] for path in paths if path in self.files]
            changed_paths = {file.path for file in files if file.parameters.cache_key != parameters.cache_key}
            self._save_files(
                [
                    replace(
                        file,
                        parameters=parameters,
                        is_requested=file.is_requested or file.path in changed_paths,
                    )
                    for file in files
                ]
            )

    def set_timestamp(self, recording: Recording, time_s: float, timestamp: float | None) -> None:
        """Override the Unix time at `time_s` in `recording`. None restores the files' own timestamps."""
        segment = recording.find_segment(time_s)
        override_keys = [entry.video.timestamp_override_key for entry in recording.segments]
        with self._lock, self.database.begin_transaction() as connection:
            connection.executemany("DELETE FROM clocks WHERE file = ?", [(entry,) for entry in override_keys])
            if timestamp is not None:
                start_timestamp = timestamp - (time_s - segment.start_s)
                connection.execute(
                    "INSERT INTO clocks VALUES (?, ?)",
                    (segment.video.timestamp_override_key, start_timestamp),
                )
            self._timestamp_overrides = dict(connection.execute("SELECT * FROM clocks"))
            self._recordings = None
        self.refresh_events(self.find_recording(recording.id) or recording)

    def remove_paths(self, paths: Iterable[Path]) -> None:
        """Remove files from the library, not from disk.

        Scores and verdicts are kept in case the files are added again.
        """
        removed_paths = set(paths)
        with self._lock:
            with self.database.begin_transaction() as connection:
                for table in ("files", "skipped"):
                    connection.executemany(
                        f"DELETE FROM {table} WHERE path = ?",
                        [(os.fsencode(path),) for path in removed_paths],
                    )
            self.files = {path: file for path, file in self.files.items() if path not in removed_paths}
            self.skipped_files = [entry for entry in self.skipped_files if entry.path not in removed_paths]
            self._recordings = None
            self._hide_unlisted_events()

    def refresh_events(self, recording: Recording) -> None:
        """Recompute the events of `recording` from its stored scores at the current sensitivity."""
        if not (file := self.files.get(recording.segments[0].video.path)):
            return
        parameters = file.parameters
        detections = self.scan_store.load_scores(
            recording, parameters, thresholds=parameters.thresholds
        ).extract_events(parameters.thresholds)
        with self._lock:
            if self.find_recording(file.path) == recording and self.get_parameters(recording) == parameters:
                reviewed_events = self.event_store.list_recording_events(recording, only_with_feedback=True)
                self.event_store.replace_events(
                    recording,
                    merge_with_reviewed_events(recording, detections, parameters.model_name, reviewed_events),
                )
                self.revision += 1

    def save_event(self, recording: Recording, event: RecordingEvent) -> None:
        """Store a verdict, note or mark."""
        with self._lock:
            self.event_store.save_event(recording, event)
            self.revision += 1

    def delete_event(self, event: RecordingEvent) -> None:
        """Delete `event`. If the scores still produce it, it reappears without its verdict."""
        recording, _ = self.locate_event(event)
        with self._lock:
            self.event_store.delete_event(event.id)
            self.revision += 1
        self.refresh_events(recording)

    def _hide_unlisted_events(self) -> None:
        self.event_store.hide_unlisted_files(file.video.file_id for file in self.files.values() if file.video)
        self.revision += 1

    def _update_files(self, paths: Sequence[Path], **fields: object) -> None:
        with self._lock:
            self._save_files([replace(self.files[path], **fields) for path in paths if path in self.files])  # type: ignore[arg-type]

    def _save_files(self, files: Sequence[LibraryFile]) -> None:
        if not (files := [file for file in files if file != self.files.get(file.path)]):
            return
        rows = [
            (
                os.fsencode(file.path),
                file.video and file.video.to_json(),
                file.parameters.model_dump_json(),
                file.is_requested,
            )
            for file in files
        ]

        with self.database.begin_transaction() as connection:
            connection.executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", rows)
        if any(file.video is not getattr(self.files.get(file.path), "video", None) for file in files):
            self._recordings = None
        self.files = self.files | {file.path: file for file in files}
        self.revision += 1


def _decode_path(encoded_path: bytes) -> Path:
    return Path(os.fsdecode(encoded_path))
