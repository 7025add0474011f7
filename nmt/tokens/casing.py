"""The changes of case that `data.augment` makes."""

import re

from nmt.config.corpora import Augment

_WORD_START = re.compile(r"(?<![\w'’])\w")
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread evenly between 0 and 1


def in_title_case(text: str) -> str:
    return _WORD_START.sub(lambda letter: letter[0].title(), text)


def with_augmented_case(augment: Augment, text: str, pair_number: int) -> str:
    """For learning subwords, which would otherwise spell capitals letter by letter."""
    draw = pair_number * _GOLDEN_RATIO % 1
    if draw < augment.upper_case:
        return text.upper()
    if draw < augment.upper_case + augment.title_case:
        return in_title_case(text)
    return text
