"""Routing of notifications by camera, alarm type and hours."""

from datetime import datetime, timedelta

from lightanomaly.incidents.models import Fault, Incident
from lightanomaly.notifications import delivery_worker
from lightanomaly.notifications.routing import describe_routing_gap
from lightanomaly.settings.schema import Camera, Destination
from tests.support.polling import wait_until

NOW = datetime.now().astimezone()
LATER = NOW + timedelta(hours=3)
LATER_HOURS = [{"start": f"{NOW + timedelta(hours=2):%H:%M}", "end": f"{NOW + timedelta(hours=5):%H:%M}"}]


def create_webhook(name, url="", **fields):
    return Destination(name=name, kind="webhook", url=f"{url}/{name}", **fields)


def list_received(receiver, name):
    pairs = zip(list(receiver.requests), receiver.notifications, strict=False)
    return [body["text"] for request, body in pairs if request.path.endswith(name)]


def test_alarm_goes_to_destinations_of_its_camera_type_and_hour(create_notifier, http_receiver):
    url = http_receiver.url
    notifier = create_notifier(
        create_webhook("nurse", url, kinds=["Fall"]),
        create_webhook("gate", url, cameras=["yard-id", "Door"]),
        create_webhook("night", url, schedule=LATER_HOURS),
    )
    for name, kind, time in (("Hall", "fall", NOW), ("Yard", "violence", NOW), ("Door", "fall", LATER)):
        incident = Incident(camera_id=f"{name.lower()}-id", camera_name=name, kind=kind, score=1, at=time)
        notifier.on_incident_changed("raised", incident, None)
    wait_until(lambda: len(http_receiver.requests) >= 5)
    notifier.close()
    assert list_received(http_receiver, "nurse") == ["Alarm: fall at Hall", "Alarm: fall at Door"]
    assert list_received(http_receiver, "gate") == ["Alarm: violence at Yard", "Alarm: fall at Door"]
    assert list_received(http_receiver, "night") == ["Alarm: fall at Door"]


def test_fault_that_outlasts_off_hours_is_sent_when_hours_begin(create_notifier, http_receiver, monkeypatch):
    notifier = create_notifier(create_webhook("night", http_receiver.url, schedule=LATER_HOURS))
    hall_fault, yard_fault = (
        Fault(kind="offline", camera_id=name, camera_name=name, message="x") for name in ("Hall", "Yard")
    )
    for fault, is_active in ((hall_fault, True), (yard_fault, True), (hall_fault, False)):
        notifier.on_fault_changed(fault, is_active)
    monkeypatch.setattr(delivery_worker, "get_utc_now", lambda: LATER)
    wait_until(lambda: http_receiver.requests)
    notifier.close()
    assert list_received(http_receiver, "night") == ["Fault at Yard: offline"]


def test_console_notifies_once_of_dead_node_and_of_its_recovery(create_notifier, http_receiver):
    notifier = create_notifier(create_webhook("hook", http_receiver.url))
    fault = Fault(kind="node", node="north", message="north has stopped")
    for faults in ([fault], [fault], []):
        notifier.set_fleet_faults(faults)
    wait_until(lambda: len(http_receiver.requests) >= 2)
    assert list_received(http_receiver, "hook") == ["Fault at north: node", "Fault cleared at north: node"]


def test_gap_in_routes_is_described():
    def describe_gap(*destinations):
        return describe_routing_gap(destinations, [Camera(name="Hall", source="0")], ["fall", "violence"])

    day = create_webhook("day", schedule=[{"start": "7:00", "end": "19:00"}])
    assert (
        describe_gap()
        == describe_gap(day, create_webhook("night", schedule=[{"start": "19:00", "end": "7:00"}]))
        == ""
    )
    assert describe_gap(day, create_webhook("night", schedule=[{"start": "19:30", "end": "7:00"}])) == (
        "No one is notified of fall at Hall on Monday at 19:00"
    )
    assert describe_gap(create_webhook("nurse", kinds=["fall"])) == "No one is notified of violence at Hall"
    assert "Hal, which does not exist" in describe_gap(create_webhook("gate", cameras=["Hal"]))


def test_recorder_fault_goes_to_destinations_of_its_cameras(create_notifier, http_receiver):
    url = http_receiver.url
    notifier = create_notifier(
        create_webhook("gate", url, cameras=["Door"]), create_webhook("ward", url, cameras=["Hall"])
    )
    cameras = {"hall-id": "Hall", "yard-id": "Yard"}
    fault = Fault(kind="offline", camera_name="Recorder nvr.test", message="x", cameras=cameras)
    notifier.on_fault_changed(fault, True)
    wait_until(lambda: http_receiver.requests)
    notifier.close()
    assert list_received(http_receiver, "ward") == ["Fault at Recorder nvr.test: offline"]
    assert not list_received(http_receiver, "gate")
