"""Training of LightAnomalyNet from scratch: patch extraction, fitting, calibration and export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightanomaly.datasets.clip import ABNORMAL, LabeledClip, count_clips
from lightanomaly.datasets.issues import IssueCallback, create_unreadable_issue
from lightanomaly.datasets.sg3i_sequence import LIGHTANOMALYNET_INPUT
from lightanomaly.datasets.splits import split_by_group
from lightanomaly.evaluation.matching import ClipPredictions, match_to_ground_truth
from lightanomaly.evaluation.metrics import compute_metrics
from lightanomaly.evaluation.prediction import predict_clips
from lightanomaly.inference.bundle import Bundle, Manifest, read_bundle, seal_bundle
from lightanomaly.training.calibration import calibrate_thresholds
from lightanomaly.training.lightanomalynet.data_loader import PatchSet
from lightanomaly.training.lightanomalynet.patches import PATCH_CACHE, is_cached, load_patch_sets
from lightanomaly.training.lightanomalynet.tensorflow_process import run_with_tensorflow
from lightanomaly.training.progress import ProgressCallback, StagedProgress
from lightanomaly.training.staging import stage_output_directory
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import SENSITIVITIES

DEFAULT_EPOCH_COUNT = 40


def train_lightanomalynet(
    clips: Sequence[LabeledClip],
    output_directory: Path,
    *,
    seed: int = 0,
    epoch_count: int = DEFAULT_EPOCH_COUNT,
    name: str | None = None,
    on_progress: ProgressCallback | None = None,
    on_issue: IssueCallback = lambda _: None,
) -> Bundle:
    """Train a two-class model and write its bundle to `output_directory`.

    The event class keeps its label if the clips have only one event label, and is `abnormal` otherwise.

    Args:
        name: Display name of the model. Defaults to the name of the output directory.
        on_issue: Receives a warning for each video that cannot be read completely.
    """
    labels = {clip.label for clip in clips if clip.is_event}
    kind = labels.pop() if len(labels) == 1 else ABNORMAL
    training_clips, held_out_clips = split_by_group(clips, seed=seed)
    if len({clip.is_event for clip in held_out_clips}) < 2:
        training_clips, held_out_clips = list(clips), []
    with stage_output_directory(output_directory) as staging_directory:
        expected_s = {
            "reading": sum(_estimate_read_time_s(clip) for clip in training_clips if not is_cached(clip)),
            "training": 10 + epoch_count * min(1.5, 0.01 * len(training_clips)),
            "calibrating": sum(map(_estimate_read_time_s, held_out_clips)),
        }
        progress = StagedProgress(expected_s, on_progress)
        patch_sets = _collect_patch_sets(training_clips, progress, on_issue)
        progress.report_progress("training", 0)
        run_with_tensorflow(
            "lightanomaly.training.lightanomalynet.fit:fit_and_export",
            *(patch_sets, LIGHTANOMALYNET_INPUT.patch_side, epoch_count, seed, staging_directory),
            on_message=lambda epoch: progress.report_progress(
                "training", epoch["epoch"] / epoch_count, epoch["epoch"], epoch["loss"], epoch["accuracy"]
            ),
        )
        manifest = Manifest(
            name=name or output_directory.resolve().name,
            architecture="lightanomalynet",
            kinds=(kind,),
            input=LIGHTANOMALYNET_INPUT,
            thresholds={level: {kind: 1.0} for level in SENSITIVITIES},
            training={"seed": seed, "epochs": epoch_count, "clips": count_clips(training_clips)},
        )
        progress.report_progress("calibrating", 0)
        bundle = seal_bundle(staging_directory, manifest)
        predictions = list(
            predict_clips(
                held_out_clips,
                bundle,
                on_progress=lambda fraction: progress.report_progress("calibrating", fraction),
            )
        )
        for prediction in predictions:
            if prediction.error:
                on_issue(
                    create_unreadable_issue(
                        prediction.clip.path, prediction.error, is_skipped=prediction.status == "failed"
                    )
                )
        seal_bundle(staging_directory, _calibrate_manifest(manifest, predictions))
        progress.report_progress("calibrating", 1)
    PATCH_CACHE.evict_stale_entries()
    return read_bundle(output_directory)


def _calibrate_manifest(manifest: Manifest, predictions: Sequence[ClipPredictions]) -> Manifest:
    (kind,) = manifest.kinds
    thresholds = {
        level: {kind: value}
        for level, value in calibrate_thresholds(predictions, kind, accepts_any_kind=True).items()
    }
    held_out: dict[str, Any] = {}
    if predictions:
        held_out = compute_metrics(
            [
                match_to_ground_truth(prediction, thresholds["normal"], accepts_any_kind=True)
                for prediction in predictions
            ]
        )
        held_out |= {
            "groups": len({prediction.clip.group for prediction in predictions}),
            "chose_the_thresholds": True,
        }
    return manifest.model_copy(update={"thresholds": thresholds, "held_out": held_out})


def _estimate_read_time_s(clip: LabeledClip) -> float:
    """Estimate the decoding time from the file size. The measured rate soon replaces the estimate."""
    return 0.05 + clip.path.stat().st_size / 2e6


def _collect_patch_sets(
    clips: Sequence[LabeledClip], progress: StagedProgress, on_issue: IssueCallback
) -> list[PatchSet]:
    patch_sets = []
    total_s, completed_s = sum(map(_estimate_read_time_s, clips)), 0.0
    progress.report_progress("reading", 0)
    for clip in clips:
        clip_patch_sets, read_error = load_patch_sets(clip)
        patch_sets += clip_patch_sets
        if read_error:
            on_issue(create_unreadable_issue(clip.path, read_error, is_skipped=False))
        completed_s += _estimate_read_time_s(clip)
        progress.report_progress("reading", min(completed_s / total_s, 1.0))
    for is_event, description in ((False, "normal footage"), (True, "events")):
        if not any(patch_set.is_event == is_event for patch_set in patch_sets):
            raise UserError(
                f"Nothing moves in the {description}, and the network sees only motion: add clips with people"
            )
    return patch_sets
