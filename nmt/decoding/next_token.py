"""Chooses next tokens without sorting the vocabulary, and alike on every device."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nmt.config.schema import ParamsConfig
from nmt.tokens.tokenizer import Tokenizer


def bans(target: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Terms on the log-probabilities: where a hypothesis may end, and where it may not."""
    may_end = np.zeros(target.size, np.float32)
    may_end[list(target.never_output)] = -np.inf
    may_not_end = may_end.copy()
    may_not_end[target.end_id] = -np.inf
    return may_end, may_not_end


def top_k(values: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k` of rows, for which XLA may sort them whole.

    The best values lie in the `count` groups with the best maxima, so only those are ranked.
    """
    size = values.shape[1]
    if (group := math.isqrt(size // count)) < 2:
        return tuple(tf.math.top_k(values, count))
    padded = tf.pad(values, [[0, 0], [0, -size % group]], constant_values=-np.inf)
    groups = tf.reshape(padded, [-1, -(-size // group), group])
    best = tf.sort(tf.math.top_k(tf.reduce_max(groups, 2), count).indices)  # for ties
    candidates = tf.reshape(tf.gather(groups, best, batch_dims=1), [-1, count * group])
    found, places = tf.math.top_k(candidates, count)
    indices = tf.gather(best, places // group, batch_dims=1) * group + places % group
    return found, tf.minimum(indices, size - 1)


def keys_of(seeds: Sequence[Sequence[int]]) -> np.ndarray:
    """[sentences, 2], for `draw`."""
    return np.array([np.random.SeedSequence(seed).generate_state(2) for seed in seeds])


def draw(
    log_probs: tf.Tensor, keys: tf.Tensor, length: tf.Tensor, params: ParamsConfig
) -> tuple[tf.Tensor, tf.Tensor]:
    """A token for each row by the Gumbel-max trick, and its log-probability.

    The noise is a hash of the row's key, the length and the token, so no other row matters.
    """
    choices, tokens = log_probs, tf.range(log_probs.shape[1])[None]
    if is_cut := 0 < params.sampling_topk < log_probs.shape[1]:
        choices, tokens = top_k(log_probs, params.sampling_topk)
    of_step = _mixed(keys[:, :1] + tf.cast(length, tf.uint32))
    bits = _mixed(tf.bitwise.bitwise_xor(of_step, _mixed(keys[:, 1:] + tf.cast(tokens, tf.uint32))))
    # A rare token wins by a number near 0, where float32 is finest.
    uniform = tf.minimum((tf.cast(bits, tf.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)
    temperature = min(max(params.sampling_temperature, 1e-30), 1e30)  # float32 holds these
    tempered = (choices - tf.reduce_max(choices, 1, keepdims=True)) / temperature
    picks = tf.argmax(tempered - tf.math.log(-tf.math.log1p(-uniform)), 1, tf.int32)
    drawn = tf.gather(tokens, picks, batch_dims=1) if is_cut else picks
    return drawn, tf.gather(choices, picks, batch_dims=1)


def _mixed(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finalizer."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * np.uint32(factor)
    return bits
