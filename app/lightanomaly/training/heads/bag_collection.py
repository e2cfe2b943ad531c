"""Collection of a fine-tuning run's local bags, and their transfer from and to the replay buffers."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from lightanomaly.datasets.issues import IssueCallback, ValidationIssue, format_paths
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.lighttrack.replay_file import Bag, ReplayBuffer
from lightanomaly.training.heads.bags import build_bags
from lightanomaly.training.heads.feature_cache import CachedFeatures
from lightanomaly.training.heads.replay_buffer import get_stored_bytes, keep_top_windows, subsample_bags
from lightanomaly.training.heads.residual_fit import create_inactive_head
from lightanomaly.utils.errors import UserError

_MAX_LOCAL_BAG_BYTES = 8 * 2**20
"""One kind's local bags are subsampled to this stored size, so that memory use is bounded."""
_SUBSAMPLING_TRIGGER_BYTES = 1.5 * _MAX_LOCAL_BAG_BYTES
"""The headroom avoids subsampling again after every chunk."""

BagsByKind = dict[str, list[Bag]]


def prepare_replay_buffers(
    buffers: Mapping[str, ReplayBuffer], new_kinds: Iterable[str], video_ids: Collection[str]
) -> dict[str, ReplayBuffer]:
    """Return the buffers with which a run starts.

    The stored bags of `video_ids` are dropped, because their labels may have been corrected. Each new kind
    gets all other local bags as negatives.
    """
    retained = {
        kind: replace(buffer, local=[bag for bag in buffer.local if bag.source not in video_ids])
        for kind, buffer in buffers.items()
    }
    negatives = [replace(bag, is_positive=False) for buffer in retained.values() for bag in buffer.local]
    return retained | {kind: ReplayBuffer(local=negatives) for kind in new_kinds}


def collect_bags(
    features: Sequence[CachedFeatures], buffers: Mapping[str, ReplayBuffer], on_issue: IssueCallback
) -> BagsByKind:
    """Return each kind's local bags: those in its buffer, and those of `features`.

    Args:
        on_issue: Receives a warning for the event clips in which no person was tracked.

    Raises:
        UserError: The clips of a new kind yield no positive bag.
    """
    bags_by_kind = {kind: list(buffer.local) for kind, buffer in buffers.items()}
    bytes_by_kind = dict.fromkeys(bags_by_kind, 0)
    clips_without_positives = {cached_clip.clip for cached_clip in features if cached_clip.clip.is_event}
    for cached_clip in features:
        for sequence in cached_clip.iter_sequences():
            for kind, buffer in buffers.items():
                bags = list(build_bags(cached_clip.clip, sequence, kind, cached_clip.video_id))
                if any(bag.is_positive for bag in bags):
                    clips_without_positives.discard(cached_clip.clip)
                bags_by_kind[kind] += bags
                bytes_by_kind[kind] += sum(map(get_stored_bytes, bags))
                if bytes_by_kind[kind] > _SUBSAMPLING_TRIGGER_BYTES:
                    head = buffer.base_head or create_inactive_head()
                    bags_by_kind[kind] = subsample_bags(bags_by_kind[kind], _MAX_LOCAL_BAG_BYTES, head)
                    bytes_by_kind[kind] = _MAX_LOCAL_BAG_BYTES

    if paths := sorted(clip.path for clip in clips_without_positives):
        message = f"Nobody was found during the event, so it cannot be learned from: {format_paths(paths)}."
        remedy_text = "Check the spans, and that people are large enough to see."
        on_issue(ValidationIssue("warning", "nobody", message, remedy_text, tuple(paths)))
    labels = {cached_clip.clip.label for cached_clip in features}
    for kind, buffer in buffers.items():
        if kind in labels and not buffer.base_head and not any(bag.is_positive for bag in bags_by_kind[kind]):
            raise UserError(
                f"Nobody was found in the videos of {kind}, and the model learns only what people do"
            )
    return bags_by_kind


def store_local_bags(
    buffers: Mapping[str, ReplayBuffer], bags_by_kind: BagsByKind, heads: Mapping[str, Head]
) -> dict[str, ReplayBuffer]:
    """Return the buffers with `bags_by_kind` as their local partitions, reduced to the top windows.

    A negative bag is ranked by the base head rather than by `heads`, because every run starts from it.
    """
    new_buffers = {}
    for kind, buffer in buffers.items():
        local_bags = [
            keep_top_windows(bag, heads[kind] if bag.is_positive else buffer.base_head or heads[kind])
            for bag in bags_by_kind[kind]
        ]
        new_buffers[kind] = replace(buffer, local=local_bags)
    return new_buffers
