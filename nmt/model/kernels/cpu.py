"""Training kernels for a CPU: closed-form gradients, and parts that XLA compiles one by one.

The step is a plain graph that calls the compiled parts, which the layers share. It runs about as
fast as one program, with less to compile and keep, and each layer's gradients are freed as they
are summed. XLA does the matrix products: handing them to oneDNN gains only 2% to 8%.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow import Tensor
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

from nmt.model.kernels import chunks
from nmt.model.kernels.parts import CompiledParts, Part, barrier
from nmt.model.kernels.reference import ATTENTION_SITE, Qkv, ReferenceKernels, to_float32
from nmt.model.memory import loss_chunk_size
from nmt.model.objectives import Labels, Objective, OutputLayer
from nmt.model.scope import Scope


@dataclass
class CpuKernels(ReferenceKernels):
    compiled: bool = True
    _parts: CompiledParts = field(default_factory=CompiledParts, init=False)

    @property
    def _rounds_products(self) -> bool:
        """Whether bfloat16 only rounds the sides of products, and activations stay in float32.

        XLA's bfloat16 product is fastest with a float32 result, and a CPU does all other work in
        float32 anyway.
        """
        return self.compiled and self.precision == "bfloat16"

    @property
    def dtype(self) -> tf.DType:
        return tf.float32 if self._rounds_products else super().dtype

    @property
    def frozen_dtype(self) -> tf.DType:
        return tf.float32

    def run(self, part: Part, scope: Scope, *inputs: Any) -> Tensor:
        return self._parts.run(part, scope, *inputs) if self.compiled else part(scope, *inputs)

    def matmul(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        if self._rounds_products:
            return _rounded_dense(inputs, kernel)
        return super().matmul(inputs, kernel)

    def standardize(self, inputs: Tensor, epsilon: float, centre: bool) -> Tensor:
        """The closed-form gradient takes fewer passes than the automatic one."""

        def centred(values: Tensor) -> Tensor:
            return values - tf.reduce_mean(values, -1, keepdims=True) if centre else values

        @tf.custom_gradient
        def standardize(inputs: Tensor) -> tuple[Tensor, object]:
            inputs = centred(inputs)
            scale = tf.math.rsqrt(tf.reduce_mean(tf.square(inputs), -1, keepdims=True) + epsilon)
            outputs = inputs * scale

            def gradient(upstream: Tensor) -> Tensor:
                along_outputs = tf.reduce_mean(upstream * outputs, -1, keepdims=True)
                return (centred(upstream) - outputs * along_outputs) * scale

            return outputs, gradient

        return standardize(inputs)

    def attention(
        self, scope: Scope, qkv: Qkv, mask: Tensor, position_bias: Tensor | None, rate: float
    ) -> Tensor:
        if position_bias is not None or "relative/keys" in scope:
            return super().attention(scope, qkv, mask, position_bias, rate)

        @tf.custom_gradient
        def attention(queries: Tensor, keys: Tensor, values: Tensor) -> tuple:
            probs = tf.nn.softmax(to_float32(tf.matmul(queries, keys, transpose_b=True)) + mask)
            dropped = tf.cast(self.dropout(scope, probs, rate, ATTENTION_SITE), values.dtype)
            context = tf.matmul(dropped, values)

            def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
                d_dropped = to_float32(tf.matmul(upstream, values, transpose_b=True))
                d_probs = self.dropout(scope, d_dropped, rate, ATTENTION_SITE)
                # The sum of probs * d_probs over the keys, taken over the smaller context.
                mean = tf.reduce_sum(to_float32(upstream) * to_float32(context), -1, True)
                d_scores = tf.cast(probs * (d_probs - mean), values.dtype)
                return (
                    tf.matmul(d_scores, keys),
                    tf.matmul(d_scores, queries, transpose_a=True),
                    tf.matmul(dropped, upstream, transpose_a=True),
                )

            return context, gradient

        return attention(*qkv)

    def loss(
        self, states: Tensor, layer: OutputLayer, labels: Labels, objective: Objective
    ) -> Tensor:
        matmul = _rounded_matmul if self._rounds_products else tf.matmul
        tokens = states.shape[0]
        count = math.ceil(tokens / loss_chunk_size(layer.matrix.shape[0]))
        if objective.rdrop:
            size = 2 * math.ceil(tokens / (2 * count))
            states, labels = chunks.pair_passes(states, labels, size)
            chunk_loss = partial(chunks.rdrop_chunk, objective)
            return chunks.chunked_loss(states, layer, labels, chunk_loss, size, matmul, True)
        size, smoothing = math.ceil(tokens / count), objective.label_smoothing
        return _cross_entropy(states, layer, labels, smoothing, size, matmul)


def _rounded_matmul(left: Tensor, right: Tensor, transpose_b: bool = False) -> Tensor:
    """The float32 product of two matrices that are rounded to bfloat16. Only XLA has it."""
    axes = DotDimensionNumbers(
        lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[int(transpose_b)]
    )
    sides = tf.cast(left, tf.bfloat16), tf.cast(right, tf.bfloat16)
    return xla.dot_general(*sides, axes, preferred_element_type=tf.float32.as_numpy_dtype)


@tf.custom_gradient
def _rounded_dense(inputs: Tensor, kernel: Tensor) -> tuple[Tensor, object]:
    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        # The fast product takes no transposed left side, and XLA would undo a plain transpose.
        (flat,) = barrier(tf.reshape(tf.transpose(tf.cast(inputs, tf.bfloat16)), [-1]))
        transposed = tf.reshape(flat, inputs.shape[::-1])
        return _rounded_matmul(upstream, kernel, True), _rounded_matmul(transposed, upstream)

    return _rounded_matmul(inputs, kernel), gradient


@chunks.with_gradients
def _cross_entropy(
    states: Tensor,
    layer: OutputLayer,
    labelled: Labels,
    smoothing: float,
    size: int,
    matmul: chunks.Matmul,
) -> tuple[Tensor, chunks.Gradients]:
    """Cross-entropy in fewer passes over the logits than `chunked_loss` takes.

    The logits' gradient, probabilities minus targets, is never formed. The chunks give only the
    probabilities' products; those of the targets need no logits, and are added afterwards.
    """
    (tokens, width), vocabulary = states.shape, layer.matrix.shape[0]
    labels, weights = labelled
    matrix, bias, states32 = layer.matrix, layer.bias, to_float32(states)
    on_all = smoothing / (vocabulary - 1)  # the targets are this, plus `on_label` at the label
    on_label = 1 - smoothing - on_all

    # The layer's inputs, with a column of ones for the bias. They are transposed beforehand,
    # since XLA's fast product takes no transposed left side.
    ones = tf.ones([tokens, 1])
    inputs = tf.concat([states32, ones] if layer.is_trained else [ones], 1) * weights[:, None]
    transposed = tf.transpose(chunks.split(inputs, size), [0, 2, 1])
    cast_layer = layer._replace(matrix=tf.cast(matrix, states.dtype))
    by_token, (by_class,) = chunks.scan(
        partial(_softmax_sums, cast_layer, matmul),
        [chunks.split(states, size), chunks.split(labels, size), transposed],
        tf.TensorSpec([size, 2 + width]),
        [[inputs.shape[1], vocabulary]],
    )
    log_partition, label_prob, mean_row = tf.split(by_token[:tokens], [1, 1, width], 1)

    label_rows, smoothed_row = tf.gather(matrix, labels), on_all * tf.reduce_sum(matrix, 0)
    target_rows = on_label * label_rows + smoothed_row
    losses = log_partition[:, 0] - tf.reduce_sum(states32 * target_rows, -1)
    losses -= on_label * tf.gather(bias, labels) + on_all * tf.reduce_sum(bias)

    def gradients(upstream: Tensor) -> tuple[Tensor | None, ...]:
        scale, label_error = upstream * weights[:, None], label_prob - on_label

        def minus_targets(sums: Tensor, inputs: Tensor) -> Tensor:
            dense = upstream * tf.transpose(sums) - on_all * tf.reduce_sum(inputs, 0)
            return tf.tensor_scatter_nd_add(dense, labels[:, None], label_error * inputs)

        d_states = scale * (mean_row + label_error * label_rows - smoothed_row)
        d_matrix = minus_targets(by_class[:-1], scale * states32) if layer.is_trained else None
        d_bias = minus_targets(by_class[-1:], scale)[:, 0]
        d_added = None
        if ids := layer.added_ids:
            products = matmul(states, tf.cast(layer.added_rows, states.dtype), transpose_b=True)
            probs = tf.exp(to_float32(products) + tf.gather(bias, ids) - log_partition)
            targets = on_all + on_label * to_float32(tf.equal(labels[:, None], ids))
            d_added = tf.matmul(scale * (probs - targets), states32, transpose_a=True)
        return tf.cast(d_states, states.dtype), d_matrix, d_bias, d_added

    return tf.reduce_sum(losses * weights), gradients


def _softmax_sums(
    layer: OutputLayer, matmul: chunks.Matmul, states: Tensor, labels: Tensor, inputs: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """All that needs a chunk's logits.

    Returns [size, 2 + width]: each token's log partition, its label's probability, and the matrix's
    rows summed by their probabilities. Also `inputs` [n, size] times the probabilities, which is
    [n, vocabulary]. Both sums leave the label out, since its term nearly cancels with the target.
    """
    matrix, bias = layer.matrix, layer.bias
    products = to_float32(matmul(states, matrix, transpose_b=True))
    # A bound on the largest logit serves as well as the logit, and saves a pass over them.
    # It is safe while biases differ by less than about 80, where exp would underflow.
    largest = tf.reduce_max(products, -1, keepdims=True) + tf.reduce_max(bias)
    label_logits = tf.gather(products, labels, batch_dims=1) + tf.gather(bias, labels)
    label_exps = tf.exp(label_logits[:, None] - largest)
    is_label = tf.equal(tf.range(matrix.shape[0]), labels[:, None])
    # This zero makes XLA read the labels' logits first, so that it can write over the products.
    exps = tf.where(is_label, 0 * label_exps, tf.exp(products + bias - largest))
    partition = tf.reduce_sum(exps, -1, keepdims=True) + label_exps
    # Normalising the products' small sides saves another pass, but needs float32's range.
    factor = 1 / partition
    if states.dtype != tf.float32:
        exps, factor = tf.cast(exps * factor, states.dtype), tf.ones_like(factor)
    by_class = to_float32(matmul(tf.cast(inputs * factor[:, 0], exps.dtype), exps))
    mean_row = to_float32(matmul(exps, matrix)) * factor
    by_token = [tf.math.log(partition) + largest, label_exps / partition, mean_row]
    return tf.concat(by_token, 1), [by_class]
