"""Learns which words translate each other: IBM Model 1 (Brown et al., 1993), in both directions.

A pair that the model learned from would vouch for itself, so its own counts are left out when it
is scored. How much a word's score says is measured first, with a model of half the pairs: the other
half is compared with its own sentences joined at random. A corpus too small to tell says nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nmt.arrays import firsts, runs
from nmt.corpus.cleaning.logarithms import bits, quantile
from nmt.corpus.cleaning.words import Side, Stems, Words

_ROUNDS = 4
_CHUNK_LINKS, _MOST_LINKS = 2**19, 30_000_000
_CALIBRATING_PAIRS = 40_000
_USE_CLASSES, _LIFT_CLASSES, _LEAST_LIFT = 9, 16, -4
_CLASSES = 2 * _USE_CLASSES * _LIFT_CLASSES
_PRIOR_WORDS = 10
_MOST_MISALIGNED = 0.6
_SURE_BITS = 15  # below this, pairs that are only hard to tell would count as misaligned
_MISALIGNED_BITS, _LEAST_WORDS = 10, 5


class _Links(NamedTuple):
    """Each word of some sources with each word of their targets. The lists have the two sides."""

    entries: list[np.ndarray]  # of `Side`
    pairs: list[np.ndarray]  # for each, which of the given pairs it is in
    stems: list[np.ndarray]  # of those entries
    spelled: list[np.ndarray]  # their stems among the pairs at hand, where none is unknown
    others: list[np.ndarray]  # for each, how many words the other side has
    ends: list[np.ndarray]  # for each link, its place among those entries

    def keys(self, size: int) -> np.ndarray:
        return self.stems[0][self.ends[0]] * size + self.stems[1][self.ends[1]]

    def sums(self, side: int, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.ends[side], values, len(self.stems[side]))


def _links(
    words: Words, stems: list[np.ndarray], sources: np.ndarray, targets: np.ndarray
) -> Iterator[_Links]:
    sizes = words.sides[0].counts[sources] * words.sides[1].counts[targets]
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _CHUNK_LINKS)) + 1
    for part in np.split(np.arange(len(sizes)), cuts):
        left, rows = words.sides[0].take(sources[part])
        right, columns = words.sides[1].take(targets[part])
        others = [columns.repeat(rows), rows.repeat(columns)]
        ends = np.arange(len(left)).repeat(others[0]), runs(firsts(columns).repeat(rows), others[0])
        narrow = [end.astype(np.int32) for end in ends]
        spelled = [words.sides[0].stem[left], words.sides[1].stem[right]]
        pairs, known = [part.repeat(rows), part.repeat(columns)], [stems[0][left], stems[1][right]]
        yield _Links([left, right], pairs, known, spelled, others, narrow)


class _Direction:
    """Explains the words of one side by those of the other."""

    def __init__(
        self, side: int, chunks: list[tuple[_Links, np.ndarray]], given: np.ndarray, size: int
    ) -> None:
        """Each chunk has its links' cells, and `given` has each cell's stem on the other side."""
        self.side = side
        self.uses = np.bincount(np.concatenate([c.stems[side] for c, _ in chunks]), minlength=size)
        self._alone = (self.uses + 0.5) / (self.uses.sum() + 1)
        self._counts, self._totals = np.ones(len(given)), np.full(size, float(size))
        for _ in range(_ROUNDS):
            self._chances = self._counts / (self._totals[given] + 1)
            self._counts = np.zeros(len(given))
            for links, cells in chunks:
                np.add.at(self._counts, cells, self._shares(links, cells))
            self._totals = np.bincount(given, self._counts, size)

    def _shares(self, links: _Links, cells: np.ndarray) -> np.ndarray:
        """How much of its word each link explains."""
        chances = self._chances[cells]
        totals = links.sums(self.side, chances) + self._alone[links.stems[self.side]]
        return chances / totals[links.ends[self.side]]

    def lifts(self, links: _Links, cells: np.ndarray, is_learned: bool) -> np.ndarray:
        """How many times likelier each word is beside the other side than alone."""
        side, other = self.side, 1 - self.side
        counts, totals = self._counts[cells], self._totals[links.stems[other]]
        if is_learned:
            own = self._shares(links, cells)
            counts, totals = counts - own, totals - links.sums(other, own)
        chances = links.sums(side, counts / (totals + 1)[links.ends[other]])
        return chances / (links.others[side] + 1) / self._alone[links.stems[side]]


class _Model:
    """Both directions, learned from some of the sample's pairs."""

    def __init__(self, sample: Words, stems: Stems, pairs: np.ndarray) -> None:
        self._size, chunks = stems.size, list(_links(sample, stems.of(sample), pairs, pairs))
        seen = (_distinct(links.keys(stems.size)) for links in chunks)
        # The last cell is for all links that were never seen, and stays empty.
        self._keys = _distinct(np.concatenate([*seen, [stems.size**2 - 1]]))
        placed = [(links, self._cells(links)) for links in chunks]
        given = self._keys % stems.size, self._keys // stems.size
        self._directions = [_Direction(side, placed, given[side], stems.size) for side in (0, 1)]

    def classes(self, links: _Links, is_learned: bool) -> Iterator[np.ndarray]:
        """Sorts each side's words by how well they are known, and how well they are explained."""
        cells = self._cells(links)
        is_same = links.spelled[0][links.ends[0]] == links.spelled[1][links.ends[1]]
        for side, direction in enumerate(self._directions):
            uses = direction.uses[links.stems[side]] - is_learned
            known = np.minimum(np.ceil(bits(uses + 1.0) / 1.5), _USE_CLASSES - 1)
            lifts = bits(np.maximum(direction.lifts(links, cells, is_learned), 2.0**_LEAST_LIFT))
            explained = np.minimum(np.floor(lifts) - _LEAST_LIFT, _LIFT_CLASSES - 2)
            explained[links.sums(side, is_same) > 0] = _LIFT_CLASSES - 1
            yield ((side * _USE_CLASSES + known) * _LIFT_CLASSES + explained).astype(np.intp)

    def _cells(self, links: _Links) -> np.ndarray:
        keys, places = np.unique(links.keys(self._size), return_inverse=True)
        cells = np.searchsorted(self._keys, keys)
        return np.where(self._keys[cells] == keys, cells, -1).astype(np.int32)[places]


def affordable(words: Words, is_usable: np.ndarray) -> np.ndarray:
    """As many of these pairs as memory allows. A sample of Chinese has many words for its size."""
    links = words.sides[0].counts * words.sides[1].counts * is_usable
    return is_usable & (links.cumsum() <= _MOST_LINKS)


class Lexicon:
    def __init__(self, sample: Words, stems: Stems, is_learned: np.ndarray) -> None:
        self._stems, pairs = stems, np.flatnonzero(is_learned)
        self._calibrate(sample, pairs[:_CALIBRATING_PAIRS])
        self._model = _Model(sample, stems, pairs)

    def _calibrate(self, words: Words, pairs: np.ndarray) -> None:
        """Finds, for each class of word, the bits by which it is likelier in a translation."""
        model, pairs = _Model(words, self._stems, pairs[1::2]), pairs[::2]
        found = []
        for targets in (pairs, np.roll(pairs, 1)):
            chunks = [
                (np.concatenate([*model.classes(links, False)]), np.concatenate(links.pairs))
                for links in _links(words, self._stems.of(words), pairs, targets)
            ]
            found.append(np.hstack(chunks))
        real, random = (np.bincount(c, minlength=_CLASSES) + _PRIOR_WORDS for c, _ in found)
        real_scores, random_scores = (
            np.bincount(owners, bits(real / random)[classes], len(pairs))
            for classes, owners in found
        )
        # The real pairs include the misaligned ones, which score as the random ones do.
        share = 2 * np.count_nonzero(real_scores <= quantile(random_scores, 0.5)) / len(pairs)
        self.is_blind = share > _MOST_MISALIGNED
        is_sure = not self.is_blind and quantile(real_scores, 0.75) > _SURE_BITS
        self._share = share if is_sure else 0
        translated = np.maximum(real - self._share * random, real / 6) / (1 - self._share)
        self._evidence = bits(translated / random)

    def evidence(self, words: Words, is_learned: np.ndarray) -> list[np.ndarray]:
        """For the entries of each side, the bits by which each speaks for a translation."""
        found, numbers = [np.zeros(len(side.pair)) for side in words.sides], self._stems.of(words)
        for learned in (False, True):
            pairs = np.flatnonzero(is_learned == learned)
            for links in _links(words, numbers, pairs, pairs):
                for side, classes in enumerate(self._model.classes(links, learned)):
                    found[side][links.entries[side]] = self._evidence[classes]
        return [f * words.weights[side.word] for f, side in zip(found, words.sides, strict=True)]

    def find(self, words: Words, evidence: list[np.ndarray]) -> np.ndarray:
        """If only one side is unexplained, the other is rather a part of its translation."""
        source, target = map(Side.sums, words.sides, evidence)
        size = sum(side.sums(words.weights[side.word]) for side in words.sides)
        is_against = source + target < -_MISALIGNED_BITS * (1 - self._share)
        return is_against & (np.maximum(source, target) < 0) & (size >= _LEAST_WORDS)


def _distinct(keys: np.ndarray) -> np.ndarray:
    """`np.unique`, which would use a hash table here and take many times as long."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
