"""Classifies, redacts and names source addresses: URLs, webcams and file paths."""

import os
import re
from pathlib import Path
from typing import Literal

from lightanomaly.utils.url import Url, has_scheme, resembles_url
from lightanomaly.utils.url_secrets import SECRET_MASK

SourceKind = Literal["file", "stream", "webcam"]
DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "rtmp": 1935, "rtmps": 443}

_WEBCAM_PATTERN = re.compile(r"webcam(:.*)?|/dev/(video\d+|v4l/.+)|\d{1,2}", re.IGNORECASE)


def get_source_kind(address: str) -> SourceKind:
    """Classify `address`. A webcam is `webcam`, `webcam:NAME`, `/dev/video0` or a bare number."""
    if has_scheme(address):
        return "stream"
    return "webcam" if _WEBCAM_PATTERN.fullmatch(address) else "file"


def is_mistyped_url(address: str) -> bool:
    """Return whether `address` names no existing file and resembles a URL, but has no `scheme://`."""
    return get_source_kind(address) == "file" and resembles_url(address) and not os.path.lexists(address)


def redact_url(address: str) -> str:
    """Return `address` with its secrets masked if it is a URL or a mistyped URL, and otherwise unchanged."""
    return Url.parse(address).redact() if has_scheme(address) or is_mistyped_url(address) else address


def get_port(url: Url) -> int:
    """Return the port of a stream URL: the explicit one, or else the default of its scheme."""
    return url.port or DEFAULT_PORTS.get(url.scheme, 0)


def get_login_name(address: str) -> str:
    """Return `user@host:port`, which identifies the account that `address` logs in to."""
    url = Url.parse(address)
    return f"{url.user}@{url.host}:{get_port(url)}"


def get_stream_key(address: str) -> str | None:
    """Return text that is equal for two addresses of one stream. None if a secret in the path may differ."""
    url = Url.parse(redact_url(address))
    if not url.host:
        return address
    return (
        None
        if SECRET_MASK in url.resource.partition("?")[0]
        else f"{url.host}:{get_port(url)}{url.resource.rstrip('/')}"
    )


def derive_source_name(address: str) -> str:
    """Return a display name: `hall` for rtsp://host/hall, or the host for `/live/1` or a token."""
    if (kind := get_source_kind(address)) != "stream":
        return Path(redact_url(address)).name if kind == "file" else "Webcam"
    url = Url.parse(redact_url(address))
    path = re.split("[?#]", url.resource)[0].strip("/")
    return path if path.replace("-", "_").isidentifier() else url.hostname or "Camera"
