"""Finds pairs of which one side says much more than the other."""

import numpy as np
import regex

from nmt.arrays import firsts
from nmt.corpus.cleaning.logarithms import bits, quantile
from nmt.corpus.cleaning.words import Side, Texts, Words

_SLACK = 8  # letters that are added to both sides, since short texts differ by any ratio
_SIZE_CLASSES, _LEAST_IN_CLASS = 5, 100
_LEAST_SPREAD = 0.2  # in bits
_HALF_OF_NORMAL = 0.67  # half of a normal distribution is within so many deviations
_LEAST_DEVIATION, _LEAST_EXCESS = 1.75, 14
_HABIT_BITS = 7
_THRESHOLD = 12
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]+")
_ENDS = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\"'\s]*$")
_INNER_STOP = regex.compile(r"(?<=\w{3}|\p{Han})\p{Sentence_Terminal}(?=\s+[\p{Lu}\p{Lo}]|\p{Han})")


class Outline:
    """By side and pair: the lengths of texts, and where their sentences end."""

    def __init__(self, texts: Texts) -> None:
        measures = np.array([[_measure(pair[side]) for pair in texts] for side in (0, 1)], int)
        self.lengths, ends, stops = measures.reshape(2, -1, 3).transpose(2, 0, 1)
        # Each is 1 where the target has more, and -1 where the source has.
        self.differences = np.sign([ends[1] - ends[0], stops[1] - stops[0]])


def _measure(text: str) -> tuple[int, bool, int]:
    """A Chinese or Korean character says as much as three letters."""
    dense = 0 if text.isascii() else sum(map(len, _DENSE.findall(text)))
    return len(text) + 2 * dense, bool(_ENDS.match(text)), len(_INNER_STOP.findall(text))


class Lengths:
    """Learns the usual ratio, its spread at each size, and how often the full stops differ."""

    def __init__(self, sample: Outline, is_usable: np.ndarray) -> None:
        lengths = sample.lengths[:, is_usable]
        self._scale = _densest_half(lengths[1] / lengths[0])[0]
        sizes, ratios, _ = self._compare(lengths)
        self._middle, reach = _densest_half(ratios)
        distances = np.abs(ratios - self._middle)
        classes = min(len(sizes) // _LEAST_IN_CLASS + 1, _SIZE_CLASSES)
        self._borders = [quantile(sizes, n / classes) for n in range(1, classes)]
        groups = (distances[np.searchsorted(self._borders, sizes) == n] for n in range(classes))
        # One size may be mostly of bad pairs, so it cannot be far looser than the whole.
        reaches = np.minimum([quantile(group, 0.5) for group in groups], 1.5 * reach)
        self._spreads = np.maximum(reaches / _HALF_OF_NORMAL, _LEAST_SPREAD)
        usual = sample.differences[:, is_usable][:, distances <= 2 * reach]
        tallies = np.array([np.bincount(differences + 1, minlength=3) for differences in usual])
        self._surprises = np.clip(bits((tallies[:, 1:2] + 1) / (tallies + 1)), 0, _HABIT_BITS)

    def find(self, outline: Outline, words: Words, evidence: list[np.ndarray]) -> np.ndarray:
        """Adds up the signs of a cut or an addition. `evidence` is the lexicon's."""
        sizes, ratios, excess = self._compare(outline.lengths)
        classes = np.searchsorted(self._borders, sizes)
        deviations = (ratios - self._middle) / self._spreads[classes]
        longer = (deviations > 0).astype(int)
        ends, stops = (s[d + 1] for s, d in zip(self._surprises, outline.differences, strict=True))
        stops *= outline.differences[1] == np.sign(deviations)
        tails = np.choose(longer, list(map(_unexplained, words.sides, evidence))) * ~words.is_cut
        repeats = np.choose(longer, words.repeats - words.repeats[::-1])
        # The weights follow a logistic regression on spoiled captions and program messages.
        signs = 3 * np.abs(deviations) + 0.9 * ends + 0.8 * stops
        signs += 0.5 * np.minimum(tails, 20) + 1.5 * np.clip(repeats, 0, 6)
        is_possible = (np.abs(deviations) > _LEAST_DEVIATION) & (excess > _LEAST_EXCESS)
        return is_possible & (signs > _THRESHOLD)

    def _compare(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair's size, its ratio in bits, and the difference in letters."""
        source, target = lengths[0] + _SLACK, lengths[1] / self._scale + _SLACK
        return source + target, bits(target / source), np.abs(target - source)


def _densest_half(values: np.ndarray) -> tuple[float, float]:
    """The middle and the radius of the narrowest range with half of them. Outliers move neither."""
    values, half = np.sort(values), len(values) // 2
    start = np.argmin(values[half:] - values[: len(values) - half])
    return values[start + half // 2], (values[start + half] - values[start]) / 2


def _unexplained(side: Side, evidence: np.ndarray) -> np.ndarray:
    """The most bits by which a sentence's start, or its end, speaks against a translation."""
    running = np.concatenate([[0], evidence.cumsum()])
    starts, found = firsts(side.counts), np.zeros(len(side.counts))
    heads = running[1:] - running[starts][side.pair]
    tails = running[starts + side.counts][side.pair] - running[:-1]
    np.maximum.at(found, side.pair, -np.minimum(heads, tails))
    return found
