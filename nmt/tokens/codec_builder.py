"""Makes the codec that a config describes, learning from the corpus what is not given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nmt.cache import Cache
from nmt.config.corpora import Augment
from nmt.config.data import DataConfig
from nmt.config.data import Subwords as SubwordKeys
from nmt.console import counter, log, warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import TAG as SYNTHETIC_TAG
from nmt.errors import UserError
from nmt.tokens import words
from nmt.tokens.casing import with_augmented_case
from nmt.tokens.codec import SIDES, Codec
from nmt.tokens.markup.settings import markup_of
from nmt.tokens.pieces import TAG
from nmt.tokens.prefixes import with_prefixes
from nmt.tokens.splitters import Splitter
from nmt.tokens.storage import read_file
from nmt.tokens.subwords import Subwords, learn_subwords
from nmt.tokens.tokenizer import Tokenizer


def build_codec(
    config: DataConfig,
    texts: Sequence[ParallelText],
    cache: Cache,
    one_vocabulary: bool,
    stored: Codec | None = None,
) -> Codec:
    """A checkpoint's `stored` codec supplies what the config omits, so nothing is learned."""
    source: Tokenizer
    target: Tokenizer
    if config.has_word_vocabularies:
        source, target = _words(config, texts, cache, one_vocabulary, stored)
    elif config.subwords and config.subwords.model:
        source = target = Subwords(read_file(config.subwords.model), config.subwords.model)
        if stored and isinstance(stored.target, Subwords) and stored.target.extends(target):
            source = target = stored.target
    elif stored:
        source, target = stored.source, stored.target
    else:
        source = target = _learned_subwords(config, texts, cache)
    codec = replace(stored, source=source, target=target) if stored else Codec(source, target)
    if controls := config.source_sequence_controls:
        start = (source.start_id,) if controls.start else ()
        end = (source.end_id,) if controls.end else ()
        codec = replace(codec, source_start=start, source_end=end)
    return with_prefixes(replace(codec, markup=markup_of(config, codec)), config)


def _learned_subwords(config: DataConfig, texts: Sequence[ParallelText], cache: Cache) -> Subwords:
    keys, augment = config.subwords or SubwordKeys(), config.augment or Augment()
    size, marks_case = keys.vocab_size, bool(keys.case_marks)

    def learn() -> bytes:
        log.info("Learning subwords")
        sides = ((n, text) for n, p in enumerate(_pairs(texts)) for text in (p.source, p.target))
        sentences = (with_augmented_case(augment, text, n) for n, text in sides)
        return learn_subwords(sentences, size, marks_case)

    cases = augment.upper_case, augment.title_case, marks_case
    key = [size, [text.identity for text in texts], cases]
    subwords = Subwords(cache.value("subwords", key, learn))
    if size and subwords.size < size:
        warn(f"data.subwords.vocab_size: the corpus yields only {subwords.size:,} pieces")
    return subwords


def _words(
    config: DataConfig,
    texts: Sequence[ParallelText],
    cache: Cache,
    one_vocabulary: bool,
    stored: Codec | None,
) -> list[words.Words]:
    given = [_given_words(config, side, stored) for side in SIDES]
    splitters, (source, target) = zip(*given, strict=True)
    size = config.vocabulary_size or words.DEFAULT_SIZE

    def built(*sides: int) -> list[str]:
        """The vocabulary of the sources (0), of the targets (1), or of both."""

        def build() -> bytes:
            split = (splitters[side].split(pair[side]) for pair in _pairs(texts) for side in sides)
            return words.dump_vocabulary(words.build_vocabulary(split, size))

        key = [size, sides, [own.store("") for own in splitters], [t.identity for t in texts]]
        return words.load_vocabulary(cache.value("vocabulary", key, build))

    if one_vocabulary:
        if source and target and source != target:
            raise UserError(
                "the model shares its embeddings, but data.source_vocabulary and target_vocabulary "
                "differ; give one joint vocabulary, or set model.share_embeddings: target"
            )
        source = target = source or target or built(0, 1)
    return list(map(words.Words, splitters, (source or built(0), target or built(1))))


def _given_words(config: DataConfig, side: str, stored: Codec | None) -> tuple[Splitter, list[str]]:
    """A side's splitter and vocabulary (maybe empty), from the config or else the checkpoint."""
    tokenization = getattr(config, f"{side}_tokenization")
    path = getattr(config, f"{side}_vocabulary")
    given = words.read_vocabulary(path) if path else []
    known = getattr(stored, side, None)
    if not isinstance(known, words.Words):
        return Splitter(tokenization, read_file), given
    splitter = Splitter(tokenization, read_file) if tokenization else known.splitter
    # The stored vocabulary may be the given one, with the tags that the run has added.
    start, added = known.vocabulary[: len(given)], known.vocabulary[len(given) :]
    is_extended = start == given and all(TAG.fullmatch(t) or t == SYNTHETIC_TAG for t in added)
    return splitter, known.vocabulary if is_extended or not given else given


def _pairs(texts: Sequence[ParallelText]) -> Iterator[Pair]:
    with counter("Reading") as add:
        for text in texts:
            for count, pair in enumerate(text, 1):
                yield pair
                if count % 10_000 == 0:
                    add(10_000)
