"""What a run learns about its corpus's words before it trains: for names, and for alignment."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from nmt.batching import pharaoh
from nmt.batching.aligner import SAMPLED_CELLS, Aligner
from nmt.batching.augmentation import Augmenter, texts_of
from nmt.batching.mixture import Mixture
from nmt.batching.names import Names
from nmt.batching.tokenized_corpus import Corpus
from nmt.batching.updates import Links
from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.console import log
from nmt.tokens.codec import Codec

_PAIRS_FOR_NAMES = 20_000  # of each corpus


def plan_augmenter(
    config: RunConfig, corpora: Sequence[Corpus], codecs: Sequence[Codec]
) -> Augmenter | None:
    shares = config.data.augment
    if not (shares and any(share for _, share in shares)):
        return None
    cache, both = Cache(config.data.cache_dir), zip(corpora, codecs, strict=True)
    names = [_names(corpus, codec, cache) for corpus, codec in both] if shares.names else []
    return Augmenter(shares, codecs, config.train.length_limits, names)


def plan_links(config: RunConfig, mixture: Mixture, codec: Codec) -> Links | None:
    """Those of the config's files, or else those of an aligner that learns from the corpora."""
    if not config.params.guided_alignment_type:
        return None
    if config.reads_alignments:
        return pharaoh.link_matrices
    data, is_joint = config.data, codec.source is codec.target

    def learn() -> bytes:
        log.info("Learning alignments")
        # It serves every stage, so it takes from each corpus, whatever its weight.
        evenly = replace(mixture, weights=[1] * len(mixture.corpora), seed=0, shuffle=True)
        cells_per_pair = evenly.mean_length("source") * evenly.mean_length("target")
        count = min(math.ceil(SAMPLED_CELLS / cells_per_pair), evenly.pairs_per_pass)
        vocabulary = max(codec.source.size, codec.target.size)
        return Aligner.learn(evenly.pairs(0, count), vocabulary, is_joint).to_bytes()

    augmenter, sampler = mixture.augmenter, mixture.sampler
    changes = augmenter and augmenter.shares, sampler and sampler.rate
    key = [[corpus.identity for corpus in mixture.corpora], changes]
    learned = Cache(data.cache_dir).value("aligner", key, learn)
    return Aligner.from_bytes(learned, is_joint).link_matrices


def _names(corpus: Corpus, codec: Codec, cache: Cache) -> Names:
    def find() -> bytes:
        names = Names.of(texts_of(corpus.sample(_PAIRS_FOR_NAMES), codec))
        return json.dumps(asdict(names)).encode()

    return Names(**json.loads(cache.value("names", corpus.identity, find)))
