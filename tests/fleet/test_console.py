"""Consoles and nodes with real engines and a real broker, in one process."""

import json
import random
from contextlib import ExitStack, closing
from datetime import timedelta

import numpy as np
import pytest

from lightanomaly.access.permissions import PermissionDeniedError
from lightanomaly.fleet import node_state, protocol
from lightanomaly.fleet.node import Node
from lightanomaly.fleet.transport import check_broker_connection
from lightanomaly.incidents.models import Incident, IncidentFilter, get_utc_now
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.api import commands
from lightanomaly.live.engine import Engine
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from lightanomaly.utils.errors import UserError
from lightanomaly.video.encoding import encode_jpeg
from tests.support.mosquitto import MqttSubscriber
from tests.support.operators import add_operators, sign_in
from tests.support.rtsp import find_free_port, wait_until

SNAPSHOT_JPEG = encode_jpeg(np.full((36, 64, 3), 128, np.uint8))
CLIP_BYTES = random.Random(0).randbytes(3 * protocol.CHUNK_BYTES + 17)


def create_incident(name, minutes_ago=0, **overrides):
    incident_time = get_utc_now() - timedelta(minutes=minutes_ago)
    return Incident(
        **{
            "id": name,
            "camera_id": "hall",
            "camera_name": "Hall",
            "kind": "fall",
            "score": 0.9,
            "at": incident_time,
        }
        | overrides
    )


def get_alarm_ids(engine):
    return [alarm.id for alarm in engine.get_state().alarms]


def get_stored_incidents(engine):
    return {incident.id: incident for incident in engine.list_incidents(IncidentFilter(), limit=-1)}


def get_faults(engine, kind):
    return [fault for fault in engine.get_state().faults if fault.kind == kind]


@pytest.fixture
def start_node(use_state_directory, create_fleet_settings):
    """Return a factory of running engines with the given stored incidents and one offline camera."""
    with ExitStack() as stack:

        def create_node(name, *incidents, directory_name=None):
            with use_state_directory(directory_name or name):
                with closing(IncidentStore()) as store:
                    store.save_incidents((incident, SNAPSHOT_JPEG) for incident in incidents)
                    store.clip_directory.mkdir(exist_ok=True)
                    for incident in filter(lambda incident: incident.clip == "whole", incidents):
                        store.build_clip_path(incident.id).write_bytes(CLIP_BYTES)
                source = f"rtsp://me:hunter22@127.0.0.1:{find_free_port()}/hall"
                engine = Engine(SettingsStore())
                engine.add_listener(Node(engine, create_fleet_settings(name)))
                stack.enter_context(engine)
                engine.send_command(commands.SaveCamera(camera=Camera(id="hall", name="Hall", source=source)))
                return engine

        yield create_node


def test_console_merges_alarms_and_history_of_all_nodes(start_node, start_console):
    history = [create_incident(f"old{n}", 1000 - 2 * n, acknowledged_at=get_utc_now()) for n in range(120)]
    start_node("north", *history, create_incident("n1", 1), create_incident("n2", 9, kind="running"))
    start_node(
        "east",
        create_incident("between", 999, acknowledged_at=get_utc_now()),
        create_incident("e1", 5, clip="whole"),
    )
    console = start_console("ann")
    wait_until(lambda: len(get_stored_incidents(console)) == 124)
    assert get_alarm_ids(console) == ["e1", "n1", "n2"]
    assert [i.id for i in console.list_incidents(IncidentFilter(), limit=5, offset=121)] == [
        "old1",
        "between",
        "old0",
    ]
    assert [i.id for i in console.list_incidents(IncidentFilter(camera_ids=("east/hall",)))] == [
        "e1",
        "between",
    ]
    assert wait_until(lambda: console.get_incident_snapshot("old7")) == SNAPSHOT_JPEG
    assert console.get_clip_path("e1").read_bytes() == CLIP_BYTES
    assert console.get_clip_path("n1") is None


def test_commands_propagate_to_node_and_other_console(start_node, start_console):
    node = start_node("north", create_incident("a"), create_incident("b"))
    first_console, second_console = start_console("ann"), start_console("bob")
    wait_until(lambda: len(get_alarm_ids(first_console)) == len(get_alarm_ids(second_console)) == 2)
    first_console.send_command(commands.AcknowledgeIncident(incident_id="a"))
    assert get_alarm_ids(first_console) == ["b"]
    second_console.send_command(commands.SetVerdict(incident_id="a", verdict="false", note="A coat fell"))
    for engine in (node, first_console, second_console):
        wait_until(
            lambda s=engine: get_alarm_ids(s) == ["b"] and get_stored_incidents(s)["a"].note == "A coat fell"
        )
        assert get_stored_incidents(engine)["a"].acknowledged_by.startswith("ann at ")
    second_console.send_command(commands.DeleteIncident(incident_id="b"))
    wait_until(
        lambda: all(
            get_stored_incidents(engine).keys() == {"a"} for engine in (node, first_console, second_console)
        )
    )

    first_console.send_command(
        commands.AcknowledgeFault(fault_id=wait_until(lambda: get_faults(first_console, "offline"))[0].id)
    )
    wait_until(lambda: any(fault.acknowledged for fault in get_faults(second_console, "offline")))
    first_console.send_command(commands.SetArmed(camera_id="north/hall", armed=False))
    wait_until(lambda: second_console.get_state().cameras[0].duty == "disarmed")
    first_console.send_command(commands.SetArmed())
    wait_until(lambda: node.get_state().cameras[0].duty == "armed")


def test_roles_apply_on_the_console_and_on_the_node(start_node, start_console):
    node = start_node("north", create_incident("a", note="Old note"), create_incident("b"))
    console, console_without_accounts = start_console("desk"), start_console("laptop")
    access = console._local_engine.access
    for machine_access in (node.access, access):
        add_operators(machine_access)
    wait_until(lambda: len(get_alarm_ids(console)) == len(get_alarm_ids(console_without_accounts)) == 2)
    console_without_accounts.send_command(commands.DeleteIncident(incident_id="a"))
    wait_until(lambda: node.store.list_log_entries(actions=["was refused"]))

    sign_in(access, "Bob")
    with pytest.raises(PermissionDeniedError):
        console.send_command(commands.SetArmed(camera_id="north/hall", armed=False))
    for text in ("First", "Second"):
        console.send_command(commands.SetVerdict(incident_id="a", added_note=text))
    sign_in(access, "Ada")
    console.send_command(commands.DeleteIncident(incident_id="b"))
    wait_until(lambda: get_stored_incidents(node).keys() == {"a"})
    notes = node.store.get_incident("a").list_notes()
    assert [note.text for note in notes] == ["Old note", "First", "Second"]
    assert notes[-1].header.by.startswith("Bob at ")


def test_rejected_command_is_reported_and_rolled_back(start_node, start_console):
    start_node("north", create_incident("a", locked=True))
    console = start_console("ann")
    wait_until(lambda: get_alarm_ids(console))
    console.send_command(commands.DeleteIncident(incident_id="a"))
    assert "locked" in wait_until(lambda: get_faults(console, "messages"))[0].message
    assert get_alarm_ids(console) == ["a"]
    with pytest.raises(UserError, match="belongs to node north"):
        console.send_command(commands.RemoveCamera(camera_id="north/hall"))


def test_commands_for_offline_node_persist_across_console_restart(start_node, start_console):
    node = start_node(
        "north",
        create_incident("seen"),
        create_incident("worse"),
        create_incident("waiting"),
        create_incident("expired"),
    )
    console = start_console("ann")
    wait_until(lambda: len(get_stored_incidents(console)) == 4)
    node.stop()
    assert "was stopped" in wait_until(lambda: get_faults(console, "node"))[0].message
    with pytest.raises(UserError, match="cannot be reached"):
        console.get_clip_path("seen")
    console.send_command(commands.AcknowledgeIncident(incident_id="seen"))
    console.send_command(commands.AcknowledgeIncident(incident_id="worse"))
    console.close()

    console = start_console("ann")
    assert get_alarm_ids(console) == ["waiting", "expired"]
    node.store.delete_incidents(["expired"])
    node = start_node("north", create_incident("worse", stayed_down=True))
    # The operator acknowledged a fall, and has not yet seen that the person stayed down.
    wait_until(lambda: get_alarm_ids(node) == get_alarm_ids(console) == ["worse", "waiting"])
    wait_until(lambda: not get_faults(console, "node") and "expired" not in get_stored_incidents(console))


def test_offline_node_raises_fault_until_removed(start_node, start_console, monkeypatch):
    node, console = start_node("north"), start_console("ann")
    wait_until(lambda: console.get_state().cameras)
    node.stop()
    console.close()
    monkeypatch.setattr(node_state, "HEARTBEAT_TIMEOUT_S", 0.5)
    console = start_console("ann")
    (fault,) = wait_until(lambda: get_faults(console, "node"))
    assert [(camera.name, camera.state) for camera in console.get_state().cameras] == [("Hall", "offline")]
    console.send_command(commands.AcknowledgeFault(fault_id=fault.id))
    assert get_faults(console, "node")[0].acknowledged
    console.send_command(commands.RemoveCamera(camera_id="north/hall"))
    console.close()
    console = start_console("ann")
    start_node("east")
    assert [camera.node for camera in wait_until(lambda: console.get_state().cameras)] == ["east"]


def test_duplicate_node_name_raises_fault(start_node, start_console):
    start_node("north")
    start_node("north", directory_name="duplicate")
    console = start_console("ann")
    assert "both named north" in wait_until(lambda: get_faults(console, "node"))[0].message


def test_invalid_messages_are_dropped_and_camera_urls_are_not_published(start_node, start_console, mosquitto):
    with closing(MqttSubscriber(mosquitto)) as subscriber:
        node, console = start_node("north", create_incident("a")), start_console("ann")
        wait_until(lambda: get_alarm_ids(console))
        changes = {
            "version": 1,
            "type": "changes",
            "epoch": "e",
            "since": 0,
            "until": 1,
            "latest": 1,
            "deleted": [],
        }
        incident = create_incident("bad").model_dump(mode="json")
        to_console = [
            b"\xff",
            b"[" * 100_000,
            b" " * (protocol.MAX_MESSAGE_BYTES + 1),
            json.dumps(changes | {"incidents": [incident], "version": 2}),
            json.dumps(changes | {"incidents": [incident | {"score": float("nan")}]}),
            json.dumps(changes | {"incidents": [incident | {"id": "../../clip"}]}),
            json.dumps(changes | {"incidents": [incident | {"at": "0001-01-01T00:00:00Z"}]}),
            json.dumps({"type": "gone"}),
        ]
        command = {"do": "set_model", "model": "elsewhere"}
        to_node = [b"{}", json.dumps({"version": 1, "type": "do", "console": "c", "order": command})]
        for topic, payloads in (("node/north/news", to_console), ("ask/north", to_node)):
            for payload in payloads:
                subscriber.client.publish_with_ack(f"lightanomaly/site/{topic}", payload, 30)
        wait_until(lambda: console.dropped_message_count == len(to_console) + len(to_node))
        wait_until(lambda: any("10 messages" in fault.message for fault in get_faults(console, "messages")))
        console.send_command(commands.AcknowledgeIncident(incident_id="a"))
        wait_until(lambda: not get_alarm_ids(node))
        assert get_stored_incidents(console).keys() == {"a"}
        assert not any(b"hunter22" in payload or b"rtsp:" in payload for _, payload in subscriber.messages)


def test_wrong_credentials_raise_broker_fault(create_fleet_settings, start_console, tmp_path):
    check_broker_connection(create_fleet_settings("console"))
    (tmp_path / "password.txt").write_text("mistyped")
    with pytest.raises(UserError, match="wrong user name or password"):
        check_broker_connection(create_fleet_settings("console"))
    console = start_console("ann")
    assert "wrong user name or password" in wait_until(lambda: get_faults(console, "broker"))[0].message


def test_node_logs_publish_denied_by_broker_acl(create_fleet_settings, caplog):
    with Engine(SettingsStore()) as engine:
        engine.add_listener(
            node := Node(engine, create_fleet_settings("north").model_copy(update={"node": "east"}))
        )
        node.start()
        wait_until(lambda: "let this login be the node east" in caplog.text)


def test_console_sets_rules_of_one_kind_and_orders_alarms_by_priority(start_node, start_console):
    node = start_node(
        "north",
        create_incident("fight", 9, kind="violence"),
        create_incident("door", 5, kind="intrusion", priority="highest"),
        create_incident("fall", 1),
    )
    console = start_console("ann")
    wait_until(lambda: get_alarm_ids(console) == ["fall", "door", "fight"])
    (initial_camera,) = wait_until(lambda: console.get_state().cameras)
    settings = initial_camera.watch.replace_rule("violence", sensitivity="lowest")
    console.send_command(commands.ConfigureDetection(camera_id="north/hall", watch=settings))
    console.send_command(commands.SnoozeKind(camera_id="north/hall", kind="violence"))
    snoozed_camera = wait_until(lambda: (camera := console.get_state().cameras[0]).kind_snoozed_s and camera)
    assert (snoozed_camera.duty, snoozed_camera.kind_duty["fall"], snoozed_camera.kind_duty["violence"]) == (
        "armed",
        "armed",
        "snoozed",
    )
    assert snoozed_camera.watch == settings == node.settings.current.find_camera("hall").watch
    assert snoozed_camera.thresholds["fall"] == initial_camera.thresholds["fall"]
    assert snoozed_camera.thresholds["violence"] > initial_camera.thresholds["violence"]
