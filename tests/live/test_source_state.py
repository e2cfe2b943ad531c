"""The sampling policy, analysis output and statistics of a source."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightanomaly.live.analysis.output import AnalysisOutput
from lightanomaly.live.analysis.stats import ThroughputStats
from lightanomaly.live.api.snapshots import ModelInputPreview
from lightanomaly.live.sampling_policy import SamplingPolicy
from tests.support.live import LOWER_HALF_PRIVACY_ZONE


@given(st.floats(0, 1e5), st.floats(0.05, 1))
def test_next_step_delay_ends_at_start_of_next_scored_tick(time_s, interval_s):
    policy = SamplingPolicy(interval_s)
    next_step_s = time_s + policy.compute_next_step_delay_s(time_s)
    tick_index = policy.get_tick_index(next_step_s + 1e-6)
    assert tick_index % policy.ticks_per_step == 0
    assert policy.get_tick_index(next_step_s - 1e-6) == tick_index - 1
    assert 0 < tick_index - policy.get_tick_index(time_s) <= policy.ticks_per_step


def test_input_preview_rendered_before_new_privacy_zone_is_withheld():
    output, preview = AnalysisOutput(), ModelInputPreview(np.ones((4, 4, 3), np.uint8))
    output.set_input_preview(preview, zones=())
    assert output.get_input_preview(()) is preview
    assert output.get_input_preview((LOWER_HALF_PRIVACY_ZONE,)).sg3i is None


def test_exported_deltas_reproduce_counts_and_lag_percentile():
    shard_stats, engine_stats = ThroughputStats(), ThroughputStats()
    for lag_s in (0.1, 0.5):
        shard_stats.record_step(is_scored=True, lag_s=lag_s)
        shard_stats.skipped_count += 2
        shard_stats.evicted_count += 1
        shard_stats.connected_s += 1.5
        engine_stats.apply_delta(shard_stats.export_delta())
    engine_stats.update_lag_percentile()
    assert (engine_stats.counts, engine_stats.lag_p95_s) == ((2, 2, 6, 3.0), 0.5)
