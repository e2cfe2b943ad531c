"""Lists the streams of an ONVIF camera or recorder, through its Media2 and Media services."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from xml.sax.saxutils import escape

from lightanomaly.utils.url import Url
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.onvif_client import (
    DEVICE_NAMESPACE,
    TIMEOUT_S,
    Element,
    OnvifClient,
    find_text,
)
from lightanomaly.video.stream.tls_tunnel import TlsTunnel

_MEDIA_NAMESPACE = "http://www.onvif.org/ver10/media/wsdl"
_MEDIA2_NAMESPACE = "http://www.onvif.org/ver20/media/wsdl"
_PROFILE_ARGUMENTS = {_MEDIA2_NAMESPACE: "<Type>All</Type>", _MEDIA_NAMESPACE: ""}
"""In order of preference: only Media2 describes H.265 profiles."""
_STREAM_URI_ARGUMENTS = {
    _MEDIA2_NAMESPACE: "<Protocol>RTSP</Protocol>",
    _MEDIA_NAMESPACE: "<StreamSetup><tt:Stream>RTP-Unicast</tt:Stream>"
    "<tt:Transport><tt:Protocol>RTSP</tt:Protocol></tt:Transport></StreamSetup>",
}
_CONCURRENT_REQUEST_COUNT = 6
_PREFERRED_HEIGHT_PX = 360
"""Frame height that analysis needs; a larger one only adds decoding cost."""
_MIN_HEIGHT_PX = 240
_SUB_STREAM_NAME_PATTERN = re.compile("sub|second|minor|extra|low", re.IGNORECASE)


@dataclass(frozen=True)
class OnvifStream:
    """One media profile of a device."""

    name: str
    url: str
    """Stream URL without credentials."""
    size: tuple[int, int] | None
    frame_rate: float | None
    encoding: str
    channel: str
    """Token of the video source, which the streams of one channel share."""

    @property
    def label(self) -> str:
        """Display text such as `sub (640×360, 15 fps, H264)`."""
        size = self.size and f"{self.size[0]}×{self.size[1]}"
        details = ", ".join(
            filter(None, (size, f"{self.frame_rate:g} fps" if self.frame_rate else "", self.encoding))
        )
        return f"{self.name} ({details})" if details else self.name

    @property
    def height_px(self) -> int:
        """The shorter side of the frame. If the device does not state it, an estimate from the name."""
        if self.size:
            return min(self.size)
        return _PREFERRED_HEIGHT_PX if _SUB_STREAM_NAME_PATTERN.search(self.name) else 1080

    @property
    def analysis_rank(self) -> tuple[bool, int]:
        """Sort key: sufficient height first, then by distance from `_PREFERRED_HEIGHT_PX`."""
        return self.height_px < _MIN_HEIGHT_PX, abs(self.height_px - _PREFERRED_HEIGHT_PX)


def list_streams(address: str, user: str = "", password: str = "") -> list[OnvifStream]:
    """Return a device's working streams by channel, each channel's best for analysis first.

    Args:
        address: An `OnvifDevice.url`, a host or `host:port`.
        user: ONVIF user name. Defaults to the one in `address`.
        password: ONVIF password. Defaults to the one in `address`.

    Raises:
        SourceError: The device is unreachable, refuses the login or has no stream.
    """
    device = Url.parse(address if "://" in address else f"http://{address.strip()}")
    if device.scheme not in ("http", "https") or not device.host:
        raise SourceError("give the camera's host, or its address starting http://", "bad_address")
    client = OnvifClient(user or device.user, password or device.password)
    with contextlib.ExitStack() as stack:
        target = device
        if device.scheme == "https":
            target = stack.enter_context(contextlib.closing(TlsTunnel(device, TIMEOUT_S))).url
        streams_by_token: dict[str, OnvifStream] = {}
        errors = []
        for namespace, service in _query_media_services(client, target).items():
            # Behind a forwarded port, the device reports a port that is not reachable from here.
            can_use_own_port = device.scheme == service.scheme == "http"
            for port in dict.fromkeys((target.port, service.port if can_use_own_port else target.port)):
                service_url = service.replace_login().replace_endpoint(target.host, port, "http").text
                try:
                    _add_streams(client, service_url, namespace, device.host, streams_by_token)
                    break
                except SourceError as error:
                    if error.code == "wrong_password" and not streams_by_token:
                        raise
                    errors.append(error)
    if not (streams := list(streams_by_token.values())):
        raise errors[0] if errors else SourceError("the camera offers no video stream", "no_video")
    return sorted(streams, key=lambda stream: (_split_numbers(stream.channel), stream.analysis_rank))


def _split_numbers(text: str) -> list[str | int]:
    """Return a key that sorts `source2` before `source10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,9})", text))]


def _query_media_services(client: OnvifClient, target: Url) -> dict[str, Url]:
    """Return the address that the device reports for each media service, by namespace."""
    device_url = target.replace_login().text
    if not target.resource.strip("/"):
        device_url = device_url.rstrip("/") + "/onvif/device_service"
    client.synchronize_clock(device_url)
    call_device = partial(client.call_operation, device_url, DEVICE_NAMESPACE)
    addresses = {}
    try:
        services = call_device("GetServices", "<IncludeCapability>false</IncludeCapability>")
        addresses = {
            find_text(item, "Namespace"): find_text(item, "XAddr") for item in services.iter("{*}Service")
        }
    except SourceError as error:
        if error.code != "unreadable":
            raise
    if not addresses.keys() & _PROFILE_ARGUMENTS.keys():  # Devices before ONVIF 2.0 lack GetServices.
        capabilities = call_device("GetCapabilities", "<Category>Media</Category>")
        addresses = {_MEDIA_NAMESPACE: find_text(capabilities, "Media/XAddr")}
    return {name: Url.parse(addresses[name]) for name in _PROFILE_ARGUMENTS if addresses.get(name)}


def _add_streams(
    client: OnvifClient, service_url: str, namespace: str, host: str, streams_by_token: dict[str, OnvifStream]
) -> None:
    """Add the profiles of one service that `streams_by_token` lacks, except those that fault."""
    call_service = partial(client.call_operation, service_url, namespace)
    profiles = {
        token: profile
        for profile in call_service("GetProfiles", _PROFILE_ARGUMENTS[namespace]).iter("{*}Profiles")
        if (token := profile.get("token", "")) not in streams_by_token
        and any(str(element.tag).rpartition("}")[2].startswith("Video") for element in profile.iter())
    }

    def query_stream_url(token: str) -> Url:
        arguments = f"{_STREAM_URI_ARGUMENTS[namespace]}<ProfileToken>{escape(token)}</ProfileToken>"
        try:
            return Url.parse(find_text(call_service("GetStreamUri", arguments), "Uri"))
        except SourceError:
            return Url.parse("")

    with ThreadPoolExecutor(_CONCURRENT_REQUEST_COUNT) as executor:
        for token, url in zip(profiles, executor.map(query_stream_url, profiles), strict=True):
            if url.host:
                # Devices report stale or internal hosts, and the login must not go to another host.
                stream_url = url.replace_login().replace_endpoint(host, url.port).text
                streams_by_token[token] = _parse_profile(profiles[token], stream_url)


def _parse_profile(profile: Element, url: str) -> OnvifStream:
    encoder = next(profile.iter("{*}VideoEncoder", "{*}VideoEncoderConfiguration"), None)
    width, height, frame_rate, encoding = (
        "" if encoder is None else find_text(encoder, path)
        for path in ("Resolution/Width", "Resolution/Height", "FrameRateLimit", "Encoding")
    )
    has_size = all(re.fullmatch(r"[1-9]\d{0,4}", side) for side in (width, height))
    return OnvifStream(
        name=(profile.findtext("{*}Name") or "").strip() or profile.get("token", ""),
        url=url,
        size=(int(width), int(height)) if has_size else None,
        frame_rate=float(frame_rate) if re.fullmatch(r"\d+(\.\d+)?", frame_rate) else None,
        encoding=encoding,
        channel=find_text(profile, "SourceToken"),
    )
