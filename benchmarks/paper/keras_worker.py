"""The functions of the paper benchmark that run in the TensorFlow process."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from benchmarks.inference import measure_median_ms
from benchmarks.paper.splits import TrainTestSplit, load_patches
from lightanomaly.datasets.sg3i_sequence import LIGHTANOMALYNET_INPUT
from lightanomaly.training.lightanomalynet.fit import fit_network
from lightanomaly.training.lightanomalynet.network import build_network


def fit_and_test(splits: Sequence[TrainTestSplit], epoch_count: int, send: Callable[[Any], None]) -> None:
    """Train on each split, and send the event probability of each of its test SG3Is."""
    for split in splits:
        seed = 10 * split.seed + split.group_number
        model = fit_network(
            split.training, LIGHTANOMALYNET_INPUT.patch_side, epoch_count, seed, lambda _: None
        )
        send(model.predict_on_batch(load_patches(split.test).astype(np.float32))[:, 1])
        keras.backend.clear_session()


def measure_networks(_send: object) -> dict[str, tuple[int, float, float, float]]:
    """Return each network's parameter count, weight size in MB, and ms per `predict_on_batch` and `predict`.

    Size and speed do not depend on the values of the weights, so none are downloaded.
    """
    builders = {
        "ResNet-50": lambda: keras.applications.ResNet50(weights=None, classes=2),
        "Inception-V3": lambda: keras.applications.InceptionV3(weights=None, classes=2),
        "DenseNet-201": lambda: keras.applications.DenseNet201(weights=None, classes=2),
        "LightAnomalyNet": lambda: build_network(LIGHTANOMALYNET_INPUT.patch_side),
    }
    return {name: _measure_network(build()) for name, build in builders.items()}


def _measure_network(model: keras.Model) -> tuple[int, float, float, float]:
    batch = np.random.default_rng(0).random((1, *model.input_shape[1:]), np.float32)
    return (
        sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
        sum(weight.nbytes for weight in model.get_weights()) / 1e6,
        measure_median_ms(lambda: model.predict_on_batch(batch), 9),
        measure_median_ms(lambda: model.predict(batch, verbose=0), 5),
    )
