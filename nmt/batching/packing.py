"""Packs pairs into rows, so that little of a batch is padding."""

import math
from collections.abc import Sequence

import numpy as np

from nmt.batching.batch import RowShape
from nmt.batching.spans import Spans

_SHORTEST_ROW = 64


def row_shape(longest_source: int, longest_target: int, source_per_target: float) -> RowShape:
    """Rows hold the longest pair, and their two sides fill up at the same pace."""
    ratio = min(max(source_per_target, 0.25), 4)
    target = max(_SHORTEST_ROW, longest_target, min(longest_source / ratio, longest_source * 1.25))
    target = 8 * math.ceil(target / 8)
    return RowShape(4 * math.ceil(max(longest_source, target * ratio) / 4), target)


def _bounds_in_order(pairs: Spans, shapes: Sequence[RowShape]) -> list[int]:
    """Where rows begin and end. One grows to a longer shape only for a pair that needs it."""
    sides = pairs.sources, pairs.targets
    totals = [np.append(0, lengths.cumsum()) for lengths in sides]
    needs, ends = np.append(shortest_shapes(*sides, shapes), -1), np.arange(len(pairs))
    for number, shape in enumerate(shapes):
        reaches = (t.searchsorted(t[:-1] + n, "right") for t, n in zip(totals, shape, strict=True))
        ends = np.where(needs[ends] == number, np.minimum(*reaches) - 1, ends)
    bounds, end_from = [0], np.maximum(ends, np.arange(len(pairs)) + 1).tolist()
    while bounds[-1] < len(end_from):
        bounds.append(end_from[bounds[-1]])
    return bounds


def shortest_shapes(
    sources: np.ndarray, targets: np.ndarray, shapes: Sequence[RowShape]
) -> np.ndarray:
    """For each pair or row of these lengths, the number of the first shape that holds it."""
    numbers = np.zeros(len(sources), np.int64)
    for shape in shapes[:-1]:
        numbers += (sources > shape.source) | (targets > shape.target)
    return numbers
