"""Checks the state files beside the running cameras, and raises a fault for what it finds."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from lightanomaly.incidents.disk_space import update_reserve
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import DAMAGE_TOPIC
from lightanomaly.incidents.retention_clock import DAY_S
from lightanomaly.live.instance_lock import InstanceLock
from lightanomaly.live.state_files import StateFile, iter_state_files, save_secrets_spare_copy
from lightanomaly.settings import paths
from lightanomaly.settings.quarantine import describe_entry, take_unreported_entries
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.database import NewerStoreError, StoreError, list_databases
from lightanomaly.utils.database_check import DatabaseSpec
from lightanomaly.utils.errors import UserError

_RETRY_INTERVAL_S = 30.0
"""Shortest time between two checks that errors trigger."""


class StateChecker:
    """Checks every file at start, daily, and after a database error that damage could explain."""

    def __init__(
        self,
        settings: SettingsStore,
        instance_lock: InstanceLock,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._settings, self._instance_lock, self._incident_manager = (
            settings,
            instance_lock,
            incident_manager,
        )
        self._faults, self._is_cancelled = faults, is_cancelled
        self._next_check_time = self._next_retry_time = 0.0
        self._error_messages: dict[Path, str] = {}
        self.other_databases: list[DatabaseSpec] = []
        """Databases that the engine does not own, but checks."""
        self.first_check_done = threading.Event()
        self._is_reporting = False

    def start_reporting(self) -> None:
        """Raise faults from now on. Call it once the listeners are subscribed."""
        self._report_faults()
        self._is_reporting = True

    def check_if_due(self) -> None:
        """Check the files if a check is due, and update the faults. Called about once per second."""
        self._instance_lock.retry_lock()
        now = time.monotonic()
        suspect_databases = [database for database in list_databases() if database.is_damage_suspected]
        is_retry_due = bool(suspect_databases or self._error_messages) and now >= self._next_retry_time
        try:
            if is_retry_due or now >= self._next_check_time:
                self._next_check_time = now + DAY_S
                self._next_retry_time = now + _RETRY_INTERVAL_S if is_retry_due else 0.0
                self._error_messages = {}
                for database in suspect_databases:
                    database.is_damage_suspected = False
                for state_file in iter_state_files(self.other_databases, self._is_cancelled):
                    self._check_file(state_file)
        finally:
            self.first_check_done.set()
        with contextlib.suppress(OSError):
            save_secrets_spare_copy()
        update_reserve(paths.get_data_directory())
        if self._is_reporting:
            self._report_faults()

    def _check_file(self, state_file: StateFile) -> None:
        damage = None
        try:
            if damage := state_file.find_damage():
                if self._instance_lock.error_message:
                    raise UserError("the state directory cannot be written")
                state_file.repair(damage)
                self._incident_manager.reconcile_with_store()
        except (UserError, OSError) as error:
            if damage:
                self._error_messages[state_file.path] = (
                    f"{state_file.path} is damaged ({damage}), and cannot be repaired: {error}"
                )
            elif isinstance(error, NewerStoreError) or not isinstance(error, StoreError):
                self._error_messages[state_file.path] = str(error)

    def _report_faults(self) -> None:
        if descriptions := [describe_entry(entry) for entry in take_unreported_entries()]:
            self._faults.set_fault("disk_full", "", topic=DAMAGE_TOPIC)
            self._faults.set_fault("disk_full", ". ".join(descriptions), topic=DAMAGE_TOPIC)
        for topic, message in (
            ("settings", self._settings.load_error_message),
            ("directory", self._instance_lock.error_message),
            ("repair", ". ".join(self._error_messages.values())),
        ):
            self._faults.set_fault("disk_full", message, topic=topic)
