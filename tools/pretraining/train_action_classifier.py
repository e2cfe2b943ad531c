"""Fine-tunes the action classifier on action labels and the teacher's scores, holding out one fold."""

from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_ACTIONS, CLASSIFIER_INPUT_PX, SG3I_COUNT
from tools.pretraining import networks, training_loop
from tools.pretraining.action_teacher import ACTIONS
from tools.pretraining.closeup_sampler import CloseupSampler, compute_label_losses

_LEARNING_RATE = 1e-3
_DISTILLATION_WEIGHT = 2.0


def _compute_losses(
    sampler: CloseupSampler, outputs: torch.Tensor, target: tuple[torch.Tensor, ...]
) -> torch.Tensor:
    rows, action_labels = target
    distillation_targets, is_real = sampler.distillation_targets[rows], sampler.is_real[rows]
    logits, predicted_teacher_scores = outputs.flatten(1).split(
        [len(CLASSIFIER_ACTIONS), len(ACTIONS)], dim=1
    )
    distillation_loss = (
        ((predicted_teacher_scores - distillation_targets) ** 2).mean(1) * is_real
    ).sum() / is_real.sum().clamp(min=1)
    return torch.cat(
        [compute_label_losses(logits, action_labels), _DISTILLATION_WEIGHT * distillation_loss[None]]
    )


def _build_graph(ops: training_loop.TorchNetwork, stacks: torch.Tensor) -> torch.Tensor:
    features = functional.dropout(networks.build_closeup_features(ops, stacks), 0.15, ops.training)
    return torch.cat(
        [
            networks.build_action_logits(ops, features),
            ops.apply_convolution(features, "echo", None, len(ACTIONS)),
        ],
        1,
    )


def create_network() -> training_loop.TorchNetwork:
    """Create the classifier, with an auxiliary output that predicts the teacher's scores."""
    return training_loop.TorchNetwork(
        _build_graph, torch.zeros(SG3I_COUNT, 3, CLASSIFIER_INPUT_PX, CLASSIFIER_INPUT_PX)
    )


def train_network(
    work_directory: Path, model_name: str, step_count: int, batch_size: int, initial_weights_path: Path | None
) -> None:
    """Train, and write closeup-`model_name`.npz. Without `initial_weights_path`, start from ImageNet."""
    training_loop.seed_generators(model_name)
    torch_network = create_network()
    torch_network.load_weights(training_loop.load_initial_weights(initial_weights_path))
    sampler, output_directory = (
        CloseupSampler(work_directory, model_name, use_overlays=False),
        work_directory / f"closeup-{model_name}.npz",
    )
    training_loop.run_training(
        torch_network,
        sampler.iterate_batches(batch_size),
        partial(_compute_losses, sampler),
        step_count,
        _LEARNING_RATE,
        output_directory,
    )


if __name__ == "__main__":
    train_network(**training_loop.parse_arguments(__doc__))
