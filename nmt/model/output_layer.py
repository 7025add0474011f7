"""The layer that turns the decoder's states into a score for each token of the vocabulary."""

from typing import NamedTuple

import tensorflow as tf

from nmt.model.memory import loss_chunk_size


class OutputLayer(NamedTuple):
    matrix: tf.Tensor  # [vocabulary, width]
    bias: tf.Tensor  # [vocabulary]
    is_trained: bool = True  # whether the matrix needs a gradient
    # Rows that train although the matrix is frozen. The matrix already holds their values.
    added_ids: tuple[int, ...] = ()
    added_rows: tf.Tensor | None = None  # [ids, width]

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        """[tokens, width] to float32 [tokens, vocabulary]."""
        products = tf.matmul(states, tf.cast(self.matrix, states.dtype), transpose_b=True)
        return tf.cast(products, tf.float32) + self.bias

    def log_probs(self, states: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """The log-probability of each of `labels` [tokens], with one chunk's logits at a time."""
        tokens, size = tf.shape(labels)[0], loss_chunk_size(self.matrix.shape[0])

        def add_chunk(index: tf.Tensor, found: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            chunk = slice(index * size, (index + 1) * size)
            logits = self.logits(states[chunk])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[chunk], logits)
            return index + 1, found.write(index, -losses)

        found = tf.TensorArray(tf.float32, size=(tokens + size - 1) // size, infer_shape=False)
        _, found = tf.while_loop(
            lambda index, _: index * size < tokens, add_chunk, (0, found), parallel_iterations=1
        )
        return found.concat()
