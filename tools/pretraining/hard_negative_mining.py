"""Fine-tunes an exported action classifier on occluded people and on its own misclassifications.

It needs no GPU, and can start from any `closeup-N.tflite` of a bundle.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_INPUT_PX, SG3I_COUNT
from tools.pretraining import networks, training_loop
from tools.pretraining.closeup_sampler import CloseupSampler, compute_label_losses
from tools.pretraining.folds import FOLD_MODELS
from tools.pretraining.training_loop import DEVICE

_RELATIVE_LEARNING_RATE = 2e-3
"""Relative to each layer's RMS weight, which varies widely once batch normalization is folded in."""
_BATCH_SIZE, _BATCHES_PER_DRAW = 32, 3
_FROZEN_LAYERS = ("stem", "blocks/0", "blocks/1", "conv_dw")
"""Computing their gradients would double the training time on a CPU."""


class _FoldedNetwork(training_loop.TorchNetwork):
    """A network without batch normalization layers, matching an exported file."""

    def apply_convolution(
        self, x: torch.Tensor, name: str, norm: str | None, *shape: int | None
    ) -> torch.Tensor:
        return super().apply_convolution(x, name, None, *shape)


@torch.no_grad()
def _load_tflite_network(path: Path) -> training_loop.TorchNetwork:
    """Read the weights of an exported action classifier back into PyTorch."""
    torch_network = _FoldedNetwork(
        lambda ops, x: networks.build_action_logits(ops, networks.build_closeup_features(ops, x)),
        torch.zeros(SG3I_COUNT, 3, CLASSIFIER_INPUT_PX, CLASSIFIER_INPUT_PX),
    )
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    interpreter.invoke()  # This dequantizes the float16 weights.
    convolutions = (
        op_details for op_details in interpreter._get_ops_details() if "CONV" in op_details["op_name"]
    )
    for (name, layer), convolution in zip(torch_network.layers.items(), convolutions, strict=True):
        filters, bias = (torch.tensor(interpreter.get_tensor(index)) for index in convolution["inputs"][1:])
        if name.endswith("time"):
            layer["taps"].copy_(filters[0, :, 0])
            continue
        layer.weight.copy_(filters.permute((3, 0, 1, 2) if layer.groups > 1 else (0, 3, 1, 2)))
        # The converter folded the hard sigmoid's offset of 3 into the preceding bias.
        layer.bias.copy_(bias - 3 * name.endswith("expand"))
    return torch_network


def fine_tune_network(work_directory: Path, model_name: str, step_count: int) -> None:
    """Train closeup-`model_name`.tflite for `step_count` steps, and write hardened-`model_name`.npz."""
    training_loop.seed_generators(model_name)
    torch.set_flush_denormal(True)
    torch_network = _load_tflite_network(work_directory / f"closeup-{model_name}.tflite").to(
        DEVICE, memory_format=torch.channels_last
    )
    initial_weights = {name: values.clone() for name, values in torch_network.get_weights().items()}
    for name, values in torch_network.named_parameters():
        values.requires_grad_(not any(part in name for part in _FROZEN_LAYERS))
    trainable_parameters = [values for values in torch_network.parameters() if values.requires_grad]
    optimizer = torch.optim.Adam(
        [
            {
                "params": [values],
                "lr": _RELATIVE_LEARNING_RATE * values.detach().square().mean().sqrt().item(),
            }
            for values in trainable_parameters
        ]
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(step / step_count / 0.04 + 0.02, (1 - step / step_count) / 0.96)
    )
    sampler = CloseupSampler(work_directory, model_name, use_overlays=True)
    batches = sampler.iterate_batches(_BATCH_SIZE * _BATCHES_PER_DRAW)
    for _, (stacks, (rows, action_labels)) in zip(
        range(0, step_count, _BATCHES_PER_DRAW), batches, strict=False
    ):
        # Shuffle, because a sample's position in the batch determines its augmentation.
        for part in torch.randperm(len(rows)).split(_BATCH_SIZE):
            pixels = stacks.unflatten(0, (-1, SG3I_COUNT))[part].flatten(0, 1)
            logits = torch_network(pixels.contiguous(memory_format=torch.channels_last)).flatten(1)
            optimizer.zero_grad()
            compute_label_losses(logits, action_labels[part]).sum().backward()
            torch.nn.utils.clip_grad_norm_(trainable_parameters, 10)
            optimizer.step()
            schedule.step()
            sampler.update_errors(rows[part], logits.detach(), action_labels[part])
    # Averaging with the initial weights keeps the distilled knowledge, and generalizes better to other
    # scenes.
    averaged_weights = {
        name: ((values + initial_weights[name]) / 2).cpu().numpy()
        for name, values in torch_network.get_weights().items()
    }
    np.savez(work_directory / f"hardened-{model_name}.npz", **averaged_weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("model_name", choices=FOLD_MODELS)
    parser.add_argument("--steps", dest="step_count", type=int, required=True)
    fine_tune_network(**vars(parser.parse_args()))
