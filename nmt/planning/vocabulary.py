"""A run's codec: learned, or a stored model's with the tokens that the corpus needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from nmt.cache import Cache
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.data import DataConfig
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import TAG as MADE
from nmt.errors import UserError
from nmt.interop.vocabulary import extended_codec, moved_to
from nmt.planning import compatibility
from nmt.planning.recipes.text import has_paragraphs, lacks_capitals
from nmt.tokens.characters import listed, missing_capitals, missing_characters, unlearned_characters
from nmt.tokens.codec import Codec
from nmt.tokens.codec_builder import build_codec
from nmt.tokens.directions import has_own_tags, new_tags, with_directions
from nmt.tokens.pieces import Pieces
from nmt.tokens.words import Words


class Vocabulary(NamedTuple):
    codec: Codec
    initial: StoredModel | None  # a new run's starting model, with rows for the added tokens
    added_tokens: dict[str, list[int]]  # for each side, the ids that are new to that model
    added_characters: list[str]


def resumed_vocabulary(
    config: RunConfig, shape: Architecture, texts: Sequence[ParallelText], resumed: Checkpoint
) -> Vocabulary:
    """The checkpoint's own, since a resumed run's model cannot grow."""
    data = config.data
    codec = build_codec(data, texts, Cache(data.cache_dir), shape.has_one_vocabulary, resumed.codec)
    differences = compatibility.vocabulary_differences(resumed, config, codec)
    if set(_special_tokens(data, codec)) - set(codec.source.tokens()):
        keys = "a language, back_translate, data.placeholders or data.glossary"
        differences.append(f"{keys} is new, and needs more tokens")
    compatibility.refuse(resumed, differences, resuming=True)
    if resumed.codec.directions or data.corpora:
        codec = _with_directions(codec, data, texts)
    return Vocabulary(codec, None, resumed.state["added_tokens"], [])


def new_vocabulary(
    config: RunConfig,
    architecture: Architecture,
    texts: Sequence[ParallelText],
    eval_sets: Mapping[str, Sequence[Pair]],
    initial: StoredModel | None,
) -> Vocabulary:
    data, stored = config.data, initial.codec if initial else None
    cache = Cache(data.cache_dir)
    codec = build_codec(data, texts, cache, architecture.has_one_vocabulary, stored)
    codec = replace(
        codec,
        lexicons={},  # a starting model's are of another corpus
        knows_paragraphs=has_paragraphs(texts),
        lacks_capitals=lacks_capitals(data, texts, stored),
    )
    if initial:
        differences = compatibility.vocabulary_differences(initial, config, codec)
        compatibility.refuse(initial, differences, resuming=False)
    if codec.markup and isinstance(codec.target, Words):
        key = "glossary" if codec.markup.patterns is None else "placeholders"
        raise UserError(f"data.{key}: needs subwords, and this model has a vocabulary of words")

    characters = []
    if initial:
        glossary = codec.markup.glossary
        terms = [Pair(*term) for term in glossary.terms] if glossary else []
        characters = missing_characters(codec, texts, chain(terms, *eval_sets.values()), cache)
    elif not data.add_missing_characters:
        warn("data.add_missing_characters has no effect without train.init_from")
    if characters and not data.add_missing_characters:
        warn(
            f"the model lacks {listed(characters)}, so it learns words without them; "
            "data.add_missing_characters: true adds them"
        )
        characters = []
    if isinstance(codec.target, Pieces):
        unlearned = unlearned_characters({*characters, *codec.unlearned}, codec, texts, cache)
        codec = replace(codec, unlearned=unlearned)
        if capitals := missing_capitals(codec, texts, cache):
            warn(
                f"the model lacks {listed(capitals)} and no training target has it, so it will "
                "misspell the words that need it; add some pairs with such words"
            )

    if tokens := [*characters, *_special_tokens(data, codec)]:
        codec = extended_codec(codec, tokens)
        if characters:
            codec = _without_unknown_output(codec)
        if initial:
            initial = moved_to(initial, codec)
    added_tokens = dict(initial.untrained) if initial else {}
    return Vocabulary(_with_directions(codec, data, texts), initial, added_tokens, characters)


def _special_tokens(data: DataConfig, codec: Codec) -> list[str]:
    """The markers of placeholders and terms, new language tags, and back-translation's tag."""
    tokens = [*codec.markup.markers, *new_tags(codec, data.directions)]
    if any(corpus.back_translate for corpus in data.corpora.values()):
        tokens.append(MADE)
    return tokens


def _without_unknown_output(codec: Codec) -> Codec:
    """The model has learned to write <unk> for the added characters, and it prints as nothing."""
    if not isinstance(codec.target, Pieces):
        return codec
    never_output = tuple(sorted({*codec.target.never_output, codec.target.unknown_id}))
    target = replace(codec.target, never_output=never_output)
    source = target if codec.source is codec.target else codec.source
    return replace(codec, source=source, target=target)


def _with_directions(codec: Codec, data: DataConfig, texts: Sequence[ParallelText]) -> Codec:
    lines_have_tags = False
    if has_own_tags(codec) and isinstance(codec.source, Pieces):
        firsts = (next(iter(text), None) for text in texts)
        lines_have_tags = all(pair and codec.source.starts_with_tag(pair.source) for pair in firsts)
    return with_directions(codec, data.directions, lines_have_tags)
