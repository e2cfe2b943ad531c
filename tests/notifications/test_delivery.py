"""Delivery when a recipient, an attachment or a certificate extension is a problem."""

import json
import ssl
import subprocess
from contextlib import closing

import pytest

from lightanomaly.incidents.models import Incident
from lightanomaly.notifications.destination_test import create_test_snapshot, send_test_notification
from lightanomaly.notifications.payload import CameraSummary
from lightanomaly.settings.schema import Destination, NotificationSettings
from tests.support.mosquitto import MOSQUITTO_EXECUTABLE, MosquittoBroker, MqttSubscriber
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver, SmtpReceiver

SNAPSHOT = create_test_snapshot()


def raise_alarm(notifier, camera_name="Hall"):
    incident = Incident(camera_id="c1", camera_name=camera_name, kind="fall", score=0.9)
    notifier.on_incident_changed("raised", incident, SNAPSHOT)


def create_mqtt_destination(broker):
    return Destination(name="mqtt", kind="mqtt", url=broker.build_url(), ca_file=broker.ca_file)


@pytest.mark.parametrize(
    ("kind", "url"), [("apprise", "ntfy://127.0.0.1:{}/alarms"), ("webhook", "http://127.0.0.1:{}/hook")]
)
def test_text_arrives_when_attachment_is_refused_and_test_says_so(create_notifier, http_receiver, kind, url):
    http_receiver.get_status_code = lambda body: 400 if len(body) > 10_000 else 200
    destination = Destination(name="phone", kind=kind, url=url.format(http_receiver.port))
    assert "but not the snapshot" in send_test_notification(destination)
    raise_alarm(create_notifier(destination))
    wait_until(lambda: len(http_receiver.requests) == 2)
    assert b"Alarm: fall at Hall" in http_receiver.requests[1].body


@pytest.mark.parametrize("option", ["max_packet_size", "message_size_limit"])
def test_alarms_arrive_as_events_when_snapshot_exceeds_broker_limit(
    create_notifier, require, tmp_path, option
):
    require(MOSQUITTO_EXECUTABLE, "Mosquitto")
    with (
        closing(MosquittoBroker(tmp_path, options=f"{option} 5000\n")) as broker,
        closing(MqttSubscriber(broker)) as subscriber,
    ):
        assert "but not the snapshot" in send_test_notification(create_mqtt_destination(broker))
        notifier = create_notifier(create_mqtt_destination(broker))
        raise_alarm(notifier)
        raise_alarm(notifier)
        wait_until(lambda: len(subscriber.get_payloads("/camera/c1/event")) == 2)
        events = [json.loads(payload) for payload in subscriber.get_payloads("/camera/c1/event")]
        assert [event["event_type"] for event in events] == ["incident", "incident"]
        assert len(subscriber.get_payloads("/events")) == 3
        notifier.close()


def test_retained_topics_are_cleared_for_camera_removed_between_runs(create_notifier, mosquitto):
    cameras = [CameraSummary(name, name, "live", None) for name in ("kept", "removed")]
    with closing(MqttSubscriber(mosquitto)) as subscriber:

        def list_retained_topics(camera_id):
            return [
                topic
                for topic, payload in dict(subscriber.messages).items()
                if payload and camera_id in topic
            ]

        notifier = create_notifier(create_mqtt_destination(mosquitto))
        notifier.set_camera_states(cameras)
        wait_until(lambda: len(list_retained_topics("removed")) == 5)
        notifier.close()
        notifier = create_notifier(create_mqtt_destination(mosquitto))
        notifier.set_camera_states(cameras[:1])
        wait_until(lambda: not list_retained_topics("removed"))
        assert len(list_retained_topics("kept")) == 5
        notifier.apply_settings(NotificationSettings())
        wait_until(lambda: not list_retained_topics("kept"))


@pytest.mark.parametrize("separator", [",", "&cc="])
def test_each_recipient_gets_each_alarm_once_when_one_is_refused(create_notifier, separator):
    with SmtpReceiver() as smtp:
        smtp.refused_recipients = {"gone@example.com"}
        destination = Destination(name="mail", kind="apprise", url=f"{smtp.url}{separator}gone@example.com")
        notifier = create_notifier(destination)
        for name in ("Hall", "Yard", "Door"):
            raise_alarm(notifier, name)
        wait_until(lambda: len(smtp.messages) >= 3)
        assert "gone@example.com" in wait_until(notifier.get_delivery_errors)["mail"]
        notifier.close()
        smtp.refused_recipients = set()
        create_notifier(destination)
        wait_until(lambda: len(smtp.messages) >= 6)
    assert sorted(smtp.recipients) == ["gone@example.com"] * 3 + ["guard@example.com"] * 3
    assert all(list(message.iter_attachments()) for message in smtp.messages)


def test_renamed_destination_keeps_pending_alarms(create_notifier, http_receiver):
    http_receiver.get_status_code = lambda body: 503
    destination = Destination(name="old", kind="webhook", url=http_receiver.url)
    notifier = create_notifier(destination)
    raise_alarm(notifier)
    notifier.apply_settings(
        NotificationSettings(destinations=[destination.model_copy(update={"name": "new"})])
    )
    http_receiver.get_status_code = lambda body: 200
    assert wait_until(lambda: http_receiver.notifications)[0]["camera"] == "Hall"


def test_authority_without_key_usage_is_trusted_under_strict_defaults(tmp_path, monkeypatch):
    """Python 3.13 sets VERIFY_X509_STRICT by default."""
    key_options = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for command in (
        f"req -x509 {key_options} -keyout ca.key -out ca.pem -subj /CN=authority",
        f"req {key_options} -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out server.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")

    def create_strict_context(create_context=ssl.create_default_context, **options):
        context = create_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    with HttpReceiver(tls=server_context) as receiver:
        url = receiver.url.replace("127.0.0.1", "localhost")
        send_test_notification(
            Destination(name="hook", kind="webhook", url=url, ca_file=str(tmp_path / "ca.pem"))
        )
    assert "snapshot_jpeg" in receiver.notifications[0]
