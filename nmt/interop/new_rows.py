"""Where the row of a token that is new to a model starts."""

import random
import unicodedata
from typing import NamedTuple

import numpy as np

from nmt.corpus.synthetic import TAG as MADE
from nmt.tokens.markup import placeholders, terms
from nmt.tokens.pieces import TAG, is_text
from nmt.tokens.tokenizer import Tokenizer

_OWN_SHARE = 0.25  # of a row that is its own, so that two with the same kin differ
# A model already copies these, and knows that brackets go in pairs.
_LIKE = (
    placeholders.LETTERS
    | dict.fromkeys(placeholders.OPENING, "([")
    | dict.fromkeys(placeholders.CLOSING, ")]")
    | dict.fromkeys(terms.TERM_MARKERS, "\u2581")  # a bare space, which changes no sentence
)


class Blend(NamedTuple):
    """A weighted mean of old rows. So its logit is their mean, and never the largest."""

    kin: list[int]
    strangers: list[int]

    def of(self, values: np.ndarray) -> np.ndarray:
        kin, strangers = (values[rows].mean(0, np.float64) for rows in self)
        return (1 - _OWN_SHARE) * kin + _OWN_SHARE * strangers


class Blender:
    def __init__(self, old: Tokenizer) -> None:
        self._old, self._tokens = old, old.tokens()
        self._ids = {token: index for index, token in enumerate(self._tokens) if is_text(token)}
        self._texts = list(self._ids.values())
        self._by_category: dict[str, list[int]] = {}
        for token, index in self._ids.items():
            if len(token) == 1:
                self._by_category.setdefault(unicodedata.category(token), []).append(index)

    def blend(self, token: str) -> Blend:
        chance = random.Random(token)  # its `random` is the same in every version of Python
        strangers = [self._texts[int(chance.random() * len(self._texts))] for _ in range(2)]
        return Blend(self._kin(token) or self._texts, strangers)

    def _kin(self, token: str) -> list[int]:
        """Other tags; the pieces that spelled it; its other case and its base; its kind."""
        if TAG.fullmatch(token):
            return [index for index, other in enumerate(self._tokens) if TAG.fullmatch(other)]
        text = token.replace("\u2581", " ").strip(" ")
        if len(text) != 1:
            return self._spelling(text)
        relatives = _LIKE.get(text) or text.swapcase() + unicodedata.normalize("NFD", text)[0]
        known = [self._ids[character] for character in relatives if character in self._ids]
        if text in _LIKE or text == MADE:
            return known
        known = known or self._by_category.get(unicodedata.category(text), [])
        # A model that met the character in training has learned to expect `<unk>` in its place.
        return self._spelling(text) or [*known, *[self._old.unknown_id] * (len(known) or 1)]

    def _spelling(self, text: str) -> list[int]:
        ids = self._old.encode([text])[0]
        known = [i for i in ids if i != self._old.unknown_id and self._tokens[i] != "\u2581"]
        return known if len(text) > 1 or self._old.unknown_id not in ids else []
