"""Finds targets that repeat their source, where the corpus would have translated it."""

import numpy as np

from nmt.corpus.cleaning.words import Stems, Words

_LEAST_WORDS = 3  # `OK` and `Microsoft Windows` may well be their own translations
_CARRIED_SHARE = 0.3


class Copies:
    """Learns which words, such as names and commands, are carried over as they are."""

    def __init__(self, sample: Words, stems: Stems) -> None:
        self._stems = stems
        uses, carried = np.zeros((2, stems.size))
        for side in sample.sides:
            counts = ~sample.is_same[side.pair]
            uses += np.bincount(side.stem, counts, stems.size)
            carried += np.bincount(side.stem, counts & side.is_shared, stems.size)
        self._is_unseen = uses == 0
        self._is_translated = carried < _CARRIED_SHARE * uses

    def find(self, words: Words) -> np.ndarray:
        source, stems = words.sides[0], self._stems.of(words)[0]
        is_doubtful = self._is_unseen[stems] & words.is_same[source.pair]
        is_left = source.is_shared & words.has_letters[source.word]
        is_left &= self._is_translated[stems] | is_doubtful
        left = source.sums(is_left * words.weights[source.word])
        changed = np.maximum(*(side.sums(~side.is_shared) for side in words.sides))
        return left >= _LEAST_WORDS * (1 + changed)
