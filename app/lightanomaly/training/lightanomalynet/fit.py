"""Keras training loop of LightAnomalyNet. Runs in the process that `run_with_tensorflow` starts."""

from collections.abc import Callable, Sequence
from pathlib import Path

import keras

from lightanomaly.training.lightanomalynet.data_loader import BATCH_SIZE, PatchSet, generate_batches
from lightanomaly.training.lightanomalynet.network import (
    build_learning_rate_schedule,
    build_network,
    build_optimizer,
    export_network,
)

_STEPS_PER_EPOCH_RANGE = (4, 64)
"""Minimum and maximum number of batches in an epoch. Within them, an epoch covers the training set once."""

MessageSender = Callable[[dict[str, float]], None]


def fit_network(
    patch_sets: Sequence[PatchSet],
    patch_size_px: int,
    epoch_count: int,
    seed: int,
    send_message: MessageSender,
) -> keras.Model:
    """Train a network from random weights.

    Args:
        send_message: Receives `epoch`, `loss` and `accuracy` after each epoch.
    """
    keras.utils.set_random_seed(seed)
    model = build_network(patch_size_px)
    model.compile(
        build_optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=False
    )
    step_count = min(
        max(
            sum(len(patch_set.row_indices) for patch_set in patch_sets) // BATCH_SIZE,
            _STEPS_PER_EPOCH_RANGE[0],
        ),
        _STEPS_PER_EPOCH_RANGE[1],
    )

    def report_epoch(epoch: int, logs: dict[str, float]) -> None:
        send_message({"epoch": epoch + 1, "loss": float(logs["loss"]), "accuracy": float(logs["accuracy"])})

    callbacks = [build_learning_rate_schedule(), keras.callbacks.LambdaCallback(on_epoch_end=report_epoch)]
    stream = generate_batches(patch_sets, step_count, seed)
    model.fit(
        stream, steps_per_epoch=step_count, epochs=epoch_count, callbacks=callbacks, shuffle=False, verbose=0
    )
    return model


def fit_and_export(
    patch_sets: Sequence[PatchSet],
    patch_size_px: int,
    epoch_count: int,
    seed: int,
    output_directory: Path,
    send_message: MessageSender,
) -> None:
    """Train a network, and write its LiteRT model and weights to `output_directory`."""
    export_network(fit_network(patch_sets, patch_size_px, epoch_count, seed, send_message), output_directory)
