"""Fixtures for fleet tests: a Mosquitto broker with an ACL, and consoles."""

from contextlib import ExitStack, closing

import pytest

from lightanomaly.fleet.console import Console
from lightanomaly.live.engine import Engine
from lightanomaly.settings.schema import FleetSettings
from lightanomaly.settings.store import SettingsStore
from tests.support.mosquitto import MOSQUITTO_EXECUTABLE, PASSWORD, MosquittoBroker
from tests.support.rtsp import rtsp  # noqa: F401

NODE_NAMES = ("north", "east", "south")
BROKER_ACL = """
pattern write lightanomaly/site/node/%u/#
pattern read lightanomaly/site/ask/%u
user console
topic read lightanomaly/site/node/#
topic write lightanomaly/site/ask/+
"""
"""The ACL that the deployment guide recommends."""


@pytest.fixture
def mosquitto(require, tmp_path):
    require(MOSQUITTO_EXECUTABLE, "Mosquitto")
    with closing(
        MosquittoBroker(tmp_path / "mosquitto", ("guard", "console", *NODE_NAMES), BROKER_ACL)
    ) as broker:
        yield broker


@pytest.fixture
def create_fleet_settings(mosquitto, tmp_path):
    (password_file := tmp_path / "password.txt").write_text(PASSWORD + "\r\n", encoding="utf-8-sig")

    def create_settings(user, port=None):
        return FleetSettings(
            broker=mosquitto.build_url(user, password="", port=port),
            password_file=str(password_file),
            ca_file=mosquitto.ca_file,
            node=user,
        )

    return create_settings


@pytest.fixture
def use_state_directory(tmp_path):
    """Return a context manager factory that points LIGHTANOMALY_HOME at the named machine's directory."""

    def enter_state_directory(name):
        stack = ExitStack()
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("LIGHTANOMALY_HOME", str(tmp_path / name))
        return stack

    return enter_state_directory


@pytest.fixture
def start_console(use_state_directory, create_fleet_settings):
    with ExitStack() as stack:

        def create_console(name):
            with use_state_directory(name):
                local_engine = stack.enter_context(Engine(SettingsStore(), is_files_only=True))
                return stack.enter_context(
                    closing(Console(local_engine, create_fleet_settings("console"), name))
                )

        yield create_console
