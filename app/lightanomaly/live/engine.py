"""The live engine used by the window and by `monitor`: analyzes any number of cameras and files."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

import cv2

from lightanomaly.access.control import AccessControl
from lightanomaly.access.permissions import Permission
from lightanomaly.access.settings_guard import SettingsGuard, suspend_settings_guard
from lightanomaly.incidents import audit
from lightanomaly.incidents.clips import ClipWriter
from lightanomaly.incidents.disk_space import release_reserve
from lightanomaly.incidents.dispatcher import EventDispatcher, EventListener
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.history import IncidentHistory
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Incident, IncidentFilter
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.inference.verifier.verifier import has_verifier
from lightanomaly.live import recommendations
from lightanomaly.live.analysis.scheduler import ANALYSIS_THREAD_COUNT, AnalysisScheduler, start_thread
from lightanomaly.live.analysis.stats import ThroughputStats
from lightanomaly.live.api.commands import Command
from lightanomaly.live.api.interface import ThreadFactory, WindowState
from lightanomaly.live.api.permissions import authorize_command
from lightanomaly.live.api.rewind import RewindRecording
from lightanomaly.live.api.snapshots import (
    EngineState,
    LastPreview,
    ModelInputPreview,
    PreviewImage,
    ScoreHistory,
    TuningRecommendation,
)
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.command_handler import CommandHandler
from lightanomaly.live.command_spool import serve_spooled_commands
from lightanomaly.live.coverage_recorder import SAMPLE_INTERVAL_S, CoverageRecorder
from lightanomaly.live.instance_lock import EngineBusyError, InstanceLock
from lightanomaly.live.main_stream_monitor import MainStreamMonitor
from lightanomaly.live.maintenance import MaintenanceWorker
from lightanomaly.live.reference_store import render_reference
from lightanomaly.live.retention_worker import RetentionTask, RetentionWorker
from lightanomaly.live.rewind_service import RewindService
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.live.state_checker import StateChecker
from lightanomaly.live.storage_worker import StorageWorker
from lightanomaly.live.verification.monitor import VerifierMonitor
from lightanomaly.live.watchdog import Watchdog
from lightanomaly.notifications.notifier import Notifier
from lightanomaly.settings.autostart import set_start_at_login
from lightanomaly.settings.schema import DetectionSettings, Settings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database import StoreError
from lightanomaly.utils.database_check import DatabaseSpec
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.malloc import limit_malloc_arenas
from lightanomaly.video.urls import get_source_kind
from lightanomaly.vision.detections import Image
from lightanomaly.vision.event_counts import AlarmCounts

_STATE_CHECK_WAIT_S = 3.0
"""Longest that the check of the state files delays the cameras. It then continues beside them."""
_log = logging.getLogger(__name__)


class Engine:
    """Implements `LocalEngineInterface`. Single use: call `start` once, then `stop`."""

    def __init__(
        self,
        settings: SettingsStore,
        *,
        model: str | None = None,
        kinds: Sequence[str] = (),
        detection_overrides: DetectionSettings | None = None,
        should_open_saved_cameras: bool = True,
        is_files_only: bool = False,
    ) -> None:
        """Create the engine's components without starting threads.

        Args:
            settings: Settings to load and observe.
            model: Model override for all sources in this run.
            kinds: Kinds to enable for all sources in this run; ignored if `detection_overrides` is given.
            detection_overrides: Detection settings applied over those of every source in this run.
            should_open_saved_cameras: Whether to open the cameras listed in the settings.
            is_files_only: Accept only files and take no instance lock, so another engine can run
                concurrently.
        """
        self.settings, self.is_files_only = settings, is_files_only
        self.store = IncidentStore()
        self._dispatcher = EventDispatcher()
        self._scheduler = AnalysisScheduler()
        self._instance_lock = InstanceLock(self.store.state_directory)
        self._incident_manager = IncidentManager(self.store, self._dispatcher, self._can_send_snapshots)
        self._incident_manager.is_audit_log_enabled = not is_files_only
        self.access = AccessControl(
            self.store.state_directory, self._write_log, lambda: settings.current.operator
        )
        settings.change_hook = self._settings_guard = SettingsGuard(self.access)
        self._faults = FaultRegistry(self._incident_manager, self._dispatcher)
        self._clip_writer = ClipWriter(self.store, self._incident_manager)
        self._source_manager = source_manager = SourceManager(
            settings, self._scheduler, self._incident_manager, self._faults, self._clip_writer
        )
        source_manager.set_overrides(model, detection_overrides or DetectionSettings(kinds=tuple(kinds)))
        self._should_open_saved_cameras = should_open_saved_cameras and not is_files_only
        self._command_handler = CommandHandler(settings, source_manager, self._incident_manager, self._faults)
        self._watchdog = Watchdog(
            source_manager, self._scheduler, self._incident_manager, self._faults, self._dispatcher
        )
        self._coverage_recorder = CoverageRecorder(self.store.coverage_store, source_manager, self._faults)
        self._maintenance_worker = MaintenanceWorker(
            settings,
            self.store,
            source_manager,
            self._incident_manager,
            self._faults,
            self._clip_writer,
            self._coverage_recorder,
        )
        self._rewind_service = RewindService(source_manager, self._incident_manager, self._clip_writer)
        self._verifier_monitor = VerifierMonitor(source_manager, self._faults)
        self._main_stream_monitor = MainStreamMonitor(source_manager, self._faults)
        self._listeners: list[EventListener] = []
        self._threads: list[threading.Thread] = []
        self._stop_event = threading.Event()
        self._applied_settings: Settings | None = None
        self._state_checker = StateChecker(
            settings, self._instance_lock, self._incident_manager, self._faults, self._stop_event.is_set
        )
        self._storage_worker = StorageWorker(
            settings, self.store.clip_storage, self._faults, self._stop_event.is_set
        )
        self._retention_worker = RetentionWorker(
            settings, self.store, self._incident_manager, self._faults, self._stop_event.is_set
        )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def shared_model(self) -> str:
        """Model for sources without their own. Empty means the default model."""
        return self._source_manager.model_override or self.settings.current.model

    @property
    def operator_name(self) -> str:
        """Actor recorded in the audit log for local commands."""
        return self.access.operator_name

    @property
    def is_missing_weights(self) -> bool:
        """Whether the model of an open source has a verifier whose weights are not installed."""
        configs = (reader.source_state.pipeline_config for reader in self._source_manager.readers.values())
        return any(has_verifier(config.bundle) and not config.is_verified for config in configs)

    @property
    def history(self) -> IncidentHistory:
        """Read-only queries over stored incidents, coverage and the audit log."""
        return self.store

    def set_window_state(self, state: WindowState) -> None:
        """Keep the screen on while cameras are monitored, and notify destinations of the fleet's faults."""
        self._watchdog.window_state = state
        self._rewind_service.is_enabled = True

    @property
    def unsaved_message(self) -> str:
        """After `stop`, names the incidents that could not be stored; empty if there are none."""
        return self._incident_manager.describe_unsaved_incidents()

    def add_checked_database(self, spec: DatabaseSpec) -> None:
        """Check and repair another database along with the engine's own. Call it before `start`."""
        self._state_checker.other_databases.append(spec)

    def add_retention_task(self, task: RetentionTask) -> None:
        """Run `task` after each retention pass."""
        self._retention_worker.tasks.append(task)

    @contextlib.contextmanager
    def open_for_commands(self) -> Iterator[None]:
        """Accept incident commands and notify of them, instead of `start`. The caller holds the lock."""
        self._dispatcher.add_listener(Notifier(self.settings.current.notifications))
        try:
            yield
        finally:
            self._dispatcher.close()
            self.store.close()
        if self.unsaved_message:
            raise UserError(self.unsaved_message)

    def add_listener(self, listener: EventListener) -> None:
        """Subscribe a listener. One added before `start` receives every event."""
        if self._threads:
            self._dispatcher.add_listener(listener)
        else:
            self._listeners.append(listener)

    def start(self, thread_factory: ThreadFactory | None = None) -> None:
        """Restore stored state, open the sources and start all threads.

        Args:
            thread_factory: Creates the analysis threads; defaults to `threading.Thread`.

        Raises:
            EngineBusyError: Another engine uses this state directory.
        """
        limit_malloc_arenas()
        if not self.is_files_only:
            self._instance_lock.acquire_lock()
        try:
            self._restore_state()
        except BaseException:
            self._stop_event.set()
            for thread in self._threads:
                thread.join(5)
            self._dispatcher.close()
            self.store.close()
            self._instance_lock.release_lock()
            raise
        cv2.setNumThreads(0)  # Parallelism is per source; OpenCV's thread pool would oversubscribe the CPU.
        self._scheduler.start(ANALYSIS_THREAD_COUNT, thread_factory or start_thread)
        self._source_manager.start()
        self._start_periodic_task(self._watchdog.check_health, 0.2)
        self._start_periodic_task(self._rewind_service.distribute_memory, 0.5)
        self._start_periodic_task(self._verifier_monitor.check_verifier, 0.5)
        if not self.is_files_only:
            self._start_periodic_task(self._coverage_recorder.sample_cameras, SAMPLE_INTERVAL_S)
            self._start_periodic_task(self._maintenance_worker.run_due_tasks, 1.0)
            self._start_periodic_task(self._retention_worker.apply_if_due, 1.0)
            self._start_periodic_task(self._storage_worker.check_storage, 1.0)
            self._start_periodic_task(self._main_stream_monitor.check_main_streams, 1.0)
            self._start_periodic_task(self._serve_external_commands, 0.25)
        self.settings.add_subscriber(self._apply_settings)
        self._apply_settings(self.settings.current)

    def stop(self) -> None:
        """Flush pending writes, truncate open clips and stop, without waiting for a stalled camera."""
        if self._stop_event.is_set() or not self._threads:
            return
        self._stop_event.set()
        for thread in self._threads:
            thread.join(5)
        self._report_unapproved_stop()
        self._source_manager.verifier_queue.stop()
        self._scheduler.stop(5)
        self._source_manager.shard_manager.stop()
        self._watchdog.stop()
        if not self.is_files_only:
            release_reserve(self.store.state_directory)
            self._incident_manager.log_action(self.access.get_principal(Permission.QUIT).name, audit.STOPPED)
            self._maintenance_worker.flush_state()
        self._source_manager.stop()
        deadline = time.monotonic() + 0.5
        for reader in self._source_manager.readers.values():
            reader.join(max(0.0, deadline - time.monotonic()))
            reader.source_state.stats.update_lag_percentile()
        self._command_handler.join_baseline_fits(10)
        self._clip_writer.stop(10)
        self._dispatcher.close()
        self._incident_manager.flush_pending_writes()
        self.store.close()
        self._instance_lock.release_lock()

    def open_source(self, source: str, name: str | None = None) -> str:
        """Open a file, stream or webcam without saving it and return its ID. Raises UserError."""
        if self.is_files_only and get_source_kind(source) != "file":
            raise EngineBusyError(self.store.state_directory)
        return self._source_manager.open_source(source, name)

    def get_throughput_stats(self) -> dict[str, ThroughputStats]:
        """Return the statistics of each open source by ID."""
        return {key: reader.source_state.stats for key, reader in self._source_manager.readers.items()}

    def list_cameras_without_frames(self) -> list[str]:
        """Return the IDs of cameras that have not yet delivered a valid frame."""
        readers = self._source_manager.readers.items()
        return [
            key for key, reader in readers if isinstance(reader, LiveReader) and not reader.has_received_frame
        ]

    def batch_incident_changes(self) -> contextlib.AbstractContextManager[None]:
        """Return a context whose incident commands are stored together. No new alarm is raised within it."""
        return self._incident_manager.batch_changes()

    def get_rewind_recording(self, camera_id: str, since: float, until: float) -> RewindRecording | None:
        """Return a camera's buffered video between two `time.time()` values, if any. May block."""
        return self._rewind_service.get_recording(camera_id, since, until)

    def save_rewind_incident(self, recording: RewindRecording, position_s: float) -> Incident:
        """Raise an acknowledged incident with a clip around `position_s`. Raises UserError. Slow."""
        return self._rewind_service.save_incident(recording, position_s, self.operator_name)

    def get_reference_view(self, camera_id: str) -> Image | None:
        """Return the gray thumbnail against which the camera's tampering is detected, if it has one."""
        if (reader := self._source_manager.readers.get(camera_id)) and reader.frame_size:
            return render_reference(camera_id, reader.frame_size, reader.source_state.config.zones)
        return None

    def count_alarms_by_sensitivity(self, camera_id: str) -> AlarmCounts:
        """Return each kind's alarm count at each sensitivity over the last day. Slow."""
        return recommendations.count_alarms_by_sensitivity(
            self.store, self._source_manager.get_reader(camera_id).source_state
        )

    def get_recommendation(self) -> TuningRecommendation | None:
        """Return a recommendation for the camera with the most false alarms, if any."""
        return recommendations.build_recommendation(
            self.store, {key: reader.source_state for key, reader in self._source_manager.readers.items()}
        )

    def get_state(self) -> EngineState:
        """Return the current cameras, alarms and faults."""
        queue = self._incident_manager.alarm_queue
        return EngineState(
            cameras=tuple(reader.get_camera_snapshot() for reader in self._source_manager.readers.values()),
            alarms=queue.alarms,
            recent=queue.recent,
            faults=self._faults.active_faults,
            muted_s=max(0.0, self._command_handler.muted_until - time.monotonic()),
            revision=queue.revision,
        )

    def send_command(self, command: Command) -> None:
        """Authorize and execute a command. Raises UserError if it is rejected."""
        if self.is_files_only and self._requires_instance_lock(command):
            raise EngineBusyError(self.store.state_directory)
        incident_id = getattr(command, "incident_id", "")
        reader = self._source_manager.readers.get(getattr(command, "camera_id", None) or "")
        principal = authorize_command(
            self.access,
            command,
            self._incident_manager.get_incident(incident_id) if incident_id else None,
            is_file=bool(reader and not reader.source_state.is_live),
        )
        with suspend_settings_guard():
            self._command_handler.execute_command(command, principal.name)

    def get_preview(self, camera_id: str, max_size_px: int) -> PreviewImage | None:
        """Return the latest preview and request the next one at `max_size_px`."""
        reader = self._source_manager.readers.get(camera_id)
        return (
            reader.source_state.preview_buffer.request_preview(max_size_px)
            if reader and reader.has_current_frames
            else None
        )

    def get_last_preview(self, camera_id: str) -> LastPreview | None:
        """Return the last frame of an offline camera, or None if it sent none."""
        reader = self._source_manager.readers.get(camera_id)
        return reader.source_state.preview_buffer.get_last_preview() if reader else None

    def get_input_preview(self, camera_id: str) -> ModelInputPreview:
        """Return the latest model input and request further updates."""
        if (reader := self._source_manager.readers.get(camera_id)) is None or not reader.has_current_frames:
            return ModelInputPreview()
        return reader.source_state.request_input_preview()

    def get_score_history(self, camera_id: str) -> ScoreHistory:
        """Return the recent scores and alarm markers of a source."""
        if (reader := self._source_manager.readers.get(camera_id)) is None:
            return ScoreHistory()
        source_state, points = reader.source_state, list(reader.source_state.output.score_history)
        times = tuple(point[0] for point in points)
        scores = {
            kind: tuple(point[1].get(kind, 0.0) for point in points)
            for kind in source_state.pipeline_config.thresholds
        }
        return ScoreHistory.model_construct(
            times=times,
            scores=scores,
            alarms=tuple(source_state.output.alarm_markers),
            dismissed=tuple(source_state.output.dismissed_peaks),
        )

    def list_incidents(self, query: IncidentFilter, limit: int = 200, offset: int = 0) -> list[Incident]:
        """Return stored incidents that match `query`, newest first."""
        return self.store.list_incidents(query, limit, offset)

    def get_incident_snapshot(self, incident_id: str) -> bytes | None:
        """Return the incident's JPEG snapshot, if it has one."""
        return self._incident_manager.get_snapshot(incident_id)

    def get_clip_path(self, incident_id: str) -> Path | None:
        """Return the path of the incident's clip, if it has one."""
        return self.store.get_clip_path(incident_id)

    def _restore_state(self) -> None:
        self._source_manager.should_open_saved_cameras = self._should_open_saved_cameras
        self._source_manager.apply_settings()
        if not self.is_files_only:
            self._start_periodic_task(self._state_checker.check_if_due, 1.0)
            self._state_checker.first_check_done.wait(_STATE_CHECK_WAIT_S)
            self._watchdog.notifier = Notifier(self.settings.current.notifications)
            self._listeners.append(self._watchdog.notifier)
        for listener in self._listeners:
            self._dispatcher.add_listener(listener)
            for fault in self._faults.active_faults:
                listener.on_fault_changed(fault, True)
        if self.is_files_only:
            return
        self._incident_manager.restore_state()
        self._state_checker.start_reporting()
        # The other errors come from a damaged row that the state checker has not replaced yet.
        with contextlib.suppress(StoreError, ArithmeticError, TypeError, ValueError, OSError):
            self._coverage_recorder.restore_coverage(should_close_absent=self._should_open_saved_cameras)
        self._clip_writer.start()
        self._incident_manager.log_action(self.operator_name, audit.STARTED)
        if previous_settings := self.settings.previous_settings:
            self._settings_guard.on_file_edited(previous_settings, self.settings.current)

    def _serve_external_commands(self) -> None:
        # A command without a sender must not act as the operator who is signed in to the window.
        serve_spooled_commands(
            lambda command: self.send_command(
                command if command.by else command.model_copy(update={"by": self.access.anonymous_name})
            )
        )

    def _write_log(self, actor: str, action: str, subject: str, detail: str) -> None:
        if self.is_files_only:
            with contextlib.suppress(StoreError):
                self.store.log_action(actor, action, subject, detail)
        else:
            self._incident_manager.log_action(actor, action, subject, detail)
            if not self._incident_manager.error_message:
                self._incident_manager.flush_pending_writes()

    def _report_unapproved_stop(self) -> None:
        """Notify the destinations if cameras are stopped without a supervisor, as by a signal or a logout."""
        has_cameras = any(reader.source_state.is_live for reader in self._source_manager.readers.values())
        if has_cameras and not self.access.has_permission(Permission.QUIT):
            message = f"Monitoring was stopped without a supervisor's approval. On duty: {self.operator_name}"
            self._faults.set_fault("unwatched", message, topic="stopped")

    def _requires_instance_lock(self, command: Command) -> bool:
        if incident_id := getattr(command, "incident_id", None):
            return bool((incident := self._incident_manager.get_incident(incident_id)) and incident.live)
        if command.do == "remove_camera":
            return command.camera_id not in self._source_manager.readers
        return command.do == "save_camera"

    def _can_send_snapshots(self, camera_id: str) -> bool:
        return bool((camera := self.settings.current.find_camera(camera_id)) and camera.send_snapshots)

    def _apply_settings(self, settings: Settings) -> None:
        if self._stop_event.is_set():
            return
        previous_settings, self._applied_settings = self._applied_settings, settings
        self._source_manager.apply_settings()
        if (
            previous_settings
            and self._watchdog.notifier
            and settings.notifications != previous_settings.notifications
        ):
            self._watchdog.notifier.apply_settings(settings.notifications)
        if not previous_settings:
            with contextlib.suppress(OSError):
                set_start_at_login(settings.start_at_login)
        elif settings.start_at_login != previous_settings.start_at_login:
            try:
                set_start_at_login(settings.start_at_login)
            except OSError as error:
                raise UserError(f"Cannot change the start at login: {error}") from None

    def _start_periodic_task(self, task: Callable[[], None], interval_s: float) -> None:
        def run_task_loop() -> None:
            while True:
                try:
                    task()
                except Exception as error:
                    _log.exception("%s failed", task.__qualname__)
                    self._watchdog.report_worker_error(f"The engine's {task.__qualname__} failed: {error!r}")
                if self._stop_event.wait(interval_s):
                    return

        self._threads.append(threading.Thread(target=run_task_loop, name=task.__qualname__, daemon=True))
        self._threads[-1].start()
