"""Guided alignment (Chen et al., 2016): one head's attention is drawn towards given links."""

from typing import NamedTuple

import tensorflow as tf


class Guidance(NamedTuple):
    kind: str  # ce or mse
    weight: float


def alignment_loss(
    scores: tf.Tensor, bias: tf.Tensor, links: tf.Tensor, weights: tf.Tensor, kind: str
) -> tf.Tensor:
    """Summed over the labels that have a link, each times its weight.

    The first three are [rows, target, source]. `bias` is 0 within a pair, and masks the rest.
    """
    if kind == "ce":
        losses = -tf.reduce_sum(links * tf.nn.log_softmax(scores + bias), -1)
    else:
        # The mean is over the pair's own source: a row's length would depend on the packing.
        length = tf.reduce_sum(tf.cast(tf.equal(bias, 0), tf.float32), -1)
        errors = tf.reduce_sum(tf.square(links - tf.nn.softmax(scores + bias)), -1)
        losses = tf.where(tf.reduce_any(links > 0, -1), errors / tf.maximum(length, 1), 0.0)
    return tf.reduce_sum(losses * weights)
