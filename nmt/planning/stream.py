"""Tokenises the corpora, and puts them in the order of the run's updates."""

import math
from collections.abc import Sequence
from dataclasses import replace

from nmt.batching.augmentation import Augmenter
from nmt.batching.encoding import Filters, encode_corpus
from nmt.batching.mixture import Mixture
from nmt.batching.subword_sampling import Sampler
from nmt.batching.updates import UpdateStream
from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.corpus.synthetic import TAG as MADE
from nmt.optim.traits import traits
from nmt.planning.stages import Mix
from nmt.tokens.codec import Codec
from nmt.tokens.directions import directed


def open_stream(
    config: RunConfig,
    texts: Sequence[ParallelText],
    codec: Codec,
    eval_sets: dict[str, list[Pair]],
    cache: Cache,
    mix: Mix | None = None,
) -> UpdateStream:
    data, train, corpora = config.data, config.train, []
    codecs = [_codec_of(text, codec) for text in texts]
    held_out = [pair.source for name in data.held_out_sets for pair in eval_sets[name]]
    for number, (text, own) in enumerate(zip(texts, codecs, strict=True), 1):
        clean, keys = text.config.clean, data.all_corpora[text.name or str(number)]
        sources = (LooseTextSet if clean and clean.validation else frozenset)(held_out)
        targets = sources if len(data.held_out_sets) > 1 else frozenset()
        filters = Filters(train.length_limits, data.deduplicate, sources, targets)
        links = keys.alignments if config.params.guided_alignment_type else None
        corpora.append(encode_corpus(text, own, filters, cache, alignments=links))
    weights = mixing_weights(data, texts, list(map(len, corpora)))
    # v1 sums over micro-batches, so they must be alike, or hold exactly `batch_size` pairs.
    sums = config.params.gradient_reduction == "v1_sum"
    if traits(config.params).searches_line:
        mixture = Mixture(corpora, weights, train.seed, shuffle=False)
        passes = train.passes and math.ceil(train.passes)
        return UpdateStream(mixture, mixture.pairs_per_pass, False, passes, True, sums)
    by_tokens = train.batch_type == "tokens"
    rate = data.subwords.sampling if data.subwords else 0
    sampler = Sampler(max(codecs, key=lambda own: len(own.before_source)), rate) if rate else None
    augmenter = Augmenter(data.augment, codecs, train.length_limits) if data.augment else None
    shuffles = train.sample_buffer_size != 0
    mixture = Mixture(corpora, weights, train.seed, shuffles, sampler, augmenter=augmenter)
    size, packed = train.effective_batch_size or 0, by_tokens or not sums
    stream = UpdateStream(mixture, size, by_tokens, train.passes, packed, sums)
    return remixed(stream, config, texts, mix) if mix else stream


def remixed(
    stream: UpdateStream, config: RunConfig, texts: Sequence[ParallelText], mix: Mix
) -> UpdateStream:
    """The same corpora, as a stage draws from them."""
    old, seed = stream.mixture, config.train.seed + (mix.since << 62)  # past any seed of a user's
    weights = mixing_weights(config.data, texts, list(map(len, old.corpora)), mix.weights)
    new = Mixture(old.corpora, weights, seed, old.shuffle, old.sampler, augmenter=old._augmenter)
    return replace(stream, mixture=new)


def _codec_of(text: ParallelText, codec: Codec) -> Codec:
    own, keys = directed(codec, text.config), text.config.corpora.get(text.name)
    if keys and keys.back_translate:
        return replace(own, source_prefix=(*own.source_prefix, codec.source.tokens().index(MADE)))
    return own
