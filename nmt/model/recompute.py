"""Trades time for memory: a layer keeps only its inputs, and runs again for its gradient."""

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf

from nmt.model.layers import Scope
from nmt.model.single_program.fences import run_twice


def recomputed(layer: Callable[..., tf.Tensor], scope: Scope, *inputs: tf.Tensor) -> tf.Tensor:
    """Returns `layer(scope, *inputs)`. Its gradient needs XLA."""
    own = scope.own_weights()

    def run(*tensors: tf.Tensor) -> tf.Tensor:
        weights = dict(zip(own, tensors[len(inputs) :], strict=True))
        return layer(replace(scope, weights=weights), *tensors[: len(inputs)])

    return run_twice(run, *inputs, *own.values())
