"""Learns how each side's language is spelled from the corpus itself, so it need not be known."""

import numpy as np

from nmt.corpus.cleaning.logarithms import bits, quantile
from nmt.corpus.cleaning.words import Words

_ORDER, _CELL_BITS, _LONGEST_WORD = 4, 20, 24
_PRIOR = 8  # how many uses of a context weigh as much as the shorter context does
_LEAST_CORE = 0.5
# Bits a word that keep a pair in the next round. The first rounds take only the better half.
_GOOD_ENOUGH = np.inf, np.inf, np.inf, 2, 2, 2
_PASS_MARK = 0.4  # a word speaks for the language if its letters fit this well, of the usual
_WORD_BITS = 5  # the most that one word can say
_FOREIGN_BITS, _SWAPPED_BITS = 11, 4
_SMALL_CORPUS = 250


class _Letters:
    """The letters of some words, each with the table cells of the n-grams that end in it."""

    def __init__(self, spellings: list[str]) -> None:
        text = " " + "".join(f"{word[:_LONGEST_WORD]} " for word in spellings)
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64)
        is_space = codes == ord(" ")
        self.size, self.word = len(spellings), is_space[:-1].cumsum() - 1
        self.counts = np.bincount(self.word, minlength=self.size)
        self.contexts, self.grams = [], []
        context = np.zeros(len(codes) - 1, np.uint64)
        for _ in range(_ORDER):
            gram = (context + codes[1:]) * np.uint64(0x9E3779B97F4A7C15)
            gram ^= gram >> np.uint64(29)
            self.contexts.append(_cells(context))
            self.grams.append(_cells(gram))
            context = np.where(is_space[:-1], np.uint64(1), np.roll(gram, 1))


def _cells(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _CELL_BITS)).astype(np.intp)


class _Spelling:
    """An n-gram model of letters. `uses` counts each word, and `jumble` rates a lone letter."""

    def __init__(self, letters: _Letters, uses: np.ndarray, jumble: np.ndarray) -> None:
        self._jumble = jumble
        self._contexts, self._grams = (
            [np.bincount(cells, uses[letters.word], 2**_CELL_BITS) for cells in orders]
            for orders in (letters.contexts, letters.grams)
        )
        self._usual = (self.fits(letters) * uses).sum() / ((letters.counts * uses).sum() + 1)

    def fits(self, letters: _Letters) -> np.ndarray:
        """For each word, the bits by which it is likelier here than as a jumble of letters."""
        chance = jumble = self._jumble[letters.grams[0]]
        for order in range(_ORDER):
            contexts = self._contexts[order][letters.contexts[order]]
            grams = np.minimum(self._grams[order][letters.grams[order]], contexts)
            prior = _PRIOR + contexts / 8
            chance = (grams + prior * chance) / (contexts + prior)
        return np.bincount(letters.word, bits(chance / jumble), letters.size)

    def pass_marks(self, letters: _Letters) -> np.ndarray:
        return _PASS_MARK * self._usual * letters.counts


class Languages:
    """Each round learns from the pairs that fit best, so a minority's language drops out."""

    def __init__(self, sample: Words, is_usable: np.ndarray) -> None:
        letters = _Letters(sample.spellings)
        counts = np.bincount(letters.grams[0], minlength=2**_CELL_BITS)
        jumble = (counts + 1) / (len(letters.word) + 100)
        own_words = np.array([side.sums(~side.is_shared) for side in sample.sides])
        # A small corpus has seen little of its own language, so more of that looks foreign.
        self._foreign_bits = _FOREIGN_BITS * (1 + _SMALL_CORPUS / is_usable.sum())
        is_core = is_usable
        for enough in _GOOD_ENOUGH:
            uses = (
                np.bincount(side.word, is_core[side.pair] & ~side.is_shared, letters.size)
                for side in sample.sides
            )
            self._spellings = [_Spelling(letters, of_side, jumble) for of_side in uses]
            native, lead = self._scores(sample, letters)
            fit = (np.minimum(native, lead) / (own_words + 1)).min(0)
            is_core = is_usable & (fit >= min(quantile(fit[is_usable], 1 - _LEAST_CORE), enough))

    def find(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs are swapped, and which have a side in another language."""
        native, lead = self._scores(words, _Letters(words.spellings))
        is_swapped = (lead < -_SWAPPED_BITS).all(0)
        # Names, or an unusual subject, make both sides look strange.
        strangeness = np.minimum(native[::-1], 0) * 0.7 - np.minimum(native, lead)
        return is_swapped, (strangeness > self._foreign_bits).any(0) & ~is_swapped

    def _scores(self, words: Words, letters: _Letters) -> np.ndarray:
        """By side and pair: the bits for its language, against any other and the other side's."""
        fits = [spelling.fits(letters) for spelling in self._spellings]
        scores = np.zeros((2, 2, words.size))
        for index, side in enumerate(words.sides):
            rivals = self._spellings[index].pass_marks(letters), fits[1 - index]
            for kind, rival in enumerate(rivals):
                votes = np.clip(fits[index] - rival, -_WORD_BITS, _WORD_BITS)
                votes *= words.weights * words.has_letters
                scores[kind, index] = side.sums(votes[side.word] * ~side.is_shared)
        return scores
