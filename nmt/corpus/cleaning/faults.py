"""What can be wrong with a pair, and how often it is in a corpus."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from enum import IntFlag, auto
from functools import cache
from typing import Self

import numpy as np

from nmt.config.corpora import Cleaning

FAULTS_DTYPE = np.dtype("<u2")
MIN_PAIRS = 100  # distinct ones, to learn a corpus's languages, words and lengths from
TOO_FEW = (
    f"under {MIN_PAIRS} different translations are too few to find wrong languages, swapped "
    "sides, misaligned pairs or wrong lengths"
)
UNRELATED = (
    "the words of one side hardly predict the other's, so misaligned pairs cannot be found: "
    "either the corpus is too small for that, or most of it is misaligned"
)


class Fault(IntFlag):
    """A pair that has several is dropped for the first. The names are those of `data.clean`."""

    empty = auto()
    validation = auto()
    mojibake = auto()
    untranslated = auto()
    junk = auto()
    swapped = auto()
    language = auto()
    misaligned = auto()
    numbers = auto()
    length = auto()
    repaired = auto()  # the one that is no reason to drop


_MEANINGS = {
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


@cache
def verdict(faults: int, rules: Cleaning) -> tuple[str | None, bool]:
    """Returns the reason to drop a pair, if any, and whether it is repaired."""
    names = (str(fault.name) for fault in Fault(faults) & ~Fault.repaired)
    reason = next((name for name in names if name == "empty" or getattr(rules, name)), None)
    return reason, rules.mojibake and bool(faults & Fault.repaired)


@dataclass(frozen=True)
class Tally:
    """How often each combination of faults occurs, whichever rules are on."""

    counts: list[tuple[int, int]]  # `Fault` flags, and how many pairs have just those
    corpus_size: int  # more than were counted, if those are a sample
    blind_spot: str | None  # what the rules could not look for, and why

    @property
    def pairs(self) -> int:
        return sum(count for _, count in self.counts)

    def reasons(self, rules: Cleaning) -> dict[str, int]:
        """Returns how many pairs each rule drops, the most first."""
        found = Counter[str]()
        for faults, count in self.counts:
            if reason := verdict(faults, rules)[0]:
                found[reason] += count
        return dict(found.most_common())

    def in_words(self, rules: Cleaning) -> dict[str, int]:
        return {_MEANINGS[reason]: count for reason, count in self.reasons(rules).items()}

    def repaired(self, rules: Cleaning) -> int:
        """Returns how many of the kept pairs are repaired."""
        return sum(count for faults, count in self.counts if verdict(faults, rules) == (None, True))

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
