"""Certificate pinning and proxy bypass of camera connections."""

import os
import shutil
import ssl
from contextlib import closing

import pytest
import trustme

from lightanomaly.live.connection_test import capture_test_image
from lightanomaly.live.state_files import iter_state_files
from lightanomaly.settings.quarantine import describe_entry, take_unreported_entries
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.certificate_pins import list_pins
from lightanomaly.video.stream.onvif_media import list_streams
from tests.support.onvif_device import FakeOnvifDevice
from tests.support.rtsp import RtspServer, find_free_port, make_clip
from tests.support.tls_camera import HttpCamera, create_server_context


def test_changed_certificate_gets_no_login_until_it_is_accepted(cli):
    with closing(HttpCamera(create_server_context())) as camera:
        assert capture_test_image(camera.url).shape == (48, 64, 3)
        assert camera.requests[-1]["Host"] == f"127.0.0.1:{camera.port}"
        camera.tls_context = create_server_context()
        camera.requests.clear()
        with pytest.raises(SourceError, match="certificate has changed"):
            capture_test_image(camera.url)
        assert camera.requests == []
        assert "CHANGED" in cli("certificates").stdout
        assert cli("certificates", "--accept", f"127.0.0.1:{camera.port}").returncode == 0
        assert capture_test_image(camera.url).any()


def test_certificate_that_changes_after_login_challenge_gets_no_login():
    with closing(HttpCamera(create_server_context())) as camera:
        camera.next_tls_context = create_server_context()
        with pytest.raises(SourceError, match="certificate has changed"):
            capture_test_image(camera.url)
        assert [request["Authorization"] for request in camera.requests] == [None]


def test_renewal_by_trusted_authority_is_accepted(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with closing(HttpCamera()) as camera:
        for _ in range(2):
            camera.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(camera.tls_context)
            assert capture_test_image(camera.url).any()


def test_damaged_pin_file_is_replaced_and_reported(home):
    with closing(HttpCamera(create_server_context())) as camera:
        capture_test_image(camera.url)
        (pin,), (path,) = list_pins(), (home / "certificates").iterdir()
        path.write_text(path.read_text().replace(pin.fingerprint, pin.fingerprint[::-1]))
        assert [item.path for item in iter_state_files() if item.find_damage()] == [path]
        assert capture_test_image(camera.url).any()
        assert list_pins() == [pin]
        (entry,) = take_unreported_entries()
        assert f"certificate of {pin.endpoint} was damaged" in describe_entry(entry)


def test_rtsps_camera_with_untrusted_certificate_is_read(require, tmp_path):
    require(shutil.which("mediamtx") and shutil.which("ffmpeg"), "mediamtx and ffmpeg")
    trustme.CA().issue_cert("other").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "camera.pem"
    )
    port = find_free_port()
    options = {"rtspServerKey": str(pem), "rtspServerCert": str(pem), "rtspsAddress": f"127.0.0.1:{port}"}
    with RtspServer(("guard", "p@ss"), rtspEncryption="optional", **options) as server:
        server.add_camera("hall", make_clip(tmp_path / "hall.mp4", seconds=1))
        assert capture_test_image(f"rtsps://guard:p@ss@127.0.0.1:{port}/hall").shape == (180, 320, 3)
    assert [pin.endpoint for pin in list_pins()] == [f"127.0.0.1:{port}"]


def test_cameras_bypass_proxy_and_leave_its_variables_set(monkeypatch):
    with (
        closing(HttpCamera()) as proxy,
        closing(HttpCamera()) as camera,
        closing(FakeOnvifDevice()) as device,
    ):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy_url := f"http://127.0.0.1:{proxy.port}")
        capture_test_image(camera.url)
        camera.tls_context = create_server_context()
        capture_test_image(camera.url)
        assert len(list_streams(f"127.0.0.1:{device.port}", "admin", "secret")) == 3
        assert proxy.requests == [] and os.environ["http_proxy"] == proxy_url


def test_onvif_over_tls_is_pinned():
    with closing(FakeOnvifDevice(tls_context=create_server_context())) as device:
        assert len(list_streams(f"https://127.0.0.1:{device.port}", "admin", "secret")) == 3
        assert [pin.endpoint for pin in list_pins()] == [f"127.0.0.1:{device.port}"]
