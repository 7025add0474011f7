"""What is made of the aligning head's attention, whichever engine ran the model.

`attention` is [target tokens, source tokens], without prefixes, starts and ends.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nmt.inference.lines import decode_line
from nmt.tokens.codec import Codec
from nmt.tokens.units import unit_name, words_of


class Attended(NamedTuple):
    """A hypothesis of an export's."""

    score: float
    ids: list[int]
    attention: np.ndarray | None = None


def without_frames(
    attention: np.ndarray, codec: Codec, source: Sequence[int], target: Sequence[int]
) -> np.ndarray:
    """From the attention of framed sentences, the part for these tokens."""
    rows = attention[len(codec.target_prefix) :][: len(target)]
    return rows[:, list(codec.source_places(source))]


def with_unknowns_replaced(
    ids: Sequence[int], attention: np.ndarray | None, line: str, codec: Codec
) -> Sequence[int | str]:
    """Each unknown token gives way to the text of the source token that it attends to most."""
    if attention is None or (unknown := codec.target.unknown_id) not in ids:
        return ids
    texts = codec.source.texts_of(codec.markup_in_use.source(line.strip()))
    return [
        texts[row.argmax()] if token == unknown else token
        for token, row in zip(ids, attention, strict=True)
    ]


def output_bounds(tokens: Sequence[int | str], codec: Codec) -> Sequence[int]:
    """`Units.bounds` for a translation, whose tokens may not be those that its text would get."""
    if unit_name(codec.target) == "tokens":
        return range(len(tokens) + 1)
    counts = [len(words_of(decode_line(tokens[:end], codec))) for end in range(len(tokens) + 1)]
    # The first bytes of a character can look like a word, and turn out to be a space.
    begun = np.minimum.accumulate(counts[::-1])[::-1]
    starts = (np.searchsorted(begun, np.arange(counts[-1]), "right") - 1).tolist()
    # A token that is only a space is the start of the next word.
    for word, start in enumerate(starts):
        while start and not words_of(decode_line(tokens[:start], codec)[-1:]):
            starts[word] = start = start - 1
    return [*starts, len(tokens)]


def by_unit(
    attention: np.ndarray, source_bounds: Sequence[int], target_bounds: Sequence[int]
) -> np.ndarray:
    """A source word gets the sum of its tokens, and a target word their mean. Rows sum to 1."""

    def sums(values: np.ndarray, bounds: Sequence[int]) -> np.ndarray:
        parts = [values[start:stop].sum(0) for start, stop in pairwise(bounds)]
        return np.reshape(parts, (len(parts), values.shape[1]))

    def normalised(rows: np.ndarray) -> np.ndarray:
        return rows / np.maximum(rows.sum(1, keepdims=True), np.finfo(np.float64).tiny)

    by_token = normalised(sums(attention.T.astype(np.float64), source_bounds).T)
    return normalised(sums(by_token, target_bounds))


def formatted(alignment: np.ndarray, kind: str) -> str:
    """As OpenNMT-tf prints it. A word that the model never saw, being cut off, has no link."""
    if kind == "hard":
        return " ".join(f"{row.argmax()}-{n}" for n, row in enumerate(alignment) if row.any())
    return " ; ".join(" ".join(f"{share:.6f}" for share in row) for row in alignment if len(row))
