"""What a new run's corpus shows about its text: its placeholders, paragraphs and capitals."""

import json
from collections.abc import Callable, Sequence
from itertools import islice

from nmt.cache import Cache
from nmt.config.data import DataConfig
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.placeholder_syntax import find, split
from nmt.inference.capitals import is_in_capitals
from nmt.tokens.codec import Codec
from nmt.tokens.markup.codes import coded
from nmt.tokens.pieces import Pieces
from nmt.tokens.sentences import sentences
from nmt.tokens.words import Words

_SAMPLED_PAIRS = 20_000  # of each corpus, for placeholders and capitals
_SHARE, _ENOUGH = 0.01, 50  # of them, with a placeholder on both sides
_SAMPLED_LINES = 500  # of each corpus, for paragraphs
_CAPITALS_SHARE = 0.2  # of a corpus's sources; from fewer, a model learns to read them poorly


def wants_placeholders(config: RunConfig, initial: Codec | None) -> bool:
    """`data.placeholders: auto`. It stays off wherever `true` would be refused."""
    data = config.data
    has_words = data.has_word_vocabularies or (initial and isinstance(initial.target, Words))
    if has_words or config.reads_alignments:
        return False
    if initial and isinstance(initial.source, Pieces):
        return True
    reading = data.model_copy(update={"placeholders": True})  # or inline codes would be dropped
    given = {name: corpus for name, corpus in data.all_corpora.items() if not corpus.maker}
    texts = (ParallelText(own.files, reading.for_corpus(own), name) for name, own in given.items())
    counts = (_count(text, _SAMPLED_PAIRS, "placeholders", _shares_one) for text in texts)
    return any(found > min(_SHARE * sampled, _ENOUGH) for found, sampled in counts)


def has_paragraphs(texts: Sequence[ParallelText]) -> bool:
    """True if most sources have several sentences."""
    counts = [_count(text, _SAMPLED_LINES, "paragraphs", _is_paragraph) for text in texts]
    return 2 * sum(found for found, _ in counts) > sum(sampled for _, sampled in counts)


def lacks_capitals(data: DataConfig, texts: Sequence[ParallelText], initial: Codec | None) -> bool:
    """True if neither this run nor its starting model teaches sources that are all in capitals."""
    if (initial and not initial.lacks_capitals) or (data.augment and data.augment.upper_case):
        return False
    counts = (_count(text, _SAMPLED_PAIRS, "capitals", _is_in_capitals) for text in texts)
    return all(found <= _CAPITALS_SHARE * sampled for found, sampled in counts)


def _count(
    text: ParallelText, most: int, name: str, test: Callable[[Pair, DataConfig], bool]
) -> list[int]:
    """How many of the first pairs pass the test, and how many there are."""

    def count() -> bytes:
        passed = [test(pair, text.config) for pair in islice(text, most)]
        return json.dumps([sum(passed), len(passed)]).encode()

    key = [text.identity, text.config.source_language]
    return json.loads(Cache(text.config.cache_dir).value(name, key, count))


def _is_paragraph(pair: Pair, data: DataConfig) -> bool:
    parts = sentences(coded(pair.source, ()), data.source_language)
    return sum(part.has_words for part in parts) > 1


def _is_in_capitals(pair: Pair, data: DataConfig) -> bool:
    return is_in_capitals(pair.source)


def _shares_one(pair: Pair, data: DataConfig) -> bool:
    placeholders, _ = split(pair.source, find(pair.source))
    return any(placeholder in pair.target for placeholder in placeholders)
