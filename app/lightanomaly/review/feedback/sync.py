"""Keeps the feedback dataset consistent with the verdicts on incidents and recording events."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from lightanomaly.incidents.dispatcher import EventListener, IncidentChange
from lightanomaly.incidents.models import Incident, IncidentFilter
from lightanomaly.live.api.interface import EngineInterface
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.feedback.clip_selection import ReviewedEvent, select_clip_range
from lightanomaly.review.feedback.dataset_writer import FeedbackDataset
from lightanomaly.review.library import Library
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.metadata import probe_video
from lightanomaly.video.file.recording import Recording, Segment

_NEIGHBOR_WINDOW_S = 180.0
"""Events within this time of each other can affect each other's training clips."""
_RESYNC_MARGIN_S = 20.0
"""After a verdict, the clips of incidents this close are updated too, because they may overlap its clip."""
_log = logging.getLogger(__name__)


def open_clip_as_recording(incident: Incident, clip_path: Path) -> Recording:
    """Wrap an incident's clip in a `Recording` with timestamps."""
    if (video := probe_video(clip_path)).error:
        raise UserError(f"The clip of this incident cannot be used: {video.error}")
    start_timestamp = incident.at.timestamp() - incident.clip_alarm_s
    return Recording(incident.camera_name, (Segment(video, 0.0, start_timestamp),), incident.camera_id)


class FeedbackDatasetSync(EventListener):
    """Updates the feedback dataset sequentially on its own thread. Register it as an engine listener."""

    def __init__(
        self, get_engine: Callable[[], EngineInterface], dataset: FeedbackDataset | None = None
    ) -> None:
        self._get_engine = get_engine
        self.dataset = dataset or FeedbackDataset()
        self._executor = ThreadPoolExecutor(1, "verdicts")
        self._closed = threading.Event()
        self.error_message = ""
        """The error of the last clip that could not be written, or an empty string."""

    def on_incident_changed(
        self, change: IncidentChange, incident: Incident, snapshot: bytes | None = None
    ) -> None:
        """Queue an update of the clips near a live incident that has a verdict."""
        # Retention also deletes incidents, so the clip is kept. For a manual deletion, the window asks.
        if incident.live and incident.verdict and change != "deleted":
            self._submit_task(self._sync_nearby_incidents, incident)

    def sync_event(
        self, library: Library, recording: Recording, changed_event: RecordingEvent
    ) -> Future[None]:
        """Queue an update after `changed_event` was classified, marked or deleted."""
        return self._submit_task(self._sync_recording_events, library, recording, changed_event)

    def remove_event(self, event_id: str) -> Future[None]:
        """Queue the removal of the clips of `event_id`."""
        return self._submit_task(self.dataset.remove_clips, event_id)

    def sync_all(self, library: Library | None = None) -> Future[None]:
        """Queue the clips that are missing, as after a crash or for verdicts set on another machine."""
        self.error_message = ""
        return self._submit_task(self._sync_missing_clips, library)

    def close(self) -> None:
        """Finish the current clip and discard the queued updates."""
        self._closed.set()
        self._executor.shutdown(cancel_futures=True)

    def _submit_task(self, function: Callable[..., object], *arguments: object) -> Future[None]:
        try:
            return self._executor.submit(self._run_reporting_errors, function, *arguments)
        except RuntimeError:
            (completed_future := Future[None]()).set_result(None)
            return completed_future

    def _run_reporting_errors(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            if not self._closed.is_set():
                function(*arguments)
        except UserError as error:
            self.error_message = f"A verdict could not be copied for training: {error}"
        except Exception:
            _log.exception("A verdict could not be copied")
            self.error_message = "A verdict could not be copied for training: see the log"

    def _sync_missing_clips(self, library: Library | None) -> None:
        # The event id is the filename's third field, without the version suffix.
        is_normal_by_id = {
            dataset_clip.stem.split("_", 2)[2][:-7]: dataset_clip.parent.name == "normal"
            for dataset_clip in self.dataset.list_clips()
            if dataset_clip.stem.count("_") >= 3
        }
        for incident in self._get_engine().list_incidents(
            IncidentFilter(verdicts=("real", "false", "unsure")), -1
        ):
            is_up_to_date = is_normal_by_id.get(incident.id) == {"real": False, "false": True}.get(
                incident.verdict or ""
            )
            if not is_up_to_date and incident.clip != "none":
                self._run_reporting_errors(
                    self._sync_incident, incident, self._list_nearby_incidents(incident)
                )
        for recording in library.recordings if library else ():
            self._run_reporting_errors(self._sync_recording_events, library, recording, None)

    def _list_nearby_incidents(self, incident: Incident) -> list[Incident]:
        window = timedelta(seconds=_NEIGHBOR_WINDOW_S)
        query = IncidentFilter(
            camera_ids=(incident.camera_id,), since=incident.at - window, until=incident.at + window
        )
        return self._get_engine().list_incidents(query, -1)

    def _sync_nearby_incidents(self, incident: Incident) -> None:
        """Update the clips of `incident` and its neighbors, whose clip ranges depend on its verdict."""
        nearby_incidents = self._list_nearby_incidents(incident)
        for neighbor in nearby_incidents:
            if (
                neighbor.verdict
                and abs((neighbor.at - incident.at).total_seconds()) < _RESYNC_MARGIN_S + incident.duration_s
            ):
                self._run_reporting_errors(self._sync_incident, neighbor, nearby_incidents)

    def _sync_incident(self, incident: Incident, nearby_incidents: list[Incident]) -> None:
        def to_reviewed_event(neighbor: Incident) -> ReviewedEvent:
            start_s = incident.clip_alarm_s + (neighbor.at - incident.at).total_seconds()
            return ReviewedEvent(neighbor.kind, start_s, start_s + neighbor.duration_s, neighbor.verdict)

        if incident.verdict == "unsure":
            self.dataset.remove_clips(incident.id)
        elif incident.clip in ("whole", "partial") and (
            clip_path := self._get_engine().get_clip_path(incident.id)
        ):
            recording = open_clip_as_recording(incident, clip_path)
            other_events = [
                to_reviewed_event(neighbor) for neighbor in nearby_incidents if neighbor.id != incident.id
            ]
            if not (
                clip_range := select_clip_range(
                    to_reviewed_event(incident), other_events, (0.0, recording.duration_s)
                )
            ):
                self.dataset.remove_clips(incident.id)
            elif not self.dataset.has_clip(incident.id, clip_range):
                self.dataset.write_clip(incident.id, clip_range, recording)

    def _sync_recording_events(
        self, library: Library, recording: Recording, changed_event: RecordingEvent | None
    ) -> None:
        events, zones = (
            library.event_store.list_recording_events(recording),
            library.get_parameters(recording).watch.zones,
        )
        reviewed_events = [
            ReviewedEvent(event.kind, event.start_s, event.end_s, event.verdict, event.is_mark)
            for event in events
        ]
        for event, reviewed_event in zip(events, reviewed_events, strict=True):
            is_nearby = (
                not changed_event
                or changed_event.start_s - _NEIGHBOR_WINDOW_S
                < event.start_s
                < changed_event.end_s + _NEIGHBOR_WINDOW_S
            )
            if (
                self._closed.is_set()
                or not is_nearby
                or not (event.verdict or (changed_event and changed_event.id == event.id))
            ):
                continue
            other_events = (other for other in reviewed_events if other is not reviewed_event)
            if not (
                clip_range := select_clip_range(
                    reviewed_event, other_events, recording.get_contiguous_interval(event.start_s)
                )
            ):
                self.dataset.remove_clips(event.id)
            elif not self.dataset.has_clip(event.id, clip_range, zones, event.start_s):
                self._run_reporting_errors(
                    self.dataset.write_clip, event.id, clip_range, recording, zones, event.start_s
                )
