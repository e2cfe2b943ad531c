"""Network camera source: decodes and timestamps the packets of one connection."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import av

from lightanomaly.utils.cooperative_lock import CooperativeLock
from lightanomaly.utils.url import Url
from lightanomaly.video.decoder import VideoDecoder, select_video_stream
from lightanomaly.video.frame import VideoFrame
from lightanomaly.video.packets import TICKS_PER_SECOND, CodecParameters, EncodedPacket, PacketSink
from lightanomaly.video.sound_track import AudioClock, AudioPacket, AudioParameters
from lightanomaly.video.source import SourceError, VideoSource
from lightanomaly.video.stream.connection import StreamConnection
from lightanomaly.video.stream.error_codes import get_socket_error
from lightanomaly.video.stream.timestamps import TimestampEstimate, TimestampEstimator
from lightanomaly.vision.tamper.freeze import MAX_KEYFRAME_INTERVAL_S

_FORMATS_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
_FRAME_TIMEOUT_S = MAX_KEYFRAME_INTERVAL_S
"""A connection fails if it delivers packets but no decodable frame for this long."""
_MAX_LAG_S = 1.5
"""Lag above which decoding is suspended, in order to catch up."""
_RESUME_LAG_S = 0.5
"""Lag below which decoding resumes at the next keyframe."""
_MIN_IDLE_WAIT_S = 0.02
"""A read that blocked for longer than this shows that the reader has caught up."""
_LOCK_TIMEOUT_S = 0.1
"""Maximum wait for the cooperative lock before decoding without it."""
_MAX_LOCKED_PIXEL_COUNT = 600_000
"""Frames with more pixels are decoded without the cooperative lock."""
_MAX_SLEEP_S = 0.2
"""Maximum sleep between two batches, which bounds the latency that batching adds."""
_MAX_BATCH_SIZE = 16
"""Maximum number of packets that are decoded as one batch."""
_ReceivedPacket = tuple[av.Packet, float, float]
"""A packet, its monotonic arrival time, and the seconds for which the read blocked."""
_AUDIO_OPTIONS = {"allowed_media_types": "video+audio"}


@dataclass
class DecodePolicy:
    """Tells a `StreamSource` which decoding work it may omit. By default it decodes each packet at once."""

    should_decode: Callable[[float], bool] = lambda time_s: True
    """Whether the frame at a media time is needed. If not, it is decoded only if it is a reference frame."""
    get_max_delay_s: Callable[[float], float] = lambda time_s: 0.0
    """Seconds from the media time of the last frame until another is needed. The source may sleep so long."""
    lock: CooperativeLock = field(default_factory=CooperativeLock)
    """Held while small frames are decoded. Share it with the other busy threads of the process."""
    should_skip_to_keyframe: bool = False
    """Set it to suspend decoding until the next keyframe. The source clears it."""


class StreamSource(VideoSource):
    """`VideoSource` for one connection to a network camera. To reconnect, open a new one."""

    is_live = True

    def __init__(
        self,
        url: str,
        on_packet: PacketSink | None = None,
        timeout_s: float = 4.0,
        decode_policy: DecodePolicy | None = None,
        on_audio_packet: Callable[[AudioPacket], None] | None = None,
    ) -> None:
        parsed_url = Url.parse(url)
        self.name = parsed_url.redact()
        self._policy = decode_policy or DecodePolicy()
        self._on_packet, self._timeout_s = on_packet, timeout_s
        self._codec_parameters: CodecParameters | None = None
        self._last_frame_time_s = 0.0
        self._on_audio_packet, self._audio_clock = on_audio_packet, AudioClock()
        self._audio_parameters: AudioParameters | None = None
        self._pending_packets: deque[tuple[bytes, float, bool]] = deque(maxlen=32)
        self._connection = StreamConnection(parsed_url, timeout_s, _AUDIO_OPTIONS if on_audio_packet else {})
        self._container = self._connection.container
        try:
            self._stream = select_video_stream(self._container)
        except SourceError:
            self.close()
            raise

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def read_frames(self) -> Iterator[VideoFrame]:
        """Yield frames until the connection fails or ends, which raises SourceError.

        If the caller falls behind, decoding is suspended until a current keyframe, which bounds the lag.
        """
        decoder = VideoDecoder(self._stream, time_base_s=1 / TICKS_PER_SECOND)
        decoder.origin_pts = 0
        last_frame_arrival_s = time.monotonic()
        skip_start_s: float | None = None
        skipped_s = 0.0
        for packet, arrival_s, waited_s, estimate, is_newest in self._read_batches():
            packet.pts = pts = round(estimate.time_s * TICKS_PER_SECOND)
            if skip_start_s is None:
                if self._policy.should_skip_to_keyframe or (
                    estimate.lag_s > _MAX_LAG_S and waited_s < _MIN_IDLE_WAIT_S
                ):
                    skip_start_s, self._policy.should_skip_to_keyframe = estimate.time_s, False
            elif packet.is_keyframe and (estimate.lag_s < _RESUME_LAG_S or waited_s > _MIN_IDLE_WAIT_S):
                skipped_s += max(0.0, estimate.time_s - skip_start_s)
                skip_start_s, last_frame_arrival_s = None, arrival_s
                decoder.reset_after_seek()
                decoder.mark_discontinuity(pts)
            frames: list[VideoFrame] = []
            if skip_start_s is None:
                if estimate.is_discontinuity:
                    decoder.mark_discontinuity(pts)
                is_skippable = decoder.can_skip_frames and not self._policy.should_decode(estimate.time_s)
                frames = list(decoder.decode_packet(packet, is_skippable))
            self._publish_packet(packet, estimate.time_s, frames)
            for frame in frames:
                frame.arrival_s, frame.lag_s, frame.skipped_s = arrival_s, estimate.lag_s, skipped_s
                frame.is_stale, self._last_frame_time_s = not is_newest, frame.time_s
                last_frame_arrival_s, skipped_s = arrival_s, 0.0
                yield frame
            if arrival_s - last_frame_arrival_s > _FRAME_TIMEOUT_S:
                raise SourceError("no video: the camera sends data, but no picture in it decodes", "no_video")

    def read_packets(self) -> Iterator[tuple[EncodedPacket, float]]:
        """Yield packets from the first keyframe on, until the connection fails, which raises SourceError.

        Each comes with the monotonic time at which media time 0 would have arrived without queuing. Packets
        are decoded only until the first frame has given the codec parameters.
        """
        decoder: VideoDecoder | None = VideoDecoder(self._stream, time_base_s=1 / TICKS_PER_SECOND)
        ready_packets: deque[EncodedPacket] = deque()
        self._on_packet = ready_packets.append
        deadline, latest_time_s = time.monotonic() + _FRAME_TIMEOUT_S, 0.0
        for packet, arrival_s, _, estimate, _ in self._read_batches():
            latest_time_s, frames = max(latest_time_s, estimate.time_s), []
            if decoder and arrival_s > deadline:
                raise SourceError(
                    "no video: the camera sends data, but no keyframe in it decodes", "no_video"
                )
            if decoder:
                if not (packet.is_keyframe or self._pending_packets):
                    continue
                packet.pts = round(estimate.time_s * TICKS_PER_SECOND)
                if frames := list(decoder.decode_packet(packet)):
                    decoder.reset_after_seek()  # Releases the reference frames.
                    decoder = None
            self._publish_packet(packet, estimate.time_s, frames)
            while ready_packets:
                yield ready_packets.popleft(), arrival_s - estimate.lag_s - latest_time_s

    def _publish_packet(self, packet: av.Packet, time_s: float, frames: list[VideoFrame]) -> None:
        """Pass `packet` to `on_packet`, or buffer it until the codec parameters are known."""
        if not self._on_packet:
            return
        self._pending_packets.append((bytes(packet), time_s, packet.is_keyframe))
        # The frame size may be unknown until a frame has been decoded.
        if frames and not self._codec_parameters:
            self._codec_parameters = CodecParameters(self._stream)
            self._codec_parameters.geometry = frames[0].geometry
        while self._codec_parameters and self._pending_packets:
            self._on_packet(EncodedPacket(*self._pending_packets.popleft(), self._codec_parameters))

    def _publish_audio_packet(self, packet: av.Packet, stream: av.AudioStream) -> None:
        assert self._on_audio_packet
        self._audio_parameters = self._audio_parameters or AudioParameters.from_stream(stream)
        pts_s = None if packet.pts is None else packet.pts * float(stream.time_base or 0)
        time_s = self._audio_clock.to_media_time(pts_s)
        self._on_audio_packet(AudioPacket(bytes(packet), time_s, self._audio_parameters))

    def _read_batches(self) -> Iterator[tuple[av.Packet, float, float, TimestampEstimate, bool]]:
        """Sleep until a frame is needed, then yield all packets up to it, flagging the last.

        Waking for each packet costs as much as decoding a small frame, in GIL handoffs and CPU cache misses.
        """
        estimator, due_s = TimestampEstimator(), 0.0
        batch: list[tuple[av.Packet, float, float, TimestampEstimate]] = []
        for packet, arrival_s, waited_s, pts_s in self._attach_pts(self._receive_packets()):
            estimate = estimator.estimate_timestamp(pts_s, arrival_s, waited_s)
            self._audio_clock.add_video_time(estimate.time_s, pts_s)
            batch.append((packet, arrival_s, waited_s, estimate))
            if estimate.time_s < due_s and estimator.is_pts_trusted and len(batch) < _MAX_BATCH_SIZE:
                continue
            with self._acquire_decode_lock(estimate):
                for received_packet in batch:
                    yield *received_packet, received_packet is batch[-1]
            batch.clear()
            due_s = 0.0
            if estimator.is_pts_trusted and (
                max_delay_s := self._policy.get_max_delay_s(self._last_frame_time_s)
            ):
                due_s = estimate.time_s + min(max_delay_s, _MAX_SLEEP_S)
                time.sleep(estimator.reserve_sleep(due_s, time.monotonic()))

    def _acquire_decode_lock(self, estimate: TimestampEstimate) -> AbstractContextManager[None]:
        """Return the cooperative lock's context. Large frames decode with the GIL released, and need none."""
        if self._stream.codec_context.width * self._stream.codec_context.height > _MAX_LOCKED_PIXEL_COUNT:
            return nullcontext()
        return self._policy.lock.try_acquire(_LOCK_TIMEOUT_S if estimate.lag_s < _RESUME_LAG_S else 0)

    def _attach_pts(
        self, packets: Iterator[_ReceivedPacket]
    ) -> Iterator[tuple[av.Packet, float, float, float | None]]:
        """Yield each received packet with its pts in seconds, or None if it has no usable one."""
        has_timestamps = self._container.format.name not in _FORMATS_WITHOUT_TIMESTAMPS
        time_base_s = float(self._stream.time_base or 0)
        # FFmpeg omits the first pts of an RTSP stream, and counts from zero.
        default_pts_s = 0.0 if has_timestamps else None
        for packet, arrival_s, waited_s in packets:
            pts_s = packet.pts * time_base_s if has_timestamps and packet.pts is not None else default_pts_s
            yield packet, arrival_s, waited_s, pts_s
            default_pts_s = None

    def _receive_packets(self) -> Iterator[_ReceivedPacket]:
        """Yield packets from the socket. Raises SourceError when the stream ends, stalls or fails."""
        source_error = SourceError("the camera ended the stream", "unreachable")
        stall_error = SourceError("the camera stopped sending", "unreachable")
        audio_streams = [item for item in self._container.streams.audio if item.codec_context][:1]
        audio_streams = audio_streams if self._on_audio_packet else []
        try:
            requested_at_s = time.monotonic()
            for packet in self._connection.read_packets(self._stream, *audio_streams):
                if packet.size:
                    arrival_s = time.monotonic()
                    if arrival_s - requested_at_s >= self._timeout_s:
                        # On a timeout FFmpeg flushes its buffered packet, which is stale.
                        source_error = stall_error
                        break
                    if audio_streams and packet.stream_index == audio_streams[0].index:
                        self._publish_audio_packet(packet, audio_streams[0])
                        continue
                    yield packet, arrival_s, arrival_s - requested_at_s
                    requested_at_s = time.monotonic()
        except IndexError:
            pass  # PyAV raises this at the end of a connection in which new streams appeared.
        except (av.ExitError, av.error.TimeoutError):
            source_error = stall_error
        except av.FFmpegError as error:
            source_error = SourceError(
                f"the connection was lost: {get_socket_error(error)[1]}", "unreachable"
            )
        # Raised outside the handler: PyAV's error contains the password and would become `__context__`.
        raise source_error
