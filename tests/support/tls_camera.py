"""An MJPEG camera on loopback that needs a login, and whose TLS certificate can change."""

import base64
import ssl
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import trustme

from lightanomaly.video.encoding import encode_jpeg
from tests.support.onvif_device import start_server

JPEG = encode_jpeg(np.full((48, 64, 3), 99, np.uint8))
PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(JPEG), JPEG)


def create_server_context():
    """Return a context with a new certificate that is untrusted, expired and for another name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("camera.invalid", not_after=datetime(2010, 1, 1)).configure_cert(context)
    return context


class HttpCamera:
    """Records the headers of each request. `next_tls_context` replaces `tls_context` after one connection."""

    def __init__(self, tls_context=None):
        self.tls_context, self.next_tls_context, self.requests = tls_context, None, []
        camera = self

        class Server(ThreadingHTTPServer):
            def get_request(self):
                connection, address = super().get_request()
                context, camera.tls_context = (
                    camera.tls_context,
                    camera.next_tls_context or camera.tls_context,
                )
                return context.wrap_socket(connection, server_side=True) if context else connection, address

            def handle_error(self, *arguments):
                pass

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                camera.requests.append(self.headers)
                is_authorized = (
                    self.headers["Authorization"] == f"Basic {base64.b64encode(b'guard:secret').decode()}"
                )
                self.send_response(200 if is_authorized else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(PART * 60 * is_authorized)

            def log_message(self, *arguments):
                pass

        self._server = start_server(Server(("127.0.0.1", 0), Handler))
        self.port = self._server.server_port

    @property
    def url(self):
        """The camera's URL with its login."""
        return f"{'https' if self.tls_context else 'http'}://guard:secret@127.0.0.1:{self.port}/video"

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()
