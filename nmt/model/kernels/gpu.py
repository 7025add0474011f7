"""Training kernels for a step that XLA compiles as a single program, as on a GPU.

A single program spares a GPU many small launches, and its time then goes into moving tensors. Left
alone, XLA keeps all that the forward and backward passes share, in float32. These kernels fix
which tensors are written to memory, so that few bytes move and the plan can count them.

A gradient takes its inputs from behind a barrier, so that XLA recomputes from them and keeps no
more. Sums over a row have barriers too: XLA would search for tiles to fuse them in, which takes
most of the time to compile.
"""

from functools import partial

import tensorflow as tf

from nmt.model.dropout import dropout
from nmt.model.kernels.barriers import barrier, run_twice, two_way_barrier
from nmt.model.kernels.chunked_loss import chunked_loss, chunked_rdrop_loss
from nmt.model.kernels.reference import ATTENTION_SITE, HIDDEN_SITE, ReferenceKernels, dequantize
from nmt.model.objectives import Objective, smoothed_labels
from nmt.model.output_layer import OutputLayer
from nmt.model.scope import Scope
from nmt.model.single_program_memory import loss_chunk_size


class GpuKernels(ReferenceKernels):
    def barrier(self, values: tf.Tensor) -> tf.Tensor:
        return two_way_barrier(values)

    @property
    def frozen_dtype(self) -> tf.DType:
        return self.dtype

    def converts_on_use(self, kernel: tf.Tensor) -> bool:
        """A frozen float32 kernel does too, or its half-precision copy would be kept.

        In a recomputed layer it is no variable, and its copy lasts only as long as the layer.
        """
        is_frozen = isinstance(kernel, tf.Variable) and not kernel.trainable
        return is_frozen or super().converts_on_use(kernel)

    def frozen_matmul(
        self, inputs: tf.Tensor, kernel: tf.Tensor, scales: tf.Tensor | None
    ) -> tf.Tensor:
        """Each pass converts the kernel anew."""
        kernel = tf.convert_to_tensor(kernel)
        scales = None if scales is None else tf.convert_to_tensor(scales)

        def times_kernel(values: tf.Tensor, transpose: bool) -> tf.Tensor:
            values, stored = barrier(values, kernel)
            converted = dequantize(stored, scales, inputs.dtype)
            return tf.matmul(values, converted, transpose_b=transpose)

        @tf.custom_gradient
        def matmul(inputs: tf.Tensor) -> tuple[tf.Tensor, object]:
            return times_kernel(inputs, False), lambda upstream: times_kernel(upstream, True)

        return matmul(inputs)

    def dequantize_after(
        self, states: tf.Tensor, matrix: tf.Tensor, scales: tf.Tensor | None
    ) -> tf.Tensor:
        matrix, _ = barrier(matrix, states)
        return dequantize(matrix, scales, self.frozen_dtype)

    def dropout(self, scope: Scope, values: tf.Tensor, rate: float, site: str) -> tf.Tensor:
        drop = _Dropout(scope, rate, site)
        if not drop.is_on:
            return values
        return tf.custom_gradient(lambda values: (drop.forward(values), drop.backward))(values)

    def norm(
        self,
        inputs: tf.Tensor,
        epsilon: float,
        gamma: tf.Tensor | None = None,
        beta: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Keeps its inputs, and two numbers for each token."""
        has_beta = beta is not None

        def mean_if_centred(values: tf.Tensor) -> tf.Tensor:
            return _mean(values) if has_beta else tf.zeros([])

        def sum_over_tokens(values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(_float32(values), list(range(values.shape.rank - 1)))

        @tf.custom_gradient
        def norm(inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor = None) -> tuple:
            mean, mean_square = barrier(
                mean_if_centred(_float32(inputs)), _mean(tf.square(_float32(inputs)))
            )
            scale = tf.math.rsqrt(tf.maximum(mean_square - tf.square(mean), 0) + epsilon)

            def standardized(values: tf.Tensor) -> tf.Tensor:
                return (_float32(values) - mean) * scale

            def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
                upstream, kept = barrier(upstream, inputs)
                d_standardized = _float32(upstream) * gamma
                d_beta = [sum_over_tokens(upstream)] if has_beta else []
                along = _mean(d_standardized * standardized(kept))
                shift = mean_if_centred(d_standardized)
                upstream, kept, along, shift = barrier(upstream, kept, along, shift)
                d_inputs = (_float32(upstream) * gamma - shift - standardized(kept) * along) * scale
                # XLA writes gamma's terms out in any case, so they may as well be small.
                (terms,) = barrier(tf.cast(_float32(upstream) * standardized(kept), inputs.dtype))
                return tf.cast(d_inputs, inputs.dtype), sum_over_tokens(terms), *d_beta

            outputs = standardized(inputs) * gamma
            return tf.cast(outputs + beta if has_beta else outputs, inputs.dtype), gradient

        if gamma is None:
            gamma = tf.ones(inputs.shape[-1])
        return norm(inputs, *map(tf.convert_to_tensor, _given(gamma, beta)))

    def activate(
        self,
        scope: Scope,
        activation: str,
        rate: float,
        inner: tf.Tensor,
        linear: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Keeps only its inputs; or for a plain ReLU its result, which has the gradient's zeros."""
        if activation != "relu" or linear is not None:
            activate = partial(super().activate, scope, activation, rate)
            return run_twice(activate, *_given(inner, linear))
        drop = _Dropout(scope, rate, HIDDEN_SITE)
        factor = 1 / (1 - rate) if drop.is_on else 1

        @tf.custom_gradient
        def relu(inner: tf.Tensor) -> tuple[tf.Tensor, object]:
            hidden = drop.forward(tf.nn.relu(inner))

            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                upstream, kept = barrier(upstream, hidden)
                return tf.where(kept > 0, upstream * factor, tf.zeros_like(upstream))

            return hidden, gradient

        return relu(inner)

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
        """Keeps two tensors of the scores' size: the products, and the dropped probabilities."""
        if mask is None or "relative/keys" in scope:
            return super().attention(scope, queries, keys, values, mask, position_bias, rate)
        drop = _Dropout(scope, rate, ATTENTION_SITE)

        @tf.custom_gradient
        def attention(
            queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, bias: tf.Tensor = None
        ) -> tuple[tf.Tensor, object]:
            def scores(products: tf.Tensor) -> tf.Tensor:
                biased = _float32(products) if bias is None else _float32(products) + bias
                return biased + mask

            products = tf.matmul(queries, keys, transpose_b=True)
            largest, products = barrier(tf.reduce_max(scores(products), -1, True), products)
            partition = tf.reduce_sum(tf.exp(scores(products) - largest), -1, True)
            partition, products = barrier(partition, products)

            def probs(products: tf.Tensor) -> tf.Tensor:
                return tf.exp(scores(products) - largest) / partition

            dropped = tf.cast(drop.forward(probs(products)), values.dtype)
            context = tf.matmul(dropped, values)

            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                # The sum of probs * d_probs over the keys, taken over the smaller context.
                mean = tf.reduce_sum(_float32(upstream) * _float32(context), -1, True)
                d_dropped = tf.matmul(upstream, values, transpose_b=True)
                d_dropped, kept, mean = barrier(d_dropped, products, mean)
                d_scores = probs(kept) * (_float32(drop.backward(d_dropped)) - mean)
                d_scores = tf.cast(d_scores, values.dtype)
                gradients = [
                    tf.matmul(d_scores, keys),
                    tf.matmul(d_scores, queries, transpose_a=True),
                    tf.matmul(dropped, upstream, transpose_a=True),
                ]
                if bias is not None:
                    gradients.append(tf.reshape(tf.reduce_sum(_float32(d_scores), 0), bias.shape))
                return gradients

            return context, gradient

        return attention(*_given(queries, keys, values, position_bias))

    def loss(
        self,
        states: tf.Tensor,
        layer: OutputLayer,
        labels: tf.Tensor,
        weights: tf.Tensor,
        objective: Objective,
    ) -> tf.Tensor:
        size = loss_chunk_size(layer.matrix.shape[0], states.shape[0])
        if objective.rdrop:
            return chunked_rdrop_loss(objective, states, layer, labels, weights, size)
        chunk_loss = partial(_cross_entropy_chunk, objective.label_smoothing)
        return chunked_loss(chunk_loss, states, layer, labels, weights, size)


class _Dropout:
    """The two passes of one site's dropout. The backward pass hashes the mask again."""

    def __init__(self, scope: Scope, rate: float, site: str) -> None:
        self.rate, self.row_keys = rate, scope.row_keys
        self.is_on = scope.row_keys is not None and rate > 0
        if self.is_on:  # with the salt as a constant, XLA would compile a kernel for each site
            (self.salt,) = barrier(tf.convert_to_tensor(scope.salt(scope.path + site), tf.uint32))

    def forward(self, values: tf.Tensor) -> tf.Tensor:
        return dropout(values, self.rate, self.row_keys, self.salt) if self.is_on else values

    def backward(self, upstream: tf.Tensor) -> tf.Tensor:
        if not self.is_on:
            return upstream
        upstream, row_keys = barrier(upstream, self.row_keys)
        return dropout(upstream, self.rate, row_keys, self.salt)


def _cross_entropy_chunk(
    smoothing: float, products: tf.Tensor, bias: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Reads the products three times, and writes nothing of their size but the gradient."""

    def logits(products: tf.Tensor) -> tf.Tensor:
        return _float32(products) + bias

    def targets(labels: tf.Tensor) -> tf.Tensor:
        return smoothed_labels(labels, bias.shape[0], smoothing)

    largest = tf.reduce_max(logits(products), -1, True)
    target_logit = tf.reduce_sum(targets(labels) * logits(products), -1, True)
    products, labels, largest, target_logit = barrier(products, labels, largest, target_logit)
    partition = tf.reduce_sum(tf.exp(logits(products) - largest), -1, True)
    products, partition = barrier(products, partition)
    losses = largest - target_logit + tf.math.log(partition)
    d_logits = weights[:, None] * (tf.exp(logits(products) - largest) / partition - targets(labels))
    return tf.reduce_sum(losses[:, 0] * weights), d_logits


def _given(*tensors: tf.Tensor | None) -> list[tf.Tensor]:
    """Those that are not None, since a custom gradient takes only tensors."""
    return [tensor for tensor in tensors if tensor is not None]


def _float32(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, -1, keepdims=True)
