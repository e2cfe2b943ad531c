"""Slow handshakes, UDP, RTMP, HLS, snapshots, irregular MJPEG and SHA-256 digests."""

import hashlib
import random
import socket
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice, pairwise

import cv2
import pytest
from requests.utils import parse_dict_header

from lightanomaly.live.connection_test import capture_test_image, measure_stream
from lightanomaly.video.factory import open_source
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.jpeg_splitter import split_jpeg_images
from lightanomaly.video.stream.properties import StreamProperties, list_camera_advice
from tests.support.media import render_numbered_image
from tests.support.onvif_device import start_server
from tests.support.rtsp import RtspServer, find_free_port, make_clip
from tests.support.rtsp_recorder import FakeRecorder

SHA_256_CHALLENGE = 'Digest realm="camera", nonce="abc", qop="auth", algorithm=SHA-256'


def encode_image(number):
    return cv2.imencode(".jpg", render_numbered_image(number))[1].tobytes()


def read_frames(url, frame_count):
    with open_source(url) as source:
        return list(islice(source.read_frames(), frame_count))


@contextmanager
def serve_http(handle_request):
    """Yield the URL of a server that calls `handle_request` with the request handler."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handle_request(self)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        yield f"http://127.0.0.1:{start_server(server).server_port}"
        server.shutdown()


def test_handshake_may_take_longer_than_the_read_timeout(rtsp, numbered_clip):
    rtsp.add_camera("hall", numbered_clip)
    with closing(FakeRecorder(rtsp.port, ["/slow"])) as recorder:
        recorder.describe_delay_s = 5
        assert len(read_frames(recorder.build_url("/slow"), 3)) == 3


def test_camera_without_tcp_transport_is_read_over_udp(rtsp, numbered_clip):
    rtp_port = find_free_port() & ~1
    addresses = {"rtpAddress": f"127.0.0.1:{rtp_port}", "rtcpAddress": f"127.0.0.1:{rtp_port + 1}"}
    with RtspServer(rtspTransports=["tcp", "udp"], **addresses) as server:
        server.add_camera("hall", numbered_clip)
        with closing(FakeRecorder(server.port, ["/udp"])) as recorder:
            udp_transport = "Transport: RTP/AVP;unicast;client_port=5000-5001;server_port=6000-6001"
            for recorder.tcp_setup_reply in (["461 Unsupported Transport"], ["200 OK", udp_transport]):
                assert len(read_frames(recorder.build_url("/udp"), 3)) == 3
        assert server.read_log().count("with UDP") == 2


def test_rtmp_and_hls_deliver_frames_in_real_time(rtsp, tmp_path):
    rtmp_address, hls_address = (f"127.0.0.1:{find_free_port()}" for _ in range(2))
    options = {"rtmpAddress": rtmp_address, "hlsAddress": hls_address, "hlsVariant": "mpegts"}
    with RtspServer(rtmp=True, hls=True, hlsAlwaysRemux=True, **options) as server:
        server.add_camera("hall", make_clip(tmp_path / "hall.mp4", rate=10))
        size, properties = measure_stream(f"rtmp://{rtmp_address}/hall", None, None, lambda: False)
        assert (size, properties) == ((320, 180), StreamProperties("H.264", 10, 1))
        assert "resolution" in " ".join(list_camera_advice(size, properties))
        frames = read_frames(f"http://{hls_address}/hall/index.m3u8", 35)
    assert all(
        0 < next_frame.time_s - previous_frame.time_s < 0.3 for previous_frame, next_frame in pairwise(frames)
    )
    assert frames[-1].arrival_s - frames[0].arrival_s > 0.8 * (frames[-1].time_s - frames[0].time_s)


@pytest.mark.parametrize(
    ("content_type", "part_header"),
    [
        ("multipart/x-mixed-replace;boundary=--frame", b"--frame\r\nContent-Type: image/jpg\r\n\r\n"),
        ("multipart/x-mixed-replace", b"\nboundary\nContent-type: image/jpeg\nContent-Length: 9\n\n"),
        ("application/octet-stream", b""),
    ],
)
def test_irregular_mjpeg_is_read(content_type, part_header):
    def send_stream(handler):
        handler.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode())
        for number in range(100):
            handler.wfile.write(part_header + encode_image(number))
            time.sleep(0.03)

    with serve_http(send_stream) as url:
        frames = read_frames(f"{url}/video", 10)
    assert len({frame.to_gray(160).tobytes() for frame in frames}) == 10


def test_snapshot_address_is_polled_with_a_sha_256_digest():
    numbers = count()

    def compute_digest(*parts):
        return hashlib.sha256(":".join(parts).encode()).hexdigest()

    def send_snapshot(handler):
        fields = parse_dict_header(handler.headers.get("Authorization", "").removeprefix("Digest "))
        nonces = (fields.get(name, "") for name in ("nonce", "nc", "cnonce", "qop"))
        login_digest, request_digest = (
            compute_digest("admin:camera:secret"),
            compute_digest("GET", handler.path),
        )
        if fields.get("response") != compute_digest(login_digest, *nonces, request_digest):
            handler.wfile.write(f"HTTP/1.0 401 No\r\nWWW-Authenticate: {SHA_256_CHALLENGE}\r\n\r\n".encode())
        elif (number := next(numbers)) == 3:
            handler.wfile.write(b"HTTP/1.0 503 Busy\r\n\r\n")
        else:
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: image/jpg\r\n\r\n" + encode_image(number))

    with serve_http(send_snapshot) as url:
        frames = read_frames(f"{url}/snapshot.jpg".replace("//", "//admin:secret@"), 6)
        with pytest.raises(SourceError, match="wrong password"):
            read_frames(f"{url}/snapshot.jpg".replace("//", "//admin:other@"), 1)
    assert len({frame.to_gray(160).tobytes() for frame in frames}) == 6


@pytest.mark.parametrize("earlier_challenges", [[], ['Digest realm="camera", nonce="abc", algorithm=MD5']])
def test_rtsp_sha_256_digest_names_the_camera_setting(earlier_challenges):
    with closing(FakeRecorder(find_free_port(), ["/hall"])) as recorder:
        recorder.challenges = [*earlier_challenges, SHA_256_CHALLENGE]
        with pytest.raises(SourceError, match=r"SHA-256 digest.*to MD5"):
            capture_test_image(recorder.build_url("/hall"))
        assert recorder.refusal_count == 0


def test_jpeg_splitter_is_independent_of_chunk_boundaries():
    thumbnail = encode_image(9)
    segment = b"\xff\xe1" + (len(thumbnail) + 2).to_bytes(2) + thumbnail
    images = [encode_image(1), b"\xff\xd8" + segment + encode_image(2)[2:], encode_image(3)]
    data, generator = b"\r\n--x\r\n".join([b"", *images, b""]), random.Random(1)
    for chunk_count in (1, 20, len(data) - 1):
        offsets = [0, *sorted(generator.sample(range(1, len(data)), chunk_count)), len(data)]
        assert list(split_jpeg_images(data[start:end] for start, end in pairwise(offsets))) == images
