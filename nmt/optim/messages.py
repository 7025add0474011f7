"""Sends values between workers as JSON. Horovod's own calls for objects would unpickle them."""

import json
from typing import Any

import numpy as np
import tensorflow as tf


def allgather_json(hvd: Any, value: Any, name: str) -> list[Any]:
    """Every worker's value, by rank. A tuple arrives as a list."""
    line = np.frombuffer(f"{json.dumps(value)}\n".encode(), np.uint8)
    with tf.device("/CPU:0"):
        lines = hvd.allgather(tf.constant(line), name=name).numpy().tobytes()
    return list(map(json.loads, lines.splitlines()))
