"""Notification routing, persistence and retries."""

import subprocess
import sys
import threading

from lightanomaly.incidents.models import Fault, Incident, get_utc_now
from lightanomaly.notifications import delivery_worker
from lightanomaly.notifications.payload import Notification
from lightanomaly.settings.schema import Destination, NotificationSettings
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver
from tests.support.rtsp import find_free_port

OFFLINE_FAULT = Fault(kind="offline", camera_id="c1", camera_name="Hall", message="Hall is offline")
CRASHING_SCRIPT = """
import os, sys
from lightanomaly.notifications.notifier import Notifier
from lightanomaly.incidents.models import Incident
from lightanomaly.settings.schema import NotificationSettings
hook = {"name": "hook", "kind": "webhook", "url": sys.argv[1]}
notifier = Notifier(NotificationSettings(destinations=[hook]))
for name in "abca":
    incident = Incident(id=name, camera_id="c", camera_name=name, kind="fall", score=1)
    notifier.on_incident_changed("raised", incident, b"jpeg")
os._exit(9)
"""


def create_webhook(url, name="hook", **fields):
    """Return a webhook destination."""
    return Destination(name=name, kind="webhook", url=url, **fields)


def create_fall_incident(camera="Hall", **fields):
    """Return a fall incident for the named camera."""
    return Incident(camera_id="c1", camera_name=camera, kind="fall", score=0.9, **fields)


def get_received_values(web, key="type"):
    """Return the value of `key` in each received notification."""
    return [notification[key] for notification in web.notifications]


def test_no_destination_starts_no_thread_and_writes_no_file(create_notifier, home):
    initial_threads = set(threading.enumerate())
    create_notifier().on_incident_changed("raised", create_fall_incident(), None)
    assert set(threading.enumerate()) <= initial_threads
    assert not home.exists()


def test_each_destination_receives_only_subscribed_types(create_notifier, http_receiver):
    with HttpReceiver() as second, HttpReceiver() as alarms_only:
        sender = create_notifier(
            create_webhook(http_receiver.url),
            create_webhook(second.url, "second", contact="second"),
            create_webhook(alarms_only.url, "alarms", faults=False),
            create_webhook(second.url, "off", enabled=False),
        )
        escalated_incident = create_fall_incident(second_contact_at=get_utc_now())
        sender.on_incident_changed("raised", create_fall_incident("A file", live=False), None)
        sender.on_fault_changed(OFFLINE_FAULT.model_copy(update={"kind": "dark", "quiet": True}), True)
        sender.on_fault_changed(OFFLINE_FAULT, True)
        sender.on_fault_changed(OFFLINE_FAULT, False)
        sender.on_incident_changed("acknowledged", create_fall_incident(), None)
        for change in ("raised", "updated", "second_contact", "acknowledged"):
            sender.on_incident_changed(change, escalated_incident, None)
        wait_until(lambda: [len(r.notifications) for r in (http_receiver, second, alarms_only)] == [5, 2, 3])
    assert get_received_values(http_receiver) == [
        "fault",
        "recovered",
        "acknowledged",
        "incident",
        "acknowledged",
    ]
    assert get_received_values(second) == ["unacknowledged", "acknowledged"]
    assert not any("snapshot_jpeg" in notification for notification in http_receiver.notifications)


def test_notifications_persist_across_crash_and_arrive_once_in_order(create_notifier, home):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/token-in-the-path"
    assert subprocess.run([sys.executable, "-c", CRASHING_SCRIPT, url]).returncode == 9
    assert not any(b"token-in-the-path" in path.read_bytes() for path in home.iterdir())
    with HttpReceiver(port) as web:
        sender = create_notifier(create_webhook(url))
        wait_until(lambda: len(web.notifications) == 3)
        sender.close()
        create_notifier(create_webhook(url)).on_incident_changed("raised", create_fall_incident("d"), None)
        wait_until(lambda: "d" in get_received_values(web, "camera"))
    assert get_received_values(web, "camera") == ["a", "b", "c", "d"]
    assert web.notifications[0]["snapshot_jpeg"] == "anBlZw=="


def test_hung_server_blocks_neither_caller_nor_other_destinations(create_notifier, http_receiver):
    with HttpReceiver() as hung_receiver:
        hung_receiver.respond_event.clear()
        sender = create_notifier(
            create_webhook(hung_receiver.url, "hanging"), create_webhook(http_receiver.url)
        )
        for _ in range(20):
            sender.on_incident_changed("raised", create_fall_incident(), None)
        wait_until(lambda: len(http_receiver.notifications) == 20)
        assert hung_receiver.notifications == []


def test_rejected_notification_blocks_no_other_and_reports_error_until_accepted(
    create_notifier, http_receiver
):
    http_receiver.get_status_code = lambda body: 400 if b"Refused" in body else 200
    sender = create_notifier(create_webhook(http_receiver.url))
    for camera in ("Refused 1", "Refused 2", "Hall"):
        sender.on_incident_changed("raised", create_fall_incident(camera), None)
    wait_until(lambda: get_received_values(http_receiver, "camera") == ["Hall"])
    assert wait_until(sender.get_delivery_errors) == {"hook": "the server answered with status 400"}
    http_receiver.get_status_code = lambda body: 200
    wait_until(
        lambda: len(http_receiver.notifications) == 3 and not sender.get_delivery_errors(), timeout_s=90
    )


def test_corrected_url_receives_pending_notifications_and_full_queue_keeps_alarms(
    create_notifier, http_receiver, monkeypatch
):
    monkeypatch.setattr(delivery_worker, "MAX_PENDING_COUNT", 3)
    sender = create_notifier(create_webhook(f"http://127.0.0.1:{find_free_port()}/"))
    sender.on_incident_changed("raised", create_fall_incident(), None)
    for _ in range(10):
        sender.on_fault_changed(OFFLINE_FAULT, True)
    sender.apply_settings(NotificationSettings(destinations=[create_webhook(http_receiver.url)]))
    wait_until(lambda: len(http_receiver.notifications) >= 3)
    sender.close()
    assert sorted(get_received_values(http_receiver)) == ["fault", "fault", "incident"]


def test_notifications_are_sent_when_outbox_is_unwritable(create_notifier, http_receiver, home):
    (home / "outbox.sqlite3").mkdir(parents=True)
    sender = create_notifier(create_webhook(http_receiver.url))
    sender.on_incident_changed("raised", create_fall_incident(), None)
    wait_until(lambda: http_receiver.notifications)
    assert "lost on restart" in sender.get_delivery_errors()["hook"]


def test_title_names_the_zone():
    notification = Notification(type="incident", camera="Hall", kind="intrusion", zone="Back\ndoor")
    assert notification.title == "Alarm: intrusion at Hall (Back door)"
