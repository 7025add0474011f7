"""Makes the variables that hold an optimizer's state."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf


def state_variable(name: str, value: Any, dtype: Any = None) -> tf.Variable:
    """An untrained variable with exactly this name. `value` may be a function that returns it."""
    with tf.init_scope(), tf.name_scope(""):
        initial = value() if callable(value) else value
        return tf.Variable(initial, trainable=False, name=name, dtype=dtype)


def late_variable(name: str, value: Any, dtype: Any = None) -> tf.Variable:
    """A `state_variable` that may be made while the loss is being traced.

    A new variable makes `tf.function` trace twice, or fail if it has traced before. It notices
    only those of its own thread, so another thread makes this one.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(state_variable, name, value, dtype).result()
