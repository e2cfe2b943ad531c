"""Media time of a live stream: from its pts while that is consistent, otherwise from arrival time."""

from typing import NamedTuple

STALL_TIMEOUT_S = 1.0
"""Minimum wait for a packet that counts as a stall, and so as a discontinuity."""
_MAX_REORDER_S = 0.7
"""B-frames step the pts back by less than this; a larger step is a timestamp reset."""
_BURST_GAP_S = 0.008
"""Packets that arrive closer together than this after a stall belong to its backlog."""
_MIN_BLOCKING_WAIT_S = 0.002
"""A read that took longer than this blocked, so the receive queue was empty."""
_MAX_CLOCK_DRIFT = 0.002
"""Fraction by which the camera's clock may run slower than the local one without counting as lag."""
_RATE_WINDOW_S = 4.0
"""Length of the window over which the pts rate is compared with the local clock."""
_MAX_RATE_RATIO = 1.3
"""Ratio between the two clock rates, in either direction, above which the pts is not trusted."""


class TimestampEstimate(NamedTuple):
    """Media time of a packet, whether a discontinuity precedes it, and how long it was queued."""

    time_s: float
    is_discontinuity: bool
    lag_s: float


class TimestampEstimator:
    """Assigns media times to the packets of one connection.

    It reads no clock, so tests can replay any arrival history.
    """

    def __init__(self) -> None:
        self._last_arrival_s: float | None = None
        self._last_pts_s: float | None = None
        self._latest_time_s = self._pts_offset_s = self._min_arrival_offset_s = self._mean_gap_s = 0.0
        self._is_in_burst = False
        self._rate_window_start = (0.0, 0.0)
        self._idle_s = self._last_blocked_at_s = 0.0
        self._bad_rate_window_count = 0
        self.is_pts_trusted = False
        """Whether the last estimate used the pts. If not, packets must be read as they arrive."""

    def reserve_sleep(self, time_s: float, now_s: float) -> float:
        """Return the seconds until the packet for `time_s` can arrive, and count them as idle time."""
        sleep_s = max(0.0, time_s + self._min_arrival_offset_s - now_s)
        self._idle_s += sleep_s
        return sleep_s

    def estimate_timestamp(self, pts_s: float | None, arrival_s: float, waited_s: float) -> TimestampEstimate:
        """Return the estimate for the next packet.

        Args:
            pts_s: The packet's pts in seconds, or None if it has none.
            arrival_s: Monotonic time at which the packet was read.
            waited_s: How long the read blocked; near zero if the reader is behind.
        """
        if self._last_arrival_s is None:
            self._last_arrival_s, self._last_pts_s, self._min_arrival_offset_s = arrival_s, pts_s, arrival_s
            self._pts_offset_s, self._rate_window_start = -(pts_s or 0.0), (pts_s or 0.0, arrival_s)
            self._last_blocked_at_s = arrival_s
            return TimestampEstimate(0.0, False, 0.0)
        gap_s, self._last_arrival_s = arrival_s - self._last_arrival_s, arrival_s
        if waited_s > _MIN_BLOCKING_WAIT_S:
            self._last_blocked_at_s = arrival_s
        has_stalled = waited_s > max(STALL_TIMEOUT_S, 3 * self._mean_gap_s)
        self._mean_gap_s += (min(gap_s, 2.0) - self._mean_gap_s) / 8
        previous_pts_s, self._last_pts_s = self._last_pts_s, pts_s
        has_jumped = (
            pts_s is not None
            and previous_pts_s is not None
            and not -_MAX_REORDER_S < pts_s - previous_pts_s < gap_s + 2.0
        )
        if pts_s is not None:
            self._check_clock_rate(
                pts_s, arrival_s, waited_s, should_reset=has_stalled or has_jumped or previous_pts_s is None
            )
        if (
            pts_s is None
            or previous_pts_s is None
            or pts_s == previous_pts_s
            or self._bad_rate_window_count >= 2
        ):
            # Delayed frames arrive in a burst, which would be measured as fast motion.
            self._is_in_burst = has_stalled or (self._is_in_burst and gap_s < _BURST_GAP_S)
            return self._estimate_from_arrival(pts_s, arrival_s, gap_s, self._is_in_burst)
        if has_jumped:
            return self._estimate_from_arrival(pts_s, arrival_s, max(gap_s, self._mean_gap_s), True)
        time_s, self.is_pts_trusted = pts_s + self._pts_offset_s, True
        self._latest_time_s = max(self._latest_time_s, time_s)
        self._min_arrival_offset_s = min(
            self._min_arrival_offset_s + gap_s * _MAX_CLOCK_DRIFT, arrival_s - self._latest_time_s
        )
        if not has_stalled and waited_s > 0.02 and waited_s > 0.8 * gap_s:
            # The read blocked, so the receive queue is empty: decay the apparent lag.
            self._min_arrival_offset_s += (arrival_s - self._latest_time_s - self._min_arrival_offset_s) / 10
        return TimestampEstimate(
            time_s, has_stalled, arrival_s - self._latest_time_s - self._min_arrival_offset_s
        )

    def _estimate_from_arrival(
        self, pts_s: float | None, arrival_s: float, gap_s: float, is_discontinuity: bool
    ) -> TimestampEstimate:
        self.is_pts_trusted = False
        self._latest_time_s += max(gap_s, 1e-3)
        self._pts_offset_s = self._latest_time_s - (pts_s or 0.0)
        self._min_arrival_offset_s = arrival_s - self._latest_time_s
        # Without a pts, the lag is measured from when the receive queue was last empty.
        return TimestampEstimate(self._latest_time_s, is_discontinuity, arrival_s - self._last_blocked_at_s)

    def _check_clock_rate(self, pts_s: float, arrival_s: float, waited_s: float, should_reset: bool) -> None:
        """Count consecutive windows in which the pts runs fast or slow, as when it assumes a wrong frame
        rate.
        """
        self._idle_s += waited_s
        elapsed_s = arrival_s - self._rate_window_start[1]
        if not should_reset and elapsed_s < _RATE_WINDOW_S:
            return
        if not should_reset and self._idle_s > elapsed_s / 2:
            rate_ratio = (pts_s - self._rate_window_start[0]) / elapsed_s
            self._bad_rate_window_count = (
                0 if 1 / _MAX_RATE_RATIO < rate_ratio < _MAX_RATE_RATIO else self._bad_rate_window_count + 1
            )
        self._rate_window_start, self._idle_s = (pts_s, arrival_s), 0.0
