"""Evaluation of a model on labeled clips with the deployed pipeline."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lightanomaly.datasets.clip import LabeledClip
from lightanomaly.datasets.issues import raise_blocking_issues
from lightanomaly.datasets.validation import check_interval_bounds
from lightanomaly.evaluation.matching import (
    ClipEvaluation,
    ClipPredictions,
    kind_matches_label,
    match_to_ground_truth,
    shift_probability,
)
from lightanomaly.evaluation.metrics import Metrics, compute_metrics, summarize_evaluations
from lightanomaly.evaluation.prediction import is_two_class, predict_clips_in_parallel
from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.pipeline import get_thresholds
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.task import ScanJob
from lightanomaly.settings.schema import DetectionSettings
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.kinds import SENSITIVITIES

_THRESHOLD_LOGIT_OFFSETS = (8, 5, 3, 2, 1.4, 0.9, 0.5, 0.2, 0, -0.2, -0.4, -0.6, -0.9, -1.4, -2, -3, -5)
"""Operating points of the trade-off curve, from the highest threshold to the lowest."""
_SENSITIVITY_METRICS = ("accuracy", "recall", "fp_rate", "false_alarms_per_hour", "detected", "false_alarms")


@dataclass(frozen=True)
class ModelEvaluation:
    """A model's predictions on a dataset, from which metrics are computed at any threshold."""

    bundle: Bundle
    detection_settings: DetectionSettings
    predictions: list[ClipPredictions]

    def evaluate_clips(
        self, detection_settings: DetectionSettings | None = None, logit_offset: float = 0.0
    ) -> list[ClipEvaluation]:
        """Match the predictions of every readable clip to its ground truth.

        Args:
            detection_settings: Overrides the settings of the evaluation.
            logit_offset: Added to the logit of every threshold.
        """
        thresholds = get_thresholds(self.bundle, detection_settings or self.detection_settings)
        thresholds = {
            kind: shift_probability(value, logit_offset) if logit_offset else value
            for kind, value in thresholds.items()
        }
        return [
            match_to_ground_truth(prediction, thresholds, is_two_class(self.bundle))
            for prediction in self.predictions
            if prediction.status != "failed"
        ]

    def build_summary(self) -> Metrics:
        """Return the object that `evaluate --json` prints."""
        thresholds = get_thresholds(self.bundle, self.detection_settings)
        labels = sorted(
            {prediction.clip.label for prediction in self.predictions if prediction.clip.is_event}
        )
        by_sensitivity = {}
        for level in SENSITIVITIES:
            metrics = compute_metrics(
                self.evaluate_clips(self.detection_settings.replace_sensitivity(level)),
                should_bootstrap=False,
            )
            by_sensitivity[level] = {name: metrics[name] for name in _SENSITIVITY_METRICS}
        return {
            "model": self.bundle.manifest.name,
            "sensitivity": self.detection_settings.format_sensitivity(),
            "thresholds": thresholds,
            "verified": all(item.is_verified for item in self.predictions if item.status != "failed"),
            **summarize_evaluations(self.evaluate_clips()),
            "by_sensitivity": by_sensitivity,
            "labels_not_watched": [
                label
                for label in labels
                if not any(kind_matches_label(label, kind, is_two_class(self.bundle)) for kind in thresholds)
            ],
            "unusual_learning_clips": sum(prediction.was_fitting_baseline for prediction in self.predictions),
            "not_read_whole": [
                {"path": str(prediction.clip.path), "status": prediction.status, "error": prediction.error}
                for prediction in self.predictions
                if prediction.status != "ok"
            ],
        }

    def compute_trade_off_curve(self) -> list[tuple[float, float]]:
        """Return (false alarms per hour, recall) for decreasing thresholds, or [] if either is undefined.

        A low threshold merges many false alarms into a few long ones, so the rate is a running maximum.
        """
        points: list[tuple[float, float]] = []
        for logit_offset in _THRESHOLD_LOGIT_OFFSETS:
            metrics = compute_metrics(self.evaluate_clips(logit_offset=logit_offset), should_bootstrap=False)
            rate, recall = metrics["false_alarms_per_hour"], metrics["recall"]
            if rate is None or recall is None:
                return []
            points.append((max(rate, points[-1][0]) if points else rate, recall))
        return points


def evaluate_model(
    clips: Sequence[LabeledClip], job: ScanJob, on_progress: Callable[[float], None] | None = None
) -> ModelEvaluation:
    """Run the job's model on the clips in worker processes.

    On Linux the workers are forked, so the calling process must have no other threads.

    Args:
        on_progress: Receives the completed fraction, from 0 to 1.
    """
    predictions = []
    with ProcessScanExecutor(
        replace(job, should_keep_steps=True), start_method="fork" if sys.platform == "linux" else "spawn"
    ) as executor:
        for prediction in predict_clips_in_parallel(clips, executor, on_progress):
            if prediction.status == "ok":
                raise_blocking_issues(check_interval_bounds(prediction.clip, prediction.duration_s))
            predictions.append(prediction)
    if not predictions:
        raise UserError("Every class is skipped, so there is nothing to evaluate")
    if all(prediction.status == "failed" for prediction in predictions):
        raise UserError(f"No video can be read. {predictions[0].clip.path}: {predictions[0].error}")
    return ModelEvaluation(job.bundle, job.detection_settings, predictions)
