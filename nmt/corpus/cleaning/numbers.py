"""Compares the numbers of two sides, however each language writes them."""

import re
from enum import IntEnum
from itertools import islice, product

import numpy as np

_DIGITS = re.compile(r"\d+")
_SLOT = re.compile(r"%(?:\d+\$)?[-+#]?[\d.]+l*[a-z]|%\d+\$|\{\d+\}")  # of a program's message
_THOUSANDS = re.compile(r"(?<=\d)[,.'’٬\s](?=\d{3}(?!\d))")
_FRACTION = re.compile(r"\d[.,]\d")
_AFTERNOON = re.compile(r"(?i)\d\s?p\.?m\b")
_MYRIADS = re.compile("[万萬亿億千만억천]|lakh|crore")
_BUDDHIST_ERA = 543
_LONGEST = 50  # digits that are compared
_MAX_COMPARISONS = 100


class Match(IntEnum):
    UNREMARKABLE = 0
    LARGE_ON_BOTH = 1
    LARGE_ON_ONE = 2  # too large to be spelled out in most texts
    DIFFERENT = 3


def compare(source: str, target: str) -> Match:
    if not (_DIGITS.search(source) or _DIGITS.search(target)):
        return Match.UNREMARKABLE
    source, target = _SLOT.sub(" ", source), _SLOT.sub(" ", target)
    ours, theirs = _numbers(source), _numbers(target)
    if ours == theirs or _digits(source) == _digits(target):
        return Match.LARGE_ON_BOTH if any(map(_is_large, ours)) else Match.UNREMARKABLE
    ours, theirs = ours - theirs, theirs - ours
    if ours and theirs:
        pairs = islice(product(sorted(ours), sorted(theirs)), _MAX_COMPARISONS)
        is_explained = any(_may_be_equal(*pair, f"{source} {target}") for pair in pairs)
        return Match.UNREMARKABLE if is_explained else Match.DIFFERENT
    return Match.LARGE_ON_ONE if any(map(_is_large, ours | theirs)) else Match.UNREMARKABLE


def lowest_faulty_match(sample: np.ndarray) -> Match:
    """Learns from matches [pairs] whether one side spells large numbers out, as Bibles do."""
    counts = np.bincount(sample, minlength=len(Match))
    spells_out = counts[Match.LARGE_ON_ONE] > 20 * (counts[Match.LARGE_ON_BOTH] + 1)
    return Match.DIFFERENT if spells_out else Match.LARGE_ON_ONE


def _numbers(text: str) -> set[int]:
    return {int(digits[:_LONGEST]) for digits in _DIGITS.findall(_THOUSANDS.sub("", text))} - {0}


def _digits(text: str) -> list[int]:
    """Returns all digits, as phone numbers and Indian amounts are grouped in many ways."""
    return [int(digit) for digits in _DIGITS.findall(text) for digit in digits]


def _is_large(number: int) -> bool:
    return number > 100 and number % 100 != 0


def _may_be_equal(ours: int, theirs: int, text: str) -> bool:
    """True for 5 million and 5,000,000, for 5 pm and 17:00, or for a Thai year."""
    small, large = sorted((ours, theirs))
    if str(small).rstrip("0") == str(large).rstrip("0"):
        return large >= 1000 * small or bool(_MYRIADS.search(text))
    if str(large).startswith(str(small)) and large % 10 == 0 and _FRACTION.search(text):
        return True  # 1.5 million
    if large % 100 == small and 1900 < large < 2100:  # the 80s
        return small % 10 == 0
    if large - small == 12:
        return large <= 24 and bool(_AFTERNOON.search(text))
    return large - small == _BUDDHIST_ERA and 1800 < small < 2200
