"""Tells when two spellings, such as `de-DE`, `deu_Latn` and `German`, mean one language."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from langcodes import Language

SOURCE, TARGET = 0, 1  # the sides of a pair, as indices
_CODE = re.compile(r"(?i)[a-z]{2,3}([-_ ][a-z]{4})?([-_ ]([a-z]{2}|\d{3}))?")
_LONGEST_NAME = 6  # words
_SAME, _GENERAL, _MACROLANGUAGE, _REGIONAL = 1, 2, 3, 4  # values of `distance`
# Languages that stand for their macrolanguage in models and files, beside those that CLDR names.
_STANDS_FOR = {"nb": "no", "pbt": "ps", "quy": "qu", "fuv": "ff", "gom": "kok", "taq": "tmh"}
_RESPELLINGS = {
    r"^pob$": "pt-BR",  # OPUS
    r"^ns$": "nso",  # M2M100
    r"^zh[-_]ch([st])$": r"zh-Han\1",  # .NET
    r"^zh[-_](?=(cmn|yue|nan)\b)": "",  # BCP 47's extended subtags
    r"-r(?=[a-z]{2}$)": "-",  # Android
    r"(?<=_[a-z]{2})\.[^@]*": "",  # a POSIX locale's encoding
    r"@(ijekavianlatin|iqtelif)$": "@latin",  # gettext
}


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


def is_usual_code(spelling: str) -> bool:
    """True for a language's code that is written as codes are, which `New` and `Ja` are not."""
    is_usual = spelling.islower() or spelling.isupper() or len(spelling) > 3 or spelling == "Eng"
    is_answer = spelling.lower() in ("yes", "no", "ok")  # a corpus may well begin with these
    return bool(language_of(spelling) and _CODE.fullmatch(spelling)) and is_usual and not is_answer


@lru_cache(4096)
def is_surely_language(spelling: str) -> bool:
    """False for what may be a word, such as `Germany`, `id` or the code of a rare language."""
    language = language_of(spelling)
    if not language or spelling.lower() == "id":
        return False
    base = Language.make(language.prefer_macrolanguage().language)
    if len(str(base)) != 2 and not base.speaking_population():
        return False
    is_name = "-" in spelling or _by_whole_name("language", spelling) == language
    if _CODE.fullmatch(spelling):  # Fon and Ewe are both
        return is_usual_code(spelling) or (spelling.isalpha() and is_name)
    return is_name


def _by_code(words: list[str]) -> Language | None:
    code = "-".join(words)
    if _CODE.fullmatch(code):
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
    bare = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    for spelling in (name, bare):
        for written_in in ("en", "fr", "de", "es", "und"):
            found = _named(kind, spelling, written_in)
            if found and found != _named(kind, spelling[:-1], written_in):
                return found
    return None


def _named(kind: str, name: str, written_in: str) -> Language | None:
    with suppress(LookupError, UnicodeError):
        if len(name.encode()) > 2:  # `get` makes Tagalog's code Filipino's, as it does for `tl`
            return Language.get(str(Language.find_name(kind, name, written_in)))
    return None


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
    for pattern, usual in _RESPELLINGS.items():
        spelling = re.sub(pattern, usual, spelling, flags=re.IGNORECASE)
    shorter = re.sub(r"[-_@][^-_@]*$", "", spelling)
    language = language_of(spelling)
    if language or shorter == spelling or len(spelling) > 40:
        return language
    return _declared(shorter)


def _base(language: Language) -> str | None:
    base = language.prefer_macrolanguage().language
    return _STANDS_FOR.get(str(base), base)


def base_of(spelling: str) -> str | None:
    """The language's code, without its script or region: `zh` for `cmn_Hant`."""
    language = _declared(spelling)
    return _base(language) if language else None


@lru_cache(4096)
def script_of(spelling: str) -> str | None:
    """The ISO 15924 code of the script that the spelling names, or of its language's usual one."""
    language, base = _declared(spelling), base_of(spelling)
    if not language or not (language.script or Language.make(base).speaking_population()):
        return None  # CLDR would guess Latin
    script = language.update_dict({"language": base}).maximize().script
    return "Kore" if script == "Hang" else script  # Korean has few other letters than Hangul


def is_right_to_left(spelling: str) -> bool:
    return script_of(spelling) in "Adlm Arab Aran Hebr Mand Nkoo Rohg Samr Syrc Thaa".split()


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
    if _base(one) != _base(other) or len({script_of(wanted), script_of(offered)} - {None}) > 1:
        return None
    if other.territory not in (None, one.territory):
        return _REGIONAL
    if one.language != other.language:
        return _MACROLANGUAGE
    return _SAME if one.territory == other.territory else _GENERAL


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


class Orientation(NamedTuple):
    """How the two sides in a file lie, compared with the direction that is asked for."""

    is_reversed: bool

    def apply(self, first: str, second: str) -> tuple[str, str]:
        """Returns the source and the target."""
        return (second, first) if self.is_reversed else (first, second)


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
            own = distance(wanted, spelling) if wanted and spelling else None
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
            return Orientation(is_reversed=False)
        if self._fits(SOURCE, second) and self._fits(TARGET, first):
            return Orientation(is_reversed=True)
        return None

    def _fits(self, side: int, language: str | None) -> bool:
        return not self[side] or not language or bool(self.closest(side, [language]))
