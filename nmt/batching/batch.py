"""Lays sentence pairs out in rows of fixed length, as the model reads them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nmt.arrays import firsts, runs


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
    # [rows, target, source]: where each label should attend. Without alignments it is an empty
    # tuple, which `tf.nest` and input signatures skip; they would refuse None.
    links: Any = ()

    def micro_batches(self, size: int) -> Iterator["Batch"]:
        """Yields batches of exactly `size` rows, so that a step compiles once for each shape.

        The last is filled up with copies of a real row, which weigh nothing.
        """
        count = len(self.weights)
        arrays = [array for array in self if len(array)]
        for start in range(0, count, size):
            rows = np.arange(start, start + size)
            real_rows = np.minimum(rows, count - 1)
            batch = Batch(*(array[real_rows] for array in arrays))
            batch.weights[rows >= count] = 0
            yield batch


def make_batch(
    rows: Sequence[Sequence[Example]], shape: RowShape, row_keys: np.ndarray | None = None
) -> Batch:
    """Returns a batch with one row for each list of examples."""
    examples = [example for row in rows for example in row]
    return lay_out(
        np.concatenate([ids for example in examples for ids in (example.source, example.target)]),
        np.array([len(example.source) for example in examples]),
        np.array([len(example.target) - 1 for example in examples]),
        np.array([example.weight for example in examples]),
        np.array([len(row) for row in rows]),
        shape,
        np.zeros(len(rows), np.uint32) if row_keys is None else row_keys,
    )


def lay_out(
    ids: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    shape: RowShape,
    row_keys: np.ndarray,
) -> Batch:
    """Returns a batch in which row n holds the next `counts[n]` pairs.

    `ids` has each pair's source and then its target. `sources`, `targets` and `weights` are
    [pairs]; a target's length leaves out its start token. `counts` and `row_keys` are [rows].
    """
    starts = firsts(sources + targets + 1)
    segments = runs(1, counts)
    row_of_pair = np.arange(len(counts)).repeat(counts)

    def side(starts: np.ndarray, lengths: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
        """Returns ids, positions and segments [3, rows, width], the mask of real tokens
        [rows, width], and those tokens' places in `ids`."""
        is_real = np.arange(width) < np.bincount(row_of_pair, lengths, len(counts))[:, None]
        places = runs(starts, lengths)
        arrays = np.zeros((3, *is_real.shape), np.int32)
        # Padding repeats a real token, so that it adds no row to a sparse embedding gradient.
        arrays[0] = ids[starts[0]]
        values = ids[places], places - starts.repeat(lengths), segments.repeat(lengths)
        for array, value in zip(arrays, values, strict=True):
            array[is_real] = value
        return arrays, is_real, places

    source, _, _ = side(starts, sources, shape.source)
    target, is_real, places = side(starts + sources, targets, shape.target)
    labels = np.zeros(is_real.shape, np.int32)
    labels[is_real] = ids[places + 1]
    label_weights = np.zeros(is_real.shape, np.float32)
    label_weights[is_real] = weights.repeat(targets)
    return Batch._make([*source, *target, labels, label_weights, row_keys, ()])
