"""What training minimises: cross-entropy with label smoothing, R-Drop and guided alignment.

Every loss is a weighted sum over labels, so that those of micro-batches add up.
"""

from typing import NamedTuple

import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.config.schema import ParamsConfig

_SECOND_PASS = 0x5BD1E995  # turns a row's dropout key into that of its second pass


class Objective(NamedTuple):
    label_smoothing: float = 0
    rdrop: float = 0  # the weight of the two passes' divergence; 0 makes one pass
    alignment_type: str | None = None  # ce or mse
    alignment_weight: float = 1

    @classmethod
    def of(cls, params: ParamsConfig) -> "Objective":
        alignment = params.guided_alignment_type, params.guided_alignment_weight
        return cls(params.label_smoothing, params.rdrop, *alignment)


def smoothed_labels(labels: tf.Tensor, vocabulary: int, smoothing: float) -> tf.Tensor:
    """[tokens, vocabulary]: 1 - `smoothing` for the label, and the rest spread over the others."""
    is_label = tf.equal(tf.range(vocabulary), labels[..., None])
    return tf.where(is_label, 1.0 - smoothing, smoothing / (vocabulary - 1))


def with_second_pass(batch: Batch) -> Batch:
    """For R-Drop (Liang et al., 2021): all the rows, then all of them again with other masks."""
    second = batch._replace(row_keys=batch.row_keys ^ tf.constant(_SECOND_PASS, tf.uint32))
    return tf.nest.map_structure(lambda *both: tf.concat(both, 0), batch, second)


def label_loss(
    logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor, objective: Objective
) -> tf.Tensor:
    """The loss of `logits` [tokens, vocabulary], which the kernels compute in faster ways.

    With R-Drop, the second half of the tokens is the second pass. The loss is then half the
    paper's, so that it is the usual one where the passes agree.
    """
    log_probs = tf.nn.log_softmax(logits)
    targets = smoothed_labels(labels, logits.shape[1], objective.label_smoothing)
    losses = -tf.reduce_sum(targets * log_probs, -1)
    if objective.rdrop:
        other_pass = tf.concat(tf.split(log_probs, 2)[::-1], 0)
        divergence = tf.reduce_sum(tf.exp(log_probs) * (log_probs - other_pass), -1)
        losses = (losses + objective.rdrop / 2 * divergence) / 2
    return tf.reduce_sum(losses * weights)


def alignment_loss(
    scores: tf.Tensor, mask: tf.Tensor, links: tf.Tensor, weights: tf.Tensor, kind: str
) -> tf.Tensor:
    """Guided alignment (Chen et al., 2016): how far one head's attention is from given `links`.

    The first three are [rows, target, source]; `mask` is 0 within a pair. Labels without a link
    add nothing.
    """
    if kind == "ce":
        losses = -tf.reduce_sum(links * tf.nn.log_softmax(scores + mask), -1)
    else:
        # The mean is over the pair's own source: a row's length would depend on the packing.
        length = tf.reduce_sum(tf.cast(tf.equal(mask, 0), tf.float32), -1)
        errors = tf.reduce_sum(tf.square(links - tf.nn.softmax(scores + mask)), -1)
        losses = tf.where(tf.reduce_any(links > 0, -1), errors / tf.maximum(length, 1), 0.0)
    return tf.reduce_sum(losses * weights)
