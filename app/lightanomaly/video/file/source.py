"""Video file source: frames and packets from any position, with a report of what was read."""

import math
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from lightanomaly.video.decoder import VideoDecoder
from lightanomaly.video.file.demuxer import Demuxer, KeyframeIndex, TimedPacket
from lightanomaly.video.file.read_report import ReadReport
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import CodecParameters, EncodedPacket, PacketSink
from lightanomaly.video.source import SeekableSource, SourceError
from lightanomaly.vision.sampling import get_tick_index

_MAX_REORDER_COUNT = 16
"""Maximum distance, in packets, between decoding and presentation order in H.264 and H.265."""


class FileSource(SeekableSource):
    """`SeekableSource` for one video file.

    The constructor decodes the first frame, so an open source has at least one. Errors omit the path.
    """

    is_live = False

    def __init__(
        self,
        path: Path | str,
        on_packet: PacketSink | None = None,
        thread_count: int = 1,
        *,
        interval_s: float | None = None,
        use_hardware: bool = False,
        keyframe_index: KeyframeIndex | None = None,
    ) -> None:
        """Open `path`. Raises SourceError.

        Args:
            path: The video file.
            on_packet: Called with each packet before it is decoded.
            thread_count: Number of FFmpeg decoding threads.
            interval_s: Sampling interval. Non-reference frames that are not first in theirs are skipped.
            use_hardware: Try hardware decoding first.
            keyframe_index: Index from another source on the same file, which saves rebuilding it.
        """
        self.path = Path(path)
        self.name = self.path.name
        self.read_report = ReadReport()
        self._interval_s = interval_s
        self._on_packet: PacketSink | None = None
        self.demuxer = Demuxer(self.path, keyframe_index, use_hardware)
        self.decoder = VideoDecoder(
            self.demuxer.stream, thread_count, self.demuxer.has_decode_order_timestamps
        )
        self.frame_rate = self.demuxer.frame_rate
        """Frames per second according to the header. Used for timing only where there is no pts."""
        try:
            frames = self._decode_packets(self.demuxer.read_packets())
            if (first_frame := next(frames, None)) is None:
                raise SourceError("no picture in it can be decoded", "no_video")
        except SourceError:
            self.close()
            raise
        self.size = first_frame.size
        self._geometry = first_frame.geometry
        self._initial_frames = None if on_packet else chain([first_frame], frames)
        self._on_packet = on_packet
        self.header_duration_s = self.demuxer.get_header_duration(self.decoder.origin_pts or 0)
        """Duration according to the header, or None."""

    def close(self) -> None:
        """Close the file."""
        self._initial_frames = None
        self.demuxer.close()

    @property
    def metadata(self) -> dict[str, str]:
        """Tags of the container and of the video stream."""
        return {**self.demuxer.container.metadata, **self.demuxer.stream.metadata}

    @cached_property
    def codec_parameters(self) -> CodecParameters:
        """Parameters that are needed to decode or remux this file's packets."""
        parameters = CodecParameters(self.demuxer.stream)
        parameters.geometry, parameters.has_decode_order_timestamps = (
            self._geometry,
            self.demuxer.has_decode_order_timestamps,
        )
        return parameters

    @cached_property
    def duration_s(self) -> float:
        """Duration of the video. If the header has none, the first access demuxes the entire file."""
        if self.header_duration_s and not self.demuxer.has_shared_duration:
            return self.header_duration_s
        demuxer = Demuxer(self.path, self.demuxer.keyframe_index)
        try:
            return max(map(self._get_packet_end, demuxer.read_packets()), default=0.0)
        finally:
            demuxer.close()

    def read_frames(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator[VideoFrame]:
        """Yield frames from the one displayed at `start_s` until `end_s`. Invalidates earlier iterators."""
        initial_frames = self._initial_frames if start_s <= 0 else None
        self._initial_frames = None
        frames: Iterator[VideoFrame] = initial_frames or self._decode_from(start_s)
        for frame in frames:
            if frame.time_s >= end_s:
                return
            yield frame

    def read_packets(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator[EncodedPacket]:
        """Yield encoded packets from the keyframe at or before `start_s`. Invalidates earlier iterators."""
        pending_packets: list[EncodedPacket] = []
        for timed_packet in self.read_timed_packets(start_s):
            pending_packets.append(self._copy_packet(timed_packet))
            # A frame after `end_s` is still needed if a frame before `end_s` references it.
            if pending_packets[-1].time_s <= end_s:
                yield from pending_packets
                pending_packets.clear()
            elif len(pending_packets) > _MAX_REORDER_COUNT:
                return

    def read_timed_packets(self, start_s: float) -> Iterator[TimedPacket]:
        """Return the demuxer's packets from the keyframe at or before `start_s`. Invalidates earlier
        iterators.
        """
        self._initial_frames = None
        if start_s <= 0:
            return self.demuxer.read_packets()
        return self.demuxer.read_packets(
            (self.decoder.origin_pts or 0) + int((start_s + 1e-6) / self.demuxer.time_base_s)
        )

    def find_keyframe_before(self, time_s: float) -> float:
        """Return the time of the last keyframe at or before `time_s`. Invalidates earlier iterators."""
        keyframe = next(self.read_timed_packets(time_s), None)
        return max(0.0, self.pts_to_seconds(keyframe.pts)) if keyframe else 0.0

    def pts_to_seconds(self, pts: int) -> float:
        """Convert `pts` to media time, in which the first frame is at zero."""
        return (pts - (self.decoder.origin_pts or 0)) * self.demuxer.time_base_s

    def _decode_from(self, start_s: float) -> Iterator[VideoFrame]:
        self.decoder.reset_after_seek()
        self.read_report = ReadReport()
        # With timestamps in decoding order, a keyframe may be presented a few frames after its timestamp.
        margin_s = 4 / self.frame_rate if self.demuxer.has_decode_order_timestamps else 0.0
        frames = self._decode_packets(self.read_timed_packets(start_s - margin_s), start_s)
        current_frame, following_frames = None, []
        for frame in frames:
            if current_frame and frame.time_s > start_s + 1e-6:
                following_frames.append(frame)
                break
            current_frame = frame
        if current_frame:
            current_frame.is_discontinuity = True
            yield from chain([current_frame], following_frames, frames)

    def _get_frame_duration(self, ticks: int | None) -> float:
        return (ticks or 0) * self.demuxer.time_base_s or 1 / self.frame_rate

    def _get_packet_end(self, timed_packet: TimedPacket) -> float:
        return self.pts_to_seconds(timed_packet.pts) + self._get_frame_duration(timed_packet.packet.duration)

    def _copy_packet(self, timed_packet: TimedPacket) -> EncodedPacket:
        return EncodedPacket(
            bytes(timed_packet.packet),
            self.pts_to_seconds(timed_packet.pts),
            timed_packet.packet.is_keyframe,
            self.codec_parameters,
        )

    def _decode_packets(self, packets: Iterator[TimedPacket], start_s: float = 0.0) -> Iterator[VideoFrame]:
        """Decode `packets`, and record corruption and lost intervals in `read_report`."""
        report, decoder = self.read_report, self.decoder
        initial_error_count = decoder.error_count + self.demuxer.read_error_count
        skipped_end_s, valid_until_s = 0.0, None
        for timed_packet, is_skippable in chain(
            self._flag_skippable_packets(packets, start_s), [(None, False)]
        ):
            if timed_packet and timed_packet.discontinuity:
                decoder.mark_discontinuity(timed_packet.pts, is_corrupt=timed_packet.discontinuity == "loss")
            if timed_packet and self._on_packet:
                self._on_packet(self._copy_packet(timed_packet))
            if timed_packet and is_skippable:
                skipped_end_s = max(skipped_end_s, self._get_packet_end(timed_packet))
            for frame in decoder.decode_packet(timed_packet.packet if timed_packet else None, is_skippable):
                report.end_s = frame.time_s + self._get_frame_duration(frame.av_frame.duration)
                if frame.is_discontinuity and valid_until_s is not None:
                    report.add_lost_interval(
                        valid_until_s, report.end_s if frame.is_corrupt else frame.time_s
                    )
                valid_until_s, report.undecodable_start_s = report.end_s, decoder.undecodable_start_s
                yield frame
            if (
                report.first_corruption_s is None
                and decoder.error_count + self.demuxer.read_error_count > initial_error_count
            ):
                report.first_corruption_s = report.end_s
        if valid_until_s is not None and report.first_corruption_s is None:
            report.end_s = max(report.end_s, skipped_end_s)
        if self.demuxer.has_shared_duration:
            report.audio_end_s = self.demuxer.audio_end_s - (decoder.origin_pts or 0) * decoder.time_base_s
        report.has_reached_end = True

    def _flag_skippable_packets(
        self, packets: Iterator[TimedPacket], start_s: float
    ) -> Iterator[tuple[TimedPacket, bool]]:
        """Yield each packet with the result of `_is_skippable`, looking ahead to allow for reordering."""
        lookahead: deque[TimedPacket] = deque()
        nearby_pts: deque[int] = deque(maxlen=2 * _MAX_REORDER_COUNT)
        for timed_packet in packets:
            lookahead.append(timed_packet)
            nearby_pts.append(timed_packet.pts)
            if len(lookahead) > _MAX_REORDER_COUNT // 2:
                yield lookahead[0], self._is_skippable(lookahead.popleft(), nearby_pts, start_s)
        for timed_packet in lookahead:
            yield timed_packet, self._is_skippable(timed_packet, nearby_pts, start_s)

    def _is_skippable(self, timed_packet: TimedPacket, nearby_pts: deque[int], start_s: float) -> bool:
        """Return whether a nearby frame supersedes this one, before `start_s` or in its sampling interval."""
        if self.decoder.origin_pts is None or not self.decoder.can_skip_frames:
            return False
        time_s = self.pts_to_seconds(timed_packet.pts)
        if time_s < start_s and any(
            s > timed_packet.pts and self.pts_to_seconds(s) <= start_s for s in nearby_pts
        ):
            return True
        if (
            not self._interval_s
            or (previous_pts := max((s for s in nearby_pts if s < timed_packet.pts), default=None)) is None
        ):
            return False
        previous_time_s = self.pts_to_seconds(previous_pts)
        return previous_time_s >= 0 and get_tick_index(previous_time_s, self._interval_s) == get_tick_index(
            time_s, self._interval_s
        )
