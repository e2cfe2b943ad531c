"""Decodes timestamped packets into frames and detects corruption, for files and streams."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator

import av

from lightanomaly.video.frame import DisplayGeometry, VideoFrame, check_frame_size
from lightanomaly.video.source import SourceError

ALLOWED_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,live_flv,dhav,hxvs,ifv,h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe,"
    "ogg,mxf,wtv,ivf,obu,av1,dv,rm,nut,gif,yuv4mpegpipe"
)
"""FFmpeg format whitelist. Playlist and script formats are excluded: they open other files and URLs."""
MAX_CORRUPTION_S = 3.0
"""How long frames count as corrupt if no keyframe follows: some cameras refresh without keyframes."""


_MAX_PACKETS_WITHOUT_FRAME = 2
"""Consecutive packets that may yield no frame: each field of an interlaced frame can be its own packet."""


def select_video_stream(container: av.container.InputContainer) -> av.VideoStream:
    """Return the decodable video stream with the most pixels, ignoring cover art. Raises SourceError."""
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams:
        raise SourceError(
            "it holds no video" + (", only sound" if container.streams.audio else ""), "no_video"
        )
    if not (decodable_streams := [s for s in streams if s.codec_context]):
        raise SourceError("its video is in a format that cannot be decoded", "no_video")
    stream = max(decodable_streams, key=lambda s: s.codec_context.width * s.codec_context.height)
    check_frame_size(stream.codec_context.width, stream.codec_context.height)
    return stream


class VideoDecoder:
    """Decodes one stream into frames with increasing times, measured from `origin_pts`."""

    def __init__(
        self,
        stream: av.VideoStream,
        thread_count: int = 1,
        has_decode_order_timestamps: bool = False,
        time_base_s: float | None = None,
    ) -> None:
        """Configure the codec context of `stream`.

        Args:
            stream: The stream whose packets will be decoded.
            thread_count: Number of FFmpeg decoding threads.
            has_decode_order_timestamps: Whether the container assigns timestamps in decoding order.
            time_base_s: Seconds per pts unit. Defaults to the stream's time base.
        """
        self._stream = stream
        self._context = stream.codec_context
        self._context.options = {}
        self._context.thread_count = thread_count
        self._context.thread_type = "AUTO"
        self._has_decode_order_timestamps = has_decode_order_timestamps
        self._has_seen_reordering = False
        self._is_skipping_nonreference = False
        self._geometry: DisplayGeometry | None = None
        self.time_base_s = time_base_s or float(stream.time_base or 1 / 90_000)
        self.origin_pts: int | None = None
        """The pts of time zero: that of the first frame, unless it is set earlier."""
        self.error_count = 0
        self.undecodable_start_s = 0.0
        """Duration of the undecodable video before the first frame."""
        self._should_track_missing_frames = self._context.name in ("h264", "hevc")
        self._reset_state()

    @property
    def can_skip_frames(self) -> bool:
        """Whether each packet's pts is known to be its frame's, so that frames can be skipped by time."""
        return not self._has_decode_order_timestamps and (
            self._has_seen_reordering or not self._context.has_b_frames
        )

    def reset_after_seek(self) -> None:
        """Flush the codec and discard all per-position state."""
        self._context.flush_buffers()
        self._reset_state()

    def _reset_state(self) -> None:
        self._pending_timestamps: deque[int] = deque(maxlen=64)
        self._discontinuities: deque[tuple[int, bool]] = deque(maxlen=256)
        self._corrupt_since_s: float | None = None
        self._last_frame_pts: int | None = None
        self._last_packet_pts: int | None = None
        self._expected_pts: list[int] = []

    def mark_discontinuity(self, pts: int, is_corrupt: bool = False) -> None:
        """Flag the first frame at or after `pts` as a discontinuity; `is_corrupt` if data was lost there."""
        self._discontinuities.append((pts, is_corrupt))
        self.error_count += is_corrupt

    def decode_packet(self, packet: av.Packet | None, is_skippable: bool = False) -> Iterator[VideoFrame]:
        """Yield the frames that become available after `packet`.

        Args:
            packet: The next packet in decoding order, or None to drain the codec.
            is_skippable: Decode the packet's frame only if other frames reference it.
        """
        if is_skippable != self._is_skipping_nonreference:
            self._is_skipping_nonreference = is_skippable
            self._context.skip_frame = "NONREF" if is_skippable else "DEFAULT"
        pts = packet.pts if packet is not None else None
        if packet is not None and pts is not None:
            if packet.is_corrupt:
                self.mark_discontinuity(pts + packet.is_keyframe, is_corrupt=True)
            elif (
                self._discontinuities and self._discontinuities[-1][1] and pts < self._discontinuities[-1][0]
            ):
                # This frame is presented earlier but decoded after the corruption, so it may reference it.
                self._discontinuities[-1] = pts, True
            self._has_seen_reordering |= self._last_packet_pts is not None and pts < self._last_packet_pts
            self._last_packet_pts = pts
            self._pending_timestamps.append(pts)
            packet.dts = pts
            if (
                self._should_track_missing_frames
                and not (is_skippable or packet.is_discard)
                and len(self._expected_pts) < 10_000
            ):
                insort(self._expected_pts, pts)
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            if self._last_frame_pts is not None:
                self.mark_discontinuity(self._last_frame_pts if pts is None else pts, is_corrupt=True)
            return
        for frame in frames:
            pts = self._resolve_pts(frame)
            if pts is not None and (self._last_frame_pts is None or pts > self._last_frame_pts):
                self._detect_missing_frames(pts)
                self._last_frame_pts = pts
                yield self._wrap_frame(frame, pts)
        if (
            packet is None
            and self._last_frame_pts is not None
            and len(self._expected_pts) > _MAX_PACKETS_WITHOUT_FRAME
        ):
            self.error_count += 1

    def _detect_missing_frames(self, pts: int) -> None:
        """Count an error if frames before `pts` are missing.

        FFmpeg silently drops frames that lack a reference frame or a parameter set.
        """
        missing_count = bisect_left(self._expected_pts, pts)
        if missing_count > _MAX_PACKETS_WITHOUT_FRAME and self.origin_pts is None:
            self.undecodable_start_s = (pts - self._expected_pts[0]) * self.time_base_s
        elif missing_count > _MAX_PACKETS_WITHOUT_FRAME and self._last_frame_pts is not None:
            self._discontinuities.appendleft((pts, True))
            self.error_count += 1
        del self._expected_pts[: bisect_right(self._expected_pts, pts)]

    def _resolve_pts(self, frame: av.VideoFrame) -> int | None:
        """Return the frame's pts, or the oldest pending timestamp if timestamps are in decoding order."""
        # If more packets are pending than the codec's reorder depth, the oldest yielded no frame.
        reorder_count = self._context.reorder_depth + 1
        while (
            frame.dts is not None
            and len(self._pending_timestamps) > reorder_count
            and self._pending_timestamps[reorder_count] <= frame.dts
        ):
            self._pending_timestamps.popleft()
        dts = self._pending_timestamps.popleft() if self._pending_timestamps else frame.pts
        # A raw stream that was remuxed into a container keeps its timestamps in decoding order.
        if (
            not self._has_seen_reordering
            and None not in (frame.pts, self._last_frame_pts)
            and (frame.pts or 0) < (self._last_frame_pts or 0)
        ):
            self._has_decode_order_timestamps = True
        return dts if self._has_decode_order_timestamps else frame.pts

    def _wrap_frame(self, frame: av.VideoFrame, pts: int) -> VideoFrame:
        """Build the `VideoFrame`, with its media time and its discontinuity and corruption flags."""
        check_frame_size(frame.width, frame.height)
        self._geometry = self._geometry or DisplayGeometry.from_stream(self._stream, frame)
        if self.origin_pts is None:
            self.origin_pts = pts
        time_s = (pts - self.origin_pts) * self.time_base_s
        is_discontinuity, has_new_corruption = False, frame.is_corrupt
        self.error_count += has_new_corruption
        while self._discontinuities and self._discontinuities[0][0] <= pts:
            is_discontinuity = True
            has_new_corruption |= self._discontinuities.popleft()[1] and not frame.key_frame
        if has_new_corruption:
            self._corrupt_since_s = time_s
        elif frame.key_frame and self._corrupt_since_s is not None:
            self._corrupt_since_s, is_discontinuity = None, True
        is_corrupt = self._corrupt_since_s is not None and time_s - self._corrupt_since_s < MAX_CORRUPTION_S
        return VideoFrame(frame, time_s, is_discontinuity or is_corrupt, self._geometry, is_corrupt)
