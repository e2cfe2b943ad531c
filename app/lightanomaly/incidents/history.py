"""Read-only interface to stored incident history, for code that must not depend on the store."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from lightanomaly.incidents.models import CameraCoverage, IncidentFilter, LogEntry


class IncidentHistory(Protocol):
    """Queries over this machine's history. They read the disk, so call them off the UI thread."""

    def count_incidents(self, query: IncidentFilter | None = None) -> int:
        """Return the number of stored incidents that match `query`."""

    def list_log_entries(
        self, limit: int = 500, actions: Sequence[str] = (), period: tuple[datetime, datetime] | None = None
    ) -> list[LogEntry]:
        """Return audit log entries, newest first, optionally only of `actions` or within `period`."""

    def get_coverage(self, since: datetime, until: datetime) -> list[CameraCoverage]:
        """Return each camera's monitored time and gaps between `since` and `until`."""

    def get_camera_names(self) -> dict[str, str]:
        """Return the most recent name of each camera that has a stored incident, by camera ID."""

    def get_kinds(self) -> set[str]:
        """Return the kinds of the stored incidents."""
