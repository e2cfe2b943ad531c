"""Encoded packets that stay valid after their source is closed, for pre-event buffering and export."""

import io
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from lightanomaly.video.frame import DisplayGeometry, VideoFrame

TICKS_PER_SECOND = 90_000
"""Time base of remuxed files and live streams: the 90 kHz MPEG clock."""
_MUXERS = {".mp4": "mp4", ".mkv": "matroska", ".asf": "asf", ".nut": "nut"}


class CodecParameters:
    """Parameters that are needed to decode or remux a source's packets. One instance per connection."""

    def __init__(self, stream: av.VideoStream | None = None) -> None:
        """Copy the parameters of `stream`. Without a stream, the packets are JPEG images."""
        self.codec = stream.codec_context.codec.canonical_name if stream else "mjpeg"
        self.geometry = DisplayGeometry()
        self.has_decode_order_timestamps = False
        """Whether packet times are in decoding order although the stream has B-frames."""
        self.can_remux = self.codec in ("h264", "hevc")
        """Whether common players accept these packets in an MP4. If not, they must be re-encoded."""
        self._decoder_name = stream.codec_context.name if stream else "mjpeg"
        self._extradata = stream.codec_context.extradata if stream else None
        self.has_length_prefixes = self.can_remux and (self._extradata or b"")[:1] == b"\1"
        """Whether NAL units have length prefixes, as in MP4, and not Annex B start codes."""
        self._size = (stream.codec_context.width, stream.codec_context.height) if stream else (0, 0)
        self.suffix: str | None = None
        """File suffix for `remux_packets`, or None if no container supports the codec."""
        for suffix in (".mp4",) if self.can_remux else (".mkv", ".asf", ".nut"):
            # A stream is freed with its container, so its parameters are copied into an in-memory one.
            self._template_container = av.open(io.BytesIO(), "w", _MUXERS[suffix])
            # Container and stream form a reference cycle, which would leak until a full collection.
            weakref.finalize(self, self._template_container.close).atexit = False
            with suppress(ValueError):
                if stream:
                    self._template_stream = self._template_container.add_stream_from_template(
                        stream, opaque=True
                    )
                    self.suffix = suffix
                break

    def __getstate__(self) -> dict[str, object]:
        """Omit the muxer template, which cannot be pickled. The copy can decode, but not remux."""
        state = {name: value for name, value in vars(self).items() if not name.startswith("_template")}
        return state | {"can_remux": False, "suffix": None}

    def is_compatible_with(self, other: "CodecParameters") -> bool:
        """Return whether the packets of both may be remuxed into one stream."""
        first, second = (
            (x.codec, x._size, x._extradata, x.geometry, x.has_decode_order_timestamps) for x in (self, other)
        )
        return first == second

    def add_output_stream(self, output: av.container.OutputContainer) -> av.VideoStream:
        """Add a stream with these parameters to `output`, and return it."""
        stream = output.add_stream_from_template(self._template_stream, opaque=True)
        stream.time_base = Fraction(1, TICKS_PER_SECOND)
        return stream

    def create_decoder(self) -> av.VideoCodecContext:
        """Return a new single-threaded decoder for these packets."""
        context = av.CodecContext.create(self._decoder_name, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.extradata = self._extradata
        context.width, context.height = self._size
        context.thread_count = 1
        return context


@dataclass(frozen=True, slots=True)
class EncodedPacket:
    """One compressed frame. Packets are in decoding order, so with B-frames `time_s` is not monotonic."""

    data: bytes
    time_s: float
    """Media time, on the same timeline as the source's frames."""
    is_keyframe: bool
    codec_parameters: CodecParameters


PacketSink = Callable[[EncodedPacket], None]


def remux_packets(
    packets: Sequence[EncodedPacket], target: Path | BinaryIO, codec_tag: str | None = None
) -> None:
    """Write `packets` to `target` without re-encoding, in the container of `CodecParameters.suffix`.

    The packets must share their codec parameters and start with a keyframe. `codec_tag` replaces the muxer's
    default. Write evidence with `clip_verification.remux_verified`, which also decodes the result.
    """
    packets = _assign_presentation_times(packets)
    start_s = packets[0].time_s
    packets = [packet for packet in packets if packet.time_s >= start_s]
    pts_values = [round((packet.time_s - start_s) * TICKS_PER_SECOND) for packet in packets]
    dts_values = sorted(pts_values)
    for index in range(1, len(dts_values)):
        dts_values[index] = max(dts_values[index], dts_values[index - 1] + 1)
    dts_shift = max(
        decode_ticks - presentation_ticks
        for decode_ticks, presentation_ticks in zip(dts_values, pts_values, strict=True)
    )
    name = f"file:{target}" if isinstance(target, Path) else target
    with av.open(name, "w", _MUXERS[packets[0].codec_parameters.suffix or ".mp4"]) as output:
        stream = packets[0].codec_parameters.add_output_stream(output)
        if codec_tag:
            stream.codec_context.codec_tag = codec_tag
        for packet, pts, dts in zip(packets, pts_values, dts_values, strict=True):
            av_packet = av.Packet(packet.data)
            av_packet.stream, av_packet.time_base = stream, Fraction(1, TICKS_PER_SECOND)
            av_packet.pts, av_packet.dts, av_packet.is_keyframe = pts, dts - dts_shift, packet.is_keyframe
            av_packet.duration = dts_values[-1] // max(1, len(dts_values) - 1)
            output.mux(av_packet)


def decode_packets(packets: Iterable[EncodedPacket]) -> Iterator[VideoFrame]:
    """Decode packets that share their codec parameters, omitting frames that cannot be decoded."""
    return _decode_frames(_assign_presentation_times(list(packets)))


def _assign_presentation_times(packets: Sequence[EncodedPacket]) -> Sequence[EncodedPacket]:
    """Convert timestamps in decoding order to presentation times, by decoding to find the frame order."""
    if not packets or not packets[0].codec_parameters.has_decode_order_timestamps:
        return packets
    order = [round(p.time_s) for p in _decode_frames([replace(p, time_s=i) for i, p in enumerate(packets)])]
    times = {index: packet.time_s for index, packet in zip(order, packets, strict=False)}
    return [replace(packet, time_s=times[index]) for index, packet in enumerate(packets) if index in times]


def _decode_frames(packets: Sequence[EncodedPacket]) -> Iterator[VideoFrame]:
    if not packets:
        return
    context, geometry = packets[0].codec_parameters.create_decoder(), packets[0].codec_parameters.geometry
    for packet in packets:
        av_packet = av.Packet(packet.data)
        av_packet.pts = round(packet.time_s * TICKS_PER_SECOND)
        yield from _decode_packet(context, av_packet, geometry)
    yield from _decode_packet(context, None, geometry)


def _decode_packet(
    context: av.VideoCodecContext, packet: av.Packet | None, geometry: DisplayGeometry
) -> list[VideoFrame]:
    try:
        return [
            VideoFrame(f, (f.pts or 0) / TICKS_PER_SECOND, geometry=geometry) for f in context.decode(packet)
        ]
    except av.FFmpegError:
        return []
