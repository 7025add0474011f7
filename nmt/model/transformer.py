"""The encoder-decoder Transformer (Vaswani et al., 2017), over rows of packed sentence pairs.

This file says what is computed, and `kernels/` says how on each device. Unless a docstring gives
another shape, ids, positions and segments are [rows, length]; `states` and `memory` (the encoder's
output) are [rows, length, width]; queries, keys and values are [rows, heads, length, depth]; and a
`mask`, which is added to attention's scores, is [rows, 1, queries, keys].
"""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from typing import Any

import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.model.aligning_head import AligningHead
from nmt.model.kernels.reference import ReferenceKernels
from nmt.model.layout import Layout
from nmt.model.objectives import Objective, with_second_pass
from nmt.model.output_layer import OutputLayer
from nmt.model.positions import position_signals, rotate, sinusoids
from nmt.model.scope import Scope
from nmt.model.tensor_ops import reshape_tokens
from nmt.model.weights import InitialValues, WeightStore

_MASKED_SCORE = -1e9


class Transformer:
    """`values(name, shape)` gives each weight its first value.

    Frozen matrices are held in `frozen_precision`, and sublayers that are all `frozen` run without
    dropout. The default `kernels` are for inference; training takes `training_kernels`.
    """

    def __init__(
        self,
        layout: Layout,
        values: InitialValues,
        *,
        kernels: ReferenceKernels | None = None,
        frozen: Collection[str] = (),
        frozen_precision: str = "float32",
    ) -> None:
        self.layout, self.config = layout, layout.config
        self.kernels = kernels or ReferenceKernels()
        self.store = WeightStore(layout, values, frozen, frozen_precision)

    @property
    def weights(self) -> dict[str, tf.Variable]:
        """The float32 weights, by name."""
        return self.store.variables

    @property
    def quantized(self) -> dict[str, tf.Variable]:
        """The frozen matrices that are held in fewer bits, and their scales."""
        return self.store.quantized

    @property
    def dtype(self) -> tf.DType:
        """The type of the activations."""
        return self.kernels.dtype

    def for_inference(self, precision: str = "float32") -> "Transformer":
        """A model that shares these weights, and computes with the reference kernels."""
        model = copy(self)
        model.kernels = ReferenceKernels(precision)
        return model

    def replica(self) -> "Transformer":
        """A model with its own copy of the trained weights, and its own compiled programs."""
        model = copy(self)
        model.store, model.kernels = self.store.replica(), replace(self.kernels)
        return model

    # What the model gives for a batch.

    def loss(self, batch: Batch, objective: Objective, dropout: bool = False) -> tf.Tensor:
        """The objective, summed over the batch's labels, each times its weight."""
        if objective.rdrop:
            batch = with_second_pass(batch)
        scope = self.store.scope(batch.row_keys if dropout else None)
        states, head = self._decode(scope, batch, aligns=bool(objective.alignment_type))
        layer = self.store.output_layer(self.kernels, states)
        inputs = objective, states, batch.labels, batch.weights, *layer
        total = self.kernels.run(self._label_loss, scope / "decoder/norm", *inputs)
        if head and objective.alignment_type:
            passes = 2 if objective.rdrop else 1
            weight = objective.alignment_weight / passes
            total += weight * head.loss(batch, objective.alignment_type)
        return total

    def target_states(self, batch: Batch) -> tf.Tensor:
        """The decoder's output at every target position, [rows * length, width]."""
        scope = self.store.scope()
        states, _ = self._decode(scope, batch)
        return self.output_states(scope / "decoder/norm", states)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        """The decoder's output [tokens, width] to [tokens, vocabulary]."""
        return self.store.logits(self.kernels, states)

    def log_probs(self, batch: Batch) -> tf.Tensor:
        """The log-probability of each label, [rows, length]."""
        states = self.target_states(batch)
        layer = self.store.output_layer(self.kernels, states)
        log_probs = layer.log_probs(states, tf.reshape(batch.labels, [-1]))
        return tf.reshape(log_probs, tf.shape(batch.labels))

    def alignment(self, batch: Batch) -> tf.Tensor:
        """The attention of the last layer's first head over the source, [rows, target, source]."""
        _, head = self._decode(self.store.scope(), batch, aligns=True)
        assert head
        return head.attention()

    # The two stacks.

    def encode(
        self, scope: Scope, ids: tf.Tensor, positions: tf.Tensor, segments: tf.Tensor
    ) -> tf.Tensor:
        """Returns the memory. A token attends only to those of its own segment."""
        mask = attention_mask(_same_sentence(segments, segments))
        states = self.embed(scope / "encoder", "source", ids, positions)
        signals = position_signals(scope / "encoder", self.config, positions)
        for layer in layer_scopes(scope / "encoder", self.config.encoder_layers):
            states = self.kernels.run_layer(self._encoder_layer, layer, states, mask, *signals)
        return self.kernels.run(self._final_norm, scope / "encoder/norm", states)

    def _decode(
        self, scope: Scope, batch: Batch, aligns: bool = False
    ) -> tuple[tf.Tensor, AligningHead | None]:
        """Returns the last layer's states; and if it `aligns`, its aligning head."""
        memory = self.encode(scope, batch.source_ids, batch.source_positions, batch.source_segments)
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
        self, layer: Scope, states: tf.Tensor, mask: tf.Tensor, *signals: tf.Tensor | None
    ) -> tf.Tensor:
        scope = layer / "self_attention"
        states = self.residual(scope, self._self_attention, states, mask, *signals)
        return self.residual(layer / "ffn", self.feed_forward, states)

    def _decoder_layer(
        self,
        layer: Scope,
        states: tf.Tensor,
        memory: tf.Tensor,
        mask: tf.Tensor,
        memory_mask: tf.Tensor,
        *signals: tf.Tensor | None,
    ) -> tf.Tensor:
        scope = layer / "self_attention"
        states = self.residual(scope, self._self_attention, states, mask, *signals)
        return self._rest_of_decoder_layer(layer, states, memory, memory_mask)

    def _rest_of_decoder_layer(
        self, layer: Scope, states: tf.Tensor, memory: tf.Tensor, memory_mask: tf.Tensor
    ) -> tf.Tensor:
        scope = layer / "cross_attention"
        states = self.residual(scope, self._cross_attention, states, memory, memory_mask)
        return self.residual(layer / "ffn", self.feed_forward, states)

    # Sublayers.

    def residual(
        self, scope: Scope, sublayer: Callable[..., tf.Tensor], states: tf.Tensor, *others: Any
    ) -> tf.Tensor:
        """`states` + dropout(sublayer(`states`)), with a norm before the sublayer or at the end."""
        scope, pre_norm = scope.without_dropout_if_frozen(), self.config.pre_norm
        inputs = self.norm(scope / "norm", states) if pre_norm else states
        outputs = sublayer(scope, inputs, *others)
        states += self.kernels.dropout(scope, outputs, self.config.dropout, "output")
        states = self.kernels.barrier(states)
        return states if pre_norm else self.norm(scope / "norm", states)

    def _self_attention(
        self,
        scope: Scope,
        states: tf.Tensor,
        mask: tf.Tensor,
        rotary_angles: tf.Tensor | None,
        position_bias: tf.Tensor | None,
    ) -> tf.Tensor:
        queries, keys, values = self.project(scope, states, "query", "key", "value")
        queries = self.norm_and_rotate(queries, rotary_angles)
        keys = self.norm_and_rotate(keys, rotary_angles)
        return self.attend(scope, queries, keys, values, mask, position_bias)

    def _cross_attention(
        self, scope: Scope, states: tf.Tensor, memory: tf.Tensor, mask: tf.Tensor
    ) -> tf.Tensor:
        # qk_norm leaves these queries alone: CTranslate2 cannot normalise them head by head.
        (queries,) = self.project(scope, states, "query")
        keys, values = self.project(scope, memory, "key", "value")
        return self.attend(scope, queries, self.norm_and_rotate(keys), values, mask)

    def project(self, scope: Scope, states: tf.Tensor, *names: str) -> list[tf.Tensor]:
        """The named projections of `states`, each [rows, heads, length, depth]."""
        return self.kernels.project_heads(scope, names, states, self.config.num_heads)

    def norm_and_rotate(
        self, heads: tf.Tensor, rotary_angles: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Applies `qk_norm` and rotary positions to queries or keys, if the model has them."""
        if self.config.qk_norm:
            heads = self.kernels.norm(heads, self.config.norm_epsilon)
        return heads if rotary_angles is None else rotate(heads, rotary_angles)

    def attend(
        self,
        scope: Scope,
        queries: tf.Tensor,
        keys: tf.Tensor,
        values: tf.Tensor,
        mask: tf.Tensor | None,
        position_bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Scaled dot-product attention and its output projection: [rows, queries, width]."""
        config = self.config
        if config.scale_queries:
            queries *= config.depth**-0.5
        context = self.kernels.attention(
            scope, queries, keys, values, mask, position_bias, config.attention_dropout
        )
        by_token = tf.transpose(context, [0, 2, 1, 3])
        joined = reshape_tokens(by_token, config.num_heads * config.depth)
        return self.kernels.dense(scope / "output", joined)

    def feed_forward(self, scope: Scope, states: tf.Tensor) -> tf.Tensor:
        """outer(activation(inner(x))), or if it is gated, outer(activation(inner(x)) linear(x))."""
        config, kernels = self.config, self.kernels
        inner = kernels.dense(scope / "inner", states)
        linear = kernels.dense(scope / "linear", states) if config.gated_ffn else None
        hidden = kernels.activate(scope, config.activation, config.ffn_dropout, inner, linear)
        return kernels.dense(scope / "outer", hidden)

    def norm(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        return self.kernels.norm(states, self.config.norm_epsilon, norm["gamma"], norm.get("beta"))

    # Into the stacks, and out of them.

    def embed(self, stack: Scope, side: str, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """The first states of a stack, from the embeddings of its `source` or `target` ids."""
        embeddings = self.store.lookup(self.layout.embedding(side), ids)
        no_weights = replace(stack.without_dropout_if_frozen(), weights={})
        return self.kernels.run(self._add_positions, no_weights, embeddings, positions)

    def _add_positions(self, stack: Scope, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        config = self.config
        states = self.kernels.dropout(stack, states, config.embedding_dropout, "embedding")
        if config.scale_embeddings:
            states *= config.num_units**0.5
        if config.has_sinusoids:
            states += sinusoids(positions, config.num_units, config.position_encoding)
        return self.kernels.dropout(stack, tf.cast(states, self.dtype), config.dropout, "input")

    def _final_norm(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        return self.norm(norm, states) if self.config.pre_norm else states

    def output_states(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        """The last decoder layer's states as the output layer takes them: [tokens, width]."""
        width = self.config.num_units
        states = tf.reshape(self._final_norm(norm, states), [-1, width])
        return states * width**-0.5 if self.config.scale_outputs else states

    def _label_loss(
        self,
        norm: Scope,
        objective: Objective,
        states: tf.Tensor,
        labels: tf.Tensor,
        weights: tf.Tensor,
        *layer: Any,
    ) -> tf.Tensor:
        labels, weights = tf.reshape(labels, [-1]), tf.reshape(weights, [-1])
        states = self.output_states(norm, states)
        return self.kernels.loss(states, OutputLayer(*layer), labels, weights, objective)


def layer_scopes(stack: Scope, count: int) -> list[Scope]:
    return [stack / f"layer_{index}" for index in range(count)]


def attention_mask(is_visible: tf.Tensor) -> tf.Tensor:
    """Booleans [rows, queries, keys] to the term that is added to every head's scores."""
    return tf.where(is_visible[:, None], 0.0, _MASKED_SCORE)


def _same_sentence(query_segments: tf.Tensor, key_segments: tf.Tensor) -> tf.Tensor:
    return tf.equal(query_segments[:, :, None], key_segments[:, None, :])
