"""What every reader is given, and what they all do alike."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nmt.console import warn
from nmt.corpus.languages import Direction, Orientation
from nmt.errors import UserError
from nmt.text import MAX_LINE_CHARACTERS, File, read_byte_blocks

Texts = Iterator[tuple[str, str]]

MAX_UNIT_CHARACTERS = 4 * MAX_LINE_CHARACTERS  # with its markup and all its languages
HEAD_BYTES = 2**16
_UNFIT = re.compile(r"[\0\t\r\n\ud800-\udfff]")
_NO_CHARACTER = re.compile(r"[\0\ud800-\udfff]")
_BREAKS = re.compile(r"[\t\r\n]")


class OtherLanguages(UserError):
    """A sound file in other languages. Among several files, it is only left out."""


@dataclass
class Reading:
    """One pass over a corpus: what is asked for, and what was met on the way."""

    direction: Direction
    columns: tuple[int | str, ...] = ()
    keeps_codes: bool = False  # TMX's and XLIFF's inline ones, as placeholders
    left_out: Counter[str] = field(default_factory=Counter)  # entries, by reason
    # Each pair of languages that a file stated, with the first place that did.
    stated: dict[tuple[str, str], str] = field(default_factory=dict)
    unstated: list[str] = field(default_factory=list)  # catalogs that name no language
    has_met_columns: bool = False
    _warned_of: set[object] = field(default_factory=set)

    def warn_once(self, subject: object, message: str) -> None:
        """A thousand files that are alike get one warning."""
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            warn(message)

    def orientation(
        self, place: object, first: str | None, second: str | None
    ) -> Orientation | None:
        """Returns how a pair in these languages fits, or None if it is to be left out."""
        orientation = self.direction.orientation(first, second)
        if orientation and first and second:
            self.stated.setdefault(orientation.apply(first, second), str(place))
        return orientation

    def other_languages(self, place: object, found: str) -> OtherLanguages:
        return OtherLanguages(
            f"{place}: it has {found}, not {self.direction}; "
            "check data.source_language and data.target_language"
        )


Reader = Callable[[File, Reading], Texts]


def sentence(text: str, place: object, line: int) -> str:
    """Returns the text on one line, without surrounding white space."""
    if len(text) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{place}:{line}: a text has over {MAX_LINE_CHARACTERS:,} characters; split it"
        )
    if not _UNFIT.search(text):
        return text.strip()
    if found := _NO_CHARACTER.search(text):
        raise UserError(f"{place}:{line}: U+{ord(found[0]):04X} is not a character; remove it")
    return " ".join(filter(None, map(str.strip, _BREAKS.split(text))))


def head_of(file: File) -> bytes:
    return next(read_byte_blocks(file, HEAD_BYTES), b"")


def declared_encoding(file: File, pattern: bytes) -> str | None:
    """Returns the legacy encoding that a file names for itself. Unicode's go by their BOM."""
    found = re.search(pattern, head_of(file))
    if not found or re.match(rb"(?i)utf|ucs|unicode|(us-)?ascii|charset", found[1]):
        return None
    name = found[1].decode()
    try:
        "".encode(name)  # also fails for a codec that is not one of text
    except LookupError:
        raise UserError(f"{file}: its encoding, {name}, is unknown; save it as UTF-8") from None
    return codecs.lookup(name).name
