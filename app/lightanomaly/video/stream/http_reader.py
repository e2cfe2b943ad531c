"""Reads an HTTP camera as a file object for FFmpeg: MJPEG, polled snapshots, or another endless response."""

import contextlib
import http.client
import itertools
import time
from collections.abc import Iterator

import requests
import urllib3
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from lightanomaly.utils.url import Url
from lightanomaly.video.stream.jpeg_splitter import JPEG_START, split_jpeg_images
from lightanomaly.video.stream.open_errors import (
    create_missing_stream_error,
    create_refusal_error,
    translate_socket_error,
)

_SNAPSHOT_INTERVAL_S = 0.1
"""Minimum time between two snapshot requests. The models use 10 frames a second."""
_CHUNK_BYTES = 65_536
_READ_ERRORS = (OSError, urllib3.exceptions.HTTPError, http.client.HTTPException)


def create_direct_session() -> requests.Session:
    """Return a session that ignores the proxy and `.netrc` of the environment."""
    session = requests.Session()
    session.trust_env = False
    return session


class HttpReader:
    """One `http://` camera. Call `connect` first, and `close` in any case."""

    def __init__(self, url: Url, host_header: str, timeout_s: float) -> None:
        self._url, self._timeout_s = url, timeout_s
        self._session = create_direct_session()
        self._session.headers.update({"Host": host_header, "Accept-Encoding": "identity"})
        self._response: requests.Response | None = None
        self._chunks: Iterator[bytes] = iter(())
        self._unread = memoryview(b"")
        self.format_name: str | None = None
        """The FFmpeg demuxer of the data, if it is known."""

    def connect(self, handshake_timeout_s: float) -> bool:
        """Request the URL. Return False if FFmpeg must open it itself: a playlist, a file or a redirect.

        Raises:
            SourceError: The camera is unreachable, or refuses the request.
        """
        try:
            try:
                return self._start_response()
            except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
                # One timeout covers the header and the body, so only a slow camera gets the long one.
                self._timeout_s = handshake_timeout_s
                return self._start_response()
        except _READ_ERRORS as error:
            if error.args and isinstance(error.args[0], urllib3.exceptions.ProtocolError):
                return False  # FFmpeg accepts malformed status lines.
            source_error = translate_socket_error(error)
        # Raised outside the handler: the original error contains the query and would become `__context__`.
        raise source_error

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or none once the connection has ended or failed."""
        if not self._unread:
            with contextlib.suppress(*_READ_ERRORS):
                self._unread = memoryview(next(self._chunks, b""))
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def close(self) -> None:
        """Close the connection."""
        if self._response is not None:
            self._response.close()
        self._session.close()

    def _start_response(self) -> bool:
        response = self._send_request()
        if response.status_code == 401 and self._url.userinfo and not self._session.auth:
            user, password = self._url.user, self._url.password
            is_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
            self._session.auth = (
                HTTPDigestAuth(user, password)
                if is_digest
                else HTTPBasicAuth(user.encode(), password.encode())
            )
            response = self._send_request()
        if response.status_code in (401, 403):
            raise create_refusal_error()
        if not response.ok:
            raise create_missing_stream_error()
        if response.is_redirect:
            return False
        head = response.raw.read(len(JPEG_START), decode_content=True)
        content_type = response.headers.get("Content-Type", "").lower()
        self._chunks = itertools.chain([head], _read_body(response))
        if "multipart" in content_type or head.strip().startswith(b"--"):
            images = split_jpeg_images(self._chunks)
        elif head == JPEG_START:
            images = self._poll_snapshots(self._chunks)
        else:
            is_playlist = b"#EXTM3U".startswith(head) or "mpegurl" in content_type
            return not (is_playlist or "Content-Length" in response.headers)
        self.format_name = "mpjpeg"
        part_header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
        self._chunks = (part_header % len(image) + image + b"\r\n" for image in images)
        return True

    def _send_request(self) -> requests.Response:
        if self._response is not None:
            self._response.close()
        self._response = self._session.get(
            self._url.replace_login().text, stream=True, timeout=self._timeout_s, allow_redirects=False
        )
        return self._response

    def _poll_snapshots(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the images of `chunks` and of repeated requests, until none has come for the timeout."""
        requested_at = received_at = time.monotonic()
        while time.monotonic() - received_at < self._timeout_s:
            # The final start marker ends an image that lacks its end marker.
            for image in split_jpeg_images(itertools.chain(chunks, [JPEG_START])):
                yield image
                received_at = time.monotonic()
            time.sleep(max(0.0, requested_at + _SNAPSHOT_INTERVAL_S - time.monotonic()))
            requested_at = time.monotonic()
            if (response := self._send_request()).status_code in (401, 403):
                return
            chunks = _read_body(response) if response.ok else iter(())


def _read_body(response: requests.Response) -> Iterator[bytes]:
    """Yield the body as it arrives, without waiting for a full chunk."""
    return iter(lambda: response.raw.read1(_CHUNK_BYTES, decode_content=True), b"")
