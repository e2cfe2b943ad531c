"""The vision towers of X-CLIP and SigLIP 2 as ONNX graphs, from checkpoints in the transformers layout."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from onnx import ModelProto, TensorProto

from lightanomaly.inference.verifier.onnx_builder import INPUT_NAME, OnnxBuilder, Weights

_LAYER_COUNT = 12
_EMBEDDINGS = "vision_model.embeddings"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_xclip(read_weights: Callable[[str], Weights], frame_count: int, side_px: int) -> ModelProto:
    """Build X-CLIP. The output is the video embedding (512), then the mean class token (768)."""
    builder = OnnxBuilder(read_weights, "QuickGelu", 1e-5)
    positions = read_weights(f"{_EMBEDDINGS}.position_embedding.weight")
    tokens, patch_count = _add_patch_embedding(builder, side_px, positions[1:], _IMAGENET_MEAN, _IMAGENET_STD)
    class_token = read_weights(f"{_EMBEDDINGS}.class_embedding") + positions[0]
    tokens = builder.add_node("Concat", np.tile(class_token, (frame_count, 1, 1)), tokens, axis=1)
    tokens = builder.add_layer_norm(tokens, "vision_model.pre_layernorm")
    for index in range(_LAYER_COUNT):
        name = f"vision_model.encoder.layers.{index}"
        tokens = builder.add_node("Concat", tokens, _add_message_tokens(builder, tokens, name), axis=1)
        tokens = builder.add_encoder_layer(tokens, name, 1 if index == _LAYER_COUNT - 1 else 1 + patch_count)
    class_tokens = builder.add_node("Transpose", tokens, perm=(1, 0, 2))
    class_tokens = builder.add_layer_norm(class_tokens, "vision_model.post_layernorm")
    frames = builder.add_matmul(class_tokens, read_weights("visual_projection.weight"))
    position_encoded = builder.add_node("Add", frames, read_weights("mit.position_embedding"))
    video = builder.add_node(
        "Add", frames, builder.add_encoder_layer(position_encoded, "mit.encoder.layers.0")
    )
    features = builder.add_node("Concat", video, class_tokens, axis=2)
    embedding = builder.add_node("ReduceMean", features, [0, 1], keepdims=0)
    return builder.build_model((frame_count, side_px, side_px, 3), embedding)


def build_siglip(read_weights: Callable[[str], Weights], frame_count: int, side_px: int) -> ModelProto:
    """Build SigLIP 2. The output is the image embedding (768) of each frame, concatenated."""
    builder = OnnxBuilder(read_weights, "FastGelu", 1e-6)
    positions = read_weights(f"{_EMBEDDINGS}.position_embedding.weight")
    positions = positions + read_weights(f"{_EMBEDDINGS}.patch_embedding.bias")
    tokens, _ = _add_patch_embedding(builder, side_px, positions, (0.5,) * 3, (0.5,) * 3)
    for index in range(_LAYER_COUNT):
        tokens = builder.add_encoder_layer(tokens, f"vision_model.encoder.layers.{index}")
    tokens = builder.add_layer_norm(tokens, "vision_model.post_layernorm")
    head = "vision_model.head"
    weights = np.split(read_weights(f"{head}.attention.in_proj_weight"), 3)
    biases = np.split(read_weights(f"{head}.attention.in_proj_bias"), 3)
    probe = read_weights(f"{head}.probe") @ weights[0].T + biases[0]
    query = builder.add_node("Identity", np.tile(probe, (frame_count, 1, 1)))
    key, value = (builder.add_node("Add", builder.add_matmul(tokens, weights[i]), biases[i]) for i in (1, 2))
    pooled_tensor = builder.add_attention(query, key, value, f"{head}.attention")
    residual = builder.add_mlp(builder.add_layer_norm(pooled_tensor, f"{head}.layernorm"), f"{head}.mlp")
    embedding = builder.add_node("Reshape", builder.add_node("Add", pooled_tensor, residual), [-1])
    return builder.build_model((frame_count, side_px, side_px, 3), embedding)


GRAPH_BUILDERS = {"xclip": build_xclip, "siglip": build_siglip}


def _add_patch_embedding(
    builder: OnnxBuilder, side_px: int, positions: Weights, mean: Sequence[float], std: Sequence[float]
) -> tuple[str, int]:
    """Return the frame x patch x channel tokens, and the patch count of one frame.

    The position embeddings are interpolated when `side_px` is not the pretraining resolution.
    """
    kernel = builder.read_weights(f"{_EMBEDDINGS}.patch_embedding.weight")
    patch_px = kernel.shape[-1]
    grid_size = side_px // patch_px
    pixels = builder.add_node("Cast", INPUT_NAME, to=TensorProto.FLOAT)
    pixels = builder.add_node("Sub", pixels, np.tile(255 * np.array(mean, np.float32), (side_px, 1)))
    patches = builder.add_node("Reshape", pixels, [0, grid_size, patch_px, grid_size, patch_px * 3])
    patches = builder.add_node("Transpose", patches, perm=(0, 1, 3, 2, 4))
    patches = builder.add_node("Reshape", patches, [0, grid_size**2, -1])
    kernel = kernel.transpose(0, 2, 3, 1) / (255 * np.array(std, np.float32))
    tokens = builder.add_node("MatMul", patches, kernel.reshape(len(kernel), -1).T)
    planes = positions.T.reshape(len(kernel), math.isqrt(len(positions)), -1)
    resized_planes = [
        cv2.resize(plane, (grid_size, grid_size), interpolation=cv2.INTER_CUBIC) for plane in planes
    ]
    return builder.add_node("Add", tokens, np.reshape(resized_planes, (len(kernel), -1)).T), grid_size**2


def _add_message_tokens(builder: OnnxBuilder, tokens: str, name: str) -> str:
    """Append X-CLIP's cross-frame attention, which gives each frame one token about the other frames."""
    class_tokens = builder.add_node("Slice", tokens, [0], [1], [1])
    messages = builder.add_node("Transpose", class_tokens, perm=(1, 0, 2))
    messages = builder.add_linear(messages, f"{name}.message_fc")
    normalized_tensor = builder.add_layer_norm(messages, f"{name}.message_ln")
    attention_output = builder.add_self_attention(normalized_tensor, f"{name}.message_attn")
    return builder.add_node("Transpose", builder.add_node("Add", messages, attention_output), perm=(1, 0, 2))
