"""Demuxes a file's video packets onto a continuous timeline, and seeks through a keyframe index."""

import bisect
import mmap
import stat
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import av
from av.codec.hwaccel import HWAccel, hwdevices_available

from lightanomaly.utils.errors import UsageError
from lightanomaly.utils.timecode import parse_time
from lightanomaly.video.decoder import ALLOWED_DEMUXERS, select_video_stream
from lightanomaly.video.source import SourceError

_INDEXED_FORMATS = ("mov", "matroska", "avi", "asf", "flv", "mxf", "nut")
"""Containers that carry their own seek index."""
_KEYFRAME_INDEX_FORMATS = ("mpegts", "h264", "hevc", "dhav", "hxvs", "mjpeg")
"""Containers without an index, for which a `KeyframeIndex` is built while reading."""
_DECODE_ORDER_FORMATS = ("avi", "asf", "dhav", "hxvs", "h264", "hevc")
"""Containers that store only decoding timestamps."""
_MAX_BYTE_GAP = 1000
"""A larger gap between consecutive packets means that the demuxer skipped corrupt data."""
_MAX_READ_ERROR_COUNT = 1000
"""Demuxer errors after which a read pass ends."""
_MAX_JUMP_S = 24 * 3600
"""A larger forward jump of the dts in a container without an index is a timestamp reset."""
_MAX_BUFFERED_BYTES = 64 * 2**20
"""Memory limit for the packets between a keyframe and the seek target."""
_MAX_FRAME_RATE = 480
"""FFmpeg reports its time base as the rate of a raw stream that states none. Higher rates are ignored."""
_CAMHI_FILE_TAGS, _CAMHI_VIDEO_TAG = (b"HXVS", b"HXVT"), b"HXVF"
_ZERO_RUN = bytes(400)
_HWACCEL_DEVICES = ("videotoolbox", "d3d11va", "vaapi", "cuda")


class KeyframeIndexEntry(NamedTuple):
    """Location of one keyframe in a container without an index. Scans store the fields in this order."""

    pts: int
    byte_position: int
    pts_offset: int
    """Offset added to the file's raw timestamps at this keyframe, to compensate for resets."""


KeyframeIndex = list[KeyframeIndexEntry]


class TimedPacket(NamedTuple):
    """A video packet with its pts on the continuous timeline."""

    packet: av.Packet
    pts: int
    """Equal to `packet.pts`."""
    discontinuity: Literal["reset", "loss"] | None
    """What separates this packet from the previous one: a timestamp reset, data loss or nothing."""


def open_container(
    path: Path, use_hardware: bool = False, start_byte: int = 0
) -> av.container.InputContainer:
    """Open a local video file with PyAV. Raises SourceError with the cause, without the path.

    Args:
        path: A regular file.
        use_hardware: Try hardware decoding first.
        start_byte: Number of leading bytes to skip.
    """
    try:
        file_stat = path.stat()
        if not stat.S_ISREG(file_stat.st_mode):
            raise SourceError("it is a folder" if path.is_dir() else "it is not an ordinary file")
        if not file_stat.st_size:
            raise SourceError("the file is empty")
        with path.open("rb") as file:
            header = file.read(16)
        for device in _list_hwaccel_devices() if use_hardware else ():
            try:
                return _open_with_pyav(
                    path, header, start_byte, HWAccel(device, allow_software_fallback=True)
                )
            except (av.FFmpegError, NotImplementedError):
                continue
        return _open_with_pyav(path, header, start_byte)
    except (FileNotFoundError, NotADirectoryError):
        raise SourceError("there is no such file", "missing") from None
    except PermissionError:
        raise SourceError("permission to read it is denied") from None
    except av.FFmpegError:
        raise SourceError(_describe_open_failure(header)) from None
    except (OSError, ValueError) as error:
        raise SourceError(f"it cannot be read: {getattr(error, 'strerror', error)}") from None


@cache
def _list_hwaccel_devices() -> list[str]:
    return [device for device in _HWACCEL_DEVICES if device in hwdevices_available()]


def _open_with_pyav(
    path: Path, header: bytes, start_byte: int, hwaccel: HWAccel | None = None
) -> av.container.InputContainer:
    return av.open(
        f"file:{path.absolute()}",
        "r",
        # FFmpeg's probe rejects a CamHi file that is damaged near its start.
        "hxvs" if header.startswith(_CAMHI_FILE_TAGS) else None,
        # FFmpeg decodes frames to probe a file, which an MP4 header makes unnecessary.
        options={"skip_frame": "all"} if header[4:8] == b"ftyp" else None,
        container_options={
            "protocol_whitelist": "file",
            "format_whitelist": ALLOWED_DEMUXERS,
            "skip_initial_bytes": str(start_byte),
        },
        metadata_errors="replace",
        hwaccel=hwaccel,
    )


def _describe_open_failure(header: bytes) -> str:
    if header[4:8] == b"ftyp":
        return "its index is missing or damaged, as when a recording or copy was cut off"
    if header.startswith((b"ID3", b"fLaC")) or header[8:12] == b"WAVE":
        return "it holds no video, only sound"
    return "it is not a video, or not in a known format"


def _has_zero_run(data: bytes) -> bool:
    """Return whether `data` has a long run of zero bytes that is not padding.

    H.264 and H.265 escape such runs, so one indicates corruption, which decoders may not detect.
    """
    run_index = data.find(_ZERO_RUN)
    return run_index >= 0 and data[run_index:].lstrip(b"\0")[:1] > b"\1"


def _find_camhi_video_record(path: Path, start_byte: int) -> int | None:
    """Return the position of the first video record at or after `start_byte`, or None if there is none."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = data.find(_CAMHI_VIDEO_TAG, start_byte)
    return position if position >= 0 else None


def _clear_corrupt_flags_at_joins(packets: Iterator[TimedPacket]) -> Iterator[TimedPacket]:
    """Clear the corrupt flag of the two packets before a timestamp reset.

    Continuity counters jump where TS files were concatenated, and FFmpeg flags a valid packet there.
    """
    buffered_packets: list[TimedPacket] = []
    for timed_packet in packets:
        if buffered_packets and timed_packet.discontinuity == "reset":
            for buffered_packet in buffered_packets:
                buffered_packet.packet.is_corrupt = False
        buffered_packets.append(timed_packet)
        while buffered_packets and (len(buffered_packets) > 2 or not buffered_packets[0].packet.is_corrupt):
            yield buffered_packets.pop(0)
    yield from buffered_packets


class Demuxer:
    """Reads the packets of a file's main video stream from any pts. Use from one thread."""

    def __init__(
        self, path: Path, keyframe_index: KeyframeIndex | None = None, use_hardware: bool = False
    ) -> None:
        self._path = path
        self.container = open_container(path, use_hardware)
        try:
            self.stream = select_video_stream(self.container)
        except SourceError:
            self.container.close()
            raise
        self.format_name = self.container.format.name.partition(",")[0]
        self.has_container_index = self.format_name in _INDEXED_FORMATS
        self.has_decode_order_timestamps = (
            self.format_name in _DECODE_ORDER_FORMATS and self.stream.codec_context.has_b_frames
        )
        self.time_base_s = float(self.stream.time_base or 1 / 90_000)
        rates = [self.stream.average_rate, self.stream.guessed_rate]
        if self.format_name in ("h264", "hevc"):
            # The average rate of a raw stream is the demuxer's default, whatever the stream states.
            rates.insert(0, self.stream.codec_context.framerate)
        self.frame_rate = float(
            next((rate for rate in rates if rate and 0.01 <= rate <= _MAX_FRAME_RATE), 25)
        )
        self.read_error_count = 0
        self._active_container = self.container
        self._is_at_start = True
        self.keyframe_index = [] if keyframe_index is None else keyframe_index
        self.can_seek = self.has_container_index or self.format_name in _KEYFRAME_INDEX_FORMATS
        """If False, `read_packets` reaches a pts by reading from the start."""
        self._tagged_duration_s = self._parse_duration_tag()
        self.has_shared_duration = (
            self.format_name in ("matroska", "flv", "asf", "nut")
            and len(self.container.streams) > 1
            and not self._tagged_duration_s
        )
        """Whether the header's duration is that of the longest stream, which may be audio."""
        self.audio_end_s = 0.0

    def get_header_duration(self, origin_pts: int) -> float | None:
        """Return the header's duration after `origin_pts`, or None. FFmpeg's estimates are ignored."""
        if self.format_name in ("mov", "mxf"):
            return (self.stream.duration or 0) * self.time_base_s or None
        if self.format_name == "avi":
            end_s = self.stream.frames * self.time_base_s
        else:
            end_s = self._tagged_duration_s or (self.container.duration or 0) / 1e6 * self.has_container_index
        return max(0.0, end_s - origin_pts * self.time_base_s) or None if end_s else None

    def _parse_duration_tag(self) -> float | None:
        duration_tag = next((v for k, v in self.stream.metadata.items() if k.startswith("DURATION")), "")
        try:
            return parse_time(duration_tag)
        except UsageError:
            return None

    def close(self) -> None:
        """Close the file."""
        self._active_container.close()
        self.container.close()

    def read_packets(self, start_pts: int | None = None) -> Iterator[TimedPacket]:
        """Return the packets from the last keyframe at or before `start_pts`, or from the start if it is
        None.
        """
        packets = (
            self._read_from_start()
            if start_pts is None
            else self._trim_to_keyframe(self._seek_before(start_pts), start_pts)
        )
        return _clear_corrupt_flags_at_joins(packets) if self.format_name == "mpegts" else packets

    def _read_from_start(self) -> Iterator[TimedPacket]:
        if not self._is_at_start:
            # Reopening is the only rewind that is correct in every demuxer.
            self._reopen_at_byte(0)
        self._is_at_start = False
        return self._assign_timestamps(self._demux_packets())

    def _reopen_at_byte(self, byte_position: int) -> None:
        container = open_container(self._path, start_byte=byte_position)
        if self._active_container is not self.container:
            self._active_container.close()
        self._active_container = container

    def _seek_before(self, start_pts: int) -> Iterator[TimedPacket]:
        """Return packets from some keyframe at or before `start_pts`, or else from the start of the file."""
        try:
            if self.has_container_index:
                return self._seek_in_container_index(start_pts)
            entry_count = bisect.bisect_right(self.keyframe_index, start_pts, key=lambda entry: entry.pts)
            if entry_count > 1:
                self._is_at_start = False
                if self.format_name == "dhav":
                    # The DAV demuxer cannot seek, and its timestamps are valid only from the next full
                    # second.
                    self._reopen_at_byte(self.keyframe_index[entry_count - 2].byte_position)
                    return self._assign_timestamps(
                        self._demux_packets(), pts_offset=self.keyframe_index[entry_count - 2].pts_offset
                    )
                self._active_container.seek(
                    self.keyframe_index[entry_count - 1].byte_position, unsupported_byte_offset=True
                )
                return self._assign_timestamps(
                    self._demux_packets(from_keyframe=True),
                    first_pts=self.keyframe_index[entry_count - 1].pts,
                )
        except av.FFmpegError:
            pass
        return self._read_from_start()

    def _seek_in_container_index(self, start_pts: int) -> Iterator[TimedPacket]:
        self._is_at_start = False
        # The index holds dts values, so the keyframe that it selects may have a pts after the target.
        for rewind_s in (0, 0.5, 4, 32):
            self._active_container.seek(
                start_pts - round(rewind_s / self.time_base_s),
                stream=self._active_container.streams[self.stream.index],
            )
            packets = self._assign_timestamps(self._demux_packets(from_keyframe=True))
            if (first_packet := next(packets, None)) and first_packet.pts <= start_pts:
                return chain([first_packet], packets)
        return self._read_from_start()

    @staticmethod
    def _trim_to_keyframe(packets: Iterator[TimedPacket], start_pts: int) -> Iterator[TimedPacket]:
        """Drop the packets before the last keyframe at or before `start_pts`."""
        buffered_packets: list[TimedPacket] = []
        buffered_bytes = 0
        for timed_packet in packets:
            if timed_packet.packet.is_keyframe and timed_packet.pts <= start_pts:
                buffered_packets, buffered_bytes = [], 0
            buffered_packets.append(timed_packet)
            buffered_bytes += timed_packet.packet.size
            if timed_packet.pts > start_pts or buffered_bytes > _MAX_BUFFERED_BYTES:
                break
        # Leading frames of an open GOP reference frames before the seek point: drop them.
        keyframe_pts = (
            buffered_packets[0].pts if buffered_packets and buffered_packets[0].packet.is_keyframe else None
        )
        yield from (
            timed_packet
            for timed_packet in chain(buffered_packets, packets)
            if keyframe_pts is None or timed_packet.pts >= keyframe_pts
        )

    def _demux_packets(self, from_keyframe: bool = False) -> Iterator[tuple[av.Packet, bool]]:
        """Yield each video packet, and whether the demuxer skipped bytes since the previous one."""
        index, reached_byte, has_byte_gap = select_video_stream(self._active_container).index, None, False
        has_emulation_prevention = self.stream.codec_context.name in ("h264", "hevc")
        resume_byte = 0
        for _ in range(_MAX_READ_ERROR_COUNT):
            try:
                for packet in self._active_container.demux():
                    if not (size := packet.size):
                        continue
                    if (byte_position := packet.pos) is not None:
                        has_byte_gap |= (
                            reached_byte is not None and byte_position - reached_byte > _MAX_BYTE_GAP
                        )
                        resume_byte = max(resume_byte, byte_position + size)
                        reached_byte = max(reached_byte or 0, byte_position + size + size // 16)
                    if packet.stream_index != index:
                        if self.has_shared_duration and packet.pts is not None:
                            self.audio_end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    elif packet.is_keyframe or not from_keyframe:
                        if has_emulation_prevention and _has_zero_run(bytes(packet)):
                            packet.is_corrupt = True
                        yield packet, has_byte_gap
                        from_keyframe = has_byte_gap = False
                return
            except IndexError:
                # PyAV raises this at the end of a file in which new streams appeared after the header.
                return
            except av.FFmpegError:
                if self.format_name == "hxvs":
                    # This demuxer cannot resynchronize, and also fails on the index that ends a valid file.
                    if (record_byte := _find_camhi_video_record(self._path, resume_byte)) is None:
                        return
                    self._active_container.seek(record_byte, unsupported_byte_offset=True)
                    resume_byte = record_byte + 1
                self.read_error_count += 1
                has_byte_gap = True

    def _assign_timestamps(
        self, packets: Iterator[tuple[av.Packet, bool]], first_pts: int | None = None, pts_offset: int = 0
    ) -> Iterator[TimedPacket]:
        """Set each packet's pts on the continuous timeline, and detect resets and data loss.

        Args:
            packets: Output of `_demux_packets`.
            first_pts: Known pts of the first packet, after a seek by byte position.
            pts_offset: Offset to add to raw timestamps, if `first_pts` is None.
        """
        ticks_per_second = 1 / self.time_base_s
        frame_ticks = max(1, round(ticks_per_second / self.frame_rate))
        last_dts, max_pts = None, 0
        for packet, has_byte_gap in packets:
            dts = packet.dts if packet.dts is not None else packet.pts
            raw_pts = dts if self.has_decode_order_timestamps or packet.pts is None else packet.pts
            discontinuity: Literal["reset", "loss"] | None = None
            if raw_pts is None or dts is None:
                if (packet.duration or 0) * _MAX_FRAME_RATE < ticks_per_second:
                    packet.duration = frame_ticks
                pts = (first_pts or 0) if last_dts is None else max_pts + (packet.duration or 0)
                dts = pts - pts_offset
            else:
                if last_dts is None:
                    pts_offset = pts_offset if first_pts is None else first_pts - raw_pts
                elif dts < last_dts - ticks_per_second / 2 or (
                    dts > last_dts + _MAX_JUMP_S * ticks_per_second and not self.has_container_index
                ):
                    pts_offset, discontinuity = max_pts + frame_ticks - raw_pts, "reset"
                elif has_byte_gap and dts > last_dts + 2.5 * frame_ticks and self.format_name != "mov":
                    discontinuity = "loss"
                pts = raw_pts + pts_offset
            max_pts = pts if last_dts is None else max(max_pts, pts)
            last_dts = dts
            packet.pts = pts
            if self.format_name == "dhav":
                packet.duration = frame_ticks
            if packet.is_keyframe and self.format_name in _KEYFRAME_INDEX_FORMATS:
                self._index_keyframe(pts, packet.pos, pts_offset)
            yield TimedPacket(packet, pts, discontinuity)

    def _index_keyframe(self, pts: int, byte_position: int | None, pts_offset: int) -> None:
        """Append a keyframe to the keyframe index, at most one per second of video."""
        if byte_position is not None and (
            not self.keyframe_index or pts >= self.keyframe_index[-1].pts + 1 / self.time_base_s
        ):
            self.keyframe_index.append(KeyframeIndexEntry(pts, byte_position, pts_offset))
