"""Tests of interval merging."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.utils.intervals import contains_time, merge_intervals

interval_lists = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(lambda x: tuple(sorted(x))))


@given(interval_lists)
def test_merged_intervals_are_disjoint_and_cover_the_same_times(intervals):
    merged_intervals = merge_intervals(intervals)
    assert all(first[1] < second[0] for first, second in pairwise(merged_intervals))
    assert all(contains_time(merged_intervals, n / 2) == contains_time(intervals, n / 2) for n in range(61))


def test_only_gaps_up_to_max_gap_are_closed():
    assert merge_intervals([(7, 8), (0, 1), (3, 4)], max_gap_s=2) == [(0, 4), (7, 8)]
