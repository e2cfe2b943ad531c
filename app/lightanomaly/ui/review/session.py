"""State of the recording that is open on the Review page, synchronized with the library."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from lightanomaly.review.scanning.store import NOT_SCANNED
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.scan.score_table import ScoreTable
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.workers import BackgroundWorker, run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.recording import Recording
from lightanomaly.vision.coverage import Gap
from lightanomaly.vision.detections import Box
from lightanomaly.vision.kinds import Sensitivity

_PUBLISH_DEBOUNCE_MS = 300
"""Delay after the last sensitivity change before the events are written to the event store."""


class ReviewSession(QObject):
    """Holds the current `RecordingViewModel`, and loads its scores in the background."""

    view_model_changed = Signal(object, object)
    """Emitted with the view model or None, and with the start position if a recording was opened."""

    def __init__(self, service: ReviewService, parent: QObject) -> None:
        super().__init__(parent)
        self._service, self._library = service, service.library
        self.view_model: RecordingViewModel | None = None
        self._pending_paths: set[Path] = set()
        self._load_worker: BackgroundWorker | None = None
        self._loaded_state: object = None
        self._publish_timer = QTimer(self, interval=_PUBLISH_DEBOUNCE_MS, singleShot=True)
        self._publish_timer.timeout.connect(self._publish_events)

    @property
    def is_loading(self) -> bool:
        """Whether scores are being loaded."""
        return self._load_worker is not None

    def open_recording(self, recording: Recording, start_s: float = 0.0) -> None:
        """Open `recording` at `start_s`. The view model is emitted at once, and again with its scores."""
        if self._publish_timer.isActive():
            self._publish_events()
        if self._load_worker:
            self._load_worker.cancel()
        self._pending_paths, self._load_worker, self._loaded_state = set(), None, None
        unanalyzed_gaps = [Gap(0.0, recording.duration_s, NOT_SCANNED)]
        saved_events = self._library.event_store.list_recording_events(recording, only_with_feedback=True)
        self._set_view_model(
            RecordingViewModel(
                recording,
                self._library.get_parameters(recording),
                unanalyzed_intervals=unanalyzed_gaps,
                reviewed_events=saved_events,
            ),
            start_s,
        )
        self._load_scores()

    def open_when_ready(self, videos: Sequence[Path]) -> None:
        """Open the recording that contains one of `videos` as soon as the library has it."""
        self._pending_paths = set(videos)
        self.sync_with_library(0.0)

    def sync_with_library(self, position_s: float) -> None:
        """Apply library changes, keeping the frame at `position_s` displayed if files were regrouped."""
        library, view_model = self._library, self.view_model
        pending_recordings = (
            r for r in library.recordings if any(s.video.path in self._pending_paths for s in r.segments)
        )
        # If several recordings were added together, open the longest.
        if requested_recording := max(
            pending_recordings, key=lambda recording: recording.duration_s, default=None
        ):
            self.open_recording(requested_recording)
            return
        segment = view_model and view_model.recording.find_segment(position_s)
        recording = segment and library.find_recording(segment.video.path)
        if not (view_model and segment and recording):
            if library.recordings:
                pending_paths = self._pending_paths
                self.open_recording(library.recordings[0])
                self._pending_paths = pending_paths
            elif view_model:
                self._set_view_model(None)
            return
        start_s = next(s.start_s for s in recording.segments if s.video.path == segment.video.path)
        if recording.id != view_model.recording.id or start_s != segment.start_s:
            self.open_recording(recording, start_s + position_s - segment.start_s)
            return
        parameters, saved_events = (
            library.get_parameters(recording),
            library.event_store.list_recording_events(recording, only_with_feedback=True),
        )
        if parameters.cache_key != view_model.parameters.cache_key:
            view_model = replace(
                view_model,
                stored_scores=ScoreTable(),
                unanalyzed_intervals=[Gap(0.0, recording.duration_s, NOT_SCANNED)],
            )
        if (recording, parameters, saved_events) != (
            view_model.recording,
            view_model.parameters,
            view_model.reviewed_events,
        ):
            self._set_view_model(
                replace(view_model, recording=recording, parameters=parameters, reviewed_events=saved_events)
            )
        self._load_scores()

    def set_region(self, region: Box | None) -> None:
        """Show only the events in `region`, or all events if it is None."""
        if self.view_model:
            self._set_view_model(replace(self.view_model, region=region))

    def set_sensitivity(self, level: Sensitivity) -> None:
        """Store the recording's sensitivity `level`, and recompute its events from the stored scores."""
        if not (view_model := self.view_model):
            return
        parameters = view_model.parameters.with_sensitivity(level)
        try:
            self._library.set_parameters(
                [segment.video.path for segment in view_model.recording.segments], parameters
            )
        except UserError as error:
            self._service.context.show_error(str(error))
        self._set_view_model(replace(view_model, parameters=parameters))
        self._publish_timer.start()

    def _publish_events(self) -> None:
        self._publish_timer.stop()
        if view_model := self.view_model:
            run_in_background(
                self,
                lambda: self._library.refresh_events(view_model.recording),
                on_error=self._service.context.show_error,
            )

    def _set_view_model(self, view_model: RecordingViewModel | None, start_s: float | None = None) -> None:
        self.view_model = view_model
        self.view_model_changed.emit(view_model, start_s)

    def _load_scores(self) -> None:
        if not (view_model := self.view_model) or self._load_worker:
            return
        scans, recording, parameters = self._library.scan_store, view_model.recording, view_model.parameters
        state = recording, parameters.cache_key, scans.get_revision(recording, parameters)
        if state == self._loaded_state:
            return

        def on_loaded(result: tuple[ScoreTable, list[Gap]]) -> None:
            self._load_worker, self._loaded_state = None, state
            if (
                self.view_model
                and (self.view_model.recording, self.view_model.parameters.cache_key) == state[:2]
            ):
                self._set_view_model(
                    replace(self.view_model, stored_scores=result[0], unanalyzed_intervals=result[1])
                )
            self._load_scores()

        def read_scores() -> tuple[ScoreTable, list[Gap]]:
            # Read the intervals first, so that none counts as analyzed before its scores are loaded.
            unanalyzed_gaps = scans.list_unanalyzed_intervals(recording, parameters)
            return scans.load_scores(recording, parameters), unanalyzed_gaps

        def on_failed(error_message: str) -> None:
            self._load_worker, self._loaded_state = None, state
            self._service.context.show_error(error_message)

        self._load_worker = run_in_background(self, read_scores, on_loaded, on_failed)
