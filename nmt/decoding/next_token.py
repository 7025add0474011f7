"""Chooses next tokens without sorting the vocabulary, and alike on every device."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.config.schema import ParamsConfig
from nmt.model.dropout import murmur_mix
from nmt.tokens.tokenizer import Tokenizer


def bans(target: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Terms [vocabulary] that ban tokens: for a hypothesis that may end, and one that may not."""
    may_end = np.zeros(target.size, np.float32)
    may_end[list(target.never_output)] = -np.inf
    may_not_end = may_end.copy()
    may_not_end[target.end_id] = -np.inf
    return may_end, may_not_end


def top_k(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`tf.math.top_k` of `values` [rows, size], without XLA's sort of whole rows.

    The best values lie in the `count` groups with the best maxima, so only those are ranked.
    """
    size = values.shape[1]
    group = math.isqrt(size // count)
    if group < 2:
        return tuple(tf.math.top_k(values, count))
    padded = tf.pad(values, [[0, 0], [0, -size % group]], constant_values=-np.inf)
    groups = tf.reshape(padded, [-1, math.ceil(size / group), group])
    best = tf.sort(tf.math.top_k(tf.reduce_max(groups, 2), count).indices)  # ties go to the first
    candidates = tf.reshape(tf.gather(groups, best, batch_dims=1), [-1, count * group])
    found, places = tf.math.top_k(candidates, count)
    indices = tf.gather(best, places // group, batch_dims=1) * group + places % group
    return found, tf.minimum(indices, size - 1)


def keys_of(seeds: Sequence[Sequence[int]]) -> np.ndarray:
    """The keys that `draw` takes, uint32 [sentences, 2], from a seed for each sentence."""
    return np.array([np.random.SeedSequence(seed).generate_state(2) for seed in seeds])


def draw(
    log_probs: Tensor, keys: Tensor, length: Tensor, params: ParamsConfig
) -> tuple[Tensor, Tensor]:
    """A token for each row of `log_probs` [rows, vocabulary], and its log-probability.

    It is drawn by the Gumbel-max trick. The noise is a hash of the row's key, the length and the
    token, so every device and every batch draws the same.
    """
    choices, tokens = log_probs, tf.range(log_probs.shape[1])[None]
    is_cut = 0 < params.sampling_topk < log_probs.shape[1]
    if is_cut:
        choices, tokens = top_k(log_probs, params.sampling_topk)
    step_bits = murmur_mix(keys[:, :1] + tf.cast(length, tf.uint32))
    token_bits = murmur_mix(keys[:, 1:] + tf.cast(tokens, tf.uint32))
    bits = murmur_mix(step_bits ^ token_bits)
    # A rare token wins by a number near 0, where float32 is finest.
    uniform = tf.minimum((tf.cast(bits, tf.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)
    temperature = min(max(params.sampling_temperature, 1e-30), 1e30)  # float32 holds these
    tempered = (choices - tf.reduce_max(choices, 1, keepdims=True)) / temperature
    picks = tf.argmax(tempered - tf.math.log(-tf.math.log1p(-uniform)), 1, tf.int32)
    drawn = tf.gather(tokens, picks, batch_dims=1) if is_cut else picks
    return drawn, tf.gather(choices, picks, batch_dims=1)
