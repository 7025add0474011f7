"""Decoding, one token at a time, as graphs that take batches of any shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.config.schema import ParamsConfig
from nmt.decoding.next_token import draw
from nmt.model.transformer import KeysAndValues, Transformer


@dataclass
class DecoderState:
    real: tf.Tensor  # [sentences, source length]
    memory: list[KeysAndValues]  # by sentence
    cache: list[KeysAndValues]  # by hypothesis

    def keep_sentences(self, indices: np.ndarray) -> None:
        self.real, self.memory = _gather((self.real, self.memory), tf.constant(indices, tf.int32))


def _gather(tensors: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), tensors)


class Decoder:
    def __init__(self, model: Transformer) -> None:
        self.model = model
        config = model.config
        self.head_shape = config.num_heads, config.depth
        heads = tf.TensorSpec([None, self.head_shape[0], None, self.head_shape[1]], model.dtype)
        by_layer = [(heads, heads)] * config.decoder_layers
        ids, real = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None], tf.bool)
        parents, count = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
        self._inputs = [ids, parents, by_layer, by_layer, real, tf.TensorSpec([None])]
        self._start = tf.function(
            model.start_decoding, input_signature=[ids, real], autograph=False
        )
        self._step = tf.function(
            self._step_graph, input_signature=[*self._inputs, count], autograph=False
        )

    def start(self, sources: Sequence[Sequence[int]]) -> DecoderState:
        """The state of one empty hypothesis for each sentence."""
        lengths = np.array([len(source) for source in sources])
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(real.shape, np.int32)
        ids[real] = np.concatenate(sources)
        empty = tf.zeros(
            [len(sources), self.head_shape[0], 0, self.head_shape[1]], self.model.dtype
        )
        cache = [(empty, empty)] * self.model.config.decoder_layers
        return DecoderState(tf.constant(real), self._start(ids, real), cache)

    def step(
        self,
        state: DecoderState,
        ids: np.ndarray,
        parents: np.ndarray,
        bias: np.ndarray,
        count: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Extends the hypotheses `parents` by `ids`, both [sentences, beams].

        Returns the `count` likeliest next tokens of each, after `bias` is added to the
        log-probabilities, and those log-probabilities: both [sentences, beams, count].
        """
        inputs = ids.astype(np.int32), parents.astype(np.int32).ravel()
        tokens, log_probs, state.cache = self._step(
            *inputs, state.cache, state.memory, state.real, bias, np.int32(count)
        )
        return tokens.numpy().reshape(*ids.shape, -1), log_probs.numpy().reshape(*ids.shape, -1)

    def _drawing(self, params: ParamsConfig) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        """A `step` that draws one token for each sentence, by its key and the length."""
        more = tf.TensorSpec([None, 2], tf.uint32), tf.TensorSpec([], tf.int32)
        size = self.model.layout.target_vocabulary_size

        def graph(*inputs: Any) -> tuple[Any, ...]:
            log_probs, cache = self._log_probs(*inputs[:-2])
            return *draw(
                tf.ensure_shape(log_probs, [None, size]), inputs[-2], inputs[-1], params
            ), cache

        function = tf.function(graph, input_signature=[*self._inputs, *more], autograph=False)

        def step(
            state: DecoderState, ids: np.ndarray, parents: np.ndarray, *others: Any
        ) -> tuple[np.ndarray, np.ndarray]:
            inputs = ids.astype(np.int32)[:, None], parents.astype(np.int32)
            tokens, log_probs, state.cache = function(
                *inputs, state.cache, state.memory, state.real, *others
            )
            return tokens.numpy(), log_probs.numpy()

        return step

    def _step_graph(self, *inputs: Any) -> tuple[tf.Tensor, tf.Tensor, list[KeysAndValues]]:
        log_probs, cache = self._log_probs(*inputs[:-1])
        log_probs, tokens = tf.math.top_k(log_probs, inputs[-1])
        return tokens, log_probs, cache

    def _log_probs(
        self,
        ids: tf.Tensor,
        parents: tf.Tensor,
        cache: list[KeysAndValues],
        memory: list[KeysAndValues],
        real: tf.Tensor,
        bias: tf.Tensor,
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        logits, cache = self.model.decode_step(ids, _gather(cache, parents), memory, real)
        return tf.nn.log_softmax(logits) + bias, cache
