"""Tests a destination with a notification that takes the same path as an alarm."""

from contextlib import closing

import numpy as np

from lightanomaly.notifications.delivery_worker import open_channel
from lightanomaly.notifications.payload import DeliveryError, Notification
from lightanomaly.settings.schema import Destination
from lightanomaly.utils.errors import UserError
from lightanomaly.video.encoding import encode_jpeg


def create_test_snapshot() -> bytes:
    """Return a JPEG of color bars, with noise so that it is as large as the snapshot of a detailed scene."""
    colors = 48 + 160 * (np.arange(8)[::-1, None] >> np.array([1, 2, 0]) & 1)
    noise = np.random.default_rng(0).integers(-20, 21, (540, 960, 1))
    return encode_jpeg((colors.repeat(120, axis=0) + noise).astype(np.uint8))


def send_test_notification(destination: Destination) -> str:
    """Send a test with a snapshot, and return the result as a sentence. Blocks on the network.

    Raises:
        UserError: A recipient did not get the text.
    """
    notification = Notification(type="test", detail="Notifications reach this destination.")
    try:
        with closing(open_channel(destination, is_persistent=False)) as channel:
            snapshot_error = channel.send_notification(notification, create_test_snapshot(), set())
    except (DeliveryError, UserError) as error:
        raise UserError(f"{destination.name}: {error}") from None
    if snapshot_error:
        return f"The text was delivered, but not the snapshot: {snapshot_error.rstrip('.')}."
    return "The test was delivered."
