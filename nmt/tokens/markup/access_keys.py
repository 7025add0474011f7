"""Takes a label's access key out, as in `Du_plicate` or `&Open`, and puts it into the translation.

Its sign cuts a word into pieces that mean nothing to a model.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from nmt.corpus import placeholder_syntax

_SIGNS = "_&"
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(f"{_LETTER}+")
_KEY = regex.compile(f"(?<!{_LETTER})({_LETTER}*+)([{_SIGNS}])({_LETTER}+)")
_ENDING = " .:\u2026\uff1a"
_MOST_WORDS = 12


class AccessKey(NamedTuple):
    """With the parts of its word."""

    head: str
    sign: str
    tail: str

    @classmethod
    def of(cls, masked: str) -> "AccessKey | None":
        """Only where a name such as `size_t`, `GTK_THEME` or `R&D` is unlikely."""
        if not any(sign in masked for sign in _SIGNS) or len(masked.split()) > _MOST_WORDS:
            return None
        keys = [cls(*match.groups()) for match in _KEY.finditer(masked)]
        if len(keys) != 1 or next(filter(str.isalpha, masked), "").islower():
            return None
        head, sign, tail = key = keys[0]
        is_alone = masked.replace(sign * 2, "").count(sign) == 1 and sign * 2 + tail not in masked
        is_word = not head or head[0].isupper() and (head[1:] + tail).islower()
        return key if is_alone and is_word else None

    def removed(self, masked: str) -> str:
        """From the source or a translation, which may have it in brackets at its end."""
        masked = regex.sub(rf" ?\({self.sign}[A-Z0-9]\)(?=[{_ENDING}]*$)", "", masked)
        return regex.sub(f"({self.sign * 2})|{self.sign}", r"\1", masked)  # a doubled one is text

    def added(self, translation: str, patterns: Sequence[str]) -> str:
        """It never falls into a placeholder, nor makes one."""
        spans = placeholder_syntax.find(translation, patterns)
        end = max(len(translation.rstrip(_ENDING)), *(stop for _, stop in spans), 0)
        bracketed = f"({self.sign}{self.tail[0].upper()})"
        ways = [(place, self.sign) for place in self._places(translation, spans)]
        for place, key in [*ways, (end, bracketed)]:
            text = translation[:place] + key + translation[place:]
            if placeholder_syntax.is_intact(translation, text, patterns):
                return text
        return f"{translation} {bracketed}"  # a URL, for one, would swallow it

    def _places(self, text: str, spans: Sequence[placeholder_syntax.Span]) -> Iterator[int]:
        """Best first. A key inside a word keeps its letter, as the first ones are taken then."""
        text = placeholder_syntax.blank(text, spans)
        words, letter = list(_WORD.finditer(text)), self.tail[0].lower()
        yield from (w.start() + len(self.head) for w in words if w[0] == self.head + self.tail)
        yield from (word.start() for word in words if word[0][0].lower() == letter)
        inside = [place for place, other in enumerate(text) if other.lower() == letter]
        # Scripts without case, such as Chinese, give the Latin letter in brackets.
        firsts = [word.start() for word in words if word[0][0].lower() != word[0][0].upper()]
        yield from inside + firsts if self.head else firsts + inside
