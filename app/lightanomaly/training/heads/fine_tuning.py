"""Fine-tuning of a bundle's heads on local footage.

The stages are: feature extraction, motion baseline fitting, head fitting, cross-validation against the base
model, correction of the verifier, and writing the new bundle.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lightanomaly.datasets.clip import LabeledClip, count_clips
from lightanomaly.datasets.issues import IssueCallback, ValidationIssue, create_unreadable_issue
from lightanomaly.inference.bundle import Bundle, read_bundle, seal_bundle
from lightanomaly.inference.bundle_baseline import BASELINE_FILE
from lightanomaly.inference.lighttrack.heads import Head, read_heads, write_heads
from lightanomaly.inference.lighttrack.replay_file import ReplayBuffer, read_replay
from lightanomaly.inference.verifier.availability import can_verify
from lightanomaly.inference.verifier.exemplars import EXEMPLARS_FILE, write_exemplars
from lightanomaly.training import baseline_cache
from lightanomaly.training.comparison import ModelComparison, check_regressions, compare_models
from lightanomaly.training.heads.bag_collection import collect_bags, prepare_replay_buffers, store_local_bags
from lightanomaly.training.heads.cross_validation import FOLD_COUNT, assign_folds, cross_validate_heads
from lightanomaly.training.heads.feature_cache import (
    FEATURE_CACHE,
    CachedFeatures,
    extract_features,
    find_cached_features,
)
from lightanomaly.training.heads.replay_buffer import write_replay
from lightanomaly.training.heads.residual_fit import fit_heads
from lightanomaly.training.progress import ProgressCallback, StagedProgress
from lightanomaly.training.staging import stage_output_directory
from lightanomaly.training.verifier_exemplars import MAX_CANDIDATE_COUNT, fit_exemplars
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.vision.kinds import RULE_THRESHOLDS, SENSITIVITIES, Sensitivity
from lightanomaly.vision.rules.motion_baseline import MotionBaseline

MAX_KIND_COUNT = 16
_ESTIMATED_FIT_S = 1.0
"""Duration of one head fit, for the progress estimate."""
_READING_STAGE, _BASELINE_STAGE, _COMPARING_STAGE = "reading", "learning what is usual", "comparing"
_VERIFYING_STAGE = "verifying"
"""Values of `stage` in the output of `train --json`."""


def load_replay_buffers(base: Bundle) -> dict[str, ReplayBuffer]:
    """Return the bundle's replay buffer of each kind. Raises UserError if it cannot be fine-tuned."""
    if base.manifest.architecture != "lighttrack":
        raise UsageError(
            f"{base.manifest.name} is the paper's network, which can only be trained from scratch"
        )
    return read_replay(base)


def fine_tune_bundle(
    clips: Sequence[LabeledClip],
    base: Bundle,
    output_directory: Path,
    *,
    seed: int = 0,
    on_progress: ProgressCallback | None = None,
    on_issue: IssueCallback = lambda _: None,
) -> tuple[Bundle, ModelComparison]:
    """Fine-tune `base` on the clips, and return the new bundle and its comparison with `base`.

    Args:
        output_directory: Replaced by the new bundle only if every stage succeeds.
        on_issue: Receives the warnings, such as a video that cannot be read completely.
    """
    base_buffers, old_heads = load_replay_buffers(base), read_heads(base)
    new_kinds = sorted({clip.label for clip in clips if clip.is_event} - set(old_heads))
    kinds = (*old_heads, *new_kinds)
    if len(kinds) > MAX_KIND_COUNT:
        raise UserError(f"A model can have {MAX_KIND_COUNT} kinds, and this would have {len(kinds)}")
    thresholds = _extend_thresholds(base, new_kinds)
    has_events = any(clip.is_event for clip in clips)

    with stage_output_directory(output_directory) as staging_directory:
        features, progress = _load_features(clips, base, kinds, on_progress, on_issue)
        baseline = None if has_events else _fit_baseline(features, base, progress, on_issue)

        buffers = prepare_replay_buffers(
            base_buffers, new_kinds, {cached_clip.video_id for cached_clip in features}
        )
        bags_by_kind = collect_bags(features, buffers, on_issue)
        heads = fit_heads(bags_by_kind, buffers, seed, progress)

        old_evaluations, new_evaluations = cross_validate_heads(
            assign_folds(features, base_buffers, seed),
            bags_by_kind,
            buffers,
            old_heads,
            thresholds["normal"],
            seed,
            on_progress=lambda fraction: progress.report_progress(_COMPARING_STAGE, fraction),
        )
        regression_checks = check_regressions(buffers, old_heads, heads, thresholds["normal"])
        comparison = compare_models(old_evaluations, new_evaluations, regression_checks)

        new_buffers = store_local_bags(buffers, bags_by_kind, heads)
        _write_model_files(staging_directory, base, heads, new_buffers, baseline)
        if can_verify(base):
            _write_verifier_corrections(staging_directory, features, heads, base, progress)
        manifest_fields = {
            "name": output_directory.resolve().name,
            "kinds": tuple(heads),
            "thresholds": thresholds,
            "training": _describe_training(base, features, seed, has_baseline=baseline is not None),
            "held_out": _summarize_comparison(comparison),
        }
        seal_bundle(staging_directory, base.manifest.model_copy(update=manifest_fields))
        progress.report_progress(_VERIFYING_STAGE if can_verify(base) else _COMPARING_STAGE, 1)
    FEATURE_CACHE.evict_stale_entries()
    return read_bundle(output_directory), comparison


def fine_tune_heads(
    features: Sequence[CachedFeatures], buffers: Mapping[str, ReplayBuffer], seed: int
) -> dict[str, Head]:
    """Return the heads that `fine_tune_bundle` would fit to these clips if they add no kind."""
    return fit_heads(collect_bags(features, buffers, lambda _: None), buffers, seed)


def _extend_thresholds(base: Bundle, new_kinds: Sequence[str]) -> dict[Sensitivity, dict[str, float]]:
    """Return the base model's thresholds, with the standard thresholds for each new kind."""
    return {
        level: base.manifest.thresholds[level] | dict.fromkeys(new_kinds, RULE_THRESHOLDS[level])
        for level in SENSITIVITIES
    }


def _load_features(
    clips: Sequence[LabeledClip],
    base: Bundle,
    kinds: Sequence[str],
    on_progress: ProgressCallback | None,
    on_issue: IssueCallback,
) -> tuple[list[CachedFeatures], StagedProgress]:
    """Return the features of the readable clips, and the job's progress, which depends on the cache hits."""
    entries = {clip: find_cached_features(clip, base) for clip in clips}
    uncached_clips = [clip for clip in clips if not entries[clip]]
    durations_s = _estimate_stage_durations(clips, uncached_clips, kinds)
    durations_s[_VERIFYING_STAGE] = 0.7 * min(len(clips), MAX_CANDIDATE_COUNT) if can_verify(base) else 0.0
    progress = StagedProgress(durations_s, on_progress)
    progress.report_progress(_READING_STAGE, 0)
    extracted_features = extract_features(
        uncached_clips, base, lambda fraction: progress.report_progress(_READING_STAGE, fraction)
    )
    for cached in extracted_features:
        entries[cached.clip] = cached
        if cached.error:
            is_skipped = cached.status == "failed"
            on_issue(create_unreadable_issue(cached.clip.path, cached.error, is_skipped))
    features = [cached for cached in entries.values() if cached and cached.status != "failed"]
    if not features:
        raise UserError("None of the videos could be read")
    # Sort by content hash, so that the model depends on neither file names nor directory order.
    return sorted(features, key=lambda cached: cached.video_id), progress


def _estimate_stage_durations(
    clips: Sequence[LabeledClip], uncached_clips: Sequence[LabeledClip], kinds: Sequence[str]
) -> dict[str, float]:
    """Return rough durations in seconds, which progress reporting soon replaces with measured rates."""
    reading_s = sum(0.1 + clip.path.stat().st_size / 4e6 for clip in uncached_clips)
    return {
        _READING_STAGE: reading_s,
        _BASELINE_STAGE: 0 if any(clip.is_event for clip in clips) else min(2 * reading_s, 30),
        **{f"training: {kind}": _ESTIMATED_FIT_S for kind in kinds},
        _COMPARING_STAGE: len(kinds) * _ESTIMATED_FIT_S * FOLD_COUNT + 0.03 * len(clips),
    }


def _fit_baseline(
    features: Sequence[CachedFeatures], base: Bundle, progress: StagedProgress, on_issue: IssueCallback
) -> MotionBaseline | None:
    """Fit the motion baseline on normal clips. If they have too little motion, warn and return None."""
    baseline = baseline_cache.fit_cached_baseline(
        baseline_cache.select_baseline_clips(features),
        base,
        lambda fraction: progress.report_progress(_BASELINE_STAGE, fraction),
    )
    if baseline.fit_progress == 1:
        return baseline
    message = (
        f"There is too little motion to teach what is usual: {baseline.fit_progress:.0%} of what it needs."
    )
    remedy_text = "If you use the kind unusual, add more footage of people."
    on_issue(ValidationIssue("warning", "little_motion", message, remedy_text))
    return None


def _write_model_files(
    directory: Path,
    base: Bundle,
    heads: Mapping[str, Head],
    buffers: Mapping[str, ReplayBuffer],
    baseline: MotionBaseline | None,
) -> None:
    """Copy the base bundle's files, and overwrite those that fine-tuning changes."""
    for name in base.manifest.files:
        shutil.copyfile(base.get_file_path(name), directory / name)
    if baseline is not None:
        np.savez_compressed(directory / BASELINE_FILE, allow_pickle=False, **baseline.to_arrays())
    write_heads(directory, heads)
    write_replay(directory, buffers, heads)


def _write_verifier_corrections(
    directory: Path,
    features: Sequence[CachedFeatures],
    heads: Mapping[str, Head],
    base: Bundle,
    progress: StagedProgress,
) -> None:
    """Replace the copy of the base bundle's exemplars."""
    exemplars = fit_exemplars(
        features, heads, base, lambda fraction: progress.report_progress(_VERIFYING_STAGE, fraction)
    )
    (directory / EXEMPLARS_FILE).unlink(missing_ok=True)
    if exemplars:
        write_exemplars(directory, exemplars)


def _describe_training(
    base: Bundle, features: Sequence[CachedFeatures], seed: int, has_baseline: bool
) -> dict[str, object]:
    """Return the manifest's `training` section."""
    return {
        "base": base.manifest.name,
        "seed": seed,
        "clips": count_clips([cached_clip.clip for cached_clip in features]),
        "clip_count": len(features),
        "taught_unusual": has_baseline,
    }


def _summarize_comparison(comparison: ModelComparison) -> dict[str, object]:
    """Return the manifest's `held_out` section."""
    metrics = {key: value for key, value in (comparison.new or {}).items() if key != "roc"}
    return metrics | comparison.model_dump(include={"groups", "finding", "reason", "hearing"})
