"""The Transformer's building blocks, as functions of a `Scope` of named weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import tensorflow as tf

from nmt.model.dropout import dropout

NORM_EPSILON = 1e-6
MASKED_SCORE = -1e9


@dataclass(frozen=True)
class Scope:
    """A place in the model: `scope / "query"` goes deeper, `scope["kernel"]` is a weight."""

    weights: Mapping[str, tf.Tensor]
    path: str = ""
    row_keys: tf.Tensor | None = None  # None turns dropout off

    def __truediv__(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def __getitem__(self, name: str) -> tf.Tensor:
        return self.weights[self.path + name]

    def get(self, name: str) -> tf.Tensor | None:
        return self.weights.get(self.path + name)

    def dropout(self, values: tf.Tensor, rate: float, site: str) -> tf.Tensor:
        if self.row_keys is None or rate == 0:
            return values
        return dropout(values, rate, self.row_keys, self.path + site)


def _reshape(values: tf.Tensor, kept_axes: int, last: list[int]) -> tf.Tensor:
    """Reshapes all but the first axes, whose sizes may be unknown until the graph runs."""
    first = [size or tf.shape(values)[axis] for axis, size in enumerate(values.shape[:kept_axes])]
    return tf.reshape(values, first + last)


def dense(scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
    outputs = tf.matmul(
        tf.reshape(inputs, [-1, inputs.shape[-1]]), tf.cast(scope["kernel"], inputs.dtype)
    )
    if (bias := scope.get("bias")) is not None:
        outputs = tf.nn.bias_add(outputs, tf.cast(bias, inputs.dtype))
    rows, length = (inputs.shape[axis] or tf.shape(inputs)[axis] for axis in (0, 1))
    return tf.reshape(outputs, [rows, length, outputs.shape[-1]])


@tf.custom_gradient
def _standardize(inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
    """Zero mean and unit variance. The closed-form gradient takes fewer passes than autodiff's."""
    centred = inputs - tf.reduce_mean(inputs, -1, keepdims=True)
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + NORM_EPSILON)
    outputs = centred * scale

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        along_outputs = tf.reduce_mean(upstream * outputs, -1, keepdims=True)
        mean = tf.reduce_mean(upstream, -1, keepdims=True)
        return (upstream - mean - outputs * along_outputs) * scale

    return outputs, gradient


def layer_norm(scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
    outputs = _standardize(tf.cast(inputs, tf.float32)) * scope["gamma"] + scope["beta"]
    return tf.cast(outputs, inputs.dtype)


def feed_forward(scope: Scope, inputs: tf.Tensor, dropout_rate: float) -> tf.Tensor:
    inner = tf.nn.relu(dense(scope / "inner", inputs))
    return dense(scope / "outer", scope.dropout(inner, dropout_rate, "inner"))


def project_heads(scope: Scope, inputs: tf.Tensor, heads: int) -> tf.Tensor:
    """[rows, length, width] to [rows, heads, length, width / heads]."""
    outputs = dense(scope, inputs)
    return tf.transpose(_reshape(outputs, 2, [heads, outputs.shape[-1] // heads]), [0, 2, 1, 3])


def keys_and_values(scope: Scope, inputs: tf.Tensor, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
    return project_heads(scope / "key", inputs, heads), project_heads(
        scope / "value", inputs, heads
    )


def attention(
    scope: Scope,
    inputs: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    bias: tf.Tensor | None,
    dropout_rate: float,
) -> tf.Tensor:
    """Multi-head attention of `inputs` over projected keys and values; `bias` masks scores."""
    heads, depth = keys.shape[1], keys.shape[3]
    queries = project_heads(scope / "query", inputs, heads) * depth**-0.5
    scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)
    shares = tf.cast(tf.nn.softmax(scores if bias is None else scores + bias), inputs.dtype)
    context = tf.matmul(scope.dropout(shares, dropout_rate, "shares"), values)
    context = _reshape(tf.transpose(context, [0, 2, 1, 3]), 2, [heads * depth])
    return dense(scope / "output", context)


def attention_bias(visible: tf.Tensor) -> tf.Tensor:
    """Turns a [rows, queries, keys] mask into the term that is added to every head's scores."""
    return tf.where(visible[:, None], 0.0, MASKED_SCORE)


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """Position codes in OpenNMT-tf's convention: counted from 1, sines before cosines."""
    half = width // 2
    rates = tf.exp(tf.range(half, dtype=tf.float32) * (-math.log(10000) / max(half - 1, 1)))
    angles = tf.cast(positions + 1, tf.float32)[..., None] * rates
    return tf.concat([tf.sin(angles), tf.cos(angles)], -1)
