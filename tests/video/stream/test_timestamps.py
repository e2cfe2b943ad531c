"""TimestampEstimator on synthetic arrival histories."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.video.stream.timestamps import TimestampEstimator


def replay_packets(packets):
    """Return the estimates for `(pts_s, arrival_s)` pairs, read by a reader that never falls behind."""
    estimator, previous_arrival_s = TimestampEstimator(), packets[0][1]
    estimates = []
    for pts_s, arrival_s in packets:
        estimates.append(estimator.estimate_timestamp(pts_s, arrival_s, arrival_s - previous_arrival_s))
        previous_arrival_s = arrival_s
    return estimates


def find_discontinuities(estimates):
    """Return the indices of the estimates that are discontinuities."""
    return [index for index, estimate in enumerate(estimates) if estimate.is_discontinuity]


@given(st.lists(st.floats(0, 0.03), min_size=50, max_size=50))
def test_valid_pts_is_used_despite_arrival_jitter(delays):
    estimates = replay_packets([(500 + n / 25, 9 + n / 25 + delay) for n, delay in enumerate(delays)])
    assert [estimate.time_s for estimate in estimates] == pytest.approx([n / 25 for n in range(50)])
    assert not find_discontinuities(estimates)


@pytest.mark.parametrize("jump_s", [-100, -(2**32) / 90_000, 3600])
def test_pts_reset_or_wraparound_is_one_discontinuity(jump_s):
    estimates = replay_packets([(n / 25 + (jump_s if n >= 30 else 0), n / 25) for n in range(60)])
    assert find_discontinuities(estimates) == [30]
    assert estimates[-1].time_s == pytest.approx(59 / 25, abs=0.05)


@pytest.mark.parametrize("pts_s", [None, 7.0])
def test_missing_or_constant_pts_falls_back_to_arrival_time(pts_s):
    assert replay_packets([(pts_s, 100 + n / 5) for n in range(11)])[-1].time_s == pytest.approx(2)


def test_pts_with_wrong_rate_falls_back_to_arrival_time():
    estimates = replay_packets([(n / 25, n / 10) for n in range(200)])
    assert estimates[-1].time_s - estimates[-51].time_s == pytest.approx(5)
    assert estimates[-1].lag_s < 0.1


def test_burst_without_pts_marks_every_frame_discontinuous():
    arrivals = [n / 10 for n in range(20)] + [5 + n / 1000 for n in range(30)] + [5.2, 5.3]
    assert find_discontinuities(replay_packets([(None, arrival_s) for arrival_s in arrivals])) == list(
        range(20, 50)
    )


def test_stall_is_a_discontinuity_and_backlog_counts_as_lag():
    estimates = replay_packets(
        [(n / 10, n / 10 if n < 20 or n >= 50 else 5 + (n - 50) / 1000) for n in range(60)]
    )
    assert find_discontinuities(estimates) == [20]
    assert estimates[20].lag_s == pytest.approx(3, abs=0.1)
    assert estimates[-1].lag_s < 0.05


@pytest.mark.parametrize("has_pts", [True, False])
def test_slow_reader_accumulates_lag(has_pts):
    estimator = TimestampEstimator()
    estimates = [estimator.estimate_timestamp(n / 25 if has_pts else None, n / 10, 0.0) for n in range(200)]
    assert estimates[-1].lag_s > 11


def test_half_fps_stream_stops_reporting_discontinuities():
    assert not find_discontinuities(replay_packets([(2.0 * n, 2.0 * n) for n in range(30)])[10:])
