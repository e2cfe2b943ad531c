"""Measures what a stream delivers, and derives what to change on the camera."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lightanomaly.video.packets import EncodedPacket

_RATE_WINDOW_PACKET_COUNT = 120
_MIN_RATE_WINDOW_S = 1.0
_MAX_USEFUL_PIXEL_COUNT = 1280 * 720
_MIN_HEIGHT_PX = 240
_MIN_FRAME_RATE = 9.5
_MAX_KEYFRAME_INTERVAL_S = 4.2
_CODEC_LABELS = {"h264": "H.264", "hevc": "H.265", "mpeg4": "MPEG-4"}


@dataclass(frozen=True)
class StreamProperties:
    """Measured properties of one connection. None means unknown. Field names are fleet protocol keys."""

    codec: str = ""
    frame_rate: float | None = None
    keyframe_interval_s: float | None = None
    """The last interval, or the time since the last keyframe if that is longer."""


class StreamMeter:
    """Derives `StreamProperties` from the packets of one connection."""

    def __init__(self) -> None:
        self._times_s: deque[float] = deque(maxlen=_RATE_WINDOW_PACKET_COUNT)
        self._keyframe_times_s: deque[float] = deque(maxlen=2)
        self._next_update_s = 0.0
        self.properties = StreamProperties()
        """Updated at keyframes and each second, and rounded so that it is stable. Any thread may read it."""

    def add_packet(self, packet: "EncodedPacket") -> None:
        """Record the next packet."""
        if self.properties.codec:  # FFmpeg only estimates the time of a connection's first packet.
            self._times_s.append(packet.time_s)
        if packet.is_keyframe:
            self._keyframe_times_s.append(packet.time_s)
        if packet.is_keyframe or packet.time_s >= self._next_update_s:
            self.properties = self._compute_properties(packet.codec_parameters.codec)
            self._next_update_s = packet.time_s + 1

    @property
    def has_keyframe_interval(self) -> bool:
        """Whether two keyframes have arrived."""
        return len(self._keyframe_times_s) > 1

    def _compute_properties(self, codec_name: str) -> StreamProperties:
        times_s, keyframe_times_s = self._times_s, self._keyframe_times_s
        codec = _CODEC_LABELS.get(codec_name, codec_name.upper())
        if not times_s or (duration_s := max(times_s) - min(times_s)) < _MIN_RATE_WINDOW_S:
            return StreamProperties(codec)
        frame_rate, interval_s = (len(times_s) - 1) / duration_s, None
        if keyframe_times_s:
            elapsed_s = times_s[-1] - keyframe_times_s[-1]
            if len(keyframe_times_s) > 1 or elapsed_s > _MAX_KEYFRAME_INTERVAL_S:
                interval_s = round(max(keyframe_times_s[-1] - keyframe_times_s[0], elapsed_s // 1), 1)
        return StreamProperties(codec, round(frame_rate, 0 if frame_rate > 5 else 1), interval_s)


def format_stream_report(size: tuple[int, int], properties: StreamProperties) -> str:
    """Return a line that says what the stream delivers, then a line for each change to make on the camera."""
    details = (
        f"{size[0]}×{size[1]}",
        properties.codec,
        f"{properties.frame_rate:g} fps" if properties.frame_rate else "",
        f"a keyframe every {properties.keyframe_interval_s:g} s" if properties.keyframe_interval_s else "",
    )
    return "\n".join([", ".join(filter(None, details)), *list_camera_advice(size, properties)])


def list_camera_advice(size: tuple[int, int], properties: StreamProperties) -> list[str]:
    """Return one sentence for each setting of the camera that hinders analysis."""
    advice = []
    if size[0] * size[1] > _MAX_USEFUL_PIXEL_COUNT:
        advice.append("Use the sub-stream here, at about 640×360, and this address as the main stream.")
    if min(size) < _MIN_HEIGHT_PX:
        advice.append("Raise the resolution to about 640×360: distant people are too small.")
    if properties.frame_rate is not None and properties.frame_rate < _MIN_FRAME_RATE:
        advice.append("Raise the frame rate to 10 fps or more: quick falls are missed.")
    if (properties.keyframe_interval_s or 0) > _MAX_KEYFRAME_INTERVAL_S:
        frame_count = round(2 * (properties.frame_rate or 15))
        advice.append(f"Set the I-frame interval to {frame_count} frames, and switch off any smart codec.")
    return advice
