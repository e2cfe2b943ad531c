"""Fake MJPEG camera on loopback and fake webcam, both of which send numbered frames."""

import base64
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from lightanomaly.video.stream import webcam
from tests.support.media import render_numbered_image

CAMERA_PASSWORD = "s#c@r%t/ x"
WEBCAM_ADDRESS = "webcam:/dev/video4"


class MjpegCameraHandler(BaseHTTPRequestHandler):
    """/video sends 10 fps, /stalls stops after 20 frames, /locked needs credentials, /page is HTML."""

    def do_GET(self):
        credentials = base64.b64encode(f"admin:{CAMERA_PASSWORD}".encode()).decode()
        if self.path == "/locked" and self.headers["Authorization"] == f"Basic {credentials}":
            self.path = "/video"
        if self.path not in ("/video", "/stalls", "/page"):
            self.send_response(401 if self.path == "/locked" else 404)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        if self.path == "/page":
            self.end_headers()
            self.wfile.write(b"<html>Log in to your camera</html>")
            return
        self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
        self.end_headers()
        for frame_number in range(1000 if self.path == "/video" else 20):
            jpeg = cv2.imencode(".jpg", render_numbered_image(frame_number))[1].tobytes()
            header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            try:
                self.wfile.write(header + jpeg + b"\r\n")
            except OSError:
                return
            if self.server.stop_event.wait(0.1):
                return
        self.server.stop_event.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture
def mjpeg_url():
    """Base URL of a server that runs `MjpegCameraHandler`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MjpegCameraHandler) as server:
        server.stop_event = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.stop_event.set()
        server.shutdown()


class FakeVideoCapture:
    """Replacement for `cv2.VideoCapture` that delivers 60 frames, then fails as if unplugged."""

    def __init__(self, *_):
        self._frame_numbers = iter(range(60))

    def isOpened(self):
        return True

    def read(self):
        time.sleep(0.02)
        number = next(self._frame_numbers, None)
        return (False, None) if number is None else (True, cv2.merge([render_numbered_image(number)] * 3))

    def release(self):
        pass


@pytest.fixture
def fake_webcam(monkeypatch):
    """Make one webcam, named Desk, available at `WEBCAM_ADDRESS`."""
    monkeypatch.setattr(webcam, "list_webcams", lambda: [webcam.Webcam("Desk", WEBCAM_ADDRESS, 4)])
    monkeypatch.setattr(cv2, "VideoCapture", FakeVideoCapture)
