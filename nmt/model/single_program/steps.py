"""Dropout, the norm, attention and a frozen kernel's product, each keeping as little as it can.

A gradient takes what it needs again from behind a fence, so that XLA cannot keep it instead.
Sums over a row are fenced too: XLA would search for tiles to fuse them in, which takes most of
the time to compile.
"""

from collections.abc import Callable

import tensorflow as tf

from nmt.model import dropout as hashed
from nmt.model.single_program.fences import fence


def _wide(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, -1, keepdims=True)


class Dropout:
    """One site's. Without `row_keys` it drops nothing."""

    def __init__(self, rate: float, row_keys: tf.Tensor | None, salt: int | tf.Tensor) -> None:
        self.rate, self.row_keys = rate, row_keys if rate else None
        if self.row_keys is not None:  # a kernel with the salt inside would serve one site alone
            (self.salt,) = fence(tf.convert_to_tensor(salt, tf.uint32))

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        return tf.custom_gradient(lambda values: (self.forward(values), self.backward))(values)

    def forward(self, values: tf.Tensor) -> tf.Tensor:
        if self.row_keys is None:
            return values
        return hashed.dropout(values, self.rate, self.row_keys, self.salt)

    def backward(self, upstream: tf.Tensor) -> tf.Tensor:
        if self.row_keys is None:
            return upstream
        upstream, row_keys = fence(upstream, self.row_keys)
        return hashed.dropout(upstream, self.rate, row_keys, self.salt)


def dropped_relu(inputs: tf.Tensor, dropout: Dropout) -> tf.Tensor:
    """Keeps only its result, whose zeros are those of the gradient."""
    factor = 1 if dropout.row_keys is None else 1 / (1 - dropout.rate)

    @tf.custom_gradient
    def relu(inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
        outputs = dropout.forward(tf.nn.relu(inputs))

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            upstream, again = fence(upstream, outputs)
            return tf.where(again > 0, upstream * factor, tf.zeros_like(upstream))

        return outputs, gradient

    return relu(inputs)


def layer_norm(
    inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor | None, epsilon: float
) -> tf.Tensor:
    """Keeps its inputs, and two numbers for each token."""

    def level(values: tf.Tensor) -> tf.Tensor:
        return tf.zeros([]) if beta is None else _mean(values)

    def over_tokens(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_wide(values), list(range(values.shape.rank - 1)))

    @tf.custom_gradient
    def norm(inputs: tf.Tensor, gamma: tf.Tensor, *beta: tf.Tensor) -> tuple[tf.Tensor, object]:
        mean, square = fence(level(_wide(inputs)), _mean(tf.square(_wide(inputs))))
        scale = tf.math.rsqrt(tf.maximum(square - tf.square(mean), 0) + epsilon)

        def unit(values: tf.Tensor) -> tf.Tensor:
            return (_wide(values) - mean) * scale

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            upstream, again = fence(upstream, inputs)
            d_unit, d_beta = _wide(upstream) * gamma, [over_tokens(upstream) for _ in beta]
            sums = _mean(d_unit * unit(again)), level(d_unit)
            upstream, again, along, across = fence(upstream, again, *sums)
            d_inputs = (_wide(upstream) * gamma - across - unit(again) * along) * scale
            # XLA writes gamma's terms out in any case, so they may as well be narrow.
            (terms,) = fence(tf.cast(_wide(upstream) * unit(again), inputs.dtype))
            return tf.cast(d_inputs, inputs.dtype), over_tokens(terms), *d_beta

        return tf.cast(sum(beta, unit(inputs) * gamma), inputs.dtype), gradient

    return norm(inputs, *(tf.convert_to_tensor(w) for w in (gamma, beta) if w is not None))


def attend(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    mask: tf.Tensor,
    terms: tf.Tensor | None,
    dropout: Dropout,
) -> tf.Tensor:
    """`mask` and the learned `terms` are added to the scores. Keeps two tensors of their size."""

    @tf.custom_gradient
    def attention(*inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
        queries, keys, values, *terms = inputs
        products = tf.matmul(queries, keys, transpose_b=True)

        def scores(products: tf.Tensor) -> tf.Tensor:
            return sum(terms, _wide(products)) + mask

        largest, products = fence(tf.reduce_max(scores(products), -1, True), products)
        total = tf.reduce_sum(tf.exp(scores(products) - largest), -1, True)
        total, products = fence(total, products)

        def shares(products: tf.Tensor) -> tf.Tensor:
            return tf.exp(scores(products) - largest) / total

        used = tf.cast(dropout.forward(shares(products)), values.dtype)
        context = tf.matmul(used, values)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            # Softmax's sum of share * d_share over the keys, taken over the smaller context.
            mean = tf.reduce_sum(_wide(upstream) * _wide(context), -1, True)
            d_used, again, mean = fence(
                tf.matmul(upstream, values, transpose_b=True), products, mean
            )
            d_scores = shares(again) * (_wide(dropout.backward(d_used)) - mean)
            d_scores = tf.cast(d_scores, values.dtype)
            return (
                tf.matmul(d_scores, keys),
                tf.matmul(d_scores, queries, transpose_a=True),
                tf.matmul(used, upstream, transpose_a=True),
                *(tf.reshape(tf.reduce_sum(_wide(d_scores), 0), term.shape) for term in terms),
            )

        return context, gradient

    return attention(queries, keys, values, *([] if terms is None else [terms]))


def frozen_product(
    inputs: tf.Tensor, held: tf.Tensor, widen: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """`inputs` times `widen(held)`, a copy that lasts only as long as each pass's product."""

    def times(values: tf.Tensor, transposed: bool) -> tf.Tensor:
        values, kernel = fence(values, held)
        return tf.matmul(values, widen(kernel), transpose_b=transposed)

    return tf.custom_gradient(lambda x: (times(x, False), lambda up: times(up, True)))(inputs)
