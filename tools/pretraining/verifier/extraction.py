"""Runs the first stage over a training video, and embeds its candidates as the product does."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import Pipeline
from lightanomaly.inference.verifier.backbone import Encoder
from lightanomaly.inference.verifier.candidates import (
    PROPOSAL_THRESHOLDS,
    VERIFIED_KINDS,
    Candidate,
    CandidateSelector,
)
from lightanomaly.inference.verifier.crops import CROP_SPECS, FrameBuffer
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.atomic_write import open_atomically
from lightanomaly.vision.kinds import FALL, VIOLENCE
from lightanomaly.vision.motion import is_scene_cut
from tools.pretraining.verifier.sources import TrainingVideo

_BACKGROUND_FRACTIONS = {FALL: 0.1, VIOLENCE: 0.02}
"""Of a normal video's peaks under the proposal threshold, this fraction is embedded as negatives."""


def get_cache_path(cache_directory: Path, video: TrainingVideo) -> Path:
    return cache_directory / f"{video.name}.npz"


def extract_video(first_stage: Bundle, cache_directory: Path, video: TrainingVideo) -> None:
    """Write the video's duration, and per kind its embeddings and rows of time, score and `down_s`."""
    rng = video.create_rng()
    rows: dict[str, list[tuple[float, float, float]]] = {kind: [] for kind in VERIFIED_KINDS}
    embeddings: dict[str, list[np.ndarray]] = {kind: [] for kind in VERIFIED_KINDS}
    buffer, clip_times_s = FrameBuffer(), {}
    for candidate in _find_candidates(first_stage, video, buffer, clip_times_s):
        kind = candidate.kind
        if kind == FALL and (video.clip.label == VIOLENCE or video.clip.dataset_name == "hockey"):
            continue  # People do fall in these clips, without a label.
        is_background = video.clip.label not in VERIFIED_KINDS and rng.random() < _BACKGROUND_FRACTIONS[kind]
        if candidate.score >= PROPOSAL_THRESHOLDS[kind] or is_background:
            rows[kind].append((clip_times_s[candidate.time_s], candidate.score, candidate.down_s))
            encoder = Encoder(CROP_SPECS[kind].backbone)
            embeddings[kind].append(encoder.embed_crops(buffer.extract_crops(candidate)))
    arrays = {f"{kind}.rows": np.reshape(rows[kind], (-1, 3)) for kind in rows}
    arrays |= {f"{kind}.embeddings": np.array(embeddings[kind]) for kind in rows}
    with open_atomically(get_cache_path(cache_directory, video)) as file:
        np.savez(file, duration_s=max(clip_times_s) - min(clip_times_s), **arrays)


def _find_candidates(
    first_stage: Bundle, video: TrainingVideo, buffer: FrameBuffer, clip_times_s: dict[float, float]
) -> Iterator[Candidate]:
    """Yield every score peak while its frames are in `buffer`, and map frame times to clip times."""
    pipeline = Pipeline(first_stage, DetectionSettings())
    selector = CandidateSelector(thresholds=dict.fromkeys(VERIFIED_KINDS, 0.01))
    previous_gray = None
    for clip_time_s, frame in video.read_frames():
        gray = frame.to_gray(first_stage.manifest.input.frame_side)
        if previous_gray is not None and is_scene_cut(previous_gray, gray):
            yield from selector.flush_candidates()
            buffer.clear_frames()
        previous_gray, clip_times_s[frame.time_s] = gray, clip_time_s
        buffer.add_frame(frame.time_s, frame.rgb.view)
        result = pipeline.process_frame(frame)
        if result and result.is_scored:
            yield from selector.push_records(frame.time_s, result.records)
    yield from selector.push_records(frame.time_s, pipeline.flush_events().records)
    yield from selector.flush_candidates()
