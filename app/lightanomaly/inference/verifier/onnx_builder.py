"""Builds ONNX graphs of transformer blocks from named weights, with int8 matrix multiplications."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Weights = NDArray[np.float32]
INPUT_NAME = "crops"
_HEAD_WIDTH = 64
"""Channels of one attention head, in both backbones."""
_MAX_QUANTIZED_WEIGHT = 63
"""Weights use 7 bits: AVX2 adds pairs of uint8 x int8 products in 16 bits, which 8-bit weights saturate."""
_CONTRIB_DOMAIN = "com.microsoft"
_CONTRIB_OPERATORS = ("DynamicQuantizeMatMul", "FastGelu", "QuickGelu", "MultiHeadAttention")


class OnnxBuilder:
    """Each `add_` method appends nodes and returns the name of the output tensor.

    Args:
        read_weights: Returns the checkpoint's tensor of a given name.
        activation: The operator between the two layers of an MLP block.
        epsilon: The layer normalization's epsilon.
    """

    def __init__(self, read_weights: Callable[[str], Weights], activation: str, epsilon: float) -> None:
        self.read_weights = read_weights
        self._activation, self._epsilon = activation, epsilon
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Append one operator. An input that is not a tensor name becomes a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        domain = _CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def add_matmul(self, tensor: str, weights: Weights) -> str:
        """Multiply by `weights` (outputs x inputs), quantized per output channel and per token.

        ONNX Runtime quantizes activations with one scale per tensor, and a few tokens of a vision
        transformer are far larger than the rest. So each token is scaled to unit range first.
        """
        weight_scales = np.maximum(np.abs(weights).max(axis=1), 1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized_weights = np.round(weights / weight_scales[:, None]).astype(np.int8).T
        token_scales = self.add_node("ReduceMax", self.add_node("Abs", tensor), [-1])
        token_scales = self.add_node("Add", token_scales, np.float32(1e-6))
        scaled_tensor = self.add_node("Div", tensor, token_scales)
        matmul_output = self.add_node(
            "DynamicQuantizeMatMul", scaled_tensor, quantized_weights, weight_scales
        )
        return self.add_node("Mul", matmul_output, token_scales)

    def add_linear(self, tensor: str, name: str) -> str:
        matmul_output = self.add_matmul(tensor, self.read_weights(f"{name}.weight"))
        return self.add_node("Add", matmul_output, self.read_weights(f"{name}.bias"))

    def add_layer_norm(self, tensor: str, name: str) -> str:
        scale, bias = self.read_weights(f"{name}.weight"), self.read_weights(f"{name}.bias")
        return self.add_node("LayerNormalization", tensor, scale, bias, epsilon=self._epsilon)

    def add_attention(self, query: str, key: str, value: str, name: str) -> str:
        """Attend over projected batch x token x channel tensors, and apply the output projection."""
        head_count = len(self.read_weights(f"{name}.out_proj.bias")) // _HEAD_WIDTH
        attention_output = self.add_node("MultiHeadAttention", query, key, value, num_heads=head_count)
        return self.add_linear(attention_output, f"{name}.out_proj")

    def add_self_attention(self, tensor: str, name: str) -> str:
        query, key, value = (self.add_linear(tensor, f"{name}.{part}_proj") for part in "qkv")
        return self.add_attention(query, key, value, name)

    def add_mlp(self, tensor: str, name: str) -> str:
        hidden_tensor = self.add_node(self._activation, self.add_linear(tensor, f"{name}.fc1"))
        return self.add_linear(hidden_tensor, f"{name}.fc2")

    def add_encoder_layer(self, tensor: str, name: str, output_token_count: int | None = None) -> str:
        """Append a pre-norm transformer layer that keeps only the first `output_token_count` tokens."""
        normalized_tensor = self.add_layer_norm(tensor, f"{name}.layer_norm1")
        tensor = self.add_node("Add", tensor, self.add_self_attention(normalized_tensor, f"{name}.self_attn"))
        if output_token_count is not None:
            tensor = self.add_node("Slice", tensor, [0], [output_token_count], [1])
        normalized_tensor = self.add_layer_norm(tensor, f"{name}.layer_norm2")
        return self.add_node("Add", tensor, self.add_mlp(normalized_tensor, f"{name}.mlp"))

    def build_model(self, input_shape: Sequence[int], output: str) -> ModelProto:
        """Return the model from uint8 crops of `input_shape` to the float tensor `output`."""
        graph = helper.make_graph(
            self._nodes,
            "backbone",
            [helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, input_shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _add_constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
