"""Lists the words of a run's corpora, each with the translations that the translators gave it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest

from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.tokens.codec import Codec
from nmt.tokens.directions import directed
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.mining import linked_words
from nmt.tokens.markup.terms import Glossary


def with_lexicons(
    codec: Codec, config: RunConfig, texts: Sequence[ParallelText], validation: Iterable[Pair]
) -> Codec:
    """One for each direction, from pairs that people translated and that are trained on."""
    data, mixes = config.data, [stage.weights for stage in config.train.stages] or [{}]
    by_stage = (mixing_weights(data, texts, [1] * len(texts), mix) for mix in mixes)
    groups: dict[str, list[ParallelText]] = {}
    for text, *weights in zip(texts, *by_stage, strict=True):
        group = groups.setdefault(directed(codec, text.config).prefix_tokens, [])
        if any(weights) and not data.all_corpora[text.name or "1"].maker:
            group.append(text)
    # A held-out pair is still in its file, and its own words would flatter its score.
    spared = LooseTextSet(pair.source for pair in validation)
    markup, lexicons = Markup(codec.markup.patterns), {}
    for prefixes, group in groups.items():
        key = [[text.identity for text in group], markup.store()[0], sorted(spared)]
        links = Cache(data.cache_dir).value("lexicon", key, partial(_mined, group, markup, spared))
        lexicons[prefixes] = Glossary(json.loads(links))
    return replace(codec, lexicons=lexicons)


def _mined(texts: Sequence[ParallelText], markup: Markup, spared: LooseTextSet) -> bytes:
    pairs = (
        markup.masked(source, target)
        for source, target, weight in _in_turn(texts)
        if weight and source not in spared and target not in spared
    )
    links = {(source, target.casefold()) for source, target in linked_words(pairs)}
    return json.dumps(sorted(links)).encode()


def _in_turn(texts: Sequence[ParallelText]) -> Iterator[Pair]:
    """So that a large corpus leaves room in the sample for the others."""
    return filter(None, chain.from_iterable(zip_longest(*texts)))
