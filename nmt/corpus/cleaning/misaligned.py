"""Learns which words translate each other: IBM Model 1 (Brown et al., 1993), in both directions.

A pair that the model learned from would vouch for itself, so its own counts are left out when it
is scored. Words are sorted into classes by their scores. What each class says is measured first,
with a model of half the pairs: the other half is compared with its own sentences paired at random.
If the two score alike, as in a small corpus, no pair is dropped.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nmt.arrays import firsts, runs
from nmt.corpus.cleaning.exact_math import log2, quantile
from nmt.corpus.cleaning.words import SideWords, StemIndex, WordTable

_ROUNDS = 4
_CHUNK_LINKS, _MAX_LINKS = 2**19, 30_000_000
_CALIBRATING_PAIRS = 40_000
# A word's class is its side, how often it was seen, and its lift in bits (see `_Model1.lifts`).
_USE_CLASSES, _LIFT_CLASSES, _MIN_LIFT = 9, 16, -4
_CLASSES = 2 * _USE_CLASSES * _LIFT_CLASSES
_PRIOR_WORDS = 10
_MAX_MISALIGNED = 0.6
_SURE_BITS = 15  # below this, pairs that are only hard to tell would count as misaligned
_MISALIGNED_BITS, _MIN_WORDS = 10, 5


class _Links(NamedTuple):
    """Links each word of some sources to each word of their targets. Each list has two sides."""

    entries: list[np.ndarray]  # [entries], indices into `SideWords`
    pairs: list[np.ndarray]  # [entries], which of the given pairs each is in
    stems: list[np.ndarray]  # [entries], as the sample numbers them
    local_stems: list[np.ndarray]  # [entries], as their own table does, where none is unknown
    others: list[np.ndarray]  # [entries], how many words the other side has
    ends: list[np.ndarray]  # [links], which of these entries each link joins

    def keys(self, size: int) -> np.ndarray:
        """Returns [links]: one number for each two of the `size` stems."""
        return self.stems[0][self.ends[0]] * size + self.stems[1][self.ends[1]]

    def sums(self, side: int, values: np.ndarray) -> np.ndarray:
        """Sums `values` [links] for each word of a side, into [entries]."""
        return np.bincount(self.ends[side], values, len(self.stems[side]))


def _links(
    words: WordTable, stems: list[np.ndarray], sources: np.ndarray, targets: np.ndarray
) -> Iterator[_Links]:
    """Links the source of pair `sources[i]` to the target of pair `targets[i]`, in chunks."""
    sizes = words.sides[0].counts[sources] * words.sides[1].counts[targets]
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _CHUNK_LINKS)) + 1
    for part in np.split(np.arange(len(sizes)), cuts):
        left, rows = words.sides[0].take(sources[part])
        right, columns = words.sides[1].take(targets[part])
        others = [columns.repeat(rows), rows.repeat(columns)]
        source_ends = np.arange(len(left)).repeat(others[0])
        target_ends = runs(firsts(columns).repeat(rows), others[0])
        yield _Links(
            entries=[left, right],
            pairs=[part.repeat(rows), part.repeat(columns)],
            stems=[stems[0][left], stems[1][right]],
            local_stems=[words.sides[0].stem[left], words.sides[1].stem[right]],
            others=others,
            ends=[source_ends.astype(np.int32), target_ends.astype(np.int32)],
        )


class _Model1:
    """P(stem of `side` | stem of the other side), fitted by EM. A cell holds two linked stems."""

    def __init__(
        self, side: int, chunks: list[tuple[_Links, np.ndarray]], given: np.ndarray, size: int
    ) -> None:
        """Each chunk comes with its cells [links]. `given` [cells] is the other side's stem."""
        self.side = side
        self.uses = np.bincount(np.concatenate([c.stems[side] for c, _ in chunks]), minlength=size)
        self._unigram = (self.uses + 0.5) / (self.uses.sum() + 1)
        self._counts, self._totals = np.ones(len(given)), np.full(size, float(size))
        for _ in range(_ROUNDS):
            self._probabilities = self._counts / (self._totals[given] + 1)
            self._counts = np.zeros(len(given))
            for links, cells in chunks:
                np.add.at(self._counts, cells, self._posteriors(links, cells))
            self._totals = np.bincount(given, self._counts, size)

    def _posteriors(self, links: _Links, cells: np.ndarray) -> np.ndarray:
        """Returns [links]: the posterior probability that the link explains its word."""
        probabilities = self._probabilities[cells]
        totals = links.sums(self.side, probabilities) + self._unigram[links.stems[self.side]]
        return probabilities / totals[links.ends[self.side]]

    def lifts(self, links: _Links, cells: np.ndarray, is_learned: bool) -> np.ndarray:
        """Returns [entries]: how many times likelier a word is given the other side than alone."""
        side, other = self.side, 1 - self.side
        counts, totals = self._counts[cells], self._totals[links.stems[other]]
        if is_learned:
            own = self._posteriors(links, cells)
            counts, totals = counts - own, totals - links.sums(other, own)
        probabilities = links.sums(side, counts / (totals + 1)[links.ends[other]])
        return probabilities / (links.others[side] + 1) / self._unigram[links.stems[side]]


class _BothDirections:
    """Both directions, learned from some of the sample's pairs."""

    def __init__(self, sample: WordTable, stems: StemIndex, pairs: np.ndarray) -> None:
        self._size = stems.size
        chunks = list(_links(sample, stems.of(sample), pairs, pairs))
        seen = (_distinct(links.keys(stems.size)) for links in chunks)
        # The last cell is for all links that were never seen, and stays empty.
        self._keys = _distinct(np.concatenate([*seen, [stems.size**2 - 1]]))
        placed = [(links, self._cells(links)) for links in chunks]
        given = self._keys % stems.size, self._keys // stems.size
        self._directions = [_Model1(side, placed, given[side], stems.size) for side in (0, 1)]

    def classes(self, links: _Links, is_learned: bool) -> Iterator[np.ndarray]:
        """Yields the class of each word, as [entries] for each side."""
        cells = self._cells(links)
        is_same = links.local_stems[0][links.ends[0]] == links.local_stems[1][links.ends[1]]
        for side, direction in enumerate(self._directions):
            uses = direction.uses[links.stems[side]] - is_learned
            known = np.minimum(np.ceil(log2(uses + 1.0) / 1.5), _USE_CLASSES - 1)
            lifts = log2(np.maximum(direction.lifts(links, cells, is_learned), 2.0**_MIN_LIFT))
            explained = np.minimum(np.floor(lifts) - _MIN_LIFT, _LIFT_CLASSES - 2)
            explained[links.sums(side, is_same) > 0] = _LIFT_CLASSES - 1
            yield ((side * _USE_CLASSES + known) * _LIFT_CLASSES + explained).astype(np.intp)

    def _cells(self, links: _Links) -> np.ndarray:
        """Returns the cells [links], with -1 for two stems that were never seen together."""
        keys, places = np.unique(links.keys(self._size), return_inverse=True)
        cells = np.searchsorted(self._keys, keys)
        return np.where(self._keys[cells] == keys, cells, -1).astype(np.int32)[places]


def within_memory(words: WordTable, is_usable: np.ndarray) -> np.ndarray:
    """Cuts `is_usable` [pairs] to what memory allows. Chinese has many words for its size."""
    links = words.sides[0].counts * words.sides[1].counts * is_usable
    return is_usable & (links.cumsum() <= _MAX_LINKS)


class MisalignedRule:
    """`is_blind` is true if real pairs score much as random ones do."""

    def __init__(self, sample: WordTable, stems: StemIndex, is_learned: np.ndarray) -> None:
        self._stems = stems
        pairs = np.flatnonzero(is_learned)
        self._calibrate(sample, pairs[:_CALIBRATING_PAIRS])
        self._model = _BothDirections(sample, stems, pairs)

    def _calibrate(self, words: WordTable, pairs: np.ndarray) -> None:
        """Finds, for each class of word, the bits by which it is likelier in a translation."""
        model = _BothDirections(words, self._stems, pairs[1::2])
        pairs = pairs[::2]
        found = []  # for real and for random pairs, [2, entries]: each word's class, and its pair
        for targets in (pairs, np.roll(pairs, 1)):
            chunks = [
                (np.concatenate([*model.classes(links, False)]), np.concatenate(links.pairs))
                for links in _links(words, self._stems.of(words), pairs, targets)
            ]
            found.append(np.hstack(chunks))
        real, random = (np.bincount(c, minlength=_CLASSES) + _PRIOR_WORDS for c, _ in found)
        real_scores, random_scores = (
            np.bincount(owners, log2(real / random)[classes], len(pairs))
            for classes, owners in found
        )
        # The real pairs include the misaligned ones, which score as the random ones do.
        share = 2 * np.count_nonzero(real_scores <= quantile(random_scores, 0.5)) / len(pairs)
        self.is_blind = share > _MAX_MISALIGNED
        is_sure = not self.is_blind and quantile(real_scores, 0.75) > _SURE_BITS
        self._misaligned_share = share if is_sure else 0
        translated = np.maximum(real - self._misaligned_share * random, real / 6)
        self._evidence = log2(translated / (1 - self._misaligned_share) / random)

    def evidence(self, words: WordTable, is_learned: np.ndarray) -> list[np.ndarray]:
        """Returns [entries] for each side: each word's log odds, in bits, of a true translation."""
        found = [np.zeros(len(side.pair)) for side in words.sides]
        numbers = self._stems.of(words)
        for learned in (False, True):
            pairs = np.flatnonzero(is_learned == learned)
            for links in _links(words, numbers, pairs, pairs):
                for side, classes in enumerate(self._model.classes(links, learned)):
                    found[side][links.entries[side]] = self._evidence[classes]
        return [f * words.weights[side.word] for f, side in zip(found, words.sides, strict=True)]

    def find(self, words: WordTable, evidence: list[np.ndarray]) -> np.ndarray:
        """Returns a boolean [pairs]. If only one side is unexplained, the other was cut short."""
        source, target = map(SideWords.sums, words.sides, evidence)
        size = sum(side.sums(words.weights[side.word]) for side in words.sides)
        is_against = source + target < -_MISALIGNED_BITS * (1 - self._misaligned_share)
        return is_against & (np.maximum(source, target) < 0) & (size >= _MIN_WORDS)


def _distinct(keys: np.ndarray) -> np.ndarray:
    """`np.unique`, which would use a hash table here and take many times as long."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
