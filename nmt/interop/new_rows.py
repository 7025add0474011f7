"""The initial embedding of a token that is new to a model: a mean of related tokens' rows."""

import random
import unicodedata
from typing import NamedTuple

import numpy as np

from nmt.corpus.synthetic import TAG as SYNTHETIC_TAG
from nmt.tokens.markup import placeholders, terms
from nmt.tokens.pieces import TAG, is_text
from nmt.tokens.tokenizer import SPACE_MARK, Tokenizer

# Two random tokens are mixed in, so that new tokens with the same relatives get different rows.
_UNRELATED_SHARE = 0.25
# Markers start as characters that a model already copies. It knows that brackets go in pairs.
_MARKER_RELATIVES = (
    placeholders.LETTERS
    | dict.fromkeys(placeholders.OPENING, "([")
    | dict.fromkeys(placeholders.CLOSING, ")]")
    | dict.fromkeys(terms.TERM_MARKERS, SPACE_MARK)  # a bare space changes no sentence
)


class Blend(NamedTuple):
    """A weighted mean of old rows. So the new token's logit is a mean, and never the largest."""

    related: list[int]
    unrelated: list[int]

    def of(self, values: np.ndarray) -> np.ndarray:
        """[old vocabulary, ...] -> [...]"""
        related = values[self.related].mean(0, np.float64)
        unrelated = values[self.unrelated].mean(0, np.float64)
        return (1 - _UNRELATED_SHARE) * related + _UNRELATED_SHARE * unrelated


class Blender:
    def __init__(self, old: Tokenizer) -> None:
        self._old, self._tokens = old, old.tokens()
        self._ids = {token: index for index, token in enumerate(self._tokens) if is_text(token)}
        self._text_ids = list(self._ids.values())
        self._by_category: dict[str, list[int]] = {}
        for token, index in self._ids.items():
            if len(token) == 1:
                self._by_category.setdefault(unicodedata.category(token), []).append(index)

    def blend(self, token: str) -> Blend:
        chance = random.Random(token)  # its `random` is the same in every version of Python
        unrelated = [self._text_ids[int(chance.random() * len(self._text_ids))] for _ in range(2)]
        return Blend(self._related(token) or self._text_ids, unrelated)

    def _related(self, token: str) -> list[int]:
        """For a tag, the other tags. For a word, the pieces that spelled it. For a character that
        had none, its other case and its base letter, or else its Unicode category."""
        if TAG.fullmatch(token):
            return [index for index, other in enumerate(self._tokens) if TAG.fullmatch(other)]
        text = token.replace(SPACE_MARK, " ").strip(" ")
        if len(text) != 1:
            return self._spelling(text)
        relatives = text.swapcase() + unicodedata.normalize("NFD", text)[0]
        relatives = _MARKER_RELATIVES.get(text, relatives)
        known = [self._ids[character] for character in relatives if character in self._ids]
        if text in _MARKER_RELATIVES or text == SYNTHETIC_TAG:
            return known
        known = known or self._by_category.get(unicodedata.category(text), [])
        # A model that met the character in training has learned to expect `<unk>` in its place.
        half_unknown = known + [self._old.unknown_id] * max(len(known), 1)
        return self._spelling(text) or half_unknown

    def _spelling(self, text: str) -> list[int]:
        ids = self._old.encode([text])[0]
        known = [i for i in ids if i != self._old.unknown_id and self._tokens[i] != SPACE_MARK]
        return known if len(text) > 1 or self._old.unknown_id not in ids else []
