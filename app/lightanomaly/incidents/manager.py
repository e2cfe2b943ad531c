"""Manages incidents and the alarm queue.

Each change is stored before it is published. While the store is unwritable, changes are buffered in memory.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from lightanomaly.incidents.audit import DELETED, describe_deleted_incident, format_log_subject
from lightanomaly.incidents.dispatcher import EventDispatcher, IncidentChange
from lightanomaly.incidents.handling import AuditedUpdate
from lightanomaly.incidents.models import Incident, IncidentFilter, IncidentUpdate, LogEntry, get_utc_now
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.utils.database import NewerStoreError, StoreError
from lightanomaly.utils.errors import UserError

MAX_ALARM_COUNT = 10_000
"""Capacity of the alarm queue. Lower-priority alarms stay in the store until the queue shrinks."""
MAX_RECENT_COUNT = 100
"""Number of acknowledged incidents kept in memory."""


class AlarmQueueState(NamedTuple):
    """Unacknowledged alarms by priority, recently acknowledged incidents, and a change counter."""

    alarms: tuple[Incident, ...] = ()
    recent: tuple[Incident, ...] = ()
    revision: int = 0


@dataclass
class _ChangeBatch:
    """The changes of one `batch_changes` block that are not yet stored and dispatched."""

    thread_id: int = field(default_factory=threading.get_ident)
    started_at: datetime = field(default_factory=get_utc_now)
    changes: list[tuple[IncidentChange, Incident]] = field(default_factory=list)


class IncidentManager:
    """Creates, updates and deletes incidents. Thread-safe; reading `alarm_queue` never blocks."""

    def __init__(
        self, store: IncidentStore, dispatcher: EventDispatcher, can_send_snapshots: Callable[[str], bool]
    ) -> None:
        """`can_send_snapshots` returns, for a camera ID, whether its snapshots may leave this machine."""
        self._store = store
        self._dispatcher = dispatcher
        self._can_send_snapshots = can_send_snapshots
        self._lock = threading.RLock()
        self._flush_lock = threading.Lock()
        self._cached_incidents: dict[str, Incident] = {}
        self._unsaved_incidents: dict[str, Incident] = {}
        self._unsaved_snapshots: dict[str, bytes] = {}
        self._unsaved_log: deque[LogEntry] = deque(maxlen=10_000)
        self._dispatched_ids: list[str] = []
        self._unacknowledged_since: dict[str, float] = {}
        self._last_number = 0
        self._has_overflowed = False
        self._batch: _ChangeBatch | None = None
        self.alarm_queue = AlarmQueueState()
        self.error_message = ""
        """The store's current write error; empty while it is writable."""
        self.is_restored = True
        """False after `restore_state` has failed, until a retry succeeds."""
        self.is_audit_log_enabled = True
        """False when another engine owns the audit log."""

    def restore_state(self) -> None:
        """Load the previous run's alarms, finalize its clips and dispatch its undispatched incidents."""
        try:
            last_number = self._store.get_last_number()
            undispatched_incidents = self._store.list_undispatched_incidents()
            unfinished_incidents = self._store.list_recording_incidents()
            with self._lock:
                self._load_incidents(is_acknowledged=False)
                self._load_incidents(is_acknowledged=True)
        except NewerStoreError:
            raise
        except StoreError as error:
            # Keep raising alarms; they are buffered in memory until the store opens.
            self.error_message, self.is_restored = str(error), False
            return
        with self._lock:
            self._last_number += last_number
            for key, incident in self._unsaved_incidents.items():
                self._unsaved_incidents[key] = self._cached_incidents[key] = incident.model_copy(
                    update={"number": incident.number + last_number}
                )
            self.error_message, self.is_restored = "", True
            self._publish_alarm_queue()
            for incident in undispatched_incidents:
                self._dispatch_change("raised", incident)
            for incident in unfinished_incidents:
                self.mark_clip_incomplete(incident.id)

    @contextlib.contextmanager
    def batch_changes(self) -> Iterator[None]:
        """Store the block's changes in one transaction and publish them once. Other threads' changes wait."""
        with self._lock:
            if self._batch:
                yield
                return
            self._batch = batch = _ChangeBatch()
            try:
                yield
            finally:
                self._batch = None
                if batch.changes:
                    if not self.error_message and any(incident.live for _, incident in batch.changes):
                        self.flush_pending_writes()
                    self._publish_alarm_queue()
                    for change, incident in batch.changes:
                        self._dispatch_change(change, incident)

    def get_incident(self, incident_id: str) -> Incident | None:
        """Return an incident from memory or the store, or None."""
        return (
            self._cached_incidents.get(incident_id)
            or self._unsaved_incidents.get(incident_id)
            or self._store.get_incident(incident_id)
        )

    def get_snapshot(self, incident_id: str) -> bytes | None:
        """Return the incident's JPEG snapshot, or None if it is missing or unreadable."""
        with contextlib.suppress(StoreError):
            return self._unsaved_snapshots.get(incident_id) or self._store.get_snapshot(incident_id)
        return None

    def create_incident(self, incident: Incident, jpeg: bytes | None) -> Incident:
        """Number, store and dispatch a new incident, and return the numbered copy."""
        with self._lock:
            self._last_number += 1
            incident = incident.model_copy(update={"number": self._last_number})
            if jpeg:
                self._unsaved_snapshots[incident.id] = jpeg
            self._commit_change("raised", incident)
        return incident

    def update_incident(
        self, incident_id: str, update: IncidentUpdate, change: IncidentChange = "updated"
    ) -> Incident | None:
        """Apply `update` and dispatch `change`. Return the new incident, or None if it cannot be loaded."""
        with self._lock:
            try:
                incident = self.get_incident(incident_id)
            except StoreError:
                return None
            if incident:
                incident = incident.model_copy(update=update)
                self._commit_change(change, incident)
            return incident

    def reraise_alarm(
        self, incident_id: str, change: IncidentChange, update: IncidentUpdate | None = None
    ) -> Incident | None:
        """Apply `update` and reset acknowledgement and escalation. Return None if the incident is missing."""
        reset = IncidentUpdate(
            acknowledged_at=None, acknowledged_by="", second_contact_at=None, closed_at=None, closed_by=""
        )
        return self.update_incident(incident_id, reset | (update or IncidentUpdate()), change)

    def update_media(self, incident_id: str, update: IncidentUpdate, jpeg: bytes | None) -> Incident | None:
        """Like `update_incident`, and also replace the snapshot if `jpeg` is given."""
        with self._lock:
            if jpeg:
                self._unsaved_snapshots[incident_id] = jpeg
            if (incident := self.update_incident(incident_id, update)) is None:
                self._unsaved_snapshots.pop(incident_id, None)
            return incident

    def mark_clip_incomplete(self, incident_id: str) -> None:
        """Set the clip state to "partial" if the pre-event video was written, and otherwise to "none"."""
        storage = self._store.clip_storage
        has_clip_file = storage.list_copies(incident_id) or storage.describe_missing_disk()
        self.update_incident(incident_id, IncidentUpdate(clip="partial" if has_clip_file else "none"))

    def acknowledge_incident(self, incident_id: str, actor: str) -> None:
        """Record the first acknowledgement of an incident; later ones are ignored."""
        with self._lock:
            if self._require_incident(incident_id).acknowledged_at is None:
                now = self._batch.started_at if self._batch else get_utc_now()
                update_faults = IncidentUpdate(acknowledged_at=now, acknowledged_by=actor)
                self.update_with_audit(
                    incident_id, update_faults, actor, "acknowledged", change="acknowledged"
                )

    def update_with_audit(
        self,
        incident_id: str,
        update: IncidentUpdate,
        actor: str,
        action: str,
        detail: str = "",
        change: IncidentChange = "updated",
    ) -> None:
        """Apply an operator's `update` and record `actor`, `action` and `detail` in the audit log."""
        with self._lock:
            incident = self._require_incident(incident_id)
            if incident.live:
                self.log_action(actor, action, format_log_subject(incident), detail)
            self.update_incident(incident_id, update, change)

    def apply_audited_update(
        self, incident_id: str, actor: str, build_update: Callable[[Incident], AuditedUpdate | None]
    ) -> None:
        """Atomically apply and log the update that `build_update` derives from the current incident."""
        with self._lock:
            if result := build_update(self._require_incident(incident_id)):
                self.update_with_audit(incident_id, result.update, actor, result.action, result.detail)

    def delete_incident(self, incident_id: str, actor: str) -> None:
        """Delete an incident. Raises UserError if it is locked or missing."""
        with self._lock:
            incident = self._require_incident(incident_id)
            if incident.locked:
                raise UserError("This incident is locked: unlock it first")
            self.flush_pending_writes()  # Keeps the audit log in order.
            subject = format_log_subject(incident)
            entry = LogEntry(
                at=get_utc_now(),
                who=actor,
                action=DELETED,
                subject=subject,
                detail=describe_deleted_incident(incident),
            )
            self._remove_incidents([incident], [entry] if incident.live else [])

    def expire_incidents(self, incident_ids: list[str]) -> int:
        """Delete the listed incidents that are still not exempt from retention, and return their count."""
        with self._lock:
            incidents = [
                incident
                for incident in map(self.get_incident, incident_ids)
                if incident and not incident.is_exempt_from_retention
            ]
            self._remove_incidents(incidents)
        return len(incidents)

    def expire_media(self, incident_ids: list[str]) -> int:
        """Delete the clips and snapshots of the listed incidents, unless they are now locked or genuine."""
        with self._lock:
            incidents = [
                incident.model_copy(update=IncidentUpdate(clip="none"))
                for incident in map(self.get_incident, incident_ids)
                if incident and not (incident.locked or incident.verdict == "real")
                if incident.id not in self._unsaved_incidents
            ]
            if incidents:
                self._store.delete_media(incidents)
                for incident in incidents:
                    if incident.id in self._cached_incidents:
                        self._cached_incidents[incident.id] = incident
                    self._dispatch_change("updated", incident)
                self._publish_alarm_queue()
        return len(incidents)

    def reconcile_with_store(self) -> None:
        """After a repair, save the incidents held in memory again, and load the recovered alarms."""
        with self._lock, contextlib.suppress(StoreError):
            for incident in self._cached_incidents.values():
                if incident.live:
                    self._unsaved_incidents.setdefault(incident.id, incident)
            self._load_incidents(is_acknowledged=False)
            self._publish_alarm_queue()

    def describe_unsaved_incidents(self) -> str:
        """Return a message that names the incidents whose latest state is only in memory, or ""."""
        if not (incidents := list(self._unsaved_incidents.values())):
            return ""
        subjects = "; ".join(map(format_log_subject, incidents))
        return (
            f"Incidents or their changes were not saved ({len(incidents)}): {subjects}. {self.error_message}"
        )

    def escalate_unacknowledged(self, timeout_s: float) -> None:
        """Dispatch "second_contact" for alarms unacknowledged for `timeout_s` of monotonic time."""
        with self.batch_changes():
            for incident_id, since in list(self._unacknowledged_since.items()):
                if time.monotonic() - since >= timeout_s:
                    del self._unacknowledged_since[incident_id]
                    update_faults = IncidentUpdate(second_contact_at=get_utc_now())
                    self.update_incident(incident_id, update_faults, "second_contact")

    def log_action(self, actor: str, action: str, subject: str = "", detail: str = "") -> None:
        """Buffer an audit log entry until the next `flush_pending_writes`."""
        if not self.is_audit_log_enabled:
            return
        self._unsaved_log.append(
            LogEntry(at=get_utc_now(), who=actor, action=action, subject=subject, detail=detail)
        )

    def flush_pending_writes(self) -> None:
        """Write buffered changes. On failure, keep them and set `error_message`."""
        if not self.is_restored or ((batch := self._batch) and batch.thread_id == threading.get_ident()):
            return
        with self._flush_lock:
            dispatched_ids = list(self._dispatched_ids)
            incidents = dict(self._unsaved_incidents)
            entries = list(self._unsaved_log)
            try:
                if incidents:
                    rows = [
                        (incident, self._unsaved_snapshots.get(incident.id))
                        for incident in incidents.values()
                    ]
                    self._store.save_incidents(rows, is_durable=any(jpeg for _, jpeg in rows))
                if dispatched_ids:
                    self._store.mark_dispatched(dispatched_ids)
                if entries:
                    self._store.append_log_entries(entries)
            except StoreError as error:
                self.error_message = str(error)
                return
            self.error_message = ""
            del self._dispatched_ids[: len(dispatched_ids)]
            for _ in entries:
                self._unsaved_log.popleft()
        with self._lock:
            for incident in incidents.values():
                if self._unsaved_incidents.get(incident.id) is incident:
                    del self._unsaved_incidents[incident.id]
                    self._unsaved_snapshots.pop(incident.id, None)

    def _mark_dispatched(self, incident_id: str) -> None:
        self._dispatched_ids.append(incident_id)
        if not self.error_message:
            self.flush_pending_writes()

    def _require_incident(self, incident_id: str) -> Incident:
        if (incident := self.get_incident(incident_id)) is None:
            raise UserError(f"No incident has the ID {incident_id}: it was deleted, or the ID is incomplete")
        return incident

    def _commit_change(self, change: IncidentChange, incident: Incident) -> None:
        with self.batch_changes():
            assert self._batch
            if incident.live:
                self._unsaved_incidents[incident.id] = incident
            if change in ("raised", "stayed_down") and incident.live:
                self._unacknowledged_since[incident.id] = time.monotonic()
            elif incident.acknowledged_at:
                self._unacknowledged_since.pop(incident.id, None)
            self._cached_incidents[incident.id] = incident
            self._batch.changes.append((change, incident))

    def _remove_incidents(self, incidents: list[Incident], log_entries: Sequence[LogEntry] = ()) -> None:
        with self._flush_lock:
            if stored_ids := [incident.id for incident in incidents if incident.live]:
                self._store.delete_incidents(stored_ids, log_entries)
            for incident in incidents:
                for mapping in (
                    self._cached_incidents,
                    self._unsaved_incidents,
                    self._unsaved_snapshots,
                    self._unacknowledged_since,
                ):
                    mapping.pop(incident.id, None)
                self._dispatch_change("deleted", incident)
        self._publish_alarm_queue()

    def _load_incidents(self, is_acknowledged: bool) -> None:
        limit = MAX_RECENT_COUNT if is_acknowledged else MAX_ALARM_COUNT
        # Alarms are loaded per kind, so that newer alarms of another kind cannot displace a fall.
        kind_filters = [()] if is_acknowledged else [(kind,) for kind in self._store.get_kinds()]
        pages = [
            self._store.list_incidents(IncidentFilter(acknowledged=is_acknowledged, kinds=kinds), limit)
            for kinds in kind_filters
        ]
        incidents = [incident for page in pages for incident in page]
        for incident in (incident for incident in incidents if incident.id not in self._unsaved_incidents):
            self._cached_incidents.setdefault(incident.id, incident)
            if not is_acknowledged and not incident.second_contact_at:
                age_s = max(0.0, (get_utc_now() - incident.at).total_seconds())
                self._unacknowledged_since.setdefault(incident.id, time.monotonic() - age_s)
        if not is_acknowledged:
            self._has_overflowed = any(len(page) == limit for page in pages)

    def _publish_alarm_queue(self) -> None:
        if self._has_overflowed and len(self.alarm_queue.alarms) < MAX_ALARM_COUNT / 2:
            with contextlib.suppress(StoreError):
                self._load_incidents(is_acknowledged=False)
        alarms = sorted(
            (incident for incident in self._cached_incidents.values() if not incident.acknowledged_at),
            key=lambda incident: incident.priority_key,
        )
        recent_incidents = sorted(
            (incident for incident in self._cached_incidents.values() if incident.acknowledged_at),
            key=lambda incident: (incident.acknowledged_at, incident.number),
            reverse=True,
        )
        overflow = []
        if len(alarms) > MAX_ALARM_COUNT:
            newest_first = sorted(alarms, key=lambda incident: (incident.priority_key[:2], -incident.number))
            overflow = newest_first[MAX_ALARM_COUNT:]
        self._has_overflowed |= bool(overflow)
        for incident in overflow + recent_incidents[MAX_RECENT_COUNT:]:
            del self._cached_incidents[incident.id]
            if not incident.live:
                self._unsaved_snapshots.pop(incident.id, None)
        cached_alarms = tuple(incident for incident in alarms if incident.id in self._cached_incidents)
        self.alarm_queue = AlarmQueueState(
            cached_alarms, tuple(recent_incidents[:MAX_RECENT_COUNT]), self.alarm_queue.revision + 1
        )

    def _dispatch_change(self, change: IncidentChange, incident: Incident) -> None:
        is_alarm = change in ("raised", "stayed_down", "second_contact")
        jpeg = (
            self.get_snapshot(incident.id)
            if is_alarm and self._can_send_snapshots(incident.camera_id)
            else None
        )

        on_dispatched = (
            partial(self._mark_dispatched, incident.id) if change == "raised" and incident.live else None
        )
        self._dispatcher.dispatch_event(
            lambda listener: listener.on_incident_changed(change, incident, jpeg),
            incident.live,
            on_dispatched,
        )
