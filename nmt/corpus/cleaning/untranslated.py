"""Finds targets that repeat their source, where the corpus would have translated it."""

import numpy as np

from nmt.corpus.cleaning.words import StemIndex, WordTable

_MIN_WORDS = 3  # `OK` and `Microsoft Windows` may well be their own translations
_CARRIED_SHARE = 0.3


class UntranslatedRule:
    """Learns which words, such as names and commands, are carried over as they are."""

    def __init__(self, sample: WordTable, stems: StemIndex) -> None:
        self._stems = stems
        uses, carried = np.zeros((2, stems.size))
        for side in sample.sides:
            is_counted = ~sample.is_same[side.pair]  # a copy would vouch for its own words
            uses += np.bincount(side.stem, is_counted, stems.size)
            carried += np.bincount(side.stem, is_counted & side.is_shared, stems.size)
        self._is_unseen = uses == 0  # [stems]
        self._is_translated = carried < _CARRIED_SHARE * uses  # [stems]

    def find(self, words: WordTable) -> np.ndarray:
        """Returns a boolean [pairs]."""
        source, stems = words.sides[0], self._stems.of(words)[0]
        is_doubtful = self._is_unseen[stems] & words.is_same[source.pair]
        is_copied = source.is_shared & words.has_letters[source.word]
        is_copied &= self._is_translated[stems] | is_doubtful
        copied = source.sums(is_copied * words.weights[source.word])
        changed = np.maximum(*(side.sums(~side.is_shared) for side in words.sides))
        return copied >= _MIN_WORDS * (1 + changed)
