"""Channel lists from address templates, restream servers and UniFi links."""

import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.recorder_channels import Recorder, list_channels
from lightanomaly.video.stream.recorder_makes import ADDRESS_TEMPLATES, UNIFI
from lightanomaly.video.stream.recorder_probe import probe_recorder
from tests.support.onvif_device import start_server
from tests.support.rtsp import find_free_port
from tests.support.rtsp_recorder import FakeRecorder


def list_probes(port, password="secret"):
    return list(probe_recorder(Recorder("Hikvision", f"127.0.0.1:{port}", "admin", password), lambda: False))


def test_template_search_crosses_gaps_and_falls_back_to_the_main_stream(rtsp, numbered_clip):
    rtsp.add_camera("hall", numbered_clip)
    paths = [f"/Streaming/Channels/{number}" for number in (3302, 4501)]
    with closing(FakeRecorder(rtsp.port, paths)) as recorder:
        with pytest.raises(SourceError, match="wrong password"):
            list_probes(recorder.port, "mistyped")
        assert recorder.refusal_count == 1
        probes = list_probes(recorder.port)
    assert [(probe.channel.url.resource, bool(probe.channel.main_url)) for probe in probes] == [
        (paths[0], True),
        (paths[1], False),
    ]
    with pytest.raises(SourceError, match="unreachable"):
        list_probes(find_free_port())


@pytest.mark.parametrize("make", ADDRESS_TEMPLATES)
def test_no_template_path_is_mistaken_for_a_secret(make):
    for channel in list_channels(Recorder(make, "192.0.2.10")):
        assert (str(channel.url), str(channel.main_url)) == (channel.url.text, channel.main_url.text)


@pytest.mark.parametrize(
    ("make", "api_path"), [("go2rtc", "/api/streams"), ("Frigate", "/api/go2rtc/streams")]
)
def test_restreams_are_paired_by_name(make, api_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            names = (
                ["door", "door_sub", "hall-main", "hall-sub", "back yard"] if self.path == api_path else []
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(dict.fromkeys(names)).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        channels = list_channels(Recorder(make, f"127.0.0.1:{start_server(server).server_port}"))
        server.shutdown()
    assert [(name, url.location, main_url and main_url.resource) for name, url, main_url in channels] == [
        ("back yard", "127.0.0.1:8554/back%20yard", None),
        ("door", "127.0.0.1:8554/door_sub", "/door"),
        ("hall", "127.0.0.1:8554/hall-sub", "/hall-main"),
    ]


def test_unifi_links_lose_the_srtp_option():
    channels = list_channels(Recorder(UNIFI, "rtsps://192.0.2.1:7441/a?enableSrtp\nrtsps://192.0.2.1:7441/b"))
    assert [channel.url.resource for channel in channels] == ["/a", "/b"]
