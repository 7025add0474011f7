"""Tells when two spellings, such as `de-DE`, `deu_Latn` and `German`, mean one language."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from langcodes import Language

_CODE = re.compile(r"(?i)[a-z]{2,3}([-_ ][a-z]{4})?([-_ ]([a-z]{2}|\d{3}))?")
_LONGEST_NAME = 6  # words
_SAME, _GENERAL, _REGIONAL, _MACROLANGUAGE = 1, 2, 3, 4


@lru_cache(4096)
def language_of(spelling: str) -> Language | None:
    """What a code or a name stands for, with nothing else beside it."""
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
    """Most words of three letters are the code of some language, and many words its name."""
    base = Language.make(language.prefer_macrolanguage().language)
    return len(str(base)) == 2 or base.speaking_population() > 0


def is_name(spelling: str) -> bool:
    """Whether it is a name to the letter, which `Germany` is not."""
    return "-" in spelling or _by_whole_name("language", spelling) == language_of(spelling)


def _by_code(words: list[str]) -> Language | None:
    if is_code(code := "-".join(words)):
        with suppress(ValueError):
            if (language := Language.get(code)).language and language.is_valid():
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
    if (language := language_of(spelling)) or shorter == spelling or len(spelling) > 40:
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
    """A bare `zh` means `zh-TW` in a file that has no other Chinese."""
    own = _declared(wanted) if wanted else None
    if not wanted or not own or own.script or own.territory:
        return wanted
    variants = set()
    for spelling in offered:
        if distance(wanted, spelling) is not None:
            return wanted
        if (other := _declared(spelling)) and _base(other) == _base(own):
            variants.add(spelling)
    return min(variants, default=wanted)


class Direction(NamedTuple):
    """The languages that the config asks for."""

    source: str | None = None
    target: str | None = None

    def __str__(self) -> str:
        return " and ".join(filter(None, self))

    def closest(self, side: int, offered: Sequence[str | None]) -> list[int]:
        """The places of the best spellings for a side. From en-US to en-GB, no variant counts."""
        wanted, other = self[side], self[1 - side]
        found: dict[int, list[int]] = {}
        for place, spelling in enumerate(offered):
            if wanted and spelling and (own := distance(wanted, spelling)) is not None:
                rival = distance(other, spelling) if other else None
                if rival is None or own <= _SAME and own <= rival:
                    found.setdefault(own, []).append(place)
        return found[min(found)] if found else []

    def step(self, source: str | None, target: str | None) -> int:
        """1 if text in these languages fits as it is, -1 if turned round, and else 0."""
        for step, offered in ((1, (source, target)), (-1, (target, source))):
            if all(
                not self[side] or not offered[side] or self.closest(side, [offered[side]])
                for side in (0, 1)
            ):
                return step
        return 0
