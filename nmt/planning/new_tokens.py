"""Gives a new run's model the tokens that its corpus and its markup need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from nmt.cache import Cache
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.data import DataConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.corpus.synthetic import TAG as MADE
from nmt.errors import UserError
from nmt.interop.vocabulary import extended_codec, moved_to
from nmt.model.added_rows import AddedRows
from nmt.model.layout import Layout
from nmt.tokens.characters import listed, missing_characters, unlearned_characters
from nmt.tokens.codec import Codec
from nmt.tokens.directions import new_tags
from nmt.tokens.pieces import Pieces
from nmt.tokens.words import Words

Needed = tuple[Codec, StoredModel | None, list[str]]


def with_needed_tokens(
    data: DataConfig,
    codec: Codec,
    initial: StoredModel | None,
    texts: Sequence[ParallelText],
    eval_sets: Mapping[str, Sequence[Pair]],
) -> Needed:
    """The codec and the starting model with them, and the characters among them."""
    markup, characters = codec.markup, []
    if markup and isinstance(codec.target, Words):
        key = "glossary" if markup.patterns is None else "placeholders"
        raise UserError(f"data.{key}: needs subwords, and this model has a vocabulary of words")
    if initial:
        terms = [Pair(*term) for term in markup.glossary.terms] if markup.glossary else []
        others = chain(terms, *eval_sets.values())
        characters = missing_characters(codec, texts, others, Cache(data.cache_dir))
    elif not data.add_missing_characters:
        warn("data.add_missing_characters has no effect without train.init_from")
    if characters and not data.add_missing_characters:
        warn(
            f"the model lacks {listed(characters)}, so it learns words without them; "
            "data.add_missing_characters: true adds them"
        )
        characters = []
    if isinstance(codec.target, Pieces):
        new = {*characters, *codec.unlearned}
        unlearned = unlearned_characters(new, codec, texts, Cache(data.cache_dir))
        codec = replace(codec, unlearned=unlearned)
    if not (tokens := [*characters, *_signs(data, codec)]):
        return codec, initial, []
    extended = extended_codec(codec, tokens)
    if characters and isinstance(target := extended.target, Pieces):
        # The model has learned to write it for those characters, and it would print as nothing.
        target = replace(
            target, never_output=tuple(sorted({*target.never_output, target.unknown_id}))
        )
        source = target if extended.source is extended.target else extended.source
        extended = replace(extended, source=source, target=target)
    return extended, initial and moved_to(initial, extended), characters


def lacking_tokens(data: DataConfig, codec: Codec) -> list[str]:
    """A resumed run's model cannot grow."""
    lacks = set(_signs(data, codec)) - set(codec.source.tokens())
    keys = "a language, back_translate, data.placeholders or data.glossary"
    return [f"{keys} is new, and needs more tokens"] * bool(lacks)


def _signs(data: DataConfig, codec: Codec) -> list[str]:
    """The tokens that are not text."""
    is_made = any(corpus.back_translate for corpus in data.corpora.values())
    return [*codec.markup.markers, *new_tags(codec, data.directions), *[MADE] * is_made]


def with_added_rows(layout: Layout, ids: Mapping[str, Sequence[int]]) -> Layout:
    """`ids` are the new tokens of each side."""
    tables = {layout.output_matrix: "target"} | {layout.embedding(side): side for side in ids}
    rows = (AddedRows.of(name, ids.get(side, ()), layout.config) for name, side in tables.items())
    return replace(layout, added_rows=tuple(added for added in rows if added.ids))
