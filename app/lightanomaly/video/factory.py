"""Opens the source that an address names."""

from collections.abc import Callable
from pathlib import Path

from lightanomaly.video.file.source import FileSource
from lightanomaly.video.packets import PacketSink
from lightanomaly.video.sound_track import AudioPacket
from lightanomaly.video.source import VideoSource
from lightanomaly.video.stream.source import DecodePolicy, StreamSource
from lightanomaly.video.stream.webcam import WebcamSource
from lightanomaly.video.urls import get_source_kind


def open_source(
    address: str | Path,
    on_packet: PacketSink | None = None,
    timeout_s: float = 4.0,
    decode_policy: DecodePolicy | None = None,
    on_audio_packet: Callable[[AudioPacket], None] | None = None,
) -> VideoSource:
    """Open a file, network stream or webcam.

    Args:
        address: A URL, a webcam address or a file path. A `Path` is always a file.
        on_packet: Called on the reading thread with each encoded packet, before its frame is yielded.
        timeout_s: Connection and read timeout of a network stream.
        decode_policy: Lets a network stream omit decoding work. Other sources yield every frame.
        on_audio_packet: If given, a network stream requests audio too, and calls it with each packet.

    Raises:
        SourceError: Its message omits the address. Prefix the camera's name or `redact_url(address)`.
    """
    if isinstance(address, Path) or get_source_kind(address) == "file":
        return FileSource(address, on_packet)
    if get_source_kind(address) == "stream":
        return StreamSource(address, on_packet, timeout_s, decode_policy, on_audio_packet)
    return WebcamSource(address, on_packet)
