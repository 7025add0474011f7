"""Moves a model to another vocabulary. Rows follow their tokens.

`extended_codec` changes the tokenizers, and `moved_to` the weights. `updated_model` does both for
`update_vocab`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nmt.checkpoints.stored_model import ModelInMemory, StoredModel
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.console import log
from nmt.errors import UserError
from nmt.interop.new_rows import Blender
from nmt.interop.tokenizer_files import with_new_tokens
from nmt.tokens.codec import SIDES, Codec, Ids, TrainedDirection
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.storage import read_file
from nmt.tokens.subwords import Subwords, with_pieces
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.words import Words, read_vocabulary

_NEW = -1  # in place of an old id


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
    layout, shapes = model.layout, model.layout.shapes
    side_of = dict.fromkeys((layout.output_matrix, "decoder/output/bias"), "target")
    side_of |= {layout.embedding(side): side for side in SIDES}
    rows, blends, untrained = {}, {}, {}
    for side in SIDES:
        old, new = getattr(model.codec, side), getattr(codec, side)
        rows[side] = _old_ids(old, new)
        blender, tokens = Blender(old), new.tokens()
        blends[side] = {i: blender.blend(tokens[i]) for i in np.flatnonzero(rows[side] == _NEW)}
        is_untrained = np.isin(rows[side], [_NEW, *model.untrained.get(side, ())])
        untrained[side] = np.flatnonzero(is_untrained).tolist()

    def weight(name: str) -> np.ndarray:
        values = model.weight(name, shapes[name])
        if name not in side_of:
            return values
        moved = values[rows[side_of[name]]]
        for index, blend in blends[side_of[name]].items():
            moved[index] = blend.of(values)
        return moved

    weights = LazyTensors(shapes, weight)
    moved = ModelInMemory(
        model.path, model.architecture, codec, weights, model.step, model.hub_name
    )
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
