"""Detection of a low frame rate from frame times and motion."""

import numpy as np
import pytest

from lightanomaly.vision.frame_rate import FrameRateMonitor

FAST_START = [(0.04, True)] * 100


def measure_intervals(intervals):
    """Return `is_too_slow` after frames that are given as pairs of interval and whether a block has moved."""
    monitor, time_s, left_px = FrameRateMonitor(), 0.0, 0
    for interval_s, has_moved in intervals:
        time_s, left_px = time_s + interval_s, (left_px + 20 * has_moved) % 140
        image = np.full((90, 160), 100, np.uint8)
        image[30:60, left_px : left_px + 12] = 220
        image[2:8, 2:12] = round(time_s) % 2 * 255  # A clock.
        monitor.add_frame(time_s, lambda _, image=image: image)
    return monitor.is_too_slow


@pytest.mark.parametrize(
    ("intervals", "is_too_slow"),
    [
        (FAST_START + [(1, True)] * 4, True),
        (FAST_START + [(0.04, True), (0.96, True)] * 4, True),
        (FAST_START + [(1, True)] * 4 + [(1, False)] * 60, True),
        ([(1, False)] * 5, True),
        (FAST_START + [(1, False)] * 60 + [(1, True)] + [(0.04, True)] * 5, False),
        (FAST_START + [(1, True)] * 4 + FAST_START, False),
        (FAST_START + [(0.4, True), (0.6, True)] * 20, False),
    ],
)
def test_recent_rate_is_judged_while_there_is_motion(intervals, is_too_slow):
    assert measure_intervals(intervals) == is_too_slow
