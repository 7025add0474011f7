"""What the default model is taught beside a small corpus, and for how long.

A large corpus teaches alignments and names by itself, and they would slow its run.
docs/benchmarks.md has what each part gains.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from nmt.cache import Cache
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import ParallelText
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, within
from nmt.tokens.markup.terms import WORD

_MOST_TOKENS = 2_000_000
_GUIDANCE = 0.3
_LENGTH_PENALTY = 2  # such a model tends to stop early
# Real input has more unknown words than its corpus foretells, since it is seldom of the same kind.
_NAMES_PER_NEW_WORD, _MOST_NAMES = 2, 0.5
_MOST_CAPITALISED = 0.2  # each such word takes one more token with case marks
# A run needs so many tokens to learn to translate at all, and more passes for rarer words.
_WANTED_TOKENS, _PASSES_PER_NEW_WORD = 4_500_000, 32
_LEAST_PASSES, _MOST_PASSES = 8, 20


class _Shares(NamedTuple):
    new_word: float  # of the sources that have a word which occurs only once
    capitalised: float  # of both sides' words


def over(
    chosen: Defaults, config: RunConfig, size: CorpusSize, texts: Sequence[ParallelText]
) -> Defaults:
    """Adds to the defaults that are `chosen` for any corpus."""
    if size.tokens > _MOST_TOKENS:
        return chosen
    key = [text.identity for text in texts]
    measured = Cache(config.data.cache_dir).value("word-shares", key, partial(_measure, texts))
    shares, own = _Shares(*json.loads(measured)), Defaults(data={}, params={})
    if "train" in chosen:
        passes = max(_WANTED_TOKENS / size.tokens, _PASSES_PER_NEW_WORD * shares.new_word)
        own["train"] = {"max_epochs": within(passes, _LEAST_PASSES, _MOST_PASSES)}
    if "length_penalty" in chosen["params"]:
        own["params"]["length_penalty"] = _LENGTH_PENALTY

    data = config.data
    if not data.has_alignments:  # those link the text as it is
        own["params"] |= {"guided_alignment_type": "ce", "guided_alignment_weight": _GUIDANCE}
        unchanged = 1 - sum(share for kind, share in data.augment or () if kind != "names")
        names = round(min(_NAMES_PER_NEW_WORD * shares.new_word, _MOST_NAMES), 2)
        if names and not data.has_word_vocabularies:
            own["data"]["augment"] = {"names": min(names, round(unchanged, 9))}
    learns_subwords = not (data.has_word_vocabularies or (data.subwords and data.subwords.model))
    if learns_subwords and 0 < shares.capitalised < _MOST_CAPITALISED:
        own["data"]["subwords"] = {"case_marks": True}
    return chosen | {section: chosen.get(section, {}) | keys for section, keys in own.items()}


def _measure(texts: Sequence[ParallelText]) -> bytes:
    """`_Shares` as JSON. Words seen once tell how often a new one will come (Good, 1953)."""
    pairs = list(chain(*texts))
    sources = [WORD.findall(pair.source.casefold()) for pair in pairs]
    counts = Counter(chain(*sources))
    with_new_word = sum(any(counts[word] == 1 for word in words) for words in sources)
    words = [word for pair in pairs for word in f"{pair.source} {pair.target}".split()]
    capitalised = sum(map(str.istitle, words))
    return json.dumps([with_new_word / (len(pairs) or 1), capitalised / (len(words) or 1)]).encode()
