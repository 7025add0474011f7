"""The units that an alignment's indices count: tokens or words.

A vocabulary file's tokens are the user's own, so they count, as in OpenNMT-tf. Users never see
subwords, so there the words between spaces count. Unit N has the tokens from bound N to N + 1.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain

from nmt.tokens.splitters import SPACED_WORD
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.words import Words

words_of = SPACED_WORD.findall


def unit_name(tokenizer: Tokenizer) -> str:
    return "tokens" if isinstance(tokenizer, Words) else "words"


class Units:
    """Caches each word's ids, so make one for a block of lines, not for a whole corpus."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._encode_word = cache(lambda word: tokenizer.encode([word])[0])

    def bounds(self, line: str, ids: list[int]) -> Sequence[int]:
        """The bounds of the line's units. If `ids` were truncated, the last units are empty."""
        if isinstance(self._tokenizer, Words):
            return range(len(ids) + 1)
        parts = list(map(self._encode_word, words_of(line)))
        if list(chain.from_iterable(parts)) == ids:
            return [0, *accumulate(map(len, parts))]
        # Slower, for a line with other spacing, or a tokenizer that looks across words.
        bounds = [0]
        for word in SPACED_WORD.finditer(line):
            if bounds[-1] == len(ids):
                break
            (beginning,) = self._tokenizer.encode([line[: word.end()]])
            bounds.append(min(max(len(beginning), bounds[-1]), len(ids)))
        return bounds + [len(ids)] * (len(parts) + 1 - len(bounds))
