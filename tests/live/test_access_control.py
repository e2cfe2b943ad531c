"""Roles, sign-in, append-only notes, incident status and the audit log, on the real engine."""

import time

import pytest

from lightanomaly.access import administration, control
from lightanomaly.access.permissions import Permission, PermissionDeniedError
from lightanomaly.live.api import commands
from lightanomaly.settings.schema import Camera, DetectionSettings
from lightanomaly.utils.errors import UserError
from tests.support.incidents import add_incident, store  # noqa: F401
from tests.support.operators import add_operators, fast_password_hash, sign_in  # noqa: F401
from tests.support.polling import wait_until

CLOSED_PORT_URL = "rtsp://127.0.0.1:1/hall"


@pytest.fixture
def engine(start_engine, store):  # noqa: F811
    add_incident(store, "a", acknowledged_at=None, note="Written by 0.5.0")
    add_incident(store, "b", locked=True, verdict="real")
    engine = start_engine()
    engine.save_camera("hall", CLOSED_PORT_URL)
    add_operators(engine.access)
    return engine


def list_log_rows(engine, action):
    entries = engine.store.list_log_entries(actions=[action])
    return [(entry.who, entry.subject, entry.detail) for entry in reversed(entries)]


@pytest.mark.parametrize("operator_name", [None, "Bob"])
def test_only_a_supervisor_can_delete_disarm_or_change_settings(engine, operator_name):
    if operator_name:
        sign_in(engine.access, operator_name)
    settings = engine.settings.current
    protected_commands = [
        commands.LockIncident(incident_id="b", locked=False),
        commands.SetVerdict(incident_id="b", verdict="false"),
        commands.DeleteIncident(incident_id="a"),
        commands.SetArmed(armed=False),
        commands.ConfigureDetection(camera_id="hall", watch=DetectionSettings(sensitivity="lowest")),
        commands.SaveCamera(camera=Camera(id="hall", name="hall", source=CLOSED_PORT_URL, armed=False)),
        commands.SetModel(model=""),
        commands.FitMotionBaseline(camera_id="hall", folder=None),
        commands.RemoveCamera(camera_id="hall"),
    ]
    for command in protected_commands:
        with pytest.raises(PermissionDeniedError):
            engine.send_command(command)
    with pytest.raises(PermissionDeniedError):
        engine.settings.update_values(retention={"days": 1})
    assert engine.settings.current == settings and engine.store.count_incidents() == 2
    assert len(list_log_rows(engine, "was refused")) == len(protected_commands) + 1

    engine.settings.update_values(window={"recent": ["a.mp4"]})
    for command in (
        commands.AcknowledgeIncident(incident_id="a"),
        commands.SetVerdict(incident_id="a", verdict="real"),
        commands.SetVerdict(incident_id="a", verdict="unsure"),
        commands.SnoozeCamera(camera_id="hall"),
        commands.MuteAlarms(),
        commands.SetArmed(),
    ):
        engine.send_command(command)
    assert engine.store.get_incident("a").acknowledged_by == (operator_name or "Not signed in")

    sign_in(engine.access, "Ada")
    for command in protected_commands:
        engine.send_command(command)
    assert not engine.settings.current.cameras and engine.store.count_incidents() == 1


def test_remote_sender_does_not_inherit_the_local_session(engine):
    sign_in(engine.access, "Ada")
    for role in (None, "guard"):
        with pytest.raises(PermissionDeniedError):
            engine.send_command(commands.DeleteIncident(incident_id="a", by="Ada", role=role))
    engine.send_command(commands.DeleteIncident(incident_id="a", by="Cy at desk", role="supervisor"))
    ((actor, _, detail),) = list_log_rows(engine, "deleted")
    assert (actor, detail) == ("Cy at desk", "not classified, open, notes: 1")


def test_approval_keeps_the_guard_on_duty_and_expires(engine, monkeypatch):
    access = engine.access
    sign_in(access, "Bob")
    with pytest.raises(PermissionDeniedError):
        access.grant_approval(access.accounts.find_account("Bob"), Permission.DISARM)
    access.grant_approval(access.accounts.find_account("Ada"), Permission.DISARM)
    engine.send_command(commands.SetArmed(armed=False))
    assert list_log_rows(engine, "disarmed") == [("Ada", "hall", "armed: true → false")]
    monkeypatch.setattr(control, "SUPERVISOR_TIMEOUT_S", 0)
    access.grant_approval(access.accounts.find_account("Ada"), Permission.DISARM)
    assert access.operator_name == "Bob" and not access.has_permission(Permission.DISARM)


def test_failed_sign_ins_are_rate_limited_across_restarts(engine, monkeypatch):
    for _ in range(5):
        with pytest.raises(UserError, match="wrong"):
            engine.access.authenticate_operator("ada", "0000")
    restarted_access = control.AccessControl(engine.store.state_directory, engine.access.write_log, str)
    with pytest.raises(UserError, match="Too many"):
        sign_in(restarted_access, "Ada")
    sign_in(restarted_access, "Bob")
    future_time = time.time() + 31
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: future_time)
        sign_in(restarted_access, "Ada")
    assert len(list_log_rows(engine, "sign-in failed")) == 5
    assert "Ada-pin" not in engine.access.accounts.path.read_text()


def test_damaged_accounts_file_grants_nothing_and_blocks_no_alarm(engine):
    sign_in(engine.access, "Ada")
    engine.access.accounts.path.write_text("{")
    with pytest.raises(PermissionDeniedError):
        engine.send_command(commands.DeleteIncident(incident_id="a"))
    with pytest.raises(UserError, match="damaged"):
        sign_in(engine.access, "Ada")
    engine.send_command(commands.AcknowledgeIncident(incident_id="a"))
    assert not engine.get_state().alarms


def test_last_supervisor_is_removed_last(engine):
    sign_in(engine.access, "Ada")
    with pytest.raises(UserError, match="must be a supervisor"):
        administration.remove_operator(engine.access, "Ada")
    with pytest.raises(UserError, match="in use"):
        administration.add_operator(engine.access, " BOB", "guard", "1234")
    for name in ("Bob", "Ada"):
        administration.remove_operator(engine.access, name)
    engine.send_command(commands.DeleteIncident(incident_id="a"))
    assert engine.store.count_incidents() == 1


def test_notes_are_append_only_and_status_follows_handling(engine):
    def send_command(command_class, **fields):
        engine.send_command(command_class(incident_id="a", **fields))
        return engine.store.get_incident("a")

    sign_in(engine.access, "Bob")
    send_command(commands.SetVerdict, added_note="Called the nurse")
    send_command(commands.SetVerdict, note="Written by 0.5.0\nCalled the nurse. She came", by="old console")
    send_command(commands.SetVerdict, note="", by="old console")
    incident = send_command(commands.SetVerdict, note="Nothing happened", by="old console")
    assert [(note.text, note.header and note.header.by) for note in incident.list_notes()] == [
        ("Written by 0.5.0", None),
        ("Called the nurse", "Bob"),
        (". She came", "old console"),
        ("Nothing happened", "old console"),
    ]
    with pytest.raises(UserError, match="Acknowledge"):
        send_command(commands.CloseIncident)
    assert [
        incident.status,
        send_command(commands.AcknowledgeIncident).status,
        send_command(commands.CloseIncident).status,
        send_command(commands.CloseIncident, closed=False).status,
        send_command(commands.SetVerdict, verdict="false").status,
    ] == ["open", "attended", "closed", "attended", "closed"]


def test_log_has_old_and_new_settings_without_secrets(engine, start_engine):
    sign_in(engine.access, "Ada")
    destination = {"name": "hook", "kind": "webhook", "url": "http://127.0.0.1:1/t0ken", "enabled": False}
    engine.settings.update_values(retention={"days": 7}, notifications={"destinations": [destination]})
    engine.send_command(
        commands.ConfigureDetection(camera_id="hall", watch=DetectionSettings(sensitivity="low"))
    )
    (_, _, settings_detail), camera_row = list_log_rows(engine, "changed")
    assert "retention.days: 30" in settings_detail and "→ 7" in settings_detail
    assert "t0ken" not in settings_detail
    assert camera_row == ("Ada", "hall", "watch.sensitivity: normal → low")

    engine.stop()
    engine.settings.path.write_text(engine.settings.path.read_text().replace('"low"', '"lowest"'))
    ((_, _, detail),) = list_log_rows(start_engine(), "found edited")
    assert detail == "cameras.hall.watch.sensitivity: low → lowest"


@pytest.mark.parametrize(("operator_name", "expected_count"), [("Bob", 1), ("Ada", 0)])
def test_stop_without_a_supervisor_reaches_the_listeners(engine, operator_name, expected_count):
    sign_in(engine.access, operator_name)
    wait_until(lambda: engine.get_state().cameras)
    engine.stop()
    faults = [fault for fault, _ in engine.listener.faults if fault.topic == "stopped" and not fault.quiet]
    assert len(faults) == expected_count and all("Bob" in fault.message for fault in faults)
