"""Sizes a micro-batch for each shape of row, so that little is spent on rows that fill one up."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nmt.batching.batch import RowShape
from nmt.batching.shapes import row_cost
from nmt.batching.shards import assign_ranks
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
    counts, shares = _usual_rows(stream, workers)
    sizes = np.arange(1, rows + 1)
    # [shape, size]: the number of micro-batches, and their cost with a price for each call.
    calls = np.array([(-(-of_shape[:, None] // sizes)).mean(0) for of_shape in counts.T])
    per_row = np.array([row_cost(shape) for shape in shapes])[:, None]
    costs = calls * (sizes * per_row + max(2, rows / 16) * per_row[0])

    # [shape, the first shape's size]: the most rows that fit in as much memory.
    needs = np.array([memory.training_row(layout, shape, recompute, frozen) for shape in shapes])
    limits = np.maximum(sizes * needs[0] // needs[:, None], 1)
    # Choose the first shape's size so that all shapes together cost least.
    least_costs = np.take_along_axis(np.minimum.accumulate(costs, 1), limits - 1, 1)
    first = int((costs[0] + least_costs[1:].sum(0)).argmin())
    chosen = [first, *(int(costs[n, : limits[n, first]].argmin()) for n in range(1, len(shapes)))]
    return tuple(
        MicroBatch(shapes[n], index + 1, float(shares[n]), float(calls[n, index]))
        for n, index in enumerate(chosen)
    )


def _usual_rows(stream: UpdateStream, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows in each worker's shard of each sampled update, [shards, shapes], and each
    shape's share of the target tokens, [shapes]."""
    kinds, counts = len(stream.shapes), []
    tokens = np.zeros(kinds)
    for update in stream.sample:
        shape_indices = update.shape_indices
        ranks = assign_ranks(shape_indices, stream, workers)
        counts.append(np.bincount(ranks * kinds + shape_indices, minlength=workers * kinds))
        _, targets = update.packed.lengths
        tokens += np.bincount(shape_indices, targets, kinds)
    return np.reshape(counts, (-1, kinds)), tokens / tokens.sum()
