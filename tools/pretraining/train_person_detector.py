"""Fine-tunes the person detector, holding out one fold or, for the model `base`, all three."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils.data import DataLoader

from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS, HEATMAP_STRIDE
from tools.pretraining import detector_targets, networks, training_loop
from tools.pretraining.augmentation import (
    augment_and_normalize,
    compute_foreground_matte,
    crop_samples,
    splice_strips,
)
from tools.pretraining.detector_samples import DetectorSampler
from tools.pretraining.folds import is_training_group
from tools.pretraining.frame_store import read_sequences
from tools.pretraining.training_loop import DEVICE

_LEARNING_RATE = 1.5e-3
_CELL_COUNT = networks.INPUT_SIZE_PX // HEATMAP_STRIDE


def _iterate_batches(
    frames: torch.Tensor, sampler: DetectorSampler
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    on_gpu = DEVICE == "cuda"
    for planned_batch in DataLoader(sampler, None, num_workers=3 if on_gpu else 1, pin_memory=on_gpu):
        frame_indices, crops, people, has_matte = (
            part.to(DEVICE, non_blocking=True) for part in planned_batch
        )
        pixels, backgrounds = crop_samples(frames, frame_indices, crops, networks.INPUT_SIZE_PX)
        people = detector_targets.transform_boxes_to_cells(people, crops, _CELL_COUNT)
        # Copy-paste augmentation: paste the people of the extra samples onto the last samples of the batch.
        batch_size = sampler.batch_size
        background_rows = slice(2 * batch_size - len(frame_indices), batch_size)
        matte = compute_foreground_matte(
            pixels[batch_size:], backgrounds[batch_size:], has_matte[batch_size:]
        )
        pixels[background_rows] = torch.lerp(pixels[background_rows], pixels[batch_size:], matte)
        merged_people = detector_targets.merge_pasted_people(
            people[background_rows], people[batch_size:], functional.avg_pool2d(matte[:, -1:], HEATMAP_STRIDE)
        )
        people = functional.pad(people[:batch_size], (0, 0, 0, people.shape[1]))
        people[background_rows] = merged_people
        pixels, target = (
            augment_and_normalize(pixels[:batch_size], DETECTOR_LAGS, slice(-1, None)),
            detector_targets.create_target(people, _CELL_COUNT),
        )
        splice_strips(pixels, target)
        yield pixels, target


def create_network() -> training_loop.TorchNetwork:
    """Create the detector, with output biases set to the priors of centers, box edges and actions."""
    torch_network = training_loop.TorchNetwork(
        networks.build_person_detector,
        torch.zeros(2, len(DETECTOR_LAGS), networks.INPUT_SIZE_PX, networks.INPUT_SIZE_PX),
    )
    torch_network.get_weights()["neck.out.bias"].copy_(torch.tensor([-4, 1, 1, 1, 1, -2, -2, -2]))
    return torch_network


def train_network(
    work_directory: Path, model_name: str, step_count: int, batch_size: int, initial_weights_path: Path | None
) -> None:
    """Train, and write people-`model_name`.npz. Without `initial_weights_path`, start from ImageNet."""
    seed = training_loop.seed_generators(model_name)
    torch_network = create_network()
    torch_network.load_weights(training_loop.load_initial_weights(initial_weights_path))
    sequences = [
        sequence
        for sequence in read_sequences(work_directory / "store")
        if is_training_group(model_name, sequence.dataset_name, sequence.group)
    ]
    batches = _iterate_batches(
        training_loop.load_frames(work_directory / "store"), DetectorSampler(sequences, batch_size, seed)
    )
    training_loop.run_training(
        torch_network,
        batches,
        detector_targets.compute_losses,
        step_count,
        _LEARNING_RATE,
        work_directory / f"people-{model_name}.npz",
    )


if __name__ == "__main__":
    train_network(**training_loop.parse_arguments(__doc__))
