"""Grouped cross-validation of fine-tuned heads against the base model's heads, on cached features."""

from collections.abc import Callable, Mapping, Sequence

from lightanomaly.datasets.splits import split_into_folds
from lightanomaly.evaluation.matching import ClipEvaluation, ClipPredictions, match_to_ground_truth
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import ReplayBuffer
from lightanomaly.training.heads.bag_collection import BagsByKind
from lightanomaly.training.heads.feature_cache import CachedFeatures
from lightanomaly.training.heads.residual_fit import fit_heads
from lightanomaly.vision.detections import TrackScores

FOLD_COUNT = 3


def assign_folds(
    features: Sequence[CachedFeatures], base_buffers: Mapping[str, ReplayBuffer], seed: int
) -> list[list[CachedFeatures]]:
    """Divide the clips into folds by group, omitting the groups on which the base model was fine-tuned."""
    trained_video_ids = {bag.source for buffer in base_buffers.values() for bag in buffer.local}
    trained_groups = {
        cached_clip.clip.group for cached_clip in features if cached_clip.video_id in trained_video_ids
    }
    features_by_clip = {cached_clip.clip: cached_clip for cached_clip in features}
    folds = split_into_folds(list(features_by_clip), FOLD_COUNT, seed, excluded_groups=trained_groups)
    return [[features_by_clip[clip] for clip in fold] for fold in folds]


def cross_validate_heads(
    folds: Sequence[Sequence[CachedFeatures]],
    bags_by_kind: BagsByKind,
    buffers: Mapping[str, ReplayBuffer],
    old_heads: Mapping[str, Head],
    thresholds: Mapping[str, float],
    seed: int,
    on_progress: Callable[[float], None],
) -> tuple[list[ClipEvaluation], list[ClipEvaluation]]:
    """Evaluate each fold with `old_heads`, and with heads that are fitted without that fold.

    Args:
        on_progress: Receives the completed fraction, from 0 to 1.

    Returns:
        The old and the new evaluations, in the same clip order.
    """
    old_evaluations: list[ClipEvaluation] = []
    new_evaluations: list[ClipEvaluation] = []
    for fold_index, fold in enumerate(folds):
        on_progress(fold_index / len(folds))
        held_out_ids = {cached_clip.video_id for cached_clip in fold}
        training_bags = {
            kind: [bag for bag in bags if bag.source not in held_out_ids]
            for kind, bags in bags_by_kind.items()
        }
        new_heads = fit_heads(training_bags, buffers, seed)
        old_evaluations += (evaluate_cached_clip(cached_clip, old_heads, thresholds) for cached_clip in fold)
        new_evaluations += (evaluate_cached_clip(cached_clip, new_heads, thresholds) for cached_clip in fold)
    return old_evaluations, new_evaluations


def evaluate_cached_clip(
    cached: CachedFeatures, heads: Mapping[str, Head], thresholds: Mapping[str, float]
) -> ClipEvaluation:
    """Score a clip's cached features with `heads`, and match the alarms to its ground truth."""
    head_thresholds = {kind: thresholds[kind] for kind in heads}
    records: list[TrackScores] = []
    for sequence in cached.iter_sequences():
        chunk_records = sequence.compute_records(heads)
        if cached.chunk_count > 1 and chunk_records:
            chunk_records = _keep_alarms_and_peaks(chunk_records, head_thresholds)
        records += chunk_records
    return match_to_ground_truth(ClipPredictions(cached.clip, records, cached.analyzed_s), head_thresholds)


def _keep_alarms_and_peaks(
    records: Sequence[TrackScores], thresholds: Mapping[str, float]
) -> list[TrackScores]:
    """Keep the records that reach a threshold or are a kind's peak, to bound memory for long videos."""
    peak_ids = {id(max(records, key=lambda record: record.scores[kind])) for kind in thresholds}
    return [
        record
        for record in records
        if id(record) in peak_ids or any(record.scores[kind] >= thresholds[kind] for kind in thresholds)
    ]
