"""`chunked_cross_entropy` in few large chunks, since each moves the whole matrix's gradient."""

from functools import partial

import tensorflow as tf

from nmt.model.by_logits import smoothed, summed_loss
from nmt.model.layout import _whole_loss_chunk
from nmt.model.loss import _Rows
from nmt.model.single_program.fences import fence


def cross_entropy(
    states: tf.Tensor,
    matrix: tf.Tensor,
    bias: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    label_smoothing: float,
    train_matrix: bool,
    rows: _Rows = None,
) -> tf.Tensor:
    size = _whole_loss_chunk(matrix.shape[0], states.shape[0])
    objective = partial(_loss_and_gradient, smoothing=label_smoothing)
    return summed_loss(
        objective, states, matrix, bias, labels, weights, size, train_matrix, rows=rows
    )


def _loss_and_gradient(
    products: tf.Tensor, bias: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor, smoothing: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Reads the logits three times, and writes nothing of their size but the gradient."""

    def logits() -> tf.Tensor:
        return tf.cast(products, tf.float32) + bias

    def wanted() -> tf.Tensor:
        return smoothed(labels, bias.shape[0], smoothing)

    sums = tf.reduce_max(logits(), -1, True), tf.reduce_sum(wanted() * logits(), -1, True)
    products, labels, largest, expected = fence(products, labels, *sums)
    products, partition = fence(products, tf.reduce_sum(tf.exp(logits() - largest), -1, True))
    losses = largest - expected + tf.math.log(partition)
    d_logits = weights[:, None] * (tf.exp(logits() - largest) / partition - wanted())
    return tf.reduce_sum(losses[:, 0] * weights), d_logits
