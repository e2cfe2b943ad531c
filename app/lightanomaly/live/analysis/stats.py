"""Throughput, lag and overload statistics of one source."""

from collections import Counter, deque
from typing import NamedTuple

_LAG_BIN_WIDTH_S = 0.005
_MAX_LAG_BIN_INDEX = 12_000
"""Bounds the histogram: all lags above 60 s share the last bin."""
_SAMPLE_INTERVAL_S = 1.0
_OVERLOAD_WINDOW_S = 5.5
"""Spans five sample intervals, with a margin for timer jitter."""
_OVERLOAD_DROP_FRACTION = 0.15
"""Overload starts above this fraction of dropped frames, and ends below a third of it (hysteresis)."""
_TOLERATED_DROP_COUNT = 3
"""Dropped frames per window that never count as overload."""


class ThroughputCounts(NamedTuple):
    """Values of the counters of `ThroughputStats`."""

    step_count: int
    scored_count: int
    dropped_count: int
    connected_s: float


class StatsDelta(NamedTuple):
    """Increments that a shard sends to the engine process."""

    counts: ThroughputCounts
    lag_histogram: dict[int, int]


class ThroughputStats:
    """Lock-free counters, each with one writer. For a camera in a shard, its proxy writes the counts.

    Attributes:
        step_count: Frames that the pipeline processed. Written by the stream processor.
        scored_count: Processed frames that were also scored. Written by the stream processor.
        skipped_count: Sampled frames that were never queued. Written by the reader.
        evicted_count: Frames dropped from the queue. Written under the scheduler's lock.
        connected_s: Time in which frames arrived. Written by the reader.
        is_overloaded: Written by the watchdog, as are the remaining attributes.
        overload_duration_s: Duration of the current uninterrupted overload.
        lag_p95_s: 95th percentile of the time from capture to the end of analysis.
    """

    def __init__(self) -> None:
        self.step_count = self.scored_count = self.skipped_count = self.evicted_count = 0
        self.connected_s = 0.0
        self.is_overloaded = False
        self.overload_duration_s = 0
        self.lag_p95_s = 0.0
        self._lag_histogram: Counter[int] = Counter()
        self._count_history: deque[tuple[float, ThroughputCounts]] = deque()
        self._exported_counts = self.counts

    @property
    def dropped_count(self) -> int:
        """Sampled frames that were not analyzed."""
        return self.skipped_count + self.evicted_count

    @property
    def counts(self) -> ThroughputCounts:
        """The current values of the counters."""
        return ThroughputCounts(self.step_count, self.scored_count, self.dropped_count, self.connected_s)

    def export_delta(self) -> StatsDelta:
        """Return the increments since the previous call, for `apply_delta` in another process."""
        previous, self._exported_counts = self._exported_counts, self.counts
        lag_histogram, self._lag_histogram = self._lag_histogram, Counter()
        return StatsDelta(_subtract_counts(self._exported_counts, previous), dict(lag_histogram))

    def apply_delta(self, delta: StatsDelta) -> None:
        """Add the increments exported by a shard."""
        self.step_count += delta.counts.step_count
        self.scored_count += delta.counts.scored_count
        self.skipped_count += delta.counts.dropped_count
        self.connected_s += delta.counts.connected_s
        self._lag_histogram.update(delta.lag_histogram)

    def record_step(self, is_scored: bool, lag_s: float) -> None:
        """Count one processed frame whose analysis ended `lag_s` after its capture."""
        self.step_count += 1
        self.scored_count += is_scored
        self._lag_histogram[min(round(lag_s / _LAG_BIN_WIDTH_S), _MAX_LAG_BIN_INDEX)] += 1

    def reset_lag_histogram(self) -> None:
        """Discard the recorded lags, so that a benchmark can exclude its warm-up."""
        self._lag_histogram = Counter()

    def compute_rate_hz(self, count: int) -> float:
        """Return `count` per second of connected time."""
        return count / self.connected_s if self.connected_s > 0 else 0.0

    def update_overload_state(self, now: float) -> None:
        """Sample the counters at the monotonic time `now`, at most once per second."""
        if self._count_history and now - self._count_history[-1][0] < _SAMPLE_INTERVAL_S:
            return
        self._count_history.append((now, self.counts))
        while now - self._count_history[0][0] > _OVERLOAD_WINDOW_S:
            self._count_history.popleft()
        window = _subtract_counts(self.counts, self._count_history[0][1])
        max_drop_fraction = _OVERLOAD_DROP_FRACTION / 3 if self.is_overloaded else _OVERLOAD_DROP_FRACTION
        max_drop_count = max_drop_fraction * (window.step_count + window.dropped_count)
        self.is_overloaded = window.dropped_count > max(_TOLERATED_DROP_COUNT, max_drop_count)
        self.overload_duration_s = self.overload_duration_s + 1 if self.is_overloaded else 0
        self.update_lag_percentile()

    def update_lag_percentile(self) -> None:
        """Recompute `lag_p95_s` from the histogram."""
        lag_histogram = dict(self._lag_histogram)
        tail_count = 0.05 * sum(lag_histogram.values())
        for bin_index in sorted(lag_histogram, reverse=True):
            if (tail_count := tail_count - lag_histogram[bin_index]) < 0:
                self.lag_p95_s = bin_index * _LAG_BIN_WIDTH_S
                return


def _subtract_counts(current: ThroughputCounts, previous: ThroughputCounts) -> ThroughputCounts:
    return ThroughputCounts._make(new - old for new, old in zip(current, previous, strict=True))
