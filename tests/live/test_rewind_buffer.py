"""The duration and memory limit of the rewind buffer."""

import math
from itertools import pairwise

import pytest

from lightanomaly.live.capture.rewind_buffer import RewindBuffer
from lightanomaly.video.packets import CodecParameters, EncodedPacket


@pytest.mark.parametrize(
    ("gop_length", "limit_bytes", "is_thinned"),
    [(20, 10**7, False), (20, 10**6, True), (1, 10**6, True), (300, 10**5, True)],
)
def test_buffer_spans_two_minutes_within_its_memory_limit(gop_length, limit_bytes, is_thinned):
    buffer, parameters = RewindBuffer("hall"), CodecParameters()
    buffer.limit_bytes = limit_bytes
    for index in range(3001):
        is_keyframe = index % gop_length == 0
        buffer.add_packet(
            EncodedPacket(bytes(10_000 if is_keyframe else 1000), index / 10, is_keyframe, parameters)
        )
        assert buffer.size_bytes <= limit_bytes
    gops = buffer.copy_recording(-math.inf, math.inf).gops
    times_s = [gop.packets[0].time_s for gop in gops]
    max_gap_s = max(8, gop_length / 10)
    assert sum(len(packet.data) for gop in gops for packet in gop.packets) <= limit_bytes
    assert 180 - max_gap_s <= times_s[0] <= 180 and times_s[-1] == 300
    assert all(0 < next_s - previous_s <= max_gap_s for previous_s, next_s in pairwise(times_s))
    assert gops[0].is_thinned == is_thinned and all(gop.packets[0].is_keyframe for gop in gops)
