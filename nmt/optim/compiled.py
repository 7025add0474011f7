"""Compiles a function with XLA where XLA can take it."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from nmt.optim.options import ParameterError


class Compiled:
    """A `tf.function` that falls back to a plain graph, with a warning, if XLA refuses it.

    `autograph` lets a caller's code branch on tensors. Our own code traces faster without it.
    """

    def __init__(
        self, function: Callable[..., Any], jit_compile: bool, autograph: bool = False
    ) -> None:
        self._graph = partial(tf.function, function, autograph=autograph)
        self.jit_compile = jit_compile
        self.function = self._graph(jit_compile=jit_compile)

    def trace(self, *args: Any) -> None:
        """Makes the graph for arguments like these, without running it."""
        self.function.get_concrete_function(*args)

    def __call__(self, *args: Any) -> Any:
        try:
            return self.function(*args)
        except tf.errors.InvalidArgumentError as error:
            # Compiling comes before running, so no variable has changed yet.
            refusals = ("unsupported operations", "compile-time constant")
            if not self.jit_compile or not any(text in error.message for text in refusals):
                raise
        except Exception as error:
            if isinstance(error.__context__, ParameterError):  # AutoGraph changed its type
                raise error.__context__ from None
            raise
        warnings.warn("XLA cannot compile this step, so it runs as a plain graph", stacklevel=1)
        self.jit_compile = False
        self.function = self._graph()
        return self.function(*args)
