"""A lexicon has the words of one direction's corpora with their translations, to rerank a beam."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, zip_longest

from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.selection import LooseTextSet
from nmt.tokens.codec import Codec
from nmt.tokens.directions import directed
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary, linked_words


def lexicon_of(codec: Codec) -> Markup | None:
    """A markup whose terms are the lexicon of the codec's direction. The glossary's terms win."""
    if (lexicon := codec.lexicons.get(codec.prefix_tokens)) is None:
        return None
    return replace(codec.markup, glossary=_overridden(lexicon, codec.markup.glossary))


@lru_cache(8)  # indexing a lexicon takes longer than translating a sentence
def _overridden(lexicon: Glossary, glossary: Glossary | None) -> Glossary:
    return lexicon.overridden_by(glossary) if glossary else lexicon


def with_lexicons(
    codec: Codec, config: RunConfig, texts: Sequence[ParallelText], validation: Iterable[Pair]
) -> Codec:
    """Mines each direction's lexicon from the corpora that are trained on and not synthetic."""
    data, mixes = config.data, [stage.weights for stage in config.train.stages] or [{}]
    weights_by_stage = [mixing_weights(data, texts, [1] * len(texts), mix) for mix in mixes]
    by_direction: dict[str, list[ParallelText]] = {}
    for text, *weights in zip(texts, *weights_by_stage, strict=True):
        group = by_direction.setdefault(directed(codec, text.config).prefix_tokens, [])
        if any(weights) and not text.corpus.maker:
            group.append(text)

    # A held-out pair is still in its file, and its own words would flatter its score.
    held_out = LooseTextSet(pair.source for pair in validation)
    markup, lexicons = Markup(codec.markup.patterns), {}
    for direction, group in by_direction.items():
        key = [[text.identity for text in group], markup.store()[0], sorted(held_out)]
        links = Cache(data.cache_dir).value("lexicon", key, partial(_mine, group, markup, held_out))
        lexicons[direction] = without_copies(json.loads(links))
    return replace(codec, lexicons=lexicons)


def without_copies(links: Sequence[Sequence[str]]) -> Glossary:
    """Leaves out each word that is only ever copied, with or without an ending, as names and
    passwords are. A word that is also translated keeps its copy, which is then no fault."""
    translated = {
        source for source, target in links if source not in target and target not in source
    }
    return Glossary(link for link in links if link[0] in translated)


def _mine(texts: Sequence[ParallelText], markup: Markup, held_out: LooseTextSet) -> bytes:
    # One pair of each corpus in turn, so that a large one leaves room in the sample for the rest.
    interleaved = filter(None, chain.from_iterable(zip_longest(*texts)))
    pairs = (
        markup.masked(source, target)
        for source, target, weight in interleaved
        if weight and source not in held_out and target not in held_out
    )
    links = {(source, target.casefold()) for source, target in linked_words(pairs)}
    return json.dumps(sorted(links)).encode()
