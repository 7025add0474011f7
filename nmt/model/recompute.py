"""Trades time for memory: a layer keeps only its inputs, and runs again for its gradient."""

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import record

from nmt.model.layers import Scope


def recomputed(layer: Callable[..., tf.Tensor], scope: Scope, *inputs: tf.Tensor) -> tf.Tensor:
    """Returns `layer(scope, *inputs)`. Its gradient needs XLA."""
    own = scope.own_weights()

    def run(tensors: list[tf.Tensor]) -> tf.Tensor:
        weights = dict(zip(own, tensors[len(inputs) :], strict=True))
        return layer(replace(scope, weights=weights), *tensors[: len(inputs)])

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            # Without the barrier, XLA would see the same computation twice and keep the first.
            upstream, *again = xla.optimization_barrier(upstream, *tensors)
            with tf.GradientTape() as tape:
                tape.watch(again)
                outputs = run(again)
            return tape.gradient(outputs, again, upstream)

        with record.stop_recording():
            return run(list(tensors)), gradient

    return forward(*inputs, *map(tf.convert_to_tensor, own.values()))
