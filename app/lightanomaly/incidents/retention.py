"""Enforces the age and size limits on incidents, oldest first."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field

from lightanomaly.incidents.audit import DELETED, DELETED_VIDEO, RETENTION_ACTOR
from lightanomaly.incidents.manager import IncidentManager
from lightanomaly.incidents.retention_clock import DAY_S, MAX_CREDITED_GAP_S, RetentionClock
from lightanomaly.incidents.store import IncidentStore, RetentionCandidate
from lightanomaly.settings.schema import RetentionSettings
from lightanomaly.utils.database import StoreError

_BATCH_SIZE = 50
"""Incidents changed per lock acquisition; bounds the delay of a concurrent alarm."""


@dataclass
class RetentionResult:
    """What one pass did, and what it could not do."""

    deleted_count: int = 0
    stripped_count: int = 0
    """Unacknowledged incidents that lost their clip and snapshot to the size limit."""
    deferred_count: int = 0
    """Incidents that are expired by the wall clock, but not by the retention clock."""
    error_messages: list[str] = field(default_factory=list)


def apply_retention(
    store: IncidentStore,
    incident_manager: IncidentManager,
    limits: RetentionSettings,
    clock: RetentionClock,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> RetentionResult:
    """Enforce `limits`. Raises StoreError if the database cannot be used."""
    store.finish_deletions()
    retention_pass = _RetentionPass(store, incident_manager, limits, clock, is_cancelled)
    try:
        retention_pass.enforce_age_limit()
        retention_pass.enforce_size_limit()
    finally:
        result = retention_pass.result
        for count, action in (
            (result.deleted_count, DELETED),
            (result.stripped_count, DELETED_VIDEO),
        ):
            if count:
                incident_manager.log_action(RETENTION_ACTOR, action, f"{count} incident{'s' * (count > 1)}")
    store.coverage_store.delete_history(
        clock.get_cutoff(2 * DAY_S), clock.get_cutoff(max(limits.days, 400) * DAY_S)
    )
    return result


class _RetentionPass:
    """The state of one pass. An orphan clip is a candidate too, dated by its modification time."""

    def __init__(
        self,
        store: IncidentStore,
        incident_manager: IncidentManager,
        limits: RetentionSettings,
        clock: RetentionClock,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._store, self._incident_manager, self._limits = store, incident_manager, limits
        self._clock, self._is_cancelled = clock, is_cancelled
        self.result = RetentionResult()
        clip_stats = {path.stem: status for path, status in store.clip_storage.iter_files()}
        self._is_disk_missing = bool(store.clip_storage.describe_missing_disk())
        self._clip_sizes = {key: file_stat.st_size for key, file_stat in clip_stats.items()}
        self._clip_bytes = sum(self._clip_sizes.values())
        self._orphan_ids = clip_stats.keys() - store.get_all_incident_ids()
        orphans = sorted(
            (RetentionCandidate(key, clip_stats[key].st_mtime, 0, True) for key in self._orphan_ids),
            key=lambda candidate: candidate.timestamp,
        )
        self._candidates = list(
            heapq.merge(store.list_retention_candidates(), orphans, key=lambda item: item.timestamp)
        )

    def enforce_age_limit(self) -> None:
        """Delete the acknowledged incidents that are older than the limit."""
        max_age_s, expired_items, remaining_items = self._limits.days * DAY_S, [], []
        for candidate in self._candidates:
            if candidate.is_acknowledged and self._clock.get_age_s(candidate.timestamp) > max_age_s:
                expired_items.append(candidate)
                continue
            remaining_items.append(candidate)
            wall_age_s = self._clock.get_wall_time() - candidate.timestamp
            self.result.deferred_count += (
                candidate.is_acknowledged and wall_age_s > max_age_s + MAX_CREDITED_GAP_S
            )
        self._candidates = remaining_items
        for start in range(0, len(expired_items), _BATCH_SIZE):
            self._remove_batch(expired_items[start : start + _BATCH_SIZE])

    def enforce_size_limit(self) -> None:
        """Free space, oldest first. If the limit is out of reach, the last day is kept."""
        candidates = [
            item for item in self._candidates if item.is_acknowledged or self._get_media_bytes(item)
        ]
        if sum(map(self._get_media_bytes, candidates)) < self._get_excess_bytes():
            candidates = [item for item in candidates if self._clock.get_age_s(item.timestamp) > DAY_S]
        candidates.reverse()
        while candidates and (excess_bytes := self._get_excess_bytes()) > 0:
            batch: list[RetentionCandidate] = []
            while candidates and excess_bytes > 0 and len(batch) < _BATCH_SIZE:
                batch.append(candidates.pop())
                excess_bytes -= self._get_media_bytes(batch[-1])
            self._remove_batch(batch)
        if (excess_bytes := self._get_excess_bytes()) > 0 and not self._is_cancelled():
            self.result.error_messages.append(
                f"Incidents use {self._limits.max_gb + excess_bytes / 1e9:.3g} GB, over the limit of "
                f"{self._limits.max_gb:g} GB. What remains is locked, genuine, from the last day, or the "
                "record of an unacknowledged alarm: export and delete incidents, or raise the limit"
            )

    def _get_media_bytes(self, candidate: RetentionCandidate) -> int:
        return self._clip_sizes.get(candidate.id, 0) + candidate.snapshot_bytes

    def _get_excess_bytes(self) -> float:
        return self._clip_bytes + self._store.get_database_size_bytes() - self._limits.max_gb * 1e9

    def _remove_batch(self, batch: list[RetentionCandidate]) -> None:
        if self._is_cancelled():
            return
        try:
            self._remove_candidates(batch)
        except (StoreError, OSError) as error:
            if len(batch) > 1:  # One clip that cannot be deleted must not protect the others.
                for candidate in batch:
                    self._remove_batch([candidate])
            elif not (self.result.error_messages or self._is_disk_missing):  # That has its own fault.
                self.result.error_messages.append(f"Retention cannot delete an incident: {error}")

    def _remove_candidates(self, batch: list[RetentionCandidate]) -> None:
        stored_candidates = [candidate for candidate in batch if candidate.id not in self._orphan_ids]
        try:
            self.result.deleted_count += self._incident_manager.expire_incidents(
                [candidate.id for candidate in stored_candidates if candidate.is_acknowledged]
            )
            self.result.stripped_count += self._incident_manager.expire_media(
                [candidate.id for candidate in stored_candidates if not candidate.is_acknowledged]
            )
            for candidate in batch:
                if candidate.id in self._orphan_ids and not self._incident_manager.get_incident(candidate.id):
                    for path in self._store.clip_storage.list_copies(candidate.id):
                        path.unlink(missing_ok=True)
        finally:
            for candidate in batch:
                if not self._store.clip_storage.list_copies(candidate.id):
                    self._clip_bytes -= self._clip_sizes.pop(candidate.id, 0)
