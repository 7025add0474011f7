"""Applies every rule to pairs, with what it learned from a sample of their corpus."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from ftfy import fix_encoding
from numpy.typing import ArrayLike

from nmt.corpus.cleaning import junk
from nmt.corpus.cleaning.copies import Copies
from nmt.corpus.cleaning.faults import LEAST_PAIRS, TOO_FEW, UNRELATED, Fault
from nmt.corpus.cleaning.languages import Languages
from nmt.corpus.cleaning.lengths import Lengths, Outline
from nmt.corpus.cleaning.lexicon import Lexicon, affordable
from nmt.corpus.cleaning.numbers import Numbers, compare_numbers
from nmt.corpus.cleaning.words import Stems, Words
from nmt.corpus.pairs import Pair


def repaired(pair: Pair) -> Pair:
    source, target = (
        text if text.isascii() else fix_encoding(text).strip() for text in (pair[0], pair[1])
    )
    return pair._replace(source=source, target=target)


class _Batch:
    """Some pairs, with all that can be said of them without knowing the corpus."""

    def __init__(self, pairs: Sequence[Pair], validation: Collection[str]) -> None:
        fixed = list(map(repaired, pairs))
        texts = [(pair.source, pair.target) for pair in fixed]
        self.faults = _flags(
            {
                Fault.empty: [not all(text) for text in texts],
                Fault.validation: [
                    a.source in validation or a != b and b.source in validation
                    for a, b in zip(pairs, fixed, strict=True)
                ],
                Fault.mojibake: [junk.has_lost_characters(*text) for text in texts],
                Fault.junk: [junk.is_junk(*text) for text in texts],
                Fault.repaired: [a != b for a, b in zip(pairs, fixed, strict=True)],
            }
        )
        texts = [(junk.without_markup(s), junk.without_markup(t)) for s, t in texts]
        self.matches = np.array([compare_numbers(*text) for text in texts], int)
        self.words, self.outline = Words(texts), Outline(texts)
        self.is_comparable = ~self.words.is_same & (self.faults & Fault.empty == 0)


class Judge:
    """`faults` has those of the sample. Other pairs are given to `judge`."""

    def __init__(self, sample: Sequence[Pair], validation: Collection[str]) -> None:
        self._validation, batch = validation, _Batch(sample, validation)
        words, stems, is_usable = batch.words, Stems(batch.words), batch.is_comparable
        self._copies, self._numbers = Copies(words, stems), Numbers(batch.matches)
        self._has_learned = is_usable.sum() >= LEAST_PAIRS
        self.blind_spot: str | None = TOO_FEW
        if self._has_learned:
            self._languages = Languages(words, is_usable)
            is_native = is_usable & ~np.any(self._languages.find(words), 0)
            is_usable = is_native if is_native.any() else is_usable
            self._lengths = Lengths(batch.outline, is_usable)
            is_usable = affordable(words, is_usable)
            self._lexicon = Lexicon(words, stems, is_usable)
            self.blind_spot = UNRELATED if self._lexicon.is_blind else None
        self.faults = self._faults(batch, is_usable)

    def judge(self, pairs: Sequence[Pair]) -> list[int]:
        if not pairs:
            return []
        return self._faults(_Batch(pairs, self._validation), np.zeros(len(pairs), bool))

    def _faults(self, batch: _Batch, is_learned: np.ndarray) -> list[int]:
        """What one rule explains is not held against the next, so turning a rule off keeps it."""
        words = batch.words
        is_copy = self._copies.find(words)
        found = {Fault.untranslated: is_copy, Fault.numbers: self._numbers.find(batch.matches)}
        if self._has_learned:
            is_open = batch.is_comparable & ~is_copy
            is_swapped, is_foreign = self._languages.find(words)
            found |= {Fault.swapped: is_open & is_swapped, Fault.language: is_open & is_foreign}
            is_open &= ~is_swapped & ~is_foreign
            evidence = self._lexicon.evidence(words, is_learned)
            is_misaligned = self._lexicon.find(words, evidence)
            for side, of_side in zip(words.sides, evidence, strict=True):
                of_side[is_misaligned[side.pair]] = 0
            found[Fault.misaligned] = is_open & is_misaligned
            found[Fault.length] = is_open & self._lengths.find(batch.outline, words, evidence)
        return (batch.faults | _flags(found)).tolist()


def _flags(found: Mapping[Fault, ArrayLike]) -> np.ndarray:
    values = [np.where(is_so, fault.value, 0) for fault, is_so in found.items()]
    return np.array(values).sum(axis=0)
