"""Failover of a site of real processes: three `monitor` nodes on RTSP cameras, two windows and a broker.

The nodes run a fake pipeline that raises an alarm every five seconds.
"""

import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import av
import pytest

from lightanomaly.fleet.replica_store import ReplicaStore
from lightanomaly.incidents.models import IncidentFilter
from lightanomaly.incidents.store import IncidentStore
from lightanomaly.live.api import commands
from lightanomaly.settings.schema import Camera
from lightanomaly.settings.store import SettingsStore
from tests.support.fake_pipeline import create_fake_model, create_marker_clip
from tests.support.onvif_device import start_server
from tests.support.rtsp import wait_until

NODE_NAMES = ("north", "east", "south")
TIMEOUT_S = 120


class PartitionProxy(socketserver.ThreadingTCPServer):
    """TCP proxy to the broker. While `is_partitioned` is set, it discards data and keeps connections open."""

    daemon_threads = True

    def __init__(self, port):
        self.is_partitioned = False
        proxy = self

        class Relay(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
                    other, is_broken = {upstream: self.request, self.request: upstream}, False
                    while data := (end := select.select(other, [], [])[0][0]).recv(65_536):
                        if not (is_broken := is_broken or proxy.is_partitioned):
                            other[end].sendall(data)

        super().__init__(("127.0.0.1", 0), Relay)


@pytest.fixture
def launch_process(tmp_path):
    with ExitStack() as stack:

        def start_process(name):
            arguments = (
                ["tests.support.fake_pipeline", "monitor", "--json"]
                if name in NODE_NAMES
                else ["lightanomaly"]
            )
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"LIGHTANOMALY_HOME": str(tmp_path / name)},
                stdout=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield start_process


@pytest.mark.timeout(600)
def test_incidents_arrive_exactly_once_after_each_component_fails(
    tmp_path, rtsp, mosquitto, use_state_directory, create_fleet_settings, start_console, launch_process
):
    proxy = start_server(PartitionProxy(mosquitto.port))
    camera = rtsp.add_camera(
        "hall", create_marker_clip(tmp_path / "fall.mp4", [(1, 1.5)], seconds=5, rate=10)
    )
    hall_camera = Camera(id="hall", name="Hall", source=camera.url).model_dump()
    for name in (*NODE_NAMES, "window1", "window2"):
        with use_state_directory(name):
            port = proxy.server_address[1] if name == "south" else None
            fleet = dict(create_fleet_settings(name if name in NODE_NAMES else "console", port))
            model = create_fake_model().manifest.name
            SettingsStore().update_values(
                fleet=fleet, model=model, cameras=[hall_camera] * (name in NODE_NAMES)
            )
    processes = {name: launch_process(name) for name in (*NODE_NAMES, "window1", "window2")}
    console = start_console("ann")

    def wait_for_condition(condition):
        return wait_until(condition, TIMEOUT_S)

    def get_offline_nodes():
        return {fault.node for fault in console.get_state().faults if fault.kind in ("node", "broker")}

    def get_streaming_nodes():
        return {c.node for c in console.get_state().cameras if c.state in ("live", "overloaded")}

    def get_stored_incidents(name):
        store = (
            IncidentStore(tmp_path / name)
            if name in NODE_NAMES
            else ReplicaStore(tmp_path / name / "fleet/site")
        )
        with closing(store):
            return sorted((i.id, bool(i.acknowledged_at), i.verdict) for i in store.list_incidents(limit=-1))

    wait_for_condition(lambda: {alarm.node for alarm in console.get_state().alarms} == set(NODE_NAMES))
    assert wait_for_condition(lambda: console.get_preview("north/hall", 320)).rgb.std() > 10
    wait_for_condition(
        lambda: (
            console.get_score_history("north/hall").times
            and console.get_input_preview("north/hall").sg3i is not None
        )
    )
    alarm_with_clip = wait_for_condition(
        lambda: [alarm for alarm in console.get_state().alarms if alarm.clip in ("whole", "partial")]
    )[0]
    with av.open(console.get_clip_path(alarm_with_clip.id)) as clip:
        assert next(clip.decode(video=0)).width == 320

    for name in NODE_NAMES:
        processes[name].kill()
        wait_for_condition(lambda name=name: get_offline_nodes() == {name})
        assert name not in get_streaming_nodes()
        wait_for_condition(lambda name=name: console.get_preview(f"{name}/hall", 160) is None)
        processes[name] = launch_process(name)
        wait_for_condition(lambda: not get_offline_nodes() and get_streaming_nodes() == set(NODE_NAMES))

    proxy.is_partitioned, previous_count = True, len(get_stored_incidents("south"))
    wait_for_condition(lambda: get_offline_nodes() == {"south"})
    wait_for_condition(lambda: len(get_stored_incidents("south")) > previous_count)
    proxy.is_partitioned = False
    wait_for_condition(lambda: not get_offline_nodes())

    for name in ("window1", "window2"):
        processes[name].kill()
        processes[name].wait()
        alarm = console.get_state().alarms[0]
        console.send_command(commands.AcknowledgeIncident(incident_id=alarm.id))
        console.send_command(commands.SetVerdict(incident_id=alarm.id, verdict="real"))
        processes[name] = launch_process(name)
        wait_for_condition(
            lambda name=name, alarm=alarm: (alarm.id, True, "real") in get_stored_incidents(name)
        )

    mosquitto.close()
    wait_for_condition(lambda: get_offline_nodes() == {""} and not get_streaming_nodes())
    console.send_command(commands.AcknowledgeIncident(incident_id=(last := console.get_state().alarms[0]).id))
    mosquitto.start()
    wait_for_condition(
        lambda: not get_offline_nodes() and (last.id, True, None) in get_stored_incidents(last.node)
    )

    camera.stop()
    wait_for_condition(
        lambda: (
            sorted(row for name in NODE_NAMES for row in get_stored_incidents(name))
            == get_stored_incidents("window1")
            == get_stored_incidents("window2")
            == get_stored_incidents("ann")
        )
    )
    assert len(console.list_incidents(IncidentFilter(), limit=-1)) == len(
        {row[0] for row in get_stored_incidents("ann")}
    )
    processes["north"].send_signal(signal.SIGTERM)
    assert processes["north"].wait(TIMEOUT_S) == 0
    wait_for_condition(lambda: any("was stopped" in fault.message for fault in console.get_state().faults))
    proxy.shutdown()
    proxy.server_close()
