"""A loss whose gradient is formed chunk by chunk, from the gradient of each chunk's logits."""

from collections.abc import Callable

import tensorflow as tf

from nmt.model.loss import _chunks, _Rows

# (a chunk's products with the matrix, the bias, its labels, their weights) to their summed loss
# and its gradient in the logits.
Objective = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def summed_loss(
    objective: Objective,
    states: tf.Tensor,
    matrix: tf.Tensor,
    bias: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    size: int,
    train_matrix: bool,
    by_columns: bool = False,
    product: Callable[..., tf.Tensor] = tf.matmul,
    rows: _Rows = None,
) -> tf.Tensor:
    """`by_columns` suits XLA's fast product on a CPU, which takes no transposed left side."""
    (tokens, width), vocabulary = states.shape, matrix.shape[0]
    count = -(-tokens // size)
    # Tensor cores take eights. Left to XLA, each chunk would pad a second copy of the matrix.
    spare = 0 if states.dtype == tf.float32 else -vocabulary % 8

    @tf.custom_gradient
    def loss(
        states: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor, *own: tf.Tensor
    ) -> tuple[tf.Tensor, object]:
        cast_matrix = tf.pad(tf.cast(matrix, states.dtype), [[0, spare], [0, 0]])
        inputs = [_chunks(values, size) for values in (states, labels, weights)]
        columns = tf.transpose(inputs[0], [0, 2, 1]) if by_columns else None

        def add_chunk(index: tf.Tensor, d_states: tf.TensorArray, *sums: tf.Tensor) -> tuple:
            chunk, label, weight = (tf.gather(values, index) for values in inputs)
            products = product(chunk, cast_matrix, transpose_b=True)[:, :vocabulary]
            total, d_logits = objective(products, bias, label, weight)
            terms = [total, tf.reduce_sum(d_logits, 0)]
            d_logits = tf.pad(tf.cast(d_logits, chunk.dtype), [[0, 0], [0, spare]])
            if train_matrix and by_columns:
                terms.append(tf.cast(product(tf.gather(columns, index), d_logits), tf.float32))
            elif train_matrix:
                terms.append(tf.cast(tf.matmul(d_logits, chunk, transpose_a=True), tf.float32))
            elif rows:
                picked = tf.gather(d_logits, rows[0], axis=1)
                terms.append(tf.cast(tf.matmul(picked, chunk, transpose_a=True), tf.float32))
            d_states = d_states.write(index, product(d_logits, cast_matrix))
            return index + 1, d_states, *(a + b for a, b in zip(sums, terms, strict=True))

        shape = cast_matrix.shape[::-1] if by_columns else cast_matrix.shape
        sums = [tf.zeros([]), tf.zeros(bias.shape), *[tf.zeros(shape)] * train_matrix]
        sums += [tf.zeros(values.shape) for values in own]
        _, d_states, total, d_bias, *d_matrix = tf.while_loop(
            lambda index, *_: index < count,
            add_chunk,
            (0, tf.TensorArray(states.dtype, count, element_shape=[size, width]), *sums),
            parallel_iterations=1,
            maximum_iterations=count,
        )
        d_states = tf.reshape(d_states.stack(), [-1, width])[:tokens]
        if train_matrix and by_columns:
            d_matrix = [tf.transpose(d_matrix[0])]

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
            return (
                tf.cast(upstream * tf.cast(d_states, tf.float32), states.dtype),
                upstream * d_matrix[0][:vocabulary] if train_matrix else None,
                upstream * d_bias,
                *([upstream * d_matrix[0]] if rows else []),
            )

        return total, gradient

    return loss(states, tf.convert_to_tensor(matrix), tf.convert_to_tensor(bias), *(rows or ())[1:])


def smoothed(labels: tf.Tensor, vocabulary: int, smoothing: float) -> tf.Tensor:
    """The distribution that each label asks for."""
    is_label = tf.equal(tf.range(vocabulary), labels[..., None])
    return tf.where(is_label, 1.0 - smoothing, smoothing / (vocabulary - 1))
