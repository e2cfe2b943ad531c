"""Terminates a camera's TLS, so that the pinned certificate is checked on the connection that gets the login.

FFmpeg cannot pin a certificate: it verifies either nothing, or a name and dates that cameras get wrong.
"""

import contextlib
import hashlib
import selectors
import socket
import ssl
import threading
from collections.abc import Callable

from lightanomaly.utils.url import Url
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.certificate_pins import (
    TLS_PORTS,
    CertificatePin,
    get_endpoint,
    load_pin,
    save_pin,
)
from lightanomaly.video.stream.open_errors import translate_socket_error

_BUFFER_BYTES = 65_536
_POLL_INTERVAL_S = 0.2
"""The longest time that a thread takes to notice `close`."""
_OP_LEGACY_SERVER_CONNECT = 0x4
"""OpenSSL's flag for servers without secure renegotiation. Python names it from 3.12."""


def _create_unverified_context() -> ssl.SSLContext:
    """Create a context that accepts the protocol versions and key sizes of old cameras."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.options |= _OP_LEGACY_SERVER_CONNECT
    context.set_ciphers("HIGH:!aNULL:@SECLEVEL=0")
    return context


def _connect_tls(url: Url, timeout_s: float, context: ssl.SSLContext) -> tuple[ssl.SSLSocket, str]:
    """Return a TLS connection, and the fingerprint of the server's certificate."""
    with socket.create_connection((url.hostname, url.port or TLS_PORTS[url.scheme]), timeout_s) as raw_socket:
        raw_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = context.wrap_socket(raw_socket, server_hostname=url.hostname)
    return connection, hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()


def _connect_pinned(url: Url, timeout_s: float) -> ssl.SSLSocket:
    """Connect if the certificate is the first, the pinned one or valid for the system. Raises SourceError."""
    endpoint = get_endpoint(url)
    try:
        connection, fingerprint = _connect_tls(url, timeout_s, _create_unverified_context())
    except ssl.SSLError:
        raise SourceError("no video: the camera does not speak TLS on this port", "no_video") from None
    except (OSError, ValueError) as error:
        raise translate_socket_error(error) from None
    pin = load_pin(endpoint)
    if pin and pin.fingerprint != fingerprint:
        connection.close()
        try:
            # A public CA renews certificates every few months.
            connection, fingerprint = _connect_tls(url, timeout_s, ssl.create_default_context())
        except OSError:
            if pin.rejected_fingerprint != fingerprint:
                save_pin(pin._replace(rejected_fingerprint=fingerprint))
            raise SourceError(
                "its certificate has changed, so it gets no login. If the camera was reset or replaced, "
                f"trust it in the camera's settings, or run: lightanomaly certificates --accept {endpoint}",
                "certificate_changed",
            ) from None
    if pin != CertificatePin(endpoint, fingerprint):
        save_pin(CertificatePin(endpoint, fingerprint))
    return connection


class TlsTunnel:
    """Relays loopback connections to one TLS camera. The constructor raises SourceError."""

    def __init__(self, url: Url, timeout_s: float) -> None:
        self._camera_url, self._timeout_s = url.replace_login(), timeout_s
        self._unused_connection: ssl.SSLSocket | None = _connect_pinned(url, timeout_s)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(_POLL_INTERVAL_S)
        self._is_listening = self._is_open = True
        self.url = url.replace_endpoint("127.0.0.1", self._listener.getsockname()[1], url.scheme[:-1])
        """The unencrypted loopback URL to open in place of the camera's."""
        self.error: SourceError | None = None
        """Why a later connection to the camera failed. The client sees only a closed socket."""
        self._start_thread(self._accept_clients)

    def stop_listening(self) -> None:
        """Close the loopback port. Established connections continue."""
        self._is_listening = False

    def close(self) -> None:
        """Close the port and all connections, without waiting."""
        self._is_listening = self._is_open = False

    def _start_thread(self, target: Callable[..., None], *arguments: object) -> None:
        threading.Thread(target=target, args=arguments, name="tls tunnel", daemon=True).start()

    def _accept_clients(self) -> None:
        with self._listener:
            while self._is_listening:
                with contextlib.suppress(TimeoutError, ConnectionError):
                    client = self._listener.accept()[0]
                    self._start_thread(self._serve_client, client, self._unused_connection)
                    self._unused_connection = None
        if self._unused_connection:
            self._unused_connection.close()

    def _serve_client(self, client: socket.socket, camera: ssl.SSLSocket | None) -> None:
        with client, contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with camera or _connect_pinned(self._camera_url, self._timeout_s) as connection:
                    self._relay_bytes(client, connection)
            except SourceError as error:
                self.error = SourceError(str(error), error.code)

    def _relay_bytes(self, client: socket.socket, camera: ssl.SSLSocket) -> None:
        """Copy in both directions until either side closes. One thread does both, as OpenSSL requires."""
        client.settimeout(None)
        with selectors.DefaultSelector() as selector:
            for connection in (client, camera):
                selector.register(connection, selectors.EVENT_READ)
            while self._is_open:
                for key, _ in selector.select(_POLL_INTERVAL_S):
                    source, target = (client, camera) if key.fileobj is client else (camera, client)
                    # A readable TLS socket may hold only part of a record, or a session ticket.
                    camera.settimeout(0 if source is camera else self._timeout_s)
                    with contextlib.suppress(ssl.SSLWantReadError):
                        if not (data := source.recv(_BUFFER_BYTES)):
                            return
                        target.sendall(data)
