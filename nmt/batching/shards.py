"""Deals an update's rows to the workers. Each worker works out the same deal by itself."""

from typing import NamedTuple

import numpy as np

from nmt.batching.packing import shortest_shapes
from nmt.batching.planned_update import PlannedUpdate
from nmt.batching.shapes import row_cost
from nmt.batching.updates import Update, UpdateStream


class WorkerShard(NamedTuple):
    whole: Update | PlannedUpdate
    ranks: np.ndarray  # each row's worker
    own: dict[int, Update]  # one worker's rows, by the number of their shape


def deal(
    update: Update | PlannedUpdate, stream: UpdateStream, rank: int, workers: int, unit: int = 1
) -> WorkerShard:
    """Builds that worker's rows alone. Rows of a single shape go out in runs of `unit`."""
    shapes, own = shortest_shapes(*update._lengths(), stream.shapes), {}
    ranks = ranks_of(shapes, stream, workers, unit)
    for number, shape in enumerate(stream.shapes):
        if len(rows := np.flatnonzero((ranks == rank) & (shapes == number))):
            batch = update.part(rows)._in_shape(shape)
            own[number] = Update(batch, update.next_cursor, update.passes)
    return WorkerShard(update, ranks, own)


def ranks_of(shapes: np.ndarray, stream: UpdateStream, workers: int, unit: int = 1) -> np.ndarray:
    """Longest first, each row goes to the worker that has least to do."""
    if len(stream.shapes) == 1 or workers == 1:
        return np.arange(len(shapes)) // unit * workers // -(-len(shapes) // unit)
    ranks, loads = np.empty(len(shapes), np.int64), np.zeros(workers, np.int64)
    for number, shape in reversed(list(enumerate(stream.shapes))):
        rows = np.flatnonzero(shapes == number)
        # A row more than an even share could cost a whole micro-batch.
        most = -(-max(len(rows), 0 if number else stream.rows_per_update) // workers)
        offers = loads + row_cost(shape) * np.arange(most)[:, None]
        ranks[rows] = np.argsort(offers, axis=None, kind="stable")[: len(rows)] % workers
        loads += row_cost(shape) * np.bincount(ranks[rows], minlength=workers)
    return ranks
