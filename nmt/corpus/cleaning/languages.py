"""Learns how each side's language is spelled from the corpus itself.

A language identifier knows a few hundred languages at most, and mislabels the rest and short texts.
"""

import numpy as np

from nmt.corpus.cleaning.exact_math import log2, quantile
from nmt.corpus.cleaning.words import WordTable

_ORDER = 4  # of the n-grams
_CELL_BITS = 20  # n-grams are counted in hash tables of 2**20 cells
_LONGEST_WORD = 24
_PRIOR = 8  # how many uses of a context weigh as much as the shorter context does
_MIN_CORE = 0.5  # the share of the pairs that a round learns from
# For each round, the bits per word with which a pair outside the better half is learned from too.
_GOOD_ENOUGH = np.inf, np.inf, np.inf, 2, 2, 2
_PASS_MARK = 0.4  # a word counts for the language if it has this share of the usual fit
_WORD_BITS = 5  # the most that one word can add to a score
_FOREIGN_BITS, _SWAPPED_BITS = 11, 4
_SMALL_CORPUS = 250


class _Letters:
    """The letters of `size` words, each word ended by a space.

    word: [letters], the word that each is in.
    counts: [words], how many letters each has.
    grams, contexts: for each order, [letters]: the cell of the n-gram that ends in the letter,
        and of that n-gram without the letter.
    """

    def __init__(self, spellings: list[str]) -> None:
        text = " " + "".join(f"{word[:_LONGEST_WORD]} " for word in spellings)
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64)
        is_space = codes == ord(" ")
        self.size = len(spellings)
        self.word = is_space[:-1].cumsum() - 1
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


class _LetterModel:
    """A letter n-gram model. `uses` [words] are counts, and `unigram` [cells] probabilities."""

    def __init__(self, letters: _Letters, uses: np.ndarray, unigram: np.ndarray) -> None:
        self._unigram = unigram
        self._contexts, self._grams = (
            [np.bincount(cells, uses[letters.word], 2**_CELL_BITS) for cells in orders]
            for orders in (letters.contexts, letters.grams)
        )
        self._usual = (self.fits(letters) * uses).sum() / ((letters.counts * uses).sum() + 1)

    def fits(self, letters: _Letters) -> np.ndarray:
        """Returns [words]: the bits by which each is likelier here than by unigrams."""
        probability = unigram = self._unigram[letters.grams[0]]
        for order in range(_ORDER):
            contexts = self._contexts[order][letters.contexts[order]]
            grams = np.minimum(self._grams[order][letters.grams[order]], contexts)
            prior = _PRIOR + contexts / 8
            probability = (grams + prior * probability) / (contexts + prior)
        return np.bincount(letters.word, log2(probability / unigram), letters.size)

    def pass_marks(self, letters: _Letters) -> np.ndarray:
        """Returns [words]: the fit above which a word counts for this language."""
        return _PASS_MARK * self._usual * letters.counts


class LanguageRule:
    """Each round learns from the pairs that fit best, so a minority's language drops out."""

    def __init__(self, sample: WordTable, is_usable: np.ndarray) -> None:
        letters = _Letters(sample.spellings)
        counts = np.bincount(letters.grams[0], minlength=2**_CELL_BITS)
        unigram = (counts + 1) / (len(letters.word) + 100)
        own_words = np.array([side.sums(~side.is_shared) for side in sample.sides])
        # A small corpus has seen little of its own language, so more of that looks foreign.
        self._foreign_bits = _FOREIGN_BITS * (1 + _SMALL_CORPUS / is_usable.sum())
        is_core = is_usable
        for enough in _GOOD_ENOUGH:
            uses = (
                np.bincount(side.word, is_core[side.pair] & ~side.is_shared, letters.size)
                for side in sample.sides
            )
            self._models = [_LetterModel(letters, of_side, unigram) for of_side in uses]
            native, lead = self._scores(sample, letters)
            fit = (np.minimum(native, lead) / (own_words + 1)).min(0)
            is_core = is_usable & (fit >= min(quantile(fit[is_usable], 1 - _MIN_CORE), enough))

    def find(self, words: WordTable) -> tuple[np.ndarray, np.ndarray]:
        """Returns two booleans [pairs]: is swapped, and has a side in another language."""
        native, lead = self._scores(words, _Letters(words.spellings))
        is_swapped = (lead < -_SWAPPED_BITS).all(0)
        # Names, or an unusual subject, make both sides look strange.
        strangeness = np.minimum(native[::-1], 0) * 0.7 - np.minimum(native, lead)
        return is_swapped, (strangeness > self._foreign_bits).any(0) & ~is_swapped

    def _scores(self, words: WordTable, letters: _Letters) -> np.ndarray:
        """Returns [2, sides, pairs]: the bits for a side's language against any other language
        (`native`), and against the other side's (`lead`)."""
        fits = [model.fits(letters) for model in self._models]
        scores = np.zeros((2, 2, words.size))
        for index, side in enumerate(words.sides):
            rivals = self._models[index].pass_marks(letters), fits[1 - index]
            for kind, rival in enumerate(rivals):
                votes = np.clip(fits[index] - rival, -_WORD_BITS, _WORD_BITS)
                votes *= words.weights * words.has_letters
                scores[kind, index] = side.sums(votes[side.word] * ~side.is_shared)
        return scores
