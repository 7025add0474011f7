"""Compiles a function with XLA where XLA can take it."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import uid

_ROUND_COUNT = 100_000


class Compiled:
    """AutoGraph lets a caller's code branch on tensors. Ours traces faster without it."""

    def __init__(
        self, function: Callable[..., Any], jit_compile: bool, autograph: bool = False
    ) -> None:
        self._graph = partial(tf.function, function, autograph=autograph)
        self._jit_compile, self._is_new = jit_compile, True
        self.function = self._graph(jit_compile=jit_compile)

    def __call__(self, *args: Any) -> Any:
        if self._is_new:
            self._is_new = False
            _skip_to_a_round_count()
        try:
            return self.function(*args)
        except tf.errors.InvalidArgumentError as error:
            # Compiling comes before running, so no variable has changed yet.
            refusals = ("unsupported operations", "compile-time constant")
            if not self._jit_compile or not any(text in error.message for text in refusals):
                raise
        warnings.warn("XLA cannot compile this step, so it runs as a plain graph", stacklevel=1)
        self._jit_compile = False
        self.function = self._graph()
        return self.function(*args)


def _skip_to_a_round_count() -> None:
    """TensorFlow names a function by a count of all that it has made, and XLA's disk cache goes by
    that name. A resumed run has made more than a new one, yet should find its programs."""
    for _ in range(-uid() % _ROUND_COUNT):
        uid()
