"""Selection of the bags that a bundle's replay buffers store, within a fixed size budget."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import REPLAY_FILE, Bag, ReplayBuffer, serialize_replay

TOP_WINDOW_COUNT = 5
"""Number of windows that are stored for each bag."""
_REHEARSAL_BYTES, _VALIDATION_BYTES, _LOCAL_BYTES = 2_200_000, 700_000, 1_600_000
"""Budgets for all kinds together. They are separate, so that local bags never evict pretraining bags."""
_VALIDATION_FRACTION = 0.25
_MAX_QUOTA_RATIO = 1.5
"""A group goes to the validation partition if it is at most this multiple of each remaining quota."""


def build_replay_buffer(
    groups: Mapping[str, Sequence[Bag]], head: Head, weights: Mapping[str, float]
) -> ReplayBuffer:
    """Divide a pretrained head's training bags by group into rehearsal and validation partitions.

    Args:
        groups: Training bags by group name.
        weights: Sampling weight by source.
    """
    group_names = sorted(groups)
    random.Random(0).shuffle(group_names)
    # Each (source, label) stratum contributes the same fraction of its bags to the validation partition.
    quotas: defaultdict[tuple[str, bool], float] = defaultdict(float)
    for bag in (bag for name in group_names for bag in groups[name]):
        quotas[bag.source, bag.is_positive] += _VALIDATION_FRACTION
    rehearsal_bags: list[Bag] = []
    validation: list[Bag] = []
    for name in group_names:
        bags = [keep_top_windows(bag, head) for bag in groups[name]]
        strata = [(bag.source, bag.is_positive) for bag in bags]
        if all(strata.count(stratum) <= _MAX_QUOTA_RATIO * quotas[stratum] for stratum in set(strata)):
            validation += bags
            for stratum in strata:
                quotas[stratum] -= 1
        else:
            rehearsal_bags += bags
    return ReplayBuffer(head, weights, rehearsal_bags, validation)


def keep_top_windows(bag: Bag, head: Head) -> Bag:
    """Return the bag with only its highest-scoring windows, which dominate the pooled logit."""
    top_indices = np.argsort(-head.compute_logits(bag.features), kind="stable")[:TOP_WINDOW_COUNT]
    return replace(bag, features=bag.features[top_indices])


def write_replay(directory: Path, buffers: Mapping[str, ReplayBuffer], heads: Mapping[str, Head]) -> None:
    """Subsample the buffers to their budgets and write the replay file. Call it before sealing the bundle.

    Args:
        heads: The bundle's heads, in the order of the manifest's kinds.
    """
    # Each budget is divided equally among the kinds that have bags in that partition.
    rehearsal_bytes = _REHEARSAL_BYTES // max(1, sum(bool(buffer.rehearsal) for buffer in buffers.values()))
    validation_bytes = _VALIDATION_BYTES // max(
        1, sum(bool(buffer.validation) for buffer in buffers.values())
    )
    local_bytes = _LOCAL_BYTES // max(1, sum(bool(buffer.local) for buffer in buffers.values()))
    subsampled_buffers = []
    for kind, head in heads.items():
        buffer = buffers[kind]
        ranking_head = buffer.base_head or head
        subsampled_buffers.append(
            replace(
                buffer,
                rehearsal=subsample_bags(buffer.rehearsal, rehearsal_bytes, ranking_head),
                validation=subsample_bags(buffer.validation, validation_bytes, ranking_head),
                local=subsample_bags(buffer.local, local_bytes, ranking_head),
            )
        )
    np.savez_compressed(directory / REPLAY_FILE, allow_pickle=False, **serialize_replay(subsampled_buffers))


def get_stored_bytes(bag: Bag) -> int:
    """Return the size of the bag's features as float16."""
    return 2 * bag.features.size


def subsample_bags(bags: Sequence[Bag], max_bytes: int, head: Head) -> list[Bag]:
    """Select bags up to a stored size of `max_bytes`, round-robin over the (source, label) strata.

    Within a negative stratum, random bags alternate with the hard negatives that `head` scores highest.
    """
    strata: defaultdict[tuple[str, bool], list[Bag]] = defaultdict(list)
    for bag in bags:
        strata[bag.source, bag.is_positive].append(bag)
    rng = random.Random(0)
    ranked_bags: list[tuple[float, Bag]] = []
    for (_, is_positive), members in strata.items():
        rng.shuffle(members)
        ranks = np.arange(len(members))
        if not is_positive:
            negated_peaks = [-head.compute_logits(bag.features).max() for bag in members]
            ranks = np.minimum(ranks, np.argsort(np.argsort(negated_peaks, kind="stable")))
        ranked_bags += zip((ranks + rng.random()).tolist(), members, strict=True)
    ranked_bags.sort(key=lambda pair: pair[0])
    cumulative_bytes = np.cumsum([get_stored_bytes(bag) for _, bag in ranked_bags])
    return [bag for _, bag in ranked_bags[: np.searchsorted(cumulative_bytes, max_bytes, "right")]]
