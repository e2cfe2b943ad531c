"""Property test of incremental synchronization from a node's change log."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.fleet import change_log, protocol
from lightanomaly.incidents.models import Incident, get_utc_now

OPERATION_SEQUENCES = st.lists(
    st.tuples(st.integers(0, 15), st.sampled_from(["raise", "acknowledge", "delete", "sync"])), max_size=80
)


@given(OPERATION_SEQUENCES)
def test_intermittent_sync_keeps_all_alarms_and_no_deleted_incident(steps):
    node, expected, console, epoch, cursor = change_log.ChangeLog([]), {}, {}, "", 0
    with mock.patch.multiple(change_log, MAX_ACKNOWLEDGED_COUNT=2, MAX_INCIDENTS_PER_MESSAGE=3):
        for number, operation in [*steps, (0, "sync")]:
            key = str(number)
            if operation == "sync":
                if epoch != node.epoch:
                    console, epoch, cursor = {}, node.epoch, 0
                while cursor < node.latest_sequence:
                    changes = protocol.decode_message(
                        protocol.encode_message(node.get_changes(cursor)), protocol.NODE_MESSAGE_ADAPTER
                    )
                    console = {k: v for k, v in console.items() if k not in changes.deleted}
                    console |= {incident.id: incident for incident in changes.incidents}
                    cursor = changes.until
                continue
            acknowledged_at = get_utc_now() if operation == "acknowledge" else None
            incident = Incident(
                id=key, camera_id="c", camera_name="C", kind="fall", score=1, acknowledged_at=acknowledged_at
            )
            expected[key] = None if operation == "delete" else incident
            node.record_change(key, expected[key])
    assert all(expected[key] == incident for key, incident in console.items())
    assert {
        key for key, incident in expected.items() if incident and not incident.acknowledged_at
    } <= console.keys()
