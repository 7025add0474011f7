"""The steps of the host's searches, as plain graphs that take batches of any shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.config.schema import ParamsConfig
from nmt.decoding.next_token import draw
from nmt.model.incremental import Cache, decode_step, empty_cache, encode_sources, gather_rows
from nmt.model.transformer import Transformer

Sentences = Sequence[Sequence[int]]


def pad_sources(sources: Sentences, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids, and whether each is a token rather than padding: both [sentences, length]."""
    is_real = np.arange(length) < np.array([len(source) for source in sources])[:, None]
    ids = np.zeros(is_real.shape, np.int32)
    ids[is_real] = np.concatenate(sources)
    return ids, is_real


@dataclass
class DecoderState:
    is_real: Tensor  # [sentences, source length]
    memory: Cache  # a row for each sentence
    cache: Cache  # a row for each hypothesis

    def keep_sentences(self, indices: np.ndarray) -> None:
        self.is_real, self.memory = gather_rows((self.is_real, self.memory), tf.constant(indices))

    def step(
        self, graph: Any, ids: np.ndarray, parents: np.ndarray, bias: np.ndarray, *others: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Extends the cache's rows `parents` by `ids`, both [sentences, beams].

        Returns the next tokens that one of `Decoder`'s graphs chooses, and their log-probabilities,
        to which `bias` [vocabulary] is added.
        """
        ids, parents = ids.astype(np.int32), parents.astype(np.int32).ravel()
        inputs = ids, parents, self.cache, self.memory, self.is_real, bias
        tokens, log_probs, self.cache = graph(inputs, *others)
        return tokens.numpy(), log_probs.numpy()


class Decoder:
    """`top_k` takes k, and gives [hypotheses, k]; `draw` takes keys and the length."""

    def __init__(self, model: Transformer, params: ParamsConfig) -> None:
        def step(inputs: tuple) -> tuple[Tensor, Cache]:
            ids, parents, cache, memory, is_real, bias = inputs
            logits, cache = decode_step(model, ids, gather_rows(cache, parents), memory, is_real)
            return tf.nn.log_softmax(logits) + bias, cache

        def top_k(inputs: tuple, k: Tensor) -> tuple:
            log_probs, cache = step(inputs)
            best = tf.math.top_k(log_probs, k)
            return best.indices, best.values, cache

        def drawn(inputs: tuple, keys: Tensor, length: Tensor) -> tuple:
            log_probs, cache = step(inputs)
            log_probs = tf.ensure_shape(log_probs, [None, model.layout.target_vocabulary_size])
            return *draw(log_probs, keys, length, params), cache

        config, spec = model.config, tf.TensorSpec
        heads = spec([None, config.num_heads, None, config.depth], model.dtype)
        cache = [(heads, heads)] * config.decoder_layers
        ids, is_real = spec([None, None], tf.int32), spec([None, None], tf.bool)
        inputs = ids, spec([None], tf.int32), cache, cache, is_real, spec([None])
        keys, number = spec([None, 2], tf.uint32), spec([], tf.int32)
        self.model = model
        self.top_k = tf.function(top_k, [inputs, number], autograph=False)
        self.draw = tf.function(drawn, [inputs, keys, number], autograph=False)
        self._encode = tf.function(partial(encode_sources, model), [ids, is_real], autograph=False)

    def start(self, sources: Sentences) -> DecoderState:
        """The state of one empty hypothesis for each sentence."""
        ids, is_real = pad_sources(sources, max(map(len, sources)))
        cache = empty_cache(self.model, len(sources))
        return DecoderState(tf.constant(is_real), self._encode(ids, is_real), cache)
