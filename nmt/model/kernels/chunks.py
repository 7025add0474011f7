"""The loss over the output layer, a chunk of tokens at a time.

Each chunk's gradient is formed in the forward pass, while its logits are at hand. So no logits are
kept for the backward pass, and no one-hot labels are stored.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow import Tensor

from nmt.model.objectives import Labels, Objective, OutputLayer, smoothed_labels

# From the upstream gradient to those of the states, the matrix, the bias and the added rows.
Gradients = Callable[[Tensor], tuple[Tensor | None, ...]]
# From a chunk's products with the matrix [size, vocabulary], the bias, the chunk's labels and their
# weights, to its summed loss and the gradient of its logits.
ChunkLoss = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
Matmul = Callable[..., Tensor]


def split(values: Tensor, size: int) -> Tensor:
    """[tokens, ...] to [chunks, size, ...], padded with zeros."""
    padding = [[0, -values.shape[0] % size]] + [[0, 0]] * (values.shape.rank - 1)
    return tf.reshape(tf.pad(values, padding), [-1, size, *values.shape[1:]])


def scan(
    step: Callable[..., tuple[Tensor, Sequence[Tensor]]],
    chunks: Sequence[Tensor],
    result: tf.TensorSpec,
    sum_shapes: Sequence[Sequence[int]],
) -> tuple[Tensor, Sequence[Tensor]]:
    """Calls `step` with one chunk of each of `chunks` at a time.

    It returns a `result` [size, n] and a float32 term for each of `sum_shapes`. This returns the
    results joined, [chunks * size, n], and the sums of the terms.
    """
    count = chunks[0].shape[0]

    def add_chunk(index: Tensor, results: tf.TensorArray, *sums: Tensor) -> tuple:
        found, terms = step(*(tf.gather(values, index) for values in chunks))
        new_sums = [total + term for total, term in zip(sums, terms, strict=True)]
        return index + 1, results.write(index, found), *new_sums

    results = tf.TensorArray(result.dtype, count, element_shape=result.shape)
    _, results, *sums = tf.while_loop(
        lambda index, *_: index < count,
        add_chunk,
        (0, results, *map(tf.zeros, sum_shapes)),
        parallel_iterations=1,
        maximum_iterations=count,
    )
    return tf.reshape(results.stack(), [-1, result.shape[1]]), sums


def with_gradients(forward: Callable[..., tuple[Tensor, Gradients]]) -> Callable[..., Tensor]:
    """Makes a differentiable loss of `forward(states, layer, ...)`, which returns its gradients."""

    def loss(states: Tensor, layer: OutputLayer, *others: object) -> Tensor:
        inputs = [states, tf.convert_to_tensor(layer.matrix), tf.convert_to_tensor(layer.bias)]
        if layer.added_ids:
            inputs.append(layer.added_rows)

        @tf.custom_gradient
        def of_tensors(states: Tensor, matrix: Tensor, bias: Tensor, *_: Tensor) -> tuple:
            total, gradients = forward(states, layer._replace(matrix=matrix, bias=bias), *others)
            return total, lambda upstream: gradients(upstream)[: len(inputs)]

        return of_tensors(*inputs)

    return loss


@with_gradients
def chunked_loss(
    states: Tensor,
    layer: OutputLayer,
    labels: Labels,
    chunk_loss: ChunkLoss,
    size: int,
    matmul: Matmul = tf.matmul,
    transposed_sums: bool = False,
) -> tuple[Tensor, Gradients]:
    """The sum of `chunk_loss` over chunks of `size` of the `states` [tokens, width].

    With `transposed_sums`, the matrix's gradient is summed as [width, vocabulary]: XLA's fast
    product on a CPU takes no transposed left side.
    """
    (tokens, width), vocabulary = states.shape, layer.matrix.shape[0]
    # Tensor cores take multiples of 8. Left to XLA, each chunk would pad a copy of the matrix.
    padding = 0 if states.dtype == tf.float32 else -vocabulary % 8
    transposed_sums = transposed_sums and layer.is_trained
    matrix = tf.pad(tf.cast(layer.matrix, states.dtype), [[0, padding], [0, 0]])
    chunks = [split(values, size) for values in (states, *labels)]
    sum_shapes = [[], [vocabulary]]  # of the loss, the bias's gradient, and any rows' gradient
    if transposed_sums:
        chunks.append(tf.transpose(chunks[0], [0, 2, 1]))
        sum_shapes.append(matrix.shape[::-1])
    elif layer.is_trained:
        sum_shapes.append(matrix.shape)
    elif layer.added_ids:
        sum_shapes.append([len(layer.added_ids), width])

    def step(
        states: Tensor, labels: Tensor, weights: Tensor, transposed: Tensor = None
    ) -> tuple[Tensor, list[Tensor]]:
        products = matmul(states, matrix, transpose_b=True)[:, :vocabulary]
        total, d_logits = chunk_loss(products, layer.bias, labels, weights)
        terms = [total, tf.reduce_sum(d_logits, 0)]
        d_logits = tf.pad(tf.cast(d_logits, states.dtype), [[0, 0], [0, padding]])
        if transposed_sums:
            terms.append(matmul(transposed, d_logits))
        elif layer.is_trained:
            terms.append(tf.matmul(d_logits, states, transpose_a=True))
        elif layer.added_ids:
            d_added = tf.gather(d_logits, layer.added_ids, axis=1)
            terms.append(tf.matmul(d_added, states, transpose_a=True))
        return matmul(d_logits, matrix), [tf.cast(term, tf.float32) for term in terms]

    result = tf.TensorSpec([size, width], states.dtype)
    d_states, (total, d_bias, *d_rows) = scan(step, chunks, result, sum_shapes)
    d_states = d_states[:tokens]
    if transposed_sums:
        d_rows = [tf.transpose(d_rows[0])]

    def gradients(upstream: Tensor) -> tuple[Tensor | None, ...]:
        return (
            tf.cast(upstream * tf.cast(d_states, tf.float32), states.dtype),
            upstream * d_rows[0][:vocabulary] if layer.is_trained else None,
            upstream * d_bias,
            upstream * d_rows[0] if layer.added_ids else None,
        )

    return total, gradients


def pair_passes(states: Tensor, labels: Labels, size: int) -> tuple[Tensor, Labels]:
    """Reorders R-Drop's tokens, so that each chunk of `size` has both passes of its tokens."""

    def reordered(values: Tensor) -> Tensor:
        passes = [split(one_pass, size // 2) for one_pass in tf.split(values, 2)]
        return tf.reshape(tf.concat(passes, 1), [-1, *values.shape[1:]])

    return tf.nest.map_structure(reordered, (states, labels))


def rdrop_chunk(
    objective: Objective, products: Tensor, bias: Tensor, labels: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """KL(p‖q) + KL(q‖p) is the sum of (p - q) times the logits' gap: the partitions cancel."""

    def other_pass(values: Tensor) -> Tensor:
        return tf.reshape(tf.reshape(values, [2, -1, values.shape[1]])[::-1], values.shape)

    smoothing, half_alpha = objective.label_smoothing, objective.rdrop / 2
    products, vocabulary = tf.cast(products, tf.float32), bias.shape[0]
    largest = tf.reduce_max(products, -1, True) + tf.reduce_max(bias)  # a bound serves as well
    exps = tf.exp(products + bias - largest)
    partition = tf.reduce_sum(exps, -1, True)
    probs = exps / partition
    gaps = products - other_pass(products)
    mean_gap = tf.reduce_sum(exps * gaps, -1, True) / partition

    on_others = smoothing / (vocabulary - 1)
    label_logit = tf.gather(products, labels, batch_dims=1) + tf.gather(bias, labels)
    all_logits = tf.reduce_sum(products, -1) + tf.reduce_sum(bias)
    target_logit = (1 - smoothing - on_others) * label_logit + on_others * all_logits
    losses = (largest + tf.math.log(partition) + half_alpha * mean_gap)[:, 0] - target_logit

    d_divergence = probs - other_pass(probs) + probs * (gaps - mean_gap)
    d_logits = probs - smoothed_labels(labels, vocabulary, smoothing) + half_alpha * d_divergence
    return tf.reduce_sum(losses * weights) / 2, weights[:, None] / 2 * d_logits
