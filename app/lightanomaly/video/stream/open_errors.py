"""Names the cause of a failed connection to a camera. No message contains the address."""

import contextlib
import errno
import re
import socket

import av

from lightanomaly.utils.url import Url
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.error_codes import get_socket_error
from lightanomaly.video.urls import get_port

_UNKNOWN_HOST_MESSAGE = "unreachable: there is no camera of that name on the network"
_TIMEOUT_MESSAGE = "unreachable: the camera did not answer in time"
_MAX_HEADER_COUNT = 100


def create_refusal_error() -> SourceError:
    """Return the error for a refused login."""
    return SourceError("wrong password: the camera refused the user name or password", "wrong_password")


def create_missing_stream_error() -> SourceError:
    """Return the error for a path that the camera does not serve."""
    return SourceError("no video: the camera answers, but has no stream at this path", "no_video")


def translate_socket_error(error: BaseException) -> SourceError:
    """Map a socket error, or an exception that one caused, to a SourceError."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, socket.gaierror | UnicodeError):
        return SourceError(_UNKNOWN_HOST_MESSAGE, "unreachable")
    if isinstance(error, TimeoutError):
        return SourceError(_TIMEOUT_MESSAGE, "unreachable")
    return SourceError(
        f"unreachable: {(getattr(error, 'strerror', '') or 'no answer').lower()}", "unreachable"
    )


def translate_open_error(error: av.FFmpegError, url: Url, timeout_s: float) -> SourceError:
    """Map FFmpeg's error for `url` to a SourceError."""
    is_rtsp_refusal = isinstance(error, av.HTTPUnauthorizedError) and url.scheme == "rtsp" and url.userinfo
    if is_rtsp_refusal and not (algorithm := _query_digest_algorithm(url, timeout_s)).startswith("MD5"):
        return SourceError(
            f"the camera asks for a {algorithm} digest login, which is not supported for RTSP. In its "
            "security settings, set the RTSP digest algorithm to MD5"
        )
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return create_refusal_error()
    if isinstance(error, av.HTTPClientError):
        return create_missing_stream_error()
    error_code, description = get_socket_error(error)
    if isinstance(error, av.ExitError) or error_code == errno.ETIMEDOUT:
        return SourceError(_TIMEOUT_MESSAGE, "unreachable")
    # FFmpeg reports EIO both for an unresolvable host and for a truncated response.
    if error.errno == errno.EIO and not _can_resolve_host(url):
        return SourceError(_UNKNOWN_HOST_MESSAGE, "unreachable")
    if isinstance(error, ValueError | EOFError) or error.errno == errno.EIO:
        return SourceError("no video: something answers at this address, but not with a picture", "no_video")
    return SourceError(f"unreachable: {(description or 'no answer').lower()}", "unreachable")


def _query_digest_algorithm(url: Url, timeout_s: float) -> str:
    """Return the algorithm of the last digest challenge, which FFmpeg uses. Sends no login."""
    algorithm = "MD5"
    with (
        contextlib.suppress(OSError, ValueError),
        socket.create_connection((url.hostname, get_port(url)), timeout_s) as connection,
        connection.makefile("rb") as response,
    ):
        target = re.sub(r"\s", "", url.replace_login().text)
        connection.sendall(
            f"DESCRIBE {target} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n".encode()
        )
        for _ in range(_MAX_HEADER_COUNT):
            if not (line := response.readline(4096).decode("latin-1").strip().upper()):
                break
            if re.match(r"WWW-AUTHENTICATE:\s*DIGEST", line):
                match = re.search(r'ALGORITHM="?([A-Z0-9-]{1,20})', line)
                algorithm = match[1] if match else "MD5"
    return algorithm


def _can_resolve_host(url: Url) -> bool:
    try:
        return bool(socket.getaddrinfo(url.hostname, None))
    except (OSError, ValueError):
        return False
