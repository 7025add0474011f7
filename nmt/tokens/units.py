"""What the numbers of an alignment count.

A vocabulary file's tokens are the user's own, so they are counted, as in OpenNMT-tf. Subwords are
made out of the user's sight, so there the words between spaces are counted.

A sentence's units are given by their bounds: unit N has the tokens from bound N to bound N + 1.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain

from nmt.tokens.splitters import _WORD
from nmt.tokens.tokenizer import Tokenizer
from nmt.tokens.words import Words

words_of = _WORD.findall


def unit_name(tokenizer: Tokenizer) -> str:
    return "tokens" if isinstance(tokenizer, Words) else "words"


class Units:
    """It remembers each word that it meets, so one serves a block of lines, not a corpus."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._alone = cache(lambda word: tokenizer.encode([word])[0])

    def bounds(self, line: str, ids: list[int]) -> Sequence[int]:
        """`ids` may have been cut short, which leaves the last words no token."""
        if isinstance(self._tokenizer, Words):
            return range(len(ids) + 1)
        parts = list(map(self._alone, words_of(line)))
        if list(chain.from_iterable(parts)) == ids:
            return [0, *accumulate(map(len, parts))]
        # Slower, for a line with other spacing, or a tokenizer that looks across words.
        bounds = [0]
        for word in _WORD.finditer(line):
            if bounds[-1] == len(ids):
                break
            (beginning,) = self._tokenizer.encode([line[: word.end()]])
            bounds.append(min(max(len(beginning), bounds[-1]), len(ids)))
        return bounds + [len(ids)] * (len(parts) + 1 - len(bounds))
