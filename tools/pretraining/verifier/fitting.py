"""Fits a verifier head by multiple-instance logistic regression, and cross-validates it by group."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from lightanomaly.inference.verifier.heads import VerifierHead, compute_score_logits
from lightanomaly.vision.kinds import FALL, VIOLENCE
from tools.pretraining.synthetic_scenes import SYNTHETIC_DATASET
from tools.pretraining.verifier.examples import Examples
from tools.pretraining.verifier.sources import TrainingVideo
from tools.pretraining.verifier.split import FOLD_COUNT, get_fold, is_everyday

_DATASET_WEIGHTS = {"hockey": 0.3, "generated-beds": 0.4, SYNTHETIC_DATASET: 0.3}
"""Footage that is unlike a fixed camera's counts less."""


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one head's fit, chosen by cross-validation."""

    l2_penalty: float
    """On the weights of standardized features, beside a mean loss."""
    score_weight: float
    """Of the first-stage logit. A fit would overrate it, since the first stage trained on most clips."""
    training_score_weight: float
    """The same during the fit, where it shifts the effort to the first stage's mistakes."""
    everyday_weight: float = 2.0
    copy_weight: float = 0.5


HYPERPARAMETERS = {FALL: Hyperparameters(2.0, 1.0, 0.0), VIOLENCE: Hyperparameters(1.0, 0.6, 0.3)}


def fit_logistic_regression(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, offsets: np.ndarray, l2_penalty: float
) -> tuple[np.ndarray, float]:
    """Return the coefficients and the bias that minimize the class-balanced loss of logits plus `offsets`."""
    weights = weights / np.where(labels, weights[labels].sum(), weights[~labels].sum()) / 2

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = parameters[:-1]
        logits = features @ coefficients + parameters[-1] + offsets
        errors = weights * (expit(logits) - labels)
        loss = (
            weights @ (np.logaddexp(0, logits) - labels * logits)
            + l2_penalty / 2 * coefficients @ coefficients
        )
        return loss, np.append(errors @ features + l2_penalty * coefficients, errors.sum())

    parameters = minimize(compute_loss, np.zeros(features.shape[1] + 1), jac=True, method="L-BFGS-B").x
    return parameters[:-1], float(parameters[-1])


def fit_head(examples: Examples, is_selected: NDArray[np.bool_], settings: Hyperparameters) -> VerifierHead:
    """Fit an uncalibrated head on the selected candidates.

    Labels do not say which candidate of a clip shows its event. So a clip's positives share one unit of
    weight, by the softmax of their first-stage logits, and in a second fit of their fused logits.
    """

    def get_video_weight(video: TrainingVideo) -> float:
        weight = _DATASET_WEIGHTS.get(video.clip.dataset_name, 1.0)
        weight *= settings.everyday_weight if is_everyday(video.clip) else 1.0
        return weight * (settings.copy_weight if video.copy_index else 1.0)

    embeddings, scores = examples.embeddings[is_selected], examples.scores[is_selected]
    labels, video_indices = examples.is_positive[is_selected], examples.video_indices[is_selected]
    video_weights = examples.map_videos(get_video_weight)[video_indices]
    mean, std = embeddings.mean(axis=0), embeddings.std(axis=0)
    features = ((embeddings - mean) / std).astype(np.float64)
    logits = compute_score_logits(scores)
    offsets = settings.training_score_weight * logits
    for _ in range(2):
        likelihood_ratios = np.exp(logits) * labels
        bag_totals = np.bincount(video_indices, likelihood_ratios)[video_indices]
        weights = video_weights * np.divide(
            likelihood_ratios, bag_totals, out=np.ones_like(likelihood_ratios), where=labels
        )
        coefficients, bias = fit_logistic_regression(features, labels, weights, offsets, settings.l2_penalty)
        coefficients = (coefficients / std).astype(np.float32)
        head = VerifierHead(coefficients, settings.score_weight, bias - float(coefficients @ mean))
        logits = head.compute_logits(embeddings, scores)
    return head


def cross_validate(examples: Examples, settings: Hyperparameters) -> NDArray[np.float64]:
    """Return each candidate's logit from a head that was fitted without its fold."""
    folds = examples.map_videos(lambda video: get_fold(video.clip))[examples.video_indices]
    logits = np.zeros(len(folds))
    for fold in range(FOLD_COUNT):
        is_held_out = folds == fold
        head = fit_head(examples, ~is_held_out, settings)
        logits[is_held_out] = head.compute_logits(examples.embeddings, examples.scores)[is_held_out]
    return logits
