"""Verifies the candidates of local clips, and stores corrections for the verdicts that contradict a label.

Retraining the first stage alone cannot remove a false alarm that the verifier is confident of, or recover an
event that the verifier dismisses.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lightanomaly.datasets.clip import EVENT_TOLERANCE_S, LabeledClip
from lightanomaly.evaluation.matching import compute_logit
from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.lighttrack.heads import Head
from lightanomaly.inference.verifier.backbone import Embedding, Encoder
from lightanomaly.inference.verifier.candidates import VERIFIED_KINDS, Candidate, CandidateSelector
from lightanomaly.inference.verifier.crops import CROP_SPECS, FRAME_SIDE_PX, FrameBuffer
from lightanomaly.inference.verifier.exemplars import Exemplars, read_exemplars
from lightanomaly.inference.verifier.heads import read_verifier_heads
from lightanomaly.training.heads.feature_cache import CachedFeatures
from lightanomaly.utils.intervals import contains_time
from lightanomaly.video.deferred_rgb import defer_rgb
from lightanomaly.video.file.source import FileSource
from lightanomaly.video.source import SourceError
from lightanomaly.vision.sampling import get_tick_index

MAX_CANDIDATE_COUNT = 48
"""Verified in one run, for each kind. It bounds this stage to about 35 s of one core."""
_MAX_EXEMPLAR_COUNT = 256
"""Kept over successive runs, for each kind. Every live job carries them to the verifier's process."""
_MARGIN_LOGITS = 1.5
"""A corrected candidate is on the right side of the threshold by this much."""


class _LabeledCandidate(NamedTuple):
    cached: CachedFeatures
    candidate: Candidate
    event_index: int | None
    """The index of the clip's labeled event that it matches, or None in normal footage."""


class _ExemplarRow(NamedTuple):
    embedding: Embedding
    correction: float
    video_id: str


def fit_exemplars(
    features: Sequence[CachedFeatures],
    heads: Mapping[str, Head],
    base: Bundle,
    on_progress: Callable[[float], None],
) -> dict[str, Exemplars]:
    """Return the exemplars of these clips, and those of `base` from other videos, if they correct anything.

    Args:
        heads: The retrained first stage, which proposes the candidates.
        on_progress: Receives the completed fraction, from 0 to 1.
    """
    candidates = [(cached_clip, list(_iter_candidates(cached_clip, heads))) for cached_clip in features]
    selections = {kind: _select_candidates(candidates, kind) for kind in VERIFIED_KINDS}
    embeddings: dict[int, Embedding] = {}
    for index, item in enumerate(items := [item for selection in selections.values() for item in selection]):
        on_progress(index / len(items))
        if (embedding := _embed_candidate(item, base.manifest.input.interval_s)) is not None:
            embeddings[id(item)] = embedding

    video_ids, base_exemplars = {cached_clip.video_id for cached_clip in features}, read_exemplars(base)
    exemplars_by_kind = {}
    for kind, selection in selections.items():
        embedded = [(item, embeddings[id(item)]) for item in selection if id(item) in embeddings]
        rows = _compute_rows(embedded, base, kind)
        if old := base_exemplars.get(kind):
            old_rows = map(_ExemplarRow, old.embeddings, old.corrections.tolist(), old.video_ids.tolist())
            rows += [row for row in old_rows if row.video_id not in video_ids]
        rows = sorted(rows, key=lambda row: not row.correction)[:_MAX_EXEMPLAR_COUNT]
        if rows and rows[0].correction:
            exemplars_by_kind[kind] = Exemplars(
                np.array([row.embedding for row in rows], np.float16),
                np.array([row.correction for row in rows], np.float32),
                np.array([row.video_id for row in rows]),
            )
    return exemplars_by_kind


def _iter_candidates(cached: CachedFeatures, heads: Mapping[str, Head]) -> Iterator[Candidate]:
    selector = CandidateSelector()
    for sequence in cached.iter_sequences():
        for time_s, records in groupby(sequence.compute_records(heads), lambda record: record.time):
            yield from selector.push_records(time_s, records)
    yield from selector.flush_candidates()


def _select_candidates(
    candidates_by_clip: Sequence[tuple[CachedFeatures, list[Candidate]]], kind: str
) -> list[_LabeledCandidate]:
    """Return the strongest labeled candidate of every clip, then the second strongest, up to the limit."""
    ranked_candidates: list[tuple[int, _LabeledCandidate]] = []
    for cached_clip, candidates in candidates_by_clip:
        labeled_candidates = [
            _LabeledCandidate(cached_clip, candidate, event_index)
            for candidate in sorted(candidates, key=lambda candidate: -candidate.score)
            if candidate.kind == kind
            for event_index in _match_label(cached_clip.clip, candidate)
        ]
        ranked_candidates += enumerate(labeled_candidates)
    ranked_candidates.sort(key=lambda entry: (entry[0], -entry[1].candidate.score))
    return [item for _, item in ranked_candidates[:MAX_CANDIDATE_COUNT]]


def _match_label(clip: LabeledClip, candidate: Candidate) -> list[int | None]:
    """Return [event index] for a positive, [None] for a negative, and [] if the label leaves it open."""
    if clip.label == candidate.kind:
        for index, (start_s, end_s) in enumerate(clip.intervals or [(0.0, math.inf)]):
            if start_s <= candidate.time_s <= end_s + EVENT_TOLERANCE_S:
                return [index]
    is_labeled_normal = not clip.is_event or (
        clip.intervals and not contains_time(clip.get_excluded_intervals(EVENT_TOLERANCE_S), candidate.time_s)
    )
    return [None] if is_labeled_normal else []


def _embed_candidate(item: _LabeledCandidate, interval_s: float) -> Embedding | None:
    """Return the embedding of the frames that the pipeline would crop, or None if they are unreadable."""
    candidate, spec = item.candidate, CROP_SPECS[item.candidate.kind]
    start_s = max(0.0, candidate.time_s + min(spec.frame_offsets_s) - 2 * interval_s)
    end_s = candidate.time_s + max(spec.frame_offsets_s) + interval_s
    buffer, last_tick = FrameBuffer(), None
    try:
        with FileSource(item.cached.clip.path, interval_s=interval_s) as source:
            for frame in source.read_frames(start_s, end_s):
                if (tick := get_tick_index(frame.time_s, interval_s)) != last_tick:
                    last_tick = tick
                    buffer.add_frame(frame.time_s, defer_rgb(frame, FRAME_SIDE_PX))
    except SourceError:
        return None
    return None if last_tick is None else Encoder(spec.backbone).embed_crops(buffer.extract_crops(candidate))


def _compute_rows(
    embedded: Sequence[tuple[_LabeledCandidate, Embedding]], base: Bundle, kind: str
) -> list[_ExemplarRow]:
    """Return a row for each negative, and for the best candidate of each event, since one alarm suffices."""
    head = read_verifier_heads(base)[kind]
    threshold_logit = compute_logit(base.manifest.thresholds["normal"][kind])
    margins = [
        float(head.compute_logits(embedding, item.candidate.score)) - threshold_logit
        for item, embedding in embedded
    ]
    rows, seen_events = [], set()
    for margin, (item, embedding) in sorted(zip(margins, embedded, strict=True), key=lambda entry: -entry[0]):
        video_id = item.cached.video_id
        if item.event_index is None:
            rows.append(_ExemplarRow(embedding, -margin - _MARGIN_LOGITS if margin >= 0 else 0.0, video_id))
        elif (video_id, item.event_index) not in seen_events:
            seen_events.add((video_id, item.event_index))
            rows.append(_ExemplarRow(embedding, _MARGIN_LOGITS - margin if margin < 0 else 0.0, video_id))
    return rows
