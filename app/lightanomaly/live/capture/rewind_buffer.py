"""Keeps the last two minutes of a camera's encoded packets within a memory limit."""

import math
import threading
import time
from collections import deque
from itertools import pairwise

from lightanomaly.live.api.rewind import BufferedGop, RewindRecording
from lightanomaly.video.packets import EncodedPacket
from lightanomaly.video.parameter_sets import ParameterSetTracker
from lightanomaly.vision.zones import Zone

REWIND_DURATION_S = 120.0
_INITIAL_LIMIT_BYTES = 4_000_000
"""Applies until the engine has assigned the camera its share."""
_PACKET_OVERHEAD_BYTES = 160
"""Memory of the Python objects around a packet's data."""
_MAX_KEYFRAME_FRACTION = 0.5
"""Fraction of the limit that thinned GOPs may use. The rest holds the newest video at its full frame rate."""


def _measure_bytes(packets: list[EncodedPacket]) -> int:
    return sum(len(packet.data) + _PACKET_OVERHEAD_BYTES for packet in packets)


class RewindBuffer:
    """Ring buffer of one camera's GOPs. The reader thread adds packets; any thread copies them.

    Over `limit_bytes`, the frame rate is reduced and the duration is kept: the oldest GOPs are thinned to
    their keyframes, and then those keyframes are decimated.
    """

    def __init__(self, camera_id: str) -> None:
        self._camera_id = camera_id
        self.limit_bytes = _INITIAL_LIMIT_BYTES
        self._lock = threading.Lock()
        self._thinned_gops: list[BufferedGop] = []
        self._full_gops: deque[BufferedGop] = deque()
        self._thinned_bytes = self._full_bytes = 0
        self._parameter_sets = ParameterSetTracker()
        self._codec_parameters: object = None
        self._is_keyframe_needed = True
        self._latest_time_s = -math.inf
        self._zone_end_times_s: dict[Zone, float] = {}
        """Media time at which each privacy zone was removed; infinite while it is in effect."""

    @property
    def size_bytes(self) -> int:
        """Memory in use, which is at most `limit_bytes` after each packet."""
        return self._thinned_bytes + self._full_bytes

    def set_zones(self, zones: tuple[Zone, ...]) -> None:
        """Set the privacy zones. A removed zone still masks the video that was recorded under it."""
        with self._lock:
            self._zone_end_times_s = {
                zone: min(end_s, self._latest_time_s)
                for zone, end_s in self._zone_end_times_s.items()
                if (gops := self._thinned_gops or self._full_gops) and end_s >= gops[0].packets[0].time_s
            } | {zone: math.inf for zone in zones if zone.kind == "privacy"}

    def add_packet(self, packet: EncodedPacket) -> None:
        """Buffer `packet`, whose time increases across connections, and evict old video."""
        with self._lock:
            if packet.codec_parameters is not self._codec_parameters:
                self._codec_parameters, self._parameter_sets = packet.codec_parameters, ParameterSetTracker()
                self._is_keyframe_needed = True
            packet = self._parameter_sets.complete_packet(packet)
            self._latest_time_s = max(self._latest_time_s, packet.time_s)
            if packet.is_keyframe:
                self._full_gops.append(BufferedGop([], time.time()))
                self._is_keyframe_needed = False
            if self._is_keyframe_needed:
                return
            self._full_gops[-1].packets.append(packet)
            self._full_bytes += _measure_bytes([packet])
            self._evict_expired_gops(packet.time_s - REWIND_DURATION_S)
            while self.size_bytes > self.limit_bytes:
                if self._full_gops and self._thinned_bytes <= _MAX_KEYFRAME_FRACTION * self.limit_bytes:
                    self._thin_oldest_gop()
                else:
                    self._decimate_keyframes()

    def copy_recording(self, since: float, until: float) -> RewindRecording | None:
        """Return the GOPs that overlap the `time.time()` interval, or None if there is none."""
        with self._lock:
            gops = [*self._thinned_gops, *self._full_gops]
            end_timestamps = [
                min(next_gop.timestamp, self._compute_end_timestamp(gop) + REWIND_DURATION_S * gop.is_thinned)
                for gop, next_gop in pairwise(gops)
            ] + [self._compute_end_timestamp(gop) for gop in gops[-1:]]
            selected_gops = tuple(
                gop._replace(packets=list(gop.packets))
                for gop, end_timestamp in zip(gops, end_timestamps, strict=True)
                if gop.timestamp <= until and end_timestamp >= since
            )
            if not selected_gops:
                return None
            start_s = selected_gops[0].packets[0].time_s
            zones = tuple(zone for zone, end_s in self._zone_end_times_s.items() if end_s >= start_s)
            return RewindRecording(self._camera_id, selected_gops, zones)

    @staticmethod
    def _compute_end_timestamp(gop: BufferedGop) -> float:
        return gop.timestamp + gop.packets[-1].time_s - gop.packets[0].time_s

    def _evict_expired_gops(self, start_s: float) -> None:
        """Drop each GOP whose successor starts at or before the media time `start_s`."""
        thinned_gops, full = self._thinned_gops, self._full_gops
        while (
            thinned_gops
            and (thinned_gops[1] if len(thinned_gops) > 1 else full[0]).packets[0].time_s <= start_s
        ):
            self._thinned_bytes -= _measure_bytes(thinned_gops.pop(0).packets)
        while len(full) > 1 and full[1].packets[0].time_s <= start_s:
            self._full_bytes -= _measure_bytes(full.popleft().packets)

    def _thin_oldest_gop(self) -> None:
        gop = self._full_gops.popleft()
        self._full_bytes -= _measure_bytes(gop.packets)
        self._thinned_gops.append(BufferedGop(gop.packets[:1], gop.timestamp, is_thinned=True))
        self._thinned_bytes += _measure_bytes(gop.packets[:1])
        self._is_keyframe_needed |= not self._full_gops

    def _decimate_keyframes(self) -> None:
        """Drop the keyframe whose neighbors are closest in time, so that the rest stay evenly spaced."""
        times_s = [gop.packets[0].time_s for gop in self._thinned_gops]
        index = min(
            range(1, len(times_s) - 1),
            key=lambda i: times_s[i + 1] - times_s[i - 1],
            default=len(times_s) - 1,
        )
        self._thinned_bytes -= _measure_bytes(self._thinned_gops.pop(index).packets)
