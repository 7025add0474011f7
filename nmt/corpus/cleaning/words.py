"""Cuts pairs of any script into words, laid out in arrays."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
import regex

from nmt.arrays import firsts, runs

Texts = Sequence[tuple[str, str]]

_MAX_WORDS = 120  # of a side; more are ignored, as a pair costs the product of its two sides
_STEM_LETTERS = 5
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_SPECIAL = regex.compile(rf"[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{_UNSPACED}]")
_NUMBER_OR_SLOT = r"\d+|%[\d$.*#+-]*l*[a-z]"
_PLAIN_WORD = regex.compile(rf"[\p{{L}}\p{{M}}]+|{_NUMBER_OR_SLOT}")
_WORD = regex.compile(
    rf"\p{{Han}}|\p{{Hiragana}}{{1,2}}|[\p{{Katakana}}ー]+|[[{_UNSPACED}]&&[\p{{L}}\p{{M}}]]+"
    rf"|[[\p{{L}}\p{{M}}]--{_SPECIAL.pattern}]+|{_NUMBER_OR_SLOT}",
    regex.V1,
)
_CLUSTER = regex.compile(rf"\p{{Logical_Order_Exception}}?[{_UNSPACED}][\p{{M}}ะาຳະາ]*")


def words_of(text: str) -> list[str]:
    """A Chinese character counts as a word, and so do two neighbouring clusters of Thai."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if text.isascii() or not _SPECIAL.search(text):
        return _PLAIN_WORD.findall(text)
    words = []
    for word in _WORD.findall(text):
        words += list(map("".join, pairwise(_CLUSTER.findall(word)))) or [word]
    return words


def _stem(word: str) -> str:
    """Returns the word's start without accents, which its forms and spellings mostly share."""
    if not word.isascii():
        letters = unicodedata.normalize("NFD", word)
        if letters[0] < "\u0530":  # Latin, Greek or Cyrillic
            word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    is_hangul = "가" <= word[:1] <= "힣"
    return word[:2] if is_hangul else word[:_STEM_LETTERS]


class SideWords(NamedTuple):
    """An entry for the first use of each stem in each sentence, in the order of the text."""

    pair: np.ndarray  # [entries]
    word: np.ndarray  # [entries], indices into `WordTable.spellings`
    stem: np.ndarray  # [entries], indices into `WordTable.stems`
    is_shared: np.ndarray  # [entries], true if the other side has the stem too
    counts: np.ndarray  # [pairs], how many entries each has

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sums `values` [entries] into [pairs]."""
        return np.bincount(self.pair, values, len(self.counts))

    def take(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of these pairs' entries, and how many each pair has."""
        return runs(firsts(self.counts)[pairs], self.counts[pairs]), self.counts[pairs]


class WordTable:
    """The words of `size` pairs.

    sides: the source's and the target's `SideWords`.
    spellings, stems: the distinct words, and their distinct stems.
    has_letters, weights: [spellings].
    is_same: [pairs], true if both sides have the same words.
    is_cut: [pairs], true if a side has more words than are looked at.
    repeats: [sides, pairs], how many bigrams occur earlier in the sentence too.
    """

    def __init__(self, texts: Texts) -> None:
        self.size = len(texts)
        sentences = [[words_of(pair[side]) for pair in texts] for side in (0, 1)]
        self.is_same = np.array([a == b for a, b in zip(*sentences, strict=True)], bool)
        totals = np.array([list(map(len, side)) for side in sentences], int)
        self.is_cut = (totals > _MAX_WORDS).any(0)
        pairs = [np.arange(self.size).repeat(n) for n in np.minimum(totals, _MAX_WORDS)]

        # Each gives a new key the next number.
        spellings, stems = (defaultdict[str, int](count().__next__) for _ in range(2))
        kept = (chain.from_iterable(s[:_MAX_WORDS] for s in side) for side in sentences)
        words = [np.fromiter(map(spellings.__getitem__, side), int) for side in kept]
        stem_of = np.array([stems[_stem(word)] for word in spellings], int)
        self.spellings, self.stems = list(spellings), list(stems)
        self.has_letters = np.array([word[0].isalpha() for word in spellings], bool)
        # The units of a script without spaces are only parts of words.
        self.weights = np.array([0.5 if _SPECIAL.match(word) else 1 for word in spellings], float)

        self.repeats = np.array([_repeats(pairs[n], words[n], self.size) for n in (0, 1)])
        # One key for each stem in each pair, of which the first use becomes an entry.
        keys = [pairs[side] * len(stems) + stem_of[words[side]] for side in (0, 1)]
        places = [np.sort(np.unique(side, return_index=True)[1]) for side in keys]
        keys = [keys[side][places[side]] for side in (0, 1)]
        self.sides: list[SideWords] = []
        for side in (0, 1):
            pair, word = pairs[side][places[side]], words[side][places[side]]
            is_shared = np.isin(keys[side], keys[1 - side], assume_unique=True, kind="sort")
            counts = np.bincount(pair, minlength=self.size)
            self.sides.append(SideWords(pair, word, stem_of[word], is_shared, counts))


def _repeats(pair: np.ndarray, word: np.ndarray, size: int) -> np.ndarray:
    """From the pair and the word of each of [tokens], counts repeated bigrams into [size]."""
    is_inside = pair[1:] == pair[:-1]
    pair, first, second = pair[1:][is_inside], word[:-1][is_inside], word[1:][is_inside]
    keys = np.sort(pair << 40 | (first * 1_000_003 + second) % 2**40)
    return np.bincount(keys[1:][keys[1:] == keys[:-1]] >> 40, minlength=size)


class StemIndex:
    """Numbers the stems of a sample, so that other pairs can look theirs up."""

    def __init__(self, sample: WordTable) -> None:
        self._numbers = {stem: number for number, stem in enumerate(sample.stems)}
        self.size = len(self._numbers) + 1  # the last stands for all that the sample lacks

    def of(self, words: WordTable) -> list[np.ndarray]:
        """Returns [entries] for each side: the sample's number for each stem."""
        numbers = np.array([self._numbers.get(stem, self.size - 1) for stem in words.stems], int)
        return [numbers[side.stem] for side in words.sides]
