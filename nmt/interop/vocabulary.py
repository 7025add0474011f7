"""Moves a model to another vocabulary. Rows follow their tokens, and new ones start as blends."""

import random
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nmt.checkpoints.stored_model import ModelInMemory, StoredModel
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.console import log
from nmt.corpus.synthetic import TAG as SYNTHETIC_TAG
from nmt.errors import UserError
from nmt.interop.tokenizer_files import with_new_tokens
from nmt.tokens.codec import SIDES, Codec, Ids, TrainedDirection
from nmt.tokens.markup import masking, terms
from nmt.tokens.pieces import TAG, Pieces, is_text
from nmt.tokens.storage import read_file
from nmt.tokens.subwords import Subwords, with_pieces
from nmt.tokens.tokenizer import SPACE_MARK, Tokenizer
from nmt.tokens.words import Words, read_vocabulary

_NEW = -1  # in place of an old id
# Two random tokens are mixed in, so that new tokens with the same relatives get different rows.
_UNRELATED_SHARE = 0.25
# Markers start as characters that a model already copies. A bare space changes no sentence.
_MARKER_RELATIVES = masking.LETTER_OF | dict.fromkeys(terms.TERM_MARKERS, SPACE_MARK)


def updated_model(
    model: StoredModel, source_file: str | None, target_file: str | None, added: Sequence[str]
) -> StoredModel:
    is_shared = model.architecture.has_one_vocabulary
    if is_shared:
        source_file, target_file = source_file or target_file, target_file or source_file
    codec = extended_codec(model.codec, added, source_file, target_file)
    if is_shared and codec.source.tokens() != codec.target.tokens():
        raise UserError("the model shares its embeddings, so both sides need the same vocabulary")
    for side in SIDES:
        old, new = getattr(model.codec, side), getattr(codec, side)
        rows = _old_ids(old, new).tolist()
        kept = len(set(rows) - {_NEW})
        counts = f"{kept:,} tokens kept, {rows.count(_NEW):,} new, {old.size - kept:,} dropped"
        log.info("%s vocabulary: %s", side.title(), counts)
    return moved_to(model, codec)


def extended_codec(
    old: Codec, added: Sequence[str], source_file: str | None = None, target_file: str | None = None
) -> Codec:
    """Takes each side's new vocabulary, where a file is given, and then adds tokens to both."""

    def changed(tokenizer: Tokenizer, file: str | None) -> Tokenizer:
        if file is None:
            return _extended(tokenizer, added)
        if isinstance(tokenizer, Words):
            return _extended(Words(tokenizer.splitter, read_vocabulary(file)), added)
        return _extended(Subwords(read_file(file), file), [*added, *old.markup.markers])

    source = target = changed(old.source, source_file)
    if old.source is not old.target or source_file != target_file:
        target = changed(old.target, target_file)

    new_source_ids, new_target_ids = _id_mover(old.source, source), _id_mover(old.target, target)

    def prefixes(owner: Codec | TrainedDirection) -> tuple[Ids, Ids]:
        return new_source_ids(owner.source_prefix), new_target_ids(owner.target_prefix)

    codec = replace(
        old.with_prefix_ids(*prefixes(old)),
        source=source,
        target=target,
        source_start=new_source_ids(old.source_start),
        source_end=new_source_ids(old.source_end),
        directions=tuple(TrainedDirection(*d.languages, *prefixes(d)) for d in old.directions),
    )
    if isinstance(source, Pieces) and isinstance(target, Pieces):
        return codec
    return replace(codec, hub_files={}, tags_last=False, unlearned="")  # they were the old pieces'


def moved_to(model: StoredModel, codec: Codec) -> StoredModel:
    """The model with a row for each of the codec's tokens. Weights are read when asked for."""
    shapes, side_of = model.layout.shapes, model.layout.tables
    rows, blends, untrained = {}, {}, {}
    for side in SIDES:
        old, new = getattr(model.codec, side), getattr(codec, side)
        rows[side], blender, tokens = _old_ids(old, new), _Blender(old), new.tokens()
        blends[side] = {i: blender.blend(tokens[i]) for i in np.flatnonzero(rows[side] == _NEW)}
        is_untrained = np.isin(rows[side], [_NEW, *model.untrained.get(side, ())])
        untrained[side] = np.flatnonzero(is_untrained).tolist()

    def weight(name: str) -> np.ndarray:
        values = model.weight(name, shapes[name])
        if name not in side_of:
            return values
        moved = values[rows[side_of[name]]]
        for index, blend in blends[side_of[name]].items():
            related, unrelated = (values[ids].mean(0, np.float64) for ids in blend)
            moved[index] = (1 - _UNRELATED_SHARE) * related + _UNRELATED_SHARE * unrelated
        return moved

    weights = LazyTensors(shapes, weight)
    moved = ModelInMemory(model.path, model.architecture, codec, weights, model.step)
    moved.hub_name = model.hub_name
    moved.untrained = untrained if any(untrained.values()) else {}
    return moved


def _old_ids(old: Tokenizer, new: Tokenizer) -> np.ndarray:
    """[new vocabulary]: each token's old id, or `_NEW`."""
    before, after = old.tokens(), new.tokens()
    known = {token: index for index, token in enumerate(before)}
    rows = np.array([known.get(token, _NEW) for token in after])
    if after[: len(before)] == before:  # a token that is listed twice keeps both rows
        rows[: len(before)] = np.arange(len(before))
    for role in ("start_id", "end_id", "unknown_id"):  # whatever they are called
        rows[getattr(new, role)] = getattr(old, role)
    return rows


def _id_mover(old: Tokenizer, new: Tokenizer) -> Callable[[Ids], Ids]:
    """Moves a prefix to the new vocabulary: the same tokens if it has them, else the same text."""
    old_ids = _old_ids(old, new).tolist()

    def move(ids: Ids) -> Ids:
        if all(index in old_ids for index in ids):
            return tuple(map(old_ids.index, ids))
        if tag := next(filter(TAG.fullmatch, old.ids_to_tokens(ids)), None):
            raise UserError(f"the new vocabulary lacks the prefix {tag}; pass --add_tokens {tag}")
        return tuple(new.encode([old.decode(ids)])[0])

    return move


def _extended(tokenizer: Tokenizer, added: Sequence[str]) -> Tokenizer:
    known = set(tokenizer.tokens())
    new = [token for token in dict.fromkeys(added) if token not in known]
    # A known character may yet be normalised away, or be only the other side's in Marian.
    pieces = [token for token in dict.fromkeys(added) if token not in known or len(token) == 1]
    if not pieces:
        return tokenizer
    if isinstance(tokenizer, Words):
        return Words(tokenizer.splitter, [*tokenizer.vocabulary, *new])
    if isinstance(tokenizer, Subwords):
        return Subwords(with_pieces(tokenizer.model, pieces))
    assert isinstance(tokenizer, Pieces)
    model, vocabulary = tokenizer.model, [*tokenizer.vocabulary, *new]
    text_pieces = [token for token in pieces if not TAG.fullmatch(token)]
    if tokenizer.is_json:
        model = with_new_tokens(model, vocabulary, tokenizer.size, pieces)
    elif text_pieces:
        model = with_pieces(model, text_pieces)
    return replace(tokenizer, model=model, vocabulary=vocabulary)


class _Blender:
    """A new row is a weighted mean of old ones. So its logit is a mean, and never the largest."""

    def __init__(self, old: Tokenizer) -> None:
        self._old, self._tokens = old, old.tokens()
        self._ids = {token: index for index, token in enumerate(self._tokens) if is_text(token)}
        self._text_ids = list(self._ids.values())
        self._by_category: dict[str, list[int]] = {}
        for token, index in self._ids.items():
            if len(token) == 1:
                self._by_category.setdefault(unicodedata.category(token), []).append(index)

    def blend(self, token: str) -> tuple[list[int], list[int]]:
        """The old ids of related tokens, and of two unrelated ones."""
        chance = random.Random(token)  # its `random` is the same in every version of Python
        unrelated = [self._text_ids[int(chance.random() * len(self._text_ids))] for _ in range(2)]
        return self._related(token) or self._text_ids, unrelated

    def _related(self, token: str) -> list[int]:
        """For a tag, the other tags. For a word, the pieces that spelled it. For a character that
        had none, its other case and its base letter, or else its Unicode category."""
        if TAG.fullmatch(token):
            return [index for index, other in enumerate(self._tokens) if TAG.fullmatch(other)]
        text = token.replace(SPACE_MARK, " ").strip(" ")
        if len(text) != 1:
            return self._spelling(text)
        relatives = text.swapcase() + unicodedata.normalize("NFD", text)[0]
        relatives = _MARKER_RELATIVES.get(text, relatives)
        known = [self._ids[character] for character in relatives if character in self._ids]
        if text in _MARKER_RELATIVES or text == SYNTHETIC_TAG:
            return known
        known = known or self._by_category.get(unicodedata.category(text), [])
        # A model that met the character in training has learned to expect `<unk>` in its place.
        half_unknown = known + [self._old.unknown_id] * max(len(known), 1)
        return self._spelling(text) or half_unknown

    def _spelling(self, text: str) -> list[int]:
        ids = self._old.encode([text])[0]
        known = [i for i in ids if i != self._old.unknown_id and self._tokens[i] != SPACE_MARK]
        return known if len(text) > 1 or self._old.unknown_id not in ids else []
