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
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers

from nmt.model.kernels.barriers import barrier
from nmt.model.kernels.chunked_loss import (
    Gradients,
    Matmul,
    chunked_rdrop_loss,
    scan_chunks,
    split_chunks,
    with_gradients,
)
from nmt.model.kernels.parts import CompiledParts, Part
from nmt.model.kernels.reference import ATTENTION_SITE, ReferenceKernels
from nmt.model.memory import loss_chunk_size
from nmt.model.objectives import Objective
from nmt.model.output_layer import OutputLayer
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

    def run(self, part: Part, scope: Scope, *inputs: Any) -> tf.Tensor:
        return self._parts.run(part, scope, *inputs) if self.compiled else part(scope, *inputs)

    def matmul(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self._rounds_products:
            return _rounded_dense(inputs, kernel)
        return super().matmul(inputs, kernel)

    def standardize(self, inputs: tf.Tensor, epsilon: float, centre: bool) -> tf.Tensor:
        """The closed-form gradient takes fewer passes than the automatic one."""

        def centred(values: tf.Tensor) -> tf.Tensor:
            return values - tf.reduce_mean(values, -1, keepdims=True) if centre else values

        @tf.custom_gradient
        def standardize(inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
            inputs = centred(inputs)
            scale = tf.math.rsqrt(tf.reduce_mean(tf.square(inputs), -1, keepdims=True) + epsilon)
            outputs = inputs * scale

            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                along_outputs = tf.reduce_mean(upstream * outputs, -1, keepdims=True)
                return (centred(upstream) - outputs * along_outputs) * scale

            return outputs, gradient

        return standardize(inputs)

    def attention(
        self,
        scope: Scope,
        queries: tf.Tensor,
        keys: tf.Tensor,
        values: tf.Tensor,
        mask: tf.Tensor | None,
        position_bias: tf.Tensor | None,
        rate: float,
    ) -> tf.Tensor:
        if mask is None or position_bias is not None or "relative/keys" in scope:
            return super().attention(scope, queries, keys, values, mask, position_bias, rate)

        @tf.custom_gradient
        def attention(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tuple:
            probs = tf.nn.softmax(_float32(tf.matmul(queries, keys, transpose_b=True)) + mask)
            dropped = tf.cast(self.dropout(scope, probs, rate, ATTENTION_SITE), values.dtype)
            context = tf.matmul(dropped, values)

            def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
                d_dropped = _float32(tf.matmul(upstream, values, transpose_b=True))
                d_probs = self.dropout(scope, d_dropped, rate, ATTENTION_SITE)
                # The sum of probs * d_probs over the keys, taken over the smaller context.
                mean = tf.reduce_sum(_float32(upstream) * _float32(context), -1, True)
                d_scores = tf.cast(probs * (d_probs - mean), values.dtype)
                return (
                    tf.matmul(d_scores, keys),
                    tf.matmul(d_scores, queries, transpose_a=True),
                    tf.matmul(dropped, upstream, transpose_a=True),
                )

            return context, gradient

        return attention(queries, keys, values)

    def loss(
        self,
        states: tf.Tensor,
        layer: OutputLayer,
        labels: tf.Tensor,
        weights: tf.Tensor,
        objective: Objective,
    ) -> tf.Tensor:
        matmul = _rounded_matmul if self._rounds_products else tf.matmul
        tokens = states.shape[0]
        chunks = math.ceil(tokens / loss_chunk_size(layer.matrix.shape[0]))
        if objective.rdrop:
            size = 2 * math.ceil(tokens / (2 * chunks))
            return chunked_rdrop_loss(
                objective, states, layer, labels, weights, size, matmul, transposed_sums=True
            )
        size, smoothing = math.ceil(tokens / chunks), objective.label_smoothing

        def forward(states: tf.Tensor, layer: OutputLayer) -> tuple[tf.Tensor, Gradients]:
            return _cross_entropy(states, layer, labels, weights, smoothing, size, matmul)

        return with_gradients(forward, states, layer)


def _float32(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _rounded_matmul(left: tf.Tensor, right: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """The float32 product of two matrices that are rounded to bfloat16. Only XLA has it."""
    axes = DotDimensionNumbers(
        lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[int(transpose_b)]
    )
    sides = tf.cast(left, tf.bfloat16), tf.cast(right, tf.bfloat16)
    return xla.dot_general(*sides, axes, preferred_element_type=tf.float32.as_numpy_dtype)


@tf.custom_gradient
def _rounded_dense(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, object]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The fast product takes no transposed left side, and XLA would undo a plain transpose.
        (flat,) = barrier(tf.reshape(tf.transpose(tf.cast(inputs, tf.bfloat16)), [-1]))
        transposed = tf.reshape(flat, inputs.shape[::-1])
        return _rounded_matmul(upstream, kernel, True), _rounded_matmul(transposed, upstream)

    return _rounded_matmul(inputs, kernel), gradient


def _cross_entropy(
    states: tf.Tensor,
    layer: OutputLayer,
    labels: tf.Tensor,
    weights: tf.Tensor,
    smoothing: float,
    size: int,
    matmul: Matmul,
) -> tuple[tf.Tensor, Gradients]:
    """Cross-entropy in fewer passes over the logits than `chunked_loss` takes.

    The logits' gradient, probabilities minus targets, is never formed. The chunks give only the
    probabilities' products; those of the targets need no logits, and are added afterwards.
    """
    (tokens, width), (vocabulary, _) = states.shape, layer.matrix.shape
    matrix, bias, states32 = layer.matrix, layer.bias, _float32(states)
    on_all = smoothing / (vocabulary - 1)  # the targets are this, plus `on_label` at the label
    on_label = 1 - smoothing - on_all

    # The layer's inputs, with a column of ones for the bias. They are transposed beforehand,
    # since XLA's fast product takes no transposed left side.
    ones = tf.ones([tokens, 1])
    inputs = tf.concat([states32, ones] if layer.is_trained else [ones], 1) * weights[:, None]
    transposed = tf.transpose(split_chunks(inputs, size), [0, 2, 1])
    cast_layer = layer._replace(matrix=tf.cast(matrix, states.dtype))
    by_token, (by_class,) = scan_chunks(
        partial(_softmax_sums, cast_layer, matmul),
        [split_chunks(states, size), split_chunks(labels, size), transposed],
        tf.TensorSpec([size, 2 + width]),
        [[inputs.shape[1], vocabulary]],
    )
    log_partition, label_prob, mean_row = tf.split(by_token[:tokens], [1, 1, width], 1)

    label_rows, smoothed_row = tf.gather(matrix, labels), on_all * tf.reduce_sum(matrix, 0)
    target_rows = on_label * label_rows + smoothed_row
    losses = log_partition[:, 0] - tf.reduce_sum(states32 * target_rows, -1)
    losses -= on_label * tf.gather(bias, labels) + on_all * tf.reduce_sum(bias)

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        scale, label_error = upstream * weights[:, None], label_prob - on_label

        def minus_targets(sums: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
            dense = upstream * tf.transpose(sums) - on_all * tf.reduce_sum(inputs, 0)
            return tf.tensor_scatter_nd_add(dense, labels[:, None], label_error * inputs)

        d_states = tf.cast(
            scale * (mean_row + label_error * label_rows - smoothed_row), states.dtype
        )
        d_matrix = minus_targets(by_class[:-1], scale * states32) if layer.is_trained else None
        d_bias = minus_targets(by_class[-1:], scale)[:, 0]
        d_added = None
        if ids := layer.added_ids:
            products = matmul(states, tf.cast(layer.added_rows, states.dtype), transpose_b=True)
            probs = tf.exp(_float32(products) + tf.gather(bias, ids) - log_partition)
            targets = on_all + on_label * _float32(tf.equal(labels[:, None], ids))
            d_added = tf.matmul(scale * (probs - targets), states32, transpose_a=True)
        return d_states, d_matrix, d_bias, d_added

    return tf.reduce_sum(losses * weights), gradients


def _softmax_sums(
    layer: OutputLayer, matmul: Matmul, states: tf.Tensor, labels: tf.Tensor, inputs: tf.Tensor
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """All that needs a chunk's logits.

    Returns [size, 2 + width]: each token's log partition, its label's probability, and the matrix's
    rows summed by their probabilities. Also `inputs` [n, size] times the probabilities, which is
    [n, vocabulary]. Both sums leave the label out, since its term nearly cancels with the target.
    """
    matrix, bias = layer.matrix, layer.bias
    products = _float32(matmul(states, matrix, transpose_b=True))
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
    by_class = _float32(matmul(tf.cast(inputs * factor[:, 0], exps.dtype), exps))
    mean_row = _float32(matmul(exps, matrix)) * factor
    by_token = [tf.math.log(partition) + largest, label_exps / partition, mean_row]
    return tf.concat(by_token, 1), [by_class]
