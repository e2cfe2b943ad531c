"""HTTP and SMTP servers on loopback that record what they receive."""

import email
import email.policy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import loads
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.support.onvif_device import start_server
from tests.support.rtsp import find_free_port


class HttpReceiver:
    """Records accepted POSTs. `status` maps a body to a status code; clear `respond_event` to hang."""

    def __init__(self, port=0, status=lambda body: 200, tls=None):
        self.requests = []
        self.get_status_code = status
        self.respond_event = threading.Event()
        self.respond_event.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.respond_event.wait(60)
                status = receiver.get_status_code(body)
                if status == 200:
                    receiver.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = start_server(self._server).server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hook"

    @property
    def notifications(self):
        """The parsed JSON bodies of the accepted requests."""
        return [loads(request.body) for request in self.requests]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.respond_event.set()
        self._server.shutdown()
        self._server.server_close()


class SmtpReceiver:
    """Records received e-mail messages."""

    def __init__(self, **options):
        self.messages, self.port = [], find_free_port()
        self.recipients, self.refused_recipients = [], set()
        self.url = f"mailto://127.0.0.1:{self.port}?from=watch@example.com&to=guard@example.com"
        self._controller = Controller(
            self, "127.0.0.1", self.port, ready_timeout=30, server_hostname="test", **options
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused_recipients:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *error):
        self._controller.stop()
