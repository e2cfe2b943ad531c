"""Buffers a live stream's audio packets, and adds them to an MP4 as an AAC track."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import av
import numpy as np

_SAMPLE_RATE_HZ = 32_000
_MAX_JITTER_S = 0.15
"""A packet that starts this close to the end of its predecessor continues it without a gap."""
_MAX_SKEW_S = 2.0
"""Audio whose timestamps differ from the video's by more than this is aligned by its arrival."""


@dataclass(frozen=True, slots=True)
class AudioParameters:
    """What a decoder needs in order to decode a stream's audio packets."""

    decoder_name: str
    sample_rate_hz: int
    layout: str
    extradata: bytes | None
    bit_rate: int

    @classmethod
    def from_stream(cls, stream: av.AudioStream) -> Self:
        """Copy the parameters of `stream`."""
        context = stream.codec_context
        layout = "stereo" if context.layout.nb_channels == 2 else "mono"
        return cls(context.name, context.sample_rate, layout, context.extradata, context.bit_rate or 0)

    def create_decoder(self) -> av.AudioCodecContext:
        """Return a new decoder."""
        context = av.CodecContext.create(self.decoder_name, "r")
        assert isinstance(context, av.AudioCodecContext)
        context.sample_rate, context.extradata = self.sample_rate_hz, self.extradata
        context.layout, context.bit_rate = av.AudioLayout(self.layout), self.bit_rate
        if self.decoder_name.startswith("g726"):  # The code size is not in the packets.
            context.options = {"bits_per_coded_sample": str(self.bit_rate // self.sample_rate_hz)}
        return context


@dataclass(frozen=True, slots=True)
class AudioPacket:
    """Compressed audio. `time_s` is on the timeline of the same stream's video packets."""

    data: bytes
    time_s: float
    parameters: AudioParameters


class AudioClock:
    """Maps audio timestamps to the media time of one connection, which may deviate from its pts."""

    def __init__(self) -> None:
        self._video_time_s = self._video_offset_s = self._correction_s = 0.0

    def add_video_time(self, time_s: float, pts_s: float | None) -> None:
        """Record the media time and the pts of the latest video packet."""
        self._video_time_s = time_s
        if pts_s is not None:
            self._video_offset_s = time_s - pts_s

    def to_media_time(self, pts_s: float | None) -> float:
        """Return the media time of the audio packet that has just arrived."""
        if pts_s is None:
            return self._video_time_s
        time_s = pts_s + self._video_offset_s
        if abs(time_s + self._correction_s - self._video_time_s) > _MAX_SKEW_S:
            is_plausible = abs(time_s - self._video_time_s) <= _MAX_SKEW_S
            self._correction_s = 0.0 if is_plausible else self._video_time_s - time_s
        return time_s + self._correction_s


def add_sound_track(mp4_data: bytes, packets: Sequence[AudioPacket], start_s: float, end_s: float) -> bytes:
    """Return the MP4 with the mono sound of `packets`, or unchanged if none of it can be decoded.

    Args:
        mp4_data: An MP4 with one video stream, whose packets are copied.
        start_s: Time of its first frame, on the timeline of `packets`.
        end_s: Time of its last frame.
    """
    samples = np.zeros((1, max(0, round((end_s - start_s) * _SAMPLE_RATE_HZ))), np.float32)
    has_sound = False
    for time_s, chunk in _decode_audio(packets):
        first_index = round((time_s - start_s) * _SAMPLE_RATE_HZ)
        chunk = chunk[max(0, -first_index) : max(0, samples.shape[1] - first_index)]
        samples[0, max(0, first_index) :][: len(chunk)] = chunk
        has_sound |= bool(len(chunk))
    if has_sound:
        with suppress(av.FFmpegError):
            result = _mux_samples(mp4_data, samples)
            if _list_video_data(result) == _list_video_data(mp4_data):
                return result
    return mp4_data


def _decode_audio(packets: Sequence[AudioPacket]) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the start time and the mono samples of each decodable packet."""
    if not packets:
        return
    with suppress(av.FFmpegError, ValueError):
        decoder = packets[0].parameters.create_decoder()
        resampler, next_time_s = av.AudioResampler("fltp", "mono", _SAMPLE_RATE_HZ), packets[0].time_s
        for packet in packets:
            if abs(packet.time_s - next_time_s) > _MAX_JITTER_S:
                next_time_s = packet.time_s
            with suppress(av.FFmpegError):
                for frame in decoder.decode(av.Packet(packet.data)):
                    for resampled_frame in resampler.resample(frame):
                        yield next_time_s, resampled_frame.to_ndarray()[0]
                        next_time_s += resampled_frame.samples / _SAMPLE_RATE_HZ


def _mux_samples(mp4_data: bytes, samples: np.ndarray) -> bytes:
    result = io.BytesIO()
    with av.open(io.BytesIO(mp4_data), "r") as source, av.open(result, "w", "mp4") as output:
        source_stream = source.streams.video[0]
        video_stream = output.add_stream_from_template(source_stream, opaque=True)
        video_stream.codec_context.codec_tag = source_stream.codec_context.codec_tag
        audio_stream = output.add_stream("aac", _SAMPLE_RATE_HZ, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.sample_rate, frame.pts = _SAMPLE_RATE_HZ, 0
        output.start_encoding()
        packets = [*audio_stream.encode(frame), *audio_stream.encode()]
        for packet in source.demux(source_stream):
            if packet.size:
                packet.stream = video_stream
                packets.append(packet)
        output.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * (packet.time_base or 0)))
    return result.getvalue()


def _list_video_data(mp4_data: bytes) -> list[bytes | None]:
    """Return the video stream's parameter sets and packets, which determine its decoded frames."""
    with av.open(io.BytesIO(mp4_data), "r") as container:
        stream = container.streams.video[0]
        return [stream.codec_context.extradata, *map(bytes, container.demux(stream))]
