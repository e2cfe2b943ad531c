"""A Mosquitto broker on loopback with TLS and authentication. Import the `mosquitto` fixture."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import closing
from urllib.parse import quote

import pytest
import trustme

from lightanomaly.notifications.mqtt_client import MqttClient
from lightanomaly.utils.url import Url
from tests.support.polling import wait_until
from tests.support.rtsp import find_free_port

PASSWORD = "br0ker #pass/w@rd"
MOSQUITTO_EXECUTABLE = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")


class MosquittoBroker:
    """Broker process without persistence. All users have the password `PASSWORD`."""

    def __init__(self, directory, users=("guard",), acl_rules="", options=""):
        directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.ca_file = str(directory / "ca.pem")
        self._directory = directory
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            directory / "server.pem"
        )
        (directory / "passwords").write_text("".join(f"{user}:{PASSWORD}\n" for user in users))
        subprocess.run(["mosquitto_passwd", "-U", directory / "passwords"], check=True, capture_output=True)
        (directory / "rules").write_text(acl_rules + "\nuser guard\ntopic readwrite #\n")
        (directory / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nallow_anonymous false\n"
            f"certfile {directory}/server.pem\nkeyfile {directory}/server.pem\n"
            f"password_file {directory}/passwords\nacl_file {directory}/rules\nset_tcp_nodelay true\n"
            + options
        )
        self.start()

    def build_url(self, user="guard", password=PASSWORD, port=None):
        """Return an mqtts:// URL with credentials."""
        login = f"{user}:{quote(password, safe='')}" if password else user
        return f"mqtts://{login}@127.0.0.1:{port or self.port}"

    def start(self):
        """Start the broker and wait until it accepts connections."""
        command = [MOSQUITTO_EXECUTABLE, "-c", self._directory / "mosquitto.conf"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening, description="Mosquitto")

    def close(self):
        """Kill the broker."""
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class MqttSubscriber:
    """Client that subscribes to all topics and records every message."""

    def __init__(self, mosquitto):
        self.messages = []
        parsed_url = Url.parse(mosquitto.build_url())
        self.client = MqttClient(
            parsed_url, mosquitto.ca_file, topics=["#"], message_handler=self._record_message
        )
        self.client.start()
        self.client.publish_with_ack("ready", b"", 30)

    def _record_message(self, topic, payload, retained):
        self.messages.append((topic, payload))

    def get_payloads(self, topic_suffix):
        """Return the payloads received on topics that end in `topic_suffix`."""
        return [payload for topic, payload in self.messages if topic.endswith(topic_suffix)]

    def close(self):
        """Disconnect from the broker."""
        self.client.close()


@pytest.fixture
def mosquitto(require, tmp_path):
    """A broker with the users "guard" (full access) and "reader" (may not publish)."""
    require(MOSQUITTO_EXECUTABLE, "Mosquitto")
    with closing(MosquittoBroker(tmp_path / "mosquitto", users=("guard", "reader"))) as broker:
        yield broker
