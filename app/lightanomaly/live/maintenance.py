"""Periodic disk-bound tasks of the engine: coverage intervals and baseline persistence."""

import contextlib
import time

from lightanomaly.incidents.clips import ClipWriter
from lightanomaly.incidents.disk_space import is_disk_nearly_full
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.baseline_store import save_baseline
from lightanomaly.live.coverage_recorder import CoverageRecorder
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database import StoreError
from lightanomaly.utils.malloc import MemoryTrimmer
from lightanomaly.vision.kinds import UNUSUAL

_SAVE_INTERVAL_S = 5.0
_BASELINE_SAVE_INTERVAL_S = 300.0


class MaintenanceWorker:
    """Runs the periodic tasks. One thread calls `run_due_tasks` about once per second."""

    def __init__(
        self,
        settings: SettingsStore,
        store: IncidentStore,
        source_manager: SourceManager,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
        clip_writer: ClipWriter,
        coverage_recorder: CoverageRecorder,
    ) -> None:
        self._settings = settings
        self._store = store
        self._source_manager = source_manager
        self._incident_manager = incident_manager
        self._faults = faults
        self._clip_writer = clip_writer
        self._coverage_recorder = coverage_recorder
        self._next_run_times = {
            "save": 0.0,
            "clips": 0.0,
            "learned": time.monotonic() + _BASELINE_SAVE_INTERVAL_S,
        }
        self._memory_trimmer = MemoryTrimmer()
        self._error_message = ""

    def run_due_tasks(self) -> None:
        """Escalate alarms, flush pending writes and run each task whose interval has elapsed."""
        settings = self._settings.current
        if not self._incident_manager.is_restored:
            self._incident_manager.restore_state()
        self._incident_manager.escalate_unacknowledged(settings.alarms.second_contact_after_s)
        self._incident_manager.flush_pending_writes()
        try:
            if self._is_due("save", _SAVE_INTERVAL_S) or self._error_message:
                self._coverage_recorder.save_history()
                self._error_message = ""
        except StoreError as error:
            self._error_message = str(error)
        if self._is_due("learned", _BASELINE_SAVE_INTERVAL_S):
            self._save_baselines()
        self._memory_trimmer.trim_if_due()
        self._check_disk()

    def flush_state(self) -> None:
        """Write coverage, incidents and baselines at shutdown."""
        self._coverage_recorder.close_intervals()
        self._incident_manager.flush_pending_writes()
        with contextlib.suppress(StoreError):
            self._coverage_recorder.save_history()
        self._save_baselines()

    def _is_due(self, task_name: str, interval_s: float) -> bool:
        if is_due := time.monotonic() >= self._next_run_times[task_name]:
            self._next_run_times[task_name] = time.monotonic() + interval_s
        return is_due

    def _save_baselines(self) -> None:
        for source_state in (reader.source_state for reader in self._source_manager.readers.values()):
            if (
                source_state.is_live
                and source_state.config.should_save_baseline
                and UNUSUAL in source_state.pipeline_config.thresholds
            ):
                with contextlib.suppress(OSError):
                    save_baseline(source_state.id, source_state.pipeline_config.motion_baseline)

    def _check_disk(self) -> None:
        directory = self._store.state_directory
        error_message = (
            self._incident_manager.error_message or self._error_message or self._clip_writer.error_message
        )
        if self._clip_writer.error_message and self._is_due("clips", _SAVE_INTERVAL_S):
            self._clip_writer.probe_write_access()
        if is_disk_nearly_full(directory):
            consequence = "" if self._settings.current.clips.directory else ", so clips are not kept"
            error_message = f"The disk that holds {directory} is full{consequence}"
        self._faults.set_fault("disk_full", error_message and f"{error_message}. Alarms go on")
