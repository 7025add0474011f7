"""Pairs and rows as lengths and places. Their tokens stay where they are until a row is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import Example

# A pair's source and target lie one after the other, from `start`. The target's start token is
# there too, but is not counted.
INDEX = np.dtype([("start", "<i8"), ("source", "<u2"), ("target", "<u2"), ("weight", "<f4")])
_BYTES = np.dtype(f"V{INDEX.itemsize}")  # NumPy joins these much faster than entries with fields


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

    @cached_property
    def _starts(self) -> np.ndarray:
        return firsts(self.counts)
