"""The steps of the host's searches, as plain graphs that take batches of any shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.decoding.next_token import draw
from nmt.model.incremental import Cache, decode_step, empty_cache, encode_sources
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
    is_real: tf.Tensor  # [sentences, source length]
    memory: Cache  # a row for each sentence
    cache: Cache  # a row for each hypothesis

    def keep_sentences(self, indices: np.ndarray) -> None:
        kept = tf.constant(indices, tf.int32)
        self.is_real, self.memory = _gather((self.is_real, self.memory), kept)


def _gather(tensors: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), tensors)


class Decoder:
    """Each step extends the hypotheses `parents`, which are rows of the state's cache, by `ids`.

    It updates the state, and adds `bias` [vocabulary] to the next token's log-probabilities.
    """

    def __init__(self, model: Transformer, params: Any = None) -> None:  # TRANSITIONAL
        self.model, self.params = model, params
        config = model.config
        heads = tf.TensorSpec([None, config.num_heads, None, config.depth], model.dtype)
        cache = [(heads, heads)] * config.decoder_layers
        ids, is_real = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None], tf.bool)
        parents, number = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
        step = ids, parents, cache, cache, is_real, tf.TensorSpec([None])
        keys = tf.TensorSpec([None, 2], tf.uint32)
        self._encode = tf.function(self._encode_graph, [ids, is_real], autograph=False)
        self._top_k = tf.function(self._top_k_graph, [step, number], autograph=False)
        self._draw = tf.function(self._draw_graph, [step, keys, number], autograph=False)

    def start(self, sources: Sentences) -> DecoderState:
        """The state of one empty hypothesis for each sentence."""
        ids, is_real = pad_sources(sources, max(map(len, sources)))
        cache = empty_cache(self.model, len(sources))
        return DecoderState(tf.constant(is_real), self._encode(ids, is_real), cache)

    def top_k(
        self, state: DecoderState, ids: np.ndarray, parents: np.ndarray, bias: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `k` likeliest next tokens and their log-probabilities: both [sentences, beams, k].

        `ids` and `parents` are [sentences, beams].
        """
        inputs = _step_inputs(state, ids, parents, bias)
        tokens, log_probs, state.cache = self._top_k(inputs, np.int32(k))
        return tokens.numpy().reshape(*ids.shape, k), log_probs.numpy().reshape(*ids.shape, k)

    def draw(
        self,
        state: DecoderState,
        ids: np.ndarray,
        parents: np.ndarray,
        bias: np.ndarray,
        keys: np.ndarray,
        length: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tokens drawn by `keys` and `length`, and their log-probabilities: both [sentences]."""
        inputs = _step_inputs(state, ids[:, None], parents, bias)
        tokens, log_probs, state.cache = self._draw(inputs, keys, np.int32(length))
        return tokens.numpy(), log_probs.numpy()

    def _encode_graph(self, ids: tf.Tensor, is_real: tf.Tensor) -> Cache:
        return encode_sources(self.model, ids, is_real)

    def _top_k_graph(self, inputs: tuple, k: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Cache]:
        log_probs, cache = self._log_probs(inputs)
        log_probs, tokens = tf.math.top_k(log_probs, k)
        return tokens, log_probs, cache

    def _draw_graph(
        self, inputs: tuple, keys: tf.Tensor, length: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, Cache]:
        log_probs, cache = self._log_probs(inputs)
        log_probs = tf.ensure_shape(log_probs, [None, self.model.layout.target_vocabulary_size])
        return *draw(log_probs, keys, length, self.params), cache

    def _log_probs(self, inputs: tuple) -> tuple[tf.Tensor, Cache]:
        ids, parents, cache, memory, is_real, bias = inputs
        logits, cache = decode_step(self.model, ids, _gather(cache, parents), memory, is_real)
        return tf.nn.log_softmax(logits) + bias, cache


def _step_inputs(
    state: DecoderState, ids: np.ndarray, parents: np.ndarray, bias: np.ndarray
) -> tuple:
    ids, parents = ids.astype(np.int32), parents.astype(np.int32).ravel()
    return ids, parents, state.cache, state.memory, state.is_real, bias
