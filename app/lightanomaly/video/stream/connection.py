"""Opens a network camera: RTSP over TCP or UDP, RTMP, HLS, MJPEG, snapshots or other video over HTTP."""

import contextlib
import errno
import time
from collections.abc import Iterator

import av

from lightanomaly.settings.schema import STREAM_SCHEMES
from lightanomaly.utils.url import Url
from lightanomaly.video.decoder import ALLOWED_DEMUXERS
from lightanomaly.video.source import SourceError
from lightanomaly.video.stream.certificate_pins import TLS_PORTS
from lightanomaly.video.stream.error_codes import get_socket_error
from lightanomaly.video.stream.login_backoff import limit_login_attempts
from lightanomaly.video.stream.open_errors import translate_open_error
from lightanomaly.video.stream.tls_tunnel import TlsTunnel

HANDSHAKE_TIMEOUT_S = 20.0
"""A slow link, or a relay that starts its source on demand, takes about 10 s."""
_MAX_PACING_ERROR_S = 3.0
"""An HLS packet that is further than this from its due time follows a timestamp jump or a stall."""
_PROTOCOLS = "rtsp,rtp,rtmp,tcp,tls,http,https,crypto"
_CONTAINER_OPTIONS = {
    "protocol_whitelist": _PROTOCOLS,
    "format_whitelist": f"rtsp,hls,aac,{ALLOWED_DEMUXERS}",
    "http_proxy": "none",  # A value that is not a URL overrides the proxy of the environment.
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
    "live_start_index": "-2",  # One spare HLS segment covers the wait for the next.
}
_UDP_OPTIONS = {"protocol_whitelist": f"{_PROTOCOLS},udp", "rtsp_transport": "udp", "buffer_size": "4194304"}


class StreamConnection:
    """One open connection, with its demuxer in `container`. The constructor raises SourceError."""

    def __init__(self, url: Url, timeout_s: float, extra_options: dict[str, str] | None = None) -> None:
        """Connect to `url`: directly or, if it uses TLS, through a tunnel that checks the pinned certificate.

        Args:
            timeout_s: Read timeout. The handshake may take `HANDSHAKE_TIMEOUT_S`, if that is longer.
            extra_options: FFmpeg options that override the defaults.
        """
        if url.scheme not in STREAM_SCHEMES or not url.host:
            schemes = ", ".join(f"{scheme}://" for scheme in STREAM_SCHEMES)
            raise SourceError(
                f"a camera's address starts with one of {schemes}, and then a host", "bad_address"
            )
        self._timeout_s, self._handshake_timeout_s = timeout_s, max(timeout_s, HANDSHAKE_TIMEOUT_S)
        self._host_header = url.location.removesuffix(url.resource)
        self._options = _CONTAINER_OPTIONS | (extra_options or {})
        self._can_use_udp = url.scheme == "rtsp"
        self._resources = contextlib.ExitStack()
        try:
            with limit_login_attempts(url):
                self.container = self._open_tunnel(url) if url.scheme in TLS_PORTS else self._open_url(url)
        except BaseException:
            self.close()
            raise
        self._resources.callback(self.container.close)

    def close(self) -> None:
        """Close the connection. May be called more than once."""
        self._resources.close()

    def read_packets(self, *streams: av.stream.Stream) -> Iterator[av.Packet]:
        """Yield the packets of `streams` in real time. Raises FFmpeg's errors."""
        packets = self.container.demux(*streams)
        return _pace_packets(packets) if self.container.format.name == "hls" else packets

    def _open_tunnel(self, url: Url) -> av.container.InputContainer:
        tunnel = TlsTunnel(url, self._handshake_timeout_s)
        self._resources.callback(tunnel.close)
        self._options |= {"headers": f"Host: {self._host_header}\r\n"}
        try:
            container = self._open_url(tunnel.url)
        except SourceError as error:
            raise tunnel.error or error from None
        if tunnel.url.scheme != "http":  # An HTTP client may connect again.
            tunnel.stop_listening()
        return container

    def _open_url(self, url: Url) -> av.container.InputContainer:
        """Open `url`, trying each possible encoding of its password."""
        *earlier_urls, last_url = url.list_encodings()
        for encoded_url in earlier_urls:
            try:
                return self._open_container(encoded_url)
            except SourceError as error:
                if error.code != "wrong_password":
                    raise
        return self._open_container(last_url)

    def _open_container(self, url: Url) -> av.container.InputContainer:
        source: object = url.text
        format_name = None
        if url.scheme == "http":
            from lightanomaly.video.stream.http_reader import HttpReader

            reader = HttpReader(url, self._host_header, self._timeout_s)
            self._resources.callback(reader.close)
            if reader.connect(self._handshake_timeout_s):
                source, format_name = reader, reader.format_name
            else:
                reader.close()
        for options in (self._options, self._options | _UDP_OPTIONS):
            try:
                return av.open(
                    source,
                    "r",
                    format_name,
                    container_options=options,
                    timeout=(self._handshake_timeout_s, self._timeout_s),
                    metadata_errors="replace",
                )
            except av.FFmpegError as error:
                source_error = translate_open_error(error, url, self._timeout_s)
                # Status 461 gives EPROTONOSUPPORT, and a UDP transport in the reply gives invalid data.
                is_tcp_refused = get_socket_error(error)[0] == errno.EPROTONOSUPPORT or isinstance(
                    error, av.InvalidDataError
                )
            if not (self._can_use_udp and is_tcp_refused):
                break
        # Raised outside the handler: PyAV's error contains the password and would become `__context__`.
        raise source_error


def _pace_packets(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Release packets at the rate of their timestamps. HLS delivers seconds of them at once."""
    clock_offset_s = None
    for packet in packets:
        if packet.dts is not None and packet.time_base:
            now, time_s = time.monotonic(), float(packet.dts * packet.time_base)
            if clock_offset_s is None or abs(time_s + clock_offset_s - now) > _MAX_PACING_ERROR_S:
                clock_offset_s = now - time_s
            time.sleep(max(0.0, time_s + clock_offset_s - now))
        yield packet
