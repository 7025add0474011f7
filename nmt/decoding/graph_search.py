"""The searches of `search.Search`, each as one graph: for a GPU, and for a SavedModel.

All sentences stay in the batch. Given inputs of known shape, every shape is fixed, as XLA needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nmt.config.schema import ParamsConfig
from nmt.decoding.length_penalty import merit
from nmt.decoding.next_token import bans, draw, top_k
from nmt.model.layers import length as size_of
from nmt.model.transformer import KeysAndValues, Transformer
from nmt.tokens.codec import Codec


class Hypotheses(NamedTuple):
    ids: tf.Tensor  # [sentences, hypotheses, longest], with padding
    lengths: tf.Tensor
    scores: tf.Tensor


class _Step(NamedTuple):
    """What a search tells the loop."""

    tokens: tf.Tensor  # [sentences, beams], to feed next
    parents: tf.Tensor | None  # the hypotheses that they extend, unless each extends its own
    settled: tf.Tensor  # [sentences]
    kept: Any  # the search's own


def beam_search(
    model: Transformer,
    ids: tf.Tensor,
    real: tf.Tensor,
    codec: Codec,
    params: ParamsConfig,
    count: int,
) -> Hypotheses:
    """The `count` best hypotheses for each padded source."""
    width, limit, target = params.beam_width, params.maximum_decoding_length, codec.target
    wanted, sentences = max(count, params.num_hypotheses or 0), size_of(ids, 0)

    def with_ended(
        best: Hypotheses, new: Hypotheses, ends: tf.Tensor, length: tf.Tensor
    ) -> Hypotheses:
        new = new._replace(scores=_merits(tf.where(ends, new.scores, -np.inf), length, params))
        both = Hypotheses(*(tf.concat(pair, 1) for pair in zip(best, new, strict=True)))
        return _taken(both, tf.math.top_k(both.scores, wanted).indices)

    def choose(log_probs: tf.Tensor, length: tf.Tensor, settled: tf.Tensor, kept: Any) -> _Step:
        beam, best, ended = kept  # `best` have ended, and have merits for scores
        totals = beam.scores[..., None] + tf.reshape(log_probs, [-1, width, target.size])
        totals, ranking = top_k(tf.reshape(totals, [-1, width * target.size]), 2 * width)
        parents, tokens = ranking // target.size, ranking % target.size
        ranked, ends = _taken(beam, parents)._replace(scores=totals), tokens == target.end_id
        counts = ends & tf.math.is_finite(totals) & (tf.range(2 * width) < width)
        counts &= ~settled[:, None]
        best = with_ended(best, ranked, counts, length)
        ended += tf.reduce_sum(tf.cast(counts, tf.int32), 1)

        grown = tf.where(tf.range(limit) == length - 1, tokens[..., None], ranked.ids)
        scores, alive = tf.math.top_k(tf.where(ends, -np.inf, totals), width)
        beam = _taken(Hypotheses(grown, ranked.lengths + 1, totals), alive)._replace(scores=scores)
        parents, tokens = (tf.gather(a, alive, batch_dims=1) for a in (parents, tokens))
        is_beaten = _merits(scores[:, 0], length, params) <= best.scores[:, -1]
        settled |= is_beaten & (ended >= (width if params.length_penalty else wanted))
        return _Step(tokens, parents if width > 1 else None, settled, (beam, best, ended))

    start = (
        _empty(sentences, tf.constant([0.0] + [-np.inf] * (width - 1)), limit),
        _empty(sentences, tf.constant([-np.inf] * wanted, tf.float64), limit),
        tf.zeros([sentences], tf.int32),
    )
    length, settled, (beam, best, _) = _loop(model, ids, real, codec, params, width, choose, start)
    best = with_ended(best, beam, ~settled[:, None], length)
    found, lengths, merits = (part[:, :count] for part in best)
    if not ids.shape.is_fully_defined():
        found = found[..., : tf.reduce_max(lengths)]
    return Hypotheses(found, lengths, _scores(merits))


def _sample(
    model: Transformer,
    ids: tf.Tensor,
    real: tf.Tensor,
    keys: tf.Tensor,
    codec: Codec,
    params: ParamsConfig,
) -> Hypotheses:
    """One draw for each padded source, by its key."""
    limit = params.maximum_decoding_length

    def choose(log_probs: tf.Tensor, length: tf.Tensor, settled: tf.Tensor, kept: Any) -> _Step:
        tokens, gains = (part[:, None] for part in draw(log_probs, keys, length, params))
        scores = kept.scores + tf.where(settled[:, None], 0.0, gains)
        settled |= tokens[:, 0] == codec.target.end_id
        grown = tf.where(tf.range(limit) == length - 1, tokens[..., None], kept.ids)
        lengths = kept.lengths + tf.cast(~settled[:, None], tf.int32)
        return _Step(tokens, None, settled, Hypotheses(grown, lengths, scores))

    start = _empty(size_of(ids, 0), tf.zeros([1]), limit)
    drawn = _loop(model, ids, real, codec, params, 1, choose, start)[2]
    merits = _merits(drawn.scores, tf.minimum(drawn.lengths + 1, limit), params)
    return Hypotheses(drawn.ids, drawn.lengths, _scores(merits))


def _loop(
    model: Transformer,
    ids: tf.Tensor,
    real: tf.Tensor,
    codec: Codec,
    params: ParamsConfig,
    width: int,
    choose: Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Any], _Step],
    kept: Any,
) -> tuple[tf.Tensor, tf.Tensor, Any]:
    """Feeds what `choose` picks. Returns the length reached, who has settled, and what it kept."""
    config, limit, sentences = model.config, params.maximum_decoding_length, size_of(ids, 0)
    memory, (may_end, may_not_end) = model.start_decoding(ids, real), bans(codec.target)
    is_fixed, before = ids.shape.is_fully_defined(), len(codec.target_prefix)

    def feed(tokens: tf.Tensor, cache: list[KeysAndValues], position: Any) -> Any:
        place = tf.convert_to_tensor(position) if is_fixed else None
        return model.decode_step(tokens, cache, memory, real, place)

    def step(length: tf.Tensor, tokens: tf.Tensor, settled: tf.Tensor, kept: Any, past: Any) -> Any:
        logits, cache = feed(tokens, past, before + length)
        bias = tf.where(length >= params.minimum_decoding_length, may_end, may_not_end)
        tokens, parents, settled, kept = choose(
            tf.nn.log_softmax(logits) + bias, length + 1, settled, kept
        )
        if parents is not None:
            rows = tf.reshape(parents + width * tf.range(sentences)[:, None], [-1])
            cache = tf.nest.map_structure(lambda part: tf.gather(part, rows), cache)
        return length + 1, tokens, settled, kept, cache

    def goes_on(stop: int, length: tf.Tensor, _: tf.Tensor, settled: tf.Tensor, *__: Any) -> Any:
        return (length < stop) & ~tf.reduce_all(settled)

    shape = [sentences * width, config.num_heads, before * is_fixed, config.depth]
    cache = [(tf.zeros(shape, model.dtype),) * 2] * config.decoder_layers
    *fed_first, latest = (
        tf.fill([sentences, width], token)
        for token in (codec.target.start_id, *codec.target_prefix)
    )
    for position, tokens in enumerate(fed_first):
        cache = feed(tokens, cache, position)[1]
    state: Sequence[Any] = tf.constant(0), latest, tf.zeros([sentences], tf.bool), kept
    # Each step moves the whole cache, and few outputs are twice as long as their padded source.
    for stop in sorted({min(2 * ids.shape[1], limit), limit}) if is_fixed else [limit]:
        if is_fixed:
            padding = [[0, 0], [0, 0], [before + stop - cache[0][0].shape[2], 0], [0, 0]]
            cache, shapes = tf.nest.map_structure(partial(tf.pad, paddings=padding), cache), None
        else:
            past = tf.TensorShape([None, config.num_heads, None, config.depth])
            shapes = tf.nest.map_structure(lambda t: tf.TensorShape([None] * t.shape.rank), state)
            shapes = (*shapes, [(past, past)] * config.decoder_layers)
        *state, cache = tf.while_loop(partial(goes_on, stop), step, (*state, cache), shapes)
    return state[0], state[2], state[3]


def _merits(log_probs: tf.Tensor, length: tf.Tensor, params: ParamsConfig) -> tf.Tensor:
    return merit(tf.cast(log_probs, tf.float64), tf.cast(length, tf.float64), params, tf.math.log)


def _scores(merits: tf.Tensor) -> tf.Tensor:
    return tf.cast(-tf.exp(-merits), tf.float32)


def _empty(sentences: tf.Tensor | int, scores: tf.Tensor, limit: int) -> Hypotheses:
    lengths = tf.zeros([sentences, scores.shape[0]], tf.int32)
    ids = tf.zeros([sentences, scores.shape[0], limit], tf.int32)
    return Hypotheses(ids, lengths, tf.tile(scores[None], [sentences, 1]))


def _taken(hypotheses: Hypotheses, indices: tf.Tensor) -> Hypotheses:
    return Hypotheses(*(tf.gather(part, indices, batch_dims=1) for part in hypotheses))
