"""Adds the sound of a recording to a video file that was cut from it."""

import heapq
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from lightanomaly.video.file.demuxer import open_container
from lightanomaly.video.file.recording import Recording, Segment

_SAMPLE_RATE_HZ = 48_000
_MAX_DRIFT_SAMPLE_COUNT = _SAMPLE_RATE_HZ // 20
"""A smaller difference between a block's timestamp and the samples written so far is jitter."""

Samples = NDArray[np.float32]
"""Shaped (2, sample count)."""


def mux_audio(
    video_path: Path,
    output_path: Path,
    recording: Recording,
    interval: tuple[float, float],
    on_progress: Callable[[], None],
) -> bool:
    """Copy the packets of `video_path` to `output_path`, with the sound of `interval` as AAC.

    Args:
        interval: The recording times of the video's first and last frames.
        on_progress: Called for each packet. It may raise to cancel.

    Returns:
        False, with nothing written, if the interval has no sound.
    """
    blocks = _iter_continuous_samples(recording, *interval)
    if (first_block := next(blocks, None)) is None:
        return False
    with av.open(f"file:{video_path}", "r") as source, av.open(f"file:{output_path}", "w") as output:
        source_stream = source.streams.video[0]
        video_stream = output.add_stream_from_template(source_stream, opaque=True)
        if output_path.suffix == ".mp4":
            video_stream.codec_context.codec_tag = source_stream.codec_context.codec_tag
        audio_stream = output.add_stream("aac", _SAMPLE_RATE_HZ, layout="stereo", bit_rate=160_000)
        video_start_s = (source_stream.start_time or 0) * (source_stream.time_base or 0)

        def iter_video_packets() -> Iterator[av.Packet]:
            for packet in source.demux(source_stream):
                if packet.size:
                    packet.stream = video_stream
                    yield packet

        def iter_audio_packets() -> Iterator[av.Packet]:
            pts = round(video_start_s * _SAMPLE_RATE_HZ)
            for block in chain([first_block], blocks):
                frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
                frame.sample_rate, frame.time_base, frame.pts = (
                    _SAMPLE_RATE_HZ,
                    Fraction(1, _SAMPLE_RATE_HZ),
                    pts,
                )
                pts += frame.samples
                yield from audio_stream.encode(frame)
            yield from audio_stream.encode(None)

        for packet in heapq.merge(iter_video_packets(), iter_audio_packets(), key=_get_decode_time_s):
            on_progress()
            output.mux(packet)
    return True


def _get_decode_time_s(packet: av.Packet) -> float:
    return float((packet.dts or 0) * (packet.time_base or 0))


def _iter_continuous_samples(recording: Recording, start_s: float, end_s: float) -> Iterator[Samples]:
    """Yield consecutive blocks from `start_s` on. Silence fills the gaps, and overlaps are dropped."""
    written_count, total_count = 0, round((end_s - start_s) * _SAMPLE_RATE_HZ)
    for segment in recording.list_segments_between(start_s, end_s):
        for time_s, block in _decode_segment(segment, start_s, min(end_s, segment.end_s)):
            offset = round((time_s - start_s) * _SAMPLE_RATE_HZ)
            if written_count and abs(offset - written_count) < _MAX_DRIFT_SAMPLE_COUNT:
                offset = written_count
            while (silence_count := min(offset - written_count, _SAMPLE_RATE_HZ)) > 0:
                written_count += silence_count
                yield np.zeros((2, silence_count), np.float32)
            if (block := block[:, written_count - offset : max(0, total_count - offset)]).size:
                written_count += block.shape[1]
                yield block


def _decode_segment(segment: Segment, start_s: float, end_s: float) -> Iterator[tuple[float, Samples]]:
    """Yield the blocks of a file's first audio stream up to `end_s`, each with its recording time."""
    with open_container(segment.video.path) as container:
        if not (container.streams.audio and container.streams.video):
            return
        stream, video_stream = container.streams.audio[0], container.streams.video[0]
        origin_s = float((video_stream.start_time or 0) * (video_stream.time_base or 0)) - segment.start_s
        resampler = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE_HZ)
        # Packets are skipped instead of sought, because recorders' formats have no reliable index.
        for packet in container.demux(stream):
            if packet.pts is None or not packet.time_base:
                continue
            if (time_s := float(packet.pts * packet.time_base) - origin_s) >= end_s:
                return
            if time_s < start_s - 1:
                continue
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                continue
            for resampled_frame in (item for frame in frames for item in resampler.resample(frame)):
                yield time_s, resampled_frame.to_ndarray().astype(np.float32, copy=False)
                time_s += resampled_frame.samples / _SAMPLE_RATE_HZ
