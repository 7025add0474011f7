"""Tells when two spellings, such as `de-DE`, `deu_Latn` and `German`, mean one language."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from langcodes import Language

SOURCE, TARGET = 0, 1  # the sides of a pair, as indices
_CODE = re.compile(r"(?i)[a-z]{2,3}([-_ ][a-z]{4})?([-_ ]([a-z]{2}|\d{3}))?")
_LONGEST_NAME = 6  # words
_SAME, _GENERAL, _REGIONAL, _MACROLANGUAGE = 1, 2, 3, 4  # values of `distance`


@lru_cache(4096)
def language_of(spelling: str) -> Language | None:
    """Returns the language of a code or a name, or None if the text is anything more."""
    words = re.findall(r"[^\s_()\[\],@-]+", re.sub(r"(?i)[.-]utf-?8", "", spelling))
    if not 0 < len(words) <= _LONGEST_NAME:
        return None
    if language := _by_code(words) or _by_name(words):
        return language
    for cut in range(len(words) - 1, 0, -1):  # Chinese (Simplified), sr@latin, German (de-AT)
        language = _by_code(words[:cut]) or _by_name(words[:cut])
        if language and (qualified := _qualified(language, words[cut:])):
            return qualified
    return None


def is_code(spelling: str) -> bool:
    return bool(_CODE.fullmatch(spelling))


def is_widespread(language: Language) -> bool:
    """False for a rare language. Most words of three letters are the code of some such."""
    base = Language.make(language.prefer_macrolanguage().language)
    return len(str(base)) == 2 or base.speaking_population() > 0


def is_name(spelling: str) -> bool:
    """True if it is exactly a language's name, which `Germany` is not."""
    return "-" in spelling or _by_whole_name("language", spelling) == language_of(spelling)


def _by_code(words: list[str]) -> Language | None:
    code = "-".join(words)
    if is_code(code):
        with suppress(ValueError):
            language = Language.get(code)
            if language.language and language.is_valid():
                return language
    return None


def _by_name(words: list[str]) -> Language | None:
    if language := _by_whole_name("language", " ".join(words)):
        return language
    return _named("language", words[0], "und") if len(words) == 1 else None  # polski, svenska


def _by_whole_name(kind: str, name: str) -> Language | None:
    """`langcodes` also finds a name at the start of a longer text, such as `German notes`."""
    for spelling in (name, _without_accents(name)):
        for written_in in ("en", "fr", "de", "es", "und"):
            found = _named(kind, spelling, written_in)
            if found and found != _named(kind, spelling[:-1], written_in):
                return found
    return None


def _named(kind: str, name: str, written_in: str) -> Language | None:
    with suppress(LookupError, UnicodeError):
        return Language.find_name(kind, name, written_in) if len(name.encode()) > 2 else None
    return None


def _without_accents(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))


def _qualified(language: Language, words: list[str]) -> Language | None:
    """Returns the language with the script or region that the words name, if they name one."""
    again = _by_code(words) or _by_name(words)
    if again and _base(again) == _base(language):
        return language.update(again)
    name = " ".join(words)
    if name.lower() in ("creole", "language"):
        return language
    if detail := _by_whole_name("script", name) or _by_whole_name("territory", name):
        return language.update(detail)
    return _by_code([str(language), *words])


@lru_cache(4096)
def _declared(spelling: str) -> Language | None:
    """Where a language is expected, subtags that we do not know are passed over: `de-DE-1996`."""
    shorter = re.sub(r"[-_@][^-_@]*$", "", spelling)
    language = language_of(spelling)
    if language or shorter == spelling or len(spelling) > 40:
        return language
    return _declared(shorter)


def _base(language: Language) -> str | None:
    base = language.prefer_macrolanguage().language
    return "no" if base == "nb" else base


def _plain(spelling: str) -> str:
    return spelling.strip().casefold().replace("_", "-")


@lru_cache(4096)
def distance(wanted: str, offered: str) -> int | None:
    """0 for the same spelling, and more for a variant. None for another language or script."""
    if _plain(wanted) == _plain(offered):
        return 0
    one, other = _declared(wanted), _declared(offered)
    if not one or not other:  # a code of the user's own
        return _REGIONAL if _plain(wanted).split("-")[0] == _plain(offered).split("-")[0] else None
    if _base(one) != _base(other) or one.maximize().script != other.maximize().script:
        return None
    if one.language != other.language:
        return _MACROLANGUAGE
    if one.territory == other.territory:
        return _SAME
    return _REGIONAL if other.territory else _GENERAL


def as_written(wanted: str | None, offered: Iterable[str]) -> str | None:
    """Returns `wanted`, or for a bare `zh`, the `zh-TW` of a file that has no other Chinese."""
    own = _declared(wanted) if wanted else None
    if not wanted or not own or own.script or own.territory:
        return wanted
    variants = set()
    for spelling in offered:
        if distance(wanted, spelling) is not None:
            return wanted
        other = _declared(spelling)
        if other and _base(other) == _base(own):
            variants.add(spelling)
    return min(variants, default=wanted)


class Orientation(Enum):
    """How the two sides in a file lie, compared with the direction that is asked for."""

    FORWARD = 1
    REVERSED = -1

    def apply(self, first: str, second: str) -> tuple[str, str]:
        """Returns the source and the target."""
        return (first, second) if self is Orientation.FORWARD else (second, first)


class Direction(NamedTuple):
    """The languages that the config asks for."""

    source: str | None = None
    target: str | None = None

    def __str__(self) -> str:
        return " and ".join(filter(None, self))

    def closest(self, side: int, offered: Sequence[str | None]) -> list[int]:
        """Returns the indices of the spellings that match a side best."""
        wanted, other = self[side], self[1 - side]
        by_distance: dict[int, list[int]] = {}
        for index, spelling in enumerate(offered):
            if not (wanted and spelling):
                continue
            own = distance(wanted, spelling)
            if own is None:
                continue
            # From en-US to en-GB, a spelling fits both sides, so no other variant counts.
            rival = distance(other, spelling) if other else None
            if rival is None or own <= min(_SAME, rival):
                by_distance.setdefault(own, []).append(index)
        return by_distance[min(by_distance)] if by_distance else []

    def orientation(self, first: str | None, second: str | None) -> Orientation | None:
        """Returns how text in these two languages fits, or None if it does not."""
        if self._fits(SOURCE, first) and self._fits(TARGET, second):
            return Orientation.FORWARD
        if self._fits(SOURCE, second) and self._fits(TARGET, first):
            return Orientation.REVERSED
        return None

    def _fits(self, side: int, language: str | None) -> bool:
        return not self[side] or not language or bool(self.closest(side, [language]))
