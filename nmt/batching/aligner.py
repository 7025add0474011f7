"""Links for guided alignment, learned from the corpus itself.

This is IBM Model 2 over tokens, with a prior for the diagonal (Dyer et al., 2013), and with both
directions trained to agree (Liang et al., 2006). It links whatever pairs it is given, so its links
survive augmentation and subword sampling. They are probabilities, so no choice rests on rounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import PackedRows, RowShape, Spans

SAMPLED_CELLS = 12_000_000  # to learn from
_ITERATIONS = 4
_PAIRS_AT_ONCE = 256
_TENSION = 4  # how fast the prior falls off from the diagonal
_SLOTS = 4_194_301  # a prime. Few pairs of tokens have a count worth keeping, so few collide.
_UNSEEN, _SAME_TOKEN = 1e-4, 1  # counts that are added to each pair of tokens, and to a copy


class _Cells(NamedTuple):
    """A cell is a label with one token of its source. All fields are [cells]."""

    label: np.ndarray  # its number among all labels of the pairs
    source: np.ndarray  # the same, among their source tokens
    label_id: np.ndarray
    source_id: np.ndarray
    slot: np.ndarray  # of those two ids in `Aligner.counts`
    prior: np.ndarray


@dataclass(frozen=True)
class Aligner:
    counts: np.ndarray  # [slots]: how often two tokens are expected to be linked
    totals: np.ndarray  # [2, vocabulary]: the counts of each source token, and of each label
    has_one_vocabulary: bool

    @classmethod
    def learn(cls, pairs: Spans, vocabulary: int, has_one_vocabulary: bool) -> "Aligner":
        """By expectation maximisation, from equal counts."""
        aligner = cls(np.ones(_SLOTS), np.ones((2, vocabulary)), has_one_vocabulary)
        for _ in range(_ITERATIONS):
            counts, totals = np.zeros(_SLOTS), np.zeros((2, vocabulary))
            for first in range(0, len(pairs), _PAIRS_AT_ONCE):
                cells = _cells(pairs.take(slice(first, first + _PAIRS_AT_ONCE)), vocabulary)
                agreed = aligner._agreement(cells)
                np.add.at(counts, cells.slot, agreed)
                totals[0] += np.bincount(cells.source_id, agreed, vocabulary)
                totals[1] += np.bincount(cells.label_id, agreed, vocabulary)
            aligner = cls(counts, totals, has_one_vocabulary)
        return aligner

    def to_bytes(self) -> bytes:
        return np.append(self.counts, self.totals).astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes, has_one_vocabulary: bool) -> "Aligner":
        values = np.frombuffer(content, "<f4")
        return cls(values[:_SLOTS], values[_SLOTS:].reshape(2, -1), has_one_vocabulary)

    def link_matrices(self, rows: PackedRows, shape: RowShape) -> np.ndarray:
        """[rows, target, source]. A label's links add up to about 1, and to less if in doubt."""
        cells = _cells(rows.pairs, self.totals.shape[1])
        sources, targets = rows.lengths
        row = np.arange(len(rows)).repeat(targets)[cells.label]
        places = row, runs(0, targets)[cells.label], runs(0, sources)[cells.source]
        matrices = np.zeros((len(rows), shape.target, shape.source), np.float32)
        matrices[places] = np.sqrt(self._agreement(cells))
        return matrices

    def _agreement(self, cells: _Cells) -> np.ndarray:
        """[cells]: the probability that the label chooses the source token, times the reverse."""
        counts = self.counts[cells.slot] + _UNSEEN
        if self.has_one_vocabulary:
            counts += _SAME_TOKEN * (cells.label_id == cells.source_id)
        forward = counts * cells.prior / (self.totals[0, cells.source_id] + 1)
        backward = counts * cells.prior / (self.totals[1, cells.label_id] + 1)
        forward /= np.bincount(cells.label, forward)[cells.label]
        backward /= np.bincount(cells.source, backward)[cells.source]
        return forward * backward


def _cells(pairs: Spans, vocabulary: int) -> _Cells:
    ids, sources, targets = pairs.ids().astype(np.int64), pairs.sources, pairs.targets
    starts = firsts(sources + targets + 1)
    widths = sources.repeat(targets)  # [labels]
    label = np.arange(len(widths)).repeat(widths)
    source = runs(firsts(sources).repeat(targets), widths)
    label_id = ids[runs(starts + sources + 1, targets)][label]
    source_id = ids[runs(starts, sources)][source]
    prior = np.exp(-_TENSION * np.abs(_progress(targets)[label] - _progress(sources)[source]))
    slot = (label_id * vocabulary + source_id) % _SLOTS
    return _Cells(label, source, label_id, source_id, slot, prior)


def _progress(lengths: np.ndarray) -> np.ndarray:
    """[tokens]: how far each token is through its sentence, from 0 to 1."""
    return (runs(0, lengths) + 0.5) / lengths.repeat(lengths)
