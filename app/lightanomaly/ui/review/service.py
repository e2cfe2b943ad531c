"""Background services of review that run on every page: scanning, thumbnails and feedback dataset sync."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from lightanomaly.incidents.models import IncidentFilter, Verdict
from lightanomaly.inference.bundle import Bundle, load_bundle
from lightanomaly.review.event_store import RecordingEvent
from lightanomaly.review.feedback.sync import FeedbackDatasetSync
from lightanomaly.review.library import Library
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.scanning.scanner import BackgroundScanner
from lightanomaly.review.thumbnails import ThumbnailSource
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.review.thumbnail_cache import ThumbnailCache
from lightanomaly.ui.widgets.text import format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.recording import Recording

_POLL_INTERVAL_MS = 250


def get_review_service(context: AppContext) -> "ReviewService":
    """Return the window's service, starting it on first use. Raises UserError if its database is unusable."""
    return context.findChild(ReviewService) or ReviewService(context)


class ReviewService(QObject):
    """Owns the library and its workers, and turns their state into Qt signals by polling."""

    library_changed = Signal()
    """Emitted when the library's revision has changed."""
    polled = Signal()
    event_requested = Signal(object)
    """Emitted with a `RecordingEvent` that the Review page should show."""

    def __init__(self, context: AppContext) -> None:
        library = Library()
        super().__init__(context)
        self.context, self.library = context, library
        self.scanner = BackgroundScanner(library, self.load_active_model)
        self.feedback_sync = FeedbackDatasetSync(lambda: context.engine)
        self.thumbnails = ThumbnailCache(ThumbnailSource(lambda: context.engine, library), self)
        self._revision = library.revision
        self._remote_verdicts: dict[str, object] = {}
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self.poll_changes)
        self._timer.start()
        context.local_engine.add_listener(self.feedback_sync)
        self.scanner.start()
        self.feedback_sync.sync_all(library)

    def shut_down(self) -> None:
        """Stop polling and all workers."""
        self._timer.stop()
        self.scanner.stop()
        self.thumbnails.close()
        self.feedback_sync.close()

    def load_active_model(self) -> Bundle:
        """Load the bundle of the engine's shared model."""
        return load_bundle(self.context.local_engine.shared_model)

    def poll_changes(self) -> None:
        """Emit pending signals, report sync errors, and sync the verdicts of remote incidents."""
        if self._revision != self.library.revision:
            self._revision = self.library.revision
            self.library_changed.emit()
        if error_message := self.feedback_sync.error_message:
            self.feedback_sync.error_message = ""
            self.context.show_message(error_message, "warning")
        # Incidents of other nodes are not dispatched to local listeners, so poll them.
        state = self.context.state
        remote_incidents = {i.id: i for i in (*state.alarms, *state.recent) if i.node and i.verdict}
        previous_verdicts, self._remote_verdicts = (
            self._remote_verdicts,
            {k: (i.verdict, i.clip) for k, i in remote_incidents.items()},
        )
        for key, incident in remote_incidents.items():
            if previous_verdicts.get(key) != self._remote_verdicts[key]:
                self.feedback_sync.on_incident_changed("updated", incident)
        self.polled.emit()

    def add_to_library(self, paths: list[Path]) -> list[Path]:
        """Add `paths` with the default scan parameters, and return the videos found. Blocks."""
        videos = self.library.add_paths(
            paths, ScanParameters.from_bundle(self.load_active_model(), self.context.settings.current.watch)
        )
        self.scanner.request_scan()
        return videos

    def set_scan_parameters(self, recording: Recording, parameters: ScanParameters) -> None:
        """Store `parameters` for every file of `recording`, and wake the scanner. Blocks."""
        self.library.set_parameters([segment.video.path for segment in recording.segments], parameters)
        self.scanner.request_scan()
        self.library.refresh_events(recording)

    def set_verdict(self, event: RecordingEvent, verdict: Verdict | None) -> None:
        """Save `event` with `verdict`."""
        self.save_event(replace(event, verdict=verdict))

    def save_event(self, event: RecordingEvent) -> None:
        """Store the verdict, note or mark of `event`, and update its clip in the feedback dataset."""
        try:
            recording, event = self.library.locate_event(event)
            self.library.save_event(recording, event)
        except UserError as error:
            self.context.show_error(str(error))
        else:
            self.feedback_sync.sync_event(self.library, recording, event)
            self.poll_changes()

    def request_retraining(self) -> None:
        """Sync the feedback dataset in the background, then open the Retrain page or say why it is empty."""

        def sync_feedback() -> tuple[int, int]:
            self.feedback_sync.sync_all(self.library).result()
            query = IncidentFilter(verdicts=("real", "false"))
            verdict_count = self.library.event_store.count_events(
                query
            ) + self.context.local_engine.history.count_incidents(query)
            return len(self.feedback_sync.dataset.list_clips()), verdict_count

        def on_synced(counts: tuple[int, int]) -> None:
            if counts[0]:
                self.context.retrain_requested.emit(self.feedback_sync.dataset.path)
            elif counts[1]:
                reason = "there is no clip, or an overlapping event has not been classified"
                self.context.show_message(
                    f"None of your {format_count(counts[1], 'outcome')} can train yet: {reason}.", "warning"
                )
            else:
                self.context.show_message(
                    "There is nothing to learn from yet. Classify events as genuine or false first."
                )

        run_in_background(self, sync_feedback, on_synced, self.context.show_error)
