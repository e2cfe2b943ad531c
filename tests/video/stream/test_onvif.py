"""ONVIF discovery and stream listing. Probes are unicast to a fake device on loopback."""

import pytest

from lightanomaly.utils.url import Url
from lightanomaly.video.factory import open_source
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.onvif import OnvifDevice, discover_devices
from lightanomaly.video.stream.onvif_media import list_streams
from lightanomaly.video.stream.recorder_channels import Recorder, list_channels
from lightanomaly.video.stream.recorder_makes import ONVIF
from tests.support.onvif_device import SOAP_ENVELOPE, FakeOnvifDevice
from tests.support.receivers import HttpReceiver
from tests.support.rtsp import find_free_port, make_clip

PASSWORD = "p#ss @w/rd%é"


@pytest.fixture
def device():
    device = FakeOnvifDevice(password=PASSWORD)
    yield device
    device.close()


def test_discovery_returns_device_once_at_sender_address(device):
    action = "<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatches</a:Action>"
    device.invalid_responses = [
        b"",
        b"not xml",
        b"<a/>",
        SOAP_ENVELOPE.format(header=action, body="").encode(),
    ]
    assert device.probe_count == 0
    devices = discover_devices(2, target=device.probe_address)
    assert devices == [
        OnvifDevice("East hall", "LA-1", f"http://127.0.0.1:{device.port}/onvif/device_service")
    ]


def test_discovery_without_response_returns_no_device():
    assert discover_devices(0.1, target=("127.0.0.1", find_free_port())) == []


def test_smallest_sufficient_stream_sorts_first_and_opens(device, rtsp, tmp_path):
    camera = rtsp.add_camera("sub", make_clip(tmp_path / "sub.mp4"))
    device.rtsp_port = rtsp.port
    streams = list_streams(f"127.0.0.1:{device.port}", "admin", PASSWORD)
    assert [stream.name for stream in streams] == ["sub", "main", "tiny"]
    assert streams[0].label == "sub (640×360, 15 fps, H264)"
    assert streams[0].url == camera.url
    with open_source(streams[0].url, timeout_s=20) as source:
        assert next(source.read_frames()).size == (320, 180)


def test_recorder_lists_every_working_channel_with_its_sub_stream(device):
    sizes = {"main": (2560, 1440, 25), "sub": (352, 288, 15)}
    device.profiles = {f"{number}-{name}": size for number in range(1, 33) for name, size in sizes.items()}
    device.faulty_profiles, device.h265_profiles = {"3-main", "3-sub", "4-main"}, {"5-main", "5-sub"}
    device.stream_uri_delay_s, device.utc_offset_hours, device.reported_port = 0.05, 8, find_free_port()
    channels = list_channels(Recorder(ONVIF, f"127.0.0.1:{device.port}", "admin", PASSWORD, rtsp_port=10554))
    numbers = [number for number in range(1, 33) if number != 3]
    assert [channel.url.location for channel in channels] == [f"127.0.0.1:10554/{n}-sub" for n in numbers]
    assert [channel.main_url and channel.main_url.resource for channel in channels] == [
        None if number == 4 else f"/{number}-main" for number in numbers
    ]
    assert {channel.url.password for channel in channels} == {PASSWORD}


def test_credentials_are_read_from_url(device):
    assert (
        len(list_streams(Url.parse(f"http://127.0.0.1:{device.port}/").replace_login("admin", PASSWORD).text))
        == 3
    )


def test_failure_reports_error_code_without_password(device):
    device.profiles = {}
    with HttpReceiver() as web_page:
        for address, password, code in [
            (f"127.0.0.1:{device.port}", "mistyped", "wrong_password"),
            (f"127.0.0.1:{device.port}", PASSWORD, "no_video"),
            (f"127.0.0.1:{find_free_port()}", PASSWORD, "unreachable"),
            (web_page.url, PASSWORD, "unreadable"),
            ("rtsp://127.0.0.1/stream", PASSWORD, "bad_address"),
            ("127.0.0.1:port", PASSWORD, "bad_address"),
        ]:
            with pytest.raises(SourceError) as failure:
                list_streams(address, "admin", password)
            assert failure.value.code == code
            assert password not in str(failure.value)
