"""An incident store with sample incidents. Import the `store` fixture."""

from datetime import timedelta

import pytest

from lightanomaly.incidents.models import Incident, get_utc_now
from lightanomaly.incidents.store import IncidentStore


@pytest.fixture
def store():
    """An empty incident store."""
    yield (store := IncidentStore())
    store.close()


def add_incident(store, name, days_ago=0, clip_bytes=0, jpeg=b"jpeg", **fields):
    """Store an acknowledged fall with the ID `name`; `fields` override the defaults."""
    fields = {"camera_id": "hall", "kind": "fall", "acknowledged_at": get_utc_now(), **fields}
    incident_time = get_utc_now() - timedelta(days=days_ago)
    store.save_incidents(
        [(Incident(id=name, camera_name="Hall", score=0.9, at=incident_time, **fields), jpeg)]
    )
    if clip_bytes:
        store.clip_directory.mkdir(exist_ok=True)
        store.build_clip_path(name).write_bytes(bytes(clip_bytes))
