"""Finds a glossary's terms in a sentence, and puts their translations in their place."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from nmt.corpus.placeholder_syntax import OPTION

MARKERS = BEGIN, END = "\U000f0030", "\U000f0031"  # around a translation that is given
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
WORD = regex.compile(rf"(?V1){_LETTER}+|\S")
_NAME = regex.compile(rf"(?a){OPTION}|\b[^\W_]++(?:(?:_++|\.(?=[a-z]))[^\W_]++)+")
_SHORT = 4  # letters; a shorter word is found inside too many others


class Hit(NamedTuple):
    start: int
    stop: int
    translations: Sequence[str]  # the preferred one first
    ending: str  # of a plural, where the glossary has the singular

    def is_used_in(self, translation: str) -> bool:
        return any(uses(translation, term) for term in self.translations)


class Glossary:
    """A source term is matched by whole words, in any case unless it is in capitals, such as IT."""

    def __init__(self, terms: Iterable[Sequence[str]] = ()) -> None:
        self.terms = list(dict.fromkeys((source, target) for source, target in terms))

    def overridden_by(self, newer: "Glossary") -> "Glossary":
        kept = (term for term in self.terms if _key(term[0]) not in newer._translations)
        return Glossary([*newer.terms, *kept])

    def hits(self, line: str) -> Iterator[Hit]:
        """From left to right, the longest first. No term is a mere part of a name: `file_name`."""
        inside = {at for name in _NAME.finditer(line) for at in range(name.start() + 1, name.end())}
        words, index = list(WORD.finditer(line)), 0
        while index < len(words):
            for length in self._lengths.get(words[index][0].casefold()[:3], ()):
                span = words[index : index + length]
                ends = span[0].start(), span[-1].end()
                if inside.isdisjoint(ends) and (found := self._find([word[0] for word in span])):
                    yield Hit(*ends, *found)
                    index += len(span) - 1
                    break
            index += 1

    def _find(self, words: list[str]) -> tuple[list[str], str] | None:
        *first, last = folded = [word.casefold() for word in words]
        endings = (s for s in ("s", "es") if last.endswith(s) and len(last) - len(s) >= _SHORT - 1)
        keys = [(words, ""), (folded, ""), *(([*first, last[: -len(s)]], "s") for s in endings)]
        found = ((self._translations.get(tuple(key)), ending) for key, ending in keys)
        return next(((terms, ending) for terms, ending in found if terms), None)

    @cached_property
    def _translations(self) -> dict[tuple[str, ...], list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for source, target in self.terms:
            found.setdefault(_key(source), []).append(target)
        return found

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """In words, of the terms that begin with these letters."""
        found: dict[str, set[int]] = {}
        for key in filter(None, self._translations):
            found.setdefault(key[0].casefold()[:3], set()).add(len(key))
        return {start: sorted(lengths, reverse=True) for start, lengths in found.items()}


def _key(term: str) -> tuple[str, ...]:
    return tuple(WORD.findall(term if term.isupper() else term.casefold()))


def uses(translation: str, term: str) -> bool:
    """In any case, in a compound or with endings, and through a menu's `_` or `&`."""
    plain = translation.casefold()
    if (words := WORD.findall(term.casefold())) and words[0] not in regex.sub("[_&]", "", plain):
        return words[0] in "_&" and term.casefold() in plain
    pattern = _pattern(*words)
    return bool(pattern.search(plain) or pattern.search(regex.sub("[_&]", "", plain)))


@lru_cache(2**14)
def _pattern(*words: str) -> "regex.Pattern[str]":
    body = rf"{_LETTER}{{0,3}}\s*".join(map(regex.escape, words))
    is_short = len(words) == 1 and len(words[0]) < _SHORT and regex.match(f"(?V1){_LETTER}", body)
    return regex.compile(f"(?V1)(?<!{_LETTER}){body}(?!{_LETTER})" if is_short else f"(?V1){body}")


def annotated(line: str, hits: Iterable[Hit]) -> str:
    """Dinu et al.'s `replace`: shown the source term too, a model often translates it anew."""
    parts, done = [], 0
    for start, stop, (translation, *_), ending in sorted(hits):
        # The space keeps the word in the pieces that it has elsewhere.
        parts.append(f"{line[done:start]}{BEGIN} {translation}{END}{ending}")
        done = stop
    return "".join(parts) + line[done:]
