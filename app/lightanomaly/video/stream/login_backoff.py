"""Limits refused logins for each host and login, because recorders lock an account after about five.

The channels of one recorder are read in several processes, which share their state through a locked file.
"""

import contextlib
import hmac
import json
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from lightanomaly.settings import paths
from lightanomaly.utils.url import Url
from lightanomaly.utils.url_secrets import SECRET_PARAMETER_PATTERN
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.open_errors import create_refusal_error, translate_socket_error
from lightanomaly.video.urls import get_port

_RETRY_DELAYS_S = (5.0, 60.0, 900.0, 1800.0)
"""Delay after 1, 2, 3 and more consecutive refusals."""
_SAME_STREAM_DELAY_S = 10.0
"""Further delay of a refused stream, so that another shows whether the login itself is wrong."""
_LEASE_S = 3.0
"""How long other streams wait for the outcome of an attempt with an unverified login."""
_TRUST_S = 2.0
"""How long after an accepted login its streams may connect concurrently."""
_POLL_INTERVAL_S = 0.1
_MAX_RECORD_AGE_S = 86_400.0
_RUN_KEY = os.environ.setdefault("LIGHTANOMALY_RUN_KEY", secrets.token_hex(16)).encode()
"""HMAC key that child processes inherit. Without it, the file reveals nothing about a password."""


@dataclass
class _Record:
    """State of one login, or of one stream that an accepted login may not read. Times are monotonic."""

    updated_at: float = 0.0
    refusal_count: int = 0
    retry_at: float = 0.0
    leased_until: float = 0.0
    """Zero unless an attempt is pending."""
    trusted_until: float = 0.0
    revoked_count: int = 0
    """How many streams were refused that had been accepted before."""
    refused_streams: list[str] = field(default_factory=list)

    def add_refusals(self, count: int, now: float) -> None:
        self.refusal_count += count
        self.retry_at = now + _RETRY_DELAYS_S[min(self.refusal_count, len(_RETRY_DELAYS_S)) - 1]
        self.updated_at = now


_records: dict[str, _Record] = {}
"""This process's copy, which still limits its own attempts if the file cannot be written."""
_accepted_streams: set[str] = set()
"""Keys of the streams whose last login in this process was accepted."""
_lock = threading.Lock()


@contextlib.contextmanager
def limit_login_attempts(url: Url) -> Iterator[None]:
    """Wait until `url` may log in, and record the outcome of the block.

    Raises:
        SourceError: The login is in back-off, in which case nothing is sent; or the host is unreachable.
    """
    if not (keys := _derive_keys(url)):
        yield
        return
    _wait_for_attempt(url, *keys)
    is_accepted, refusal_count = False, 0
    try:
        yield
        is_accepted = True
    except SourceError as error:
        refusal_count = len(url.list_encodings()) if error.code == "wrong_password" else 0
        raise
    finally:
        _record_outcome(*keys, is_accepted, refusal_count)


def allow_login_attempt(url: Url) -> None:
    """End the back-off of `url` for one attempt, because a user has entered or is testing its login."""
    with _open_records() as records:
        for key in _derive_keys(url) or ():
            if record := records.get(key):
                record.retry_at, record.updated_at = 0.0, time.monotonic()


def _derive_keys(url: Url) -> tuple[str, str] | None:
    """Return the keys of the login and of the stream, or None if `url` has no login."""
    parameter = re.search(rf"{SECRET_PARAMETER_PATTERN.pattern}[^&]*", url.resource, re.IGNORECASE)
    if not (url.userinfo or parameter):
        return None
    login = [url.host, get_port(url), url.user, url.password, parameter and parameter[0]]
    login_key, stream_key = (
        hmac.digest(_RUN_KEY, json.dumps(parts).encode(), "sha256").hex()[:16]
        for parts in (login, [*login, url.resource])
    )
    return login_key, stream_key


def _wait_for_attempt(url: Url, login_key: str, stream_key: str) -> None:
    is_reachable = False
    while True:
        with _open_records() as records:
            now, login = time.monotonic(), records.setdefault(login_key, _Record())
            if now < _get_retry_time(login, records.get(stream_key), stream_key):
                break
            if now < login.trusted_until:
                return
            is_lease_expired = now >= login.leased_until
            if is_lease_expired and (is_reachable or not login.leased_until):
                login.leased_until, login.updated_at = now + _LEASE_S, now
                return
        if is_lease_expired:
            # Attempts must not accumulate while the host is down: all would log in when it returns.
            require_reachable(url)
            is_reachable = True
        else:
            time.sleep(_POLL_INTERVAL_S)
    raise create_refusal_error()


def _get_retry_time(login: _Record, stream: _Record | None, stream_key: str) -> float:
    # Refusals of other streams may mean a missing permission, until two that had worked are refused.
    if stream_key in _accepted_streams and login.revoked_count < 2:
        return 0.0
    extra_delay_s = _SAME_STREAM_DELAY_S if login.retry_at and stream_key in login.refused_streams else 0
    return max(login.retry_at + extra_delay_s, stream.retry_at if stream else 0)


def require_reachable(url: Url) -> None:
    """Raise SourceError unless the host of `url` accepts a TCP connection. Sends nothing."""
    try:
        socket.create_connection((url.hostname, get_port(url)), _LEASE_S).close()
    except (OSError, ValueError) as error:
        raise translate_socket_error(error) from None


def _record_outcome(login_key: str, stream_key: str, is_accepted: bool, refusal_count: int) -> None:
    with _open_records() as records:
        now, login = time.monotonic(), records.setdefault(login_key, _Record())
        login.leased_until, login.updated_at = 0.0, now
        stream = records.get(stream_key)
        if refusal_count and stream_key in _accepted_streams:
            _accepted_streams.remove(stream_key)
            login.revoked_count += 1
        if is_accepted:
            _accepted_streams.add(stream_key)
            # If those streams are refused again, the account lacks their permission.
            for key in set(login.refused_streams) - {stream_key}:
                records[key] = _Record(now, refusal_count=1)
            records[login_key] = _Record(now, trusted_until=now + _TRUST_S)
            if stream:
                records[stream_key] = _Record(now)
        elif refusal_count and ((stream and stream.refusal_count) or now < login.trusted_until):
            records.setdefault(stream_key, _Record()).add_refusals(refusal_count, now)
        elif refusal_count:
            login.add_refusals(refusal_count, now)
            login.refused_streams = sorted({*login.refused_streams, stream_key})


@contextlib.contextmanager
def _open_records() -> Iterator[dict[str, _Record]]:
    """Lock and yield the records of all processes, and save them if the block changes any."""
    path = paths.get_cache_directory() / "logins.json"
    with _lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LEASE_S))
            for key, values in json.loads(path.read_bytes()).items():
                if (record := _Record(**values)).updated_at >= _records.get(key, record).updated_at:
                    _records[key] = record
        content = _serialize_records()
        stack.callback(lambda: _save_if_changed(path, content))
        yield _records


def _serialize_records() -> str:
    now = time.monotonic()
    return json.dumps(
        {
            key: asdict(item)
            for key, item in _records.items()
            if abs(now - item.updated_at) < _MAX_RECORD_AGE_S
        }
    )


def _save_if_changed(path: Path, previous_content: str) -> None:
    if (content := _serialize_records()) != previous_content:
        with contextlib.suppress(OSError):
            path.write_text(content, encoding="utf-8")
