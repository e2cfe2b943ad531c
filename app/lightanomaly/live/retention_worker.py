"""Runs retention on a thread of its own, and reports a limit that cannot be met."""

import time
from collections.abc import Callable

from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.retention import RetentionResult, apply_retention
from lightanomaly.incidents.retention_clock import RetentionClock
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.settings.schema import RetentionSettings
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database import StoreError, list_databases
from lightanomaly.utils.errors import UserError

RetentionTask = Callable[[RetentionSettings, RetentionClock], None]
"""Enforces limits on state that the engine does not own. Raises UserError."""
_INTERVAL_S = 300.0
_RETRY_INTERVAL_S = 30.0


class RetentionWorker:
    """One thread calls `apply_if_due` about once per second."""

    def __init__(
        self,
        settings: SettingsStore,
        store: IncidentStore,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._settings, self._store, self._incident_manager = settings, store, incident_manager
        self._faults, self._is_cancelled = faults, is_cancelled
        self._clock = RetentionClock(store.database, time.time(), time.monotonic())
        self._applied_limits: RetentionSettings | None = None
        self._next_run_time = 0.0
        self.tasks: list[RetentionTask] = []

    def apply_if_due(self) -> None:
        """Advance the clock, and run a pass if its interval has elapsed or the limits have changed."""
        has_clock_jumped = self._clock.advance(time.time(), time.monotonic())
        limits = self._settings.current.retention
        is_due = limits != self._applied_limits or time.monotonic() >= self._next_run_time
        if not self._incident_manager.is_restored or not (is_due or has_clock_jumped):
            return
        self._applied_limits, self._next_run_time = limits, time.monotonic() + _RETRY_INTERVAL_S
        try:
            self._clock.synchronize()
            if not is_due:
                return
            result = apply_retention(
                self._store, self._incident_manager, limits, self._clock, self._is_cancelled
            )
        except StoreError:
            return  # The maintenance worker and the state checker report an unusable store.
        for task in self.tasks:
            try:
                task(limits, self._clock)
            except UserError as error:
                result.error_messages.append(str(error))
        for database in list_databases():
            database.truncate_log()
        self._next_run_time = time.monotonic() + _INTERVAL_S
        self._report_result(result)

    def _report_result(self, result: RetentionResult) -> None:
        notice_messages = []
        if result.stripped_count:
            notice_messages.append(
                "The size limit was reached, so the oldest unacknowledged alarms lost their video: "
                f"{result.stripped_count}"
            )
        if result.deferred_count:
            notice_messages.append(
                "The clock jumped or the program was off for long, so incidents past the age limit are kept "
                f"until that much time has been counted: {result.deferred_count}"
            )
        message = ". ".join(result.error_messages or notice_messages)
        self._faults.set_fault("disk_full", message, is_quiet=not result.error_messages, topic="retention")
