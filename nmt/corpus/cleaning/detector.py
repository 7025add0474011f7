"""Applies every rule to pairs, with what it learned from a sample of their corpus."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from ftfy import fix_encoding

from nmt.config.corpora import Cleaning
from nmt.corpus.cleaning import junk, numbers
from nmt.corpus.cleaning.languages import LanguageRule
from nmt.corpus.cleaning.lengths import LengthFeatures, LengthRule
from nmt.corpus.cleaning.misaligned import MisalignedRule, within_memory
from nmt.corpus.cleaning.words import StemIndex, WordTable
from nmt.corpus.pairs import Pair

# By their keys in `data.clean`. A pair's flags have a bit for each, and the first one drops it.
FAULTS = {
    "empty": "with an empty side",
    "validation": "in a validation set",
    "mojibake": "with mojibake beyond repair",
    "untranslated": "untranslated copies",
    "junk": "with markup or symbol junk",
    "swapped": "with swapped sides",
    "language": "in the wrong language",
    "misaligned": "misaligned",
    "numbers": "with numbers that disagree",
    "length": "truncated or padded",
}
_BITS = {name: 1 << place for place, name in enumerate([*FAULTS, "repaired"])}
_MIN_PAIRS = 100  # distinct ones, to learn a corpus's languages, words and lengths from
_MIN_COPIED_WORDS = 3  # `OK` and `Microsoft Windows` may well be their own translations
_CARRIED_SHARE = 0.3
TOO_FEW = (
    f"under {_MIN_PAIRS} different translations are too few to find wrong languages, swapped "
    "sides, misaligned pairs or wrong lengths"
)
UNRELATED = (
    "the words of one side hardly predict the other's, so misaligned pairs cannot be found: "
    "either the corpus is too small for that, or most of it is misaligned"
)


@cache
def verdict(flags: int, rules: Cleaning) -> tuple[str | None, bool]:
    """Returns the reason to drop a pair, if any, and whether it is repaired."""
    names = (name for name in FAULTS if flags & _BITS[name])
    reason = next((name for name in names if name == "empty" or getattr(rules, name)), None)
    return reason, rules.mojibake and bool(flags & _BITS["repaired"])


def repaired(pair: Pair) -> Pair:
    """Returns the pair with its mojibake undone."""
    source, target = (text if text.isascii() else fix_encoding(text).strip() for text in pair[:2])
    return Pair(source, target, pair.weight)


class _Batch:
    """Some pairs, with all that can be said of them without knowing the corpus."""

    def __init__(self, pairs: Sequence[Pair], validation: Collection[str]) -> None:
        versions = [(pair, repaired(pair)) for pair in pairs]
        texts = [(new.source, new.target) for _, new in versions]
        self.faults = {  # each a boolean [pairs]
            "empty": [not all(text) for text in texts],
            "validation": [
                old.source in validation or (old != new and new.source in validation)
                for old, new in versions
            ],
            "mojibake": [junk.has_lost_characters(*text) for text in texts],
            "junk": [junk.is_junk(*text) for text in texts],
            "repaired": [old != new for old, new in versions],
        }
        texts = [(junk.without_markup(s), junk.without_markup(t)) for s, t in texts]
        self.number_matches = np.array([numbers.compare(*text) for text in texts], int)  # [pairs]
        self.words, self.length_features = WordTable(texts), LengthFeatures(texts)
        self.is_comparable = ~self.words.is_same & ~np.array(self.faults["empty"], bool)  # [pairs]


class FaultDetector:
    """Fits the rules to a sample. `sample_faults` has its pairs' flags; `detect` gives others'."""

    def __init__(self, sample: Sequence[Pair], validation: Collection[str]) -> None:
        self._validation = validation
        batch = _Batch(sample, validation)
        words, is_usable = batch.words, batch.is_comparable
        stems = StemIndex(words)
        self._untranslated = _UntranslatedRule(words, stems)
        self._faulty_match = numbers.lowest_faulty_match(batch.number_matches)
        self.blind_spot: str | None = TOO_FEW
        if is_usable.sum() >= _MIN_PAIRS:
            self._languages = LanguageRule(words, is_usable)
            is_swapped, is_foreign = self._languages.find(words)
            is_native = is_usable & ~is_swapped & ~is_foreign
            if is_native.any():
                is_usable = is_native
            self._lengths = LengthRule(batch.length_features, is_usable)
            is_usable = within_memory(words, is_usable)
            self._misaligned = MisalignedRule(words, stems, is_usable)
            self.blind_spot = UNRELATED if self._misaligned.is_blind else None
        self.sample_faults = self._flags(batch, is_learned=is_usable)

    def detect(self, pairs: Sequence[Pair]) -> list[int]:
        """Returns the flags of pairs that are not in the sample."""
        is_learned = np.zeros(len(pairs), bool)
        return self._flags(_Batch(pairs, self._validation), is_learned) if pairs else []

    def _flags(self, batch: _Batch, is_learned: np.ndarray) -> list[int]:
        """`is_learned` [pairs] marks those that the word translations were learned from."""
        words = batch.words
        found = {"untranslated": self._untranslated.find(words)}
        found["numbers"] = batch.number_matches >= self._faulty_match
        if self.blind_spot != TOO_FEW:
            # A later rule skips what an earlier one explains, so turning that off keeps the pair.
            is_unexplained = batch.is_comparable & ~found["untranslated"]
            is_swapped, is_foreign = self._languages.find(words)
            found["swapped"] = is_unexplained & is_swapped
            found["language"] = is_unexplained & is_foreign
            is_unexplained &= ~is_swapped & ~is_foreign
            evidence = self._misaligned.evidence(words, is_learned)
            is_misaligned = self._misaligned.find(words, evidence)
            found["misaligned"] = is_unexplained & is_misaligned
            for side, of_side in zip(words.sides, evidence, strict=True):
                of_side[is_misaligned[side.pair]] = 0
            is_uneven = self._lengths.find(batch.length_features, words, evidence)
            found["length"] = is_unexplained & is_uneven
        bits = [np.where(is_so, _BITS[name], 0) for name, is_so in (batch.faults | found).items()]
        return np.sum(bits, axis=0).tolist()


class _UntranslatedRule:
    """Learns which words, such as names and commands, are carried over as they are."""

    def __init__(self, sample: WordTable, stems: StemIndex) -> None:
        self._stems = stems
        uses, carried = np.zeros((2, stems.size))
        for side in sample.sides:
            is_counted = ~sample.is_same[side.pair]  # a copy would vouch for its own words
            uses += np.bincount(side.stem, is_counted, stems.size)
            carried += np.bincount(side.stem, is_counted & side.is_shared, stems.size)
        self._is_unseen, self._is_translated = uses == 0, carried < _CARRIED_SHARE * uses  # [stems]

    def find(self, words: WordTable) -> np.ndarray:
        """Returns a boolean [pairs]: the target repeats words that the corpus would translate."""
        source, stems = words.sides[0], self._stems.of(words)[0]
        is_doubtful = self._is_unseen[stems] & words.is_same[source.pair]
        is_copied = source.is_shared & words.has_letters[source.word]
        is_copied &= self._is_translated[stems] | is_doubtful
        copied = source.sums(is_copied * words.weights[source.word])
        changed = np.maximum(*(side.sums(~side.is_shared) for side in words.sides))
        return copied >= _MIN_COPIED_WORDS * (1 + changed)
