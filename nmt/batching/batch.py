"""The forms that sentence pairs take on their way to the model.

`Spans` and `PackedRows` hold only lengths and places. Tokens are read when rows become a `Batch`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nmt.arrays import firsts, runs

# A pair's source and target lie one after the other, from `start`. The target's start token is
# there too, but is not counted.
INDEX = np.dtype([("start", "<i8"), ("source", "<u2"), ("target", "<u2"), ("weight", "<f4")])
_BYTES = np.dtype(f"V{INDEX.itemsize}")  # NumPy joins these much faster than entries with fields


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
    memory: Any = ()  # [rows or fewer, source, width]: a frozen encoder's output for the last rows

    @property
    def source(self) -> tuple[Any, Any, Any]:
        return self.source_ids, self.source_positions, self.source_segments

    @property
    def has_memory(self) -> bool:
        return not isinstance(self.memory, tuple)

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch._make(array[rows] if len(array) else () for array in self)

    def micro_batches(self, size: int) -> Iterator["Batch"]:
        """Yields batches of exactly `size` rows, so that a step compiles once for each shape.

        The last is filled up with copies of a real row, which weigh nothing.
        """
        count = len(self.weights)
        for start in range(0, count, size):
            rows = np.arange(start, start + size)
            batch = self.take(np.minimum(rows, count - 1))
            batch.weights[rows >= count] = 0
            yield batch


@dataclass(frozen=True)
class Spans:
    """Sentence pairs, as index entries and a way to read their tokens."""

    entries: np.ndarray  # of INDEX
    read: Callable[[np.ndarray], np.ndarray]  # the tokens at some places

    @classmethod
    def holding(
        cls, ids: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> "Spans":
        """Pairs whose tokens lie one after the other in `ids`. The other arrays are [pairs]."""
        entries = np.empty(len(sources), INDEX)
        entries["start"], entries["weight"] = firsts(sources + targets + 1), weights
        entries["source"], entries["target"] = sources, targets
        return cls(entries, ids.take)

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Spans":
        return cls.holding(
            np.fromiter(chain.from_iterable(chain(e.source, e.target) for e in examples), int),
            np.array([len(example.source) for example in examples], int),
            np.array([len(example.target) - 1 for example in examples], int),
            np.array([example.weight for example in examples]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Spans"]) -> "Spans":
        if len(parts) == 1:
            return parts[0]
        entries = np.concatenate([part.entries.view(_BYTES) for part in parts]).view(INDEX)
        whole = cls(entries, parts[0].read)
        if all(part.read == whole.read for part in parts):
            return whole
        ids = np.concatenate([part.ids() for part in parts])
        return cls.holding(ids, whole.sources, whole.targets, whole.weights)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def sources(self) -> np.ndarray:
        return self.entries["source"].astype(np.int64)

    @property
    def targets(self) -> np.ndarray:
        return self.entries["target"].astype(np.int64)

    @property
    def weights(self) -> np.ndarray:
        return self.entries["weight"]

    def take(self, which: slice | np.ndarray) -> "Spans":
        entries = self.entries
        return Spans(entries[which] if isinstance(which, slice) else entries.take(which), self.read)

    def ids(self) -> np.ndarray:
        """[tokens]: each pair's source and then its target."""
        return self.read(runs(self.entries["start"], self.sources + self.targets + 1))

    def examples(self) -> list[Example]:
        ids = self.ids().tolist()
        examples, end = [], 0
        for _, source, target, weight in self.entries.tolist():
            start, middle, end = end, end + source, end + source + target + 1
            examples.append(Example(ids[start:middle], ids[middle:end], weight))
        return examples


@dataclass(frozen=True)
class PackedRows:
    pairs: Spans  # row after row
    counts: np.ndarray  # [rows]: the number of each row's pairs

    @classmethod
    def joined(cls, parts: Sequence["PackedRows"]) -> "PackedRows":
        counts = np.concatenate([part.counts for part in parts])
        return cls(Spans.joined([part.pairs for part in parts]), counts)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of source tokens and of target tokens, each [rows]."""
        pairs, starts = self.pairs, self._starts
        return np.add.reduceat(pairs.sources, starts), np.add.reduceat(pairs.targets, starts)

    def take(self, rows: slice | np.ndarray) -> "PackedRows":
        counts = self.counts[rows]
        return PackedRows(self.pairs.take(runs(self._starts[rows], counts)), counts)

    def batch(self, shape: RowShape, row_keys: np.ndarray) -> Batch:
        """Reads the tokens, and lays them out. `row_keys` is [rows]."""
        ids, sources, targets = self.pairs.ids(), self.pairs.sources, self.pairs.targets
        starts, segments = firsts(sources + targets + 1), runs(1, self.counts)

        def side(starts: np.ndarray, lengths: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
            """Returns ids, positions and segments [3, rows, width], the mask of real tokens
            [rows, width], and those tokens' places in `ids`."""
            is_real = np.arange(width) < np.add.reduceat(lengths, self._starts)[:, None]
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
        labels, weights = np.zeros(is_real.shape, np.int32), np.zeros(is_real.shape, np.float32)
        labels[is_real] = ids[places + 1]
        weights[is_real] = self.pairs.weights.repeat(targets)
        return Batch._make([*source, *target, labels, weights, row_keys, (), ()])

    @cached_property
    def _starts(self) -> np.ndarray:
        return firsts(self.counts)


def make_batch(
    rows: Sequence[Sequence[Example]], shape: RowShape, row_keys: np.ndarray | None = None
) -> Batch:
    """Returns a batch with one row for each list of examples. No list may be empty."""
    pairs = Spans.of([example for row in rows for example in row])
    packed = PackedRows(pairs, np.array([len(row) for row in rows]))
    return packed.batch(shape, np.zeros(len(rows), np.uint32) if row_keys is None else row_keys)
