"""Chooses the shapes of a run's rows. Each is a compiled program of its own, so there are few."""

from fractions import Fraction
from itertools import combinations

import numpy as np

from nmt.batching.batch import RowShape
from nmt.batching.mixture import Mixture
from nmt.batching.packing import row_shape, shortest_shapes

_MOST_SHAPES = 3
_LENGTHS = [length << doublings for doublings in range(10) for length in (64, 96)]
_SAMPLED_PAIRS = 2**14  # of each corpus
_ATTENTION_LENGTH = 512  # of a row in which attention costs as much as all else, in a small model
_PRICE_OF_A_SHAPE = Fraction(104, 100)  # for its compiling, and its micro-batches' spare rows


def row_cost(shape: RowShape) -> int:
    """Relative, and the same for any model, since the updates must be."""
    return shape.target * (_ATTENTION_LENGTH + shape.target)


def choose_shapes(mixture: Mixture) -> tuple[RowShape, ...]:
    """Those that cost least on a sample of the pairs. The last holds the longest pair."""
    longest, mean = mixture.row_shape, mixture.mean_length("target")
    ratio = mixture.mean_length("source") / mean
    # A row that is short for its sentences would be left half empty.
    shorter = [row_shape(0, n, ratio) for n in _LENGTHS if 2 * mean <= n < longest.target]
    if not shorter:
        return (longest,)
    all_shapes, tallies = [*shorter, longest], []
    for corpus in mixture.corpora:
        count = min(len(corpus), _SAMPLED_PAIRS)
        entries = corpus._index.take(np.arange(count) * len(corpus) // count)
        needs = shortest_shapes(entries["source"], entries["target"], all_shapes)
        tokens = np.bincount(needs, entries["target"], len(all_shapes))
        tallies.append([Fraction(int(total), count) for total in tokens])
    shares = np.array(mixture.shares) @ np.array(tallies)  # of tokens, by the shape that they need

    def cost(shapes: tuple[RowShape, ...]) -> Fraction:
        total = Fraction()
        for needed, share in zip(all_shapes, shares, strict=True):
            shape = next(shape for shape in shapes if shape.target >= needed.target)
            total += share * Fraction(row_cost(shape), shape.target)
        return total * _PRICE_OF_A_SHAPE ** len(shapes)

    choices = ((*some, longest) for n in range(_MOST_SHAPES) for some in combinations(shorter, n))
    return min(choices, key=cost)


def spread_evenly(order: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Merges each shape's rows, in their `order`, so that all updates get about as many of it."""
    places, shapes = np.empty(len(order), np.int64), shapes[order]
    for shape in np.flatnonzero(np.bincount(shapes)):
        rows = np.flatnonzero(shapes == shape)
        # The first stays about where the shuffle put it, or a lone row would always lead.
        places[rows] = (np.arange(len(rows)) * len(order) + rows[0] * len(rows)) // len(rows)
    return order[np.argsort(places % len(order), kind="stable")]
