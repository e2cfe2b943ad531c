"""Lists the candidate channels of a recorder, each with its sub-stream and its main stream."""

import contextlib
import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from requests.auth import HTTPBasicAuth

from lightanomaly.utils.url import Url, has_scheme
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream import recorder_makes
from lightanomaly.video.stream.http_reader import create_direct_session
from lightanomaly.video.stream.onvif_media import list_streams
from lightanomaly.video.stream.open_errors import create_refusal_error, translate_socket_error

_MAX_CHANNEL_COUNT = 128
_API_TIMEOUT_S = 10.0
_SUB_SUFFIX_PATTERN = re.compile(r"[_.-]sub$", re.IGNORECASE)


@dataclass(frozen=True)
class Recorder:
    """What the user enters about a recorder."""

    make: str
    address: str = field(repr=False)
    """A host, `host:port` or URL. For UniFi Protect, its stream links separated by white space."""
    user: str = ""
    password: str = field(default="", repr=False)
    rtsp_port: int | None = None
    """Replaces the port of each stream, as a forwarded port requires."""


class Channel(NamedTuple):
    """The addresses of one channel. Only `url` has the login."""

    name: str
    url: Url
    main_url: Url | None = None


def list_channels(recorder: Recorder) -> list[Channel]:
    """Return the channels that `recorder` reports, or all that its template allows. Raises SourceError."""
    if recorder.make == recorder_makes.UNIFI:
        return _parse_unifi_links(recorder.address)
    address = recorder.address.strip()
    device = Url.parse(address if has_scheme(address) else f"http://{address}")
    if not device.host:
        raise SourceError("give the recorder's host, such as 192.0.2.10", "bad_address")
    user, password = recorder.user or device.user, recorder.password or device.password
    if password and not user:
        raise SourceError("give the user name that goes with this password", "bad_address")
    if template := recorder_makes.ADDRESS_TEMPLATES.get(recorder.make):
        channels = _expand_template(template, device)
    elif server := recorder_makes.RESTREAM_SERVERS.get(recorder.make):
        channels = _query_restreams(server, device, user, password)
    else:
        channels = _query_onvif_channels(device, user, password)

    def apply_port(url: Url) -> Url:
        return url.replace_endpoint(url.host, recorder.rtsp_port or url.port)

    return [
        Channel(name, apply_port(url).replace_login(user, password), main_url and apply_port(main_url))
        for name, url, main_url in channels
    ]


def _build_rtsp_url(host: str, port: int | None, path: str) -> Url:
    return Url("rtsp", "", f"{host}{path}").replace_endpoint(host, port)


def _expand_template(template: recorder_makes.AddressTemplate, device: Url) -> list[Channel]:
    channel_count = _MAX_CHANNEL_COUNT if "{" in template.sub_path else 1
    return [
        Channel(
            f"Channel {number}",
            *(_build_rtsp_url(device.host, device.port, path.format(channel=number)) for path in template),
        )
        for number in range(1, channel_count + 1)
    ]


def _query_onvif_channels(device: Url, user: str, password: str) -> list[Channel]:
    channels: list[Channel] = []
    for _, group in groupby(list_streams(device.text, user, password), lambda stream: stream.channel):
        streams = list(group)
        main_stream = max(streams, key=lambda stream: stream.height_px)
        main_url = Url.parse(main_stream.url) if main_stream.url != streams[0].url else None
        channels.append(Channel(f"Channel {len(channels) + 1}", Url.parse(streams[0].url), main_url))
    return channels


def _query_restreams(
    server: recorder_makes.RestreamServer, device: Url, user: str, password: str
) -> list[Channel]:
    """Pair each stream `NAME_sub` with `NAME` or `NAME_main`. Any other stream is a channel of its own."""
    if device.scheme != "http":
        raise SourceError(
            f"give the host of its HTTP API, whose usual port is {server.api_port}", "bad_address"
        )
    api_url = f"http://{device.host}:{device.port or server.api_port}{server.api_path}"
    auth = HTTPBasicAuth(user.encode(), password.encode()) if user else None
    try:
        with create_direct_session() as session:
            response = session.get(api_url, auth=auth, timeout=_API_TIMEOUT_S, allow_redirects=False)
    except OSError as error:
        raise translate_socket_error(error) from None
    if response.status_code in (401, 403):
        raise create_refusal_error()
    streams = None
    with contextlib.suppress(ValueError):
        streams = response.json()
    if not (response.ok and isinstance(streams, dict)):
        raise SourceError(f"{api_url} does not list streams", "no_video")
    urls = {name: _build_rtsp_url(device.host, server.rtsp_port, "/" + quote(name)) for name in streams}
    channels = []
    for sub_name in [name for name in urls if _SUB_SUFFIX_PATTERN.search(name)]:
        name = _SUB_SUFFIX_PATTERN.sub("", sub_name)
        main_url = urls.pop(name, None) or urls.pop(f"{sub_name[:-3]}main", None)
        if sub_url := urls.pop(sub_name, None):
            channels.append(Channel(name, sub_url, main_url))
    channels += [Channel(name, url) for name, url in urls.items()]
    return sorted(channels, key=lambda channel: channel.name)


def _parse_unifi_links(text: str) -> list[Channel]:
    """Protect gives each stream a random path. FFmpeg cannot read the SRTP that `?enableSrtp` asks for."""
    urls = [Url.parse(link.removesuffix("?enableSrtp")) for link in text.split()]
    if not urls or not all(url.host and url.scheme in ("rtsp", "rtsps") for url in urls):
        raise SourceError(
            "paste the rtsps:// link of each camera, from its settings in Protect", "bad_address"
        )
    return [Channel(f"Channel {number}", url) for number, url in enumerate(urls, 1)]
