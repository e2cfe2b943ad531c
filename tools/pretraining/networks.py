"""Defines the person detector and the action classifier once, for PyTorch training and TensorFlow export.

Backbone layers keep timm's names, so that they can load its ImageNet weights.
"""

from typing import Any, Protocol

from lightanomaly.inference.lighttrack.action_input import CLASSIFIER_ACTIONS
from lightanomaly.inference.lighttrack.heatmap import HEATMAP_CHANNELS

BACKBONE = "timm/mobilenetv3_small_100.lamb_in1k"
INPUT_SIZE_PX = 192
_NECK_CHANNEL_COUNT = 56

BlockSpec = tuple[int, int, int, int, str, int]
"""Kernel, inner channels, output channels, squeezed channels, activation, stride."""
_STAGES = (
    ((3, 72, 24, 0, "relu", 2), (3, 88, 24, 0, "relu", 1)),
    ((5, 96, 40, 24, "hardswish", 2), (5, 240, 40, 64, "hardswish", 1), (5, 240, 40, 64, "hardswish", 1)),
    ((5, 120, 48, 32, "hardswish", 1), (5, 144, 48, 40, "hardswish", 1)),
    ((5, 288, 96, 72, "hardswish", 2), (5, 576, 96, 144, "hardswish", 1), (5, 576, 96, 144, "hardswish", 1)),
)


class Operations(Protocol):
    """The tensor operations that each framework implements."""

    def apply_convolution(
        self, x: Any, name: str, norm: str | None, channels: int | None, kernel: int = 1, stride: int = 1
    ) -> Any:
        """Convolve, depthwise if `channels` is None. Apply the batch normalization `norm`, or else a bias."""

    def apply_activation(self, x: Any, kind: str) -> Any:
        """Apply "relu", "hardswish" or "hardsigmoid"."""

    def pool_spatially(self, x: Any) -> Any:
        """Apply global average pooling."""

    def upsample_twofold(self, x: Any) -> Any:
        """Double the width and height by nearest-neighbor interpolation."""

    def convolve_temporally(self, x: Any, name: str) -> Any:
        """Apply a depthwise convolution over each three consecutive SG3Is of a close-up."""

    def pool_temporally(self, x: Any) -> Any:
        """Average over the SG3Is of a close-up."""


def _apply_squeeze_excitation(
    ops: Operations, x: Any, name: str, channels: int, squeeze_channels: int
) -> Any:
    gate_tensor = ops.apply_activation(
        ops.apply_convolution(ops.pool_spatially(x), f"{name}.se.conv_reduce", None, squeeze_channels), "relu"
    )
    return x * ops.apply_activation(
        ops.apply_convolution(gate_tensor, f"{name}.se.conv_expand", None, channels), "hardsigmoid"
    )


def _apply_inverted_residual(ops: Operations, x: Any, name: str, block: BlockSpec) -> Any:
    kernel, expanded_channels, channels, squeeze_channels, activation, stride = block
    x = ops.apply_activation(
        ops.apply_convolution(x, f"{name}.conv_pw", f"{name}.bn1", expanded_channels), activation
    )
    x = ops.apply_activation(
        ops.apply_convolution(x, f"{name}.conv_dw", f"{name}.bn2", None, kernel, stride), activation
    )
    x = (
        _apply_squeeze_excitation(ops, x, name, expanded_channels, squeeze_channels)
        if squeeze_channels
        else x
    )
    return ops.apply_convolution(x, f"{name}.conv_pwl", f"{name}.bn3", channels)


def _apply_stem(ops: Operations, pixels: Any) -> Any:
    x = ops.apply_activation(ops.apply_convolution(pixels, "conv_stem", "bn1", 16, 3, 2), "hardswish")
    x = ops.apply_activation(
        ops.apply_convolution(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", None, 3, 2), "relu"
    )
    return ops.apply_convolution(
        _apply_squeeze_excitation(ops, x, "blocks.0.0", 16, 8), "blocks.0.0.conv_pw", "blocks.0.0.bn2", 16
    )


def build_person_detector(ops: Operations, pixels: Any) -> Any:
    """Apply MobileNetV3-small and a small feature pyramid, giving the center heatmap and its box and action
    maps.
    """

    def apply_separable_convolution(x: Any, name: str, kernel: int) -> Any:
        x = ops.apply_convolution(x, f"{name}.dw", f"{name}.bn1", None, kernel)
        return ops.apply_activation(
            ops.apply_convolution(x, f"{name}.pw", f"{name}.bn2", _NECK_CHANNEL_COUNT), "relu"
        )

    x, stages = _apply_stem(ops, pixels), []
    for number, blocks in enumerate(_STAGES, start=1):
        for index, block in enumerate(blocks):
            y = _apply_inverted_residual(ops, x, f"blocks.{number}.{index}", block)
            x = x + y if index else y
        stages.append(x)
    x = apply_separable_convolution(
        ops.apply_convolution(stages[3], "neck.in32", "neck.bn32", _NECK_CHANNEL_COUNT), "neck.mix32", 5
    )
    x = apply_separable_convolution(
        ops.upsample_twofold(x)
        + ops.apply_convolution(stages[2], "neck.in16", "neck.bn16", _NECK_CHANNEL_COUNT),
        "neck.mix16",
        5,
    )
    x = apply_separable_convolution(
        ops.upsample_twofold(x)
        + ops.apply_convolution(stages[0], "neck.in8", "neck.bn8", _NECK_CHANNEL_COUNT),
        "neck.mix8",
        3,
    )
    return ops.apply_convolution(
        apply_separable_convolution(x, "neck.last", 3), "neck.out", None, HEATMAP_CHANNELS
    )


def build_closeup_features(ops: Operations, stacks: Any) -> Any:
    """Apply MobileNetV3-small to each SG3I, with temporal convolutions between blocks, and pool."""
    x = _apply_stem(ops, stacks)
    for number, blocks in enumerate(_STAGES, start=1):
        for index, block in enumerate(blocks):
            name = f"blocks.{number}.{index}"
            y = _apply_inverted_residual(
                ops, ops.convolve_temporally(x, f"{name}.time") if number > 1 else x, name, block
            )
            x = x + y if index else y
    x = ops.apply_activation(
        ops.apply_convolution(ops.convolve_temporally(x, "last.time"), "last.conv", "last.bn", 384),
        "hardswish",
    )
    return ops.pool_temporally(ops.pool_spatially(x))


def build_action_logits(ops: Operations, features: Any) -> Any:
    """Map pooled features to one logit for each action."""
    return ops.apply_convolution(features, "last.out", None, len(CLASSIFIER_ACTIONS))
