"""Sleep inhibition and start at login."""

import sys

import pytest

from lightanomaly.incidents.models import Fault
from lightanomaly.live import sleep_inhibitor
from lightanomaly.live.api import commands
from lightanomaly.live.api.interface import WindowState
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver


def test_sleep_is_inhibited_while_camera_is_armed(
    rtsp, empty_room_clip, fake_pipeline, start_engine, monkeypatch
):
    requests = []
    monkeypatch.setattr(sleep_inhibitor, "_hold_inhibitors", requests.append)
    engine = start_engine()
    engine.save_camera("hall", rtsp.add_camera("hall", empty_room_clip).url)
    (request,) = wait_until(lambda: requests)
    release = request.release_event
    assert not request.includes_screen
    assert not release.is_set()
    engine.send_command(commands.SetArmed(armed=False))
    assert release.wait(10)


def test_console_sends_fault_of_dead_node_to_its_destinations(start_engine):
    with HttpReceiver() as receiver:
        engine = start_engine()
        destination = {"name": "hook", "kind": "webhook", "url": receiver.url}
        engine.settings.update_values(notifications={"destinations": [destination]})
        engine.set_window_state(WindowState(False, (Fault(kind="node", node="north", message="It stopped"),)))
        assert wait_until(lambda: receiver.notifications)[0]["text"] == "Fault at north: node"


def test_console_with_only_remote_cameras_keeps_screen_on(start_engine, monkeypatch):
    requests = []
    monkeypatch.setattr(sleep_inhibitor, "_hold_inhibitors", requests.append)
    start_engine().set_window_state(WindowState(has_remote_cameras=True, fleet_faults=()))
    assert wait_until(lambda: requests)[0].includes_screen


@pytest.mark.skipif(sys.platform != "linux", reason="the stub is a shell script")
def test_failed_inhibitor_is_fault_until_logind_grants_lock(start_engine, monkeypatch, tmp_path):
    (tmp_path / "state").write_text("freeze mem")
    (stub := tmp_path / "systemd-inhibit").write_text(
        f'#!/bin/sh\nshift 3\n[ -e {tmp_path}/granted ] && exec "$@"'
    )
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    monkeypatch.delenv("WAKEPY_FAKE_SUCCESS")
    monkeypatch.setattr(sleep_inhibitor, "_POWER_STATES_PATH", tmp_path / "state")
    monkeypatch.setattr(sleep_inhibitor, "_SLEEP_TARGET_PATH", tmp_path / "sleep.target")
    monkeypatch.setattr(sleep_inhibitor, "_RENEW_INTERVAL_S", 0.2)
    monkeypatch.setattr(sleep_inhibitor, "_reset_screen_idle_timer", lambda: True)
    engine = start_engine()
    engine.set_window_state(WindowState(has_remote_cameras=True, fleet_faults=()))
    (fault,) = wait_until(lambda: engine.get_state().faults)
    assert fault.kind == "sleep" and not fault.quiet
    (tmp_path / "granted").touch()
    wait_until(lambda: not engine.get_state().faults)


@pytest.mark.skipif(sys.platform != "linux", reason="looks for a desktop entry")
def test_start_at_login_setting_creates_and_removes_desktop_entry(start_engine, tmp_path, home):
    entry, engine = tmp_path / "config/autostart/lightanomaly.desktop", start_engine()
    engine.settings.update_values(start_at_login=True)
    assert f'"LIGHTANOMALY_HOME={home}" "{sys.executable}" "-m" "lightanomaly"' in entry.read_text()
    engine.settings.update_values(start_at_login=False)
    assert not entry.exists()
