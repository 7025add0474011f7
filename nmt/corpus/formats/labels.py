"""What the name of a column says about it."""

import re
from functools import lru_cache
from typing import NamedTuple

from nmt.corpus.languages import SOURCE, TARGET, is_code, is_name, is_widespread, language_of

# The earlier a word stands, the surer it is.
_SIDE_WORDS = (
    "source src msgid original input quelle quelltext ausgangstext origen".split(),
    "target tgt trg msgstr translation translated output reference ziel zieltext übersetzung "
    "cible traduction destino traducción".split(),
)
_TEXT_WORDS = set(
    "text texts texte texto sentence sentences sent segment string strings phrase content "
    "translations column".split()
)
_LANGUAGE_WORDS = {"lang", "language", "locale"}
_METADATA = set("id key index note notes comment comments context status url file".split())
_ANSWERS = {"yes", "no", "ok"}  # codes too, but a corpus may well begin with them
_LONGEST = 60


class Label(NamedTuple):
    """The parsed name of a column, such as `source_text` or `German (de)`."""

    side: int | None = None
    doubt: int = 0  # about the side: its word's rank in `_SIDE_WORDS`
    spelling: str = ""  # all that is left of the name, which may be a language
    names_language: bool = False  # of each row, as `source_lang` does
    is_generic: bool = False  # as `text` and `Sentence 1` are

    @property
    def language(self) -> str | None:
        return self.spelling if language_of(self.spelling) else None

    @property
    def is_metadata(self) -> bool:
        """True for a column about a pair, such as `id` or `notes`."""
        return self.spelling.lower().rpartition("-")[2] in _METADATA and not self.is_surely_language

    @property
    def is_code(self) -> bool:
        """True if it is written as language codes are, which `New` and `Ja` are not."""
        code = self.spelling
        is_usual = code.islower() or code.isupper() or len(code) > 3 or code == "Eng"
        return bool(self.language) and is_code(code) and is_usual and code.lower() not in _ANSWERS

    @property
    def is_surely_language(self) -> bool:
        language = language_of(self.spelling)
        if not language or not is_widespread(language) or self.spelling.lower() == "id":
            return False
        if is_code(self.spelling):  # Fon and Ewe are both
            return self.is_code or (self.spelling.isalpha() and is_name(self.spelling))
        return is_name(self.spelling)


@lru_cache(4096)
def label_of(name: str) -> Label:
    if len(name) > _LONGEST:
        return Label()
    name = re.sub(r"(?<=[a-z]{3})(?=[A-Z\d])", " ", name.removeprefix("translation."))
    words = re.findall(r"[^\s_.:/()\[\],-]+", name)
    side, doubt, rest = None, 0, []
    for word in words:
        sides = [index for index in (SOURCE, TARGET) if word.lower() in _SIDE_WORDS[index]]
        if sides and side is None:
            side, doubt = sides[0], _SIDE_WORDS[sides[0]].index(word.lower())
        elif word.lower() not in _TEXT_WORDS:
            rest.append(word)
    spelling = "-".join(rest)
    if spelling.lower() in _LANGUAGE_WORDS:
        return Label(side, doubt, names_language=True)
    is_numbered = spelling.isdigit() and len(words) > 1
    if side is None and words and (not rest or is_numbered):
        return Label(is_generic=True)
    if rest and not Label(spelling=spelling).is_surely_language:  # `source_url` is no source
        return Label(spelling=spelling)
    return Label(side, doubt, spelling)
