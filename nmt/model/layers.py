"""The Transformer's building blocks, as functions of a `Scope` of named weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import tensorflow as tf

from nmt.model import rounded
from nmt.model.dropout import dropout, site_salt
from nmt.model.positions import distances
from nmt.model.positions import sinusoids as sinusoids
from nmt.model.quantization import SCALE
from nmt.model.single_program import steps
from nmt.model.single_program.fences import run_twice

NORM_EPSILON = 1e-6
MASKED_SCORE = -1e9
ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "gelu": tf.nn.gelu,
    "gelu_tanh": partial(tf.nn.gelu, approximate=True),
    "swish": lambda values: values * tf.sigmoid(values),
}


@dataclass(frozen=True)
class Scope:
    """A place in the model: `scope / "query"` goes deeper, `scope["kernel"]` is a weight."""

    weights: Mapping[str, tf.Tensor]
    path: str = ""
    row_keys: tf.Tensor | None = None  # None turns dropout off
    adapter_scale: float = 1
    salt: Callable[[str], int | tf.Tensor] = site_salt
    _is_whole: bool = False  # in a step that XLA compiles as one program
    _is_rounded: bool = False  # whether products with kernels round their sides to bfloat16

    def __truediv__(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def __getitem__(self, name: str) -> tf.Tensor:
        return self.weights[self.path + name]

    def get(self, name: str) -> tf.Tensor | None:
        return self.weights.get(self.path + name)

    def own_weights(self) -> dict[str, tf.Tensor]:
        """Those at or below this place, by their full names."""
        return {name: w for name, w in self.weights.items() if name.startswith(self.path)}

    def dropout(self, values: tf.Tensor, rate: float, site: str) -> tf.Tensor:
        if self.row_keys is None or rate == 0:
            return values
        if self._is_whole:
            return self._whole_dropout(rate, site)(values)
        return dropout(values, rate, self.row_keys, self.salt(self.path + site))

    def _whole_dropout(self, rate: float, site: str) -> steps.Dropout:
        return steps.Dropout(rate, self.row_keys, self.salt(self.path + site))


def _widened(held: tf.Tensor, scales: tf.Tensor | None, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(held if scales is None else tf.cast(held, tf.float32) * scales, dtype)


def length(values: tf.Tensor, axis: int) -> tf.Tensor | int:
    """A number where it is known before the graph runs."""
    return values.shape[axis] or tf.shape(values)[axis]


def _reshape(values: tf.Tensor, kept_axes: int, last: list[int]) -> tf.Tensor:
    """Reshapes all but the first axes, whose sizes may be unknown until the graph runs."""
    return tf.reshape(values, [length(values, axis) for axis in range(kept_axes)] + last)


def dense(scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
    product = partial(_frozen_product if _widens_late(scope) else _product, scope)
    outputs = _affine(inputs, scope["kernel"], scope.get("bias"), product)
    if (down := scope.get("lora_a")) is None:
        return outputs
    up = scope["lora_b"] * scope.adapter_scale
    product = partial(_product, scope)
    return outputs + _affine(_affine(inputs, down, None, product), up, None, product)


def _widens_late(scope: Scope) -> bool:
    """Whether the kernel is frozen, and a copy of it in the inputs' type must not be kept."""
    kernel = scope["kernel"]
    return kernel.dtype != tf.float32 or scope._is_whole and not getattr(kernel, "trainable", True)


def _product(scope: Scope, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    if scope._is_rounded:
        return rounded.kernel_product(inputs, kernel)
    return tf.matmul(inputs, tf.cast(kernel, inputs.dtype))


def _frozen_product(scope: Scope, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    held, scales = tf.convert_to_tensor(kernel), scope.get("kernel" + SCALE)
    scales = None if scales is None else tf.convert_to_tensor(scales)
    widen = partial(_widened, scales=scales, dtype=inputs.dtype)
    if scope._is_whole:
        return steps.frozen_product(inputs, held, widen)
    with tf.control_dependencies([inputs]):  # or a graph would widen all kernels at its start
        return _product(scope, inputs, widen(held))


def _affine(
    inputs: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor | None,
    product: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    outputs = product(tf.reshape(inputs, [-1, inputs.shape[-1]]), kernel)
    if bias is not None:
        outputs = tf.nn.bias_add(outputs, tf.cast(bias, inputs.dtype))
    return tf.reshape(outputs, [length(inputs, 0), length(inputs, 1), outputs.shape[-1]])


def _standardize(inputs: tf.Tensor, epsilon: float, centre: bool) -> tf.Tensor:
    """Unit mean square. The closed-form gradient takes fewer passes than autodiff's."""

    def centred(values: tf.Tensor) -> tf.Tensor:
        return values - tf.reduce_mean(values, -1, keepdims=True) if centre else values

    @tf.custom_gradient
    def standardize(inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
        inputs = centred(inputs)
        scale = tf.math.rsqrt(tf.reduce_mean(tf.square(inputs), -1, keepdims=True) + epsilon)
        outputs = inputs * scale

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            along_outputs = tf.reduce_mean(upstream * outputs, -1, keepdims=True)
            return (centred(upstream) - outputs * along_outputs) * scale

        return outputs, gradient

    return standardize(inputs)


def layer_norm(scope: Scope, inputs: tf.Tensor, epsilon: float = NORM_EPSILON) -> tf.Tensor:
    """Without a `beta` it is RMS norm, which takes no mean away."""
    beta = scope.get("beta")
    if scope._is_whole:
        return steps.layer_norm(inputs, scope["gamma"], beta, epsilon)
    outputs = _standardize(tf.cast(inputs, tf.float32), epsilon, beta is not None) * scope["gamma"]
    return tf.cast(outputs if beta is None else outputs + beta, inputs.dtype)


def unit_heads(scope: Scope, heads: tf.Tensor, epsilon: float) -> tf.Tensor:
    if scope._is_whole:
        return steps.layer_norm(heads, tf.ones(heads.shape[-1]), None, epsilon)
    return tf.cast(_standardize(tf.cast(heads, tf.float32), epsilon, False), heads.dtype)


def rotated(heads: tf.Tensor, rotations: tf.Tensor) -> tf.Tensor:
    """Turns each pair of one element from a head's first half and one from its second."""
    cosines, sines = tf.unstack(rotations)

    def turn(values: tf.Tensor, sines: tf.Tensor) -> tf.Tensor:
        first, second = tf.split(tf.cast(values, tf.float32), 2, -1)
        turned = [first * cosines - second * sines, second * cosines + first * sines]
        return tf.cast(tf.concat(turned, -1), values.dtype)

    return tf.custom_gradient(lambda x: (turn(x, sines), lambda upstream: turn(upstream, -sines)))(
        heads
    )


def feed_forward(
    scope: Scope, inputs: tf.Tensor, dropout_rate: float, activation: str = "relu"
) -> tf.Tensor:
    def activated(inner: tf.Tensor, *gates: tf.Tensor) -> tf.Tensor:
        inner = math.prod(gates, start=ACTIVATIONS[activation](inner))
        return scope.dropout(inner, dropout_rate, "inner")

    names = ["inner", *["linear"] * (scope.get("linear/kernel") is not None)]
    inners = [dense(scope / name, inputs) for name in names]
    if not scope._is_whole:
        inner = activated(*inners)
    elif activation == "relu" and len(inners) == 1:
        inner = steps.dropped_relu(inners[0], scope._whole_dropout(dropout_rate, "inner"))
    else:
        inner = run_twice(activated, *inners)
    return dense(scope / "outer", inner)


def project_heads(scope: Scope, inputs: tf.Tensor, heads: int) -> tf.Tensor:
    """[rows, length, width] to [rows, heads, length, width / heads]."""
    outputs = dense(scope, inputs)
    return tf.transpose(_reshape(outputs, 2, [heads, outputs.shape[-1] // heads]), [0, 2, 1, 3])


def project_together(
    scope: Scope, names: list[str], inputs: tf.Tensor, heads: int
) -> list[tf.Tensor]:
    """`project_heads` for each name, as one product: worth joining the kernels for many tokens."""
    if any((scope / n).get("lora_a") is not None or _widens_late(scope / n) for n in names):
        return [project_heads(scope / name, inputs, heads) for name in names]
    kernel = tf.concat([(scope / name)["kernel"] for name in names], 1)
    width = kernel.shape[1] // len(names)
    biases = [(scope / name).get("bias") for name in names]
    bias = tf.concat([tf.zeros([width]) if bias is None else bias for bias in biases], 0)
    outputs = _affine(inputs, kernel, bias, partial(_product, scope))
    outputs = _reshape(outputs, 2, [len(names), heads, width // heads])
    return tf.unstack(tf.transpose(outputs, [2, 0, 3, 1, 4]))


def attention(
    scope: Scope,
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    bias: tf.Tensor | None,
    dropout_rate: float,
    scale_queries: bool = True,
    position_bias: tf.Tensor | None = None,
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

    if scale_queries:
        queries *= depth**-0.5
    is_relative = scope.get("relative/keys") is not None
    if scope._is_whole and not is_relative:
        dropping = scope._whole_dropout(dropout_rate, "shares")
        context = steps.attend(queries, keys, values, bias, position_bias, dropping)
    elif position_bias is None and not is_relative:
        context = attend(queries, keys, values)
    else:
        terms = [term for term in (bias, position_bias) if term is not None]
        context = _attend_by_distance(scope, queries, keys, values, terms, dropped)
    return dense(
        scope / "output", _reshape(tf.transpose(context, [0, 2, 1, 3]), 2, [heads * depth])
    )


def _attend_by_distance(
    scope: Scope,
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    terms: list[tf.Tensor],
    dropped: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Attention with learned `terms` on the scores, or with Shaw's vectors for each distance."""
    scores = tf.matmul(queries, keys, transpose_b=True)
    if is_relative := (table := scope.get("relative/keys")) is not None:
        places = distances(length(queries, 2), length(keys, 2), table.shape[0] // 2)
        key_offsets, value_offsets = (
            tf.gather(tf.cast(scope[f"relative/{part}"], queries.dtype), places)
            for part in ("keys", "values")
        )
        scores += tf.einsum("rhqd,qkd->rhqk", queries, key_offsets)
    shares = tf.cast(dropped(tf.nn.softmax(sum(terms, tf.cast(scores, tf.float32)))), values.dtype)
    context = tf.matmul(shares, values)
    return context + tf.einsum("rhqk,qkd->rhqd", shares, value_offsets) if is_relative else context


def attention_bias(visible: tf.Tensor) -> tf.Tensor:
    """Turns a [rows, queries, keys] mask into the term that is added to every head's scores."""
    return tf.where(visible[:, None], 0.0, MASKED_SCORE)
