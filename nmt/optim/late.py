"""Variables whose need shows only while the loss is being traced."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from nmt.optim.weights import state_variable


def late_variable(name: str, value: Any, dtype: Any = None) -> tf.Variable:
    """tf.function answers a new variable with a second trace, or an error after its first.
    It watches only its own thread."""
    with ThreadPoolExecutor(1) as other:
        return other.submit(state_variable, name, value, dtype).result()
