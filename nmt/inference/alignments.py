"""Makes word alignments of the alignment head's attention, and replaces unknown words by it.

`attention` is [target tokens, source tokens], without prefixes, starts and ends. Units and their
bounds are those of `nmt.tokens.units`.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nmt.inference.lines import decoded
from nmt.tokens.codec import Codec
from nmt.tokens.units import unit_name, words_of

# Hard: (source, target) links. Soft: [target units, source units], in which each row sums to 1.
Alignment = list[tuple[int, int]] | np.ndarray


def with_unknowns_replaced(
    ids: Sequence[int], attention: np.ndarray, source: str, codec: Codec
) -> Sequence[int | str]:
    """Replaces each unknown token with the text of the source token that it attends to most."""
    unknown = codec.target.unknown_id
    if unknown not in ids:
        return ids
    texts = codec.source.texts_of(codec.markup_in_use.source(source))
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


def aligned(
    kind: str, attention: np.ndarray, source_bounds: Sequence[int], target_bounds: Sequence[int]
) -> Alignment:
    """A source unit gets the sum of its tokens' attention, and a target unit their mean.

    In a `hard` alignment, a unit that the model never saw, being cut off, has no link.
    """
    by_token = _normalised(_summed_rows(attention.T.astype(np.float64), source_bounds).T)
    shares = _normalised(_summed_rows(by_token, target_bounds))
    if kind == "soft":
        return shares
    return [(int(row.argmax()), target) for target, row in enumerate(shares) if row.any()]


def formatted(alignment: Alignment) -> str:
    """As OpenNMT-tf prints it."""
    if isinstance(alignment, list):
        return " ".join(f"{source}-{target}" for source, target in alignment)
    return " ; ".join(" ".join(f"{share:.6f}" for share in row) for row in alignment if len(row))


def _summed_rows(values: np.ndarray, bounds: Sequence[int]) -> np.ndarray:
    """[tokens, columns] -> [units, columns]."""
    sums = [values[start:stop].sum(0) for start, stop in pairwise(bounds)]
    return np.reshape(sums, (len(sums), values.shape[1]))


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(rows.sum(1, keepdims=True), np.finfo(np.float64).tiny)
