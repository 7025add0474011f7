"""What training minimises: cross-entropy with label smoothing, R-Drop and guided alignment.

Every loss is a weighted sum over labels, so that those of micro-batches add up.
"""

from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from nmt.batching.batch import Batch
from nmt.config.schema import ParamsConfig
from nmt.model.memory import loss_chunk_size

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


class Labels(NamedTuple):
    ids: Tensor  # [tokens]
    weights: Tensor  # [tokens]


class OutputLayer(NamedTuple):
    matrix: Tensor  # [vocabulary, width]
    bias: Tensor  # [vocabulary]
    is_trained: bool = True  # whether the matrix needs a gradient
    # Rows that train although the matrix is frozen. The matrix already holds their values.
    added_ids: tuple[int, ...] = ()
    added_rows: Tensor | None = None  # [ids, width]

    def logits(self, states: Tensor) -> Tensor:
        """[tokens, width] to float32 [tokens, vocabulary]."""
        products = tf.matmul(states, tf.cast(self.matrix, states.dtype), transpose_b=True)
        return tf.cast(products, tf.float32) + self.bias

    def log_probs(self, states: Tensor, labels: Tensor) -> Tensor:
        """The log-probability of each of `labels` [tokens], with one chunk's logits at a time."""
        tokens, size = tf.shape(labels)[0], loss_chunk_size(self.matrix.shape[0])

        def add_chunk(index: Tensor, found: tf.TensorArray) -> tuple[Tensor, tf.TensorArray]:
            chunk = slice(index * size, (index + 1) * size)
            logits = self.logits(states[chunk])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[chunk], logits)
            return index + 1, found.write(index, -losses)

        found = tf.TensorArray(tf.float32, size=(tokens + size - 1) // size, infer_shape=False)
        _, found = tf.while_loop(
            lambda index, _: index * size < tokens, add_chunk, (0, found), parallel_iterations=1
        )
        return found.concat()


def smoothed_labels(labels: Tensor, vocabulary: int, smoothing: float) -> Tensor:
    """[tokens, vocabulary]: 1 - `smoothing` for the label, and the rest spread over the others."""
    is_label = tf.equal(tf.range(vocabulary), labels[..., None])
    return tf.where(is_label, 1.0 - smoothing, smoothing / (vocabulary - 1))


def with_second_pass(batch: Batch) -> Batch:
    """For R-Drop (Liang et al., 2021): all the rows, then all of them again with other masks."""
    second = batch._replace(row_keys=batch.row_keys ^ tf.constant(_SECOND_PASS, tf.uint32))
    return tf.nest.map_structure(lambda *both: tf.concat(both, 0), batch, second)


def label_loss(logits: Tensor, labels: Labels, objective: Objective) -> Tensor:
    """The loss of `logits` [tokens, vocabulary], which the kernels compute in faster ways.

    With R-Drop, the second half of the tokens is the second pass. The loss is then half the
    paper's, so that it is the usual one where the passes agree.
    """
    log_probs = tf.nn.log_softmax(logits)
    targets = smoothed_labels(labels.ids, logits.shape[1], objective.label_smoothing)
    losses = -tf.reduce_sum(targets * log_probs, -1)
    if objective.rdrop:
        other_pass = tf.concat(tf.split(log_probs, 2)[::-1], 0)
        divergence = tf.reduce_sum(tf.exp(log_probs) * (log_probs - other_pass), -1)
        losses = (losses + objective.rdrop / 2 * divergence) / 2
    return tf.reduce_sum(losses * labels.weights)


def alignment_loss(
    scores: Tensor, mask: Tensor, links: Tensor, weights: Tensor, kind: str
) -> Tensor:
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
