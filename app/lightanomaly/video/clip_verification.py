"""Verifies written clips by decoding them. A muxer can succeed and still write frames that do not decode."""

import io
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import av
import numpy as np

from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import EncodedPacket, remux_packets

ClipTarget = Path | io.BytesIO

_HEVC_TAGS = ("hvc1", "hev1")
"""Apple's players need `hvc1`, but with it FFmpeg strips the in-band parameter sets, which may change."""
_MAX_PACKETS_PER_FRAME = 3
"""The fields of an interlaced frame, and a packet without a picture, can be separate packets."""


def compute_frame_checksum(frame: VideoFrame) -> int:
    """Return the CRC-32 of the frame's luma as decoded, without the padding of its rows."""
    av_frame = frame.av_frame
    plane = av_frame.planes[0]
    if not av_frame.format.is_planar:
        return zlib.crc32(av_frame.to_ndarray(format="gray").tobytes())
    row_bytes = plane.width * ((av_frame.format.components[0].bits + 7) // 8)
    rows = np.ndarray((plane.height, row_bytes), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
    return zlib.crc32(rows.tobytes())


def remux_verified(
    packets: Sequence[EncodedPacket],
    target: ClipTarget,
    expected_checksums: Sequence[int],
    on_frame: Callable[[], None] = lambda: None,
) -> bool:
    """Remux `packets` into `target`, and return whether it decodes to the expected frames.

    Args:
        target: Overwritten. Its content must not be used if the result is False.
        expected_checksums: `compute_frame_checksum` of each frame that `target` must contain, in order.
        on_frame: Called for each decoded frame. It may raise to cancel.

    Raises:
        OSError: `target` cannot be written.
    """
    for codec_tag in _HEVC_TAGS if packets[0].codec_parameters.codec == "hevc" else (None,):
        if isinstance(target, io.BytesIO):
            target.seek(0)
            target.truncate()
        try:
            remux_packets(packets, target, codec_tag)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            continue
        checksums = _iter_checksums(target, on_frame)
        # `in` consumes the iterator up to the match, so this tests for a subsequence.
        if all(expected in checksums for expected in expected_checksums):
            return True
    return False


def count_decoded_frames(target: ClipTarget, on_frame: Callable[[], None] = lambda: None) -> int:
    """Return the number of frames that a written clip decodes to. `on_frame` is called for each."""
    return sum(1 for _ in _iter_checksums(target, on_frame))


def has_missing_frames(packets: Sequence[EncodedPacket], frame_times_s: Iterable[float]) -> bool:
    """Return whether a run of `packets` gave no frame, given the times of the frames that they decoded to."""
    packet_times_s = sorted(packet.time_s for packet in packets if packet.time_s >= packets[0].time_s)
    indices = sorted(bisect_left(packet_times_s, time_s - 1e-4) for time_s in frame_times_s)
    return not indices or any(
        next_index - previous_index > _MAX_PACKETS_PER_FRAME
        for previous_index, next_index in pairwise([-1, *indices, len(packet_times_s)])
    )


def _iter_checksums(target: ClipTarget, on_frame: Callable[[], None]) -> Iterator[int]:
    name = f"file:{target}" if isinstance(target, Path) else io.BytesIO(target.getvalue())
    with suppress(av.FFmpegError), av.open(name, "r") as container:
        for stream in container.streams.video[:1]:
            # Threaded decoding conceals corruption differently from the decoding of the source.
            stream.codec_context.thread_count = 1
            for packet in container.demux(stream):
                with suppress(av.FFmpegError):
                    for frame in stream.decode(packet):
                        on_frame()
                        yield compute_frame_checksum(VideoFrame(frame, 0.0))
