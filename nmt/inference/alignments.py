"""Makes word alignments of the alignment head's attention, and replaces unknown words by it.

`attention` is [target tokens, source tokens], without prefixes, starts and ends. Units and their
bounds are those of `nmt.tokens.units`.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from nmt.config.schema import Batching
from nmt.inference.engines.base import Engine, IdPair, Ids
from nmt.tokens.codec import Codec
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.units import Units, unit_name, words_of

# Hard: (source, target) links. Soft: [target units, source units], in which each row sums to 1.
Alignment = list[tuple[int, int]] | np.ndarray
_NOT_LETTERS = re.compile(r"<[^<>]*>|^[^<>]*>|\W")  # tags, the end of one, and punctuation


class Block(NamedTuple):
    """The soft alignment of one sentence, between the units that the model saw and wrote."""

    sources: list[str]
    targets: list[str]
    shares: np.ndarray  # [target units, source units]


def decoded(tokens: Sequence[int | str], codec: Codec) -> str:
    # Bytes can spell a line break, which would shift every later line.
    return " ".join(codec.target.decode(tokens).replace("\0", "").splitlines())


def attention_of(
    pairs: Sequence[IdPair], engine: Engine, codec: Codec, batching: Batching
) -> list[np.ndarray]:
    """The engine never sees an empty side."""
    filled = [(source, target) for source, target in pairs if source and target]
    # A saved_model has no `attention`, but its search gives all that is needed.
    found = iter(engine.attention(filled, codec, batching) if filled else ())
    shapes = [(len(target), len(source)) for source, target in pairs]
    return [next(found) if all(shape) else np.zeros(shape) for shape in shapes]


def with_unknowns_replaced(
    ids: Sequence[int], attention: np.ndarray, source: str, codec: Codec
) -> Sequence[int | str]:
    """Replaces each unknown token with the text of the source token that it attends to most."""
    unknown = codec.target.unknown_id
    if unknown not in ids:
        return ids
    texts = codec.source.texts_of(source)
    return [
        texts[row.argmax()] if token == unknown else token
        for token, row in zip(ids, attention, strict=True)
    ]


def output_bounds(tokens: Sequence[int | str], codec: Codec) -> Sequence[int]:
    """`Units.bounds` for a translation, whose tokens may not be those that its text would get."""
    if unit_name(codec.target) == "tokens":
        return range(len(tokens) + 1)
    counts = [len(words_of(decoded(tokens[:end], codec))) for end in range(len(tokens) + 1)]
    # The first bytes of a character can look like a word, and turn out to be a space.
    begun = np.minimum.accumulate(counts[::-1])[::-1]
    starts = (np.searchsorted(begun, np.arange(counts[-1]), "right") - 1).tolist()
    for word, start in enumerate(starts):
        # A token that is only a space is the start of the next word.
        while start and not words_of(decoded(tokens[:start], codec)[-1:]):
            start -= 1
        starts[word] = start
    return [*starts, len(tokens)]


def of_output(
    source: str, ids: Ids, tokens: Sequence[int | str], attention: np.ndarray | None, codec: Codec
) -> Block:
    assert attention is not None
    if unit_name(codec.target) == "tokens":
        targets = [codec.target.decode([token]) for token in tokens]
    else:
        targets = words_of(decoded(tokens, codec))
    bounds = Units(codec.source).bounds(source, ids), output_bounds(tokens, codec)
    return Block(_units(source, codec.source), targets, by_units(attention, *bounds))


def of_pair(texts: tuple[str, str], ids: IdPair, attention: np.ndarray, codec: Codec) -> Block:
    sides = list(zip((codec.source, codec.target), texts, ids, strict=True))
    sources, targets = (_units(text, tokenizer) for tokenizer, text, _ in sides)
    bounds = [Units(tokenizer).bounds(text, own) for tokenizer, text, own in sides]
    return Block(sources, targets, by_units(attention, *bounds))


def by_units(
    attention: np.ndarray, source_bounds: Sequence[int], target_bounds: Sequence[int]
) -> np.ndarray:
    """A source unit gets the sum of its tokens' attention, and a target unit their mean."""
    by_token = _normalised(_summed_rows(attention.T.astype(np.float64), source_bounds).T)
    return _normalised(_summed_rows(by_token, target_bounds))


def joined(
    kind: str, blocks: Sequence[Block], source: str, target: str | None, codec: Codec
) -> Alignment:
    """A line's alignment, from those of its sentences. With no `target`, its units are theirs.

    A unit that the model never saw or wrote, such as an emoji, has no link.
    """
    seen, written = ([unit for block in blocks for unit in block[side]] for side in (0, 1))
    sources = _units(source, codec.source)
    targets = written if target is None else _units(target, codec.target)
    columns, rows = _matched(seen, sources), _matched(written, targets)
    links = []  # for each target unit: its number, its sources' numbers, and their shares
    for block in blocks:
        height, width = block.shares.shape
        own = columns[:width]
        for row, shares in zip(rows[:height], _normalised(block.shares[:, own >= 0]), strict=True):
            if row >= 0 and shares.any():
                links.append((int(row), own[own >= 0], shares))
        rows, columns = rows[len(block.targets) :], columns[len(block.sources) :]
    if kind == "hard":
        return [(int(numbers[shares.argmax()]), row) for row, numbers, shares in links]
    soft = np.zeros((len(targets), len(sources)))
    for row, numbers, shares in links:
        soft[row, numbers] = shares
    return soft


def formatted(alignment: Alignment) -> str:
    """As OpenNMT-tf prints it."""
    if isinstance(alignment, list):
        return " ".join(f"{source}-{target}" for source, target in alignment)
    return " ; ".join(" ".join(f"{share:.6f}" for share in row) for row in alignment if len(row))


def _units(text: str, tokenizer: Tokenizer) -> list[str]:
    return tokenizer.texts_of(text) if unit_name(tokenizer) == "tokens" else words_of(text)


def _matched(own: list[str], others: list[str]) -> np.ndarray:
    """For each of `own`, the index of the unit that is in its place in `others`, or -1."""
    indices = np.full(len(own), -1)
    bare = ([_NOT_LETTERS.sub("", unit).casefold() for unit in units] for units in (own, others))
    for edit in Levenshtein.opcodes(*bare):
        if edit.tag in ("equal", "replace"):
            indices[edit.src_start : edit.src_end] = range(edit.dest_start, edit.dest_end)
    return indices


def _summed_rows(values: np.ndarray, bounds: Sequence[int]) -> np.ndarray:
    """[tokens, columns] -> [units, columns]."""
    sums = [values[start:stop].sum(0) for start, stop in pairwise(bounds)]
    return np.reshape(sums, (len(sums), values.shape[1]))


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(rows.sum(1, keepdims=True), np.finfo(np.float64).tiny)
