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
    return _affine(inputs, scope["kernel"], scope.get("bias"))


def _affine(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    outputs = tf.matmul(tf.reshape(inputs, [-1, inputs.shape[-1]]), tf.cast(kernel, inputs.dtype))
    if bias is not None:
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


def project_together(
    scope: Scope, names: list[str], inputs: tf.Tensor, heads: int
) -> list[tf.Tensor]:
    """`project_heads` for each name, as one product: worth joining the kernels for many tokens."""
    width = inputs.shape[-1]
    kernel = tf.concat([(scope / name)["kernel"] for name in names], 1)
    biases = [(scope / name).get("bias") for name in names]
    bias = tf.concat([tf.zeros([width]) if bias is None else bias for bias in biases], 0)
    outputs = _reshape(_affine(inputs, kernel, bias), 2, [len(names), heads, width // heads])
    return tf.unstack(tf.transpose(outputs, [2, 0, 3, 1, 4]))


def attention(
    scope: Scope,
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    bias: tf.Tensor | None,
    dropout_rate: float,
) -> tf.Tensor:
    """Multi-head attention over projected heads; `bias` masks the scores."""
    heads, depth = keys.shape[1], keys.shape[3]

    def dropped(shares: tf.Tensor) -> tf.Tensor:
        return scope.dropout(shares, dropout_rate, "shares")

    @tf.custom_gradient
    def attend(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, object]:
        scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)
        shares = tf.nn.softmax(scores if bias is None else scores + bias)
        used = tf.cast(dropped(shares), values.dtype)
        context = tf.matmul(used, values)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            d_shares = dropped(tf.cast(tf.matmul(upstream, values, transpose_b=True), tf.float32))
            # Softmax's sum of share * d_share over the keys, taken over the smaller context.
            mean = tf.reduce_sum(
                tf.cast(upstream, tf.float32) * tf.cast(context, tf.float32), -1, True
            )
            d_scores = tf.cast(shares * (d_shares - mean), values.dtype)
            return (
                tf.matmul(d_scores, keys),
                tf.matmul(d_scores, queries, transpose_a=True),
                tf.matmul(used, upstream, transpose_a=True),
            )

        return context, gradient

    context = tf.transpose(attend(queries * depth**-0.5, keys, values), [0, 2, 1, 3])
    return dense(scope / "output", _reshape(context, 2, [heads * depth]))


def attention_bias(visible: tf.Tensor) -> tf.Tensor:
    """Turns a [rows, queries, keys] mask into the term that is added to every head's scores."""
    return tf.where(visible[:, None], 0.0, MASKED_SCORE)


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """Position codes in OpenNMT-tf's convention: counted from 1, sines before cosines."""
    half = width // 2
    rates = tf.exp(tf.range(half, dtype=tf.float32) * (-math.log(10000) / max(half - 1, 1)))
    angles = tf.cast(positions + 1, tf.float32)[..., None] * rates
    return tf.concat([tf.sin(angles), tf.cos(angles)], -1)
