"""Converts engine events to notifications and routes them to the subscribed destinations."""

import threading
import time
from collections.abc import Iterable

from lightanomaly.incidents.dispatcher import EventListener, IncidentChange
from lightanomaly.incidents.models import SEVERITY_NAMES, Fault, Incident, get_utc_now
from lightanomaly.notifications.delivery_worker import DeliveryWorker
from lightanomaly.notifications.outbox import Outbox, OutboxEntry
from lightanomaly.notifications.payload import CameraSummary, Notification, NotificationType
from lightanomaly.notifications.routing import covers_camera, is_on_duty, is_subscribed
from lightanomaly.settings import paths
from lightanomaly.settings.schema import NotificationSettings

_NOTIFICATION_TYPE_BY_CHANGE: dict[IncidentChange, NotificationType] = {
    "raised": "incident",
    "stayed_down": "stayed_down",
    "second_contact": "unacknowledged",
    "acknowledged": "acknowledged",
}
_CLOSE_TIMEOUT_S = 2.0
"""Time allowed for the final delivery attempts at shutdown."""


class Notifier(EventListener):
    """Listener that never blocks on the network. With no destination, it uses no thread or file."""

    def __init__(self, settings: NotificationSettings) -> None:
        self._outbox = Outbox(paths.get_data_directory() / "outbox.sqlite3")
        self._workers: dict[str, DeliveryWorker] = {}
        self._settings_lock = threading.Lock()
        self._fleet_faults: dict[str, Fault] = {}
        self.apply_settings(settings)

    def apply_settings(self, settings: NotificationSettings) -> None:
        """Start, update and stop workers. A removed or disabled destination loses its pending entries."""
        with self._settings_lock:
            previous_workers, workers = dict(self._workers), {}
            for destination in (candidate for candidate in settings.destinations if candidate.enabled):
                if worker := previous_workers.pop(destination.name, None):
                    worker.set_destination(destination)
                workers[destination.name] = worker or DeliveryWorker(destination, self._outbox)
            added_workers = [worker for name, worker in workers.items() if name not in self._workers]
            names = {destination.name for destination in settings.destinations}
            self._workers = workers
            for name, worker in previous_workers.items():
                for added_worker in added_workers if name not in names else ():
                    # Only the name differs, so the destination was renamed.
                    if added_worker.destination.model_copy(update={"name": name}) == worker.destination:
                        worker.transfer_entries(added_worker)
                        break
                worker.discard_and_stop()

    def on_incident_changed(self, change: IncidentChange, incident: Incident, snapshot: bytes | None) -> None:
        """Queue a notification if a live incident alarms, escalates or is acknowledged."""
        if change not in _NOTIFICATION_TYPE_BY_CHANGE or not incident.live:
            return
        is_acknowledged = change == "acknowledged"
        notification = Notification(
            # A deterministic ID, because the engine can dispatch a change again after a crash.
            id=f"{incident.id}-{incident.severity}-{_NOTIFICATION_TYPE_BY_CHANGE[change]}",
            type=_NOTIFICATION_TYPE_BY_CHANGE[change],
            at=(is_acknowledged and incident.acknowledged_at) or incident.at,
            camera_id=incident.camera_id,
            camera=incident.camera_name,
            kind=incident.kind,
            incident_id=incident.id,
            score=None if incident.detection_score is None else round(incident.score, 3),
            severity=SEVERITY_NAMES[incident.severity],
            priority=incident.effective_priority,
            zone=incident.zone,
            detail=f"By {incident.acknowledged_by}" if is_acknowledged else "",
        )
        # A follow-up goes to whoever got the alarm, and also to whoever is on duty now.
        start_time = incident.at if change != "second_contact" else None
        times = (start_time, incident.second_contact_at, get_utc_now())
        for worker in self._workers.values():
            destination, is_escalated = worker.destination, incident.second_contact_at is not None
            if is_subscribed(destination, notification, is_escalated) and is_on_duty(destination, times):
                worker.enqueue_entry(OutboxEntry(notification, None if is_acknowledged else snapshot))

    def on_fault_changed(self, fault: Fault, is_active: bool) -> None:
        """Queue a notification unless the fault is quiet."""
        # A notification fault is not sent: it would only grow the failing destination's queue.
        if fault.quiet or fault.kind == "notification":
            return
        notification = Notification(
            type="fault" if is_active else "recovered",
            at=fault.since if is_active else get_utc_now(),
            camera_id=fault.camera_id,
            camera=fault.camera_name or fault.node,
            kind=fault.kind,
            detail=fault.message if is_active else "",
        )
        for worker in self._workers.values():
            is_routed = not fault.cameras or any(
                covers_camera(worker.destination, *camera) for camera in fault.cameras.items()
            )
            if is_routed and is_subscribed(worker.destination, notification):
                worker.enqueue_fault(fault.id, notification)

    def set_fleet_faults(self, faults: Iterable[Fault]) -> None:
        """Notify of changes in a console's node and broker faults, which the affected nodes cannot send."""
        previous_faults, self._fleet_faults = self._fleet_faults, {fault.id: fault for fault in faults}
        for fault_id, fault in (previous_faults | self._fleet_faults).items():
            if (fault_id in previous_faults) != (is_active := fault_id in self._fleet_faults):
                self.on_fault_changed(fault, is_active)

    def set_camera_states(self, cameras: Iterable[CameraSummary]) -> None:
        """Set the camera states that workers publish."""
        summaries = tuple(cameras)
        for worker in self._workers.values():
            worker.cameras = summaries

    def get_delivery_errors(self) -> dict[str, str]:
        """Return the error message of each failing destination by name."""
        errors = {
            name: worker.error_message or self._outbox.error_message for name, worker in self._workers.items()
        }
        return {name: error_message for name, error_message in errors.items() if error_message}

    def close(self) -> None:
        """Stop the workers after one more delivery attempt and close the outbox."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT_S
        for worker in self._workers.values():
            worker.stop()
        for worker in self._workers.values():
            worker.join(max(0.0, deadline - time.monotonic()))
        self._outbox.close()
