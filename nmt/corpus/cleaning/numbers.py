"""Compares the numbers of two sides, however each language writes them."""

import re
from decimal import Decimal
from enum import IntEnum
from itertools import islice, product

import numpy as np

_DIGITS = re.compile(r"\d+")
_SLOT = re.compile(r"%(?:\d+\$)?[-+#]?[\d.]+l*[a-z]|%\d+\$|\{\d+\}")  # of a program's message
_THOUSANDS = re.compile(r"(?<=\d)[,.'’٬\s](?=\d{3}(?!\d))")
_FRACTION = re.compile(r"\d[.,]\d")
_AFTERNOON = re.compile(r"(?i)\d\s?p\.?m\b|午後|[下中]午|[晚夜밤]|夕方|오후|저녁")
_MYRIADS = re.compile("[万萬亿億千만억천]|lakh|crore")
_CJK_DIGITS = (
    "〇零영 一壹일 二两兩贰貳이 三叁參삼 四肆사 五伍오 六陆陸육 七柒칠 八捌팔 九玖구".split()
)
_DIGIT_OF = {ord(sign): str(digit) for digit, signs in enumerate(_CJK_DIGITS) for sign in signs}
_CJK_UNITS = {1: "十拾십", 2: "百佰백", 3: "千仟천", 4: "万萬만", 8: "亿億억", 12: "兆조"}
_POWER_OF = {sign: power for power, signs in _CJK_UNITS.items() for sign in signs}
_UNITS, _DECIMAL = "".join(_POWER_OF), r"\d{1,50}(?:[.,]\d{1,50})?"
_NUMERAL = re.compile(
    rf"{_DECIMAL}(?:[{_UNITS}]+(?: ?{_DECIMAL})?){{0,12}}|[{''.join(_CJK_DIGITS)}{_UNITS}]{{1,50}}"
)
# Years of an era, tenths, and discounts named by what is left to pay.
_UNREADABLE = re.compile(
    r"(明治|大正|昭和|平成|令和|民[国國]|단기) ?[\d元一二三四五六七八九十]|\d[割折成할]"
)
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
    match = _compare_digits(source, target)
    # A numeral such as 一 may be part of a word, so it can only speak for a pair.
    if match >= Match.LARGE_ON_ONE:
        rest = _compare_digits(*_without_equal_numerals(source, target))
        if rest < Match.LARGE_ON_ONE or _UNREADABLE.search(f"{source} {target}"):
            return Match.UNREMARKABLE
    return match


def _compare_digits(source: str, target: str) -> Match:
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


def _without_equal_numerals(source: str, target: str) -> tuple[str, str]:
    """Removes each Chinese, Japanese or Korean numeral that the other side has, in any form."""
    source, target = _THOUSANDS.sub("", source), _THOUSANDS.sub("", target)
    ours, theirs = _NUMERAL.findall(source), _NUMERAL.findall(target)
    equal = {_figures(text) for text in ours + theirs if not re.fullmatch(_DECIMAL, text)}
    equal &= set(map(_figures, ours)) & set(map(_figures, theirs))

    def unless_equal(numeral: re.Match[str]) -> str:
        return "0" if _figures(numeral[0]) in equal else numeral[0]

    return _NUMERAL.sub(unless_equal, source), _NUMERAL.sub(unless_equal, target)


def _figures(numeral: str) -> tuple[int, ...]:
    """Returns the significant digits, which 1億3500万 shares with 135 million in any language."""
    total = section = number = Decimal(0)  # a section is what a myriad multiplies
    for part in re.findall(r"[\d.]+|\S", numeral.translate(_DIGIT_OF).replace(",", ".")):
        unit = 10 ** _POWER_OF.get(part, 0)
        if unit == 1:
            number = Decimal(part)
        elif unit < 10_000:
            section, number = section + (number or 1) * unit, Decimal(0)
        else:
            total += (section + number or (0 if total else 1)) * unit
            section = number = Decimal(0)
    return (total + section + number).normalize().as_tuple().digits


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
