"""Merges live incidents and recording events into one list, newest first."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from lightanomaly.incidents.history import IncidentHistory
from lightanomaly.incidents.models import Incident, IncidentFilter, Verdict
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.review.event_store import RecordingEvent, RecordingEventStore
from lightanomaly.review.library import Library

_FIRST_PAGE_SIZE, _MAX_PAGE_SIZE = 100, 20_000
"""Page sizes double from a small first page, which displays quickly, up to a bound on memory use."""


class IncidentSource(Protocol):
    """The subset of `EngineInterface` that event lists and reports use."""

    def list_incidents(self, query: IncidentFilter, limit: int = 200, offset: int = 0) -> list[Incident]:
        """Return one page of the incidents that match `query`, newest first."""

    def get_incident_snapshot(self, incident_id: str) -> bytes | None:
        """Return the JPEG snapshot of an incident, or None."""


class StoredIncidentSource:
    """An `IncidentSource` that reads the store directly, for commands that run without an engine."""

    def __init__(self, store: IncidentStore) -> None:
        self._store = store

    def list_incidents(self, query: IncidentFilter, limit: int = 200, offset: int = 0) -> list[Incident]:
        """Return one page of the stored incidents that match `query`."""
        return self._store.list_incidents(query, limit, offset)

    def get_incident_snapshot(self, incident_id: str) -> bytes | None:
        """Return the stored JPEG snapshot of an incident, or None."""
        return self._store.get_snapshot(incident_id)


@dataclass(frozen=True, slots=True)
class EventListItem:
    """A live incident or a recording event, with the fields that lists display and sort by."""

    event: Incident | RecordingEvent
    camera_name: str
    timestamp: float | None
    sort_timestamp: float = 0.0

    @classmethod
    def from_event(cls, event: Incident | RecordingEvent, sort_timestamp: float = 0.0) -> "EventListItem":
        """Wrap `event`. `sort_timestamp` applies to recording events; an incident sorts by its own time."""
        if isinstance(event, RecordingEvent):
            return cls(event, event.camera_name, event.timestamp, sort_timestamp)
        camera_name = f"{event.camera_name} ({event.node})" if event.node else event.camera_name
        return cls(event, camera_name, event.at.timestamp(), event.at.timestamp())

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def verdict(self) -> Verdict | None:
        return self.event.verdict

    @property
    def score(self) -> float | None:
        """The model's score, or None if an operator marked or saved the event."""
        return self.event.detection_score if isinstance(self.event, Incident) else self.event.score

    @property
    def origin(self) -> str:
        """`live`, `scan` or `mark`."""
        if isinstance(self.event, Incident):
            return "live"
        return "mark" if self.event.is_mark else "scan"

    @property
    def acknowledged_after_s(self) -> float | None:
        """Delay from alarm to acknowledgement, or None if the event was not acknowledged."""
        if isinstance(self.event, Incident) and self.event.acknowledged_at:
            return max(0.0, (self.event.acknowledged_at - self.event.at).total_seconds())
        return None


def iter_event_items(
    incident_source: IncidentSource | None, event_store: RecordingEventStore | None, query: IncidentFilter
) -> Iterator[EventListItem]:
    """Yield the events that match `query`, newest first. Pages are read lazily."""
    sources = []
    if incident_source:
        sources.append(
            _iter_pages(
                lambda *page: [
                    EventListItem.from_event(row_event)
                    for row_event in incident_source.list_incidents(query, *page)
                ]
            )
        )
    if event_store:
        sources.append(
            _iter_pages(
                lambda *page: [
                    EventListItem.from_event(row_event, timestamp)
                    for timestamp, row_event in event_store.query_events(query, *page)
                ]
            )
        )
    return heapq.merge(*sources, key=lambda item: -item.sort_timestamp)


def list_filter_choices(history: IncidentHistory, library: Library) -> tuple[dict[str, str], list[str]]:
    """Return the camera names by id, and the kinds, that the list can be filtered by."""
    cameras = history.get_camera_names()
    cameras |= {
        recording.camera_id: f"{recording.camera_name} (recording)" for recording in library.recordings
    }
    return cameras, sorted({*history.get_kinds(), *library.event_store.list_kinds()})


def _iter_pages(read_page: Callable[[int, int], list[EventListItem]]) -> Iterator[EventListItem]:
    seen_ids: set[str] = set()
    offset = 0
    for page_index in count():
        page = read_page(limit := min(_FIRST_PAGE_SIZE << page_index, _MAX_PAGE_SIZE), offset)
        # Concurrent inserts shift the offsets, so a page may repeat the end of the previous one.
        yield from (item for item in page if item.id not in seen_ids)
        seen_ids, offset = seen_ids | {item.id for item in page}, offset + limit
        if len(page) < limit:
            return
