"""Moves a model to another vocabulary. Rows follow their tokens."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nmt.checkpoints.stored_model import ModelInMemory, StoredModel
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.console import log
from nmt.errors import UserError
from nmt.interop.new_rows import Blender
from nmt.interop.tokenizer_files import _with_new_tokens
from nmt.tokens.codec import Codec
from nmt.tokens.codec_builder import SIDES, read_file
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.subwords import Subwords, with_pieces
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.words import Words, read_vocabulary


def updated_model(
    model: StoredModel, source_file: str | None, target_file: str | None, added: Sequence[str]
) -> StoredModel:
    """Takes each side's new vocabulary, where one is given, and then adds tokens to both."""
    old = model.codec
    if model.architecture.has_one_vocabulary:
        source_file, target_file = source_file or target_file, target_file or source_file
    source = _extended(_replaced(old.source, source_file), added)
    target = source
    if old.source is not old.target or source_file != target_file:
        target = _extended(_replaced(old.target, target_file), added)
    if model.architecture.has_one_vocabulary and source.tokens() != target.tokens():
        raise UserError("the model shares its embeddings, so both sides need the same vocabulary")
    if isinstance(target, Subwords):  # another SentencePiece model lacks them
        is_joint, markers = source is target, old.markup.markers
        source = _extended(source, markers)
        target = source if is_joint else _extended(target, markers)
    updated = moved_to(model, _reframed(old, source, target))
    for side in SIDES:
        rows = _old_rows(getattr(old, side), getattr(updated.codec, side))
        kept = len(set(rows.tolist()) - {-1})
        counts = (f"{n:,}" for n in (kept, (rows < 0).sum(), getattr(old, side).size - kept))
        log.info("%s vocabulary: %s tokens kept, %s new, %s dropped", side.title(), *counts)
    return updated


def extended_codec(codec: Codec, added: Sequence[str]) -> Codec:
    source = _extended(codec.source, added)
    target = source if codec.source is codec.target else _extended(codec.target, added)
    return _reframed(codec, source, target)


def moved_to(model: StoredModel, codec: Codec) -> StoredModel:
    """Each weight is read when it is asked for."""
    layout, shapes = model.layout, model.layout.shapes
    sides = dict.fromkeys((layout.output_matrix, "decoder/output/bias"), "target")
    sides |= {layout.embedding(side): side for side in SIDES}
    rows, blends, untrained = {}, {}, {}
    for side in SIDES:
        old, new = getattr(model.codec, side), getattr(codec, side)
        rows[side], blender, tokens = _old_rows(old, new), Blender(old), new.tokens()
        blends[side] = {i: blender.blend(tokens[i]) for i in np.flatnonzero(rows[side] < 0)}
        is_untrained = np.isin(rows[side], [-1, *model.untrained.get(side, ())])
        untrained[side] = np.flatnonzero(is_untrained).tolist()

    def weight(name: str) -> np.ndarray:
        values = model.weight(name, shapes[name])
        if name not in sides:
            return values
        moved = values[rows[sides[name]]]
        for index, blend in blends[sides[name]].items():
            moved[index] = blend.of(values)
        return moved

    weights = LazyTensors(shapes, weight)
    moved = ModelInMemory(
        model.path, model.architecture, codec, weights, model.step, model.hub_name
    )
    moved.untrained = untrained if any(untrained.values()) else {}
    return moved


def _old_rows(old: Tokenizer, new: Tokenizer) -> np.ndarray:
    """For each new id the old one, or -1."""
    before, after = old.tokens(), new.tokens()
    known = {token: index for index, token in enumerate(before)}
    rows = np.array([known.get(token, -1) for token in after])
    if after[: len(before)] == before:  # a token that is listed twice keeps both rows
        rows[: len(before)] = np.arange(len(before))
    for role in ("start_id", "end_id", "unknown_id"):  # whatever they are called
        rows[getattr(new, role)] = getattr(old, role)
    return rows


def _reframed(old: Codec, source: Tokenizer, target: Tokenizer) -> Codec:
    rows = {"source": _old_rows(old.source, source), "target": _old_rows(old.target, target)}

    def followed(ids: Sequence[int], side: str) -> tuple[int, ...]:
        places = [np.flatnonzero(rows[side] == index) for index in ids]
        if not all(map(len, places)):  # spelled anew, in the new pieces
            new, before = source if side == "source" else target, getattr(old, side)
            for tag in filter(TAG.fullmatch, (before.tokens()[index] for index in ids)):
                raise UserError(
                    f"the new vocabulary lacks the prefix {tag}; pass --add_tokens {tag}"
                )
            return tuple(new.encode([before.decode(ids)])[0])
        return tuple(int(place[0]) for place in places)

    is_hub = isinstance(source, Pieces) and isinstance(target, Pieces)
    return Codec(
        source,
        target,
        followed(old.source_start, "source"),
        followed(old.source_end, "source"),
        followed(old.source_prefix, "source"),
        followed(old.target_prefix, "target"),
        old.hub_files if is_hub else {},
        old.tags_last and is_hub,
        old.markup,
        tuple(
            known._replace(
                source_prefix=followed(known.source_prefix, "source"),
                target_prefix=followed(known.target_prefix, "target"),
            )
            for known in old.directions
        ),
        old.unlearned if is_hub else "",
        old.lexicons,
    )


def _replaced(tokenizer: Tokenizer, path: str | None) -> Tokenizer:
    if path is None:
        return tokenizer
    if isinstance(tokenizer, Words):
        return Words(tokenizer.splitter, read_vocabulary(path))
    return Subwords(read_file(path), path)


def _extended(tokenizer: Tokenizer, added: Sequence[str]) -> Tokenizer:
    known = set(tokenizer.tokens())
    new = [token for token in dict.fromkeys(added) if token not in known]
    # A known character may yet be normalised away, or be only the other side's in Marian.
    pieces = [token for token in dict.fromkeys(added) if token in new or len(token) == 1]
    if not pieces:
        return tokenizer
    if isinstance(tokenizer, Words):
        return Words(tokenizer.splitter, [*tokenizer.vocabulary, *new])
    if isinstance(tokenizer, Pieces):
        model, vocabulary = tokenizer.model, [*tokenizer.vocabulary, *new]
        if tokenizer.is_json:
            model = _with_new_tokens(model, vocabulary, tokenizer.size, pieces)
        elif text := [token for token in pieces if not TAG.fullmatch(token)]:
            model = with_pieces(model, text)
        return replace(tokenizer, model=model, vocabulary=vocabulary)
    assert isinstance(tokenizer, Subwords)
    return Subwords(with_pieces(tokenizer.model, pieces))
