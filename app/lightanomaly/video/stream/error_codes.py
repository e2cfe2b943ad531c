"""Translates FFmpeg's socket errors. On Windows it uses the C runtime's codes, and Python uses Winsock's."""

import errno
import sys

import av

_WINDOWS_ERRORS = {
    106: (errno.ECONNABORTED, "Connection aborted"),
    107: (errno.ECONNREFUSED, "Connection refused"),
    108: (errno.ECONNRESET, "Connection reset by peer"),
    110: (errno.EHOSTUNREACH, "No route to host"),
    118: (errno.ENETUNREACH, "Network is unreachable"),
    135: (errno.EPROTONOSUPPORT, "Protocol not supported"),
    138: (errno.ETIMEDOUT, "Connection timed out"),
}


def get_socket_error(error: av.FFmpegError) -> tuple[int | None, str]:
    """Return the code of `error`, comparable with the `errno` module, and its description."""
    if sys.platform == "win32" and error.errno in _WINDOWS_ERRORS:
        return _WINDOWS_ERRORS[error.errno]
    return error.errno, error.strerror or ""
