"""The model's operations in plain TensorFlow, with automatic gradients.

Inference uses them on every device, and tests hold the other kernels to them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from nmt.model.dropout import dropout
from nmt.model.kernels.parts import Part, recomputed
from nmt.model.objectives import Labels, Objective, OutputLayer, label_loss
from nmt.model.positions import distances
from nmt.model.quantization import SCALE
from nmt.model.scope import Scope, reshape_tokens, size_of

# The name of a dropout site seeds its masks, so stored runs depend on it.
ATTENTION_SITE, HIDDEN_SITE = "shares", "inner"
Qkv = Sequence[Tensor]  # queries, keys and values, each [rows, heads, length, depth]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": tf.nn.relu,
    "gelu": tf.nn.gelu,
    "gelu_tanh": partial(tf.nn.gelu, approximate=True),
    "swish": lambda values: values * tf.sigmoid(values),
}


def to_float32(values: Tensor) -> Tensor:
    return tf.cast(values, tf.float32)


def given(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def dequantize(stored: Tensor, scales: Tensor | None, dtype: tf.DType) -> Tensor:
    """The values of a frozen matrix, in `dtype`. Only int8 has `scales`."""
    if scales is not None:
        stored = to_float32(stored) * scales
    return tf.cast(stored, dtype)


@dataclass
class ReferenceKernels:
    """Activations and products are in `precision`; norms, softmax and the loss in float32."""

    precision: str = "float32"
    recompute: bool = False  # whether a layer keeps only its inputs for the backward pass

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.precision)

    def run(self, part: Part, scope: Scope, *inputs: Any) -> Tensor:
        """Returns `part(scope, *inputs)`. Other kernels may compile it by itself."""
        return part(scope, *inputs)

    def run_layer(self, layer: Part, scope: Scope, *inputs: Any) -> Tensor:
        if self.recompute:
            return self.run(recomputed, scope, layer, *inputs)
        return self.run(layer, scope, *inputs)

    def barrier(self, values: Tensor) -> Tensor:
        """Returns `values`. Other kernels may keep the compiler from fusing across this place."""
        return values

    def dense(self, scope: Scope, inputs: Tensor) -> Tensor:
        """[rows, length, inputs] to [rows, length, outputs], with a bias and LoRA if it has any."""
        matmul: Callable[[Tensor, Tensor], Tensor] = self.matmul
        if self.converts_on_use(scope["kernel"]):
            matmul = partial(self.frozen_matmul, scales=scope.get("kernel" + SCALE))
        outputs = _affine(matmul, inputs, scope["kernel"], scope.get("bias"))
        if "lora_a" in scope:
            up = scope["lora_b"] * scope.lora_scale
            low_rank = _affine(self.matmul, inputs, scope["lora_a"])
            outputs += _affine(self.matmul, low_rank, up)
        return outputs

    def project_heads(
        self, scope: Scope, names: Sequence[str], inputs: Tensor, heads: int
    ) -> list[Tensor]:
        """`dense` for each name, as [rows, heads, length, depth]; in one product if possible."""
        layers = [scope / name for name in names]
        width = layers[0]["kernel"].shape[1]
        can_join = not any("lora_a" in s or self.converts_on_use(s["kernel"]) for s in layers)
        if len(layers) == 1 or not can_join:
            apart = [reshape_tokens(self.dense(s, inputs), heads, width // heads) for s in layers]
            return [tf.transpose(outputs, [0, 2, 1, 3]) for outputs in apart]
        kernel = tf.concat([layer["kernel"] for layer in layers], 1)
        bias = tf.concat([s["bias"] if "bias" in s else tf.zeros([width]) for s in layers], 0)
        outputs = _affine(self.matmul, inputs, kernel, bias)
        outputs = reshape_tokens(outputs, len(names), heads, width // heads)
        return tf.unstack(tf.transpose(outputs, [2, 0, 3, 1, 4]))

    def matmul(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        return tf.matmul(inputs, tf.cast(kernel, inputs.dtype))

    # A quantized matrix is dequantized only while it is in use, or quantizing would save nothing.
    # Left alone, a graph would dequantize them all at its start.

    @property
    def frozen_dtype(self) -> tf.DType:
        """The type in which the loss takes a copy of a frozen output matrix."""
        return self.dtype

    def converts_on_use(self, kernel: Tensor) -> bool:
        return kernel.dtype != tf.float32

    def read_after(self, trigger: Tensor, stored: Tensor) -> Tensor:
        """The value of `stored`, no earlier than `trigger` is computed."""
        with tf.control_dependencies([trigger]):
            return tf.identity(stored)

    def frozen_matmul(self, inputs: Tensor, kernel: Tensor, scales: Tensor | None) -> Tensor:
        return self.matmul(
            inputs, dequantize(self.read_after(inputs, kernel), scales, inputs.dtype)
        )

    def dropout(self, scope: Scope, values: Tensor, rate: float, site: str) -> Tensor:
        """Of [rows, ...]. Each `site` in each scope has its own masks."""
        if scope.row_keys is None or rate == 0:
            return values
        return dropout(values, rate, scope.row_keys, scope.salt(scope.path + site))

    def norm(
        self,
        inputs: Tensor,
        epsilon: float,
        gamma: Tensor | None = None,
        beta: Tensor | None = None,
    ) -> Tensor:
        """Layer norm over the last axis. Without a `beta` it is RMS norm, which keeps the mean."""
        outputs = self.standardize(to_float32(inputs), epsilon, centre=beta is not None)
        if gamma is not None:
            outputs *= gamma
        if beta is not None:
            outputs += beta
        return tf.cast(outputs, inputs.dtype)

    def standardize(self, inputs: Tensor, epsilon: float, centre: bool) -> Tensor:
        if centre:
            inputs -= tf.reduce_mean(inputs, -1, keepdims=True)
        mean_square = tf.reduce_mean(tf.square(inputs), -1, keepdims=True)
        return inputs * tf.math.rsqrt(mean_square + epsilon)

    def activate(self, scope: Scope, activation: str, rate: float, *inners: Tensor) -> Tensor:
        """The activation of the first of `inners` [rows, length, inner], times any second one."""
        hidden = math.prod(inners[1:], start=_ACTIVATIONS[activation](inners[0]))
        return self.dropout(scope, hidden, rate, HIDDEN_SITE)

    def attention(
        self, scope: Scope, qkv: Qkv, mask: Tensor, position_bias: Tensor | None, rate: float
    ) -> Tensor:
        """dropout(softmax(queries keysᵀ + mask + position_bias)) values.

        Any vectors for each distance (Shaw et al., 2018) are added to the keys and the values.
        """
        queries, keys, values = qkv
        scores = tf.matmul(queries, keys, transpose_b=True)
        if is_relative := "relative/keys" in scope:
            limit = scope["relative/keys"].shape[0] // 2
            places = distances(size_of(queries, 2), size_of(keys, 2), limit)
            key_offsets = tf.gather(tf.cast(scope["relative/keys"], queries.dtype), places)
            value_offsets = tf.gather(tf.cast(scope["relative/values"], queries.dtype), places)
            scores += tf.einsum("rhqd,qkd->rhqk", queries, key_offsets)
        scores = sum(given(mask, position_bias), start=to_float32(scores))
        probs = self.dropout(scope, tf.nn.softmax(scores), rate, ATTENTION_SITE)
        probs = tf.cast(probs, values.dtype)
        context = tf.matmul(probs, values)
        if is_relative:
            context += tf.einsum("rhqk,qkd->rhqd", probs, value_offsets)
        return context

    def loss(
        self, states: Tensor, layer: OutputLayer, labels: Labels, objective: Objective
    ) -> Tensor:
        """`label_loss` of `states` [tokens, width]."""
        if layer.added_ids:  # they are there already, but without a gradient
            places = tf.constant(layer.added_ids)[:, None]
            matrix = tf.tensor_scatter_nd_update(layer.matrix, places, layer.added_rows)
            layer = layer._replace(matrix=matrix)
        return label_loss(layer.logits(states), labels, objective)


def _affine(
    matmul: Callable[[Tensor, Tensor], Tensor],
    inputs: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    outputs = matmul(tf.reshape(inputs, [-1, inputs.shape[-1]]), kernel)
    if bias is not None:
        outputs = tf.nn.bias_add(outputs, tf.cast(bias, inputs.dtype))
    return tf.reshape(outputs, [size_of(inputs, 0), size_of(inputs, 1), outputs.shape[-1]])
