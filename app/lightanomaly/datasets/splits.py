"""Stratified group splits, which keep each room, person or recording on one side."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from lightanomaly.datasets.clip import LabeledClip


def split_by_group(
    clips: Sequence[LabeledClip], held_out_fraction: float = 0.2, seed: int = 0
) -> tuple[list[LabeledClip], list[LabeledClip]]:
    """Return (training clips, held-out clips), stratified by dataset and label.

    Every label remains in the training set, so a label with only one group is never held out.
    """
    clips_by_group = _group_clips(clips)
    groups = sorted(clips_by_group)
    random.Random(seed).shuffle(groups)
    totals = _count_strata(clips)
    held_out_counts: Counter[tuple[str, str]] = Counter()
    held_out_groups: set[str] = set()

    # Hold out each group that brings its strata closer to the target fraction without emptying one.
    for group in groups:
        counts = _count_strata(clips_by_group[group])
        new_counts = held_out_counts + counts
        error_change = sum(
            abs(new_counts[stratum] / totals[stratum] - held_out_fraction)
            - abs(held_out_counts[stratum] / totals[stratum] - held_out_fraction)
            for stratum in counts
        )
        if error_change < 0 and all(new_counts[stratum] < totals[stratum] for stratum in counts):
            held_out_groups.add(group)
            held_out_counts = new_counts

    # If a label has no held-out clip yet, hold out its smallest group that leaves every label in training.
    for label in sorted({clip.label for clip in clips}):
        if any(clip.label == label for group in held_out_groups for clip in clips_by_group[group]):
            continue
        for group in sorted(groups, key=lambda group: len(clips_by_group[group])):
            labels = {clip.label for clip in clips_by_group[group]}
            if label in labels and labels <= {
                clip.label for clip in clips if clip.group != group and clip.group not in held_out_groups
            }:
                held_out_groups.add(group)
                break
    training_clips = [clip for clip in clips if clip.group not in held_out_groups]
    return training_clips, [clip for clip in clips if clip.group in held_out_groups]


def split_into_folds(
    clips: Sequence[LabeledClip], fold_count: int, seed: int, excluded_groups: Collection[str] = ()
) -> list[list[LabeledClip]]:
    """Return up to `fold_count` non-empty test folds, balanced by label. One group alone gives no folds.

    Args:
        excluded_groups: Groups that are put in no fold, so that they are only used for training.
    """
    clips_by_group = _group_clips(clips)
    if len(clips_by_group) < 2:
        return []
    groups = [members for group, members in clips_by_group.items() if group not in excluded_groups]
    random.Random(seed).shuffle(groups)
    folds: list[list[LabeledClip]] = [[] for _ in range(fold_count)]
    for members in sorted(groups, key=len, reverse=True):
        majority_label = Counter(clip.label for clip in members).most_common(1)[0][0]
        smallest_fold = min(
            folds, key=lambda fold: (sum(clip.label == majority_label for clip in fold), len(fold))
        )
        smallest_fold.extend(members)
    return [fold for fold in folds if fold]


def _group_clips(clips: Sequence[LabeledClip]) -> dict[str, list[LabeledClip]]:
    clips_by_group = defaultdict(list)
    for clip in clips:
        clips_by_group[clip.group].append(clip)
    return clips_by_group


def _count_strata(clips: Sequence[LabeledClip]) -> Counter[tuple[str, str]]:
    return Counter((clip.dataset_name, clip.label) for clip in clips)
