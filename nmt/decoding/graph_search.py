"""The searches of `search.Search`, each as one graph: for a GPU, and for a SavedModel.

All sentences stay in the batch. Given inputs of known shape, every shape is fixed, as XLA needs.
The sources' `ids` and `is_real` are [sentences, length], with padding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.config.schema import ParamsConfig
from nmt.decoding.length_penalty import ranking_key
from nmt.decoding.next_token import bans, draw, top_k
from nmt.model.incremental import Cache, decode_step, empty_cache, encode_sources, gather_rows
from nmt.model.scope import size_of
from nmt.model.transformer import Transformer
from nmt.tokens.codec import Codec


class Hypotheses(NamedTuple):
    ids: Tensor  # [sentences, hypotheses, longest], with padding
    lengths: Tensor  # [sentences, hypotheses]
    scores: Tensor  # [sentences, hypotheses]


class _State(NamedTuple):
    """What the decoding loop carries, beside the cache."""

    length: Tensor  # the tokens chosen so far
    tokens: Tensor  # [sentences, beams], the latest of them
    is_done: Tensor  # [sentences]
    found: Any  # the search's own


# From the next token's log-probabilities [sentences * beams, vocabulary] and the state, to the next
# state and the beams [sentences, beams] that its tokens extend; or None, if each extends its own.
_Choose = Callable[[Tensor, _State], tuple[_State, Tensor | None]]


def beam_search(
    model: Transformer, ids: Tensor, is_real: Tensor, codec: Codec, params: ParamsConfig, count: int
) -> Hypotheses:
    """The `count` best hypotheses for each source."""
    width, limit, target = params.beam_width, params.maximum_decoding_length, codec.target
    wanted, sentences = max(count, params.num_hypotheses or 0), size_of(ids, 0)
    needed = width if params.length_penalty else wanted  # see `Search._is_done`

    def add_finished(
        finished: Hypotheses, new: Hypotheses, ends: Tensor, length: Tensor
    ) -> Hypotheses:
        """Keeps the `wanted` best. Their scores are ranking keys."""
        new = new._replace(scores=_keys(tf.where(ends, new.scores, -np.inf), length, params))
        both = Hypotheses(*(tf.concat(pair, 1) for pair in zip(finished, new, strict=True)))
        return _gather(both, tf.math.top_k(both.scores, wanted).indices)

    def choose(log_probs: Tensor, state: _State) -> tuple[_State, Tensor | None]:
        beams, finished, finished_count = state.found
        length = state.length + 1

        # Rank each sentence's extensions: [sentences, 2 * width].
        totals = beams.scores[..., None] + tf.reshape(log_probs, [-1, width, target.size])
        totals, ranking = top_k(tf.reshape(totals, [-1, width * target.size]), 2 * width)
        parents, tokens = ranking // target.size, ranking % target.size
        ranked = _gather(beams, parents)._replace(scores=totals)

        # Those among the first `width` that end are finished.
        ends = tokens == target.end_id
        finishes = ends & tf.math.is_finite(totals) & (tf.range(2 * width) < width)
        finishes &= ~state.is_done[:, None]
        finished = add_finished(finished, ranked, finishes, length)
        finished_count += tf.reduce_sum(tf.cast(finishes, tf.int32), 1)

        # The best `width` that do not end are the next beams.
        extended = Hypotheses(_appended(ranked.ids, tokens, length), ranked.lengths + 1, totals)
        scores, alive = tf.math.top_k(tf.where(ends, -np.inf, totals), width)
        beams = _gather(extended, alive)._replace(scores=scores)
        tokens = tf.gather(tokens, alive, batch_dims=1)
        parents = tf.gather(parents, alive, batch_dims=1) if width > 1 else None

        is_beaten = _keys(scores[:, 0], length, params) <= finished.scores[:, -1]
        is_done = state.is_done | (is_beaten & (finished_count >= needed))
        return _State(length, tokens, is_done, (beams, finished, finished_count)), parents

    beams = _empty(sentences, tf.constant([0.0] + [-np.inf] * (width - 1)), limit)
    finished = _empty(sentences, tf.constant([-np.inf] * wanted, tf.float64), limit)
    start = beams, finished, tf.zeros([sentences], tf.int32)
    state = _decode(model, ids, is_real, codec, params, width, choose, start)
    beams, finished, _ = state.found
    finished = add_finished(finished, beams, ~state.is_done[:, None], state.length)  # at the limit
    best, lengths, keys = (part[:, :count] for part in finished)
    if not ids.shape.is_fully_defined():
        best = best[..., : tf.reduce_max(lengths)]
    return Hypotheses(best, lengths, _scores(keys))


def sample(
    model: Transformer,
    ids: Tensor,
    is_real: Tensor,
    keys: Tensor,
    codec: Codec,
    params: ParamsConfig,
) -> Hypotheses:
    """One draw for each source, by its `keys` [sentences, 2]."""
    limit = params.maximum_decoding_length

    def choose(log_probs: Tensor, state: _State) -> tuple[_State, None]:
        length, drawn = state.length + 1, state.found
        tokens, chosen = (part[:, None] for part in draw(log_probs, keys, length, params))
        scores = drawn.scores + tf.where(state.is_done[:, None], 0.0, chosen)
        is_done = state.is_done | (tokens[:, 0] == codec.target.end_id)
        lengths = drawn.lengths + tf.cast(~is_done[:, None], tf.int32)
        drawn = Hypotheses(_appended(drawn.ids, tokens, length), lengths, scores)
        return _State(length, tokens, is_done, drawn), None

    start = _empty(size_of(ids, 0), tf.zeros([1]), limit)
    drawn = _decode(model, ids, is_real, codec, params, 1, choose, start).found
    with_end = tf.minimum(drawn.lengths + 1, limit)
    return drawn._replace(scores=_scores(_keys(drawn.scores, with_end, params)))


def _decode(
    model: Transformer,
    ids: Tensor,
    is_real: Tensor,
    codec: Codec,
    params: ParamsConfig,
    width: int,
    choose: _Choose,
    found: Any,
) -> _State:
    """Feeds the tokens that `choose` picks, until all sentences are done or at the length limit."""
    config, limit, sentences = model.config, params.maximum_decoding_length, size_of(ids, 0)
    memory = encode_sources(model, ids, is_real)
    may_end, may_not_end = bans(codec.target)
    is_fixed, prefix_length = ids.shape.is_fully_defined(), len(codec.target_prefix)

    def feed(tokens: Tensor, cache: Cache, position: Tensor | int) -> tuple[Tensor, Cache]:
        position = tf.convert_to_tensor(position) if is_fixed else None
        return decode_step(model, tokens, cache, memory, is_real, position)

    def step(state: _State, cache: Cache) -> tuple[_State, Cache]:
        logits, cache = feed(state.tokens, cache, prefix_length + state.length)
        bias = tf.where(state.length >= params.minimum_decoding_length, may_end, may_not_end)
        state, parents = choose(tf.nn.log_softmax(logits) + bias, state)
        if parents is not None:
            rows = tf.reshape(parents + width * tf.range(sentences)[:, None], [-1])
            cache = gather_rows(cache, rows)
        return state, cache

    def goes_on(stop: int, state: _State, _: Cache) -> Tensor:
        return (state.length < stop) & ~tf.reduce_all(state.is_done)

    cache = empty_cache(model, sentences * width, prefix_length if is_fixed else 0)
    *fed_first, first_id = codec.target.start_id, *codec.target_prefix
    for position, token in enumerate(fed_first):
        _, cache = feed(tf.fill([sentences, width], token), cache, position)
    tokens = tf.fill([sentences, width], first_id)
    state = _State(tf.constant(0), tokens, tf.zeros([sentences], tf.bool), found)

    if not is_fixed:
        heads = tf.TensorShape([None, config.num_heads, None, config.depth])
        shapes = tf.nest.map_structure(lambda part: tf.TensorShape([None] * part.shape.rank), state)
        invariants = shapes, [(heads, heads)] * config.decoder_layers
        state, _ = tf.while_loop(partial(goes_on, limit), step, (state, cache), invariants)
        return state
    # Each step moves the whole cache, and few outputs are twice as long as their padded source.
    # So the cache starts at that length, and grows once if an output needs it.
    for stop in sorted({min(2 * ids.shape[1], limit), limit}):
        cache = tf.nest.map_structure(partial(_pad_start, prefix_length + stop), cache)
        state, cache = tf.while_loop(partial(goes_on, stop), step, (state, cache))
    return state


def _pad_start(length: int, heads: Tensor) -> Tensor:
    return tf.pad(heads, [[0, 0], [0, 0], [length - heads.shape[2], 0], [0, 0]])


def _appended(ids: Tensor, tokens: Tensor, length: Tensor) -> Tensor:
    """`ids` [sentences, beams, longest], with `tokens` written as token number `length`."""
    return tf.where(tf.range(size_of(ids, 2)) == length - 1, tokens[..., None], ids)


def _keys(log_probs: Tensor, length: Tensor, params: ParamsConfig) -> Tensor:
    log_probs, length = tf.cast(log_probs, tf.float64), tf.cast(length, tf.float64)
    return ranking_key(log_probs, length, params, tf.math.log)


def _scores(keys: Tensor) -> Tensor:
    return tf.cast(-tf.exp(-keys), tf.float32)


def _empty(sentences: Tensor | int, scores: Tensor, limit: int) -> Hypotheses:
    """For each sentence, an empty hypothesis with each of `scores`."""
    lengths = tf.zeros([sentences, scores.shape[0]], tf.int32)
    ids = tf.zeros([sentences, scores.shape[0], limit], tf.int32)
    return Hypotheses(ids, lengths, tf.tile(scores[None], [sentences, 1]))


def _gather(hypotheses: Hypotheses, indices: Tensor) -> Hypotheses:
    return Hypotheses(*(tf.gather(part, indices, batch_dims=1) for part in hypotheses))
