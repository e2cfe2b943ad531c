"""Exports a network's trained weights as a float16 `.tflite` file, with batch normalization folded in."""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_INPUT_PX, SG3I_COUNT
from lightanomaly.inference.lighttrack.heatmap import DETECTOR_LAGS
from tools.pretraining import networks

_CENTER_LOGIT_GAIN, _CENTER_LOGIT_PENALTY = 1.7, 0.2


class TensorFlowOperations:
    """Implements `networks.Operations` in TensorFlow, with constant weights in PyTorch's layout."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights

    def apply_convolution(
        self,
        x: tf.Tensor,
        name: str,
        norm: str | None,
        channels: int | None,
        kernel: int = 1,
        stride: int = 1,
    ) -> tf.Tensor:
        w = self.weights
        if f"{norm}.weight" in w:
            gain = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
            filters = w[f"{name}.weight"] * gain[:, None, None, None]
            bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * gain
        else:
            filters, bias = w[f"{name}.weight"], w[f"{name}.bias"]
        padding = "SAME"
        if stride > 1:  # PyTorch pads symmetrically, and SAME does not.
            x, padding = tf.pad(x, [[0, 0], [kernel // 2] * 2, [kernel // 2] * 2, [0, 0]]), "VALID"
        if channels:
            return tf.nn.conv2d(x, filters.transpose(2, 3, 1, 0), stride, padding) + bias
        return (
            tf.nn.depthwise_conv2d(x, filters.transpose(2, 3, 0, 1), [1, stride, stride, 1], padding) + bias
        )

    def apply_activation(self, x: tf.Tensor, kind: str) -> tf.Tensor:
        if kind == "relu":
            return tf.nn.relu(x)
        return x * tf.nn.relu6(x + 3) * (1 / 6) if kind == "hardswish" else tf.nn.relu6(x + 3) * (1 / 6)

    def pool_spatially(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(x, (1, 2), keepdims=True)

    def upsample_twofold(self, x: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(x, (2 * x.shape[1], 2 * x.shape[2]), "nearest")

    def convolve_temporally(self, x: tf.Tensor, name: str) -> tf.Tensor:
        filters = self.weights[f"{name}.taps"][:, None, :, None]
        rows = tf.reshape(x, (1, SG3I_COUNT, -1, x.shape[-1]))
        return tf.reshape(tf.nn.depthwise_conv2d(rows, filters, [1, 1, 1, 1], "SAME"), x.shape)

    def pool_temporally(self, x: tf.Tensor) -> tf.Tensor:
        return self.pool_spatially(tf.reshape(x, (1, SG3I_COUNT, 1, x.shape[-1])))


def _build_person_detector(ops: TensorFlowOperations, pixels: tf.Tensor) -> tf.Tensor:
    """Suppress weak center logits, which copy-paste augmentation leaves on any moving object."""
    ops.weights["neck.out.weight"][0] *= _CENTER_LOGIT_GAIN
    ops.weights["neck.out.bias"][0] = (
        ops.weights["neck.out.bias"][0] * _CENTER_LOGIT_GAIN - _CENTER_LOGIT_PENALTY
    )
    return networks.build_person_detector(ops, pixels)


def _build_action_classifier(ops: TensorFlowOperations, pixels: tf.Tensor) -> tf.Tensor:
    stacks = tf.reshape(pixels, pixels.shape[1:])
    return tf.reshape(
        networks.build_action_logits(ops, networks.build_closeup_features(ops, stacks)), (1, -1)
    )


_GRAPHS = {
    "people": (
        _build_person_detector,
        (1, networks.INPUT_SIZE_PX, networks.INPUT_SIZE_PX, len(DETECTOR_LAGS)),
    ),
    **dict.fromkeys(
        ("closeup", "hardened"),
        (_build_action_classifier, (1, SG3I_COUNT, CLASSIFIER_INPUT_PX, CLASSIFIER_INPUT_PX, 3)),
    ),
}


def export_network(weights_path: Path) -> None:
    """Write a `.tflite` file beside `weights_path`, whose name starts with a key of `_GRAPHS`."""
    graph, shape = _GRAPHS[weights_path.name.partition("-")[0]]
    operations = TensorFlowOperations(dict(np.load(weights_path)))
    function = tf.function(lambda pixels: graph(operations, pixels), autograph=False)
    concrete_function = function.get_concrete_function(tf.TensorSpec(shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete_function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    weights_path.with_suffix(".tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, nargs="+")
    for path in parser.parse_args().weights:
        export_network(path)
