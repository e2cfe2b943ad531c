"""Gap arithmetic."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.vision.coverage import Gap, resolve_gaps

intervals = st.tuples(st.integers(0, 20), st.integers(0, 20)).map(sorted).map(tuple)


@given(st.lists(st.tuples(intervals, st.sampled_from("abc"))), st.lists(intervals, max_size=3))
def test_resolved_gaps_are_disjoint_and_cover_the_unanalyzed_time(causes, analyzed_intervals):
    def list_seconds(items):
        return {second for item in items for second in range(item[0], item[1])}

    gaps = [Gap(*interval, cause) for interval, cause in causes]
    resolved_gaps = resolve_gaps(gaps, analyzed_intervals)
    assert list_seconds(resolved_gaps) == list_seconds(gaps) - list_seconds(analyzed_intervals)
    assert all(first.end_s <= second.start_s for first, second in pairwise(resolved_gaps))
