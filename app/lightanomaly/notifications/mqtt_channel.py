"""Publishes notifications and camera states over MQTT, with Home Assistant discovery."""

import contextlib
import json
import queue
import re
import socket
import time
from collections.abc import Sequence

from lightanomaly.notifications import home_assistant
from lightanomaly.notifications.channels import DELIVERY_TIMEOUT_S, NotificationChannel
from lightanomaly.notifications.mqtt_client import MQTT_SCHEMES, MessageRejectedError, MqttClient
from lightanomaly.notifications.payload import CameraSummary, DeliveryError, Notification
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.url import Url

DISCONNECT_TIMEOUT_S = 30.0
"""A longer disconnect is reported as a delivery error."""
_SNAPSHOT_TIMEOUT_S = 5.0
"""The longest time by which a snapshot delays its alarm."""


def sanitize_topic_level(text: str) -> str:
    """Return `text` as one valid MQTT topic level of at most 64 characters."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]


class MqttChannel(NotificationChannel):
    """MQTT transport. With `is_persistent`, it maintains an availability topic with a last-will message."""

    def __init__(self, destination: Destination, url: str, is_persistent: bool) -> None:
        self._root_topic = f"{destination.topic}/{sanitize_topic_level(socket.gethostname())}"
        self._status_topic = f"{self._root_topic}/status"
        self._is_discovery_enabled, self._is_persistent = destination.home_assistant, is_persistent
        self._retained_payloads: dict[str, str] = {}
        self._last_connected_time = time.monotonic()
        self._url, self._ca_file = Url.parse(url).require_scheme(MQTT_SCHEMES), destination.ca_file
        self._received_topics: queue.SimpleQueue[str] = queue.SimpleQueue()
        """Retained topics of this machine whose value on the broker may be outdated."""
        self._open_client()

    def _open_client(self) -> None:
        topics = (
            self._status_topic,
            f"{self._root_topic}/camera/+/state",
            home_assistant.DISCOVERY_TOPIC_FILTER,
        )
        self._published_state: tuple[int, Sequence[CameraSummary]] = (0, ())
        self._client = MqttClient(
            self._url,
            self._ca_file,
            will=(self._status_topic, b"offline", True) if self._is_persistent else None,
            topics=topics if self._is_persistent else (),
            message_handler=self._record_outdated_topic,
        )
        self._client.start()

    def _record_outdated_topic(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """Queue a topic that an earlier run retained, or the status after an earlier connection's will."""
        is_own = (
            topic.startswith(f"{self._root_topic}/") or json.dumps(self._status_topic).encode() in payload
        )
        if (is_retained and is_own) or (topic, payload) == (self._status_topic, b"offline"):
            self._received_topics.put(topic)

    def send_message(self, notification: Notification, snapshot: bytes | None, delivered: set[str]) -> None:
        """Publish the snapshot, then the JSON payload on `events` and an alarm's on the camera's topic."""
        camera_topic = self._get_camera_topic(notification.camera_id or notification.type)
        self._client.wait_until_connected(DELIVERY_TIMEOUT_S)
        if snapshot:
            self._publish_snapshot(f"{camera_topic}/snapshot", snapshot)
        payload = notification.build_payload()
        self._client.publish_with_ack(f"{self._root_topic}/events", json.dumps(payload), DELIVERY_TIMEOUT_S)
        if notification.type in home_assistant.ALARM_EVENT_TYPES:
            event = json.dumps(payload | {"event_type": notification.type})
            self._client.publish_message(f"{camera_topic}/event", event)

    def _publish_snapshot(self, topic: str, snapshot: bytes) -> None:
        try:
            # Not retained, so the broker stores no image.
            self._client.publish_with_ack(topic, snapshot, _SNAPSHOT_TIMEOUT_S)
        except MessageRejectedError:
            raise
        except DeliveryError:
            # The client would resend the unacknowledged snapshot ahead of every later message.
            self._client.close()
            self._open_client()
            raise

    def publish_camera_states(self, cameras: Sequence[CameraSummary]) -> None:
        """Publish changed retained messages, or all after a reconnect, and clear those of removed cameras."""
        connection_count = self._client.connection_count
        if not self._client.is_connected:
            if time.monotonic() - self._last_connected_time > DISCONNECT_TIMEOUT_S:
                raise DeliveryError(self._client.error_message or "the broker does not answer")
            return
        self._last_connected_time = time.monotonic()
        outdated_topics = {self._received_topics.get() for _ in range(self._received_topics.qsize())}
        self._retained_payloads |= dict.fromkeys(outdated_topics, "")
        if self._published_state == (connection_count, cameras) and not outdated_topics:
            return
        payloads = {
            topic: text for camera in cameras for topic, text in self._build_camera_messages(camera).items()
        }
        payloads[self._status_topic] = "online"
        for topic in self._retained_payloads.keys() - payloads.keys():
            self._client.publish_message(topic, "", retain=True)
        for topic, text in payloads.items():
            if connection_count != self._published_state[0] or self._retained_payloads.get(topic) != text:
                self._client.publish_message(topic, text, retain=True)
        self._retained_payloads, self._published_state = payloads, (connection_count, cameras)

    def close(self) -> None:
        """Publish the "offline" status if the channel is persistent, and disconnect."""
        if self._is_persistent and self._client.is_connected:
            # The acknowledgement shows that the broker has also read the earlier messages.
            with contextlib.suppress(DeliveryError):
                self._client.publish_with_ack(self._status_topic, "offline", timeout_s=1, retain=True)
        self._client.close()

    def _get_camera_topic(self, camera_id: str) -> str:
        return f"{self._root_topic}/camera/{sanitize_topic_level(camera_id)}"

    def _build_camera_messages(self, camera: CameraSummary) -> dict[str, str]:
        topic = self._get_camera_topic(camera.id)
        messages: dict[str, object] = {
            f"{topic}/state": {"name": camera.name, "state": camera.state, "alarm": camera.alarm}
        }
        if self._is_discovery_enabled:
            device = sanitize_topic_level(self._root_topic) + "_" + sanitize_topic_level(camera.id)
            messages |= home_assistant.build_discovery_messages(
                device, camera.name, topic, self._status_topic
            )
        return {name: json.dumps(message) for name, message in messages.items()}
