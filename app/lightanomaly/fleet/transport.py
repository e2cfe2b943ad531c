"""MQTT transport of a node or console: topics, credentials and validation of incoming messages."""

import queue
import re
import socket
import time
from pathlib import Path
from typing import NamedTuple

from lightanomaly.fleet import protocol
from lightanomaly.fleet.protocol import FleetMessage
from lightanomaly.notifications.mqtt_client import MQTT_SCHEMES, MessageHandler, MqttClient
from lightanomaly.notifications.payload import DeliveryError
from lightanomaly.settings.schema import NAME_PATTERN, FleetSettings
from lightanomaly.settings.secrets import get_secret
from lightanomaly.utils.errors import UserError
from lightanomaly.utils.url import Url

PASSWORD_SECRET_NAME = "fleet"
"""Key of the broker password in the secret store."""
_MAX_INBOX_SIZE = 5000
"""Messages queued beyond this count are dropped, which bounds memory use."""
_RETRY_INTERVAL_S = 10.0
"""Delay before another attempt after a failed connection setup."""


class ReceivedMessage(NamedTuple):
    """A validated message, with the node name from its topic and its `time.monotonic()` arrival time."""

    node: str
    message: FleetMessage
    is_retained: bool
    """Replayed by the broker from earlier, so it does not prove that the sender is alive."""
    received_at: float


def get_node_name(settings: FleetSettings) -> str:
    """Return the configured node name, or else the host name reduced to characters valid in a topic."""
    return settings.node or re.sub(r"[^A-Za-z0-9_.-]", "-", socket.gethostname()).lstrip("_.-")[:64] or "node"


def _open_mqtt_client(
    settings: FleetSettings,
    topics: tuple[str, ...] = (),
    on_message: MessageHandler | None = None,
    will: tuple[str, bytes, bool] | None = None,
) -> MqttClient:
    address = Url.parse(settings.broker).require_scheme(MQTT_SCHEMES)
    if settings.password_file:
        try:
            text = Path(settings.password_file).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            raise UserError(f"{settings.password_file} is missing, unreadable or not UTF-8") from None
        address = address.replace_login(address.user, text.strip("\r\n"))
    elif not address.password:
        address = address.replace_login(address.user, get_secret(PASSWORD_SECRET_NAME) or "")
    client = MqttClient(address, settings.ca_file, will=will, topics=topics, message_handler=on_message)
    client.start()
    return client


def check_broker_connection(settings: FleetSettings) -> None:
    """Connect and publish a test message. Blocks, so call it off the GUI thread.

    Raises:
        UserError: The connection, login or publication failed.
    """
    client = _open_mqtt_client(settings)
    try:
        client.publish_with_ack(f"lightanomaly/{settings.site}/ask/_test", b"", timeout_s=10)
    except DeliveryError as error:
        raise UserError(str(error)) from None
    finally:
        client.close()


class FleetTransport:
    """Sends and receives fleet messages as either the given `node` or the given `console`.

    A node publishes only under node/NAME/ and a console only under ask/, so a broker ACL can enforce the
    roles.
    """

    def __init__(self, settings: FleetSettings, *, node: str = "", console: str = "") -> None:
        self.dropped_message_count = 0
        """Messages dropped as malformed, of another version, too large, or on inbox overflow."""
        self._settings, self._node = settings, node
        self._topic_prefix = f"lightanomaly/{settings.site}"
        subscriptions = [f"ask/{node}"] if node else ["node/+/status", "node/+/news", f"node/+/to/{console}"]
        self._topics = tuple(f"{self._topic_prefix}/{topic}" for topic in subscriptions)
        self._inbox: queue.SimpleQueue[ReceivedMessage | None] = queue.SimpleQueue()
        self._client: MqttClient | None = None
        self._setup_error, self._next_attempt_at = "", 0.0
        self._authorized_connection_count = 0

    @property
    def is_connected(self) -> bool:
        """Whether the MQTT connection is up."""
        return bool(self._client and self._client.is_connected)

    @property
    def error_message(self) -> str:
        """Why the broker is unusable; empty if there is no error."""
        return (self._client.error_message if self._client else "") or self._setup_error

    def receive_message(self, timeout_s: float) -> ReceivedMessage | None:
        """Return the next message, or None after `timeout_s` or `interrupt_receive`.

        Call from one thread only. The first call connects, and may block on the keyring.
        """
        if time.monotonic() >= self._next_attempt_at:
            try:
                self._ensure_connected()
            except UserError as error:
                self._setup_error, self._next_attempt_at = str(error), time.monotonic() + _RETRY_INTERVAL_S
        try:
            return self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _ensure_connected(self) -> None:
        if not self._client:
            will = (
                (self._get_node_topic("news"), protocol.encode_message(protocol.NodeOffline()), False)
                if self._node
                else None
            )
            self._client = _open_mqtt_client(self._settings, self._topics, self._on_mqtt_message, will)
            self._setup_error = ""
        if (
            self._node
            and self._client.is_connected
            and self._authorized_connection_count != self._client.connection_count
        ):
            # A broker silently drops QoS 0 heartbeats that its ACL forbids, but it rejects an acknowledged
            # publication with a reason.
            try:
                self._client.publish_with_ack(self._get_node_topic("news"), b"", timeout_s=3)
            except DeliveryError as error:
                raise UserError(f"{error}; do its rules let this login be the node {self._node}?") from None
            self._authorized_connection_count, self._setup_error = self._client.connection_count, ""

    def interrupt_receive(self) -> None:
        """Make a blocked `receive_message` return None."""
        self._inbox.put(None)

    def broadcast_message(self, message: FleetMessage) -> None:
        """Publish a node's message to all consoles. Heartbeats are retained."""
        is_status = isinstance(message, protocol.Heartbeat)
        self._publish_message(
            self._get_node_topic("status" if is_status else "news"), message, retain=is_status
        )

    def send_response(self, request: protocol.ConsoleRequest, message: FleetMessage) -> None:
        """Publish a node's response to the console that sent `request`."""
        self._publish_message(self._get_node_topic(f"to/{request.console}"), message)

    def send_request(self, node: str, request: protocol.ConsoleRequest) -> None:
        """Publish a console's request to `node`."""
        self._publish_message(f"{self._topic_prefix}/ask/{node}", request)

    def close(self) -> None:
        """Disconnect from the broker."""
        if self._client:
            self._client.close()

    def _get_node_topic(self, topic: str) -> str:
        return f"{self._topic_prefix}/node/{self._node}/{topic}"

    def _publish_message(self, topic: str, message: FleetMessage, retain: bool = False) -> None:
        if self._client:
            self._client.publish_message(topic, protocol.encode_message(message), retain)

    def _on_mqtt_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        if not payload:
            return  # An empty payload clears a retained message.
        node = topic.split("/")[3]
        try:
            # A retained command would be executed again at every connection.
            if (
                (self._node and is_retained)
                or not re.match(NAME_PATTERN, node)
                or self._inbox.qsize() > _MAX_INBOX_SIZE
            ):
                raise ValueError(f"retained command, invalid node name or full inbox on topic {topic!r}")
            message = protocol.decode_message(
                payload, protocol.CONSOLE_MESSAGE_ADAPTER if self._node else protocol.NODE_MESSAGE_ADAPTER
            )
        except ValueError:
            self.dropped_message_count += 1
        else:
            self._inbox.put(ReceivedMessage(node, message, is_retained, time.monotonic()))
