"""Raises and clears faults from the state of cameras, workers and notification destinations."""

import time
from typing import cast, get_args

from lightanomaly.incidents.dispatcher import EventDispatcher
from lightanomaly.incidents.faults import FaultRegistry
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import CameraHealth, FaultKind, HealthChange
from lightanomaly.live.analysis.scheduler import AnalysisScheduler
from lightanomaly.live.api.interface import WindowState
from lightanomaly.live.capture.reader import LiveReader
from lightanomaly.live.offline_faults import CameraConnection, OfflineFaultTracker
from lightanomaly.live.sleep_inhibitor import SleepInhibitor
from lightanomaly.live.source_config import SourceConfig
from lightanomaly.live.source_manager import SourceManager
from lightanomaly.notifications.notifier import Notifier
from lightanomaly.notifications.payload import CameraSummary

_WORKER_FAULT_DURATION_S = 30.0
"""A failed worker is restarted immediately; its fault stays active this long to be noticed."""
_LOAD_SHEDDING_DELAY_S = 7
"""Must exceed the 5 s for which a single load spike is reported as overload."""
_LOAD_SHEDDING_DURATION_S = 20.0
"""Load shedding continues this long after the overload, so that it does not oscillate."""
_CAMERA_FAULTS = cast(
    tuple[FaultKind, ...],
    tuple(state for state in get_args(CameraHealth) if state not in ("live", "offline")),
)


def _describe_connection(reader: LiveReader) -> CameraConnection:
    camera, is_silent = reader.source_state.camera, reader.source_state.config.arming_state != "armed"
    return CameraConnection(camera.id, camera.name, camera.source, *reader.get_status(), is_silent)


class Watchdog:
    """Health monitor. One thread calls `check_health` several times per second; it does no disk I/O."""

    def __init__(
        self,
        source_manager: SourceManager,
        scheduler: AnalysisScheduler,
        incident_manager: IncidentManager,
        faults: FaultRegistry,
        dispatcher: EventDispatcher,
    ) -> None:
        self._source_manager = source_manager
        self._scheduler = scheduler
        self._incident_manager = incident_manager
        self._faults = faults
        self._dispatcher = dispatcher
        self.notifier: Notifier | None = None
        self.window_state: WindowState | None = None
        self._fleet_fault_ids: set[str] = set()
        self._sleep_inhibitor = SleepInhibitor()
        self._offline_faults = OfflineFaultTracker(faults)
        self._published_health: dict[str, str] = {}
        self._last_statuses: dict[LiveReader, tuple[object, ...]] = {}
        self._reference_errors: dict[str, str] = {}
        self._worker_error = ("", 0.0)
        self._load_shedding_end_time = 0.0

    def report_worker_error(self, error_message: str) -> None:
        """Raise a worker fault with `error_message` at the next check."""
        self._worker_error = error_message, time.monotonic()

    def check_health(self) -> None:
        """Restart failed workers and update faults, load shedding and the sleep inhibitor."""
        now, readers = time.monotonic(), self._source_manager.readers
        if (
            error_message := self._scheduler.restart_failed_workers()
            or self._source_manager.shard_manager.restart_failed_workers()
        ):
            self.report_worker_error(error_message)
        error_message, error_time = self._worker_error
        self._faults.set_fault("worker", error_message if now - error_time < _WORKER_FAULT_DURATION_S else "")
        for reader in readers.values():
            reader.source_state.stats.update_overload_state(now)
        cameras = [reader for reader in readers.values() if isinstance(reader, LiveReader)]
        if any(
            camera.source_state.stats.overload_duration_s > _LOAD_SHEDDING_DELAY_S
            and camera.has_recent_motion(now)
            for camera in cameras
        ):
            self._load_shedding_end_time = now + _LOAD_SHEDDING_DURATION_S
        self._scheduler.is_shedding_load = now < self._load_shedding_end_time
        with self._source_manager.lock:
            self._last_statuses = {
                camera: self._check_camera(camera)
                for camera in cameras
                if self._source_manager.readers.get(camera.source_state.id) is camera
            }
            self._offline_faults.update_faults(map(_describe_connection, self._last_statuses), now)
        window = self.window_state
        is_armed = any(camera.source_state.camera.armed for camera in cameras)
        self._sleep_inhibitor.set_enabled(
            is_armed or bool(window and window.has_remote_cameras), bool(window)
        )
        self._faults.set_fault("sleep", self._sleep_inhibitor.error_message)
        if self.notifier:
            self._check_notifier(self.notifier)

    def stop(self) -> None:
        """Release the sleep inhibitor."""
        self._sleep_inhibitor.set_enabled(False)

    def _check_camera(self, reader: LiveReader) -> tuple[object, ...]:
        source_state, tamper_state = reader.source_state, reader.tamper_state
        state, cause = reader.get_status()
        name, is_disarmed = source_state.camera.name, source_state.config.arming_state != "armed"
        is_lights_out, unwatched_message = reader.is_lights_out, _describe_inactive_kinds(source_state.config)
        status = (
            state,
            cause,
            name,
            is_disarmed,
            tamper_state,
            is_lights_out,
            unwatched_message,
            reader.reference_error,
        )
        if status == self._last_statuses.get(reader) or state == "connecting":
            return status
        health = cast(CameraHealth, "offline" if state == "failed" else state)
        if self._published_health.get(source_state.id) != health:
            self._published_health[source_state.id] = health
            change = HealthChange(camera_id=source_state.id, camera_name=name, state=health, cause=cause)
            self._dispatcher.dispatch_event(lambda listener: listener.on_health_changed(change))
        is_silent = is_disarmed or (state == "covered" and is_lights_out)
        message = cause[:1].upper() + cause[1:]
        for kind in _CAMERA_FAULTS:
            self._faults.set_fault(kind, message if kind == state else "", source_state.id, name, is_silent)
        self._faults.set_fault(
            "worker", message if state == "failed" else "", source_state.id, name, is_silent
        )
        self._faults.set_fault("unwatched", unwatched_message, source_state.id, name, is_disarmed)
        low_light_message = (
            "The lights are out, and less can be seen"
            if tamper_state == "dark" and state != "offline"
            else ""
        )
        self._faults.set_fault("dark", low_light_message, source_state.id, name, is_quiet=True)
        if reader.reference_error != self._reference_errors.get(source_state.id, ""):
            self._reference_errors[source_state.id] = reader.reference_error
            self._faults.set_fault("new_view", reader.reference_error, source_state.id, name, is_quiet=True)
        return status

    def _check_notifier(self, notifier: Notifier) -> None:
        fleet_faults = self.window_state.fleet_faults if self.window_state else ()
        if (fault_ids := {fault.id for fault in fleet_faults}) != self._fleet_fault_ids:
            self._fleet_fault_ids = fault_ids
            # On the dispatcher's thread, because the outbox writes to disk.
            self._dispatcher.dispatch_event(
                lambda listener: notifier.set_fleet_faults(fleet_faults) if listener is notifier else None
            )
        kinds = {
            alarm.camera_id: alarm.kind
            for alarm in reversed(self._incident_manager.alarm_queue.alarms)
            if alarm.live
        }
        notifier.set_camera_states(
            CameraSummary(
                camera.source_state.id,
                camera.source_state.camera.name,
                str(status[0]),
                kinds.get(camera.source_state.id),
            )
            for camera, status in self._last_statuses.items()
        )
        error_summary = "; ".join(
            f"{name}: {cause}" for name, cause in notifier.get_delivery_errors().items()
        )
        self._faults.set_fault(
            "notification", error_summary and f"Notifications do not get through. {error_summary}"
        )


def _describe_inactive_kinds(config: SourceConfig) -> str:
    """Return why no enabled kind can raise an alarm; empty if one can."""
    if not config.pipeline_config.active_kinds:
        return "No alarm type is on, so nothing raises an alarm"
    if config.is_awaiting_baseline:
        return "Only the alarm type Unusual is armed, and it is still learning, so nothing raises an alarm"
    return ""
