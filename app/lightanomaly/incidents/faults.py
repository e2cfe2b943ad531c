"""Tracks the active camera and system faults."""

import threading

from lightanomaly.incidents.audit import SYSTEM_ACTOR
from lightanomaly.incidents.dispatcher import EventDispatcher
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.models import Fault, FaultKind


class FaultRegistry:
    """Active faults by camera and kind. Thread-safe; reading `active_faults` never blocks."""

    def __init__(self, incident_manager: IncidentManager, dispatcher: EventDispatcher) -> None:
        self._incident_manager, self._dispatcher = incident_manager, dispatcher
        self._lock = threading.Lock()
        self._faults: dict[tuple[str, FaultKind, str], Fault] = {}
        self.active_faults: tuple[Fault, ...] = ()

    def set_fault(
        self,
        kind: FaultKind,
        message: str,
        camera_id: str = "",
        camera_name: str = "",
        is_quiet: bool = False,
        topic: str = "",
        cameras: dict[str, str] | None = None,
    ) -> None:
        """Raise, update or clear a fault.

        An empty `message` clears it. An active fault is updated without a new event, unless it changes from
        quiet to audible.
        """
        with self._lock:
            key = (camera_id, kind, topic)
            existing_fault = self._faults.get(key)
            if not message:
                if existing_fault:
                    self._clear_fault(key)
            elif not existing_fault or (existing_fault.quiet and not is_quiet):
                fault = Fault(
                    kind=kind,
                    camera_id=camera_id,
                    camera_name=camera_name,
                    message=message,
                    quiet=is_quiet,
                    topic=topic,
                    cameras=cameras or {},
                )
                self._store_fault(key, fault)
                self._incident_manager.log_action(SYSTEM_ACTOR, f"fault: {kind}", camera_name, message)
                self._dispatcher.dispatch_event(lambda listener: listener.on_fault_changed(fault, True))
            elif (existing_fault.message, existing_fault.camera_name, existing_fault.quiet) != (
                message,
                camera_name,
                is_quiet,
            ):
                updated_fields = {"message": message, "camera_name": camera_name, "quiet": is_quiet}
                self._store_fault(key, existing_fault.model_copy(update=updated_fields))

    def acknowledge_fault(self, fault_id: str, actor: str) -> Fault | None:
        """Mark a fault as acknowledged and return it, or None if it is not active."""
        with self._lock:
            for key, fault in self._faults.items():
                if fault.id == fault_id:
                    self._incident_manager.log_action(
                        actor, f"acknowledged fault: {fault.kind}", fault.camera_name
                    )
                    self._store_fault(key, fault.model_copy(update={"acknowledged": True}))
                    if fault.is_one_shot:
                        self._clear_fault(key)
                    return fault
        return None

    def clear_camera_faults(self, camera_id: str) -> None:
        """Clear all faults of one camera."""
        with self._lock:
            for key in [key for key in self._faults if key[0] == camera_id]:
                self._clear_fault(key)

    def _store_fault(self, key: tuple[str, FaultKind, str], fault: Fault) -> None:
        self._faults[key] = fault
        self.active_faults = tuple(sorted(self._faults.values(), key=lambda item: item.quiet))

    def _clear_fault(self, key: tuple[str, FaultKind, str]) -> None:
        fault = self._faults.pop(key)
        self.active_faults = tuple(item for item in self.active_faults if item is not fault)
        if not fault.is_one_shot:
            self._incident_manager.log_action(SYSTEM_ACTOR, f"fault over: {fault.kind}", fault.camera_name)
        self._dispatcher.dispatch_event(lambda listener: listener.on_fault_changed(fault, False))
