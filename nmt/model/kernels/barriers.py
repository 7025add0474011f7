"""Optimization barriers: XLA writes the tensors at one to memory, and fuses nothing across it."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import record


def barrier(*tensors: tf.Tensor) -> list[tf.Tensor]:
    """Returns the same values. None of them can be used until all are computed."""
    return list(xla.optimization_barrier(*tensors))


@tf.custom_gradient
def two_way_barrier(values: tf.Tensor) -> tuple[tf.Tensor, object]:
    """A barrier in the forward pass, and another in the backward pass."""
    return barrier(values)[0], lambda upstream: barrier(upstream)[0]


def run_twice(function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    """Returns `function(*tensors)`, and keeps only `tensors`: its gradient runs it again."""

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            # Without the barrier, XLA would see the same computation twice and keep the first.
            upstream, *again = barrier(upstream, *tensors)
            sources = {place: t for place, t in enumerate(again) if t.dtype.is_floating}
            with tf.GradientTape() as tape:
                tape.watch(sources)
                outputs = function(*again)
            gradients = tape.gradient(outputs, sources, upstream)
            return [gradients.get(place) for place in range(len(again))]

        with record.stop_recording():
            return function(*tensors), gradient

    return forward(*map(tf.convert_to_tensor, tensors))
