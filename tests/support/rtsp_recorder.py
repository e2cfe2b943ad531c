"""Fake RTSP recorder on loopback: it checks logins and paths, and relays every channel from one stream."""

import base64
import contextlib
import re
import socket
import socketserver
import threading
import time

from tests.support.onvif_device import start_server


class FakeRecorder:
    """Serves the stream `/hall` of the server on `upstream_port` at each path in `paths`."""

    def __init__(self, upstream_port, paths, password="secret"):
        self.paths, self.password = set(paths), password
        self.forbidden_paths = set()
        self.challenges = ['Basic realm="recorder"']
        self.describe_delay_s = 0
        self.tcp_setup_reply = None
        """Status and headers that answer a SETUP over TCP, for a device that has only UDP."""
        self.refusal_count = 0
        recorder = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    upstream = None
                    while request := read_request(self.rfile):
                        if reply := recorder.create_reply(request):
                            status, *headers = reply
                            lines = [f"RTSP/1.0 {status}", re.search(r"CSeq: \d+", request)[0], *headers]
                            self.wfile.write("\r\n".join([*lines, "", ""]).encode())
                            continue
                        if not upstream:
                            upstream = stack.enter_context(
                                socket.create_connection(("127.0.0.1", upstream_port))
                            )
                            stack.callback(upstream.shutdown, socket.SHUT_RDWR)
                            threading.Thread(
                                target=copy_bytes, args=(upstream, self.request), daemon=True
                            ).start()
                        request = re.sub(r"^(DESCRIBE rtsp://[^/]+)\S*", r"\1/hall", request)
                        upstream.sendall(re.sub(r"Authorization: .*\r\n", "", request).encode())

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.daemon_threads, self._server.request_queue_size = True, 64
        self._server.server_bind()
        self._server.server_activate()
        self.port = start_server(self._server).server_address[1]

    def build_url(self, path, password=None):
        return f"rtsp://admin:{password or self.password}@127.0.0.1:{self.port}{path}"

    def create_reply(self, request):
        """Return the status and headers that answer `request`, or None to relay it."""
        method, path = re.match(r"(\w+) rtsp://[^/]+(\S*)", request).groups()
        if method == "OPTIONS":
            return ["200 OK"]
        if method == "SETUP" and "RTP/AVP/TCP" in request:
            return self.tcp_setup_reply
        if method != "DESCRIBE":
            return None
        login = base64.b64encode(f"admin:{self.password}".encode()).decode()
        if f"Basic {login}" not in request or path in self.forbidden_paths:
            self.refusal_count += "Authorization:" in request
            return ["401 Unauthorized", *(f"WWW-Authenticate: {text}" for text in self.challenges)]
        time.sleep(self.describe_delay_s)
        return None if path in self.paths else ["404 Not Found"]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def read_request(file):
    """Return the next RTSP request, skipping interleaved RTCP packets. Empty at the end of the connection."""
    while (first_byte := file.read(1)) == b"$":
        file.read(int.from_bytes(file.read(3)[1:]))
    request = first_byte
    while request and not request.endswith(b"\r\n\r\n") and (line := file.readline()):
        request += line
    return request.decode()


def copy_bytes(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65_536):
            target.sendall(data)
