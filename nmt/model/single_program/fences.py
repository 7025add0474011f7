"""Places where XLA has tensors in memory, and does not look at how they were made."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import record


def fence(*tensors: tf.Tensor) -> list[tf.Tensor]:
    """The same values, none before all are there."""
    return list(xla.optimization_barrier(*tensors))


@tf.custom_gradient
def fenced(values: tf.Tensor) -> tuple[tf.Tensor, object]:
    """A fence in both passes."""
    return fence(values)[0], lambda upstream: fence(upstream)[0]


def run_twice(function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    """Returns `function(*tensors)`, and keeps only `tensors`: its gradient runs it again."""

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            # Without the fence, XLA would see the same computation twice and keep the first.
            upstream, *again = fence(upstream, *tensors)
            sources = {place: t for place, t in enumerate(again) if t.dtype.is_floating}
            with tf.GradientTape() as tape:
                tape.watch(sources)
                outputs = function(*again)
            return list(map(tape.gradient(outputs, sources, upstream).get, range(len(again))))

        with record.stop_recording():
            return function(*tensors), gradient

    return forward(*map(tf.convert_to_tensor, tensors))
