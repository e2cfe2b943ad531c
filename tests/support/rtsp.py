"""Real RTSP cameras on loopback: MediaMTX, fed by ffmpeg.

Import the `rtsp` fixture into a test module or conftest.py:

    camera = rtsp.add_camera("hall", make_clip(tmp_path / "hall.mp4"))
    camera.url, camera.stop(), camera.start(), camera.suspend_stream(), camera.resume_stream()
"""

import base64
import hashlib
import json
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.polling import wait_until

EMPTY_ROOM_FILTER = (
    "testsrc2=size={size}:rate={rate},trim=end_frame=1,loop=-1:1,setpts=N/{rate}/TB,noise=alls=12:allf=t"
)
"""FFmpeg filter graph of a static scene with sensor noise."""


SCENE_FILTER = (
    "mandelbrot=size={size}:rate={rate}:start_scale=2,trim=end_frame=1,loop=-1:1,setpts=N/{rate}/TB"
)
"""A static textured scene without noise."""
NOISE_FILTER = "noise=alls=6:allf=t"


def find_free_port():
    """Return an unused TCP port on loopback."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def make_clip(path, video_source=EMPTY_ROOM_FILTER, seconds=4, size="320x180", rate=15, options=()):
    """Encode an FFmpeg filter graph or a video file as H.264 with one keyframe per second."""
    if isinstance(video_source, Path):
        source = ["-i", video_source, "-s", size, "-r", rate]
    else:
        source = ["-f", "lavfi", "-i", video_source.format(size=size, rate=rate)]
    encoder_options = [
        "-c:v",
        "libx264",
        "-preset",
        "veryfast",
        "-pix_fmt",
        "yuv420p",
        "-g",
        rate,
        "-bf",
        0,
        *options,
    ]
    command = ["ffmpeg", "-v", "error", "-y", *source, "-an", "-t", seconds, *encoder_options, path]
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL)
    return path


class RtspPublisher:
    """Simulated camera: ffmpeg streams a clip in real time without re-encoding."""

    def __init__(self, server, name, clip, loop):
        self.url = f"rtsp://127.0.0.1:{server.port}/{name}"
        self.clip = clip
        self._should_loop = loop
        self._server = server
        self._name = name
        self._process = None

    def start(self, clip=None, wait=True):
        """Restart, optionally with another clip. With `wait`, block until the server has the stream."""
        self.stop()
        self.clip = clip or self.clip
        ready_message = f"is publishing to path '{self._name}'"
        previous_count = self._server.read_log().count(ready_message)
        source = ["-re", "-stream_loop", "-1" if self._should_loop else "0", "-i", str(self.clip)]
        target = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", self.url]
        self._process = subprocess.Popen(
            ["ffmpeg", "-v", "fatal", *source, *target], stdin=subprocess.DEVNULL
        )
        if wait:
            wait_until(
                lambda: self._server.read_log().count(ready_message) > previous_count,
                description=f"the camera {self._name}",
            )
        return self

    def stop(self):
        """Kill the publisher, which disconnects its readers."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def suspend_stream(self):
        """Stop sending while keeping all sockets open."""
        self._process.send_signal(signal.SIGSTOP)

    def resume_stream(self):
        """Continue after `suspend_stream`."""
        self._process.send_signal(signal.SIGCONT)

    def build_authenticated_url(self, user, password, escaped=False):
        """Return the URL with credentials; with `escaped`, the password is percent-encoded."""
        return self.url.replace("//", f"//{user}:{quote(password, safe='') if escaped else password}@", 1)


class RtspServer:
    """MediaMTX on loopback. `login` (user, password) is required for reading, never for publishing."""

    def __init__(self, login=None, **options):
        self.port = find_free_port()
        self._directory = Path(tempfile.mkdtemp(prefix="mediamtx-"))
        self._publishers = []
        readers = {"user": "any"}
        if login:
            digest = base64.b64encode(hashlib.sha256(login[1].encode()).digest()).decode()
            readers = {"user": login[0], "pass": f"sha256:{digest}"}
        config = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"), False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**readers, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
            **options,
        }
        (self._directory / "mediamtx.yml").write_text(json.dumps(config))
        with (self._directory / "log").open("w") as log:
            self._process = subprocess.Popen(["mediamtx"], cwd=self._directory, stdout=log, stderr=log)
        try:
            wait_until(
                lambda: "[RTSP]" in self.read_log() or self._process.poll() is not None,
                description="MediaMTX",
            )
            assert self._process.poll() is None, self.read_log()
        except AssertionError:
            self.close()
            raise

    def read_log(self):
        """Return the server's output so far."""
        return (self._directory / "log").read_text()

    def add_camera(self, name, clip, start=True, loop=True):
        """Return a publisher of `clip` on the path `name`."""
        publisher = RtspPublisher(self, name, clip, loop)
        self._publishers.append(publisher)
        return publisher.start() if start else publisher

    def close(self):
        """Stop the publishers and the server."""
        for publisher in self._publishers:
            publisher.stop()
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@pytest.fixture
def rtsp(require, request):
    """An RTSP server. Parametrize indirectly with (user, password) to require authentication."""
    require(shutil.which("mediamtx") and shutil.which("ffmpeg"), "mediamtx and ffmpeg")
    with RtspServer(getattr(request, "param", None)) as server:
        yield server
