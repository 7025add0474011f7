"""The encoder-decoder Transformer (Vaswani et al., 2017), over rows of packed sentence pairs.

This file says what is computed, and `kernels/` says how on each device. Unless a docstring gives
another shape, ids, positions and segments are [rows, length]; `states` and `memory` (the encoder's
output) are [rows, length, width]; queries, keys and values are [rows, heads, length, depth]; and a
`mask`, which is added to attention's scores, is [rows, 1, queries, keys].
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from nmt.batching.batch import Batch
from nmt.model.aligning_head import AligningHead
from nmt.model.kernels.reference import Qkv
from nmt.model.objectives import Labels, Objective, OutputLayer, with_second_pass
from nmt.model.positions import position_signals, rotate, sinusoids
from nmt.model.scope import Scope, reshape_tokens
from nmt.model.weights import ModelWeights

_MASKED_SCORE = -1e9


class Transformer(ModelWeights):
    """The computations over the weights. `ModelWeights` has the constructor."""

    def loss(self, batch: Batch, objective: Objective, dropout: bool = False) -> Tensor:
        """The objective, summed over the batch's labels, each times its weight."""
        if batch.has_memory:
            batch = batch._replace(memory=self._completed_memory(batch))
        if objective.rdrop:
            batch = with_second_pass(batch)
        scope = self.scope(batch.row_keys if dropout else None)
        states, head = self._decode(scope, batch, aligns=bool(objective.alignment_type))
        layer = self.output_layer(states)
        inputs = states, objective, batch.labels, batch.weights, *layer
        total = self.kernels.run(self._label_loss, scope / "decoder/norm", *inputs)
        if head and objective.alignment_type:
            passes = 2 if objective.rdrop else 1
            weight = objective.alignment_weight / passes
            total += weight * head.loss(batch, objective.alignment_type)
        return total

    def target_states(self, batch: Batch) -> Tensor:
        """The decoder's output at every target position, [rows * length, width]."""
        scope = self.scope()
        states, _ = self._decode(scope, batch)
        return self.output_states(scope / "decoder/norm", states)

    def log_probs(self, batch: Batch) -> Tensor:
        """The log-probability of each label, [rows, length]."""
        states = self.target_states(batch)
        log_probs = self.output_layer(states).log_probs(states, tf.reshape(batch.labels, [-1]))
        return tf.reshape(log_probs, tf.shape(batch.labels))

    def alignment(self, batch: Batch) -> Tensor:
        """The attention of the last layer's first head over the source, [rows, target, source]."""
        _, head = self._decode(self.scope(), batch, aligns=True)
        assert head
        return head.attention()

    # The two stacks.

    def encode(self, scope: Scope, ids: Tensor, positions: Tensor, segments: Tensor) -> Tensor:
        """Returns the memory. A token attends only to those of its own segment."""
        mask = attention_mask(_same_sentence(segments, segments))
        states = self.embed(scope / "encoder", "source", ids, positions)
        signals = position_signals(scope / "encoder", self.config, positions)
        for layer in layer_scopes(scope / "encoder", self.config.encoder_layers):
            states = self.kernels.run_layer(self._encoder_layer, layer, states, mask, *signals)
        return self.kernels.run(self._final_norm, scope / "encoder/norm", states)

    def _completed_memory(self, batch: Batch) -> Tensor:
        """Encodes the first rows, which the batch's memory lacks. The encoder must be frozen."""
        memory = tf.cast(batch.memory, self.dtype)
        lacking = batch.source_ids.shape[0] - memory.shape[0]
        if not lacking:
            return memory
        first_rows = (values[:lacking] for values in batch.source)
        return tf.concat([self.encode(self.scope(), *first_rows), memory], 0)

    def _decode(
        self, scope: Scope, batch: Batch, aligns: bool = False
    ) -> tuple[Tensor, AligningHead | None]:
        """Returns the last layer's states; and if it `aligns`, its aligning head."""
        memory = batch.memory if batch.has_memory else self.encode(scope, *batch.source)
        segments, positions = batch.target_segments, batch.target_positions
        is_earlier = positions[:, None, :] <= positions[:, :, None]
        mask = attention_mask(_same_sentence(segments, segments) & is_earlier)
        memory_mask = attention_mask(_same_sentence(segments, batch.source_segments))

        states = self.embed(scope / "decoder", "target", batch.target_ids, positions)
        signals = position_signals(scope / "decoder", self.config, positions)
        layers = layer_scopes(scope / "decoder", self.config.decoder_layers)
        run_layer, head = self.kernels.run_layer, None
        for layer in layers:
            memory = self.kernels.barrier(memory)  # or XLA would join all layers' products with it
            if aligns and layer is layers[-1]:  # it runs as two parts, since a part has one result
                own = layer / "self_attention"
                states = run_layer(self.residual, own, self._self_attention, states, mask, *signals)
                head = AligningHead(self, layer / "cross_attention", states, memory, memory_mask)
                states = run_layer(self._rest_of_decoder_layer, layer, states, memory, memory_mask)
            else:
                inputs = states, memory, mask, memory_mask, *signals
                states = run_layer(self._decoder_layer, layer, *inputs)
        return states, head

    def _encoder_layer(
        self, layer: Scope, states: Tensor, mask: Tensor, *signals: Tensor | None
    ) -> Tensor:
        scope = layer / "self_attention"
        states = self.residual(scope, self._self_attention, states, mask, *signals)
        return self.residual(layer / "ffn", self.feed_forward, states)

    def _decoder_layer(
        self,
        layer: Scope,
        states: Tensor,
        memory: Tensor,
        mask: Tensor,
        memory_mask: Tensor,
        *signals: Tensor | None,
    ) -> Tensor:
        scope = layer / "self_attention"
        states = self.residual(scope, self._self_attention, states, mask, *signals)
        return self._rest_of_decoder_layer(layer, states, memory, memory_mask)

    def _rest_of_decoder_layer(
        self, layer: Scope, states: Tensor, memory: Tensor, memory_mask: Tensor
    ) -> Tensor:
        scope = layer / "cross_attention"
        states = self.residual(scope, self._cross_attention, states, memory, memory_mask)
        return self.residual(layer / "ffn", self.feed_forward, states)

    # Sublayers.

    def residual(
        self, scope: Scope, sublayer: Callable[..., Tensor], states: Tensor, *others: Any
    ) -> Tensor:
        """`states` + dropout(sublayer(`states`)), with a norm before the sublayer or at the end.

        A sublayer whose weights are all frozen runs without dropout.
        """
        scope, pre_norm = scope.without_dropout_if_frozen(), self.config.pre_norm
        inputs = self.norm(scope / "norm", states) if pre_norm else states
        outputs = sublayer(scope, inputs, *others)
        states += self.kernels.dropout(scope, outputs, self.config.dropout, "output")
        states = self.kernels.barrier(states)
        return states if pre_norm else self.norm(scope / "norm", states)

    def _self_attention(
        self,
        scope: Scope,
        states: Tensor,
        mask: Tensor,
        rotary_angles: Tensor | None,
        position_bias: Tensor | None,
    ) -> Tensor:
        queries, keys, values = self.project(scope, states, "query", "key", "value")
        queries = self.norm_and_rotate(queries, rotary_angles)
        keys = self.norm_and_rotate(keys, rotary_angles)
        return self.attend(scope, (queries, keys, values), mask, position_bias)

    def _cross_attention(
        self, scope: Scope, states: Tensor, memory: Tensor, mask: Tensor
    ) -> Tensor:
        # qk_norm leaves these queries alone: CTranslate2 cannot normalise them head by head.
        (queries,) = self.project(scope, states, "query")
        keys, values = self.project(scope, memory, "key", "value")
        return self.attend(scope, (queries, self.norm_and_rotate(keys), values), mask)

    def project(self, scope: Scope, states: Tensor, *names: str) -> list[Tensor]:
        """The named projections of `states`, each [rows, heads, length, depth]."""
        return self.kernels.project_heads(scope, names, states, self.config.num_heads)

    def norm_and_rotate(self, heads: Tensor, rotary_angles: Tensor | None = None) -> Tensor:
        """Applies `qk_norm` and rotary positions to queries or keys, if the model has them."""
        if self.config.qk_norm:
            heads = self.kernels.norm(heads, self.config.norm_epsilon)
        return heads if rotary_angles is None else rotate(heads, rotary_angles)

    def attend(
        self, scope: Scope, qkv: Qkv, mask: Tensor | None, position_bias: Tensor | None = None
    ) -> Tensor:
        """Scaled dot-product attention and its output projection: [rows, queries, width]."""
        config, (queries, keys, values) = self.config, qkv
        if config.scale_queries:
            queries *= config.depth**-0.5
        qkv, rate = (queries, keys, values), config.attention_dropout
        context = self.kernels.attention(scope, qkv, mask, position_bias, rate)
        by_token = tf.transpose(context, [0, 2, 1, 3])
        joined = reshape_tokens(by_token, config.num_heads * config.depth)
        return self.kernels.dense(scope / "output", joined)

    def feed_forward(self, scope: Scope, states: Tensor) -> Tensor:
        """outer(activation(inner(x))), or if it is gated, outer(activation(inner(x)) linear(x))."""
        config, kernels = self.config, self.kernels
        names = ["inner", "linear"] if config.gated_ffn else ["inner"]
        inners = [kernels.dense(scope / name, states) for name in names]
        hidden = kernels.activate(scope, config.activation, config.ffn_dropout, *inners)
        return kernels.dense(scope / "outer", hidden)

    def norm(self, norm: Scope, states: Tensor) -> Tensor:
        return self.kernels.norm(states, self.config.norm_epsilon, norm["gamma"], norm.get("beta"))

    # Into the stacks, and out of them.

    def embed(self, stack: Scope, side: str, ids: Tensor, positions: Tensor) -> Tensor:
        """The first states of a stack, from the embeddings of its `source` or `target` ids."""
        embeddings = self.lookup(self.layout.embedding(side), ids)
        no_weights = replace(stack.without_dropout_if_frozen(), weights={})
        return self.kernels.run(self._add_positions, no_weights, embeddings, positions)

    def _add_positions(self, stack: Scope, states: Tensor, positions: Tensor) -> Tensor:
        config = self.config
        states = self.kernels.dropout(stack, states, config.embedding_dropout, "embedding")
        if config.scale_embeddings:
            states *= config.num_units**0.5
        if config.has_sinusoids:
            states += sinusoids(positions, config.num_units, config.position_encoding)
        return self.kernels.dropout(stack, tf.cast(states, self.dtype), config.dropout, "input")

    def _final_norm(self, norm: Scope, states: Tensor) -> Tensor:
        return self.norm(norm, states) if self.config.pre_norm else states

    def output_states(self, norm: Scope, states: Tensor) -> Tensor:
        """The last decoder layer's states as the output layer takes them: [tokens, width]."""
        width = self.config.num_units
        states = tf.reshape(self._final_norm(norm, states), [-1, width])
        return states * width**-0.5 if self.config.scale_outputs else states

    def _label_loss(self, norm: Scope, states: Tensor, objective: Objective, *rest: Any) -> Tensor:
        ids, weights, *layer = rest  # a part takes tensors and constants, not tuples of them
        labels = Labels(tf.reshape(ids, [-1]), tf.reshape(weights, [-1]))
        states = self.output_states(norm, states)
        return self.kernels.loss(states, OutputLayer(*layer), labels, objective)


def layer_scopes(stack: Scope, count: int) -> list[Scope]:
    return [stack / f"layer_{index}" for index in range(count)]


def attention_mask(is_visible: Tensor) -> Tensor:
    """Booleans [rows, queries, keys] to the term that is added to every head's scores."""
    return tf.where(is_visible[:, None], 0.0, _MASKED_SCORE)


def _same_sentence(query_segments: Tensor, key_segments: Tensor) -> Tensor:
    return tf.equal(query_segments[:, :, None], key_segments[:, None, :])
