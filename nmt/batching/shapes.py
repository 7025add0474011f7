"""Chooses the shapes of a run's rows. Each is a compiled program of its own, so there are few.

Shapes decide the updates and the dropout masks, so they depend on the data alone. Only the number
of rows in a micro-batch follows the model and the device.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations

import numpy as np

from nmt.batching.batch import RowShape
from nmt.batching.mixture import Mixture, row_shape
from nmt.batching.tokenized_corpus import Corpus

_MOST_SHAPES = 3
_LENGTHS = [length << doublings for doublings in range(10) for length in (64, 96)]
_SAMPLED_PAIRS = 2**14  # of each corpus
_ATTENTION_LENGTH = 512  # of a row in which attention costs as much as all else, in a small model
_PRICE_OF_A_SHAPE = Fraction(104, 100)  # for its compiling, and its micro-batches' spare rows


def shortest_shapes(
    sources: np.ndarray, targets: np.ndarray, shapes: Sequence[RowShape]
) -> np.ndarray:
    """For each pair or row of these lengths, the index of the first shape that holds it."""
    indices = np.zeros(len(sources), np.int64)
    for shape in shapes[:-1]:
        indices += (sources > shape.source) | (targets > shape.target)
    return indices


def row_cost(shape: RowShape) -> int:
    """The relative time that a row takes. It is the same for any model, as the updates must be."""
    return shape.target * (_ATTENTION_LENGTH + shape.target)


def choose_shapes(mixture: Mixture) -> tuple[RowShape, ...]:
    """Returns the shapes that cost least on a sample of the pairs. The last holds the longest."""
    longest = mixture.row_shape
    mean_source, mean_target = mixture.mean_length("source"), mixture.mean_length("target")
    # A row that is short for its sentences would be left half empty.
    lengths = [length for length in _LENGTHS if 2 * mean_target <= length < longest.target]
    shorter = [row_shape(0, length, mean_source / mean_target) for length in lengths]
    if not shorter:
        return (longest,)
    candidates = [*shorter, longest]
    by_corpus = [_tokens_by_shape(corpus, candidates) for corpus in mixture.corpora]
    tokens_by_shape = np.array(mixture.shares) @ np.array(by_corpus)

    def cost(shapes: tuple[RowShape, ...]) -> Fraction:
        total = Fraction()
        for needed, tokens in zip(candidates, tokens_by_shape, strict=True):
            shape = next(shape for shape in shapes if shape.target >= needed.target)
            total += tokens * Fraction(row_cost(shape), shape.target)
        return total * _PRICE_OF_A_SHAPE ** len(shapes)

    choices = ((*some, longest) for n in range(_MOST_SHAPES) for some in combinations(shorter, n))
    return min(choices, key=cost)


def _tokens_by_shape(corpus: Corpus, shapes: Sequence[RowShape]) -> list[Fraction]:
    """Target tokens per pair, by the shape that their pair needs. Fractions round nowhere."""
    pairs = corpus.sample(_SAMPLED_PAIRS)
    needs = shortest_shapes(pairs.sources, pairs.targets, shapes)
    totals = np.bincount(needs, pairs.targets, len(shapes))
    return [Fraction(int(total), len(pairs)) for total in totals]
