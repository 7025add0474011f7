"""Runs the decoder one token at a time, with a cache of the earlier tokens' keys and values."""

from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from nmt.model.positions import position_signals
from nmt.model.scope import Scope, size_of
from nmt.model.transformer import Transformer, attention_mask, layer_scopes

KeysAndValues = tuple[Tensor, Tensor]  # each [rows, heads, length, depth]
Cache = list[KeysAndValues]  # for each decoder layer


def encode_sources(model: Transformer, ids: Tensor, is_real: Tensor) -> Cache:
    """What each decoder layer attends to. Both inputs are [sentences, length], with padding."""
    scope = model.scope()
    positions = tf.range(tf.shape(ids)[1])[None]
    memory = model.encode(scope, ids, positions, tf.cast(is_real, tf.int32))
    layers = layer_scopes(scope / "decoder", model.config.decoder_layers)
    return [_keys_and_values(model, layer / "cross_attention", memory) for layer in layers]


def empty_cache(model: Transformer, hypotheses: Tensor | int, length: int = 0) -> Cache:
    config = model.config
    zeros = tf.zeros([hypotheses, config.num_heads, length, config.depth], model.dtype)
    return [(zeros, zeros)] * config.decoder_layers


def gather_rows(cache: Any, rows: Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), cache)


def decode_step(
    model: Transformer,
    ids: Tensor,
    cache: Cache,
    memory: Cache,
    is_real: Tensor,
    position: Tensor | None = None,
) -> tuple[Tensor, Cache]:
    """Feeds one token to each hypothesis, `ids` [sentences, beams].

    Returns the next token's logits [sentences * beams, vocabulary] and the new cache, which is one
    token longer. If the token's `position` is given, the cache keeps its shape instead, as XLA
    needs: the tokens lie at its end, and slide towards its start.
    """
    scope, config, slides = model.scope(), model.config, position is not None
    memory_mask = attention_mask(is_real[:, None])
    length = size_of(cache[0][0], 2)
    if position is not None:
        is_filled = tf.range(length) >= length - 1 - position
        mask, new_length = attention_mask(is_filled[None, None]), length
    else:
        position, mask, new_length = tf.convert_to_tensor(length), None, length + 1
    positions = tf.reshape(position, [1, 1])
    rotary_angles, position_bias = position_signals(
        scope / "decoder", config, positions, new_length
    )
    new_cache: Cache = []

    def self_attention(scope: Scope, states: Tensor, past: KeysAndValues) -> Tensor:
        by_hypothesis = tf.reshape(states, [-1, 1, config.num_units])
        latest = _keys_and_values(model, scope, by_hypothesis, rotary_angles)
        keys, values = (
            tf.concat([old[:, :, 1:] if slides else old, new], 2)
            for old, new in zip(past, latest, strict=True)
        )
        new_cache.append((keys, values))
        (queries,) = model.project(scope, by_hypothesis, "query")
        queries = model.norm_and_rotate(queries, rotary_angles)
        outputs = model.attend(scope, (queries, keys, values), mask, position_bias)
        return tf.reshape(outputs, [-1, tf.shape(ids)[1], config.num_units])

    def cross_attention(scope: Scope, states: Tensor, source: KeysAndValues) -> Tensor:
        # A sentence's beams act as its query positions, so the memory is never tiled.
        (queries,) = model.project(scope, states, "query")
        return model.attend(scope, (queries, *source), memory_mask)

    states = model.embed(scope / "decoder", "target", ids, positions)
    layers = layer_scopes(scope / "decoder", config.decoder_layers)
    for layer, past, source in zip(layers, cache, memory, strict=True):
        states = model.residual(layer / "self_attention", self_attention, states, past)
        states = model.residual(layer / "cross_attention", cross_attention, states, source)
        states = model.residual(layer / "ffn", model.feed_forward, states)
    return model.logits(model.output_states(scope / "decoder/norm", states)), new_cache


def _keys_and_values(
    model: Transformer, scope: Scope, states: Tensor, rotary_angles: Tensor | None = None
) -> KeysAndValues:
    """Projected one by one: for few tokens, joining the kernels would cost more than it saves."""
    (keys,) = model.project(scope, states, "key")
    (values,) = model.project(scope, states, "value")
    return model.norm_and_rotate(keys, rotary_angles), values
