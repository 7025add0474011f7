"""Compiles a function with XLA where XLA can take it."""

import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf


class Compiled:
    def __init__(self, function: Callable[..., Any], jit_compile: bool) -> None:
        self._python_function = function
        self._jit_compile = jit_compile
        self.function = tf.function(function, jit_compile=jit_compile, autograph=False)

    def __call__(self, *args: Any) -> Any:
        try:
            return self.function(*args)
        except tf.errors.InvalidArgumentError as error:
            # Compiling comes before running, so no variable has changed yet.
            refusals = ("unsupported operations", "compile-time constant")
            if not self._jit_compile or not any(text in error.message for text in refusals):
                raise
        warnings.warn("XLA cannot compile this step, so it runs as a plain graph", stacklevel=1)
        self._jit_compile = False
        self.function = tf.function(self._python_function, autograph=False)
        return self.function(*args)
