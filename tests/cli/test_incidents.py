"""The `incidents` command, with and without a running engine."""

import json

from tests.support.incidents import add_incident, store  # noqa: F401
from tests.support.live import start_engine  # noqa: F401
from tests.support.polling import wait_until


def test_running_engine_takes_an_acknowledgement_and_tells_its_listeners(store, start_engine, cli):  # noqa: F811
    for name in "ab":
        add_incident(store, name, acknowledged_at=None)
    engine = start_engine()
    result = cli("incidents", "acknowledge", "missing", "a")
    assert result.returncode == 1 and "missing" in result.stderr
    assert [alarm.id for alarm in engine.get_state().alarms] == ["b"]
    assert wait_until(lambda: engine.listener.get_incidents("acknowledged"))[0].id == "a"
    lines = map(json.loads, cli("incidents", "list", "--json").stdout.splitlines())
    assert [(line["id"], line["camera"], line["kind"], bool(line["acknowledged_at"])) for line in lines] == [
        ("b", "Hall", "fall", False),
        ("a", "Hall", "fall", True),
    ]


def test_acknowledgement_without_an_engine_is_stored_and_logged(store, cli):  # noqa: F811
    add_incident(store, "a", acknowledged_at=None)
    result = cli("incidents", "acknowledge", "a")
    assert result.returncode == 0, result.stderr
    assert store.get_incident("a").acknowledged_at
    assert [entry.action for entry in store.list_log_entries()] == ["acknowledged"]
