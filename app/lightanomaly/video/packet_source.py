"""A seekable source over encoded packets in memory."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import EncodedPacket, decode_packets
from lightanomaly.video.source import SeekableSource


class PacketSource(SeekableSource):
    """Decodes GOPs, each of which starts with a keyframe. Media time 0 is the first keyframe."""

    is_live = False
    header_duration_s = None

    def __init__(self, name: str, gops: Sequence[Sequence[EncodedPacket]]) -> None:
        self.name, self._gops = name, gops
        self.read_report = ReadReport()
        self._origin_s = gops[0][0].time_s
        self._keyframe_times_s = [gop[0].time_s - self._origin_s for gop in gops]

    @property
    def duration_s(self) -> float:
        return max(packet.time_s for packet in self._gops[-1]) - self._origin_s

    def read_frames(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator[VideoFrame]:
        first_frame: VideoFrame | None = None
        frames = self._decode_from(self._find_gop_index(start_s))
        next_frames = []
        for frame in frames:
            if first_frame and frame.time_s > start_s:
                next_frames.append(frame)
                break
            first_frame = frame
        if first_frame:
            first_frame.is_discontinuity = True
            yield first_frame
        for remaining_frames in (next_frames, frames):
            for frame in remaining_frames:
                if frame.time_s >= end_s:
                    return
                yield frame

    def find_keyframe_before(self, time_s: float) -> float:
        return self._keyframe_times_s[self._find_gop_index(time_s)]

    def close(self) -> None:
        """Do nothing: each read has its own decoder."""

    def _find_gop_index(self, time_s: float) -> int:
        return max(0, bisect_right(self._keyframe_times_s, time_s) - 1)

    def _decode_from(self, gop_index: int) -> Iterator[VideoFrame]:
        """Decode each GOP separately, because its predecessor may be truncated or of another connection."""
        previous_time_s, previous_parameters = -math.inf, None
        for gop in self._gops[gop_index:]:
            for frame in decode_packets(gop):
                frame.time_s = max(0.0, frame.time_s - self._origin_s)
                if frame.time_s > previous_time_s:
                    frame.is_discontinuity = gop[0].codec_parameters is not previous_parameters
                    previous_time_s, previous_parameters = frame.time_s, gop[0].codec_parameters
                    yield frame
