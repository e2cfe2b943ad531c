"""Delivers incident, health and fault events to listeners, in order, on one thread per listener."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import Literal

from lightanomaly.incidents.models import Fault, HealthChange, Incident

_CLOSE_TIMEOUT_S = 4.0
_log = logging.getLogger(__name__)

IncidentChange = Literal["raised", "stayed_down", "second_contact", "acknowledged", "updated", "deleted"]
"""The type of an incident event."""


class EventListener:
    """Base class with no-op handlers. Each listener has its own thread, so a slow one delays no alarm."""

    receives_file_incidents = False
    """Whether the listener also receives incidents from files and the demo."""

    def on_incident_changed(self, change: IncidentChange, incident: Incident, snapshot: bytes | None) -> None:
        """Handle a stored change. `snapshot` is a JPEG, or None unless the camera may send snapshots."""

    def on_health_changed(self, change: HealthChange) -> None:
        """Handle a change of a camera's health state."""

    def on_fault_changed(self, fault: Fault, is_active: bool) -> None:
        """Handle a camera or system fault that was raised (`is_active`) or cleared."""

    def close(self) -> None:
        """Release resources. Called after the engine's last event."""


ListenerCall = Callable[[EventListener], None]


class EventDispatcher:
    """Queues each event for every listener without blocking the caller."""

    def __init__(self) -> None:
        self._subscriptions: list[
            tuple[EventListener, queue.SimpleQueue[ListenerCall | None], threading.Thread]
        ] = []

    def add_listener(self, listener: EventListener) -> None:
        """Subscribe a listener and start its thread."""
        call_queue: queue.SimpleQueue[ListenerCall | None] = queue.SimpleQueue()
        thread = threading.Thread(
            target=_run_listener_loop, args=(listener, call_queue), name="listener", daemon=True
        )
        self._subscriptions.append((listener, call_queue, thread))
        thread.start()

    def dispatch_event(
        self, call: ListenerCall, is_live: bool = True, on_dispatched: Callable[[], None] | None = None
    ) -> None:
        """Queue `call` for each listener.

        Args:
            call: Invoked with the listener on the listener's thread.
            is_live: If False, only listeners with `receives_file_incidents` are called.
            on_dispatched: Invoked once, after the last listener has been called.
        """
        call_queues = [
            call_queue
            for listener, call_queue, _ in self._subscriptions
            if is_live or listener.receives_file_incidents
        ]
        remaining_listeners = threading.Semaphore(max(0, len(call_queues) - 1))

        def mark_listener_done(_: EventListener) -> None:
            if on_dispatched and not remaining_listeners.acquire(blocking=False):
                on_dispatched()

        for call_queue in call_queues:
            call_queue.put(call)
            call_queue.put(mark_listener_done)

    def close(self) -> None:
        """Deliver queued events, close the listeners and join their threads within `_CLOSE_TIMEOUT_S`."""
        subscriptions, self._subscriptions = self._subscriptions, []
        deadline = time.monotonic() + _CLOSE_TIMEOUT_S
        for _, call_queue, _ in subscriptions:
            call_queue.put(lambda listener: listener.close())
            call_queue.put(None)
        for _, _, thread in subscriptions:
            thread.join(max(0.0, deadline - time.monotonic()))


def _run_listener_loop(listener: EventListener, call_queue: "queue.SimpleQueue[ListenerCall | None]") -> None:
    while call := call_queue.get():
        try:
            call(listener)
        except Exception:
            _log.exception("%s failed", type(listener).__name__)
