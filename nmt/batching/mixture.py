"""The endless order of training pairs. Any stretch of it can be computed from the seed."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from nmt.batching.augmentation import Augmenter
from nmt.batching.batch import Example, RowShape
from nmt.batching.packing import row_shape
from nmt.batching.shuffle import permute
from nmt.batching.spans import Spans
from nmt.batching.subword_sampling import Sampler
from nmt.batching.tokenized_corpus import Corpus

_PLACE_BITS = 48  # of a token's place in its corpus; those above them number the corpus


class Mixture:
    """Corpora interleaved in exact proportion to `weights`, each shuffled anew for each pass."""

    def __init__(
        self,
        corpora: Sequence[Corpus],
        weights: Sequence[float],
        seed: int,
        shuffle: bool = True,
        sampler: Sampler | None = None,
        *,
        augmenter: Augmenter | None = None,
    ) -> None:
        self._augmenter = augmenter
        self.corpora, self.seed, self.shuffle, self.sampler = corpora, seed, shuffle, sampler
        total = sum(map(Fraction, weights))
        self.shares = [Fraction(weight) / total for weight in weights]
        self.pairs_per_pass = sum(
            len(c) for c, weight in zip(corpora, weights, strict=True) if weight
        )

    def mean_length(self, side: str) -> float:
        means = [getattr(corpus.stats, f"{side}_tokens") / len(corpus) for corpus in self.corpora]
        return sum(float(share) * mean for share, mean in zip(self.shares, means, strict=True))

    @property
    def row_shape(self) -> RowShape:
        source = max(corpus.stats.longest_source for corpus in self.corpora)
        target = max(corpus.stats.longest_target for corpus in self.corpora)
        if self._augmenter:
            source, target = self._augmenter.room(source, 0), self._augmenter.room(target, 1)
        return row_shape(source, target, self.mean_length("source") / self.mean_length("target"))

    @property
    def _has_links(self) -> bool:
        return all(corpus.link_counts for corpus in self.corpora)

    def examples(self, start: int, stop: int) -> list[Example]:
        """The pairs at these positions of the order, corpus by corpus."""
        return self._stretches([start, stop])[0].examples()

    def _stretches(self, bounds: Sequence[int]) -> list[Spans]:
        """`examples` between each bound and the next. Only what varies them reads their tokens."""
        drawn = np.array([self._drawn(bound) for bound in bounds])
        entries = [self._entries(n, *span) for n, span in enumerate(drawn[[0, -1]].T.tolist())]
        offsets = (drawn - drawn[0]).tolist()
        stretches = [
            Spans.joined(
                [
                    Spans(found[start:stop], self._read)
                    for found, start, stop in zip(entries, starts, stops, strict=True)
                ]
            )
            for starts, stops in pairwise(offsets)
        ]
        return [self._varied(*both) for both in zip(stretches, bounds, strict=False)]

    def _varied(self, pairs: Spans, start: int) -> Spans:
        if self._augmenter:
            corpora = pairs.entries["start"] >> _PLACE_BITS
            pairs = self._augmenter.changed(pairs, corpora, self.row_shape, self.seed, start)
        if self.sampler:
            pairs = self.sampler._sample(pairs, self.row_shape, self.seed, start)
        return pairs

    def _entries(self, number: int, start: int, stop: int) -> np.ndarray:
        """Those draws from one corpus."""
        corpus = self.corpora[number]
        passes, places = np.divmod(np.arange(start, stop), len(corpus))
        if self.shuffle and stop > start:
            for current in range(passes[0], passes[-1] + 1):
                within = slice(*passes.searchsorted([current, current + 1]))
                places[within] = permute(places[within], len(corpus), self.seed, number, current)
        entries = corpus._index.take(places)
        entries["start"] += number << _PLACE_BITS
        return entries

    def _read(self, places: np.ndarray) -> np.ndarray:
        ids, numbers = np.empty(len(places), np.int32), places >> _PLACE_BITS
        for number, corpus in enumerate(self.corpora):
            within = numbers == number
            ids[within] = corpus._tokens.take(places[within] - (number << _PLACE_BITS))
        return ids

    def _drawn(self, position: int) -> list[int]:
        """How many of the first `position` pairs each corpus gave: its share of what is left."""
        counts, left = [], Fraction(1)
        for share in self.shares:
            counts.append(position * share // left if share else 0)
            position, left = position - counts[-1], left - share
        return counts
