"""Makes the codec that a config describes, learning from the corpus what is not given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nmt.cache import Cache
from nmt.config.corpora import Augment
from nmt.config.data import DataConfig
from nmt.console import counter, log, warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import TAG as MADE
from nmt.errors import UserError
from nmt.text import unreadable
from nmt.tokens import words
from nmt.tokens.casing import cased_like
from nmt.tokens.codec import Codec
from nmt.tokens.markup.settings import markup_of
from nmt.tokens.pieces import TAG
from nmt.tokens.prefixes import with_prefixes
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords, learn_subwords, with_pieces
from nmt.tokens.tokenizer import Tokenizer

SIDES = ("source", "target")


def build_codec(
    config: DataConfig,
    texts: Sequence[ParallelText],
    cache: Cache,
    one_vocabulary: bool,
    stored: Codec | None = None,
) -> Codec:
    """With a checkpoint's `stored` codec nothing is learned: it supplies what is not given."""
    source: Tokenizer
    target: Tokenizer
    if config.has_word_vocabularies:
        source, target = _words(config, texts, cache, one_vocabulary, stored)
    elif config.subwords and config.subwords.model:
        source = target = Subwords(read_file(config.subwords.model), config.subwords.model)
        if stored and _extends(stored.target, target):
            source = target = stored.target
    elif stored:
        source, target = stored.source, stored.target
    else:
        source = target = _learned_subwords(config, texts, cache)
    codec = replace(stored, source=source, target=target) if stored else Codec(source, target)
    if (controls := config.source_sequence_controls) is not None:
        start, end = (source.start_id,) * controls.start, (source.end_id,) * controls.end
        codec = replace(codec, source_start=start, source_end=end)
    return with_prefixes(replace(codec, markup=markup_of(config, codec)), config)


def _extends(stored: Tokenizer, given: Subwords) -> bool:
    """Whether it is the given model, with the characters that a run has added."""
    if not isinstance(stored, Subwords):
        return False
    added = stored.tokens()[given._pieces : stored._pieces]
    return bool(added) and stored.model == with_pieces(given.model, added)


def _learned_subwords(config: DataConfig, texts: Sequence[ParallelText], cache: Cache) -> Subwords:
    size = config.subwords.vocab_size if config.subwords else None
    augment = config.augment or Augment()

    def learn() -> bytes:
        log.info("Learning subwords")
        pairs = (cased_like(augment, pair[:2], n) for n, pair in enumerate(_pairs(texts)))
        return learn_subwords((side for pair in pairs for side in pair), size)

    key: list[object] = [size, [text.identity for text in texts]]
    key += [augment.upper_case, augment.title_case] if config.augment else []
    subwords = Subwords(cache.value("subwords", key, learn))
    if size and subwords.size < size:
        warn(
            f"data.subwords.vocab_size: the corpus yields only {subwords.size:,} of {size:,} pieces"
        )
    return subwords


def _words(
    config: DataConfig,
    texts: Sequence[ParallelText],
    cache: Cache,
    one_vocabulary: bool,
    stored: Codec | None,
) -> list[words.Words]:
    splitters, vocabularies = [], []
    for side in SIDES:
        known = getattr(stored, side, None)
        known = known if isinstance(known, words.Words) else None
        tokenization, path = (
            getattr(config, f"{side}_{key}") for key in ("tokenization", "vocabulary")
        )
        splitters.append(
            known.splitter if known and not tokenization else Splitter(tokenization, read_file)
        )
        given, own = words.read_vocabulary(path) if path else [], known.vocabulary if known else []
        added = own[len(given) :]  # by the run, if they are all tags
        is_own = own[: len(given)] == given and all(TAG.fullmatch(t) or t == MADE for t in added)
        vocabularies.append(own if is_own or not given else given)

    def built(*sides: int) -> list[str]:
        size = config.vocabulary_size or words.DEFAULT_SIZE
        sentences = (
            splitters[side].split(pair[:2][side]) for pair in _pairs(texts) for side in sides
        )
        key = [
            size,
            sides,
            [splitter.store("") for splitter in splitters],
            [t.identity for t in texts],
        ]
        return words.load_vocabulary(
            cache.value(
                "vocabulary",
                key,
                lambda: words.dump_vocabulary(words.build_vocabulary(sentences, size)),
            )
        )

    if one_vocabulary:
        if all(vocabularies) and vocabularies[0] != vocabularies[1]:
            raise UserError(
                "the model shares its embeddings, but data.source_vocabulary and target_vocabulary "
                "differ; give one joint vocabulary, or set model.share_embeddings: target"
            )
        vocabularies = [vocabularies[0] or vocabularies[1] or built(0, 1)] * 2
    return [words.Words(splitters[side], vocabularies[side] or built(side)) for side in (0, 1)]


def _pairs(texts: Sequence[ParallelText]) -> Iterator[Pair]:
    with counter("Reading") as add:
        for text in texts:
            for count, pair in enumerate(text, 1):
                yield pair
                if count % 10_000 == 0:
                    add(10_000)


def read_file(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
