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
from tensorflow import Tensor

from nmt.model.dropout import dropout
from nmt.model.kernels.chunks import chunked_loss, pair_passes, rdrop_chunk
from nmt.model.kernels.parts import barrier, run_twice
from nmt.model.kernels.reference import (
    ATTENTION_SITE,
    HIDDEN_SITE,
    Qkv,
    ReferenceKernels,
    dequantize,
    given,
    to_float32,
)
from nmt.model.memory import gpu_loss_chunk_size
from nmt.model.objectives import Labels, Objective, OutputLayer, smoothed_labels
from nmt.model.scope import Scope


class GpuKernels(ReferenceKernels):
    def barrier(self, values: Tensor) -> Tensor:
        """One in the forward pass, and another in the backward pass."""
        return tf.custom_gradient(lambda x: (barrier(x)[0], lambda dx: barrier(dx)[0]))(values)

    def converts_on_use(self, kernel: Tensor) -> bool:
        """A frozen float32 kernel does too, or its half-precision copy would be kept.

        In a recomputed layer it is no variable, and its copy lasts only as long as the layer.
        """
        is_frozen = isinstance(kernel, tf.Variable) and not kernel.trainable
        return is_frozen or super().converts_on_use(kernel)

    def frozen_matmul(self, inputs: Tensor, kernel: Tensor, scales: Tensor | None) -> Tensor:
        """Each pass converts the kernel anew."""
        kernel = tf.convert_to_tensor(kernel)
        scales = None if scales is None else tf.convert_to_tensor(scales)

        def times_kernel(values: Tensor, transpose: bool) -> Tensor:
            values, stored = barrier(values, kernel)
            converted = dequantize(stored, scales, inputs.dtype)
            return tf.matmul(values, converted, transpose_b=transpose)

        @tf.custom_gradient
        def matmul(inputs: Tensor) -> tuple[Tensor, object]:
            return times_kernel(inputs, False), lambda upstream: times_kernel(upstream, True)

        return matmul(inputs)

    def read_after(self, trigger: Tensor, stored: Tensor) -> Tensor:
        return barrier(tf.convert_to_tensor(stored), trigger)[0]

    def dropout(self, scope: Scope, values: Tensor, rate: float, site: str) -> Tensor:
        drop = _Dropout(scope, rate, site)
        if not drop.is_on:
            return values
        return tf.custom_gradient(lambda values: (drop.forward(values), drop.backward))(values)

    def norm(
        self,
        inputs: Tensor,
        epsilon: float,
        gamma: Tensor | None = None,
        beta: Tensor | None = None,
    ) -> Tensor:
        """Keeps its inputs, and two numbers for each token."""
        has_beta = beta is not None

        def mean_if_centred(values: Tensor) -> Tensor:
            return _mean(values) if has_beta else tf.zeros([])

        def sum_over_tokens(values: Tensor) -> Tensor:
            return tf.reduce_sum(to_float32(values), list(range(values.shape.rank - 1)))

        @tf.custom_gradient
        def norm(inputs: Tensor, gamma: Tensor, beta: Tensor = None) -> tuple:
            # Both moments come from one pass. They are taken about the token's first value, since
            # about zero, a large mean would cancel the variance's digits.
            origin = to_float32(inputs[..., :1]) if has_beta else tf.zeros([])
            shifted = to_float32(inputs) - origin
            offset, mean_square = mean_if_centred(shifted), _mean(tf.square(shifted))
            mean, variance = barrier(origin + offset, mean_square - tf.square(offset))
            scale = tf.math.rsqrt(tf.maximum(variance, 0) + epsilon)

            def standardized(values: Tensor) -> Tensor:
                return (to_float32(values) - mean) * scale

            def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
                upstream, kept = barrier(upstream, inputs)
                d_standardized = to_float32(upstream) * gamma
                d_beta = [sum_over_tokens(upstream)] if has_beta else []
                along = _mean(d_standardized * standardized(kept))
                shift = mean_if_centred(d_standardized)
                upstream, kept, along, shift = barrier(upstream, kept, along, shift)
                d_standardized = to_float32(upstream) * gamma
                d_inputs = (d_standardized - shift - standardized(kept) * along) * scale
                # XLA writes gamma's terms out in any case, so they may as well be small.
                (terms,) = barrier(tf.cast(to_float32(upstream) * standardized(kept), inputs.dtype))
                return tf.cast(d_inputs, inputs.dtype), sum_over_tokens(terms), *d_beta

            outputs = standardized(inputs) * gamma
            return tf.cast(outputs + beta if has_beta else outputs, inputs.dtype), gradient

        if gamma is None:
            gamma = tf.ones(inputs.shape[-1])
        return norm(inputs, *map(tf.convert_to_tensor, given(gamma, beta)))

    def activate(self, scope: Scope, activation: str, rate: float, *inners: Tensor) -> Tensor:
        """Keeps only its inputs; or for a plain ReLU its result, which has the gradient's zeros."""
        if activation != "relu" or len(inners) > 1:
            return run_twice(partial(super().activate, scope, activation, rate), *inners)
        drop = _Dropout(scope, rate, HIDDEN_SITE)
        factor = 1 / (1 - rate) if drop.is_on else 1

        @tf.custom_gradient
        def relu(inner: Tensor) -> tuple[Tensor, object]:
            hidden = drop.forward(tf.nn.relu(inner))

            def gradient(upstream: Tensor) -> Tensor:
                upstream, kept = barrier(upstream, hidden)
                return tf.where(kept > 0, upstream * factor, tf.zeros_like(upstream))

            return hidden, gradient

        return relu(*inners)

    def attention(
        self, scope: Scope, qkv: Qkv, mask: Tensor, position_bias: Tensor | None, rate: float
    ) -> Tensor:
        """Keeps two tensors of the scores' size: the products, and the dropped probabilities."""
        if "relative/keys" in scope:
            return super().attention(scope, qkv, mask, position_bias, rate)
        drop = _Dropout(scope, rate, ATTENTION_SITE)

        @tf.custom_gradient
        def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor = None) -> tuple:
            def scores(products: Tensor) -> Tensor:
                return sum(given(bias, mask), start=to_float32(products))

            products = tf.matmul(queries, keys, transpose_b=True)
            largest, products = barrier(tf.reduce_max(scores(products), -1, True), products)
            partition = tf.reduce_sum(tf.exp(scores(products) - largest), -1, True)
            partition, products = barrier(partition, products)

            def probs(products: Tensor) -> Tensor:
                return tf.exp(scores(products) - largest) / partition

            dropped = tf.cast(drop.forward(probs(products)), values.dtype)
            context = tf.matmul(dropped, values)

            def gradient(upstream: Tensor) -> list[Tensor]:
                # The sum of probs * d_probs over the keys, taken over the smaller context.
                mean = tf.reduce_sum(to_float32(upstream) * to_float32(context), -1, True)
                d_dropped = tf.matmul(upstream, values, transpose_b=True)
                d_dropped, kept, mean = barrier(d_dropped, products, mean)
                d_scores = probs(kept) * (to_float32(drop.backward(d_dropped)) - mean)
                d_scores = tf.cast(d_scores, values.dtype)
                gradients = [
                    tf.matmul(d_scores, keys),
                    tf.matmul(d_scores, queries, transpose_a=True),
                    tf.matmul(dropped, upstream, transpose_a=True),
                ]
                if bias is not None:
                    gradients.append(tf.reshape(tf.reduce_sum(to_float32(d_scores), 0), bias.shape))
                return gradients

            return context, gradient

        return attention(*given(*qkv, position_bias))

    def loss(
        self, states: Tensor, layer: OutputLayer, labels: Labels, objective: Objective
    ) -> Tensor:
        size = gpu_loss_chunk_size(layer.matrix.shape[0], states.shape[0])
        chunk_loss = rdrop_chunk if objective.rdrop else _cross_entropy_chunk
        if objective.rdrop:
            states, labels = pair_passes(states, labels, size)
        return chunked_loss(states, layer, labels, partial(chunk_loss, objective), size)


class _Dropout:
    """The two passes of one site's dropout. The backward pass hashes the mask again."""

    def __init__(self, scope: Scope, rate: float, site: str) -> None:
        self.rate, self.row_keys = rate, scope.row_keys
        self.is_on = scope.row_keys is not None and rate > 0
        if self.is_on:  # with the salt as a constant, XLA would compile a kernel for each site
            (self.salt,) = barrier(tf.convert_to_tensor(scope.salt(scope.path + site), tf.uint32))

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate, self.row_keys, self.salt) if self.is_on else values

    def backward(self, upstream: Tensor) -> Tensor:
        if not self.is_on:
            return upstream
        upstream, row_keys = barrier(upstream, self.row_keys)
        return dropout(upstream, self.rate, row_keys, self.salt)


def _cross_entropy_chunk(
    objective: Objective, products: Tensor, bias: Tensor, labels: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Reads the products three times, and writes nothing of their size but the gradient."""

    def logits(products: Tensor) -> Tensor:
        return to_float32(products) + bias

    def targets(labels: Tensor) -> Tensor:
        return smoothed_labels(labels, bias.shape[0], objective.label_smoothing)

    largest = tf.reduce_max(logits(products), -1, True)
    target_logit = tf.reduce_sum(targets(labels) * logits(products), -1, True)
    products, labels, largest, target_logit = barrier(products, labels, largest, target_logit)
    partition = tf.reduce_sum(tf.exp(logits(products) - largest), -1, True)
    products, partition = barrier(products, partition)
    losses = largest - target_logit + tf.math.log(partition)
    d_logits = weights[:, None] * (tf.exp(logits(products) - largest) / partition - targets(labels))
    return tf.reduce_sum(losses[:, 0] * weights), d_logits


def _mean(values: Tensor) -> Tensor:
    return tf.reduce_mean(values, -1, keepdims=True)
