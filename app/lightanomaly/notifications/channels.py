"""The base class of notification transports, which makes the text independent of the snapshot."""

import logging
from collections.abc import Sequence

from lightanomaly.notifications.payload import CameraSummary, DeliveryError, Notification

DELIVERY_TIMEOUT_S = 10.0

# These libraries log URLs, including tokens.
for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())


class NotificationChannel:
    """Transport to one destination. Used by a single thread; its methods may block."""

    def send_notification(
        self, notification: Notification, snapshot: bytes | None, delivered: set[str]
    ) -> str:
        """Send a notification with its JPEG or, if that fails, without it.

        Args:
            notification: The text and fields to send.
            snapshot: An optional JPEG.
            delivered: Keys of the recipients to skip. Each recipient that accepts is added.

        Returns:
            Why the snapshot was left out, or an empty string.

        Raises:
            DeliveryError: A recipient did not accept the text.
        """
        snapshot_error = ""
        if snapshot:
            try:
                self.send_message(notification, snapshot, delivered)
                return ""
            except DeliveryError as error:
                snapshot_error = str(error)
        self.send_message(notification, None, delivered)
        return snapshot_error

    def send_message(self, notification: Notification, snapshot: bytes | None, delivered: set[str]) -> None:
        """Make one attempt with the arguments of `send_notification`. Raises DeliveryError."""
        raise NotImplementedError

    def publish_camera_states(self, cameras: Sequence[CameraSummary]) -> None:
        """Publish the current camera states; called about once per second.

        Raises:
            DeliveryError: A persistent connection has exceeded its disconnect timeout.
        """

    def close(self) -> None:
        """Close any connection."""
