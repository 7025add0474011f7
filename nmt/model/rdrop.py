"""R-Drop (Liang et al., 2021): each row runs twice with other masks, and the two must agree."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.model.by_logits import smoothed, summed_loss
from nmt.model.layout import _whole_loss_chunk, loss_chunk_size
from nmt.model.loss import _chunks, _Rows

_SECOND_PASS = 0x5BD1E995  # turns a row's key into its twin's


def with_twins(batch: Batch) -> Batch:
    """All the rows, and then all of them again. A twin's masks follow from its row's."""
    twins = batch._replace(row_keys=batch.row_keys ^ tf.constant(_SECOND_PASS, tf.uint32))
    return tf.nest.map_structure(lambda *both: tf.concat(both, 0), batch, twins)


def rdrop_loss(
    states: tf.Tensor,
    matrix: tf.Tensor,
    bias: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    label_smoothing: float,
    train_matrix: bool,
    *,
    alpha: float,
    is_whole: bool,
    product: Callable[..., tf.Tensor] = tf.matmul,
    rows: _Rows = None,
) -> tf.Tensor:
    """Half the paper's loss, so that it is the usual one where the twins agree."""
    tokens, vocabulary = states.shape[0], matrix.shape[0]
    if is_whole:
        half = _whole_loss_chunk(vocabulary, tokens) // 2
    else:
        half = -(-tokens // (2 * -(-tokens // loss_chunk_size(vocabulary))))

    def paired(values: tf.Tensor) -> tf.Tensor:
        """In each chunk, the second half holds the twins of the first."""
        chunks = tf.concat([_chunks(side, half) for side in tf.split(values, 2)], 1)
        return tf.reshape(chunks, [-1, *values.shape[1:]])

    objective = partial(_loss_and_gradient, smoothing=label_smoothing, alpha=alpha)
    inputs = paired(states), matrix, bias, paired(labels), paired(weights)
    return summed_loss(objective, *inputs, 2 * half, train_matrix, not is_whole, product, rows)


def _loss_and_gradient(
    products: tf.Tensor,
    bias: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    smoothing: float,
    alpha: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """KL(p‖q) + KL(q‖p) is the sum of (p - q) times the logits' gap: the partitions cancel."""

    def twins(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.reshape(values, [2, -1, values.shape[1]])[::-1], values.shape)

    products, vocabulary = tf.cast(products, tf.float32), bias.shape[0]
    largest = tf.reduce_max(products, -1, True) + tf.reduce_max(bias)  # a bound serves as well
    exps, gaps = tf.exp(products + bias - largest), products - twins(products)
    partition = tf.reduce_sum(exps, -1, True)
    shares, wanted = exps / partition, smoothed(labels, vocabulary, smoothing)
    mean_gap = tf.reduce_sum(exps * gaps, -1, True) / partition
    other = smoothing / (vocabulary - 1)
    at_label = tf.gather(products, labels, batch_dims=1) + tf.gather(bias, labels)
    in_all = tf.reduce_sum(products, -1) + tf.reduce_sum(bias)
    expected = (1 - smoothing - other) * at_label + other * in_all
    losses = (largest + tf.math.log(partition) + alpha / 2 * mean_gap)[:, 0] - expected
    d_logits = shares - wanted + alpha / 2 * (shares - twins(shares) + shares * (gaps - mean_gap))
    return tf.reduce_sum(losses * weights) / 2, weights[:, None] / 2 * d_logits
