"""Webhook, Apprise and MQTT delivery to loopback servers."""

import base64
import json
import logging
import ssl
from contextlib import closing

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.incidents.models import Incident
from lightanomaly.notifications import mqtt_channel
from lightanomaly.notifications.destination_test import send_test_notification
from lightanomaly.notifications.outbox import Outbox
from lightanomaly.notifications.payload import CameraSummary, Notification
from lightanomaly.notifications.urls import delete_url, store_url
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.errors import UserError
from tests.support.mosquitto import PASSWORD, MqttSubscriber
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.rtsp import find_free_port

JPEG = b"\xff\xd8 a picture \xff\xd9"
FALL_INCIDENT = Incident(
    camera_id="c1", camera_name="Hall <b>é</b>\r\nBcc: x@example.com", kind="fall", score=0.97
)


def create_destination(kind, url, **fields):
    """Return a destination named after its kind."""
    return Destination(name=kind, kind=kind, url=url, **fields)


def get_delivery_error(destination):
    """Return the error message of a test notification that must fail."""
    with pytest.raises(UserError) as failure:
        send_test_notification(destination)
    return str(failure.value)


def test_webhook_receives_json_credentials_and_snapshot(create_notifier, http_receiver):
    create_notifier(
        create_destination("webhook", http_receiver.url.replace("//", "//me:p#ss w@rd@"))
    ).on_incident_changed("raised", FALL_INCIDENT, JPEG)
    (notification,) = wait_until(lambda: http_receiver.notifications)
    assert (notification["version"], notification["type"], notification["kind"], notification["score"]) == (
        1,
        "incident",
        "fall",
        0.97,
    )
    assert (notification["camera"], notification["incident_id"]) == (
        FALL_INCIDENT.camera_name,
        FALL_INCIDENT.id,
    )
    assert base64.b64decode(notification["snapshot_jpeg"]) == JPEG
    assert (
        http_receiver.requests[0].headers["Authorization"]
        == "Basic " + base64.b64encode(b"me:p#ss w@rd").decode()
    )
    assert http_receiver.requests[0].headers["Idempotency-Key"] == notification["id"]


def test_webhook_retries_without_snapshot_after_status_413(create_notifier, http_receiver):
    http_receiver.get_status_code = lambda body: 413 if b"snapshot_jpeg" in body else 200
    create_notifier(create_destination("webhook", http_receiver.url)).on_incident_changed(
        "raised", FALL_INCIDENT, JPEG
    )
    assert wait_until(lambda: http_receiver.notifications)[0]["kind"] == "fall"


def test_at_sign_in_query_is_not_parsed_as_credentials(http_receiver):
    send_test_notification(
        create_destination("webhook", f"http://127.0.0.1:{http_receiver.port}?to=guard@127.0.0.2")
    )
    assert http_receiver.requests[0].path == "/?to=guard@127.0.0.2"


def test_webhook_verifies_tls_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HttpReceiver(tls=context) as web:
        assert "certificate is not trusted" in get_delivery_error(create_destination("webhook", web.url))
        assert "missing.pem is missing" in get_delivery_error(
            create_destination("webhook", web.url, ca_file="missing.pem")
        )
        send_test_notification(create_destination("webhook", web.url, ca_file=str(tmp_path / "ca.pem")))
        assert [notification["type"] for notification in web.notifications] == ["test"]


def test_email_has_plain_text_camera_name_and_optional_snapshot(create_notifier):
    with SmtpReceiver() as smtp:
        sender = create_notifier(create_destination("apprise", smtp.url))
        sender.on_incident_changed("raised", FALL_INCIDENT, JPEG)
        sender.on_incident_changed("stayed_down", FALL_INCIDENT, None)
        wait_until(lambda: len(smtp.messages) == 2)
    first, second = smtp.messages
    assert first["Subject"] == "Alarm: fall at Hall <b>é</b> Bcc: x@example.com"
    assert first["Bcc"] is None
    assert first.get_body().get_content_type() == "text/plain"
    assert [part.get_content() for part in first.iter_attachments()] == [JPEG]
    assert not any(part.get_content_maintype() == "image" for part in second.walk())


def test_push_notification_reaches_gotify_server(http_receiver):
    send_test_notification(create_destination("apprise", f"gotify://127.0.0.1:{http_receiver.port}/Token123"))
    assert http_receiver.requests[0].headers["X-Gotify-Key"] == "Token123"
    assert http_receiver.notifications[0]["title"].startswith("Test from LightAnomaly")


def test_mqtt_publishes_home_assistant_discovery_and_offline_status(create_notifier, mosquitto):
    with closing(MqttSubscriber(mosquitto)) as subscriber:
        sender = create_notifier(create_destination("mqtt", mosquitto.build_url(), ca_file=mosquitto.ca_file))
        sender.set_camera_states([CameraSummary("c1", "Hall #1", "live", "fall")])
        sender.on_incident_changed("raised", FALL_INCIDENT, JPEG)
        assert json.loads(wait_until(lambda: subscriber.get_payloads("/events"))[0])["kind"] == "fall"
        assert subscriber.get_payloads("/camera/c1/snapshot") == [JPEG]
        alarm = json.loads(wait_until(lambda: subscriber.get_payloads("/alarm/config"))[0])
        assert alarm["device"]["name"] == "Hall #1"
        assert (
            json.loads(wait_until(lambda: subscriber.get_payloads(alarm["state_topic"]))[0])["alarm"]
            == "fall"
        )
        wait_until(lambda: subscriber.get_payloads(alarm["availability_topic"]) == [b"online"])
        sender.set_camera_states([])
        wait_until(
            lambda: subscriber.get_payloads("/alarm/config")[-1] == b"",
            description="the camera to be withdrawn",
        )
        sender.close()
        wait_until(lambda: subscriber.get_payloads(alarm["availability_topic"])[-1] == b"offline")


def test_pending_notifications_are_delivered_after_broker_restart(
    create_notifier, mosquitto, monkeypatch, home
):
    monkeypatch.setattr(mqtt_channel, "DISCONNECT_TIMEOUT_S", 0.5)
    sender = create_notifier(create_destination("mqtt", mosquitto.build_url(), ca_file=mosquitto.ca_file))
    sender.set_camera_states([CameraSummary("c1", "Hall", "live", None)])
    with closing(MqttSubscriber(mosquitto)) as subscriber:
        wait_until(lambda: subscriber.get_payloads("/problem/config"))
    mosquitto.close()
    wait_until(sender.get_delivery_errors)
    sender.on_incident_changed("raised", FALL_INCIDENT, None)
    mosquitto.start()
    with closing(MqttSubscriber(mosquitto)) as subscriber:
        wait_until(lambda: subscriber.get_payloads("/problem/config") and not sender.get_delivery_errors())
    # Delivery may precede the subscription, so check that the entry left the outbox.
    with closing(Outbox(home / "outbox.sqlite3")) as outbox:
        wait_until(lambda: not outbox.list_entries("mqtt"), timeout_s=90)


def test_test_notification_reports_broker_error(mosquitto):
    def get_broker_error(url, ca_file=mosquitto.ca_file):
        return get_delivery_error(create_destination("mqtt", url, ca_file=ca_file))

    send_test_notification(
        create_destination(
            "mqtt", f"mqtts://guard:{PASSWORD}@127.0.0.1:{mosquitto.port}", ca_file=mosquitto.ca_file
        )
    )
    assert get_broker_error(mosquitto.build_url(password="mistyped")) == "mqtt: wrong user name or password"
    assert "refused the message" in get_broker_error(mosquitto.build_url("reader"))
    assert "certificate is not trusted" in get_broker_error(mosquitto.build_url(), ca_file="")
    assert "mqtts://" in get_broker_error(mosquitto.build_url().replace("mqtts", "mqtt"))
    assert "refused" in get_broker_error(mosquitto.build_url(port=find_free_port()))


@pytest.mark.parametrize(
    ("kind", "url", "cause"),
    [
        ("webhook", "http://me:hunter22@127.0.0.1:{dead}/hunter22?key=hunter22", "refused"),
        ("webhook", "http://127.0.0.1:{port}/hunter22", "status 307"),
        ("webhook", "http://127.0.0.1:hunter22/", "must be https://"),
        ("webhook", "hunter22", "must be https://"),
        ("mqtt", "mqtt://me:hunter22@127.0.0.1:{dead}", "refused"),
        ("apprise", "gotify://127.0.0.1:{dead}/hunter22", "onnection"),
        ("apprise", "mailto://me:hunter22@127.0.0.1:{dead}?from=a@example.com", "onnection"),
        ("apprise", "nothing://hunter22", "does not understand"),
    ],
)
def test_delivery_errors_redact_secrets(kind, url, cause, http_receiver, caplog, capfd, monkeypatch):
    # Capture at the root logger, as the program does: pytest's handler also captures non-propagating loggers.
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    http_receiver.get_status_code = lambda body: 307
    destination = create_destination(kind, url.format(dead=find_free_port(), port=http_receiver.port))
    error_message = get_delivery_error(destination)
    assert cause in error_message
    assert "hunter22" not in error_message + repr(destination) + "".join(capfd.readouterr())


def test_saved_url_is_kept_in_secret_store(http_receiver):
    saved_destination = store_url(create_destination("webhook", http_receiver.url))
    assert "127.0.0.1" not in saved_destination.model_dump_json()
    send_test_notification(saved_destination)
    assert len(http_receiver.notifications) == 1
    delete_url(saved_destination)
    assert "no address is stored" in get_delivery_error(saved_destination)


@given(st.text(), st.text())
def test_notification_title_is_single_line(camera, kind):
    assert len(Notification(type="incident", camera=camera, kind=kind).title.splitlines()) == 1
