"""Tokenises the corpora, and puts them in the order of the run's updates."""

import math
from collections.abc import Sequence
from dataclasses import replace

from nmt.batching.mixture import Mixture
from nmt.batching.subword_sampling import Sampler
from nmt.batching.tokenized_corpus import Corpus, Filters, encode_corpus
from nmt.batching.updates import UpdateStream
from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.corpus.synthetic import TAG as MADE
from nmt.optim.traits import traits
from nmt.planning.stages import Mix, StageSchedule
from nmt.planning.word_links import plan_augmenter, plan_links
from nmt.tokens.codec import Codec
from nmt.tokens.directions import directed


def open_stream(
    config: RunConfig,
    texts: Sequence[ParallelText],
    codec: Codec,
    eval_sets: dict[str, list[Pair]],
    stages: StageSchedule,
) -> UpdateStream:
    data, train = config.data, config.train
    codecs = [_codec_of(text, codec) for text in texts]
    corpora = _tokenized(config, texts, codecs, eval_sets)
    weights = mixing_weights(data, texts, list(map(len, corpora)))
    # v1 sums over micro-batches, so they must be alike, or hold exactly `batch_size` pairs.
    sums = config.params.gradient_reduction == "v1_sum"
    if traits(config.params).searches_line:  # each update is the whole corpus, unchanged
        mixture = Mixture(corpora, weights, train.seed, shuffle=False)
        passes = train.passes and math.ceil(train.passes)
        size, links = mixture.pairs_per_pass, plan_links(config, mixture, codec)
        return UpdateStream(
            mixture, size, by_tokens=False, passes=passes, one_shape=sums, links=links
        )
    sampler = None
    if data.subwords and data.subwords.sampling:
        longest_prefix = max(codecs, key=lambda own: len(own.before_source))
        sampler = Sampler(longest_prefix, data.subwords.sampling)
    augmenter, shuffle = plan_augmenter(config, corpora, codecs), train.sample_buffer_size != 0
    mixture = Mixture(corpora, weights, train.seed, shuffle, sampler, augmenter)
    size, by_tokens = train.effective_batch_size or 0, train.batch_type == "tokens"
    is_packed, links = by_tokens or not sums, plan_links(config, mixture, codec)
    stream = UpdateStream(
        mixture, size, by_tokens, train.passes, is_packed, one_shape=sums, links=links
    )
    return remixed(stream, config, texts, stages.mix(stages.number)) if train.stages else stream


def remixed(
    stream: UpdateStream, config: RunConfig, texts: Sequence[ParallelText], mix: Mix
) -> UpdateStream:
    """Returns the stream with a stage's weights for the corpora, and in a new order."""
    old = stream.mixture
    seed = config.train.seed + (mix.since << 62)  # past any seed of a user's
    weights = mixing_weights(config.data, texts, list(map(len, old.corpora)), mix.weights)
    return replace(stream, mixture=replace(old, weights=weights, seed=seed))


def _tokenized(
    config: RunConfig,
    texts: Sequence[ParallelText],
    codecs: Sequence[Codec],
    eval_sets: dict[str, list[Pair]],
) -> list[Corpus]:
    data, cache, corpora = config.data, Cache(config.data.cache_dir), []
    held_out = [pair.source for name in data.held_out_sets for pair in eval_sets[name]]
    for text, codec in zip(texts, codecs, strict=True):
        clean = text.config.clean
        sources = LooseTextSet(held_out) if clean and clean.validation else frozenset(held_out)
        targets = sources if len(data.held_out_sets) > 1 else frozenset()
        filters = Filters(config.train.length_limits, data.deduplicate, sources, targets)
        alignments = text.corpus.alignments if config.params.guided_alignment_type else None
        corpora.append(encode_corpus(text, codec, filters, cache, alignments))
    return corpora


def _codec_of(text: ParallelText, codec: Codec) -> Codec:
    """Returns the codec with that corpus's tags: for its direction, and if it is synthetic."""
    own = directed(codec, text.config)
    if text.corpus.back_translate:
        return replace(own, source_prefix=(*own.source_prefix, codec.source.tokens().index(MADE)))
    return own
