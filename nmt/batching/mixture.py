"""The endless order of training pairs. Any stretch of it can be computed from the seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import compress, pairwise

import numpy as np

from nmt.batching.augmentation import Augmenter
from nmt.batching.batch import RowShape, Spans
from nmt.batching.shuffle import permute
from nmt.batching.subword_sampling import Sampler
from nmt.batching.tokenized_corpus import Corpus

_PLACE_BITS = 48  # of a token's place in its corpus; those above them number the corpus
_SHORTEST_ROW = 64


def row_shape(longest_source: int, longest_target: int, source_per_target: float) -> RowShape:
    """Returns a shape that holds those lengths, and whose two sides fill up at the same pace."""
    ratio = min(max(source_per_target, 0.25), 4)
    target = max(_SHORTEST_ROW, longest_target, min(longest_source / ratio, longest_source * 1.25))
    target = 8 * math.ceil(target / 8)
    return RowShape(4 * math.ceil(max(longest_source, target * ratio) / 4), target)


@dataclass
class Mixture:
    """Corpora interleaved in exact proportion to `weights`, each shuffled anew for each pass."""

    corpora: Sequence[Corpus]
    weights: Sequence[float]
    seed: int
    shuffle: bool = True
    sampler: Sampler | None = None
    augmenter: Augmenter | None = None

    def __post_init__(self) -> None:
        total = sum(map(Fraction, self.weights))
        self.shares = [Fraction(weight) / total for weight in self.weights]
        self.pairs_per_pass = sum(map(len, compress(self.corpora, self.weights)))

    def mean_length(self, side: str) -> float:
        means = [getattr(corpus.stats, f"{side}_tokens") / len(corpus) for corpus in self.corpora]
        return sum(float(share) * mean for share, mean in zip(self.shares, means, strict=True))

    @property
    def row_shape(self) -> RowShape:
        """The shape that holds the longest pair."""
        source = max(corpus.stats.longest_source for corpus in self.corpora)
        target = max(corpus.stats.longest_target for corpus in self.corpora)
        if self.augmenter:
            source, target = self.augmenter.room(source, 0), self.augmenter.room(target, 1)
        return row_shape(source, target, self.mean_length("source") / self.mean_length("target"))

    def pairs(self, start: int, stop: int) -> Spans:
        """The pairs at these positions of the order, corpus by corpus."""
        return self.pairs_between([start, stop])[0]

    def pairs_between(self, bounds: Sequence[int]) -> list[Spans]:
        """`pairs` from each bound to the next. Only augmenting and sampling read their tokens."""
        drawn = np.array([self._drawn(bound) for bound in bounds])  # [bounds, corpora]
        ranges = zip(drawn[0].tolist(), drawn[-1].tolist(), strict=True)
        entries = [self._entries(number, *draws) for number, draws in enumerate(ranges)]
        offsets = (drawn - drawn[0]).tolist()
        groups = []
        for position, (starts, stops) in zip(bounds[:-1], pairwise(offsets), strict=True):
            by_corpus = zip(entries, starts, stops, strict=True)
            parts = [Spans(own[start:stop], self._read) for own, start, stop in by_corpus]
            pairs = Spans.joined(parts)
            if self.augmenter:
                corpora = pairs.entries["start"] >> _PLACE_BITS
                pairs = self.augmenter.augment(pairs, corpora, self.row_shape, self.seed, position)
            if self.sampler:
                pairs = self.sampler.sample(pairs, self.row_shape, self.seed, position)
            groups.append(pairs)
        return groups

    def _entries(self, number: int, start: int, stop: int) -> np.ndarray:
        """The index entries of the pairs that one corpus gives from draw `start` to `stop`."""
        corpus = self.corpora[number]
        passes, places = np.divmod(np.arange(start, stop), len(corpus))
        if self.shuffle and stop > start:
            for current in range(passes[0], passes[-1] + 1):
                within = slice(*passes.searchsorted([current, current + 1]))
                places[within] = permute(places[within], len(corpus), self.seed, number, current)
        entries = corpus.index.take(places)
        entries["start"] += number << _PLACE_BITS
        return entries

    def _read(self, places: np.ndarray) -> np.ndarray:
        """The tokens at `places`, each from the corpus that its high bits name."""
        ids, numbers = np.empty(len(places), np.int32), places >> _PLACE_BITS
        for number, corpus in enumerate(self.corpora):
            within = numbers == number
            ids[within] = corpus.tokens.take(places[within] - (number << _PLACE_BITS))
        return ids

    def _drawn(self, position: int) -> list[int]:
        """How many of the first `position` pairs each corpus gave: its share of what is left."""
        counts, share_left = [], Fraction(1)
        for share in self.shares:
            count = position * share // share_left if share else 0
            counts.append(count)
            position -= count
            share_left -= share
        return counts
