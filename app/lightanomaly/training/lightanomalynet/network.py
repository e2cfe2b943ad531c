"""Keras definition of LightAnomalyNet, as published. Never import it in a process that loads LiteRT."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

# Filter count, kernel size and pool size of each block.
_CONV_BLOCKS = ((8, 5, 3), (16, 3, 2), (32, 3, 2))


def build_network(patch_size_px: int) -> keras.Model:
    """Build the network. It maps RGB values from 0 to 255 to the probabilities (normal, event)."""
    stack = [keras.Input((patch_size_px, patch_size_px, 3)), layers.Rescaling(1 / 255)]
    for filters, kernel, pool in _CONV_BLOCKS:
        stack += [
            layers.Conv2D(filters, kernel),
            # With the default momentum of 0.99, the running statistics do not converge in a short training
            # run.
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.MaxPooling2D(pool),
        ]
    return keras.Sequential(
        [*stack, layers.Flatten(), layers.Dense(2), layers.Softmax()], name="lightanomalynet"
    )


def build_optimizer() -> keras.optimizers.Optimizer:
    """Return Adam with the paper's hyperparameters."""
    return keras.optimizers.Adam(learning_rate=0.001, beta_1=0.9, beta_2=0.999, epsilon=1e-8, amsgrad=False)


def build_learning_rate_schedule() -> keras.callbacks.Callback:
    """Return a callback that divides the learning rate by 10 after 10 epochs without a lower loss."""
    return keras.callbacks.ReduceLROnPlateau(monitor="loss", factor=0.1, patience=10)


def convert_to_litert(model: keras.Model) -> bytes:
    """Convert the model to a LiteRT flatbuffer with batch size 1 and built-in operators only."""
    signature = [tf.TensorSpec((1, *model.input_shape[1:]), tf.float32, name="patch")]
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        with warnings.catch_warnings(action="ignore"):
            model.export(directory, format="tf_saved_model", input_signature=signature, verbose=False)
        return bytes(tf.lite.TFLiteConverter.from_saved_model(directory).convert())


def load_network(weights_path: Path, patch_size_px: int) -> keras.Model:
    """Build the network and load the weights that `export_network` wrote."""
    model = build_network(patch_size_px)
    with np.load(weights_path) as arrays:
        model.set_weights(list(arrays.values()))
    return model


def export_network(model: keras.Model, directory: Path) -> None:
    """Write `network.tflite` and `weights.npz` to `directory`."""
    (directory / "network.tflite").write_bytes(convert_to_litert(model))
    np.savez(directory / "weights.npz", *model.get_weights())
