"""The PyTorch network wrapper, training loop and command line that both networks share. It uses a GPU if
present.
"""

import argparse
import random
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from lightanomaly.inference.lighttrack.action_input import SG3I_COUNT
from tools.pretraining.folds import FOLD_MODELS
from tools.pretraining.frame_store import open_frames
from tools.pretraining.networks import BACKBONE

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Weights = dict[str, torch.Tensor]


class TorchNetwork(nn.Module):
    """Implements `networks.Operations` in PyTorch, creating each layer when `graph` first names it."""

    def __init__(self, graph: Callable[[Any, Any], Any], example_input: torch.Tensor) -> None:
        super().__init__()
        self.graph, self.layers = graph, nn.ModuleDict()
        self(example_input)

    def get_weights(self) -> Weights:
        """Return the floating-point tensors by timm-style name. They share memory with the network."""
        return {n.replace("/", "."): v for n, v in self.layers.state_dict().items() if v.is_floating_point()}

    def load_weights(self, source_weights: Weights) -> None:
        """Copy the weights whose names match, and leave the others as initialized."""
        for name, value in self.get_weights().items():
            if name == "conv_stem.weight":
                value.zero_()[:, -source_weights[name].shape[1] :] = source_weights[
                    name
                ]  # The RGB filters take the last three frames, which form the SG3I.
            elif name in source_weights:
                value.copy_(source_weights[name])

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.graph(self, pixels)

    def apply_convolution(
        self,
        x: torch.Tensor,
        name: str,
        norm: str | None,
        channels: int | None,
        kernel: int = 1,
        stride: int = 1,
    ) -> torch.Tensor:
        name, norm = name.replace(".", "/"), norm and norm.replace(".", "/")
        if name not in self.layers:
            output_channel_count, groups = (channels, 1) if channels else (x.shape[1], x.shape[1])
            self.layers[name] = nn.Conv2d(
                x.shape[1], output_channel_count, kernel, stride, kernel // 2, 1, groups, not norm
            )
            if norm:
                self.layers[norm] = nn.BatchNorm2d(output_channel_count, momentum=0.03)
        x = self.layers[name](x)
        return self.layers[norm](x) if norm else x

    def apply_activation(self, x: torch.Tensor, kind: str) -> torch.Tensor:
        return getattr(functional, kind)(x)

    def pool_spatially(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean((2, 3), keepdim=True)

    def upsample_twofold(self, x: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(x, scale_factor=2)

    def convolve_temporally(self, x: torch.Tensor, name: str) -> torch.Tensor:
        name, channels = name.replace(".", "/"), x.shape[1]
        if name not in self.layers:
            # Initialize as a temporal shift module: 1/8 of the channels take the previous SG3I, and 1/8 the
            # next.
            taps = torch.tensor([0, 2, 1, 1, 1, 1, 1, 1]).repeat(channels // 8)
            self.layers[name] = nn.ParameterDict({"taps": functional.one_hot(taps).T.float().contiguous()})
        previous_tap, center_tap, next_tap = self.layers[name]["taps"].to(x.dtype)
        steps = functional.pad(x.permute(0, 2, 3, 1).unflatten(0, (-1, SG3I_COUNT)), (0,) * 6 + (1, 1))
        filtered_steps = steps[:, :-2] * previous_tap + steps[:, 1:-1] * center_tap + steps[:, 2:] * next_tap
        return filtered_steps.flatten(0, 1).permute(0, 3, 1, 2)

    def pool_temporally(self, x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(0, (-1, SG3I_COUNT)).mean(1)


def load_frames(store_directory: Path) -> torch.Tensor:
    """Return the frame store as a tensor on `DEVICE`."""
    return torch.from_numpy(open_frames(store_directory)).to(DEVICE)


def load_initial_weights(initial_weights_path: Path | None = None) -> Weights:
    """Load an `.npz` checkpoint or, with None, download the backbone's ImageNet weights."""
    if initial_weights_path:
        return {name: torch.tensor(value) for name, value in np.load(initial_weights_path).items()}
    return load_file(hf_hub_download(BACKBONE, "model.safetensors"))


def seed_generators(model_name: str) -> int:
    """Seed PyTorch and `random` from `model_name`, and return the seed."""
    seed = zlib.crc32(model_name.encode())
    torch.manual_seed(seed)
    random.seed(seed)
    return seed


def run_training(
    network: TorchNetwork,
    batches: Iterator[tuple[torch.Tensor, Any]],
    compute_losses: Callable[[Any, Any], torch.Tensor],
    step_count: int,
    learning_rate: float,
    output_path: Path,
) -> None:
    """Train with AdamW and a one-cycle schedule that peaks at `learning_rate`, and save the weights."""
    torch.backends.cudnn.benchmark = True
    network.to(DEVICE, memory_format=torch.channels_last)
    compiled_network = torch.compile(network, dynamic=False, disable=DEVICE == "cpu")
    groups = [
        {"params": [p for p in network.parameters() if (p.ndim > 2) == decays], "weight_decay": 0.05 * decays}
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, step_count, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    parameters = list(network.parameters())
    start_time, mean = time.monotonic(), 0
    for step, (pixels, target) in zip(range(1, step_count + 1), batches, strict=False):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            logits = compiled_network(pixels.contiguous(memory_format=torch.channels_last))
        losses = compute_losses(logits.float(), target)
        optimizer.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(parameters, 10)
        optimizer.step()
        schedule.step()
        mean = 0.98 * mean + 0.02 * losses.detach()
        if step % max(step_count // 10, 1) == 0:
            print(
                output_path.stem,
                step,
                f"{time.monotonic() - start_time:.0f} s",
                mean.cpu().numpy().round(3),
                flush=True,
            )
    np.savez(output_path, **{name: value.cpu().numpy() for name, value in network.get_weights().items()})


def parse_arguments(description: str | None) -> dict[str, Any]:
    """Parse the command line into the keyword arguments of `train_network`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("model_name", choices=("base", *FOLD_MODELS))
    parser.add_argument("--steps", dest="step_count", type=int, required=True)
    parser.add_argument("--batch", dest="batch_size", type=int, default=256)
    parser.add_argument(
        "--start", dest="initial_weights_path", type=Path, help="initial weights (default: ImageNet)"
    )
    return vars(parser.parse_args())
