"""The changes of case that `data.augment` makes."""

import re

from nmt.config.corpora import Augment

Texts = tuple[str, str]  # a source and its target

_WORD_START = re.compile(r"(?<![\w'’])\w")


def in_title_case(text: str) -> str:
    return _WORD_START.sub(lambda letter: letter[0].title(), text)


def cased_like(augment: Augment, texts: Texts, number: int) -> Texts:
    """For learning subwords, which would else spell capitals letter by letter."""
    draw = number * 0.6180339887498949 % 1
    if draw < augment.upper_case:
        return texts[0].upper(), texts[1].upper()
    if draw < augment.upper_case + augment.title_case:
        return in_title_case(texts[0]), in_title_case(texts[1])
    return texts
