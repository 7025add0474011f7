"""Sizes a micro-batch for each shape of row, so that little is spent on rows that fill one up."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nmt.batching.batch import RowShape
from nmt.batching.packing import shortest_shapes
from nmt.batching.shapes import row_cost
from nmt.batching.shards import ranks_of
from nmt.batching.updates import UpdateStream
from nmt.model import memory
from nmt.model.layout import Layout


class MicroBatch(NamedTuple):
    shape: RowShape
    rows: int
    share: float  # of the target tokens; 0 for a shape too rare for a sample of updates to show
    per_update: float  # how many a worker runs, on average


def micro_batches(
    stream: UpdateStream,
    layout: Layout,
    recompute: bool,
    frozen: Collection[str],
    rows: int,
    workers: int = 1,
) -> tuple[MicroBatch, ...]:
    """One for each of `stream.shapes`. The first has at most `rows`, and that many if it is alone.

    No other needs more memory than the first, unless it has a single row.
    """
    shapes = stream.shapes
    if len(shapes) == 1:
        count = -(-stream.rows_per_update // (workers * rows))
        return (MicroBatch(stream.shape, rows, 1.0, count),)
    counts, shares = _usual_shares(stream, workers)
    sizes = np.arange(1, rows + 1)
    # [shape, size]: the number of micro-batches, and their cost with a price for each call.
    calls = np.array([(-(-of_shape[:, None] // sizes)).mean(0) for of_shape in counts.T])
    per_row = np.array([row_cost(shape) for shape in shapes])[:, None]
    costs = calls * (sizes * per_row + max(2, rows / 16) * per_row[0])

    # [shape, the first shape's size]: the most rows that fit in as much memory.
    needs = np.array([memory.training_row(layout, shape, recompute, frozen) for shape in shapes])
    limits = np.maximum(sizes * needs[0] // needs[:, None], 1)
    others = np.take_along_axis(np.minimum.accumulate(costs, 1), limits - 1, 1)[1:]
    first = int((costs[0] + others.sum(0)).argmin())
    chosen = [first, *(int(costs[n, : limits[n, first]].argmin()) for n in range(1, len(shapes)))]
    return tuple(
        MicroBatch(shapes[n], index + 1, float(shares[n]), float(calls[n, index]))
        for n, index in enumerate(chosen)
    )


def _usual_shares(stream: UpdateStream, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows [a worker's share of a sampled update, shape], and each shape's share of the tokens."""
    kinds, counts = len(stream.shapes), []
    tokens = np.zeros(kinds)
    for draft in stream._sample:
        shapes = shortest_shapes(*draft._lengths(), stream.shapes)
        ranks = ranks_of(shapes, stream, workers)
        counts.append(np.bincount(ranks * kinds + shapes, minlength=workers * kinds))
        tokens += np.bincount(shapes, draft._lengths()[1], kinds)
    return np.reshape(counts, (-1, kinds)), tokens / tokens.sum()
