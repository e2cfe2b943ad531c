"""Fixtures for the notification tests."""

import pytest

from lightanomaly.notifications.notifier import Notifier
from lightanomaly.settings.schema import NotificationSettings
from tests.support.mosquitto import mosquitto  # noqa: F401
from tests.support.receivers import HttpReceiver


@pytest.fixture
def create_notifier():
    """Factory of notifiers for the given destinations; closes them after the test."""
    notifiers = []

    def create_instance(*destinations):
        notifiers.append(Notifier(NotificationSettings(destinations=destinations)))
        return notifiers[-1]

    yield create_instance
    for item in notifiers:
        item.close()


@pytest.fixture
def http_receiver():
    """A webhook receiver on loopback."""
    with HttpReceiver() as receiver:
        yield receiver
