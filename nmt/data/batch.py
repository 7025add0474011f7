"""Lays sentence pairs out in rows of fixed length, as the model reads them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Example(NamedTuple):
    """A pair as token ids. The target runs from its start token to its end token."""

    source: Sequence[int]
    target: Sequence[int]
    weight: float = 1.0


class RowShape(NamedTuple):
    source: int
    target: int


class Batch(NamedTuple):
    """Arrays or tensors of [rows, length]. Segments number a row's pairs from 1; 0 is padding."""

    source_ids: Any
    source_positions: Any
    source_segments: Any
    target_ids: Any
    target_positions: Any
    target_segments: Any
    labels: Any
    weights: Any  # of each label in the loss
    row_keys: Any  # [rows]: seeds each row's dropout masks


def make_batch(
    rows: Sequence[Sequence[Example]], shape: RowShape, row_keys: np.ndarray | None = None
) -> Batch:
    count = len(rows)
    arrays = [
        *np.zeros((3, count, shape.source), np.int32),
        *np.zeros((4, count, shape.target), np.int32),
        np.zeros((count, shape.target), np.float32),
        np.zeros(count, np.uint32) if row_keys is None else row_keys,
    ]
    batch = Batch(*arrays)
    # Padding repeats a real token, so that it adds no row to a sparse embedding gradient.
    batch.source_ids[:] = rows[0][0].source[0]
    batch.target_ids[:] = rows[0][0].target[0]
    for row, examples in enumerate(rows):
        source_end = target_end = 0
        for segment, (source, target, weight) in enumerate(examples, 1):
            span = row, slice(source_end, source_end := source_end + len(source))
            batch.source_ids[span] = source
            batch.source_positions[span] = range(len(source))
            batch.source_segments[span] = segment
            span = row, slice(target_end, target_end := target_end + len(target) - 1)
            batch.target_ids[span] = target[:-1]
            batch.labels[span] = target[1:]
            batch.target_positions[span] = range(len(target) - 1)
            batch.target_segments[span] = segment
            batch.weights[span] = weight
    return batch
