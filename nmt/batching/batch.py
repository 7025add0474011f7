"""Lays sentence pairs out in rows of fixed length, as the model reads them."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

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


# `Batch` cannot gain a field, as callers unpack it.
_GuidedBatch = namedtuple("_GuidedBatch", [*Batch._fields, "links"])  # type: ignore[misc]


def with_links(batch: Batch, links: Any) -> Batch:
    """`links` is [rows, target, source]: where each label should attend."""
    return cast(Batch, _GuidedBatch._make([*batch, links]))


def make_batch(
    rows: Sequence[Sequence[Example]], shape: RowShape, row_keys: np.ndarray | None = None
) -> Batch:
    examples = [example for row in rows for example in row]
    return _lay_out(
        np.concatenate([side for example in examples for side in example[:2]]),
        np.array([len(example.source) for example in examples]),
        np.array([len(example.target) - 1 for example in examples]),
        np.array([example.weight for example in examples]),
        np.array([len(row) for row in rows]),
        shape,
        np.zeros(len(rows), np.uint32) if row_keys is None else row_keys,
    )


def _lay_out(
    ids: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    shape: RowShape,
    row_keys: np.ndarray,
) -> Batch:
    """`ids` has each pair's source and then its target, and each row takes its count of pairs."""
    starts, segments = firsts(sources + targets + 1), runs(1, counts)
    rows = np.arange(len(counts)).repeat(counts)

    def side(
        starts: np.ndarray, lengths: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_real = np.arange(width) < np.bincount(rows, lengths, len(counts))[:, None]
        places, arrays = runs(starts, lengths), np.zeros((3, *is_real.shape), np.int32)
        # Padding repeats a real token, so that it adds no row to a sparse embedding gradient.
        arrays[0] = ids[starts[0]]
        values = ids[places], places - starts.repeat(lengths), segments.repeat(lengths)
        for array, value in zip(arrays, values, strict=True):
            array[is_real] = value
        return arrays, is_real, places

    source = side(starts, sources, shape.source)[0]
    target, is_real, places = side(starts + sources, targets, shape.target)
    labels, label_weights = np.zeros(is_real.shape, np.int32), np.zeros(is_real.shape, np.float32)
    labels[is_real], label_weights[is_real] = ids[places + 1], weights.repeat(targets)
    return Batch._make([*source, *target, labels, label_weights, row_keys])
