"""What a new run's corpus shows about its text: whether it has placeholders, and paragraphs."""

from collections.abc import Sequence
from itertools import islice

from nmt.config.schema import RunConfig
from nmt.corpus.pairs import ParallelText
from nmt.corpus.placeholder_syntax import find, split
from nmt.tokens.codec import Codec
from nmt.tokens.markup.codes import coded
from nmt.tokens.pieces import Pieces
from nmt.tokens.sentences import sentences
from nmt.tokens.words import Words

_SAMPLED_PAIRS = 20_000  # of each corpus, for placeholders
_SHARE, _ENOUGH = 0.01, 50  # of them, with a placeholder on both sides
_SAMPLED_LINES = 500  # of each corpus, for paragraphs


def wants_placeholders(config: RunConfig, initial: Codec | None) -> bool:
    """`data.placeholders: auto`. It stays off wherever `true` would be refused."""
    data = config.data
    has_words = data.has_word_vocabularies or (initial and isinstance(initial.target, Words))
    if has_words or config.params.guided_alignment_type:
        return False
    if initial and isinstance(initial.source, Pieces):
        return True
    reading = data.model_copy(update={"placeholders": True})  # or inline codes would be dropped
    for name, corpus in data.all_corpora.items():
        if not corpus.maker:
            text = ParallelText(corpus.files, reading.for_corpus(corpus), name)
            shared = [_shares_one(*pair[:2]) for pair in islice(text, _SAMPLED_PAIRS)]
            if sum(shared) > min(_SHARE * len(shared), _ENOUGH):
                return True
    return False


def has_paragraphs(texts: Sequence[ParallelText]) -> bool:
    """True if most sources have several sentences."""
    counts = [
        sum(
            part.has_words
            for part in sentences(coded(pair.source, ()), text.config.source_language)
        )
        for text in texts
        for pair in islice(text, _SAMPLED_LINES)
    ]
    return 2 * sum(count > 1 for count in counts) > len(counts)


def _shares_one(source: str, target: str) -> bool:
    placeholders, _ = split(source, find(source))
    return any(placeholder in target for placeholder in placeholders)
