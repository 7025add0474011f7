"""Finds a glossary's terms in a sentence, and puts their translations in their place."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from nmt.corpus.placeholder_syntax import OPTION

TERM_MARKERS = BEGIN, END = "\U000f0030", "\U000f0031"  # around a translation that is given
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
WORD = regex.compile(rf"(?V1){_LETTER}+|\S")  # in a script without spaces, each character is one
_IDENTIFIER = regex.compile(rf"(?a){OPTION}|\b[^\W_]++(?:(?:_++|\.(?=[a-z]))[^\W_]++)+")
_SHORT_WORD = 3  # letters; such a word is found inside too many others


class Hit(NamedTuple):
    """A term at `line[start:stop]`."""

    start: int
    stop: int
    translations: Sequence[str]
    ending: str  # "s" for a plural whose singular is in the glossary

    @property
    def preferred(self) -> str:
        return self.translations[0]

    def is_used_in(self, translation: str) -> bool:
        return any(uses(translation, term) for term in self.translations)

    def overlaps(self, start: int, stop: int) -> bool:
        return start < self.stop and self.start < stop


class Glossary:
    """A source term is matched by whole words, in any case unless it is in capitals, such as IT."""

    def __init__(self, terms: Iterable[Sequence[str]] = ()) -> None:
        self.terms = list(dict.fromkeys((source, target) for source, target in terms))

    def overridden_by(self, newer: "Glossary") -> "Glossary":
        kept = [(s, t) for s, t in self.terms if _key(s) not in newer._translations]
        return Glossary([*newer.terms, *kept])

    def hits(self, line: str) -> Iterator[Hit]:
        """From left to right, the longest first. A part of an identifier, such as `file_name`, is
        no term."""
        inside_identifiers: set[int] = set()
        for identifier in _IDENTIFIER.finditer(line):
            inside_identifiers.update(range(identifier.start() + 1, identifier.end()))
        words, index = list(WORD.finditer(line)), 0
        while index < len(words):
            for length in self._lengths.get(_initials(words[index][0]), ()):
                span = words[index : index + length]
                start, stop = span[0].start(), span[-1].end()
                translations, ending = self._look_up([word[0] for word in span])
                if translations and inside_identifiers.isdisjoint((start, stop)):
                    yield Hit(start, stop, translations, ending)
                    index += len(span) - 1
                    break
            index += 1

    def _look_up(self, words: list[str]) -> tuple[list[str], str]:
        """The translations and the ending. It tries the words as written, folded, and singular."""
        folded = [word.casefold() for word in words]
        *first, last = folded
        forms = [(words, ""), (folded, "")]
        for ending in ("s", "es"):
            if last.endswith(ending) and len(last) - len(ending) >= _SHORT_WORD:
                forms.append(([*first, last.removesuffix(ending)], "s"))
        for form, ending in forms:
            if translations := self._translations.get(tuple(form)):
                return translations, ending
        return [], ""

    @cached_property
    def _translations(self) -> dict[tuple[str, ...], list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for source, target in self.terms:
            found.setdefault(_key(source), []).append(target)
        return found

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """By their initials, how many words the terms have, the most first."""
        found: dict[str, set[int]] = {}
        for key in filter(None, self._translations):
            found.setdefault(_initials(key[0]), set()).add(len(key))
        return {initials: sorted(lengths, reverse=True) for initials, lengths in found.items()}


def _key(term: str) -> tuple[str, ...]:
    return tuple(WORD.findall(term if term.isupper() else term.casefold()))


def _initials(word: str) -> str:
    """The first letters, which a word shares with its plural."""
    return word.casefold()[:_SHORT_WORD]


def uses(translation: str, term: str) -> bool:
    """True if the translation has the term: in any case, in a compound, with endings, or with an
    access key's `_` or `&` inside it."""
    text, term = translation.casefold(), term.casefold()
    without_keys = regex.sub("[_&]", "", text)
    words = WORD.findall(term)
    if words and words[0] not in without_keys:  # the common case, which needs no pattern
        return words[0] in "_&" and term in text
    pattern = _term_pattern(*words)
    return bool(pattern.search(text) or pattern.search(without_keys))


@lru_cache(2**14)
def _term_pattern(*words: str) -> "regex.Pattern[str]":
    body = rf"{_LETTER}{{0,3}}\s*".join(map(regex.escape, words))  # each word may have an ending
    if len(words) == 1 and len(words[0]) <= _SHORT_WORD and regex.match(f"(?V1){_LETTER}", body):
        body = f"(?<!{_LETTER}){body}(?!{_LETTER})"
    return regex.compile(f"(?V1){body}")


def annotated(line: str, hits: Iterable[Hit]) -> str:
    """Replaces each term by its translation between markers, as in Dinu et al.'s `replace`.

    Shown the source term too, a model often translates it anew.
    """
    parts, done = [], 0
    for hit in sorted(hits):
        # The space keeps the word in the pieces that it has elsewhere.
        parts.append(f"{line[done : hit.start]}{BEGIN} {hit.preferred}{END}{hit.ending}")
        done = hit.stop
    return "".join(parts) + line[done:]
