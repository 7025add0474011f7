"""Finds pairs of which one side says much more than the other."""

import numpy as np
import regex

from nmt.arrays import firsts
from nmt.corpus.cleaning.exact_math import log2, quantile
from nmt.corpus.cleaning.words import SideWords, Texts, WordTable

_SLACK = 8  # letters that are added to both sides, since short texts differ by any ratio
_SIZE_CLASSES, _MIN_IN_CLASS = 5, 100
_MIN_SPREAD = 0.2  # in bits
_HALF_OF_NORMAL = 0.67  # half of a normal distribution is within so many deviations
_MIN_DEVIATION, _MIN_EXCESS = 1.75, 14
_MAX_SURPRISE = 7  # in bits
_THRESHOLD = 12
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]+")
_ENDS = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\"'\s]*$")
_INNER_STOP = regex.compile(r"(?<=\w{3}|\p{Han})\p{Sentence_Terminal}(?=\s+[\p{Lu}\p{Lo}]|\p{Han})")


class LengthFeatures:
    """The lengths of texts, and where their sentences end.

    lengths: [sides, pairs], in letters.
    differences: [2, pairs], for final and for inner full stops: 1 where the target has more, -1
        where the source has, and else 0.
    """

    def __init__(self, texts: Texts) -> None:
        measures = np.array([[_measure(pair[side]) for pair in texts] for side in (0, 1)], int)
        self.lengths, ends, stops = measures.reshape(2, -1, 3).transpose(2, 0, 1)
        self.differences = np.sign([ends[1] - ends[0], stops[1] - stops[0]])


def _measure(text: str) -> tuple[int, bool, int]:
    """Returns the length, whether it ends in a full stop, and how many it has inside."""
    # A Chinese or Korean character says as much as three letters.
    dense = 0 if text.isascii() else sum(map(len, _DENSE.findall(text)))
    return len(text) + 2 * dense, bool(_ENDS.match(text)), len(_INNER_STOP.findall(text))


class LengthRule:
    """Learns the usual ratio, its spread at each size, and how often the full stops differ."""

    def __init__(self, sample: LengthFeatures, is_usable: np.ndarray) -> None:
        lengths = sample.lengths[:, is_usable]
        self._scale, _ = _densest_half(lengths[1] / lengths[0])
        sizes, ratios, _ = self._compare(lengths)
        self._middle, radius = _densest_half(ratios)
        distances = np.abs(ratios - self._middle)
        classes = min(len(sizes) // _MIN_IN_CLASS + 1, _SIZE_CLASSES)
        self._borders = [quantile(sizes, n / classes) for n in range(1, classes)]
        groups = (distances[np.searchsorted(self._borders, sizes) == n] for n in range(classes))
        # One size may be mostly of bad pairs, so it cannot be far looser than the whole.
        radii = np.minimum([quantile(group, 0.5) for group in groups], 1.5 * radius)
        self._spreads = np.maximum(radii / _HALF_OF_NORMAL, _MIN_SPREAD)
        usual = sample.differences[:, is_usable][:, distances <= 2 * radius]
        tallies = np.array([np.bincount(differences + 1, minlength=3) for differences in usual])
        # [2, 3]: the bits by which each difference in full stops is rarer than no difference.
        self._surprises = np.clip(log2((tallies[:, 1:2] + 1) / (tallies + 1)), 0, _MAX_SURPRISE)

    def find(
        self, features: LengthFeatures, words: WordTable, evidence: list[np.ndarray]
    ) -> np.ndarray:
        """Returns a boolean [pairs]. `evidence` is that of `MisalignedRule.evidence`."""
        sizes, ratios, excess = self._compare(features.lengths)
        classes = np.searchsorted(self._borders, sizes)
        deviations = (ratios - self._middle) / self._spreads[classes]
        longer = (deviations > 0).astype(int)  # the side that says more
        ends, stops = (s[d + 1] for s, d in zip(self._surprises, features.differences, strict=True))
        stops *= features.differences[1] == np.sign(deviations)
        tails = np.choose(longer, list(map(_unexplained, words.sides, evidence))) * ~words.is_cut
        repeats = np.choose(longer, words.repeats - words.repeats[::-1])
        # The weights follow a logistic regression on spoiled captions and program messages.
        score = 3 * np.abs(deviations) + 0.9 * ends + 0.8 * stops
        score += 0.5 * np.minimum(tails, 20) + 1.5 * np.clip(repeats, 0, 6)
        is_possible = (np.abs(deviations) > _MIN_DEVIATION) & (excess > _MIN_EXCESS)
        return is_possible & (score > _THRESHOLD)

    def _compare(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns three [pairs]: the total length, the ratio in bits, and the difference."""
        source, target = lengths[0] + _SLACK, lengths[1] / self._scale + _SLACK
        return source + target, log2(target / source), np.abs(target - source)


def _densest_half(values: np.ndarray) -> tuple[float, float]:
    """Returns the middle and radius of the narrowest range with half the values (the shorth)."""
    values, half = np.sort(values), len(values) // 2
    start = np.argmin(values[half:] - values[: len(values) - half])
    return values[start + half // 2], (values[start + half] - values[start]) / 2


def _unexplained(side: SideWords, evidence: np.ndarray) -> np.ndarray:
    """From `evidence` [entries], returns [pairs]: the most bits against any prefix or suffix."""
    running = np.concatenate([[0], evidence.cumsum()])
    starts, found = firsts(side.counts), np.zeros(len(side.counts))
    heads = running[1:] - running[starts][side.pair]
    tails = running[starts + side.counts][side.pair] - running[:-1]
    np.maximum.at(found, side.pair, -np.minimum(heads, tails))
    return found
