"""ONVIF device discovery (WS-Discovery). It blocks, and runs only on request."""

import contextlib
import selectors
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from lightanomaly.utils.url import Url
from lightanomaly.video.source import SourceError

MULTICAST_ADDRESS = ("239.255.255.250", 3702)
_MAX_DEVICE_COUNT = 4096
"""Bounds the memory that discovery responses can use."""


@dataclass(frozen=True)
class OnvifDevice:
    """A device that responded to a discovery probe."""

    name: str
    hardware: str
    url: str
    """URL of the ONVIF device service."""


def discover_devices(
    timeout_s: float = 3.0, target: tuple[str, int] = MULTICAST_ADDRESS
) -> list[OnvifDevice]:
    """Send a probe to `target`, and return the devices that respond within `timeout_s`.

    The WSDiscovery client is not used, because it listens on a fixed port.
    """
    from wsdiscovery import QName
    from wsdiscovery.actions import constructProbe
    from wsdiscovery.message import createSOAPMessage

    device_type = QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dn")
    probe = createSOAPMessage(constructProbe([device_type], None)).encode()
    devices_by_url: dict[str, OnvifDevice] = {}
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        probe_sockets = [stack.enter_context(probe_socket) for probe_socket in _open_probe_sockets(target)]
        if not probe_sockets:
            raise SourceError("this computer is on no network", "unreachable")
        for probe_socket in probe_sockets:
            selector.register(probe_socket, selectors.EVENT_READ, probe_socket)
        for _ in range(2):  # A datagram may be lost.
            for probe_socket in probe_sockets:
                with contextlib.suppress(OSError):
                    probe_socket.sendto(probe, target)
            deadline = time.monotonic() + timeout_s / 2
            while (remaining_s := deadline - time.monotonic()) > 0 and len(
                devices_by_url
            ) < _MAX_DEVICE_COUNT:
                for key, _events in selector.select(remaining_s):
                    with contextlib.suppress(OSError):
                        response, (sender, _port) = key.data.recvfrom(65_535)
                        devices_by_url.update(
                            (device.url, device) for device in _parse_probe_response(response, sender)
                        )
    return sorted(devices_by_url.values(), key=lambda device: (device.name, device.url))


def _open_probe_sockets(target: tuple[str, int]) -> Iterator[socket.socket]:
    """Yield one UDP socket per IPv4 interface address: cameras are often not on the default route."""
    if target != MULTICAST_ADDRESS:
        yield socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        return
    import psutil

    for interface_addresses in psutil.net_if_addrs().values():
        for address in (a.address for a in interface_addresses if a.family == socket.AF_INET):
            probe_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            try:
                probe_socket.bind((address, 0))
                probe_socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address))
            except OSError:
                probe_socket.close()
            else:
                yield probe_socket


def _parse_probe_response(response: bytes, sender: str) -> Iterator[OnvifDevice]:
    """Yield the devices in one datagram from the host `sender`; none if it is malformed."""
    from wsdiscovery.message import parseSOAPMessage

    # SOAP forbids a DOCTYPE, which would allow unbounded entity expansion.
    if b"<!DOCTYPE" in response or b"\0" in response:
        return
    # The parser raises these for a response that lacks a field.
    with contextlib.suppress(AttributeError, LookupError, ValueError, RecursionError):
        for match in parseSOAPMessage(response, sender).getProbeResolveMatches():
            services = [s for s in map(Url.parse, match.getXAddrs()) if s.scheme in ("http", "https")]
            if not services:
                continue
            service = next((s for s in services if s.hostname == sender), services[0])
            scopes = (scope.getValue().removeprefix("onvif://www.onvif.org/") for scope in match.getScopes())
            scope_values = {
                key: unquote(value) for key, _, value in (scope.partition("/") for scope in scopes)
            }
            yield OnvifDevice(
                scope_values.get("name") or sender,
                scope_values.get("hardware", ""),
                _replace_host(service.text, sender),
            )


def _replace_host(address: str, host: str) -> str:
    """Return `address` with `host` as its host, and without a login.

    Cameras report stale or internal addresses, and credentials must not be sent to another host.
    """
    url = Url.parse(address)
    return url.replace_login().replace_endpoint(host, url.port).text
