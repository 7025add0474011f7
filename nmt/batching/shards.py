"""Divides an update's rows among the workers. Each works out the same division by itself."""

from typing import NamedTuple

import numpy as np

from nmt.batching.batch import Batch
from nmt.batching.shapes import row_cost
from nmt.batching.updates import PlannedUpdate, UpdateStream


class WorkerShard(NamedTuple):
    update: PlannedUpdate
    ranks: np.ndarray  # [rows]: the worker of each of the update's rows
    batches: dict[int, Batch]  # this worker's rows, by the index of their shape


def build_shard(
    update: PlannedUpdate, stream: UpdateStream, rank: int, workers: int, unit: int = 1
) -> WorkerShard:
    """Reads the tokens of that rank's rows only. `unit` is that of `assign_ranks`."""
    shape_indices = update.shape_indices
    ranks = assign_ranks(shape_indices, stream, workers, unit)
    batches = {}
    for index in range(len(stream.shapes)):
        rows = np.flatnonzero((ranks == rank) & (shape_indices == index))
        if len(rows):
            batches[index] = update.take(rows).batch()
    return WorkerShard(update, ranks, batches)


def assign_ranks(
    shape_indices: np.ndarray, stream: UpdateStream, workers: int, unit: int = 1
) -> np.ndarray:
    """Returns each row's worker, [rows]. Rows of one shape are divided in blocks of `unit`.
    Of several shapes, the longest go first, each row to the worker that has least to do."""
    count = len(shape_indices)
    if len(stream.shapes) == 1 or workers == 1:
        blocks = -(-count // unit)
        return np.arange(count) // unit * workers // blocks
    ranks, loads = np.empty(count, np.int64), np.zeros(workers, np.int64)
    for index, shape in reversed(list(enumerate(stream.shapes))):
        rows = np.flatnonzero(shape_indices == index)
        # No worker gets more than an even share, as one more row could cost a whole micro-batch.
        shared = len(rows) if index else max(len(rows), stream.rows_per_update)
        most = -(-shared // workers)
        loads_before = loads + row_cost(shape) * np.arange(most)[:, None]  # [nth row, worker]
        ranks[rows] = np.argsort(loads_before, axis=None, kind="stable")[: len(rows)] % workers
        loads += row_cost(shape) * np.bincount(ranks[rows], minlength=workers)
    return ranks
