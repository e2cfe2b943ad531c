"""Construction of bags for multiple-instance learning (MIL).

A label says that an event occurred, but not in which track or at which step. Heads are therefore trained on
bags of feature windows: at least one window of a positive bag shows the kind, and no window of a negative bag
does.
"""

from collections.abc import Iterator

import numpy as np

from lightanomaly.datasets.clip import ANY_KIND_LABELS, EVENT_TOLERANCE_S, LabeledClip
from lightanomaly.inference.lighttrack.heads import Floats
from lightanomaly.inference.lighttrack.replay_file import Bag
from lightanomaly.training.heads.feature_sequence import TrackFeatureSequence
from lightanomaly.vision.kinds import FALL, VIOLENCE
from lightanomaly.vision.tracking.track_features import FEATURE_INDEX, compute_window_features

MAX_WINDOWS_PER_BAG = 24
_NEGATIVE_BAG_DURATION_S = 3.0
"""Negative footage is divided into one bag for each interval of this length."""
_ONSET_MARGIN_S = 0.3
"""Windows this close before a labeled start are not used as negatives."""
_ACTIVITY_STEP_COUNT = 6
"""Windows are ranked by the activity in this many of their last steps."""
_WINDOW_LAG_S = 1.2
"""A window covers past steps, so it still contains an event for this long after the event ends."""


def build_bags(clip: LabeledClip, sequence: TrackFeatureSequence, kind: str, source: str) -> Iterator[Bag]:
    """Yield the positive and negative bags of one feature sequence for one kind.

    An event of another kind yields negative bags, unless it may contain this kind.

    Args:
        source: Sampling source to record in each bag.
    """
    times = sequence.times_s
    is_negative = np.ones(len(times), bool)
    if clip.label == kind:
        for start_s, end_s in clip.intervals or ((0.0, np.inf),):
            is_inside = (times >= start_s) & (times <= end_s + _WINDOW_LAG_S)
            if is_inside.any():
                yield Bag(_select_most_active_windows(sequence, is_inside), True, source)
    # Violence may include falls, and a generic label may be any kind: neither is a negative.
    if clip.label in (kind, *ANY_KIND_LABELS) or (clip.label, kind) == (VIOLENCE, FALL):
        for start_s, end_s in clip.intervals or ((0.0, np.inf),):
            is_negative &= (times < start_s - _ONSET_MARGIN_S) | (
                times > end_s + _WINDOW_LAG_S + EVENT_TOLERANCE_S
            )
    chunk_indices = times // _NEGATIVE_BAG_DURATION_S
    for chunk_index in np.unique(chunk_indices[is_negative]):
        yield Bag(
            _select_most_active_windows(sequence, is_negative & (chunk_indices == chunk_index)), False, source
        )


def _select_most_active_windows(sequence: TrackFeatureSequence, mask: np.ndarray) -> Floats:
    """Return the features of the masked windows with the highest recent limb speed and action scores."""
    windows = sequence.windows[mask]
    feature_indices = [FEATURE_INDEX[name] for name in ("limb_speed", "falling", "fighting")]
    activity = windows[:, -_ACTIVITY_STEP_COUNT:, feature_indices].sum(axis=(1, 2))
    return compute_window_features(windows[np.argsort(-activity, kind="stable")[:MAX_WINDOWS_PER_BAG]])
