"""Applies every rule to pairs, with what it learned from a sample of their corpus."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from ftfy import fix_encoding
from numpy.typing import ArrayLike

from nmt.corpus.cleaning import junk
from nmt.corpus.cleaning.faults import MIN_PAIRS, TOO_FEW, UNRELATED, Fault
from nmt.corpus.cleaning.languages import LanguageRule
from nmt.corpus.cleaning.lengths import LengthFeatures, LengthRule
from nmt.corpus.cleaning.misaligned import MisalignedRule, within_memory
from nmt.corpus.cleaning.numbers import NumberRule, compare_numbers
from nmt.corpus.cleaning.untranslated import UntranslatedRule
from nmt.corpus.cleaning.words import StemIndex, WordTable
from nmt.corpus.pairs import Pair


def repaired(pair: Pair) -> Pair:
    """Returns the pair with its mojibake undone."""
    source, target = (
        text if text.isascii() else fix_encoding(text).strip()
        for text in (pair.source, pair.target)
    )
    return pair._replace(source=source, target=target)


class _Batch:
    """Some pairs, with all that can be said of them without knowing the corpus."""

    def __init__(self, pairs: Sequence[Pair], validation: Collection[str]) -> None:
        fixed = list(map(repaired, pairs))
        texts = [(pair.source, pair.target) for pair in fixed]
        versions = list(zip(pairs, fixed, strict=True))
        self.faults = _flags(  # [pairs]
            {
                Fault.empty: [not all(text) for text in texts],
                Fault.validation: [
                    old.source in validation or (old != new and new.source in validation)
                    for old, new in versions
                ],
                Fault.mojibake: [junk.has_lost_characters(*text) for text in texts],
                Fault.junk: [junk.is_junk(*text) for text in texts],
                Fault.repaired: [old != new for old, new in versions],
            }
        )
        texts = [(junk.without_markup(s), junk.without_markup(t)) for s, t in texts]
        self.number_matches = np.array([compare_numbers(*text) for text in texts], int)  # [pairs]
        self.words = WordTable(texts)
        self.length_features = LengthFeatures(texts)
        self.is_comparable = ~self.words.is_same & (self.faults & Fault.empty == 0)  # [pairs]


class FaultDetector:
    """Fits the rules to a sample. `sample_faults` has its `Fault` flags; `detect` gives others'."""

    def __init__(self, sample: Sequence[Pair], validation: Collection[str]) -> None:
        self._validation = validation
        batch = _Batch(sample, validation)
        words, is_usable = batch.words, batch.is_comparable
        stems = StemIndex(words)
        self._untranslated = UntranslatedRule(words, stems)
        self._numbers = NumberRule(batch.number_matches)
        self._has_enough_pairs = is_usable.sum() >= MIN_PAIRS
        self.blind_spot: str | None = TOO_FEW
        if self._has_enough_pairs:
            self._languages = LanguageRule(words, is_usable)
            is_swapped, is_foreign = self._languages.find(words)
            is_native = is_usable & ~is_swapped & ~is_foreign
            if is_native.any():
                is_usable = is_native
            self._lengths = LengthRule(batch.length_features, is_usable)
            is_usable = within_memory(words, is_usable)
            self._misaligned = MisalignedRule(words, stems, is_usable)
            self.blind_spot = UNRELATED if self._misaligned.is_blind else None
        self.sample_faults = self._faults(batch, is_learned=is_usable)

    def detect(self, pairs: Sequence[Pair]) -> list[int]:
        """Returns the `Fault` flags of pairs that are not in the sample."""
        if not pairs:
            return []
        return self._faults(_Batch(pairs, self._validation), np.zeros(len(pairs), bool))

    def _faults(self, batch: _Batch, is_learned: np.ndarray) -> list[int]:
        """`is_learned` [pairs] marks those that the word translations were learned from.

        A later rule skips what an earlier one explains, so turning that off keeps the pair.
        """
        words = batch.words
        is_copy = self._untranslated.find(words)
        found = {
            Fault.untranslated: is_copy,
            Fault.numbers: self._numbers.find(batch.number_matches),
        }
        if self._has_enough_pairs:
            is_unexplained = batch.is_comparable & ~is_copy
            is_swapped, is_foreign = self._languages.find(words)
            found[Fault.swapped] = is_unexplained & is_swapped
            found[Fault.language] = is_unexplained & is_foreign
            is_unexplained &= ~is_swapped & ~is_foreign
            evidence = self._misaligned.evidence(words, is_learned)
            is_misaligned = self._misaligned.find(words, evidence)
            found[Fault.misaligned] = is_unexplained & is_misaligned
            for side, of_side in zip(words.sides, evidence, strict=True):
                of_side[is_misaligned[side.pair]] = 0
            is_uneven = self._lengths.find(batch.length_features, words, evidence)
            found[Fault.length] = is_unexplained & is_uneven
        return (batch.faults | _flags(found)).tolist()


def _flags(found: Mapping[Fault, ArrayLike]) -> np.ndarray:
    """Joins a boolean [pairs] for each fault into flags [pairs]."""
    values = [np.where(is_so, fault.value, 0) for fault, is_so in found.items()]
    return np.array(values).sum(axis=0)
