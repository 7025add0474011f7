"""Takes a label's access key out, as in `Du_plicate` or `&Open`, and puts it into the translation.
Its sign would split a word into pieces that mean nothing to a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from nmt.corpus import placeholder_syntax as syntax

_SIGNS = "_&"
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(f"{_LETTER}+")
_KEY = regex.compile(f"(?<!{_LETTER})({_LETTER}*+)(?!&\\w+;)([{_SIGNS}])({_LETTER}+)")
_ENDING = " .:\u2026\uff1a"
_MAX_WORDS = 12


class AccessKey(NamedTuple):
    """The word with the key, in parts: `Du`, `_` and `plicate`."""

    head: str
    sign: str
    tail: str

    @classmethod
    def of(cls, masked: str) -> "AccessKey | None":
        """None if the line has no key, or if it may be a name: `size_t`, `GTK_THEME`, `R&D`."""
        if not any(sign in masked for sign in _SIGNS) or len(masked.split()) > _MAX_WORDS:
            return None
        keys = [cls(*match.groups()) for match in _KEY.finditer(masked)]
        first_letter = next(filter(str.isalpha, masked), "")
        if len(keys) != 1 or first_letter.islower():
            return None
        head, sign, tail = key = keys[0]
        escaped = sign * 2  # a doubled sign is text
        is_only_sign = masked.replace(escaped, "").count(sign) == 1 and escaped + tail not in masked
        is_word = not head or (head[0].isupper() and (head[1:] + tail).islower())
        return key if is_only_sign and is_word else None

    def removed(self, masked: str) -> str:
        """The source or a translation without the key, which may be in brackets at its end."""
        masked = regex.sub(rf" ?\({self.sign}[A-Z0-9]\)(?=[{_ENDING}]*$)", "", masked)
        return regex.sub(f"({self.sign * 2})|{self.sign}", r"\1", masked)

    def added(self, translation: str, patterns: Sequence[str]) -> str:
        """The translation with the key, where it neither breaks a placeholder nor makes one."""
        spans = syntax.find(translation, patterns)
        end = max(len(translation.rstrip(_ENDING)), *(stop for _, stop in spans), 0)
        bracketed = f"({self.sign}{self.tail[0].upper()})"
        candidates = [(place, self.sign) for place in self._places(translation, spans)]
        for place, key in [*candidates, (end, bracketed)]:
            text = translation[:place] + key + translation[place:]
            if syntax.is_intact(translation, text, patterns):
                return text
        return f"{translation} {bracketed}"  # a URL, for one, would swallow it

    def _places(self, text: str, spans: Sequence[syntax.Span]) -> Iterator[int]:
        """Where the sign may go, best first."""
        codes, texts = syntax.split(text, spans)
        text = syntax.woven(texts, ["\n" * len(code) for code in codes])
        words, letter = list(_WORD.finditer(text)), self.tail[0].lower()
        yield from (w.start() + len(self.head) for w in words if w[0] == self.head + self.tail)
        yield from (word.start() for word in words if word[0][0].lower() == letter)
        inside = [place for place, other in enumerate(text) if other.lower() == letter]
        # Scripts without case, such as Chinese, give the Latin letter in brackets.
        starts = [word.start() for word in words if word[0][0].lower() != word[0][0].upper()]
        # A key inside a word suggests that other labels have taken the first letters.
        yield from inside + starts if self.head else starts + inside
