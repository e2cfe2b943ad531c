"""Delivers one destination's notifications in order, retrying with exponential backoff."""

import logging
import threading
import time
from collections.abc import Sequence

from lightanomaly.incidents.models import get_utc_now
from lightanomaly.notifications.apprise_channel import AppriseChannel
from lightanomaly.notifications.channels import NotificationChannel
from lightanomaly.notifications.outbox import Outbox, OutboxEntry
from lightanomaly.notifications.payload import CameraSummary, DeliveryError, Notification
from lightanomaly.notifications.routing import is_on_duty
from lightanomaly.notifications.urls import get_destination_url
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.errors import UserError

MAX_PENDING_COUNT = 1000
"""Queue capacity per destination. On overflow, the oldest non-alarm entry is evicted first."""
_MAX_BACKOFF_S = 60.0
_log = logging.getLogger(__name__)


def open_channel(destination: Destination, is_persistent: bool) -> NotificationChannel:
    """Create the destination's channel. With `is_persistent`, an MQTT channel also publishes availability."""
    url = get_destination_url(destination)
    if destination.kind == "mqtt":
        from lightanomaly.notifications.mqtt_channel import MqttChannel

        return MqttChannel(destination, url, is_persistent)
    if destination.kind == "webhook":
        from lightanomaly.notifications.webhook_channel import WebhookChannel

        return WebhookChannel(destination, url)
    return AppriseChannel(url)


class DeliveryWorker:
    """Delivery thread and pending queue of one destination."""

    def __init__(self, destination: Destination, outbox: Outbox) -> None:
        self.destination = destination
        self.cameras: Sequence[CameraSummary] | None = None
        self._delivery_error = self._state_publish_error = ""
        self._outbox = outbox
        self._pending_entries = outbox.list_entries(destination.name)
        entries_by_id = {entry.notification.id: entry for entry in self._pending_entries}
        for notification_id, recipient in outbox.list_deliveries(destination.name):
            if entry := entries_by_id.get(notification_id):
                entry.delivered_recipients.add(recipient)
        self._deferred_faults: dict[str, Notification] = {}
        """Active faults that began outside the destination's hours, by fault ID."""
        self._lock = threading.Lock()
        self._wake_event = threading.Event()
        self._is_stopping = False
        self._channel: NotificationChannel | None = None
        self._thread = threading.Thread(target=self._run_delivery_loop, name="notify", daemon=True)
        self._thread.start()

    @property
    def error_message(self) -> str:
        """Set after three failed attempts for one notification, or a long broker disconnect."""
        return self._delivery_error or self._state_publish_error

    def enqueue_entry(self, entry: OutboxEntry) -> None:
        """Persist and queue an entry, unless its notification ID is already pending."""
        if any(other.notification.id == entry.notification.id for other in self._pending_entries):
            return
        self._outbox.add_entry(self.destination.name, entry)
        for recipient in list(entry.delivered_recipients):
            self._outbox.add_delivery(self.destination.name, entry, recipient)
        with self._lock:
            self._pending_entries.append(entry)
            # Evict alarms last.
            evicted_entry = (
                min(self._pending_entries, key=_is_alarm)
                if len(self._pending_entries) > MAX_PENDING_COUNT
                else None
            )
        if evicted_entry:
            _log.warning(
                "%s: queue is full, dropped: %s", self.destination.name, evicted_entry.notification.title
            )
            self._remove_entry(evicted_entry)
        self._wake_event.set()

    def enqueue_fault(self, fault_id: str, notification: Notification) -> None:
        """Queue a fault or its recovery. A fault outside the destination's hours waits for them."""
        if notification.type == "fault" and not is_on_duty(self.destination, [get_utc_now()]):
            self._deferred_faults[fault_id] = notification
        elif not self._deferred_faults.pop(fault_id, None) or notification.type == "fault":
            self.enqueue_entry(OutboxEntry(notification))

    def transfer_entries(self, other: "DeliveryWorker") -> None:
        """Queue this worker's undelivered notifications on `other`."""
        other._deferred_faults |= self._deferred_faults
        for entry in list(self._pending_entries):
            other.enqueue_entry(entry)

    def set_destination(self, destination: Destination) -> None:
        """Replace the destination and reopen the channel, which rereads the URL from the secret store."""
        self.destination = destination.model_copy()
        self._wake_event.set()

    def stop(self) -> None:
        """Request shutdown after one more attempt. Undelivered entries remain in the outbox."""
        self._is_stopping = True
        self._wake_event.set()

    def discard_and_stop(self) -> None:
        """Delete all pending entries and request shutdown."""
        with self._lock:
            self._pending_entries.clear()
            self._deferred_faults.clear()
        self._outbox.delete_entries(self.destination.name)
        self.cameras = ()  # The final pass clears the retained MQTT topics.
        self.stop()

    def join(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the thread to exit."""
        self._thread.join(timeout_s)

    def _run_delivery_loop(self) -> None:
        backoff_s = 1.0
        next_attempt_time = 0.0
        channel_destination = None
        is_final_pass = False
        while not is_final_pass:
            self._release_deferred_faults()
            was_signaled = self._wake_event.is_set()
            self._wake_event.clear()
            is_final_pass = self._is_stopping
            if channel_destination is not self.destination:
                channel_destination = self.destination
                self._close_channel()
            if was_signaled or time.monotonic() >= next_attempt_time:
                backoff_s = 1.0 if self._deliver_pending() else min(2 * backoff_s, _MAX_BACKOFF_S)
                next_attempt_time = time.monotonic() + backoff_s / 2
            self._publish_camera_states()
            if not is_final_pass:
                self._wake_event.wait(1)
        self._close_channel()

    def _release_deferred_faults(self) -> None:
        if self._deferred_faults and is_on_duty(self.destination, [get_utc_now()]):
            for fault_id in list(self._deferred_faults):
                if notification := self._deferred_faults.pop(fault_id, None):
                    self.enqueue_entry(OutboxEntry(notification))

    def _publish_camera_states(self) -> None:
        try:
            if self._channel and self.cameras is not None:
                self._channel.publish_camera_states(self.cameras)
            self._state_publish_error = ""
        except Exception as error:
            self._state_publish_error = _describe_error(error)

    def _close_channel(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _deliver_pending(self) -> bool:
        try:
            self._channel = self._channel or open_channel(self.destination, is_persistent=True)
        except Exception as error:
            self._delivery_error = _describe_error(error)
            return False
        with self._lock:
            queue = list(self._pending_entries)
        while queue:
            if self._attempt_delivery(self._channel, queue.pop(0)):
                continue
            # The server may reject only this entry, so try another to avoid head-of-line blocking.
            other = min(queue, key=_get_retry_priority, default=None)
            if other is None or not self._attempt_delivery(self._channel, other):
                return False
            queue.remove(other)
        if not any(entry.attempt_count for entry in list(self._pending_entries)):
            self._delivery_error = ""
            return True
        return False

    def _attempt_delivery(self, channel: NotificationChannel, entry: OutboxEntry) -> bool:
        """Send `entry` to its remaining recipients, and return whether any of them accepted it."""
        if entry not in self._pending_entries:
            return True
        recipients = entry.delivered_recipients
        previous_recipients = set(recipients)
        try:
            if snapshot_error := channel.send_notification(entry.notification, entry.snapshot, recipients):
                _log.warning("%s: delivered without the snapshot: %s", self.destination.name, snapshot_error)
        except Exception as error:
            for recipient in recipients - previous_recipients:
                self._outbox.add_delivery(self.destination.name, entry, recipient)
            entry.attempt_count += 1
            if entry.attempt_count == 1:
                _log.warning("%s: not delivered yet: %s", self.destination.name, _describe_error(error))
            if entry.attempt_count >= 3:
                self._delivery_error = _describe_error(error)
            return recipients != previous_recipients
        self._remove_entry(entry)
        return True

    def _remove_entry(self, entry: OutboxEntry) -> None:
        with self._lock:
            self._pending_entries = [other for other in self._pending_entries if other is not entry]
        self._outbox.remove_entry(self.destination.name, entry)


def _is_alarm(entry: OutboxEntry) -> bool:
    return entry.notification.type in ("incident", "stayed_down", "unacknowledged")


def _get_retry_priority(entry: OutboxEntry) -> tuple[bool, int, bool]:
    """Return a sort key that puts entries which no recipient has yet before partly delivered ones."""
    return bool(entry.delivered_recipients), entry.attempt_count, not _is_alarm(entry)


def _describe_error(error: Exception) -> str:
    """Return a safe message. Unexpected errors give only their type, since their text can contain the URL."""
    return (
        str(error)
        if isinstance(error, DeliveryError | UserError)
        else f"it failed with {type(error).__name__}"
    )
