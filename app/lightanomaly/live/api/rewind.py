"""A copy of part of a camera's rewind buffer."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from lightanomaly.video.packet_source import PacketSource
from lightanomaly.video.packets import EncodedPacket
from lightanomaly.vision.zones import Zone


class BufferedGop(NamedTuple):
    """A keyframe and the packets that depend on it."""

    packets: list[EncodedPacket]
    timestamp: float
    """`time.time()` value at which the keyframe arrived."""
    is_thinned: bool = False
    """Whether only the keyframe was kept, to stay within the memory limit."""


@dataclass(frozen=True, slots=True)
class RewindRecording:
    """Recent video of one camera. Its packets are unmasked: apply `privacy_zones` to every decoded frame.

    A position is the time in seconds from the first keyframe.
    """

    camera_id: str
    gops: tuple[BufferedGop, ...]
    """At least one, oldest first."""
    privacy_zones: tuple[Zone, ...]
    """Every privacy zone that was in effect at some time since the first keyframe."""

    @property
    def origin_s(self) -> float:
        """The camera's media time at position 0."""
        return self.gops[0].packets[0].time_s

    def open_source(self) -> PacketSource:
        """Return a source whose media time is the position."""
        return PacketSource(self.camera_id, [gop.packets for gop in self.gops])

    def find_gop(self, position_s: float) -> BufferedGop:
        """Return the GOP that is displayed at `position_s`."""
        time_s = self.origin_s + position_s + 1e-4
        return next((gop for gop in reversed(self.gops) if gop.packets[0].time_s <= time_s), self.gops[0])

    def to_datetime(self, position_s: float) -> datetime:
        """Return the wall-clock time of `position_s`."""
        gop = self.find_gop(position_s)
        return datetime.fromtimestamp(gop.timestamp + self.origin_s + position_s - gop.packets[0].time_s, UTC)

    def to_position(self, time: datetime) -> float:
        """Return the position of a wall-clock time. It is negative before the first keyframe."""
        timestamp = time.timestamp()
        gop = next((gop for gop in reversed(self.gops) if gop.timestamp <= timestamp), self.gops[0])
        return gop.packets[0].time_s - self.origin_s + timestamp - gop.timestamp
