"""The encoder-decoder Transformer, over rows that each hold several sentence pairs."""

from collections.abc import Callable, Collection, Hashable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.model import layers, rounded
from nmt.model.alignment import Guidance, alignment_loss
from nmt.model.kernels import Kernels
from nmt.model.layers import Scope
from nmt.model.layout import Layout, Shape
from nmt.model.loss import chunked_cross_entropy, output_logits, token_log_probs
from nmt.model.objectives import Objective
from nmt.model.positions import bucket_bias, rotations, sinusoids
from nmt.model.programs import Part, Programs
from nmt.model.quantization import SCALE, narrow_names, narrowed
from nmt.model.rdrop import rdrop_loss, with_twins
from nmt.model.recompute import recomputed
from nmt.model.single_program.fences import fence, fenced
from nmt.model.single_program.loss import cross_entropy as whole_cross_entropy

KeysAndValues = tuple[tf.Tensor, tf.Tensor]
Sublayer = Callable[[Scope, tf.Tensor], tf.Tensor]
_HeadInputs = tuple[Any, ...]  # a cross-attention's scope, states, memory and bias


class Transformer:
    """Float32 weights by name, and the computations over them in `precision`.

    `values(name, shape)` gives each weight its first value. Sublayers whose weights are all
    `frozen` run without dropout. `by_parts` compiles each part of the loss by itself, for a
    caller that does not compile the whole; `whole` suits the loss to a caller that does. Frozen
    matrices are held in `frozen_precision`, and are among `weights` only if that is float32.
    """

    def __init__(
        self,
        layout: Layout,
        values: Callable[[str, Shape], np.ndarray],
        precision: str = "float32",
        frozen: Collection[str] = (),
        recompute: bool = False,
        by_parts: bool = False,
        *,
        whole: bool = False,
        frozen_precision: str = "float32",
        kernels: Kernels | None = None,
    ) -> None:
        if kernels:
            precision, recompute, by_parts, whole = kernels
        self.layout = layout
        self.config = layout.config
        self._is_rounded = by_parts and precision == "bfloat16"
        self.dtype = tf.float32 if self._is_rounded else tf.as_dtype(precision)
        self.recompute = recompute
        self._programs = Programs() if by_parts else None
        self._is_whole = whole
        self.weights: dict[str, tf.Variable] = {}
        self._narrow: dict[str, tf.Variable] = {}
        narrow = narrow_names(layout, frozen, frozen_precision)
        for name, shape in layout.shapes.items():
            if name in narrow:
                for key, held in narrowed(name, values(name, shape), frozen_precision).items():
                    self._narrow[key] = tf.Variable(held, name=key, trainable=False)
            else:
                trainable = name not in frozen
                self.weights[name] = tf.Variable(values(name, shape), trainable, name=name)

    def for_inference(self, precision: str = "float32") -> "Transformer":
        """The same weights, computing in float32."""
        model = copy(self)
        model.dtype, model.recompute, model._programs = tf.as_dtype(precision), False, None
        model._is_rounded = False
        return model

    @property
    def quantized(self) -> dict[str, tf.Variable]:
        return self._narrow

    def replica(self) -> "Transformer":
        return self._with_own_trained_weights()

    def alignment(self, batch: Batch) -> tf.Tensor:
        return self._alignment(batch)

    def target_states(self, batch: Batch) -> tf.Tensor:
        return self._target_states(batch)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        return self._logits(self._scope(), states)

    def _with_own_trained_weights(self) -> "Transformer":
        model = copy(self)
        model._programs = self._programs and Programs()
        model.weights = {
            name: tf.Variable(weight, name=name) if weight.trainable else weight
            for name, weight in self.weights.items()
        }
        return model

    def loss(
        self,
        batch: Batch,
        label_smoothing: Any = 0,
        dropout: bool = False,
        *,
        rdrop: float = 0,
        guidance: Guidance | None = None,
    ) -> tf.Tensor:
        """The cross-entropy summed over the batch's target tokens, each times its weight.

        With `rdrop`, it is the mean of two passes, plus their disagreement. `guidance` adds the
        aligning head's distance from the batch's links.
        """
        if isinstance(label_smoothing, Objective):
            label_smoothing, rdrop, alignment_type, weight = label_smoothing
            guidance = Guidance(alignment_type, weight) if alignment_type else None
        train_matrix = self._scope()[self.layout.output_matrix].trainable
        added = None if train_matrix else self.layout.added_rows_of(self.layout.output_matrix)
        summed: Part = whole_cross_entropy if self._is_whole else chunked_cross_entropy
        if rdrop:
            batch = with_twins(batch)
            summed = partial(rdrop_loss, alpha=rdrop, is_whole=self._is_whole)
        if self._is_rounded:
            summed = partial(summed, product=rounded.product)

        def cross_entropy(norm: Scope, states: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
            matrix, bias, labels, weights, *own = others
            rows = (added.ids, own[0]) if added and own else None
            labels, weights = tf.reshape(labels, [-1]), tf.reshape(weights, [-1])
            states = self._outputs(norm, states)
            return summed(
                states, matrix, bias, labels, weights, label_smoothing, train_matrix, rows=rows
            )

        scope = self._scope(batch.row_keys if dropout else None)
        scope = replace(scope, _is_whole=self._is_whole, _is_rounded=self._is_rounded)
        states, head = self._decode(scope, batch, aligns=bool(guidance))
        matrix, bias = self._output_layer(scope, states)
        inputs = [states, matrix, bias, batch.labels, batch.weights]
        if added:  # so that no gradient of the whole frozen matrix is formed
            inputs[1] = tf.stop_gradient(matrix)
            inputs.append(self._added_rows(added.table))
        kind = "loss", label_smoothing, rdrop
        total = self._run(kind, cross_entropy, scope / "decoder/norm", *inputs)
        if guidance:
            passes = 2 if rdrop else 1
            total += guidance.weight / passes * self._guided(head, batch, guidance.kind)
        return total

    def log_probs(self, batch: Batch) -> tf.Tensor:
        """The log-probability of each label, [rows, length]."""
        labels, states = tf.reshape(batch.labels, [-1]), self._target_states(batch)
        log_probs = token_log_probs(states, *self._output_layer(self._scope(), states), labels)
        return tf.reshape(log_probs, tf.shape(batch.labels))

    def start_decoding(self, ids: tf.Tensor, real: tf.Tensor) -> list[KeysAndValues]:
        """Encodes padded sentences into what each decoder layer attends to."""
        scope = self._scope()
        positions = tf.range(tf.shape(ids)[1])[None]
        memory = self._encode(scope, ids, positions, tf.cast(real, tf.int32))
        return [
            self._keys_and_values(layer / "cross_attention", memory)
            for layer in self._layers(scope, "decoder")
        ]

    def decode_step(
        self,
        ids: tf.Tensor,
        cache: list[KeysAndValues],
        memory: list[KeysAndValues],
        real: tf.Tensor,
        position: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        """Feeds one token to each hypothesis, `ids` [sentences, beams].

        Returns the next token's logits [sentences * beams, vocabulary] and the grown cache.
        Given the token's `position`, the cache keeps its shape: its tokens lie at its end.
        """
        scope, width = self._scope(), self.config.num_units
        memory_bias = layers.attention_bias(real[:, None])
        grown: list[KeysAndValues] = []
        room = layers.length(cache[0][0], 2)
        if position is None:
            position, dropped, past_bias = tf.convert_to_tensor(room), 0, None
        else:
            is_filled = tf.range(room) >= room - 1 - position
            dropped, past_bias = 1, layers.attention_bias(is_filled[None, None])
        turns, terms = self._order(scope, "decoder", position[None, None], room + 1 - dropped)
        attention = partial(layers.attention, scale_queries=self.config.scale_queries)

        def attend_to_past(past: KeysAndValues, scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
            apart = tf.reshape(inputs, [-1, 1, width])
            latest = self._keys_and_values(scope, apart, turns)
            keys, values = (
                tf.concat([old[:, :, 1:] if dropped else old, new], 2)
                for old, new in zip(past, latest, strict=True)
            )
            grown.append((keys, values))
            queries = self._queries(scope, apart, turns)
            outputs = attention(scope, queries, keys, values, past_bias, 0, position_bias=terms)
            return tf.reshape(outputs, [-1, tf.shape(ids)[1], width])

        def attend_to_memory(source: KeysAndValues, scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
            # A sentence's beams act as its query positions, so the memory is never tiled.
            return attention(scope, self._heads(scope / "query", inputs), *source, memory_bias, 0)

        states = self._embed(scope, "target", ids, position[None, None])
        for layer, past, source in zip(self._layers(scope, "decoder"), cache, memory, strict=True):
            states = self._residual(layer / "self_attention", states, partial(attend_to_past, past))
            states = self._residual(
                layer / "cross_attention", states, partial(attend_to_memory, source)
            )
            states = self._feed_forward(layer, states)
        states = self._outputs(scope / "decoder/norm", states)
        return self._logits(scope, states), grown

    def _logits(self, scope: Scope, states: tf.Tensor) -> tf.Tensor:
        """For few tokens, for which a copy of the matrix would cost more than its product."""
        matrix, bias = self._output_layer(scope, states, with_added=False)
        logits = output_logits(states, matrix, bias)
        if not (added := self.layout.added_rows_of(self.layout.output_matrix)):
            return logits
        own = output_logits(states, self._added_rows(added.table), tf.gather(bias, added.ids))
        places = added.places(self.layout.target_vocabulary_size)
        return tf.where(places >= 0, tf.gather(own, np.maximum(places, 0), axis=1), logits)

    def _added_rows(self, table: str) -> tf.Tensor:
        added = self.layout.added_rows_of(table)
        assert added
        return self.weights[added.name] * added.scale

    def _alignment(self, batch: Batch) -> tf.Tensor:
        """The aligning head's attention, [rows, target, source]."""
        *inputs, bias = self._decode(self._scope(), batch, aligns=True)[1]
        return tf.nn.softmax(self._aligning_scores(*inputs) + bias[:, 0])

    def _guided(self, head: _HeadInputs, batch: Any, kind: str) -> tf.Tensor:
        def loss(scope: Scope, *inputs: tf.Tensor) -> tf.Tensor:
            states, memory, bias, links, weights = inputs
            scores = self._aligning_scores(scope, states, memory)
            return alignment_loss(scores, bias[:, 0], links, weights, kind)

        return self._run(("alignment", kind), loss, *head, batch.links, batch.weights)

    def _aligning_scores(self, scope: Scope, states: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """The first head's, formed again: attention's own gradient has no way in for them."""
        inputs = self._norm(scope / "norm", states) if self.config.pre_norm else states
        queries = self._heads(scope / "query", inputs)[:, :1]
        if self.config.scale_queries:
            queries *= self.config.depth**-0.5
        keys = self._comparable(scope, self._heads(scope / "key", memory)[:, :1], None)
        scores = tf.matmul(queries, keys, transpose_b=True)[:, 0]
        return tf.cast(fenced(scores) if scope._is_whole else scores, tf.float32)

    def _target_states(self, batch: Batch) -> tf.Tensor:
        """The decoder's output for every target position, [rows * length, width]."""
        scope = self._scope()
        return self._outputs(scope / "decoder/norm", self._decode(scope, batch)[0])

    def _decode(
        self, scope: Scope, batch: Batch, aligns: bool = False
    ) -> tuple[tf.Tensor, _HeadInputs]:
        """The last states; and if it `aligns`, what the last cross-attention is given."""
        memory = self._encode(
            scope, batch.source_ids, batch.source_positions, batch.source_segments
        )
        segments, positions = batch.target_segments, batch.target_positions
        earlier = positions[:, None, :] <= positions[:, :, None]
        self_bias = layers.attention_bias(_same_sentence(segments, segments) & earlier)
        memory_bias = layers.attention_bias(_same_sentence(segments, batch.source_segments))

        states = self._embed(scope, "target", batch.target_ids, positions)
        order = self._order(scope, "decoder", positions)
        stack = self._layers(scope, "decoder")
        head: _HeadInputs = ()
        for layer in stack:
            if scope._is_whole:  # or XLA would join all layers' products with it
                memory = fenced(memory)
            if aligns and layer is stack[-1]:  # a part has one result, so this layer makes two
                own = layer / "self_attention"
                states = self._run_layer(self._attend, own, states, self_bias, None, *order)
                head = layer / "cross_attention", states, memory, memory_bias
                states = self._run_layer(self._after_self_attention, layer, *head[1:])
            else:
                inputs = states, memory, self_bias, memory_bias, *order
                states = self._run_layer(self._decoder_layer, layer, *inputs)
        return states, head

    def _decoder_layer(
        self,
        layer: Scope,
        states: tf.Tensor,
        memory: tf.Tensor,
        self_bias: tf.Tensor,
        memory_bias: tf.Tensor,
        *order: tf.Tensor | None,
    ) -> tf.Tensor:
        states = self._attend(layer / "self_attention", states, self_bias, None, *order)
        return self._after_self_attention(layer, states, memory, memory_bias)

    def _after_self_attention(
        self, layer: Scope, states: tf.Tensor, memory: tf.Tensor, memory_bias: tf.Tensor
    ) -> tf.Tensor:
        states = self._attend(layer / "cross_attention", states, memory_bias, memory)
        return self._feed_forward(layer, states)

    def _outputs(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        width = self.config.num_units
        states = tf.reshape(self._last_norm(norm, states), [-1, width])
        return states * width**-0.5 if self.config.scale_outputs else states

    def _scope(self, row_keys: tf.Tensor | None = None) -> Scope:
        weights = self.weights | self._narrow
        return Scope(weights, row_keys=row_keys, adapter_scale=self.layout.adapters.scale)

    def _order(
        self, scope: Scope, stack: str, positions: tf.Tensor, keys: tf.Tensor | int | None = None
    ) -> tuple[tf.Tensor | None, tf.Tensor | None]:
        """What tells self-attention the tokens' order: rotations, and a term on the scores."""
        config, queries, turns, terms = self.config, layers.length(positions, 1), None, None
        if config.position_encoding == "rotary":
            turns = rotations(positions, config.depth)
        if (table := (scope / stack).get("position_bias/table")) is not None:
            keys = queries if keys is None else keys
            terms = bucket_bias(table, queries, keys, config, both_ways=stack == "encoder")
        return turns, terms

    def _encode(
        self, scope: Scope, ids: tf.Tensor, positions: tf.Tensor, segments: tf.Tensor
    ) -> tf.Tensor:
        bias = layers.attention_bias(_same_sentence(segments, segments))
        states = self._embed(scope, "source", ids, positions)
        order = self._order(scope, "encoder", positions)
        for layer in self._layers(scope, "encoder"):
            states = self._run_layer(self._encoder_layer, layer, states, bias, *order)
        return self._run("memory", self._last_norm, scope / "encoder/norm", states)

    def _encoder_layer(
        self, layer: Scope, states: tf.Tensor, bias: tf.Tensor, *order: tf.Tensor | None
    ) -> tf.Tensor:
        states = self._attend(layer / "self_attention", states, bias, None, *order)
        return self._feed_forward(layer, states)

    def _embed(self, scope: Scope, side: str, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make each later read of it a copy.
        name = self.layout.embedding(side)
        rows, scales = (
            None if table is None else tf.gather(tf.convert_to_tensor(table), ids)
            for table in (scope[name], scope.get(name + SCALE))
        )
        rows = layers._widened(rows, scales, tf.float32)
        if added := self.layout.added_rows_of(name):
            places = tf.gather(added.places(scope[name].shape[0]), ids)
            own = tf.gather(self._added_rows(name), tf.maximum(places, 0))
            rows = tf.where(places[..., None] >= 0, own, rows)
        stack = self._quiet_if_frozen(scope / ("encoder" if side == "source" else "decoder"))
        return self._run("inputs", self._inputs, replace(stack, weights={}), rows, positions)

    def _inputs(self, stack: Scope, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        width, convention = self.config.num_units, self.config.position_encoding
        states = stack.dropout(states, self.config.embedding_dropout, "embedding")
        if self.config.scale_embeddings:
            states *= width**0.5
        if self.config.has_sinusoids:
            states += sinusoids(positions, width, convention)
        return stack.dropout(tf.cast(states, self.dtype), self.config.dropout, "input")

    def _layers(self, scope: Scope, stack: str) -> list[Scope]:
        count = self.config.encoder_layers if stack == "encoder" else self.config.decoder_layers
        return [scope / stack / f"layer_{index}" for index in range(count)]

    def _run(self, kind: Hashable, part: Part, scope: Scope, *inputs: tf.Tensor) -> tf.Tensor:
        if self._programs:
            return self._programs.run(kind, part, scope, *inputs)
        return part(scope, *inputs)

    def _run_layer(self, function: Part, layer: Scope, *inputs: tf.Tensor | None) -> tf.Tensor:
        def with_gaps(layer: Scope, *tensors: tf.Tensor) -> tf.Tensor:
            rest = iter(tensors)
            return function(layer, *(None if given is None else next(rest) for given in inputs))

        part = partial(recomputed, with_gaps) if self.recompute else with_gaps
        return self._run(function, part, layer, *(given for given in inputs if given is not None))

    def _attend(
        self,
        scope: Scope,
        states: tf.Tensor,
        bias: tf.Tensor,
        memory: tf.Tensor | None = None,
        turns: tf.Tensor | None = None,
        terms: tf.Tensor | None = None,
    ) -> tf.Tensor:
        def sublayer(scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
            project = partial(layers.project_together, scope, heads=self.config.num_heads)
            if memory is None:
                queries, keys, values = project(["query", "key", "value"], inputs)
                queries = self._comparable(scope, queries, turns)
            else:  # CTranslate2 cannot normalise these queries head by head
                queries = self._heads(scope / "query", inputs)
                keys, values = project(["key", "value"], memory)
            keys = self._comparable(scope, keys, turns)
            rate, scale = self.config.attention_dropout, self.config.scale_queries
            return layers.attention(scope, queries, keys, values, bias, rate, scale, terms)

        return self._residual(scope, states, sublayer)

    def _heads(self, scope: Scope, inputs: tf.Tensor) -> tf.Tensor:
        return layers.project_heads(scope, inputs, self.config.num_heads)

    def _comparable(self, scope: Scope, heads: tf.Tensor, turns: tf.Tensor | None) -> tf.Tensor:
        """Queries or keys, as their products need them."""
        if self.config.qk_norm:
            heads = layers.unit_heads(scope, heads, self.config.norm_epsilon)
        return heads if turns is None else layers.rotated(heads, turns)

    def _queries(
        self, scope: Scope, inputs: tf.Tensor, turns: tf.Tensor | None = None
    ) -> tf.Tensor:
        return self._comparable(scope, self._heads(scope / "query", inputs), turns)

    def _keys_and_values(
        self, scope: Scope, inputs: tf.Tensor, turns: tf.Tensor | None = None
    ) -> KeysAndValues:
        keys = self._comparable(scope, self._heads(scope / "key", inputs), turns)
        return keys, self._heads(scope / "value", inputs)

    def _feed_forward(self, layer: Scope, states: tf.Tensor) -> tf.Tensor:
        rate, activation = self.config.ffn_dropout, self.config.activation
        sublayer = partial(layers.feed_forward, dropout_rate=rate, activation=activation)
        return self._residual(layer / "ffn", states, sublayer)

    def _residual(self, scope: Scope, states: tf.Tensor, sublayer: Sublayer) -> tf.Tensor:
        scope, pre_norm = self._quiet_if_frozen(scope), self.config.pre_norm
        outputs = sublayer(scope, self._norm(scope / "norm", states) if pre_norm else states)
        states += scope.dropout(outputs, self.config.dropout, "output")
        if scope._is_whole:
            states = fenced(states)
        return states if pre_norm else self._norm(scope / "norm", states)

    def _last_norm(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        return self._norm(norm, states) if self.config.pre_norm else states

    def _norm(self, norm: Scope, states: tf.Tensor) -> tf.Tensor:
        return layers.layer_norm(norm, states, self.config.norm_epsilon)

    def _quiet_if_frozen(self, scope: Scope) -> Scope:
        inside = (weight for name, weight in self.weights.items() if name.startswith(scope.path))
        return (
            scope if any(weight.trainable for weight in inside) else replace(scope, row_keys=None)
        )

    def _output_layer(
        self, scope: Scope, states: tf.Tensor, with_added: bool = True
    ) -> tuple[tf.Tensor, tf.Tensor]:
        bias = self.weights.get("decoder/output/bias")
        if bias is None:
            bias = tf.zeros([self.layout.target_vocabulary_size])
        matrix = self._output_matrix(scope, states)
        if with_added and (added := self.layout.added_rows_of(self.layout.output_matrix)):
            if scope._is_whole and not scope[added.table].trainable:  # its one copy serves both
                matrix = tf.cast(matrix, self.dtype)
            own = tf.cast(self._added_rows(added.table), matrix.dtype)
            matrix = tf.tensor_scatter_nd_update(matrix, np.array(added.ids)[:, None], own)
        return matrix, bias

    def _output_matrix(self, scope: Scope, states: tf.Tensor) -> tf.Tensor:
        """A narrow one is widened only when `states` are there."""
        if (name := self.layout.output_matrix) in self.weights:
            return self.weights[name]
        held, scales = tf.convert_to_tensor(scope[name]), scope.get(name + SCALE)
        if scope._is_whole:
            return layers._widened(fence(held, states)[0], scales, self.dtype)
        with tf.control_dependencies([states]):
            return layers._widened(held, scales, tf.float32)


def _same_sentence(query_segments: tf.Tensor, key_segments: tf.Tensor) -> tf.Tensor:
    return tf.equal(query_segments[:, :, None], key_segments[:, None, :])
