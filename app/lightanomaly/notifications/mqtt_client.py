"""MQTT client with automatic reconnection, used by notifications and the fleet."""

import logging
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from lightanomaly.notifications.network_errors import describe_network_error
from lightanomaly.notifications.payload import DeliveryError
from lightanomaly.notifications.tls import create_tls_context
from lightanomaly.utils.url import Url

MQTT_SCHEMES = ("mqtts", "mqtt")
_KEEPALIVE_S = 10
_log = logging.getLogger(__name__)

MessageHandler = Callable[[str, bytes, bool], None]
"""Called with the topic, the payload and the retain flag."""


class MessageRejectedError(DeliveryError):
    """The broker does not accept one message. The connection remains usable."""


class MqttClient:
    """Thread-safe MQTT v5 client. `message_handler` runs on the network thread."""

    def __init__(
        self,
        url: Url,
        ca_file: str = "",
        *,
        will: tuple[str, bytes, bool] | None = None,
        topics: Sequence[str] = (),
        message_handler: MessageHandler | None = None,
    ) -> None:
        self.error_message = ""
        """Reason for being disconnected; empty until the first attempt has finished."""
        self.is_connected = False
        self.connection_count = 0
        """Incremented on each connection, so that callers can detect a reconnect and republish."""
        self._url = url
        self._topics = topics
        self._message_handler = message_handler
        self._is_closed = False
        self._state_changed = threading.Condition()
        self._publish_results: dict[int, str] = {}
        self._is_awaiting_ack = False
        self._max_packet_bytes: int | None = None
        client_id = f"lightanomaly-{uuid.uuid4().hex[:10]}"
        self._client = client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5)
        if url.scheme == "mqtts":
            client.tls_set_context(create_tls_context(ca_file))
        if url.user:
            client.username_pw_set(url.user, url.password)
        if will:
            client.will_set(will[0], will[1], qos=1, retain=will[2])
        client.reconnect_delay_set(1, 4)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._mark_disconnected(describe_network_error(sys.exception()))
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        client.on_publish = self._on_publish

    def start(self) -> None:
        """Start the network thread and connect asynchronously."""
        port = self._url.port or (8883 if self._url.scheme == "mqtts" else 1883)
        self._client.connect_async(self._url.hostname, port, _KEEPALIVE_S)
        self._client.loop_start()

    def publish_message(self, topic: str, payload: bytes | str, retain: bool = False) -> None:
        """Publish at QoS 0 without blocking. The message is dropped while disconnected."""
        if self.is_connected:
            self._client.publish(topic, payload, retain=retain)

    def publish_with_ack(
        self, topic: str, payload: bytes | str, timeout_s: float, retain: bool = False
    ) -> None:
        """Publish at QoS 1 and wait for the PUBACK. Raises DeliveryError. Not for concurrent calls."""
        self.wait_until_connected(timeout_s)
        with self._state_changed:
            # The broker would disconnect, and Paho would resend the packet on every reconnect.
            if self._max_packet_bytes and len(topic.encode()) + len(payload) + 12 > self._max_packet_bytes:
                raise MessageRejectedError(
                    f"the broker takes at most {self._max_packet_bytes} bytes a message"
                )
            self._publish_results, self._is_awaiting_ack = {}, True
        message_id = self._client.publish(topic, payload, qos=1, retain=retain).mid
        with self._state_changed:
            self._state_changed.wait_for(
                lambda: message_id in self._publish_results or not self.is_connected, timeout_s
            )
            self._is_awaiting_ack = False
            if message_id not in self._publish_results:
                raise DeliveryError(self.error_message or "the broker did not answer in time")
            if rejection := self._publish_results.pop(message_id):
                raise MessageRejectedError(rejection)

    def wait_until_connected(self, timeout_s: float) -> None:
        """Wait for the result of the first connection attempt. Raises DeliveryError while disconnected."""
        with self._state_changed:
            self._state_changed.wait_for(lambda: self.is_connected or self.error_message, timeout_s)
            if not self.is_connected:
                raise DeliveryError(self.error_message or "the broker did not answer in time")

    def close(self) -> None:
        """Disconnect, waiting up to 1 s for queued messages but not for a connection attempt."""
        self._is_closed = True
        self._client.disconnect()
        with self._state_changed:
            self._state_changed.wait_for(lambda: not self.is_connected, 1)

    def _on_connect(self, client: mqtt.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if self._is_closed:
            client.disconnect()
        elif reason.is_failure:
            is_auth_failure = reason in ("Not authorized", "Bad user name or password")
            self._mark_disconnected(
                "wrong user name or password" if is_auth_failure else f"the broker refused: {reason}"
            )
        else:
            if self._topics:
                client.subscribe([(topic, 0) for topic in self._topics])
            with self._state_changed:
                self.is_connected, self.error_message = True, ""
                self._max_packet_bytes = getattr(properties, "MaximumPacketSize", None)
                self.connection_count += 1
                self._state_changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        connect_error = (
            self.error_message or "the broker closed the connection: check mqtt:// against mqtts://"
        )
        self._mark_disconnected(
            "the connection to the broker was lost" if self.is_connected else connect_error
        )

    def _mark_disconnected(self, error_message: str) -> None:
        with self._state_changed:
            self.is_connected, self.error_message = False, error_message
            self._state_changed.notify_all()

    def _on_publish(self, client: mqtt.Client, _: Any, message_id: int, reason: Any, properties: Any) -> None:
        if not self._is_awaiting_ack:
            return
        with self._state_changed:
            self._publish_results[message_id] = (
                f"the broker refused the message: {reason}" if reason.is_failure else ""
            )
            self._state_changed.notify_all()

    def _on_message(self, client: mqtt.Client, _: Any, message: mqtt.MQTTMessage) -> None:
        try:
            if self._message_handler:
                self._message_handler(message.topic, bytes(message.payload), bool(message.retain))
        except Exception:
            # An uncaught exception would terminate the network thread and the connection.
            _log.exception("The handler failed for a message on topic %r", message.topic)
