"""How a model knows the order of its tokens: sinusoids, rotations, or their distances."""

import math

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.config.model import Architecture
from nmt.model.scope import Scope, size_of

# Each convention's first position, and by how many steps its slowest rate falls short of 1/10,000.
_SINUSOIDS = {"opennmt": (1, 0), "m2m100": (2, 0), "marian": (0, 1)}
ROTARY_BASE = 1000  # sentences are short, so the slowest pair need not be as slow as a document's


def sinusoids(positions: Tensor, width: int, convention: str) -> Tensor:
    """Position codes [..., width], sines before cosines, for `positions` counted from 0."""
    first, shortfall = _SINUSOIDS[convention]
    steps = max(width // 2 - 1 + shortfall, 1)
    rates = tf.exp(tf.range(width // 2, dtype=tf.float32) * (-math.log(10000) / steps))
    angles = tf.cast(positions + first, tf.float32)[..., None] * rates
    return tf.concat([tf.sin(angles), tf.cos(angles)], -1)


def position_signals(
    stack: Scope, config: Architecture, positions: Tensor, keys: Tensor | int | None = None
) -> tuple[Tensor | None, Tensor | None]:
    """The rotary angles and the position bias for self-attention; None if the model lacks one.

    `positions` [rows, length] are the queries'. There are as many `keys`, unless it is given.
    """
    rotary_angles = position_bias = None
    if config.position_encoding == "rotary":
        rotary_angles = _rotary_angles(positions, config.depth)
    if config.position_buckets:
        queries = size_of(positions, 1)
        position_bias = _position_bias(stack, config, queries, queries if keys is None else keys)
    return rotary_angles, position_bias


def _rotary_angles(positions: Tensor, depth: int) -> Tensor:
    """Su et al. (2021). Returns their cosines and sines, [2, rows, 1, length, depth / 2]."""
    rates = (float(ROTARY_BASE) ** (-np.arange(0, depth, 2) / depth)).astype(np.float32)
    angles = tf.cast(positions, tf.float32)[:, None, :, None] * rates
    return tf.stack([tf.cos(angles), tf.sin(angles)])


def rotate(heads: Tensor, rotary_angles: Tensor) -> Tensor:
    """Rotates [rows, heads, length, depth]. Element i is paired with element i + depth / 2."""
    cosines, sines = tf.unstack(rotary_angles)

    def rotated(values: Tensor, sines: Tensor) -> Tensor:
        first, second = tf.split(tf.cast(values, tf.float32), 2, -1)
        halves = [first * cosines - second * sines, second * cosines + first * sines]
        return tf.cast(tf.concat(halves, -1), values.dtype)

    @tf.custom_gradient
    def rotation(heads: Tensor) -> tuple[Tensor, object]:
        return rotated(heads, sines), lambda upstream: rotated(upstream, -sines)

    return rotation(heads)


def distances(queries: Tensor | int, keys: Tensor | int, limit: int) -> Tensor:
    """[queries, keys]: how far each key lies ahead, clipped to `limit` and counted from -`limit`.

    The queries are the last of the keys. A sentence's tokens are neighbours in their row, so this
    holds for packed rows too.
    """
    ahead = tf.range(keys)[None] - tf.range(keys - queries, keys)[:, None]
    return tf.clip_by_value(ahead, -limit, limit) + limit


def _position_bias(
    stack: Scope, config: Architecture, queries: Tensor | int, keys: Tensor | int
) -> Tensor:
    """T5's learned term on the scores, [heads, queries, keys], from a [buckets, heads] table."""
    limit = config.bucket_distance
    ahead = np.arange(-limit, limit + 1)
    if stack.path == "encoder/":  # half of its buckets are for the keys that lie ahead
        half = config.position_buckets // 2
        buckets = _buckets(np.abs(ahead), half, limit) + np.where(ahead > 0, half, 0)
    else:
        buckets = _buckets(np.maximum(-ahead, 0), config.position_buckets, limit)
    by_distance = tf.gather(tf.identity(stack["position_bias/table"]), buckets)
    return tf.transpose(tf.gather(by_distance, distances(queries, keys, limit)), [2, 0, 1])


def _buckets(spans: np.ndarray, count: int, limit: int) -> np.ndarray:
    """Each span's bucket: half of the buckets hold one span each, the rest grow logarithmically."""
    exact = count // 2
    # In float32, as the pretrained models rounded it.
    share = np.log(np.maximum(spans, 1).astype(np.float32) / exact) / math.log(limit / exact)
    far = np.minimum(exact + (share * (count - exact)).astype(int), count - 1)
    return np.where(spans < exact, spans, far)
