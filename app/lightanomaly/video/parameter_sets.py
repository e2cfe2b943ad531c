"""Tracks the in-band parameter sets of an H.264 or H.265 stream, so that every keyframe can start a clip."""

from collections.abc import Iterator
from dataclasses import replace

from lightanomaly.video.packets import EncodedPacket

_START_CODE = b"\0\0\1"
_PARAMETER_SET_TYPES = {"h264": (7, 8), "hevc": (32, 33, 34)}
"""NAL unit types, in the order in which a decoder needs them: VPS, SPS, PPS."""
_SLICE_TYPES = {"h264": range(1, 6), "hevc": range(32)}


class ParameterSetTracker:
    """Repeats the latest parameter sets at keyframes that lack them. Use one instance per connection.

    A camera may send new parameter sets once only, after which those of the connection's header are stale.
    """

    def __init__(self) -> None:
        self._units_by_type: dict[int, list[bytes]] = {}

    def complete_packet(self, packet: EncodedPacket) -> EncodedPacket:
        """Record the parameter sets of `packet`. Return it, with the missing ones if it is a keyframe."""
        codec = packet.codec_parameters.codec
        if codec not in _PARAMETER_SET_TYPES or packet.codec_parameters.has_length_prefixes:
            return packet
        existing_sets: dict[int, list[bytes]] = {}
        for unit_type, unit in _iter_parameter_sets(packet.data, codec):
            existing_sets.setdefault(unit_type, []).append(unit)
        self._units_by_type |= existing_sets
        if not packet.is_keyframe or existing_sets.keys() == self._units_by_type.keys():
            return packet
        units = (unit for unit_type in sorted(self._units_by_type) for unit in self._units_by_type[unit_type])
        return replace(packet, data=b"".join(b"\0" + _START_CODE + unit for unit in units) + packet.data)


def _iter_parameter_sets(data: bytes, codec: str) -> Iterator[tuple[int, bytes]]:
    """Yield the type and bytes of each parameter set before the first slice of Annex B `data`."""
    start = data.find(_START_CODE)
    while 0 <= start < len(data) - len(_START_CODE):
        start += len(_START_CODE)
        unit_type = data[start] & 0x1F if codec == "h264" else data[start] >> 1 & 0x3F
        if unit_type in _SLICE_TYPES[codec]:
            return
        end = data.find(_START_CODE, start)
        if unit_type in _PARAMETER_SET_TYPES[codec]:
            yield unit_type, data[start : end if end >= 0 else None].rstrip(b"\0")
        start = end
