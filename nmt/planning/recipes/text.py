"""What a new run's corpus shows about its text: its placeholders, paragraphs and capitals."""

from collections.abc import Sequence

from nmt.config.data import DataConfig
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.placeholder_syntax import find, split
from nmt.corpus.sampling import sample_of
from nmt.inference.capitals import is_in_capitals
from nmt.tokens.codec import Codec
from nmt.tokens.markup.codes import coded
from nmt.tokens.pieces import Pieces
from nmt.tokens.sentences import sentences
from nmt.tokens.words import Words

_SHARE, _ENOUGH = 0.01, 50  # of a corpus's sampled pairs, with a placeholder on both sides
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
    samples = (sample_of(text).pairs for text in texts)
    return any(sum(map(_shares_one, own)) > min(_SHARE * len(own), _ENOUGH) for own in samples)


def has_paragraphs(texts: Sequence[ParallelText]) -> bool:
    """True if most sources have several sentences."""
    found: list[bool] = []
    for text in texts:
        pairs = sample_of(text).pairs
        step = len(pairs) // _SAMPLED_LINES + 1
        found += (_is_paragraph(pair.source, text.config.source_language) for pair in pairs[::step])
    return 2 * sum(found) > len(found)


def lacks_capitals(data: DataConfig, texts: Sequence[ParallelText], initial: Codec | None) -> bool:
    """True if neither this run nor its starting model teaches sources that are all in capitals."""
    augmented = data.augment.upper_case if data.augment else 0
    if (initial and not initial.lacks_capitals) or augmented > _CAPITALS_SHARE:
        return False
    return not any(map(_teaches_capitals, texts))


def _teaches_capitals(text: ParallelText) -> bool:
    pairs = sample_of(text).pairs
    return sum(is_in_capitals(pair.source) for pair in pairs) > _CAPITALS_SHARE * len(pairs)


def _is_paragraph(source: str, language: str | None) -> bool:
    return sum(part.has_words for part in sentences(coded(source, ()), language)) > 1


def _shares_one(pair: Pair) -> bool:
    placeholders, _ = split(pair.source, find(pair.source))
    return any(placeholder in pair.target for placeholder in placeholders)
